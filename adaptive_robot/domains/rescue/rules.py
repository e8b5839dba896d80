"""The rules of search and rescue. The planner's simulations and the world call the same step."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from adaptive_robot.compilation import compilable
from adaptive_robot.core.rng import derive_fast, to_random_index, uniform
from adaptive_robot.core.rules import NO_ACTION
from adaptive_robot.core.state import BoolArray, Document, IntArray
from adaptive_robot.domains.graph.actions import (
    MOVE,
    TURN_BACK,
    WAIT,
    append_if,
    encode_action,
    get_action_type,
    get_operand,
)
from adaptive_robot.domains.graph.rules import (
    GraphRules,
    get_ongoing_movement,
    is_action_start,
    list_mid_edge_actions,
)
from adaptive_robot.domains.graph.state import NO_EDGE, Robot
from adaptive_robot.domains.rescue.fire import FireModel, create_fire_model, set_fire
from adaptive_robot.domains.rescue.state import (
    RescueRates,
    RescueState,
    encode_carrier,
    encode_lost,
    is_carried,
    is_lost,
    set_victim_location,
    transfer_victim,
)
from adaptive_robot.maps.graph import RouteGraph

# The action types besides those of the graph. The operand of EXTINGUISH is a node.
LOAD, DROP, EXTINGUISH = 1, 2, 5

# The predicates: on a victim, on a node or the robot, and on the action.
AT_AMBULANCE, IN_FIRE, CARRIED, LOST = range(4)
AT, BURNING, FIRE_ADJACENT, CARRYING, COLLISION = range(4, 9)
WAITING, LOADING, DROPPING, MOVING, EXTINGUISHING = range(9, 14)

_COLLISION_LABEL = 1 << 16  # The RNG label of a collision is this plus the agent's index.


@compilable
class RescueRules(NamedTuple):
    """Combines movement and fires with the robots' actions on victims.

    Attributes:
        graph: The edges and their durations.
        fires: The fire dynamics, and the neighbours of each node.
        neighbour_edge: For each entry of ``fires.neighbours``, the edge to it or ``NO_EDGE``.
        is_narrow: Whether each edge has a narrow door. It has one padding entry.
        is_ambulance: Whether each node has an ambulance.
        capacity: The number of victims that each robot can carry.
        has_extinguisher: Whether each robot can extinguish fires.
        endurance: The number of steps in fire after which a victim is lost, or 0 for no limit.
    """

    graph: GraphRules
    fires: FireModel
    neighbour_edge: IntArray
    is_narrow: BoolArray
    is_ambulance: BoolArray
    capacity: IntArray
    has_extinguisher: BoolArray
    endurance: int

    def legal_actions(self, state: RescueState, agent: int, actions: IntArray) -> int:
        """Write the legal actions of ``agent`` into ``actions``, and return their count."""
        count = self.list_local_actions(state, agent, actions)
        start, stop = self.get_neighbour_range(state.robots[agent])
        for index in range(start, stop):
            action = self.get_neighbour_action(state, agent, index)
            count = append_if(actions, count, action, action != NO_ACTION)
        return count

    def random_action(self, state: RescueState, agent: int, actions: IntArray, key: int) -> int:
        """Return a uniformly random legal action, by rejection sampling with the RNG ``key``.

        ``actions`` is scratch space.
        """
        count = self.list_local_actions(state, agent, actions)
        start, stop = self.get_neighbour_range(state.robots[agent])
        while True:
            index = to_random_index(key, count + stop - start)
            if index < count:
                return int(actions[index])
            action = self.get_neighbour_action(state, agent, start + index - count)
            if action != NO_ACTION:
                return action
            key = derive_fast(key, 0)

    def list_local_actions(self, state: RescueState, agent: int, actions: IntArray) -> int:
        """Write the legal actions that do not depend on a neighbour, and return their count."""
        robot = state.robots[agent]
        if robot["absence"]:
            return append_if(actions, 0, WAIT, True)
        if robot["edge"] != NO_EDGE:
            return list_mid_edge_actions(self, state, robot, actions)
        count = append_if(actions, 0, WAIT, True)
        count = append_if(actions, count, LOAD, self.can_load(state, agent))
        count = append_if(actions, count, DROP, robot["load"] > 0)
        can_extinguish = state.burning[robot["node"]] & self.has_extinguisher[agent]
        return append_if(actions, count, encode_action(EXTINGUISH, robot["node"]), can_extinguish)

    def get_neighbour_range(self, robot: Robot) -> tuple[int, int]:
        """Return the range of ``fires.neighbours`` for ``robot``: empty if absent or on an edge."""
        offsets, node = self.fires.first_neighbour, robot["node"]
        can_act = (robot["edge"] == NO_EDGE) & (not robot["absence"])
        return offsets[node], offsets[node + can_act]

    def get_neighbour_action(self, state: RescueState, agent: int, index: int) -> int:
        """Return the action on ``fires.neighbours[index]``, or ``NO_ACTION`` if none is legal.

        A burning neighbour can only be extinguished, and any other can only be moved to.
        """
        neighbour, edge = self.fires.neighbours[index], self.neighbour_edge[index]
        is_passable = (edge != NO_EDGE) & (not state.blocked[max(edge, 0)])
        move = encode_action(MOVE, edge) if is_passable else NO_ACTION
        can_extinguish = self.has_extinguisher[agent]
        extinguish = encode_action(EXTINGUISH, neighbour) if can_extinguish else NO_ACTION
        return extinguish if state.burning[neighbour] else move

    def ongoing_action(self, state: RescueState, agent: int) -> int:
        """Return the movement that ``agent`` continues, or ``NO_ACTION`` if it must decide."""
        return get_ongoing_movement(self, state, agent)

    def step(self, state: RescueState, actions: IntArray, rates: RescueRates, key: int) -> int:
        """Apply each agent's action, then the damage to victims, then the fire dynamics.

        Returns:
            A bit mask of the agents whose action failed.
        """
        failure_mask = 0
        for agent in range(len(actions)):
            robot, action = state.robots[agent], actions[agent]
            robot["has_collided"] = False
            if action in (NO_ACTION, WAIT):
                continue
            if is_action_start(robot, action):
                has_failed = uniform(key, agent) < rates.failure
                if not has_failed and self.is_narrow_move(action):
                    has_failed = uniform(key, _COLLISION_LABEL + agent) < rates.collision
                    robot["has_collided"] = has_failed
                    robot["collision_count"] += has_failed
                if has_failed:
                    failure_mask |= 1 << agent
                    continue
                self.start_action(state, agent, action)
            if robot["edge"] != NO_EDGE:
                self.graph.advance_robot(robot)
        if self.endurance:
            _update_exposure(state, self.endurance)
        self.fires.update_fires(state, rates, key)
        return failure_mask

    def holds(
        self, state: RescueState, agent: int, action: int, predicate: int, argument: int
    ) -> bool:
        """Return whether ``predicate`` holds for ``argument`` while ``agent`` takes ``action``.

        A lost victim is permanently ``IN_FIRE``. In mid-edge, ``AT`` and ``FIRE_ADJACENT`` are
        false.
        """
        if predicate <= LOST:
            location = state.victims[argument]
            if predicate == AT_AMBULANCE:
                return bool((location >= 0) & self.is_ambulance[max(location, 0)])
            if predicate == IN_FIRE:
                return bool((location >= 0) & state.burning[max(location, 0)] | is_lost(location))
            return bool(is_carried(location) if predicate == CARRIED else is_lost(location))
        if predicate == BURNING:
            return bool(state.burning[argument])
        if predicate >= WAITING:
            return _evaluate_action_predicate(action, predicate)
        robot = state.robots[agent]
        node = robot["node"]
        if predicate == CARRYING:
            return bool(robot["load"] > 0)
        if predicate == COLLISION:
            return bool(robot["has_collided"])
        if robot["edge"] != NO_EDGE:
            return False
        if predicate == AT:
            return bool(node == argument)
        return bool(state.burning[node] or self.fires.count_burning_neighbours(state, node) > 0)

    def is_edge_open(self, state: RescueState, edge: int) -> bool:
        """Return whether ``edge`` is not blocked and its end node is not burning."""
        return not (state.blocked[edge] | state.burning[self.graph.edge_end[edge]])

    def can_load(self, state: RescueState, agent: int) -> bool:
        """Return whether ``agent`` has spare capacity and an unrescued victim at its node."""
        robot = state.robots[agent]
        has_victim = (state.victim_counts[robot["node"]] > 0) & (
            not self.is_ambulance[robot["node"]]
        )
        return bool(has_victim & (robot["load"] < self.capacity[agent]))

    def is_narrow_move(self, action: int) -> bool:
        """Return whether ``action`` is a move through a narrow door."""
        is_move = get_action_type(action) == MOVE
        return bool(is_move & self.is_narrow[get_operand(action) * is_move])

    def start_action(self, state: RescueState, agent: int, action: int) -> None:
        """Start a movement, or apply any other ``action`` at once."""
        robot, action_type = state.robots[agent], get_action_type(action)
        if self.graph.start_movement(robot, action):
            return
        if action_type == EXTINGUISH:
            set_fire(state, get_operand(action), False)
        elif action_type == LOAD:
            transfer_victim(state, agent, robot["node"], encode_carrier(agent))
        else:
            transfer_victim(state, agent, encode_carrier(agent), robot["node"])


@compilable
def _update_exposure(state: RescueState, endurance: int) -> None:
    """Count a step for each victim in fire, who is lost at ``endurance``. It never decreases."""
    for victim in range(len(state.victims)):
        location = state.victims[victim]
        if (location >= 0) & state.burning[max(location, 0)]:
            state.exposure[victim] += 1
            if state.exposure[victim] >= endurance:
                set_victim_location(state, victim, encode_lost(location))


@compilable
def _evaluate_action_predicate(action: int, predicate: int) -> bool:
    action_type = get_action_type(action)
    if predicate == MOVING:
        return action_type in (MOVE, TURN_BACK)
    if predicate == WAITING:
        return action_type == WAIT or action == NO_ACTION
    expected_type = LOAD if predicate == LOADING else DROP if predicate == DROPPING else EXTINGUISH
    return action_type == expected_type


def create_rescue_rules(
    scenario: Document, graph: RouteGraph, graph_rules: GraphRules
) -> RescueRules:
    """Return the rules of the fully specified ``scenario``, whose map is ``graph``."""
    world, robots, edges = scenario["world"], scenario["robots"], graph.to_edge_array()
    neighbour_pairs = np.unique(np.r_[edges, edges[:, ::-1]], axis=0)
    neighbour_edge = [graph.edge_indices.get((a, b), NO_EDGE) for a, b in neighbour_pairs.tolist()]
    narrow_edges = [edge for ends in world["narrow"] for edge in graph.get_edges_between(*ends)]
    ambulances = [graph.get_node_index(name) for name in world["ambulances"]]
    is_ambulance = np.isin(np.arange(len(graph.names)), ambulances)
    capacities = [robot["capacity"] if "carry" in robot["abilities"] else 0 for robot in robots]
    return RescueRules(
        graph=graph_rules,
        fires=create_fire_model(neighbour_pairs, ~is_ambulance),
        neighbour_edge=np.array(neighbour_edge, np.int64),
        is_narrow=np.bincount(narrow_edges, minlength=len(edges) + 1) > 0,
        is_ambulance=is_ambulance,
        capacity=np.array(capacities, np.int64),
        has_extinguisher=np.array(["extinguish" in robot["abilities"] for robot in robots]),
        endurance=world.get("endurance") or 0,
    )
