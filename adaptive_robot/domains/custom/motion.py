"""Ready-made ``Motion`` implementations for custom domains."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence

from adaptive_robot.core.geometry import Leg, Point, Pose
from adaptive_robot.core.motion import Motion
from adaptive_robot.core.rules import NO_ACTION
from adaptive_robot.core.state import IntArray, State

_ARRIVAL_TOLERANCE = 0.35  # In metres. Nav2 stops up to 0.25 m from its goal.


class StationaryMotion(Motion):
    """Keeps the robot at the map's origin. It is the default for a domain without a motion."""

    def __init__(self) -> None:
        self.places = {"start": (0.0, 0.0)}

    def start_pose(self, state: State, agent: int) -> Pose:
        """Return the origin of the map frame."""
        return Pose(0.0, 0.0, 0.0)


class PlaceMotion(Motion):
    """Drives the robot in a straight line from one named place to another, in one step.

    A robot that was delayed has not arrived, and does nothing else until it is at a place.

    Attributes:
        edges: The indices of the start and end of each route.
        get_place_indices: The argument ``place``.
        get_destination: The argument ``destination``.
    """

    def __init__(
        self,
        places: Mapping[str, Sequence[float]],
        links: Iterable[Sequence[str]],
        *,
        place: Callable[[State], IntArray],
        destination: Callable[[int], int | None],
    ) -> None:
        """Index the places in the order of ``places``.

        Args:
            places: The position of each place in metres, by name.
            links: Pairs of names between which the robot may drive, in both directions.
            place: Returns the array of a state that holds the index of each agent's place.
            destination: Returns the index of the place to which an action drives, or ``None``.
        """
        self.places = {name: (float(x), float(y)) for name, (x, y) in places.items()}
        self._points: list[Point] = list(self.places.values())
        indices = {name: index for index, name in enumerate(places)}
        pairs = [(indices[first], indices[second]) for first, second in links]
        self.edges = [ordered for pair in pairs for ordered in (pair, pair[::-1])]
        self.routes = [Leg(self._points[start], self._points[end]) for start, end in self.edges]
        self.get_place_indices = place
        self.get_destination = destination

    def start_pose(self, state: State, agent: int) -> Pose:
        """Return the pose at the place of ``agent`` in ``state``, with a yaw of 0."""
        return Pose(*self._get_position(state, agent), 0.0)

    def leg(self, state: State, agent: int, action: int) -> Leg | None:
        """Return the segment to the destination of ``action``, or ``None`` if it has none."""
        destination = None if action == NO_ACTION else self.get_destination(action)
        if destination is None:
            return None
        return Leg(self._get_position(state, agent), self._points[destination])

    def way_back(self, state: State, agent: int, pose: Pose) -> Leg | None:
        """Return the segment from ``pose`` to the agent's place, or ``None`` if it is there."""
        position = self._get_position(state, agent)
        is_displaced = math.dist(pose.point, position) > _ARRIVAL_TOLERANCE
        return Leg(pose.point, position) if is_displaced else None

    def locate(self, state: State, agent: int, pose: Pose, action: int = NO_ACTION) -> bool:
        """Correct the agent's place in ``state`` from ``pose``, and return whether they disagreed.

        A robot that has not reached the destination of ``action`` counts as at its route's start.
        """
        expected_position = self._get_position(state, agent)
        if math.dist(pose.point, expected_position) <= _ARRIVAL_TOLERANCE:
            return False
        position = min(self._points, key=lambda point: math.dist(pose.point, point))
        incoming_routes = [route for route in self.routes if route.end == expected_position]
        if self.leg(state, agent, action) and incoming_routes:
            position = min(
                incoming_routes, key=lambda route: route.compute_distance(pose.point)
            ).start
        elif math.dist(pose.point, position) > _ARRIVAL_TOLERANCE:
            return True
        self.get_place_indices(state)[agent] = self._points.index(position)
        return True

    def _get_position(self, state: State, agent: int) -> Point:
        return self._points[int(self.get_place_indices(state)[agent])]
