"""The events of a rescue that affect victims and fires, and their text in the log."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

import numpy as np

from adaptive_robot.core.geometry import Point
from adaptive_robot.core.rng import uniform
from adaptive_robot.core.state import BoolArray, Document
from adaptive_robot.domains.rescue.fire import set_fire
from adaptive_robot.domains.rescue.state import (
    MISSING,
    RescueState,
    encode_carrier,
    set_victim_location,
    transfer_victim,
)
from adaptive_robot.errors import InputError, KeyPath, add_key_prefix
from adaptive_robot.maps.graph import RouteGraph

EVENT_KEYS = ("drop_victims", "fires", "burning", "waiting")
"""``fires`` adds fires. ``burning`` and ``waiting`` replace all fires and all waiting victims."""


class RescueEventHandler:
    """Applies ``EVENT_KEYS`` to states on ``graph``, whose nodes ``is_ambulance`` never burn."""

    def __init__(self, graph: RouteGraph, is_ambulance: BoolArray) -> None:
        self._graph = graph
        self._is_ambulance = is_ambulance

    def apply_event(self, state: RescueState, event: Document, key: int) -> None:
        """Apply ``event`` to ``state``. The RNG ``key`` places fires that are given as a count.

        Raises:
            InputError: ``event`` names an unknown node, ignites an ambulance, or has too many
                victims.
        """
        if event.get("drop_victims"):
            for agent, robot in enumerate(state.robots):
                for _ in range(robot["load"]):
                    transfer_victim(state, agent, encode_carrier(agent), robot["node"])
        if "waiting" in event:
            with add_key_prefix("waiting"):
                nodes = [self._graph.get_node_index(name) for name in event["waiting"]]
                self._set_waiting_victims(state, nodes)
        if "burning" in event:
            with add_key_prefix("burning"):
                burning_nodes = self._select_fire_nodes(state, event["burning"], key)
            for node in range(len(state.burning)):
                set_fire(state, node, node in burning_nodes)
        with add_key_prefix("fires"):
            for node in self._select_fire_nodes(state, event.get("fires", []), key):
                set_fire(state, node, True)

    def create_detection_event(self, kind: str, points: Sequence[Point]) -> Document:
        """Return the event that puts all ``fires`` or ``victims`` at the nodes nearest ``points``.

        Only nodes with an edge are considered. A point nearest to an ambulance is ignored.
        """
        graph, labels = self._graph, self._graph.labels
        candidates = np.unique(graph.to_edge_array()).tolist() or [0]
        nodes = [
            min(candidates, key=lambda node: math.dist(graph.points[node], point))
            for point in points
        ]
        names = [labels[node] for node in nodes if not self._is_ambulance[node]]
        return {"burning": sorted(set(names))} if kind == "fires" else {"waiting": sorted(names)}

    def _set_waiting_victims(self, state: RescueState, nodes: Sequence[int]) -> None:
        """Put one waiting or missing victim at each of ``nodes``, and mark the rest as missing."""
        unmatched_nodes, unmatched_victims = list(nodes), []
        for victim, location in enumerate(state.victims.tolist()):
            if location in unmatched_nodes:
                unmatched_nodes.remove(location)
            elif location == MISSING or (location >= 0 and not self._is_ambulance[location]):
                unmatched_victims.append(victim)
        if (excess := len(unmatched_nodes) - len(unmatched_victims)) > 0:
            raise InputError(f"{len(nodes)} victims are {excess} more than world.victims allows")
        pairs = itertools.zip_longest(unmatched_victims, unmatched_nodes, fillvalue=MISSING)
        for victim, location in pairs:
            set_victim_location(state, victim, location)

    def _select_fire_nodes(self, state: RescueState, fires: int | list[str], key: int) -> list[int]:
        """Return the nodes that ``fires`` names, or random ones that bring the total to it."""
        if isinstance(fires, int):
            candidates = np.flatnonzero(~state.burning & ~self._is_ambulance).tolist()
            new_count = max(fires - int(state.burning.sum()), 0)
            return sorted(candidates, key=lambda node: uniform(key, node))[:new_count]
        nodes = [self._graph.get_node_index(name) for name in fires]
        for node in nodes:
            if self._is_ambulance[node]:
                raise create_ambulance_fire_error(self._graph.labels[node])
        return nodes


def create_ambulance_fire_error(node_name: str, key: KeyPath = ()) -> InputError:
    """Return the error for a fire at ``node_name``, which has an ambulance."""
    return InputError(f"{node_name} has an ambulance, so it cannot burn", key=key)


def format_event(event: Document) -> list[str]:
    """Return a log phrase for each of ``EVENT_KEYS`` in ``event``."""
    phrases = ["the robot drops what it carries"] if event.get("drop_victims") else []
    if isinstance(fires := event.get("fires"), int):
        phrases.append(f"fires are topped up to {fires}")
    elif fires:
        phrases.append(f"fire is set at {', '.join(map(str, fires))}")
    for key, subject in (("burning", "fires"), ("waiting", "victims")):
        if key in event:
            names = ", ".join(map(str, event[key])) or "no place"
            phrases.append(f"{subject} are reported at {names}")
    return phrases
