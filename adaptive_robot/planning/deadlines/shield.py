"""Finds the actions after which a robot can keep its deadlines, with a margin for failures."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np

from adaptive_robot.core.domain import Domain, step_single_agent
from adaptive_robot.core.rules import NO_ACTION, WAIT_ACTION_NAME
from adaptive_robot.core.state import State, copy_state, create_zero_rates
from adaptive_robot.core.vocabulary import Literal
from adaptive_robot.goals.goal import Goal
from adaptive_robot.goals.objective import tabulate_clauses
from adaptive_robot.goals.tracker import GoalStatus
from adaptive_robot.planning.deadlines.clauses import NO_DEADLINE, build_deadline_clauses
from adaptive_robot.planning.deadlines.route_search import find_safe_route
from adaptive_robot.planning.deadlines.routes import ClassRoutes
from adaptive_robot.planning.deadlines.schedule import Schedule, Scheduler
from adaptive_robot.planning.problem import Problem

_ROUNDING_FACTOR = 1 + 1e-9


class Deadline(NamedTuple):
    """A pending deadline: the index of its clause, and the steps left in the mission when due."""

    clause: int
    steps_left: float


class DeadlineAdvice(NamedTuple):
    """What the deadlines require of one decision.

    Attributes:
        safe_actions: The node at which each safe action ends. An action is safe if it keeps the
            margin or is no riskier than one that does, or else if it has the least risk.
        backup_action: The safe action that meets the earliest deadline soonest.
        backup_destination: The node to which it leads.
        pending: The deadlines that are due within the mission, earliest first.
        find_route: ``find_safe_route`` from this decision, for ``destinations`` and ``must_act``.
    """

    safe_actions: dict[int, int]
    backup_action: int
    backup_destination: int | None
    pending: list[Deadline]
    find_route: Callable[[Collection[int] | None, bool], list[int]]


class _Transition(NamedTuple):
    """An action that was simulated without chance, and the automaton states after each step."""

    action: int
    is_attempt: bool
    automaton_states: list[list[int]]
    position: tuple[int, int]
    routes: ClassRoutes


class DeadlineShield:
    """Simulates each action in the domain, and then searches the abstraction for a schedule.

    Args:
        domain: A domain with a ``navigation``.
        goals: The active goals, of which at least one has a deadline.
        step_count: The length of the mission.
    """

    def __init__(self, domain: Domain, goals: Sequence[Goal], step_count: int) -> None:
        assert domain.navigation
        self._domain, self._navigation = domain, domain.navigation
        self._clauses, self._node_classes = build_deadline_clauses(
            goals, self._navigation, step_count
        )
        self._class_list: list[int] = self._node_classes.tolist()
        self._objective = tabulate_clauses(
            [
                (goals[each.goal_index], goals[each.goal_index].clauses[each.clause_index])
                for each in self._clauses
            ]
        )
        self._get_routes = functools.lru_cache(maxsize=8)(self._create_routes)

    def compute_advice(
        self, problem: Problem, statuses: Sequence[GoalStatus], *, ignores_horizon: bool = False
    ) -> DeadlineAdvice:
        """Return the advice for ``problem``. A deadline that cannot be kept is left out.

        Args:
            problem: The decision. Only its allowed actions are considered.
            statuses: The status of each of the goals.
            ignores_horizon: Whether deadlines beyond the end of the mission count too.
        """
        states = [statuses[each.goal_index].progress[each.clause_index] for each in self._clauses]
        transitions = [
            self._simulate_action(problem, states, action) for action in problem.allowed_actions
        ]
        indices = [
            index
            for index, clause in enumerate(self._clauses)
            if clause.needs_route
            or any(self._meets_deadline(each, index, states) for each in transitions)
        ]
        horizon = math.inf if ignores_horizon else problem.steps_left
        compute_advice = functools.partial(self._compute_advice_for, problem, states, transitions)
        if advice := compute_advice(indices, horizon):
            return advice
        advice, kept_indices = compute_advice([], horizon), list[int]()
        assert advice
        for index in indices:
            if extended_advice := compute_advice([*kept_indices, index], problem.steps_left):
                advice, kept_indices = extended_advice, [*kept_indices, index]
        return advice

    def _compute_advice_for(
        self,
        problem: Problem,
        states: Sequence[int],
        transitions: Sequence[_Transition],
        indices: Sequence[int],
        horizon: float,
    ) -> DeadlineAdvice | None:
        """Return the advice for the clauses at ``indices``, or ``None`` if no action keeps them."""
        delay_model = self._navigation.get_delay_model(problem.state, problem.task.rates)
        clauses = [self._clauses[index] for index in indices]
        scheduler = Scheduler(clauses, self._class_list, delay_model, horizon)
        start = Schedule(
            [states[i] for i in indices], [0] * len(indices), [math.inf] * len(indices)
        )
        schedules = {}
        for transition in transitions:
            schedule = start.copy()
            for time, successors in enumerate(transition.automaton_states):
                schedule.time = time
                scheduler.record_successors(schedule, [successors[index] for index in indices])
                if time == 0 and transition.is_attempt:
                    scheduler.record_attempt(schedule)
            schedule.node, schedule.heading = transition.position
            if any(0 < time < math.inf for time in schedule.first_met_times):
                schedule.destination = schedule.node
            if completed := scheduler.complete_schedule(schedule, transition.routes):
                schedules[transition.action] = completed
        if not schedules:
            return None
        least_risk = min(schedule.risk for schedule in schedules.values())
        max_risk = max(
            [least_risk, *(each.risk for each in schedules.values() if not each.is_risky)]
        )
        safe_actions = {
            each.action: each.position[0]
            for each in transitions
            if each.action in schedules
            and schedules[each.action].risk <= max_risk * _ROUNDING_FACTOR
        }

        peeked = self._peek_states(problem, problem.state, states)
        start.states = [peeked[index] for index in indices]
        pending = scheduler.list_pending(start)
        start.node, start.heading = self._navigation.get_position(problem.state, problem.task.agent)
        is_open = {
            each.action: each.routes.is_open(start.node, each.position[0]) for each in transitions
        }

        def rank_action(action: int) -> tuple[bool, list[float], bool, float]:
            schedule = schedules[action]
            met_times = [schedule.first_met_times[index] for _, index in pending]
            return not is_open[action], met_times, not self._is_wait(action), schedule.risk

        deadlines = [
            Deadline(indices[index], problem.steps_left - slack) for slack, index in pending
        ]

        def find_route(destinations: Collection[int] | None, must_act: bool) -> list[int]:
            routes = self._get_state_routes(problem, problem.state)
            return find_safe_route(scheduler, start, routes, destinations, must_act=must_act)

        backup = min(safe_actions, key=rank_action)
        return DeadlineAdvice(
            safe_actions, backup, schedules[backup].destination, deadlines, find_route
        )

    def _simulate_action(self, problem: Problem, states: Sequence[int], action: int) -> _Transition:
        domain, agent = self._domain, problem.task.agent
        state, rates = copy_state(problem.state), create_zero_rates(problem.task.rates)
        is_attempt = (
            not self._is_wait(action) and domain.rules.ongoing_action(state, agent) != action
        )
        history, current_action = [], action
        while current_action != NO_ACTION:
            states = [
                self._objective.compute_successor(
                    index, each, domain.rules, state, agent, current_action
                )
                for index, each in enumerate(states)
            ]
            history.append(states)
            step_single_agent(domain, state, agent, current_action, rates, 0)
            current_action = domain.rules.ongoing_action(state, agent)
        history.append(self._peek_states(problem, state, states, is_optimistic=True))
        position = self._navigation.get_position(state, agent)
        return _Transition(
            action, is_attempt, history, position, self._get_state_routes(problem, state)
        )

    def _get_state_routes(self, problem: Problem, state: State) -> ClassRoutes:
        subgoals = problem.safety_subgoals
        delays = self._navigation.get_edge_delays(
            state, problem.task.agent, problem.task.rates, subgoals
        )
        return self._get_routes(delays.tobytes(), subgoals)

    def _peek_states(
        self, problem: Problem, state: State, states: Sequence[int], *, is_optimistic: bool = False
    ) -> list[int]:
        """Return the successors of ``states`` in ``state``, whose action is not chosen yet.

        If it ``is_optimistic``, that action suits each clause, and otherwise the robot waits.
        """
        objective, rules, agent = self._objective, self._domain.rules, problem.task.agent
        node_class = self._class_list[self._navigation.get_position(state, agent)[0]]
        return [
            clause.successors[node_class][current]
            if is_optimistic and objective.clauses[index]["depends_on_action"]
            else objective.compute_successor(index, current, rules, state, agent, NO_ACTION)
            for index, (clause, current) in enumerate(zip(self._clauses, states, strict=True))
        ]

    def _meets_deadline(self, transition: _Transition, index: int, states: Sequence[int]) -> bool:
        """Return whether ``transition`` itself meets a pending deadline of the clause ``index``."""
        history = [states, *transition.automaton_states]
        if self._objective.clauses[index]["depends_on_action"]:
            history.pop()
        slacks = [self._clauses[index].slacks[each[index]] for each in history]
        return any(after >= before != NO_DEADLINE for before, after in itertools.pairwise(slacks))

    def _is_wait(self, action: int) -> bool:
        return self._domain.action_name(action) == WAIT_ACTION_NAME

    def _create_routes(self, delay_bytes: bytes, subgoals: frozenset[Literal]) -> ClassRoutes:
        """Return the routes for the delays, which also avoid the nodes that ``subgoals`` forbid."""
        route_map, delays = self._navigation.route_map, np.frombuffer(delay_bytes).copy()
        for predicate, argument, value in subgoals:
            flags = self._navigation.find_nodes(predicate, argument)
            if flags is not None and not value:
                delays[flags[route_map.targets]] = np.inf
        return ClassRoutes(route_map, self._node_classes, delays)
