"""Responds to rejected rate assumptions with an updated model, a new policy, or a stop."""

from __future__ import annotations

import functools
import time
from collections.abc import Mapping
from dataclasses import replace

from adaptive_robot.core.state import Rates
from adaptive_robot.fileio.serialization import replace_by_keys, to_document
from adaptive_robot.goals.goal import GoalSpec
from adaptive_robot.records.types import ADAPTING, NOMINAL, STOPPED, Assessment, Stance
from adaptive_robot.scenario.mission import AgentConfig
from adaptive_robot.scenario.policies import get_exact_task
from adaptive_robot.statistics.change_detection import RateEstimate, select_rejected_rates
from adaptive_robot.synthesis.certificate import CERTIFIED, INFEASIBLE
from adaptive_robot.synthesis.policy_file import get_goal_specs
from adaptive_robot.synthesis.robust_policy import RobustPolicy, synthesize_robust_policy
from adaptive_robot.synthesis.task import PolicyTask

RateEstimates = Mapping[str, RateEstimate]


class ModelAdapter:
    """Derives the rates and the policy to use from the analyzer's estimates.

    Its output depends only on the configuration and the latest assessment, so it can start at
    any step.

    Attributes:
        status: The adaptation status. It is replaced only when its mode, reason or rates change.
        rates: The rates to plan with.
        robust_policy: The replacement for the scenario's policy, once its assumptions are rejected.
    """

    def __init__(self, config: AgentConfig) -> None:
        self.status: Stance | None = None
        self.rates: Rates = config.rates
        self.robust_policy: RobustPolicy | None = None
        self._config = config
        self._initial_estimates = select_rejected_rates(config.create_change_detector().estimates)
        self._last_inputs: tuple[RateEstimates, list[GoalSpec]] | None = None

    def warm_up(self) -> None:
        """Build the policy's task and compile its solver, so that no policy swap waits for that."""
        config, policy_document = self._config, self._config.planner.policy
        if policy_document and config.adaptation.enabled and config.rates:
            _compile_solver(get_exact_task(config, get_goal_specs(policy_document)))

    def handle_assessment(self, assessment: Assessment) -> None:
        """Update all attributes for the estimates and the goals of ``assessment``."""
        estimates, specs = assessment.estimates, [goal.spec for goal in assessment.goals]
        if (estimates, specs) == self._last_inputs:
            return
        start_time = time.perf_counter()
        self._last_inputs = estimates, specs
        if not estimates:
            mode, reason = NOMINAL, ""
        elif task := get_exact_task(self._config, specs):
            mode, reason = self._adapt_policy(task, estimates)
        else:
            has_bounds = any(spec.is_chance_constraint for spec in specs)
            mode, reason = self._adapt_rates(estimates, has_bounds=has_bounds)
        status = Stance(assessment.moment, mode, reason, to_document(self.rates))
        if self.status and replace(self.status, moment=status.moment, milliseconds=0.0) == status:
            return
        milliseconds = round(1000 * (time.perf_counter() - start_time), 3)
        self.status = replace(status, milliseconds=milliseconds)

    def _adapt_rates(self, estimates: RateEstimates, *, has_bounds: bool) -> tuple[str, str]:
        """Plan with ``estimates`` where there is no exact model, and return the mode and reason."""
        rates = {
            name: estimate.high if has_bounds and estimate.has_converged else estimate.value
            for name, estimate in estimates.items()
        }
        self.rates = replace_by_keys(self._config.rates, rates)
        self.robust_policy = None
        unconverged = [name for name, estimate in estimates.items() if not estimate.has_converged]
        if unconverged:
            caveat = ", and no bound on a risk is assured" if has_bounds else ""
            return ADAPTING, f"the estimate of {' and '.join(unconverged)} is still wide{caveat}"
        return NOMINAL, f"the model follows the estimate of {' and '.join(estimates)}"

    def _adapt_policy(self, task: PolicyTask, estimates: RateEstimates) -> tuple[str, str]:
        """Synthesize a policy for ``estimates``, and return the mode and reason."""
        initial_estimates = self._initial_estimates
        has_new_rejection = _count_rejections(estimates) != _count_rejections(initial_estimates)
        if not has_new_rejection:
            robust_policy = self._activate_policy(task, initial_estimates)
            if robust_policy.verdict == CERTIFIED:
                return NOMINAL, f"certified for {_format_intervals(initial_estimates)}"
        robust_policy = self._activate_policy(task, estimates)
        if not task.bounds:
            has_converged = all(estimate.has_converged for estimate in estimates.values())
            return NOMINAL if has_converged else ADAPTING, "the policy follows the estimate"
        if robust_policy.verdict == CERTIFIED:
            return ADAPTING, "a new policy is certified from the next mission's start on"
        if robust_policy.verdict != INFEASIBLE:
            return ADAPTING, "no certificate holds, so the robot takes the least risk that it can"
        violations = [
            f"{bound.goal.name} allows a risk of {bound.limit:g}, but the least is {risk:.3g}"
            for bound, risk in zip(task.bounds, robust_policy.risks.tolist(), strict=True)
            if not bound.is_satisfied_by(risk)
        ]
        cause = "; ".join(violations) or "no policy keeps all bounds together"
        return STOPPED, f"with {_format_intervals(estimates)}, {cause}"

    def _activate_policy(self, task: PolicyTask, estimates: RateEstimates) -> RobustPolicy:
        self.robust_policy = _synthesize_cached(task, tuple(estimates.items()))
        self.rates = self.robust_policy.rates
        return self.robust_policy


def _format_intervals(estimates: RateEstimates) -> str:
    return ", ".join(
        f"{name} between {estimate.low:.2g} and {estimate.high:.2g}"
        for name, estimate in estimates.items()
    )


def _count_rejections(estimates: RateEstimates) -> int:
    return sum(estimate.refutations for estimate in estimates.values())


@functools.lru_cache(maxsize=16)
def _synthesize_cached(
    task: PolicyTask, estimates: tuple[tuple[str, RateEstimate], ...]
) -> RobustPolicy:
    return synthesize_robust_policy(task, dict(estimates))


@functools.lru_cache(maxsize=1)
def _compile_solver(task: PolicyTask | None) -> None:
    """Solve a one-step version of ``task``, which compiles the same code as the full task."""
    if task:
        synthesize_robust_policy(
            PolicyTask(task.domain, task.rates, task.specs, steps=1, discount=1), {}
        )
