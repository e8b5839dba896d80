"""The input and output of every strategy, and the greedy baseline, which needs nothing more."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from adaptive_robot.compilation import Kernel, compile_kernel
from adaptive_robot.core.domain import Domain, is_legal_action
from adaptive_robot.core.rules import NO_ACTION, NO_TRIP, Heuristic
from adaptive_robot.core.state import (
    BoolArray,
    FloatArray,
    IntArray,
    Rates,
    State,
    are_states_equal,
    copy_state,
    create_zero_rates,
)
from adaptive_robot.core.vocabulary import Literal
from adaptive_robot.errors import InputError
from adaptive_robot.goals.automaton import INITIAL_STATE
from adaptive_robot.goals.bounds import get_risk_bounds
from adaptive_robot.goals.formula import iter_literals
from adaptive_robot.goals.goal import ACHIEVE, MAINTAIN, Goal, build_goal
from adaptive_robot.goals.node_labels import is_positional
from adaptive_robot.goals.objective import Objective, build_objective, get_planning_clauses
from adaptive_robot.goals.subgoals import find_subgoals
from adaptive_robot.planning.hazards import Hazard, HazardProbe
from adaptive_robot.planning.shield import Shield
from adaptive_robot.planning.workspace import Workspace, create_workspace


class Task:
    """A model and the goals to pursue in it. It is reused from one decision to the next.

    Attributes:
        domain: The domain to plan in.
        rates: The probabilities that the planner assumes.
        goals: The active goals.
        agent: The index of the planning agent.
        objective: ``goals`` as arrays.
        may_change_reward: By action, whether it can change the reward rate. The last entry applies
            to all higher action numbers.
        hazardous_rate_names: The rates at which an earlier decision found that an action can
            violate a hard constraint by failing. Simulations avoid such actions.
    """

    def __init__(self, domain: Domain, rates: Rates, goals: Sequence[Goal], agent: int = 0) -> None:
        self.domain = domain
        self.rates = rates
        self.goals = goals
        self.agent = agent
        self.objective: Objective = build_objective(goals)
        self.may_change_reward = self._find_reward_changing_actions()
        self.hazardous_rate_names = frozenset[str]()
        self._kernels: dict[tuple[Any, ...], Any] = {}
        self._workspaces: dict[int, Workspace] = {}

    @cached_property
    def avoidance_goals(self) -> list[Goal]:
        """For each chance constraint, the goal that its bad event never occurs."""
        goals = []
        for bound in get_risk_bounds(
            [goal.spec for goal in self.goals if goal.spec.is_chance_constraint and goal.clauses]
        ):
            with contextlib.suppress(InputError):  # The negated formula may be too complex.
                spec = replace(bound.goal, formula=f"not ({bound.event_formula})")
                goals.append(build_goal(spec, self.domain.vocabulary))
        return goals

    @cached_property
    def hazard_clauses(self) -> list[int]:
        """The indices of the hard constraints that an action's random outcome may violate."""
        if self.domain.panel:  # Forbidding a few points of a continuous space would change nothing.
            return []
        navigation, action_predicates = (
            self.domain.navigation,
            self.domain.vocabulary.action_predicates,
        )
        # Where a failed move leaves the robot in place, chance cannot bring it to a forbidden node.
        if navigation and navigation.can_slip_sideways:
            navigation = None
        clauses = ((goal, clause) for goal in self.goals for clause in get_planning_clauses(goal))
        return [
            index
            for index, (goal, clause) in enumerate(clauses)
            if goal.is_hard_constraint
            and not all(
                literal.predicate in action_predicates or is_positional(literal, navigation)
                for condition in clause.conditions
                for literal in iter_literals(condition)
            )
        ]

    def compile_kernel(self, kernel: Kernel, *arguments: object, rollout: Any) -> Kernel:
        """Return ``kernel`` compiled for ``arguments``, or unchanged if it cannot be compiled.

        The result is cached by the type of ``rollout``, the only one that varies within a task.
        """
        cache_key = (kernel, type(rollout), *map(type, rollout))
        if cache_key not in self._kernels:
            self._kernels[cache_key] = compile_kernel(kernel, *arguments)
        return cast(Kernel, self._kernels[cache_key])

    def get_workspace(self, thread_index: int, template: State) -> Workspace:
        """Return the workspace for ``thread_index``. A new one has the shapes of ``template``."""
        if thread_index not in self._workspaces:
            self._workspaces[thread_index] = create_workspace(
                self.domain, template, shares_rules=thread_index == 0
            )
        return self._workspaces[thread_index]

    def _find_reward_changing_actions(self) -> BoolArray:
        domain = self.domain
        if domain.panel:
            return np.ones(1, np.bool_)
        # With an automaton or another agent, the reward rate can change under any action.
        is_time_dependent = len(self.objective.clauses) > 0 or domain.agents > 1
        may_change_reward = np.full(domain.action_limit, is_time_dependent)
        conditions = (condition for goal in self.goals for condition in goal.reward_conditions)
        predicates = {
            each.predicate for condition in conditions for each in iter_literals(condition)
        }
        for predicate in predicates:
            may_change_reward |= domain.may_change(predicate)
        return may_change_reward


@dataclass(frozen=True, eq=False)
class Problem:
    """One decision: a task in one state.

    Attributes:
        task: The model and the goals.
        state: The agent's belief. Planners do not modify it.
        automaton_states: ``[clauses]``, the automaton state of each clause of the objective.
        steps_left: The number of steps until the mission ends.
        key: The RNG key of the search.
        warm_start: What the previous decision's search learned for the same goals.
        risk_budget: The remaining risk for each chance constraint, if risks must be estimated.
        shielded_actions: The actions that an exact risk table allows, if there is such a table.
        rollout: The risk table's policy, which then replaces the domain's heuristic in rollouts.
    """

    task: Task
    state: State
    automaton_states: IntArray
    steps_left: int
    key: int
    warm_start: Any = None
    risk_budget: FloatArray | None = None
    shielded_actions: list[int] | None = None
    rollout: Any = None

    @cached_property
    def shield(self) -> Shield:
        """A shield with scratch space for this problem."""
        shield, names = self._deterministic_shield, self.hazardous_rate_names
        if not names:
            return shield
        rates = shield.deterministic_rates._replace(**dict.fromkeys(names, 1.0))
        return shield._replace(hazard_rates=rates, has_hazards=True)

    @cached_property
    def hazardous_rate_names(self) -> frozenset[str]:
        """The task's ``hazardous_rate_names``, and those that this problem's actions reveal."""
        names = (hazard.rate_names for hazard in self._hazards if hazard.is_failure)
        return self.task.hazardous_rate_names.union(*names)

    @cached_property
    def allowed_actions(self) -> list[int]:
        """The legal actions that the maintain goals allow."""
        if self.shielded_actions is not None:
            return self.shielded_actions
        hazardous_actions = {hazard.action for hazard in self._hazards}
        actions = self._actions_safe_as_intended
        return [action for action in actions if action not in hazardous_actions] or actions

    @cached_property
    def heuristic(self) -> Heuristic | None:
        """The domain's heuristic for the current subgoals, or ``None`` if it has none."""
        return self.task.domain.guide(self.state, self._subgoals)

    @cached_property
    def risk_averse_heuristic(self) -> Heuristic | None:
        """A heuristic that also avoids the bad event of every chance constraint."""
        return self.task.domain.guide(self.state, self._subgoals | self._avoidance_subgoals)

    @cached_property
    def achieve_subgoals(self) -> frozenset[Literal]:
        """The literals that the goals to achieve need next."""
        return self._find_subgoals(ACHIEVE)

    @cached_property
    def safety_subgoals(self) -> frozenset[Literal]:
        """The literals to keep true for the hard constraints, and to avoid every bounded event."""
        return self._avoidance_subgoals | self._find_subgoals(MAINTAIN)

    @cached_property
    def heuristic_action(self) -> int:
        """The heuristic's action, or ``NO_ACTION`` if there is none or it is not allowed."""
        if self.heuristic is None:
            return NO_ACTION
        task = self.task
        # A team heuristic writes to the state.
        state = copy_state(self.state) if task.domain.agents > 1 else self.state
        action = int(self.heuristic.suggest(task.domain.rules, state, task.agent))
        return action if self.is_allowed(action) else NO_ACTION

    def is_allowed(self, action: Any) -> bool:
        """Return whether ``action`` is in ``allowed_actions``, or is continuous, legal and safe."""
        task, domain = self.task, self.task.domain
        is_listed = isinstance(action, (int, np.integer)) and action in self.allowed_actions
        return is_listed or (
            domain.panel is not None
            and is_legal_action(domain, self.state, task.agent, action)
            and not self.shield.score_violations(
                task.objective, self.automaton_states, domain.rules, self.state, task.agent, action
            )
        )

    def is_equivalent(self, other: Problem) -> bool:
        """Return whether a search of ``other`` is also a search of this problem."""
        return (
            (self.task, self.steps_left, self.key) == (other.task, other.steps_left, other.key)
            and self.warm_start is other.warm_start
            and self.risk_budget is other.risk_budget
            and self.shielded_actions is other.shielded_actions
            and np.array_equal(self.automaton_states, other.automaton_states)
            and are_states_equal(self.state, other.state)
        )

    @cached_property
    def _actions_safe_as_intended(self) -> list[int]:
        task = self.task
        actions = np.empty(task.domain.action_limit + 1, np.int64)
        action_count = self._deterministic_shield.list_allowed_actions(
            task.objective,
            self.automaton_states,
            task.domain.rules,
            self.state,
            task.agent,
            actions,
        )
        safe_actions: list[int] = actions[:action_count].tolist()
        return safe_actions

    @cached_property
    def _hazards(self) -> list[Hazard]:
        task = self.task
        # An exact risk table already accounts for every outcome.
        if not task.hazard_clauses or self.rollout or len(self._actions_safe_as_intended) == 1:
            return []
        if task.domain.rules.ongoing_action(self.state, task.agent) != NO_ACTION:
            return []  # It was probed when it started.
        probe = HazardProbe(
            task.domain,
            task.objective,
            task.hazard_clauses,
            self.automaton_states,
            self.state,
            task.agent,
        )
        return list(probe.iter_hazards(self._actions_safe_as_intended, task.rates))

    @cached_property
    def _deterministic_shield(self) -> Shield:
        rates = create_zero_rates(self.task.rates)
        return Shield(
            deterministic_rates=rates,
            hazard_rates=rates,
            has_hazards=False,
            scratch_state=copy_state(self.state),
            scratch_automaton_states=self.automaton_states.copy(),
            joint_action=np.full(self.task.domain.agents, NO_ACTION, np.int64),
        )

    @cached_property
    def _subgoals(self) -> frozenset[Literal]:
        return self._find_subgoals(ACHIEVE, MAINTAIN)

    @cached_property
    def _avoidance_subgoals(self) -> frozenset[Literal]:
        subgoals = (
            find_subgoals(goal, [INITIAL_STATE] * len(goal.clauses), self._evaluate_literal)
            for goal in self.task.avoidance_goals
        )
        return frozenset[Literal]().union(*subgoals)

    def _find_subgoals(self, *kinds: str) -> frozenset[Literal]:
        peeked_states = iter(self._peek_automaton_states())
        subgoals = frozenset[Literal]()
        for goal in self.task.goals:
            automaton_states = [next(peeked_states) for _ in get_planning_clauses(goal)]
            if goal.spec.kind in kinds and not goal.spec.is_chance_constraint:
                subgoals |= find_subgoals(goal, automaton_states, self._evaluate_literal)
        return subgoals

    def _peek_automaton_states(self) -> list[int]:
        """Return the automaton states after reading ``state``, except for hard constraints."""
        objective, rules, agent = self.task.objective, self.task.domain.rules, self.task.agent
        return [
            automaton_state
            if objective.clauses[clause]["is_hard_constraint"]
            else objective.peek_clause(clause, automaton_state, rules, self.state, agent)
            for clause, automaton_state in enumerate(self.automaton_states)
        ]

    def _evaluate_literal(self, literal: Literal) -> bool:
        predicate, argument, value = literal
        rules, agent = self.task.domain.rules, self.task.agent
        return rules.holds(self.state, agent, NO_ACTION, predicate, argument) == value


@dataclass(frozen=True)
class ActionValue:
    """A search's estimate of the value of an action.

    Attributes:
        action: The first action of the simulations.
        simulation_count: The number of simulations behind the estimate.
        value: The mean value, or the mean advantage if the search has a baseline.
        standard_error: The standard error of ``value``, or infinity if it is unknown.
    """

    action: int
    simulation_count: int
    value: float
    standard_error: float


@dataclass(frozen=True)
class PlanningResult:
    """The action that a strategy has chosen, with the statistics of its search.

    Attributes:
        action: The chosen action.
        simulation_count: The number of simulations that were run.
        simulated_step_count: The total number of steps in those simulations.
        estimates: The action values, in descending order.
        warm_start: Data for the search of the next decision.
        macro_action: The first macro-action of the best sequence, or ``NO_TRIP``.
        risks: The estimated risk of ``action`` itself for each chance constraint, if any.
    """

    action: int
    simulation_count: int = 0
    simulated_step_count: int = 0
    estimates: tuple[ActionValue, ...] = ()
    warm_start: Any = field(default=None, compare=False)
    macro_action: int = NO_TRIP
    risks: FloatArray | None = field(default=None, compare=False)


def choose_greedy_action(problem: Problem) -> PlanningResult:
    """Return the heuristic's action if that is allowed, and otherwise the first allowed action."""
    action = problem.heuristic_action
    return PlanningResult(problem.allowed_actions[0] if action == NO_ACTION else action)
