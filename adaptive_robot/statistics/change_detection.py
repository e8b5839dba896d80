"""Detects changes in the rates that a model assumes, and re-estimates a rate that is rejected.

Both use one e-value. If independent trials give ``k`` successes with mean ``m``, the product of
``r ** k / exp((r - 1) * m)`` over the steps is an e-value for any rate ratio ``r``. By Ville's
inequality, the probability that it *ever* exceeds ``1 / alpha`` is at most ``alpha``.

A rate may change at any step, so each step gets a prior weight, and the weights sum to 1. The new
estimate uses only the trials after the alarm, which avoids selection bias.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from adaptive_robot.core.capabilities import Trials
from adaptive_robot.core.state import Document
from adaptive_robot.fileio.serialization import from_document, json_keys, to_document

# The alternative hypotheses, as ratios of the true rate to the assumed one.
_INCREASE_RATIOS = (1.3, 1.7, 2.5, 5.0, 20.0)
_RATIOS = (*_INCREASE_RATIOS, *(1 / ratio for ratio in _INCREASE_RATIOS))
_RATIO_COEFFICIENTS = [(math.log(ratio), ratio - 1) for ratio in _RATIOS]
# The exponential tilts of the Chernoff bounds that give a rate's interval.
_TILTS = [2 * 0.5**exponent for exponent in range(8)]
# A single burst of successes, such as an injected event, must not reject a rate.
_MAX_LOG_FACTOR = math.log(10)
_PRIOR_SCALE_STEPS = 50  # About a third of the prior weight lies on this many first steps.
_PSEUDO_SUCCESSES = 3  # The strength of the prior mean in a new estimate.
# Each new estimate triggers replanning, so the updates are spaced geometrically.
_MIN_UPDATE_INTERVAL_STEPS = 20
_UPDATE_GROWTH_FACTOR = 1.15
_ABSOLUTE_TOLERANCE = 0.01


@json_keys(value="value", low="low", high="high", refutations="refutations")
@dataclass(frozen=True)
class RateEstimate:
    """The current estimate of a rate.

    Attributes:
        value: The point estimate.
        low: The lower confidence limit.
        high: The upper confidence limit.
        refutations: The number of times that the rate has been rejected.
    """

    value: float
    low: float
    high: float
    refutations: int = 0

    @property
    def has_converged(self) -> bool:
        """Whether the interval is no wider than ``value``, or than one percentage point."""
        return self.high - self.low <= max(self.value, _ABSOLUTE_TOLERANCE)


@json_keys(
    prior_mean="guess",
    step_count="steps",
    next_update_step="next_estimate",
    success_count="hits",
    trial_count="chances",
    min_background="least_others",
    max_background="most_others",
    e_values="wealth",
)
@dataclass
class _Evidence:
    """The sufficient statistics of one rate since its last rejection.

    The background is the expected number of successes that the other rates account for.
    ``e_values`` has one weighted term for each of ``_RATIOS``.
    """

    prior_mean: float
    step_count: int = 0
    next_update_step: int = _MIN_UPDATE_INTERVAL_STEPS
    success_count: int = 0
    trial_count: int = 0
    min_background: float = 0.0
    max_background: float = 0.0
    e_values: list[float] = field(default_factory=lambda: [0.0] * len(_RATIOS))


class ChangeDetector:
    """A sequential test of each assumed rate.

    While the true rates are constant, the probability of any false alarm, or of any interval that
    misses its rate, is at most ``alpha`` in total.

    Attributes:
        estimates: The estimate by rate name. That of a rate that was never rejected is a point.
    """

    def __init__(self, assumed_rates: Mapping[str, float], alpha: float) -> None:
        self.estimates = {
            name: RateEstimate(rate, rate, rate) for name, rate in assumed_rates.items()
        }
        self._evidence = {name: _Evidence(rate) for name, rate in assumed_rates.items()}
        # Bonferroni correction: each rate has one test and one interval.
        self._alpha = alpha / (2 * max(len(assumed_rates), 1))

    def to_document(self) -> Document:
        """Return the estimate and the evidence of each rate, as JSON data."""
        return {
            name: to_document(estimate) | to_document(self._evidence[name])
            for name, estimate in self.estimates.items()
        }

    def load_document(self, document: Document) -> None:
        """Restore the rates that ``document``, a result of ``to_document``, contains."""
        for name in self.estimates.keys() & document.keys():
            self.estimates[name] = from_document(RateEstimate, document[name])
            self._evidence[name] = from_document(_Evidence, document[name])

    def add_trials(self, trials_by_rate: Mapping[str, Trials]) -> None:
        """Update the tests with the trials of one step, keyed by the rate that they test."""
        estimates = self.estimates  # Updates replace the dictionary, so this is a snapshot.
        for name, trials in trials_by_rate.items():
            if not (trial_count := trials.chances[name]):
                continue
            other_rates = [
                (estimates[other], count)
                for other, count in trials.chances.items()
                if other != name
            ]
            min_background = sum(other.low * count for other, count in other_rates)
            max_background = sum(other.high * count for other, count in other_rates)
            evidence, estimate = self._evidence[name], estimates[name]
            evidence.step_count += 1
            evidence.success_count += trials.hits
            evidence.trial_count += trial_count
            evidence.min_background += min_background
            evidence.max_background += max_background
            min_mean = min_background + estimate.low * trial_count
            max_mean = max_background + estimate.high * trial_count
            evidence.e_values = _compute_e_values(evidence, trials.hits, min_mean, max_mean)
            is_impossible = trial_count == 1 and trials.hits > 0 and max_mean == 0
            if is_impossible or sum(evidence.e_values) * self._alpha >= 1:
                self._reject_rate(name)
            elif estimate.refutations and evidence.step_count >= evidence.next_update_step:
                self._refine_estimate(name)

    def _reject_rate(self, name: str) -> None:
        """Reset the interval to [0, 1], with a prior mean from the best-supported alternative."""
        evidence, previous = self._evidence[name], self.estimates[name]
        ratio = _RATIOS[evidence.e_values.index(max(evidence.e_values))]
        frequency = max(evidence.success_count - evidence.max_background, 0) / evidence.trial_count
        candidates = ratio * previous.value, frequency
        prior_mean = min(max(candidates) if ratio > 1 else min(candidates), 1.0)
        estimate = RateEstimate(prior_mean, 0.0, 1.0, previous.refutations + 1)
        self.estimates = self.estimates | {name: estimate}
        self._evidence[name] = _Evidence(prior_mean)

    def _refine_estimate(self, name: str) -> None:
        """Narrow the interval. It never widens, so a certificate for it remains valid."""
        evidence, previous = self._evidence[name], self.estimates[name]
        evidence.next_update_step = (
            int(evidence.step_count * _UPDATE_GROWTH_FACTOR) + _MIN_UPDATE_INTERVAL_STEPS
        )
        successes, trials = evidence.success_count, evidence.trial_count
        log_threshold = math.log(2 * len(_TILTS) / self._alpha)
        min_mean = max((tilt * successes - log_threshold) / math.expm1(tilt) for tilt in _TILTS)
        max_mean = min((tilt * successes + log_threshold) / -math.expm1(-tilt) for tilt in _TILTS)
        low = max(previous.low, (min_mean - evidence.max_background) / trials)
        high = min(previous.high, (max_mean - evidence.min_background) / trials)
        if low > high:
            self._reject_rate(name)
            return
        net_successes = successes - (evidence.min_background + evidence.max_background) / 2
        pseudo_trials = _PSEUDO_SUCCESSES / max(evidence.prior_mean, _ABSOLUTE_TOLERANCE)
        mean = (net_successes + pseudo_trials * evidence.prior_mean) / (trials + pseudo_trials)
        estimate = RateEstimate(min(max(mean, low), high), low, high, previous.refutations)
        self.estimates = self.estimates | {name: estimate}


def select_rejected_rates(estimates: Mapping[str, RateEstimate]) -> dict[str, RateEstimate]:
    """Return the ``estimates`` of those rates whose assumed value has been rejected."""
    return {name: estimate for name, estimate in estimates.items() if estimate.refutations}


def _compute_e_values(
    evidence: _Evidence, successes: int, min_mean: float, max_mean: float
) -> list[float]:
    """Return the e-values after a step, whose expected successes lie between the two means.

    An increase is tested against ``max_mean``, and a decrease against ``min_mean``.
    """
    step = evidence.step_count
    prior_weight = (_compute_prior_tail(step - 1) - _compute_prior_tail(step)) / len(_RATIOS)
    e_values = []
    for e_value, (log_ratio, change) in zip(evidence.e_values, _RATIO_COEFFICIENTS, strict=True):
        log_factor = successes * log_ratio - change * (max_mean if change > 0 else min_mean)
        e_values.append((e_value + prior_weight) * math.exp(min(log_factor, _MAX_LOG_FACTOR)))
    return e_values


def _compute_prior_tail(step_count: int) -> float:
    """Return the prior probability that the change comes after ``step_count`` steps."""
    return 1 / math.sqrt(1 + step_count / _PRIOR_SCALE_STEPS)
