"""The Gazebo back end, which starts Gazebo and bridges it to ROS over Gazebo Transport."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Sequence

from adaptive_robot.core.geometry import Velocity
from adaptive_robot.errors import InputError
from adaptive_robot.gazebo.bridge import GazeboBridge, MotionSample
from adaptive_robot.gazebo.installation import find_gazebo, get_partition, get_world_name
from adaptive_robot.gazebo.processes import GazeboProcesses
from adaptive_robot.gazebo.props import PropSynchronizer
from adaptive_robot.gazebo.sdf import write_world
from adaptive_robot.records.types import RobotPose, Truth
from adaptive_robot.robot.controller import CONTROL_PERIOD
from adaptive_robot.robot.kinematics import compute_slip_velocity
from adaptive_robot.ros.simulator import SimulatorNode

_SAMPLE_TIMEOUT = 0.02
_STEP_TIMEOUT = 20.0
_WINDOW_TIMEOUT = 30.0
_STARTUP_TIMEOUT = 120.0
_MAX_SCAN_OFFSET_SECONDS = 1.0


class GazeboNode(SimulatorNode):
    """Uses ground-truth poses in place of localisation, and contact sensors to count collisions."""

    def __init__(self) -> None:
        super().__init__("gazebo")
        self._opens_window = self.declare_parameter("window")
        namespace = self.ros_node.get_namespace()
        os.environ["GZ_PARTITION"] = get_partition(namespace)
        self._gazebo = find_gazebo()
        self._world_name = get_world_name(namespace)
        self._world_directory = self.run_directory.path / "gazebo"
        robot_names = [config.name for config in self.mission.agent_configs]
        self._bridge = GazeboBridge(self._gazebo, self._world_name, robot_names)
        config = self.mission.agent_config
        initial_props = config.domain.props(self.mission.start)
        self._props = PropSynchronizer(self._gazebo, self._bridge, config, initial_props)
        self._processes: GazeboProcesses | None = None
        self._robot_poses: Sequence[RobotPose] = ()
        self._last_sample: MotionSample | None = None
        self._request_time = time.monotonic()
        self.subscribe_records(Truth, self._on_truth, depth=1)

    def spawn_robots(self, robot_poses: Sequence[RobotPose]) -> None:
        """Write a world with the robots at ``robot_poses``, and start Gazebo on it."""
        self._robot_poses = robot_poses
        for robot, robot_pose in zip(self._bridge.robots, robot_poses, strict=True):
            robot.collision_count = robot_pose.collisions
        write_world(
            self._world_directory,
            self._world_name,
            self.mission.agent_configs,
            self.occupancy_map,
            poses=[robot_pose.pose for robot_pose in robot_poses],
            props=self._props.initial_props,
            real_time_factor=self.real_time_factor,
        )
        self._processes = GazeboProcesses(
            self._gazebo, self._world_directory, open_window=self._opens_window
        )
        self._request_time = time.monotonic()

    def begin_tick(self, commands: Sequence[Velocity]) -> None:
        """Send ``commands``, with a skid during a slip, and step Gazebo by one control period."""
        slip_seconds = self.lockstep.remaining_slip_seconds
        for robot, command in zip(self._bridge.robots, commands, strict=True):
            robot.set_velocity(
                compute_slip_velocity(command, slip_seconds) if slip_seconds else command
            )
        self._bridge.step_world()
        self._props.update_models([robot_pose.pose for robot_pose in self._robot_poses])
        self._request_time = time.monotonic()

    def poll_tick_result(self, clock: float) -> list[tuple[RobotPose, Velocity]]:
        """Return each robot's pose and velocity at ``clock``, or an empty list until they arrive.

        The window takes seconds to open. Until then, Gazebo is stepped but the mission is not.
        """
        if not (samples := self._bridge.poll_samples(_SAMPLE_TIMEOUT)):
            self._check_response_timeout()
            return []
        if not self.has_published_odometry and self._is_window_opening():
            self._bridge.step_world()
            return []
        if self._last_sample and samples[0].stamp < self._last_sample.stamp:
            self._props.reset()  # The user has reset the world.
        self._last_sample = samples[0]
        self._robot_poses = [
            self._create_robot_pose(agent, sample, clock) for agent, sample in enumerate(samples)
        ]
        velocities = [sample.velocity for sample in samples]
        return list(zip(self._robot_poses, velocities, strict=True))

    def stop_robot(self, agent: int) -> None:
        """Set the velocity of the robot with the index ``agent`` to zero."""
        self._bridge.robots[agent].set_velocity(Velocity())

    def on_idle(self) -> float:
        """Advance the simulation, and publish new scans with their stamps in mission time."""
        timeout = super().on_idle()
        for robot, base in zip(self._bridge.robots, self.bases, strict=True):
            if self._last_sample and robot.scans:
                stamp, ranges = robot.scans.pop()
                offset = stamp - self._last_sample.stamp
                if abs(offset) < _MAX_SCAN_OFFSET_SECONDS:  # Any other scan predates a reset.
                    base.publish_scan(max(self._robot_poses[0].clock + offset, 0.0), ranges)
        return timeout

    def on_heartbeat_timer(self) -> None:
        """Exit if Gazebo has. A restart of this node restores both, with the robots' poses."""
        super().on_heartbeat_timer()
        if self._processes:
            self._processes.check_server(has_responded=self.has_published_odometry)

    def close(self) -> None:
        """Stop Gazebo."""
        if self._processes:
            self._processes.stop()

    def _check_response_timeout(self) -> None:
        elapsed_seconds = time.monotonic() - self._request_time
        if self.has_published_odometry and elapsed_seconds > _STEP_TIMEOUT:
            raise SystemExit(f"Gazebo did not complete a step within {_STEP_TIMEOUT:g} s")
        if elapsed_seconds > _STARTUP_TIMEOUT:
            raise InputError(
                f"Gazebo did not respond within {_STARTUP_TIMEOUT:g} s; see {self._world_directory}"
            )

    def _create_robot_pose(self, agent: int, sample: MotionSample, clock: float) -> RobotPose:
        previous = self._robot_poses[agent]
        displacement = math.dist(previous.pose.point, sample.pose.point)
        # A larger displacement is a reset or a drag in the window, and is not distance driven.
        max_displacement = 2 * CONTROL_PERIOD * self.mission.agent_configs[agent].profile.top_speed
        distance = previous.distance + (displacement if displacement < max_displacement else 0.0)
        return RobotPose(clock, *sample.pose, distance, self._bridge.robots[agent].collision_count)

    def _is_window_opening(self) -> bool:
        has_window = self._processes is not None and self._processes.has_window
        is_within_timeout = time.monotonic() - self._request_time < _WINDOW_TIMEOUT
        return has_window and is_within_timeout and not self._bridge.is_window_rendering

    def _on_truth(self, truth: Truth) -> None:
        domain = self.mission.agent_config.domain
        self._props.target_props = domain.props(domain.restore(truth.state))


NODE = GazeboNode
