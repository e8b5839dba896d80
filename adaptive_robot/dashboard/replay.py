"""Opens and serves a recorded run. It needs neither ROS nor the input files of the run."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from adaptive_robot.dashboard.ports import PortReservation
from adaptive_robot.dashboard.viewer import Viewer
from adaptive_robot.errors import InputError
from adaptive_robot.records.run_directory import RunFolder
from adaptive_robot.validation.recorded_run import RecordedRun


def open_run(path: Path) -> Viewer:
    """Return a viewer of a recorded run. It shows no walls if the run's map file is missing.

    Args:
        path: The directory of a run, of one robot of a team, or of a study with exactly one
            failing episode.

    Raises:
        InputError: ``path`` is not such a directory, or the journal has no readable step.
    """
    failure_paths = sorted(path.glob("failures/*"))
    run = RecordedRun(failure_paths[0] if len(failure_paths) == 1 else path)
    run_directory = _find_team_directory(run) or run.directory
    occupancy_map = None
    with contextlib.suppress(InputError):
        occupancy_map = replace(run.mission, occupancy_path=run.occupancy_path).load_occupancy_map()
    viewer = Viewer(path.resolve().name, run_directory, run.mission, occupancy_map)
    if not (len(viewer.recording) and viewer.recording.get_truth(0)):
        journal_path = str(run_directory.journal.path)
        raise InputError("contains no step that this release can read", file=journal_path)
    return viewer


def serve_replay(viewer: Viewer, port: int, print_message: Callable[[str], None]) -> None:
    """Serve the web page for ``viewer`` until Ctrl-C.

    Args:
        viewer: The run to show.
        port: The preferred port, or 0 for any.
        print_message: Called with a message that gives the URL, once the server is listening.
    """
    # Imported here, because exporting an animation does not need aiohttp.
    from adaptive_robot.dashboard.server import DashboardServer

    async def serve_until_cancelled() -> None:
        reservation, server = PortReservation(port), DashboardServer(lambda: viewer)
        try:
            await server.start(reservation.port)
            print_message(f"{reservation.format_url_message('Replaying')}, until Ctrl-C.")
            await asyncio.Event().wait()
        finally:
            await server.close()
            reservation.close()

    with contextlib.suppress(KeyboardInterrupt):
        asyncio.run(serve_until_cancelled())


def _find_team_directory(run: RecordedRun) -> RunFolder | None:
    """Return the directory of the team's run, if ``run`` is the subdirectory of one robot."""
    team, path = run.mission.agent_config.team, run.directory.path.resolve()
    parent = RunFolder(path.parent)
    return parent if team and path.name in team.names and parent.scenario_path.is_file() else None
