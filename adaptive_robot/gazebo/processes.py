"""Runs Gazebo's server and window in a process group that never outlives this process."""

from __future__ import annotations

import os
import subprocess
from pathlib import Path

from adaptive_robot.errors import InputError
from adaptive_robot.gazebo.installation import GazeboInstallation
from adaptive_robot.gazebo.sdf import WINDOW_FILE, WORLD_FILE

# The leader kills its group at the end of its input, which follows any exit of this process.
_GROUP_LEADER_COMMAND = ("/bin/sh", "-c", "read line; kill -KILL 0")


class GazeboProcesses:
    """The Gazebo server and, optionally, its window."""

    def __init__(
        self, gazebo: GazeboInstallation, world_directory: Path, *, open_window: bool
    ) -> None:
        """Start Gazebo on the files in ``world_directory``, which also receives its logs."""
        self._gazebo, self._directory = gazebo, world_directory
        self._group_leader = subprocess.Popen(
            _GROUP_LEADER_COMMAND, stdin=subprocess.PIPE, process_group=0
        )
        rendering_flags = [] if open_window else ["--headless-rendering"]
        world_path, config_path = world_directory / WORLD_FILE, world_directory / WINDOW_FILE
        self._server = self._start_process("server", "-s", *rendering_flags, str(world_path))
        self._window = None
        if open_window:
            self._window = self._start_process("window", "-g", "--gui-config", str(config_path))

    @property
    def has_window(self) -> bool:
        """Whether the window is open. Closing it does not stop the server."""
        return self._window is not None and self._window.poll() is None

    def check_server(self, *, has_responded: bool) -> None:
        """Check that the server is still running.

        Raises:
            SystemExit: It exited after it ``has_responded``, so a restart may help.
            InputError: It exited before that, so a restart would fail in the same way.
        """
        if self._server.poll() is None:
            return
        log_path = self._directory / "server.log"
        if has_responded:
            raise SystemExit(f"Gazebo exited with code {self._server.returncode}; see {log_path}")
        raise InputError(
            f"{self._gazebo.name} did not start. Its lidar needs OpenGL: on a machine with no "
            f"graphics, install Mesa (libegl-mesa0 and libgl1-mesa-dri). See {log_path}"
        )

    def stop(self) -> None:
        """Kill the server and the window, which have no state to save, and wait for them."""
        self._group_leader.communicate()
        for process in filter(None, (self._server, self._window)):
            process.wait()

    def _start_process(self, log_name: str, *arguments: str) -> subprocess.Popen[bytes]:
        # `gz` is a Ruby script, and the Ruby of an inactive conda environment is not on PATH.
        path = os.pathsep.join([str(Path(self._gazebo.executable).parent), *os.get_exec_path()])
        with (self._directory / f"{log_name}.log").open("ab") as log_file:
            return subprocess.Popen(
                [self._gazebo.executable, "sim", *arguments],
                env=os.environ | {"PATH": path},
                stdin=subprocess.DEVNULL,
                stdout=log_file,
                stderr=log_file,
                process_group=self._group_leader.pid,
            )
