"""Quantiles of any number of durations, in constant memory."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

_MIN_MILLISECONDS = 1e-3
_MAX_MILLISECONDS = 1e7
_BIN_RATIO = 1.01
_BIN_COUNT = math.ceil(math.log(_MAX_MILLISECONDS / _MIN_MILLISECONDS, _BIN_RATIO)) + 1


class DurationHistogram:
    """A histogram of durations in milliseconds, with logarithmic bins that are 1% wide."""

    def __init__(self, counts: Mapping[str, int] | None = None) -> None:
        """Create an empty histogram, or restore one from its ``counts``."""
        self._counts = np.zeros(_BIN_COUNT, int)
        for bin_index, count in (counts or {}).items():
            self._counts[int(bin_index)] = count

    @property
    def counts(self) -> dict[str, int]:
        """The count of each non-empty bin, keyed by the bin index as a JSON key."""
        return {str(index): int(self._counts[index]) for index in np.flatnonzero(self._counts)}

    def add_durations(self, milliseconds: ArrayLike) -> None:
        """Add one duration or an array of them. Values out of range count in the outer bins."""
        ratios = np.clip(milliseconds, _MIN_MILLISECONDS, _MAX_MILLISECONDS) / _MIN_MILLISECONDS
        np.add.at(self._counts, np.rint(np.log(ratios) / math.log(_BIN_RATIO)).astype(int), 1)

    def compute_quantile(self, fraction: float) -> float:
        """Return the ``fraction`` quantile in milliseconds, or 0 if the histogram is empty."""
        cumulative = self._counts.cumsum()
        bin_index = int(np.searchsorted(cumulative, fraction * cumulative[-1]))
        return round(_MIN_MILLISECONDS * _BIN_RATIO**bin_index, 3) if cumulative[-1] else 0.0
