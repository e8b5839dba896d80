"""Backward induction without rounding, for the risks that floating point cannot decide."""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from adaptive_robot.core.finite_domain import TransitionTable
from adaptive_robot.core.rationals import rationalize_distribution
from adaptive_robot.synthesis.policy import ActionTable, MixedPolicy
from adaptive_robot.synthesis.task import PolicyTask
from adaptive_robot.synthesis.unrolled_automaton import (
    FIRST_RISK_INDEX,
    ROOT_STAGE,
    UnrolledAutomaton,
)

MAX_OPERATIONS = 100_000_000
"""The budget of one model, in multiplications of small integers."""

_BITS_PER_OPERATION = 1000
_OPERATIONS_PER_DISTRIBUTION = 1000


class OperationLimitError(Exception):
    """The exact computation would exceed ``MAX_OPERATIONS``."""


class RationalModel:
    """The transition table of a task, as integers over a common denominator.

    The constructor and all methods raise ``OperationLimitError`` once the budget is exhausted.
    """

    def __init__(self, task: PolicyTask) -> None:
        assert task.transition_table
        initial_distribution, successors, probabilities = task.transition_table
        self._unrolled = task.unrolled
        self._step_count = int(task.unrolled.step_indices[-1]) + 1
        self._remaining_operations = MAX_OPERATIONS
        action_count, outcome_count, state_count = probabilities.shape
        self._charge_operations(probabilities.size)
        rows = probabilities.transpose(0, 2, 1).reshape(-1, outcome_count)
        unique_rows, row_indices = np.unique(rows, axis=0, return_inverse=True)
        initial_indices = np.flatnonzero(initial_distribution)
        self._charge_operations(
            _OPERATIONS_PER_DISTRIBUTION * (len(unique_rows) + len(initial_indices))
        )
        numerators, self._denominator = _scale_to_integers(
            [task.domain.get_exact_distribution(row, task.rates) for row in unique_rows.tolist()]
        )
        numerators = numerators[row_indices].reshape(action_count, state_count, outcome_count)
        initial_numerators = np.zeros(len(initial_distribution), object)
        initial_numerators[initial_indices], self._initial_denominator = _scale_to_integers(
            rationalize_distribution(initial_distribution[initial_indices].tolist())
        )
        self._table = TransitionTable(initial_numerators, successors, numerators.transpose(0, 2, 1))

    def find_action_table(self, edge_costs: NDArray[Any]) -> ActionTable:
        """Return the policy that minimizes the expected sum of rational ``edge_costs``."""
        return self._compute_cost(edge_costs, None)[0]

    def evaluate_action_table(
        self, action_table: ActionTable, edge_costs: NDArray[Any]
    ) -> Fraction:
        """Return the expected sum of ``edge_costs``, of shape ``[stages, letters]``."""
        return self._compute_cost(edge_costs, action_table)[1]

    def compute_risk(self, policy: MixedPolicy, bound_index: int) -> Fraction:
        """Return the risk of the bound at ``bound_index`` under ``policy``."""
        edge_risks = self._unrolled.increments[..., FIRST_RISK_INDEX + bound_index]
        risks = (self.evaluate_action_table(table, edge_risks) for table in policy.action_tables)
        weights = rationalize_distribution(policy.weights.tolist())
        return sum((weight * risk for weight, risk in zip(weights, risks, strict=True)), Fraction())

    def _compute_cost(
        self, edge_costs: NDArray[Any], action_table: ActionTable | None
    ) -> tuple[ActionTable, Fraction]:
        table = self._table
        backup_size = table.probabilities.size if action_table is None else table.successors.size
        bit_count = self._denominator.bit_length() * self._step_count
        self._charge_operations(
            len(edge_costs)
            * (backup_size + self._unrolled.letters.size)
            * (1 + bit_count / _BITS_PER_OPERATION)
        )
        costs, cost_denominator = _scale_to_integers(edge_costs)
        # Each backup multiplies the values by the denominator, so earlier edges are scaled alike.
        exponents = self._step_count - 1 - self._unrolled.step_indices
        costs *= (self._denominator ** exponents.astype(object))[:, None]
        action_table, total = _back_up_costs(table, self._unrolled, costs, action_table)
        scale = self._denominator**self._step_count * self._initial_denominator * cost_denominator
        return action_table, Fraction(total, scale)

    def _charge_operations(self, operation_count: float) -> None:
        if operation_count > self._remaining_operations:
            raise OperationLimitError
        self._remaining_operations -= int(operation_count)


def has_positive_risk(task: PolicyTask, bound_index: int, action_table: ActionTable | None) -> bool:
    """Return whether a risk is positive under ``action_table``, or under every policy for ``None``.

    This reads only which transitions are possible, so it is fast and cannot underflow.
    """
    assert task.transition_table
    initial_distribution, successors, probabilities = task.transition_table
    support = TransitionTable(
        initial_distribution.astype(bool), successors, probabilities.astype(bool)
    )
    is_violating = task.unrolled.increments[..., FIRST_RISK_INDEX + bound_index] > 0
    return bool(_back_up_costs(support, task.unrolled, is_violating, action_table)[1])


def _back_up_costs(
    table: TransitionTable,
    unrolled: UnrolledAutomaton,
    edge_costs: NDArray[Any],
    action_table: ActionTable | None,
) -> tuple[ActionTable, Any]:
    """Return a policy and its total cost: ``action_table``, or the cheapest policy for ``None``.

    The arithmetic is that of the arrays' dtype: unbounded integers, or Booleans with or and and.
    """
    letters, step_indices, dtype = unrolled.letters, unrolled.step_indices, edge_costs.dtype
    stage_count, states = len(step_indices), np.arange(letters.shape[1])
    # Only the stages of two consecutive steps are needed at a time, so they share a ring buffer.
    row_count = 2 * int(np.bincount(step_indices + 1).max())
    rows = np.append(np.arange(stage_count) % row_count, row_count)
    values = np.zeros((row_count + 1, len(states)), dtype)
    actions = np.zeros((stage_count, len(states)), np.uint8)

    def compute_arrival_costs(stage: int) -> NDArray[Any]:
        next_values = values[rows[unrolled.next_stages[stage]][letters], states]
        arrival_costs: NDArray[Any] = edge_costs[stage][letters] + next_values
        return arrival_costs.ravel()

    for stage in range(stage_count - 1, ROOT_STAGE, -1):
        outcome_costs = compute_arrival_costs(stage)[table.successors]
        if action_table is None:
            action_costs = (table.probabilities * outcome_costs).sum(axis=1, dtype=dtype)
            actions[stage] = action_costs.argmin(axis=0)
            values[rows[stage]] = action_costs[actions[stage], states]
        else:
            actions[stage] = action_table[stage]
            probabilities = table.probabilities[actions[stage], :, states].T
            values[rows[stage]] = (probabilities * outcome_costs).sum(axis=0, dtype=dtype)
    return actions, (table.initial_distribution * compute_arrival_costs(ROOT_STAGE)).sum()


def _scale_to_integers(values: NDArray[Any] | Sequence[Any]) -> tuple[NDArray[Any], int]:
    """Return the numerators of ``values`` over their common denominator, and that denominator."""
    array = np.asarray(values)
    ratios = [value.as_integer_ratio() for value in array.ravel().tolist()]
    denominator = math.lcm(*{divisor for _, divisor in ratios})
    numerators = [numerator * (denominator // divisor) for numerator, divisor in ratios]
    return np.array(numerators, object).reshape(array.shape), denominator
