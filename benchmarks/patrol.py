"""Deadlines in goals to maintain: how often they are missed, and what keeping them costs."""

from __future__ import annotations

from collections.abc import Iterator

from adaptive_robot import Scenario, validate
from benchmarks.adaptation import format_with_interval
from benchmarks.score import SEED

COLUMNS = ("goals besides the rescue", "failure rate", "missed a deadline", "finish step", "ms")
EPISODES = 100
RESCUE = "rescue: {achieve: F all(at_ambulance(v) for v in victims)}"
ROOMS = ("ward_a", "office", "lab")
CASES = {
    "none": (),
    "one room every 70 steps": [f"G F<=70 at({ROOMS[0]})"],
    "three rooms every 130 steps": [f"G F<=130 at({room})" for room in ROOMS],
    "every node every 250 steps": ["all(G F<=250 at(n) for n in nodes)"],
}


def generate_rows() -> Iterator[tuple[str, ...]]:
    """Yield a row for each set of deadlines and failure rate, on the clinic's map with no fire."""
    for name, formulas in CASES.items():
        goals = [RESCUE, *(f"goal_{n}: {{maintain: {text}}}" for n, text in enumerate(formulas))]
        for failure in (0.05, 0.2):
            changes = [f"goals={{{', '.join(goals)}}}", f"world.failure={failure}", "steps=800"]
            changes += ["events=[]", "world.fires=[]", "world.ignite=0"]
            result = validate(Scenario("clinic", changes), episodes=EPISODES, seed=SEED)
            yield (
                name,
                str(failure),
                f"{sum(result['violations'].values())} of {EPISODES}",
                format_with_interval(result["finish_step"], percent=False),
                f"{result['decision_ms']['median']:.1f}",
            )
