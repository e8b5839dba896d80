"""Certifies a finished policy, by exact evaluation or by a test on sampled episodes."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from adaptive_robot.core.rationals import to_fraction
from adaptive_robot.core.state import FloatArray
from adaptive_robot.goals.bounds import RiskBound
from adaptive_robot.statistics.estimate import (
    FAILS,
    HOLDS,
    UNDECIDED,
    Estimate,
    combine_verdicts,
    decide_verdict,
)
from adaptive_robot.synthesis.evaluation import MAX_UNDERFLOW_ERROR, PolicyEvaluator
from adaptive_robot.synthesis.policy import MixedPolicy
from adaptive_robot.synthesis.rational_model import (
    OperationLimitError,
    RationalModel,
    has_positive_risk,
)
from adaptive_robot.synthesis.task import PolicyTask
from adaptive_robot.synthesis.unrolled_automaton import FIRST_RISK_INDEX

CERTIFIED = "certified"
INFEASIBLE = "infeasible"
VIOLATED = "violated"

_VERDICT_NAMES = {HOLDS: CERTIFIED, FAILS: VIOLATED, UNDECIDED: UNDECIDED}


@dataclass(frozen=True, kw_only=True)
class Certificate:
    """The result of checking a policy against its bounds.

    Attributes:
        verdict: ``CERTIFIED``, ``VIOLATED``, ``INFEASIBLE`` or ``UNDECIDED``.
        measures: ``[measures]``, the mean of each measure.
        episode_count: The sample size, or ``None`` for an exact evaluation.
        intervals: The confidence intervals of the risks, or ``None`` for an exact evaluation.
    """

    verdict: str
    measures: FloatArray
    episode_count: int | None = None
    intervals: Estimate | None = None


def compute_exact_certificate(task: PolicyTask, policy: MixedPolicy) -> Certificate:
    """Certify ``policy`` on the transition table of ``task``, whichever method produced it.

    A risk that is within rounding error of its limit is computed again in rational arithmetic. The
    verdict is ``UNDECIDED`` if the task is too large for that.
    """
    assert task.transition_table
    evaluator = PolicyEvaluator(task.transition_table, task.unrolled)
    measures = evaluator.evaluate_policy(policy)
    risks = measures[FIRST_RISK_INDEX:]
    get_model = functools.cache(lambda: RationalModel(task))
    verdicts = []
    for index in range(len(risks)):
        verdict, risks[index] = _decide_bound(
            task, policy, index, float(risks[index]), evaluator.relative_error, get_model
        )
        verdicts.append(verdict)
    return Certificate(verdict=_VERDICT_NAMES[combine_verdicts(verdicts)], measures=measures)


def compute_statistical_certificate(
    task: PolicyTask, measures: FloatArray, alpha: float
) -> Certificate:
    """Certify a policy by a binomial test of each bound.

    Args:
        task: The task with the bounds.
        measures: ``[episodes, measures]``. The episodes must be independent of the policy's
            training data, and their number must have been fixed before sampling.
        alpha: The two-sided significance level. All bounds must pass, so the probability of a false
            certificate is at most ``alpha / 2`` for any number of bounds.
    """
    from adaptive_robot.statistics.binomial import (
        estimate_binomial_proportion,  # SciPy is slow to import.
    )

    violation_counts, episode_count = (
        np.rint(measures[:, FIRST_RISK_INDEX:].sum(axis=0)),
        len(measures),
    )
    intervals = estimate_binomial_proportion(violation_counts, episode_count, alpha)
    # Any single bound can reject the policy, so the lower limits need a Bonferroni correction.
    corrected_alpha = alpha / max(len(violation_counts), 1)
    lower_limits = estimate_binomial_proportion(
        violation_counts, episode_count, corrected_alpha
    ).low
    verdict = combine_verdicts(
        decide_verdict(Estimate(mean, low, high), _get_rounded_comparison(bound), bound.limit)
        for bound, mean, low, high in zip(
            task.bounds, intervals.mean, lower_limits, intervals.high, strict=True
        )
    )
    return Certificate(
        verdict=_VERDICT_NAMES[verdict],
        measures=measures.mean(axis=0),
        episode_count=episode_count,
        intervals=intervals,
    )


def _decide_bound(
    task: PolicyTask,
    policy: MixedPolicy,
    bound_index: int,
    risk: float,
    relative_error: float,
    get_model: Callable[[], RationalModel],
) -> tuple[str, float]:
    """Return the verdict on one bound whose computed value is ``risk``, and the risk to report."""
    bound = task.bounds[bound_index]
    if bound.is_satisfied_by(risk + MAX_UNDERFLOW_ERROR, relative_error):
        return HOLDS, risk
    if not bound.is_satisfied_by(Fraction(risk) * (1 - Fraction(relative_error))):
        return FAILS, risk
    if risk == 0 and not _has_underflowed(task, policy, bound_index):
        return HOLDS, risk
    if bound.exact_limit == 0:
        return FAILS, math.ulp(0)
    try:
        exact_risk = get_model().compute_risk(policy, bound_index)
    except OperationLimitError:
        return UNDECIDED, risk
    return HOLDS if bound.is_satisfied_by(exact_risk) else FAILS, float(exact_risk)


def _has_underflowed(task: PolicyTask, policy: MixedPolicy, bound_index: int) -> bool:
    """Return whether a risk that was computed as 0 is in fact positive."""
    assert task.transition_table
    table = task.transition_table
    min_initial, min_transition, min_weight = (
        float(array.min(where=array > 0, initial=1))
        for array in (table.initial_distribution, table.probabilities, policy.weights)
    )
    if min_initial * min_weight * min_transition**task.steps > MAX_UNDERFLOW_ERROR:
        return False
    action_tables = policy.action_tables[policy.weights > 0]
    return any(has_positive_risk(task, bound_index, actions) for actions in action_tables)


def _get_rounded_comparison(bound: RiskBound) -> str:
    """Return the comparison for the float ``bound.limit``, which is strict if it was rounded up."""
    return "<" if to_fraction(bound.limit) > bound.exact_limit else bound.comparison
