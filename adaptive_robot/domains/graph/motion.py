"""Converts moves to segments for a robot to drive, and poses to positions on the graph."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence

from adaptive_robot.core.geometry import Leg, Point, Pose, wrap_angle
from adaptive_robot.core.motion import Motion
from adaptive_robot.core.rules import NO_ACTION
from adaptive_robot.domains.graph.actions import MOVE, TURN_BACK, get_action_type, get_operand
from adaptive_robot.domains.graph.rules import GraphRules
from adaptive_robot.domains.graph.state import NO_EDGE, GraphState, Robot
from adaptive_robot.maps.graph import RouteGraph
from adaptive_robot.robot.profile import Profile

_HEADING_WEIGHT = 0.001  # In metres per radian: just enough to separate two opposite edges.


class GraphMotion(Motion):
    """Straight drives along the edges of a route graph.

    Args:
        graph: The route graph.
        rules: The durations of its edges.
        profile: The robot's width and position tolerance.
        is_edge_open: Returns whether a robot may drive along an edge in a state.
    """

    def __init__(
        self,
        graph: RouteGraph,
        rules: GraphRules,
        profile: Profile,
        is_edge_open: Callable[[GraphState, int], bool],
    ) -> None:
        self.routes: Sequence[Leg] = [graph.get_segment(*ends) for ends in graph.edges]
        self.places: Mapping[str, Point] = dict(zip(graph.labels, graph.points, strict=True))
        self._graph = graph
        self._rules = rules
        self._profile = profile
        self._is_edge_open = is_edge_open

    def start_pose(self, state: GraphState, agent: int) -> Pose:
        """Return the pose of ``agent`` at its node."""
        robot = state.robots[agent]
        x, y = self._graph.points[robot["node"]]
        return Pose(x, y, wrap_angle(math.radians(robot["heading"])))

    def pose_in(self, state: GraphState, agent: int) -> Pose:
        """Return the pose of ``agent``, interpolated by its steps if it is in mid-edge."""
        robot, node_pose = state.robots[agent], self.start_pose(state, agent)
        if robot["edge"] == NO_EDGE:
            return node_pose
        segment, steps_left = self.routes[robot["edge"]], int(robot["steps_left"])
        remaining_fraction = steps_left / max(steps_left + int(robot["steps_elapsed"]), 1)
        edge_fraction = remaining_fraction if robot["is_returning"] else 1 - remaining_fraction
        x, y = segment.get_point_at(segment.length * edge_fraction)
        return Pose(x, y, node_pose.yaw)

    def leg(self, state: GraphState, agent: int, action: int) -> Leg | None:
        """Return the edge of a move, the reversed edge of a turn back, or else ``None``."""
        if get_action_type(action) == MOVE:
            return self.routes[get_operand(action)]
        if get_action_type(action) == TURN_BACK:
            start, end = self.routes[state.robots[agent]["edge"]]
            return Leg(end, start)
        return None

    def locate(self, state: GraphState, agent: int, pose: Pose, action: int = NO_ACTION) -> bool:
        """Correct ``state`` to match ``pose``, and return whether it changed.

        A robot that is late for its node, has already left it, or was displaced is put in mid-edge.
        ``action`` is the action that led to ``state``.
        """
        robot, tolerance = state.robots[agent], self._profile.tolerance
        node, edges = int(robot["node"]), self._graph.edges
        if robot["edge"] != NO_EDGE:
            candidates = [int(robot["edge"])]
        elif math.dist(pose.point, self._graph.points[node]) <= tolerance or not edges:
            return False
        elif get_action_type(action) == MOVE:
            candidates = [get_operand(action)]
        else:
            candidates = [edge for edge, ends in enumerate(edges) if node in ends]
        edge = self._find_nearest_edge(candidates, pose)
        if (distance := self.routes[edge].compute_distance(pose.point)) > 2 * tolerance:
            nearest_edge = self._find_nearest_edge(range(len(edges)), pose)
            if self.routes[nearest_edge].compute_distance(pose.point) < distance - 2 * tolerance:
                edge, action = nearest_edge, NO_ACTION
        if edge == robot["edge"]:
            return False
        is_returning = False
        if get_action_type(action) == TURN_BACK:
            edge, is_returning = self._choose_return_edge(state, node, edge)
        self._set_position(robot, edge, pose, is_returning=is_returning)
        return True

    def obstruct(self, state: GraphState, agent: int, pose: Pose, obstacle: Point) -> None:
        """Block the edges through ``obstacle``, except the robot's edge if it is past the point."""
        for edge, segment in enumerate(self.routes):
            if segment.compute_distance(obstacle) <= self._profile.width / 2:
                is_behind = (
                    segment.compute_offsets(obstacle)[0] < segment.compute_offsets(pose.point)[0]
                )
                state.blocked[edge] |= not (is_behind and edge == state.robots[agent]["edge"])

    def _find_nearest_edge(self, edges: Iterable[int], pose: Pose) -> int:
        def compute_distance(edge: int) -> float:
            segment = self.routes[edge]
            heading_error = abs(wrap_angle(segment.bearing - pose.yaw))
            return segment.compute_distance(pose.point) + _HEADING_WEIGHT * heading_error

        return min(edges, key=compute_distance)

    def _choose_return_edge(self, state: GraphState, node: int, edge: int) -> tuple[int, bool]:
        """Return ``(edge, is_returning)`` for a robot that is late returning to ``node``.

        The rest of the drive counts as a move, which can turn back again, if that move is legal.
        """
        edge_indices = self._graph.edge_indices
        start, end = self._graph.edges[edge]
        inbound = (start, end) if end == node else (end, start)
        outbound = inbound[1], inbound[0]
        is_move_legal = inbound in edge_indices and self._is_edge_open(state, edge_indices[inbound])
        if not is_move_legal and outbound in edge_indices:
            return edge_indices[outbound], True
        return edge_indices[inbound], False

    def _set_position(self, robot: Robot, edge: int, pose: Pose, *, is_returning: bool) -> None:
        segment, drive_steps = self.routes[edge], self._rules.drive_steps[edge]
        distance = math.dist(pose.point, segment.start if is_returning else segment.end)
        remaining_fraction = min(distance / max(segment.length, self._profile.tolerance), 1.0)
        robot["node"] = self._graph.edges[edge][0]
        robot["edge"] = edge
        robot["is_returning"] = is_returning
        robot["heading"] = (self._rules.edge_bearing[edge] + 180 * is_returning) % 360
        robot["steps_left"] = max(math.ceil(drive_steps * remaining_fraction), 1)
        robot["steps_elapsed"] = math.ceil(drive_steps * (1 - remaining_fraction))
