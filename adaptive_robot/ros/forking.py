"""Starts many nodes by forking them from one process that has imported their common modules.

Imports are most of a node's start-up time. The forking process exits as soon as it has forked, and
the launcher adopts the nodes. So each node has the same parent, session and command line as one
that was started with ``subprocess``.
"""

from __future__ import annotations

import contextlib
import ctypes
import gc
import importlib
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TextIO

from adaptive_robot.ros.__main__ import main as run_node_command
from adaptive_robot.ros.parent_death import kill_on_launcher_exit

# rclpy is absent, because importing it starts LTTng's threads, which would not survive a fork.
_PRELOADED_MODULES = (
    "adaptive_robot.robot.guard",
    "adaptive_robot.robot.messages",
    "adaptive_robot.ros.environment",
    "ament_index_python",
    "diagnostic_msgs.msg",
    "geometry_msgs.msg",
    "nav_msgs.msg",
    "rcl_interfaces.srv",
    "rosgraph_msgs.msg",
    "rosidl_generator_py",
    "sensor_msgs.msg",
    "service_msgs.msg",
    "std_msgs.msg",
    "std_srvs.srv",
    "type_description_interfaces.srv",
    "typing_extensions",
    "unique_identifier_msgs.msg",
)
_PRELOADED_PACKAGES = tuple(
    f"adaptive_robot.{name}." for name in ("domains", "goals", "loop", "records", "robot", "world")
)
_MIN_NODE_COUNT = 3  # Fewer nodes start sooner on their own.
_FORK_TIMEOUT_SECONDS = 30
_ADOPTION_POLL_SECONDS = 0.002
_PR_SET_CHILD_SUBREAPER = 36
# The fields arg_start and arg_end of /proc/PID/stat, counted from the one after the process name.
_ARGUMENT_ADDRESS_FIELDS = slice(45, 47)


class ForkedProcess:
    """An adopted child process, with the members of ``subprocess.Popen`` that the launcher uses."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self.returncode: int | None = None

    def poll(self) -> int | None:
        """Return the exit code, which is negative for a signal, or ``None`` while it runs."""
        if self.returncode is None:
            try:
                pid, status = os.waitpid(self.pid, os.WNOHANG)
            except ChildProcessError:  # SIGCHLD is ignored, so the status is lost, as with Popen.
                pid, status = self.pid, 0
            if pid:
                self.returncode = os.waitstatus_to_exitcode(status)
        return self.returncode

    def send_signal(self, signal_number: int) -> None:
        """Send a signal to the process, unless it has exited."""
        if self.poll() is None:
            os.kill(self.pid, signal_number)


def fork_nodes(
    commands: Mapping[str, Sequence[str]], environment: Mapping[str, str], output: TextIO
) -> dict[str, ForkedProcess]:
    """Start nodes as children of this process, each in a new session.

    Args:
        commands: The command line ``PYTHON -m adaptive_robot.ros NODE ...`` of each label.
        environment: The environment variables of all nodes.
        output: The standard output of all nodes.

    Returns:
        The process of each node that was started, by label. Nodes are missing if they are too few
        or if forking failed, and the caller must then start them with ``subprocess``.
    """
    if len(commands) < _MIN_NODE_COUNT:
        return {}
    # The launcher has loaded the scenario, so its modules include those of the scenario's domain.
    package_modules = [name for name in sys.modules if name.startswith(_PRELOADED_PACKAGES)]
    # Each node overwrites the forking process's command line, which must be long enough for that.
    padding = " " * max(len(_encode_command(command)) for command in commands.values())
    read_descriptor, write_descriptor = os.pipe()
    request = {
        "modules": [*_PRELOADED_MODULES, *package_modules],
        "commands": commands,
        "pid_descriptor": write_descriptor,
    }
    with os.fdopen(read_descriptor) as pid_pipe:
        with (
            os.fdopen(write_descriptor, "w"),
            contextlib.suppress(OSError, subprocess.TimeoutExpired),
            _adopt_orphans(),
        ):
            subprocess.run(
                [sys.executable, "-m", __name__, padding],
                input=json.dumps(request).encode(),
                env=environment,
                stdout=output,
                pass_fds=[write_descriptor],
                start_new_session=True,
                timeout=_FORK_TIMEOUT_SECONDS,
            )
        return {label: ForkedProcess(pid) for label, pid in map(json.loads, pid_pipe)}


@contextlib.contextmanager
def _adopt_orphans() -> Iterator[None]:
    """Make this process the new parent of each descendant whose parent exits meanwhile."""
    prctl = ctypes.CDLL(None, use_errno=True).prctl
    if prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1)) != 0:
        raise OSError(ctypes.get_errno(), "PR_SET_CHILD_SUBREAPER failed")
    try:
        yield
    finally:
        prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(0))


def _encode_command(command: Sequence[str]) -> bytes:
    return b"".join(os.fsencode(argument) + b"\0" for argument in command)


def _set_command_line(command: Sequence[str]) -> None:
    """Make ``sys.argv`` and ``ps`` show ``command``."""
    sys.argv = list(command[2:])
    fields = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()
    start_address, end_address = map(int, fields[_ARGUMENT_ADDRESS_FIELDS])
    size = end_address - start_address
    ctypes.memmove(start_address, _encode_command(command).ljust(size, b"\0"), size)


def _serve_request() -> None:
    """Fork the nodes that standard input lists, and run one in each child."""
    kill_on_launcher_exit()
    gc.disable()
    request = json.load(sys.stdin)
    for name in request["modules"]:
        with contextlib.suppress(ImportError):  # A node that needs the module reports the error.
            importlib.import_module(name)
    if len(list(Path("/proc/self/task").iterdir())) > 1:
        return  # A child would inherit the locks of the other threads.
    gc.freeze()  # A collection in a child would copy every shared page.
    forking_pid = os.getpid()
    for label, command in request["commands"].items():
        if os.fork() == 0:
            os.setsid()
            # The child reports itself, so none is unreported if the forking process is killed.
            with os.fdopen(request["pid_descriptor"], "w") as pid_pipe:
                pid_pipe.write(json.dumps([label, os.getpid()]) + "\n")
            _set_command_line(command)
            if numpy_random := sys.modules.get("numpy.random"):
                numpy_random.seed()  # Users' code must not get the same numbers in each node.
            while os.getppid() == forking_pid:
                time.sleep(_ADOPTION_POLL_SECONDS)
            run_node_command()
            return
    os._exit(0)  # The nodes wait for this exit, and finalization is slow.


if __name__ == "__main__":
    _serve_request()
