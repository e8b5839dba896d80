"""Starts the search for the next decision while the robot is still executing the last one."""

from __future__ import annotations

import math
from dataclasses import replace

from adaptive_robot.core.domain import step_single_agent
from adaptive_robot.core.rules import NO_ACTION
from adaptive_robot.core.state import copy_state, create_zero_rates
from adaptive_robot.loop.problem_builder import ProblemBuilder
from adaptive_robot.planning.budget import BudgetedSearch, create_budgeted_search
from adaptive_robot.planning.custom import CustomSearch
from adaptive_robot.planning.problem import Problem
from adaptive_robot.scenario.mission import AgentConfig

_MIN_DEADLINE_SECONDS = 0.05


class SpeculativeSearch:
    """Owns a planner's current search, which may be for a predicted problem.

    If the predicted problem occurs, its search continues; any other problem starts a new search.
    Speculation therefore saves time, and never changes a decision under a simulation budget.
    """

    def __init__(self, config: AgentConfig, problem_builder: ProblemBuilder) -> None:
        self._config = config
        self._settings = config.planner
        self._problem_builder = problem_builder
        self._search: BudgetedSearch | CustomSearch | None = None
        self._last_decision: tuple[Problem, int] | None = None

    @property
    def has_work(self) -> bool:
        """Whether a prediction is scheduled, or the current search can use more time."""
        can_continue = self._search is not None and self._search.can_use_idle_time
        return self._last_decision is not None or can_continue

    def get_search(
        self, problem: Problem, elapsed_seconds: float = 0.0
    ) -> BudgetedSearch | CustomSearch:
        """Return the current search if it is for ``problem``, and otherwise start a new one.

        ``elapsed_seconds`` counts towards the deadline of a new search.
        """
        if self._search is None or not self._search.problem.is_equivalent(problem):
            self._search = create_budgeted_search(problem, self._settings, elapsed_seconds)
        return self._search

    def discard_search(self) -> None:
        """Drop the current search, which also cancels a custom planner's thread."""
        self._search = None

    def schedule_prediction(self, problem: Problem, action: int) -> None:
        """Make the next slice start on the problem that follows ``action`` in ``problem``."""
        self._last_decision = problem, action

    def cancel_prediction(self) -> None:
        """Cancel a scheduled prediction. A search that has already started is kept."""
        self._last_decision = None

    def run_slice(self) -> None:
        """Start the scheduled speculative search, or continue it for a few milliseconds."""
        if self._last_decision:
            problem, action = self._last_decision
            self._last_decision = None
            if next_problem := self._predict_next_problem(problem, action):
                self.get_search(next_problem)
            else:
                self.discard_search()
        elif self._search:
            self._search.run_slice()

    def shorten_deadline(self, overrun_seconds: float) -> None:
        """Limit later searches, because a step ended ``overrun_seconds`` into its own decision."""
        deadline = max(overrun_seconds / 4, _MIN_DEADLINE_SECONDS)
        if deadline < (self._settings.deadline or math.inf):
            self._settings = replace(self._settings, deadline=deadline)
            self.discard_search()

    def _predict_next_problem(self, problem: Problem, action: int) -> Problem | None:
        """Return the problem after ``action`` under zero rates, or ``None`` at the step limit."""
        task, step_limit = problem.task, self._config.steps
        domain, agent = task.domain, task.agent
        state, automaton_states = copy_state(problem.state), problem.automaton_states.copy()
        step = step_limit - problem.steps_left
        while action != NO_ACTION:
            task.objective.advance_automata(automaton_states, domain.rules, state, agent, action)
            step_single_agent(domain, state, agent, action, create_zero_rates(task.rates), 0)
            if domain.senses:
                domain.senses.observe(domain.rules, copy_state(state), state, agent)
            action = domain.rules.ongoing_action(state, agent)
            step += 1
        if step >= step_limit:
            return None
        return self._problem_builder.build_problem_at(state, automaton_states, step)
