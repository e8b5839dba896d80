"""Score on the case study: the fraction of victims at an ambulance, averaged over 80 steps."""

from __future__ import annotations

import os
from collections.abc import Iterator

import numpy as np
from scipy.sparse import csgraph

from adaptive_robot import Scenario
from adaptive_robot.reports.blocks import format_estimate
from adaptive_robot.statistics.betting import BoundedMean
from adaptive_robot.validation.episode import derive_episode_seed
from benchmarks.validation import time_command

COLUMNS = ("planner", "episodes", "score", "gain over greedy", "higher : lower", "finish step")
SEED = 1_000_000  # not one on which the planner was tuned
EPISODES = 1000
GREEDY = {"greedy": "{strategy: greedy}"}
PLANNERS = {
    "MCTS, guided (the default)": "{}",
    "MCTS, guided, within 2 ms": "{deadline: 0.002}",
}
WITHOUT_HEURISTIC = {
    "MCTS, learned, within 10 ms": "{rollout: learned, deadline: 0.01}",
    "MCTS, random rollouts (plain UCT)": "{rollout: random}",
    "cross-entropy, random rollouts": "{strategy: cross_entropy, rollout: random}",
}
HIDDEN_VICTIMS = "--set=world.sensing={victims: 0}"


def compute_upper_bound(seed: int) -> float:
    """Return the expected score of the optimal order of trips on an instance without fires."""
    agent_config = Scenario("autonomy").mission(seed).agent_config
    victims, ambulances = (
        agent_config.start.victims,
        np.flatnonzero(agent_config.domain.rules.is_ambulance),
    )
    links = np.zeros((len(agent_config.start.burning),) * 2)
    links[tuple(agent_config.domain.graph.to_edge_array().T)] = 1
    hops, count = csgraph.shortest_path(links), len(victims)
    origins = [*ambulances, agent_config.start.robots[0]["node"]]
    first, second = np.indices((count, count)).reshape(2, -1)
    pair, taken = first != second, 1 << first | 1 << second
    # Steps until a trip's first drop, by origin, trip and ambulance.
    fetching = hops[origins][:, victims[first]] + hops[victims[first], victims[second]] + 2 + pair
    trips = fetching[:, :, None] + hops[victims[second]][:, ambulances]
    # The least sum of the steps at which the waiting victims arrive, by who waits and by origin.
    delay = np.zeros((1 << count, len(origins)))
    for waiting in range(1, 1 << count):
        is_possible, waiting_count = (taken & waiting) == taken, waiting.bit_count()
        later = (
            delay[waiting ^ taken[is_possible], :-1] + (waiting_count - 1) * pair[is_possible, None]
        )
        delay[waiting] = (waiting_count * trips[:, is_possible] + later).min(axis=(1, 2))
    arrival = delay[-1, -1] / count / (1 - agent_config.rates.failure)
    return float((agent_config.steps + 1 - arrival) / agent_config.steps)


def compare_with_greedy(
    planners: dict[str, str], episodes: int, *options: str, **variables: str
) -> list[tuple[str, ...]]:
    """Return a row for the greedy heuristic, and one for each of ``planners``."""
    planners = GREEDY | planners
    options += f"--vary=planner={','.join(planners.values())}", f"--episodes={episodes}"
    result = time_command(
        "compare", "autonomy", *options, f"--seed={SEED}", env=os.environ | variables
    )[0]
    gains = [pair["score"] for pair in result["differences"] if pair["against"] == 0]
    return [
        (
            name,
            f"{episodes:,}",
            "{} ({})".format(*format_estimate(variant["score"])),
            "{} ({})".format(*format_estimate(gain, signed=True)) if gain else "",
            f"{gain['higher']:,} : {gain['lower']:,}" if gain else "",
            f"{variant['finish_step']['mean']:.1f}",
        )
        for name, variant, gain in zip(planners, result["variants"], [None, *gains], strict=True)
    ]


def generate_rows() -> Iterator[tuple[str, ...]]:
    """Yield the table. All planners use the same instances and common random numbers."""
    yield from compare_with_greedy(PLANNERS, EPISODES)
    yield from compare_with_greedy(WITHOUT_HEURISTIC, EPISODES // 2)[1:]
    yield from compare_with_greedy(
        {"MCTS, guided, without Numba": "{}"}, 20, NUMBA_DISABLE_JIT="1"
    )[1:]
    bound = BoundedMean()
    for episode in range(EPISODES):
        bound.add_value(compute_upper_bound(derive_episode_seed(SEED, episode)))
    score = "{} ({})".format(*format_estimate(bound.compute_estimate(0.05).to_document()))
    yield "bound: the best trips with no fires", f"{EPISODES:,}", score, "", "", ""
    for name, *cells in compare_with_greedy({"MCTS, guided": "{}"}, EPISODES, HIDDEN_VICTIMS):
        yield f"{name}, seeing victims only on its own node", *cells
