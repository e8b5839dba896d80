"""The search-and-rescue domain, which adds victims, ambulances and fires to a route graph."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from adaptive_robot.core.capabilities import Finding, Trials
from adaptive_robot.core.geometry import Point
from adaptive_robot.core.rules import NO_ACTION
from adaptive_robot.core.state import BoolArray, Document
from adaptive_robot.core.visualization import EventControl, EventTarget, Prop
from adaptive_robot.core.vocabulary import Literal, Predicate, Vocabulary
from adaptive_robot.domains.graph.actions import WAIT, get_action_type, get_operand
from adaptive_robot.domains.graph.domain import GraphDomain
from adaptive_robot.domains.graph.observation import NEVER
from adaptive_robot.domains.graph.serialization import describe_initial_state
from adaptive_robot.domains.rescue.events import EVENT_KEYS, RescueEventHandler, format_event
from adaptive_robot.domains.rescue.findings import compare_states
from adaptive_robot.domains.rescue.heuristic import HeuristicCache, RescueHeuristic
from adaptive_robot.domains.rescue.metrics import VictimMetrics
from adaptive_robot.domains.rescue.navigation import RescueNavigation
from adaptive_robot.domains.rescue.observation import (
    RescueSensorModel,
    create_sensor_model,
    discard_old_observations,
    parse_sensing_ranges,
)
from adaptive_robot.domains.rescue.rules import (
    AT,
    AT_AMBULANCE,
    BURNING,
    CARRIED,
    CARRYING,
    COLLISION,
    DROP,
    DROPPING,
    EXTINGUISH,
    EXTINGUISHING,
    FIRE_ADJACENT,
    IN_FIRE,
    LOAD,
    LOADING,
    LOST,
    MOVING,
    WAITING,
    RescueRules,
    create_rescue_rules,
)
from adaptive_robot.domains.rescue.serialization import RESCUE_ROBOT_KEYS, RescueSerializer
from adaptive_robot.domains.rescue.state import (
    CHANNEL_KEYS,
    RESCUE_ROBOT_DTYPE,
    RescueRates,
    RescueState,
    is_lost,
)
from adaptive_robot.domains.rescue.team import RescueTeam
from adaptive_robot.domains.rescue.team_heuristic import TeamHeuristic
from adaptive_robot.domains.rescue.trials import count_action_trials, count_fire_trials
from adaptive_robot.domains.rescue.visualization import create_victim_props
from adaptive_robot.robot.profile import Profile

_PREDICATES = {
    "at_ambulance": Predicate(AT_AMBULANCE, "victim"),
    "in_fire": Predicate(IN_FIRE, "victim"),
    "carried": Predicate(CARRIED, "victim"),
    "lost": Predicate(LOST, "victim"),
    "at": Predicate(AT, "place"),
    "burning": Predicate(BURNING, "place"),
    "fire_adjacent": Predicate(FIRE_ADJACENT),
    "carrying": Predicate(CARRYING),
    "collision": Predicate(COLLISION),
    "waiting": Predicate(WAITING, about_action=True),
    "loading": Predicate(LOADING, about_action=True),
    "dropping": Predicate(DROPPING, about_action=True),
    "moving": Predicate(MOVING, about_action=True),
    "extinguishing": Predicate(EXTINGUISHING, about_action=True),
}
_ACTION_NAMES = {LOAD: "load", DROP: "drop"}


class RescueDomain(VictimMetrics, GraphDomain):
    """One rescue on one map.

    Args:
        scenario: A scenario that a ``RescueStaticData`` has fully specified.
        profile: The robot, which determines the duration of moves.
    """

    rules: RescueRules
    senses: RescueSensorModel | None = None
    team: RescueTeam | None = None
    robot_dtype = RESCUE_ROBOT_DTYPE
    robot_keys = RESCUE_ROBOT_KEYS
    detection_kinds = ("fires", "victims")
    event_keys = (*EVENT_KEYS, *GraphDomain.event_keys)

    def __init__(self, scenario: Document, profile: Profile) -> None:
        super().__init__(scenario, profile)
        world, graph = scenario["world"], self.graph
        ranges = parse_sensing_ranges(world.get("sensing"))
        victims = world["victims"]
        if isinstance(victims, int):
            victims = [None] * victims
        self.rules = create_rescue_rules(scenario, graph, self.graph_rules)
        self.navigation = RescueNavigation(self.rules)
        self._has_doors = bool(world["narrow"])
        self._is_hidden = np.array([key in ranges for key in CHANNEL_KEYS])
        self._event_handler = RescueEventHandler(graph, self.rules.is_ambulance)
        self._serializer = RescueSerializer(graph, self.graph_serializer, has_sensing=bool(ranges))
        self._heuristics = HeuristicCache(
            self.rules, self._is_hidden, len(victims), self.typical_steps
        )
        self.start = self.restore(
            describe_initial_state(scenario) | {"victims": victims, "fires": world["fires"]}
        )
        self.vocabulary = Vocabulary(
            predicates=_PREDICATES,
            collections={
                "victims": ("victim", range(len(victims))),
                "nodes": ("place", range(len(graph.names))),
                "ambulances": (
                    "place",
                    [graph.get_node_index(name) for name in world["ambulances"]],
                ),
            },
            constants={"place": graph.node_indices},
        )
        if ranges:
            self.senses = create_sensor_model(graph, self.rules, ranges, self.start)
        if self.agents > 1:
            self.team = RescueTeam(scenario, graph, profile, self.rules)

    def action_name(self, action: int) -> str:
        """Return a name such as ``load``, ``move to hall`` or ``extinguish lab``."""
        if get_action_type(action) == EXTINGUISH:
            return f"extinguish {self.labels[get_operand(action)]}"
        return _ACTION_NAMES.get(get_action_type(action)) or super().action_name(action)

    def guide(
        self, state: RescueState, subgoals: frozenset[Literal]
    ) -> RescueHeuristic | TeamHeuristic:
        """Return the heuristic policy that works toward ``subgoals`` from ``state``."""
        heuristic = self._heuristics.get_heuristic(state, subgoals)
        return TeamHeuristic(heuristic) if self.team else heuristic

    def is_out_of_reach(self, state: RescueState, literal: Literal) -> bool:
        """Return whether ``literal`` is false for good: by the map, or for a lost victim."""
        predicate, argument, value = literal
        if predicate <= LOST and is_lost(state.victims[argument]):
            return self.rules.holds(state, 0, WAIT, predicate, argument) != value
        return value and (
            (predicate == COLLISION and not self._has_doors)
            or (predicate == LOST and not self.rules.endurance)
        )

    def may_change(self, predicate: int) -> BoolArray:
        """Return which actions can change ``predicate``. Only ``DROP`` changes ``AT_AMBULANCE``."""
        if predicate != AT_AMBULANCE:
            return super().may_change(predicate)
        is_drop: BoolArray = np.arange(self.action_limit) == DROP
        return is_drop

    def disable_action_failures(self, rates: RescueRates) -> RescueRates:
        """Return ``rates`` with a ``failure`` of 0."""
        return rates._replace(failure=0.0)

    def describe(self, state: RescueState) -> Document:
        """Return ``state`` as JSON data."""
        return self._serializer.serialize_state(state)

    def restore(self, description: Document) -> RescueState:
        """Return the state that ``describe`` turned into ``description``."""
        return self._serializer.parse_state(description)

    def ignorance(self) -> RescueState:
        """Return the belief before any observation: the robots' starts, and all victims missing."""
        start = self.describe(self.start)
        return self.restore({"robots": start["robots"], "victims": [None] * len(start["victims"])})

    def forget(self, belief: RescueState) -> None:
        """Mark the nodes that are not visible as unobserved in ``belief``, to be searched again."""
        assert self.senses
        discard_old_observations(self.senses, belief, self.graph.to_edge_array())

    def unseen(self, belief: RescueState) -> list[Point]:
        """Return the positions of the nodes that some limited channel has not yet observed."""
        is_unobserved = (belief.last_observed[self._is_hidden] == NEVER).any(axis=0)
        return [self.graph.points[node] for node in np.flatnonzero(is_unobserved)]

    def disturb(self, state: RescueState, event: Document, key: int) -> None:
        """Apply ``event`` to the robots, edges, victims and fires of ``state``.

        Raises:
            InputError: ``event`` is not valid for this map or this state.
        """
        super().disturb(state, event, key)
        self._event_handler.apply_event(state, event, key)

    def words_for(self, event: Document) -> list[str]:
        """Return a log phrase for each effect of ``event``."""
        return [*format_event(event), *super().words_for(event)]

    def detection(self, kind: str, points: Sequence[Point]) -> Document:
        """Return the event that puts all ``fires`` or all ``victims`` nearest to ``points``."""
        return self._event_handler.create_detection_event(kind, points)

    def compare(
        self, expected: RescueState, seen: RescueState, rates: RescueRates
    ) -> list[Finding]:
        """Return the differences between the observed state ``seen`` and ``expected``."""
        return list(compare_states(self.rules, self.graph, self.labels, expected, seen, rates))

    def trials(
        self, before: RescueState, agent: int, action: int, failed: bool, after: RescueState
    ) -> dict[str, Trials]:
        """Return, by rate, the trials in the step in which ``agent`` took ``action``."""
        is_uncertain = self.team.find_fires_near_teammates(before, agent) if self.team else None
        applied_action = NO_ACTION if failed else action
        fire_trials = count_fire_trials(self.rules, before, applied_action, after, is_uncertain)
        return fire_trials | count_action_trials(self.rules, before, agent, action, failed, after)

    def tally(self, state: RescueState) -> dict[str, int]:
        """Return the counts of victims and fires, and of losses and collisions where possible."""
        metrics = {
            "victims": len(state.victims),
            "rescued": int(state.victim_counts @ self.rules.is_ambulance),
            "in_fire": int(state.victim_counts @ state.burning),
            "fires": int(np.count_nonzero(state.burning)),
        }
        if self.rules.endurance:
            metrics["lost"] = int(np.count_nonzero(is_lost(state.victims)))
        if self._has_doors:
            metrics["collisions"] = int(state.robots["collision_count"].sum())
        return metrics

    def shares(self, tally: Mapping[str, int]) -> dict[str, float]:
        """Return the counts of ``tally`` as fractions of the victims or of the nodes."""
        victim_count = max(tally["victims"], 1)
        fractions = {
            "victims_at_ambulance": tally["rescued"] / victim_count,
            "victims_in_fire": tally["in_fire"] / victim_count,
            "positions_on_fire": tally["fires"] / len(self.labels),
        }
        if "lost" in tally:
            fractions["victims_lost"] = tally["lost"] / victim_count
        return fractions

    def props(self, state: RescueState) -> dict[str, Prop]:
        """Return the ambulances, fires, doors, barriers and victims of ``state``, by name."""
        return {
            **self.create_node_props("ambulance", self.rules.is_ambulance),
            **self.create_node_props("fire", state.burning),
            **self.create_edge_props("door", self.rules.is_narrow),
            **super().props(state),
            **create_victim_props(self.graph, state.victims),
        }

    def get_event_controls(self) -> list[EventControl]:
        """Return controls that ignite a node, block an edge, and drop the victims."""
        labels, points = self.labels, self.graph.points
        flammable_nodes = [
            EventTarget(labels[node], [points[node]], {"fires": [labels[node]]})
            for node in np.flatnonzero(~self.rules.is_ambulance).tolist()
        ]
        return [
            EventControl("ignite", "Ignite", target_label="Node", targets=flammable_nodes),
            *super().get_event_controls(),
            EventControl("drop", "Drop the victims", {"drop_victims": True}),
        ]
