"""Estimates from the trials in recorded runs, and the assumed values that they reject."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from adaptive_robot.statistics.betting import estimate_sequential_proportion
from adaptive_robot.statistics.estimate import FAILS, Estimate, decide_verdict


class ParameterEstimate(NamedTuple):
    """An estimate of a model parameter, with the size of its sample.

    Attributes:
        estimate: The estimate, or ``None`` if the sample is empty.
        sample_count: The size of the sample.
        unit: What ``sample_count`` counts, such as ``move``.
        is_proportion: Whether the estimate is the plain fraction of successes among the trials.
    """

    estimate: Estimate | None
    sample_count: int
    unit: str
    is_proportion: bool = False

    def rejects_value(self, assumed: float) -> bool:
        """Return whether the data reject ``assumed``. One success rejects a proportion of 0."""
        estimate = self.estimate
        if estimate is None:
            return False
        if self.is_proportion:
            return FAILS in (
                decide_verdict(estimate, "<=", assumed),
                decide_verdict(estimate, ">=", assumed),
            )
        return not estimate.low <= assumed <= estimate.high


@dataclass
class BernoulliCounter:
    """A running count of Bernoulli trials and their successes."""

    success_count: int = 0
    trial_count: int = 0

    def add_trials(self, success_count: int, trial_count: int) -> None:
        """Add ``trial_count`` trials, of which ``success_count`` succeeded."""
        self.success_count += success_count
        self.trial_count += trial_count

    def compute_estimate(self, alpha: float) -> Estimate | None:
        """Return the proportion at the significance level ``alpha``, or ``None`` with no trials.

        The interval is sequential, because the number of trials in a run depends on their outcomes.
        """
        if not self.trial_count:
            return None
        return estimate_sequential_proportion(self.success_count, self.trial_count, alpha)

    def estimate_parameter(self, unit: str, alpha: float) -> ParameterEstimate:
        """Return the estimate at ``alpha`` with its sample size. ``unit`` names one trial."""
        return ParameterEstimate(
            self.compute_estimate(alpha), self.trial_count, unit, is_proportion=True
        )
