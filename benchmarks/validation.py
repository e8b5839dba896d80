"""``adaptive-robot validate autonomy``, as a whole command whose search is compiled already."""

from __future__ import annotations

import contextlib
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import psutil

COLUMNS = ("measure", "value")
GREEDY = "--set=planner.strategy=greedy"
TENFOLD = ("world.map.random.nodes=200", "world.victims=100", "world.fires=100", "steps=800")


class CommandMeasurement(NamedTuple):
    """A finished command. Its memory is the peak of the summed RSS of its processes."""

    result: dict[str, Any]
    seconds: float
    megabytes: float


def time_command(*arguments: str, **settings: Any) -> CommandMeasurement:
    """Run ``adaptive-robot`` with ``--json``, and return its result, duration and memory."""
    with tempfile.TemporaryFile() as output:
        started, peak = time.perf_counter(), 0
        command = [sys.executable, "-m", "adaptive_robot", *arguments, "--json"]
        process = psutil.Popen(command, stdout=output, **settings)
        while process.poll() is None:
            with contextlib.suppress(psutil.NoSuchProcess):
                peak = max(peak, sum(p.memory_info().rss for p in [process, *process.children()]))
            with contextlib.suppress(psutil.TimeoutExpired, subprocess.TimeoutExpired):
                process.wait(0.25)
        seconds = time.perf_counter() - started
        output.seek(0)
        return CommandMeasurement(json.load(output), seconds, peak / 1e6)


def time_validation(episodes: int, *options: str) -> CommandMeasurement:
    """Measure ``validate autonomy`` with all its reports."""
    with tempfile.TemporaryDirectory() as directory:
        return time_command(
            "validate", "autonomy", f"--episodes={episodes}", f"--out={directory}", *options
        )


def generate_rows() -> Iterator[tuple[str, ...]]:
    """Yield the table. Memory is measured with the greedy heuristic, which runs more episodes."""
    time_validation(1)
    yield "1 episode", f"{time_validation(1).seconds:.1f} s"
    two_cores, one_core = time_validation(1000, "--jobs=2"), time_validation(1000, "--jobs=1")
    assert one_core.result["curves"] == two_cores.result["curves"]
    yield (
        "1,000 episodes on two cores; on one",
        f"{two_cores.seconds:.1f} s; {one_core.seconds:.1f} s",
    )
    yield "two cores against one", f"{one_core.seconds / two_cores.seconds:.2f} times"
    yield (
        "simulated steps per second, on two cores",
        f"{two_cores.result['simulated_steps'] / two_cores.seconds:,.0f}",
    )
    short_run, long_run = time_validation(1000, GREEDY), time_validation(10_000, GREEDY)
    yield (
        "greedy heuristic: 1,000 episodes; 10,000",
        f"{short_run.seconds:.1f} s; {long_run.seconds:.1f} s",
    )
    yield "its peak memory at each", f"{short_run.megabytes:.0f} MB; {long_run.megabytes:.0f} MB"
    large = time_validation(4, *(f"--set={change}" for change in TENFOLD))
    yield "4 episodes with ten times the nodes, victims and steps", f"{large.seconds:.1f} s"
