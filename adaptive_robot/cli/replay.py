"""The ``replay`` command."""

from __future__ import annotations

import json
from pathlib import Path

import click

from adaptive_robot.cli.options import PATH_TYPE, create_json_option
from adaptive_robot.cli.ros_options import port_option


@click.command("replay")
@click.argument("run_directory", metavar="RUN_DIR", type=PATH_TYPE)
@port_option
@click.option(
    "--out", type=PATH_TYPE, metavar="FILE", help="Export a .gif, .webp or .png animation."
)
@click.option(
    "--seconds",
    type=click.FloatRange(0.1, 60),
    help="The animation's duration. Default: 0.25 s per step, and at most 24 s.",
)
@click.option("--force", is_flag=True, help="Replace the animation if it exists.")
@create_json_option("With --out: print the result as JSON.")
def replay(
    run_directory: Path,
    port: int,
    out: Path | None,
    seconds: float | None,
    force: bool,
    as_json: bool,
) -> None:
    """Show a recorded run in the browser, or export it as an animation. It needs no ROS.

    RUN_DIR is the directory of a run, or of a failing episode from validate.
    """
    # Lazy imports keep --help fast.
    from adaptive_robot.dashboard.animation import export_animation
    from adaptive_robot.dashboard.replay import open_run, serve_replay
    from adaptive_robot.fileio.documents import check_replaceable

    if not out:
        if seconds or force or as_json:
            raise click.UsageError("--seconds, --force and --json are for an export; give --out")
        serve_replay(open_run(run_directory), port, click.echo)
        return
    check_replaceable(out, force=force)
    frame_count, byte_count = (
        export_animation(open_run(run_directory), out, seconds),
        out.stat().st_size,
    )
    text = f"Wrote {out}, with {frame_count:,} frames in {byte_count / 1e6:.1f} MB."
    result = {"animation": str(out), "frames": frame_count, "bytes": byte_count}
    click.echo(json.dumps(result) if as_json else text)
