"""Starts missions as processes whose ROS traffic stays on this machine."""

from __future__ import annotations

import contextlib
import json
import os
import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mission_process import COMMAND, MissionProcess
from ros_domains import reserve_ros_domain

from adaptive_robot.ros.environment import (
    add_loopback_profile,
    create_local_environment,
    enable_profile_discovery,
)


class Sandbox:
    """A temporary directory for runs, with its own ROS domain."""

    def __init__(self, directory: Path, stack: contextlib.ExitStack) -> None:
        self.directory, self._stack = directory, stack

    def save_scenario(self, document: dict[str, Any]) -> Path:
        """Write ``document`` to a new file, and return its path."""
        path = self.directory / f"{uuid.uuid4().hex}.yaml"
        path.write_text(json.dumps(document))
        return path

    def start_process(self, create_command: Any, **environment: str) -> MissionProcess:
        """Start the command that ``create_command`` builds from a new run directory."""
        directory = self.directory / uuid.uuid4().hex
        mission_process = MissionProcess(create_command(directory), directory, environment)
        self._stack.callback(mission_process.terminate_all)
        return mission_process

    def start_mission(self, *arguments: object) -> MissionProcess:
        """Start ``adaptive-robot run`` with ``arguments``."""
        return self.start_process(
            lambda out: [*COMMAND, "run", *map(str, arguments), f"--out={out}"]
        )


@contextlib.contextmanager
def create_sandbox(*, on_loopback: bool = True) -> Iterator[Sandbox]:
    """Yield a sandbox, and end its processes on exit. ``on_loopback`` applies the DDS profile."""
    original_environment = dict(os.environ)
    os.environ.clear()
    os.environ.update(create_local_environment(original_environment))
    if on_loopback:
        os.environ.update(add_loopback_profile(os.environ))
        enable_profile_discovery("rmw_fastrtps_cpp")
    try:
        with (
            reserve_ros_domain() as domain_id,
            tempfile.TemporaryDirectory() as directory,
            contextlib.ExitStack() as stack,
        ):
            os.environ["ROS_DOMAIN_ID"] = str(domain_id)
            yield Sandbox(Path(directory), stack)
    finally:
        os.environ.clear()
        os.environ.update(original_environment)
