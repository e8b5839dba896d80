"""Detects the nodes and edges on which two robots would come too close."""

from __future__ import annotations

import functools

import numpy as np

from adaptive_robot.core.geometry import Leg
from adaptive_robot.domains.graph.state import NO_EDGE, GraphState
from adaptive_robot.maps.graph import RouteGraph
from adaptive_robot.robot.profile import Profile

Span = tuple[int, int]
"""The start and end nodes of the edge that a robot occupies, or twice the node that it is at."""

_MAX_CACHED_PAIRS = 100_000


def compute_min_separation(profile: Profile) -> float:
    """Return the distance in metres that plans keep between the centres of two robots."""
    return 2 * (profile.reach + profile.tolerance)


class ConflictDetector:
    """Tests spans for conflicts. A robot occupies its node, or the whole of its edge.

    Attributes:
        edges: The start and end nodes of each edge.
        outgoing_edges: The edges that leave each node.
        get_nearby_nodes: Returns the nodes within ``min_separation`` metres of a span. Cached.
    """

    def __init__(self, graph: RouteGraph, min_separation: float) -> None:
        self.edges = graph.edges
        self.outgoing_edges: list[list[int]] = [[] for _ in graph.names]
        for edge, (start, _) in enumerate(graph.edges):
            self.outgoing_edges[start].append(edge)
        self.get_nearby_nodes = functools.cache(self._find_nearby_nodes)
        self._graph = graph
        self._min_separation = min_separation
        self._points = np.array([complex(*point) for point in graph.points])
        self._is_too_close_cached = functools.lru_cache(_MAX_CACHED_PAIRS)(self._is_too_close)

    def get_occupied_span(self, state: GraphState, agent: int) -> Span:
        """Return the span that ``agent`` occupies in ``state``."""
        robot = state.robots[agent]
        node, edge = int(robot["node"]), int(robot["edge"])
        return (node, node) if edge == NO_EDGE else self.edges[edge]

    def has_conflict(self, first: Span, second: Span) -> bool:
        """Return whether robots anywhere on ``first`` and ``second`` could be too close."""
        return self._is_too_close_cached(min(first, second), max(first, second))

    def _find_nearby_nodes(self, span: Span) -> frozenset[int]:
        start, end = self._points[list(span)]
        direction, offsets = end - start, self._points - start
        projections = (offsets * direction.conjugate()).real / (abs(direction) ** 2 or 1.0)
        distances = abs(offsets - projections.clip(0, 1) * direction)
        return frozenset(np.flatnonzero(distances < self._min_separation).tolist())

    def _is_too_close(self, first: Span, second: Span) -> bool:
        if not self.get_nearby_nodes(first).isdisjoint(second):
            return True
        if not self.get_nearby_nodes(second).isdisjoint(first):
            return True
        segments = self._graph.get_segment(*first), self._graph.get_segment(*second)
        return _separates_endpoints(*segments) and _separates_endpoints(*reversed(segments))


def _separates_endpoints(line: Leg, segment: Leg) -> bool:
    """Return whether the two ends of ``segment`` lie on opposite sides of ``line``."""
    return (
        line.length > 0
        and line.compute_offsets(segment.start)[1] * line.compute_offsets(segment.end)[1] < 0
    )
