"""Simulations per second on the case study, at depth 20."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable, Iterator

import numpy as np
from scipy import stats

from adaptive_robot.goals.goal import build_goal
from adaptive_robot.planning.budget import BudgetedSearch
from adaptive_robot.planning.problem import Problem, Task
from adaptive_robot.scenario.scenario import Scenario
from benchmarks import mctx_peer, pomdp_py_peer

COLUMNS = ("planner", "simulations per decision", "per second", "ratio")
INSTANCES, ROUNDS, SMALL_BUDGET, DEFAULT_BUDGET, LARGE_BUDGET = 20, 3, 100, 1000, 20_000
RANDOM = "MCTS, random rollouts"
POMDP_PY, MCTX = "pomdp_py POUCT, random rollouts", "mctx, one tree, random rollouts"
PLANNER_OVERRIDES = {
    RANDOM: ("planner.rollout=random",),
    "MCTS, guided": (),
    "MCTS, learned": ("planner.rollout=learned",),
    "cross-entropy, random rollouts": ("planner.strategy=cross_entropy", "planner.rollout=random"),
}

Key = tuple[str, int]


def create_decision_job(seed: int, simulations: int, *changes: str) -> Callable[[], None]:
    """Return a job that makes one decision, including the set-up and the final choice."""
    mission = Scenario("autonomy", [f"planner.simulations={simulations}", *changes]).mission(seed)
    agent_config = mission.agent_config
    goals = [build_goal(spec, agent_config.domain.vocabulary) for spec in mission.initial_goals]
    task = Task(agent_config.domain, agent_config.rates, goals)

    def run_decision() -> None:
        problem = Problem(task, agent_config.start, np.zeros(0, np.int64), agent_config.steps, seed)
        search = BudgetedSearch(problem, agent_config.planner)
        search.run_to_completion()
        search.get_result()

    return run_decision


def create_decision_jobs(seed: int) -> Iterator[tuple[Key, Callable[[], None]]]:
    """Yield the job of every planner for the instance of ``seed``."""
    agent_config = Scenario("autonomy").mission(seed).agent_config
    yield (POMDP_PY, DEFAULT_BUDGET), pomdp_py_peer.Peer(agent_config, DEFAULT_BUDGET).run_search
    yield (MCTX, SMALL_BUDGET), mctx_peer.Peer(agent_config, SMALL_BUDGET).run_search
    yield (MCTX, DEFAULT_BUDGET), mctx_peer.Peer(agent_config, DEFAULT_BUDGET).run_search
    yield (
        (RANDOM, SMALL_BUDGET),
        create_decision_job(seed, SMALL_BUDGET, *PLANNER_OVERRIDES[RANDOM]),
    )
    for name, changes in PLANNER_OVERRIDES.items():
        yield (name, DEFAULT_BUDGET), create_decision_job(seed, DEFAULT_BUDGET, *changes)
    yield (
        (f"{RANDOM}, two threads", DEFAULT_BUDGET),
        create_decision_job(seed, DEFAULT_BUDGET, *PLANNER_OVERRIDES[RANDOM], "planner.threads=2"),
    )
    for name in list(PLANNER_OVERRIDES)[:2]:
        yield (
            (name, LARGE_BUDGET),
            create_decision_job(seed, LARGE_BUDGET, *PLANNER_OVERRIDES[name]),
        )
        yield (
            (f"{name}, two threads", LARGE_BUDGET),
            create_decision_job(seed, LARGE_BUDGET, *PLANNER_OVERRIDES[name], "planner.threads=2"),
        )


def format_speedup(
    planner_seconds: list[float], baseline_seconds: list[float], baseline_name: str
) -> str:
    """Return the geometric mean speed-up over instances, with Student's 95% interval."""
    logs = np.log(np.divide(baseline_seconds, planner_seconds))
    low, high = np.exp(stats.t.interval(0.95, len(logs) - 1, logs.mean(), stats.sem(logs)))
    return f"{np.exp(logs.mean()):.3g} times {baseline_name} ({low:.3g} to {high:.3g})"


def generate_rows() -> Iterator[tuple[str, ...]]:
    """Yield the table. The planners alternate on each instance, to share the machine's load."""
    seconds: dict[Key, list[float]] = defaultdict(list)
    for seed in range(INSTANCES):
        for key, run_decision in create_decision_jobs(seed):
            run_decision()
            started = time.perf_counter()
            for _ in range(ROUNDS):
                run_decision()
            seconds[key].append((time.perf_counter() - started) / ROUNDS)
    for (name, count), durations in seconds.items():
        baselines = {"pomdp_py": POMDP_PY, "mctx": MCTX} if name == RANDOM else {}
        if name.endswith("two threads"):
            baselines = {"one thread": name.rpartition(", ")[0]}
        baseline_seconds = {
            baseline_name: seconds.get((baseline, count))
            for baseline_name, baseline in baselines.items()
        }
        ratios = [
            format_speedup(durations, times, baseline_name)
            for baseline_name, times in baseline_seconds.items()
            if times
        ]
        yield name, f"{count:,}", f"{round(count / np.mean(durations), -2):,.0f}", "; ".join(ratios)
