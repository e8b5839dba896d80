"""Finds the installed Gazebo release and its Python bindings."""

from __future__ import annotations

import importlib
import importlib.util
import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from adaptive_robot.errors import InputError

# The newest release comes first, because the `gz` command selects it too.
_RELEASES = (
    ("Gazebo Jetty", "gz.transport", "gz.msgs"),
    ("Gazebo Ionic", "gz.transport14", "gz.msgs11"),
    ("Gazebo Harmonic", "gz.transport13", "gz.msgs10"),
)
_INSTALL_HINT = (
    "run 'make gazebo' to install it, or install Harmonic, Ionic or Jetty with "
    "its Python bindings for gz-transport and gz-msgs"
)


@dataclass(frozen=True)
class GazeboInstallation:
    """An installed Gazebo release.

    Attributes:
        name: The name of the release, such as ``Gazebo Harmonic``.
        executable: The path of the ``gz`` command.
        transport_package: The Python package of gz-transport.
        messages_package: The Python package of gz-msgs.
    """

    name: str
    executable: str
    transport_package: str
    messages_package: str

    def create_node(self) -> Any:
        """Return a new Gazebo Transport node."""
        return importlib.import_module(self.transport_package).Node()

    def get_message_type(self, module_name: str, class_name: str) -> Any:
        """Return a Protobuf message class, given names such as ``"twist"`` and ``"Twist"``."""
        module = importlib.import_module(f"{self.messages_package}.{module_name}_pb2")
        return getattr(module, class_name)


def find_gazebo() -> GazeboInstallation:
    """Return the newest installed release.

    Raises:
        InputError: The ``gz`` command or its Python bindings are missing.
    """
    python_directory = str(Path(sys.executable).parent)
    executable = shutil.which("gz", path=python_directory) or shutil.which("gz")
    if executable is None:
        raise InputError(f"Gazebo's 'gz' command is not on PATH; {_INSTALL_HINT}", key=("backend",))
    if importlib.util.find_spec("gz"):
        for name, *packages in _RELEASES:
            if all(map(importlib.util.find_spec, packages)):
                return GazeboInstallation(name, executable, *packages)
    raise InputError(
        f"{sys.executable} has no bindings for Gazebo; {_INSTALL_HINT}", key=("backend",)
    )


def get_partition(namespace: str) -> str:
    """Return ``GZ_PARTITION`` if it is set, or one unique to ``namespace`` and the ROS domain."""
    domain_id = os.environ.get("ROS_DOMAIN_ID", "").strip() or "0"
    default_partition = f"adaptive_robot_{domain_id}_{get_world_name(namespace)}"
    return os.environ.get("GZ_PARTITION") or default_partition


def get_world_name(namespace: str) -> str:
    """Return the Gazebo world name for a ROS ``namespace``, such as ``sim_a`` for ``/sim/a``."""
    return namespace.strip("/").replace("/", "_")
