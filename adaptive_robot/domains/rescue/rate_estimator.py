"""Estimates the rates and the travel factor of a rescue from recorded runs."""

from __future__ import annotations

from collections.abc import Iterable

from adaptive_robot.core.domain import Domain, find_action
from adaptive_robot.core.rules import NO_ACTION
from adaptive_robot.core.state import Document
from adaptive_robot.domains.graph.travel_time import (
    MoveTimer,
    TimedMove,
    estimate_mean_move_seconds,
    estimate_travel_factor,
)
from adaptive_robot.domains.rate_estimation import RateEstimator, RecordedStep
from adaptive_robot.domains.rescue.domain import RescueDomain
from adaptive_robot.domains.rescue.trials import (
    TrialAccumulator,
    count_action_trials,
    count_fire_trials,
)
from adaptive_robot.robot.profile import Profile
from adaptive_robot.statistics.observations import ParameterEstimate


class _RescueRateEstimator(RateEstimator):
    def __init__(self, *, has_doors: bool) -> None:
        action_rates = ("failure", "collision") if has_doors else ("failure",)
        super().__init__((*action_rates, "ignite", "spread", "cease", "travel_factor"))
        self._trials = TrialAccumulator()
        self._moves: list[TimedMove] = []

    def add_run(
        self, scenario: Document, domain: Domain, profile: Profile, steps: Iterable[RecordedStep]
    ) -> None:
        assert isinstance(domain, RescueDomain)
        rules = domain.rules
        timer = MoveTimer(
            domain,
            step_seconds=scenario["world"]["step_seconds"],
            travel_factor=scenario["world"]["travel_factor"],
            tolerance=profile.tolerance,
        )
        for step in self._track_steps(steps):
            action = find_action(domain, step.before, 0, step.action)
            applied = NO_ACTION if step.failed or step.is_pending else action
            trials = count_action_trials(rules, step.before, 0, action, step.failed, step.after)
            if trials and self._is_failure_trial(scenario, step):
                self._trials.add_trials(trials)
            if self._is_fire_trial(scenario, step):
                self._trials.add_trials(
                    count_fire_trials(rules, step.start, applied, step.after, None)
                )
            if move := timer.add_step(step.before, applied, step.after, step.pose):
                self._moves.append(move)

    def estimate_assumptions(self, alpha: float) -> dict[str, ParameterEstimate]:
        interval_alpha = alpha / len(self.assumptions)
        estimates = self._trials.estimate_rates(interval_alpha)
        return estimates | {"travel_factor": estimate_travel_factor(self._moves, interval_alpha)}

    def estimate_move_seconds(self, world: Document, alpha: float) -> Document | None:
        if not self._moves:
            return None
        planned, observed = estimate_mean_move_seconds(self._moves, world["travel_factor"], alpha)
        return {"planned": planned} | observed.to_document()

    def _is_failure_trial(self, scenario: Document, step: RecordedStep) -> bool:
        """A real action counts in the step that confirms it, and is independent of the seed."""
        if step.is_pending or not step.action:
            return False
        is_real = step.action.split()[0] in scenario["world"]["real"]
        return is_real or self._register_draw("failure", scenario["seed"], step)

    def _is_fire_trial(self, scenario: Document, step: RecordedStep) -> bool:
        event_keys = {key for event in step.events for key in event}
        if "fires" in scenario["world"]["real"]:
            # A detector's first report includes fires that started earlier.
            return step.index > 0 and "fires" not in event_keys
        has_fire_event = not event_keys.isdisjoint(("fires", "burning"))
        return not has_fire_event and self._register_draw("fire", scenario["seed"], step)


def create_rate_estimator(world: Document) -> RateEstimator:
    """Return an estimator for runs whose scenario has this ``world``."""
    return _RescueRateEstimator(has_doors=bool(world["narrow"]))
