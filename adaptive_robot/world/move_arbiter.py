"""Decides which robots of a team may move in a step, and which have stopped responding."""

from __future__ import annotations

from collections.abc import Sequence

from adaptive_robot.core.multi_agent import ABSENCE_TIMEOUT_STEPS, MultiAgentModel
from adaptive_robot.core.rules import NO_ACTION
from adaptive_robot.world.transition import Dynamics


class MoveArbiter:
    """Permits at most one of any two moves that would bring robots too close together.

    A permit lasts until the end of its step, because its robot may have started to drive.
    """

    def __init__(self, team: MultiAgentModel, dynamics: Dynamics) -> None:
        self._team = team
        self._dynamics = dynamics
        self._permitted_actions: dict[int, int] = {}
        self._last_active_steps = [0] * len(team.names)

    def reset_timeouts(self) -> None:
        """Treat every robot as having acted in the current step."""
        self._last_active_steps = [self._dynamics.step] * len(self._team.names)

    def permit_actions(self, actions: Sequence[int]) -> list[int]:
        """Return each agent's entry of ``actions`` if it is permitted, and else ``NO_ACTION``."""
        state = self._dynamics.state
        for agent, action in enumerate(actions):
            requested = self._permitted_actions | {agent: action}
            if action != NO_ACTION and self._team.can_start_action(state, agent, requested):
                self._permitted_actions = requested
        return [
            action if self._permitted_actions.get(agent) == action else NO_ACTION
            for agent, action in enumerate(actions)
        ]

    def finish_step(self, action_names: Sequence[str | None]) -> None:
        """Revoke all permits, and mark each robot that has reported no action for too long.

        Args:
            action_names: What each robot reported in the step that has just been completed.
        """
        self._permitted_actions = {}
        step = self._dynamics.step
        for agent, name in enumerate(action_names):
            if name:
                self._last_active_steps[agent] = step
            is_silent = step - self._last_active_steps[agent] >= ABSENCE_TIMEOUT_STEPS
            self._team.set_silent(self._dynamics.state, agent, silent=is_silent)
