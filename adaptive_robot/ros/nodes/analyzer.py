"""The ROS node of the analyzer stage."""

from __future__ import annotations

from adaptive_robot.records.types import Assessment, Belief, RecoverySnapshot
from adaptive_robot.ros import topics
from adaptive_robot.ros.loop_node import LoopNode


class AnalyzerNode(LoopNode):
    """Publishes an assessment for each belief. Beliefs are buffered until the snapshot arrives."""

    def __init__(self) -> None:
        super().__init__("analyzer")
        self._analyzer = self.stages.analyzer
        self._is_restored = False
        self._buffered_beliefs: list[Belief] = []
        self.add_output(Assessment, topics.BACKLOG_DEPTH)
        self.subscribe_records(Belief, self._on_belief)
        self.request_snapshot(self._on_snapshot)

    def _on_snapshot(self, snapshot: RecoverySnapshot) -> None:
        if snapshot.assessment:
            self._analyzer.restore_state(snapshot.assessment, snapshot.learned_rates)
            self.publish_records([snapshot.assessment])
        self._is_restored = True
        for belief in self._buffered_beliefs:
            self.process_record(belief)
        self._buffered_beliefs.clear()

    def _on_belief(self, belief: Belief) -> None:
        if self._is_restored:
            self.process_record(belief)
        else:
            self._buffered_beliefs.append(belief)


NODE = AnalyzerNode
