"""The interface of a domain that is a finite MDP, which policy synthesis requires.

A labelled state is a pair of an MDP state and a label that the last transition set, such as a
collision. Formulas read both, but the transition probabilities depend on the MDP state alone. The
pair is encoded as ``flat_index = label * state_count + state_index``.

Every action is legal in every state, and no predicate depends on an action.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from adaptive_robot.compilation import compilable
from adaptive_robot.core.domain import Domain
from adaptive_robot.core.rationals import rationalize_distribution
from adaptive_robot.core.rng import uniform
from adaptive_robot.core.rules import Rules
from adaptive_robot.core.state import FloatArray, IntArray, Rates, State
from adaptive_robot.errors import InputError

MAX_TABLE_ENTRIES = 32_000_000
WALL = -1


class TransitionTable(NamedTuple):
    """The sparse transition model of an MDP. States are the last axis, so solvers vectorize on it.

    Attributes:
        initial_distribution: ``[labelled states]``, the probabilities at the start of an episode.
        successors: ``[outcomes, states]``, the flat index that each outcome leads to.
        probabilities: ``[actions, outcomes, states]``, the transition probabilities.
    """

    initial_distribution: FloatArray
    successors: NDArray[np.int32]
    probabilities: FloatArray


class EpisodeSimulator(Protocol):
    """A generative model that runs one episode at a time."""

    def reset(self, key: int) -> int:
        """Start an episode with the RNG key ``key``, and return the initial flat index."""

    def step(self, action: int, key: int) -> int:
        """Take ``action`` with the RNG key ``key``, and return the successor's flat index."""


class FiniteDomain(Domain, ABC):
    """A domain whose states can be enumerated.

    Each ``State`` has a field ``flat_index`` of shape ``[1]``. Other fields are for reporting only.

    Attributes:
        state_count: The number of MDP states.
        label_count: The number of transition labels.
        identity: Text that identifies the instance, apart from its rates and predicates. Policy
            files store its digest.
        earlier_identities: The texts that identified the same instance in earlier releases.
        truncation_label_count: How many of the last labels mean that the episode was truncated.
        layout: ``[rows, columns]``, top row first: the state index or ``WALL``, for plots.
        landmarks: The letter that plots show on a state, by state index.
    """

    state_count: int
    label_count: int
    identity: str
    earlier_identities: Sequence[str] = ()
    truncation_label_count: int = 0
    layout: IntArray | None = None
    landmarks: dict[int, str]

    @abstractmethod
    def create_state(self, flat_index: int) -> State:
        """Return a new state with the given ``flat_index``."""

    def get_transition_table(self, rates: Rates) -> TransitionTable | None:
        """Return the transition table at ``rates``, or ``None`` if it is unknown."""
        return None

    def get_exact_distribution(self, outcomes: Sequence[float], rates: Rates) -> list[Fraction]:
        """Return the exact values of ``outcomes``, the probabilities for one state and action.

        They must sum to 1, and differ from ``outcomes`` by no more than a few roundings.
        """
        return rationalize_distribution(outcomes)

    def create_simulator(self, rates: Rates) -> EpisodeSimulator:
        """Return a simulator that steps the rules. A domain with no table must override this."""
        table = self.get_transition_table(rates)
        assert table
        initial_indices = np.flatnonzero(table.initial_distribution)
        return RulesSimulator(
            rules=self.rules,
            rates=rates,
            initial_indices=initial_indices,
            initial_probabilities=table.initial_distribution[initial_indices],
            state=self.create_state(0),
            actions=np.zeros(1, np.int64),
        )


@compilable
class RulesSimulator(NamedTuple):
    """An ``EpisodeSimulator`` that applies a domain's rules to one reusable state."""

    rules: Rules
    rates: Rates
    initial_indices: IntArray
    initial_probabilities: FloatArray
    state: State
    actions: IntArray

    def reset(self, key: int) -> int:
        """Sample the initial state with the RNG key ``key``, and return its flat index."""
        sample, index = uniform(key, 0), 0
        while index + 1 < len(self.initial_indices) and sample >= self.initial_probabilities[index]:
            sample -= self.initial_probabilities[index]
            index += 1
        self.state.flat_index[0] = self.initial_indices[index]
        return int(self.initial_indices[index])

    def step(self, action: int, key: int) -> int:
        """Take ``action`` with the RNG key ``key``, and return the successor's flat index."""
        self.actions[0] = action
        self.rules.step(self.state, self.actions, self.rates, key)
        return int(self.state.flat_index[0])


def build_transition_arrays(
    action_count: int, state_count: int, transitions: IntArray, weights: FloatArray
) -> tuple[NDArray[np.int32], FloatArray]:
    """Return ``successors`` and ``probabilities`` in the layout of ``TransitionTable``.

    Args:
        action_count: The number of actions.
        state_count: The number of MDP states.
        transitions: ``[rows, 3]``: state index, action and the successor's flat index.
        weights: ``[rows]``. The weights of equal rows are summed, and are not normalized.

    Raises:
        InputError: The table would have more than ``MAX_TABLE_ENTRIES`` entries.
    """
    sources, actions, targets = transitions.T
    target_count = int(targets.max(initial=0)) + 1
    pairs, pair_indices = np.unique(sources * target_count + targets, return_inverse=True)
    pair_sources = pairs // target_count
    outcomes = np.arange(len(pairs)) - np.searchsorted(pair_sources, pair_sources)
    outcome_count = int(outcomes.max(initial=0)) + 1
    if (entry_count := action_count * outcome_count * state_count) > MAX_TABLE_ENTRIES:
        raise InputError(
            f"{state_count:,} states, {action_count} actions and up to {outcome_count:,} outcomes "
            f"need {entry_count:,} table entries; the maximum is {MAX_TABLE_ENTRIES:,}"
        )
    successors = np.zeros((outcome_count, state_count), np.int32)
    successors[outcomes, pair_sources] = pairs % target_count
    probabilities = np.zeros((action_count, outcome_count, state_count))
    np.add.at(probabilities, (actions, outcomes[pair_indices], sources), weights)
    return successors, probabilities
