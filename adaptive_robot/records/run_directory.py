"""The directory of a run: its scenario, its journal and its summary."""

from __future__ import annotations

import json
import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from adaptive_robot.core.state import Document
from adaptive_robot.errors import InputError, convert_write_errors
from adaptive_robot.fileio.documents import write_atomically
from adaptive_robot.records.journal import CheckpointStore, Journal


def create_run_path(scenario_name: str) -> Path:
    """Return a new path under ``runs/``, which is unique even within one second."""
    return Path("runs", f"{time.strftime('%Y%m%d-%H%M%S')}-{scenario_name}-{uuid.uuid4().hex[:4]}")


@dataclass(frozen=True)
class RunFolder:
    """The files of one run, in the directory ``path``."""

    path: Path

    @property
    def scenario_path(self) -> Path:
        """The fully specified scenario. Running it repeats the run."""
        return self.path / "scenario.json"

    @property
    def original_scenario_path(self) -> Path:
        """The scenario as its user wrote it, which ``feedback`` corrects."""
        return self.path / "written.json"

    @property
    def summary_path(self) -> Path:
        """The summary, which is written when the run ends."""
        return self.path / "summary.json"

    @property
    def journal(self) -> Journal:
        """The journal of all records."""
        return Journal(self.path / "journal.jsonl")

    @property
    def checkpoints(self) -> CheckpointStore:
        """The checkpoint of the journal."""
        return CheckpointStore(self.journal)

    def get_mission_directory(self, number: int) -> RunFolder:
        """Return the directory of the mission ``number`` of a sequence, counted from 1."""
        return RunFolder(self.path / f"mission-{number:03}")

    def check_unused(self) -> None:
        """Raise ``InputError`` if the directory already holds a run."""
        paths = self.scenario_path, self.original_scenario_path, self.summary_path
        if any(map(Path.exists, (*paths, self.journal.path, self.get_mission_directory(1).path))):
            raise InputError("holds a run already; choose another directory", file=str(self.path))

    def create_files(self, scenario: Document, original: Document | None = None) -> None:
        """Create the directory, and write the fully specified and the ``original`` scenario.

        Raises:
            InputError: The directory already holds a run, or cannot be written.
        """
        documents = {self.scenario_path: scenario, self.original_scenario_path: original}
        with convert_write_errors(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            self.check_unused()
            for path, document in documents.items():
                with path.open("x", encoding="utf-8", errors="backslashreplace") as file:
                    file.write(json.dumps(document or scenario, ensure_ascii=False) + "\n")

    def read_scenario(self) -> Document:
        """Return the fully specified scenario."""
        scenario: Document = json.loads(self.scenario_path.read_bytes())
        return scenario

    def records(self, *kinds: type) -> Iterator[Any]:
        """Yield the journal's records, or those of the classes ``kinds``, except damaged ones."""
        return self.journal.read_records(*kinds)

    def write_summary(self, summary: Document) -> None:
        """Write ``summary`` atomically."""
        write_atomically(self.summary_path, json.dumps(summary, indent=2) + "\n")

    def read_summary(self) -> Document | None:
        """Return the summary, or ``None`` if the run has not ended."""
        return json.loads(self.summary_path.read_bytes()) if self.summary_path.exists() else None
