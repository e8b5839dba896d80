"""The ``Navigation`` of a domain on a route graph."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from adaptive_robot.core.navigation import DelayModel, Navigation, RouteMap
from adaptive_robot.core.state import BoolArray, FloatArray, Rates
from adaptive_robot.core.vocabulary import Literal
from adaptive_robot.domains.graph.rules import GraphRules
from adaptive_robot.domains.graph.state import GraphState


class GraphNavigation(Navigation):
    """Moves that fail at the rate ``failure``, on edges that can be blocked.

    Args:
        graph: The edges and their durations.
        at_predicate: The number of the predicate that is true if the robot is at its argument.
    """

    can_slip_sideways = False

    def __init__(self, graph: GraphRules, at_predicate: int) -> None:
        self._graph = graph
        self._at_predicate = at_predicate

    @cached_property
    def route_map(self) -> RouteMap:
        """The edges of the route graph."""
        graph, node_count = self._graph, len(self._graph.first_edge) - 1
        return RouteMap(
            node_count=node_count,
            sources=np.arange(node_count).repeat(np.diff(graph.first_edge)),
            targets=graph.edge_end,
            drive_steps=graph.drive_steps,
            bearings=graph.edge_bearing,
            turn_steps=graph.turn_steps,
        )

    def get_position(self, state: GraphState, agent: int) -> tuple[int, int]:
        """Return the node and heading of ``agent``. In mid-edge, the node is the edge's start."""
        robot = state.robots[agent]
        return int(robot["node"]), int(robot["heading"])

    def find_nodes(self, predicate: int, argument: int) -> BoolArray | None:
        """Return flags for the node ``argument`` of ``at``, and ``None`` for other predicates."""
        if predicate != self._at_predicate:
            return None
        is_argument: BoolArray = np.arange(self.route_map.node_count) == argument
        return is_argument

    def get_delay_model(self, state: Any, rates: Rates) -> DelayModel:
        """Return the model in which a failed action loses one step."""
        return DelayModel(rates.failure)

    def get_edge_delays(
        self, state: Any, agent: int, rates: Rates, subgoals: frozenset[Literal]
    ) -> FloatArray:
        """Return infinity for each blocked edge, and 0 for the others."""
        return np.where(state.blocked[: len(self._graph.edge_end)], np.inf, 0.0)
