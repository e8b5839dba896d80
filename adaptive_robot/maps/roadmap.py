"""Builds a compact route graph from an occupancy map. All lengths are in metres.

Nodes are placed in the middles of rooms and corridors, and in a lattice across open halls.
Neighbouring nodes are connected along the path with the most clearance, which is simplified as far
as its clearance allows. A path is omitted if the graph already has one that is not much longer, and
a narrow path is omitted if the graph has any alternative. Finally, redundant nodes are merged into
their neighbours.
"""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from adaptive_robot.core.geometry import Leg, Point
from adaptive_robot.maps.drivable_region import CellIndices, DrivableRegion
from adaptive_robot.maps.graph import RouteGraph
from adaptive_robot.maps.occupancy import OccupancyMap
from adaptive_robot.maps.shortest_paths import NO_EDGE, iterate_by_distance

# A new path or edge is redundant if an existing path is at most this many times as long.
_MAX_PATH_STRETCH = 1.3
_MAX_EDGE_STRETCH = 1.1

# The fractions of the original clearance that path simplification and node merging preserve.
_SIMPLIFIED_CLEARANCE_FRACTION = 0.75
_MERGED_CLEARANCE_FRACTION = 0.85
_SUFFICIENT_CLEARANCE = 0.5
_LOCALISATION_MARGIN = 0.07  # Added to the minimum clearance, for the pose error of a real robot.

_MERGE_PASS_COUNT = 3
_MERGE_RADIUS = 0.6  # Two nodes within this distance can replace each other.
# A more distant node is merged only if it lies on a short and nearly straight path.
_MAX_MERGED_EDGE_LENGTH = 3.0
_MAX_COLLINEAR_STRETCH = 1.05


def build_roadmap(
    occupancy_map: OccupancyMap, min_clearance: float, places: Sequence[Sequence[float]] = ()
) -> RouteGraph:
    """Return a connected graph with bidirectional edges that covers the largest drivable region.

    Args:
        occupancy_map: The map, with any keep-out mask applied.
        min_clearance: The distance that every edge keeps from all cells that are not free.
        places: Points in the map frame. Each one that is in the region gets a node.

    Raises:
        InputError: The map has too many free cells, or none with ``min_clearance``.
    """
    region = DrivableRegion(occupancy_map, min_clearance)
    node_cells = region.select_node_cells(places)
    builder = _RoadmapBuilder(occupancy_map, region, min_clearance, node_cells)
    for path_cells in sorted(region.iterate_paths(node_cells), key=builder.is_narrow):
        builder.add_path_unless_redundant(path_cells)
    builder.merge_nodes({region.get_cell_centre(cell) for cell in region.iterate_cells_at(places)})
    return builder.to_route_graph()


class _RoadmapBuilder:
    """An undirected graph under construction, in which a node is identified by its position."""

    def __init__(
        self,
        occupancy_map: OccupancyMap,
        region: DrivableRegion,
        min_clearance: float,
        node_cells: Sequence[int],
    ) -> None:
        self._occupancy_map = occupancy_map
        self._region = region
        self._min_clearance = min_clearance
        self._neighbours: dict[Point, set[Point]] = defaultdict(
            set, {region.get_cell_centre(cell): set() for cell in node_cells}
        )

    def is_narrow(self, path_cells: CellIndices) -> bool:
        """Return whether a path has so little clearance that any alternative is preferred."""
        clearance = self._region.clearances.flat[path_cells].min()
        return bool(clearance < self._min_clearance + _LOCALISATION_MARGIN)

    def add_path_unless_redundant(self, path_cells: CellIndices) -> None:
        """Add edges along a path between two nodes, unless the graph has an adequate path."""
        start = self._region.get_cell_centre(path_cells[0])
        end = self._region.get_cell_centre(path_cells[-1])
        is_narrow = self.is_narrow(path_cells)
        max_length = math.inf if is_narrow else _MAX_PATH_STRETCH * math.dist(start, end)
        if self._has_path(start, end, max_length):
            return

        path_clearance = float(self._region.clearances.flat[path_cells].min())
        clearance = self._compute_required_clearance(
            min(path_clearance, _SUFFICIENT_CLEARANCE), _SIMPLIFIED_CLEARANCE_FRACTION
        )
        points = [self._region.get_cell_centre(cell) for cell in path_cells]
        path = [start, *self._select_waypoints(points, clearance), end]
        if self._has_path(start, end, _MAX_PATH_STRETCH * sum(map(math.dist, path, path[1:]))):
            return

        for index in range(1, len(path) - 1):
            previous, waypoint, following = path[index - 1 : index + 2]
            path[index] = self._snap_to_node(previous, waypoint, following, clearance)
        for first, second in itertools.pairwise(path):
            if not self._has_path(first, second, _MAX_EDGE_STRETCH * math.dist(first, second)):
                self._add_edge(first, second)

    def merge_nodes(self, fixed_nodes: set[Point]) -> None:
        """Merge each node into a neighbour if that loses no coverage and little clearance."""
        cover_counts = np.zeros(self._region.clearances.size, np.int32)
        for node in self._neighbours:
            cover_counts[self._region.find_covered_cells(node)] += 1
        for _ in range(_MERGE_PASS_COUNT):
            for node in sorted(self._neighbours.keys() - fixed_nodes):
                if (target := self._find_merge_target(node)) is None:
                    continue
                covered_cells = self._region.find_covered_cells(node)
                if (cover_counts[covered_cells] > 1).all():
                    cover_counts[covered_cells] -= 1
                    for neighbour in self._neighbours.pop(node):
                        self._neighbours[neighbour].remove(node)
                        self._add_edge(target, neighbour)

    def to_route_graph(self) -> RouteGraph:
        """Return the graph, with its nodes sorted by position and named by index."""
        node_indices = {point: index for index, point in enumerate(sorted(self._neighbours))}
        edges = [
            (node_indices[node], node_indices[neighbour])
            for node, neighbours in self._neighbours.items()
            for neighbour in neighbours
        ]
        return RouteGraph({str(index): point for point, index in node_indices.items()}, edges)

    def _compute_required_clearance(self, original_clearance: float, fraction: float) -> float:
        """Return the clearance that an edge needs to replace a path with ``original_clearance``."""
        return max(
            self._min_clearance,
            min(original_clearance - 0.01, self._min_clearance + _LOCALISATION_MARGIN),
            fraction * original_clearance,
        )

    def _add_edge(self, first: Point, second: Point) -> None:
        if first != second:
            self._neighbours[first].add(second)
            self._neighbours[second].add(first)

    def _find_merge_target(self, node: Point) -> Point | None:
        """Return the nearest neighbour that can take over the edges of ``node``, if any can."""
        neighbours = sorted(self._neighbours[node], key=lambda end: (math.dist(node, end), end))
        return next((target for target in neighbours if self._can_merge(node, target)), None)

    def _can_merge(self, node: Point, target: Point) -> bool:
        other_neighbours = self._neighbours[node] - {target}
        if math.dist(node, target) > _MERGE_RADIUS:
            if len(other_neighbours) != 1:
                return False
            [neighbour] = other_neighbours
            edge_length = math.dist(target, neighbour)
            path_length = math.dist(target, node) + math.dist(node, neighbour)
            is_collinear = path_length <= _MAX_COLLINEAR_STRETCH * edge_length
            if edge_length > _MAX_MERGED_EDGE_LENGTH or not is_collinear:
                return False
        for neighbour in other_neighbours - self._neighbours[target]:
            path_clearance = min(
                self._occupancy_map.compute_clearance(Leg(node, end), _SUFFICIENT_CLEARANCE)
                for end in (target, neighbour)
            )
            clearance = self._compute_required_clearance(path_clearance, _MERGED_CLEARANCE_FRACTION)
            if not self._is_clear(target, neighbour, clearance):
                return False
        return True

    def _select_waypoints(self, path: list[Point], clearance: float) -> list[Point]:
        """Return inner points of ``path`` that preserve ``clearance``, as in Douglas-Peucker."""
        if len(path) <= 2 or self._is_clear(path[0], path[-1], clearance):
            return []
        chord = Leg(path[0], path[-1])
        split_index = 1 + int(np.argmax([chord.compute_distance(point) for point in path[1:-1]]))
        return [
            *self._select_waypoints(path[: split_index + 1], clearance),
            path[split_index],
            *self._select_waypoints(path[split_index:], clearance),
        ]

    def _snap_to_node(
        self, previous: Point, waypoint: Point, following: Point, clearance: float
    ) -> Point:
        """Return a nearby node that can replace ``waypoint``, or else ``waypoint`` itself.

        This makes paths through the same door share their waypoints.
        """
        nearby = (node for node in self._neighbours if math.dist(node, waypoint) <= _MERGE_RADIUS)
        for node in sorted(nearby, key=lambda node: math.dist(node, waypoint)):
            segments = (previous, node), (node, following)
            if all(self._is_clear(start, end, clearance) for start, end in segments):
                return node
        return waypoint

    def _is_clear(self, start: Point, end: Point, clearance: float) -> bool:
        return self._occupancy_map.has_clearance(Leg(start, end), clearance)

    def _has_path(self, start: Point, end: Point, max_length: float) -> bool:
        """Return whether the graph has a path from ``start`` to ``end`` within ``max_length``."""
        reachable = iterate_by_distance(start, self._list_edges, max_length)
        return any(node == end for node, _, _ in reachable)

    def _list_edges(self, node: Point) -> list[tuple[Point, float, int]]:
        # A waypoint is not a node yet, and indexing the defaultdict would make it one.
        return [(end, math.dist(node, end), NO_EDGE) for end in self._neighbours.get(node, ())]
