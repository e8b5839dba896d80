"""Estimates and verdicts from the episodes of one case."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from adaptive_robot.core.state import Document
from adaptive_robot.scenario.mission import create_event_schedule
from adaptive_robot.statistics.betting import BoundedMean, estimate_sequential_proportion
from adaptive_robot.statistics.binomial import estimate_binomial_proportion
from adaptive_robot.statistics.durations import DurationHistogram
from adaptive_robot.statistics.estimate import Estimate, combine_verdicts, decide_verdict
from adaptive_robot.validation.adaptation_stats import PROBABILITY_KEY, AdaptationStats
from adaptive_robot.validation.case import SUCCESS_INDEX, Case
from adaptive_robot.validation.episode import Outcome


class CaseStats:
    """Accumulates the outcomes of one case in constant memory.

    Its intervals are valid at any stopping time, unless ``is_count_fixed`` is set. In all methods,
    ``alpha`` is the significance level of each interval or verdict.

    Attributes:
        case: The case that is measured.
        episode_count: The number of outcomes so far.
        is_count_fixed: Whether ``episode_count`` was chosen in advance, which permits narrower
            intervals for probabilities.
    """

    def __init__(self, case: Case, *, with_curves: bool = True) -> None:
        """Start empty. ``with_curves`` adds per-step curves, timing and adaptation metrics."""
        self.case = case
        self.episode_count = 0
        self.is_count_fixed = False
        self._max_steps = case.document["steps"]
        self._true_counts = np.zeros(1 + len(case.goals), int)
        self._mission_true_counts = np.zeros(
            (case.document.get("missions", 1), 1 + len(case.goals)), int
        )
        self._success_counts_by_step = np.zeros(self._max_steps + 1, int)
        self._score = BoundedMean()
        self._finish_step = BoundedMean(0, self._max_steps + 1)
        self._simulated_steps = 0
        self._with_curves = with_curves
        self._curves = BoundedMean()
        self._curve_names: list[str] = []
        self._decision_ms = DurationHistogram()
        self._adaptation = AdaptationStats(case)

    def add_outcome(self, outcome: Outcome) -> None:
        """Add the ``outcome`` of the next episode."""
        self.episode_count += 1
        self._true_counts += outcome.property_values
        self._mission_true_counts += outcome.values_by_mission
        if outcome.property_values[SUCCESS_INDEX]:
            self._success_counts_by_step[outcome.finish_step] += 1
        self._score.add_value(outcome.score)
        self._finish_step.add_value(outcome.finish_step)
        if self._with_curves:
            self._curve_names = list(outcome.curves)
            self._curves.add_value(list(outcome.curves.values()))
            self._decision_ms.add_durations(outcome.decision_ms)
            self._adaptation.add_episode(outcome.adaptation)
        self._simulated_steps += outcome.simulated_steps

    def compute_max_margin(self, alpha: float) -> float:
        """Return the largest margin of error of any estimate, as a fraction of its range."""
        counts = np.r_[self._true_counts, np.unique(self._success_counts_by_step.cumsum())]
        estimates = [self._estimate_proportion(counts, alpha), self._score.compute_estimate(alpha)]
        if self._with_curves:
            estimates.append(self._curves.compute_estimate(alpha))
        finish_margin: float = self._finish_step.compute_estimate(alpha).margin / (
            self._max_steps + 1
        )
        return max(finish_margin, *(estimate.margin for estimate in estimates))

    def estimate_goal_probability(self, goal_name: str | None, alpha: float) -> Estimate:
        """Estimate the probability of the goal ``goal_name``, or for ``None`` that of success."""
        true_count = self._true_counts[self.case.get_property_index(goal_name)]
        return self._estimate_proportion(true_count, alpha)

    def evaluate_requirements(self, alpha: float) -> list[Document]:
        """Return each requirement with its estimate and verdict, in the worst mission it covers."""
        entries = []
        for requirement in self.case.requirements:
            index = requirement.property_index
            comparison, bound = requirement.comparison, requirement.bound
            counts = self._mission_true_counts[
                0 if requirement.covers_each_mission else -1 :, index
            ]
            worst = int(counts.argmax() if requirement.is_upper_bound else counts.argmin())
            estimate = self._estimate_proportion(counts[worst], alpha / len(counts))
            entries.append(
                {"goal": self.case.get_goal_name(index), "comparison": comparison, "bound": bound}
                | ({"mission": worst + 1} if len(counts) > 1 else {})
                | estimate.to_document(PROBABILITY_KEY)
                | {"verdict": decide_verdict(estimate, comparison, bound)}
            )
        return entries

    def count_violations(self) -> dict[str, int]:
        """Return the number of episodes that violated each hard constraint, if any did, by name."""
        counts = (self.episode_count - self._true_counts).tolist()
        indices = (constraint.property_index for constraint in self.case.hard_constraints)
        return {
            str(self.case.get_goal_name(index)): counts[index] for index in indices if counts[index]
        }

    def create_summary(self, alpha: float, verdict_alpha: float | None = None) -> Document:
        """Return all estimates, and verdicts at the level ``verdict_alpha`` if that is given."""
        if not self.episode_count:
            return {"episodes": 0}
        success, *goals = (
            self._estimate_proportion(count, alpha).to_document(PROBABILITY_KEY)
            for count in self._true_counts
        )
        summary: Document = {
            "episodes": self.episode_count,
            "steps": self._max_steps,
            "success": success,
            "goals": dict(zip(self.case.goals, goals, strict=True)),
            "finish_step": self._finish_step.compute_estimate(alpha).to_document(),
            "score": self._score.compute_estimate(alpha).to_document(),
            "simulated_steps": self._simulated_steps,
            "violations": self.count_violations(),
        }
        if verdict_alpha and (requirements := self.evaluate_requirements(verdict_alpha)):
            summary["requirements"] = requirements
            summary["verdict"] = combine_verdicts(entry["verdict"] for entry in requirements)
            for entry in requirements:
                if entry["goal"] is not None:
                    summary["goals"][entry["goal"]]["verdict"] = entry["verdict"]
        if self._with_curves:
            summary |= self._summarize_curves(alpha)
        return summary

    def _summarize_curves(self, alpha: float) -> Document:
        curves = zip(self._curve_names, *self._curves.compute_estimate(alpha), strict=True)
        success_within = self._estimate_proportion(self._success_counts_by_step.cumsum(), alpha)
        median, p99 = map(self._decision_ms.compute_quantile, (0.5, 0.99))
        return {
            "decision_ms": {"median": median, "p99": p99},
            "event_steps": list(create_event_schedule(self.case.document)),
            "success_within": success_within.to_document(PROBABILITY_KEY),
            "curves": {name: Estimate(*rows).to_document() for name, *rows in curves},
        } | self._adaptation.create_summary(alpha, self._estimate_proportion)

    def _estimate_proportion(self, successes: ArrayLike, alpha: float) -> Estimate:
        estimator = (
            estimate_binomial_proportion if self.is_count_fixed else estimate_sequential_proportion
        )
        return estimator(successes, self.episode_count, alpha)
