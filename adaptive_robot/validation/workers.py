"""The interface to a pool of workers, and its implementation with local processes."""

from __future__ import annotations

import multiprocessing
import os
import signal
import threading
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

from adaptive_robot.errors import InputError

MAX_JOBS = 1024


class WorkersLostError(Exception):
    """No more episodes can be played. The finished episodes remain valid."""


@dataclass(frozen=True, kw_only=True)
class WorkerPool:
    """The processes that play episodes.

    Attributes:
        executor: The executor to submit tasks to.
        count_workers: Returns how many tasks can run at once now, or raises ``WorkersLostError``.
        is_forked: Whether the workers have inherited this process's objects.
        loss_errors: The exceptions that indicate a lost worker or connection, not a failed task.
    """

    executor: Executor
    count_workers: Callable[[], int]
    is_forked: bool
    loss_errors: tuple[type[BaseException], ...] = ()


@contextmanager
def start_local_workers(
    jobs: int | None, initializer: Callable[[], None] | None = None
) -> Iterator[WorkerPool]:
    """Fork worker processes, and terminate them when the context exits.

    Forked workers start immediately with all imported and compiled code, and a user's script needs
    no ``if __name__ == "__main__"`` guard.

    Args:
        jobs: The number of processes, or ``None`` for one per core that this process may use.
        initializer: A function to call in each worker. It is inherited, not pickled.

    Raises:
        InputError: ``jobs`` is out of range.
    """
    worker_count = len(os.sched_getaffinity(0)) if jobs is None else jobs
    if not 1 <= worker_count <= MAX_JOBS:
        raise InputError(f"must be between 1 and {MAX_JOBS:,}, not {worker_count}", file="--jobs")
    read_fd, write_fd = os.pipe()
    executor = ProcessPoolExecutor(
        worker_count,
        multiprocessing.get_context("fork"),
        _initialize_worker,
        (read_fd, write_fd, initializer),
    )
    try:
        with warnings.catch_warnings():
            # Python warns about forking beside other threads, such as a notebook's. Spawning would
            # lose the caller's Gymnasium registrations, and the locks that workers need are held
            # across the fork; see `compilation`.
            warnings.filterwarnings("ignore", ".* is multi-threaded", DeprecationWarning)
            executor.submit(int)  # The first task forks all workers.
        yield WorkerPool(executor=executor, count_workers=lambda: worker_count, is_forked=True)
    finally:
        os.close(read_fd)
        os.close(write_fd)
        # A worker may exit while it sends a result. The executor would then block on the rest of
        # the message for as long as this process holds the pipe's write end.
        executor._result_queue._writer.close()  # type: ignore[attr-defined]
        executor.shutdown()


def _initialize_worker(read_fd: int, write_fd: int, initializer: Callable[[], None] | None) -> None:
    """Make this worker exit, even during an episode, when the parent closes the pipe or dies."""
    os.close(write_fd)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)

    def exit_on_eof() -> None:
        os.read(read_fd, 1)
        os._exit(0)

    threading.Thread(target=exit_on_eof, daemon=True).start()
    if initializer:
        initializer()
