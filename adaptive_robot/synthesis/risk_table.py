"""The exact risk-to-go of a deterministic policy, and the risk that another action adds to it."""

from __future__ import annotations

import numpy as np

from adaptive_robot.core.state import FloatArray
from adaptive_robot.synthesis.policy import ActionTable
from adaptive_robot.synthesis.task import PolicyTask
from adaptive_robot.synthesis.unrolled_automaton import FIRST_RISK_INDEX


class RiskTable:
    """The value function and the advantage function of each risk under a baseline policy.

    The risk of any policy is the baseline's risk plus the expected sum of its actions' added risks.

    Attributes:
        task: The task, which must have a transition table.
        action_table: The baseline policy. Its actions add no risk.
    """

    def __init__(self, task: PolicyTask, action_table: ActionTable) -> None:
        assert task.transition_table
        self.task = task
        self.action_table = action_table
        self._table = task.transition_table
        state_indices = np.arange(task.domain.state_count)
        self._risks = np.zeros((len(action_table) + 1, len(state_indices), len(task.bounds)))
        for stage in np.flatnonzero(task.is_undecided)[::-1]:
            probabilities = self._table.probabilities[action_table[stage], :, state_indices]
            outcome_risks = self._compute_arrival_risks(stage)[self._table.successors]
            self._risks[stage] = np.einsum("po,opb->pb", probabilities, outcome_risks)

    def get_next_stage(self, stage: int, flat_index: int) -> int:
        """Return the stage that follows ``stage`` on entering the labelled state ``flat_index``."""
        unrolled = self.task.unrolled
        return int(unrolled.next_stages[stage, unrolled.letters.flat[flat_index]])

    def get_risks(self, stage: int, state_index: int) -> FloatArray:
        """Return ``[bounds]``: the baseline's risk-to-go from ``stage`` and ``state_index``."""
        risks: FloatArray = self._risks[stage, state_index]
        return risks

    def compute_added_risks(self, stage: int, state_index: int) -> FloatArray:
        """Return ``[actions, bounds]``: each action's risk-to-go minus that of the baseline.

        The entry is negative for an action that is safer in ``stage`` and ``state_index``.
        """
        outcome_risks = self._compute_arrival_risks(stage)[self._table.successors[:, state_index]]
        action_risks: FloatArray = self._table.probabilities[:, :, state_index] @ outcome_risks
        added_risks: FloatArray = action_risks - action_risks[self.action_table[stage, state_index]]
        return added_risks

    def _compute_arrival_risks(self, stage: int) -> FloatArray:
        """Return ``[labelled states, bounds]``: the risk on entering each state from ``stage``."""
        unrolled = self.task.unrolled
        letters = unrolled.letters
        next_risks = self._risks[unrolled.next_stages[stage, letters], np.arange(letters.shape[1])]
        risks: FloatArray = unrolled.increments[stage, letters, FIRST_RISK_INDEX:] + next_risks
        return risks.reshape(letters.size, -1)
