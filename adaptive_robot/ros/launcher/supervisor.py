"""The state machine that supervises node processes. An adapter performs all process I/O."""

from __future__ import annotations

import enum
import math
import signal
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Protocol

from adaptive_robot.errors import EXIT_BAD_INPUT
from adaptive_robot.ros.launcher.hang_detection import SAMPLE_PERIOD, HangDetector
from adaptive_robot.ros.launcher.node_group import (
    DASHBOARD_NODE,
    SAFETY_NODES,
    NodeGroup,
    split_label,
)

if TYPE_CHECKING:
    from adaptive_robot.ros.launcher.run import Run

POLL_PERIOD = 0.05
"""The interval in seconds at which an adapter calls ``Supervisor.check_timeouts``."""
KILL_TIMEOUT = 3.0
"""The time in seconds between a node's SIGTERM and its SIGKILL."""
MAX_EXIT_COUNT, EXIT_WINDOW_SECONDS = 5, 20.0
"""A node that exits this many times within the window is not restarted."""


class ProcessAdapter(Protocol):
    """Controls processes for a ``Supervisor``, and reports each exit to its ``handle_exit``."""

    def start_process(self, label: str, command: list[str], environment: dict[str, str]) -> None:
        """Start the process of the node ``label``."""

    def send_signal(self, label: str, signal_number: signal.Signals) -> None:
        """Send a signal to the process of the node ``label``."""

    def get_pids(self) -> Mapping[str, int]:
        """Return the process ID of each running node, by label."""

    def print_lines(self, lines: Sequence[str]) -> None:
        """Print a mission's opening or closing lines."""

    def log_warning(self, message: str) -> None:
        """Report that a node has hung or exited."""


class State(enum.Enum):
    """The states of a ``Supervisor``, in order. Another mission returns it to ``RUNNING``."""

    IDLE = enum.auto()
    RUNNING = enum.auto()
    STOPPING_SAFETY_NODES = enum.auto()
    STOPPING_OTHER_NODES = enum.auto()
    SUMMARIZING = enum.auto()
    FINISHED = enum.auto()


class Supervisor:
    """Starts nodes, restarts those that exit or hang, and stops them in order.

    The safety nodes are stopped first, so that their zero velocity reaches a base or a simulator
    that is still running.

    Attributes:
        state: The current state.
        is_interrupted: Whether ``handle_interrupt`` was called.
        failure: Why the supervisor gave up, or an empty string. It is stored in the summary.
        has_bad_input: Whether a node rejected its parameters or an input file.
    """

    def __init__(
        self,
        nodes: NodeGroup,
        adapter: ProcessAdapter,
        run: Run | None = None,
        *,
        clock: Callable[[], float] = time.monotonic,
        hang_detector: HangDetector | None = None,
    ) -> None:
        """Create an idle supervisor.

        Args:
            nodes: The nodes to run.
            adapter: Starts and signals their processes.
            run: Decides when a mission is over, and fills ``nodes`` for the next one. Without it,
                the nodes run until an interrupt or a failure.
            clock: Returns a monotonic time in seconds.
            hang_detector: Replaces the default detector.
        """
        self.state = State.IDLE
        self.is_interrupted = False
        self.failure = ""
        self.has_bad_input = False
        self._nodes, self._adapter, self._run = nodes, adapter, run
        self._clock = clock
        self._hang_detector = hang_detector or HangDetector()
        self._running: set[str] = set()
        self._stopping: set[str] = set()
        self._abandoned: set[str] = set()
        self._exit_times: dict[str, list[float]] = defaultdict(list)
        self._next_hang_check = -math.inf
        self._kill_deadline = math.inf

    def start_nodes(self) -> None:
        """Print the opening lines of the current mission, and start all of its nodes."""
        self.state = State.RUNNING
        self._abandoned.clear()
        self._exit_times.clear()
        if self._run:
            self._adapter.print_lines(self._run.opening_lines)
        for label in self._nodes.commands:
            self._start_node(label)

    def handle_interrupt(self) -> None:
        """Stop all nodes, and start no further mission. Repeated calls have no effect."""
        self.is_interrupted = True
        if self.state is State.RUNNING:
            self._stop_safety_nodes()

    def handle_exit(self, label: str, exit_code: int) -> None:
        """Process the exit of the node ``label``: restart it, abandon it, or stop the mission."""
        self._running.remove(label)
        if self.state is not State.RUNNING:
            self._stopping.discard(label)
            self._advance_shutdown()
        elif self._run and self._run.is_mission_over(label, exit_code):
            self._stop_safety_nodes()
        else:
            self._handle_unexpected_exit(label, exit_code)

    def check_timeouts(self) -> None:
        """Kill the nodes that hang, or that are still running ``KILL_TIMEOUT`` after SIGTERM."""
        now = self._clock()
        if self.state is State.RUNNING and now >= self._next_hang_check:
            self._next_hang_check = now + SAMPLE_PERIOD
            for label in self._hang_detector.find_hung_nodes(self._adapter.get_pids()):
                self._adapter.send_signal(label, signal.SIGKILL)
                self._adapter.log_warning(f"The {label} node is frozen.")
        elif self._stopping and now >= self._kill_deadline:
            for label in sorted(self._stopping):
                self._adapter.send_signal(label, signal.SIGKILL)
            self._stopping.clear()
            self._advance_shutdown()

    def _start_node(self, label: str) -> None:
        self._adapter.start_process(label, self._nodes.commands[label], self._nodes.environment)
        self._running.add(label)

    def _handle_unexpected_exit(self, label: str, exit_code: int) -> None:
        now = self._clock()
        recent = [then for then in self._exit_times[label] if now - then < EXIT_WINDOW_SECONDS]
        self._exit_times[label] = [*recent, now]
        is_crash_looping = len(self._exit_times[label]) >= MAX_EXIT_COUNT
        if exit_code == EXIT_BAD_INPUT and label != DASHBOARD_NODE:
            self.has_bad_input = True
            self._abort_mission(f"the {label} node refused its input")
        elif exit_code != EXIT_BAD_INPUT and not is_crash_looping:
            self._adapter.log_warning(f"The {label} node exited; restarting it.")
            self._start_node(label)
        elif self._is_optional(label):
            self._abandoned.add(label)
            self._adapter.log_warning(f"The {label} node failed; the mission continues without it.")
        else:
            self._abort_mission(f"the {label} node keeps ending")

    def _is_optional(self, label: str) -> bool:
        """Return whether the mission can continue without the node ``label``.

        A team continues without a robot as long as another robot still has all of its nodes.
        """
        robot, node_name = split_label(label)
        if not robot or node_name == "knowledge":
            return label == DASHBOARD_NODE
        robots = {split_label(other)[0] for other in self._nodes.commands}
        degraded_robots = {split_label(other)[0] for other in self._abandoned}
        return bool(robots - degraded_robots - {robot, ""})

    def _abort_mission(self, failure: str) -> None:
        self.failure = failure
        self._stop_safety_nodes()

    def _stop_safety_nodes(self) -> None:
        self.state = State.STOPPING_SAFETY_NODES
        self._terminate_nodes(
            {label for label in self._running if split_label(label)[1] in SAFETY_NODES}
        )

    def _terminate_nodes(self, labels: set[str]) -> None:
        self._stopping = labels
        self._kill_deadline = self._clock() + KILL_TIMEOUT
        for label in sorted(labels):
            self._adapter.send_signal(label, signal.SIGTERM)
            self._adapter.send_signal(label, signal.SIGCONT)  # A stopped process cannot exit.
        self._advance_shutdown()

    def _advance_shutdown(self) -> None:
        if self._stopping:
            return
        if self.state is State.STOPPING_SAFETY_NODES:
            self.state = State.STOPPING_OTHER_NODES
            self._terminate_nodes(set(self._running))
        elif not self._running:
            self._finish_mission()

    def _finish_mission(self) -> None:
        self.state = State.SUMMARIZING
        if self._run:
            self._run.finish_mission(is_interrupted=self.is_interrupted, failure=self.failure)
            self._adapter.print_lines(["", *self._run.format_closing_lines()])
        if self._run and self._run.has_pending_mission:
            self.start_nodes()
        else:
            self.state = State.FINISHED
