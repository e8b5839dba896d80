"""Solves a constrained MDP with a known transition table exactly, by column generation.

Backward induction finds the optimal deterministic policy for given Lagrange multipliers. The master
problem mixes the policies found so far, and its duals are the next multipliers. When no policy has
a positive reduced cost, the mixture is optimal by duality. With one bound, this is a search for a
single multiplier. The bounds apply to the initial distribution, not to each state.
"""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np

from adaptive_robot.core.finite_domain import TransitionTable
from adaptive_robot.core.state import BoolArray, FloatArray
from adaptive_robot.goals.bounds import RISK_TOLERANCE
from adaptive_robot.synthesis.backward_induction import BackwardInduction
from adaptive_robot.synthesis.evaluation import PolicyEvaluator
from adaptive_robot.synthesis.master_problem import MasterProblem
from adaptive_robot.synthesis.policy import MixedPolicy
from adaptive_robot.synthesis.task import PolicyTask
from adaptive_robot.synthesis.unrolled_automaton import FIRST_RISK_INDEX, UnrolledAutomaton

# With this multiplier the return is lost in rounding, except where the risk is exactly 0.
_BIG_M = 1e100
# The solver may accept an avoidable risk below this, because that multiplier is finite.
_NEGLIGIBLE_RISK = 1e-70
# Backward induction breaks near ties arbitrarily, which adds to the rounding error of a minimum.
_SUBOPTIMALITY_FACTOR = 10
_DEFAULT_TOLERANCE = 1e-9
_ACTION_TABLE_CACHE_SIZE = 6
# If the Lagrangian exceeds the return by this factor, cancellation leaves too few of its digits.
_MAX_CANCELLATION_RATIO = 1000


class _Column(NamedTuple):
    """A deterministic policy, identified by the multipliers for which it is optimal."""

    multipliers: tuple[float, ...]
    expected_return: float
    risks: FloatArray


class ColumnGenerationSolver:
    """Finds optimal mixed policies. It caches its columns, so solving for other limits is fast."""

    def __init__(
        self, table: TransitionTable, unrolled: UnrolledAutomaton, is_undecided: BoolArray
    ) -> None:
        induction = self._induction = BackwardInduction(table, unrolled, is_undecided)
        self._evaluator = PolicyEvaluator(table, unrolled)
        self._risk_evaluator = PolicyEvaluator(table, unrolled, stage_mask=is_undecided)
        self._edge_risks = unrolled.increments[..., FIRST_RISK_INDEX:]
        self._bound_count = self._edge_risks.shape[2]
        # Action tables can be large, so most are recomputed from their multipliers when needed.
        self._solve_subproblem = functools.lru_cache(_ACTION_TABLE_CACHE_SIZE)(
            lambda multipliers: induction.maximize_lagrangian(np.array(multipliers))
        )
        self._column_cache: dict[tuple[float, ...], _Column] = {}

    @property
    def risk_margin(self) -> float:
        """The fraction of each limit that a policy leaves unused, so that floats can certify it."""
        return max(RISK_TOLERANCE, 2 * self._evaluator.relative_error)

    @property
    def min_risks(self) -> FloatArray:
        """``[bounds]``, the minimum of each risk when the other bounds are ignored."""
        columns = self._get_min_risk_columns()
        return np.array([column.risks[index] for index, column in enumerate(columns)], float)

    @property
    def max_return(self) -> float:
        """The optimal return when all bounds are ignored."""
        return self._get_column(np.zeros(self._bound_count)).expected_return

    def find_policy(
        self, limits: FloatArray, *, tolerance: float = _DEFAULT_TOLERANCE
    ) -> MixedPolicy:
        """Return the policy with the highest return whose risks are within ``limits``.

        If there is none, return the best policy among those with the smallest total excess.

        Args:
            limits: ``[bounds]``, the maximum risks.
            tolerance: The optimality gap at which to stop, as a fraction of the return.
        """
        master, columns = self._run_phase_one(limits)
        master.start_phase_two()
        while True:
            column = self._get_column(master.multipliers)
            penalty = column.risks @ master.multipliers
            reduced_cost = column.expected_return - penalty - master.convexity_dual
            if reduced_cost <= tolerance * abs(column.expected_return) + RISK_TOLERANCE * penalty:
                break
            columns.append(column)
            master.add_column(column.expected_return, column.risks)

        # Sorted by risk, a mixture sample selects a similar component under a similar limit.
        weights = master.weights
        support = sorted(weights, key=lambda index: columns[index].risks.tolist())
        action_tables = [self._solve_subproblem(columns[index].multipliers)[0] for index in support]
        return MixedPolicy(
            np.array([weights[index] for index in support], float), np.array(action_tables)
        )

    def can_prove_infeasibility(self, limits: FloatArray) -> bool:
        """Return whether every policy exceeds ``limits`` by more than rounding can explain.

        The proof is a weighted sum of the risks whose minimum exceeds the same sum of the limits.
        """
        master, _ = self._run_phase_one(limits)
        factor = 1 - _SUBOPTIMALITY_FACTOR * self.risk_margin
        return any(
            factor * (self._get_column(_BIG_M * weights).risks @ weights) - _NEGLIGIBLE_RISK
            > limits @ weights
            for weights in (*np.eye(self._bound_count), master.multipliers)
        )

    def evaluate_policy(self, policy: MixedPolicy) -> FloatArray:
        """Return ``[measures]``: the expected values under ``policy``, on this solver's table."""
        return self._evaluator.evaluate_policy(policy)

    def _run_phase_one(self, limits: FloatArray) -> tuple[MasterProblem, list[_Column]]:
        """Return the master problem and its columns, once no column can reduce its excess."""
        columns = self._get_min_risk_columns() or [self._get_column(np.zeros(0))]
        master = MasterProblem(
            limits * (1 - self.risk_margin), columns[0].expected_return, columns[0].risks
        )
        for column in columns[1:]:
            master.add_column(column.expected_return, column.risks)

        while master.has_excess:
            column = self._get_column(_BIG_M * master.multipliers)
            if column.risks @ master.multipliers >= -master.convexity_dual * (1 - RISK_TOLERANCE):
                break
            columns.append(column)
            master.add_column(column.expected_return, column.risks)
        return master, columns

    def _get_min_risk_columns(self) -> list[_Column]:
        return [self._get_column(multipliers) for multipliers in _BIG_M * np.eye(self._bound_count)]

    def _get_column(self, multipliers: FloatArray) -> _Column:
        """Return the column that is optimal for ``multipliers``, and cache it."""
        if (key := tuple(multipliers.tolist())) not in self._column_cache:
            action_table, lagrangian = self._solve_subproblem(key)
            flows = self._risk_evaluator.compute_flows(action_table)
            risks = flows.ravel() @ self._edge_risks.reshape(flows.size, self._bound_count)
            expected_return = lagrangian + float(risks @ multipliers)
            if abs(lagrangian) > _MAX_CANCELLATION_RATIO * abs(expected_return):
                all_flows = self._evaluator.compute_flows(action_table)
                expected_return = float(np.vdot(all_flows, self._induction.rewards))
            self._column_cache[key] = _Column(key, expected_return, risks)
        return self._column_cache[key]


def create_solver(task: PolicyTask) -> ColumnGenerationSolver:
    """Return a solver for ``task``, which must have a transition table."""
    assert task.transition_table
    return ColumnGenerationSolver(task.transition_table, task.unrolled, task.is_undecided)
