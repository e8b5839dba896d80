"""MCTS under chance constraints, for domains in which risks can only be estimated by sampling.

With a heuristic, the training phase selects the risk horizon that the risk budget permits, and the
tree may override the rollout policy only with an action whose trajectories are within the budget
too. Without a heuristic, a violation costs the maximum reward. In both cases, the risk of the
chosen action is then estimated on independent samples, and charged to the budget.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from adaptive_robot.compilation import out_of_line
from adaptive_robot.core.rng import derive
from adaptive_robot.core.rules import NO_ACTION
from adaptive_robot.core.state import BoolArray, FloatArray
from adaptive_robot.planning.mcts import Mcts
from adaptive_robot.planning.problem import PlanningResult, Problem
from adaptive_robot.planning.risk_estimation import (
    ViolationCounter,
    add_violation_penalties,
    create_violation_counter,
    estimate_conservative_risks,
    merge_counters,
)
from adaptive_robot.planning.risk_horizon import (
    RISK_AVERSE_INDEX,
    RISK_HORIZONS,
    RiskHorizonRollout,
    RiskHorizonTrainer,
    select_horizon,
)
from adaptive_robot.planning.rollout_training import TrainingPhase
from adaptive_robot.planning.settings import PlannerSettings
from adaptive_robot.planning.simulation import Simulator, create_simulator
from adaptive_robot.planning.workspace import copy_for_thread

_TRAINING_FRACTION = 0.7
_HORIZON_LABEL, _ACTION_RISK_LABEL = -3, -4  # RNG labels under the problem's key.

# An action is sampled until a risk equal to the smallest budget would cause this many violations.
_EXPECTED_VIOLATIONS = 200
_MIN_RISK_SAMPLES, _MAX_RISK_SAMPLES = 4000, 100_000


@out_of_line
def _sample_action_violations(
    simulator: Simulator, counter: ViolationCounter, action: int, sample_count: int, key: int
) -> None:
    for sample in range(sample_count):
        simulator.reset(derive(key, sample))
        simulator.take_action(action)
        counter.add_trajectory(simulator, 0, bool(simulator.trajectory[0]["is_terminal"]))


class ConstrainedMcts(Mcts):
    """A ``Search`` within ``problem.risk_budget``.

    With a heuristic, its warm start is the lowest positive risk that any action has had so far,
    for each constraint.
    """

    def __init__(self, problem: Problem, settings: PlannerSettings) -> None:
        assert problem.risk_budget is not None
        self._risk_budget = problem.risk_budget
        self._goals = problem.task.goals
        self._horizon_trainers: list[RiskHorizonTrainer] = []
        self._rollout_risks = np.zeros(len(self._risk_budget))
        super().__init__(problem, settings)
        if not self._horizon_trainers:
            self._penalize_violations(self._risk_budget < 1)

    def get_result(self) -> PlanningResult:
        """Return the best action whose immediate risk is within budget, or else the least risky."""
        result = super().get_result()
        risks: dict[int, FloatArray] = {}
        for action in self._iter_actions_by_preference(result):
            if action not in risks and self.problem.is_allowed(action):
                risks[action] = self._estimate_action_risks(action)
                if (risks[action] <= self._risk_budget).all():
                    break
        action = min(risks, key=lambda each: (risks[each] - self._risk_budget).clip(0).sum())
        warm_start = result.warm_start
        if self._horizon_trainers:
            observed_risks = np.array([self._min_action_risks, *risks.values()])
            warm_start = np.where(observed_risks > 0, observed_risks, np.inf).min(axis=0)
        return replace(result, action=action, risks=risks[action], warm_start=warm_start)

    def finish_training(self) -> None:
        """Select the risk horizon, and penalize the constraints whose budget it still exceeds."""
        trainers = self._horizon_trainers
        if not (self._training and trainers):
            super().finish_training()
            return
        # A budget below every observed risk would only lead the robot to a risk it must reject.
        usable_budget = np.where(self._risk_budget < self._min_action_risks, 0.0, self._risk_budget)
        value_sums = np.sum([trainer.value_sums for trainer in trainers], axis=0)
        counter = merge_counters([trainer.counter for trainer in trainers])
        index, self._rollout_risks = select_horizon(value_sums, counter, usable_budget)
        for trainer in trainers:
            trainer.rollout.horizon[0] = RISK_HORIZONS[index]
        super().finish_training()
        self._penalize_violations(self._rollout_risks > self._risk_budget)

    @property
    def _min_action_risks(self) -> FloatArray:
        """The lowest positive risk of earlier decisions, or 0 if none is known."""
        if self.problem.warm_start is None:
            return np.zeros(len(self._risk_budget))
        risks: FloatArray = np.nan_to_num(self.problem.warm_start, posinf=0)
        return risks

    def _create_training_phase(self) -> TrainingPhase | None:
        problem, settings = self.problem, self._settings
        risk_neutral, risk_averse = problem.heuristic, problem.risk_averse_heuristic
        if settings.rollout != "guided" or risk_neutral is None or risk_averse is None:
            return super()._create_training_phase()
        for thread_index in range(settings.thread_count):
            horizon = np.array([RISK_HORIZONS[RISK_AVERSE_INDEX]])
            rollout = RiskHorizonRollout(risk_neutral, risk_averse, horizon)
            trainer = RiskHorizonTrainer(
                rollout=copy_for_thread(rollout) if thread_index else rollout,
                simulator=create_simulator(problem, settings, thread_index, extends_depth=True),
                key=derive(derive(problem.key, _HORIZON_LABEL), thread_index),
                horizons=RISK_HORIZONS,
                value_sums=copy_for_thread(np.zeros(len(RISK_HORIZONS))),
                counter=copy_for_thread(create_violation_counter(self._goals, len(RISK_HORIZONS))),
            )
            self._horizon_trainers.append(trainer)
        return TrainingPhase(problem.task, list(self._horizon_trainers), _TRAINING_FRACTION)

    def _create_violation_counter(self, action_count: int) -> ViolationCounter | None:
        return create_violation_counter(self._goals, action_count)

    def _penalize_violations(self, is_penalized: BoolArray) -> None:
        """Give all simulators an objective with penalties for the flagged constraints."""
        counter = create_violation_counter(self._goals, 0)
        objective = add_violation_penalties(self.problem.task.objective, counter, is_penalized)

        def replace_objective(owner: Any) -> Any:
            return owner._replace(simulator=owner.simulator._replace(objective=objective))

        self._workers = list(map(replace_objective, self._workers))
        if self._training:
            self._training.trainers = list(map(replace_objective, self._training.trainers))

    def _iter_actions_by_preference(self, result: PlanningResult) -> Iterator[int]:
        """Yield the actions to consider. They may repeat, and need not be allowed."""
        problem, task = self.problem, self.problem.task
        if not self._horizon_trainers or self._is_within_budget(result.action):
            yield result.action
        if self._rollout_action != NO_ACTION:
            yield self._rollout_action
        if self._horizon_trainers and (risk_averse := problem.risk_averse_heuristic):
            yield risk_averse.suggest(task.domain.rules, problem.state, task.agent)
        yield from (estimate.action for estimate in result.estimates)
        yield from problem.allowed_actions

    def _is_within_budget(self, action: int) -> bool:
        """Return whether trajectories after ``action`` meet the budget or the rollout's risk."""
        counter = merge_counters([each.root.counter for each in self._workers if each.root.counter])
        row = self.problem.allowed_actions.index(action)
        risks = (counter.violation_counts[row] + 1) / (counter.trajectory_counts[row] + 1)
        return bool((risks <= np.maximum(self._risk_budget, self._rollout_risks)).all())

    def _estimate_action_risks(self, action: int) -> FloatArray:
        """Return the risk of ``action`` alone, as ``[constraints]``, from independent samples."""
        simulator, counter = self._workers[0].simulator, create_violation_counter(self._goals, 1)
        min_budget = min(self._risk_budget[self._risk_budget > 0], default=1.0)
        sample_count = int(
            np.clip(_EXPECTED_VIOLATIONS / min_budget, _MIN_RISK_SAMPLES, _MAX_RISK_SAMPLES)
        )
        kernel = self.problem.task.compile_kernel(
            _sample_action_violations, simulator, counter, rollout=()
        )
        key = derive(self.problem.key, _ACTION_RISK_LABEL)
        kernel(simulator, counter, int(action), sample_count, key)
        risks: FloatArray = estimate_conservative_risks(counter)[0]
        return risks
