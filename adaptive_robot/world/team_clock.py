"""Derives one mission time from robot clocks that start, stall and drop out independently."""

from __future__ import annotations

import math
from collections.abc import Sequence

from adaptive_robot.records.types import RobotPose

_MAX_LAG_SECONDS = 1.0
_JOIN_TIMEOUT_SECONDS = 30.0


class TeamClock:
    """The mission time, which follows the robot whose clock is furthest ahead.

    The offset of a lagging clock is increased, so that it can take over if the leading one stops.
    The mission time starts when all robots may move, or a timeout after the first one may.
    """

    def __init__(self, robot_count: int) -> None:
        self._time = 0.0
        self._robot_clocks = [0.0] * robot_count
        self._offsets = [0.0] * robot_count
        self._has_started = False
        self._start_deadline = math.inf

    def restore_state(self, mission_time: float, robot_poses: Sequence[RobotPose | None]) -> None:
        """Continue from a recorded ``mission_time`` and the ``robot_poses`` recorded with it."""
        self._time = mission_time
        self._has_started = mission_time > 0
        self._offsets = [mission_time - pose.clock if pose else 0.0 for pose in robot_poses]

    def update_time(self, robot_poses: Sequence[RobotPose]) -> float:
        """Return the mission time in seconds, given the latest pose of each robot."""
        if len(robot_poses) == 1:
            return robot_poses[0].clock
        clocks = [pose.clock for pose in robot_poses]
        if not (self._has_started or self._try_start(clocks)):
            return 0.0
        for agent, clock in enumerate(clocks):
            if clock != self._robot_clocks[agent]:
                self._robot_clocks[agent] = clock
                min_offset = self._time - clock - _MAX_LAG_SECONDS
                self._offsets[agent] = max(self._offsets[agent], min_offset)
        robot_times = map(sum, zip(self._robot_clocks, self._offsets, strict=True))
        self._time = max(self._time, *robot_times)
        return self._time

    def _try_start(self, clocks: list[float]) -> bool:
        if len(set(clocks)) == 1:  # A simulator has one clock for all robots.
            self._has_started = clocks[0] > 0
        else:
            self._start_deadline = min(self._start_deadline, max(clocks) + _JOIN_TIMEOUT_SECONDS)
            self._has_started = all(clocks) or max(clocks) >= self._start_deadline
            self._offsets = [-clock for clock in clocks]
        return self._has_started
