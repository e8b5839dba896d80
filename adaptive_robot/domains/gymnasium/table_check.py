"""Decides whether an environment behaves as its declared transition table says."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from adaptive_robot.core.finite_domain import TransitionTable
from adaptive_robot.core.state import FloatArray, IntArray
from adaptive_robot.domains.gymnasium.environment import DiscreteEnvironment, Transition

_WALK_STEPS = 10_000
_LONG_EPISODE_STEPS = 2500
_FALSE_ALARM_PROBABILITY = 1e-6
# The classes in Gymnasium whose step and reset change no observation, reward or termination.
_TRANSPARENT_CLASSES = frozenset(
    {
        "Wrapper",
        "OrderEnforcing",
        "PassiveEnvChecker",
        "TimeLimit",
        "Autoreset",
        "RecordEpisodeStatistics",
        "RecordVideo",
        "RenderCollection",
        "HumanRendering",
    }
)


class TableCheck(NamedTuple):
    """The result of a check.

    Attributes:
        mismatch: Why the table does not describe the environment, or ``None`` if it does.
        max_steps: The step at which the environment truncates every episode, if there is one.
    """

    mismatch: str | None = None
    max_steps: float = math.inf


def check_table(
    environment: DiscreteEnvironment, table: TransitionTable, *, trusts_overrides: bool
) -> TableCheck:
    """Check the code that runs a step, and unless it is Gymnasium's own, also test it by sampling.

    Sampling cannot detect a small change of a probability. So a wrapper or a subclass that
    overrides ``step`` or ``reset`` invalidates the table, unless ``trusts_overrides`` is set.
    """
    from gymnasium.wrappers import TimeLimit

    *wrappers, env = environment.created.layers
    if getattr(env, "fickle_passenger", False):  # A random walk in Taxi seldom picks one up.
        return TableCheck("it omits the fickle passenger")
    limits = [layer._max_episode_steps for layer in wrappers if isinstance(layer, TimeLimit)]
    time_limit = min(limits, default=math.inf)
    transparent_classes = _TRANSPARENT_CLASSES
    if not environment.reward_matcher.rewards:
        transparent_classes |= {"RewardWrapper"}
    overriding = [layer for layer in wrappers if not _list_owners(layer) <= transparent_classes]
    has_library_base = any(
        cls.__module__.startswith("gymnasium.envs.") for cls in type(env).__mro__
    )
    if has_library_base and "" in _list_owners(env):
        overriding.append(env)
    if overriding and not trusts_overrides:
        return TableCheck(
            f"{type(overriding[0]).__name__} overrides step or reset; if that changes no "
            "probability, set world.transitions to 'trusted'"
        )
    if has_library_base and not overriding:
        return TableCheck(max_steps=time_limit)
    result = _test_by_sampling(environment, table)
    return result._replace(max_steps=min(result.max_steps, time_limit))


def _list_owners(layer: Any) -> set[str]:
    """Return the Gymnasium classes that define ``step`` and ``reset``, with "" for other code."""
    return {
        method.__qualname__.partition(".")[0]
        if getattr(method, "__module__", "").startswith("gymnasium.")
        else ""
        for method in (layer.step, layer.reset)
    }


def _test_by_sampling(environment: DiscreteEnvironment, table: TransitionTable) -> TableCheck:
    """Compare ``table`` with short episodes, and with long ones that reveal a truncation."""
    state_count = environment.states.size
    is_terminal = table.successors // state_count % 2
    end_probabilities = (table.probabilities * is_terminal).sum(axis=1)
    is_safest = end_probabilities == end_probabilities.min(axis=0)
    transitions = [
        *environment.walk_randomly(_WALK_STEPS),
        *environment.walk_randomly(
            _WALK_STEPS,
            _LONG_EPISODE_STEPS,
            lambda state: is_safest[:, state].nonzero()[0].tolist(),
        ),
    ]
    max_steps = min(
        (entry.step_count for entry in transitions if environment.is_truncated(entry.successor)),
        default=math.inf,
    )
    for entry in transitions:
        continues = not environment.has_ended(entry.successor)
        if entry.step_count + continues > max_steps:
            return TableCheck("it omits that some episodes are truncated")
    untruncated = [_remove_truncation(environment, entry) for entry in transitions]
    return TableCheck(_compare_frequencies(table, untruncated), max_steps)


def _remove_truncation(environment: DiscreteEnvironment, transition: Transition) -> Transition:
    if not environment.is_truncated(transition.successor):
        return transition
    label, state_index = divmod(transition.successor, environment.states.size)
    reward_number = label - environment.untruncated_label_count
    return transition._replace(successor=2 * reward_number * environment.states.size + state_index)


def _compare_frequencies(table: TransitionTable, transitions: Sequence[Transition]) -> str | None:
    """Return how ``transitions`` contradict ``table``, or ``None`` if they do not."""
    if not transitions:
        return "every step failed"
    sources, actions, successors, step_counts = np.array(transitions).T
    state_count = table.successors.shape[1]
    states = sources % state_count
    # These have the shape [transitions, outcomes].
    targets, expected = table.successors[:, states].T, table.probabilities[actions, :, states]
    observed = (targets == successors[:, None]) & (expected > 0)
    starts = np.bincount(sources[step_counts == 1], minlength=len(table.initial_distribution))
    if not observed.any(axis=1).all() or starts[table.initial_distribution == 0].any():
        return "a random walk took a transition that it excludes"

    # Rarely visited states are pooled by their moves and by their probabilities, for more power.
    moves = (targets % state_count - states[:, None]) * len(table.probabilities) + actions[:, None]
    entries = (targets * np.int64(state_count) + states[:, None]) * len(table.probabilities)
    groupings = entries + actions[:, None], moves, expected
    start_groups = np.arange(len(starts))
    if any(_is_improbable(groups, observed, expected) for groups in groupings) or _is_improbable(
        start_groups, starts, starts.sum() * table.initial_distribution
    ):
        return "the frequencies in a random walk differ from its probabilities"
    return None


def _is_improbable(groups: IntArray | FloatArray, observed: Any, expected: FloatArray) -> bool:
    """Return whether the count of any group is improbable, by the Chernoff bound for its mean."""
    is_possible = expected > 0
    _, group_indices = np.unique(groups[is_possible], return_inverse=True)
    counts, means = (np.bincount(group_indices, x[is_possible]) for x in (observed, expected))
    exponents = counts * (np.log(counts.clip(1)) - np.log(means)) - counts + means
    return bool(exponents.max() > math.log(len(counts) / _FALSE_ALARM_PROBABILITY))
