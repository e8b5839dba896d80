"""A key-value store for the state that must outlive the nodes, with one file for each key."""

from __future__ import annotations

import json
import os
import shutil
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from adaptive_robot.fileio.serialization import create_parser, to_document

ValueT = TypeVar("ValueT")


@dataclass(frozen=True)
class StateStore:
    """Stores dataclasses that have ``json_keys`` in the directory ``path``.

    Each operation is atomic and takes no lock, so a process that is killed or suspended neither
    corrupts the store nor blocks another process. A failed write raises ``OSError``.
    """

    path: Path

    def get_child(self, name: str) -> StateStore:
        """Return the store in the subdirectory ``name``."""
        return StateStore(self.path / name)

    def read_value(self, key: str, value_type: type[ValueT]) -> ValueT | None:
        """Return the value of ``key``, or ``None`` if it is absent or is not a ``value_type``."""
        annotation: Any = value_type
        try:
            value: ValueT = create_parser(annotation)(json.loads((self.path / key).read_bytes()))
        except (OSError, ValueError, TypeError):
            return None
        return value

    def write_value(self, key: str, value: Any, *, overwrite: bool = True) -> bool:
        """Store ``value``, and return ``False`` if ``key`` exists and ``overwrite`` is false."""
        self.path.mkdir(parents=True, exist_ok=True)
        temporary_path = self.path / f".{uuid.uuid4().hex}"
        try:
            temporary_path.write_text(json.dumps(value, default=to_document))
            (os.replace if overwrite else os.link)(temporary_path, self.path / key)
        except FileExistsError:
            return False
        finally:
            temporary_path.unlink(missing_ok=True)
        return True

    def has_key(self, key: str) -> bool:
        """Return whether ``key`` has a value."""
        return (self.path / key).exists()

    def list_keys(self) -> list[str]:
        """Return all keys, in no particular order."""
        try:
            return [path.name for path in self.path.iterdir() if not path.name.startswith(".")]
        except FileNotFoundError:
            return []

    def remove_key(self, key: str) -> None:
        """Remove ``key``, if it exists."""
        (self.path / key).unlink(missing_ok=True)

    def remove_all(self) -> None:
        """Remove the directory, with all keys and child stores."""
        shutil.rmtree(self.path, ignore_errors=True)
