"""``validate`` and ``compare``: studies from a scenario to their result and reports."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from adaptive_robot.core.state import Document
from adaptive_robot.reports.output_directory import check_directory_unused, open_study_writer
from adaptive_robot.scenario.scenario import Scenario, ensure_loaded
from adaptive_robot.validation.plan import StudyPlan
from adaptive_robot.validation.study import Study, create_comparison_study, create_validation_study
from adaptive_robot.validation.study_runner import (
    StudyListener,
    StudyResult,
    StudyRunner,
    open_worker_pool,
)

_SCENARIO_OPTIONS = ("seed", "missions")
_PLAN_OPTIONS = ("episodes", "precision", "max_episodes", "confidence")


@dataclass(frozen=True, kw_only=True)
class ExecutionOptions:
    """The options of a study that do not affect its episodes. The names are public keywords.

    Attributes:
        jobs: The number of worker processes. By default, one per core.
        cluster: The address of a Dask scheduler to use instead of local processes.
        out: The output directory for the reports.
        within: The step counts for which the reports give the probability of success.
        progress: Whether to show a progress bar, if standard error is a terminal.
        stop: An event that ends the study with the episodes that are finished.
    """

    jobs: int | None = None
    cluster: str | None = None
    out: str | Path | None = None
    within: Sequence[int] = ()
    progress: bool = False
    stop: threading.Event = field(default_factory=threading.Event)


def validate(
    scenario: Scenario | str | Path, *, policy: str | Path | None = None, **options: Any
) -> Document:
    """Estimate a scenario's metrics, test its requirements, and check its adaptation space.

    Args:
        scenario: A loaded scenario, a file's path, or the name of a built-in scenario.
        policy: The path of a policy file to follow instead of the scenario's strategy.
        **options: The scenario keys ``seed`` and ``missions``; the fields of ``StudyPlan``
            (``episodes``, ``precision``, ``max_episodes``, ``confidence``); and those of
            ``ExecutionOptions`` (``jobs``, ``cluster``, ``out``, ``within``, ``progress``,
            ``stop``).

    Returns:
        The document that ``adaptive-robot validate --json`` prints.

    Raises:
        InputError: The scenario or an option is invalid, or a report cannot be written.
    """
    scenario, plan, execution_options = _parse_arguments(scenario, options)
    return run_study(
        create_validation_study(scenario.with_policy(policy), plan), execution_options
    ).document


def compare(
    scenario: Scenario | str | Path, vary: Mapping[str, Sequence[Any]], **options: Any
) -> Document:
    """Compare variants of a scenario on the same instances, with common random numbers.

    Args:
        scenario: A loaded scenario, a file's path, or the name of a built-in scenario.
        vary: The values for each dotted key, as in ``{"planner.strategy": ["greedy", "mcts"]}``.
        **options: The same options as for ``validate``.

    Returns:
        The document that ``adaptive-robot compare --json`` prints.

    Raises:
        InputError: A variant or an option is invalid, or a report cannot be written.
    """
    scenario, plan, execution_options = _parse_arguments(scenario, options)
    return run_study(create_comparison_study(scenario, vary, plan), execution_options).document


def split_study_options(options: Mapping[str, Any]) -> tuple[StudyPlan, ExecutionOptions]:
    """Split keyword ``options`` into the sampling plan and the execution options."""
    plan_options = {name: value for name, value in options.items() if name in _PLAN_OPTIONS}
    other_options = {name: value for name, value in options.items() if name not in _PLAN_OPTIONS}
    return StudyPlan(**plan_options), ExecutionOptions(**other_options)


def run_study(
    study: Study,
    options: ExecutionOptions,
    *,
    max_episode_counts: Sequence[int] | None = None,
    on_result: Callable[[StudyResult], None] = lambda study_result: None,
) -> StudyResult:
    """Run a study, and write its reports if ``options.out`` is set.

    Args:
        study: The study to run.
        options: The workers and outputs to use.
        max_episode_counts: The episode limit of each series, to reproduce an earlier stop.
        on_result: Receives the result before the reports are written, so a full disk does not
            lose the result. The reports are written even if it raises, as on a closed pipe.

    Raises:
        InputError: The workers are unavailable, an instance is invalid, or a report cannot be
            written.
    """
    if options.out is not None:
        check_directory_unused(Path(options.out))
    with ExitStack() as output_stack:
        listeners: list[StudyListener] = []
        report_writer = None
        with ExitStack() as worker_stack:
            if options.progress and sys.stderr.isatty():
                from adaptive_robot.reports.progress import show_progress_bar

                listeners.append(worker_stack.enter_context(show_progress_bar(study)))
            pool = worker_stack.enter_context(
                open_worker_pool(study, options.jobs, options.cluster)
            )
            if options.out is not None:
                report_writer = output_stack.enter_context(
                    open_study_writer(Path(options.out), study)
                )
                listeners.append(report_writer)
            study_result = StudyRunner(study, pool, listeners, options.stop).run(max_episode_counts)
        if report_writer:
            output_stack.callback(report_writer.write_results, study_result, options.within)
        on_result(study_result)
    return study_result


def _parse_arguments(
    scenario: Scenario | str | Path, options: Mapping[str, Any]
) -> tuple[Scenario, StudyPlan, ExecutionOptions]:
    """Return the scenario with the options that override its keys, and the remaining options."""
    scenario = ensure_loaded(scenario)
    overrides = {key: options[key] for key in _SCENARIO_OPTIONS if options.get(key) is not None}
    if overrides:
        scenario = scenario.with_overrides(overrides)
    study_options = {key: value for key, value in options.items() if key not in _SCENARIO_OPTIONS}
    return scenario, *split_study_options(study_options)
