"""Runs a ``Supervisor`` inside ``ros2 launch``."""

from __future__ import annotations

import contextlib
import functools
import os
import signal
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from launch import LaunchContext, LaunchDescription
from launch.actions import (
    DeclareLaunchArgument,
    EmitEvent,
    ExecuteProcess,
    OpaqueFunction,
    RegisterEventHandler,
)
from launch.event_handlers import OnShutdown
from launch.events import Shutdown
from launch.logging import get_logger

from adaptive_robot.errors import InputError
from adaptive_robot.records.types import ACHIEVED
from adaptive_robot.ros.installation import check_ros_installation
from adaptive_robot.ros.launcher.options import OPTION_SPECS, RunOptions
from adaptive_robot.ros.launcher.supervisor import POLL_PERIOD, State, Supervisor
from adaptive_robot.ros.signals import list_launcher_signals

if TYPE_CHECKING:
    from adaptive_robot.ros.launcher.run import Run


def create_launch_description(default_scenario: str) -> LaunchDescription:
    """Return a launch description that has an argument for each option and ends with the run."""
    defaults = RunOptions(scenario=default_scenario)
    arguments = []
    for name, spec in OPTION_SPECS.items():
        default = spec.get_value(defaults)
        text = "" if default in (None, ()) else str(default)
        arguments.append(DeclareLaunchArgument(name, default_value=text, description=spec.help))
    return LaunchDescription([*arguments, OpaqueFunction(function=_start_run)])


class LaunchAdapter:
    """A ``ProcessAdapter`` whose event handlers return the ``launch`` actions to execute."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._supervisor = Supervisor(run.nodes, self, run)
        self._logger = get_logger("launch.user")
        self._processes: dict[str, ExecuteProcess] = {}
        self._pending_actions: list[Any] = []
        self._pending_signals: dict[str, list[signal.Signals]] = {}

    def start_run(self, context: LaunchContext) -> list[Any]:
        """Return the actions that start the first mission."""
        # `launch` has its own handlers for these two. It would die of any other, with no summary.
        for number in set(list_launcher_signals()) - {signal.SIGINT, signal.SIGTERM}:
            signal.signal(number, lambda *_: signal.raise_signal(signal.SIGINT))
        self._supervisor.start_nodes()
        context.asyncio_loop.call_later(POLL_PERIOD, self._on_timer, context)
        on_shutdown = OnShutdown(on_shutdown=lambda *_: self._supervisor.handle_interrupt())
        return [RegisterEventHandler(on_shutdown), *self._pop_pending_actions()]

    def start_process(self, label: str, command: list[str], environment: dict[str, str]) -> None:
        """Queue the start of a node in a new session, where the terminal's Ctrl-C cannot reach.

        The supervisor then chooses the shutdown order. Without a terminal, ``launch`` also sends
        SIGINT to all nodes at once, and the safety nodes still exit with a zero velocity.
        """
        self._processes[label] = ExecuteProcess(
            cmd=["setsid", *command],
            name=label.replace("/", "."),
            env=environment,
            output="screen",
            on_exit=functools.partial(self._on_exit, label),
        )
        self._pending_signals[label] = []
        self._pending_actions.append(self._processes[label])

    def send_signal(self, label: str, signal_number: signal.Signals) -> None:
        """Send a signal to the node ``label`` as soon as ``launch`` has spawned it."""
        self._pending_signals[label].append(signal_number)
        self._flush_signals()

    def get_pids(self) -> dict[str, int]:
        """Return the process ID of each node that ``launch`` has spawned, by label."""
        return {
            label: process.process_details["pid"]
            for label, process in self._processes.items()
            if "pid" in (process.process_details or {})
        }

    def print_lines(self, lines: Sequence[str]) -> None:
        """Log each line that is not empty."""
        for line in filter(None, lines):
            self._logger.info(line)

    def log_warning(self, message: str) -> None:
        """Log ``message`` as a warning."""
        self._logger.warning(message)

    def _on_timer(self, context: LaunchContext) -> None:
        # `launch` cancels its own timers on shutdown, when the kill timeout is still needed.
        context.asyncio_loop.call_later(POLL_PERIOD, self._on_timer, context)
        self._flush_signals()
        self._supervisor.check_timeouts()

    def _on_exit(self, label: str, event: Any, context: LaunchContext) -> list[Any]:
        if context.is_shutdown:  # The flag is set before the shutdown event is delivered.
            self._supervisor.handle_interrupt()
        del self._processes[label]
        self._supervisor.handle_exit(label, event.returncode)
        if self._supervisor.state is not State.FINISHED:
            return self._pop_pending_actions()
        if self._run.summary["status"] != ACHIEVED and not context.is_shutdown:
            # An exception is the only way to give `ros2 launch` a non-zero exit code.
            raise RuntimeError("the mission was not achieved")
        return [EmitEvent(event=Shutdown(reason="the run has finished"))]

    def _flush_signals(self) -> None:
        for label, pid in self.get_pids().items():
            while self._pending_signals[label]:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, self._pending_signals[label].pop(0))

    def _pop_pending_actions(self) -> list[Any]:
        actions, self._pending_actions = self._pending_actions, []
        return actions


def _start_run(context: LaunchContext) -> list[Any]:
    check_ros_installation()
    from adaptive_robot.ros.launcher.run import Run  # It imports rclpy.

    return LaunchAdapter(Run(_parse_arguments(context))).start_run(context)


def _parse_boolean(text: str) -> bool:
    if text.lower() not in ("true", "false", "1", "0"):
        raise ValueError(text)
    return text.lower() in ("true", "1")


_PARSERS: dict[type, tuple[Callable[[str], Any], str]] = {
    str: (str, "a string"),
    int: (int, "an integer"),
    float: (float, "a number"),
    bool: (_parse_boolean, "true or false"),
    list: (str.split, "a space-separated list"),
    Path: (lambda text: Path(text).expanduser(), "a path"),
}


def _parse_arguments(context: LaunchContext) -> RunOptions:
    fields = {}
    for name, spec in OPTION_SPECS.items():
        parse_value, expected = _PARSERS[spec.value_type]
        if text := context.launch_configurations[name]:
            try:
                fields[spec.field] = parse_value(text)
            except ValueError:
                raise InputError(f"must be {expected}, not '{text}'", key=(name,)) from None
    return RunOptions(**fields)
