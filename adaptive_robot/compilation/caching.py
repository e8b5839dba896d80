"""Disk cache of compiled kernels that tolerates corrupt files, full disks and concurrent use."""

from __future__ import annotations

import contextlib
import gc
import pickle
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from numba.core import caching, serialize

_LOCK_POLL_SECONDS = 0.1  # A node that blocks without waking would be detected as frozen.


class _ChecksummedFormat(caching.CompileResultCacheImpl):
    """Stores machine code with a checksum, because loading corrupt code can crash the process."""

    def reduce(self, result: Any) -> bytes:
        return zlib.compress(serialize.dumps(super().reduce(result)), level=0)

    def rebuild(self, target_context: Any, payload: bytes) -> Any:
        return super().rebuild(target_context, pickle.loads(zlib.decompress(payload)))


class _FaultTolerantCache(caching.FunctionCache):
    """Treats an unreadable entry as a cache miss, and ignores a failed write."""

    _impl_class = _ChecksummedFormat

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(signature, target_context)
        except Exception:  # Unpickling corrupt data can raise any exception.
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with contextlib.suppress(Exception):  # Saving reads the index, which may still be corrupt.
            super().save_overload(signature, result)


def enable_disk_cache(dispatcher: Any) -> None:
    """Cache the machine code of a Numba ``dispatcher``, if any cache directory is writable.

    When several processes need an uncached kernel, one compiles it and the others wait.
    """
    try:
        dispatcher._cache = _FaultTolerantCache(dispatcher.py_func)
    except RuntimeError:
        return
    directory, name = Path(dispatcher.stats.cache_path), dispatcher.py_func.__qualname__
    load_or_compile = dispatcher.compile

    def compile_with_lock(signature: Any) -> Any:
        if any(directory.glob(f"*.{name}-*.nbc")):
            return load_or_compile(signature)
        with _lock_compilation(directory / f"{name}.lock"):
            return load_or_compile(signature)

    dispatcher.compile = compile_with_lock


@contextlib.contextmanager
def _lock_compilation(lock_path: Path) -> Iterator[None]:
    from filelock import FileLock  # Slow to import, and unnecessary on a cache hit.

    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):  # Without a lock file, each process compiles.
            stack.enter_context(FileLock(lock_path).acquire(poll_interval=_LOCK_POLL_SECONDS))
        if gc.isenabled():  # Compilation allocates many objects and frees few.
            gc.disable()
            stack.callback(gc.enable)
        yield
