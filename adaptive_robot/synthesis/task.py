"""The constrained MDP that every synthesis method solves."""

from __future__ import annotations

import copy
from collections.abc import Sequence

import numpy as np

from adaptive_robot.core.finite_domain import FiniteDomain
from adaptive_robot.core.state import BoolArray, FloatArray, Rates
from adaptive_robot.errors import InputError
from adaptive_robot.goals.bounds import RISK_TOLERANCE, get_risk_bounds
from adaptive_robot.goals.goal import ACHIEVE, GoalSpec
from adaptive_robot.goals.tracker import GoalStatus
from adaptive_robot.synthesis.product_automaton import ProductAutomaton
from adaptive_robot.synthesis.unrolled_automaton import TerminalOutcomes, unroll_automaton

MAX_BOUNDS = 8


class PolicyTask:
    """A finite-horizon constrained MDP: maximize the return subject to a limit on each risk.

    The only reward is terminal: the sum of the rewards of the goals to achieve that are true of the
    episode. If the episode ends at step T, it is discounted T - 1 times.

    Attributes:
        automaton: The product automaton of the goals.
        bounds: The chance constraints of the goals.
        bounded_goal_indices: The index in ``specs`` of each bound's goal.
        limits: ``[bounds]``, the maximum risks.
        outcomes: The outcome of an episode by its last automaton state.
        unrolled: The automaton, unrolled over ``steps``.
        is_undecided: ``[stages]``, whether the outcome of any bound is still undecided.
        transition_table: The domain's table at ``rates``, or ``None`` if it is unknown.
    """

    def __init__(
        self,
        domain: FiniteDomain,
        rates: Rates,
        specs: Sequence[GoalSpec],
        *,
        steps: int,
        discount: float,
        initial_statuses: Sequence[GoalStatus] = (),
    ) -> None:
        """Build the automata and the transition table.

        Args:
            domain: The MDP.
            rates: The parameters of its transition probabilities.
            specs: The active goals.
            steps: The horizon.
            discount: The discount factor per step.
            initial_statuses: The goals' statuses in the initial state, to start in mid-episode.

        Raises:
            InputError: There is no goal to achieve, or the task exceeds a size limit.
        """
        self.domain = domain
        self.rates = rates
        self.specs = specs
        self.steps = steps
        self.discount = discount
        is_achieve = np.array([spec.kind == ACHIEVE for spec in specs], np.bool_)
        if not is_achieve.any():
            raise InputError("a policy needs an active goal to achieve", key=("goals",))
        automaton = ProductAutomaton(domain, specs, initial_statuses)
        self.automaton = automaton
        self.bounds = get_risk_bounds(specs)
        if len(self.bounds) > MAX_BOUNDS:
            cause = f"have {len(self.bounds)} bounds; the maximum for a policy is {MAX_BOUNDS}"
            raise InputError(cause, key=("goals",))
        self.bounded_goal_indices = [specs.index(bound.goal) for bound in self.bounds]
        self.limits = np.array([bound.limit for bound in self.bounds], float)
        violating_values = [bound.violating_value for bound in self.bounds]
        is_violated = automaton.is_true[:, self.bounded_goal_indices] == violating_values
        is_decided = automaton.is_decided[:, self.bounded_goal_indices]
        is_rewarded = automaton.is_true & ~automaton.has_open_obligation[:, None]
        self.outcomes = TerminalOutcomes(
            reward=is_rewarded @ (is_achieve * [spec.reward for spec in specs]),
            is_success=is_rewarded[:, is_achieve].min(axis=1),
            is_violated=is_violated,
            is_irrecoverable=is_violated & is_decided,
        )
        self.unrolled = unroll_automaton(automaton, self.outcomes, steps, discount)
        self.is_undecided: BoolArray = ~is_decided.min(axis=1, initial=True)[
            self.unrolled.automaton_states
        ]
        self.transition_table = domain.get_transition_table(rates)

    def with_rates(self, rates: Rates) -> PolicyTask:
        """Return a copy at other ``rates``, with the same initial distribution. Needs a table."""
        table = self.domain.get_transition_table(rates)
        assert table
        assert self.transition_table
        task = copy.copy(self)
        task.rates = rates
        task.transition_table = table._replace(
            initial_distribution=self.transition_table.initial_distribution
        )
        return task

    def create_remaining_task(
        self, flat_index: int, statuses: Sequence[GoalStatus], steps: int
    ) -> PolicyTask:
        """Return the task for the rest of an episode. Needs a transition table.

        Args:
            flat_index: The current labelled state.
            statuses: The goals' statuses in that state.
            steps: The number of remaining steps.
        """
        task = PolicyTask(
            self.domain,
            self.rates,
            self.specs,
            steps=steps,
            discount=self.discount,
            initial_statuses=statuses,
        )
        assert task.transition_table
        point_mass = np.zeros(len(task.transition_table.initial_distribution))
        point_mass[flat_index] = 1.0
        task.transition_table = task.transition_table._replace(initial_distribution=point_mass)
        return task

    def may_satisfy_bounds(self, risks: FloatArray) -> bool:
        """Return whether no excess of ``risks``, of shape ``[bounds]``, is beyond rounding error.

        This guides a search. Only a certificate shows that the bounds are satisfied.
        """
        return bool((risks <= self.limits * (1 + RISK_TOLERANCE)).all())
