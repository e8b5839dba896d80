"""Monte Carlo estimates of the risks in chance constraints, and penalties for their bad events."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from adaptive_robot.compilation import compilable, out_of_line
from adaptive_robot.core.state import BoolArray, FloatArray, IntArray
from adaptive_robot.goals.bounds import get_risk_bounds
from adaptive_robot.goals.goal import Goal
from adaptive_robot.goals.objective import Objective, get_planning_clauses
from adaptive_robot.planning.simulation import Simulator


@compilable
class ViolationCounter(NamedTuple):
    """Counts trajectories and their violations in rows, such as one row per action.

    Attributes:
        clause_ranges: ``[constraints, 2]``, the start and stop of each one's objective clauses.
        violating_values: ``[constraints]``, the truth value of the formula that is a violation.
        trajectory_counts: ``[rows]``.
        violation_counts: ``[rows, constraints]``.
    """

    clause_ranges: IntArray
    violating_values: BoolArray
    trajectory_counts: IntArray
    violation_counts: IntArray

    @out_of_line
    def add_trajectory(self, simulator: Simulator, row: int, is_complete: bool) -> None:
        """Count the current trajectory of ``simulator`` in ``row``.

        Unless the trajectory ``is_complete``, only a final verdict can count as a violation.
        """
        objective, rules, state = simulator.objective, simulator.rules, simulator.state
        self.trajectory_counts[row] += 1
        for constraint in range(len(self.violating_values)):
            is_true, is_met, is_violated = True, True, False
            start, stop = self.clause_ranges[constraint, 0], self.clause_ranges[constraint, 1]
            for clause in range(start, stop):
                current = int(simulator.automaton_states[clause])
                peeked = objective.peek_clause(clause, current, rules, state, simulator.agent)
                flags = objective.state_table[objective.clauses[clause]["state_offset"] + peeked]
                is_true &= flags["is_accepting"]
                is_met &= flags["is_met"]
                is_violated |= flags["is_violated"]
            if is_complete or is_met or is_violated:
                is_violation = is_true == self.violating_values[constraint]
                self.violation_counts[row, constraint] += is_violation


def create_violation_counter(goals: Sequence[Goal], row_count: int) -> ViolationCounter:
    """Return a counter with ``row_count`` rows and a column per chance constraint in ``goals``."""
    clause_offsets = np.cumsum([0] + [len(get_planning_clauses(goal)) for goal in goals])
    indices = [index for index, goal in enumerate(goals) if goal.spec.is_chance_constraint]
    return ViolationCounter(
        clause_ranges=np.array([clause_offsets[index : index + 2] for index in indices], np.int64),
        violating_values=np.array(
            [get_risk_bounds([goals[index].spec])[0].violating_value for index in indices]
        ),
        trajectory_counts=np.zeros(row_count, np.int64),
        violation_counts=np.zeros((row_count, len(indices)), np.int64),
    )


def merge_counters(counters: Sequence[ViolationCounter]) -> ViolationCounter:
    """Return a counter with the summed counts of ``counters``, which must have equal shapes."""
    return counters[0]._replace(
        trajectory_counts=np.sum([counter.trajectory_counts for counter in counters], axis=0),
        violation_counts=np.sum([counter.violation_counts for counter in counters], axis=0),
    )


def estimate_conservative_risks(counter: ViolationCounter) -> FloatArray:
    """Return the violation frequency plus one standard error, as ``[rows, constraints]``."""
    trajectory_counts = np.maximum(counter.trajectory_counts, 1)[:, None]
    frequencies: FloatArray = counter.violation_counts / trajectory_counts
    return frequencies + np.sqrt(frequencies * (1 - frequencies) / trajectory_counts)


def add_violation_penalties(
    objective: Objective, counter: ViolationCounter, is_penalized: BoolArray
) -> Objective:
    """Return a copy of ``objective`` in which a violation costs the maximum reward rate.

    Args:
        objective: An objective in which chance constraints have no reward.
        counter: Provides the clauses of each constraint.
        is_penalized: ``[constraints]``, which constraints get the penalty.
    """
    clauses = objective.clauses.copy()
    penalty = objective.max_reward_rate or 1.0
    added_reward_rate = 0.0
    for (start, stop), violating_value in zip(
        counter.clause_ranges[is_penalized], counter.violating_values[is_penalized], strict=True
    ):
        clauses["reward"][start:stop] = -penalty if violating_value else penalty
        if objective.max_reward_rate and not violating_value:
            added_reward_rate += penalty * (stop - start)
    max_reward_rate = float(objective.max_reward_rate + added_reward_rate)
    return objective._replace(clauses=clauses, max_reward_rate=max_reward_rate)
