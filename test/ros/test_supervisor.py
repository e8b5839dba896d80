"""Tests of the supervision state machine, with a fake clock and no processes."""

from signal import SIGCONT, SIGKILL, SIGTERM

import pytest

from adaptive_robot.errors import EXIT_BAD_INPUT
from adaptive_robot.ros.launcher.hang_detection import SAMPLE_PERIOD
from adaptive_robot.ros.launcher.node_group import NodeGroup, split_label
from adaptive_robot.ros.launcher.options import RunOptions
from adaptive_robot.ros.launcher.supervisor import (
    EXIT_WINDOW_SECONDS,
    KILL_TIMEOUT,
    MAX_EXIT_COUNT,
    State,
    Supervisor,
)

SINGLE_ROBOT = ("planner", "knowledge", "guard", "watchdog", "world", "dashboard")
TEAM = (
    *(f"{robot}/{node}" for robot in ("ada", "bob") for node in ("planner", "knowledge", "guard")),
    "world",
)


class FakeRun:
    """Its mission is over when the knowledge node exits with code 0."""

    opening_lines = ("opening",)

    def __init__(self, mission_count=1):
        self.has_pending_mission = True
        self.outcomes = []
        self._mission_count = mission_count

    def is_mission_over(self, label, exit_code):
        return (label, exit_code) == ("knowledge", 0)

    def finish_mission(self, *, is_interrupted, failure):
        self.outcomes.append((is_interrupted, failure))
        is_last = len(self.outcomes) == self._mission_count
        self.has_pending_mission = not (is_last or is_interrupted or failure)

    def format_closing_lines(self):
        return ["closing"]


class FakeSystem:
    """The process adapter, hang detector and clock of a supervisor that has started its nodes."""

    def __init__(self, labels=SINGLE_ROBOT, run=None):
        self.now = 0.0
        self.running, self.hung = set(), set()
        self.signals, self.lines, self.warnings = [], [], []
        nodes = NodeGroup(RunOptions())
        for robot, node_name in map(split_label, labels):
            nodes.add_node(node_name, {}, robot)
        self.supervisor = Supervisor(nodes, self, run, clock=lambda: self.now, hang_detector=self)
        self.supervisor.start_nodes()

    def start_process(self, label, command, environment):
        assert label not in self.running
        self.running.add(label)

    def send_signal(self, label, signal_number):
        assert label in self.running
        self.signals.append((label, signal_number))

    def get_pids(self):
        return dict.fromkeys(self.running, 0)

    def print_lines(self, lines):
        self.lines += filter(None, lines)

    def log_warning(self, message):
        self.warnings.append(message)

    def find_hung_nodes(self, pids):
        return sorted(self.hung & pids.keys())

    def get_recipients(self, signal_number):
        return {label for label, number in self.signals if number == signal_number}

    def advance_clock(self, seconds):
        self.now += seconds
        self.supervisor.check_timeouts()

    def exit_node(self, label, exit_code=1):
        self.running.remove(label)
        self.supervisor.handle_exit(label, exit_code)

    def crash_repeatedly(self, label):
        for _ in range(MAX_EXIT_COUNT):
            self.exit_node(label)

    def exit_all_nodes(self):
        for label in sorted(self.running):
            self.exit_node(label, 0)


def test_node_that_exits_is_restarted():
    system = FakeSystem()
    system.exit_node("planner")
    assert system.running == set(SINGLE_ROBOT)
    assert (system.supervisor.state, system.signals) == (State.RUNNING, [])


def test_crash_loop_fails_the_mission_and_cancels_later_ones():
    run = FakeRun(mission_count=2)
    system = FakeSystem(run=run)
    system.crash_repeatedly("planner")
    assert "planner" not in system.running
    system.exit_all_nodes()
    assert run.outcomes == [(False, "the planner node keeps ending")]
    assert (system.supervisor.state, system.supervisor.has_bad_input) == (State.FINISHED, False)


def test_exits_outside_the_window_are_not_counted():
    system = FakeSystem()
    for _ in range(3 * MAX_EXIT_COUNT):
        system.exit_node("planner")
        system.advance_clock(EXIT_WINDOW_SECONDS / (MAX_EXIT_COUNT - 1))
    assert system.supervisor.state is State.RUNNING


def test_bad_input_fails_the_mission_without_a_restart():
    system = FakeSystem()
    system.exit_node("world", EXIT_BAD_INPUT)
    assert "world" not in system.running
    assert system.supervisor.has_bad_input
    assert system.supervisor.failure == "the world node refused its input"


@pytest.mark.parametrize("exit_codes", [[EXIT_BAD_INPUT], [1] * MAX_EXIT_COUNT])
def test_mission_continues_without_the_dashboard(exit_codes):
    system = FakeSystem()
    for exit_code in exit_codes:
        system.exit_node("dashboard", exit_code)
    assert "dashboard" not in system.running
    assert (system.supervisor.state, system.supervisor.failure) == (State.RUNNING, "")


def test_team_continues_while_one_robot_has_all_of_its_nodes():
    system = FakeSystem(TEAM)
    system.crash_repeatedly("ada/planner")
    system.crash_repeatedly("ada/guard")
    assert system.supervisor.state is State.RUNNING
    system.crash_repeatedly("bob/planner")
    assert system.supervisor.failure == "the bob/planner node keeps ending"
    assert system.get_recipients(SIGTERM) == {"bob/guard"}


@pytest.mark.parametrize("label", ["ada/knowledge", "world"])
def test_team_cannot_continue_without_a_journal_or_the_world(label):
    system = FakeSystem(TEAM)
    system.crash_repeatedly(label)
    assert system.supervisor.failure == f"the {label} node keeps ending"


def test_hung_node_is_killed_at_the_next_sample_and_restarted():
    system = FakeSystem()
    system.advance_clock(0)
    system.hung.add("world")
    system.advance_clock(SAMPLE_PERIOD / 2)
    assert system.signals == []
    system.advance_clock(SAMPLE_PERIOD / 2)
    assert system.signals == [("world", SIGKILL)]
    assert system.warnings == ["The world node is frozen."]
    system.exit_node("world", -SIGKILL)
    assert "world" in system.running


@pytest.mark.parametrize("is_interrupted", [False, True])
def test_safety_nodes_exit_before_other_nodes_are_signalled(is_interrupted):
    run = FakeRun()
    system = FakeSystem(run=run)
    if is_interrupted:
        system.supervisor.handle_interrupt()
    system.exit_node("knowledge", 0)
    system.exit_node("guard", 0)
    assert system.get_recipients(SIGTERM) == system.get_recipients(SIGCONT) == {"guard", "watchdog"}
    system.exit_node("watchdog", 0)
    assert system.get_recipients(SIGTERM) == set(SINGLE_ROBOT) - {"knowledge"}
    assert run.outcomes == []
    system.exit_all_nodes()
    assert run.outcomes == [(is_interrupted, "")]
    assert (system.supervisor.state, system.get_recipients(SIGKILL)) == (State.FINISHED, set())


def test_each_shutdown_phase_kills_its_nodes_after_the_timeout():
    system = FakeSystem(("guard", "watchdog", "planner"))
    system.supervisor.handle_interrupt()
    system.exit_node("watchdog", 0)
    system.advance_clock(KILL_TIMEOUT / 2)
    system.supervisor.handle_interrupt()  # This must not extend the deadline.
    assert system.get_recipients(SIGKILL) == set()
    system.advance_clock(KILL_TIMEOUT / 2)
    assert system.get_recipients(SIGKILL) == {"guard"}
    assert "planner" in system.get_recipients(SIGTERM)
    system.exit_node("guard", -SIGKILL)
    system.advance_clock(KILL_TIMEOUT)
    assert system.get_recipients(SIGKILL) == {"guard", "planner"}
    assert system.supervisor.state is State.STOPPING_OTHER_NODES
    system.exit_node("planner", -SIGKILL)
    assert system.supervisor.state is State.FINISHED


def test_shutdown_without_local_safety_nodes_signals_all_nodes_at_once():
    system = FakeSystem(("planner", "world"))
    system.supervisor.handle_interrupt()
    assert system.get_recipients(SIGTERM) == {"planner", "world"}


def test_next_mission_starts_all_nodes_with_new_exit_counts():
    system = FakeSystem(run=FakeRun(mission_count=2))
    system.crash_repeatedly("dashboard")
    system.exit_node("knowledge", 0)
    system.exit_all_nodes()
    system.exit_node("dashboard")
    assert system.running == set(SINGLE_ROBOT)
    system.advance_clock(KILL_TIMEOUT)
    assert system.get_recipients(SIGKILL) == set()
    system.exit_node("knowledge", 0)
    system.exit_all_nodes()
    assert system.lines == ["opening", "closing"] * 2
    assert system.supervisor.state is State.FINISHED


def test_interrupt_during_shutdown_cancels_the_next_mission():
    system = FakeSystem(run=FakeRun(mission_count=2))
    system.exit_node("knowledge", 0)
    system.supervisor.handle_interrupt()
    system.exit_all_nodes()
    assert (system.supervisor.state, system.running) == (State.FINISHED, set())
