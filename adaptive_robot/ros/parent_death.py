"""Makes a node exit when its launcher does, whether the node is idle, busy or stopped."""

from __future__ import annotations

import ctypes
import os
import signal
from collections.abc import Callable

LAUNCHER_PID_VARIABLE = "ADAPTIVE_ROBOT_LAUNCHER_PID"

_PR_SET_PDEATHSIG = 1
_CLEANUP_TIMEOUT = 3


def kill_on_launcher_exit() -> None:
    """Have this process killed when the launcher exits. Use it until there is state to clean up."""
    _set_parent_death_signal(signal.SIGKILL)


def shut_down_on_launcher_exit(request_shutdown: Callable[[], None]) -> None:
    """Call ``request_shutdown`` when the launcher exits. SIGALRM ends a cleanup that overruns."""

    def handle_sigcont(*_: object) -> None:
        if _is_orphaned():
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(_CLEANUP_TIMEOUT)
            request_shutdown()

    signal.signal(signal.SIGCONT, handle_sigcont)  # A stopped process can handle no other signal.
    _set_parent_death_signal(signal.SIGCONT)


def _set_parent_death_signal(signal_number: signal.Signals) -> None:
    if LAUNCHER_PID_VARIABLE in os.environ:
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal_number))
    if _is_orphaned():  # The launcher exited before the call to prctl.
        signal.raise_signal(signal_number)


def _is_orphaned() -> bool:
    return os.getppid() != int(os.environ.get(LAUNCHER_PID_VARIABLE, os.getppid()))
