"""Finds the signals that would end or suspend a process before it could stop the robot."""

from __future__ import annotations

import signal

# The first two cannot be caught, and the next four do nothing by default. A handler for any of the
# others would return to the faulting instruction.
_EXCLUDED_NAMES = "KILL STOP CHLD CONT URG WINCH SEGV BUS FPE ILL SYS TRAP"
_ALWAYS_HANDLED = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)


def list_fatal_signals() -> list[int]:
    """Return these signals, except any rare one that is ignored, or handled as by a profiler."""
    excluded = {signal.Signals[f"SIG{name}"] for name in _EXCLUDED_NAMES.split()}
    return [
        number
        for number in signal.valid_signals() - excluded
        if number in _ALWAYS_HANDLED or signal.getsignal(number) == signal.SIG_DFL
    ]


def list_launcher_signals() -> list[int]:
    """Return the signals that interrupt a run. Ctrl-Z is one, since the nodes would not pause."""
    # Without their default action, these two would make a background job retry its I/O.
    return [each for each in list_fatal_signals() if each not in (signal.SIGTTIN, signal.SIGTTOU)]
