"""The 3D shapes of robots and props, which Gazebo and RViz share."""

from __future__ import annotations

from collections.abc import Mapping

from adaptive_robot.core.visualization import (
    DARK_RGBA,
    DEFAULT_PROP_STYLE,
    PASSENGER,
    RGBA,
    Prop,
    PropStyle,
    Shape,
)
from adaptive_robot.robot.profile import Profile

GROUND_CLEARANCE = 0.01
"""The gap in metres between the ground and a robot's body."""

_LIDAR_HEIGHT = 0.04
_ROBOT_COLOUR: RGBA = (0.0, 0.45, 0.7, 1.0)


def create_prop_shapes(
    prop: Prop, styles: Mapping[str, PropStyle], profile: Profile
) -> list[Shape]:
    """Return the shapes of ``prop``, relative to its pose.

    Args:
        prop: The object to draw. If it has a radius, a disc is added under it.
        styles: The domain's ``prop_styles``. A kind that has no shapes there is drawn as a box.
        profile: The robot on top of which a passenger is drawn, at half size.
    """
    shapes = styles.get(prop.kind, DEFAULT_PROP_STYLE).shapes or DEFAULT_PROP_STYLE.shapes
    if prop.kind == PASSENGER:
        robot_height = profile.lidar_z + _LIDAR_HEIGHT / 2
        return [
            Shape(form, (dx / 2, dy / 2, dz / 2), (x / 2, y / 2, robot_height + z / 2), colour)
            for form, (dx, dy, dz), (x, y, z), colour in shapes
        ]
    if not prop.radius:
        return shapes
    diameter = 2 * prop.radius
    disc = Shape("cylinder", (diameter, diameter, 0.01), (0.0, 0.0, 0.008), shapes[0].colour)
    return [disc, *shapes]


def create_robot_shapes(profile: Profile) -> list[Shape]:
    """Return the body and the lidar of the robot ``profile``, in that order, in its base frame."""
    height = max(profile.lidar_z - _LIDAR_HEIGHT / 2 - GROUND_CLEARANCE, GROUND_CLEARANCE)
    if profile.body_side:
        form, width, centre_x = "box", profile.body_side, profile.body_x
    else:
        form, width, centre_x = "cylinder", 2 * profile.reach, 0.0
    body_centre = centre_x, 0.0, GROUND_CLEARANCE + height / 2
    lidar_centre = profile.lidar_x, 0.0, profile.lidar_z
    return [
        Shape(form, (width, width, height), body_centre, _ROBOT_COLOUR),
        Shape("cylinder", (0.07, 0.07, _LIDAR_HEIGHT), lidar_centre, DARK_RGBA),
    ]
