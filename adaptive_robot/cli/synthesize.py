"""The ``synthesize`` and ``sweep`` commands."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from adaptive_robot.cli.options import (
    PATH_TYPE,
    changes_option,
    combine_options,
    confidence_option,
    create_json_option,
    load_scenario,
    seed_option,
)
from adaptive_robot.cli.study_options import exit_with_result, get_text_printer
from adaptive_robot.errors import InputError

_shared_options = combine_options(
    click.option(
        "--episodes",
        type=int,
        metavar="N",
        help="The number of Q-learning episodes. Default: 100,000.",
    ),
    click.option(
        "--max-steps",
        type=int,
        metavar="N",
        help="The limit on simulator steps for the method learned. Default: 4,000,000.",
    ),
    confidence_option,
    seed_option,
    changes_option,
    create_json_option("Print the result as JSON, and nothing else."),
)


@click.command("synthesize")
@click.argument("scenario")
@click.option("--p-sat", type=float, metavar="P", help="Override the scenario's risk bound.")
@click.option(
    "--method",
    type=click.Choice(["exact", "learned", "q-learning"]),
    help="Default: exact if the transition probabilities are known, and otherwise learned.",
)
@click.option("--out", type=PATH_TYPE, metavar="FILE", help="The file for the policy.")
@click.option(
    "--picture",
    type=PATH_TYPE,
    metavar="FILE.png",
    help="The file for a plot of the policy's state visits.",
)
@click.option("--force", is_flag=True, help="Overwrite the output files if they exist.")
@_shared_options
def synthesize(
    scenario: str, seed: int | None, changes: list[str], as_json: bool, **options: Any
) -> None:
    """Find a policy that satisfies the scenario's bounds, and certify it.

    SCENARIO is a file, or the name of a shipped scenario. The exit status is 1 unless the verdict
    is certified.
    """
    # Lazy imports keep --help fast.
    from adaptive_robot.api import synthesis
    from adaptive_robot.reports.blocks import format_blocks
    from adaptive_robot.reports.certificates import create_certificate_blocks
    from adaptive_robot.synthesis.certificate import CERTIFIED

    result = synthesis.synthesize(
        load_scenario(scenario, changes, seed=seed), **_drop_unset_options(options)
    )
    closing_lines = [f"Wrote {path}." for path in (result["policy"], options["picture"]) if path]
    if options["out"] and not result["policy"]:
        closing_lines.insert(0, "No policy was written.")
    get_text_printer(as_json)(format_blocks([*create_certificate_blocks(result), *closing_lines]))
    exit_with_result(result, as_json=as_json, is_success=result["verdict"] == CERTIFIED)


@click.command("sweep")
@click.argument("scenario", default="passages")
@click.option(
    "--p-sat",
    default="0.1,0.2,0.3,0.4,0.5",
    show_default=True,
    metavar="A,B,...",
    help="The risk bounds.",
)
@click.option(
    "--runs", type=int, metavar="N", help="The number of Q-learning runs per bound. Default: 20."
)
@click.option(
    "--out",
    type=PATH_TYPE,
    metavar="DIR",
    help="The output directory. Default: a new one under runs/.",
)
@_shared_options
def sweep(
    scenario: str,
    p_sat: str,
    out: Path | None,
    seed: int | None,
    changes: list[str],
    as_json: bool,
    **options: Any,
) -> None:
    """Plot Q-learning against the optimal policy at several risk bounds.

    SCENARIO is a file, or the name of a shipped scenario: by default, the two passages.
    """
    from adaptive_robot.api import synthesis
    from adaptive_robot.records.run_directory import create_run_path
    from adaptive_robot.reports.blocks import format_blocks
    from adaptive_robot.reports.certificates import create_sweep_blocks

    try:
        p_sats = list(map(float, p_sat.split(",")))
    except ValueError:
        raise InputError(
            f"expected numbers, as in 0.1,0.3, not '{p_sat}'", file="--p-sat"
        ) from None
    loaded_scenario = load_scenario(scenario, changes, seed=seed)
    out = out or create_run_path("sweep")
    result = synthesis.sweep(
        loaded_scenario, p_sats=p_sats, out=out, **_drop_unset_options(options)
    )
    get_text_printer(as_json)(
        format_blocks([*create_sweep_blocks(result), f"The pictures are in {out}."]).lstrip("\n")
    )
    exit_with_result(result, as_json=as_json, is_success=True)


def _drop_unset_options(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}
