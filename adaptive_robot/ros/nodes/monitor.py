"""The ROS node of the monitor stage."""

from __future__ import annotations

from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import Odometry

from adaptive_robot.records.types import Belief, Blockage, Intent, Observation, RecoverySnapshot
from adaptive_robot.robot.messages import read_pose
from adaptive_robot.ros import topics
from adaptive_robot.ros.conversions import MAP_FRAME, stamp_to_seconds
from adaptive_robot.ros.loop_node import LoopNode


class MonitorNode(LoopNode):
    """Publishes the robot's pose for each odometry message, and a belief for each observation."""

    def __init__(self) -> None:
        super().__init__("monitor")
        config = self.mission.agent_config
        self._monitor = self.stages.monitor
        self.add_output(Belief)
        self._pose_message = PoseStamped()
        self._pose_message.header.frame_id = MAP_FRAME
        self._pose_publisher = self.ros_node.create_publisher(
            PoseStamped, topics.POSE, topics.LATEST_ONLY_QOS
        )
        odometry_topic = self.declare_parameter("odometry")
        self.ros_node.create_subscription(
            Odometry, odometry_topic, self._on_odometry, topics.SENSOR_QOS
        )
        self.add_input(Blockage)
        if config.team:
            self.add_input(Intent)
        if config.domain.senses:
            self.request_snapshot(self._on_snapshot)
        else:  # There is no belief to restore, so it need not depend on the knowledge node.
            self.add_input(Observation)

    def _on_snapshot(self, snapshot: RecoverySnapshot) -> None:
        if snapshot.assessment:
            self._monitor.restore_state(snapshot.assessment)
        self.add_input(Observation)

    def _on_odometry(self, odometry: Odometry) -> None:
        self._pose_message.header.stamp = odometry.header.stamp
        self._pose_message.pose = odometry.pose.pose
        self._pose_publisher.publish(self._pose_message)
        clock, pose = stamp_to_seconds(odometry.header.stamp), read_pose(odometry.pose.pose)
        self.publish_records(self._monitor.handle_pose(clock, pose))


NODE = MonitorNode
