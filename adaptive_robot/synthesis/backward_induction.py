"""Solves the Lagrangian relaxation of a constrained MDP by backward induction."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from adaptive_robot.compilation import compilable, compile_kernel
from adaptive_robot.core.finite_domain import TransitionTable
from adaptive_robot.core.state import BoolArray, FloatArray, IntArray
from adaptive_robot.synthesis.policy import ActionTable
from adaptive_robot.synthesis.unrolled_automaton import (
    FIRST_RISK_INDEX,
    RETURN_INDEX,
    ROOT_STAGE,
    UnrolledAutomaton,
)

# The fraction by which the reward decays over the horizon. Without it, an undiscounted policy would
# be indifferent between reaching the goal at once and at the last step.
_TIME_PENALTY = 1e-9
# A later action must be better by this fraction, or rounding errors would break ties arbitrarily.
_TIE_TOLERANCE = 1e-14


class _Buffers(NamedTuple):
    """The work arrays of one Bellman backup."""

    arrival_values: (
        FloatArray  # [labelled states]: the edge reward plus the value of the next stage
    )
    outcome_values: FloatArray  # [outcomes, states]: the arrival value of each successor
    action_values: FloatArray  # [states]: the Q-values of one action


@compilable
def _back_up_stages(
    table: TransitionTable,
    unrolled: UnrolledAutomaton,
    rewards: FloatArray,
    stages: IntArray,
    values: FloatArray,
    action_table: ActionTable,
    buffers: _Buffers,
) -> None:
    """Write the optimal ``values`` and actions of ``stages``, in order, for edge ``rewards``."""
    letters, successors, probabilities = unrolled.letters, table.successors, table.probabilities
    arrival_values = buffers.arrival_values
    outcome_values = buffers.outcome_values
    action_values = buffers.action_values
    label_count, state_count = letters.shape
    for index in range(len(stages)):
        stage = stages[index]
        edge_rewards, next_stages = rewards[stage], unrolled.next_stages[stage]
        for label in range(label_count):
            for state in range(state_count):
                letter = letters[label, state]
                arrival_values[label * state_count + state] = (
                    edge_rewards[letter] + values[next_stages[letter], state]
                )
        for outcome in range(len(successors)):
            for state in range(state_count):
                outcome_values[outcome, state] = arrival_values[successors[outcome, state]]
        best_values, best_actions = values[stage], action_table[stage]
        for action in range(len(probabilities)):
            for state in range(state_count):
                action_values[state] = 0.0
            for outcome in range(len(successors)):
                weights, next_values = probabilities[action, outcome], outcome_values[outcome]
                for state in range(state_count):
                    action_values[state] += weights[state] * next_values[state]
            for state in range(state_count):
                threshold = best_values[state] + _TIE_TOLERANCE * abs(best_values[state])
                is_better = (action == 0) | (action_values[state] > threshold)
                best_values[state] = action_values[state] if is_better else best_values[state]
                best_actions[state] = action if is_better else best_actions[state]


def compute_edge_rewards(unrolled: UnrolledAutomaton) -> FloatArray:
    """Return ``[stages, letters]``: the increments of the return, with the time penalty applied."""
    decay = 1 - _TIME_PENALTY * unrolled.step_indices.clip(0) / (unrolled.step_indices[-1] + 2)
    rewards: FloatArray = unrolled.increments[..., RETURN_INDEX] * decay[:, None]
    return rewards


class BackwardInduction:
    """Finds the optimal deterministic policy for given Lagrange multipliers.

    The multipliers affect only the stages in ``is_undecided``, so the others are solved once.

    Attributes:
        rewards: The result of ``compute_edge_rewards``.
    """

    def __init__(
        self, table: TransitionTable, unrolled: UnrolledAutomaton, is_undecided: BoolArray
    ) -> None:
        self._table, self._unrolled = table, unrolled
        self.rewards = compute_edge_rewards(unrolled)
        stage_count, state_count = len(unrolled.step_indices), unrolled.letters.shape[1]
        self._values = np.zeros((stage_count + 1, state_count))
        self._action_table = np.zeros((stage_count, state_count), np.uint8)
        self._buffers = _Buffers(
            arrival_values=np.zeros(unrolled.letters.size),
            outcome_values=np.zeros(table.successors.shape),
            action_values=np.zeros(state_count),
        )
        self._kernel = compile_kernel(_back_up_stages, table, unrolled, self._buffers)
        stages = np.arange(stage_count - 1, ROOT_STAGE, -1)
        self._undecided_stages = np.append(stages[is_undecided[stages]], ROOT_STAGE)
        self._solve_stages(self.rewards, stages[~is_undecided[stages]])

    def maximize_lagrangian(self, multipliers: FloatArray) -> tuple[ActionTable, float]:
        """Return the action table that maximizes ``return - risks @ multipliers``, and that value.

        ``multipliers`` has shape ``[bounds]``. The value is for the initial distribution.
        """
        penalties = self._unrolled.increments[..., FIRST_RISK_INDEX:] @ multipliers
        self._solve_stages(self.rewards - penalties, self._undecided_stages)
        # A dot product this long would start BLAS threads, which then busy-wait beside the kernel.
        value = (self._table.initial_distribution * self._buffers.arrival_values).sum()
        return self._action_table.copy(), float(value)

    def _solve_stages(self, rewards: FloatArray, stages: IntArray) -> None:
        outputs = self._values, self._action_table, self._buffers
        self._kernel(self._table, self._unrolled, rewards, stages, *outputs)
