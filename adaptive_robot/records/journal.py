"""A run's append-only journal, and the checkpoint that saves rereading it after a restart."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from adaptive_robot.fileio.documents import write_atomically
from adaptive_robot.records.codec import (
    HEADER_PATTERN,
    TYPE_TAGS,
    DecodeError,
    decode_record,
    encode_record,
)
from adaptive_robot.records.types import Checkpoint

_RESERVED_BYTES = 64_000


@dataclass(frozen=True)
class Journal:
    """A file with one encoded record on each line."""

    path: Path

    @property
    def size_bytes(self) -> int:
        """The size of the file, or 0 if it does not exist."""
        return self.path.stat().st_size if self.path.exists() else 0

    def append_line(self, line: str) -> None:
        """Append an encoded record. It starts a new line even after a partly written record."""
        with self.path.open("ab+") as file:
            is_truncated = False
            if file.tell() > 0:
                file.seek(-1, os.SEEK_END)
                is_truncated = file.read(1) != b"\n"
            file.write(b"\n" * is_truncated + line.encode() + b"\n")

    def read_records(self, *record_types: type, offset: int = 0) -> Iterator[Any]:
        """Yield the records from the byte ``offset`` on, and skip lines that cannot be decoded.

        Args:
            *record_types: The classes to yield. By default, all.
            offset: The start of a line.
        """
        if not self.path.exists():
            return
        tags = {TYPE_TAGS[record_type].encode() for record_type in record_types}
        with self.path.open("rb") as file:
            file.seek(offset)
            for line in file:
                if not tags or ((head := HEADER_PATTERN.match(line)) and head[1] in tags):
                    with contextlib.suppress(DecodeError):
                        yield decode_record(line)[0]


class CheckpointStore:
    """The temporary files beside a journal that only a running mission needs."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._checkpoint_path = journal.path.with_name(".checkpoint")
        self._reserve_path = journal.path.with_name(".reserve")

    def write_checkpoint(self, checkpoint: Checkpoint) -> None:
        """Replace the stored checkpoint atomically."""
        write_atomically(self._checkpoint_path, encode_record(checkpoint, ""))

    def read_recent_records(self) -> Iterator[Any]:
        """Yield the checkpoint, if there is a valid one, and then the records that follow it."""
        offset = 0
        with contextlib.suppress(OSError, DecodeError):
            checkpoint = decode_record(self._checkpoint_path.read_bytes())[0]
            # A power cut can truncate the journal after the checkpoint was written.
            if checkpoint.journal_bytes <= self._journal.size_bytes:
                offset = checkpoint.journal_bytes
                yield checkpoint
        yield from self._journal.read_records(offset=offset)

    def reserve_disk_space(self) -> None:
        """Reserve space for the last checkpoint and the summary, in case the disk fills up."""
        self._reserve_path.write_bytes(bytes(_RESERVED_BYTES))

    def release_disk_space(self) -> None:
        """Free the reserved space."""
        self._reserve_path.unlink(missing_ok=True)

    def remove_files(self) -> None:
        """Remove the checkpoint and the reserved space."""
        self.release_disk_space()
        self._checkpoint_path.unlink(missing_ok=True)
