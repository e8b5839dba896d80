"""The checks, node parameters and opening lines that depend on the back end."""

from __future__ import annotations

import importlib.util
import math
import os
from collections.abc import Iterator

from adaptive_robot.core.state import Document
from adaptive_robot.errors import InputError, format_unknown_name, to_printable
from adaptive_robot.gazebo.installation import find_gazebo, get_partition
from adaptive_robot.loop.log_formatter import format_virtual_hazards
from adaptive_robot.maps.occupancy import load_occupancy
from adaptive_robot.ros import topics
from adaptive_robot.ros.launcher.options import BACKENDS, DRIVERS, OPTION_SPECS, RunOptions
from adaptive_robot.scenario.mission import Mission

_DEFAULT_REAL_TIME_FACTOR = 15.0
_WINDOW_REAL_TIME_FACTOR = 4.0
_MAX_REAL_TIME_FACTOR = 1e6  # This replaces infinity, which JSON cannot express.
_HARDWARE_OPTIONS = ("driver", "remote_guard", "only", "swerve")


def check_options(options: RunOptions) -> None:
    """Raise ``InputError`` if ``options`` are invalid or require software that is missing."""
    if options.backend not in BACKENDS:
        raise InputError(
            format_unknown_name("back end", options.backend, BACKENDS), key=("backend",)
        )
    if options.driver not in DRIVERS:
        raise InputError(format_unknown_name("driver", options.driver, DRIVERS), key=("driver",))
    for name, value in (("speed", options.real_time_factor), ("max_speed", options.max_speed)):
        if value is not None and not value > 0:
            raise InputError(f"must be above 0, not {value:g}", key=(name,))
    if not 0 <= options.port <= 65535:
        raise InputError(f"must be from 0 to 65535, not {options.port}", key=("port",))
    for name in _HARDWARE_OPTIONS:
        value, default = (
            OPTION_SPECS[name].get_value(options),
            OPTION_SPECS[name].get_value(RunOptions()),
        )
        if options.is_simulated and value and value != default:
            raise InputError(f"requires the hardware back end, not {options.backend}", key=(name,))
    if options.remote_guard and options.autostart:
        raise InputError(
            "has no effect on a remote guard; pass it to 'adaptive-robot guard' on the robot",
            key=("autostart",),
        )
    if options.driver == "nav2" and not importlib.util.find_spec("nav2_msgs"):
        raise InputError(
            "nav2_msgs is not installed; install Nav2, and source the ROS 2 setup file",
            key=("driver",),
        )
    if options.backend == "gazebo":
        find_gazebo()


def check_mission(options: RunOptions, mission: Mission) -> None:
    """Raise ``InputError`` if the back end and driver in ``options`` cannot run ``mission``."""
    domain, team = mission.agent_config.domain, mission.agent_config.team
    uses_nav2 = options.driver == "nav2"
    if not domain.motion:
        raise InputError(
            "defines no robot motion, so it cannot run on ROS; use 'synthesize' or 'validate'",
            key=("domain",),
        )
    domain.motion.check_drivable(between_walls=not mission.occupancy_path)
    if uses_nav2 and domain.panel:
        raise InputError(
            "nav2 drives between places, but this domain's actions are continuous controls",
            key=("driver",),
        )
    if options.is_simulated:
        return
    if team and not team.avoids_collisions:
        raise InputError(
            "must be false on hardware, because real robots cannot pass through each other",
            key=("world", "share_nodes"),
        )
    if team and uses_nav2:
        raise InputError(
            "nav2 may leave the route graph, on which a team's collision avoidance relies",
            key=("driver",),
        )
    if uses_nav2 and mission.keepout_path and load_occupancy(mission.keepout_path).origin.yaw:
        raise InputError(
            "its origin has a yaw, which Nav2's keep-out filter ignores; redraw it with a yaw of 0",
            file=str(mission.keepout_path),
        )
    uses_amcl = not mission.uses_dead_reckoning
    if not mission.occupancy_path or not (uses_amcl or uses_nav2):
        return
    if yaw := load_occupancy(mission.occupancy_path).origin.yaw:
        raise InputError(
            f"its origin has a yaw of {yaw:g}, which {'AMCL' if uses_amcl else 'Nav2'} ignores, so "
            "the robot would drive to the wrong places; set it to 0, and measure your places again",
            file=str(mission.occupancy_path),
        )


def get_profile_defaults(options: RunOptions) -> dict[str, float]:
    """Return defaults for a robot profile's ``lag``, in seconds, and ``tolerance``, in metres.

    A real base responds late, AMCL is accurate to a few centimetres, and Nav2 stops within 0.25 m
    of its goal. A simulator needs no defaults.
    """
    if options.is_simulated:
        return {}
    return {"lag": 0.3, "tolerance": 0.3 if options.driver == "nav2" else 0.15}


def get_node_parameters(options: RunOptions) -> dict[str, Document]:
    """Return the ROS parameters that depend on the back end, by node name."""
    autostart = True if options.is_simulated and options.autostart is None else options.autostart
    guard_parameters = {"autostart": autostart, "lockstep": options.is_simulated}
    if options.is_simulated:
        return {"guard": guard_parameters, options.backend: _get_simulator_parameters(options)}
    uses_nav2 = options.driver == "nav2"
    return {
        "guard": guard_parameters,
        "monitor": {"odometry": topics.MAP_ODOM},
        "executor": {"nav2": uses_nav2, "slips": "swerve" if options.swerve else "pause"},
        "hardware": {"nav2": uses_nav2},
    }


def format_opening_lines(options: RunOptions, instance: Document, namespace: str) -> Iterator[str]:
    """Yield what the user must know before the scenario ``instance`` runs in ``namespace``."""
    if options.backend == "gazebo":
        partition = to_printable(get_partition(namespace))
        yield f"{find_gazebo().name} runs with GZ_PARTITION={partition}."
        if not options.headless and not _has_window(options):
            yield "Note: there is no display, so Gazebo opens no window."
    if not options.is_simulated:
        minutes = math.ceil(instance["steps"] * instance["world"]["step_seconds"] / 60)
        yield f"The time limit is {minutes:,} min, from when the robot may first move."
        yield from format_virtual_hazards(instance, swerve=options.swerve)
        if not options.autostart:
            yield f"To start: {_format_service_call(namespace, 'start')}"
        yield f"To stop:  {_format_service_call(namespace, 'stop')}, or Ctrl-C"


def _get_simulator_parameters(options: RunOptions) -> Document:
    default = _WINDOW_REAL_TIME_FACTOR if _has_window(options) else _DEFAULT_REAL_TIME_FACTOR
    parameters = {"speed": min(options.real_time_factor or default, _MAX_REAL_TIME_FACTOR)}
    if options.backend == "gazebo":
        parameters["window"] = _has_window(options)
    return parameters


def _format_service_call(namespace: str, service: str) -> str:
    return f"ros2 service call {namespace.rstrip('/')}/{service} std_srvs/srv/Trigger"


def _has_window(options: RunOptions) -> bool:
    has_display = bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))
    return options.backend == "gazebo" and has_display and not options.headless
