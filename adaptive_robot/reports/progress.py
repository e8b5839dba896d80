"""Shows the progress of a study in the terminal."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn

from adaptive_robot.errors import to_printable
from adaptive_robot.validation.episode import Outcome
from adaptive_robot.validation.plan import STOP_ON_COUNT, STOP_ON_PRECISION
from adaptive_robot.validation.series import EpisodeSeries
from adaptive_robot.validation.study import COMPARISON, Study
from adaptive_robot.validation.study_runner import StudyListener

_REFRESH_SECONDS = 0.1


class _ProgressListener(StudyListener):
    """Counts episodes. It shows no estimate, which could bias when the user presses Ctrl-C."""

    def __init__(self, progress: Progress, study: Study) -> None:
        self._progress = progress
        self._study = study
        self._task_id = progress.add_task("starting", total=None, episodes="")
        self._count_suffix = ""
        self._last_refresh_time = 0.0

    def handle_series_start(self, first_case_index: int, series: EpisodeSeries) -> None:
        description = self._study.name
        if first_case_index:
            combination_count = (
                0 if self._study.study_type == COMPARISON else len(self._study.cases) - 1
            )
            description = f"combination {first_case_index} of {combination_count}"
        if series.stopping_rule == STOP_ON_COUNT:
            total, self._count_suffix = series.max_episode_count, f"of {series.max_episode_count:,}"
        else:
            condition = "precise" if series.stopping_rule == STOP_ON_PRECISION else "decided"
            total, self._count_suffix = None, f"episodes, until {condition}"
        self._progress.remove_task(self._task_id)
        self._task_id = self._progress.add_task(
            to_printable(description), total=total, episodes=f"0 {self._count_suffix}"
        )

    def handle_outcome(self, case_index: int, episode_index: int, outcome: Outcome) -> None:
        now = time.monotonic()
        if now - self._last_refresh_time > _REFRESH_SECONDS:
            self._last_refresh_time = now
            count = episode_index + 1
            text = f"{count:,} {self._count_suffix}"
            self._progress.update(self._task_id, completed=count, episodes=text, refresh=True)


@contextmanager
def show_progress_bar(study: Study) -> Iterator[StudyListener]:
    """Yield a listener that shows the progress of ``study`` on standard error.

    It starts no refresh thread, because the workers are forked from this process.
    """
    with Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TextColumn("{task.fields[episodes]}"),
        TimeElapsedColumn(),
        TimeRemainingColumn(),
        console=Console(stderr=True),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    ) as progress:
        yield _ProgressListener(progress, study)
