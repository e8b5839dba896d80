"""Converts robots and blocked edges to and from the JSON that messages and journals carry."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from adaptive_robot.core.state import BoolArray, Document
from adaptive_robot.domains.graph.state import MOVEMENT_FIELDS, NO_EDGE
from adaptive_robot.maps.graph import RouteGraph

TEAM_KEYS = {"absence": "absent", "is_disconnected": "is_cut_off"}
"""The JSON key of each of ``TEAM_FIELDS``."""


class GraphSerializer:
    """Serializes the fields of ``GraphState``, with nodes by label.

    Args:
        graph: The route graph.
        robot_dtype: The domain's robot record, which starts with ``MOVEMENT_FIELDS``.
        robot_keys: The JSON key of each further field to store, in output order. A field is
            omitted while it is 0. A field that has no key is restored as 0.
    """

    def __init__(
        self, graph: RouteGraph, robot_dtype: np.dtype[np.void], robot_keys: Mapping[str, str]
    ) -> None:
        self._graph = graph
        self._labels = graph.labels
        self._robot_dtype = robot_dtype
        extra_fields = (robot_dtype.names or ())[len(MOVEMENT_FIELDS) :]
        self._key_indices = [(key, extra_fields.index(field)) for field, key in robot_keys.items()]
        self._extra_field_count = len(extra_fields)

    def serialize_robots(self, robots: NDArray[np.void]) -> list[Document]:
        """Return a document for each record of ``robots``."""
        return [self._serialize_robot(record) for record in robots.tolist()]

    def parse_robots(self, documents: Iterable[Document]) -> NDArray[np.void]:
        """Return the robot records that ``serialize_robots`` turned into ``documents``."""
        return np.array([self._parse_robot(document) for document in documents], self._robot_dtype)

    def serialize_blocked_edges(self, blocked: BoolArray) -> list[list[str]]:
        """Return ``[start, end]`` for each directed edge that is set in ``blocked``."""
        edges, labels = self._graph.edges, self._labels
        return [[labels[node] for node in edges[edge]] for edge in blocked.nonzero()[0]]

    def parse_blocked_edges(self, edge_names: Iterable[Sequence[str]]) -> BoolArray:
        """Return flags of shape ``[edges]`` for ``edge_names``. A pair with no edge is ignored."""
        graph = self._graph
        blocked = np.zeros(len(graph.edges), np.bool_)
        for start, end in edge_names:
            if (
                edge := graph.edge_indices.get(
                    (graph.get_node_index(start), graph.get_node_index(end))
                )
            ) is not None:
                blocked[edge] = True
        return blocked

    def _serialize_robot(self, record: tuple[int, ...]) -> Document:
        node, edge, steps_left, steps_elapsed, is_returning, heading, *extra_values = record
        document = {"at": self._labels[node], "facing": heading}
        if edge != NO_EDGE:
            document |= {
                "toward": self._labels[self._graph.edges[edge][1]],
                "steps_left": steps_left,
                "steps_out": steps_elapsed,
                "returning": bool(is_returning),
            }
        for key, index in self._key_indices:
            if extra_values[index]:
                document[key] = extra_values[index]
        return document

    def _parse_robot(self, document: Document) -> tuple[int, ...]:
        node, edge = self._graph.get_node_index(document["at"]), NO_EDGE
        if "toward" in document:
            edge = self._graph.edge_indices[node, self._graph.get_node_index(document["toward"])]
        progress = [document.get(key, 0) for key in ("steps_left", "steps_out", "returning")]
        extra_values = [0] * self._extra_field_count
        for key, index in self._key_indices:
            extra_values[index] = document.get(key, 0)
        return node, edge, *progress, document.get("facing", 0), *extra_values


def describe_initial_state(scenario: Document) -> Document:
    """Return the serialized ``robots`` and ``blocked`` of a fully specified scenario's start."""
    robots = [
        {"at": robot["start"], "facing": round(math.degrees(robot["heading"])) % 360}
        for robot in scenario["robots"]
    ]
    blocked = scenario["world"]["blocked"]
    return {"robots": robots, "blocked": [*blocked, *([end, start] for start, end in blocked)]}
