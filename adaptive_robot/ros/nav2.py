"""The Nav2 driver: the executor sends it goals, and its velocity passes through the guard."""

from __future__ import annotations

import math
import time
from typing import TYPE_CHECKING, Any

from rclpy.event_handler import SubscriptionEventCallbacks
from rclpy.node import Node

from adaptive_robot.core.geometry import Leg, Pose, Velocity
from adaptive_robot.robot.guard import HEARTBEAT_TIMEOUT
from adaptive_robot.robot.messages import read_velocity, write_pose
from adaptive_robot.ros import topics
from adaptive_robot.ros.conversions import MAP_FRAME
from adaptive_robot.ros.velocity_publisher import get_twist_types

if TYPE_CHECKING:
    from adaptive_robot.ros.action_client import SingleGoalClient

# The docking server is omitted, because NavigateToPose goals never activate it.
_VELOCITY_NODES = {"controller_server", "behavior_server", "velocity_smoother", "collision_monitor"}


def create_navigation_client(node: Node) -> SingleGoalClient:
    """Return a ``NavigateToPose`` client on ``node`` whose targets are ``Leg`` segments."""
    # Only a mission that uses Nav2 needs these imports.
    from nav2_msgs.action import NavigateToPose
    from rclpy.action import ActionClient

    from adaptive_robot.ros.action_client import SingleGoalClient

    def create_goal(segment: Leg) -> Any:
        goal = NavigateToPose.Goal()
        goal.pose.header.frame_id = MAP_FRAME  # Without a stamp, the pose is valid at any time.
        write_pose(Pose(*segment.end, segment.bearing), goal.pose.pose)
        return goal

    return SingleGoalClient(
        ActionClient(node, NavigateToPose, _resolve_action_name(node)), create_goal
    )


def find_nav2_fault(node: Node) -> str:
    """Return why Nav2 cannot drive the robot, or an empty string.

    Nav2 must be running, and must not publish to the base directly, where the guard cannot stop it.
    """
    action_name = _resolve_action_name(node)
    base_topic = node.resolve_topic_name(topics.CMD_VEL)
    guard_topic = node.resolve_topic_name(topics.NAV2_CMD_VEL)
    servers = node.get_publishers_info_by_topic(f"{action_name}/_action/status")
    if not servers:
        return f"waiting for Nav2's {action_name}"
    nav2_nodes = _VELOCITY_NODES | {info.node_name for info in servers}
    publishers = {info.node_name for info in node.get_publishers_info_by_topic(topics.CMD_VEL)}
    if bypassing_nodes := publishers & nav2_nodes:
        return (
            f"{min(bypassing_nodes)} publishes {base_topic}, which bypasses the guard; "
            f"remap it to {guard_topic}"
        )
    if not node.get_publishers_info_by_topic(topics.NAV2_CMD_VEL):
        return f"nothing publishes {guard_topic}; remap Nav2's cmd_vel to it, through the guard"
    return ""


class Nav2VelocitySubscriber:
    """Receives Nav2's velocity as ``Twist`` or ``TwistStamped``, whichever it publishes."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._subscription: Any = None
        self._velocity = Velocity()
        self._receive_time = -math.inf

    def get_velocity(self, now: float) -> Velocity:
        """Return the latest velocity, or zero if it is stale at the monotonic time ``now``."""
        if now - self._receive_time <= HEARTBEAT_TIMEOUT:
            return self._velocity
        self._match_message_type()
        return Velocity()

    def _match_message_type(self) -> None:
        node = self._node
        twist_types = get_twist_types(node.get_publishers_info_by_topic(topics.NAV2_CMD_VEL))
        if twist_types and not self._subscription:
            self._subscription = node.create_subscription(
                twist_types[0],
                topics.NAV2_CMD_VEL,
                self._on_velocity,
                topics.SENSOR_QOS,
                event_callbacks=SubscriptionEventCallbacks(use_default_callbacks=False),
            )
        elif twist_types and self._subscription.msg_type not in twist_types:
            node.destroy_subscription(self._subscription)
            self._subscription = None

    def _on_velocity(self, message: Any) -> None:
        self._velocity = read_velocity(getattr(message, "twist", message))
        self._receive_time = time.monotonic()


def _resolve_action_name(node: Node) -> str:
    """Apply remappings to the action's name, which ROS does not do before Kilted."""
    name: str = node.resolve_topic_name(topics.NAVIGATE_TO_POSE)
    return name
