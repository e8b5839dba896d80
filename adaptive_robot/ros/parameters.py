"""The ROS parameters of all nodes. The nodes declare them, and the launcher validates them."""

from __future__ import annotations

import reprlib
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from adaptive_robot.errors import InputError, format_unknown_name

SIMULATED_SLIP, SWERVE_SLIP = "simulated", "swerve"
_SLIP_MODES = (SIMULATED_SLIP, "pause", SWERVE_SLIP)


@dataclass(frozen=True)
class ParameterSpec:
    """The definition of a read-only parameter.

    Attributes:
        default: The value if none is given, which also determines the type. A float is positive.
        description: The text that ``ros2 param describe`` shows.
        node_names: The nodes that declare it. If it is empty, any node may.
        choices: The valid values. If it is empty, all values of the type are valid.
        is_internal: Whether only the launcher may set it.
        is_limit: Whether the lower value applies if an option and a parameter file both set it.
    """

    default: bool | int | float | str
    description: str
    node_names: Collection[str] = ()
    choices: Collection[str] = ()
    is_internal: bool = False
    is_limit: bool = False

    def is_declared_by(self, node_name: str) -> bool:
        """Return whether the node ``node_name`` has this parameter."""
        return not self.node_names or node_name in self.node_names

    def convert_value(self, value: object) -> Any:
        """Return ``value`` with the type of ``default``. An integer is accepted for a float.

        Raises:
            InputError: ``value`` has another type, or is out of range.
        """
        expected_type: type = type(self.default)
        accepted_types = (int, float) if expected_type is float else expected_type
        if not isinstance(value, accepted_types) or (
            isinstance(value, bool) and expected_type is not bool
        ):
            raise InputError(f"must be of type {expected_type.__name__}, not {reprlib.repr(value)}")
        converted = expected_type(value)
        if expected_type is float and not converted > 0:
            raise InputError(f"must be above 0, not {converted:g}")
        if self.choices and converted not in self.choices:
            raise InputError(format_unknown_name("value", converted, self.choices))
        return converted


PARAMETER_SPECS = {
    "use_sim_time": ParameterSpec(False, "Declared by rclpy."),
    "start_type_description_service": ParameterSpec(True, "Declared by rclpy."),
    "autostart": ParameterSpec(
        False, "Move without waiting for 'start'.", ["guard"], is_limit=True
    ),
    "max_speed": ParameterSpec(100.0, "The speed limit, in m/s.", ["guard"], is_limit=True),
    "odometry": ParameterSpec("odom", "The topic with odometry in the map frame.", ["monitor"]),
    "slips": ParameterSpec(
        SIMULATED_SLIP, f"How a slip is enacted: one of {_SLIP_MODES}.", ["executor"], _SLIP_MODES
    ),
    "speed": ParameterSpec(1.0, "The maximum real-time factor.", ["kinematic", "gazebo"]),
    "title": ParameterSpec("", "The dashboard's title.", ["dashboard"]),
    "window": ParameterSpec(False, "Open Gazebo's window.", ["gazebo"]),
    "agent": ParameterSpec(-1, "The index of the node's robot in a team, or -1.", is_internal=True),
    "in_charge": ParameterSpec(
        True, "Whether the node exits when the mission ends.", ["knowledge"], is_internal=True
    ),
    "inputs": ParameterSpec(
        "", "The topics whose messages the node stores for the world node.", is_internal=True
    ),
    "lockstep": ParameterSpec(
        False,
        "Whether a simulator's clock waits for this node.",
        ["guard", "world"],
        is_internal=True,
    ),
    "nav2": ParameterSpec(
        False, "Whether Nav2 executes the moves.", ["executor", "hardware"], is_internal=True
    ),
    "nodes": ParameterSpec("", "The nodes whose health is shown.", ["dashboard"], is_internal=True),
    "port": ParameterSpec(0, "The dashboard's port on 127.0.0.1.", ["dashboard"], is_internal=True),
    "run_folder": ParameterSpec("", "The run's directory.", is_internal=True),
    "run_id": ParameterSpec("", "The id that each record of the run carries.", is_internal=True),
    "state_directory": ParameterSpec(
        "", "The directory of the state that outlives the node.", is_internal=True
    ),
}
"""The parameters by name."""
