"""An estimate with its confidence interval, and the verdict that it gives on a bound."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

HOLDS = "holds"
FAILS = "fails"
UNDECIDED = "undecided"

CONFIDENCE_RANGE = 0.5, 0.999999
"""The minimum and the maximum confidence level that a user may request."""

_VERDICT_ORDER = (FAILS, UNDECIDED, HOLDS)
_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


class Estimate(NamedTuple):
    """A point estimate and its confidence limits: three numbers, or three arrays of one shape."""

    mean: Any
    low: Any
    high: Any

    @property
    def margin(self) -> float:
        """The margin of error: the largest distance between a confidence limit and its mean."""
        return float(np.max([self.mean - self.low, self.high - self.mean], initial=0.0))

    def to_document(self, mean_key: str = "mean") -> dict[str, Any]:
        """Return JSON data with the keys ``mean_key``, ``low`` and ``high``."""
        return dict(zip((mean_key, "low", "high"), np.array(self).tolist(), strict=True))


def decide_verdict(probability: Estimate, comparison: str, bound: float) -> str:
    """Decide whether ``probability`` satisfies ``comparison`` (such as ``"<="``) with ``bound``.

    Returns:
        ``HOLDS`` if both confidence limits do, ``FAILS`` if neither does, else ``UNDECIDED``. The
        verdict is wrong only if the interval misses the true probability.
    """
    compare = _COMPARISONS[comparison]
    limits = probability.low, probability.high
    # One counterexample rejects a probability of exactly 0 or 1, however wide the interval is.
    if bound in (0, 1) and probability.mean != bound:
        limits = probability.mean, probability.mean
    return _VERDICT_ORDER[sum(bool(compare(limit, bound)) for limit in limits)]


def combine_verdicts(verdicts: Iterable[str]) -> str:
    """Return the verdict on a conjunction: the worst of ``verdicts``, or ``HOLDS`` for none."""
    return min(verdicts, key=_VERDICT_ORDER.index, default=HOLDS)
