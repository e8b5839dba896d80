"""Derives what summaries, plots and the dashboard show of the goals from a ground truth."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from adaptive_robot.core.domain import Domain
from adaptive_robot.goals.goal import ACHIEVE, MAINTAIN
from adaptive_robot.goals.tracker import PENDING, VIOLATED, GoalStatus
from adaptive_robot.records.types import ACHIEVED, RUNNING, STOPPED, Truth


class GoalState(NamedTuple):
    """What one mission shows of a goal.

    Attributes:
        verdict: ``pending``, ``met`` or ``violated``. A probability bound is ``violated`` once the
            event that it limits has occurred, and ``pending`` otherwise: no mission can prove it.
        holds: Whether the goal, or the formula inside its ``P(...)``, is true now.
        has_risk_occurred: For a probability bound, whether the event that it limits has occurred.
            ``None`` for any other goal.
    """

    verdict: str
    holds: bool
    has_risk_occurred: bool | None = None


def classify_goal(status: GoalStatus, truth: Truth) -> GoalState:
    """Return how the goal with this ``status`` in ``truth`` is reported.

    A goal to maintain stays violated if it is deactivated and activated again.
    """
    spec = status.spec
    if spec.kind != MAINTAIN:
        return GoalState(status.verdict, status.holds)
    is_decided = status.verdict != PENDING or truth.status not in (RUNNING, STOPPED)
    is_violated = spec.name in (*truth.broken_goals, *truth.occurred_risks) or (
        is_decided and status.is_true != spec.expected_value
    )
    if spec.is_chance_constraint:
        return GoalState(VIOLATED if is_violated else PENDING, status.is_true, is_violated)
    return GoalState(VIOLATED, False) if is_violated else GoalState(status.verdict, status.holds)


def compute_progress_fractions(
    domain: Domain, metrics: Mapping[str, int], truth: Truth
) -> dict[str, float]:
    """Return the named fractions to plot for a step with ``metrics``, at or after ``truth``.

    These are ``domain.shares(metrics)``, or else only the result of ``compute_goal_fraction``.
    """
    return domain.shares(metrics) or {"goals_holding": compute_goal_fraction(truth)}


def compute_goal_fraction(truth: Truth) -> float:
    """Return the fraction of the achieve goals that hold in ``truth``, or 1 if there are none.

    It is 0 once a goal to maintain has been violated, and if the mission has failed regardless.
    """
    holds = [status.holds for status in truth.goals if status.spec.kind == ACHIEVE]
    has_failed = all(holds) and truth.status not in (RUNNING, ACHIEVED)
    if truth.broken_goals or has_failed:
        return 0.0
    return sum(holds) / len(holds) if holds else 1.0
