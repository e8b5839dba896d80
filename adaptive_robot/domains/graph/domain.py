"""The base class of domains in which robots move on a route graph."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from adaptive_robot.core.capabilities import Finding
from adaptive_robot.core.domain import Domain
from adaptive_robot.core.geometry import Pose
from adaptive_robot.core.rules import WAIT_ACTION_NAME
from adaptive_robot.core.state import BoolArray, Document, Rates
from adaptive_robot.core.visualization import EventControl, EventTarget, Prop
from adaptive_robot.domains.graph.actions import (
    ACTION_TYPE_COUNT,
    MOVE,
    TURN_BACK,
    WAIT,
    get_action_type,
    get_operand,
)
from adaptive_robot.domains.graph.findings import (
    find_displacement,
    find_edge_changes,
    get_node_pairs,
)
from adaptive_robot.domains.graph.motion import GraphMotion
from adaptive_robot.domains.graph.rules import (
    MovementRules,
    compute_typical_move_steps,
    create_graph_rules,
)
from adaptive_robot.domains.graph.sampling import parse_map
from adaptive_robot.domains.graph.serialization import TEAM_KEYS, GraphSerializer
from adaptive_robot.domains.graph.state import ROBOT_DTYPE, GraphState
from adaptive_robot.domains.graph.team import FAULT_EVENTS, GraphTeam
from adaptive_robot.domains.prop_styles import PROP_STYLES
from adaptive_robot.errors import add_key_prefix
from adaptive_robot.robot.profile import Profile

_ACTION_NAMES = {WAIT: WAIT_ACTION_NAME, TURN_BACK: "turn back"}
_EDGE_EVENTS = {"block": True, "unblock": False}


class GraphDomain(Domain):
    """A domain with a map, multi-step moves and edges that can be blocked.

    A subclass sets ``rules``, ``start`` and ``vocabulary``. It implements ``describe`` and
    ``restore`` with ``graph_serializer``, and extends the other methods for its own actions,
    events and objects.

    Args:
        scenario: A scenario that a ``GraphStaticData`` has fully specified.
        profile: The robot, which determines the duration of moves.

    Attributes:
        robot_dtype: The robot record. A subclass may add fields.
        robot_keys: The JSON key of each stored robot field after ``MOVEMENT_FIELDS``.
        graph: The route graph.
        labels: The display name of each node: the name of its place, if it has one.
        graph_rules: The value for the ``graph`` field of ``rules``.
        graph_serializer: Serializes robots and blocked edges.
        team: Set by a subclass if there are several robots.
    """

    rules: MovementRules
    team: GraphTeam | None = None
    robot_dtype: np.dtype[np.void] = ROBOT_DTYPE
    robot_keys: Mapping[str, str] = TEAM_KEYS
    prop_styles = PROP_STYLES
    event_keys: Sequence[str] = tuple(_EDGE_EVENTS)

    def __init__(self, scenario: Document, profile: Profile) -> None:
        world = scenario["world"]
        self.graph = graph = parse_map(world)
        self.labels = graph.labels
        self.graph_rules = create_graph_rules(
            graph, profile, step_seconds=world["step_seconds"], travel_factor=world["travel_factor"]
        )
        self.graph_serializer = GraphSerializer(graph, self.robot_dtype, self.robot_keys)
        self.motion = GraphMotion(graph, self.graph_rules, profile, self._is_edge_open)
        self.agents = len(scenario["robots"])
        self.action_limit = ACTION_TYPE_COUNT * max(len(graph.edges), len(graph.names))
        if graph.edges:
            self.typical_steps = float(compute_typical_move_steps(self.graph_rules).mean())
        if self.agents > 1:
            self.event_keys = (*self.event_keys, *FAULT_EVENTS)

    def action_name(self, action: int) -> str:
        """Return ``wait``, ``turn back``, or a name such as ``move to hall``."""
        if get_action_type(action) == MOVE:
            return f"move to {self.labels[self.graph_rules.edge_end[get_operand(action)]]}"
        return _ACTION_NAMES[get_action_type(action)]

    def disturb(self, state: Any, event: Document, key: int) -> None:
        """Apply the robot faults of ``event`` to ``state``, then its ``block`` and ``unblock``.

        Raises:
            InputError: ``event`` names an unknown robot, node or edge.
        """
        if self.team:
            self.team.apply_fault_events(state, event)
        for event_key, is_blocked in _EDGE_EVENTS.items():
            for index, ends in enumerate(event.get(event_key, [])):
                with add_key_prefix(event_key, index):
                    state.blocked[self.graph.get_edges_between(*ends)] = is_blocked

    def words_for(self, event: Document) -> list[str]:
        """Return a log phrase for each edge and each robot that ``event`` affects."""
        phrases = []
        for key in _EDGE_EVENTS:
            phrases += [f"{start}-{end} is {key}ed" for start, end in event.get(key, [])]
        for key, fault in FAULT_EVENTS.items():
            phrases += [f"{name} {fault.description}" for name in event.get(key, [])]
        return phrases

    def compare(self, expected: Any, seen: Any, rates: Rates) -> list[Finding]:
        """Return findings for the displaced robots and the changed edges in the state ``seen``."""
        findings: list[Finding] = []
        for robots in zip(expected.robots, seen.robots, strict=True):
            findings += find_displacement(self.graph, self.labels, *robots)
        findings += find_edge_changes(self.graph, self.labels, expected.blocked, seen.blocked)
        return findings

    def props(self, state: Any) -> dict[str, Prop]:
        """Return a barrier for each blocked edge of ``state``."""
        return self.create_edge_props("barrier", state.blocked)

    def create_node_props(self, kind: str, node_flags: BoolArray) -> dict[str, Prop]:
        """Return, by name, a prop of ``kind`` at each node that is set in ``node_flags``."""
        return {
            f"{kind}_{node}": Prop(kind, Pose(*self.graph.points[node], 0.0))
            for node in np.flatnonzero(node_flags).tolist()
        }

    def create_edge_props(self, kind: str, edge_flags: BoolArray) -> dict[str, Prop]:
        """Return, by name, a prop of ``kind`` at the midpoint of each edge in ``edge_flags``."""
        props = {}
        for edge in np.flatnonzero(edge_flags):
            start, end = sorted(self.graph.edges[edge])
            segment = self.graph.get_segment(start, end)
            midpoint = Pose(*segment.get_point_at(segment.length / 2), segment.bearing)
            props[f"{kind}_{start}_{end}"] = Prop(kind, midpoint)
        return props

    def get_event_controls(self) -> list[EventControl]:
        """Return the dashboard control that blocks and unblocks edges."""
        labels, points = self.labels, self.graph.points
        targets = []
        for start, end in sorted({tuple(sorted(edge)) for edge in self.graph.edges}):
            name, ends = self._format_edge(start, end), [[labels[start], labels[end]]]
            targets.append(
                EventTarget(name, [points[start], points[end]], {"block": ends}, {"unblock": ends})
            )
        return [
            EventControl(
                "block", "Block", target_label="Passage", targets=targets, undo_label="Open"
            )
        ]

    def get_active_targets(self, state: GraphState) -> dict[str, list[str]]:
        """Return the names of the blocked edges of ``state``, under the control ``block``."""
        pairs = get_node_pairs(self.graph, state.blocked)
        return {"block": sorted({self._format_edge(*ends) for ends in pairs})}

    def _format_edge(self, start: int, end: int) -> str:
        return f"{self.labels[start]} \N{EN DASH} {self.labels[end]}"

    def _is_edge_open(self, state: GraphState, edge: int) -> bool:
        # A subclass sets `rules` only after `motion` has been created.
        return self.rules.is_edge_open(state, edge)
