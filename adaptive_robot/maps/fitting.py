"""Fits a route graph to a map and a robot by removing narrow edges and adding named places."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from adaptive_robot.core.geometry import Leg
from adaptive_robot.errors import InputError
from adaptive_robot.maps.graph import RouteGraph
from adaptive_robot.maps.occupancy import OccupancyMap

MAX_ALIAS_DISTANCE = 0.25
"""A place within this many metres of a node becomes an alias of that node."""


def find_drivable_edges(
    graph: RouteGraph, occupancy_map: OccupancyMap, masked_map: OccupancyMap, min_clearance: float
) -> list[tuple[int, int]]:
    """Return the edges of ``graph`` that have ``min_clearance`` on ``masked_map``.

    Args:
        graph: The graph whose edges are tested.
        occupancy_map: The map without its keep-out mask.
        masked_map: The map with its keep-out mask applied.
        min_clearance: The required distance from all cells that are not free, in metres.

    Raises:
        InputError: An edge crosses a cell of ``occupancy_map`` that is not free.
    """
    drivable_edges = set()
    for start, end in sorted({(min(edge), max(edge)) for edge in graph.edges}):
        segment = graph.get_segment(start, end)
        if masked_map.has_clearance(segment, min_clearance):
            drivable_edges.update([(start, end), (end, start)])
        elif occupancy_map.compute_clearance(segment, min_clearance) == 0:
            raise InputError(
                f"the edge from {graph.names[start]} to {graph.names[end]} crosses a wall or "
                "unknown space; move its nodes, or check that graph and map have the same origin"
            )
    return [edge for edge in graph.edges if edge in drivable_edges]


def add_places(
    graph: RouteGraph,
    places: Mapping[str, Sequence[float]],
    occupancy_map: OccupancyMap | None,
    min_clearance: float,
) -> RouteGraph:
    """Return ``graph`` extended so that the name of each place refers to a node.

    A place within ``MAX_ALIAS_DISTANCE`` of a node becomes its alias. Any other place becomes a new
    node, with a bidirectional edge to the nearest node that is in line of sight.

    Args:
        graph: The graph to extend. It is not modified.
        places: The position of each place in the map frame, by name.
        occupancy_map: The obstacles, or ``None`` if there are none.
        min_clearance: The clearance that a new node and its edge need, in metres.

    Raises:
        InputError: A place has the name of a distant node, or cannot be connected.
    """
    if not places:
        return graph

    def is_drivable(segment: Leg) -> bool:
        return occupancy_map is None or occupancy_map.has_clearance(segment, min_clearance)

    points, edges, aliases = graph.named_points, list(graph.edges), dict(graph.aliases)
    for name, (x, y) in places.items():
        segments = [Leg(point, (x, y)) for point in points.values()]
        nodes_by_distance = sorted(range(len(segments)), key=lambda node: segments[node].length)
        if name in graph.node_indices:
            node_point = graph.points[graph.get_node_index(name)]
            if math.dist(node_point, (x, y)) > MAX_ALIAS_DISTANCE:
                raise InputError(
                    f"a node at {list(node_point)} already has this name, and [{x}, {y}] is more "
                    f"than {MAX_ALIAS_DISTANCE} m from it",
                    key=(name,),
                )
        elif segments[nodes_by_distance[0]].length <= MAX_ALIAS_DISTANCE:
            aliases[name] = nodes_by_distance[0]
        elif not is_drivable(Leg((x, y), (x, y))):
            raise InputError(
                f"[{x}, {y}] is off the map, or within {min_clearance:.2f} m of a wall or "
                "unknown space",
                key=(name,),
            )
        else:
            connected_nodes = {start for start, _ in edges} or set(nodes_by_distance)
            visible_nodes = (
                node
                for node in nodes_by_distance
                if node in connected_nodes and is_drivable(segments[node])
            )
            if (node := next(visible_nodes, None)) is None:
                raise InputError(
                    f"no node of the graph has a straight path to [{x}, {y}] with "
                    f"{min_clearance:.2f} m of clearance",
                    key=(name,),
                )
            edges += [(node, len(points)), (len(points), node)]
            points[name] = x, y
    return RouteGraph(points, edges, aliases)
