"""A domain's abstraction to one robot on a graph, for reasoning about goals on positions."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from adaptive_robot.core.state import BoolArray, FloatArray, IntArray, Rates, State
from adaptive_robot.core.vocabulary import Literal

_TYPICAL_TURN_DEGREES = 45


class RouteMap(NamedTuple):
    """The moves between nodes. A move lasts its turn plus its drive, rounded up to whole steps.

    Attributes:
        node_count: The number of nodes.
        sources: ``[edges]``, the node that each move leaves.
        targets: ``[edges]``, the node that it reaches.
        drive_steps: ``[edges]``, the duration of the drive.
        bearings: ``[edges]``, its direction in degrees.
        turn_steps: The duration of a turn, by angle from 0 to 180 degrees.
    """

    node_count: int
    sources: IntArray
    targets: IntArray
    drive_steps: FloatArray
    bearings: IntArray
    turn_steps: FloatArray


class DelayModel(NamedTuple):
    """Each attempt at an action is lost with ``probability``, at a cost of ``steps``."""

    probability: float
    steps: int = 1


class Navigation(ABC):
    """Projects the states of a domain onto the position of one robot.

    Attributes:
        can_slip_sideways: Whether a failed move may end at a node other than its start.
    """

    can_slip_sideways = True

    @property
    @abstractmethod
    def route_map(self) -> RouteMap:
        """Every move that is possible in any state."""

    @abstractmethod
    def get_position(self, state: State, agent: int) -> tuple[int, int]:
        """Return the node of ``agent`` in ``state``, and its heading in degrees."""

    @abstractmethod
    def find_nodes(self, predicate: int, argument: int) -> BoolArray | None:
        """Return ``[nodes]``: where the predicate holds, or ``None`` if it is not about position.

        A predicate about position is false between two nodes.
        """

    @abstractmethod
    def get_delay_model(self, state: State, rates: Rates) -> DelayModel:
        """Return how random outcomes at ``rates`` delay a robot."""

    def get_edge_delays(
        self, state: State, agent: int, rates: Rates, subgoals: frozenset[Literal]
    ) -> FloatArray:
        """Return ``[edges]``: the whole steps that clearing each edge in ``state`` takes ``agent``.

        The entry is infinite if the edge is closed, or if it puts one of ``subgoals`` at risk.
        """
        return np.zeros(len(self.route_map.sources))


def create_unit_route_map(node_count: int, sources: IntArray, targets: IntArray) -> RouteMap:
    """Return a route map in which each move from ``sources`` to ``targets`` lasts one step."""
    bearings = np.zeros(len(sources), np.int64)
    return RouteMap(node_count, sources, targets, np.ones(len(sources)), bearings, np.zeros(181))


def compute_typical_steps(drive_steps: FloatArray, turn_steps: FloatArray) -> FloatArray:
    """Return ``[edges]``: the whole steps that each drive takes after a typical turn."""
    steps: FloatArray = np.ceil(drive_steps + turn_steps[_TYPICAL_TURN_DEGREES])
    return steps
