"""The clauses that have a deadline, as automata that read the robot's node.

Nodes that no condition distinguishes form a class. A literal that is not about position is assumed
to take the value that suits the robot, so the abstraction never rules out a possible way.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from adaptive_robot.core.navigation import Navigation
from adaptive_robot.core.state import FloatArray, IntArray
from adaptive_robot.goals.automaton import Automaton
from adaptive_robot.goals.bounds import get_risk_bounds
from adaptive_robot.goals.formula import Until, iter_literals
from adaptive_robot.goals.goal import MAINTAIN, Clause, Goal
from adaptive_robot.goals.node_labels import find_possible_letters, is_positional

NO_DEADLINE = math.inf
VIOLATED_SLACK = -1

MAX_TRIP_RISK = 1e-3
"""The highest probability with which one trip may miss a deadline of a hard constraint."""


@dataclass(frozen=True, eq=False)
class DeadlineClause:
    """One clause with a deadline.

    Attributes:
        goal_index: The index of its goal among the active goals.
        clause_index: Its index in that goal.
        successors: By node class and then by automaton state, the best possible successor.
        slacks: By automaton state, the steps by which its deadline can still be put off.
        is_open: By automaton state, whether a deadline that had a trigger is pending.
        bound: Its shortest step bound.
        max_risk: The highest probability with which one trip may miss the deadline.
        needs_route: Whether the robot's position matters for meeting the deadline.
        needs_action: Whether anything else does.
    """

    goal_index: int
    clause_index: int
    successors: list[list[int]]
    slacks: list[float]
    is_open: list[bool]
    bound: int
    max_risk: float
    needs_route: bool
    needs_action: bool


def is_steered(goal: Goal, clause: Clause, navigation: Navigation | None) -> bool:
    """Return whether a shield keeps the deadlines of ``clause``, which belongs to ``goal``.

    The search itself pursues a goal to achieve, unless its deadline is for reaching a position.
    """
    awaited = (each for until in clause.deadlines for each in iter_literals(until.right))
    return bool(clause.deadlines and navigation) and (
        goal.spec.kind == MAINTAIN or all(is_positional(each, navigation) for each in awaited)
    )


def has_steered_clauses(goals: Iterable[Goal], navigation: Navigation | None) -> bool:
    """Return whether any clause of ``goals`` satisfies ``is_steered``."""
    return any(is_steered(goal, each, navigation) for goal in goals for each in goal.clauses)


def is_decided_by_route(clause: Clause, navigation: Navigation | None) -> bool:
    """Return whether the robot's route triggers the deadlines of ``clause``, and must meet them."""
    awaited = {each for until in clause.deadlines for each in iter_literals(until.right)}
    others = {
        each for condition in clause.conditions for each in iter_literals(condition)
    } - awaited
    return any(is_positional(each, navigation) for each in awaited) and all(
        is_positional(each, navigation) for each in others
    )


def build_deadline_clauses(
    goals: Sequence[Goal], navigation: Navigation, step_count: int
) -> tuple[list[DeadlineClause], IntArray]:
    """Return the clauses of ``goals`` that have a deadline, and the class of each node.

    Args:
        goals: The active goals, of which at least one has a deadline.
        navigation: The domain's abstraction.
        step_count: The length of the mission, over which a probability bound is divided.

    Returns:
        The clauses, and ``[nodes + 1]`` classes. The last is that of a robot between two nodes.
    """
    entries = [
        (goal_index, clause_index, clause)
        for goal_index, goal in enumerate(goals)
        for clause_index, clause in enumerate(goal.clauses)
        if is_steered(goal, clause, navigation)
    ]
    possible_letters = [
        find_possible_letters(clause.conditions, navigation) for _, _, clause in entries
    ]
    _, representatives, node_classes = np.unique(
        np.hstack(possible_letters), axis=0, return_index=True, return_inverse=True
    )
    clauses = []
    for (goal_index, clause_index, clause), letters in zip(entries, possible_letters, strict=True):
        bound = min(until.bound or 0 for until in clause.deadlines)
        limit = sum(each.limit for each in get_risk_bounds([goals[goal_index].spec]))
        awaited = [
            is_positional(each, navigation)
            for until in clause.deadlines
            for each in iter_literals(until.right)
        ]
        clauses.append(
            DeadlineClause(
                goal_index=goal_index,
                clause_index=clause_index,
                successors=[
                    _choose_successors(clause.automaton, letters[node].tobytes())
                    for node in representatives
                ],
                slacks=_compute_slacks(clause.automaton).tolist(),
                is_open=clause.automaton.is_open.tolist(),
                bound=bound,
                max_risk=limit * min((bound + 1) / step_count, 1) or MAX_TRIP_RISK,
                needs_route=any(awaited),
                needs_action=not all(awaited),
            )
        )
    return clauses, node_classes.ravel()


@functools.lru_cache(maxsize=256)
def _choose_successors(automaton: Automaton, letter_flags: bytes) -> list[int]:
    """Return for each state the successor with the most slack, under the flagged letters."""
    candidates = automaton.transitions[:, np.frombuffer(letter_flags, np.bool_)]
    best_columns = _compute_slacks(automaton)[candidates].argmax(axis=1)
    successors: list[int] = candidates[np.arange(len(candidates)), best_columns].tolist()
    return successors


@functools.lru_cache(maxsize=256)
def _compute_slacks(automaton: Automaton) -> FloatArray:
    """Return for each state the nearest deadline of the most lenient term of its residual."""
    is_until = [isinstance(formula, Until) for formula in automaton.subformulas]
    slacks = [
        max(
            (
                min((bound for index, bound in term if is_until[index]), default=NO_DEADLINE)
                for term in residual
            ),
            default=VIOLATED_SLACK,
        )
        for residual in automaton.residuals
    ]
    return np.where(automaton.is_violated, VIOLATED_SLACK, slacks)
