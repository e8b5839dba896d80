"""The appearance of the objects in the built-in domains. A custom domain can draw them too."""

from __future__ import annotations

from adaptive_robot.core.geometry import Point
from adaptive_robot.core.visualization import (
    DARK,
    DARK_RGBA,
    DIAGONAL,
    GREEN,
    GREEN_RGBA,
    GREY,
    GREY_RGBA,
    ORANGE,
    PASSENGER,
    PURPLE,
    RGBA,
    WHITE,
    YELLOW,
    YELLOW_RGBA,
    Polygon,
    PropStyle,
    Shape,
    create_cross,
    create_disc,
    create_rectangle,
)

_ORANGE_RGBA: RGBA = (0.93, 0.33, 0.04, 1.0)
_PURPLE_RGBA: RGBA = (0.55, 0.18, 0.66, 1.0)
_TORSO = [(-0.085, -0.13), (0.085, -0.13), (0.07, 0.0), (0.035, 0.03), (-0.035, 0.03), (-0.07, 0)]
_FLAG = [(-0.07, -0.17), (-0.04, -0.17), (-0.04, 0.0), (0.17, 0.09), (-0.04, 0.18), (-0.07, 0.18)]


def _create_flame(size: float, y_offset: float) -> list[Point]:
    tips = [(1.0, 0.15), (0.72, 0.85), (0.5, 0.55), (0.05, 1.6), (-0.4, 0.75), (-0.62, 1.0)]
    base = [point for point in create_disc(1.0) if point[1] < 0]
    return [(size * x, y_offset + size * y) for x, y in [*tips, (-1.0, 0.15), *base]]


_VICTIM = PropStyle(
    "victim",
    [Polygon(_TORSO, PURPLE, WHITE), Polygon(create_disc(0.055, 0, 0.085), PURPLE, WHITE)],
    [
        Shape("cylinder", (0.15, 0.15, 0.28), (0.0, 0.0, 0.14), _PURPLE_RGBA),
        Shape("ellipsoid", (0.14, 0.14, 0.14), (0.0, 0.0, 0.36), _PURPLE_RGBA),
    ],
    is_on_top=True,
)

PROP_STYLES = {
    "victim": _VICTIM,
    PASSENGER: _VICTIM,
    "lost": PropStyle(
        "lost victim",
        [Polygon(create_cross(0.12, 0.03, DIAGONAL), DARK, WHITE)],
        [Shape("ellipsoid", (0.3, 0.15, 0.1), (0.0, 0.0, 0.05), DARK_RGBA)],
    ),
    "fire": PropStyle(
        "fire",
        [
            Polygon(_create_flame(0.17, -0.03), ORANGE, WHITE),
            Polygon(_create_flame(0.085, -0.08), YELLOW),
        ],
        [
            Shape("ellipsoid", (0.26, 0.26, 0.7), (0.0, 0.0, 0.25), _ORANGE_RGBA),
            Shape("ellipsoid", (0.18, 0.18, 0.44), (0.12, -0.07, 0.14), YELLOW_RGBA),
            Shape("ellipsoid", (0.16, 0.16, 0.36), (-0.12, -0.06, 0.12), YELLOW_RGBA),
            Shape("ellipsoid", (0.18, 0.18, 0.5), (-0.02, 0.13, 0.15), YELLOW_RGBA),
        ],
    ),
    "ambulance": PropStyle(
        "ambulance",
        [
            Polygon(create_rectangle(-0.22, -0.22, 0.22, 0.22), GREEN, WHITE),
            Polygon(create_cross(0.16, 0.05), WHITE),
        ],
        [
            Shape("box", (0.7, 0.22, 0.004), (0.0, 0.0, 0.004), GREEN_RGBA),
            Shape("box", (0.22, 0.7, 0.004), (0.0, 0.0, 0.004), GREEN_RGBA),
        ],
    ),
    "barrier": PropStyle(
        "blocked",
        [
            Polygon(create_disc(0.15), DARK, WHITE),
            Polygon(create_rectangle(-0.03, -0.11, 0.03, 0.11), YELLOW),
        ],
        [
            Shape("box", (0.03, 0.7, 0.08), (0.0, 0.0, 0.3), YELLOW_RGBA),
            Shape("box", (0.04, 0.04, 0.36), (0.0, 0.3, 0.18), DARK_RGBA),
            Shape("box", (0.04, 0.04, 0.36), (0.0, -0.3, 0.18), DARK_RGBA),
        ],
        is_oriented=True,
    ),
    "door": PropStyle(
        "narrow door",
        [Polygon(create_rectangle(-0.04, y, 0.04, y + 0.14), DARK) for y in (0.07, -0.21)],
        [Shape("box", (0.05, 0.05, 0.4), (0.0, y, 0.2), DARK_RGBA) for y in (0.2, -0.2)],
        is_oriented=True,
    ),
    "start": PropStyle(
        "start",
        [Polygon(create_disc(0.13), WHITE, GREY), Polygon(create_disc(0.05), GREY)],
        [Shape("cylinder", (0.3, 0.3, 0.004), (0.0, 0.0, 0.004), GREY_RGBA)],
    ),
    "goal": PropStyle(
        "goal",
        [Polygon(_FLAG, GREEN, WHITE)],
        [
            Shape("cylinder", (0.36, 0.36, 0.004), (0.0, 0.0, 0.004), GREEN_RGBA),
            Shape("cylinder", (0.015, 0.015, 0.7), (0.16, 0.0, 0.35), DARK_RGBA),
            Shape("box", (0.24, 0.01, 0.16), (0.04, 0.0, 0.62), GREEN_RGBA),
        ],
    ),
}
