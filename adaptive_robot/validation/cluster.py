"""Workers on a Dask cluster. Each task contains its cases, so no shared file system is needed."""

from __future__ import annotations

import asyncio
import importlib.util
import logging
import math
import time
from collections.abc import Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from adaptive_robot.errors import InputError
from adaptive_robot.validation.workers import WorkerPool, WorkersLostError

_CLUSTER_OPTION = "--cluster"
_RESPONSE_TIMEOUT_SECONDS = 3
_FIRST_WORKER_TIMEOUT_SECONDS = 10
_NO_WORKER_TIMEOUT_SECONDS = 60
_POLL_INTERVAL_SECONDS = 1.0


@contextmanager
def connect_to_cluster(address: str) -> Iterator[WorkerPool]:
    """Yield the workers of the Dask scheduler at ``address``. Dask reruns a dead worker's tasks.

    Raises:
        InputError: Dask is not installed, the scheduler is unreachable or has no workers, or a
            worker lacks this package.
    """
    if importlib.util.find_spec("distributed") is None:
        raise InputError("needs Dask: pip install '.[cluster]'", file=_CLUSTER_OPTION)
    import distributed
    from distributed.client import ClosedClientError

    with ExitStack() as stack:
        # Dask logs long tracebacks for a lost connection, which the result reports in one line.
        logger = logging.getLogger("distributed.client")
        stack.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.CRITICAL)
        _check_scheduler(address)
        client = distributed.Client(
            address, timeout=_RESPONSE_TIMEOUT_SECONDS, set_as_default=False
        )
        stack.callback(_close_client, client)
        _check_workers(client, address)
        yield WorkerPool(
            executor=client.get_executor(pure=False),
            count_workers=_WorkerCounter(client),
            is_forked=False,
            loss_errors=(OSError, CancelledError, distributed.KilledWorker, ClosedClientError),
        )


def _check_scheduler(address: str) -> None:
    """Query ``address`` with a timeout, since a client blocks on a port that never responds."""
    import distributed

    async def fetch_server_type() -> str:
        security = distributed.Security().get_connection_args("client")
        rpc = distributed.rpc(address, connection_args=security)
        async with rpc as server, asyncio.timeout(_RESPONSE_TIMEOUT_SECONDS):
            return str((await server.identity())["type"])

    try:
        # In a notebook, the calling thread already runs an event loop.
        with ThreadPoolExecutor(1) as executor:
            server_type = executor.submit(asyncio.run, fetch_server_type()).result()
        reason = "" if server_type == "Scheduler" else f"the server is a {server_type.lower()}"
    except TimeoutError:
        reason = f"no response within {_RESPONSE_TIMEOUT_SECONDS} s"
    except Exception as error:  # Another service on that port may send any response.
        reason = str(error).partition("\n")[0][:200] or type(error).__name__
    if reason:
        message = f"cannot reach a Dask scheduler at '{address}': {reason}"
        raise InputError(message, file=_CLUSTER_OPTION)


def _check_workers(client: Any, address: str) -> None:
    try:
        client.wait_for_workers(1, timeout=_FIRST_WORKER_TIMEOUT_SECONDS)
    except TimeoutError:
        message = f"the scheduler has no workers; start some with 'dask worker {address}'"
        raise InputError(message, file=_CLUSTER_OPTION) from None
    module_specs = client.run(importlib.util.find_spec, "adaptive_robot", on_error="ignore")
    for worker_address, module_spec in module_specs.items():
        if module_spec is None:
            message = f"adaptive_robot is not installed on the worker {worker_address}"
            raise InputError(message, file=_CLUSTER_OPTION)


def _close_client(client: Any) -> None:
    with suppress(TimeoutError):
        client.close(timeout=_RESPONSE_TIMEOUT_SECONDS)


class _WorkerCounter:
    """Polls the scheduler for its number of worker threads, which is 0 if it does not respond."""

    def __init__(self, client: Any) -> None:
        self._client = client
        self._thread_count = 0
        self._last_poll_time = -math.inf
        self._last_worker_time = time.monotonic()

    def __call__(self) -> int:
        now = time.monotonic()
        if now - self._last_poll_time > _POLL_INTERVAL_SECONDS:
            self._thread_count = 0
            with suppress(TimeoutError):
                thread_counts = self._client.nthreads(callback_timeout=_RESPONSE_TIMEOUT_SECONDS)
                self._thread_count = sum(thread_counts.values())
            self._last_poll_time = time.monotonic()
            if self._thread_count:
                self._last_worker_time = now
        elapsed_seconds = now - self._last_worker_time
        if elapsed_seconds > _NO_WORKER_TIMEOUT_SECONDS:
            raise WorkersLostError(f"no worker has answered for {elapsed_seconds:.0f} s")
        return self._thread_count
