"""Buffers the last few seconds of odometry, and detects jumps of its clock and its pose."""

from __future__ import annotations

import math
from collections import deque
from typing import NamedTuple

from adaptive_robot.core.geometry import Pose, wrap_angle
from adaptive_robot.robot.profile import Profile

CLOCK_JUMP = "the clock jumped"
POSE_JUMP = "the pose jumped"

_BUFFER_SIZE = 256
_STAMP_JITTER_SECONDS = 0.2
_MAX_CLOCK_GAIN_SECONDS = 3.0  # On the wall clock, between two readings.
_JUMP_MARGIN_METRES, _JUMP_MARGIN_RADIANS = 0.25, 0.6


class OdometryReading(NamedTuple):
    """The contents of one ``Odometry`` message.

    Attributes:
        stamp: The time on the base's clock, in seconds.
        receive_time: The wall-clock time of reception, in seconds.
        pose: The pose in the odometry frame.
    """

    stamp: float
    receive_time: float
    pose: Pose


class OdometryBuffer:
    """Recent readings. Stamps only match them with other sensors; their age is by reception."""

    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self._readings: deque[OdometryReading] = deque(maxlen=_BUFFER_SIZE)

    @property
    def latest(self) -> OdometryReading | None:
        """The most recent reading, or ``None`` before the first."""
        return self._readings[-1] if self._readings else None

    def add_reading(self, reading: OdometryReading) -> list[str]:
        """Append ``reading``, and return any ``CLOCK_JUMP`` and ``POSE_JUMP`` since the last one.

        A jump discards all earlier readings.
        """
        jumps = self._detect_jumps(self._readings[-1], reading) if self._readings else []
        if jumps:
            self._readings.clear()
        self._readings.append(reading)
        return jumps

    def interpolate_pose(self, stamp: float, receive_time: float) -> Pose:
        """Return the odometry pose at the time of another sensor's message.

        The pose is interpolated at ``stamp`` if the two clocks agree. Otherwise it is that of the
        reading nearest to ``receive_time``. The buffer must not be empty.
        """
        first, last = self._readings[0], self._readings[-1]
        is_in_range = first.stamp <= stamp <= last.stamp + _STAMP_JITTER_SECONDS
        if not is_in_range or first.stamp == last.stamp:
            nearest = min(
                self._readings, key=lambda reading: abs(reading.receive_time - receive_time)
            )
            return nearest.pose
        after = last
        for before in reversed(self._readings):
            if before.stamp <= stamp:
                break
            after = before
        if after is before:
            return before.pose
        fraction = (stamp - before.stamp) / (after.stamp - before.stamp)
        displacement = before.pose.compute_inverse().compose_with(after.pose)
        return before.pose.compose_with(Pose(*(fraction * component for component in displacement)))

    def _detect_jumps(self, previous: OdometryReading, current: OdometryReading) -> list[str]:
        jumps = []
        stamp_interval = current.stamp - previous.stamp
        receive_interval = current.receive_time - previous.receive_time
        if -_STAMP_JITTER_SECONDS <= stamp_interval <= receive_interval + _MAX_CLOCK_GAIN_SECONDS:
            elapsed_seconds = max(stamp_interval, receive_interval)
        else:
            elapsed_seconds = receive_interval
            jumps.append(CLOCK_JUMP)

        # The limits are doubled, because a joystick may drive faster than the profile allows.
        max_translation = _JUMP_MARGIN_METRES + 2 * self._profile.top_speed * elapsed_seconds
        max_rotation = _JUMP_MARGIN_RADIANS + 2 * self._profile.top_turn_rate * elapsed_seconds
        if (
            math.dist(previous.pose.point, current.pose.point) > max_translation
            or abs(wrap_angle(current.pose.yaw - previous.pose.yaw)) > max_rotation
        ):
            jumps.append(POSE_JUMP)
        return jumps
