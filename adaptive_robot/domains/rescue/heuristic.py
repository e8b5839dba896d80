"""The heuristic policy for one robot: do a subtask within reach, or drive to the nearest one.

If fire can kill, the victims who are in a fire take priority over all other subtasks.
"""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np

from adaptive_robot.compilation import compilable, out_of_line
from adaptive_robot.core.rules import NO_ACTION, NO_TRIP
from adaptive_robot.core.state import BoolArray, IntArray
from adaptive_robot.core.vocabulary import Literal
from adaptive_robot.domains.graph.actions import (
    MOVE,
    TURN_BACK,
    WAIT,
    append_if,
    encode_action,
    get_action_type,
    get_operand,
)
from adaptive_robot.domains.graph.observation import NEVER
from adaptive_robot.domains.graph.routes import (
    CLEARING_COST,
    INFINITE_COST,
    STEP_COST,
    RouteTable,
    create_route_table,
)
from adaptive_robot.domains.graph.state import NO_EDGE
from adaptive_robot.domains.rescue.navigation import FIRE_WAIT_STEPS
from adaptive_robot.domains.rescue.rules import DROP, EXTINGUISH, LOAD, RescueRules
from adaptive_robot.domains.rescue.state import (
    EDGE_CHANNEL,
    FIRE_CHANNEL,
    MISSING,
    VICTIM_CHANNEL,
    RescueState,
)
from adaptive_robot.domains.rescue.subtasks import Subtasks, derive_subtasks

# The moves that are subtracted from a route to a victim in fire. Extinguishing from the adjacent
# node saves one, and it pays to try for a victim who may be slightly too far away.
_SLACK_MOVES = 2
_FIRE_WAIT_COST = FIRE_WAIT_STEPS * STEP_COST
_CACHE_SIZE = 4


@compilable
class RescueHeuristic(NamedTuple):
    """A greedy policy for a set of subtasks.

    A macro-action is encoded like an action on a node: ``MOVE`` to do all the subtasks of that
    node, or ``EXTINGUISH`` to extinguish it only.

    Attributes:
        subtasks: The work to do.
        routes: The shortest routes, in which burning nodes count as obstructed.
        has_hidden_edges: Whether an edge that is open in ``routes`` may turn out to be blocked.
        ambulances: The nodes that have an ambulance.
        typical_steps: The duration of a typical move.
        targets: Scratch space for the nodes that have a subtask.
    """

    subtasks: Subtasks
    routes: RouteTable
    has_hidden_edges: bool
    ambulances: IntArray
    typical_steps: int
    targets: IntArray

    def suggest(self, rules: RescueRules, state: RescueState, agent: int) -> int:
        """Return a legal action of ``agent`` that advances the nearest subtask."""
        return self.pursue(rules, state, agent, NO_TRIP)

    @out_of_line
    def trips(self, rules: RescueRules, state: RescueState, agent: int, trips: IntArray) -> int:
        """Write the useful macro-actions into ``trips``, nearest first; return their count."""
        source = state.robots[agent]["node"]
        target_count = self.list_targets(rules, state, agent, True)
        count, previous = 0, (-1, -1)
        while count < len(trips) - 1:
            nearest = INFINITE_COST, -1
            for index in range(target_count):
                target = self.targets[index]
                candidate = self.routes.estimate_cost(state.burning, source, target), target
                if previous < candidate < nearest:
                    nearest = candidate
            if nearest[0] == INFINITE_COST:
                break
            previous, node = nearest, nearest[1]
            count = append_if(trips, count, encode_action(MOVE, node), True)
            must_extinguish = self.must_extinguish(rules, state, agent, node)
            count = append_if(trips, count, encode_action(EXTINGUISH, node), must_extinguish)
        return count

    def pursue(self, rules: RescueRules, state: RescueState, agent: int, trip: int) -> int:
        """Return the next action of the macro-action ``trip``, or ``NO_ACTION`` once it ends.

        The robot does not load victims at the nodes that it passes, unless ``trip`` is ``NO_TRIP``.
        """
        node = state.robots[agent]["node"]
        if state.robots[agent]["edge"] != NO_EDGE:
            return self.choose_mid_edge_action(rules, state, agent)
        if trip != NO_TRIP and self.is_finished(rules, state, agent, trip):
            return NO_ACTION
        may_load = trip == NO_TRIP or trip == encode_action(MOVE, node)
        action = self.choose_local_action(rules, state, agent, may_load)
        if action != NO_ACTION:
            return action
        return self.choose_travel_action(rules, state, agent, trip)

    def choose_mid_edge_action(self, rules: RescueRules, state: RescueState, agent: int) -> int:
        """Return the ongoing action of ``agent``, or ``TURN_BACK`` if its edge has closed."""
        action = rules.ongoing_action(state, agent)
        return TURN_BACK if action == NO_ACTION else action

    def choose_travel_action(
        self, rules: RescueRules, state: RescueState, agent: int, macro_action: int
    ) -> int:
        """Return the move along the next edge, or the action that deals with a fire at its end."""
        edge = self.choose_edge(rules, state, agent, macro_action)
        if edge == NO_EDGE:
            return WAIT if macro_action == NO_TRIP else NO_ACTION
        end = rules.graph.edge_end[edge]
        fire_action = encode_action(EXTINGUISH, end) if rules.has_extinguisher[agent] else WAIT
        return fire_action if state.burning[end] else encode_action(MOVE, edge)

    def is_finished(
        self, rules: RescueRules, state: RescueState, agent: int, macro_action: int
    ) -> bool:
        """Return whether ``agent`` has nothing left to do at the node of ``macro_action``."""
        node, robot = get_operand(macro_action), state.robots[agent]
        if self.must_extinguish(rules, state, agent, node):
            return False
        if get_action_type(macro_action) == EXTINGUISH:
            return True
        if rules.is_ambulance[node]:
            return bool(robot["load"] == 0)
        has_capacity = robot["load"] < rules.capacity[agent]
        if self.subtasks.search and state.last_observed[VICTIM_CHANNEL, node] == NEVER:
            return not (has_capacity or self.subtasks.protect)
        return not (has_capacity and state.victim_counts[node] > 0)

    def choose_local_action(
        self, rules: RescueRules, state: RescueState, agent: int, may_load: bool
    ) -> int:
        """Return a useful action that needs no driving, or ``NO_ACTION``."""
        subtasks, fires, node = self.subtasks, rules.fires, state.robots[agent]["node"]
        if subtasks.protect or subtasks.extinguish_adjacent or len(subtasks.extinguish_nodes) > 0:
            if self.must_extinguish(rules, state, agent, node):
                return encode_action(EXTINGUISH, node)
            for index in range(fires.first_neighbour[node], fires.first_neighbour[node + 1]):
                if self.must_extinguish(rules, state, agent, fires.neighbours[index]):
                    return encode_action(EXTINGUISH, fires.neighbours[index])
        should_drop = rules.is_ambulance[node] if subtasks.deliver else subtasks.unload
        if state.robots[agent]["load"] > 0 and should_drop:
            return DROP
        if may_load and self.should_collect(rules, node) and rules.can_load(state, agent):
            return LOAD
        return NO_ACTION

    def must_extinguish(
        self, rules: RescueRules, state: RescueState, agent: int, node: int
    ) -> bool:
        """Return whether ``node`` has a fire that ``agent`` should extinguish once in reach."""
        subtasks = self.subtasks
        has_victims = subtasks.protect and state.victim_counts[node] > 0
        is_possible = state.burning[node] & rules.has_extinguisher[agent]
        return bool(
            is_possible
            and (has_victims or subtasks.extinguish_adjacent or subtasks.must_not_burn[node])
        )

    def should_collect(self, rules: RescueRules, node: int) -> bool:
        """Return whether victims at ``node`` should be loaded."""
        return not rules.is_ambulance[node] if self.subtasks.deliver else self.subtasks.collect

    def choose_edge(
        self, rules: RescueRules, state: RescueState, agent: int, macro_action: int
    ) -> int:
        """Return the first edge toward ``macro_action`` or the nearest subtask, or ``NO_EDGE``."""
        subtasks, node = self.subtasks, state.robots[agent]["node"]
        if macro_action != NO_TRIP:
            self.targets[0], count = get_operand(macro_action), 1
        else:
            is_urgent = rules.endurance and subtasks.protect and rules.has_extinguisher[agent]
            count = self.list_endangered_victims(rules, state, node) if is_urgent else 0
            count = count or self.list_targets(rules, state, agent, not rules.endurance)
        edge = self.find_first_edge(rules, state, agent, self.targets, count)
        is_idle = edge == NO_EDGE and macro_action == NO_TRIP
        if is_idle and (len(subtasks.visit_nodes) or subtasks.must_avoid[node]):
            return self.choose_idle_edge(rules, state, agent)
        return edge

    @out_of_line
    def choose_idle_edge(self, rules: RescueRules, state: RescueState, agent: int) -> int:
        """Return an edge toward a node to visit, or else off a node to avoid, or ``NO_EDGE``."""
        visit_nodes, source = self.subtasks.visit_nodes, state.robots[agent]["node"]
        for node in visit_nodes:
            if node == source:
                return NO_EDGE
        edge = self.find_first_edge(rules, state, agent, visit_nodes, len(visit_nodes))
        if edge == NO_EDGE and self.subtasks.must_avoid[source]:
            return self.routes.find_shortest_exit(rules.graph, state, source)
        return edge

    def find_first_edge(
        self, rules: RescueRules, state: RescueState, agent: int, targets: IntArray, count: int
    ) -> int:
        """Return the first edge toward the nearest of ``targets[:count]``, or ``NO_EDGE``."""
        routes, graph, source = self.routes, rules.graph, state.robots[agent]["node"]
        if self.has_hidden_edges or not rules.has_extinguisher[agent]:
            penalty = CLEARING_COST if rules.has_extinguisher[agent] else _FIRE_WAIT_COST
            return routes.search_first_edge(
                graph, state, state.burning, penalty, source, targets, count
            )
        return routes.look_up_first_edge(graph, state.burning, source, targets, count)

    def list_endangered_victims(self, rules: RescueRules, state: RescueState, source: int) -> int:
        """Write the nodes of victims in fire into ``targets``, and return their count.

        A victim who cannot be reached from ``source`` in time is left out.
        """
        count = 0
        for victim in range(len(state.victims)):
            node = max(state.victims[victim], 0)
            steps = self.routes.steps_to[node, source] - _SLACK_MOVES * self.typical_steps
            is_in_fire = (state.victims[victim] >= 0) & state.burning[node]
            is_in_time = state.exposure[victim] + steps < rules.endurance
            count = append_if(self.targets, count, node, is_in_fire & is_in_time)
        return count

    def list_targets(
        self, rules: RescueRules, state: RescueState, agent: int, include_fires: bool
    ) -> int:
        """Write the nodes that have a subtask into ``targets``, and return their count.

        ``include_fires`` says whether a fire that victims are in counts as a subtask.
        """
        subtasks, load, count = self.subtasks, state.robots[agent]["load"], 0
        has_capacity = load < rules.capacity[agent]
        include_fires &= subtasks.protect & rules.has_extinguisher[agent]
        if has_capacity or include_fires:
            for location in state.victims:
                node = max(location, 0)
                can_collect = has_capacity & self.should_collect(rules, node)
                is_target = (location >= 0) & (can_collect | (include_fires & state.burning[node]))
                count = append_if(self.targets, count, node, is_target)
        if subtasks.deliver and load > 0:
            for node in self.ambulances:
                count = append_if(self.targets, count, node, True)
        for node in subtasks.extinguish_nodes:
            can_extinguish = state.burning[node] & rules.has_extinguisher[agent]
            count = append_if(self.targets, count, node, can_extinguish)
        if subtasks.search or subtasks.patrol:
            count = self.append_unobserved_nodes(rules, state, has_capacity, count)
        return count

    def append_unobserved_nodes(
        self, rules: RescueRules, state: RescueState, has_capacity: bool, count: int
    ) -> int:
        """Append the nodes worth observing to ``targets[:count]``, and return the new count."""
        subtasks, is_any_missing = self.subtasks, False
        for location in state.victims:
            is_any_missing |= location == MISSING
        is_searching = subtasks.search and is_any_missing and (has_capacity or subtasks.protect)
        for node in range(len(state.burning) if is_searching or subtasks.patrol else 0):
            needs_search = is_searching & (state.last_observed[VICTIM_CHANNEL, node] == NEVER)
            has_victims = subtasks.protect & (state.victim_counts[node] > 0)
            is_patrolled = subtasks.patrol & (subtasks.must_not_burn[node] | has_victims)
            needs_patrol = is_patrolled & (state.last_observed[FIRE_CHANNEL, node] == NEVER)
            is_target = (needs_search | needs_patrol) & (not rules.is_ambulance[node])
            count = append_if(self.targets, count, node, is_target)
        return count


class HeuristicCache:
    """Creates heuristics, and keeps the latest ones and their route tables.

    Args:
        rules: The rules of the domain.
        is_hidden: Whether each sensing channel has a limited range.
        victim_count: The number of victims.
        typical_steps: The duration of a typical move.
    """

    def __init__(
        self, rules: RescueRules, is_hidden: BoolArray, victim_count: int, typical_steps: float
    ) -> None:
        self._rules = rules
        self._is_hidden = is_hidden
        self._max_targets = victim_count + 3 * len(rules.is_ambulance)
        self._typical_steps = round(typical_steps)
        self._get_heuristic = functools.lru_cache(_CACHE_SIZE)(self._create_heuristic)
        self._get_route_table = functools.lru_cache(_CACHE_SIZE)(self._create_route_table)

    def get_heuristic(self, state: RescueState, subgoals: frozenset[Literal]) -> RescueHeuristic:
        """Return the heuristic for ``subgoals`` and the blocked edges of ``state``."""
        # Hidden edges vary between sampled states, so the heuristic searches around them instead.
        blocked = state.blocked & ~self._is_hidden[EDGE_CHANNEL]
        return self._get_heuristic(subgoals, blocked.tobytes())

    def _create_heuristic(self, subgoals: frozenset[Literal], blocked: bytes) -> RescueHeuristic:
        rules = self._rules
        subtasks = derive_subtasks(subgoals, rules, self._is_hidden)
        closed = np.frombuffer(blocked, np.bool_) | subtasks.must_avoid[rules.graph.edge_end]
        if subtasks.avoid_doors:
            closed |= rules.is_narrow[:-1]
        return RescueHeuristic(
            subtasks=subtasks,
            routes=self._get_route_table(closed.tobytes()),
            has_hidden_edges=bool(self._is_hidden[EDGE_CHANNEL]),
            ambulances=np.flatnonzero(rules.is_ambulance),
            typical_steps=self._typical_steps,
            targets=np.empty(self._max_targets, np.int64),
        )

    def _create_route_table(self, closed: bytes) -> RouteTable:
        return create_route_table(self._rules.graph, np.frombuffer(closed, np.bool_))
