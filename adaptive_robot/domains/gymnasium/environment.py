"""Wraps a Gymnasium environment, so that its observations and actions are indices from 0."""

from __future__ import annotations

import math
import os
import random
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np

from adaptive_robot.domains.gymnasium.attributes import find_generators
from adaptive_robot.domains.gymnasium.factory import CreatedEnvironment, convert_environment_error
from adaptive_robot.domains.gymnasium.rewards import RewardMatcher
from adaptive_robot.domains.gymnasium.seeding import (
    get_generator_state,
    reseed_generator,
    seed_all_generators,
)
from adaptive_robot.domains.gymnasium.spaces import create_indexer
from adaptive_robot.errors import InputError, add_key_prefix

MAX_STATES = 1_000_000
MAX_ACTIONS = 255

_TRACE_STEPS = 200
_SHORT_EPISODE_STEPS = 100
_MAX_KEY = 2**63 - 1
_MAX_LEGACY_SEED = 2**32 - 1


class Transition(NamedTuple):
    """One step of a random walk, between two flat indices. ``step_count`` includes this step."""

    source: int
    action: int
    successor: int
    step_count: int


class DiscreteEnvironment:
    """An ``EpisodeSimulator`` for a Gymnasium environment.

    A transition label is ``2 * reward_number + is_terminated``, with the reward number from
    ``reward_matcher``. After those labels, there is one for a truncation with each reward number.

    Attributes:
        name: The environment's name, for messages.
        created: The environment itself.
        states: The indexer of its observations.
        actions: The indexer of its actions.
        reward_matcher: The rewards that labels distinguish.
        visited_indices: The flat indices that have occurred.
        ignores_seed: Whether episodes with equal seeds differ. ``check_seeding`` sets it.
        episode_key: The RNG key of the current episode.
        step_count: The number of steps in the current episode.
    """

    def __init__(self, name: str, created: CreatedEnvironment, rewards: Sequence[float]) -> None:
        """Index the spaces of ``created``, and raise ``InputError`` if one is unsupported."""
        self.name, self.created = name, created
        env = self._env = created.env
        with add_key_prefix("world", "env"):
            for space_name in ("observation_space", "action_space"):
                if getattr(env, space_name, None) is None:
                    raise InputError(f"{name} has no {space_name}")
            self.states = create_indexer(env.observation_space, f"the states of {name}", MAX_STATES)
            self.actions = create_indexer(env.action_space, f"the actions of {name}", MAX_ACTIONS)
        self.reward_matcher = RewardMatcher(rewards)
        self.visited_indices: set[int] = set()
        self.ignores_seed = False
        self.episode_key = -1
        self.step_count = 0
        self._seed_mask = _MAX_KEY
        self._seeds_all_generators = False
        self._process_id = os.getpid()
        self._reward_count = 1 + len(rewards)

    @property
    def untruncated_label_count(self) -> int:
        """The number of transition labels without truncation, which are all that a table has."""
        return 2 * self._reward_count

    @property
    def label_count(self) -> int:
        """The number of transition labels."""
        return 3 * self._reward_count

    @property
    def grid_shape(self) -> tuple[int, int] | None:
        """The numbers of rows and columns, if the states are the cells of a grid."""
        env = self._env.unwrapped
        shape: Any = getattr(env, "shape", getattr(getattr(env, "desc", None), "shape", ()))
        is_grid = isinstance(shape, tuple) and len(shape) == 2
        return shape if is_grid and math.prod(shape) == self.states.size else None

    def get_flat_index(
        self, observation: Any, reward: Any, terminated: Any, truncated: Any = False
    ) -> int:
        """Return the labelled state for the results of a step. Termination takes precedence."""
        reward_number = self.reward_matcher.get_number(reward)
        if truncated and not terminated:
            label = self.untruncated_label_count + reward_number
        else:
            label = 2 * reward_number + bool(terminated)
        return label * self.states.size + self.states.get_index(observation)

    def is_truncated(self, flat_index: int) -> bool:
        """Return whether the episode was truncated, and not terminated, at ``flat_index``."""
        return flat_index // self.states.size >= self.untruncated_label_count

    def has_ended(self, flat_index: int) -> bool:
        """Return whether the episode was terminated or truncated at ``flat_index``."""
        return flat_index // self.states.size % 2 == 1 or self.is_truncated(flat_index)

    def reset(self, key: int) -> int:
        """Start an episode with the seed ``key``, and return the initial flat index."""
        if self._process_id != os.getpid():
            # Forked workers would otherwise all draw the same numbers, in correlated episodes.
            self._process_id = os.getpid()
            np.random.seed()
            self._reseed_own_generators()
        self.episode_key = key
        self.step_count = 0
        try:
            with seed_all_generators(key) if self._seeds_all_generators else nullcontext():
                flat_index = self.states.get_index(self._env.reset(seed=key & self._seed_mask)[0])
        except Exception as error:
            if key & self._seed_mask > _MAX_LEGACY_SEED:  # np.random.seed accepts only 32 bits.
                self._seed_mask = _MAX_LEGACY_SEED
                return self.reset(key)
            raise convert_environment_error(self.name, "failed to reset", error) from None
        self.visited_indices.add(flat_index)
        return flat_index

    def step(self, action: int, key: int) -> int:
        """Take ``action``, and return the successor's flat index.

        ``key`` is ignored, because the environment has its own generator, which ``reset`` seeds.
        """
        self.step_count += 1
        try:
            observation, reward, terminated, truncated, _ = self._env.step(
                self.actions.get_value(action)
            )
            flat_index = self.get_flat_index(observation, reward, terminated, truncated)
        except Exception as error:
            raise convert_environment_error(self.name, "failed in a step", error) from None
        self.visited_indices.add(flat_index)
        return flat_index

    def walk_randomly(
        self,
        step_count: int,
        max_episode_steps: int = _SHORT_EPISODE_STEPS,
        list_actions: Callable[[int], Sequence[int]] | None = None,
    ) -> Iterator[Transition]:
        """Take ``step_count`` random steps, with the same seeds in every call.

        ``list_actions`` can restrict the actions by state index. A step that fails only ends its
        episode, because it may lie beyond the scenario's ``steps``.
        """
        generator, all_actions = random.Random(max_episode_steps), range(self.actions.size)
        source = None
        for _ in range(step_count):
            if source is None or self.has_ended(source) or self.step_count == max_episode_steps:
                source = self.reset(generator.randrange(_MAX_KEY))
            actions = list_actions(source % self.states.size) if list_actions else all_actions
            action = generator.choice(actions)
            try:
                successor = self.step(action, 0)
            except InputError:
                source = None
                continue
            yield Transition(source, action, successor, self.step_count)
            source = successor

    def record_trace(self) -> list[Transition]:
        """Return a short random walk, which is the same for equal environments that are seeded."""
        return list(self.walk_randomly(_TRACE_STEPS))

    def check_seeding(self) -> None:
        """Set ``ignores_seed``, unless episodes repeat once ``reset`` seeds all generators."""
        with seed_all_generators(0) as used_seeds:
            self.reset(0)
        for self._seeds_all_generators in (True,) if used_seeds else (False, True):
            if self._record_trace_and_generators() == self._record_trace_and_generators():
                return
        self._seeds_all_generators, self.ignores_seed = False, True
        if threading.current_thread() is not threading.main_thread():
            self._reseed_own_generators()  # Every worker thread constructs it with the same seed.

    def _record_trace_and_generators(self) -> tuple[list[Transition], list[str]]:
        """The states of the generators reveal a draw even if it seldom affects the trace."""
        trace, generators = self.record_trace(), [random, np.random, *find_generators(self.created)]
        return trace, list(map(get_generator_state, generators))

    def _reseed_own_generators(self) -> None:
        for generator in find_generators(self.created) if self.ignores_seed else ():
            reseed_generator(generator)
