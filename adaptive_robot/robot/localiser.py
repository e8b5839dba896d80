"""Tracks a real robot's pose in the map frame from the last pose estimate and odometry."""

from __future__ import annotations

import math
from typing import NamedTuple

from adaptive_robot.core.geometry import Pose, wrap_angle
from adaptive_robot.robot.odometry import CLOCK_JUMP, POSE_JUMP, OdometryBuffer, OdometryReading
from adaptive_robot.robot.profile import Profile
from adaptive_robot.robot.sensors import JUMP_HOLD_SECONDS

# RViz's initial pose has standard deviations of 0.5 m and 0.26 rad.
_MAX_POSITION_STD, _MAX_YAW_STD = 0.75, 0.8
# A larger correction by a pose estimate counts as a jump.
_MAX_CORRECTION_METRES, _MAX_CORRECTION_RADIANS = 0.5, 0.6
_MAX_METRES_WITHOUT_ESTIMATE = 1.5  # AMCL publishes an estimate every 0.25 m.
_MAX_CONCURRENT_ESTIMATE_AGE = 0.3  # In seconds. Such an estimate is still valid after a jump.
_RECOVERY_HINT = "give the pose with RViz's 2D Pose Estimate"


class PoseEstimate(NamedTuple):
    """A measurement of the robot's pose in the map frame.

    Attributes:
        stamp: The time on the sender's clock, in seconds.
        receive_time: The wall-clock time of reception, in seconds.
        pose: The measured pose.
        position_std: The standard deviation of the position, in metres.
        yaw_std: The standard deviation of the yaw, in radians.
    """

    stamp: float
    receive_time: float
    pose: Pose
    position_std: float = 0.0
    yaw_std: float = 0.0


class Localiser:
    """Combines odometry with pose estimates from AMCL or, under dead reckoning, from the user.

    Attributes:
        map_to_odom: The pose of the odometry frame in the map frame, or ``None`` if it is unknown.
    """

    def __init__(self, profile: Profile, start_pose: Pose | None = None) -> None:
        """Use dead reckoning if ``start_pose``, the pose at the first odometry reading, is set."""
        self.map_to_odom: Pose | None = None
        self._start_pose = start_pose
        self._is_at_start = True
        self._odometry = OdometryBuffer(profile)
        self._estimate: PoseEstimate | None = None
        self._jump_time = -math.inf

    @property
    def pose(self) -> Pose | None:
        """The current pose in the map frame, or ``None`` if it is unknown."""
        reading = self._odometry.latest
        return self.map_to_odom.compose_with(reading.pose) if self.map_to_odom and reading else None

    def restore_transform(self, map_to_odom: Pose | None) -> None:
        """Resume from a recorded ``map_to_odom``, since the robot has left its start pose."""
        self.map_to_odom = map_to_odom
        self._is_at_start = False

    def handle_odometry(self, reading: OdometryReading) -> list[str]:
        """Update the pose with ``reading``, and return any ``CLOCK_JUMP`` and ``POSE_JUMP``."""
        is_first_reading = self._odometry.latest is None
        jumps = self._odometry.add_reading(reading)
        estimate = self._estimate
        if is_first_reading and estimate:
            self._update_transform(estimate)
        elif is_first_reading and self._start_pose and self._is_at_start:
            self.map_to_odom = self._start_pose.compose_with(reading.pose.compute_inverse())
        elif POSE_JUMP in jumps:
            # A simulator's reset moves the robot with its odometry. A restart of the base does not.
            if not (self._start_pose and CLOCK_JUMP in jumps):
                self.map_to_odom = None
            if (
                estimate
                and reading.receive_time - estimate.receive_time < _MAX_CONCURRENT_ESTIMATE_AGE
            ):
                self._update_transform(estimate)
        return jumps

    def handle_pose_estimate(self, estimate: PoseEstimate) -> None:
        """Correct the pose. A duplicate ``estimate`` is ignored, and a non-finite one clears it."""
        previous = self._estimate
        if previous and estimate._replace(receive_time=previous.receive_time) == previous:
            return
        self._estimate = estimate
        old_pose = self.pose
        if self._odometry.latest:
            self._update_transform(estimate)
        if old_pose and (new_pose := self.pose):
            translation = math.dist(old_pose.point, new_pose.point)
            rotation = abs(wrap_angle(new_pose.yaw - old_pose.yaw))
            if translation > _MAX_CORRECTION_METRES or rotation > _MAX_CORRECTION_RADIANS:
                self._jump_time = estimate.receive_time

    def get_fault_reason(self, now: float) -> str:
        """Return why the pose is unreliable at wall-clock time ``now``, or an empty string."""
        estimate, pose = self._estimate, self.pose
        if not (estimate or self._start_pose):
            return f"waiting for amcl_pose (start AMCL, and {_RECOVERY_HINT})"
        # The negation also rejects a standard deviation of NaN.
        if estimate and not (
            estimate.position_std <= _MAX_POSITION_STD and estimate.yaw_std <= _MAX_YAW_STD
        ):
            return f"the pose is lost, as it is too uncertain ({_RECOVERY_HINT})"
        if self._odometry.latest and not self.map_to_odom:
            return f"the pose is lost ({_RECOVERY_HINT})"
        if (
            estimate
            and pose
            and not self._start_pose
            and math.dist(estimate.pose.point, pose.point) > _MAX_METRES_WITHOUT_ESTIMATE
        ):
            return f"the pose is lost, as amcl_pose was silent for {_MAX_METRES_WITHOUT_ESTIMATE} m"
        return POSE_JUMP if now - self._jump_time < JUMP_HOLD_SECONDS else ""

    def _update_transform(self, estimate: PoseEstimate) -> None:
        self.map_to_odom = None
        if math.isfinite(sum(estimate.pose)):
            odometry_pose = self._odometry.interpolate_pose(estimate.stamp, estimate.receive_time)
            self.map_to_odom = estimate.pose.compose_with(odometry_pose.compute_inverse())
