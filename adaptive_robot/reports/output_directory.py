"""Writes the output directory of a study: episode rows, failures, plots, report and manifest."""

from __future__ import annotations

import csv
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from adaptive_robot.errors import InputError, convert_write_errors
from adaptive_robot.records.run_directory import RunFolder
from adaptive_robot.reports.html_report import get_failure_directory, render_report
from adaptive_robot.validation.case import format_value
from adaptive_robot.validation.episode import Outcome, RunFiles
from adaptive_robot.validation.manifest import MANIFEST_FILE_NAME, create_manifest
from adaptive_robot.validation.space import is_number
from adaptive_robot.validation.study import Study
from adaptive_robot.validation.study_runner import StudyListener, StudyResult

REPORT_FILE_NAME = "report.html"
_EPISODES_FILE_NAME = "episodes.csv"
_RESULT_FILE_NAME = "result.json"
_PLOT_FILE_NAMES = ("curves.png", "success.png", "space.png", "differences.png", "missions.png")


class StudyWriter(StudyListener):
    """Writes the files of ``study`` into ``output_directory``.

    Each episode is written to ``csv_file`` as it arrives, so memory use does not grow with them.
    """

    def __init__(self, output_directory: Path, study: Study, csv_file: TextIO) -> None:
        self._output_directory = output_directory
        self._study = study
        self._csv_file = csv_file
        self._csv_writer = csv.writer(csv_file)
        self._varied_keys = list(study.cases[-1].values)
        self._goal_names = list(dict.fromkeys(name for case in study.cases for name in case.goals))
        self._has_header = False
        self._deferred_error: InputError | None = None

    def handle_outcome(self, case_index: int, episode_index: int, outcome: Outcome) -> None:
        """Append the ``outcome`` of an episode to the CSV file."""
        case = self._study.cases[case_index]
        success, *goal_values = map(int, outcome.property_values)
        values_by_goal = dict(zip(case.goals, goal_values, strict=True))
        row = {
            "case": case_index,
            **{key: _escape_cell(case.values.get(key, "")) for key in self._varied_keys},
            "episode": episode_index,
            "seed": outcome.seed,
            "status": outcome.status,
            "success": success,
            **{f"goal {name}": values_by_goal.get(name, "") for name in self._goal_names},
            "finish_step": outcome.finish_step,
            "score": round(outcome.score, 9),
            **{name: round(curve[-1], 9) for name, curve in outcome.curves.items()},
            "simulated_steps": outcome.simulated_steps,
            "delay": outcome.adaptation.delay if outcome.adaptation.was_detected else "",
            "steps_over_bound": outcome.adaptation.steps_over_bound,
        }
        with self._defer_write_errors():
            if not self._has_header:
                self._csv_writer.writerow(map(_escape_cell, row))
                self._has_header = True
            self._csv_writer.writerow(row.values())

    def handle_counterexample(self, case_index: int, failure: RunFiles) -> None:
        """Write the failing episode of a case as a run directory that ``replay`` can open."""
        failure_path = self._output_directory / get_failure_directory(case_index)
        original_scenario = self._study.cases[case_index].document
        for robot_name, files in ({"": failure} | failure.robots).items():
            run_directory = RunFolder(failure_path / robot_name)
            with self._defer_write_errors():
                run_directory.create_files(files.scenario, original_scenario)
                journal_text = "\n".join([*files.journal, ""])
                run_directory.journal.path.write_text(journal_text, encoding="utf-8")
                run_directory.write_summary(files.summary)

    def write_results(self, study_result: StudyResult, deadline_steps: Sequence[int]) -> None:
        """Write the manifest, the result, the plots and the HTML report.

        The manifest is written first, because the other files can be reproduced from it.

        Args:
            study_result: The result of the study.
            deadline_steps: The steps by which to report the probability of success.

        Raises:
            InputError: A file could not be written, now or while the study was running.
        """
        from adaptive_robot.reports.study_plots import plot_study  # Matplotlib is slow to import.

        result = study_result.document
        with convert_write_errors(self._output_directory):
            manifest = create_manifest(self._study, study_result)
            self._write_text(MANIFEST_FILE_NAME, json.dumps(manifest, indent=1))
            self._write_text(_RESULT_FILE_NAME, json.dumps(result))
            plots = plot_study(result)
            for name, image in plots.items():
                (self._output_directory / f"{name}.png").write_bytes(image)
            self._write_text(
                REPORT_FILE_NAME, render_report(self._study, result, plots, deadline_steps)
            )
            self._csv_file.flush()
        if self._deferred_error:
            raise self._deferred_error

    @contextmanager
    def _defer_write_errors(self) -> Iterator[None]:
        """Store a write error for ``write_results``, so that a full disk does not end the study."""
        try:
            with convert_write_errors(self._output_directory):
                yield
        except InputError as error:
            self._deferred_error = error

    def _write_text(self, file_name: str, text: str) -> None:
        path = self._output_directory / file_name
        path.write_text(text + "\n", encoding="utf-8", errors="backslashreplace")


def check_directory_unused(output_directory: Path) -> None:
    """Raise ``InputError`` if a study would overwrite a file in ``output_directory``."""
    file_names = (
        MANIFEST_FILE_NAME,
        REPORT_FILE_NAME,
        _EPISODES_FILE_NAME,
        _RESULT_FILE_NAME,
        *_PLOT_FILE_NAMES,
    )
    with convert_write_errors(output_directory):
        for name in (*file_names, Path(get_failure_directory(0)).parent):
            if (output_directory / name).exists():
                message = f"already contains {name}; choose another directory"
                raise InputError(message, file=str(output_directory))


@contextmanager
def open_study_writer(output_directory: Path, study: Study) -> Iterator[StudyWriter]:
    """Create ``output_directory``, and yield a writer for ``study``.

    If the study ends before its first episode, the directory remains usable for another study.

    Raises:
        InputError: The directory already contains a study, or cannot be written.
    """
    check_directory_unused(output_directory)
    csv_path = output_directory / _EPISODES_FILE_NAME
    with convert_write_errors(output_directory):
        output_directory.mkdir(parents=True, exist_ok=True)
        # Line buffering keeps the finished episodes' rows if the process is killed.
        csv_file = csv_path.open(
            "x", buffering=1, encoding="utf-8", errors="backslashreplace", newline=""
        )
    try:
        yield StudyWriter(output_directory, study, csv_file)
    finally:
        with convert_write_errors(output_directory):
            csv_file.close()
            if not csv_path.stat().st_size:
                csv_path.unlink()


def _escape_cell(value: Any) -> Any:
    """Return ``value`` as a CSV cell that a spreadsheet does not evaluate as a formula."""
    if is_number(value):
        return value
    text = format_value(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
