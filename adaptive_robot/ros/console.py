"""Buffered standard output, for a node that must not block on a slow reader such as a pager."""

from __future__ import annotations

import contextlib
import os
import select
import sys
from collections import deque
from collections.abc import Iterable

_MAX_QUEUED_LINES = 10_000


class NonBlockingConsole:
    """Queues lines until standard output is writable. A full queue drops its oldest lines."""

    def __init__(self) -> None:
        self._queue: deque[str] = deque(maxlen=_MAX_QUEUED_LINES)

    def write_lines(self, lines: Iterable[str] = (), timeout: float = 0.0) -> None:
        """Queue ``lines``, and write the queue until the reader stalls for ``timeout`` seconds."""
        self._queue.extend(lines)
        while self._queue and select.select([], [sys.stdout], [], timeout)[1]:
            line = f"{self._queue.popleft()}\n".encode(sys.stdout.encoding, "replace")
            with contextlib.suppress(OSError):  # The pipe is closed, as after `| head`.
                os.write(sys.stdout.fileno(), line)
