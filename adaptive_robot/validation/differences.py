"""Paired differences between cases that share instances and common random numbers."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from adaptive_robot.core.state import Document
from adaptive_robot.statistics.betting import BoundedMean
from adaptive_robot.statistics.estimate import Estimate
from adaptive_robot.validation.case import SUCCESS_INDEX, Case
from adaptive_robot.validation.episode import Outcome

HEAD_TO_HEAD = "head_to_head"
"""The key of the fraction of episodes with a higher score, minus the fraction with a lower one.

A valid interval on a mean must allow for a rare large loss that has not been observed yet, so it
needs many episodes to show a small, consistent gain. This sign statistic needs few.
"""

_METRICS = ("score", "finish_step", "success")


class PairedDifferences:
    """Accumulates, for each pair of cases, the later case's metrics minus the earlier case's.

    Its arrays have the shape ``[pairs, metrics]``. The metrics are ``_METRICS``, each goal that all
    cases measure, and ``HEAD_TO_HEAD``. A Bonferroni correction divides ``alpha`` among them all.
    """

    def __init__(self, cases: Sequence[Case]) -> None:
        self._goal_names = [
            name for name in cases[0].goals if all(name in case.goals for case in cases)
        ]
        self._property_indices = [
            [SUCCESS_INDEX, *map(case.get_property_index, self._goal_names)] for case in cases
        ]
        pairs = np.array(list(itertools.combinations(range(len(cases)), 2)))
        self._earlier_indices, self._later_indices = pairs.T
        max_by_case = np.ones((len(cases), len(_METRICS) + len(self._goal_names) + 1))
        max_finish_steps = [case.document["steps"] + 1 for case in cases]
        max_by_case[:, _METRICS.index("finish_step")] = max_finish_steps
        self._max_differences = max_by_case[self._later_indices]
        self._means = BoundedMean(-max_by_case[self._earlier_indices], self._max_differences)
        self._higher_counts = np.zeros(self._max_differences.shape, int)
        self._lower_counts = np.zeros(self._max_differences.shape, int)

    @property
    def interval_count(self) -> int:
        """The number of pairs times the number of metrics."""
        return self._max_differences.size

    def add_outcomes(self, outcomes: Sequence[Outcome]) -> None:
        """Add the ``outcomes`` of one episode, one for each case."""
        values = np.array(
            [
                [outcome.score, outcome.finish_step, *(outcome.property_values[i] for i in indices)]
                for outcome, indices in zip(outcomes, self._property_indices, strict=True)
            ]
        )
        # Equal scores may differ in their last bits, depending on the order of summation.
        differences = (values[self._later_indices] - values[self._earlier_indices]).round(12)
        differences = np.c_[differences, np.sign(differences[:, _METRICS.index("score")])]
        self._means.add_value(differences)
        self._higher_counts += differences > 0
        self._lower_counts += differences < 0

    def compute_max_margin(self, alpha: float) -> float:
        """Return the largest margin of error but that of head-to-head, as a fraction of range."""
        estimates = np.array(self._means.compute_estimate(alpha / self.interval_count))
        fractions = estimates / self._max_differences
        return Estimate(*fractions[..., :-1]).margin

    def create_summary(self, alpha: float) -> list[Document]:
        """Return each pair's case indices and differences, at the overall level ``alpha``."""
        estimates = np.stack(self._means.compute_estimate(alpha / self.interval_count), axis=-1)
        summaries = []
        for pair_index, pair_estimates in enumerate(estimates):
            counts = self._higher_counts[pair_index], self._lower_counts[pair_index]
            *metrics, head_to_head = (
                Estimate(mean, low, high).to_document()
                | {"higher": int(higher), "lower": int(lower), "shown": not low <= 0 <= high}
                for (mean, low, high), higher, lower in zip(pair_estimates, *counts, strict=True)
            )
            summaries.append(
                {
                    "of": int(self._later_indices[pair_index]),
                    "against": int(self._earlier_indices[pair_index]),
                    HEAD_TO_HEAD: head_to_head,
                    **dict(zip(_METRICS, metrics, strict=False)),
                    "goals": dict(zip(self._goal_names, metrics[len(_METRICS) :], strict=True)),
                }
            )
        return summaries
