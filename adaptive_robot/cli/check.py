"""The ``check`` command."""

from __future__ import annotations

import json

import click

from adaptive_robot.cli.options import changes_option, create_json_option, seed_option
from adaptive_robot.errors import to_printable


@click.command("check")
@click.argument("scenario")
@seed_option
@changes_option
@create_json_option("Print the result as JSON.")
def check(scenario: str, seed: int | None, changes: list[str], as_json: bool) -> None:
    """Test a scenario's domain and planner for faults, and measure their speed.

    The exit status is 1 if the domain violates the domain contract.
    """
    # Lazy imports keep --help fast.
    from adaptive_robot.api import domain_check
    from adaptive_robot.reports.blocks import format_goal_readings
    from adaptive_robot.scenario.overrides import append_overrides

    result = domain_check.check(scenario, append_overrides(changes, seed=seed))
    if as_json:
        click.echo(json.dumps(result))
    else:
        lines = [f"fault: {fault}" for fault in result["faults"]] or ["No fault was found."]
        lines += [*format_goal_readings(result["formulas"]), *result["notes"]]
        click.echo("\n".join(map(to_printable, lines)))
    raise SystemExit(bool(result["faults"]))
