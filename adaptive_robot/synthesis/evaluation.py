"""Exact policy evaluation, by forward propagation of the initial distribution."""

from __future__ import annotations

import functools

import numpy as np

from adaptive_robot.compilation import compilable, compile_kernel
from adaptive_robot.core.finite_domain import TransitionTable
from adaptive_robot.core.rationals import RELATIVE_TOLERANCE
from adaptive_robot.core.state import BoolArray, FloatArray, IntArray
from adaptive_robot.synthesis.policy import MAX_COMPONENTS, ActionTable, MixedPolicy
from adaptive_robot.synthesis.unrolled_automaton import ROOT_STAGE, UnrolledAutomaton

_MIN_MASS = 1e-290  # Smaller masses are dropped, because subnormal floats are slow.
_NO_ROW = -1
_UNIT_ROUNDOFF = 2.0**-53

MAX_UNDERFLOW_ERROR = 1e-270
"""An upper bound on all the probability that an evaluation drops or loses to underflow."""


@compilable
def _propagate_mass(
    table: TransitionTable,
    letters: IntArray,
    action_table: ActionTable,
    rows: IntArray,
    next_rows: IntArray,
    masses: FloatArray,
    inflow: FloatArray,
    flows: FloatArray,
) -> None:
    """Add the probability of each edge to ``flows``. ``inflow`` starts as the initial distribution.

    ``rows`` maps each stage to its row of ``masses``, and ``next_rows`` maps each edge likewise.
    """
    successors, probabilities = table.successors, table.probabilities
    label_count, state_count = letters.shape
    for stage in range(len(rows)):
        if rows[stage] == _NO_ROW:
            continue
        stage_masses, actions = masses[rows[stage]], action_table[stage]
        for state in range(state_count):
            mass = stage_masses[state]
            stage_masses[state] = 0.0
            if mass > _MIN_MASS:
                for outcome in range(len(successors)):
                    probability = probabilities[actions[state], outcome, state]
                    inflow[successors[outcome, state]] += mass * probability
        for label in range(label_count):
            for state in range(state_count):
                flow = inflow[label * state_count + state]
                if flow > 0:
                    letter = letters[label, state]
                    inflow[label * state_count + state] = 0.0
                    flows[stage, letter] += flow
                    if next_rows[stage, letter] != _NO_ROW:
                        masses[next_rows[stage, letter], state] += flow


class PolicyEvaluator:
    """Evaluates policies on a transition table.

    With a ``stage_mask`` of shape ``[stages]``, it follows episodes through those stages only.
    """

    def __init__(
        self,
        table: TransitionTable,
        unrolled: UnrolledAutomaton,
        stage_mask: BoolArray | None = None,
    ) -> None:
        self._table, self._unrolled = table, unrolled
        # Only the stages of two consecutive steps hold mass at a time, so they share a ring buffer.
        self._row_count = 2 * int(np.bincount(unrolled.step_indices + 1).max())
        rows = np.append(np.arange(len(unrolled.step_indices)) % self._row_count, _NO_ROW)
        if stage_mask is not None:
            rows[ROOT_STAGE + 1 : -1][~stage_mask[ROOT_STAGE + 1 :]] = _NO_ROW
        self._rows, self._next_rows = rows[:-1], rows[unrolled.next_stages]
        self._kernel = compile_kernel(_propagate_mass, table)

    @functools.cached_property
    def relative_error(self) -> float:
        """An upper bound on the relative error of a computed probability, apart from underflow.

        No term is negative, so the errors of the inputs and roundings along a path simply add up.
        """
        table, unrolled = self._table, self._unrolled
        step_count = int(unrolled.step_indices[-1]) + 1
        in_degree = np.bincount(table.successors[table.probabilities.any(axis=0)]).max()
        step_roundings = in_degree + len(unrolled.letters) * self._row_count
        final_roundings = unrolled.letters.size + unrolled.next_stages.size
        # The largest probability of a distribution absorbs the errors of all the others.
        input_count = step_count * len(table.successors) + MAX_COMPONENTS
        input_count += int(np.count_nonzero(table.initial_distribution))
        rounding_count = step_count * step_roundings + final_roundings
        return float(rounding_count * _UNIT_ROUNDOFF + input_count * RELATIVE_TOLERANCE)

    def compute_flows(self, action_table: ActionTable) -> FloatArray:
        """Return ``[stages, letters]``: the probability of each edge under ``action_table``."""
        table, letters = self._table, self._unrolled.letters
        masses = np.zeros((self._row_count, action_table.shape[1]))
        inflow = table.initial_distribution.copy()
        flows = np.zeros(self._next_rows.shape)
        self._kernel(
            table, letters, action_table, self._rows, self._next_rows, masses, inflow, flows
        )
        return flows

    def evaluate_policy(self, policy: MixedPolicy) -> FloatArray:
        """Return ``[measures]``: the expected value of each measure under ``policy``."""
        flows = sum(
            weight * self.compute_flows(action_table)
            for weight, action_table in zip(policy.weights, policy.action_tables, strict=True)
        )
        return np.tensordot(flows, self._unrolled.increments)
