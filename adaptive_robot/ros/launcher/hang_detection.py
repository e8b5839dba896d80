"""Detects node processes that are stopped or deadlocked."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from typing import NamedTuple

import psutil

SAMPLE_PERIOD = 0.25
"""The interval in seconds between calls to ``HangDetector.find_hung_nodes``."""

# A healthy node wakes ten times a second. A busy one has no timeout: it may be compiling or
# synthesising a policy, and its replacement would only repeat that work.
_TIMEOUT_BY_STATUS = {psutil.STATUS_STOPPED: 1.25, psutil.STATUS_SLEEPING: 10.0}


class _Sample(NamedTuple):
    process: psutil.Process
    switch_count: int = 0
    inactive_seconds: float = 0.0


class HangDetector:
    """Finds processes whose number of context switches has stopped increasing.

    It counts samples and not elapsed time, so suspending the whole machine flags no node.
    """

    def __init__(self) -> None:
        self._samples: dict[int, _Sample] = {}

    def find_hung_nodes(self, pids: Mapping[str, int]) -> list[str]:
        """Sample the processes in ``pids``, keyed by label, and return the labels that hang."""
        previous_samples, self._samples = self._samples, {}
        hung_labels = []
        for label, pid in pids.items():
            with contextlib.suppress(psutil.Error):
                previous = previous_samples.get(pid) or _Sample(psutil.Process(pid))
                process = previous.process
                status, switch_count = process.status(), sum(process.num_ctx_switches())
                # On a kernel that reports no switches, sleep is indistinguishable from deadlock.
                is_measurable = switch_count > 0 or status == psutil.STATUS_STOPPED
                is_inactive = is_measurable and switch_count == previous.switch_count
                inactive_seconds = 0.0
                if is_inactive and status in _TIMEOUT_BY_STATUS:
                    inactive_seconds = previous.inactive_seconds + SAMPLE_PERIOD
                    if inactive_seconds >= _TIMEOUT_BY_STATUS[status]:
                        hung_labels.append(label)
                        continue
                self._samples[pid] = _Sample(process, switch_count, inactive_seconds)
        return hung_labels
