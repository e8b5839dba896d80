"""The knowledge node, which is the journal's only writer and publishes the recovery snapshot."""

from __future__ import annotations

import contextlib
import math
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from adaptive_robot.loop.knowledge import Knowledge
from adaptive_robot.loop.log_formatter import LogFormatter
from adaptive_robot.records.codec import encode_record
from adaptive_robot.records.types import (
    Assessment,
    Blockage,
    Decision,
    ExecutionReport,
    GuardStatus,
    Intent,
    Notice,
    OdometryOrigin,
    RecoverySnapshot,
    Stance,
    Truth,
)
from adaptive_robot.ros import topics
from adaptive_robot.ros.console import NonBlockingConsole
from adaptive_robot.ros.markers import MarkerPublisher
from adaptive_robot.ros.stage import StageNode
from adaptive_robot.scenario.mission import Mission, build_mission
from adaptive_robot.world.write_ahead_log import WriteAheadLog

_SHUTDOWN_TIMEOUT_SECONDS = 1.0
_STARTUP_POLL_PERIOD_SECONDS = 1.0
_WRITE_ERROR_PERIOD_SECONDS = 30
_RECORDS_PER_CHECKPOINT = 1000
_WORLD_RECORD_TYPES = (Truth, Notice)
_ROBOT_RECORD_TYPES = (
    Assessment,
    Stance,
    Decision,
    ExecutionReport,
    Blockage,
    GuardStatus,
    OdometryOrigin,
)


class KnowledgeNode(StageNode):
    """Journals the records, logs them on standard output, and publishes markers for RViz.

    A team has one such node for the world's records, and one for each robot.
    """

    def __init__(self) -> None:
        super().__init__("knowledge")
        mission = build_mission(self.run_directory.read_scenario(), self.agent)
        config = mission.agent_config
        self._ends_with_mission = self.declare_parameter("in_charge")
        is_team_wide = config.team is not None and not self.is_teammate
        recent_records = self.run_directory.checkpoints.read_recent_records()
        self._knowledge = Knowledge(config, recent_records, is_team_wide=is_team_wide)
        self.run_directory.summary_path.unlink(missing_ok=True)
        with self._log_write_errors():
            self.run_directory.checkpoints.reserve_disk_space()
        self._console = NonBlockingConsole()
        self._log_formatter = self._create_log_formatter(mission)
        self._record_count = 0
        self._shutdown_deadline = math.inf
        self._next_poll_time = 0.0
        self._publish_snapshot = self.create_record_publisher(RecoverySnapshot, depth=1)
        # Nodes that restart with this one must not resume from an earlier step than the world.
        for truth in WriteAheadLog(self.state_store).list_truths_after(
            self._knowledge.snapshot.truth
        ):
            self._add_record(truth)
        self._publish_snapshot(self._knowledge.snapshot)
        self._markers = MarkerPublisher(self.ros_node, config)
        for record_type in (*_WORLD_RECORD_TYPES, *(() if is_team_wide else _ROBOT_RECORD_TYPES)):
            self.subscribe_records(record_type, self._on_record, topics.BACKLOG_DEPTH)
        if self.is_teammate:
            self.subscribe_records(Intent, self._on_intent)

    def on_idle(self) -> float:
        """Exit once the mission's final assessment has arrived, or the wait for it times out."""
        if self._knowledge.is_mission_over and self._ends_with_mission:
            now = time.monotonic()
            self._shutdown_deadline = min(self._shutdown_deadline, now + _SHUTDOWN_TIMEOUT_SECONDS)
            assessment = self._knowledge.snapshot.assessment
            if (assessment and assessment.over) or now > self._shutdown_deadline:
                self.request_shutdown()
                return 0.0
        return super().on_idle()

    def on_heartbeat_timer(self) -> None:
        """Log why the robot has not started yet, and publish the belief as markers."""
        if time.monotonic() >= self._next_poll_time:
            self._next_poll_time = time.monotonic() + _STARTUP_POLL_PERIOD_SECONDS
            self._console.write_lines(self._log_formatter.poll_startup_status())
        self._markers.publish_markers(self._knowledge.snapshot.assessment)

    def close(self) -> None:
        """Write the summary and a checkpoint, however the run ended, and flush the log."""
        with self._log_write_errors():
            self.run_directory.checkpoints.release_disk_space()
            self.run_directory.write_summary(self._knowledge.get_summary())
        self._write_checkpoint()
        self._console.write_lines(timeout=_SHUTDOWN_TIMEOUT_SECONDS)

    def _create_log_formatter(self, mission: Mission) -> LogFormatter:
        assessment = self._knowledge.snapshot.assessment
        logged_revision = assessment.moment.revision if assessment else -1
        name_width = max(len(config.name) for config in mission.agent_configs)
        robot_name = "" if self._ends_with_mission else mission.agent_config.name.ljust(name_width)
        return LogFormatter(mission.agent_config.domain, logged_revision, robot_name)

    def _on_intent(self, intent: Intent) -> None:
        if intent.agent == self.agent:
            # The robot's belief is already in the journal, in its assessments.
            self._on_record(replace(intent, sightings=None))

    def _on_record(self, record: Any) -> None:
        previous_snapshot = self._knowledge.snapshot
        self._add_record(record)
        if self._knowledge.snapshot is not previous_snapshot:
            self._publish_snapshot(self._knowledge.snapshot)

    def _add_record(self, record: Any) -> None:
        if not self._knowledge.add_record(record):
            return
        with self._log_write_errors():
            self.run_directory.journal.append_line(encode_record(record, self.run_id))
        self._console.write_lines(self._log_formatter.format_record(record))
        self._record_count += 1
        if self._record_count % _RECORDS_PER_CHECKPOINT == 0:
            self._write_checkpoint()

    def _write_checkpoint(self) -> None:
        with self._log_write_errors():
            checkpoint = self._knowledge.create_checkpoint(self.run_directory.journal.size_bytes)
            self.run_directory.checkpoints.write_checkpoint(checkpoint)

    @contextlib.contextmanager
    def _log_write_errors(self) -> Iterator[None]:
        """Log and suppress ``OSError``, so that a full disk loses records but not the mission."""
        try:
            yield
        except OSError as error:
            self.ros_node.get_logger().error(
                f"cannot write to {self.run_directory.path}: {error.strerror}",
                throttle_duration_sec=_WRITE_ERROR_PERIOD_SECONDS,
            )


NODE = KnowledgeNode
