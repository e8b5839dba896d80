"""The training phase of a search, which improves the rollout policy before the tree uses it."""

from __future__ import annotations

import math
from typing import Any, Protocol

from adaptive_robot.compilation import out_of_line
from adaptive_robot.compilation.primitives import is_deadline_reached
from adaptive_robot.core.rng import derive
from adaptive_robot.planning.learned_rollout import create_q_learning_trainer
from adaptive_robot.planning.macro_actions import create_sequence_trainer
from adaptive_robot.planning.problem import Problem, Task
from adaptive_robot.planning.settings import PlannerSettings
from adaptive_robot.planning.simulation import RolloutPolicy, Simulator, create_simulator
from adaptive_robot.planning.threads import WorkerGroup
from adaptive_robot.planning.workspace import copy_for_thread

_TRAJECTORY_LABEL, _EXPLORATION_LABEL = -1, -2  # RNG labels under the problem's key.
_FINALIZE = -1
# The fraction of a decision's budget that training gets.
_MACRO_ACTION_FRACTION = 0.5
_Q_LEARNING_FRACTION = 0.9


class RolloutTrainer(Protocol):
    """Improves one rollout policy on one thread."""

    @property
    def rollout(self) -> RolloutPolicy:
        """The policy. It is ready for use after ``finalize_rollout``."""

    @property
    def simulator(self) -> Simulator:
        """The simulator that training runs on."""

    @property
    def warm_start(self) -> Any:
        """What has been learned, for the trainer of the next decision."""

    def run_simulation(self) -> None:
        """Run one more training simulation."""

    def finalize_rollout(self) -> float:
        """Set ``rollout`` to the best policy found, and return its estimated value."""


@out_of_line
def _run_trainer(trainer: RolloutTrainer, simulation_count: int, end_time: float) -> float:
    """Run up to ``simulation_count`` simulations until ``end_time``, and return how many ran.

    If ``simulation_count`` is ``_FINALIZE``, return ``trainer.finalize_rollout()`` instead. One
    kernel serves both purposes, so that only one is compiled.
    """
    if simulation_count == _FINALIZE:
        return trainer.finalize_rollout()
    for completed_count in range(1, simulation_count + 1):
        trainer.run_simulation()
        if is_deadline_reached(end_time):
            return completed_count
    return simulation_count


class TrainingPhase:
    """Runs one trainer per thread, and selects the one with the best result.

    Attributes:
        trainers: The trainer of each thread.
        budget_fraction: The fraction of a decision's budget that training should get.
    """

    def __init__(self, task: Task, trainers: list[RolloutTrainer], budget_fraction: float) -> None:
        self.trainers = trainers
        self.budget_fraction = budget_fraction
        self._kernel = task.compile_kernel(_run_trainer, trainers[0], rollout=trainers[0].rollout)
        self._workers = WorkerGroup(len(trainers), is_compiled=self._kernel is not _run_trainer)

    def run(self, simulation_count: int, end_time: float) -> int:
        """Run up to ``simulation_count`` simulations until ``end_time``; return how many ran."""
        return self._workers.run(
            simulation_count,
            lambda index, count: int(self._kernel(self.trainers[index], count, end_time)),
        )

    def select_best_trainer(self) -> RolloutTrainer:
        """Finalize all trainers, and return the one whose policy has the highest value."""
        return max(self.trainers, key=lambda trainer: self._kernel(trainer, _FINALIZE, math.inf))


def create_training_phase(problem: Problem, settings: PlannerSettings) -> TrainingPhase | None:
    """Return the training phase for ``settings.rollout``, or ``None`` if the policy is fixed."""
    heuristic: Any = problem.heuristic if settings.rollout == "guided" else None
    uses_q_learning = settings.rollout != "random" and heuristic is None
    if not (uses_q_learning or hasattr(heuristic, "trips")):
        return None
    task, warm_start = problem.task, problem.warm_start
    trainers: list[RolloutTrainer] = []
    for thread_index in range(settings.thread_count):
        key = derive(derive(problem.key, _EXPLORATION_LABEL), thread_index)
        simulator = create_simulator(problem, settings, thread_index, extends_depth=True)
        if uses_q_learning:
            word_offsets = task.get_workspace(thread_index, problem.state).word_offsets
            typical_steps = task.domain.typical_steps
            trainers.append(
                create_q_learning_trainer(simulator, word_offsets, warm_start, typical_steps, key)
            )
        else:
            # All threads share the trajectory key, so their values are comparable.
            trajectory_key = derive(problem.key, _TRAJECTORY_LABEL)
            local_heuristic = copy_for_thread(heuristic) if thread_index else heuristic
            trainers.append(
                create_sequence_trainer(local_heuristic, simulator, warm_start, trajectory_key, key)
            )
    fraction = _Q_LEARNING_FRACTION if uses_q_learning else _MACRO_ACTION_FRACTION
    return TrainingPhase(task, trainers, fraction)
