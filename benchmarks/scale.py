"""Cost by problem size: random graphs of mean degree 6.5, with a fire on every second node."""

from __future__ import annotations

import itertools
import statistics
import time
from collections.abc import Iterator

from adaptive_robot.loop.episode import play
from adaptive_robot.records.types import BASIS_SEARCH, Decision
from adaptive_robot.scenario.scenario import Scenario
from benchmarks.score import compare_with_greedy

COLUMNS = (
    *("nodes, victims", "loading, ms", "a decision of 1,000 simulations, median ms"),
    "within 20 ms: episodes of 150 steps with a score higher : lower than greedy's",
)
SIZES = ((20, 10), (200, 30), (1000, 100))
DECISIONS, EPISODES = 30, 24
FEW_FIRES = ("world.fires=3", "world.ignite=0", "world.spread=0.002")


def create_size_overrides(nodes: int, victims: int) -> list[str]:
    """Return the overrides that give the case study this many ``nodes`` and ``victims``."""
    return [
        f"world.map.random.nodes={nodes}",
        f"world.victims={victims}",
        f"world.fires={nodes // 2}",
    ]


def measure_costs(*changes: str) -> tuple[str, ...]:
    """Return the loading time, and the median time of a mission's first decisions."""
    started = time.perf_counter()
    mission = Scenario("autonomy", changes).mission()
    loading_ms = 1000 * (time.perf_counter() - started)
    searches = (r for r in play(mission) if isinstance(r, Decision) and r.basis == BASIS_SEARCH)
    decisions = list(itertools.islice(searches, DECISIONS))
    median = statistics.median(d.milliseconds for d in decisions)
    return f"{loading_ms:.0f}", f"{median:.1f}"


def generate_rows() -> Iterator[tuple[str, ...]]:
    """Yield a row for each size, and two rows with few fires that differ only in map size."""
    Scenario("autonomy").mission()  # imports
    for size in SIZES:
        gain = ""
        if size == SIZES[-1]:
            options = [f"--set={change}" for change in [*create_size_overrides(*size), "steps=150"]]
            gain = compare_with_greedy({"": "{deadline: 0.02}"}, EPISODES, *options)[1][4]
        yield "{:,}, {}".format(*size), *measure_costs(*create_size_overrides(*size)), gain
    for nodes in (100, 4000):
        yield (
            f"{nodes:,}, 10, with 3 fires and no ignition",
            *measure_costs(*create_size_overrides(nodes, 10), *FEW_FIRES),
            "",
        )
