"""The base class and event loop of all nodes: parameters, heartbeats, idle work and shutdown."""

from __future__ import annotations

import gc
import signal
import sys
import time
from collections.abc import Callable
from typing import Any, NoReturn

import rclpy
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.event_handler import SubscriptionEventCallbacks
from rclpy.experimental import EventsExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions
from std_msgs.msg import String

from adaptive_robot.errors import EXIT_BAD_INPUT, InputError, add_key_prefix
from adaptive_robot.robot.guard import HEARTBEAT_PERIOD
from adaptive_robot.ros import topics
from adaptive_robot.ros.environment import enable_profile_discovery
from adaptive_robot.ros.parameters import PARAMETER_SPECS
from adaptive_robot.ros.parent_death import shut_down_on_launcher_exit
from adaptive_robot.ros.signals import list_fatal_signals

_HEALTH_PERIOD = 0.5


class MissionNode:
    """A node that does all of its work on one thread, so its heartbeat shows that it progresses.

    Attributes:
        ros_node: The ``rclpy`` node.
        is_shutdown_requested: Whether the event loop is to exit.
    """

    def __init__(self, name: str, *, heartbeat_topic: str | None = None) -> None:
        """Create the node ``name``, which publishes heartbeats if it has a ``heartbeat_topic``."""
        self.ros_node = Node(name)
        # With use_sim_time, rclpy subscribes to /clock, which costs a third of a core at 1 kHz.
        # These nodes take simulated time from odometry stamps instead.
        for subscription in list(self.ros_node.subscriptions):
            self.ros_node.destroy_subscription(subscription)
        self.is_shutdown_requested = False
        self._name_message = String(data=name)
        self._heartbeat_publisher = (
            self.ros_node.create_publisher(String, heartbeat_topic, topics.SENSOR_QOS)
            if heartbeat_topic
            else None
        )
        self._health_publisher = self.ros_node.create_publisher(
            String, topics.HEALTH, topics.SENSOR_QOS
        )
        self._next_health_time = 0.0

    def declare_parameter(self, name: str) -> Any:
        """Declare the read-only parameter ``name`` of ``PARAMETER_SPECS``, and return its value.

        Raises:
            InputError: The value has the wrong type, or is out of range.
        """
        spec = PARAMETER_SPECS[name]
        descriptor = ParameterDescriptor(
            description=spec.description, read_only=True, dynamic_typing=True
        )
        value = self.ros_node.declare_parameter(name, spec.default, descriptor).value
        with add_key_prefix("parameter", name):
            return spec.convert_value(value)

    def subscribe_any_qos(
        self, message_type: type, topic: str, callback: Callable[[Any], None]
    ) -> None:
        """Subscribe to an external ``topic``, whatever the QoS of its publisher.

        There is a latched and a best-effort subscription, so ``callback`` may get a message twice.
        """
        no_callbacks = SubscriptionEventCallbacks(use_default_callbacks=False)
        for qos in (topics.create_latched_qos(1), topics.SENSOR_QOS):
            self.ros_node.create_subscription(
                message_type, topic, callback, qos, event_callbacks=no_callbacks
            )

    def on_heartbeat_timer(self) -> None:
        """Publish the heartbeat. This is called once per ``HEARTBEAT_PERIOD`` of real time."""
        if self._heartbeat_publisher:
            self._heartbeat_publisher.publish(self._name_message)

    def publish_health(self) -> None:
        """Publish the node's name on the ``health`` topic, if that is due."""
        if time.monotonic() >= self._next_health_time:
            self._next_health_time = time.monotonic() + _HEALTH_PERIOD
            self._health_publisher.publish(self._name_message)

    def on_idle(self) -> float:
        """Do work between callbacks, and return the maximum seconds until the next call."""
        return HEARTBEAT_PERIOD

    def request_shutdown(self) -> None:
        """Make the event loop exit after the current callback."""
        self.is_shutdown_requested = True

    def close(self) -> None:
        """Clean up before the process exits, while publishing still works."""


def run_node(create_node: Callable[[], MissionNode]) -> None:
    """Create a node, and spin it until it requests shutdown, is signalled or loses its launcher.

    An ``InputError`` is printed, and exits the process with the code ``EXIT_BAD_INPUT``.
    """
    enable_profile_discovery(rclpy.get_rmw_implementation_identifier())
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    try:
        node = create_node()
    except InputError as error:
        _exit_with_error(error)
    for signal_number in list_fatal_signals():
        signal.signal(signal_number, lambda *_: node.request_shutdown())
    shut_down_on_launcher_exit(node.request_shutdown)
    # SingleThreadedExecutor takes twice the CPU time, and has twice the latency.
    executor = EventsExecutor()
    executor.add_node(node.ros_node)
    gc.freeze()  # A full collection of all imported objects would delay a reaction.
    gc.enable()
    next_heartbeat_time = 0.0
    try:
        while not node.is_shutdown_requested:
            if time.monotonic() >= next_heartbeat_time:
                next_heartbeat_time = time.monotonic() + HEARTBEAT_PERIOD
                node.on_heartbeat_timer()
                node.publish_health()
            timeout = min(node.on_idle(), next_heartbeat_time - time.monotonic())
            executor.spin_once(timeout_sec=max(timeout, 0.0))
    except InputError as error:
        _exit_with_error(error)
    finally:
        node.close()
        node.ros_node.destroy_node()
        rclpy.shutdown()


def _exit_with_error(error: InputError) -> NoReturn:
    print(f"error: {error}", file=sys.stderr)
    sys.exit(EXIT_BAD_INPUT)
