"""The ROS node of the planner stage."""

from __future__ import annotations

import time

from adaptive_robot.compilation import get_compiler_error
from adaptive_robot.loop.episode import compile_constrained_search
from adaptive_robot.records.types import (
    MODES,
    Assessment,
    Decision,
    Intent,
    RecoverySnapshot,
    Stance,
)
from adaptive_robot.ros import topics
from adaptive_robot.ros.diagnostics import DiagnosticsPublisher
from adaptive_robot.ros.loop_node import LoopNode


class PlannerNode(LoopNode):
    """Searches in slices between callbacks, so a new assessment interrupts it in milliseconds."""

    def __init__(self) -> None:
        super().__init__("planner")
        self._planner = self.stages.planner
        self.add_output(Decision, topics.BACKLOG_DEPTH)
        self.add_output(Stance)
        if self.mission.agent_config.team:
            self.add_output(Intent, depth=2)
        self._diagnostics = DiagnosticsPublisher(self.ros_node)
        self._adaptation_status: Stance | None = None
        self._mission_time = 0.0
        self.request_snapshot(self._on_snapshot)
        compile_constrained_search(self.mission)
        if not self._planner.warm_up():
            self._log_uncompiled_search()

    def on_idle(self) -> float:
        """Run one slice of planning, and return the seconds until the next call is due."""
        if not self._planner.has_work:
            return super().on_idle()
        if decision := self._planner.run_slice():
            for update in self._planner.take_updates():
                self.publish_records([update])
                if isinstance(update, Stance):
                    self._adaptation_status = update
                    self._publish_diagnostics()
            self.publish_records([decision])
        return 0.0

    def on_heartbeat_timer(self) -> None:
        """Publish the heartbeat, and the adaptation mode when diagnostics are due."""
        super().on_heartbeat_timer()
        if self._diagnostics.is_due:
            self._publish_diagnostics()

    def _on_snapshot(self, snapshot: RecoverySnapshot) -> None:
        self._planner.restore_state(snapshot.risk_budgets)
        self.subscribe_records(Assessment, self._on_assessment, depth=1)

    def _on_assessment(self, assessment: Assessment) -> None:
        self._mission_time = assessment.moment.clock
        self.process_record(assessment)

    def _log_uncompiled_search(self) -> None:
        logger = self.ros_node.get_logger()
        if compiler_error := get_compiler_error():
            logger.warning(f"planning runs uncompiled, within a deadline, because {compiler_error}")
        else:
            logger.info("the domain runs as plain Python; 'adaptive-robot check' gives the reason")

    def _publish_diagnostics(self) -> None:
        if status := self._adaptation_status:
            rates = {name: f"{rate:.4g}" for name, rate in status.rates.items()}
            level = MODES.index(status.mode)
            message = self._diagnostics.create_status(
                level, status.mode, values={"reason": status.reason} | rates
            )
            use_sim_time = self.ros_node.get_parameter("use_sim_time").value
            self._diagnostics.publish_statuses(
                [message], self._mission_time if use_sim_time else time.time()
            )


NODE = PlannerNode
