"""Renders a mission's world and props as SDF, which refers to no file except the wall mesh."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path

import jinja2
import numpy as np

from adaptive_robot.core.geometry import Pose
from adaptive_robot.core.visualization import DARK_RGBA, GREY_RGBA, Prop, Shape
from adaptive_robot.gazebo.walls import create_wall_mesh
from adaptive_robot.maps.occupancy import OccupancyMap
from adaptive_robot.reports.shapes import GROUND_CLEARANCE, create_prop_shapes, create_robot_shapes
from adaptive_robot.robot.controller import CONTROL_PERIOD
from adaptive_robot.robot.kinematics import BEAM_ANGLES, LIDAR_MIN_RANGE, SCAN_PERIOD
from adaptive_robot.robot.profile import TYRE_WIDTH
from adaptive_robot.scenario.mission import AgentConfig

PHYSICS_STEP = 0.01
"""The duration of one physics step, in seconds."""
WORLD_FILE = "world.sdf"
WINDOW_FILE = "window.config"

_WALL_HEIGHT_ABOVE_LIDAR = 0.25
_MAX_DRAWN_ROUTES = 400


def write_world(
    directory: Path,
    world_name: str,
    agent_configs: Sequence[AgentConfig],
    occupancy_map: OccupancyMap | None,
    *,
    poses: Sequence[Pose],
    props: Mapping[str, Prop],
    real_time_factor: float,
) -> None:
    """Write ``WORLD_FILE``, ``WINDOW_FILE`` and the wall mesh.

    Args:
        directory: The output directory, which is created if necessary.
        world_name: The name of the Gazebo world.
        agent_configs: The configuration of each robot.
        occupancy_map: The map from which walls are built, or ``None`` for no walls.
        poses: The initial pose of each robot, in the map frame.
        props: The initial props, by model name.
        real_time_factor: The maximum simulated seconds per real second.
    """
    directory.mkdir(exist_ok=True)
    first_config = agent_configs[0]
    motion, styles = first_config.domain.motion, first_config.domain.prop_styles
    assert motion
    if occupancy_map:
        height = max(config.profile.lidar_z for config in agent_configs) + _WALL_HEIGHT_ABOVE_LIDAR
        mesh = create_wall_mesh(occupancy_map, height)
        (directory / "walls.obj").write_text(mesh, encoding="ascii")
    points = np.array(motion.landmarks)
    lower, upper = points.min(axis=0), points.max(axis=0)
    view = {"centre": (lower + upper) / 2, "span": max(*(upper - lower) * (0.7, 1.0), 3.0)}
    routes = motion.ways if len(motion.ways) <= _MAX_DRAWN_ROUTES else []
    robots = [
        {
            "model_name": f"robot_{config.name}" if config.name else "robot",
            "topic_prefix": get_topic_prefix(world_name, config.name),
            "profile": config.profile,
            "pose": pose,
            "shapes": create_robot_shapes(config.profile),
        }
        for config, pose in zip(agent_configs, poses, strict=True)
    ]
    world = _load_template("world").render(
        **view,
        world_name=world_name,
        map_origin=occupancy_map.origin if occupancy_map else None,
        props=[
            (name, prop.pose, create_prop_shapes(prop, styles, first_config.profile))
            for name, prop in props.items()
        ],
        routes=[
            (route.get_point_at(route.length / 2), route.bearing, route.length) for route in routes
        ],
        route_colour=GREY_RGBA,
        robots=robots,
        robots_collide=not first_config.team or first_config.team.avoids_collisions,
        ground_clearance=GROUND_CLEARANCE,
        tyre_width=TYRE_WIDTH,
        tyre_colour=DARK_RGBA,
        physics_step=PHYSICS_STEP,
        # The lockstep clock enforces the limit. Slightly above it, the motion looks smooth.
        real_time_factor=min(max(1.2 * real_time_factor, 1.0), 1000.0),
        odometry_rate=round(1 / CONTROL_PERIOD),
        scan_rate=round(1 / SCAN_PERIOD),
        beam_angles=BEAM_ANGLES,
        min_range=LIDAR_MIN_RANGE,
    )
    (directory / WORLD_FILE).write_text(world, encoding="utf-8")
    (directory / WINDOW_FILE).write_text(_load_template("window").render(view), encoding="utf-8")


def get_topic_prefix(world_name: str, robot: str) -> str:
    """Return the prefix of the Gazebo topics of ``robot``. A single robot has an empty name."""
    return f"/{world_name}/{robot}" if robot else f"/{world_name}"


def render_prop_model(name: str, pose: Pose, shapes: Sequence[Shape]) -> str:
    """Return the SDF of a static model that has no collision geometry and is hidden from lidars."""
    return _load_template("prop").render(name=name, pose=pose, shapes=shapes)


@functools.cache
def _load_template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template(f"{name}.jinja")
