"""Estimates a grid's slip rate from recorded runs."""

from __future__ import annotations

from collections.abc import Iterable

from adaptive_robot.core.domain import Domain
from adaptive_robot.core.state import Document
from adaptive_robot.domains.rate_estimation import RateEstimator, RecordedStep
from adaptive_robot.robot.profile import Profile
from adaptive_robot.statistics.observations import BernoulliCounter, ParameterEstimate


class _GridRateEstimator(RateEstimator):
    """Counts each move as one Bernoulli trial of the slip rate."""

    def __init__(self) -> None:
        super().__init__(("slip",))
        self._slip_counter = BernoulliCounter()

    def add_run(
        self, scenario: Document, domain: Domain, profile: Profile, steps: Iterable[RecordedStep]
    ) -> None:
        for step in self._track_steps(steps):
            if step.action and self._register_draw("slip", scenario["seed"], step):
                self._slip_counter.add_trials(step.failed, 1)

    def estimate_assumptions(self, alpha: float) -> dict[str, ParameterEstimate]:
        return {"slip": self._slip_counter.estimate_parameter("move", alpha)}


def create_rate_estimator(world: Document) -> RateEstimator:
    """Return an estimator for runs whose scenario has this ``world``."""
    return _GridRateEstimator()
