"""Divides simulations among threads. They share no mutable state, so results are reproducible."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

MAX_THREADS = 64


class WorkerGroup:
    """Assigns simulations to workers round-robin, regardless of how a search is time-sliced.

    Args:
        worker_count: The number of workers.
        is_compiled: Whether the job is compiled. Plain Python gains nothing from threads, so its
            workers run one after another on the calling thread.
    """

    def __init__(self, worker_count: int, *, is_compiled: bool) -> None:
        self._inline_worker_count = 1 if is_compiled else worker_count
        self._completed_counts = [0] * worker_count

    def run(self, simulation_count: int, job: Callable[[int, int], int]) -> int:
        """Run up to ``simulation_count`` simulations, and return how many were completed.

        Args:
            simulation_count: The total for all workers.
            job: Takes a worker's index and its number of simulations, and returns how many it ran.
        """
        worker_count = len(self._completed_counts)
        total_count = sum(self._completed_counts) + simulation_count
        assignments = [
            (worker, max(len(range(worker, total_count, worker_count)) - completed_count, 0))
            for worker, completed_count in enumerate(self._completed_counts)
        ]
        futures = [
            _get_thread_pool(os.getpid()).submit(job, *assignment)
            for assignment in assignments[self._inline_worker_count :]
        ]
        try:
            counts = [job(*assignment) for assignment in assignments[: self._inline_worker_count]]
        finally:
            for future in futures:
                future.exception()  # Blocks, so that no thread keeps writing after an error here.
        counts += [future.result() for future in futures]
        self._completed_counts = [
            previous + count for previous, count in zip(self._completed_counts, counts, strict=True)
        ]
        return sum(counts)


@functools.cache
def _get_thread_pool(_process_id: int) -> ThreadPoolExecutor:
    """Return one pool per process, because threads do not survive a fork."""
    return ThreadPoolExecutor(MAX_THREADS, "search")
