"""The heuristic policy for a team: drive to the nearest subtask that no nearer robot claims."""

from __future__ import annotations

from typing import NamedTuple

from adaptive_robot.compilation import compilable, out_of_line
from adaptive_robot.core.rules import NO_ACTION, NO_TRIP
from adaptive_robot.core.state import IntArray
from adaptive_robot.domains.graph.actions import (
    MOVE,
    WAIT,
    append_if,
    encode_action,
    get_action_type,
    get_operand,
)
from adaptive_robot.domains.graph.routes import INFINITE_COST
from adaptive_robot.domains.graph.state import NO_EDGE
from adaptive_robot.domains.rescue.heuristic import RescueHeuristic
from adaptive_robot.domains.rescue.rules import EXTINGUISH, RescueRules
from adaptive_robot.domains.rescue.state import NO_ASSIGNMENT, RescueState

VISIT = 6
"""The type of a macro-action that ends when the robot arrives at its node."""

# The classes of target, in order of priority.
_ENDANGERED_VICTIMS, _SUBTASKS, _OBSTRUCTING_FIRES, _VISITS = range(4)


@compilable
class TeamHeuristic(NamedTuple):
    """A greedy policy that stores each robot's macro-action in the state, as its ``assignment``.

    Attributes:
        single: The heuristic for a single robot.
    """

    single: RescueHeuristic

    def suggest(self, rules: RescueRules, state: RescueState, agent: int) -> int:
        """Return a legal action of ``agent``, and update its assignment in ``state``."""
        return self.pursue(rules, state, agent, NO_TRIP)

    def trips(self, rules: RescueRules, state: RescueState, agent: int, trips: IntArray) -> int:
        """Write the useful macro-actions into ``trips``, claimed ones last; return their count."""
        count, unclaimed_count = self.single.trips(rules, state, agent, trips), 0
        for index in range(count):
            macro_action = trips[index]
            if not self.is_claimed(rules, state, agent, get_operand(macro_action)):
                for shifted in range(index, unclaimed_count, -1):
                    trips[shifted] = trips[shifted - 1]
                trips[unclaimed_count] = macro_action
                unclaimed_count += 1
        return count

    @out_of_line
    def pursue(self, rules: RescueRules, state: RescueState, agent: int, trip: int) -> int:
        """Return the next action of the macro-action ``trip``, or ``NO_ACTION`` once it ends.

        With ``NO_TRIP``, the robot keeps its assignment while it is useful, or takes a new one.
        """
        robot, single = state.robots[agent], self.single
        if robot["absence"]:
            return WAIT
        if robot["edge"] != NO_EDGE:
            return single.choose_mid_edge_action(rules, state, agent)
        if trip != NO_TRIP:
            if self.is_finished(rules, state, agent, trip):
                return NO_ACTION
            robot["assignment"] = trip
            may_load = trip == encode_action(MOVE, robot["node"])
        else:
            may_load = not _is_excluded(state, agent, robot["node"])
        action = single.choose_local_action(rules, state, agent, may_load)
        if action != NO_ACTION:
            return action
        if trip == NO_TRIP and not self.should_keep_assignment(rules, state, agent):
            robot["assignment"] = self.choose_assignment(rules, state, agent)
        if robot["assignment"] == encode_action(EXTINGUISH, robot["node"]):
            return int(robot["assignment"])
        if robot["assignment"] != NO_ASSIGNMENT:
            action = single.choose_travel_action(rules, state, agent, robot["assignment"])
        return WAIT if action == NO_ACTION and trip == NO_TRIP else action

    def is_finished(
        self, rules: RescueRules, state: RescueState, agent: int, macro_action: int
    ) -> bool:
        """Return whether ``macro_action`` is complete, or ``agent`` has excluded its node."""
        node = get_operand(macro_action)
        if _is_excluded(state, agent, node):
            return True
        if get_action_type(macro_action) == VISIT:
            return bool(state.robots[agent]["node"] == node)
        if get_action_type(macro_action) == EXTINGUISH:
            return not state.burning[node]
        return self.single.is_finished(rules, state, agent, macro_action)

    def should_keep_assignment(self, rules: RescueRules, state: RescueState, agent: int) -> bool:
        """Return whether the assignment of ``agent`` is unfinished and unclaimed.

        If fire can kill, it is never kept, because a more urgent one can arise at any step.
        """
        assignment = state.robots[agent]["assignment"]
        if assignment == NO_ASSIGNMENT or rules.endurance:
            return False
        if self.is_finished(rules, state, agent, assignment):
            return False
        return not self.is_claimed(rules, state, agent, get_operand(assignment))

    def is_claimed(self, rules: RescueRules, state: RescueState, agent: int, node: int) -> bool:
        """Return whether robots nearer to ``node`` are assigned to it and can do all its work."""
        if rules.is_ambulance[node]:
            return False
        agent_steps = self.estimate_steps(rules, state, agent, node)
        spare_capacity, is_served = 0, False
        for other in range(len(state.robots)):
            teammate = state.robots[other]
            assignment = teammate["assignment"]
            if (
                assignment == NO_ASSIGNMENT
                or get_operand(assignment) != node
                or teammate["absence"]
            ):
                continue
            if (self.estimate_steps(rules, state, other, node), other) < (agent_steps, agent):
                is_served |= rules.has_extinguisher[other] | (not state.burning[node])
                will_load = get_action_type(assignment) == MOVE
                spare_capacity += (rules.capacity[other] - teammate["load"]) * will_load
        has_capacity = state.robots[agent]["load"] < rules.capacity[agent]
        if (
            has_capacity
            and state.victim_counts[node] > 0
            and self.single.should_collect(rules, node)
        ):
            return bool(spare_capacity >= state.victim_counts[node])
        return is_served

    def estimate_steps(self, rules: RescueRules, state: RescueState, agent: int, node: int) -> int:
        """Return the steps that ``agent`` needs to reach ``node``, ignoring fires."""
        robot = state.robots[agent]
        is_outbound = robot["edge"] != NO_EDGE and not robot["is_returning"]
        source = rules.graph.edge_end[robot["edge"]] if is_outbound else robot["node"]
        return int(robot["steps_left"] + self.single.routes.steps_to[node, source])

    @out_of_line
    def choose_assignment(self, rules: RescueRules, state: RescueState, agent: int) -> int:
        """Return the nearest available macro-action of the highest priority, if there is any."""
        single, source = self.single, state.robots[agent]["node"]
        can_extinguish = rules.has_extinguisher[agent]
        for priority in range(_VISITS + 1):
            count, action_type = 0, MOVE
            if priority == _ENDANGERED_VICTIMS:
                if rules.endurance and single.subtasks.protect and can_extinguish:
                    count = single.list_endangered_victims(rules, state, source)
            elif priority == _SUBTASKS:
                count = single.list_targets(rules, state, agent, not rules.endurance)
            elif priority == _OBSTRUCTING_FIRES and can_extinguish:
                count, action_type = self.list_obstructing_fires(rules, state), EXTINGUISH
            elif priority == _VISITS:
                count, action_type = self.list_unoccupied_visits(state), VISIT
            nearest, min_cost = NO_ASSIGNMENT, INFINITE_COST
            for index in range(count):
                node = single.targets[index]
                cost = single.routes.estimate_cost(state.burning, source, node)
                is_better = cost < min_cost and not _is_excluded(state, agent, node)
                if is_better and not self.is_claimed(rules, state, agent, node):
                    nearest, min_cost = encode_action(action_type, node), cost
            if nearest != NO_ASSIGNMENT:
                return nearest
        return NO_ASSIGNMENT

    def list_obstructing_fires(self, rules: RescueRules, state: RescueState) -> int:
        """Write the fires on the routes of robots with no extinguisher into ``single.targets``.

        Return their count.
        """
        steps_to, targets, count = self.single.routes.steps_to, self.single.targets, 0
        for other in range(len(state.robots)):
            teammate = state.robots[other]
            is_idle = teammate["absence"] != 0 or teammate["assignment"] == NO_ASSIGNMENT
            if rules.has_extinguisher[other] or is_idle:
                continue
            source, target = teammate["node"], get_operand(teammate["assignment"])
            for node in range(len(state.burning)):
                steps_via_node = int(steps_to[node, source]) + int(steps_to[target, node])
                is_on_route = (steps_via_node == steps_to[target, source]) & (node != source)
                has_space = count < len(targets) - 1
                count = append_if(
                    targets, count, node, state.burning[node] & is_on_route & has_space
                )
        return count

    def list_unoccupied_visits(self, state: RescueState) -> int:
        """Write the nodes to visit that have no robot into ``single.targets``; return the count."""
        count = 0
        for node in self.single.subtasks.visit_nodes:
            is_unoccupied = True
            for other in range(len(state.robots)):
                is_unoccupied &= state.robots[other]["node"] != node
            count = append_if(self.single.targets, count, node, is_unoccupied)
        return count


@compilable
def _is_excluded(state: RescueState, agent: int, node: int) -> bool:
    return bool(state.excluded.size > 0 and state.excluded[agent, node])
