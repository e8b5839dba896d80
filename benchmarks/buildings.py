"""The fraction of victims lost in three burning buildings, on common random numbers."""

from __future__ import annotations

import functools
import multiprocessing
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from adaptive_robot import Decision, Scenario, Truth, play
from adaptive_robot.records.types import BASIS_SEARCH
from adaptive_robot.reports.blocks import format_estimate
from adaptive_robot.statistics.betting import BoundedMean
from adaptive_robot.validation.episode import derive_episode_seed
from benchmarks.score import SEED

COLUMNS = (
    *("building", "episodes", "victims lost: greedy", "MCTS", "difference"),
    *("fewer : more", "a decision, median ms"),
)
SUITE = sorted((Path(__file__).parent / "suite").glob("*.yaml"))
EPISODES = 200

_load_scenario = functools.cache(
    lambda file, strategy: Scenario(file, [f"planner.strategy={strategy}"])
)


def play_episode(file: Path, strategy: str, episode: int) -> tuple[float, float]:
    """Return the fraction of victims lost, and the median search time in milliseconds."""
    records = list(play(_load_scenario(file, strategy).mission(derive_episode_seed(SEED, episode))))
    tally = [record for record in records if isinstance(record, Truth)][-1].tally
    times = [r.milliseconds for r in records if isinstance(r, Decision) and r.basis == BASIS_SEARCH]
    return tally["lost"] / tally["victims"], float(np.median(times or [0]))


def format_mean(values: np.ndarray, minimum: float) -> str:
    """Return the mean of ``values``, which lie in [``minimum``, 1], with its 95% interval."""
    mean = BoundedMean(minimum, 1)
    for value in values:
        mean.add_value(value)
    return "{} ({})".format(
        *format_estimate(mean.compute_estimate(0.05).to_document(), signed=minimum < 0)
    )


def format_row(name: str, greedy: np.ndarray, search: np.ndarray) -> tuple[str, ...]:
    """Return a row from two ``[episodes, 2]`` arrays of the results of ``play_episode``."""
    difference = search[:, 0] - greedy[:, 0]
    return (
        *(name, f"{len(difference):,}", format_mean(greedy[:, 0], 0), format_mean(search[:, 0], 0)),
        *(format_mean(difference, -1), f"{(difference < 0).sum()} : {(difference > 0).sum()}"),
        f"{np.median(search[:, 1]):.1f}",
    )


def generate_rows() -> Iterator[tuple[str, ...]]:
    """Yield a row for each building, and one for all together."""
    play_episode(SUITE[0], "mcts", 0)  # compiles
    results = []
    with multiprocessing.get_context("fork").Pool() as pool:
        for file in SUITE:
            jobs = (functools.partial(play_episode, file, name) for name in ("greedy", "mcts"))
            results.append([np.array(pool.map(job, range(EPISODES), 4)) for job in jobs])
            yield format_row(file.stem, *results[-1])
    yield format_row("all", *np.concatenate(results, axis=1))
