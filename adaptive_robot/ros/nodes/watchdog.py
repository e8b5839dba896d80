"""The watchdog node, which stops the base when the guard's heartbeat times out."""

from __future__ import annotations

import time

from std_msgs.msg import String

from adaptive_robot.robot.guard import HEARTBEAT_PERIOD, HeartbeatMonitor
from adaptive_robot.ros import topics
from adaptive_robot.ros.node import MissionNode
from adaptive_robot.ros.velocity_publisher import VelocityPublisher


class WatchdogNode(MissionNode):
    """Publishes its heartbeat only while it receives the guard's, so the guard can rely on it."""

    def __init__(self) -> None:
        super().__init__("watchdog", heartbeat_topic=topics.HEARTBEAT)
        self._liveness = HeartbeatMonitor(["guard"])
        self._is_guard_alive = False
        self._base = VelocityPublisher(self.ros_node)
        self.ros_node.create_subscription(
            String, topics.GUARD_HEARTBEAT, self._on_guard_heartbeat, topics.SENSOR_QOS
        )

    def on_idle(self) -> float:
        """Stop the base as soon as the guard's heartbeat times out."""
        was_guard_alive = self._is_guard_alive
        self._is_guard_alive = not self._liveness.list_timed_out(time.monotonic())
        if self._is_guard_alive:
            self._base.clear_stop()
        elif was_guard_alive:
            self._base.stop_base()
            self.ros_node.get_logger().error(
                "the guard's heartbeat timed out, so the robot is stopped"
            )
        return HEARTBEAT_PERIOD / 2

    def on_heartbeat_timer(self) -> None:
        """Check the connection to the base, and publish a heartbeat if the guard is alive."""
        self._base.update_connection()
        if self._is_guard_alive:
            super().on_heartbeat_timer()

    def close(self) -> None:
        """Stop the base."""
        self._base.publish_final_stop()

    def _on_guard_heartbeat(self, message: String) -> None:
        self._liveness.record_heartbeat(message.data, time.monotonic())


NODE = WatchdogNode
