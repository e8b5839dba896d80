"""Runs a study on a worker pool, and summarizes it in one result document."""

from __future__ import annotations

import functools
import hashlib
import threading
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

from adaptive_robot.compilation import get_compiler_error
from adaptive_robot.core.state import Document
from adaptive_robot.errors import InputError
from adaptive_robot.scenario.goal_review import format_goal
from adaptive_robot.statistics.estimate import FAILS, UNDECIDED, combine_verdicts
from adaptive_robot.validation.case import format_case_label
from adaptive_robot.validation.certificate_check import apply_certificate
from adaptive_robot.validation.cluster import connect_to_cluster
from adaptive_robot.validation.dispatch import dispatch_episodes, inherit_cases
from adaptive_robot.validation.episode import Outcome, RunFiles, warm_up_case
from adaptive_robot.validation.series import EpisodeSeries
from adaptive_robot.validation.space import find_boundaries
from adaptive_robot.validation.study import COMPARISON, Study
from adaptive_robot.validation.workers import WorkerPool, WorkersLostError, start_local_workers

FORMAT_VERSION = 1


class StudyListener:
    """Receives the progress of a study. A case index refers to ``Study.cases``."""

    def handle_series_start(self, first_case_index: int, series: EpisodeSeries, /) -> None:
        """Handle the start of ``series``, whose cases begin at ``first_case_index``."""

    def handle_outcome(self, case_index: int, episode_index: int, outcome: Outcome, /) -> None:
        """Handle the ``outcome`` of one episode in one case."""

    def handle_counterexample(self, case_index: int, recording: RunFiles, /) -> None:
        """Handle the ``recording`` of a counterexample, after its case has finished."""


@dataclass(frozen=True)
class StudyResult:
    """The result of a study.

    Attributes:
        document: The document that ``--json`` prints.
        episode_counts: The number of episodes in each series.
        digest: The SHA-256 of all outcomes, excluding their durations.
    """

    document: Document
    episode_counts: list[int]
    digest: str


def open_worker_pool(
    study: Study, jobs: int | None, cluster: str | None
) -> AbstractContextManager[WorkerPool]:
    """Return a context with the workers for ``study``.

    Args:
        study: The study that the workers will play.
        jobs: The number of local processes, or ``None`` for one per core.
        cluster: The address of a Dask scheduler to use instead of local processes.

    Raises:
        InputError: Both ``jobs`` and ``cluster`` are given.
    """
    if cluster is None:
        warm_up_case(study.cases[0])
        return start_local_workers(jobs, functools.partial(inherit_cases, study.cases))
    if jobs is not None:
        raise InputError("is for this machine; a cluster uses all its workers", file="--jobs")
    return connect_to_cluster(cluster)


class StudyRunner:
    """Plays the series of a study in order, until all are finished or the stop event is set."""

    def __init__(
        self,
        study: Study,
        pool: WorkerPool,
        listeners: Sequence[StudyListener],
        stop_event: threading.Event,
    ) -> None:
        self._study = study
        self._pool = pool
        self._listeners = listeners
        self._stop_event = stop_event
        self._max_episode_counts: Sequence[int] | None = None
        self._episode_counts: list[int] = []
        self._digest = hashlib.sha256()
        self._depends_on_timing = False
        self._abort_reason = ""

    def run(self, max_episode_counts: Sequence[int] | None = None) -> StudyResult:
        """Run the study. The ``max_episode_counts`` of its series reproduce an earlier stop."""
        study = self._study
        self._max_episode_counts = max_episode_counts
        summary = (
            self._run_comparison() if study.study_type == COMPARISON else self._run_validation()
        )
        notes = study.notes
        if self._depends_on_timing and (compiler_error := get_compiler_error()):
            notes.append(f"the planner ran uncompiled, because {compiler_error}")
        header = {
            "format": FORMAT_VERSION,
            "kind": study.study_type,
            "scenario": study.name,
            "seed": study.seed,
            "confidence": study.plan.confidence,
            "precision": study.plan.precision,
            "cut_short": self._abort_reason or None,
            "depends_on_timing": self._depends_on_timing,
            "formulas": {name: format_goal(spec) for name, spec in study.cases[0].goals.items()},
            "notes": notes,
        }
        return StudyResult(header | summary, self._episode_counts, self._digest.hexdigest())

    def _run_validation(self) -> Document:
        cases = self._study.cases
        test_count = sum(len(case.requirements) for case in cases)
        verdict_alpha = self._study.plan.alpha / max(test_count, 1)  # Bonferroni correction
        summaries = [self._validate_case(index, verdict_alpha) for index in range(len(cases))]
        verdicts = [summary["verdict"] for summary in summaries if summary["verdict"]]
        verdict = combine_verdicts(verdicts) if verdicts else None
        result = summaries[0] | {"verdict": verdict, "tests": test_count}
        if len(cases) > 1:
            combinations: list[Document] = [
                {"values": case.values} | summary
                for case, summary in zip(cases[1:], summaries[1:], strict=True)
            ]
            result["space"] = {
                "verdict": combine_verdicts(entry["verdict"] for entry in combinations),
                "limits": list(find_boundaries(combinations)),
                "combinations": combinations,
            }
        return result

    def _validate_case(self, case_index: int, verdict_alpha: float) -> Document:
        case, plan = self._study.cases[case_index], self._study.plan
        series = EpisodeSeries(
            [case], plan, verdict_alpha=verdict_alpha, is_combination=case_index > 0
        )
        self._run_series(case_index, series)
        stats = series.case_stats[0]
        summary: Document = {
            "verdict": UNDECIDED if case.requirements else None,
            "failure": None,
            "stopped_by": series.stopped_by,
            **stats.create_summary(plan.alpha, verdict_alpha),
        }
        is_certified = apply_certificate(summary, stats, verdict_alpha)
        violations = stats.count_violations()
        for goal_name in violations:
            summary["verdict"] = summary["goals"][goal_name]["verdict"] = FAILS
        if (violations or not is_certified) and (counterexample := series.find_counterexample()):
            summary["failure"] = {"seed": counterexample.seed, "status": counterexample.status}
            assert counterexample.recording
            for listener in self._listeners:
                listener.handle_counterexample(case_index, counterexample.recording)
        return summary

    def _run_comparison(self) -> Document:
        cases, plan = self._study.cases, self._study.plan
        series = EpisodeSeries(cases, plan)
        self._run_series(0, series)
        differences = series.differences
        assert differences
        return {
            "episodes": series.episode_count,
            "stopped_by": series.stopped_by,
            "intervals": differences.interval_count,
            "differences": differences.create_summary(plan.alpha) if series.episode_count else [],
            "variants": [
                {"name": format_case_label(case.values), "values": case.values}
                | stats.create_summary(plan.alpha)
                for case, stats in zip(cases, series.case_stats, strict=True)
            ],
        }

    def _run_series(self, first_case_index: int, series: EpisodeSeries) -> None:
        """Play ``series`` unless the study was aborted, and record its episode count."""
        if not self._abort_reason:
            for listener in self._listeners:
                listener.handle_series_start(first_case_index, series)
            try:
                self._collect_outcomes(first_case_index, series)
            except WorkersLostError as error:
                self._abort_reason = str(error)
            if not series.is_finished and (self._stop_event.is_set() or not self._abort_reason):
                self._abort_reason = "interrupted"
        self._episode_counts.append(series.episode_count)

    def _collect_outcomes(self, first_case_index: int, series: EpisodeSeries) -> None:
        episode_count = series.max_episode_count
        if self._max_episode_counts is not None:
            series_index = len(self._episode_counts)
            episode_count = min(self._max_episode_counts[series_index], episode_count)
        for outcomes in dispatch_episodes(
            self._pool,
            series.cases,
            first_case_index=first_case_index,
            study_seed=self._study.seed,
            episode_count=episode_count,
            get_pending_requirements=series.get_pending_requirements,
            stop_event=self._stop_event,
        ):
            for case_index, outcome in enumerate(outcomes, first_case_index):
                self._depends_on_timing |= outcome.depends_on_timing
                self._digest.update(outcome.fingerprint)
                for listener in self._listeners:
                    listener.handle_outcome(case_index, series.episode_count, outcome)
            series.add_outcomes(outcomes)
            if series.is_finished:
                return
