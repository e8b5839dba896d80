"""Confidence sequences for the mean of bounded values: intervals valid under optional stopping.

Scale the values to [0, 1], and take any offset ``c > 0``. If their mean is at most ``m``, the
product of ``(x + c) / (m + c)`` over the values ``x`` is an e-value, and so is a weighted average
of such products. By Ville's inequality, the probability that it *ever* exceeds ``1 / alpha`` is at
most ``alpha``, and each ``m`` for which it does is rejected. The same test on ``1 - x`` gives the
upper limit. This is testing by betting, with a mixture of constant bets.

If the mean drifts from value to value, the interval covers the average of the means.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from adaptive_robot.statistics.estimate import Estimate

# A small offset is a large bet, which suits few values or a low variance. Large offsets gain power
# only in large samples, so they get less prior weight.
_OFFSETS = 2.0 ** np.arange(-5, 10)
_PRIOR_WEIGHTS = np.minimum(1, np.sqrt(4 / _OFFSETS))
_PRIOR_WEIGHTS /= _PRIOR_WEIGHTS.sum()
_BISECTION_COUNT = 32


class BoundedMean:
    """A confidence sequence for the mean of values in ``[lower, upper]``, in constant memory.

    The values may be arrays of one shape, whose elements are estimated separately.

    Attributes:
        count: The number of values added so far.
    """

    def __init__(self, lower: ArrayLike = 0.0, upper: ArrayLike = 1.0) -> None:
        self._lower = np.asarray(lower, float)
        self._span = np.subtract(upper, lower)
        self.count = 0
        self._sum: NDArray[np.float64] = np.zeros(())
        self._log_numerators: NDArray[np.float64] = np.zeros(())  # [sides, *shape, offsets]

    def add_value(self, value: ArrayLike) -> None:
        """Add one ``value``, which must lie in ``[lower, upper]``."""
        value = np.asarray(value, float)
        scaled = (value - self._lower) / self._span
        assert 0 <= scaled.min(initial=0) <= scaled.max(initial=0) <= 1
        self.count += 1
        self._sum = self._sum + value
        self._log_numerators = self._log_numerators + _compute_log_numerators(scaled)

    def compute_estimate(self, alpha: float) -> Estimate:
        """Return the sample mean and its interval at the significance level ``alpha``.

        The probability that any interval of the sequence misses the true mean is at most ``alpha``.
        For arrays, that holds for each element separately.
        """
        low, high = _find_confidence_limits(self._log_numerators, self.count, alpha)
        lower, span = self._lower, self._span
        return Estimate(self._sum / self.count, lower + span * low, lower + span * high)


def estimate_sequential_proportion(
    successes: ArrayLike, trials: ArrayLike, alpha: float
) -> Estimate:
    """Return the interval that ``BoundedMean`` gives for Bernoulli trials, from their counts.

    Args:
        successes: The number of successes, or an array of such numbers.
        trials: The number of trials, which may depend on their outcomes.
        alpha: The significance level of each interval.
    """
    success_counts, trial_counts = np.asarray(successes, float), np.asarray(trials)
    failure_counts = trial_counts - success_counts
    per_success = _compute_log_numerators(np.ones_like(success_counts))
    per_failure = _compute_log_numerators(np.zeros_like(success_counts))
    log_numerators = success_counts[..., None] * per_success
    log_numerators += failure_counts[..., None] * per_failure
    low, high = _find_confidence_limits(log_numerators, trial_counts[..., None], alpha)
    return Estimate(success_counts / trial_counts, low, high)


def _compute_log_numerators(scaled: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return ``log(x + c)`` for ``x`` and ``1 - x``, with shape ``[sides, *shape, offsets]``."""
    logs: NDArray[np.float64] = np.log(np.array([scaled, 1 - scaled])[..., None] + _OFFSETS)
    return logs


def _find_confidence_limits(
    log_numerators: NDArray[np.float64], count: int | NDArray[np.int64], alpha: float
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Bisect for the largest rejected mean on each side. The e-value decreases with the mean."""
    rejected_mean = np.zeros(log_numerators.shape[:-1])
    threshold = 2 / alpha
    # Above this, one mixture component alone reaches the threshold, so clipping changes nothing.
    max_log = math.log(threshold / _PRIOR_WEIGHTS.min()) + 1
    for iteration in range(1, _BISECTION_COUNT + 1):
        mean = rejected_mean + 0.5**iteration
        log_e_values = log_numerators - count * np.log(mean[..., None] + _OFFSETS)
        e_value = (np.exp(log_e_values.clip(-max_log, max_log)) * _PRIOR_WEIGHTS).sum(axis=-1)
        rejected_mean = np.where(e_value >= threshold, mean, rejected_mean)
    return rejected_mean[0], 1 - rejected_mean[1]
