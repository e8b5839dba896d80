"""``adaptive-robot run``."""

from __future__ import annotations

import json
import sys
from typing import Any

import click

from adaptive_robot.cli.options import (
    MISSION_COUNT_RANGE,
    PATH_TYPE,
    SEED_RANGE,
    changes_option,
    create_json_option,
)
from adaptive_robot.cli.ros_options import create_run_option, guard_options, port_option
from adaptive_robot.errors import EXIT_BAD_INPUT
from adaptive_robot.ros.installation import check_ros_installation
from adaptive_robot.ros.launcher.options import BACKENDS, DRIVERS, RunOptions


@click.command("run")
@click.argument("scenario", default=RunOptions.scenario)
@create_run_option("backend", type=click.Choice(BACKENDS))
@create_run_option("seed", type=SEED_RANGE, metavar="N")
@create_run_option("missions", type=MISSION_COUNT_RANGE, metavar="N")
@create_run_option("policy", type=PATH_TYPE, metavar="FILE")
@create_run_option("p_sat", type=float, metavar="P")
@create_run_option("speed", type=float, metavar="X")
@changes_option
@create_run_option("out", type=PATH_TYPE, metavar="DIR")
@create_run_option("headless", is_flag=True)
@port_option
@create_run_option("dashboard", is_negatable=True)
@guard_options
@create_run_option("driver", type=click.Choice(DRIVERS))
@create_run_option("remote_guard", is_flag=True)
@create_run_option("only", multiple=True, metavar="NAME")
@create_run_option("swerve", is_flag=True)
@create_run_option("use_sim_time", is_flag=True)
@create_json_option("Print the summary as JSON, and all other output to standard error.")
def run(as_json: bool, **options: Any) -> None:
    """Run a mission as a ROS 2 graph.

    SCENARIO is a file, or the name of a shipped scenario.
    """
    check_ros_installation()
    # These imports are slow, and Run needs rclpy.
    from adaptive_robot.records.types import ACHIEVED
    from adaptive_robot.ros.launcher.run import Run
    from adaptive_robot.ros.launcher.subprocess_adapter import SubprocessAdapter

    ros_run = Run(RunOptions(**options))
    adapter = SubprocessAdapter(ros_run.nodes, sys.stderr if as_json else sys.stdout, ros_run)
    adapter.run_until_finished()
    if as_json:
        click.echo(json.dumps(ros_run.summary))
    if adapter.supervisor.has_bad_input:
        sys.exit(EXIT_BAD_INPUT)
    sys.exit(0 if ros_run.summary["status"] == ACHIEVED else 1)
