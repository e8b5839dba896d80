"""Evaluates conditions at all nodes of a domain's route map at once."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence

import numpy as np

from adaptive_robot.core.navigation import Navigation
from adaptive_robot.core.state import BoolArray
from adaptive_robot.core.vocabulary import Literal
from adaptive_robot.goals.formula import Formula, evaluate_formula


def is_positional(literal: Literal, navigation: Navigation | None) -> bool:
    """Return whether the robot's node alone determines ``literal``."""
    return navigation is not None and navigation.find_nodes(*literal[:2]) is not None


def evaluate_at_nodes(
    condition: Formula, navigation: Navigation | None, get_other_value: Callable[[Literal], bool]
) -> BoolArray:
    """Return ``[nodes + 1]``: whether ``condition`` holds at each node, and between nodes.

    Args:
        condition: A formula without temporal operators.
        navigation: The domain's abstraction. With ``None``, there are no nodes.
        get_other_value: Returns the value of a literal that is not about position. If that is
            always true, the result says where ``condition`` may hold.
    """

    def evaluate_literal(literal: Literal) -> BoolArray | bool:
        flags = navigation.find_nodes(*literal[:2]) if navigation else None
        return (
            get_other_value(literal) if flags is None else np.append(flags, False) == literal.value
        )

    values = evaluate_formula(condition, evaluate_literal)
    return np.broadcast_to(values, _count_rows(navigation))


def find_possible_letters(
    conditions: Sequence[Formula],
    navigation: Navigation | None,
    get_other_values: Callable[[Literal], Collection[bool]] = lambda literal: (False, True),
) -> BoolArray:
    """Return ``[nodes + 1, letters]``: whether each letter over ``conditions`` may be read there.

    ``get_other_values`` returns the possible values of a literal that is not about position.
    """
    letters = np.arange(1 << len(conditions))
    is_possible = np.ones((_count_rows(navigation), len(letters)), np.bool_)
    for bit, condition in enumerate(conditions):
        may_hold = evaluate_at_nodes(
            condition, navigation, lambda each: any(get_other_values(each))
        )
        must_hold = evaluate_at_nodes(
            condition, navigation, lambda each: all(get_other_values(each))
        )
        is_possible &= np.where(letters >> bit & 1, may_hold[:, None], ~must_hold[:, None])
    return is_possible


def _count_rows(navigation: Navigation | None) -> int:
    return 1 + (navigation.route_map.node_count if navigation else 0)
