"""The ROS node of the executor stage."""

from __future__ import annotations

import math
from dataclasses import replace

from geometry_msgs.msg import PoseStamped

from adaptive_robot.core.geometry import Velocity
from adaptive_robot.records.types import (
    Belief,
    Blockage,
    ClockAdvance,
    Decision,
    ExecutionReport,
    GuardStatus,
    MovePermit,
    SlipAction,
    VelocityCommand,
)
from adaptive_robot.robot.kinematics import compute_slip_velocity
from adaptive_robot.robot.messages import read_pose
from adaptive_robot.ros import nav2, topics
from adaptive_robot.ros.conversions import stamp_to_seconds
from adaptive_robot.ros.loop_node import LoopNode
from adaptive_robot.ros.parameters import SIMULATED_SLIP, SWERVE_SLIP


class ExecutorNode(LoopNode):
    """Publishes a command to the guard for each pose, and a report for each decision.

    A simulator applies a slip itself. On a real base, this node enacts it as a pause or a swerve.
    """

    def __init__(self) -> None:
        super().__init__("executor")
        uses_nav2 = self.declare_parameter("nav2")
        self._slip_mode = self.declare_parameter("slips")
        self._executor = self.stages.executor
        self._navigation = nav2.create_navigation_client(self.ros_node) if uses_nav2 else None
        self._may_navigate = False
        self._slip_end_time = -math.inf
        self.add_output(ExecutionReport, topics.BACKLOG_DEPTH)
        self.add_output(Blockage)
        self.add_output(VelocityCommand, depth=1)
        for record_type in (Belief, Decision, MovePermit if self.is_teammate else SlipAction):
            self.add_input(record_type, depth=1)
        self.subscribe_records(GuardStatus, self._on_guard_status, depth=1)
        if self._slip_mode != SIMULATED_SLIP:
            self.subscribe_records(ClockAdvance, self._on_clock_advance, depth=1)
        self.ros_node.create_subscription(
            PoseStamped, topics.POSE, self._on_pose, topics.LATEST_ONLY_QOS
        )

    def close(self) -> None:
        """Cancel the current Nav2 goal."""
        if self._navigation:
            self._navigation.update_target(None)

    def _on_guard_status(self, status: GuardStatus) -> None:
        has_fault = bool(status.reason) and not status.obstacle
        # A real clock does not wait for a robot with a fault, so its team must take over.
        is_unavailable = has_fault and self.is_teammate and self._slip_mode != SIMULATED_SLIP
        self.publish_records(self._executor.set_held(status.stopped or is_unavailable))
        obstacle = (status.obstacle[0], status.obstacle[1]) if status.obstacle else None
        self._executor.set_obstacle(obstacle)
        self._may_navigate = not has_fault
        if self._navigation and has_fault:
            self._navigation.update_target(None)

    def _on_clock_advance(self, clock_advance: ClockAdvance) -> None:
        self._slip_end_time = max(self._slip_end_time, clock_advance.slipping_until)

    def _on_pose(self, message: PoseStamped) -> None:
        clock, pose = stamp_to_seconds(message.header.stamp), read_pose(message.pose)
        command = self._executor.compute_command(clock, pose)
        requested_velocity = command.velocity
        remaining_slip_seconds = self._slip_end_time - clock
        is_slipping = remaining_slip_seconds > 0
        has_navigation_failed = False
        if self._navigation:
            may_drive = self._may_navigate and not is_slipping
            segment = self._executor.active_segment if may_drive else None
            has_navigation_failed = self._navigation.update_target(segment)
            distance_to_go = math.dist(pose.point, segment.end) if segment else 0.0
            command = VelocityCommand(
                clock, remaining_distance=distance_to_go, uses_nav2=self._navigation.is_running
            )
        if is_slipping:
            velocity = Velocity()
            if self._slip_mode == SWERVE_SLIP:
                velocity = compute_slip_velocity(requested_velocity, remaining_slip_seconds)
            command = replace(command, linear=velocity.linear, angular=velocity.angular)
        self.publish_records([command])
        if blockage := self._executor.check_blockage(has_navigation_failed=has_navigation_failed):
            self.publish_records([blockage])


NODE = ExecutorNode
