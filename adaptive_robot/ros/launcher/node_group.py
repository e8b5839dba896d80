"""The command lines, environment and namespace locks of a group of nodes."""

from __future__ import annotations

import itertools
import json
import os
import socket
import sys
from collections.abc import Sequence

from adaptive_robot.core.state import Document
from adaptive_robot.records.state_store import StateStore
from adaptive_robot.ros import environment
from adaptive_robot.ros.__main__ import NODE_MODULES
from adaptive_robot.ros.launcher.options import RunOptions
from adaptive_robot.ros.launcher.parameter_file import ParameterFile
from adaptive_robot.ros.launcher.state_directory import open_state_store
from adaptive_robot.ros.parameters import PARAMETER_SPECS

SAFETY_NODES = ("guard", "watchdog")
DASHBOARD_NODE = "dashboard"
_TEAM_WIDE_NODES = ("world", "kinematic", "gazebo", DASHBOARD_NODE)


class NodeGroup:
    """Describes the node processes that a ``Supervisor`` runs.

    Attributes:
        namespace: The ROS namespace of the group. In a team, each robot has one below it.
        commands: The command line of each node, by label.
        environment: The environment variables of all nodes.
    """

    def __init__(self, options: RunOptions) -> None:
        """Create an empty group.

        Raises:
            InputError: The namespace, a remapping or the parameter file is invalid.
        """
        is_simulated = options.is_simulated
        self.namespace = environment.resolve_namespace(options.namespace, is_simulated=is_simulated)
        self.environment = environment.create_node_environment(
            os.environ, is_simulated=is_simulated
        )
        self.commands: dict[str, list[str]] = {}
        self._parameter_file = ParameterFile(options.params_file) if options.params_file else None
        self._shared_arguments = _create_shared_arguments(options, self._parameter_file)
        self._locks: list[socket.socket] = []

    def acquire_lock(self, role: str, robot: str = "") -> None:
        """Lock ``role`` in the namespace of ``robot``, or raise ``InputError`` if it is locked."""
        self._locks.append(environment.acquire_namespace_lock(self._get_namespace(robot), role))

    def open_state_store(self, *, keeps_values: bool) -> StateStore:
        """Return the store that the first lock protects, emptied unless ``keeps_values``."""
        return open_state_store(self._locks[0], keeps_values=keeps_values)

    def release_locks(self) -> None:
        """Release all namespace locks."""
        while self._locks:
            self._locks.pop().close()

    def check_parameter_file(self, robots: Sequence[str]) -> None:
        """Raise ``InputError`` if an entry of the parameter file applies to no node of ``robots``.

        Nodes of other machines and back ends count, so that one file serves all of them.
        """
        if self._parameter_file:
            nodes = [("", name) for name in (*_TEAM_WIDE_NODES, "knowledge")]
            robot_nodes = [name for name in NODE_MODULES if name not in _TEAM_WIDE_NODES]
            nodes += itertools.product(robots, robot_nodes)
            full_names = (self._get_full_name(format_label(*node)) for node in nodes)
            self._parameter_file.check_nodes(dict.fromkeys(full_names))

    def format_parameter_notes(self) -> list[str]:
        """Return the lines that tell the user how the parameter file applies to the nodes."""
        if not self._parameter_file:
            return []
        notes = self._parameter_file.format_notes(list(map(self._get_full_name, self.commands)))
        return [f"Note: {note}" for note in notes]

    def get_file_parameters(self, label: str) -> Document:
        """Return the values that the parameter file, if any, has for the node ``label``."""
        full_name = self._get_full_name(label)
        return self._parameter_file.get_parameters(full_name) if self._parameter_file else {}

    def add_node(self, node_name: str, parameters: Document, robot: str = "") -> None:
        """Add a node in the namespace of ``robot``.

        The parameter file overrides ``parameters``, but cannot raise a limit. A value of ``None``
        leaves the parameter to the file or to the node's default.
        """
        label = format_label(robot, node_name)
        parameters = {name: value for name, value in parameters.items() if value is not None}
        for name, value in self.get_file_parameters(label).items():
            is_limited = PARAMETER_SPECS[name].is_limit and name in parameters
            parameters[name] = min(value, parameters[name]) if is_limited else value
        command = [sys.executable, "-m", "adaptive_robot.ros", node_name, "--ros-args"]
        command += ["-r", f"__node:={node_name}", "-r", f"__ns:={self._get_namespace(robot)}"]
        for name, value in parameters.items():
            command += ["-p", f"{name}:={json.dumps(value, ensure_ascii=False)}"]
        self.commands[label] = command + self._shared_arguments

    def _get_full_name(self, label: str) -> str:
        return f"{self.namespace.rstrip('/')}/{label}"

    def _get_namespace(self, robot: str) -> str:
        return f"{self.namespace.rstrip('/')}/{robot}" if robot else self.namespace


def format_label(robot: str, node_name: str) -> str:
    """Return the label that identifies a node within a team, such as ``ada/guard``."""
    return f"{robot}/{node_name}" if robot else node_name


def split_label(label: str) -> tuple[str, str]:
    """Return the robot name, which may be empty, and the node name in ``label``."""
    robot, _, node_name = label.rpartition("/")
    return robot, node_name


def create_safety_group(options: RunOptions) -> NodeGroup:
    """Return a group of only the guard and the watchdog, for the robot's onboard computer."""
    nodes = NodeGroup(options)
    # The robots of a team are unknown here, so a file with values for this one may have others.
    if not nodes.get_file_parameters("guard") or nodes.namespace == "/":
        nodes.check_parameter_file([""])
    nodes.acquire_lock("guard")
    # The mission on the other machine may outlive this launcher.
    store = nodes.open_state_store(keeps_values=True)
    limits = {"autostart": options.autostart, "max_speed": options.max_speed}
    nodes.add_node("guard", limits | {"state_directory": str(store.path)})
    nodes.add_node("watchdog", {})
    return nodes


def _create_shared_arguments(
    options: RunOptions, parameter_file: ParameterFile | None
) -> list[str]:
    # A node fails to start if it cannot create its log file on a full or read-only disk.
    arguments = ["--disable-external-lib-logs"]
    for rule in options.remappings:
        environment.check_remapping(rule, is_simulated=options.is_simulated)
        arguments += ["-r", rule]
    # All nodes must agree, even if the file sets it for only some.
    file_uses_sim_time = parameter_file is not None and parameter_file.uses_sim_time
    use_sim_time = options.is_simulated or options.use_sim_time or file_uses_sim_time
    return [*arguments, "-p", f"use_sim_time:={json.dumps(use_sim_time)}"]
