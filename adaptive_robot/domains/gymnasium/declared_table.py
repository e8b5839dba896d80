"""Reads the transition table that an environment declares, in the toy-text layout."""

from __future__ import annotations

import functools
import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from adaptive_robot.core.finite_domain import TransitionTable, build_transition_arrays
from adaptive_robot.core.rationals import normalize_distribution, rationalize_probability
from adaptive_robot.domains.gymnasium.environment import DiscreteEnvironment
from adaptive_robot.domains.gymnasium.spaces import SpaceIndexer
from adaptive_robot.errors import InputError, add_key_prefix

TABLE_ATTRIBUTES = frozenset({"P", "initial_state_distrib"})

_PROBABILITY_TOLERANCE = 1e-6
# The chance that an arbitrary probability is within rounding error of a permitted fraction.
_COINCIDENCE_PROBABILITY = 1e-3


class DeclaredTable(NamedTuple):
    """A table, and the checksums of its declared values that identify it in policy files."""

    table: TransitionTable
    checksums: list[int]


class MalformedTableError(Exception):
    """``P`` does not have the layout of the toy-text environments."""


def read_declared_table(environment: DiscreteEnvironment) -> DeclaredTable:
    """Return the table of ``environment``, which must have ``TABLE_ATTRIBUTES``.

    Raises:
        MalformedTableError: An entry is missing, or does not match the spaces.
        InputError: The probabilities are invalid, or the table is too large.
    """
    env, state_count = environment.created.env.unwrapped, environment.states.size
    try:
        transitions, distributions = _read_entries(environment, env.P)
        initial = np.ravel(env.initial_state_distrib).reshape(state_count)
        declared_weights = np.concatenate(distributions, dtype=float, casting="unsafe")
        with add_key_prefix("world", "env"):
            weights = [_correct_rounding(*distribution) for distribution in distributions]
            corrected_initial = np.zeros(state_count)
            corrected_initial[initial != 0] = _correct_rounding(*initial[initial != 0])
    except (LookupError, TypeError, ValueError) as error:
        raise MalformedTableError(f"{type(error).__name__}: {error}") from None

    def build_table(initial_weights: Any, transition_weights: Any) -> TransitionTable:
        initial_distribution = np.zeros(environment.untruncated_label_count * state_count)
        initial_distribution[:state_count] = initial_weights
        with add_key_prefix("world", "env"):
            arrays = build_transition_arrays(
                environment.actions.size, state_count, np.array(transitions), transition_weights
            )
        return TransitionTable(initial_distribution, *arrays)

    declared = build_table(initial, declared_weights)
    checksums = [zlib.crc32(array.round(9).tobytes()) for array in declared]
    return DeclaredTable(build_table(corrected_initial, np.concatenate(weights)), checksums)


def _read_entries(
    environment: DiscreteEnvironment, declared: Any
) -> tuple[list[tuple[int, int, int]], list[list[Any]]]:
    """Return each entry's state index, action and successor, and each pair's probabilities."""
    transitions, distributions = [], []
    for state_index, outcomes_by_action in enumerate(_iterate_rows(declared, environment.states)):
        for action, outcomes in enumerate(_iterate_rows(outcomes_by_action, environment.actions)):
            distributions.append([outcome[0] for outcome in outcomes])
            for _, observation, reward, terminated in outcomes:
                successor = environment.get_flat_index(observation, reward, terminated)
                transitions.append((state_index, action, successor))
    return transitions, distributions


def _iterate_rows(rows: Any, indexer: SpaceIndexer) -> Iterator[Any]:
    """Yield the entry of ``rows`` for each element of a space. Tuples stand for arrays."""
    for index in range(indexer.size):
        yield rows[_to_key(indexer.get_value(index))]


def _to_key(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, Mapping):
        value = list(value.values())
    return tuple(map(_to_key, value)) if isinstance(value, list | tuple) else value


@functools.lru_cache(maxsize=1024, typed=True)
def _correct_rounding(*probabilities: Any) -> Sequence[float]:
    """Return the doubles nearest to the distribution that ``probabilities`` stand for.

    ``1 - 0.999`` and ``np.float32(0.001)`` both give 0.001, so their errors decide no verdict.
    """
    fractions = []
    for probability in probabilities:
        value: Any = probability
        value = value if isinstance(value, np.floating) else np.float64(value)
        epsilon = float(np.finfo(value.dtype).eps)
        max_denominator = max(int((_COINCIDENCE_PROBABILITY / epsilon) ** 0.5), 1)
        if np.isfinite(value):
            fractions.append(rationalize_probability(value, epsilon, max_denominator))
    is_valid = len(fractions) == len(probabilities) and min(fractions, default=0) >= 0
    if not (is_valid and abs(float(sum(fractions)) - 1) < _PROBABILITY_TOLERANCE):
        raise InputError(
            "P and initial_state_distrib must hold non-negative probabilities that sum to 1"
        )
    return list(map(float, normalize_distribution(fractions)))
