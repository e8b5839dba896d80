"""Synthesis for rates that are only known to lie in confidence intervals."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from adaptive_robot.core.state import FloatArray, Rates
from adaptive_robot.fileio.serialization import replace_by_keys
from adaptive_robot.statistics.change_detection import RateEstimate
from adaptive_robot.statistics.estimate import UNDECIDED
from adaptive_robot.synthesis.certificate import CERTIFIED, INFEASIBLE, compute_exact_certificate
from adaptive_robot.synthesis.exact import ColumnGenerationSolver, create_solver
from adaptive_robot.synthesis.optimal_policy import find_optimal_policy
from adaptive_robot.synthesis.policy import MixedPolicy
from adaptive_robot.synthesis.task import PolicyTask
from adaptive_robot.synthesis.unrolled_automaton import FIRST_RISK_INDEX

# A risk need not be monotonic in a rate, so checking the upper limit alone is not sufficient.
_GRID_POINT_COUNT = 5


@dataclass(frozen=True, eq=False)
class RobustPolicy:
    """A policy and its verdict over the intervals of the rates.

    Attributes:
        verdict: ``CERTIFIED`` or ``INFEASIBLE`` if so at all grid points, or else ``UNDECIDED``.
        policy: The certified policy, or else the minimum-risk policy at the point estimates.
        rates: The rates for which ``policy`` was synthesized.
        risks: ``[bounds]``. If certified, the policy's maximum over the grid. If infeasible, the
            minimum over the grid and over all policies.
    """

    verdict: str
    policy: MixedPolicy
    rates: Rates
    risks: FloatArray


def synthesize_robust_policy(
    task: PolicyTask, estimates: Mapping[str, RateEstimate]
) -> RobustPolicy:
    """Find a policy that satisfies the bounds on a grid from the lower to the upper rate limits.

    Args:
        task: The task, which must have a transition table.
        estimates: The estimates that replace some of its rates, by rate name.
    """
    point_estimates = {name: estimate.value for name, estimate in estimates.items()}
    nominal_task = task.with_rates(replace_by_keys(task.rates, point_estimates))
    if not task.bounds:
        policy = create_solver(nominal_task).find_policy(task.limits)
        return RobustPolicy(CERTIFIED, policy, nominal_task.rates, task.limits)
    grid_tasks = [
        task.with_rates(_interpolate_rates(task.rates, estimates, fraction))
        for fraction in np.linspace(0, 1, _GRID_POINT_COUNT).tolist()
    ]

    # The optimal policy at the upper limit of a wide interval would be poor at the nominal rates.
    if all(estimate.has_converged for estimate in estimates.values()):
        upper_task = grid_tasks[-1]
        if candidate := _find_feasible_policy(upper_task, create_solver(upper_task)):
            certificates = [compute_exact_certificate(entry, candidate) for entry in grid_tasks]
            risks = [certificate.measures[FIRST_RISK_INDEX:] for certificate in certificates]
            max_risks = np.stack(risks).max(axis=0)
            if all(certificate.verdict == CERTIFIED for certificate in certificates):
                return RobustPolicy(CERTIFIED, candidate, upper_task.rates, max_risks)

    solver = create_solver(nominal_task)
    safest_policy = solver.find_policy(np.zeros_like(task.limits))
    min_risks = solver.evaluate_policy(safest_policy)[FIRST_RISK_INDEX:]
    is_feasible = compute_exact_certificate(nominal_task, safest_policy).verdict == CERTIFIED
    for grid_task in grid_tasks:
        if is_feasible:
            break
        solver = create_solver(grid_task)
        is_feasible = _find_feasible_policy(grid_task, solver) is not None
        min_risks = np.minimum(min_risks, solver.min_risks)
    verdict = UNDECIDED if is_feasible else INFEASIBLE
    return RobustPolicy(verdict, safest_policy, nominal_task.rates, min_risks)


def _interpolate_rates(
    rates: Rates, estimates: Mapping[str, RateEstimate], fraction: float
) -> Rates:
    """Return ``rates`` with each estimated rate at ``fraction`` of its interval."""
    values = {
        name: estimate.low + fraction * (estimate.high - estimate.low)
        for name, estimate in estimates.items()
    }
    return replace_by_keys(rates, values)


def _find_feasible_policy(task: PolicyTask, solver: ColumnGenerationSolver) -> MixedPolicy | None:
    if not task.may_satisfy_bounds(solver.min_risks):
        return None
    policy, certificate = find_optimal_policy(task, solver)
    return None if certificate.verdict == INFEASIBLE else policy
