"""The shortest routes to each class of nodes, for one set of edge delays."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from adaptive_robot.core.navigation import RouteMap, compute_typical_steps
from adaptive_robot.core.state import FloatArray, IntArray


class Move(NamedTuple):
    """A drive of ``steps`` to ``node`` with a final ``heading``, after a ``delay`` in steps."""

    delay: int
    steps: int
    node: int
    heading: int


class ClassRoutes:
    """Routes are chosen by typical durations, and then timed with their actual turns.

    Args:
        route_map: The moves.
        node_classes: ``[nodes + 1]``, the class of each node.
        delays: ``[edges]``, the steps before each move can start. A closed edge has infinity.
    """

    def __init__(self, route_map: RouteMap, node_classes: IntArray, delays: FloatArray) -> None:
        self._map = route_map
        self._node_classes = node_classes[:-1]
        self._delays = delays
        self._costs = compute_typical_steps(route_map.drive_steps, route_map.turn_steps) + delays
        self._get_tree = functools.cache(self._build_tree)
        self._get_move = functools.cache(self._describe_move)

    def get_distance(self, node: int, node_class: int) -> float:
        """Return the typical steps from ``node`` to the nearest node of ``node_class``."""
        return self._get_tree(node_class)[0][node]

    def is_open(self, source: int, target: int) -> bool:
        """Return whether ``source`` equals ``target``, or has an edge to it that is not closed."""
        is_match = (self._map.sources == source) & (self._map.targets == target)
        return source == target or bool(np.isfinite(self._delays[is_match]).any())

    def iter_moves_from(self, node: int, heading: int) -> Iterator[Move]:
        """Yield the move along each edge from ``node`` that is not closed."""
        edges = np.flatnonzero((self._map.sources == node) & np.isfinite(self._delays))
        return (self._get_move(edge, heading) for edge in edges.tolist())

    def iter_moves_to(self, node: int, heading: int, node_class: int) -> Iterator[Move]:
        """Yield the moves from ``node`` to ``node_class``, which must be reachable."""
        distances, first_edges = self._get_tree(node_class)
        while distances[node]:
            move = self._get_move(first_edges[node], heading)
            yield move
            node, heading = move.node, move.heading

    def _describe_move(self, edge: int, heading: int) -> Move:
        route_map = self._map
        bearing = int(route_map.bearings[edge])
        angle = abs(bearing - heading)
        steps = math.ceil(
            route_map.turn_steps[min(angle, 360 - angle)] + route_map.drive_steps[edge]
        )
        return Move(int(self._delays[edge]), steps, int(route_map.targets[edge]), bearing)

    def _build_tree(self, node_class: int) -> tuple[list[float], list[int]]:
        """Return each node's distance to ``node_class``, and the first edge of its route."""
        from scipy.sparse import csgraph, csr_matrix  # SciPy is slow to import.

        node_count, sources, targets = self._map[:3]
        class_nodes = np.flatnonzero(self._node_classes == node_class)
        reversed_graph = csr_matrix((self._costs, (targets, sources)), (node_count, node_count))
        distances = csgraph.dijkstra(reversed_graph, indices=class_nodes, min_only=True)
        # The last assignment to a node is that of its cheapest edge.
        order = np.argsort(-(self._costs + distances[targets]), kind="stable")
        first_edges = np.zeros(node_count, np.int64)
        first_edges[sources[order]] = order
        return distances.tolist(), first_edges.tolist()
