"""Options and output that the commands which run many episodes share."""

from __future__ import annotations

import json
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from adaptive_robot.cli.options import (
    PATH_TYPE,
    combine_options,
    confidence_option,
    create_json_option,
)

if TYPE_CHECKING:
    from adaptive_robot.api.validation import ExecutionOptions
    from adaptive_robot.validation.study import Study
    from adaptive_robot.validation.study_runner import StudyResult

plan_options = combine_options(
    click.option(
        "--episodes",
        type=int,
        metavar="N",
        help="The exact number of episodes. Default: 500, or until each P(...) is decided.",
    ),
    click.option(
        "--precision",
        type=float,
        metavar="X",
        help="Run until each interval's half-width is this fraction of its range, such as 0.02.",
    ),
    click.option(
        "--max-episodes",
        type=int,
        metavar="N",
        help="The episode limit for a precision or a verdict. Default for a verdict: 2,000.",
    ),
    confidence_option,
)
execution_options = combine_options(
    click.option(
        "--jobs",
        type=int,
        metavar="N",
        help="The number of worker processes. Default: one per core.",
    ),
    click.option(
        "--cluster", metavar="ADDRESS", help="Run the episodes on this Dask scheduler's workers."
    ),
    click.option(
        "--out",
        type=PATH_TYPE,
        metavar="DIR",
        help="The directory for an HTML report, plots, a CSV row per episode and a manifest.",
    ),
    create_json_option("Print the result as JSON, and nothing else."),
)


def run_and_print_study(
    study: Study,
    settings: ExecutionOptions,
    *,
    echo: Callable[[str], None],
    counts: Sequence[int] | None = None,
) -> StudyResult:
    """Run ``study`` and print its summary with ``echo``. Ctrl-C reports the finished episodes.

    ``counts`` are the episode counts of an earlier run that is to be repeated.
    """
    from adaptive_robot.api.validation import run_study
    from adaptive_robot.reports.blocks import format_blocks
    from adaptive_robot.reports.html_report import get_failure_directory
    from adaptive_robot.reports.output_directory import REPORT_FILE_NAME
    from adaptive_robot.reports.study_summary import create_summary_blocks, find_failures
    from adaptive_robot.validation.case import format_case_label

    def print_result(study_result: StudyResult) -> None:
        lines = list(create_summary_blocks(study_result.document, settings.within))
        for case_index, entry in list(find_failures(study_result.document))[:1]:
            combination = f" with {format_case_label(entry['values'])}" if case_index else ""
            location = (
                f", and is kept in {Path(settings.out or '', get_failure_directory(case_index))}"
            )
            seed = entry["failure"]["seed"]
            lines.append(
                f"A failing episode{combination} has seed {seed}{location if settings.out else ''}."
            )
        echo(format_blocks(lines))

    with _stop_on_signals(settings.stop):
        study_result = run_study(study, settings, max_episode_counts=counts, on_result=print_result)
    if settings.out:
        echo(f"The report is {Path(settings.out, REPORT_FILE_NAME)}.")
    return study_result


def get_text_printer(as_json: bool) -> Callable[[str], None]:
    """Return a function that prints text, or discards it if the output is JSON."""
    return (lambda text: None) if as_json else click.echo


def exit_with_result(result: dict[str, Any], *, as_json: bool, is_success: bool) -> None:
    """Print ``result`` if ``as_json`` is set, and exit with 0 on success or else with 1."""
    if as_json:
        click.echo(json.dumps(result))
    sys.exit(int(not is_success))


@contextmanager
def _stop_on_signals(stop: threading.Event) -> Iterator[None]:
    """Set ``stop`` on the first SIGINT or SIGTERM. A second one does not wait for the reports."""

    def handle_signal(number: int, _frame: object) -> None:
        stop.set()
        signal.signal(number, previous_handlers[number])

    previous_handlers: dict[int, Any] = {}
    for number in (signal.SIGINT, signal.SIGTERM):
        previous_handlers[number] = signal.signal(number, handle_signal)
    try:
        yield
    finally:
        for signal_number, handler in previous_handlers.items():
            signal.signal(signal_number, handler)
