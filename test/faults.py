"""Kills and suspends the nodes of a running mission, and checks the mission's records."""

import contextlib
import time
from collections import Counter
from typing import NamedTuple

import psutil
from geometry_msgs.msg import TwistStamped
from mission_process import wait_until
from std_msgs.msg import String

from adaptive_robot import Assessment, Scenario, Truth
from adaptive_robot.ros import topics
from adaptive_robot.ros.conversions import is_stop_command

SAFETY_CRITICAL_NODES = ("monitor", "analyzer", "planner", "executor", "guard", "watchdog")
"""The robot must stop if any of these nodes fails."""


class Fault(NamedTuple):
    """Times are measured from the fault. ``stop_seconds`` is ``None`` if no stop was required."""

    node: str
    is_freeze: bool
    stop_seconds: float | None
    recovery_seconds: float


class FaultInjector:
    def __init__(self, client, namespace="/sim"):
        self._commands = client.collect_messages(TwistStamped, f"{namespace}/cmd_vel")
        self._health = client.collect_messages(String, f"{namespace}/health", topics.SENSOR_QOS)
        self._truths = client.collect_messages(
            String, f"{namespace}/world/truth", topics.create_latched_qos(1)
        )

    def wait_until_running(self, mission):
        heartbeat_count = len(self._health)
        names = wait_until(mission.find_nodes).keys
        wait_until(
            lambda: {heartbeat.data for heartbeat in self._health[heartbeat_count:]} >= names(), 120
        )
        wait_until(lambda: self._is_moving)

    def inject_fault(self, mission, node, *, is_freeze):
        """Return the measured ``Fault``, or ``None`` if the mission ends before recovery."""

        def measure_until(condition):
            wait_until(lambda: condition() or mission.process.poll() is not None)
            return time.monotonic() - fault_time

        if not (process := mission.find_nodes().get(node)):
            return None
        must_stop, fault_time = self._is_moving and node in SAFETY_CRITICAL_NODES, time.monotonic()
        with contextlib.suppress(psutil.NoSuchProcess):
            (process.suspend if is_freeze else process.kill)()
        command_count = len(self._commands)
        stop_seconds = (
            measure_until(lambda: any(map(is_stop_command, self._commands[command_count:])))
            if must_stop
            else None
        )
        measure_until(lambda: not process.is_running())
        heartbeat_count, truth_count = len(self._health), len(self._truths)
        measure_until(
            lambda: any(heartbeat.data == node for heartbeat in self._health[heartbeat_count:])
        )
        command_count = len(self._commands)
        measure_until(lambda: node != "world" or self._truths[truth_count:])
        recovery_seconds = measure_until(
            lambda: not all(map(is_stop_command, self._commands[command_count:]))
        )
        if mission.process.poll() is not None:
            return None
        return Fault(node, is_freeze, stop_seconds, recovery_seconds)

    @property
    def _is_moving(self):
        return bool(self._commands and self._commands[-1].twist != TwistStamped().twist)


def assert_consistent_mission(mission):
    """Assert that the mission was achieved, and that no record is missing or duplicated."""
    assert mission.wait_for_exit(600) == 0, mission.stdout[-2000:] + mission.stderr[-2000:]
    truths, summary = mission.read_records(Truth), mission.run_directory.read_summary()
    assert [truth.moment.revision for truth in truths] == list(range(len(truths)))
    assert {truth.tally["victims"] for truth in truths} == {summary["rescued"]}
    rescued = [truth.tally["rescued"] for truth in truths]
    assert rescued == sorted(rescued)
    assert summary["collisions"] == 0

    scheduled = Scenario(mission.run_directory.scenario_path).mission().events
    expected_counts = {
        step: len(events) for step, events in scheduled.items() if step <= summary["steps"]
    }
    assert Counter(truth.moment.step for truth in truths for _ in truth.events) == expected_counts
    assessments = mission.read_records(Assessment)
    revisions = [assessment.moment.revision for assessment in assessments]
    assert revisions == sorted(set(revisions))
    for assessment in assessments:
        goals = truths[assessment.moment.revision].goals
        assert [(g.spec, g.verdict) for g in assessment.goals] == [
            (g.spec, g.verdict) for g in goals
        ]
    assert summary["surprises"] == sum(assessment.has_surprise for assessment in assessments)
