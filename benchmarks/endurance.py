"""One mission of 100,000 steps as a ROS graph, with a goal change every 100 steps."""

from __future__ import annotations

import itertools
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from support import SHELTER_FORMULA

from adaptive_robot.records.codec import HEADER_PATTERN
from adaptive_robot.records.types import ExecutionReport
from benchmarks.processes import create_sandbox

COLUMNS = ("steps", "memory of all processes, PSS", "reaction: median and p99")
STEPS, PARTS = 100_000, 5
GOALS = ({"achieve": SHELTER_FORMULA}, {"achieve": "F at(kitchen)"}, {"achieve": "F at(office)"})


def create_overrides() -> list[str]:
    """Return the options that cycle the clinic's goals, so that the robot is never idle."""
    events = [
        {"at": list(range(100 * index, STEPS, 100 * len(GOALS))), "goals": {"order": goal}}
        for index, goal in enumerate(GOALS)
    ]
    keys = {"steps": STEPS, "stand_by": True, "world.step_seconds": 0.5, "events": events}
    return [f"--set={key}={value}" for key, value in keys.items()]


def read_latest_revision(journal: Path) -> int:
    """Return the highest revision in the last lines of ``journal``."""
    if not journal.exists():
        return 0
    with journal.open("rb") as file:
        file.seek(max(journal.stat().st_size - 20_000, 0))
        return max(
            (int(header[2] or 0) for header in HEADER_PATTERN.finditer(file.read())), default=0
        )


def generate_rows() -> Iterator[tuple[str, ...]]:
    """Yield the table. The knowledge node is killed near the end, when the journal is longest."""
    with create_sandbox() as sandbox:
        mission_process, megabytes = (
            sandbox.start_mission("clinic", "--speed=inf", "--port=0", *create_overrides()),
            [],
        )
        ends = [STEPS * (part + 1) // PARTS for part in range(PARTS)]
        for end in ends:
            while read_latest_revision(mission_process.run_directory.journal.path) < end - 1000:
                assert mission_process.process.poll() is None, mission_process.stderr
                time.sleep(0.5)
            processes = [mission_process.process, *mission_process.find_nodes().values()]
            megabytes.append(sum(process.memory_full_info().pss for process in processes) / 1e6)
        mission_process.find_nodes()["knowledge"].kill()
        time.sleep(0.05)
        kill_time, size = time.monotonic() - 0.05, mission_process.run_directory.journal.size_bytes
        while mission_process.run_directory.journal.size_bytes == size:
            time.sleep(0.02)
        recovery_seconds = time.monotonic() - kill_time
        mission_process.wait_for_exit(600)
        summary_seconds = time.time() - mission_process.run_directory.journal.path.stat().st_mtime
        reports = mission_process.run_directory.records(ExecutionReport)
        reaction_samples = np.array(
            [(r.moment.step, r.reaction_ms) for r in reports if r.after_surprise]
        )
        size = mission_process.run_directory.journal.size_bytes / 1e6
    for (start, end), memory in zip(itertools.pairwise([0, *ends]), megabytes, strict=True):
        reactions = reaction_samples[
            (start <= reaction_samples[:, 0]) & (reaction_samples[:, 0] < end), 1
        ].astype(float)
        median, p99 = np.nanpercentile(reactions, [50, 99])
        yield f"to {end:,}", f"{memory:.0f} MB", f"{median:.1f} ms, {p99:.1f} ms"
    yield (
        f"a journal of {size:.0f} MB",
        f"its writer is back after {recovery_seconds:.1f} s",
        f"summed up in {summary_seconds:.0f} s",
    )
