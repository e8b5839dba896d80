"""Evaluates ``world.labels`` on all labelled states, and reports the labels that never occur."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from adaptive_robot.core.finite_domain import TransitionTable
from adaptive_robot.core.state import BoolArray, Document
from adaptive_robot.domains.gymnasium.environment import DiscreteEnvironment
from adaptive_robot.domains.gymnasium.rules import TERMINATED
from adaptive_robot.errors import InputError

TERMINATED_NAME = "terminated"

_SEARCH_STEPS = 5000
_MAX_LISTED_REWARDS = 6


def build_truth_table(environment: DiscreteEnvironment, definitions: Document) -> BoolArray:
    """Return ``[predicates, labelled states]``: the truth values, with ``TERMINATED`` first.

    Args:
        environment: The environment.
        definitions: ``world.labels``: a list of observations or ``{"reward": ...}``, by name.

    Raises:
        InputError: A name is invalid, or an observation is outside the observation space.
    """
    state_count, untruncated_count = environment.states.size, environment.untruncated_label_count
    truth_table = np.zeros((1 + len(definitions), environment.label_count, state_count), np.bool_)
    truth_table[TERMINATED, 1:untruncated_count:2] = True
    for is_true, (name, definition) in zip(truth_table[1:], definitions.items(), strict=True):
        if name == TERMINATED_NAME or not name.isidentifier():
            cause = f"must be an identifier other than '{TERMINATED_NAME}', for use in formulas"
            raise InputError(cause, key=("world", "labels", name))
        if isinstance(definition, dict):
            number = 1 + environment.reward_matcher.rewards.index(definition["reward"])
            is_true[[2 * number, 2 * number + 1, untruncated_count + number]] = True
            continue
        for index, observation in enumerate(definition):
            try:
                is_true[:, environment.states.get_index(observation)] = True
            except (TypeError, ValueError) as error:
                cause = (
                    f"{observation} is not one of the environment's {state_count} states: {error}"
                )
                raise InputError(cause, key=("world", "labels", name, index)) from None
    return truth_table.reshape(len(truth_table), -1)


def search_for_labels(environment: DiscreteEnvironment, truth_table: BoolArray) -> None:
    """Walk randomly until each label of ``truth_table`` has occurred, or for a limited time."""
    is_missing = ~truth_table[1:, list(environment.visited_indices)].any(axis=1)
    for transition in environment.walk_randomly(_SEARCH_STEPS if is_missing.any() else 0):
        is_missing &= ~truth_table[1:, transition.successor]
        if not is_missing.any():
            return


def describe_missing_labels(
    environment: DiscreteEnvironment,
    definitions: Document,
    truth_table: BoolArray,
    table: TransitionTable | None,
) -> Iterator[str]:
    """Yield a note for each label that ``table`` cannot reach, or without one, has not occurred."""
    if table:
        flat_indices, evidence = (
            _list_reachable_indices(table),
            f", as no step of {environment.name} leads there",
        )
    else:
        flat_indices = list(environment.visited_indices)
        evidence = f" in the steps of {environment.name} that were sampled"
    has_occurred = truth_table[1:, flat_indices].any(axis=1)
    for (name, definition), is_found in zip(definitions.items(), has_occurred, strict=True):
        if is_found:
            continue
        advice = "to mark a step by what it pays, write the label as {reward: NUMBER}"
        if isinstance(definition, dict):
            rewards = environment.reward_matcher.observed_rewards
            rewards.sort(key=lambda reward: abs(reward - definition["reward"]))
            nearest = ", ".join(f"{reward:.9g}" for reward in sorted(rewards[:_MAX_LISTED_REWARDS]))
            advice = f"the nearest rewards are {nearest or 'unknown'}"
        yield f"{name} is never true{evidence}; {advice}"


def _list_reachable_indices(table: TransitionTable) -> list[int]:
    """Return the flat indices that an episode can reach, by breadth-first search."""
    state_count, is_possible = table.successors.shape[1], table.probabilities.any(axis=0)
    is_reached = table.initial_distribution > 0
    frontier: NDArray[Any] = np.flatnonzero(is_reached)
    while len(frontier):
        states = frontier[frontier // state_count % 2 == 0] % state_count
        successors = np.unique(table.successors[:, states][is_possible[:, states]])
        frontier = successors[~is_reached[successors]]
        is_reached[frontier] = True
    flat_indices: list[int] = np.flatnonzero(is_reached).tolist()
    return flat_indices
