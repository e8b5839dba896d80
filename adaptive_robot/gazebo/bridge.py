"""Controls the robots in a paused Gazebo world, which it steps one control period at a time."""

from __future__ import annotations

import math
import queue
import time
from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from adaptive_robot.core.geometry import Pose, Velocity
from adaptive_robot.gazebo.installation import GazeboInstallation
from adaptive_robot.gazebo.sdf import PHYSICS_STEP, get_topic_prefix
from adaptive_robot.robot.controller import CONTROL_PERIOD
from adaptive_robot.robot.messages import read_pose, read_velocity, write_velocity

_STEPS_PER_PERIOD = round(CONTROL_PERIOD / PHYSICS_STEP)
_STEP_REQUEST_TIMEOUT = 0.5
_RETRY_PERIOD = 0.05
_CONTACT_DEBOUNCE_SECONDS = 0.5
_LIDAR_WARMUP_SECONDS = 0.3


class MotionSample(NamedTuple):
    """A robot's ground-truth pose and velocity at ``stamp``, in seconds on Gazebo's clock."""

    stamp: float
    pose: Pose
    velocity: Velocity


class RobotBridge:
    """The Gazebo topics of one robot. Callbacks run on Gazebo's threads, and only store data.

    Attributes:
        samples: The motion samples that have not been consumed, oldest first.
        scans: The latest scan until it is consumed, as its Gazebo time and its ranges in metres.
        has_received_scan: Whether any scan has arrived.
        collision_count: The number of collisions. Continuous contact counts once.
    """

    def __init__(self, gazebo: GazeboInstallation, node: Any, topic_prefix: str) -> None:
        self.samples: queue.SimpleQueue[MotionSample] = queue.SimpleQueue()
        self.scans: deque[tuple[float, NDArray[np.float32]]] = deque(maxlen=1)
        self.has_received_scan = False
        self.collision_count = 0
        self._last_contact_stamp = -math.inf
        self._twist = gazebo.get_message_type("twist", "Twist")()
        self._command_publisher = node.advertise(f"{topic_prefix}/cmd_vel", type(self._twist))
        for message_type, topic, callback in (
            (gazebo.get_message_type("odometry", "Odometry"), "true_odometry", self._on_odometry),
            (gazebo.get_message_type("laserscan", "LaserScan"), "scan", self._on_scan),
            (gazebo.get_message_type("contacts", "Contacts"), "contacts", self._on_contacts),
        ):
            node.subscribe(message_type, f"{topic_prefix}/{topic}", callback)

    @property
    def is_connected(self) -> bool:
        """Whether the differential drive plugin has subscribed to the commands."""
        return bool(self._command_publisher.has_connections())

    def set_velocity(self, velocity: Velocity) -> None:
        """Command ``velocity``, which the robot keeps until the next command."""
        write_velocity(velocity, self._twist)
        self._command_publisher.publish(self._twist)

    def _on_odometry(self, message: Any) -> None:
        pose, velocity = read_pose(message.pose), read_velocity(message.twist)
        self.samples.put(MotionSample(_read_stamp(message), pose, velocity))

    def _on_scan(self, message: Any) -> None:
        self.has_received_scan = True
        self.scans.append((_read_stamp(message), np.array(message.ranges, np.float32)))

    def _on_contacts(self, message: Any) -> None:
        stamp = _read_stamp(message)
        if abs(stamp - self._last_contact_stamp) > _CONTACT_DEBOUNCE_SECONDS:
            self.collision_count += 1
        self._last_contact_stamp = stamp


class GazeboBridge:
    """Steps a Gazebo world, and collects one motion sample per robot and control period.

    Attributes:
        robots: The bridge to each robot, in the order of ``robot_names``.
    """

    def __init__(
        self, gazebo: GazeboInstallation, world_name: str, robot_names: Sequence[str]
    ) -> None:
        self._gazebo, self._world_name = gazebo, world_name
        self._node = gazebo.create_node()
        self.robots = [
            RobotBridge(gazebo, self._node, get_topic_prefix(world_name, name))
            for name in robot_names
        ]
        self._pending_samples: dict[RobotBridge, MotionSample] = {}
        self._last_stamp = -math.inf
        self._last_paused_time = -math.inf
        self._retry_time = math.inf
        self._is_synchronized = False
        self._control_message = gazebo.get_message_type("world_control", "WorldControl")(pause=True)
        statistics_type = gazebo.get_message_type("world_stats", "WorldStatistics")
        self._node.subscribe(statistics_type, f"/world/{world_name}/stats", self._on_statistics)

    @property
    def is_window_rendering(self) -> bool:
        """Whether a Gazebo window has begun to render the world."""
        return "/gui/camera/pose" in self._node.topic_list()

    def step_world(self) -> None:
        """Start one control period, unless ``poll_samples`` has to resynchronize first."""
        if self._is_synchronized:
            self._request_steps(_STEPS_PER_PERIOD, _STEP_REQUEST_TIMEOUT)

    def poll_samples(self, timeout: float) -> list[MotionSample]:
        """Return each robot's sample at the end of the period, or an empty list after ``timeout``.

        After a reset or a lost request, single physics steps advance to the end of a period. They
        are requested only while Gazebo reports that it is paused, so that they do not accumulate
        when it is merely slow.

        Args:
            timeout: The time in seconds to wait for each robot.
        """
        robots, pending = self.robots, self._pending_samples
        # A step during a lidar's first frames, which are rendered while paused, can deadlock.
        if self._retry_time == math.inf and all(robot.has_received_scan for robot in robots):
            self._retry_time = time.monotonic() + _LIDAR_WARMUP_SECONDS
        is_stalled = self._last_paused_time > self._retry_time
        if is_stalled and all(robot.is_connected for robot in robots):
            step_count = 1 if self._last_stamp > -math.inf else _STEPS_PER_PERIOD
            self._request_steps(step_count, _RETRY_PERIOD)
        for robot in robots:
            try:
                while robot not in pending or not robot.samples.empty():
                    pending[robot] = robot.samples.get(timeout=timeout)
            except queue.Empty:
                return []
        samples = [pending[robot] for robot in robots]
        pending.clear()
        self._is_synchronized = samples[0].stamp > self._last_stamp
        self._last_stamp = samples[0].stamp
        self._retry_time = time.monotonic()
        return samples

    def call_service(self, service: str, message: Any) -> None:
        """Send ``message`` to the world's ``service``, without waiting for the response.

        The bindings hold the GIL while they wait, which deadlocks with a callback that needs it.
        """
        topic = f"/world/{self._world_name}/{service}"
        response_type = self._gazebo.get_message_type("boolean", "Boolean")
        self._node.request(topic, message, type(message), response_type, 0)

    def _request_steps(self, step_count: int, retry_delay: float) -> None:
        self._control_message.multi_step = step_count
        self._retry_time = time.monotonic() + retry_delay
        self.call_service("control", self._control_message)

    def _on_statistics(self, message: Any) -> None:
        if message.paused and not message.stepping:
            self._last_paused_time = time.monotonic()


def _read_stamp(message: Any) -> float:
    return float(message.header.stamp.sec + message.header.stamp.nsec / 1e9)
