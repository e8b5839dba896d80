"""Finish steps of ROS runs against those of ``validate``, seed by seed, on the clinic's map."""

from __future__ import annotations

import csv
import importlib.util
import tempfile
from collections.abc import Iterator
from pathlib import Path

from adaptive_robot import Scenario, validate
from adaptive_robot.statistics.betting import BoundedMean
from benchmarks.graph import start_mission

COLUMNS = ("back end", "runs", "equal", "finish step: runs; validate", "difference, 95% interval")
RUNS, STEPS = 100, 60
# A short mission with slips, fires in the way and a dropped victim. A valid interval must allow
# for a run that never finishes, so the time limit is tight.
CHANGES = (
    f"steps={STEPS}",
    "world.victims=[pharmacy, office]",
    "world.fires=4",
    "goals={rescue: {achieve: F all(at_ambulance(v) for v in victims)}}",
    "events=[{at: 24, drop_victims: true, fires: 5}]",
)


def generate_rows() -> Iterator[tuple[str, ...]]:
    """Yield one row: for Gazebo if it is installed, and otherwise for the kinematic back end."""
    backend = "gazebo" if importlib.util.find_spec("gz") else "kinematic"
    options = [f"--backend={backend}", "--headless", "--speed=inf"]
    options += [f"--set={change}" for change in CHANGES]
    with tempfile.TemporaryDirectory() as cache:
        validated = validate(Scenario("clinic", CHANGES), episodes=RUNS, out=Path(cache, "out"))
        with Path(cache, "out", "episodes.csv").open() as file:
            episodes = list(csv.DictReader(file))
        differences, equal_count = BoundedMean(-STEPS - 1, STEPS + 1), 0
        for episode in episodes:
            with start_mission(cache, "clinic", *options, f"--seed={episode['seed']}") as (
                process,
                run_directory,
            ):
                process.wait()
                summary = run_directory.read_summary()
            finish_step = summary["steps"] if summary["status"] == "achieved" else STEPS + 1
            differences.add_value(finish_step - int(episode["finish_step"]))
            equal_count += finish_step == int(episode["finish_step"])
    expected, difference = validated["finish_step"]["mean"], differences.compute_estimate(0.05)
    yield (
        backend,
        str(RUNS),
        str(equal_count),
        f"{expected + difference.mean:.2f}; {expected:.2f}",
        "{:+.1%} ({:+.1%} to {:+.1%})".format(*(end / expected for end in difference)),
    )
