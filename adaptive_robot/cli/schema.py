"""The ``schema`` command."""

from __future__ import annotations

import click


@click.command("schema")
def schema() -> None:
    """Print the JSON Schema of scenarios, with which editors complete and check them."""
    from adaptive_robot.scenario.schema import format_schema  # A lazy import keeps --help fast.

    click.echo(format_schema(), nl=False)
