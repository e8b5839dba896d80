"""The monitor stage, which turns observations and odometry into the loop's belief."""

from __future__ import annotations

import math
from collections import deque
from dataclasses import replace
from typing import NamedTuple

from adaptive_robot.core.geometry import Point, Pose
from adaptive_robot.core.rules import WAIT_ACTION_NAME
from adaptive_robot.core.state import Document, State
from adaptive_robot.loop.team_coordination import IntentBuffer
from adaptive_robot.records.types import (
    CLOCK_TOLERANCE,
    Assessment,
    Belief,
    Blockage,
    Intent,
    Observation,
)
from adaptive_robot.scenario.mission import AgentConfig

_MAX_BUFFERED_POSES = 200
_IDLE_STEPS_BEFORE_FORGETTING = 3

_RETRY_DELAY_SECONDS = 120.0
_IDLE_RETRY_DELAY_SECONDS = 15.0
_SAME_BLOCKAGE_METRES = 0.5


class Monitor:
    """Pairs each observation with the pose of the same instant, whichever arrives first.

    Under partial observability, it accumulates the observations of the robot and its team.
    """

    def __init__(self, config: AgentConfig) -> None:
        self._domain = config.domain
        self._agent = config.agent
        self._team = config.team
        self._poses: deque[tuple[float, Pose]] = deque(maxlen=_MAX_BUFFERED_POSES)
        self._pending_observations: deque[Observation] = deque()
        self._revision = -1
        self._belief_state: State = self._domain.ignorance() if self._domain.senses else None
        self._idle_step_count = 0
        self._intents = IntentBuffer(self._team, self._agent) if self._team else None
        self._blockages = _BlockageTracker()

    def restore_state(self, assessment: Assessment) -> None:
        """Restore the belief of a recorded ``assessment``, and accept its revision again."""
        self._belief_state = self._domain.restore(assessment.state)
        self._revision = assessment.moment.revision - 1

    def handle_intent(self, intent: Intent) -> None:
        """Buffer the ``intent`` of a robot of the team."""
        if self._intents:
            self._intents.add_intent(intent)

    def handle_blockage(self, blockage: Blockage) -> None:
        """Treat the location that the executor reports as an obstacle, until its retry time."""
        self._blockages.add_blockage(blockage)

    def handle_pose(self, clock: float, pose: Pose) -> list[Belief]:
        """Buffer the ``pose`` at the mission time ``clock``, and return the completed beliefs."""
        if self._poses and clock < self._poses[-1][0]:
            self._poses.clear()
        self._poses.append((clock, pose))
        return self._pair_observations()

    def handle_observation(self, observation: Observation) -> list[Belief]:
        """Buffer ``observation`` unless it is a duplicate, and return the completed beliefs."""
        if observation.moment.revision > self._revision:
            self._revision = observation.moment.revision
            self._pending_observations.append(observation)
        return self._pair_observations()

    def update_belief(self, observation: Observation, pose: Pose | None = None) -> Belief:
        """Return the belief after ``observation``.

        If ``pose`` is given, it corrects the robot's location, and blocked paths are closed.
        """
        domain = self._domain
        intents: list[Intent] = []
        timed_out_agents: list[int] = []
        if self._intents:
            intents, timed_out_agents = self._intents.collect_intents(
                observation.moment, domain.restore(observation.state)
            )
        description = self._merge_observations(observation, intents)
        if self._team and timed_out_agents:
            state = domain.restore(description)
            for teammate in timed_out_agents:
                self._team.mark_absent(state, teammate)
            description = domain.describe(state)
        if pose:
            description = self._apply_pose(description, observation, pose)
        return Belief(
            moment=observation.moment,
            state=description,
            action=observation.action,
            failed=observation.failed,
            goals=observation.goals,
            over=observation.over,
            awaiting=observation.awaiting,
            # The teammates' beliefs have been merged into the state, so they are not repeated.
            intents=tuple(
                replace(intent, sightings=None) if intent.sightings else intent
                for intent in intents
            ),
        )

    def _merge_observations(self, observation: Observation, intents: list[Intent]) -> Document:
        """Merge the teammates' beliefs and ``observation`` into the belief, and serialize it."""
        domain = self._domain
        if not domain.senses:
            return observation.state
        for intent in intents:
            if self._team and intent.sightings and intent.agent != self._agent:
                self._team.merge_observations(self._belief_state, domain.restore(intent.sightings))
        observed_state = domain.restore(observation.state)
        domain.senses.observe(domain.rules, observed_state, self._belief_state, self._agent)
        self._idle_step_count = (
            self._idle_step_count + 1 if observation.action == WAIT_ACTION_NAME else 0
        )
        if self._idle_step_count >= _IDLE_STEPS_BEFORE_FORGETTING:
            domain.forget(self._belief_state)
        return domain.describe(self._belief_state)

    def _apply_pose(self, description: Document, observation: Observation, pose: Pose) -> Document:
        """Return the serialized state with the robot at ``pose``, and the blocked paths closed."""
        motion = self._domain.motion
        if not motion:
            return description
        state = self._domain.restore(description)
        was_misplaced = motion.locate(state, self._agent, pose)
        obstacles = self._blockages.get_obstacles(
            observation.moment.clock, is_idle=observation.action == WAIT_ACTION_NAME
        )
        for obstacle in obstacles:
            motion.obstruct(state, self._agent, pose, obstacle)
        return self._domain.describe(state) if was_misplaced or obstacles else description

    def _pair_observations(self) -> list[Belief]:
        beliefs = []
        while self._pending_observations and self._poses:
            clock = self._pending_observations[0].moment.clock
            if clock > self._poses[-1][0] + CLOCK_TOLERANCE:
                break
            earlier_poses = (
                pose for stamp, pose in reversed(self._poses) if stamp <= clock + CLOCK_TOLERANCE
            )
            # A monitor that has just started has no pose for an older observation.
            pose = next(earlier_poses, None)
            beliefs.append(self.update_belief(self._pending_observations.popleft(), pose))
        return beliefs


class _Backoff(NamedTuple):
    delay_seconds: float
    retry_time: float


class _BlockageTracker:
    """The locations that stayed blocked, each with the mission time at which to retry it.

    The delay doubles whenever a location is blocked again. Otherwise a detour that takes longer
    than the delay would be abandoned halfway every time.
    """

    def __init__(self) -> None:
        self._backoffs: dict[Blockage, _Backoff] = {}

    def add_blockage(self, blockage: Blockage) -> None:
        """Start to avoid the location of ``blockage``. A duplicate is ignored."""
        if blockage in self._backoffs:
            return
        delay_seconds = _RETRY_DELAY_SECONDS
        for earlier, backoff in list(self._backoffs.items()):
            distance = math.dist((earlier.x, earlier.y), (blockage.x, blockage.y))
            if distance < _SAME_BLOCKAGE_METRES and backoff.retry_time <= blockage.clock:
                delay_seconds = max(delay_seconds, 2 * backoff.delay_seconds)
                del self._backoffs[earlier]
        self._backoffs[blockage] = _Backoff(delay_seconds, blockage.clock + delay_seconds)

    def get_obstacles(self, clock: float, *, is_idle: bool) -> list[Point]:
        """Return the locations to avoid at ``clock``. An idle robot retries them early."""
        for blockage, backoff in self._backoffs.items():
            if is_idle and blockage.clock + _IDLE_RETRY_DELAY_SECONDS <= clock < backoff.retry_time:
                self._backoffs[blockage] = _Backoff(0.0, clock)
        return [
            (blockage.x, blockage.y)
            for blockage, backoff in self._backoffs.items()
            if clock < backoff.retry_time
        ]
