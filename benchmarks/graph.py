"""The whole ROS 2 graph, on the default mission."""

from __future__ import annotations

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import psutil

from adaptive_robot.records.run_directory import RunFolder
from adaptive_robot.records.types import ExecutionReport

COLUMNS = ("measure", "value")
LOAD_SAMPLE_SECONDS = 20


@contextlib.contextmanager
def start_mission(cache: str, *options: str) -> Iterator[tuple[psutil.Popen, RunFolder]]:
    """Start ``adaptive-robot run`` with ``cache`` as Numba's cache, and end it on exit."""
    with tempfile.TemporaryDirectory() as directory:
        command = [sys.executable, "-m", "adaptive_robot", "run", "--namespace", "benchmark"]
        process = psutil.Popen(
            [*command, "--out", directory, *options],
            env=os.environ | {"NUMBA_CACHE_DIR": cache},
            stdout=subprocess.DEVNULL,
        )
        try:
            yield process, RunFolder(Path(directory))
        finally:
            if process.poll() is None:
                process.terminate()
            process.wait()


def measure_time_to_first_move(
    process: psutil.Popen, directory: RunFolder, started: float
) -> float:
    """Return the seconds from ``started`` until the journal shows that the robot has moved."""
    while not any(getattr(r, "body", None) and r.body.distance > 0 for r in directory.records()):
        if process.poll() is not None:
            raise RuntimeError("the mission ended before the robot moved")
        time.sleep(0.05)
    return time.perf_counter() - started


def get_cpu_seconds(processes: list[psutil.Process]) -> float:
    """Return the user and system time of all threads of ``processes``."""
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def compute_real_time_factor(directory: RunFolder) -> float:
    """Return the real-time factor between the ends of the first and the last step."""
    timestamps = [r.moment for r in directory.records() if hasattr(r, "body")][1:]
    return (timestamps[-1].clock - timestamps[0].clock) / (timestamps[-1].wall - timestamps[0].wall)


def generate_rows() -> Iterator[tuple[str, ...]]:
    """Yield the figures of a cold start, a warm start, a real-time run and an unlimited run."""
    with tempfile.TemporaryDirectory() as cache:
        reactions = []
        for label in ("first run", "once compiled"):
            started = time.perf_counter()
            with start_mission(cache) as (process, directory):
                first_move_seconds = measure_time_to_first_move(process, directory, started)
                if process.wait() != 0:
                    raise RuntimeError("the default mission was not achieved")
                total_seconds = time.perf_counter() - started
                reports = (r for r in directory.records() if isinstance(r, ExecutionReport))
                reactions += [r.reaction_ms for r in reports if r.after_surprise]
            yield (
                f"robot moves, and mission ends; {label}",
                f"{first_move_seconds:.1f} s, {total_seconds:.1f} s",
            )
        median, p99 = np.percentile(reactions, [50, 99])
        yield (
            f"surprise to decision at the executor, median and p99 of {len(reactions)}",
            f"{median:.1f} ms, {p99:.1f} ms",
        )

        with start_mission(cache, "--speed", "1") as (process, directory):
            measure_time_to_first_move(process, directory, 0)
            processes = [process, *process.children(recursive=True)]
            before = get_cpu_seconds(processes)
            time.sleep(LOAD_SAMPLE_SECONDS)
            load = (get_cpu_seconds(processes) - before) / LOAD_SAMPLE_SECONDS
            memory = [process.memory_full_info() for process in processes]
        yield "load in real time, planning included", f"{load:.0%} of a core"
        resident, proportional = (
            sum(getattr(m, field) for m in memory) / 1e6 for field in ("rss", "pss")
        )
        yield (
            f"memory of all {len(processes)} processes: sum of RSS, and PSS",
            f"{resident:.0f} MB, {proportional:.0f} MB",
        )

        with start_mission(cache, "--speed", "inf") as (process, directory):
            measure_time_to_first_move(process, directory, 0)
            process.wait()
            yield "unlimited speed", f"{compute_real_time_factor(directory):.0f} times real time"
