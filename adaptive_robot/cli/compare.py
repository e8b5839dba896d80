"""The ``compare`` command."""

from __future__ import annotations

from typing import Any

import click

from adaptive_robot.cli.options import changes_option, load_scenario, missions_option, seed_option
from adaptive_robot.cli.study_options import (
    execution_options,
    exit_with_result,
    get_text_printer,
    plan_options,
    run_and_print_study,
)


@click.command("compare")
@click.argument("scenario")
@click.option(
    "--vary",
    required=True,
    multiple=True,
    metavar="KEY=A,B,...",
    help="Values to compare, as in planner.strategy=greedy,mcts. Repeat it for all combinations.",
)
@plan_options
@missions_option
@seed_option
@changes_option
@execution_options
def compare(
    scenario: str,
    vary: list[str],
    missions: int | None,
    seed: int | None,
    changes: list[str],
    as_json: bool,
    **options: Any,
) -> None:
    """Compare planners or settings on the same instances and random numbers.

    SCENARIO is a file, or the name of a shipped scenario.
    """
    # Lazy imports keep --help fast.
    from adaptive_robot.api.validation import split_study_options
    from adaptive_robot.scenario.overrides import parse_variations
    from adaptive_robot.validation.study import create_comparison_study

    plan, settings = split_study_options(options | {"progress": True})
    loaded_scenario = load_scenario(scenario, changes, seed=seed, missions=missions)
    study = create_comparison_study(loaded_scenario, parse_variations(vary), plan)
    result = run_and_print_study(study, settings, echo=get_text_printer(as_json)).document
    exit_with_result(result, as_json=as_json, is_success=not result["cut_short"])
