"""The kinematic back end."""

from __future__ import annotations

from collections.abc import Sequence

from adaptive_robot.core.geometry import Velocity
from adaptive_robot.records.types import RobotPose
from adaptive_robot.robot.controller import CONTROL_PERIOD
from adaptive_robot.robot.kinematics import SCAN_PERIOD, KinematicBase
from adaptive_robot.ros.simulator import SimulatorNode

_TICKS_PER_SCAN = round(SCAN_PERIOD / CONTROL_PERIOD)


class KinematicNode(SimulatorNode):
    """Simulates differential drives that have exact odometry, and do not move during a slip."""

    def __init__(self) -> None:
        super().__init__("kinematic")
        self._robots: list[KinematicBase] = []
        self._last_scan_tick = -_TICKS_PER_SCAN

    def spawn_robots(self, robot_poses: Sequence[RobotPose]) -> None:
        """Create the robots with the poses, distances and collision counts in ``robot_poses``."""
        for config, robot_pose in zip(self.mission.agent_configs, robot_poses, strict=True):
            robot = KinematicBase(config.profile, self.occupancy_map, robot_pose.pose)
            robot.distance, robot.collision_count = robot_pose.distance, robot_pose.collisions
            self._robots.append(robot)
        if (team := self.mission.agent_config.team) and team.avoids_collisions:
            for robot in self._robots:
                robot.other_robots = [other for other in self._robots if other is not robot]

    def begin_tick(self, commands: Sequence[Velocity]) -> None:
        """Integrate each robot's entry in ``commands`` over one control period."""
        for robot, command in zip(self._robots, commands, strict=True):
            robot.apply_command(
                Velocity() if self.lockstep.remaining_slip_seconds else command, CONTROL_PERIOD
            )

    def poll_tick_result(self, clock: float) -> list[tuple[RobotPose, Velocity]]:
        """Return each robot's pose and velocity at ``clock``. A tick completes immediately."""
        return [
            (RobotPose(clock, *robot.pose, robot.distance, robot.collision_count), robot.velocity)
            for robot in self._robots
        ]

    def on_idle(self) -> float:
        """Advance the simulation, and compute scans while the loop processes the odometry."""
        timeout = super().on_idle()
        tick = self.lockstep.tick_count
        if self.has_published_odometry and tick - self._last_scan_tick >= _TICKS_PER_SCAN:
            self._last_scan_tick = tick
            for robot, base in zip(self._robots, self.bases, strict=True):
                base.publish_scan(self.lockstep.clock, robot.simulate_scan())
        return timeout


NODE = KinematicNode
