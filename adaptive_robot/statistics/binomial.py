"""The exact binomial confidence interval. It is a separate module because SciPy imports slowly."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaincinv

from adaptive_robot.statistics.estimate import Estimate


def estimate_binomial_proportion(successes: ArrayLike, trials: int, alpha: float) -> Estimate:
    """Return the Clopper-Pearson interval. Unlike that of ``scipy.stats``, it is vectorized.

    Args:
        successes: The number of successes, or an array of such numbers.
        trials: The number of trials, which must have been fixed before sampling.
        alpha: The two-sided significance level of each interval.
    """
    counts = np.asarray(successes, float)
    low = np.where(counts == 0, 0.0, betaincinv(counts, trials - counts + 1, alpha / 2))
    high = np.where(counts == trials, 1.0, betaincinv(counts + 1, trials - counts, 1 - alpha / 2))
    return Estimate(counts / trials, low, high)
