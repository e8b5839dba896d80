"""Sensing on a route graph: the nodes within range, and beliefs about blocked edges.

A belief records, for each node, the number of the observation that last covered it. An edge is
observed from either end, unless it is one-way.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from adaptive_robot.compilation import compilable, out_of_line
from adaptive_robot.core.rng import uniform
from adaptive_robot.core.state import BoolArray, IntArray
from adaptive_robot.domains.graph.rules import GraphRules
from adaptive_robot.domains.graph.state import GraphState
from adaptive_robot.maps.graph import RouteGraph

NEVER = 0
"""The observation number of a node that has not been observed."""

ObservationNumbers = NDArray[np.int32]
"""The number of the last observation of each node, of shape ``[nodes]``."""


@compilable
class EdgeSensor(NamedTuple):
    """The observation model for blocked edges.

    Attributes:
        reverse_edge: The opposite of each edge, or the edge itself if it is one-way.
        blocked_fraction: The prior probability that an edge is blocked.
    """

    reverse_edge: IntArray
    blocked_fraction: float

    def observe_edges(
        self, graph: GraphRules, truth: GraphState, belief: GraphState, node: int
    ) -> None:
        """Copy the edges that leave ``node``, and their opposites, from ``truth`` to ``belief``."""
        for edge in range(graph.first_edge[node], graph.first_edge[node + 1]):
            belief.blocked[edge] = truth.blocked[edge]
            belief.blocked[self.reverse_edge[edge]] = truth.blocked[self.reverse_edge[edge]]

    @out_of_line
    def sample_edges(
        self, graph: GraphRules, state: GraphState, last_observed: ObservationNumbers, key: int
    ) -> None:
        """Sample each unobserved edge of ``state`` from the prior, with the RNG ``key``."""
        for node in range(len(last_observed)):
            for edge in range(graph.first_edge[node], graph.first_edge[node + 1]):
                reverse, end = self.reverse_edge[edge], graph.edge_end[edge]
                is_observed_from_end = reverse != edge and last_observed[end] != NEVER
                if last_observed[node] == NEVER and not is_observed_from_end:
                    state.blocked[edge] = uniform(key, min(edge, reverse)) < self.blocked_fraction


def create_edge_sensor(graph: RouteGraph, initially_blocked: BoolArray) -> EdgeSensor:
    """Return a sensor whose prior is the fraction of edges that are ``initially_blocked``."""
    indices = graph.edge_indices
    reverse_edge = [indices.get((end, start), edge) for (start, end), edge in indices.items()]
    blocked_fraction = float(initially_blocked.sum() / max(len(initially_blocked), 1))
    return EdgeSensor(np.array(reverse_edge, np.int64), blocked_fraction)


def compute_edge_observation_numbers(
    graph: GraphRules, last_observed: ObservationNumbers
) -> NDArray[np.int32]:
    """Return the number of the last observation of either end of each edge."""
    edge_start = np.repeat(np.arange(len(last_observed)), np.diff(graph.first_edge))
    return np.maximum(last_observed[edge_start], last_observed[graph.edge_end])


def find_nodes_in_range(neighbours: Sequence[set[int]], source: int, max_hops: int) -> list[int]:
    """Return the sorted nodes within ``max_hops`` of ``source``, given each node's neighbours."""
    visited = frontier = {source}
    for _ in range(max_hops):
        frontier = set[int]().union(*(neighbours[node] for node in frontier)) - visited
        visited = visited | frontier
    return sorted(visited)
