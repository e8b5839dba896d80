"""Low-level operations that need different implementations in Python and in Numba.

These are the Python implementations. ``numba_backend`` has compiled ones with the same results.
"""

from __future__ import annotations

import math
import time
from typing import Any

from adaptive_robot.compilation.decorators import compilable

WORD_BITS = 63
WORD_MASK = (1 << WORD_BITS) - 1


def wrapping_multiply(left: int, right: int) -> int:
    """Return the low 63 bits of ``left * right``."""
    return int(left) * int(right) & WORD_MASK


def folded_multiply(left: int, right: int) -> int:
    """Return the XOR of the 64-bit halves of ``left * right``, truncated to 63 bits.

    Both factors must be non-negative.
    """
    product = int(left) * int(right)
    return (product ^ product >> 64) & WORD_MASK


def count_trailing_zeros(word: int) -> int:
    """Return the index of the lowest set bit of ``word``, which must be positive."""
    return (word & -word).bit_length() - 1


def count_set_bits(word: int) -> int:
    """Return the number of set bits in ``word``, which must be non-negative."""
    return word.bit_count()


def get_monotonic_time() -> float:
    """Return the time on the monotonic clock, in seconds."""
    return time.clock_gettime(time.CLOCK_MONOTONIC)


@compilable
def is_deadline_reached(deadline: float) -> bool:
    """Return whether the monotonic clock has reached ``deadline``. Infinity skips reading it."""
    return deadline < math.inf and get_monotonic_time() >= deadline


def copy_arrays(source: Any, target: Any) -> None:
    """Copy ``source`` into ``target``: two arrays, or two tuples of arrays, of equal shapes."""
    pairs = zip(source, target, strict=True) if isinstance(source, tuple) else [(source, target)]
    for source_array, target_array in pairs:
        target_array[...] = source_array
