"""What a domain draws: objects on the map, their appearance, and controls that send events."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from adaptive_robot.core.geometry import Point, Pose
from adaptive_robot.core.state import Document

RGBA = tuple[float, float, float, float]
Vector3 = tuple[float, float, float]

# Colours of symbols, partly from Okabe and Ito's palette for colour-blind readers.
DARK, GREY, WHITE = "#222b3a", "#5b6678", "#ffffff"
ORANGE, YELLOW, PURPLE, GREEN = "#d55e00", "#f6c343", "#8b2fa8", "#009e73"
# Colours of 3D shapes.
DARK_RGBA: RGBA = (0.22, 0.25, 0.31, 1.0)
GREY_RGBA: RGBA = (0.55, 0.6, 0.68, 1.0)
YELLOW_RGBA: RGBA = (1.0, 0.75, 0.1, 1.0)
GREEN_RGBA: RGBA = (0.0, 0.62, 0.45, 1.0)

DIAGONAL = complex(1, 1) / math.sqrt(2)
"""The rotation by 45 degrees."""
PASSENGER = "passenger"
"""The kind of a ``Prop`` that rides on a robot."""


class Prop(NamedTuple):
    """An object to draw on the map.

    Attributes:
        kind: A key of ``Domain.prop_styles``. Any other kind is drawn as a box.
        pose: In the map frame, or in the robot's frame for a ``passenger``.
        radius: The radius in metres of a disc to draw under it, or 0.
        agent: The index of the robot that carries a ``passenger``.
        beside: The position of the node that it belongs to, if it is drawn next to one.
    """

    kind: str
    pose: Pose
    radius: float = 0.0
    agent: int = 0
    beside: Point | None = None


class Polygon(NamedTuple):
    """Part of a symbol, in units of about a metre. An empty ``fill`` takes the caller's colour."""

    points: list[Point]
    fill: str = ""
    outline: str = ""


class Shape(NamedTuple):
    """A ``box``, an upright ``cylinder`` or an ``ellipsoid``. Lengths are in metres."""

    form: str
    size: Vector3
    centre: Vector3
    colour: RGBA


class PropStyle(NamedTuple):
    """The appearance of one kind of ``Prop``. Kinds differ in shape as well as in colour.

    Attributes:
        label: Its entry in the legend, or an empty string for none.
        polygons: Its 2D symbol, for the dashboard and for animations.
        shapes: Its 3D model, for Gazebo and RViz.
        is_oriented: Whether the symbol rotates with the yaw of the pose.
        is_on_top: Whether the symbol is drawn over those of other kinds.
    """

    label: str
    polygons: list[Polygon]
    shapes: list[Shape]
    is_oriented: bool = False
    is_on_top: bool = False


class EventTarget(NamedTuple):
    """A node or an edge to which an ``EventControl`` applies.

    Attributes:
        name: Unique within its control.
        points: The position of a node, or the two ends of an edge.
        event: The event that selecting it sends.
        undo_event: The event that it sends instead while it is active, if it toggles.
    """

    name: str
    points: Sequence[Point]
    event: Document
    undo_event: Document | None = None


class EventControl(NamedTuple):
    """A control of the dashboard that injects one of the domain's events.

    Attributes:
        name: Its identifier, unique within the domain.
        label: The text of its button.
        event: The event that it sends, if it has no ``targets``.
        takes_point: Whether the user picks a point, whose coordinates replace the strings ``$x``
            and ``$y`` in ``event``.
        target_label: What the targets are, such as ``Node``.
        targets: The nodes or edges to choose from.
        undo_label: The text of its button while the chosen target is active.
    """

    name: str
    label: str
    event: Document | None = None
    takes_point: bool = False
    target_label: str = ""
    targets: Sequence[EventTarget] = ()
    undo_label: str = ""


def create_disc(radius: float, x: float = 0.0, y: float = 0.0) -> list[Point]:
    """Return the vertices of a polygon that approximates a disc centred at ``(x, y)``."""
    angles = (math.tau * index / 28 for index in range(28))
    return [(x + radius * math.cos(angle), y + radius * math.sin(angle)) for angle in angles]


def create_rectangle(left: float, bottom: float, right: float, top: float) -> list[Point]:
    """Return the vertices of an axis-aligned rectangle."""
    return [(left, bottom), (right, bottom), (right, top), (left, top)]


def create_cross(arm_length: float, half_width: float, rotation: complex = 1) -> list[Point]:
    """Return the vertices of a plus sign, multiplied by the unit complex number ``rotation``."""
    arm = [complex(arm_length, -half_width), complex(arm_length, half_width), half_width * (1 + 1j)]
    vertices = (vertex * 1j**quadrant * rotation for quadrant in range(4) for vertex in arm)
    return [(vertex.real, vertex.imag) for vertex in vertices]


DEFAULT_PROP_STYLE = PropStyle(
    "",
    [Polygon(create_rectangle(-0.1, -0.1, 0.1, 0.1), YELLOW, DARK)],
    [Shape("box", (0.16, 0.16, 0.16), (0.0, 0.0, 0.08), YELLOW_RGBA)],
)
