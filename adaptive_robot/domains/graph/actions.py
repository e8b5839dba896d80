"""The encoding of actions: an action type, and an operand such as an edge or a node."""

from __future__ import annotations

from adaptive_robot.compilation import compilable
from adaptive_robot.core.state import IntArray

ACTION_TYPE_COUNT = 8
"""A domain may use the types 1, 2, 5 and 6. Type 7 is what ``NO_ACTION`` decodes to."""

# Seeded results depend on these values. An action with no operand equals its type.
WAIT = 0
TURN_BACK = 3
MOVE = 4
"""Its operand is the edge to drive along."""


@compilable
def encode_action(action_type: int, operand: int) -> int:
    """Return the action of ``action_type`` on the non-negative ``operand``."""
    return operand * ACTION_TYPE_COUNT + action_type


@compilable
def get_action_type(action: int) -> int:
    """Return the type of ``action``."""
    return action % ACTION_TYPE_COUNT


@compilable
def get_operand(action: int) -> int:
    """Return the operand of ``action``."""
    return action // ACTION_TYPE_COUNT


@compilable
def append_if(buffer: IntArray, count: int, item: int, condition: bool) -> int:
    """Append ``item`` to ``buffer[:count]`` if ``condition`` is true, and return the new count.

    ``buffer[count]`` is always written, which avoids an unpredictable branch.
    """
    buffer[count] = item
    return count + int(condition)
