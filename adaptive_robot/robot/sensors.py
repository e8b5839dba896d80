"""Checks odometry and lidar scans for the guard, and detects obstacles in the robot's path."""

from __future__ import annotations

import math

import numpy as np

from adaptive_robot.core.geometry import Point, Pose, Velocity
from adaptive_robot.robot import lidar
from adaptive_robot.robot.lidar import Scan
from adaptive_robot.robot.odometry import OdometryBuffer, OdometryReading
from adaptive_robot.robot.profile import Profile

ODOMETRY_TIMEOUT, SCAN_TIMEOUT = 0.4, 0.6
"""The age in wall-clock seconds at which a sensor's last message is stale."""

JUMP_HOLD_SECONDS = 1.0
"""How long the robot is stopped after a jump of the clock or the pose."""

_MAX_SKEW_SECONDS = 2.0
_MIN_SKEWED_SCAN_COUNT = 3
_BLIND_ZONE_APPROACH_METRES = 0.25  # A nearer obstacle may enter the lidar's blind zone.
_BEARING_TOLERANCE_RADIANS = 0.05
_SECONDS_PER_UNIT = {"days": 86400, "hours": 3600, "minutes": 60, "seconds": 1}


class SensorMonitor:
    """Reports whether odometry and scans are reliable, and which obstacle is in the robot's path.

    Attributes:
        odometry: The recent odometry readings.
        skew_warning: A message on the skew between the two sensors' clocks, or an empty string.
    """

    def __init__(self, profile: Profile) -> None:
        self.odometry = OdometryBuffer(profile)
        self.skew_warning = ""
        self._profile = profile
        self._scan: Scan | None = None
        self._jump_reason = ""
        self._jump_time = -math.inf
        self._skewed_scan_count = 0
        self._near_obstacle: Pose | None = None  # In the odometry frame.

    def handle_odometry(self, reading: OdometryReading) -> None:
        """Store ``reading``, and record a fault if its clock or its pose has jumped."""
        if jumps := self.odometry.add_reading(reading):
            self._jump_reason = " and ".join(jumps)
            self._jump_time = reading.receive_time
            self._near_obstacle = None

    def handle_scan(self, scan: Scan) -> None:
        """Store ``scan`` and check its clock. A scan without beams or finite angles is ignored."""
        if not len(scan.ranges) or not math.isfinite(scan.angle_min + scan.angle_increment):
            return
        self._scan = scan
        reading = self.odometry.latest
        if reading and scan.receive_time - reading.receive_time < ODOMETRY_TIMEOUT:
            skew_seconds = scan.stamp - reading.stamp
            is_skewed = abs(skew_seconds) > _MAX_SKEW_SECONDS
            self._skewed_scan_count = self._skewed_scan_count + 1 if is_skewed else 0
            if self._skewed_scan_count < _MIN_SKEWED_SCAN_COUNT:
                self.skew_warning = ""
            elif not self.skew_warning:
                self.skew_warning = _format_skew_warning(skew_seconds)

    def list_faults(self, now: float) -> list[str]:
        """Return the reasons why the sensors are unreliable at wall-clock time ``now``."""
        faults = []
        if self.odometry.latest is None:
            faults.append("waiting for odom")
        elif now - self.odometry.latest.receive_time > ODOMETRY_TIMEOUT:
            faults.append("odom is stale")
        if self._scan is None:
            hint = "" if faults else " (a docked TurtleBot4 has none)"
            faults.append(f"waiting for scan{hint}")
        elif now - self._scan.receive_time > SCAN_TIMEOUT:
            faults.append("scan is stale")
        if now - self._jump_time < JUMP_HOLD_SECONDS:
            faults.append(self._jump_reason)
        return faults

    def detect_obstacle(self, velocity: Velocity, remaining_distance: float) -> Point | None:
        """Return the nearest obstacle on the path of ``velocity``, in the base frame, or ``None``.

        The path is checked for at most ``remaining_distance`` metres.
        """
        scan, reading, profile = self._scan, self.odometry.latest, self._profile
        if velocity == Velocity() or not (scan and reading):
            return None
        scan_pose = self.odometry.interpolate_pose(scan.stamp, scan.receive_time)
        base_to_odom = reading.pose.compute_inverse()
        points = lidar.extract_obstacle_points(profile, scan)
        points = lidar.transform_points(points, base_to_odom.compose_with(scan_pose))
        near_obstacle = self._near_obstacle
        if (
            near_obstacle
            and velocity.linear > 0
            and self._is_in_blind_zone(near_obstacle, scan, scan_pose)
        ):
            points = np.append(points, complex(*base_to_odom.compose_with(near_obstacle).point))

        lookahead_distance = min(remaining_distance, lidar.compute_lookahead_distance(profile))
        obstacle = lidar.find_nearest_collision(profile, points, velocity, lookahead_distance)
        self._near_obstacle = None
        if obstacle and math.dist(obstacle, profile.lidar_pose.point) < _BLIND_ZONE_APPROACH_METRES:
            self._near_obstacle = reading.pose.compose_with(Pose(*obstacle, 0.0))
        return obstacle

    def _is_in_blind_zone(self, obstacle: Pose, scan: Scan, scan_pose: Pose) -> bool:
        """Return whether ``scan`` has no return at the bearing of ``obstacle``.

        An object that is too near gives no return, so only a return shows that it has gone.
        """
        x, y = (
            scan_pose.compose_with(self._profile.lidar_pose)
            .compute_inverse()
            .compose_with(obstacle)
            .point
        )
        bearing_errors = abs(np.angle(scan.points * complex(x, -y)))
        tolerance = max(_BEARING_TOLERANCE_RADIANS, abs(scan.angle_increment))
        return not (bearing_errors < tolerance).any()


def _format_skew_warning(skew_seconds: float) -> str:
    """Return a warning that scans are stamped ``skew_seconds`` later than odometry."""
    magnitude = abs(skew_seconds)
    unit = next(unit for unit, seconds in _SECONDS_PER_UNIT.items() if magnitude >= 2 * seconds)
    direction = "behind" if skew_seconds > 0 else "ahead of"
    return (
        f"odom is stamped {magnitude / _SECONDS_PER_UNIT[unit]:,.0f} {unit} {direction} scan, "
        "a clock skew that AMCL cannot work with"
    )
