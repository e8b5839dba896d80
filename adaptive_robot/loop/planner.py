"""The planner stage, which answers each assessment with a decision."""

from __future__ import annotations

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from adaptive_robot.core.rules import NO_TRIP
from adaptive_robot.loop.problem_builder import ProblemBuilder
from adaptive_robot.loop.risk_budget import RiskBudget
from adaptive_robot.loop.speculative_search import SpeculativeSearch
from adaptive_robot.loop.strategy_selection import choose_without_search
from adaptive_robot.loop.team_coordination import coordinate_choice
from adaptive_robot.planning.budget import create_search
from adaptive_robot.planning.problem import PlanningResult, Problem, choose_greedy_action
from adaptive_robot.records.types import (
    BASIS_COORDINATION,
    BASIS_DEADLINE,
    BASIS_IDLE,
    BASIS_ONGOING,
    BASIS_SEARCH,
    BASIS_STOPPED,
    STOPPED,
    Assessment,
    Candidate,
    Decision,
    Intent,
    Stance,
)
from adaptive_robot.scenario.mission import AgentConfig

_MAX_CANDIDATES = 8


@dataclass(slots=True)
class _PendingDecision:
    """An assessment that has not been answered yet.

    Attributes:
        assessment: The assessment to answer.
        problem: The problem that was built from it.
        start_time: The value of ``time.perf_counter`` when it arrived.
        speculative_simulation_count: How many simulations of its search had run in advance, or
            ``None`` if it has no search yet.
    """

    assessment: Assessment
    problem: Problem
    start_time: float
    speculative_simulation_count: int | None = None

    @property
    def elapsed_seconds(self) -> float:
        """The real time since the assessment arrived."""
        return time.perf_counter() - self.start_time


class Planner:
    """Decides at each revision of the world, and searches ahead while the robot drives.

    A node passes each assessment to ``handle_assessment``, and calls ``run_slice`` for as long as
    ``has_work`` is true. A caller that can block uses ``compute_decision`` instead.
    """

    def __init__(self, config: AgentConfig) -> None:
        self._config = config
        self._settings = config.planner
        self._team = config.team
        self._problem_builder = ProblemBuilder(config)
        self._adapter = self._problem_builder.adapter
        self._risk_budget = RiskBudget(config, self._adapter)
        self._speculation = SpeculativeSearch(config, self._problem_builder)
        self._updates: list[Stance | Intent] = []
        self._revision = -1
        self._pending: _PendingDecision | None = None

    def warm_up(self) -> bool:
        """Compile the strategy, so that no decision waits for the compiler.

        Returns:
            ``False`` if a built-in search has to run as plain Python, and otherwise ``True``.
        """
        if self._settings.uses_policy:
            self._adapter.warm_up()
            return True
        no_automata = np.zeros(0, np.int64)
        problem = self._problem_builder.build_problem_at(self._config.start, no_automata, 0)
        if not self._settings.uses_search or self._settings.is_custom:
            choose_greedy_action(problem)
            return True
        search = create_search(problem, self._settings)
        search.run(0)
        search.get_result()
        return search.is_compiled

    def restore_state(self, remaining_risks: Mapping[str, float]) -> None:
        """Continue with the ``remaining_risks`` of a recorded decision, by goal name."""
        self._risk_budget.restore_state(remaining_risks)

    def handle_assessment(self, assessment: Assessment) -> None:
        """Start to decide on ``assessment``, and cancel any pending decision.

        An assessment whose revision is not new is ignored.
        """
        if assessment.moment.revision <= self._revision:
            return
        start_time = time.perf_counter()
        self._revision = assessment.moment.revision
        cancelled, self._pending = self._pending, None
        if cancelled and assessment.moment.step > cancelled.assessment.moment.step:
            self._speculation.shorten_deadline(start_time - cancelled.start_time)
        self._speculation.cancel_prediction()
        if assessment.over or self._settings.is_custom:
            self._speculation.discard_search()
        if not assessment.over:
            self._pending = _PendingDecision(
                assessment, self._build_problem(assessment), start_time
            )

    @property
    def has_work(self) -> bool:
        """Whether a decision is pending, or a speculative search can use more time."""
        return self._pending is not None or self._speculation.has_work

    def run_slice(self) -> Decision | None:
        """Work for a few milliseconds, and return the pending decision if that completes it."""
        if self._pending:
            return self._continue_decision(self._pending, blocking=False)
        self._speculation.run_slice()
        return None

    def finish_decision(self) -> Decision | None:
        """Block until the pending decision is made, and return it, or ``None`` if there is none."""
        return self._continue_decision(self._pending, blocking=True) if self._pending else None

    def compute_decision(self, assessment: Assessment) -> Decision:
        """Return the decision for ``assessment``, which must be new and of a running mission."""
        self.handle_assessment(assessment)
        decision = self.finish_decision()
        assert decision
        return decision

    def take_updates(self) -> list[Stance | Intent]:
        """Remove and return the records that must be published before the latest decision."""
        updates, self._updates = self._updates, []
        return updates

    def _build_problem(self, assessment: Assessment) -> Problem:
        previous_status = self._adapter.status
        problem = self._problem_builder.build_problem(assessment)
        status = self._adapter.status
        if status and status is not previous_status:
            intents = [update for update in self._updates if isinstance(update, Intent)]
            self._updates = [*intents, status]
        if self._settings.uses_search:
            problem = self._risk_budget.constrain_problem(problem, assessment)
        steering = self._problem_builder.steering
        if steering and self._settings.is_custom:
            problem = steering.restrict_problem(problem, assessment.goals)
        return problem

    def _continue_decision(self, pending: _PendingDecision, *, blocking: bool) -> Decision | None:
        assessment = pending.assessment
        if self._adapter.status and self._adapter.status.mode == STOPPED:
            self._pending = None
            self._speculation.discard_search()
            return Decision(assessment.moment, "", BASIS_STOPPED, assessment.has_surprise)
        if pending.speculative_simulation_count is None:
            selection = choose_without_search(
                self._config, self._problem_builder, assessment, pending.problem
            )
            if selection:
                return self._commit_choice(pending, *selection)
        choice = self._run_search(pending, blocking=blocking)
        return self._commit_choice(pending, BASIS_SEARCH, choice) if choice else None

    def _run_search(self, pending: _PendingDecision, *, blocking: bool) -> PlanningResult | None:
        """Search for one slice or to the end, and return the choice once the budget is spent."""
        search = self._speculation.get_search(pending.problem, pending.elapsed_seconds)
        if pending.speculative_simulation_count is None:
            pending.speculative_simulation_count = search.simulation_count
        if blocking:
            search.run_to_completion()
        elif not search.is_finished:
            search.run_slice()
        if not search.is_finished:
            return None
        choice = search.get_result()
        self._problem_builder.warm_start = choice.warm_start
        # A simulation's shield is weaker than that of the decision itself.
        actions = (choice.action, *(estimate.action for estimate in choice.estimates))
        action = next(filter(pending.problem.is_allowed, actions), None)
        return replace(
            choice,
            action=choose_greedy_action(pending.problem).action if action is None else action,
        )

    def _commit_choice(
        self, pending: _PendingDecision, basis: str, choice: PlanningResult
    ) -> Decision:
        """Fit ``choice`` to the deadlines and the team, charge its risk, and return it."""
        self._pending = None
        assessment, problem = pending.assessment, pending.problem
        steering, destination = self._problem_builder.steering, None
        if steering and basis != BASIS_ONGOING and not self._settings.is_custom:
            action = steering.review_action(problem, assessment.goals, choice.action)
            destination = steering.destination
            if action != choice.action:
                basis = BASIS_DEADLINE
                choice = replace(choice, action=action, macro_action=NO_TRIP, risks=None)
        if self._team:
            action, intent = coordinate_choice(self._team, assessment, problem, choice, destination)
            self._updates.append(intent)
            if action != choice.action:
                basis, choice = BASIS_COORDINATION, replace(choice, action=action)
        remaining_risks: dict[str, float] = {}
        if self._settings.uses_search:
            problem.task.hazardous_rate_names = problem.hazardous_rate_names
            remaining_risks = self._risk_budget.charge_choice(problem, choice)
            is_predictable = not (self._settings.is_custom or remaining_risks or self._team)
            if is_predictable and basis != BASIS_IDLE:
                self._speculation.schedule_prediction(problem, choice.action)
        return Decision(
            moment=assessment.moment,
            action=self._config.domain.action_name(choice.action),
            basis=basis,
            after_surprise=assessment.has_surprise,
            simulations=choice.simulation_count,
            simulations_ahead=pending.speculative_simulation_count or 0,
            simulated_steps=choice.simulated_step_count,
            milliseconds=round(1000 * pending.elapsed_seconds, 3),
            candidates=self._list_candidates(choice),
            risk_left=remaining_risks,
            trip=choice.macro_action,
        )

    def _list_candidates(self, choice: PlanningResult) -> tuple[Candidate, ...]:
        return tuple(
            Candidate(
                self._config.domain.action_name(estimate.action),
                estimate.simulation_count,
                estimate.value,
                estimate.standard_error if math.isfinite(estimate.standard_error) else None,
            )
            for estimate in choice.estimates[:_MAX_CANDIDATES]
        )
