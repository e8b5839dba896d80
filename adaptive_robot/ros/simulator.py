"""The base class of simulator nodes, which publish ``/clock``, ``map`` and each robot's topics."""

from __future__ import annotations

import array
import functools
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence

from nav_msgs.msg import OccupancyGrid
from rosgraph_msgs.msg import Clock

from adaptive_robot.core.geometry import Velocity
from adaptive_robot.maps.occupancy import OccupancyMap
from adaptive_robot.records.types import ClockAdvance, RecoverySnapshot, RobotPose
from adaptive_robot.robot.controller import CONTROL_PERIOD
from adaptive_robot.robot.messages import write_pose
from adaptive_robot.ros import conversions, topics
from adaptive_robot.ros.simulated_base import SimulatedBase
from adaptive_robot.ros.stage import StageNode
from adaptive_robot.scenario.mission import build_mission
from adaptive_robot.world.lockstep import LockstepClock


class SimulatorNode(StageNode, ABC):
    """Advances a simulation in ticks of one control period, in lockstep with the loop.

    Every per-robot sequence is in the order of the scenario's robots.

    Attributes:
        mission: The mission that is simulated.
        occupancy_map: The mission's map, if it has one.
        real_time_factor: The maximum simulated seconds per real second.
        lockstep: The simulation clock.
        bases: The ROS interface of each robot.
        has_published_odometry: Whether the initial state has been published.
    """

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.real_time_factor = self.declare_parameter("speed")
        self.mission = build_mission(self.run_directory.read_scenario())
        configs = self.mission.agent_configs
        self.occupancy_map = self.mission.load_occupancy_map()
        self.lockstep = LockstepClock(self.real_time_factor, len(configs))
        self.has_published_odometry = False
        self._is_tick_running = False
        self._clock_message = Clock()
        self._clock_publisher = self.ros_node.create_publisher(
            Clock, topics.CLOCK, topics.RELIABLE_QOS
        )
        self.bases = [
            SimulatedBase(
                self.ros_node,
                config.name,
                config.profile,
                functools.partial(self._on_response, agent),
            )
            for agent, config in enumerate(configs)
        ]
        self._pose_publishers = [
            self.create_record_publisher(RobotPose, 1, config.name) for config in configs
        ]
        if self.occupancy_map:
            map_publisher = self.ros_node.create_publisher(
                OccupancyGrid, topics.MAP, topics.create_latched_qos(1)
            )
            map_publisher.publish(_create_grid_message(self.occupancy_map))
        self.subscribe_records(ClockAdvance, self.lockstep.handle_clock_advance, depth=1)
        self.request_snapshot(self._on_snapshot)

    @abstractmethod
    def spawn_robots(self, robot_poses: Sequence[RobotPose]) -> None:
        """Create the robots at ``robot_poses``. ``poll_tick_result`` reports when that is done."""

    @abstractmethod
    def begin_tick(self, commands: Sequence[Velocity]) -> None:
        """Start one control period, in which each robot follows its entry in ``commands``."""

    @abstractmethod
    def poll_tick_result(self, clock: float) -> list[tuple[RobotPose, Velocity]]:
        """Return each robot's pose and velocity at the mission time ``clock``, in seconds.

        The list is empty while the tick is running. The call may block for some milliseconds.
        """

    def stop_robot(self, agent: int) -> None:
        """Stop the wheels of the robot with the index ``agent``, even during a tick."""

    def on_idle(self) -> float:
        """Begin a tick that is due, end one that is complete, and return the seconds to wait."""
        lockstep, now = self.lockstep, time.monotonic()
        if not self._is_tick_running and now >= lockstep.get_next_tick_time(now):
            self._is_tick_running = True
            self.begin_tick(lockstep.begin_tick(now))
        if self._is_tick_running:
            self._try_end_tick()
        now = time.monotonic()
        due_time = now if self._is_tick_running else lockstep.get_next_tick_time(now)
        return min(due_time, *(base.republish_readings(now) for base in self.bases)) - now

    def on_heartbeat_timer(self) -> None:
        """Republish ``/clock`` for subscribers that missed it."""
        if self.has_published_odometry:
            self._clock_publisher.publish(self._clock_message)

    def _on_snapshot(self, snapshot: RecoverySnapshot) -> None:
        robot_poses = []
        for agent, config in enumerate(self.mission.agent_configs):
            assert config.domain.motion
            start_pose = RobotPose(0.0, *config.domain.motion.start_pose(config.start, agent))
            recorded_pose = snapshot.truth.get_agent_result(agent).body if snapshot.truth else None
            robot_poses.append(recorded_pose or start_pose)
        self.lockstep.tick_count = round(max(pose.clock for pose in robot_poses) / CONTROL_PERIOD)
        self.spawn_robots(robot_poses)
        self._is_tick_running = True

    def _on_response(self, agent: int, velocity: Velocity | None) -> None:
        self.lockstep.set_command(agent, velocity)
        if velocity is None:
            self.stop_robot(agent)

    def _try_end_tick(self) -> None:
        # The first result is the initial state, which takes no simulated time.
        end_tick = (
            self.lockstep.tick_count + 1
            if self.has_published_odometry
            else self.lockstep.tick_count
        )
        clock = end_tick * CONTROL_PERIOD
        if not (results := self.poll_tick_result(clock)):
            return
        if self.has_published_odometry:
            self.lockstep.end_tick()
        self._is_tick_running, self.has_published_odometry = False, True
        for (robot_pose, velocity), base, publish_pose in zip(
            results, self.bases, self._pose_publishers, strict=True
        ):
            base.publish_odometry(clock, robot_pose.pose, velocity)
            publish_pose(robot_pose)
        self._clock_message.clock = conversions.seconds_to_stamp(clock)
        self._clock_publisher.publish(self._clock_message)


def _create_grid_message(occupancy_map: OccupancyMap) -> OccupancyGrid:
    grid = OccupancyGrid()
    grid.header.frame_id = conversions.MAP_FRAME
    grid.info.resolution = float(occupancy_map.resolution)
    grid.info.height, grid.info.width = occupancy_map.cells.shape
    write_pose(occupancy_map.origin, grid.info.origin)
    grid.data = array.array("b", occupancy_map.cells.tobytes())
    return grid
