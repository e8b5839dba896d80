"""Follows a line segment or a velocity within a robot's limits, and bounds the time that takes."""

from __future__ import annotations

import math

from adaptive_robot.core.geometry import Leg, Pose, Velocity, wrap_angle
from adaptive_robot.robot.profile import Profile

CONTROL_PERIOD = 0.1
"""The time between two velocity commands, in seconds."""

# These multiples of the profile's tolerance give metres to the end, and radians of heading error.
_ARRIVAL_TOLERANCE_FACTOR = 0.08
_HEADING_TOLERANCE_FACTOR = 0.2

_MAX_DRIVING_HEADING_ERROR = 0.35  # In radians. With a larger error, the robot stops and turns.
_LOOKAHEAD_METRES = 0.3
_STEERING_GAIN = 2.0
_REACTION_SECONDS = 4 * CONTROL_PERIOD
_STEP_MARGIN_SECONDS = 0.5
_SETTLING_LAG_COUNT = 3


def compute_turn_seconds(profile: Profile, angle: float) -> float:
    """Return an upper bound on the time to rotate in place by ``angle`` radians."""
    seconds = _compute_trapezoid_seconds(
        abs(angle), profile.top_turn_rate, profile.turn_acceleration
    )
    return seconds + _SETTLING_LAG_COUNT * profile.lag


def compute_drive_seconds(profile: Profile, length: float) -> float:
    """Return an upper bound on the time to drive ``length`` metres straight, from rest to rest.

    The bound includes the reaction time and the settling time.
    """
    seconds = _compute_trapezoid_seconds(length, profile.top_speed, profile.acceleration)
    return seconds + _REACTION_SECONDS + _SETTLING_LAG_COUNT * profile.lag


def compute_step_seconds(profile: Profile, length: float) -> int:
    """Return a step duration that suffices to turn by 180 degrees and drive ``length`` metres."""
    seconds = compute_turn_seconds(profile, math.pi) + compute_drive_seconds(profile, length)
    return math.ceil(seconds + _STEP_MARGIN_SECONDS)


def _compute_trapezoid_seconds(distance: float, max_speed: float, acceleration: float) -> float:
    """Return the duration of a trapezoidal velocity profile that covers ``distance``."""
    if distance * acceleration < max_speed**2:
        return 2 * math.sqrt(distance / acceleration)
    return distance / max_speed + max_speed / acceleration


class MotionController:
    """Stops, rotates in place, follows a segment, and decelerates to stop at the segment's end."""

    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self._arrival_tolerance = _ARRIVAL_TOLERANCE_FACTOR * profile.tolerance
        self._heading_tolerance = _HEADING_TOLERANCE_FACTOR * profile.tolerance
        self._target_segment: Leg | None = None
        self._recovery_segment: Leg | None = None
        self._target_velocity = Velocity()
        self._last_command = Velocity()

    @property
    def active_segment(self) -> Leg | None:
        """The segment that the robot is following, and at whose end it will stop."""
        return self._recovery_segment or self._target_segment

    def set_target(self, target: Leg | Velocity | None) -> None:
        """Set a segment to follow or a velocity to hold. With ``None``, decelerate to a stop."""
        if isinstance(target, Velocity):
            segment, self._target_velocity = None, target
        else:
            segment, self._target_velocity = target, Velocity()
        if segment != self._target_segment:
            self._target_segment, self._recovery_segment = segment, None

    def reset_velocity(self) -> None:
        """Record that the base was stopped externally, so that commands ramp up from rest."""
        self._last_command = Velocity()

    def compute_command(self, pose: Pose, period: float = CONTROL_PERIOD) -> Velocity:
        """Return the velocity for the next ``period`` seconds, given ``pose`` in the map frame."""
        profile, last = self._profile, self._last_command
        self._update_recovery_segment(pose)
        if segment := self.active_segment:
            target = profile.clamp_velocity(self._track_segment(segment, pose, period))
        else:
            target = profile.clamp_velocity(self._target_velocity)
        self._last_command = Velocity(
            _limit_change(target.linear, last.linear, profile.acceleration * period),
            _limit_change(target.angular, last.angular, profile.turn_acceleration * period),
        )
        return self._last_command

    def _update_recovery_segment(self, pose: Pose) -> None:
        """Lead a robot back to the target segment, since only that is known to be obstacle-free."""
        target, recovery = self._target_segment, self._recovery_segment
        if target is None or (recovery and not self._has_reached_end(recovery, pose)):
            return
        self._recovery_segment = None
        tolerance = self._profile.tolerance
        if target.compute_distance(pose.point) > 2 * tolerance:
            self._recovery_segment = Leg(pose.point, target.find_nearest_point(pose.point))
        elif (
            self._has_reached_end(target, pose)
            and math.dist(pose.point, target.end) > tolerance / 2
        ):
            self._recovery_segment = Leg(pose.point, target.end)

    def _has_reached_end(self, segment: Leg, pose: Pose) -> bool:
        along_track, _ = segment.compute_offsets(pose.point)
        return along_track > segment.length - self._arrival_tolerance

    def _track_segment(self, segment: Leg, pose: Pose, period: float) -> Velocity:
        """Return the velocity that follows ``segment``, before any limit is applied."""
        profile = self._profile
        along_track, cross_track = segment.compute_offsets(pose.point)
        remaining_length = segment.length - along_track
        has_arrived = remaining_length <= self._arrival_tolerance
        correction = 0.0 if has_arrived else math.atan2(-cross_track, _LOOKAHEAD_METRES)
        heading_error = wrap_angle(segment.bearing + correction - pose.yaw)
        if self._last_command.linear > 0:
            if abs(heading_error) > _MAX_DRIVING_HEADING_ERROR or has_arrived:
                return Velocity()
        elif abs(heading_error) > self._heading_tolerance:
            turn_rate = _compute_approach_speed(
                abs(heading_error), profile.turn_acceleration, period, profile.lag
            )
            return Velocity(0.0, math.copysign(turn_rate, heading_error))
        elif has_arrived:
            return Velocity()
        speed = _compute_approach_speed(remaining_length, profile.acceleration, period, profile.lag)
        return Velocity(speed, _STEERING_GAIN * heading_error)


def _compute_approach_speed(
    distance: float, acceleration: float, period: float, lag: float
) -> float:
    """Return the highest speed from which one deceleration step per period stops in ``distance``.

    A base with ``lag`` keeps moving before it decelerates, so its approach is asymptotic.
    """
    if lag:
        delay = period + lag
        return acceleration * (math.sqrt(delay**2 + 2 * distance / acceleration) - delay)
    speed_step = acceleration * period
    period_count = math.ceil((math.sqrt(1 + 8 * distance / (speed_step * period)) - 1) / 2)
    return distance / (period_count * period) + speed_step * (period_count - 1) / 2


def _limit_change(target: float, current: float, max_change: float) -> float:
    return max(current - max_change, min(target, current + max_change))
