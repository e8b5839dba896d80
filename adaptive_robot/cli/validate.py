"""The ``validate`` command."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from adaptive_robot.cli.options import (
    PATH_TYPE,
    changes_option,
    load_scenario,
    missions_option,
    seed_option,
)
from adaptive_robot.cli.study_options import (
    execution_options,
    exit_with_result,
    get_text_printer,
    plan_options,
    run_and_print_study,
)


@click.command("validate")
@click.argument("scenario")
@plan_options
@click.option(
    "--within",
    type=click.IntRange(0),
    multiple=True,
    metavar="STEP",
    help="Also report the probability of success by this step.",
)
@click.option(
    "--policy",
    type=PATH_TYPE,
    metavar="FILE",
    help="A policy to follow. Its certificate is checked.",
)
@missions_option
@seed_option
@changes_option
@execution_options
def validate(
    scenario: str,
    policy: Path | None,
    missions: int | None,
    seed: int | None,
    changes: list[str],
    as_json: bool,
    **options: Any,
) -> None:
    """Measure a mission over many episodes, without ROS.

    SCENARIO is a file, or the name of a shipped scenario. Each goal with a P(...) gets a verdict,
    and so does each combination of the scenario's space. The exit status is 1 unless all hold.
    """
    # Lazy imports keep --help fast.
    from adaptive_robot.api.validation import split_study_options
    from adaptive_robot.statistics.estimate import HOLDS
    from adaptive_robot.validation.study import create_validation_study

    plan, settings = split_study_options(options | {"progress": True})
    study = create_validation_study(
        load_scenario(scenario, changes, seed=seed, missions=missions).with_policy(policy),
        plan,
    )
    result = run_and_print_study(study, settings, echo=get_text_printer(as_json)).document
    is_success = result["verdict"] in (None, HOLDS) and not result["cut_short"]
    exit_with_result(result, as_json=as_json, is_success=is_success)
