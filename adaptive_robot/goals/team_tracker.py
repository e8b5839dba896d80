"""Monitors goals for a team. Each goal is evaluated for every agent, and the results combined."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

from adaptive_robot.core.domain import Domain
from adaptive_robot.core.state import State
from adaptive_robot.goals.goal import ACHIEVE, Goal, GoalSpec
from adaptive_robot.goals.tracker import MET, PENDING, VIOLATED, GoalStatus, GoalTracker

_VERDICTS_WORST_FIRST = (VIOLATED, PENDING, MET)


class TeamTracker:
    """Combines one ``GoalTracker`` per agent.

    The formula of an achieve goal, or of a goal with an upper probability bound, is true if it is
    true for any agent. Any other formula must be true for all agents, and so must each conjunct
    of an achieve goal that has the form ``G φ``.
    """

    def __init__(self, domain: Domain, measured_specs: Collection[GoalSpec] = ()) -> None:
        """Start with no goals. No robot pursues ``measured_specs``, so they latch no goal."""
        self._trackers = [
            GoalTracker(domain, agent, measured_specs) for agent in range(domain.agents)
        ]

    @property
    def goals(self) -> list[Goal]:
        """The active goals."""
        return self._trackers[0].goals

    def set_active_goals(self, specs: Sequence[GoalSpec]) -> None:
        """Make ``specs`` the active goals. A goal that stays active keeps its automaton states."""
        for tracker in self._trackers:
            tracker.set_active_goals(specs)

    def restore_statuses(self, statuses: Sequence[GoalStatus]) -> None:
        """Restore the active goals and automaton states from a result of ``get_statuses``."""
        agent_count = len(self._trackers)
        for agent, tracker in enumerate(self._trackers):
            tracker.restore_statuses(
                [replace(each, progress=each.progress[agent::agent_count]) for each in statuses]
            )

    def advance_automata(self, state: State, actions: Sequence[int]) -> None:
        """Advance all automata by one step, in which each agent takes its entry of ``actions``."""
        for tracker, action in zip(self._trackers, actions, strict=True):
            tracker.advance_automata(state, action)

    def get_statuses(self, state: State) -> tuple[GoalStatus, ...]:
        """Return each goal's status in ``state``, with ``progress`` by clause and then by agent."""
        statuses_by_agent = [tracker.get_statuses(state) for tracker in self._trackers]
        if len(statuses_by_agent) == 1:
            return statuses_by_agent[0]
        flags = (tracker.flag_broken_invariants(state) for tracker in self._trackers)
        is_broken = map(any, zip(*flags, strict=True))
        return tuple(
            map(_combine_statuses, self.goals, zip(*statuses_by_agent, strict=True), is_broken)
        )


def _combine_statuses(
    goal: Goal, statuses: Sequence[GoalStatus], has_broken_invariant: bool
) -> GoalStatus:
    is_unwanted = not goal.spec.expected_value
    is_shared_task = goal.spec.kind == ACHIEVE and (is_unwanted or not has_broken_invariant)
    combine_verdicts = max if is_shared_task else min
    combine_values = any if is_shared_task or is_unwanted else all
    states_by_clause = zip(*(status.progress for status in statuses), strict=True)
    verdicts = (status.verdict for status in statuses)
    verdict = combine_verdicts(verdicts, key=_VERDICTS_WORST_FIRST.index)
    return GoalStatus(
        spec=goal.spec,
        verdict=verdict,
        holds=combine_values(status.holds for status in statuses),
        progress=tuple(state for states in states_by_clause for state in states),
        has_open_obligation=verdict == PENDING
        and any(each.has_open_obligation for each in statuses),
    )
