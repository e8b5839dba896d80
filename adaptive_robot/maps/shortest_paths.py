"""Dijkstra's algorithm as a generator, for graphs that are given by a neighbour function."""

from __future__ import annotations

import heapq
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

Node = TypeVar("Node")

NO_EDGE = -1
"""The edge that is reported for the source node."""


def iterate_by_distance(
    source: Node,
    get_neighbours: Callable[[Node], Iterable[tuple[Node, float, int]]],
    max_distance: float = math.inf,
) -> Iterator[tuple[Node, float, int]]:
    """Yield the reachable nodes in order of distance. Ties go to the lower node, then edge.

    Args:
        source: The first node. Nodes must be hashable and ordered.
        get_neighbours: Returns ``(neighbour, cost, edge_index)`` for each edge that leaves a
            node. An edge with an infinite cost is ignored.
        max_distance: Nodes farther than this are not yielded.

    Yields:
        ``(node, distance, edge_index)``, with the last edge of a shortest path to the node.
    """
    frontier: list[tuple[float, Any, int]] = [(0.0, source, NO_EDGE)]
    visited: set[Node] = set()
    while frontier:
        distance, node, edge = heapq.heappop(frontier)
        if node in visited:
            continue
        visited.add(node)
        yield node, distance, edge
        for neighbour, cost, next_edge in get_neighbours(node):
            if cost < math.inf and distance + cost <= max_distance:
                heapq.heappush(frontier, (distance + cost, neighbour, next_edge))
