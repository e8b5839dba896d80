"""Selects the risk horizon: the number of decisions for which a rollout may ignore all risks."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from adaptive_robot.compilation import compilable
from adaptive_robot.core.rng import derive
from adaptive_robot.core.rules import Heuristic
from adaptive_robot.core.state import FloatArray, IntArray
from adaptive_robot.planning.risk_estimation import ViolationCounter
from adaptive_robot.planning.simulation import UNLIMITED, Simulator

RISK_HORIZONS = np.array([0, 1, 2, 4, 8, 16, UNLIMITED])
"""The candidate horizons, in decisions."""

RISK_AVERSE_INDEX = 0
"""The index of the horizon that never ignores a risk."""


@compilable
class RiskHorizonRollout(NamedTuple):
    """Follows a risk-neutral heuristic for ``horizon[0]`` decisions, then a risk-averse one."""

    risk_neutral: Heuristic
    risk_averse: Heuristic
    horizon: IntArray

    def reset(self) -> None:
        """Do nothing, because the simulator counts the decisions."""

    def propose_action(self, simulator: Simulator) -> int:
        """Return the action of the heuristic that applies to the current decision."""
        is_within_horizon = simulator.trajectory[0]["decision_count"] < self.horizon[0]
        heuristic = self.risk_neutral if is_within_horizon else self.risk_averse
        return heuristic.suggest(simulator.rules, simulator.belief, simulator.agent)


@compilable
class RiskHorizonTrainer(NamedTuple):
    """A ``RolloutTrainer`` that evaluates the horizons round-robin, on common random numbers.

    Attributes:
        rollout: The policy whose horizon is varied.
        simulator: The simulator to evaluate it in.
        key: The RNG key of the trajectories.
        horizons: The candidate horizons.
        value_sums: ``[horizons]``, the sum of the values of each horizon's trajectories.
        counter: The violations, with one row per horizon.
        warm_start: Always ``None``.
    """

    rollout: RiskHorizonRollout
    simulator: Simulator
    key: int
    horizons: IntArray
    value_sums: FloatArray
    counter: ViolationCounter
    warm_start: None = None

    def run_simulation(self) -> None:
        """Simulate one trajectory for the first horizon that has the fewest."""
        counts, index = self.counter.trajectory_counts, 0
        for other in range(len(counts)):
            index = other if counts[other] < counts[index] else index
        self.rollout.horizon[0] = self.horizons[index]
        value = self.simulator.run_rollout(self.rollout, derive(self.key, counts[index]))
        self.value_sums[index] += value
        self.counter.add_trajectory(self.simulator, index, True)

    def finalize_rollout(self) -> float:
        """Return 0. The search selects the horizon, from the pooled counts of all threads."""
        return 0.0


def select_horizon(
    value_sums: FloatArray, counter: ViolationCounter, risk_budget: FloatArray
) -> tuple[int, FloatArray]:
    """Select the horizon with the best value within ``risk_budget``, or else the least risky one.

    The test against the budget adds one violation to the count, so that a small sample never
    justifies taking a risk.

    Args:
        value_sums: ``[horizons]``, the sum of the values of each horizon's trajectories.
        counter: The violations, with one row per horizon.
        risk_budget: ``[constraints]``, the remaining risk.

    Returns:
        The index of the horizon, and its violation frequencies as ``[constraints]``.
    """
    trajectory_counts = np.maximum(counter.trajectory_counts, 1)[:, None]
    risks = counter.violation_counts / trajectory_counts
    smoothed_risks = (counter.violation_counts + 1) / (trajectory_counts + 1)
    is_feasible = (smoothed_risks <= risk_budget).all(axis=1)
    if not counter.trajectory_counts.all():
        index = RISK_AVERSE_INDEX
    elif is_feasible.any():
        index = int(np.where(is_feasible, value_sums / trajectory_counts[:, 0], -np.inf).argmax())
    else:
        index = int((risks - risk_budget).clip(0).sum(axis=1).argmin())
    return index, risks[index]
