"""The ``experiments`` command."""

from __future__ import annotations

import dataclasses
from pathlib import Path
from typing import Any

import click

from adaptive_robot.cli.options import changes_option, load_scenario, seed_option
from adaptive_robot.cli.study_options import (
    execution_options,
    exit_with_result,
    get_text_printer,
    plan_options,
    run_and_print_study,
)
from adaptive_robot.errors import InputError, convert_write_errors

_EXPERIMENTS = ("autonomy", "robustness", "flexibility")


@click.command("experiments")
@plan_options
@seed_option
@changes_option
@execution_options
def experiments(
    seed: int | None, changes: list[str], out: Path | None, as_json: bool, **options: Any
) -> None:
    """Run the case study's three experiments, and plot the results.

    They are the shipped scenarios autonomy, robustness and flexibility. By default, the figure and
    their reports go to a new directory under runs/.
    """
    # Lazy imports keep --help fast.
    from adaptive_robot.api.validation import split_study_options
    from adaptive_robot.fileio import resources
    from adaptive_robot.records.run_directory import create_run_path
    from adaptive_robot.reports.output_directory import check_directory_unused
    from adaptive_robot.reports.study_plots import plot_experiments
    from adaptive_robot.validation.study import create_validation_study

    plan, settings = split_study_options(options | {"progress": True})
    out = out or create_run_path("experiments")
    figure_path, echo, studies, results = out / "experiments.png", get_text_printer(as_json), [], {}
    for name in _EXPERIMENTS:
        check_directory_unused(out / name)
        path = resources.list_packaged_files("scenario")[name]
        studies.append(create_validation_study(load_scenario(path, changes, seed=seed), plan))
    if figure_path.exists():
        raise InputError("exists already; choose another directory", file=str(figure_path))
    for study in studies:
        study_settings = dataclasses.replace(settings, out=out / study.name)
        results[study.name] = run_and_print_study(study, study_settings, echo=echo).document
        echo("")
        if cut_short := results[study.name]["cut_short"]:
            break
    if plotted_results := [result for result in results.values() if result["episodes"]]:
        with convert_write_errors(figure_path):
            figure_path.write_bytes(plot_experiments(plotted_results))
        echo(f"The figure is {figure_path}.")
    exit_with_result(results, as_json=as_json, is_success=not cut_short)
