"""Controls the random generators that an environment uses besides the seed of ``reset``."""

from __future__ import annotations

import os
import random
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
from numpy.random import bit_generator

GENERATOR_TYPES = (np.random.Generator, np.random.RandomState, random.Random)

PROCESS_LOCK = threading.RLock()
"""Guards the global generators, the imported modules and Gymnasium's registry."""
os.register_at_fork(
    before=PROCESS_LOCK.acquire,
    after_in_parent=PROCESS_LOCK.release,
    after_in_child=PROCESS_LOCK._at_fork_reinit,  # type: ignore[attr-defined]
)

_SEED_STRIDE = 2**64


@contextmanager
def seed_all_generators(seed: int) -> Iterator[list[int]]:
    """Seed the global generators, and each one that this thread creates without a seed.

    The first new generator gets ``seed`` itself. The global generators are restored on exit.
    ``os.urandom`` and ``secrets`` are not affected, because their callers need real entropy.

    Yields:
        The seeds that new generators have received so far.
    """
    used_seeds: list[int] = []
    thread_id = threading.get_ident()
    with PROCESS_LOCK, ExitStack() as stack:
        draw_entropy, seed_generator = vars(bit_generator)["randbits"], random.Random.seed
        global_generator = random.seed.__self__  # type: ignore[attr-defined]

        def draw_bits(bit_count: int) -> Any:
            if threading.get_ident() != thread_id:
                return draw_entropy(bit_count)
            used_seeds.append(seed + _SEED_STRIDE * len(used_seeds))
            return used_seeds[-1]

        def seed_by_default(generator: random.Random, a: Any = None, version: int = 2) -> None:
            seed_generator(generator, draw_bits(128) if a is None else a, version)

        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state(legacy=False))
        random.seed(f"global {seed}")
        np.random.seed(divmod(seed, 2**32))
        for owner, name, replacement in (
            (bit_generator, "randbits", draw_bits),
            (random.Random, "seed", seed_by_default),
            (random, "seed", seed_by_default.__get__(global_generator)),
        ):
            stack.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, replacement)
        yield used_seeds


def get_generator_state(generator: Any) -> str:
    """Return the state of ``generator``, which may also be the module ``random`` or NumPy's."""
    if isinstance(generator, random.SystemRandom):
        return ""
    if isinstance(generator, np.random.Generator):
        return repr(generator.bit_generator.state)
    if hasattr(generator, "getstate"):
        return repr(generator.getstate())
    return repr(generator.get_state(legacy=False))


def reseed_generator(generator: Any) -> None:
    """Seed ``generator``, of one of ``GENERATOR_TYPES``, with fresh entropy."""
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = type(generator.bit_generator)().state
    else:
        generator.seed()
