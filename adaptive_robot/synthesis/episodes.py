"""Runs episodes of a policy on a domain's simulator, and logs every step."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from adaptive_robot.compilation import compilable, compile_kernel
from adaptive_robot.core.finite_domain import EpisodeSimulator
from adaptive_robot.core.rng import derive
from adaptive_robot.core.state import BoolArray, FloatArray, IntArray
from adaptive_robot.synthesis.policy import ActionTable, MixedPolicy, select_components
from adaptive_robot.synthesis.task import PolicyTask
from adaptive_robot.synthesis.unrolled_automaton import LENGTH_INDEX, ROOT_STAGE, UnrolledAutomaton

_EPISODES_PER_CALL = 2000  # Compiled code cannot be interrupted, so it must return regularly.


class EpisodeSeeds(NamedTuple):
    """The random inputs that determine a batch of episodes.

    Attributes:
        mixture_samples: ``[episodes]``, uniform in [0, 1). Each selects a policy component.
        keys: ``[episodes]``, the RNG keys of the simulator.
    """

    mixture_samples: FloatArray
    keys: IntArray

    @classmethod
    def from_generator(cls, generator: np.random.Generator, episode_count: int) -> EpisodeSeeds:
        """Draw the seeds of ``episode_count`` independent episodes from ``generator``."""
        return cls(generator.random(episode_count), generator.integers(2**63, size=episode_count))

    def select_episodes(self, episode_indices: IntArray) -> EpisodeSeeds:
        """Return the seeds of the episodes at ``episode_indices``."""
        return EpisodeSeeds(self.mixture_samples[episode_indices], self.keys[episode_indices])


class StepLog(NamedTuple):
    """The steps of consecutive episodes. Each array has shape ``[steps]``.

    Attributes:
        entry_indices: The entry of the action table that was read: ``stage * state_count + state``.
        actions: The action that was taken.
        successors: The flat index of the resulting state.
    """

    entry_indices: NDArray[np.int32]
    actions: NDArray[np.uint8]
    successors: NDArray[np.int32]


class EpisodeBatch(NamedTuple):
    """The results of complete episodes.

    Attributes:
        initial_indices: ``[episodes]``, the flat index of each initial state.
        measures: ``[episodes, measures]``.
        log: All their steps.
    """

    initial_indices: IntArray
    measures: FloatArray
    log: StepLog

    @property
    def lengths(self) -> IntArray:
        """``[episodes]``, the number of steps in each episode."""
        return self.measures[:, LENGTH_INDEX].astype(np.int64)


def count_visits(batch: EpisodeBatch, state_count: int) -> IntArray:
    """Return ``[state_count]``: the number of visits to each MDP state in ``batch``."""
    flat_indices: IntArray = np.append(batch.initial_indices, batch.log.successors)
    return np.bincount(flat_indices % state_count, minlength=state_count)


@compilable
def _simulate_episodes(
    simulator: EpisodeSimulator,
    unrolled: UnrolledAutomaton,
    action_tables: ActionTable,
    components: IntArray,
    keys: IntArray,
    is_untried: BoolArray,
    batch: EpisodeBatch,
    episode_range: tuple[int, int],
    log_size: int,
) -> tuple[int, int]:
    """Write the episodes of ``episode_range`` into ``batch``, until its log is full.

    Returns:
        The number of complete episodes in ``batch``, and the new ``log_size``.
    """
    state_count, end_stage = unrolled.letters.shape[1], len(unrolled.step_indices)
    measures, log = batch.measures, batch.log
    for episode in range(episode_range[0], episode_range[1]):
        stage, flat_index = ROOT_STAGE, simulator.reset(derive(keys[episode], 0))
        batch.initial_indices[episode] = flat_index
        while True:
            label, state = flat_index // state_count, flat_index % state_count
            letter = unrolled.letters[label, state]
            for measure in range(measures.shape[1]):
                measures[episode, measure] += unrolled.increments[stage, letter, measure]
            stage = unrolled.next_stages[stage, letter]
            if stage == end_stage:
                break
            if log_size == len(log.successors):
                return episode, log_size
            action = int(action_tables[components[episode], stage, state])
            if len(is_untried):
                action = _prefer_untried_action(is_untried[state], action)
            step_key = derive(keys[episode], int(unrolled.step_indices[stage]) + 1)
            flat_index = simulator.step(action, step_key)
            log.entry_indices[log_size] = stage * state_count + state
            log.actions[log_size] = action
            log.successors[log_size] = flat_index
            log_size += 1
    return episode_range[1], log_size


@compilable
def _prefer_untried_action(is_untried: BoolArray, policy_action: int) -> int:
    """Return ``policy_action`` unless only other actions are untried, and mark the result tried."""
    action = policy_action
    for candidate in range(len(is_untried)):
        if is_untried[candidate] and not is_untried[action]:
            action = candidate
    is_untried[action] = False
    return action


class EpisodeRunner:
    """Runs episodes of a task, with at most ``step_budget`` simulator steps in total.

    Attributes:
        remaining_steps: The unused part of the budget.
    """

    def __init__(self, task: PolicyTask, step_budget: int) -> None:
        self.remaining_steps = step_budget
        self._task = task
        self._simulator = task.domain.create_simulator(task.rates)

    def run_episodes(
        self, policy: MixedPolicy, seeds: EpisodeSeeds, is_untried: BoolArray | None = None
    ) -> EpisodeBatch:
        """Run ``policy`` once for each of ``seeds``, and return the episodes that were completed.

        Args:
            policy: The policy to follow.
            seeds: The random inputs. The result has fewer episodes if the budget runs out.
            is_untried: ``[states, actions]``, updated in place. An untried action takes precedence
                over the policy's action.
        """
        unrolled, episode_count = self._task.unrolled, len(seeds.keys)
        capacity = min(episode_count * self._task.steps, self.remaining_steps)
        log = StepLog(
            entry_indices=np.empty(capacity, np.int32),
            actions=np.empty(capacity, np.uint8),
            successors=np.empty(capacity, np.int32),
        )
        measures = np.zeros((episode_count, unrolled.increments.shape[2]))
        batch = EpisodeBatch(np.zeros(episode_count, np.int64), measures, log)
        if is_untried is None:
            is_untried = np.zeros((0, 0), np.bool_)
        components = select_components(policy.weights, seeds.mixture_samples)
        inputs = self._simulator, unrolled, policy.action_tables, components, seeds.keys, is_untried
        kernel = compile_kernel(_simulate_episodes, *inputs, batch)
        completed_count = log_size = 0
        for stop in [*range(_EPISODES_PER_CALL, episode_count, _EPISODES_PER_CALL), episode_count]:
            completed_count, log_size = kernel(*inputs, batch, (completed_count, stop), log_size)
            if completed_count < stop:
                break
        self.remaining_steps -= log_size
        step_count = int(measures[:completed_count, LENGTH_INDEX].sum())
        return EpisodeBatch(
            batch.initial_indices[:completed_count],
            measures[:completed_count],
            StepLog._make(column[:step_count] for column in log),
        )


class ReplayableSample:
    """Evaluates successive policies with common random numbers.

    It reruns only the episodes in which a new policy takes a different action. That requires a
    simulator whose episodes are determined by their RNG keys.

    Attributes:
        measures: ``[episodes, measures]`` under the latest policy.
    """

    def __init__(self, runner: EpisodeRunner, policy: MixedPolicy, seeds: EpisodeSeeds) -> None:
        self._runner, self._seeds = runner, seeds
        batch = runner.run_episodes(policy, seeds)
        self.measures = batch.measures
        self._step_columns = _get_step_columns(batch, np.arange(len(batch.initial_indices)))

    def switch_policy(self, policy: MixedPolicy) -> bool:
        """Update ``measures`` for ``policy``, and return whether the step budget was sufficient."""
        episode_indices, entry_indices, actions = self._step_columns
        table_offsets = (
            select_components(policy.weights, self._seeds.mixture_samples)
            * policy.action_tables[0].size
        )
        new_actions = policy.action_tables.ravel().take(
            table_offsets.take(episode_indices) + entry_indices
        )
        differing = episode_indices[new_actions != actions]
        is_changed = np.bincount(differing, minlength=len(self.measures)) > 0
        if not len(changed_indices := np.flatnonzero(is_changed)):
            return True
        batch = self._runner.run_episodes(policy, self._seeds.select_episodes(changed_indices))
        if len(batch.initial_indices) < len(changed_indices):
            return False
        self.measures[changed_indices] = batch.measures
        is_retained = ~is_changed.take(episode_indices)
        columns = zip(self._step_columns, _get_step_columns(batch, changed_indices), strict=True)
        self._step_columns = [np.append(old[is_retained], new) for old, new in columns]
        return True


def _get_step_columns(batch: EpisodeBatch, episode_indices: IntArray) -> list[NDArray[Any]]:
    """Return the episode index, the action table entry and the action of each step."""
    return [episode_indices.repeat(batch.lengths), batch.log.entry_indices, batch.log.actions]
