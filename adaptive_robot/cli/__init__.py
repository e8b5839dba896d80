"""The ``adaptive-robot`` command. A subcommand parses arguments, makes one call, and prints."""

from __future__ import annotations

from typing import Any

import click

from adaptive_robot import __version__
from adaptive_robot.cli.check import check
from adaptive_robot.cli.compare import compare
from adaptive_robot.cli.experiments import experiments
from adaptive_robot.cli.feedback import feedback
from adaptive_robot.cli.guard import guard
from adaptive_robot.cli.repeat import repeat
from adaptive_robot.cli.replay import replay
from adaptive_robot.cli.roadmap import roadmap
from adaptive_robot.cli.run import run
from adaptive_robot.cli.schema import schema
from adaptive_robot.cli.synthesize import sweep, synthesize
from adaptive_robot.cli.validate import validate
from adaptive_robot.errors import EXIT_BAD_INPUT, InputError


class _CommandGroup(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            click.echo(f"error: {error}", err=True)
            ctx.exit(EXIT_BAD_INPUT)


@click.group(
    cls=_CommandGroup,
    commands=[
        run,
        replay,
        validate,
        compare,
        synthesize,
        sweep,
        experiments,
        repeat,
        feedback,
        check,
        guard,
        roadmap,
        schema,
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="adaptive-robot")
def main() -> None:
    """Self-adaptive robot missions, from one scenario file.

    The exit status is 0 if the mission, its requirements or the certificate hold, 1 if
    they do not, and 2 for invalid input.
    """
