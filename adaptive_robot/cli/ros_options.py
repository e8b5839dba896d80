"""Click options for the commands that start ROS nodes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import click

from adaptive_robot.cli.options import PATH_TYPE, Command, combine_options
from adaptive_robot.ros.launcher.options import OPTION_SPECS, RunOptions


def create_run_option(
    name: str, *, is_negatable: bool = False, **attributes: Any
) -> Callable[[Command], Command]:
    """Return the Click option that sets a field of ``RunOptions``.

    Args:
        name: A key of ``OPTION_SPECS``.
        is_negatable: Whether it is a pair of flags, ``--NAME`` and ``--no-NAME``.
        **attributes: Passed to ``click.option``.
    """
    spec, flag = OPTION_SPECS[name], name.replace("_", "-")
    declaration = f"--{flag}/--no-{flag}" if is_negatable else f"--{flag}"
    default = spec.get_value(RunOptions())
    return click.option(declaration, spec.field, default=default, help=spec.help, **attributes)


port_option = create_run_option(
    "port", type=click.IntRange(0, 65535), metavar="N", show_default=True
)
guard_options = combine_options(
    create_run_option("namespace", metavar="NAME"),
    create_run_option("autostart", is_negatable=True),
    create_run_option("max_speed", type=click.FloatRange(0.02, 100), metavar="M/S"),
    create_run_option("remap", multiple=True, metavar="FROM:=TO"),
    create_run_option("params_file", type=PATH_TYPE, metavar="FILE"),
)
"""The options of ``guard``, which ``run`` accepts too."""
