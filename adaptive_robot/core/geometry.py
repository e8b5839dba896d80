"""Points, poses and line segments in the plane, in metres and radians."""

from __future__ import annotations

import math
from typing import NamedTuple

Point = tuple[float, float]


class Pose(NamedTuple):
    """A position and a heading."""

    x: float
    y: float
    yaw: float

    @property
    def point(self) -> Point:
        """The position."""
        return self.x, self.y

    def compose_with(self, other: Pose) -> Pose:
        """Return ``other``, which is given in this pose's frame, in the parent frame."""
        cos, sin = math.cos(self.yaw), math.sin(self.yaw)
        return Pose(
            self.x + other.x * cos - other.y * sin,
            self.y + other.x * sin + other.y * cos,
            wrap_angle(self.yaw + other.yaw),
        )

    def compute_inverse(self) -> Pose:
        """Return the origin of the parent frame, expressed in this pose's frame."""
        return Pose(0.0, 0.0, -self.yaw).compose_with(Pose(-self.x, -self.y, 0.0))


class Velocity(NamedTuple):
    """Forward speed in m/s, and turn rate in rad/s."""

    linear: float = 0.0
    angular: float = 0.0


class Leg(NamedTuple):
    """A directed line segment."""

    start: Point
    end: Point

    @property
    def length(self) -> float:
        """The distance from ``start`` to ``end``."""
        return math.dist(self.start, self.end)

    @property
    def bearing(self) -> float:
        """The direction from ``start`` to ``end``."""
        return math.atan2(self.end[1] - self.start[1], self.end[0] - self.start[0])

    def compute_offsets(self, point: Point) -> tuple[float, float]:
        """Return the offsets of ``point`` from ``start``: along the segment, and to its left."""
        dx, dy = point[0] - self.start[0], point[1] - self.start[1]
        cos, sin = math.cos(self.bearing), math.sin(self.bearing)
        return dx * cos + dy * sin, dy * cos - dx * sin

    def get_point_at(self, distance: float) -> Point:
        """Return the point at ``distance`` from ``start``, clamped to the segment."""
        distance = max(0.0, min(distance, self.length))
        x, y = self.start
        return x + distance * math.cos(self.bearing), y + distance * math.sin(self.bearing)

    def find_nearest_point(self, point: Point) -> Point:
        """Return the point of the segment that is nearest to ``point``."""
        return self.get_point_at(self.compute_offsets(point)[0])

    def compute_distance(self, point: Point) -> float:
        """Return the distance from ``point`` to the segment."""
        return math.dist(point, self.find_nearest_point(point))


def wrap_angle(angle: float) -> float:
    """Return ``angle`` wrapped into [-pi, pi]."""
    return math.remainder(angle, math.tau)
