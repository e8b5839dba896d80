"""The compilable rules of movement. A move along an edge lasts one or more steps."""

from __future__ import annotations

import math
from typing import Any, NamedTuple, Protocol

import numpy as np

from adaptive_robot.compilation import compilable
from adaptive_robot.core.navigation import compute_typical_steps
from adaptive_robot.core.rules import NO_ACTION, Rules
from adaptive_robot.core.state import FloatArray, IntArray
from adaptive_robot.domains.graph.actions import (
    MOVE,
    TURN_BACK,
    WAIT,
    append_if,
    encode_action,
    get_action_type,
    get_operand,
)
from adaptive_robot.domains.graph.state import NO_EDGE, GraphState, Robot
from adaptive_robot.maps.graph import RouteGraph
from adaptive_robot.robot.controller import compute_drive_seconds, compute_turn_seconds
from adaptive_robot.robot.profile import Profile


@compilable
class GraphRules(NamedTuple):
    """The edges of a route graph, and the time that a robot needs to drive them.

    In each step, a domain calls ``start_movement`` for a move or a turn back that starts and does
    not fail, and then ``advance_robot`` for a robot that is on an edge.

    Attributes:
        first_edge: The edges that leave node ``n`` are ``range(first_edge[n], first_edge[n + 1])``.
        edge_end: The end node of each edge.
        edge_bearing: The direction of each edge, in degrees from 0 to 359.
        drive_steps: The duration of the straight drive along each edge, in steps.
        turn_steps: The duration of a turn in steps, by angle from 0 to 180 degrees.
    """

    first_edge: IntArray
    edge_end: IntArray
    edge_bearing: IntArray
    drive_steps: FloatArray
    turn_steps: FloatArray

    def compute_move_steps(self, robot: Robot, edge: int) -> float:
        """Return the unrounded steps that ``robot`` needs to turn onto ``edge`` and drive it."""
        angle = abs(self.edge_bearing[edge] - robot["heading"])
        return float(self.turn_steps[min(angle, 360 - angle)] + self.drive_steps[edge])

    def start_movement(self, robot: Robot, action: int) -> bool:
        """Start ``action`` if it is a move or a turn back, and return whether it is."""
        action_type = get_action_type(action)
        if action_type == MOVE:
            self.start_move(robot, get_operand(action))
            return True
        if action_type == TURN_BACK:
            self.turn_back(robot)
            return True
        return False

    def start_move(self, robot: Robot, edge: int) -> None:
        """Put ``robot`` at the start of ``edge``. The duration is rounded up to whole steps."""
        steps = self.compute_move_steps(robot, edge)
        robot["edge"], robot["heading"] = edge, self.edge_bearing[edge]
        robot["steps_left"], robot["steps_elapsed"] = math.ceil(steps), 0

    def turn_back(self, robot: Robot) -> None:
        """Reverse ``robot`` in mid-edge. It brakes, turns by 180 degrees and drives back."""
        return_steps = min(float(robot["steps_elapsed"]), self.drive_steps[robot["edge"]])
        robot["steps_left"] = math.ceil(return_steps + 2 * self.turn_steps[180])
        robot["is_returning"], robot["heading"] = True, (robot["heading"] + 180) % 360

    def advance_robot(self, robot: Robot) -> None:
        """Advance ``robot``, which must be on an edge, by one step."""
        robot["steps_left"] -= 1
        robot["steps_elapsed"] += 1
        if robot["steps_left"] == 0:
            if not robot["is_returning"]:
                robot["node"] = self.edge_end[robot["edge"]]
            robot["edge"], robot["steps_elapsed"], robot["is_returning"] = NO_EDGE, 0, False


class MovementRules(Rules, Protocol):
    """The rules of a domain on a route graph."""

    @property
    def graph(self) -> GraphRules:
        """The edges and their durations."""

    def is_edge_open(self, state: Any, edge: int) -> bool:
        """Return whether a robot may start or continue along ``edge``. A blocked edge is closed."""


@compilable
def list_movement_actions(
    rules: MovementRules, state: GraphState, agent: int, actions: IntArray
) -> int:
    """Write the legal actions of ``agent`` that this package defines, and return their count.

    At a node they are ``WAIT`` and a move along each open edge. A domain appends its own actions.
    """
    robot = state.robots[agent]
    if robot["absence"]:
        return append_if(actions, 0, WAIT, True)
    if robot["edge"] != NO_EDGE:
        return list_mid_edge_actions(rules, state, robot, actions)
    count = append_if(actions, 0, WAIT, True)
    first_edge, node = rules.graph.first_edge, robot["node"]
    for edge in range(first_edge[node], first_edge[node + 1]):
        is_open = rules.is_edge_open(state, edge)
        count = append_if(actions, count, encode_action(MOVE, edge), is_open)
    return count


@compilable
def list_mid_edge_actions(
    rules: MovementRules, state: GraphState, robot: Robot, actions: IntArray
) -> int:
    """Write the actions of ``robot`` on an edge, continuing and turning back; return the count."""
    can_continue = not robot["is_returning"] and rules.is_edge_open(state, robot["edge"])
    count = append_if(actions, 0, encode_action(MOVE, robot["edge"]), can_continue)
    return append_if(actions, count, TURN_BACK, True)


@compilable
def get_ongoing_movement(rules: MovementRules, state: GraphState, agent: int) -> int:
    """Return the action that ``agent`` continues, or ``NO_ACTION`` at a node or a closed edge."""
    robot = state.robots[agent]
    if robot["edge"] == NO_EDGE or robot["absence"]:
        return NO_ACTION
    if robot["is_returning"]:
        return TURN_BACK
    is_open = rules.is_edge_open(state, robot["edge"])
    return encode_action(MOVE, robot["edge"]) if is_open else NO_ACTION


@compilable
def is_action_start(robot: Robot, action: int) -> bool:
    """Return whether ``robot`` starts ``action`` in this step. An action can fail only then."""
    is_new = robot["edge"] == NO_EDGE or (action == TURN_BACK and not robot["is_returning"])
    return bool(is_new and action > WAIT)


def create_graph_rules(
    graph: RouteGraph, profile: Profile, *, step_seconds: float, travel_factor: float
) -> GraphRules:
    """Return the rules for a robot with ``profile`` on ``graph``.

    Args:
        graph: The route graph.
        profile: The speed and acceleration limits of the robot.
        step_seconds: The duration of a step.
        travel_factor: The ratio of a move's duration to the duration that ``profile`` gives.
    """
    edges = graph.to_edge_array()
    segments = [graph.get_segment(*ends) for ends in graph.edges]
    bearings = [round(math.degrees(segment.bearing)) % 360 for segment in segments]
    drive_durations = [compute_drive_seconds(profile, segment.length) for segment in segments]
    turn_durations = [
        compute_turn_seconds(profile, math.radians(degrees)) for degrees in range(181)
    ]
    nominal_seconds_per_step = step_seconds / travel_factor
    return GraphRules(
        first_edge=np.searchsorted(edges[:, 0], np.arange(len(graph.names) + 1)),
        edge_end=edges[:, 1].copy(),
        edge_bearing=np.array(bearings, np.int64),
        drive_steps=np.array(drive_durations) / nominal_seconds_per_step,
        turn_steps=np.array(turn_durations) / nominal_seconds_per_step,
    )


def compute_typical_move_steps(rules: GraphRules) -> FloatArray:
    """Return the whole steps that each edge takes after a typical turn, of shape ``[edges]``."""
    return compute_typical_steps(rules.drive_steps, rules.turn_steps)
