"""Whether the operator has started or stopped a robot, stored so that it outlives the guard."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass, replace

from adaptive_robot.fileio.serialization import json_keys
from adaptive_robot.records.state_store import StateStore

_KEY = "latch"


@json_keys(launcher_pid="launcher", run_id="run", started="started", stopped="stopped")
@dataclass(frozen=True)
class LatchState:
    """The effect of all ``stop`` and ``start`` requests so far.

    Attributes:
        launcher_pid: The launcher whose guard stored it.
        run_id: The mission to which ``started`` applies.
        started: Whether that mission has been started.
        stopped: Whether a stop has been requested since the last start.
    """

    launcher_pid: int = 0
    run_id: str = ""
    started: bool = False
    stopped: bool = False


class StopLatch:
    """Stores each request before the guard acknowledges it.

    A start applies to one mission. A stop applies to the rest of its mission, and to all later
    missions of the same launcher.

    Attributes:
        state: The current state.
    """

    def __init__(self, store: StateStore, launcher_pid: int, *, autostart: bool) -> None:
        """Continue from the state in ``store``. With ``autostart``, a new mission is started."""
        self.state = store.read_value(_KEY, LatchState) or LatchState()
        self._store = store
        self._launcher_pid = launcher_pid
        self._autostart = autostart

    def request_stop(self) -> None:
        """Set the stop.

        Raises:
            OSError: The stop is set, but could not be stored.
        """
        self.state = replace(self.state, launcher_pid=self._launcher_pid, stopped=True)
        self._store_state()

    def request_start(self, run_id: str) -> None:
        """Start the mission ``run_id``, and clear the stop.

        Raises:
            OSError: The start could not be stored, and has no effect.
        """
        state = LatchState(self._launcher_pid, run_id, started=True)
        self._store.write_value(_KEY, state)
        self.state = state

    def join_mission(self, run_id: str, *, has_had_guard: bool) -> None:
        """Make the state apply to the mission ``run_id``.

        Args:
            run_id: The id of the mission.
            has_had_guard: Whether the mission has recorded the status of a guard. If no state is
                stored for it, as after a reboot, a stop may have been lost, so the stop is set.
        """
        state = self.state
        is_same_launcher = state.launcher_pid == self._launcher_pid
        if state.run_id == run_id:
            # A team on several machines has the same id in every run of one scenario.
            is_resumed = is_same_launcher or has_had_guard
            started, stopped = (state.started and is_resumed) or self._autostart, state.stopped
        else:
            started = self._autostart
            stopped = has_had_guard or (state.stopped and is_same_launcher)
        self.state = LatchState(self._launcher_pid, run_id, started, stopped)
        with contextlib.suppress(OSError):
            self._store_state()

    def _store_state(self) -> None:
        try:
            self._store.write_value(_KEY, self.state)
        except OSError:
            self._store.remove_key(_KEY)  # An outdated start must not release the next guard.
            raise
