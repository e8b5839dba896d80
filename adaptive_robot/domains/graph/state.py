"""The part of a state that every domain on a route graph has: robots and blocked edges."""

from __future__ import annotations

from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from adaptive_robot.core.state import BoolArray

NO_EDGE = -1
"""The ``edge`` of a robot that is at a node."""

PRESENT, UNRESPONSIVE, BROKEN_DOWN = range(3)
"""The values of a robot's ``absence``. They are stored in journals."""

MOVEMENT_FIELDS = [
    ("node", np.int64),  # The current node; in mid-edge, the start of the edge.
    ("edge", np.int64),  # The current edge, or NO_EDGE.
    ("steps_left", np.int64),  # Steps until the robot reaches a node.
    ("steps_elapsed", np.int64),  # Steps since it left a node.
    ("is_returning", np.int64),  # Whether it has turned back.
    ("heading", np.int64),  # In degrees, from 0 to 359.
]
"""The first fields of every robot record."""

TEAM_FIELDS = [
    ("absence", np.int64),  # PRESENT, or the reason why the robot takes no actions.
    ("is_disconnected", np.int64),  # Whether its messages to and from teammates are lost.
]
"""The other fields that a robot record must have, at any position."""

ROBOT_DTYPE = np.dtype([*MOVEMENT_FIELDS, *TEAM_FIELDS])
"""The robot record of a domain that adds no fields."""

Robot = Any
"""One robot record."""


class GraphState(Protocol):
    """The fields that this package uses, by name, in a domain's state."""

    @property
    def robots(self) -> NDArray[np.void]:
        """The robot records, of shape ``[agents]``."""

    @property
    def blocked(self) -> BoolArray:
        """Whether each directed edge is blocked, of shape ``[edges]``."""
