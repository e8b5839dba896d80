"""Tree search under a risk bound: on grids with known transitions, and in a rescue."""

from __future__ import annotations

import csv
import tempfile
from collections.abc import Iterator
from pathlib import Path

from adaptive_robot import Scenario, synthesize, validate
from adaptive_robot.statistics.betting import BoundedMean
from benchmarks.adaptation import format_with_interval
from benchmarks.score import SEED

COLUMNS = ("scenario", "bound", "episodes", "risk", "finish step", "fraction of the best return")
GRID_EPISODES, RESCUE_EPISODES, CONFIDENCE = 10_000, 2000, 0.99
DOORS = {
    "0.25": [],
    "0": ["goals.safe.maintain=P(F collision) <= 0"],
    "none": ["goals.safe.active=false"],
}


def measure_scenario(
    name: str, bound: str, scenario: Scenario, count: int
) -> tuple[list[str], list[int]]:
    """Return the first cells of a row, and each episode's finish step."""
    with tempfile.TemporaryDirectory() as directory:
        out = Path(directory, "report")
        result = validate(scenario, episodes=count, seed=SEED, confidence=CONFIDENCE, out=out)
        with (out / "episodes.csv").open() as file:
            steps = [int(episode["finish_step"]) for episode in csv.DictReader(file)]
    risk, finish = (
        result["goals"]["safe"],
        format_with_interval(result["finish_step"], percent=False),
    )
    return [f"`{name}`", bound, f"{count:,}", format_with_interval(risk), finish], steps


def generate_rows() -> Iterator[tuple[str, ...]]:
    """Yield the table. A grid's return is the discount to the power of its steps minus one."""
    for name, p_sat in (("passages", 0.3), ("passages_wide", 0.2)):
        scenario = Scenario(name, ["planner.strategy=mcts"]).with_p_sat(p_sat)
        cells, steps = measure_scenario(name, str(p_sat), scenario, GRID_EPISODES)
        best, instance_document = (
            synthesize(name, p_sat=p_sat)["return"],
            scenario.create_instance()[0],
        )
        return_ratio = BoundedMean(0, 1 / best)
        for step in steps:
            arrived = step <= instance_document["steps"]
            return_ratio.add_value(
                arrived * instance_document["planner"]["discount"] ** (step - 1) / best
            )
        yield (
            *cells,
            format_with_interval(return_ratio.compute_estimate(1 - CONFIDENCE).to_document()),
        )
    for bound, changes in DOORS.items():
        yield *measure_scenario("doors", bound, Scenario("doors", changes), RESCUE_EPISODES)[0], ""
