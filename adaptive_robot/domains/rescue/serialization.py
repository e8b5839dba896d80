"""Converts a rescue's state to and from the JSON that messages and journals carry."""

from __future__ import annotations

import numpy as np

from adaptive_robot.core.state import Document
from adaptive_robot.domains.graph.serialization import TEAM_KEYS, GraphSerializer
from adaptive_robot.domains.rescue.fire import pack_bits
from adaptive_robot.domains.rescue.state import (
    CHANNEL_KEYS,
    MISSING,
    RescueState,
    decode_carrier,
    decode_lost,
    encode_carrier,
    encode_lost,
    is_lost,
)
from adaptive_robot.maps.graph import RouteGraph

RESCUE_ROBOT_KEYS = {
    "has_collided": "collided",
    "collision_count": "collisions",
    **TEAM_KEYS,
    "assignment": "aim",
}
"""The JSON key of each optional robot field. ``load`` is derived from the victims."""


class RescueSerializer:
    """Serializes a ``RescueState``, with nodes by label.

    A victim is a node's label, the index of its robot, ``{"lost": label}``, or ``None`` if missing.
    A belief also has ``looks``, the observation count, and ``seen_at``, the last observation of
    each node by channel.

    Args:
        graph: The route graph.
        graph_serializer: Serializes the robots and the blocked edges.
        has_sensing: Whether any sensing channel has a limited range.
    """

    def __init__(
        self, graph: RouteGraph, graph_serializer: GraphSerializer, *, has_sensing: bool
    ) -> None:
        self._graph = graph
        self._labels = graph.labels
        self._graph_serializer = graph_serializer
        self._has_sensing = has_sensing

    def serialize_state(self, state: RescueState) -> Document:
        """Return ``state`` as JSON data. Optional fields that are all 0 are omitted."""
        labels = self._labels
        document: Document = {
            "robots": self._graph_serializer.serialize_robots(state.robots),
            "victims": [self._serialize_victim(location) for location in state.victims.tolist()],
            "fires": [labels[node] for node in state.burning.nonzero()[0].tolist()],
            "blocked": self._graph_serializer.serialize_blocked_edges(state.blocked),
        }
        if any(exposure := state.exposure.tolist()):
            document["exposure"] = exposure
        if observation_count := int(state.observation_count[0]):
            document["looks"] = observation_count
            document["seen_at"] = {
                key: {labels[node]: number for node, number in enumerate(row) if number}
                for key, row in zip(CHANNEL_KEYS, state.last_observed.tolist(), strict=True)
            }
        return document

    def parse_state(self, document: Document) -> RescueState:
        """Return the state that ``serialize_state`` turned into ``document``."""
        graph, node_count = self._graph, len(self._labels)
        locations = [self._parse_victim(entry) for entry in document["victims"]]
        victims = np.array(locations, np.int64)
        robots = self._graph_serializer.parse_robots(document["robots"])
        robots["load"] = [locations.count(encode_carrier(agent)) for agent in range(len(robots))]
        burning = np.zeros(node_count, np.bool_)
        for name in document.get("fires", []):
            burning[graph.get_node_index(name)] = True
        last_observed = np.zeros(
            (len(CHANNEL_KEYS), node_count if self._has_sensing else 0), np.int32
        )
        for key, numbers in document.get("seen_at", {}).items():
            nodes = [graph.get_node_index(name) for name in numbers]
            last_observed[CHANNEL_KEYS.index(key), nodes] = list(numbers.values())
        return RescueState(
            robots=robots,
            victims=victims,
            exposure=np.array(document.get("exposure") or [0] * len(locations), np.int64),
            victim_counts=np.bincount(victims[victims >= 0], minlength=node_count).astype(np.int16),
            burning=burning,
            fire_bits=pack_bits(burning),
            blocked=self._graph_serializer.parse_blocked_edges(document.get("blocked", [])),
            observation_count=np.array([document.get("looks", 0)], np.int64),
            last_observed=last_observed,
            excluded=np.zeros((len(robots), node_count if len(robots) > 1 else 0), np.bool_),
        )

    def _serialize_victim(self, location: int) -> str | int | Document | None:
        if location >= 0:
            return self._labels[location]
        if is_lost(location):
            return {"lost": self._labels[decode_lost(location)]}
        return None if location == MISSING else decode_carrier(location)

    def _parse_victim(self, entry: str | int | Document | None) -> int:
        if isinstance(entry, str):
            return self._graph.get_node_index(entry)
        if isinstance(entry, dict):
            return encode_lost(self._graph.get_node_index(entry["lost"]))
        return MISSING if entry is None else encode_carrier(entry)
