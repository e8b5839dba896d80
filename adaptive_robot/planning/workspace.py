"""Per-thread memory for simulations, padded to prevent false sharing between cores."""

from __future__ import annotations

import copy
import itertools
import math
from typing import Any, NamedTuple, TypeVar

import numpy as np

from adaptive_robot.core.domain import Domain
from adaptive_robot.core.rules import ObservationModel, Rules
from adaptive_robot.core.state import IntArray, State, copy_state

T = TypeVar("T")

_WORD_BYTES = 8
_PADDING_BYTES = 128  # Two cores that write within this distance slow each other down.
_PADDING_WORDS = _PADDING_BYTES // _WORD_BYTES


class Workspace(NamedTuple):
    """The memory in which one thread simulates. It is reused from one decision to the next.

    Attributes:
        rules: The domain's rules, with their scratch space.
        senses: The observation model, or ``None`` if the state is fully observable.
        state: The simulated ground truth.
        belief: The agent's belief. If the state is fully observable, it is ``state`` itself.
        belief_words: The buffer behind all arrays of ``belief``, for hashing.
        word_offsets: ``[arrays + 1]``, the start of each array in ``belief_words``, and the end.
    """

    rules: Rules
    senses: ObservationModel | None
    state: State
    belief: State
    belief_words: IntArray
    word_offsets: IntArray


def create_workspace(domain: Domain, template: State, *, shares_rules: bool) -> Workspace:
    """Return a workspace for states with the shapes of ``template``.

    Unless it ``shares_rules`` with ``domain``, it copies the rules and the observation model.
    """
    word_counts = (math.ceil(array.nbytes / _WORD_BYTES) for array in template)
    offsets = [0, *itertools.accumulate(word_counts)]
    words = np.zeros(offsets[-1] + 2 * _PADDING_WORDS, np.int64)[_PADDING_WORDS:-_PADDING_WORDS]
    belief = template._make(
        np.ndarray(array.shape, array.dtype, words, offset * _WORD_BYTES)
        for array, offset in zip(template, offsets, strict=False)
    )
    state = copy_for_thread(copy_state(template)) if domain.senses else belief
    rules, senses = domain.rules, domain.senses
    if not shares_rules:
        rules, senses = copy_for_thread(rules), copy_for_thread(senses)
    return Workspace(rules, senses, state, belief, words, np.array(offsets))


def copy_for_thread(value: T) -> T:
    """Return a copy of ``value`` that another thread may write to.

    Named tuples are copied recursively, and other objects shallowly. Read-only arrays are shared.
    """
    duplicate: Any
    if isinstance(value, np.ndarray):
        if not value.flags.writeable:
            return value
        buffer = np.empty(value.nbytes + 2 * _PADDING_BYTES, np.uint8)
        duplicate = np.ndarray(value.shape, value.dtype, buffer, _PADDING_BYTES)
        duplicate[...] = value
    elif isinstance(value, tuple) and hasattr(value, "_fields"):
        duplicate = type(value)(*map(copy_for_thread, value))
    else:
        duplicate = value if value is None or isinstance(value, (int, float)) else copy.copy(value)
    result: T = duplicate
    return result
