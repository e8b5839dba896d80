"""The hardware back end, which converts a base's odometry to a map pose and a mission clock."""

from __future__ import annotations

import math
import time

from geometry_msgs.msg import PoseWithCovarianceStamped
from nav_msgs.msg import Odometry

from adaptive_robot.core.geometry import Pose
from adaptive_robot.loop.hardware_state import HardwareState
from adaptive_robot.records.types import (
    GuardStatus,
    MotionInhibit,
    OdometryOrigin,
    RecoverySnapshot,
    RobotPose,
)
from adaptive_robot.robot.localiser import PoseEstimate
from adaptive_robot.robot.messages import read_pose, write_pose
from adaptive_robot.ros import conversions, topics
from adaptive_robot.ros.nav2 import find_nav2_fault
from adaptive_robot.ros.stage import StageNode
from adaptive_robot.scenario.mission import build_mission

_GRAPH_POLL_PERIOD = 0.5
_WARNING_PERIOD = 5.0
_VARIANCE_INDICES = (0, 7, 35)  # x, y and yaw on the diagonal of a row-major 6 x 6 covariance.


class HardwareNode(StageNode):
    """Publishes no odometry to the loop while it inhibits motion, so no command is generated."""

    def __init__(self) -> None:
        super().__init__("hardware")
        self._uses_nav2 = self.declare_parameter("nav2")
        self._uses_sim_time = self.ros_node.get_parameter("use_sim_time").value
        self._mission = build_mission(self.run_directory.read_scenario(), self.agent)
        self._state = HardwareState(
            self._mission, uses_stamp_time=self._uses_sim_time, uses_nav2=self._uses_nav2
        )
        self._graph_faults = ["waiting for the hardware node"]
        self._inhibit_reason: str | None = None
        self._odometry_origin: Pose | None = None
        self._next_graph_poll = 0.0
        self._next_warning_time = time.monotonic() + _WARNING_PERIOD

        self._odometry = Odometry(child_frame_id=conversions.BASE_FRAME)
        self._odometry.header.frame_id = conversions.MAP_FRAME
        self._odometry_publisher = self.ros_node.create_publisher(
            Odometry, topics.MAP_ODOM, topics.RELIABLE_QOS
        )
        self._publish_robot_pose = self.create_record_publisher(RobotPose, depth=1)
        self._publish_odometry_origin = self.create_record_publisher(OdometryOrigin, depth=1)
        self._publish_motion_inhibit = self.create_record_publisher(MotionInhibit, depth=1)
        self.request_snapshot(self._on_snapshot)

    def on_heartbeat_timer(self) -> None:
        """Check the ROS graph, and keep the mission clock running even without odometry."""
        now = time.monotonic()
        if now >= self._next_graph_poll:
            self._poll_graph(now)
        if now >= self._next_warning_time:
            self._next_warning_time = now + _WARNING_PERIOD
            self.ros_node.get_logger().warning("waiting for the guard: run 'adaptive-robot guard'")
        self._update_motion_inhibit(now)
        if robot_pose := self._state.get_pose_without_odometry(now):
            self._publish_robot_pose(robot_pose)

    def _poll_graph(self, now: float) -> None:
        self._next_graph_poll = now + _GRAPH_POLL_PERIOD
        self._inhibit_reason = None  # Publish it again, in case the guard has restarted.
        self._graph_faults = [find_nav2_fault(self.ros_node)] if self._uses_nav2 else []
        if self._uses_sim_time and not self.ros_node.get_publishers_info_by_topic(topics.CLOCK):
            self._graph_faults.append("use_sim_time is set, but nothing publishes /clock")
        if self.ros_node.get_publishers_info_by_topic(topics.GUARD_HEARTBEAT):
            self._next_warning_time = now + _WARNING_PERIOD

    def _on_snapshot(self, snapshot: RecoverySnapshot) -> None:
        self._state.restore_state(snapshot)
        topic = topics.INITIAL_POSE if self._mission.uses_dead_reckoning else topics.AMCL_POSE
        self.subscribe_any_qos(PoseWithCovarianceStamped, topic, self._on_pose_estimate)
        self.ros_node.create_subscription(
            Odometry, topics.ODOM, self._on_odometry, topics.SENSOR_QOS
        )
        self.subscribe_records(GuardStatus, self._state.handle_guard_status, depth=1)

    def _on_pose_estimate(self, message: PoseWithCovarianceStamped) -> None:
        x_std, y_std, yaw_std = (
            math.sqrt(abs(message.pose.covariance[index])) for index in _VARIANCE_INDICES
        )
        stamp, now = conversions.stamp_to_seconds(message.header.stamp), time.monotonic()
        pose = read_pose(message.pose.pose)
        self._state.localiser.handle_pose_estimate(
            PoseEstimate(stamp, now, pose, max(x_std, y_std), yaw_std)
        )
        self._update_motion_inhibit(now)

    def _on_odometry(self, message: Odometry) -> None:
        reading = conversions.read_odometry(message)
        if not (reading and self._state.handle_odometry(reading)):
            return
        origin = self._state.localiser.map_to_odom
        if self._mission.uses_dead_reckoning and origin != self._odometry_origin:
            self._odometry_origin = origin
            self._publish_odometry_origin(OdometryOrigin(time.time(), origin or ()))
        self._update_motion_inhibit(reading.receive_time)
        if robot_pose := self._state.robot_pose:
            if not self._inhibit_reason:
                self._odometry.header.stamp = conversions.seconds_to_stamp(robot_pose.clock)
                self._odometry.twist = message.twist
                write_pose(robot_pose.pose, self._odometry.pose.pose)
                self._odometry_publisher.publish(self._odometry)
            self._publish_robot_pose(robot_pose)

    def _update_motion_inhibit(self, now: float) -> None:
        reason = "; ".join(filter(None, [self._state.get_fault_reason(now), *self._graph_faults]))
        if reason != self._inhibit_reason:
            self._inhibit_reason = reason
            self._publish_motion_inhibit(MotionInhibit(reason))


NODE = HardwareNode
