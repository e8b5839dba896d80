"""Simulates a mission a few times before it runs, to warn of goals that the planner cannot keep."""

from __future__ import annotations

import dataclasses
import time
from collections import Counter
from collections.abc import Iterator

from adaptive_robot.goals.bounds import get_risk_bounds
from adaptive_robot.goals.goal import GoalSpec
from adaptive_robot.loop.episode import compile_constrained_search, play_episode
from adaptive_robot.loop.planner import Planner
from adaptive_robot.scenario.goal_review import list_defined_goals
from adaptive_robot.scenario.mission import Mission
from adaptive_robot.statistics.binomial import estimate_binomial_proportion
from adaptive_robot.validation.episode import derive_episode_seed
from adaptive_robot.world.world import World

_MAX_EPISODES = 100
_MAX_SECONDS = 3.0
_ALPHA = 0.1  # Two-sided, so a bound that holds gets a warning in at most 5% of all runs.


def find_unkept_bounds(mission: Mission) -> Iterator[str]:
    """Yield a warning for each bound of ``mission`` that a short simulation finds to be broken.

    The episodes have the instance and the events of ``mission``, but other random outcomes.
    """
    bounds = get_risk_bounds(list_defined_goals(mission))
    config = mission.agent_config
    is_certified = config.planner.uses_policy and not mission.events
    # A custom planner may have side effects, or wait for an operator.
    if not bounds or is_certified or config.planner.is_custom:
        return
    Planner(config).warm_up()
    compile_constrained_search(mission)
    end_time = time.monotonic() + _MAX_SECONDS
    episode_count, violation_counts = 0, Counter[GoalSpec]()
    is_random = any(mission.rates) or mission.events or not mission.rates
    while episode_count < (_MAX_EPISODES if is_random else 1):
        values = _play_until(mission, derive_episode_seed(config.seed, episode_count), end_time)
        if values is None:
            break
        episode_count += 1
        violation_counts.update(spec for spec in values if values[spec] != spec.expected_value)
    for bound in bounds:
        count = violation_counts[bound.goal]
        if count and (
            not is_random
            or estimate_binomial_proportion(count, episode_count, _ALPHA).low > bound.limit
        ):
            allowed = f"a risk of {bound.limit:g}" if bound.is_explicit else "none"
            yield (
                f"the planner cannot keep {bound.goal.name}: it was violated in {count} of "
                f"{episode_count} simulations of this mission, and allows {allowed}"
            )


def _play_until(mission: Mission, seed: int, end_time: float) -> dict[GoalSpec, bool] | None:
    """Return each goal's truth value in an episode, or ``None`` if it lasts beyond ``end_time``."""
    configs = [dataclasses.replace(config, seed=seed) for config in mission.agent_configs]
    world = World(
        dataclasses.replace(
            mission, agent_config=configs[0], agent_configs=configs, hardware_channels=frozenset()
        )
    )
    for _ in play_episode(world, configs):
        if time.monotonic() > end_time:
            return None
    return world.get_goal_truth_values()
