"""Tests a policy's certificate against the episodes of a validation."""

from __future__ import annotations

from collections.abc import Iterator

from adaptive_robot.core.state import Document
from adaptive_robot.errors import InputError
from adaptive_robot.goals.bounds import get_risk_bounds
from adaptive_robot.goals.goal import ACHIEVE
from adaptive_robot.scenario.goals import changes_goals
from adaptive_robot.scenario.policies import get_exact_task, synthesize_policy_document
from adaptive_robot.statistics.binomial import estimate_binomial_proportion
from adaptive_robot.statistics.estimate import (
    FAILS,
    HOLDS,
    UNDECIDED,
    Estimate,
    combine_verdicts,
    decide_verdict,
)
from adaptive_robot.synthesis.certificate import CERTIFIED
from adaptive_robot.synthesis.policy_file import find_bound_entry, find_shortfalls, get_goal_specs
from adaptive_robot.validation.case import Case
from adaptive_robot.validation.case_stats import CaseStats

# The probability of rejecting a correct certificate, as a fraction of a verdict's alpha.
_ALPHA_FRACTION = 0.02
_REPORTED_KEYS = ("verdict", "method", "risk", "success", "return")


def apply_certificate(summary: Document, stats: CaseStats, verdict_alpha: float) -> bool:
    """Add the certificate of the case's policy, if any, to ``summary`` and update its verdicts.

    An optimal policy's risk equals its bound, so no number of episodes can decide that
    requirement. A certificate that covers the case and agrees with the episodes decides it.

    Args:
        summary: The case's summary, which is modified in place.
        stats: The statistics that ``summary`` was created from.
        verdict_alpha: The significance level of each verdict.

    Returns:
        Whether the certificate applies and all requirements hold with it.
    """
    certificate = _evaluate_certificate(stats, _ALPHA_FRACTION * verdict_alpha)
    if not certificate:
        return False
    summary["certificate"] = certificate
    requirements = summary.get("requirements", [])
    if certificate["agrees"] is False:
        summary["verdict"] = FAILS
    if certificate["shortfalls"] or not certificate["agrees"] or not requirements:
        return False
    uncovered_names = (None, *stats.case.inactive_goal_names)
    for entry in requirements:
        if entry["verdict"] == UNDECIDED and entry["goal"] not in uncovered_names:
            entry["verdict"] = summary["goals"][entry["goal"]]["verdict"] = CERTIFIED
    verdicts = (entry["verdict"] for entry in requirements)
    summary["verdict"] = combine_verdicts(verdict for verdict in verdicts if verdict != CERTIFIED)
    return bool(summary["verdict"] == HOLDS)


def _evaluate_certificate(stats: CaseStats, alpha: float) -> Document | None:
    """Return the result's ``certificate`` key, or ``None`` without a policy or episodes.

    Its ``agrees`` is ``None`` if the case's rates are outside the certificate's assumptions.
    """
    if not stats.episode_count:
        return None
    case, document = stats.case, stats.case.document
    policy = document["planner"].get("policy") or _synthesize_shield_policy(case)
    if not policy:
        return None
    event_rates = [event["set"] for event in document["events"] if "set" in event]
    rate_mismatches = [
        reason
        for rates in (document["world"], *event_rates)
        for reason in find_shortfalls(policy, [], rates)
    ]
    agrees = None
    if not rate_mismatches:
        run_tests = _test_claims if "policy" in document["planner"] else _test_shield_bounds
        agrees = all(run_tests(policy, stats, alpha))
    goals = [spec for name, spec in case.goals.items() if name not in case.inactive_goal_names]
    return {key: policy["certificate"][key] for key in _REPORTED_KEYS} | {
        "agrees": agrees,
        "shortfalls": [*dict.fromkeys(rate_mismatches), *find_shortfalls(policy, goals, {})],
    }


def _synthesize_shield_policy(case: Case) -> Document | None:
    """Return the policy whose risk table shields the search for the entire mission, if any."""
    document = case.document
    outlasts_policy = document.get("stand_by") or any(map(changes_goals, document["events"]))
    if outlasts_policy or not case.requirements or document["planner"]["strategy"] != "mcts":
        return None
    _, mission = case.resolved_scenario.create_instance(measure_only=True)
    task = get_exact_task(mission.agent_config, mission.initial_goals)
    try:
        return synthesize_policy_document(task) if task else None
    except InputError:  # The goal is unreachable.
        return None


def _test_shield_bounds(policy: Document, stats: CaseStats, alpha: float) -> Iterator[bool]:
    """Yield whether the episodes are consistent with each bound that the shield enforces."""
    bounds = get_risk_bounds(get_goal_specs(policy))
    for bound in bounds:
        observed = stats.estimate_goal_probability(bound.goal.name, alpha / len(bounds))
        if bound.violating_value:
            yield decide_verdict(observed, "<=", bound.limit) != FAILS
        else:
            yield decide_verdict(observed, ">=", 1 - bound.limit) != FAILS


def _test_claims(policy: Document, stats: CaseStats, alpha: float) -> Iterator[bool]:
    """Yield whether the episodes are consistent with each certified probability of a goal."""
    case, certificate = stats.case, policy["certificate"]
    goals = [spec for spec in case.goals.values() if spec.name not in case.inactive_goal_names]
    # Each claim names a goal that is at least as likely, and one that is at most as likely.
    claims: list[tuple[str, str | None, float]] = [
        (
            bound.goal.name,
            bound.goal.name,
            entry["risk"] if bound.violating_value else 1 - entry["risk"],
        )
        for bound in get_risk_bounds(goals)
        if (entry := find_bound_entry(policy, bound))
    ]
    achieve_names = [spec.name for spec in goals if spec.kind == ACHIEVE]
    if len(achieve_names) == 1:
        # An open obligation prevents success even if the goal is true.
        claims.append((achieve_names[0], None, certificate["success"]))
    for upper_name, lower_name, probability in claims:
        interval_alpha = alpha / (2 * len(claims))
        if episode_count := certificate["episodes"]:
            successes = round(probability * episode_count)
            claimed = estimate_binomial_proportion(successes, episode_count, interval_alpha)
        else:
            claimed = Estimate(probability, probability, probability)
        lower, upper = (
            stats.estimate_goal_probability(name, interval_alpha)
            for name in (lower_name, upper_name)
        )
        yield FAILS not in (
            decide_verdict(lower, "<=", claimed.high),
            decide_verdict(upper, ">=", claimed.low),
        )
