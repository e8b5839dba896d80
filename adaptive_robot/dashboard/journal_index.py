"""Gives random access to the records of a journal, which may still be growing."""

from __future__ import annotations

import bisect
import contextlib
import functools
import re
from array import array
from collections import defaultdict
from pathlib import Path
from typing import Any

from adaptive_robot.records import types
from adaptive_robot.records.codec import HEADER_PATTERN, TYPE_TAGS, DecodeError, decode_record

# Each record belongs to the category of its type tag.
TRUTH = TYPE_TAGS[types.Truth]
ASSESSMENT = TYPE_TAGS[types.Assessment]
DECISION = TYPE_TAGS[types.Decision]
ADAPTATION_STATUS = TYPE_TAGS[types.Stance]
INTENT = TYPE_TAGS[types.Intent]
EXECUTION_REPORT = TYPE_TAGS[types.ExecutionReport]
GUARD_STATUS = TYPE_TAGS[types.GuardStatus]

NEW_DECISION = "new_decision"
"""The category of the decisions that do not just continue an action in progress."""
EVENT = "event"
"""The category of the ``Truth`` records that contain events."""
TIMELINE = "timeline"
"""The category of all records that may produce a timeline entry."""

_TIMELINE_TAGS = (
    ADAPTATION_STATUS,
    GUARD_STATUS,
    TYPE_TAGS[types.Blockage],
    TYPE_TAGS[types.Notice],
)
_GOAL_FINDING_PATTERN = re.compile(rb'"kind":"(?:goal|met|violated)"')
_RECORD_CACHE_SIZE = 512


class OffsetTable:
    """The byte offsets and the world revisions of the records of one category, in file order."""

    def __init__(self) -> None:
        self.revisions = array("q")
        self.offsets = array("q")

    def __len__(self) -> int:
        return len(self.offsets)

    def add_record(self, revision: int, offset: int) -> None:
        """Append the record at the byte ``offset``."""
        # Records can arrive out of order, but bisection needs sorted revisions.
        self.revisions.append(max(revision, self.revisions[-1]) if self.revisions else revision)
        self.offsets.append(offset)

    def count_records(self, max_revision: int) -> int:
        """Return the number of records whose revision is at most ``max_revision``."""
        return bisect.bisect_right(self.revisions, max_revision)


class JournalIndex:
    """Indexes the journal at ``path`` by byte patterns, and decodes records only on demand.

    Decoding a line takes fifty times as long as indexing it.

    Attributes:
        tables: The offset table of each category.
        byte_count: The number of bytes indexed so far.
        read_record: Returns the record at a byte offset, or ``None`` if its line is corrupt.
    """

    def __init__(self, path: Path) -> None:
        self.tables: dict[str, OffsetTable] = defaultdict(OffsetTable)
        self.byte_count = 0
        self.read_record = functools.lru_cache(_RECORD_CACHE_SIZE)(self._decode_record)
        self._path = path
        self._latest_revision = 0

    @property
    def has_new_data(self) -> bool:
        """Whether the file is longer than its indexed part."""
        with contextlib.suppress(FileNotFoundError):
            return self._path.stat().st_size > self.byte_count
        return False

    def index_new_lines(self) -> None:
        """Index the complete lines that were appended since the last call."""
        if not self.has_new_data:
            return
        with self._path.open("rb") as file:
            file.seek(self.byte_count)
            for line in file:
                if not line.endswith(b"\n"):
                    break
                self._index_line(line)
                self.byte_count += len(line)

    def find_latest(self, category: str, max_revision: int) -> Any:
        """Return the last record of ``category`` up to ``max_revision``, or ``None``."""
        return self.get_record(category, self.tables[category].count_records(max_revision) - 1)

    def get_record(self, category: str, index: int) -> Any:
        """Return the record at ``index`` within ``category``.

        If a crash truncated its line, return the nearest earlier record, or ``None``.
        """
        offsets = self.tables[category].offsets
        records = (self.read_record(offsets[earlier]) for earlier in range(index, -1, -1))
        return next(filter(None, records), None)

    def _index_line(self, line: bytes) -> None:
        if not (header := HEADER_PATTERN.match(line)):
            return
        tag = header[1].decode()
        revision = int(header[2] or self._latest_revision)
        self._latest_revision = max(revision, self._latest_revision)
        for category in _classify_line(tag, line):
            self.tables[category].add_record(revision, self.byte_count)

    def _decode_record(self, offset: int) -> Any:
        with self._path.open("rb") as file, contextlib.suppress(DecodeError):
            file.seek(offset)
            return decode_record(file.readline())[0]
        return None


def _classify_line(tag: str, line: bytes) -> tuple[str, ...]:
    """Return the categories of the encoded record ``line``, whose type tag is ``tag``."""
    if tag == DECISION:
        return (tag,) if b'"basis":"under way"' in line else (tag, NEW_DECISION)
    if tag == TRUTH:
        return (tag, TIMELINE, EVENT) if b'"events":[{' in line else (tag,)
    if tag == ASSESSMENT:
        is_notable = b'"surprise":true' in line or _GOAL_FINDING_PATTERN.search(line)
        return (tag, TIMELINE) if is_notable else (tag,)
    return (tag, TIMELINE) if tag in _TIMELINE_TAGS else (tag,)
