"""Builds the goals that are active together, and latches those that compete for the robot."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from adaptive_robot.core.domain import Domain
from adaptive_robot.core.vocabulary import Literal
from adaptive_robot.goals.formula import Conjunction, Formula, iter_conjuncts
from adaptive_robot.goals.goal import Goal, GoalSpec, build_goal
from adaptive_robot.goals.node_labels import evaluate_at_nodes


def build_goals(specs: Sequence[GoalSpec], domain: Domain) -> list[Goal]:
    """Return the goals for ``specs`` in ``domain``, as ``latch_competing_goals`` leaves them."""
    return latch_competing_goals([build_goal(spec, domain.vocabulary) for spec in specs], domain)


def latch_competing_goals(goals: Sequence[Goal], domain: Domain) -> list[Goal]:
    """Return ``goals``, with ``is_latched`` set for each target that excludes another condition.

    The other conditions are the other goals' targets, and those that have a deadline. A mission
    could never end if such a target had to hold at the same time as they do.
    """
    conditions = [
        (goal, condition)
        for goal in goals
        for condition in ([goal.target] if goal.target else goal.awaited_conditions)
    ]
    return [
        replace(
            goal,
            is_latched=any(
                other is not goal and _are_exclusive(goal.target, condition, domain)
                for other, condition in conditions
            ),
        )
        if goal.target
        else goal
        for goal in goals
    ]


def _are_exclusive(first: Formula, second: Formula, domain: Domain) -> bool:
    both = Conjunction((first, second))
    required = {each for each in iter_conjuncts(both) if isinstance(each, Literal)}
    if any(literal._replace(value=not literal.value) in required for literal in required):
        return True
    return not np.any(evaluate_at_nodes(both, domain.navigation, lambda literal: True))
