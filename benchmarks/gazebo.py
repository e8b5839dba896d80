"""Missions in headless Gazebo, compared with the same world running without the loop."""

from __future__ import annotations

import json
import os
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from adaptive_robot.core.geometry import Velocity
from adaptive_robot.gazebo.bridge import GazeboBridge
from adaptive_robot.gazebo.installation import find_gazebo
from adaptive_robot.gazebo.processes import GazeboProcesses
from benchmarks.graph import (
    LOAD_SAMPLE_SECONDS,
    compute_real_time_factor,
    get_cpu_seconds,
    measure_time_to_first_move,
    start_mission,
)

COLUMNS = ("measure", "value")
SEEDS = range(5)
HEADLESS = ("--backend", "gazebo", "--headless")


def measure_free_running_speed(world_directory: Path) -> float:
    """Return the real-time factor of an unpaused world whose robot turns and scans."""
    os.environ.update(GZ_IP="127.0.0.1", GZ_PARTITION=f"benchmark_{os.getpid()}")
    gazebo = find_gazebo()
    processes = GazeboProcesses(gazebo, world_directory, open_window=False)
    try:
        link = GazeboBridge(gazebo, "sim_benchmark", [""])
        while not link.poll_samples(0.02):
            pass
        time.sleep(1)  # a step that is still to come would pause it again
        link.robots[0].set_velocity(Velocity(0.0, 0.5))
        link.call_service(
            "control", gazebo.get_message_type("world_control", "WorldControl")(pause=False)
        )
        time.sleep(2)
        stamp, started = link.robots[0].scans[0][0], time.perf_counter()
        time.sleep(10)
        return (link.robots[0].scans[0][0] - stamp) / (time.perf_counter() - started)
    finally:
        processes.stop()


def create_scenarios(directory: Path) -> Iterator[tuple[str, str]]:
    """Yield the default scenario, and one on ROBOTIS's map if ADAPTIVE_ROBOT_MAPS is set."""
    yield "clinic", "clinic"
    if maps := os.environ.get("ADAPTIVE_ROBOT_MAPS"):
        occupancy = str(Path(maps, "turtlebot3_world", "map.yaml").resolve())
        world = {"map": {"occupancy": occupancy}, "ambulances": 1, "victims": 4, "fires": 3}
        path = directory / "turtlebot3_world.json"
        path.write_text(json.dumps({"format": 1, "domain": "rescue", "steps": 400, "world": world}))
        yield "turtlebot3_world", str(path)


def generate_rows() -> Iterator[tuple[str, ...]]:
    """Yield five seeds of each scenario at unlimited speed, and then one run in real time."""
    with tempfile.TemporaryDirectory() as cache:
        for name, scenario in create_scenarios(Path(cache)):
            summaries, speeds = [], []
            for seed in SEEDS:
                options = *HEADLESS, "--speed", "inf", "--seed", str(seed)
                with start_mission(cache, scenario, *options) as (process, directory):
                    process.wait()
                    summaries.append(directory.read_summary())
                    speeds.append(compute_real_time_factor(directory))
                    if seed == SEEDS[-1]:
                        free_running_speed = measure_free_running_speed(directory.path / "gazebo")
            achieved = sum(summary["status"] == "achieved" for summary in summaries)
            collisions = sum(summary["collisions"] for summary in summaries)
            yield f"{name}: achieved; collisions", f"{achieved} of {len(SEEDS)}; {collisions}"
            yield (
                f"{name}: times real time; Gazebo alone",
                f"{min(speeds):.1f} to {max(speeds):.1f}; {free_running_speed:.1f}",
            )

        started = time.perf_counter()
        with start_mission(cache, *HEADLESS, "--speed", "1") as (process, directory):
            first_move_seconds = measure_time_to_first_move(process, directory, started)
            nodes = [process, *process.children()]
            groups = nodes, [p for p in process.children(recursive=True) if p not in nodes]
            before = [get_cpu_seconds(group) for group in groups]
            time.sleep(LOAD_SAMPLE_SECONDS)
            loads = [
                get_cpu_seconds(group) - start_seconds
                for group, start_seconds in zip(groups, before, strict=True)
            ]
        yield "first step driven, in real time", f"{first_move_seconds:.1f} s"
        yield (
            "load in real time: the nodes; Gazebo",
            "; ".join(f"{load / LOAD_SAMPLE_SECONDS:.0%}" for load in loads) + " of a core",
        )
