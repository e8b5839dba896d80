"""Turns assessments into planning problems, on a model that adapts to the estimated rates."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from adaptive_robot.core.finite_domain import FiniteDomain
from adaptive_robot.core.rng import Stream, derive, derive_stream_key
from adaptive_robot.core.state import IntArray, State
from adaptive_robot.goals.goal import ACHIEVE, Goal, GoalSpec
from adaptive_robot.goals.goal_set import build_goals
from adaptive_robot.goals.objective import get_planning_clauses
from adaptive_robot.loop.deadline_steering import DeadlineSteering
from adaptive_robot.loop.model_adaptation import ModelAdapter
from adaptive_robot.loop.team_coordination import get_intent_contents
from adaptive_robot.planning.deadlines.clauses import has_steered_clauses, is_decided_by_route
from adaptive_robot.planning.problem import Problem, Task
from adaptive_robot.records.types import Assessment
from adaptive_robot.scenario.mission import AgentConfig
from adaptive_robot.scenario.policies import get_exact_task
from adaptive_robot.synthesis.controller import PolicyController, get_controller


class ProblemBuilder:
    """Builds one robot's problems, which share a task until the goals or the rates change.

    Attributes:
        adapter: The model adaptation, as of the latest assessment.
        warm_start: The data that the last search left for the next. A goal change clears it.
        steering: Keeps the deadlines of the active goals, if there are any and the domain allows.
    """

    def __init__(self, config: AgentConfig) -> None:
        self.adapter = ModelAdapter(config)
        self.warm_start: Any = None
        self.steering: DeadlineSteering | None = None
        self._config = config
        self._domain = config.domain
        self._team = config.team
        self._task = Task(config.domain, config.rates, [], config.agent)
        self._clause_indices: list[list[int]] = []

    def build_problem(self, assessment: Assessment) -> Problem:
        """Adapt the model and the goals to ``assessment``, and return the problem in its state."""
        self.adapter.handle_assessment(assessment)
        self._update_task([status.spec for status in assessment.goals])
        automaton_states = [
            status.progress[index]
            for indices, status in zip(self._clause_indices, assessment.goals, strict=True)
            for index in indices
        ]
        state, step = self._domain.restore(assessment.state), assessment.moment.step
        if self._team:
            self._team.apply_intents(state, step, get_intent_contents(assessment))
        return self.build_problem_at(state, np.array(automaton_states, np.int64), step)

    def build_problem_at(self, state: State, automaton_states: IntArray, step: int) -> Problem:
        """Return the problem of the current task in any ``state``.

        Args:
            state: The state in which to decide.
            automaton_states: ``[clauses]``: the state of each clause of the task's objective.
            step: The step of the decision, which determines the RNG key and the horizon.
        """
        config = self._config
        rng_key = derive_stream_key(config.seed, Stream.PLANNER, step)
        if self._team:
            rng_key = derive(rng_key, config.agent)
        remaining_steps = config.steps - step
        return Problem(
            self._task, state, automaton_states, remaining_steps, rng_key, self.warm_start
        )

    def build_controller(self, assessment: Assessment) -> PolicyController:
        """Return the active policy's controller, after ``build_problem`` of ``assessment``."""
        policy_document = self._config.planner.policy
        assert policy_document
        assert isinstance(self._domain, FiniteDomain)
        robust_policy = self.adapter.robust_policy
        if not robust_policy:
            return get_controller(policy_document, self._domain, assessment.goals)
        task = get_exact_task(self._config, [status.spec for status in assessment.goals])
        assert task
        return PolicyController(
            robust_policy.policy,
            task.automaton,
            (task.unrolled.step_indices, task.unrolled.automaton_states),
        )

    def _update_task(self, specs: Sequence[GoalSpec]) -> None:
        goals, rates = self._task.goals, self.adapter.rates
        if specs != [goal.spec for goal in goals]:
            goals = self._set_goals(specs)
            self.warm_start = None
        if goals is not self._task.goals or rates != self._task.rates:
            self._task = Task(self._domain, rates, goals, self._config.agent)

    def _set_goals(self, specs: Sequence[GoalSpec]) -> list[Goal]:
        """Set up the steering for ``specs``, and return the goals with the remaining clauses.

        A simulation does not steer, so it would miss every deadline that only a route can keep.
        """
        config, goals = self._config, build_goals(specs, self._domain)
        # An exact solution already keeps the deadlines.
        is_steered = has_steered_clauses(goals, self._domain.navigation) and not get_exact_task(
            config, specs
        )
        self.steering = DeadlineSteering(config, goals) if is_steered else None
        navigation = self._domain.navigation if is_steered else None
        self._clause_indices = [
            [
                index
                for index, clause in enumerate(get_planning_clauses(goal))
                if goal.spec.kind == ACHIEVE or not is_decided_by_route(clause, navigation)
            ]
            for goal in goals
        ]
        return [
            replace(goal, clauses=tuple(goal.clauses[index] for index in indices))
            for goal, indices in zip(goals, self._clause_indices, strict=True)
        ]
