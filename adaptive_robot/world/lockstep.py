"""Keeps a simulation in lockstep with the loop, so that a slow machine changes no outcome."""

from __future__ import annotations

import math

from adaptive_robot.core.geometry import Velocity
from adaptive_robot.records.types import ClockAdvance
from adaptive_robot.robot.controller import CONTROL_PERIOD

# Both are in real time. The second applies to a robot that has never responded.
_RESPONSE_TIMEOUT_SECONDS = 3.0
_STARTUP_TIMEOUT_SECONDS = 120.0


class ResponseBarrier:
    """Waits for a response from every robot, with a timeout so that one fault cannot block a team.

    There is no timeout while no robot at all has responded, so a single robot is always awaited.

    Attributes:
        timed_out_agents: The robots that are not awaited until they respond again.
    """

    def __init__(self, robot_count: int) -> None:
        self.timed_out_agents = frozenset[int]()
        self._robot_count = robot_count
        self._started_agents = set[int]()
        self._wait_start_time = math.inf

    def record_response(self, agent: int) -> None:
        """Record a response from ``agent``."""
        self._started_agents.add(agent)
        self.timed_out_agents -= {agent}

    def poll_responses(self, pending_agents: set[int], now: float) -> bool:
        """Update the timeout without blocking, and return whether the simulation may proceed.

        Args:
            pending_agents: The robots whose response is outstanding.
            now: The real time, in seconds.
        """
        if len(pending_agents) == self._robot_count or pending_agents <= self.timed_out_agents:
            self._wait_start_time = math.inf
            return len(pending_agents) < self._robot_count
        self._wait_start_time = min(self._wait_start_time, now)
        have_started = pending_agents - self.timed_out_agents <= self._started_agents
        timeout = _RESPONSE_TIMEOUT_SECONDS if have_started else _STARTUP_TIMEOUT_SECONDS
        if now - self._wait_start_time < timeout:
            return False
        self.timed_out_agents = frozenset(pending_agents)
        self._wait_start_time = math.inf
        return True


class LockstepClock:
    """A simulator's clock, which advances by one control period in each tick.

    A tick begins once every guard has sent a command, the world has allowed the clock to advance,
    and the limit on the real-time factor permits it.

    Attributes:
        tick_count: The number of completed ticks.
    """

    def __init__(self, max_real_time_factor: float, robot_count: int) -> None:
        self.tick_count = 0
        self._commands: list[Velocity | None] = [None] * robot_count
        self._barrier = ResponseBarrier(robot_count)
        self._min_real_period = CONTROL_PERIOD / max_real_time_factor
        self._clock_limit = 0.0
        self._slip_end_time = -1.0
        self._next_tick_time = -math.inf

    @property
    def clock(self) -> float:
        """The mission time, in seconds."""
        return self.tick_count * CONTROL_PERIOD

    @property
    def remaining_slip_seconds(self) -> float:
        """The seconds until the current slip ends, including the last command of its step."""
        return max(self._slip_end_time + CONTROL_PERIOD * 0.999 - self.clock, 0.0)

    def get_next_tick_time(self, now: float) -> float:
        """Return the earliest real time of the next tick, or infinity if it is blocked ``now``."""
        pending_agents = {agent for agent, command in enumerate(self._commands) if command is None}
        has_commands = self._barrier.poll_responses(pending_agents, now)
        may_advance = self.clock < self._clock_limit - CONTROL_PERIOD / 1000
        return self._next_tick_time if has_commands and may_advance else math.inf

    def set_command(self, agent: int, velocity: Velocity | None) -> None:
        """Set the ``velocity`` of ``agent`` for the next tick. ``None`` withdraws the command."""
        self._commands[agent] = velocity
        if velocity is not None:
            self._barrier.record_response(agent)

    def handle_clock_advance(self, clock_advance: ClockAdvance) -> None:
        """Apply the world's latest limit on the clock, and any slip that comes with it."""
        self._clock_limit = clock_advance.until
        self._slip_end_time = max(self._slip_end_time, clock_advance.slipping_until)

    def begin_tick(self, now: float) -> list[Velocity]:
        """Begin a tick at the real time ``now``, and return each robot's command."""
        self._next_tick_time = max(self._next_tick_time + self._min_real_period, now)
        return [command or Velocity() for command in self._commands]

    def end_tick(self) -> None:
        """Complete the current tick, and clear its commands."""
        self.tick_count += 1
        self._commands = [None] * len(self._commands)
