"""Holds the true state of a mission, and applies the domain's transition function to it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from adaptive_robot.core.domain import find_action, step_single_agent
from adaptive_robot.core.rng import Stream, derive_stream_key
from adaptive_robot.core.rules import NO_ACTION
from adaptive_robot.core.state import copy_state
from adaptive_robot.fileio.serialization import replace_by_keys
from adaptive_robot.records.types import RobotPose, Truth
from adaptive_robot.scenario.mission import Mission


class Dynamics:
    """The true state and rates, and the stochastic transition from one step to the next.

    The RNG key depends only on the seed and the step. A failure can therefore be predicted within
    its step, and a restored world draws the same random numbers as the original.

    Attributes:
        state: The true state, which is modified in place.
        rates: The true rates.
        step: The number of completed steps.
    """

    def __init__(self, mission: Mission) -> None:
        self.state = copy_state(mission.start)
        self.rates = mission.rates
        self.step = 0
        self._domain = mission.agent_config.domain
        self._seed = mission.agent_config.seed

    def restore_state(self, truth: Truth) -> None:
        """Continue from a recorded ground truth."""
        self.state = self._domain.restore(truth.state)
        self.rates = replace_by_keys(self.rates, truth.rates)
        self.step = truth.moment.step

    def find_actions(self, action_names: Sequence[str | None]) -> list[int]:
        """Return the legal action with each agent's name, or ``NO_ACTION`` where there is none."""
        return [
            find_action(self._domain, self.state, agent, name)
            for agent, name in zip(range(self._domain.agents), action_names, strict=True)
        ]

    def will_fail(self, agent: int, action: int) -> bool:
        """Return whether ``action`` fails if ``agent`` takes it in the current step."""
        state = copy_state(self.state)
        return step_single_agent(self._domain, state, agent, action, self.rates, self._rng_key)

    def get_slip_action(self, failed_action: int) -> int:
        """Return the move that replaces ``failed_action`` in this step, or ``NO_ACTION``."""
        motion = self._domain.motion
        return motion.veer(failed_action, self.rates, self._rng_key) if motion else NO_ACTION

    def locate_robots(self, robot_poses: Sequence[RobotPose], actions: Sequence[int] = ()) -> None:
        """Correct the state to match ``robot_poses``, which the optional ``actions`` led to."""
        if motion := self._domain.motion:
            for agent, robot_pose in enumerate(robot_poses):
                action = actions[agent] if actions else NO_ACTION
                motion.locate(self.state, agent, robot_pose.pose, action)

    def cancel_misplaced_actions(
        self, actions: list[int], robot_poses: Sequence[RobotPose]
    ) -> None:
        """Replace with ``NO_ACTION`` each stationary action whose robot is at another location."""
        if motion := self._domain.motion:
            for agent, robot_pose in enumerate(robot_poses):
                action = actions[agent]
                is_move = motion.leg(self.state, agent, action) or motion.velocity(action)
                if not is_move and motion.locate(self.state, agent, robot_pose.pose):
                    actions[agent] = NO_ACTION

    def apply_actions(
        self,
        actions: Sequence[int],
        payload_results: Mapping[int, bool | None],
        robot_poses: Sequence[RobotPose],
    ) -> list[bool]:
        """Complete the current step, and return whether each agent's action failed.

        Args:
            actions: The action of each agent.
            payload_results: For each agent whose action needs a confirmation, whether the action
                succeeded, or ``None`` if it is still in progress.
            robot_poses: The pose of each robot at the end of the step, or empty.
        """
        failures = self._sample_transition(actions, payload_results)
        if robot_poses:
            driven_actions = [
                self.get_slip_action(action) if has_failed else action
                for action, has_failed in zip(actions, failures, strict=True)
            ]
            self.locate_robots(robot_poses, driven_actions)
        self.step += 1
        return failures

    def apply_idle_step(self) -> None:
        """Complete the current step with no agent acting."""
        step_single_agent(self._domain, self.state, 0, NO_ACTION, self.rates, self._rng_key)
        self.step += 1

    @property
    def _rng_key(self) -> int:
        return derive_stream_key(self._seed, Stream.WORLD, self.step)

    def _sample_transition(
        self, actions: Sequence[int], payload_results: Mapping[int, bool | None]
    ) -> list[bool]:
        agents = range(len(actions))
        effective_actions = np.array(actions, np.int64)
        failed_agents = set[int]()
        for agent, has_succeeded in payload_results.items():
            if not has_succeeded:
                effective_actions[agent] = NO_ACTION
            if has_succeeded is False:
                failed_agents.add(agent)
        rates = self.rates
        if any(payload_results.values()):
            # A confirmed action cannot fail; other agents' failures use the same RNG key.
            for agent in agents:
                if not payload_results.get(agent) and self.will_fail(
                    agent, effective_actions[agent]
                ):
                    effective_actions[agent] = NO_ACTION
                    failed_agents.add(agent)
            rates = self._domain.disable_action_failures(rates)
        failure_mask = self._domain.rules.step(self.state, effective_actions, rates, self._rng_key)
        return [bool(failure_mask >> agent & 1) or agent in failed_agents for agent in agents]
