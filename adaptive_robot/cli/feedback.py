"""The ``feedback`` command."""

from __future__ import annotations

import json
from pathlib import Path

import click

from adaptive_robot.cli.options import PATH_TYPE, confidence_option, create_json_option


@click.command("feedback")
@click.argument("runs", metavar="RUN_DIR...", nargs=-1, required=True, type=PATH_TYPE)
@click.option(
    "--out", type=PATH_TYPE, metavar="SCENARIO", help="The file for the corrected scenario."
)
@confidence_option
@click.option("--force", is_flag=True, help="Overwrite the output file if it exists.")
@create_json_option("Print the result as JSON.")
def feedback(
    runs: list[Path], out: Path | None, confidence: float, force: bool, as_json: bool
) -> None:
    """Check a scenario's assumptions against recorded runs.

    It estimates the domain's rates and the duration of moves, and replaces each
    assumption that the runs contradict.
    """
    # Lazy imports keep --help fast.
    from adaptive_robot.reports.blocks import format_blocks, format_count
    from adaptive_robot.reports.feedback import create_feedback_blocks
    from adaptive_robot.validation import feedback

    result = feedback.feedback(runs, out, confidence=confidence, force=force)
    correction_count = sum(entry["contradicted"] for entry in result["assumptions"].values())
    closing_lines = (
        [f"Wrote {out}, with {format_count(correction_count, 'correction')}."] if out else []
    )
    click.echo(
        json.dumps(result)
        if as_json
        else format_blocks([*create_feedback_blocks(result), *closing_lines])
    )
