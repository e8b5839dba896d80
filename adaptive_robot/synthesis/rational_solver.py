"""Column generation without rounding, for limits at the edge of the feasible region."""

from __future__ import annotations

from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from adaptive_robot.goals.bounds import RISK_TOLERANCE
from adaptive_robot.synthesis.backward_induction import compute_edge_rewards
from adaptive_robot.synthesis.master_problem import MasterProblem
from adaptive_robot.synthesis.policy import ActionTable, MixedPolicy
from adaptive_robot.synthesis.rational_model import RationalModel
from adaptive_robot.synthesis.task import PolicyTask
from adaptive_robot.synthesis.unrolled_automaton import FIRST_RISK_INDEX

_Rationals = NDArray[Any]


class RationalSolver:
    """Decides exactly whether any policy satisfies the bounds of a task.

    The constructor and ``find_policy`` raise ``OperationLimitError`` if the task is too large.
    """

    def __init__(self, task: PolicyTask) -> None:
        self._task = task
        self._model = RationalModel(task)
        edge_risks = task.unrolled.increments[..., FIRST_RISK_INDEX:]
        self._edge_risks = np.moveaxis(edge_risks, 2, 0).astype(int).astype(object)

    def find_policy(self) -> MixedPolicy | None:
        """Return the policy with the highest return within the bounds, or ``None`` if none is."""
        bounds = self._task.bounds
        limits = np.array([bound.exact_limit for bound in bounds])
        # The mean of the policies that minimize each risk has slack wherever any policy has.
        mean_risks = np.zeros(len(bounds), object)
        for edge_risks in self._edge_risks:
            if not (solution := self._maximize_reward(-edge_risks, limits)):
                return None
            mean_risks += solution[1] / len(bounds)
        if not all(map(lambda bound, risk: bound.is_satisfied_by(risk), bounds, mean_risks)):
            return None
        # That slack absorbs the rounding of the weights, and keeps a risk below a strict limit.
        inner_limits = np.maximum(mean_risks, limits * (1 - Fraction(RISK_TOLERANCE)))
        rewards: Any = np.frompyfunc(Fraction, 1, 1)(compute_edge_rewards(self._task.unrolled))
        solution = self._maximize_reward(rewards, inner_limits)
        assert solution
        return solution[0]

    def _maximize_reward(
        self, edge_rewards: _Rationals, limits: _Rationals
    ) -> tuple[MixedPolicy, _Rationals] | None:
        """Return the best mixture within ``limits`` and its risks, or ``None`` if there is none."""
        action_tables: list[ActionTable] = []
        column_risks: list[_Rationals] = []

        def generate_column(edge_costs: _Rationals) -> tuple[Fraction, _Rationals]:
            action_tables.append(table := self._model.find_action_table(edge_costs))
            risks = [self._model.evaluate_action_table(table, edges) for edges in self._edge_risks]
            column_risks.append(np.array(risks))
            return self._model.evaluate_action_table(table, edge_rewards), column_risks[-1]

        master = MasterProblem(limits, *generate_column(-edge_rewards))

        def add_improving_column(reward_weight: int) -> bool:
            multipliers, convexity_dual = np.array(master.duals[:-1]), master.duals[-1]
            penalties = np.tensordot(multipliers, self._edge_risks, 1)
            reward, risks = generate_column(penalties - reward_weight * edge_rewards)
            master.add_column(reward, risks)
            return bool(reward_weight * reward - risks @ multipliers > convexity_dual)

        while master.has_excess:
            if not add_improving_column(reward_weight=0):
                return None
        master.start_phase_two()
        while add_improving_column(reward_weight=1):
            pass
        indices, weights = list(master.weights), np.array(list(master.weights.values()))
        policy = MixedPolicy(weights.astype(float), np.array(action_tables)[indices])
        return policy, weights @ np.array(column_risks)[indices]
