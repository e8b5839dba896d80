"""Finds the actions that can violate a hard constraint through a random outcome.

A rare outcome escapes sampling at the true rates. Each positive rate is therefore set to 1 in turn.
A violation counts against an action only if a robot that stands still for as long avoids it.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from adaptive_robot.core.domain import Domain, step_single_agent
from adaptive_robot.core.rng import derive
from adaptive_robot.core.rules import NO_ACTION
from adaptive_robot.core.state import (
    IntArray,
    Rates,
    State,
    are_states_equal,
    copy_state,
    create_zero_rates,
)
from adaptive_robot.goals.objective import Objective

# A failure that is certain may still have several outcomes, as a slip has several directions.
_KEYS = [derive(0, label) for label in range(24)]
_KEY_COUNT_TO_DETECT_VARIATION = 3


class Hazard(NamedTuple):
    """An action that can cause a violation at the rate ``rate_name``, and whether by failing."""

    action: int
    rate_name: str
    is_failure: bool


class _Outcome(NamedTuple):
    state: State
    step_count: int
    has_failed: bool
    violated_clauses: set[int]


class HazardProbe(NamedTuple):
    """Probes the actions of one decision.

    Attributes:
        domain: The model.
        objective: The goals.
        clauses: The indices of the hard constraints in ``objective`` to test.
        automaton_states: ``[clauses]``, the automaton states of ``objective``.
        state: The state of the decision.
        agent: The index of the deciding agent.
    """

    domain: Domain
    objective: Objective
    clauses: Sequence[int]
    automaton_states: IntArray
    state: State
    agent: int

    def iter_hazards(self, actions: Sequence[int], rates: Rates) -> Iterator[Hazard]:
        """Yield the hazards of ``actions``, for each positive one of ``rates``."""
        for rate_name in (name for name in rates._fields if getattr(rates, name) > 0):
            extreme_rates = create_zero_rates(rates)._replace(**{rate_name: 1.0})
            for action in actions:
                for key, outcome in self._iter_outcomes(action, extreme_rates):
                    if outcome.violated_clauses and (
                        outcome.violated_clauses
                        - self._simulate_action(
                            NO_ACTION, extreme_rates, key, outcome.step_count
                        ).violated_clauses
                    ):
                        yield Hazard(action, rate_name, outcome.has_failed)
                        break

    def _iter_outcomes(self, action: int, rates: Rates) -> Iterator[tuple[int, _Outcome]]:
        first_state, has_varied = None, False
        for index, key in enumerate(_KEYS):
            if index == _KEY_COUNT_TO_DETECT_VARIATION and not has_varied:
                return
            outcome = self._simulate_action(action, rates, key)
            yield key, outcome
            if not outcome.has_failed:
                return
            first_state = first_state or outcome.state
            has_varied = has_varied or not are_states_equal(first_state, outcome.state)

    def _simulate_action(
        self, action: int, rates: Rates, key: int, min_step_count: int = 1
    ) -> _Outcome:
        """Simulate ``action`` to completion, and for at least ``min_step_count`` steps."""
        domain, objective, agent = self.domain, self.objective, self.agent
        state, states = copy_state(self.state), self.automaton_states.tolist()
        step_count, has_failed, violated_clauses = 0, False, set[int]()
        while action != NO_ACTION or step_count < min_step_count:
            for clause in self.clauses:
                objective.step_clause(states, clause, domain.rules, state, agent, action, True)
            has_failed |= step_single_agent(
                domain, state, agent, action, rates, derive(key, step_count)
            )
            step_count += 1
            for clause in self.clauses:
                peeked = objective.peek_clause(clause, states[clause], domain.rules, state, agent)
                if objective.is_violated(clause, peeked):
                    violated_clauses.add(clause)
            if action != NO_ACTION:
                action = domain.rules.ongoing_action(state, agent)
        return _Outcome(state, step_count, has_failed, violated_clauses)
