"""Carries the remaining budget of each probability bound from one online decision to the next."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from adaptive_robot.core.rng import Stream, derive_stream_key, uniform
from adaptive_robot.core.state import FloatArray, Rates
from adaptive_robot.goals.bounds import get_risk_bounds
from adaptive_robot.goals.goal import GoalSpec
from adaptive_robot.goals.tracker import PENDING
from adaptive_robot.loop.model_adaptation import ModelAdapter
from adaptive_robot.planning.problem import PlanningResult, Problem
from adaptive_robot.planning.rollouts import TableRollout
from adaptive_robot.records.types import Assessment
from adaptive_robot.scenario.mission import AgentConfig
from adaptive_robot.scenario.policies import get_exact_task
from adaptive_robot.synthesis.certificate import CERTIFIED
from adaptive_robot.synthesis.exact import create_solver
from adaptive_robot.synthesis.policy import select_components
from adaptive_robot.synthesis.risk_table import RiskTable
from adaptive_robot.synthesis.task import PolicyTask
from adaptive_robot.synthesis.unrolled_automaton import FIRST_RISK_INDEX, ROOT_STAGE


class _PendingCharge(NamedTuple):
    """A chosen action, and the budgets that remain once it has been executed."""

    action_name: str
    action: int
    remaining_risks: dict[GoalSpec, float]


class RiskBudget:
    """The risk that an online planner may still take under each probability bound.

    A goal keeps its budget when the other goals or the rates change. A planner that starts during
    a mission has a budget of 0, unless ``restore_state`` provides another.
    """

    def __init__(self, config: AgentConfig, adapter: ModelAdapter) -> None:
        self._config = config
        self._adapter = adapter
        self._remaining_risks: dict[GoalSpec, float] = {}
        self._restored_risks: Mapping[str, float] = {}
        self._shield: _RiskShield | None = None
        self._previous_assessment: Assessment | None = None
        self._pending_charge: _PendingCharge | None = None

    def restore_state(self, remaining_risks: Mapping[str, float]) -> None:
        """Continue with the ``remaining_risks`` of a recorded decision, by goal name."""
        self._restored_risks = remaining_risks

    def constrain_problem(self, problem: Problem, assessment: Assessment) -> Problem:
        """Return ``problem`` restricted to the remaining budgets.

        Call this with every ``assessment``, because it also applies the last decision's charge.
        With an exact model the result is shielded; otherwise it carries the budgets to the search.
        """
        previous, self._previous_assessment = self._previous_assessment, assessment
        elapsed_steps = assessment.moment.step - previous.moment.step if previous else 0
        was_executed = self._apply_pending_charge(problem, assessment, elapsed_steps)
        specs = [goal.spec for goal in assessment.goals]
        task = get_exact_task(self._config, specs)
        has_chance_constraints = any(spec.is_chance_constraint for spec in specs)
        if not (task or has_chance_constraints):
            self._shield = None
            return problem
        is_restart = previous is None and assessment.moment.step > 0
        for bound in get_risk_bounds(specs):
            restored_risk = 0.0 if task else self._restored_risks.get(bound.goal.name, 0.0)
            initial_risk = restored_risk if is_restart else bound.limit
            self._remaining_risks.setdefault(bound.goal, initial_risk)
        if task:
            is_in_sync = was_executed or not elapsed_steps
            shield = self._update_shield(problem, assessment, task, is_in_sync=is_in_sync)
            # A mission that waits for new goals outlasts the exact solution.
            if not shield.has_ended:
                return shield.restrict_problem(problem)
            if not has_chance_constraints:
                return problem
        else:
            self._shield = None
        # An event that has occurred, or no longer can, does not constrain the search.
        budgets = [
            self._remaining_risks[goal.spec] if goal.verdict == PENDING else math.inf
            for goal in assessment.goals
            if goal.spec.is_chance_constraint
        ]
        return replace(problem, risk_budget=np.array(budgets))

    def charge_choice(self, problem: Problem, choice: PlanningResult) -> dict[str, float]:
        """Record ``choice`` for ``problem``, and return the budget that it leaves, by goal name."""
        specs = [goal.spec for goal in problem.task.goals if goal.spec.is_chance_constraint]
        remaining_risks = {spec: self._remaining_risks[spec] for spec in specs}
        if choice.risks is not None:
            for spec, risk in zip(specs, choice.risks.tolist(), strict=True):
                # The remainder is conditional on this action not causing the bounded event.
                budget = remaining_risks[spec]
                remaining_risks[spec] = (budget - risk) / (1 - risk) if risk < budget else 0.0
        action_name = self._config.domain.action_name(choice.action)
        self._pending_charge = _PendingCharge(action_name, choice.action, remaining_risks)
        return {spec.name: risk for spec, risk in remaining_risks.items()}

    def _apply_pending_charge(
        self, problem: Problem, assessment: Assessment, elapsed_steps: int
    ) -> bool:
        """Deduct the last decision's risk, and return whether it was the last step's action."""
        charge, self._pending_charge = self._pending_charge, None
        if charge is None:
            return False
        was_executed = elapsed_steps == 1 and charge.action_name == assessment.action
        if was_executed or elapsed_steps > 1:
            self._remaining_risks |= charge.remaining_risks
        if was_executed and self._shield:
            state_index = int(problem.state.flat_index[0])
            self._remaining_risks |= self._shield.apply_action(charge.action, state_index)
        return was_executed

    def _update_shield(
        self, problem: Problem, assessment: Assessment, task: PolicyTask, *, is_in_sync: bool
    ) -> _RiskShield:
        """Return the shield, which is rebuilt if the model changed or it missed a transition."""
        robust_policy, rates = self._adapter.robust_policy, self._adapter.rates
        is_uncertified = robust_policy is not None and robust_policy.verdict != CERTIFIED
        model_key = task, rates, is_uncertified
        if self._shield and self._shield.model_key == model_key and is_in_sync:
            return self._shield
        step, state_index = assessment.moment.step, int(problem.state.flat_index[0])
        limits = tuple(
            0.0 if is_uncertified else self._remaining_risks[bound.goal] for bound in task.bounds
        )
        if step:
            task = task.create_remaining_task(state_index, assessment.goals, problem.steps_left)
        mixture_sample = uniform(
            derive_stream_key(self._config.mixture_seed, Stream.POLICY_MIXTURE, step), 0
        )
        fallback = _get_fallback_policy(task, rates, limits)
        risk_table = fallback.select_risk_table(mixture_sample)
        self._shield = _RiskShield(model_key, risk_table, fallback.slack, state_index)
        return self._shield


class _RiskShield:
    """Allows the actions whose risk exceeds that of a fallback policy by at most the slack.

    Attributes:
        model_key: Identifies the task and the rates for which it is valid.
    """

    def __init__(
        self, model_key: object, risk_table: RiskTable, slack: FloatArray, state_index: int
    ) -> None:
        self.model_key = model_key
        self._table = risk_table
        self._slack = slack
        self._stage_count, self._position_count = risk_table.action_table.shape
        self._stage = risk_table.get_next_stage(ROOT_STAGE, state_index)
        self._position = state_index % self._position_count

    @property
    def has_ended(self) -> bool:
        """Whether the episode of the task is over."""
        return bool(self._stage == self._stage_count)

    def restrict_problem(self, problem: Problem) -> Problem:
        """Return ``problem`` with only the allowed actions, and the fallback as its rollout."""
        table, stages = self._table, self._table.task.unrolled
        self._position = int(problem.state.flat_index[0]) % self._position_count
        added_risks = table.compute_added_risks(self._stage, self._position)
        is_allowed = (added_risks <= self._slack).all(axis=1)
        rollout_state = np.zeros(2, np.int64)
        rollout = TableRollout(
            table.action_table,
            stages.next_stages,
            stages.letters.ravel(),
            self._stage,
            rollout_state,
        )
        return replace(
            problem, shielded_actions=np.flatnonzero(is_allowed).tolist(), rollout=rollout
        )

    def apply_action(self, action: int, state_index: int) -> dict[GoalSpec, float]:
        """Follow ``action`` to the state ``state_index``, and return each goal's total budget."""
        table = self._table
        if self.has_ended:
            return {}
        added_risk = table.compute_added_risks(self._stage, self._position)[action]
        self._slack = (self._slack - added_risk).clip(0)
        self._stage = table.get_next_stage(self._stage, state_index)
        budgets = table.get_risks(self._stage, state_index % self._position_count) + self._slack
        goals = (bound.goal for bound in table.task.bounds)
        return dict(zip(goals, budgets.tolist(), strict=True))


class _FallbackPolicy:
    """The optimal mixture of deterministic policies under the risk ``limits``.

    Attributes:
        slack: ``[bounds]``: the part of each limit that the mixture does not use.
    """

    def __init__(self, task: PolicyTask, rates: Rates, limits: tuple[float, ...]) -> None:
        task = task.with_rates(rates)
        solver = create_solver(task)
        policy = self._policy = solver.find_policy(np.array(limits))
        self._get_risk_table = functools.cache(
            lambda index: RiskTable(task, policy.action_tables[index])
        )
        self.slack: FloatArray = (limits - solver.evaluate_policy(policy)[FIRST_RISK_INDEX:]).clip(
            0
        )

    def select_risk_table(self, mixture_sample: float) -> RiskTable:
        """Return the risk table of the component that ``mixture_sample``, in [0, 1), selects."""
        return self._get_risk_table(int(select_components(self._policy.weights, mixture_sample)))


# The episodes of a validation study share one solution.
_get_fallback_policy = functools.lru_cache(maxsize=2)(_FallbackPolicy)
