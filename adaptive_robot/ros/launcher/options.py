"""The options of a run, which ``adaptive-robot run`` and the launch files share."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from adaptive_robot.dashboard.ports import DEFAULT_PORT

BACKENDS = ("kinematic", "gazebo", "hardware")
"""The values of ``--backend``. Each is also the name of the node that implements it."""
DRIVERS = ("own", "nav2")


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """The settings of a run. ``OPTION_SPECS`` gives the public name and meaning of each field.

    ``changes`` has no launch argument. It holds scenario overrides of the form ``KEY=VALUE``.
    """

    scenario: str = "clinic"
    backend: str = "kinematic"
    seed: int | None = None
    mission_count: int | None = None
    policy_path: Path | None = None
    p_sat: float | None = None
    real_time_factor: float | None = None
    headless: bool = False
    port: int = DEFAULT_PORT
    dashboard: bool = True
    autostart: bool | None = None
    namespace: str = ""
    output_directory: Path | None = None
    params_file: Path | None = None
    remappings: Sequence[str] = ()
    max_speed: float | None = None
    driver: str = "own"
    remote_guard: bool = False
    local_members: Sequence[str] = ()
    swerve: bool = False
    use_sim_time: bool = False
    changes: Sequence[str] = ()

    @property
    def is_simulated(self) -> bool:
        """Whether the back end is one of the package's simulators."""
        return self.backend != "hardware"


class OptionSpec(NamedTuple):
    """The definition of a command-line option and of the launch argument with the same name.

    Attributes:
        field: The field of ``RunOptions`` that it sets.
        value_type: The type to which the text of the launch argument is converted.
        help: Its description.
    """

    field: str
    value_type: type
    help: str

    def get_value(self, options: RunOptions) -> Any:
        """Return the value of this option in ``options``."""
        return getattr(options, self.field)


OPTION_SPECS = {
    "scenario": OptionSpec("scenario", str, "A scenario file, or the name of a shipped scenario."),
    "backend": OptionSpec("backend", str, "The simulator to use, or hardware for a real robot."),
    "seed": OptionSpec("seed", int, "The random seed. The default is the scenario's seed."),
    "missions": OptionSpec(
        "mission_count", int, "The number of consecutive missions. Learned rates carry over."
    ),
    "policy": OptionSpec(
        "policy_path", Path, "A policy file. By default, one is synthesised if it is needed."
    ),
    "p_sat": OptionSpec("p_sat", float, "Override the scenario's probability bound."),
    "speed": OptionSpec(
        "real_time_factor",
        float,
        "The maximum real-time factor. The default is 15, or 4 with Gazebo's window open. "
        "inf removes the limit.",
    ),
    "headless": OptionSpec("headless", bool, "Do not open Gazebo's window."),
    "port": OptionSpec(
        "port", int, "The dashboard's port on 127.0.0.1. If it is in use, or 0, a free one is used."
    ),
    "dashboard": OptionSpec(
        "dashboard", bool, "Serve the dashboard, which shows and controls the mission."
    ),
    "autostart": OptionSpec(
        "autostart",
        bool,
        "Move without waiting for the 'start' service. This is the default only in simulation.",
    ),
    "namespace": OptionSpec(
        "namespace", str, "The robot's ROS namespace. In simulation it is always under /sim."
    ),
    "out": OptionSpec(
        "output_directory",
        Path,
        "The directory for the journal and the summary. The default is a new one under runs/.",
    ),
    "params_file": OptionSpec("params_file", Path, "A ROS parameter file for the nodes."),
    "remap": OptionSpec(
        "remappings", list, "Remap a topic or a service for all nodes, as in scan:=front/scan."
    ),
    "max_speed": OptionSpec("max_speed", float, "A limit below the robot's top speed, in m/s."),
    "driver": OptionSpec("driver", str, "Hardware only: the controller that executes moves."),
    "remote_guard": OptionSpec(
        "remote_guard",
        bool,
        "Hardware only: start no guard here, because 'adaptive-robot guard' runs on the robot.",
    ),
    "only": OptionSpec(
        "local_members",
        list,
        "Hardware only: the team member to run on this machine, a robot's name or 'world'.",
    ),
    "swerve": OptionSpec(
        "swerve", bool, "Hardware only: a virtual slip turns the robot off its heading."
    ),
    "use_sim_time": OptionSpec(
        "use_sim_time", bool, "Hardware only: the base is an external simulator, so use its clock."
    ),
}
"""The options by public name. On the command line, ``p_sat`` is spelt ``--p-sat``."""
