"""The observation model of a rescue, and the sampling of states from a belief."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from adaptive_robot.compilation import compilable, out_of_line
from adaptive_robot.compilation.primitives import copy_arrays
from adaptive_robot.core.rng import derive, to_random_index, uniform
from adaptive_robot.core.state import BoolArray, Document, IntArray
from adaptive_robot.domains.graph.actions import append_if
from adaptive_robot.domains.graph.observation import (
    NEVER,
    EdgeSensor,
    compute_edge_observation_numbers,
    create_edge_sensor,
    find_nodes_in_range,
)
from adaptive_robot.domains.rescue.fire import set_fire
from adaptive_robot.domains.rescue.rules import RescueRules
from adaptive_robot.domains.rescue.state import (
    CHANNEL_KEYS,
    EDGE_CHANNEL,
    FIRE_CHANNEL,
    MISSING,
    VICTIM_CHANNEL,
    RescueRates,
    RescueState,
    decode_lost,
    is_carried,
    is_lost,
    set_victim_location,
)
from adaptive_robot.errors import InputError
from adaptive_robot.maps.graph import RouteGraph

_MAX_VISIBLE_PAIRS = 1_000_000  # Of a viewpoint and a visible node, summed over the channels.


@compilable
class RescueSensorModel(NamedTuple):
    """Senses the nodes within a range. In mid-edge, a robot senses from the node that it left.

    Attributes:
        is_hidden: Whether each channel has a limited range. Any other is fully observable.
        first_visible: The nodes visible from node ``n`` are the entries of ``visible_nodes`` from
            ``first_visible[channel, n]`` up to ``first_visible[channel, n + 1]``.
        visible_nodes: The concatenated lists of visible nodes.
        edge_sensor: The model of blocked edges.
        burning_fraction: The fraction of the flammable nodes that burn at the start.
        unsearched_nodes: Scratch space.
    """

    is_hidden: BoolArray
    first_visible: IntArray
    visible_nodes: NDArray[np.int32]
    edge_sensor: EdgeSensor
    burning_fraction: float
    unsearched_nodes: IntArray

    def observe(
        self, rules: RescueRules, truth: RescueState, belief: RescueState, agent: int
    ) -> None:
        """Copy what ``agent`` observes from ``truth`` to ``belief``. Robots are always visible."""
        for other in range(len(truth.robots)):
            assignment = belief.robots[other]["assignment"]
            belief.robots[other] = truth.robots[other]
            belief.robots[other]["assignment"] = assignment
        belief.observation_count[0] += 1
        source, offsets = truth.robots[agent]["node"], self.first_visible
        for channel in range(len(self.is_hidden)):
            for index in range(offsets[channel, source], offsets[channel, source + 1]):
                node = self.visible_nodes[index]
                belief.last_observed[channel, node] = belief.observation_count[0]
                if channel == FIRE_CHANNEL:
                    set_fire(belief, node, truth.burning[node])
                elif channel == EDGE_CHANNEL:
                    self.edge_sensor.observe_edges(rules.graph, truth, belief, node)
        if not self.is_hidden[FIRE_CHANNEL]:
            copy_arrays(truth.burning, belief.burning)
            copy_arrays(truth.fire_bits, belief.fire_bits)
        if not self.is_hidden[EDGE_CHANNEL]:
            copy_arrays(truth.blocked, belief.blocked)
        self.observe_victims(truth, belief)

    def observe_victims(self, truth: RescueState, belief: RescueState) -> None:
        """Update each visible victim, and mark one who has left a visible node as missing."""
        for victim in range(len(truth.victims)):
            actual, believed = truth.victims[victim], belief.victims[victim]
            if actual != believed or truth.exposure[victim] != belief.exposure[victim]:
                if self.is_location_visible(belief, actual):
                    set_victim_location(belief, victim, actual)
                    belief.exposure[victim] = truth.exposure[victim]
                elif self.is_location_visible(belief, believed):
                    set_victim_location(belief, victim, MISSING)

    def is_location_visible(self, belief: RescueState, location: int) -> bool:
        """Return whether the latest observation covers a victim at ``location``."""
        if is_carried(location) or not self.is_hidden[VICTIM_CHANNEL]:
            return True
        node = decode_lost(location) if is_lost(location) else location
        latest = belief.observation_count[0]
        return bool(node != MISSING and belief.last_observed[VICTIM_CHANNEL, node] == latest)

    def imagine(self, rules: RescueRules, world: RescueState, rates: RescueRates, key: int) -> None:
        """Turn ``world``, a copy of a belief, into a state sampled with the RNG ``key``."""
        if self.is_hidden[VICTIM_CHANNEL]:
            self.sample_victims(rules, world, derive(key, VICTIM_CHANNEL))
        if self.is_hidden[FIRE_CHANNEL]:
            self.sample_fires(rules, world, rates, derive(key, FIRE_CHANNEL))
        if self.is_hidden[EDGE_CHANNEL] and self.edge_sensor.blocked_fraction > 0:
            last_observed, edge_key = world.last_observed[EDGE_CHANNEL], derive(key, EDGE_CHANNEL)
            self.edge_sensor.sample_edges(rules.graph, world, last_observed, edge_key)

    def sample_victims(self, rules: RescueRules, state: RescueState, key: int) -> None:
        """Place each missing victim at a uniformly random node that has not been searched."""
        count = 0
        for node in range(len(state.burning)):
            is_unsearched = state.last_observed[VICTIM_CHANNEL, node] == NEVER
            is_candidate = is_unsearched & _can_have_victim(rules, node)
            count = append_if(self.unsearched_nodes, count, node, is_candidate)
        for victim in range(len(state.victims) if count else 0):
            if state.victims[victim] == MISSING:
                index = to_random_index(derive(key, victim), count)
                set_victim_location(state, victim, self.unsearched_nodes[index])

    @out_of_line
    def sample_fires(
        self, rules: RescueRules, state: RescueState, rates: RescueRates, key: int
    ) -> None:
        """Sample the fire at each node that is not visible.

        A node is a two-state Markov chain whose neighbours burn with ``burning_fraction``, so its
        last observation decays toward the stationary probability.
        """
        offsets = rules.fires.first_neighbour
        for node in range(len(state.burning)):
            last_observed = state.last_observed[FIRE_CHANNEL, node]
            if last_observed == state.observation_count[0] or rules.is_ambulance[node]:
                continue
            burning_neighbours = self.burning_fraction * (offsets[node + 1] - offsets[node])
            ignite = min(rates.ignite + rates.spread * burning_neighbours, 1.0)
            is_unknown = last_observed == NEVER
            probability = self.burning_fraction if is_unknown else 1.0 * state.burning[node]
            mixing_rate = ignite + rates.cease
            if mixing_rate > 0:
                stationary = ignite / mixing_rate
                age = int(state.observation_count[0] - max(last_observed, 1))
                probability = stationary + (probability - stationary) * (1 - mixing_rate) ** age
            set_fire(state, node, uniform(key, node) < probability)


@compilable
def _can_have_victim(rules: RescueRules, node: int) -> bool:
    """Return whether ``node`` has an outgoing edge and no ambulance."""
    has_edge = rules.graph.first_edge[node] < rules.graph.first_edge[node + 1]
    return bool(has_edge & (not rules.is_ambulance[node]))


def parse_sensing_ranges(sensing: int | Document | None) -> Mapping[str, int]:
    """Return the range in edges of each limited channel, from the value of ``world.sensing``."""
    if isinstance(sensing, int):
        # The legal actions depend on the adjacent fires, so those must be visible.
        return dict.fromkeys(CHANNEL_KEYS, sensing) | {"fires": max(sensing, 1)}
    return sensing or {}


def create_sensor_model(
    graph: RouteGraph, rules: RescueRules, ranges: Mapping[str, int], start: RescueState
) -> RescueSensorModel:
    """Return the sensor model for ``ranges``. Its priors are the fractions in the state ``start``.

    Raises:
        InputError: ``ranges`` makes the table of visible nodes too large.
    """
    node_count, fires = len(graph.names), rules.fires
    adjacency_lists = np.split(fires.neighbours[:-1], fires.first_neighbour[1:-1])
    neighbours = [set(row.tolist()) for row in adjacency_lists]
    first_visible = np.zeros((len(CHANNEL_KEYS), node_count + 1), np.int64)
    visible_nodes: list[int] = []
    for channel, key in enumerate(CHANNEL_KEYS):
        for node in range(node_count + 1):
            first_visible[channel, node] = len(visible_nodes)
            if key in ranges and node < node_count:
                visible_nodes += find_nodes_in_range(neighbours, node, ranges[key])
            if len(visible_nodes) > _MAX_VISIBLE_PAIRS:
                raise InputError(
                    f"a range of {ranges[key]} on {node_count:,} nodes exceeds the maximum of "
                    f"{_MAX_VISIBLE_PAIRS:,} visible pairs of nodes; lower it, or omit it",
                    key=("world", "sensing"),
                )
    flammable_count = int((~rules.is_ambulance).sum())
    return RescueSensorModel(
        is_hidden=np.array([key in ranges for key in CHANNEL_KEYS]),
        first_visible=first_visible,
        visible_nodes=np.array(visible_nodes, np.int32),
        edge_sensor=create_edge_sensor(graph, start.blocked),
        burning_fraction=float(start.burning.sum() / max(flammable_count, 1)),
        unsearched_nodes=np.empty(node_count + 1, np.int64),
    )


def merge_observations(rules: RescueRules, belief: RescueState, other: RescueState) -> None:
    """Copy into ``belief`` each node that a teammate's belief ``other`` observed more recently.

    All robots of a team number their observations identically.
    """
    local_times = belief.last_observed
    other_times = other.last_observed.clip(max=belief.observation_count[0])
    is_newer = other_times > local_times
    for node in np.flatnonzero(is_newer[FIRE_CHANNEL]).tolist():
        set_fire(belief, node, other.burning[node])

    local_edge_times = compute_edge_observation_numbers(rules.graph, local_times[EDGE_CHANNEL])
    other_edge_times = compute_edge_observation_numbers(rules.graph, other_times[EDGE_CHANNEL])
    is_edge_newer = other_edge_times > local_edge_times
    belief.blocked[is_edge_newer] = other.blocked[is_edge_newer]

    def get_time(times: NDArray[np.int32], location: int) -> int:
        node = decode_lost(location) if is_lost(location) else location
        return int(times[VICTIM_CHANNEL, node]) if node >= 0 else NEVER

    for victim, (believed, reported) in enumerate(zip(belief.victims, other.victims, strict=True)):
        is_outdated = get_time(other_times, believed) > get_time(local_times, believed)
        local_time = max(get_time(local_times, believed), get_time(local_times, reported))
        if is_outdated or get_time(other_times, reported) > local_time:
            set_victim_location(belief, victim, reported)
            belief.exposure[victim] = other.exposure[victim]
    belief.last_observed[is_newer] = other_times[is_newer]


def discard_old_observations(
    sensors: RescueSensorModel, belief: RescueState, edges: IntArray
) -> None:
    """Mark the nodes that are not visible as unobserved, and assume that their edges are open.

    ``edges`` holds the ends of each edge, with shape ``[edges, 2]``.
    """
    belief.last_observed[belief.last_observed < belief.observation_count[0]] = NEVER
    if sensors.is_hidden[EDGE_CHANNEL]:
        belief.blocked[(belief.last_observed[EDGE_CHANNEL, edges] == NEVER).all(axis=1)] = False
