"""Type aliases and helpers for states and rates."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

IntArray = NDArray[np.int64]
FloatArray = NDArray[np.float64]
BoolArray = NDArray[np.bool_]

State = Any
"""A ``NamedTuple`` of contiguous arrays, which a step changes in place."""

Rates = Any
"""A ``NamedTuple`` of probabilities. If all are zero, a step has its intended outcome."""

Document = dict[str, Any]
"""A JSON or YAML object."""


class NoRates(NamedTuple):
    """The rates of a deterministic domain."""


def copy_state(state: State) -> State:
    """Return a deep copy of ``state``."""
    return state._make([array.copy() for array in state])


def are_states_equal(first: State, second: State) -> bool:
    """Return whether two states of the same domain are bitwise equal."""
    return all(a.tobytes() == b.tobytes() for a, b in zip(first, second, strict=True))


def create_zero_rates(rates: Rates) -> Rates:
    """Return a copy of ``rates`` with every probability set to 0."""
    return rates._make([0.0] * len(rates))
