"""How closely the planner meets a deadline, and the memory of a long search."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import numpy as np
import psutil

from adaptive_robot import Decision, Scenario, play
from adaptive_robot.records.types import BASIS_SEARCH
from benchmarks.scale import create_size_overrides

COLUMNS = ("search", "deadline, ms", "median and p99, ms", "simulations")
CASES = {
    "MCTS, guided": ("autonomy", 0.002),
    "MCTS, guided, two threads": ("autonomy", 0.01, "planner.threads=2"),
    "MCTS, learned": ("autonomy", 0.01, "planner.rollout=learned"),
    "MCTS, guided, 1,000 nodes": ("autonomy", 0.02, *create_size_overrides(1000, 100)),
    "cross-entropy on `wildfire`": ("wildfire", 0.05, "planner.simulations=null"),
}
DECISIONS = 200


def generate_search_decisions(name: str, deadline: float, *changes: str) -> Iterator[Decision]:
    """Yield the searched decisions of missions with consecutive seeds."""
    scenario = Scenario(name, [f"planner.deadline={deadline}", *changes])
    records = itertools.chain.from_iterable(play(scenario.mission(n)) for n in itertools.count())
    return (r for r in records if isinstance(r, Decision) and r.basis == BASIS_SEARCH)


def generate_rows() -> Iterator[tuple[str, ...]]:
    """Yield the table. Times are from the assessment to the decision."""
    for name, case in CASES.items():
        decisions = list(itertools.islice(generate_search_decisions(*case), DECISIONS))
        median, p99 = np.percentile([decision.milliseconds for decision in decisions], [50, 99])
        simulations = np.median([decision.simulations for decision in decisions])
        yield name, f"{1000 * case[1]:g}", f"{median:.2f}, {p99:.2f}", f"{simulations:,.0f}"
    for seconds in (5, 20):
        before = psutil.Process().memory_info().rss
        mission = generate_search_decisions("autonomy", seconds, "planner.rollout=random")
        decision = next(mission)
        growth_megabytes = (psutil.Process().memory_info().rss - before) / 1e6
        del mission
        name = f"plain UCT, which grows the process by {growth_megabytes:.0f} MB"
        yield (
            name,
            f"{1000 * seconds:,}",
            f"{decision.milliseconds:,.0f}",
            f"{decision.simulations:,}",
        )
