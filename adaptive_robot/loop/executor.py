"""The executor stage, which validates the planner's decisions and turns them into velocities."""

from __future__ import annotations

import math
import time
from dataclasses import replace

from adaptive_robot.core.domain import find_action
from adaptive_robot.core.geometry import Leg, Point, Pose, Velocity
from adaptive_robot.core.rules import NO_ACTION
from adaptive_robot.core.state import State
from adaptive_robot.records.types import (
    ABANDONED,
    ACCEPTED,
    BASIS_STOPPED,
    CLOCK_TOLERANCE,
    HELD,
    REFUSED,
    Belief,
    Blockage,
    Decision,
    ExecutionReport,
    MovePermit,
    SlipAction,
    VelocityCommand,
)
from adaptive_robot.robot.controller import MotionController
from adaptive_robot.scenario.mission import AgentConfig

OBSTACLE_TIMEOUT_SECONDS = 8.0
"""How long the robot waits for an obstacle to clear before it reports a blockage."""

_POSE_JUMP_METRES = 0.25
# A velocity action continues for this long after its step, while the next decision is in transit.
_VELOCITY_GRACE_SECONDS = 0.3


class Executor:
    """Drives the last accepted action until it is complete or invalid, without waiting for plans.

    The robot stands still for an action that is not a move, which takes effect in the world
    through the execution report. In a team, a new move waits for its permit.
    """

    def __init__(self, config: AgentConfig) -> None:
        self._domain = config.domain
        self._agent = config.agent
        self._is_in_team = config.team is not None
        self._step_seconds = config.step_seconds
        self._tolerance = config.profile.tolerance
        self._lidar_range = config.profile.lidar_range
        self._driver = MotionController(config.profile)

        # The latest input of each kind.
        self._belief: Belief | None = None
        self._state: State = None
        self._early_decision: Decision | None = None
        self._slip_action: SlipAction | None = None
        self._permitted_revision = -1
        self._is_held = False
        self._obstacle: Point | None = None
        self._last_pose: Pose | None = None

        # The action in progress, which has a segment, a velocity or neither.
        self._accepted: ExecutionReport | None = None
        self._segment: Leg | None = None
        self._velocity: Velocity | None = None
        self._last_command: VelocityCommand | None = None

        # These are mission times.
        self._motion_change_time: float | None = None
        self._slip_time: float | None = None
        self._pose_jump_time = -math.inf
        self._wait_start_time: float | None = None

    @property
    def active_segment(self) -> Leg | None:
        """The segment to drive now, or ``None`` if there is none or the robot is held."""
        return None if self._is_held else self._segment

    def handle_belief(self, belief: Belief) -> list[ExecutionReport]:
        """Update the state from ``belief``, and abandon a move that has become illegal.

        Returns:
            The reports on an abandoned move, and on a decision that arrived before ``belief``.
        """
        if self._belief and belief.moment.revision <= self._belief.moment.revision:
            return []
        self._belief = belief
        self._state = self._domain.restore(belief.state)
        if belief.failed:
            self._slip_time = belief.moment.clock
            self._schedule_segment(belief.moment.clock, None)  # The next decision may differ.
        reports = self._abandon_illegal_move(belief)
        early_decision, self._early_decision = self._early_decision, None
        if early_decision:
            reports += self.handle_decision(early_decision)
        return reports

    def handle_decision(self, decision: Decision) -> list[ExecutionReport]:
        """Start to execute ``decision``, unless it is stale or its action is illegal.

        Returns:
            One report, or none if ``decision`` is a duplicate, has no action, or must wait for
            its belief.
        """
        timestamp, belief = decision.moment, self._belief
        if belief is None or timestamp.revision > belief.moment.revision:
            self._early_decision = decision
            return []
        if self._accepted and timestamp.revision <= self._accepted.moment.revision:
            return []
        if decision.basis == BASIS_STOPPED:
            self._schedule_segment(timestamp.clock, None)
            return []
        is_stale = timestamp.revision < belief.moment.revision
        if is_stale or self._find_action(decision.action) == NO_ACTION:
            return [ExecutionReport(timestamp, decision.action, REFUSED)]
        reaction_ms = round(1000 * (time.time() - timestamp.wall), 3)
        report = ExecutionReport(
            timestamp, decision.action, ACCEPTED, decision.after_surprise, reaction_ms
        )
        self._accepted = report
        self._start_action()
        return [replace(report, outcome=HELD) if self._is_held else report]

    def handle_slip_action(self, slip_action: SlipAction) -> None:
        """Drive ``slip_action`` instead of the decided action, whichever arrives first."""
        self._slip_action = slip_action
        accepted, belief = self._accepted, self._belief
        if accepted and belief and slip_action.moment == accepted.moment == belief.moment:
            self._start_action()

    def handle_move_permit(self, permit: MovePermit) -> None:
        """Start the decided move, whether ``permit`` arrives before or after the decision."""
        revision = permit.moment.revision
        if revision == self._permitted_revision:
            return
        self._permitted_revision = revision
        accepted, belief = self._accepted, self._belief
        if accepted and belief and revision == accepted.moment.revision == belief.moment.revision:
            self._start_action()

    def set_held(self, is_held: bool) -> list[ExecutionReport]:
        """Suspend or resume all driving and acting, and return the report on any change."""
        has_changed = is_held != self._is_held
        self._is_held = is_held
        if not (has_changed and self._accepted):
            return []
        return [
            ExecutionReport(
                self._accepted.moment, self._accepted.action, HELD if is_held else ACCEPTED
            )
        ]

    def set_obstacle(self, obstacle: Point | None) -> None:
        """Record the ``obstacle`` for which the guard stops the robot, in the robot's frame."""
        self._obstacle = obstacle

    def compute_command(self, clock: float, pose: Pose) -> VelocityCommand:
        """Return the command for the control period that starts at ``clock``, from ``pose``.

        A second call with the same ``clock`` returns the same command.
        """
        if self._last_pose and math.dist(self._last_pose.point, pose.point) > _POSE_JUMP_METRES:
            self._pose_jump_time = clock
        self._last_pose = pose
        # A decision that was made before a pose jump may still arrive after it.
        if self._is_held or (self._accepted and self._accepted.moment.clock < self._pose_jump_time):
            self._drop_distant_segment(pose)
        if self._last_command and self._last_command.clock == clock:
            return self._last_command
        self._update_driver(clock)
        velocity = Velocity() if self._is_held else self._driver.compute_command(pose)
        if self._velocity:
            distance_to_go = self._lidar_range
        elif segment := self._driver.active_segment:
            distance_to_go = math.dist(pose.point, segment.end)
        else:
            distance_to_go = 0.0
        self._last_command = VelocityCommand(
            clock, velocity.linear, velocity.angular, distance_to_go
        )
        return self._last_command

    def check_blockage(self, *, has_navigation_failed: bool = False) -> Blockage | None:
        """Return where the segment is blocked, once an obstacle has outlasted the timeout.

        Call this after each ``compute_command``.

        Args:
            has_navigation_failed: Whether an external navigator has found no path to the
                segment's end. That is reported without a timeout.
        """
        pose, command, segment = self._last_pose, self._last_command, self.active_segment
        if not (pose and command and segment and (self._obstacle or has_navigation_failed)):
            self._wait_start_time = None
            return None
        if self._wait_start_time is None:
            self._wait_start_time = command.clock
        waited_seconds = command.clock - self._wait_start_time
        if waited_seconds < OBSTACLE_TIMEOUT_SECONDS and not has_navigation_failed:
            return None
        self._wait_start_time = None
        if math.dist(pose.point, segment.end) <= self._tolerance:
            return None
        if self._obstacle:
            obstacle_on_map = pose.compose_with(Pose(*self._obstacle, 0.0)).point
            distance_along = segment.compute_offsets(obstacle_on_map)[0]
        else:  # The location is unknown, so use the middle of the rest of the segment.
            distance_along = (segment.compute_offsets(pose.point)[0] + segment.length) / 2
        return Blockage(time.time(), command.clock, *segment.get_point_at(distance_along))

    def _abandon_illegal_move(self, belief: Belief) -> list[ExecutionReport]:
        accepted, segment, pose = self._accepted, self._segment, self._last_pose
        if not (accepted and segment):
            return []
        if not belief.over and self._find_action(accepted.action) != NO_ACTION:
            return []
        self._schedule_segment(belief.moment.clock, None)
        has_arrived = pose and math.dist(pose.point, segment.end) <= self._tolerance
        if belief.over or has_arrived:
            return []
        return [ExecutionReport(belief.moment, accepted.action, ABANDONED)]

    def _update_driver(self, clock: float) -> None:
        """Pass to the driver each change that is due at ``clock``."""
        if (
            self._motion_change_time is not None
            and clock > self._motion_change_time + CLOCK_TOLERANCE
        ):
            self._driver.set_target(self._segment or self._velocity)
            self._motion_change_time = None
        if self._velocity and self._has_velocity_expired(clock):
            self._velocity = None
            self._driver.set_target(None)
        if self._slip_time is not None and clock > self._slip_time + CLOCK_TOLERANCE:
            self._driver.reset_velocity()
            self._slip_time = None
        if self._is_held:
            self._driver.reset_velocity()

    def _drop_distant_segment(self, pose: Pose) -> None:
        """Stop if the robot was moved off its segment, as a wall may now lie in between.

        The next step replans.
        """
        if self._segment and self._segment.compute_distance(pose.point) > 2 * self._tolerance:
            self._segment = None
            self._driver.set_target(None)

    def _start_action(self) -> None:
        accepted, slip_action, motion = self._accepted, self._slip_action, self._domain.motion
        assert accepted
        action_name = accepted.action
        if slip_action and slip_action.moment == accepted.moment:
            action_name = slip_action.action
        action = self._find_action(action_name)
        segment = motion.leg(self._state, self._agent, action) if motion else None
        if motion and self._last_pose and not segment:
            segment = motion.way_back(self._state, self._agent, self._last_pose)
        lacks_permit = self._is_in_team and self._permitted_revision != accepted.moment.revision
        if lacks_permit and segment != self._segment:
            segment = None
        self._schedule_segment(accepted.moment.clock, segment)
        self._velocity = motion.velocity(action) if motion else None

    def _has_velocity_expired(self, clock: float) -> bool:
        """A velocity action has no end point, so the robot stops unless the next one arrives."""
        assert self._accepted
        step_end_time = (self._accepted.moment.step + 1) * self._step_seconds
        is_mission_over = bool(self._belief and self._belief.over)
        return clock > step_end_time + _VELOCITY_GRACE_SECONDS or is_mission_over

    def _find_action(self, action_name: str) -> int:
        return find_action(self._domain, self._state, self._agent, action_name)

    def _schedule_segment(self, clock: float, segment: Leg | None) -> None:
        """Drive ``segment``, or stop if it is ``None``, from the first pose after ``clock``.

        A decision races with the pose of the same instant. Ordering the two by mission time makes
        the robot's path independent of that race.
        """
        self._segment = segment
        self._velocity = None
        self._motion_change_time = clock
