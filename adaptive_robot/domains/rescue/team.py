"""The teamwork of several rescue robots: shared beliefs, task allocation and evacuation."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from adaptive_robot.core.capabilities import Finding
from adaptive_robot.core.multi_agent import PreferredAction
from adaptive_robot.core.rules import Heuristic
from adaptive_robot.core.state import BoolArray, Document
from adaptive_robot.domains.graph.conflicts import ConflictDetector, Span
from adaptive_robot.domains.graph.state import NO_EDGE
from adaptive_robot.domains.graph.team import GraphTeam
from adaptive_robot.domains.rescue.fire import count_flagged_neighbours, set_fire
from adaptive_robot.domains.rescue.intents import ActionCoordinator, RescueIntent
from adaptive_robot.domains.rescue.observation import merge_observations
from adaptive_robot.domains.rescue.rules import RescueRules
from adaptive_robot.domains.rescue.state import (
    RescueState,
    encode_carrier,
    is_carried,
    set_victim_location,
)
from adaptive_robot.domains.rescue.team_heuristic import TeamHeuristic
from adaptive_robot.maps.graph import RouteGraph, label_strong_components
from adaptive_robot.robot.profile import Profile


class RescueTeam(GraphTeam):
    """A ``GraphTeam`` whose robots share victims and fires between them, under ``rules``."""

    def __init__(
        self, scenario: Document, graph: RouteGraph, profile: Profile, rules: RescueRules
    ) -> None:
        super().__init__(scenario, graph, profile)
        self._rules = rules
        self._has_real_payloads = "load" in scenario["world"]["real"]

    def handle_absence(self, state: RescueState, agent: int) -> None:
        """Move the victims that ``agent`` carries or cuts off to the nearest reachable node.

        Real victims stay where they are.
        """
        if self._has_real_payloads:
            return
        is_ambulance = self._rules.is_ambulance
        destination, cut_off_nodes = int(state.robots[agent]["node"]), frozenset[int]()
        if self.conflicts:
            span = self.conflicts.get_occupied_span(state, agent)
            cut_off_nodes = self.conflicts.get_nearby_nodes(span)
            destination = self._find_evacuation_node(state, self.conflicts, span)
        for victim, location in enumerate(state.victims.tolist()):
            is_cut_off = location in cut_off_nodes and not is_ambulance[location]
            if location == encode_carrier(agent) or is_cut_off:
                set_victim_location(state, victim, destination)
        state.robots[agent]["load"] = 0

    def merge_observations(self, belief: RescueState, teammate_belief: RescueState) -> None:
        """Copy into ``belief`` what is more recent in ``teammate_belief``."""
        merge_observations(self._rules, belief, teammate_belief)

    def apply_teammate_actions(
        self, expected: RescueState, observed: RescueState, agent: int
    ) -> list[Finding]:
        """Copy the effects of the teammates of ``agent`` from ``observed`` to ``expected``.

        Returns:
            A finding for each robot that has become absent or has returned.
        """
        findings = self.find_absence_changes(expected, observed)
        extinguished = self.find_fires_near_teammates(expected, agent) & ~observed.burning
        for node in np.flatnonzero(extinguished).tolist():
            set_fire(expected, node, False)
        locations = zip(expected.victims, observed.victims, strict=True)
        for victim, (before, after) in enumerate(locations):
            # A victim who fell off this robot is left for the analyzer to report. Any other change
            # of carrier is accepted, because two robots may have tried to load the same victim.
            has_fallen_off = before == encode_carrier(agent) and after >= 0
            if findings or ((is_carried(before) or is_carried(after)) and not has_fallen_off):
                set_victim_location(expected, victim, after)
        is_teammate = np.arange(len(self.names)) != agent
        expected.robots[is_teammate] = observed.robots[is_teammate]
        return findings

    def find_fires_near_teammates(self, state: RescueState, agent: int) -> BoolArray:
        """Return, by node, the fires that a teammate of ``agent`` could extinguish in this step."""
        can_extinguish = self._rules.has_extinguisher & (state.robots["edge"] == NO_EDGE)
        can_extinguish[agent] = False
        has_teammate = np.zeros_like(state.burning)
        has_teammate[state.robots["node"][can_extinguish]] = True
        is_adjacent = count_flagged_neighbours(self._rules.fires, has_teammate) > 0
        is_extinguishable: BoolArray = (has_teammate | is_adjacent) & state.burning
        return is_extinguishable

    def apply_intents(self, state: RescueState, step: int, intents: Mapping[int, Document]) -> None:
        """Write the assignments and exclusions of ``intents`` into ``state``, for the heuristic."""
        for agent, intent in self._parse_intents(intents, step).items():
            state.robots[agent]["assignment"] = intent.assignment
            state.excluded[agent, list(intent.exclusions)] = True

    def coordinate_action(
        self,
        state: RescueState,
        agent: int,
        step: int,
        intents: Mapping[int, Document],
        heuristic: Heuristic | None,
        preference: PreferredAction,
    ) -> tuple[int, Document]:
        """Return the action of ``agent`` that is compatible with ``intents``, and its intent."""
        assert isinstance(heuristic, TeamHeuristic)
        parsed_intents = self._parse_intents(intents, step)
        coordinator = ActionCoordinator(
            self._rules, heuristic, state, agent, step, parsed_intents, preference
        )
        if self.conflicts:
            action = coordinator.choose_conflict_free_action(self.conflicts)
        else:
            action = coordinator.accept_preferred_action()
        return action, coordinator.intent.to_document(self.graph)

    def _parse_intents(self, intents: Mapping[int, Document], step: int) -> dict[int, RescueIntent]:
        return {
            agent: RescueIntent.from_document(document, self.graph, step)
            for agent, document in intents.items()
        }

    def _find_evacuation_node(
        self, state: RescueState, conflicts: ConflictDetector, span: Span
    ) -> int:
        """Return the node nearest to ``span`` that an ambulance stays connected to, if any."""
        origin, is_ambulance = span[0], self._rules.is_ambulance
        is_clear = np.array(
            [not conflicts.has_conflict(span, e) for e in conflicts.edges], np.bool_
        )
        components = label_strong_components(
            len(is_ambulance), self.graph.to_edge_array()[is_clear & ~state.blocked]
        )
        is_served = np.isin(components, components[is_ambulance]) & ~is_ambulance
        candidates: list[int] = np.flatnonzero(is_served).tolist()
        return min(
            candidates, key=lambda node: self.graph.get_segment(origin, node).length, default=origin
        )
