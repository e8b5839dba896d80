"""The continuous rescue ``wildfire``: missions that are completed without touching a fire."""

from __future__ import annotations

from collections.abc import Iterator

from adaptive_robot.reports.blocks import format_estimate
from benchmarks.score import SEED
from benchmarks.validation import time_command

COLUMNS = (
    *("planner", "episodes", "completed untouched", "finish step", "sooner : later than greedy"),
    "a decision, median and p99 ms",
)
RUNS = {
    "cross-entropy, guided (the default)": ("{simulations: 400, deadline: 0.045}", 200),
    "cross-entropy, no heuristic": ("{simulations: 400, deadline: 0.045, rollout: random}", 20),
}


def format_row(name: str, episodes: int, variant: dict, sooner: str = "") -> tuple[str, ...]:
    """Return the row of one variant of a comparison."""
    return (
        *(name, f"{episodes:,}", "{} ({})".format(*format_estimate(variant["success"]))),
        *(f"{variant['finish_step']['mean']:.1f}", sooner),
        "{median:.1f}, {p99:.1f}".format(**variant["decision_ms"]),
    )


def generate_rows() -> Iterator[tuple[str, ...]]:
    """Yield the table. Each planner and the greedy heuristic use common random numbers."""
    for index, (name, (planner, episodes)) in enumerate(RUNS.items()):
        options = f"--vary=planner={{strategy: greedy}},{planner}", f"--episodes={episodes}"
        result = time_command("compare", "wildfire", *options, f"--seed={SEED}").result
        if not index:
            yield format_row("greedy", episodes, result["variants"][0])
        sooner = "{lower} : {higher}".format(**result["differences"][0]["finish_step"])
        yield format_row(name, episodes, result["variants"][1], sooner)
