"""Converts lidar scans to points, and finds the points that are in the robot's path."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from adaptive_robot.core.geometry import Point, Pose, Velocity
from adaptive_robot.robot.profile import Profile

Points = NDArray[np.complex128]
"""Points in the plane as complex numbers, in metres, so that a rotation is a multiplication."""

_STANDOFF_METRES = 0.12
_REACTION_SECONDS = 0.5
_LATERAL_MARGIN_METRES = 0.01
_MIN_VALID_RANGE = 0.02
# The self-filter is smaller than a round body, so that noise cannot hide an obstacle touching it.
_SELF_FILTER_FRACTION = 0.85
_PATH_FRACTIONS = np.linspace(0, 1, 9)[:, None]


@dataclass(frozen=True, eq=False)
class Scan:
    """The contents of a ``LaserScan`` message, with any number of beams.

    Attributes:
        stamp: The time on the lidar's clock, in seconds.
        receive_time: The wall-clock time of reception, in seconds.
        angle_min: The angle of the first beam, in radians.
        angle_increment: The angle between two beams, in radians.
        range_min: The shortest measurable range, in metres.
        ranges: The range of each beam, in metres. 0, NaN and inf all mean no return, and -inf
            means an object that is too near to measure.
    """

    stamp: float
    receive_time: float
    angle_min: float
    angle_increment: float
    range_min: float
    ranges: NDArray[np.float32]

    @cached_property
    def points(self) -> Points:
        """The returns in the lidar frame. An object too near to measure is put at ``range_min``."""
        ranges = np.where(self.ranges == -np.inf, self.range_min, self.ranges)
        beam_indices = np.flatnonzero((ranges > _MIN_VALID_RANGE) & (ranges < np.inf))
        angles = self.angle_min + self.angle_increment * beam_indices
        points: Points = ranges[beam_indices] * np.exp(1j * angles)
        return points


def compute_lookahead_distance(profile: Profile) -> float:
    """Return the metres of path that must be clear: the stopping distance plus a standoff."""
    speed = profile.top_speed
    return _STANDOFF_METRES + speed * _REACTION_SECONDS + speed**2 / (2 * profile.acceleration)


def transform_points(points: Points, pose: Pose) -> Points:
    """Transform ``points`` from the frame at ``pose`` to the frame in which ``pose`` is given."""
    return points * complex(math.cos(pose.yaw), math.sin(pose.yaw)) + complex(pose.x, pose.y)


def extract_obstacle_points(profile: Profile, scan: Scan) -> Points:
    """Return the points of ``scan`` in the base frame, without those on the robot's body."""
    points = transform_points(scan.points, profile.lidar_pose)
    if profile.body_side:
        chebyshev_distances = np.maximum(abs(points.real - profile.body_x), abs(points.imag))
        return points[chebyshev_distances > profile.body_side / 2]
    return points[abs(points) > _SELF_FILTER_FRACTION * profile.reach]


def find_nearest_collision(
    profile: Profile, points: Points, velocity: Velocity, lookahead_distance: float
) -> Point | None:
    """Return the nearest of ``points`` with which the robot would collide, or ``None``.

    The footprint extends forward by ``profile.reach``, so the robot can rotate where it stops.

    Args:
        profile: The robot's dimensions.
        points: The obstacles, in the base frame.
        velocity: The velocity that defines the arc, or the rotation in place.
        lookahead_distance: The length of the arc to check, in metres.
    """
    points = points[abs(points) < profile.reach + lookahead_distance]
    if not len(points):
        return None
    if velocity.linear > 0:
        rotation = velocity.angular / velocity.linear * lookahead_distance
        headings = max(-math.pi / 2, min(rotation, math.pi / 2)) * _PATH_FRACTIONS
        chords = lookahead_distance * _PATH_FRACTIONS * np.sinc(headings / math.tau)
        positions = chords * np.exp(0.5j * headings)
        # The points in the base frame of each pose on the arc, with shape [poses, points].
        local_points = (points - positions) * np.exp(-1j * headings)
        is_ahead = (abs(local_points) < profile.reach) & (local_points.real > 0)
        is_beside = abs(local_points.imag) > profile.width / 2 + _LATERAL_MARGIN_METRES
        colliding_points = points[(is_ahead & ~is_beside).any(axis=0)]
    elif velocity.angular and profile.body_side:
        colliding_points = points[abs(points) < profile.reach]
    else:
        return None
    if not len(colliding_points):
        return None
    nearest = colliding_points[abs(colliding_points).argmin()]
    return float(nearest.real), float(nearest.imag)
