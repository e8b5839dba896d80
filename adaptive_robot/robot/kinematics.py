"""A kinematic simulation of a differential drive, with collisions, a lidar and wheel slip."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from adaptive_robot.core.geometry import Leg, Point, Pose, Velocity, wrap_angle
from adaptive_robot.maps.occupancy import OccupancyMap
from adaptive_robot.robot.profile import Profile

# The simulated lidar, in radians, metres and seconds.
BEAM_ANGLES = np.linspace(0, math.tau, 360, endpoint=False)
LIDAR_MIN_RANGE = 0.12
SCAN_PERIOD = 0.2

_CLEARANCE_QUERY_MARGIN = 0.5  # In metres beyond the footprint.
_INVERSE_BEAM_ROTATIONS = np.exp(-1j * BEAM_ANGLES)  # Each rotates its beam onto the real axis.
_SKID_TURN_RATE = 0.8
_SKID_SECONDS = 0.5


class KinematicBase:
    """A simulated base whose footprint is the disc with the profile's ``reach`` as its radius.

    Attributes:
        pose: The pose in the map frame.
        velocity: The actual velocity during the last period.
        distance: The total distance driven, in metres.
        collision_count: The number of collisions. Continuous contact counts once.
        other_robots: The robots with which this one can collide, and which its lidar detects.
    """

    def __init__(self, profile: Profile, occupancy_map: OccupancyMap | None, pose: Pose) -> None:
        self.pose = pose
        self.velocity = Velocity()
        self.distance = 0.0
        self.collision_count = 0
        self.other_robots: Sequence[KinematicBase] = ()
        self._profile = profile
        self._occupancy_map = occupancy_map
        self._is_in_contact = False
        self._known_free_distance = 0.0

    def apply_command(self, command: Velocity, period: float) -> None:
        """Drive at ``command`` for ``period`` seconds. A collision cancels the translation."""
        linear, angular = self._profile.clamp_velocity(command)
        rotation = angular * period
        half_rotation = rotation / 2
        chord_ratio = math.sin(half_rotation) / half_rotation if half_rotation else 1.0
        chord = linear * period * chord_ratio
        bearing = self.pose.yaw + half_rotation
        end = self.pose.x + chord * math.cos(bearing), self.pose.y + chord * math.sin(bearing)
        if chord:
            collides = self._collides_with_robot(end) or self._collides_with_map(end)
            if collides:
                end, linear = self.pose.point, 0.0
                if not self._is_in_contact:
                    self.collision_count += 1
            self._is_in_contact = collides
        self.pose = Pose(*end, wrap_angle(self.pose.yaw + rotation))
        self.velocity = Velocity(linear, angular)
        self.distance += abs(linear) * period

    def simulate_scan(self) -> NDArray[np.float32]:
        """Return the range in metres at each of ``BEAM_ANGLES``, or infinity for no return."""
        lidar_pose = self.pose.compose_with(self._profile.lidar_pose)
        max_range = self._profile.lidar_range
        ranges = np.full(len(BEAM_ANGLES), np.inf, np.float32)
        if self._occupancy_map is not None:
            ranges = self._occupancy_map.cast_rays(lidar_pose, BEAM_ANGLES, max_range)
        for robot in self.other_robots:
            if math.dist(lidar_pose.point, robot.pose.point) < max_range:
                # Intersect each beam with the robot's disc, in a frame whose x axis is the beam.
                centre = complex(*lidar_pose.compute_inverse().compose_with(robot.pose).point)
                centres = centre * _INVERSE_BEAM_ROTATIONS
                squared_half_chords = robot._profile.reach**2 - centres.imag**2
                is_hit = (squared_half_chords > 0) & (centres.real > 0)
                distances = centres.real[is_hit] - squared_half_chords[is_hit] ** 0.5
                ranges[is_hit] = np.minimum(ranges[is_hit], distances)
        return ranges

    def _collides_with_robot(self, end: Point) -> bool:
        return any(
            math.dist(end, robot.pose.point) < self._profile.reach + robot._profile.reach
            for robot in self.other_robots
        )

    def _collides_with_map(self, end: Point) -> bool:
        # The map is queried again only after the robot has driven the last measured clearance.
        segment = Leg(self.pose.point, end)
        self._known_free_distance -= segment.length
        if self._occupancy_map is None or self._known_free_distance > 0:
            return False
        radius = self._profile.reach
        clearance = self._occupancy_map.compute_clearance(segment, radius + _CLEARANCE_QUERY_MARGIN)
        self._known_free_distance = clearance - radius
        return self._known_free_distance < 0


def compute_slip_velocity(command: Velocity, remaining_seconds: float) -> Velocity:
    """Return the velocity that replaces ``command`` in a slip that has ``remaining_seconds`` left.

    The robot makes no progress, and at the end of the slip it skids off its heading. The skid is a
    rotation in place, for which there is always clearance. A robot at rest does not slip.
    """
    if command == Velocity() or remaining_seconds > _SKID_SECONDS:
        return Velocity()
    return Velocity(0.0, _SKID_TURN_RATE if command.angular <= 0 else -_SKID_TURN_RATE)
