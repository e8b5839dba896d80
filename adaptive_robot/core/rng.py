"""Counter-based random numbers, which are computed from a key and not drawn in sequence.

A key is derived from a seed through labels, such as episode, step and entity. The draws of one
entity are therefore independent of the others' history, two planners on one seed see common random
numbers, and there is no generator state to save.
"""

from __future__ import annotations

from enum import IntEnum

from adaptive_robot.compilation import compilable
from adaptive_robot.compilation.primitives import WORD_BITS, folded_multiply, wrapping_multiply

_TO_UNIT_INTERVAL = 2.0**-53
_SPARE_BITS = WORD_BITS - 53
_SEED_MASK = 2**32 - 1


class Stream(IntEnum):
    """The independent streams of a mission's seed. The planner cannot predict the world's draws."""

    INSTANCE = 0
    WORLD = 1
    EVENTS = 2
    PLANNER = 3
    EPISODES = 4
    POLICY_MIXTURE = 5
    SYNTHESIS = 6
    MISSIONS = 7


@compilable
def derive(key: int, label: int) -> int:
    """Return a new 63-bit key from ``key`` and ``label``, mixed as in SplitMix64."""
    bits = key ^ wrapping_multiply(label + 1, 0x1E3779B97F4A7C15)
    bits = wrapping_multiply(bits ^ (bits >> 30), 0x3F58476D1CE4E5B9)
    bits = wrapping_multiply(bits ^ (bits >> 27), 0x14D049BB133111EB)
    return bits ^ (bits >> 31)


@compilable
def derive_fast(key: int, label: int) -> int:
    """Return a new key, mixed as in wyrand: twice as fast, but ``key`` must be random already."""
    bits = key ^ wrapping_multiply(label + 1, 0x20761D6478BD642F)
    return folded_multiply(bits, bits ^ 0x67037ED1A0B428DB)


@compilable
def to_unit_interval(bits: int) -> float:
    """Return a number in [0, 1) from the high bits of a key that is not used otherwise."""
    return (bits >> _SPARE_BITS) * _TO_UNIT_INTERVAL


@compilable
def uniform(key: int, label: int) -> float:
    """Return a uniform random number in [0, 1) that depends only on ``key`` and ``label``."""
    return to_unit_interval(derive(key, label))


@compilable
def to_random_index(key: int, count: int) -> int:
    """Return an integer in [0, count) from the high bits of a key that is not used otherwise."""
    return (key >> 31) * count >> 32


def derive_stream_key(seed: int, stream: Stream, step: int = 0) -> int:
    """Return the key of ``stream`` at ``step``, for a mission's ``seed``."""
    return derive(derive(derive(0, seed), stream), step)


def derive_short_seed(seed: int, stream: Stream, index: int) -> int:
    """Return the ``index``-th 32-bit child seed. Consecutive seeds would overlap between runs."""
    return derive_stream_key(seed, stream, index) & _SEED_MASK
