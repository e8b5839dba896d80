"""Finds the optimal policy of a task with a transition table, and decides its feasibility."""

from __future__ import annotations

from dataclasses import replace

from adaptive_robot.statistics.estimate import UNDECIDED
from adaptive_robot.synthesis.certificate import (
    CERTIFIED,
    INFEASIBLE,
    Certificate,
    compute_exact_certificate,
)
from adaptive_robot.synthesis.exact import ColumnGenerationSolver
from adaptive_robot.synthesis.policy import MixedPolicy
from adaptive_robot.synthesis.rational_model import OperationLimitError, has_positive_risk
from adaptive_robot.synthesis.rational_solver import RationalSolver
from adaptive_robot.synthesis.task import PolicyTask


def find_optimal_policy(
    task: PolicyTask, solver: ColumnGenerationSolver
) -> tuple[MixedPolicy, Certificate]:
    """Return the best policy for ``task``, or the one that exceeds its bounds least.

    The verdict is ``CERTIFIED`` or ``INFEASIBLE``. It is ``UNDECIDED`` only if a limit is within
    rounding error of the minimum risk, and the task is too large for rational arithmetic.
    """
    policy = solver.find_policy(task.limits)
    certificate = compute_exact_certificate(task, policy)
    if certificate.verdict == CERTIFIED:
        return policy, certificate
    if solver.can_prove_infeasibility(task.limits) or _has_unattainable_zero_limit(task):
        return policy, replace(certificate, verdict=INFEASIBLE)
    try:
        exact_policy = RationalSolver(task).find_policy()
    except OperationLimitError:
        return policy, replace(certificate, verdict=UNDECIDED)
    if exact_policy is None:
        return policy, replace(certificate, verdict=INFEASIBLE)
    certificate = compute_exact_certificate(task, exact_policy)
    if certificate.verdict != CERTIFIED:  # Floats cannot represent the only feasible weights.
        certificate = replace(certificate, verdict=UNDECIDED)
    return exact_policy, certificate


def _has_unattainable_zero_limit(task: PolicyTask) -> bool:
    return any(
        bound.exact_limit == 0 and (bound.is_strict or has_positive_risk(task, index, None))
        for index, bound in enumerate(task.bounds)
    )
