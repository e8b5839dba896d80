"""Selects how a decision is made, and makes those decisions that need no search."""

from __future__ import annotations

from adaptive_robot.core.domain import find_action
from adaptive_robot.core.rules import NO_ACTION, WAIT_ACTION_NAME
from adaptive_robot.goals.goal import ACHIEVE
from adaptive_robot.goals.tracker import is_only_obligation_left
from adaptive_robot.loop.problem_builder import ProblemBuilder
from adaptive_robot.planning.planner_api import Situation
from adaptive_robot.planning.problem import PlanningResult, Problem, choose_greedy_action
from adaptive_robot.records.types import (
    BASIS_HEURISTIC,
    BASIS_IDLE,
    BASIS_ONGOING,
    BASIS_ONLY_ACTION,
    BASIS_POLICY,
    Assessment,
)
from adaptive_robot.scenario.mission import AgentConfig


def choose_without_search(
    config: AgentConfig, problem_builder: ProblemBuilder, assessment: Assessment, problem: Problem
) -> tuple[str, PlanningResult] | None:
    """Choose an action by the first strategy that applies.

    In order, these are: look up the policy, continue an action that is in progress, take the only
    allowed action, follow the greedy heuristic, and wait because nothing can be gained.

    Args:
        config: The agent's configuration.
        problem_builder: The builder of ``problem``, which provides the active policy.
        assessment: The assessment to answer.
        problem: The problem that was built from ``assessment``.

    Returns:
        The decision's ``basis`` and the choice, or ``None`` if the problem needs a search.
    """
    domain, state, step = config.domain, problem.state, assessment.moment.step
    if config.planner.uses_policy:
        controller = problem_builder.build_controller(assessment)
        return BASIS_POLICY, PlanningResult(
            controller.select_action(state, assessment.goals, step, config.mixture_seed)
        )
    allowed_actions = problem.allowed_actions
    unconfirmed_action = find_action(domain, state, config.agent, assessment.awaiting)
    if unconfirmed_action in allowed_actions:
        return BASIS_ONGOING, PlanningResult(unconfirmed_action)
    is_forced = len(allowed_actions) == 1 and not domain.panel
    # At step 0 a real robot may be partway along an edge, on a move that was never chosen.
    is_as_planned = step > 0 and not assessment.has_surprise
    ongoing_action = domain.rules.ongoing_action(state, config.agent)
    if ongoing_action in allowed_actions and (is_forced or is_as_planned):
        return BASIS_ONGOING, PlanningResult(ongoing_action)
    if is_forced:
        return BASIS_ONLY_ACTION, PlanningResult(allowed_actions[0])
    if not config.planner.uses_search:
        return BASIS_HEURISTIC, choose_greedy_action(problem)
    idle_action = _find_idle_action(config, assessment, problem)
    return None if idle_action == NO_ACTION else (BASIS_IDLE, PlanningResult(idle_action))


def _find_idle_action(config: AgentConfig, assessment: Assessment, problem: Problem) -> int:
    """Return the wait action if no reward can be gained or lost, and else ``NO_ACTION``.

    All actions would then have the same value, so a search would choose one at random.
    """
    achieve_goals = [status for status in assessment.goals if status.spec.kind == ACHIEVE]
    if not all(status.holds for status in achieve_goals):
        return NO_ACTION
    if is_only_obligation_left(assessment.goals):
        return NO_ACTION
    # A custom planner may have its own idea of how to patrol, or of what to do with no task.
    if config.planner.is_custom and (problem.shielded_actions is not None or not achieve_goals):
        return NO_ACTION
    # Under partial observability, a goal may hold in the belief but not in the true state.
    if achieve_goals and config.domain.senses:
        return NO_ACTION
    wait_action = find_action(config.domain, problem.state, config.agent, WAIT_ACTION_NAME)
    if wait_action not in problem.allowed_actions or problem.risk_budget is not None:
        return NO_ACTION
    simulation = Situation(problem, config.planner).future(lucky=False)
    while not simulation.is_over:
        if wait_action not in simulation.actions or simulation.take(wait_action) < 0:
            return NO_ACTION
    return wait_action
