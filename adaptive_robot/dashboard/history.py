"""Computes the timeline and the progress curves of a recording."""

from __future__ import annotations

import bisect
from collections.abc import Iterator
from typing import NamedTuple

from adaptive_robot.dashboard.journal_index import TIMELINE, TRUTH, JournalIndex
from adaptive_robot.dashboard.recording import Recording
from adaptive_robot.loop.log_formatter import LogFormatter
from adaptive_robot.records.goal_state import compute_progress_fractions
from adaptive_robot.records.types import GuardStatus, Notice

_MAX_TIMELINE_ENTRIES = 40
_MAX_CURVE_SAMPLES = 200
_MAX_TICKS = 150


class TimelineEntry(NamedTuple):
    """A log message. ``robot_name`` is empty unless it concerns a single robot of a team."""

    scene_index: int
    step: int
    robot_name: str
    label: str
    text: str


class History:
    """Summarizes ``recording`` at a cost that does not grow with its length.

    The timeline has only the latest entries, and the ticks and curves are subsampled.
    """

    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._configs = recording.mission.agent_configs
        self._domain = recording.mission.agent_config.domain
        self._curve_samples: dict[int, tuple[int, dict[str, float]]] = {}

    def get_timeline(self, scene_index: int) -> list[TimelineEntry]:
        """Return the entries up to ``scene_index``, newest first.

        Identical entries of several robots are merged into one that has no robot name.
        """
        recording = self._recording
        revision = recording.get_truth(scene_index).moment.revision
        robot_names = {recording.world_journal: ""} if self._configs[0].team else {}
        for journal, config in zip(recording.robot_journals, self._configs, strict=True):
            robot_names[journal] = config.name
        merged: dict[TimelineEntry, TimelineEntry] = {}
        for journal, robot_name in robot_names.items():
            for entry in self._read_entries(journal, robot_name, revision):
                anonymous = entry._replace(robot_name="")
                merged[anonymous] = anonymous if anonymous in merged else entry
        entries = sorted(merged.values(), key=lambda entry: entry.scene_index)
        return entries[::-1][:_MAX_TIMELINE_ENTRIES]

    def get_ticks(self) -> list[int]:
        """Return a sorted sample of the indices of all scenes that have timeline entries."""
        scene_indices: set[int] = set()
        for journal in {self._recording.world_journal, *self._recording.robot_journals}:
            revisions = journal.tables[TIMELINE].revisions
            stride = len(revisions) // _MAX_TICKS + 1
            scene_indices.update(map(self._find_scene_index, revisions[::stride]))
        return sorted(scene_indices)

    def sample_curves(self) -> tuple[list[int], dict[str, list[float]]]:
        """Return sampled steps of the entire recording, and each curve's fractions at them."""
        scene_count = len(self._recording)
        # With a power of two, most cached samples remain valid as the recording grows.
        stride = 1 << (scene_count // _MAX_CURVE_SAMPLES).bit_length()
        scene_indices = dict.fromkeys([*range(0, scene_count, stride), scene_count - 1])
        self._curve_samples = {
            index: self._curve_samples.get(index) or self._read_curve_sample(index)
            for index in scene_indices
        }
        steps, samples = zip(*self._curve_samples.values(), strict=True)
        curves = {name: [round(sample[name], 3) for sample in samples] for name in samples[0]}
        return list(steps), curves

    def _read_curve_sample(self, scene_index: int) -> tuple[int, dict[str, float]]:
        truth = self._recording.get_truth(scene_index)
        return truth.moment.step, compute_progress_fractions(self._domain, truth.tally, truth)

    def _read_entries(
        self, journal: JournalIndex, robot_name: str, max_revision: int
    ) -> Iterator[TimelineEntry]:
        table, formatter = (
            journal.tables[TIMELINE],
            LogFormatter(self._domain, robot_name=robot_name),
        )
        record_count = table.count_records(max_revision)
        for index in range(max(record_count - _MAX_TIMELINE_ENTRIES, 0), record_count):
            record = journal.read_record(table.offsets[index])
            timestamp = getattr(record, "moment", None)
            revision = timestamp.revision if timestamp else table.revisions[index]
            scene_index = self._find_scene_index(revision)
            is_notice = type(record) is Notice
            messages = [("notice", record.text)] if is_notice else formatter.describe_record(record)
            is_startup = isinstance(record, GuardStatus) and scene_index == 0 and not record.stopped
            for label, text in messages:
                if label != "world" and not is_startup:
                    step = self._recording.get_truth(scene_index).moment.step
                    yield TimelineEntry(scene_index, step, robot_name, label, text)

    def _find_scene_index(self, revision: int) -> int:
        revisions = self._recording.world_journal.tables[TRUTH].revisions
        return min(bisect.bisect_left(revisions, revision), len(revisions) - 1)
