"""Lets the goals' deadlines restrict or replace the choices of a robot's strategy."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from adaptive_robot.core.domain import find_action, step_single_agent
from adaptive_robot.core.rules import NO_ACTION, WAIT_ACTION_NAME
from adaptive_robot.core.state import copy_state, create_zero_rates
from adaptive_robot.goals.goal import ACHIEVE, Goal
from adaptive_robot.goals.tracker import GoalStatus, is_only_obligation_left
from adaptive_robot.planning.deadlines.shield import Deadline, DeadlineAdvice, DeadlineShield
from adaptive_robot.planning.problem import Problem
from adaptive_robot.scenario.mission import AgentConfig


class DeadlineSteering:
    """Applies a ``DeadlineShield`` for one set of goals.

    A custom planner chooses among the safe actions. A built-in strategy chooses freely, and an
    unsafe choice starts a detour: a safe route to the strategy's destination or, if none is found,
    the drive that meets the earliest deadline. If the strategy took over before the detour's end,
    the robot would oscillate at the edge of its margin.

    Attributes:
        destination: The node to which the last reviewed action leads for a deadline, or ``None``.
    """

    def __init__(self, config: AgentConfig, goals: Sequence[Goal]) -> None:
        assert config.domain.navigation
        self.destination: int | None = None
        self._domain, self._navigation = config.domain, config.domain.navigation
        self._agent = config.agent
        self._shield = DeadlineShield(config.domain, goals, config.steps)
        self._detour_nodes = deque[int]()
        self._detour_deadline: Deadline | None = None

    def restrict_problem(self, problem: Problem, statuses: Sequence[GoalStatus]) -> Problem:
        """Return ``problem`` with only the safe actions, for the goals' ``statuses``.

        A simulation gains nothing by the last obligation of a mission, so that leaves no choice.
        """
        is_closing = is_only_obligation_left(statuses)
        advice = self._shield.compute_advice(problem, statuses, ignores_horizon=is_closing)
        is_forced = is_closing and advice.pending
        actions = (
            [self._close_obligations(problem, advice)] if is_forced else list(advice.safe_actions)
        )
        return replace(problem, shielded_actions=actions)

    def review_action(self, problem: Problem, statuses: Sequence[GoalStatus], action: int) -> int:
        """Return ``action``, or the action that the deadlines in ``statuses`` call for instead."""
        is_closing = is_only_obligation_left(statuses)
        advice = self._shield.compute_advice(problem, statuses, ignores_horizon=is_closing)
        self.destination = None
        if is_closing and advice.pending:
            return self._close_obligations(problem, advice)
        if self._detour_deadline not in advice.pending:
            self._detour_deadline = None
        route_action = self._follow_route(problem, advice)
        is_safe = action in advice.safe_actions
        if not (is_safe or self._detour_deadline) and route_action == NO_ACTION:
            destinations, must_act = self._find_destinations(problem)
            self._detour_nodes.extend(
                advice.find_route(destinations, must_act) if destinations else ()
            )
            route_action = self._follow_route(problem, advice)
            if route_action == NO_ACTION:
                self._detour_deadline = next(iter(advice.pending), None)
        if route_action != NO_ACTION:
            return route_action
        is_spare = advice.pending and self._is_idle(problem, statuses, action)
        if is_safe and not (self._detour_deadline or is_spare):
            return action
        self.destination = advice.backup_destination
        return advice.backup_action

    def _close_obligations(self, problem: Problem, advice: DeadlineAdvice) -> int:
        """Return an action toward a state with no open obligation, or else the backup action."""
        self._detour_nodes = deque(advice.find_route(None, False))
        self.destination = advice.backup_destination
        action = self._follow_route(problem, advice)
        return advice.backup_action if action == NO_ACTION else action

    def _follow_route(self, problem: Problem, advice: DeadlineAdvice) -> int:
        """Return the next move of the detour's route, or drop that and return ``NO_ACTION``."""
        nodes = self._detour_nodes
        if nodes and nodes[0] == self._navigation.get_position(problem.state, self._agent)[0]:
            nodes.popleft()
        for action, end_node in advice.safe_actions.items():
            if nodes and end_node == nodes[0]:
                return action
        nodes.clear()
        return NO_ACTION

    def _find_destinations(self, problem: Problem) -> tuple[set[int], bool]:
        """Return the nodes that the goals to achieve lead to next, and whether to act there.

        That is where the heuristic first stops driving, or else any node that a subgoal names.
        """
        domain, navigation, agent = self._domain, self._navigation, self._agent
        named_nodes = set[int]()
        for predicate, argument, value in problem.achieve_subgoals:
            flags = navigation.find_nodes(predicate, argument)
            named_nodes.update(
                np.flatnonzero(flags).tolist() if flags is not None and value else ()
            )
        state, rates = copy_state(problem.state), create_zero_rates(problem.task.rates)
        for _ in range(navigation.route_map.node_count if problem.heuristic else 0):
            assert problem.heuristic
            node, _ = navigation.get_position(state, agent)
            action = int(problem.heuristic.suggest(domain.rules, state, agent))
            if node in named_nodes or domain.action_name(action) == WAIT_ACTION_NAME:
                break
            while action != NO_ACTION:
                step_single_agent(domain, state, agent, action, rates, 0)
                action = domain.rules.ongoing_action(state, agent)
            if navigation.get_position(state, agent)[0] == node:
                return {node}, True
        return named_nodes, False

    def _is_idle(self, problem: Problem, statuses: Sequence[GoalStatus], action: int) -> bool:
        """Return whether nothing is left to achieve, and ``action`` waits or no action does."""
        wait_action = find_action(self._domain, problem.state, self._agent, WAIT_ACTION_NAME)
        return wait_action in (action, NO_ACTION) and all(
            status.holds for status in statuses if status.spec.kind == ACHIEVE
        )
