"""Matches the rewards of an environment, of any numeric type, to those that labels name."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

_MAX_CACHED_REWARDS = 1000
# The relative error of a short computation, by the number of bytes of its floats.
_RELATIVE_TOLERANCES = {2: 0.0, 4: 1e-6}
_DOUBLE_TOLERANCE = 1e-12


class RewardMatcher:
    """Maps a reward to its 1-based index in ``rewards``, or to 0 if it is none of them."""

    def __init__(self, rewards: Sequence[float]) -> None:
        self.rewards = list(rewards)
        self._numbers: dict[tuple[type, Any], int] = {}

    @property
    def observed_rewards(self) -> list[float]:
        """The distinct rewards so far, in ascending order."""
        return sorted({float(reward) for _, reward in self._numbers})

    def get_number(self, reward: Any) -> int:
        """Return the number of ``reward``: a scalar, or an array with one element."""
        if not self.rewards:
            return 0
        if not isinstance(reward, int | float | np.generic):
            if (array := np.asarray(reward)).size != 1:
                raise ValueError(f"the reward {reward} is not a single number")
            reward = array.ravel()[0]
        key = type(reward), reward
        if (number := self._numbers.get(key)) is None:
            matches = [value for value in self.rewards if _is_same_reward(reward, value)]
            nearest = min(matches, key=lambda value: abs(value - float(reward)), default=None)
            number = 0 if nearest is None else 1 + self.rewards.index(nearest)
            if len(self._numbers) < _MAX_CACHED_REWARDS:
                self._numbers[key] = number
        return number


def _is_same_reward(reward: Any, label_value: float) -> bool:
    """Return whether ``reward`` differs from ``label_value`` only by rounding."""
    value = float(reward)
    if not isinstance(reward, float | np.floating):
        return value == label_value
    dtype = np.asarray(reward).dtype
    with np.errstate(over="ignore"):
        if value == float(dtype.type(label_value)) and math.isfinite(value):
            return True
        if value.is_integer():
            return False
        # A narrow float that was widened, as by float(reward), keeps its rounding error.
        narrow_values = (np.float16(value), np.float32(value))
    tolerance = _RELATIVE_TOLERANCES.get(dtype.itemsize, _DOUBLE_TOLERANCE)
    return math.isclose(value, label_value, rel_tol=tolerance) or any(
        float(narrow) == value and _is_rounded_from(narrow, label_value) for narrow in narrow_values
    )


def _is_rounded_from(narrow: np.floating[Any], label_value: float) -> bool:
    """Return whether ``narrow`` is a rounding of ``label_value``, and no short decimal like 0.5."""
    is_short = float(str(narrow)) == float(narrow)
    tolerance = _RELATIVE_TOLERANCES[narrow.itemsize]
    return not is_short and math.isclose(float(str(narrow)), label_value, rel_tol=tolerance)
