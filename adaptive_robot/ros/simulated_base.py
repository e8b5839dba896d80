"""The topics of one simulated robot: it takes ``cmd_vel``, and publishes odometry, scans and tf."""

from __future__ import annotations

import array
import importlib.util
import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from geometry_msgs.msg import TransformStamped, TwistStamped
from nav_msgs.msg import Odometry
from numpy.typing import NDArray
from rclpy.node import Node
from sensor_msgs.msg import LaserScan
from std_msgs.msg import Header

from adaptive_robot.core.geometry import Pose, Velocity
from adaptive_robot.robot.kinematics import BEAM_ANGLES, LIDAR_MIN_RANGE, SCAN_PERIOD
from adaptive_robot.robot.messages import (
    read_pose,
    read_velocity,
    write_pose,
    write_velocity,
    write_yaw,
)
from adaptive_robot.robot.profile import Profile
from adaptive_robot.ros import topics
from adaptive_robot.ros.conversions import (
    BASE_FRAME,
    LIDAR_FRAME,
    MAP_FRAME,
    ODOM_FRAME,
    is_stop_command,
    seconds_to_stamp,
)

_ODOMETRY_REPUBLISH_PERIOD = 0.12
_SCAN_REPUBLISH_PERIOD = 2.5 * _ODOMETRY_REPUBLISH_PERIOD


class SimulatedBase:
    """The ROS interface of a simulated base.

    While the clock waits, it republishes the latest readings for subscribers that missed them.
    """

    def __init__(
        self,
        node: Node,
        robot: str,
        profile: Profile,
        on_response: Callable[[Velocity | None], None],
    ) -> None:
        """Create the publishers and subscriptions.

        Args:
            node: The simulator's node.
            robot: The robot's name, which is empty for a single robot.
            profile: The robot's model.
            on_response: Called with the guard's velocity for the latest odometry, or with ``None``
                for a stop command.
        """
        self._on_response = on_response
        self._next_odometry_time = self._next_scan_time = math.inf
        self._odometry = Odometry(child_frame_id=BASE_FRAME)
        self._odometry.header.frame_id = ODOM_FRAME
        self._scan = _create_empty_scan(profile.lidar_range)
        self._tf_broadcaster = _TransformBroadcaster(node, robot, profile)
        qos = topics.RELIABLE_QOS
        self._odometry_publisher = node.create_publisher(
            Odometry, topics.get_robot_topic(robot, topics.ODOM), qos
        )
        self._scan_publisher = node.create_publisher(
            LaserScan, topics.get_robot_topic(robot, topics.SCAN), qos
        )
        node.create_subscription(
            TwistStamped, topics.get_robot_topic(robot, topics.CMD_VEL), self._on_command, qos
        )
        node.create_subscription(
            Header, topics.get_robot_topic(robot, topics.HELD), self._on_held, qos
        )

    def publish_odometry(self, clock: float, pose: Pose, velocity: Velocity) -> None:
        """Publish the state at the end of a control period, at the mission time ``clock``."""
        self._odometry.header.stamp = seconds_to_stamp(clock)
        write_pose(pose, self._odometry.pose.pose)
        write_velocity(velocity, self._odometry.twist.twist)
        self._send_odometry()

    def publish_scan(self, clock: float, ranges: NDArray[np.float32]) -> None:
        """Publish ``ranges``, in metres for each of ``BEAM_ANGLES``, at mission time ``clock``."""
        self._scan.header.stamp = seconds_to_stamp(clock)
        self._scan.ranges = array.array("f", ranges.tobytes())
        self._send_scan()

    def republish_readings(self, now: float) -> float:
        """Republish what is due at the monotonic time ``now``, and return the next due time."""
        if now >= self._next_odometry_time:
            self._send_odometry()
        if now >= self._next_scan_time:
            self._send_scan()
        return min(self._next_odometry_time, self._next_scan_time)

    def _on_command(self, command: TwistStamped) -> None:
        if is_stop_command(command):
            self._on_response(None)
            if read_velocity(self._odometry.twist.twist) != Velocity():
                write_velocity(Velocity(), self._odometry.twist.twist)
                self._send_odometry()
        elif command.header.stamp == self._odometry.header.stamp:
            self._on_response(read_velocity(command.twist))

    def _on_held(self, header: Header) -> None:
        if header.stamp == self._odometry.header.stamp:
            self._on_response(Velocity())

    def _send_odometry(self) -> None:
        self._odometry_publisher.publish(self._odometry)
        self._tf_broadcaster.publish_base_transform(self._odometry)
        self._next_odometry_time = time.monotonic() + _ODOMETRY_REPUBLISH_PERIOD

    def _send_scan(self) -> None:
        self._scan_publisher.publish(self._scan)
        self._next_scan_time = time.monotonic() + _SCAN_REPUBLISH_PERIOD


class _TransformBroadcaster:
    """Publishes tf if ``tf2_msgs`` is installed.

    The topics are in the robot's namespace, so a simulation stays out of a real robot's tf tree.
    """

    def __init__(self, node: Node, robot: str, profile: Profile) -> None:
        self._publisher: Any = None
        if importlib.util.find_spec("tf2_msgs"):
            from tf2_msgs.msg import TFMessage

            lidar = _create_transform(BASE_FRAME, LIDAR_FRAME, profile.lidar_pose)
            lidar.transform.translation.z = profile.lidar_z
            odom = _create_transform(MAP_FRAME, ODOM_FRAME, Pose(0.0, 0.0, 0.0))
            static_publisher = node.create_publisher(
                TFMessage,
                topics.get_robot_topic(robot, topics.TF_STATIC),
                topics.create_latched_qos(1),
            )
            static_publisher.publish(TFMessage(transforms=[odom, lidar]))
            self._publisher = node.create_publisher(
                TFMessage, topics.get_robot_topic(robot, topics.TF), topics.RELIABLE_QOS
            )

    def publish_base_transform(self, odometry: Odometry) -> None:
        if self._publisher:
            base = _create_transform(ODOM_FRAME, BASE_FRAME, read_pose(odometry.pose.pose))
            base.header.stamp = odometry.header.stamp
            self._publisher.publish(self._publisher.msg_type(transforms=[base]))


def _create_transform(parent_frame: str, child_frame: str, pose: Pose) -> TransformStamped:
    message = TransformStamped(child_frame_id=child_frame)
    message.header.frame_id = parent_frame
    message.transform.translation.x, message.transform.translation.y = map(float, pose.point)
    write_yaw(pose.yaw, message.transform.rotation)
    return message


def _create_empty_scan(max_range: float) -> LaserScan:
    scan = LaserScan(
        angle_max=float(BEAM_ANGLES[-1]),
        angle_increment=float(BEAM_ANGLES[1]),
        scan_time=SCAN_PERIOD,
        range_min=LIDAR_MIN_RANGE,
        range_max=max_range,
    )
    scan.header.frame_id = LIDAR_FRAME
    return scan
