"""``adaptive-robot guard``."""

from __future__ import annotations

import sys
from typing import Any

import click

from adaptive_robot.cli.ros_options import guard_options
from adaptive_robot.errors import EXIT_BAD_INPUT
from adaptive_robot.ros.installation import check_ros_installation
from adaptive_robot.ros.launcher.options import RunOptions


@click.command("guard")
@guard_options
def guard(**options: Any) -> None:
    """Run the guard and the watchdog on the robot, until Ctrl-C.

    They stop the robot even if the network fails. Run the mission on the other machine with
    --remote-guard.
    """
    check_ros_installation()
    # These imports are slow, and --help does not need them.
    from adaptive_robot.ros.launcher.node_group import create_safety_group
    from adaptive_robot.ros.launcher.subprocess_adapter import SubprocessAdapter

    nodes = create_safety_group(RunOptions(backend="hardware", **options))
    click.echo(f"Guarding the robot in {nodes.namespace}.")
    for note in nodes.format_parameter_notes():
        click.echo(note)
    adapter = SubprocessAdapter(nodes, sys.stdout)
    adapter.run_until_finished()
    if failure := adapter.supervisor.failure:
        click.echo(f"error: {failure}", err=True)
        sys.exit(EXIT_BAD_INPUT if adapter.supervisor.has_bad_input else 1)
