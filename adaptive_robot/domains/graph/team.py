"""The part of teamwork that depends only on the graph: move arbitration, absence and faults."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from adaptive_robot.core.capabilities import Finding
from adaptive_robot.core.geometry import Point
from adaptive_robot.core.multi_agent import MultiAgentModel
from adaptive_robot.core.state import Document
from adaptive_robot.domains.graph.actions import MOVE, WAIT, get_action_type, get_operand
from adaptive_robot.domains.graph.conflicts import ConflictDetector, Span, compute_min_separation
from adaptive_robot.domains.graph.state import (
    BROKEN_DOWN,
    NO_EDGE,
    PRESENT,
    UNRESPONSIVE,
    GraphState,
)
from adaptive_robot.domains.graph.traffic import parse_move_plan
from adaptive_robot.errors import InputError, add_key_prefix, format_unknown_name
from adaptive_robot.maps.graph import RouteGraph
from adaptive_robot.robot.profile import Profile


class FaultEvent(NamedTuple):
    """An event that sets ``field`` of a robot to ``value``, and logs ``description``."""

    field: str
    value: int
    description: str


FAULT_EVENTS = {
    "fail": FaultEvent("absence", BROKEN_DOWN, "breaks down"),
    "recover": FaultEvent("absence", PRESENT, "recovers"),
    "cut": FaultEvent("is_disconnected", True, "is disconnected"),
    "reconnect": FaultEvent("is_disconnected", False, "is reconnected"),
}
"""By event key. The value of the key is a list of robot names."""


class GraphTeam(MultiAgentModel):
    """Robots that share a route graph. A subclass adds task allocation and belief merging.

    Args:
        scenario: A fully specified scenario with several ``robots``.
        graph: The route graph.
        profile: The profile that the team plans with.

    Attributes:
        conflicts: ``None`` if ``world.share_nodes`` lets robots pass through each other.
    """

    def __init__(self, scenario: Document, graph: RouteGraph, profile: Profile) -> None:
        self.names: Sequence[str] = [robot["name"] for robot in scenario["robots"]]
        self.avoids_collisions = not scenario["world"]["share_nodes"]
        self.graph = graph
        self.conflicts = (
            ConflictDetector(graph, compute_min_separation(profile))
            if self.avoids_collisions
            else None
        )

    def apply_fault_events(self, state: GraphState, event: Document) -> None:
        """Apply the keys of ``event`` that are in ``FAULT_EVENTS`` to ``state``.

        Raises:
            InputError: ``event`` names an unknown robot.
        """
        for key, fault in FAULT_EVENTS.items():
            for index, name in enumerate(event.get(key, [])):
                if name not in self.names:
                    with add_key_prefix(key, index):
                        raise InputError(format_unknown_name("robot", name, self.names))
                agent = self.names.index(name)
                state.robots[agent][fault.field] = fault.value
                if key == "fail":
                    self.handle_absence(state, agent)

    def handle_absence(self, state: Any, agent: int) -> None:
        """Update the true ``state`` when ``agent`` becomes absent. By default, do nothing."""

    def can_start_action(self, state: GraphState, agent: int, actions: Mapping[int, int]) -> bool:
        """Return whether ``actions[agent]`` is clear of the other robots and of their moves.

        A robot in mid-edge already occupies its edge, so it may always continue.
        """
        conflicts = self.conflicts
        if not conflicts or not (span := self._get_entered_span(state, agent, actions[agent])):
            return True
        other_spans = (
            self._get_entered_span(state, other, actions.get(other, WAIT))
            or conflicts.get_occupied_span(state, other)
            for other in range(len(self.names))
            if other != agent
        )
        return not any(conflicts.has_conflict(span, other_span) for other_span in other_spans)

    def set_silent(self, truth: GraphState, agent: int, *, silent: bool) -> None:
        """Mark ``agent`` as unresponsive, or as present again. A breakdown takes precedence."""
        robot = truth.robots[agent]
        if silent and robot["absence"] == PRESENT:
            robot["absence"] = UNRESPONSIVE
            self.handle_absence(truth, agent)
        elif not silent and robot["absence"] == UNRESPONSIVE:
            robot["absence"] = PRESENT

    def is_absent(self, state: GraphState, agent: int) -> bool:
        """Return whether ``agent`` is unresponsive or has broken down."""
        return bool(state.robots[agent]["absence"])

    def get_intended_path(self, intent: Document, agent: int) -> list[Point]:
        """Return the positions of the nodes that the plan in ``intent`` takes ``agent`` to."""
        graph, plan = self.graph, parse_move_plan(intent, self.graph)
        moves = plan.moves if plan else ()
        return [graph.points[graph.edges[move.edge][1]] for move in moves if move.agent == agent]

    def can_communicate(self, state: GraphState, agent: int, other: int) -> bool:
        """Return whether ``agent`` receives the messages of ``other``, despite injected faults."""
        is_disconnected = state.robots["is_disconnected"]
        return agent == other or not (is_disconnected[agent] or is_disconnected[other])

    def mark_absent(self, belief: GraphState, other: int) -> None:
        """Mark the teammate ``other`` as unresponsive in ``belief``, unless it is absent."""
        robot = belief.robots[other]
        robot["absence"] = robot["absence"] or UNRESPONSIVE

    def find_absence_changes(self, expected: GraphState, observed: GraphState) -> list[Finding]:
        """Return a finding for each robot that is absent in exactly one of the two states."""
        absences = zip(expected.robots["absence"], observed.robots["absence"], strict=True)
        return [
            Finding("team", f"{name} {'is out of action' if after else 'is back'}", surprise=True)
            for name, (before, after) in zip(self.names, absences, strict=True)
            if bool(before) != bool(after)
        ]

    def _get_entered_span(self, state: GraphState, agent: int, action: int) -> Span | None:
        enters_edge = get_action_type(action) == MOVE and state.robots[agent]["edge"] == NO_EDGE
        return self.graph.edges[get_operand(action)] if enters_edge else None
