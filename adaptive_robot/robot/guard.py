"""Decides whether the base may move.

The parameter ``now`` is always in wall-clock seconds, whichever clock the mission uses.
"""

from __future__ import annotations

import math
from collections.abc import Iterable

from adaptive_robot.core.geometry import Point, Velocity
from adaptive_robot.robot.controller import CONTROL_PERIOD
from adaptive_robot.robot.profile import Profile
from adaptive_robot.robot.sensors import SensorMonitor

HEARTBEAT_PERIOD = 0.1
"""The time between two heartbeats of a node, in seconds."""

HEARTBEAT_TIMEOUT = 0.3
"""The seconds without a heartbeat after which the robot is stopped, well within 0.5 s."""

_NO_COMMAND_REASON = "no command is coming"
_STARTUP_TIMEOUT = 20.0
_OBSTACLE_HOLD_SECONDS = 0.5


class HeartbeatMonitor:
    """Detects missing heartbeats. A source that has never sent one counts as timed out."""

    def __init__(self, names: Iterable[str]) -> None:
        self._heartbeat_times = dict.fromkeys(names, -math.inf)

    @property
    def has_all_heartbeats(self) -> bool:
        """Whether every source has sent at least one heartbeat."""
        return min(self._heartbeat_times.values()) > -math.inf

    def record_heartbeat(self, name: str, now: float) -> None:
        """Record a heartbeat from the source ``name``. An unknown name is ignored."""
        if name in self._heartbeat_times:
            self._heartbeat_times[name] = now

    def list_timed_out(self, now: float) -> list[str]:
        """Return the names of the sources without a heartbeat in the last ``HEARTBEAT_TIMEOUT``."""
        return [
            name
            for name, heartbeat_time in self._heartbeat_times.items()
            if now - heartbeat_time > HEARTBEAT_TIMEOUT
        ]


class Guard:
    """Passes velocity commands only while the loop is alive, the path is clear and no stop is set.

    Attributes:
        started: Whether the mission has been started.
        stopped: Whether a stop has been requested since the last start.
        sensors: The monitor to which the caller must pass all odometry and scans.
        inhibit_reasons: External reasons to stop, by source. An empty string is no reason.
        obstacle: The point that blocks the robot, in the base frame, or ``None``.
    """

    MONITORED_NODES = ("monitor", "analyzer", "planner", "executor", "watchdog")
    OBSTACLE_REASON = "an obstacle is in the way"

    def __init__(self, profile: Profile, now: float, *, started: bool) -> None:
        self.started = started
        self.stopped = False
        self.sensors = SensorMonitor(profile)
        self.inhibit_reasons: dict[str, str] = {}
        self.obstacle: Point | None = None
        self._profile = profile
        self._creation_time = now
        self._node_heartbeats = HeartbeatMonitor(self.MONITORED_NODES)
        self._command_time = -math.inf
        self._last_output = Velocity()
        self._command_mission_time = -math.inf
        self._obstacle_mission_time = -math.inf

    def record_heartbeat(self, node: str, now: float) -> None:
        """Record a heartbeat from ``node``. Names outside ``MONITORED_NODES`` are ignored."""
        self._node_heartbeats.record_heartbeat(node, now)

    def filter_command(
        self, command: Velocity, remaining_distance: float, mission_time: float, now: float
    ) -> Velocity | None:
        """Return the velocity to send to the base, or ``None`` if the robot must not move.

        Args:
            command: The requested velocity.
            remaining_distance: The distance to the point where the robot will stop, in metres.
            mission_time: The mission clock, in seconds, to which acceleration limits refer.
            now: The wall-clock time, in seconds.
        """
        if self.has_command_timed_out(now):
            self.reset_velocity()
        period = max(0.0, min(mission_time - self._command_mission_time, CONTROL_PERIOD))
        self._command_time, self._command_mission_time = now, mission_time

        profile = self._profile
        linear, angular = profile.clamp_velocity(command)
        target = Velocity(max(linear, 0.0), angular)  # The space behind the robot is not checked.
        if self.stopped or not self.is_ready(now):
            self.obstacle = None
        elif obstacle := self.sensors.detect_obstacle(target, remaining_distance):
            self.obstacle = self.obstacle or obstacle
            self._obstacle_mission_time = mission_time
        elif not 0 <= mission_time - self._obstacle_mission_time < _OBSTACLE_HOLD_SECONDS:
            self.obstacle = None
        if self.get_stop_reason(now):
            self.reset_velocity()
            return None

        last = self._last_output
        self._last_output = Velocity(
            _limit_acceleration(target.linear, last.linear, profile.acceleration * period),
            _limit_acceleration(target.angular, last.angular, profile.turn_acceleration * period),
        )
        return self._last_output

    def reset_velocity(self) -> None:
        """Record that the base has been stopped, so that the next command ramps up from rest."""
        self._last_output = Velocity()

    def is_ready(self, now: float) -> bool:
        """Return whether the mission has been started and there is no fault."""
        return self.started and not self._list_faults(now)

    def has_command_timed_out(self, now: float) -> bool:
        """Return whether commands have ceased, as when the mission has ended or is unreachable."""
        return now - self._command_time > HEARTBEAT_TIMEOUT

    def get_stop_reason(self, now: float) -> str:
        """Return why the robot must not move, or an empty string if it may."""
        reasons = self._list_faults(now)
        if not self.started:
            reasons.append("waiting for the 'start' service")
        elif self.stopped:
            reasons.append("stopped until the 'start' service is called")
        return "; ".join(reasons) or (self.OBSTACLE_REASON if self.obstacle else "")

    def _list_faults(self, now: float) -> list[str]:
        is_starting_up = now - self._creation_time < _STARTUP_TIMEOUT
        if is_starting_up and not self._node_heartbeats.has_all_heartbeats:
            return ["waiting for the nodes to start"]
        faults = [*self.sensors.list_faults(now), *filter(None, self.inhibit_reasons.values())]
        if nodes := self._node_heartbeats.list_timed_out(now):
            faults.insert(0, f"{', '.join(nodes)} {'is' if len(nodes) == 1 else 'are'} silent")
        if not faults and self.has_command_timed_out(now):
            return [_NO_COMMAND_REASON]
        return list(dict.fromkeys(faults))


def _limit_acceleration(target: float, current: float, max_change: float) -> float:
    """Return ``target`` limited to ``max_change`` from ``current``. Deceleration is not limited."""
    max_change += 1e-9  # A command exactly at the limit passes unchanged.
    return max(min(current - max_change, 0.0), min(target, max(current + max_change, 0.0)))
