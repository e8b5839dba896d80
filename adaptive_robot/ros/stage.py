"""The base class of the nodes that take part in a run and exchange its records."""

from __future__ import annotations

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from std_msgs.msg import String

from adaptive_robot.records.codec import TYPE_TAGS, DecodeError, decode_record, encode_record
from adaptive_robot.records.run_directory import RunFolder
from adaptive_robot.records.state_store import StateStore
from adaptive_robot.records.types import RecoverySnapshot
from adaptive_robot.ros import topics
from adaptive_robot.ros.node import MissionNode

RecordT = TypeVar("RecordT")

_WARNING_PERIOD_SECONDS = 5


class StageNode(MissionNode):
    """Publishes and receives records as JSON on latched topics.

    A record that is malformed, or that belongs to another run, is logged and ignored.

    Attributes:
        run_directory: The directory of the run.
        run_id: The id of the run.
        adopts_run_id: Whether no id was given, so that it takes that of each recovery snapshot.
        agent: The index of its robot.
        is_teammate: Whether it serves one robot of a team.
        state_store: The state that outlives the node.
        input_topics: The world's input topics whose messages the node stores in its inbox.
    """

    def __init__(self, name: str, *, heartbeat_topic: str | None = None) -> None:
        """Create the node ``name``, with a heartbeat on ``heartbeat_topic`` if given."""
        super().__init__(name, heartbeat_topic=heartbeat_topic)
        self.run_directory = RunFolder(Path(self.declare_parameter("run_folder")))
        self.run_id = self.declare_parameter("run_id")
        self.adopts_run_id = not self.run_id
        agent = self.declare_parameter("agent")
        self.agent = max(agent, 0)
        self.is_teammate = agent >= 0
        state_path = self.declare_parameter("state_directory")
        if not state_path:  # The node was started without a launcher.
            self._temporary_directory = tempfile.TemporaryDirectory()
            state_path = self._temporary_directory.name
        self.state_store = StateStore(Path(state_path))
        self.input_topics = self.declare_parameter("inputs").split()
        if self.input_topics:
            # The guard has no inputs, and these imports would delay its restart.
            from adaptive_robot.ros.inputs import subscribe_inputs
            from adaptive_robot.world.inbox import Inbox

            prefix, inbox = self._get_team_prefix(), Inbox(self.state_store)
            subscribe_inputs(self, prefix, self.input_topics, inbox)

    def create_record_publisher(
        self, record_type: type[RecordT], depth: int = topics.HISTORY_DEPTH, robot_name: str = ""
    ) -> Callable[[RecordT], None]:
        """Return a function that publishes records on the latched topic of ``record_type``.

        Args:
            record_type: The class of the records.
            depth: How many records a late subscriber receives.
            robot_name: For a node that serves a whole team, the robot whose topic to use.
        """
        topic = self._get_topic(record_type, robot_name)
        publisher = self.ros_node.create_publisher(String, topic, topics.create_latched_qos(depth))
        return lambda record: publisher.publish(String(data=encode_record(record, self.run_id)))

    def subscribe_records(
        self,
        record_type: type[RecordT],
        callback: Callable[[RecordT], Any],
        depth: int = topics.HISTORY_DEPTH,
        robot_name: str = "",
    ) -> Any:
        """Subscribe to the latched topic of ``record_type``, and return the subscription.

        Args:
            record_type: The class of the records.
            callback: Receives each valid record of this run.
            depth: The queue length. With 1, only the newest record is delivered.
            robot_name: For a node that serves a whole team, the robot whose topic to use.
        """
        topic = self._get_topic(record_type, robot_name)

        def handle_message(message: String) -> None:
            try:
                record = self._decode_record(message.data, record_type)
            except DecodeError as error:
                # A new mission publishes before a node without a run id has adopted its id.
                if not self.adopts_run_id:
                    self.ros_node.get_logger().warning(
                        f"ignored a message on {topic}: {error}",
                        throttle_duration_sec=_WARNING_PERIOD_SECONDS,
                    )
            else:
                callback(record)

        return self.ros_node.create_subscription(
            String, topic, handle_message, topics.create_latched_qos(depth)
        )

    def request_snapshot(self, callback: Callable[[RecoverySnapshot], None]) -> None:
        """Call ``callback`` once, with the knowledge node's recovery snapshot of the run."""

        def handle_snapshot(snapshot: RecoverySnapshot) -> None:
            # The rclpy executor still delivers what it had queued for a destroyed subscription.
            if self.ros_node.destroy_subscription(subscription):
                callback(snapshot)

        subscription = self.subscribe_records(RecoverySnapshot, handle_snapshot, depth=1)

    def _decode_record(self, text: str, record_type: type[RecordT]) -> RecordT:
        """Return the record in ``text``, or raise ``DecodeError`` if its type or run differs."""
        record, run_id = decode_record(text)
        if type(record) is not record_type:
            expected_tag, actual_tag = TYPE_TAGS[record_type], TYPE_TAGS[type(record)]
            raise DecodeError(f"expected the type '{expected_tag}', but found '{actual_tag}'")
        if record_type is RecoverySnapshot and self.adopts_run_id:
            self.run_id = run_id
        if run_id != self.run_id:
            raise DecodeError(f"expected the run id {self.run_id!r}, but found {run_id[:80]!r}")
        return record

    def _get_team_prefix(self) -> str:
        """Return the prefix that puts a relative name into the namespace of the whole mission."""
        return f"{self.ros_node.get_namespace().rpartition('/')[0]}/" if self.is_teammate else ""

    def _get_topic(self, record_type: type, robot_name: str) -> str:
        topic = topics.RECORD_TOPICS[record_type]
        if self.is_teammate and record_type in topics.TEAM_RECORD_TYPES:
            return self._get_team_prefix() + topic
        return topics.get_robot_topic(robot_name, topic)
