"""Chooses the directory of a launcher's ``StateStore``."""

from __future__ import annotations

import contextlib
import hashlib
import os
import shutil
import socket
import tempfile
from pathlib import Path

from adaptive_robot.errors import InputError, convert_write_errors
from adaptive_robot.records.state_store import StateStore

_SHARED_MEMORY = Path("/dev/shm")
_MIN_FREE_BYTES = 16_000_000


def open_state_store(lock: socket.socket, *, keeps_values: bool) -> StateStore:
    """Return the store that belongs to the holder of the namespace lock ``lock``.

    It is in shared memory if possible, so that a full or slow disk does not affect it. Its name
    depends only on the lock, so launchers that are killed do not accumulate directories.

    Args:
        lock: The result of ``acquire_namespace_lock``.
        keeps_values: Whether to keep the values that an earlier holder of the lock has left.

    Raises:
        InputError: The directory cannot be created, or belongs to another user.
    """
    identity = f"{os.getuid()} {_get_network_namespace_id()} {lock.getsockname()!r}"
    digest = hashlib.sha256(identity.encode()).hexdigest()[:16]
    store = StateStore(_choose_parent_directory() / f"adaptive_robot-{digest}")
    if not keeps_values:
        store.remove_all()
    with convert_write_errors(store.path):
        store.path.mkdir(mode=0o700, exist_ok=True)
    if store.path.lstat().st_uid != os.getuid():
        raise InputError("belongs to another user; remove it", file=str(store.path))
    return store


def _choose_parent_directory() -> Path:
    is_usable = (
        os.access(_SHARED_MEMORY, os.W_OK)
        and shutil.disk_usage(_SHARED_MEMORY).free >= _MIN_FREE_BYTES
    )
    return _SHARED_MEMORY if is_usable else Path(tempfile.gettempdir())


def _get_network_namespace_id() -> int:
    """A lock is exclusive only within a network namespace, but two can share ``/dev/shm``."""
    with contextlib.suppress(OSError):
        return Path("/proc/self/ns/net").stat().st_ino
    return 0
