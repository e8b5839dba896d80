"""A mixed policy: a distribution over deterministic policies, sampled once for each episode."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from adaptive_robot.core.rng import Stream, derive_stream_key, uniform
from adaptive_robot.core.state import FloatArray

MAX_COMPONENTS = 16

ActionTable = NDArray[np.uint8]
"""``[stages, states]``, the actions of a deterministic policy. Several stack on a first axis."""


class MixedPolicy(NamedTuple):
    """A mixture of deterministic policies, which are its components.

    Attributes:
        weights: ``[components]``, probabilities that sum to 1.
        action_tables: ``[components, stages, states]``.
    """

    weights: FloatArray
    action_tables: ActionTable

    @classmethod
    def from_action_table(cls, action_table: ActionTable) -> MixedPolicy:
        """Return the deterministic policy whose only component is ``action_table``."""
        return cls(np.ones(1), action_table[None])


def select_components(weights: FloatArray, samples: FloatArray | float) -> NDArray[np.intp]:
    """Return the component index for each of the uniform ``samples`` in [0, 1), by ``weights``."""
    return np.asarray(np.searchsorted(weights.cumsum()[:-1], samples, side="right"))


def sample_component(weights: Sequence[float], seed: int) -> int:
    """Return the index of the component that the mission with ``seed`` draws from ``weights``."""
    return int(
        select_components(
            np.array(weights), uniform(derive_stream_key(seed, Stream.POLICY_MIXTURE), 0)
        )
    )
