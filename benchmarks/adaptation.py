"""A slip rate that doubles in the fifth of 200 missions, with and without adaptation."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from adaptive_robot import Scenario, Stance, compare, validate
from adaptive_robot.core.state import Document
from adaptive_robot.loop.mission_sequence import MissionSequence, play_sequence
from adaptive_robot.reports.blocks import format_estimate
from benchmarks.score import SEED

COLUMNS = ("measure", "fixed policy", "adapting")
EPISODES, STEADY_EPISODES, STEADY_MISSIONS, TIMED_EPISODES = 200, 1000, 50, 10


def format_with_interval(estimate: Document, *, percent: bool = True) -> str:
    """Return ``estimate`` and its confidence interval as a table cell."""
    return "{} ({})".format(*format_estimate(estimate, percent=percent))


def measure_policy_swaps(seed: int) -> Iterator[float]:
    """Yield the milliseconds from each new estimate in mid-mission to its policy."""
    for _, played in play_sequence(MissionSequence(Scenario("slippery"), seed)):
        yield from (r.milliseconds for _, r in played if isinstance(r, Stance) and r.moment.step)


def generate_rows() -> Iterator[tuple[str, ...]]:
    """Yield the table. Both variants use common random numbers."""
    vary = {"adaptation.enabled": [False, True]}
    variants = compare("slippery", vary, episodes=EPISODES, seed=SEED)["variants"]
    adaptation_stats, curves = (
        [variant[key] for variant in variants] for key in ("adaptation", "by_mission")
    )
    yield (
        "change detected",
        *(format_with_interval(variant["detected"]) for variant in adaptation_stats),
    )
    yield "mean delay to detection, steps", "", f"{adaptation_stats[1]['delay']['mean']:,.0f}"
    yield (
        "mean steps over the bound",
        *(f"{e['steps_over_bound']['mean']:,.0f}" for e in adaptation_stats),
    )
    for first, last in ((1, 4), (5, 10), (51, 100), (151, 200)):
        risks = (
            np.mean(variant["goals"]["safe"]["probability"][first - 1 : last]) for variant in curves
        )
        yield f"missions {first} to {last} with a collision", *(f"{risk:.1%}" for risk in risks)
    for mission in (50, 100, 200):
        fraction = curves[1]["modes"]["adapting"]["probability"][mission - 1]
        yield f"still adapting after mission {mission}", "", f"{fraction:.0%}"
    stationary_scenario = Scenario("slippery", ["events=[]", f"missions={STEADY_MISSIONS}"])
    alarms = validate(stationary_scenario, episodes=STEADY_EPISODES, seed=SEED)["adaptation"][
        "false_alarm"
    ]
    yield (
        f"a false alarm in {STEADY_MISSIONS} missions with no change",
        "",
        format_with_interval(alarms),
    )
    times = [
        time for episode in range(TIMED_EPISODES) for time in measure_policy_swaps(SEED + episode)
    ]
    yield (
        f"a swap in ms: median and longest of {len(times)}",
        "",
        f"{np.median(times):.1f}, {max(times):.1f}",
    )
