"""Teams on the case study, and the shipped team of four as a ROS graph."""

from __future__ import annotations

import subprocess
import tempfile
from collections.abc import Iterator

import numpy as np

from adaptive_robot import Scenario, validate
from benchmarks.adaptation import format_with_interval
from benchmarks.score import SEED
from benchmarks.validation import time_command

COLUMNS = (
    *("mission", "robots", "achieved", "finish step", "against one robot"),
    *("greedy: finish step, and against one robot", "a robot's decision, median ms"),
)
EPISODES, RUNS = 400, 20


def measure_case_study() -> Iterator[tuple[str, ...]]:
    """Yield a row for each team size. All sizes use the same maps, victims and fires."""
    single_robot_steps = None
    for robots in (1, 2, 4, 8):
        search, greedy = (
            validate(
                Scenario("autonomy", [f"robots={robots}", strategy]), episodes=EPISODES, seed=SEED
            )
            for strategy in ("planner.strategy=mcts", "planner.strategy=greedy")
        )
        steps = np.array([result["finish_step"]["mean"] for result in (search, greedy)])
        single_robot_steps = steps if single_robot_steps is None else single_robot_steps
        yield (
            *("the case study", str(robots), f"{search['success']['probability']:.1%}"),
            *(
                format_with_interval(search["finish_step"], percent=False),
                f"{steps[0] / single_robot_steps[0]:.3f}",
            ),
            *(
                f"{steps[1]:.1f}, {steps[1] / single_robot_steps[1]:.3f}",
                f"{search['decision_ms']['median']:.1f}",
            ),
        )


def generate_rows() -> Iterator[tuple[str, ...]]:
    """Yield the table. The kinematic back end counts contacts with robots and with walls."""
    yield from measure_case_study()
    summaries = []
    for seed in range(RUNS):
        with tempfile.TemporaryDirectory() as directory:
            options = f"--seed={seed}", "--speed=inf", f"--out={directory}"
            summaries.append(
                time_command("run", "team", *options, stderr=subprocess.DEVNULL).result
            )
    achieved = sum(summary["status"] == "achieved" for summary in summaries)
    contacts, steps = (sum(result[key] for result in summaries) for key in ("contacts", "steps"))
    outcome = f"{achieved} of {RUNS}, with {contacts} contacts"
    yield "`team`, through ROS", "4", outcome, f"{steps / RUNS:.1f}", "", "", ""
