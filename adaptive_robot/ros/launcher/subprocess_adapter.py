"""Runs a ``Supervisor`` on ``subprocess``, for the ``run`` and ``guard`` commands."""

from __future__ import annotations

import contextlib
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, TextIO

from adaptive_robot.ros.forking import ForkedProcess, fork_nodes
from adaptive_robot.ros.launcher.node_group import NodeGroup
from adaptive_robot.ros.launcher.supervisor import POLL_PERIOD, State, Supervisor
from adaptive_robot.ros.signals import list_launcher_signals

if TYPE_CHECKING:
    from adaptive_robot.ros.launcher.run import Run


class SubprocessAdapter:
    """A ``ProcessAdapter`` that polls its child processes.

    Attributes:
        supervisor: The state machine that it drives.
    """

    def __init__(self, nodes: NodeGroup, output: TextIO, run: Run | None = None) -> None:
        """Prepare to run ``nodes`` with their standard output on ``output``."""
        self.supervisor = Supervisor(nodes, self, run)
        self._output = output
        self._processes: dict[str, subprocess.Popen[bytes] | ForkedProcess] = {}
        self._queued_commands: dict[str, list[str]] = {}
        self._environment = nodes.environment
        self._has_received_signal = False

    def run_until_finished(self) -> None:
        """Run the nodes until the last mission ends, or until a signal interrupts the run."""
        with self._defer_signals():
            try:
                self.supervisor.start_nodes()
                self._start_queued_processes()
                self._poll_processes()
            finally:  # No node may outlive an exception.
                if self._processes:
                    self.supervisor.handle_interrupt()
                    self._poll_processes()

    def start_process(self, label: str, command: list[str], environment: dict[str, str]) -> None:
        """Queue the start of a node, so that nodes that start together can share their imports."""
        self._queued_commands[label], self._environment = command, environment

    def send_signal(self, label: str, signal_number: signal.Signals) -> None:
        """Send a signal to the node ``label``, unless it has exited."""
        if process := self._processes.get(label):
            process.send_signal(signal_number)

    def get_pids(self) -> dict[str, int]:
        """Return the process ID of each running node, by label."""
        return {label: process.pid for label, process in self._processes.items()}

    def print_lines(self, lines: Sequence[str]) -> None:
        """Print ``lines`` to the nodes' output stream."""
        print("\n".join(lines), file=self._output, flush=True)

    def log_warning(self, message: str) -> None:
        """Print ``message`` to standard error."""
        with contextlib.suppress(OSError):  # A log on a full disk must not end the mission.
            print(message, file=sys.stderr, flush=True)

    def _start_queued_processes(self) -> None:
        """Start each node in a new session, where the terminal's Ctrl-C does not reach it."""
        commands, self._queued_commands = self._queued_commands, {}
        self._processes |= fork_nodes(commands, self._environment, self._output)
        for label, command in commands.items():
            if label not in self._processes:
                self._processes[label] = subprocess.Popen(
                    command,
                    env=self._environment,
                    stdin=subprocess.DEVNULL,
                    stdout=self._output,
                    start_new_session=True,
                )

    def _poll_processes(self) -> None:
        while self._processes:
            time.sleep(POLL_PERIOD)
            if self._has_received_signal:
                self.supervisor.handle_interrupt()
            self.supervisor.check_timeouts()
            for label, process in list(self._processes.items()):
                if (exit_code := process.poll()) is not None:
                    del self._processes[label]
                    self.supervisor.handle_exit(label, exit_code)
                    self._start_queued_processes()

    @contextlib.contextmanager
    def _defer_signals(self) -> Iterator[None]:
        def handle_signal(signal_number: int, _frame: object) -> None:
            self._has_received_signal = True
            # Summarizing can take seconds, and no node is left to stop, so it can be aborted.
            if self.supervisor.state is State.SUMMARIZING:
                signal.signal(signal_number, previous_handlers[signal_number])
                signal.raise_signal(signal_number)

        previous_handlers = {
            int(number): signal.signal(number, handle_signal) for number in list_launcher_signals()
        }
        try:
            yield
        finally:
            for number, handler in previous_handlers.items():
                signal.signal(number, handler)
