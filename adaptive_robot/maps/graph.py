"""Route graphs: named nodes in the plane, connected by directed straight edges."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from adaptive_robot.core.geometry import Leg, Point
from adaptive_robot.errors import InputError, add_key_prefix, format_unknown_name

MAX_NODES = 5000
MAX_EDGES = 100_000


class RouteGraph:
    """A directed graph whose nodes and edges are identified by index. Nodes also have names.

    Attributes:
        names: The name of each node.
        points: The position of each node in the map frame, in metres.
        edges: Sorted ``(start, end)`` node indices, without duplicates or self-loops.
        aliases: The node index for each additional name.
        node_indices: The node index for each name and each alias.
    """

    def __init__(
        self,
        points: Mapping[str, Sequence[float]],
        edges: Iterable[tuple[int, int]],
        aliases: Mapping[str, int] | None = None,
    ) -> None:
        """Index the nodes in the order of ``points``, which maps their names to positions.

        Raises:
            InputError: The graph has more than ``MAX_NODES`` nodes or ``MAX_EDGES`` edges.
        """
        self.names = list(points)
        self.points: list[Point] = [(float(x), float(y)) for x, y in points.values()]
        self.edges = sorted({(start, end) for start, end in edges if start != end})
        self.aliases = dict(aliases or {})
        self.node_indices = {name: node for node, name in enumerate(self.names)} | self.aliases
        check_graph_size(len(self.names), len(self.edges))

    @classmethod
    def from_document(cls, document: Mapping[str, Any]) -> RouteGraph:
        """Construct a graph from a scenario's ``nodes``, ``edges`` and ``one_way``.

        Raises:
            InputError: An edge names an unknown node.
        """
        graph = cls(document["nodes"], [])
        edges = []
        for key in ("edges", "one_way"):
            for index, names in enumerate(document.get(key, [])):
                with add_key_prefix(key, index):
                    start, end = map(graph.get_node_index, names)
                edges += [(start, end), (end, start)] if key == "edges" else [(start, end)]
        return graph.copy_with_edges(edges)

    def to_document(self) -> dict[str, Any]:
        """Return the graph in the format that ``from_document`` reads, without its aliases."""
        edge_set = set(self.edges)
        two_way_edges, one_way_edges = [], []
        for start, end in self.edges:
            if (end, start) not in edge_set:
                one_way_edges.append([self.names[start], self.names[end]])
            elif start < end:
                two_way_edges.append([self.names[start], self.names[end]])
        return {
            "nodes": {name: list(point) for name, point in self.named_points.items()},
            "edges": two_way_edges,
            "one_way": one_way_edges,
        }

    @property
    def named_points(self) -> dict[str, Point]:
        """A new dictionary with the position of each node, by name."""
        return dict(zip(self.names, self.points, strict=True))

    @property
    def labels(self) -> list[str]:
        """The display name of each node: its first alias if it has one, and otherwise its name."""
        first_aliases = {node: alias for alias, node in reversed(self.aliases.items())}
        return [first_aliases.get(node, name) for node, name in enumerate(self.names)]

    @cached_property
    def edge_indices(self) -> dict[tuple[int, int], int]:
        """The index of each edge, by ``(start, end)``."""
        return {endpoints: edge for edge, endpoints in enumerate(self.edges)}

    def get_node_index(self, name: str | float) -> int:
        """Return the index of the node with the name or alias ``name``, or raise ``InputError``."""
        if (node := self.node_indices.get(str(name))) is None:
            raise InputError(format_unknown_name("node", str(name), self.node_indices))
        return node

    def get_edges_between(self, first_name: str, second_name: str) -> list[int]:
        """Return the indices of the edges between two named nodes, in either direction.

        Raises:
            InputError: A name is unknown, or no edge connects the nodes.
        """
        first, second = self.get_node_index(first_name), self.get_node_index(second_name)
        directions = (first, second), (second, first)
        if edges := [self.edge_indices[pair] for pair in directions if pair in self.edge_indices]:
            return edges
        raise InputError(f"no edge that the robot can drive joins {first_name} and {second_name}")

    def get_segment(self, start: int, end: int) -> Leg:
        """Return the line segment from the node with index ``start`` to that with index ``end``."""
        return Leg(self.points[start], self.points[end])

    def copy_with_edges(self, edges: Iterable[tuple[int, int]]) -> RouteGraph:
        """Return a graph with the same nodes and aliases, and with ``edges`` as its only edges."""
        return RouteGraph(self.named_points, edges, self.aliases)

    def to_edge_array(self) -> NDArray[np.int64]:
        """Return ``edges`` as an array of shape ``[edge_count, 2]``."""
        return np.array(self.edges, np.int64).reshape(-1, 2)

    def label_components(self) -> NDArray[np.int64]:
        """Return the label of each node's strongly connected component."""
        return label_strong_components(len(self.names), self.to_edge_array())


def check_graph_size(node_count: int, edge_count: int) -> None:
    """Raise ``InputError`` if a count exceeds its maximum. Each direction counts as one edge."""
    if node_count > MAX_NODES or edge_count > MAX_EDGES:
        raise InputError(
            f"a graph can have {MAX_NODES:,} nodes and {MAX_EDGES:,} edges at most, "
            f"not {node_count:,} and {edge_count:,}"
        )


def label_strong_components(node_count: int, edges: NDArray[Any]) -> NDArray[np.int64]:
    """Return the label of each node's strongly connected component, counted from 0.

    Args:
        node_count: The number of nodes, and the length of the result.
        edges: The start and end of each directed edge, with shape ``[edge_count, 2]``.
    """
    # SciPy is slow to import, and most of a mission's processes never need it.
    from scipy.sparse import csgraph, csr_matrix

    adjacency = csr_matrix((np.ones(len(edges)), edges.T), shape=(node_count, node_count))
    labels: NDArray[np.int64] = csgraph.connected_components(adjacency, connection="strong")[1]
    return labels
