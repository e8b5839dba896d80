"""The rules of a Gymnasium environment: compiled from its table, or delegated to its ``step``."""

from __future__ import annotations

from typing import NamedTuple

from adaptive_robot.compilation import compilable
from adaptive_robot.core.finite_domain import TransitionTable
from adaptive_robot.core.rng import uniform
from adaptive_robot.core.rules import NO_ACTION
from adaptive_robot.core.state import BoolArray, IntArray
from adaptive_robot.domains.gymnasium.environment import DiscreteEnvironment
from adaptive_robot.fileio.serialization import json_keys

TERMINATED = 0
"""The number of the predicate that is true once the environment has terminated an episode."""


@json_keys(stochasticity="luck")
class GymRates(NamedTuple):
    """A switch for randomness, since the environment defines the transition probabilities.

    If ``stochasticity`` is 0, each action has its most probable outcome.
    """

    stochasticity: float


class GymState(NamedTuple):
    """The state of an episode.

    Attributes:
        flat_index: ``[1]``, the labelled state as ``DiscreteEnvironment`` encodes it.
        step_count: ``[1]``, the steps so far.
    """

    flat_index: IntArray
    step_count: IntArray


@compilable
class TableRules(NamedTuple):
    """Rules that sample from a transition table. Terminal states are absorbing."""

    table: TransitionTable
    truth_table: BoolArray  # [predicates, labelled states]

    def legal_actions(self, state: GymState, agent: int, actions: IntArray) -> int:
        """Write all actions of the environment into ``actions``, and return their count."""
        for action in range(len(self.table.probabilities)):
            actions[action] = action
        return len(self.table.probabilities)

    def ongoing_action(self, state: GymState, agent: int) -> int:
        """Return ``NO_ACTION``, because each action lasts one step."""
        return NO_ACTION

    def step(self, state: GymState, actions: IntArray, rates: GymRates, key: int) -> int:
        """Apply ``actions[0]`` to ``state`` in place, and return 0, because no action can fail."""
        if actions[0] == NO_ACTION or self.truth_table[TERMINATED, state.flat_index[0]]:
            return 0
        probabilities = self.table.probabilities
        state_index = state.flat_index[0] % probabilities.shape[2]
        sample = uniform(key, 0)
        sampled_outcome, modal_outcome = 0, 0
        for outcome in range(probabilities.shape[1]):
            probability = probabilities[actions[0], outcome, state_index]
            if sample >= 0 and probability > 0:
                sampled_outcome = outcome
            if probability > probabilities[actions[0], modal_outcome, state_index]:
                modal_outcome = outcome
            sample -= probability
        selected_outcome = sampled_outcome if rates.stochasticity else modal_outcome
        state.flat_index[0] = self.table.successors[selected_outcome, state_index]
        state.step_count[0] += 1
        return 0

    def holds(
        self, state: GymState, agent: int, action: int, predicate: int, argument: int
    ) -> bool:
        """Return whether ``predicate`` is true in ``state``."""
        return bool(self.truth_table[predicate, state.flat_index[0]])


class EnvironmentRules:
    """Rules that step the environment itself, through the one episode of ``seed``.

    They cannot branch from an earlier state, so no search can use them.
    """

    def __init__(self, environment: DiscreteEnvironment, truth_table: BoolArray, seed: int) -> None:
        self._environment = environment
        self._truth_table = truth_table
        self._seed = seed

    def legal_actions(self, state: GymState, agent: int, actions: IntArray) -> int:
        """Write all actions of the environment into ``actions``, and return their count."""
        action_count = self._environment.actions.size
        actions[:action_count] = range(action_count)
        return action_count

    def ongoing_action(self, state: GymState, agent: int) -> int:
        """Return ``NO_ACTION``, because each action lasts one step."""
        return NO_ACTION

    def step(self, state: GymState, actions: IntArray, rates: GymRates, key: int) -> int:
        """Apply ``actions[0]`` to ``state`` in place, and return 0, because no action can fail.

        If ``rates.stochasticity`` is 0, nothing changes: the most probable outcome is unknown.

        Raises:
            RuntimeError: Another mission has used the environment since this one's last step.
        """
        environment = self._environment
        has_ended = environment.has_ended(int(state.flat_index[0]))
        if actions[0] == NO_ACTION or not rates.stochasticity or has_ended:
            return 0
        if (environment.episode_key, environment.step_count) != (self._seed, state.step_count[0]):
            if state.step_count[0]:
                raise RuntimeError("an environment with no table runs one mission at a time")
            environment.reset(self._seed)
        state.flat_index[0] = environment.step(int(actions[0]), key)
        state.step_count[0] += 1
        return 0

    def holds(
        self, state: GymState, agent: int, action: int, predicate: int, argument: int
    ) -> bool:
        """Return whether ``predicate`` is true in ``state``."""
        return bool(self._truth_table[predicate, state.flat_index[0]])
