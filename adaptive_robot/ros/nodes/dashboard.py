"""The dashboard node, which runs the web server and connects it to the ROS graph."""

from __future__ import annotations

import asyncio
import functools
import gc
import math
import os
import threading
import time
from collections.abc import Mapping
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any

from geometry_msgs.msg import PoseStamped
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.serialization import deserialize_message
from std_msgs.msg import String

from adaptive_robot.core.geometry import Pose
from adaptive_robot.errors import InputError
from adaptive_robot.robot.messages import read_pose
from adaptive_robot.ros import topics
from adaptive_robot.ros.event_client import EventClient
from adaptive_robot.ros.guard_client import GuardClient
from adaptive_robot.ros.launcher.node_group import format_label
from adaptive_robot.ros.stage import StageNode
from adaptive_robot.world.inbox import Inbox

if TYPE_CHECKING:
    from adaptive_robot.dashboard.viewer import Viewer

_POSE_QOS = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
_LIVENESS_TIMEOUT = 1.5
_BIND_RETRY_PERIOD = 1.0
_NICENESS = 5


class DashboardNode(StageNode):
    """Gives the web server live poses and node health, and forwards its events and service calls.

    The dashboard reads the journals, so no node waits for this one. It runs at a low priority, and
    subscribes to poses and health only while a client is connected, with best-effort QoS.
    """

    def __init__(self) -> None:
        super().__init__("dashboard")
        os.nice(_NICENESS)
        self.viewer_count = 0
        self._port = self.declare_parameter("port")
        self._title = self.declare_parameter("title")
        self._labels = self.declare_parameter("nodes").split()
        robots = self.run_directory.read_scenario()["robots"]
        self._robot_names = [robot["name"] for robot in robots] if len(robots) > 1 else [""]
        self._health_times: dict[str, float] = {}
        self._serialized_poses: dict[int, tuple[bytes, float]] = {}
        self._subscriptions: list[Any] = []
        self._subscribe_time = math.inf
        self._close_event = threading.Event()
        inbox = Inbox(self.state_store) if "world" in self._labels else None
        self._events = EventClient(self.ros_node, inbox, self._close_event)
        self._guards = GuardClient(self.ros_node, self._robot_names)
        self._server_thread = threading.Thread(target=lambda: asyncio.run(self._run_server()))
        self._server_thread.start()

    def get_poses(self) -> Mapping[int, Pose]:
        """Return the latest pose of each robot by agent index, omitting stale ones.

        Poses arrive much faster than they are displayed, so they are deserialized only here.
        """
        return {
            agent: read_pose(deserialize_message(data, PoseStamped).pose)
            for agent, (data, receive_time) in list(self._serialized_poses.items())
            if time.monotonic() - receive_time < _LIVENESS_TIMEOUT
        }

    def get_node_health(self) -> dict[str, bool]:
        """Return whether each node is alive, by label. It is empty while it is too soon to tell."""
        now = time.monotonic()
        is_alive = {
            label: now - self._health_times.get(label, -math.inf) < _LIVENESS_TIMEOUT
            for label in self._labels
        }
        is_conclusive = all(is_alive.values()) or now > self._subscribe_time + _LIVENESS_TIMEOUT
        return is_alive if is_conclusive else {}

    async def inject_event(self, text: str) -> None:
        """Send the event ``text``, and return or raise as ``EventClient.send_event`` does."""
        await self._events.send_event(text)

    async def call_guard_service(self, service: str) -> None:
        """Call ``service``, which is ``stop`` or ``start``, on every guard.

        The guards are called directly, because a team's world node may be unreachable.

        Raises:
            InputError: A guard does not respond, or rejects the request.
        """
        result: Future[str] = Future()
        result.set_running_or_notify_cancel()  # A cancelled handler must not cancel the request.
        self._guards.call_service(service, result.set_result)
        if error := await asyncio.wrap_future(result):
            raise InputError(error)

    def on_idle(self) -> float:
        """Advance the requests to the guards."""
        return self._guards.poll_calls()

    def on_heartbeat_timer(self) -> None:
        """Subscribe while there are clients. Exit if the server has died, to be restarted."""
        if not self._server_thread.is_alive():
            self.request_shutdown()
        if self.viewer_count and not self._subscriptions:
            self._create_subscriptions()
        elif not self.viewer_count:
            self._subscribe_time = math.inf
            while self._subscriptions:
                self.ros_node.destroy_subscription(self._subscriptions.pop())

    def close(self) -> None:
        """Wait until the server has sent the mission's final state to its clients."""
        self._close_event.set()
        self._server_thread.join()

    def _create_subscriptions(self) -> None:
        self._subscribe_time = time.monotonic()
        subscribe = self.ros_node.create_subscription
        for robot in dict.fromkeys(["", *self._robot_names]):
            topic = topics.get_robot_topic(robot, topics.HEALTH)
            on_health = functools.partial(self._on_health, robot)
            self._subscriptions.append(subscribe(String, topic, on_health, topics.SENSOR_QOS))
        for agent, robot in enumerate(self._robot_names):
            topic = topics.get_robot_topic(robot, topics.POSE)
            on_pose = functools.partial(self._on_pose, agent)
            self._subscriptions.append(subscribe(PoseStamped, topic, on_pose, _POSE_QOS, raw=True))

    def _on_health(self, robot: str, message: String) -> None:
        if (label := format_label(robot, message.data)) in self._labels:
            self._health_times[label] = time.monotonic()

    def _on_pose(self, agent: int, data: bytes) -> None:
        self._serialized_poses[agent] = data, time.monotonic()

    async def _run_server(self) -> None:
        from adaptive_robot.dashboard.server import DashboardServer  # The import is slow.

        server = DashboardServer(self._create_viewer, self)
        while not self._close_event.is_set():
            try:
                await server.start(self._port)
                await asyncio.to_thread(self._close_event.wait)
            except OSError as error:
                message = f"the dashboard cannot bind port {self._port}: {error.strerror}; retrying"
                self.ros_node.get_logger().warning(message, once=True)
                await asyncio.sleep(_BIND_RETRY_PERIOD)
        await server.close()

    def _create_viewer(self) -> Viewer:
        import jsonschema  # noqa: F401 - The import is slow, and would delay the first event.

        from adaptive_robot.dashboard.viewer import Viewer
        from adaptive_robot.scenario.mission import build_mission

        mission = build_mission(self.run_directory.read_scenario())
        viewer = Viewer(self._title, self.run_directory, mission, mission.load_occupancy_map())
        gc.freeze()  # A full collection of all imported objects would delay a frame.
        return viewer


NODE = DashboardNode
