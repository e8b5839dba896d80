"""The base class of the monitor, analyzer, planner and executor nodes."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from adaptive_robot.loop.wiring import AgentStages
from adaptive_robot.ros import topics
from adaptive_robot.ros.stage import StageNode
from adaptive_robot.scenario.mission import build_mission


class LoopNode(StageNode):
    """Connects the MAPE stage of the node's own name to topics, by ``wiring.ROUTES``.

    The guard stops the robot if the heartbeat of any such node stops.

    Attributes:
        mission: The mission, as configured for this node's robot.
        stages: The robot's stages. A subclass accesses only its own, so no other is loaded.
    """

    def __init__(self, stage_name: str) -> None:
        super().__init__(stage_name, heartbeat_topic=topics.HEARTBEAT)
        self.mission = build_mission(self.run_directory.read_scenario(), self.agent)
        self.stages = AgentStages(self.mission.agent_config)
        self._stage_name = stage_name
        self._record_publishers: dict[type, Callable[[Any], None]] = {}

    def add_input(self, record_type: type, depth: int = topics.HISTORY_DEPTH) -> None:
        """Subscribe the stage to ``record_type``, with a queue of ``depth`` records."""
        self.subscribe_records(record_type, self.process_record, depth)

    def add_output(self, record_type: type, depth: int = topics.HISTORY_DEPTH) -> None:
        """Create the publisher for ``record_type``, which latches the last ``depth`` records."""
        self._record_publishers[record_type] = self.create_record_publisher(record_type, depth)

    def process_record(self, record: Any) -> None:
        """Pass ``record`` to the stage, and publish the stage's output."""
        self.publish_records(self.stages.deliver_record(self._stage_name, record))

    def publish_records(self, records: Iterable[Any]) -> None:
        """Publish each of ``records``, whose types must have been passed to ``add_output``."""
        for record in records:
            self._record_publishers[type(record)](record)
