"""The guard node, through which every velocity command passes on its way to the base."""

from __future__ import annotations

import math
import os
import time
from dataclasses import replace

from nav_msgs.msg import Odometry
from sensor_msgs.msg import LaserScan
from std_msgs.msg import Header, String
from std_srvs.srv import Trigger

from adaptive_robot.fileio.serialization import from_document
from adaptive_robot.loop.stop_latch import StopLatch
from adaptive_robot.records.types import (
    GuardStatus,
    MotionInhibit,
    RecoverySnapshot,
    VelocityCommand,
)
from adaptive_robot.robot.guard import HEARTBEAT_PERIOD, Guard
from adaptive_robot.robot.profile import Profile
from adaptive_robot.ros import topics
from adaptive_robot.ros.conversions import read_odometry, read_scan, seconds_to_stamp
from adaptive_robot.ros.diagnostics import ERROR, OK, WARN, DiagnosticsPublisher
from adaptive_robot.ros.nav2 import Nav2VelocitySubscriber
from adaptive_robot.ros.stage import StageNode
from adaptive_robot.ros.velocity_publisher import VelocityPublisher

_NO_MISSION_STATUS = GuardStatus(0.0, False, False, "waiting for a mission")
_MISSION_TIMEOUT = 1.5  # A mission's hardware node publishes at least twice a second.


class GuardNode(StageNode):
    """Connects a ``Guard`` to the sensors, the loop and the base.

    It reads no file of the run, so it can run on the robot and serve consecutive missions. It
    acknowledges ``stop`` and ``start`` only once they are in its launcher's state store.
    """

    def __init__(self) -> None:
        super().__init__("guard", heartbeat_topic=topics.GUARD_HEARTBEAT)
        autostart = self.declare_parameter("autostart")
        self._is_lockstep = self.declare_parameter("lockstep")
        self._max_speed = self.declare_parameter("max_speed")
        self._guard: Guard | None = None
        self._guarded_run_id = ""
        self._latch = StopLatch(self.state_store, os.getppid(), autostart=autostart)
        self._mission_message_time = -math.inf
        self._is_awaiting_snapshot = False
        self._status = _NO_MISSION_STATUS
        self._base = VelocityPublisher(self.ros_node)
        self._nav2 = Nav2VelocitySubscriber(self.ros_node)
        self._publish_status = self.create_record_publisher(GuardStatus)
        self._held_publisher = self.ros_node.create_publisher(
            Header, topics.HELD, topics.RELIABLE_QOS
        )
        self._diagnostics = DiagnosticsPublisher(self.ros_node)
        self.ros_node.create_subscription(
            String, topics.HEARTBEAT, self._on_heartbeat, topics.SENSOR_QOS
        )
        self.ros_node.create_subscription(
            Odometry, topics.ODOM, self._on_odometry, topics.SENSOR_QOS
        )
        self.ros_node.create_subscription(LaserScan, topics.SCAN, self._on_scan, topics.SENSOR_QOS)
        self.subscribe_records(VelocityCommand, self._on_command, depth=1)
        self.subscribe_records(MotionInhibit, self._on_motion_inhibit, depth=1)
        self.ros_node.create_service(Trigger, topics.STOP_SERVICE, self._on_stop)
        self.ros_node.create_service(Trigger, topics.START_SERVICE, self._on_start)

    def on_idle(self) -> float:
        """Stop the base as soon as the guard has a reason to, and publish any change of status."""
        if guard := self._guard:
            reason = guard.get_stop_reason(time.monotonic())
            if reason:
                guard.reset_velocity()
                self._base.stop_base()
            obstacle = guard.obstacle if reason == Guard.OBSTACLE_REASON and guard.obstacle else ()
            fields = guard.started, guard.stopped, reason, obstacle, guard.sensors.skew_warning
            if GuardStatus(self._status.wall_time, *fields) != self._status:
                self._status = GuardStatus(time.time(), *fields)
                self._publish_status(self._status)
                self._publish_diagnostics()
        return HEARTBEAT_PERIOD / 2

    def on_heartbeat_timer(self) -> None:
        """Check the connection to the base, and request a snapshot while no mission is running."""
        super().on_heartbeat_timer()
        self._base.update_connection()
        now, guard = time.monotonic(), self._guard
        if guard:
            guard.inhibit_reasons["base"] = self._base.fault_reason
        if self._diagnostics.is_due:
            self._publish_diagnostics()
            needs_mission = not guard or (self.adopts_run_id and guard.has_command_timed_out(now))
            if needs_mission and not self._is_awaiting_snapshot:
                self._is_awaiting_snapshot = True
                self.request_snapshot(self._on_snapshot)

    def close(self) -> None:
        """Stop the base."""
        self._base.publish_final_stop()

    def _on_snapshot(self, snapshot: RecoverySnapshot) -> None:
        self._is_awaiting_snapshot = False
        if self.run_id == self._guarded_run_id:
            return
        self._mission_message_time = time.monotonic()
        profile = from_document(Profile, snapshot.profile)
        profile = replace(profile, top_speed=min(profile.top_speed, self._max_speed))
        guard = self._guard = Guard(profile, time.monotonic(), started=False)
        guard.inhibit_reasons["base"] = self._base.fault_reason
        self._latch.join_mission(self.run_id, has_had_guard=snapshot.guard_status is not None)
        self._apply_latch()
        self._guarded_run_id, self._status = self.run_id, _NO_MISSION_STATUS

    def _on_heartbeat(self, message: String) -> None:
        if self._guard:
            self._guard.record_heartbeat(message.data, time.monotonic())

    def _on_odometry(self, message: Odometry) -> None:
        if self._guard and (reading := read_odometry(message)):
            self._guard.sensors.handle_odometry(reading)

    def _on_scan(self, message: LaserScan) -> None:
        if self._guard:
            self._guard.sensors.handle_scan(read_scan(message))

    def _on_motion_inhibit(self, inhibit: MotionInhibit) -> None:
        self._mission_message_time = time.monotonic()
        if self._guard:
            self._guard.inhibit_reasons["hardware"] = inhibit.reason

    def _on_command(self, command: VelocityCommand) -> None:
        if not (guard := self._guard):
            return
        now = self._mission_message_time = time.monotonic()
        requested = self._nav2.get_velocity(now) if command.uses_nav2 else command.velocity
        velocity = guard.filter_command(requested, command.remaining_distance, command.clock, now)
        if velocity is not None:
            # A real base may discard a command whose stamp is old by the base's clock.
            odometry = guard.sensors.odometry.latest
            stamp = odometry.stamp if odometry and not self._is_lockstep else command.clock
            self._base.publish_velocity(velocity, seconds_to_stamp(stamp))
        elif self._is_lockstep and guard.is_ready(now):
            # The simulation continues while the robot is stopped or waits for an obstacle.
            self._held_publisher.publish(Header(stamp=seconds_to_stamp(command.clock)))

    def _on_stop(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        self._base.clear_stop()  # Force a new burst, since another publisher may be driving.
        self._base.stop_base()
        try:
            self._latch.request_stop()
            response.success, response.message = True, "stopped until 'start' is called"
        except OSError as error:
            response.message = f"stopped, but {self._format_store_error(error)}"
        self._apply_latch()
        return response

    def _on_start(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        # A start for a mission that has ended would be acknowledged, but not apply to the next.
        is_mission_silent = time.monotonic() - self._mission_message_time > _MISSION_TIMEOUT
        if self.adopts_run_id and is_mission_silent:
            response.message = "no mission is running"
            return response
        try:
            self._latch.request_start(self.run_id)
        except OSError as error:
            response.message = f"not started, because {self._format_store_error(error)}"
            return response
        self._apply_latch()
        reason = self._guard.get_stop_reason(time.monotonic()) if self._guard else ""
        response.success = True
        response.message = f"started, but motion is inhibited: {reason}" if reason else "started"
        return response

    def _apply_latch(self) -> None:
        if self._guard:
            self._guard.started = self._latch.state.started
            self._guard.stopped = self._latch.state.stopped

    def _format_store_error(self, error: OSError) -> str:
        return f"the request cannot be stored in {self.state_store.path}: {error.strerror}"

    def _publish_diagnostics(self) -> None:
        status, guard, diagnostics = self._status, self._guard, self._diagnostics
        level = WARN if status.reason else OK
        if guard and guard.started and not guard.is_ready(time.monotonic()):
            level = ERROR
        statuses = [diagnostics.create_status(level, status.reason or "the robot may move")]
        if status.warning:
            statuses.append(diagnostics.create_status(WARN, status.warning, component="clocks"))
        odometry = guard.sensors.odometry.latest if guard else None
        diagnostics.publish_statuses(statuses, odometry.stamp if odometry else time.time())


NODE = GuardNode
