"""The speed of synthesis, once it is compiled. Each time is the median of several."""

from __future__ import annotations

import functools
import json
import statistics
import tempfile
import timeit
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from adaptive_robot import Scenario, synthesize
from adaptive_robot.maps.cells import format_symbols
from adaptive_robot.synthesis.methods import SynthesisSettings, synthesize_policy
from benchmarks.highs_peer import build_linear_program
from benchmarks.validation import time_command

COLUMNS = ("measure", "value")
CASES = (("passages", 0.3), ("passages", 0.2), ("passages_wide", 0.2), ("passages_wide", 0.1))


def measure_seconds(job: Callable[[], Any], repetition_count: int) -> float:
    """Return the median duration of ``job``."""
    return statistics.median(timeit.repeat(job, number=1, repeat=repetition_count))


def create_building(rooms: int, steps: int) -> dict[str, Any]:
    """Return a square of 20-cell rooms with 1-to-5-cell doors, crossed corner to corner."""
    generator, side = np.random.default_rng(0), 21 * rooms - 1
    cells = np.full((side, side), ".")
    cells[20::21] = cells[:, 20::21] = "#"
    for view in (cells, cells.T):
        for wall in range(20, side, 21):
            for room in range(0, side, 21):
                first = room + generator.integers(1, 15)
                view[wall, first : first + generator.integers(1, 6)] = "."
    cells[2, 2], cells[-3, -3] = "S", "G"
    world = {"map": {"text": format_symbols(cells)}}
    scenario = {"format": 1, "domain": "grid", "steps": steps, "world": world}
    return scenario | {"planner": {"discount": 0.99}}


def compare_with_highs(name: str, p_sat: float) -> tuple[str, str]:
    """Time each solver from its own model. Ours also certifies, and HiGHS uses its best method."""
    scenario = Scenario(name).with_p_sat(p_sat)
    task, peer = (
        scenario.create_policy_task(),
        build_linear_program(scenario.document["world"]["map"]["text"], 0.05, 100, 0.9),
    )
    assert abs(synthesize(scenario)["return"] - peer.solve_max_return(p_sat)) < 1e-6
    highs_seconds = min(
        measure_seconds(functools.partial(peer.solve_max_return, p_sat, method=method), 3)
        for method in ("highs-ds", "highs-ipm")
    )
    solver_seconds = measure_seconds(lambda: synthesize_policy(task, SynthesisSettings(), 0), 101)
    call_seconds = measure_seconds(lambda: synthesize(scenario), 21)
    return (
        f"`exact` on `{name}` at {p_sat}; HiGHS; the whole `synthesize` call",
        f"{1000 * solver_seconds:.1f} ms; {highs_seconds:.2f} s "
        f"({highs_seconds / solver_seconds:,.0f} times); {1000 * call_seconds:.1f} ms",
    )


def generate_rows() -> Iterator[tuple[str, ...]]:
    """Yield the times of library calls, and then of commands that write their policies."""
    yield from (compare_with_highs(*case) for case in CASES)
    for p_sat in (0.5, 0.1):
        learn = functools.partial(synthesize, "passages", p_sat=p_sat, method="q-learning")
        steps = learn()["simulated_steps"]
        yield (
            f"`q-learning`, 100,000 episodes on `passages` at {p_sat}",
            f"{measure_seconds(learn, 5):.2f} s, for {steps / 1e6:.1f} million steps",
        )
    learn = functools.partial(synthesize, "passages_wide", method="learned")
    yield "`learned` on `passages_wide`", f"{measure_seconds(learn, 5):.2f} s"
    with tempfile.TemporaryDirectory() as directory:
        out = f"--out={directory}/policy.json", "--force"
        yield (
            "the command on `passages`",
            f"{time_command('synthesize', 'passages', *out).seconds:.1f} s",
        )
        for rooms, steps in ((5, 500), (7, 1000)):
            scenario = create_building(rooms, steps)
            Path(directory, "building.yaml").write_text(json.dumps(scenario))
            run = time_command("synthesize", f"{directory}/building.yaml", "--p-sat=0.1", *out)
            assert run.result["verdict"] == "certified"
            assert run.result["risk"] > 0.0999, "the bound must be tight"
            cells, size = (
                scenario["world"]["map"]["text"].count(".") + 2,
                Path(directory, "policy.json").stat().st_size,
            )
            yield (
                f"the command on a building of {cells:,} free cells and {steps:,} steps; its file",
                f"{run.seconds:.1f} s and {run.megabytes:.0f} MB; {size / 1e6:.1f} MB",
            )
