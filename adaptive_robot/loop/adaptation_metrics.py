"""Measures how well a loop adapts, by comparing its records with the world's true rates."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator
from typing import Any

from adaptive_robot.core.state import Document, Rates
from adaptive_robot.fileio.serialization import replace_by_keys, to_document
from adaptive_robot.loop.model_adaptation import ModelAdapter, RateEstimates
from adaptive_robot.records.types import NOMINAL, Assessment, Truth
from adaptive_robot.scenario.mission import AgentConfig
from adaptive_robot.scenario.policies import get_exact_task
from adaptive_robot.synthesis.certificate import CERTIFIED, compute_exact_certificate
from adaptive_robot.synthesis.controller import get_controller
from adaptive_robot.synthesis.robust_policy import RobustPolicy
from adaptive_robot.synthesis.task import PolicyTask

# In a journal, an assessment follows its ground truth by at most this many steps.
_MAX_LAG_STEPS = 1000


class AdaptationMetrics:
    """The adaptation metrics of a mission sequence, whose steps are numbered consecutively.

    Attributes:
        step_count: The total number of steps.
        change_step: The first step at which a true rate differed from the assumed one.
        detection_step: The first step after the change at which an assumed rate was rejected.
        has_false_alarm: Whether an assumed rate was rejected before the change.
        steps_over_bound: The number of steps under a policy that violates a probability bound
            at the true rates.
        modes: The adaptation mode in which each mission ended.
    """

    def __init__(self) -> None:
        self.step_count = 0
        self.change_step: int | None = None
        self.detection_step: int | None = None
        self.has_false_alarm = False
        self.steps_over_bound = 0
        self.modes: list[str] = []
        self._violation_cache: dict[tuple[RobustPolicy | None, Rates], bool] = {}

    @property
    def detection_delay(self) -> int:
        """The steps from the change to its detection, or to the end if it was not detected."""
        if self.change_step is None:
            return 0
        end_step = self.step_count if self.detection_step is None else self.detection_step
        return end_step - self.change_step

    def add_mission(self, config: AgentConfig, records: Iterable[Any]) -> None:
        """Add a mission, from ``records`` with its ground truths and one robot's assessments.

        ``config`` is the configuration of that robot, whose adaptation is recomputed.
        """
        adapter, previous_estimates = (
            ModelAdapter(config),
            config.create_change_detector().estimates,
        )
        step = 0
        for step, truth, assessment in _pair_by_step(records):
            if not assessment:
                continue
            true_rates = replace_by_keys(config.rates, truth.rates)
            if assessment.estimates:
                self._record_alarm(previous_estimates, assessment.estimates, self.step_count + step)
                previous_estimates = previous_estimates | assessment.estimates
            adapter.handle_assessment(assessment)
            if self.change_step is None and true_rates != config.rates:
                self.change_step = self.step_count + step
            if config.planner.policy and not assessment.over:
                self.steps_over_bound += self._is_bound_violated(
                    config, adapter.robust_policy, assessment, true_rates
                )
        self.step_count += step
        self.modes.append(adapter.status.mode if adapter.status else NOMINAL)

    def to_document(self) -> Document:
        """Return the ``adaptation`` section of a run's summary."""
        return {
            "changed_at": self.change_step,
            "delay": None if self.detection_step is None else self.detection_delay,
            "false_alarm": self.has_false_alarm,
            "steps_over_bound": self.steps_over_bound,
        }

    def _record_alarm(self, previous: RateEstimates, current: RateEstimates, step: int) -> None:
        """Classify a new rejection at ``step``, if there is one, as a detection or false alarm."""
        if any(
            estimate.refutations > previous[name].refutations for name, estimate in current.items()
        ):
            if self.change_step is None:
                self.has_false_alarm = True
            elif self.detection_step is None:
                self.detection_step = step

    def _is_bound_violated(
        self,
        config: AgentConfig,
        robust_policy: RobustPolicy | None,
        assessment: Assessment,
        true_rates: Rates,
    ) -> bool:
        """Return whether the active policy is uncertified at ``true_rates``."""
        policy_document = config.planner.policy
        assert policy_document
        if not robust_policy and to_document(true_rates) == policy_document["assumptions"]["rates"]:
            return bool(policy_document["certificate"]["verdict"] != CERTIFIED)
        cache_key = robust_policy, true_rates
        if cache_key not in self._violation_cache:
            task = get_exact_task(config, [goal.spec for goal in assessment.goals])
            assert task
            if robust_policy:
                policy = robust_policy.policy
            else:
                policy = get_controller(policy_document, task.domain, assessment.goals).policy
            verdict = compute_exact_certificate(
                _get_task_at_rates(task, true_rates), policy
            ).verdict
            self._violation_cache[cache_key] = verdict != CERTIFIED
        return self._violation_cache[cache_key]


def _pair_by_step(records: Iterable[Any]) -> Iterator[tuple[int, Truth, Assessment | None]]:
    """Yield each step with its last ground truth and last assessment, in bounded memory."""
    truths: dict[int, Truth] = {}
    assessments: dict[int, Assessment] = {}
    for record in records:
        if isinstance(record, Truth):
            truths[record.moment.step] = record
        elif isinstance(record, Assessment):
            assessments[record.moment.step] = record
        if len(truths) > 2 * _MAX_LAG_STEPS:
            for step in list(truths)[:_MAX_LAG_STEPS]:
                yield step, truths.pop(step), assessments.pop(step, None)
    for step, truth in truths.items():
        yield step, truth, assessments.get(step)


@functools.lru_cache(maxsize=4)
def _get_task_at_rates(task: PolicyTask, rates: Rates) -> PolicyTask:
    return task.with_rates(rates)
