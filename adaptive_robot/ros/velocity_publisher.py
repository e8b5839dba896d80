"""Publishes the base's ``cmd_vel``. Only the guard and the watchdog may use this module."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from typing import Any

from builtin_interfaces.msg import Time
from geometry_msgs.msg import Twist, TwistStamped
from rclpy.duration import Duration
from rclpy.event_handler import PublisherEventCallbacks
from rclpy.node import Node

from adaptive_robot.core.geometry import Velocity
from adaptive_robot.ros import topics
from adaptive_robot.ros.conversions import create_velocity_command

_TWIST_TYPES = {"geometry_msgs/msg/TwistStamped": TwistStamped, "geometry_msgs/msg/Twist": Twist}
_GRAPH_POLL_PERIOD = 0.5
_STOP_BURST_SECONDS = 0.25
_ACKNOWLEDGEMENT_TIMEOUT = 0.3


def get_twist_types(endpoints: Sequence[Any]) -> list[Any]:
    """Return the velocity message types that ``endpoints`` use, with ``TwistStamped`` first."""
    type_names = {endpoint.topic_type for endpoint in endpoints}
    return [twist_type for name, twist_type in _TWIST_TYPES.items() if name in type_names]


class VelocityPublisher:
    """Publishes the message type that the base subscribes to.

    The QoS is reliable, because a base that misses a stop keeps moving. A stop is a short burst of
    zero velocities. After it nothing is published, so a joystick can take over.
    """

    def __init__(self, node: Node) -> None:
        self._node = node
        self._publisher: Any = None
        self._subscriber_count = 0
        self._has_lost_subscriber = True
        self._is_stopped = True
        self._burst_end_time = -math.inf
        self._next_graph_poll = -math.inf

    @property
    def fault_reason(self) -> str:
        """Why commands cannot reach the base, or an empty string."""
        topic = self._node.resolve_topic_name(topics.CMD_VEL)
        return "" if self._subscriber_count else f"nothing subscribes to {topic}"

    def update_connection(self) -> None:
        """Track the subscribers and continue a stop burst. Call this in every heartbeat period.

        A stopped base that reconnects receives the burst again.
        """
        now = time.monotonic()
        if now >= self._next_graph_poll or not self._subscriber_count:
            self._next_graph_poll = now + _GRAPH_POLL_PERIOD
            self._match_message_type()
        count = self._publisher.get_subscription_count() if self._publisher else 0
        if count > self._subscriber_count and self._has_lost_subscriber and self._is_stopped:
            self._burst_end_time = now + _STOP_BURST_SECONDS
        if count != self._subscriber_count:
            self._has_lost_subscriber = count < self._subscriber_count
            self._subscriber_count = count
        if now < self._burst_end_time:
            self._publish_command(TwistStamped())

    def publish_velocity(self, velocity: Velocity, stamp: Time) -> None:
        """Clear any stop, and publish ``velocity`` with the header stamp ``stamp``."""
        self.clear_stop()
        self._publish_command(create_velocity_command(velocity, stamp))

    def clear_stop(self) -> None:
        """Record that the base may move, so that the next ``stop_base`` sends a new burst."""
        self._is_stopped, self._burst_end_time = False, -math.inf

    def stop_base(self) -> None:
        """Start a stop burst, unless the base is already stopped.

        The commands have no stamp and so match no odometry, which makes a simulator's clock wait.
        """
        if not self._is_stopped:
            self._is_stopped, self._burst_end_time = True, time.monotonic() + _STOP_BURST_SECONDS
            self._publish_command(TwistStamped())

    def publish_final_stop(self) -> None:
        """Publish a stop and wait briefly for its acknowledgement, before the process exits."""
        if self._publisher:
            self._publish_command(TwistStamped())
            self._publisher.wait_for_all_acked(Duration(seconds=_ACKNOWLEDGEMENT_TIMEOUT))

    def _publish_command(self, command: TwistStamped) -> None:
        if self._publisher:
            self._publisher.publish(command.twist if self._publisher.msg_type is Twist else command)

    def _match_message_type(self) -> None:
        """Create or replace the publisher, since a node cannot publish two types on one topic."""
        node = self._node
        subscribers = node.get_subscriptions_info_by_topic(topics.CMD_VEL)
        twist_types = get_twist_types(subscribers)
        if len(twist_types) > 1:  # The base is the subscriber that also publishes odometry.
            base_ids = set(map(_get_participant_id, node.get_publishers_info_by_topic(topics.ODOM)))
            bases = [info for info in subscribers if _get_participant_id(info) in base_ids]
            twist_types = get_twist_types(bases) or twist_types
        if twist_types and not self._publisher:
            # An event handler would keep the publisher, and so its type, alive permanently.
            no_callbacks = PublisherEventCallbacks(use_default_callbacks=False)
            self._publisher = node.create_publisher(
                twist_types[0], topics.CMD_VEL, topics.RELIABLE_QOS, event_callbacks=no_callbacks
            )
        elif twist_types and self._publisher.msg_type not in twist_types:
            node.destroy_publisher(self._publisher)
            self._publisher = None


def _get_participant_id(endpoint: Any) -> bytes:
    """Return the first 12 bytes of a DDS endpoint's GID, which identify its participant."""
    return bytes(endpoint.endpoint_gid[:12])
