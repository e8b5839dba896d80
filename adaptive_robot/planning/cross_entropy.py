"""Cross-entropy planning (Rubinstein, 1999; Weinstein and Littman, 2013), for any domain.

Each generation samples and evaluates a population of plans, and fits the distribution of the next
to the elite. All plans of a generation are evaluated on common random numbers, and later
generations on more samples: a single sample would favour a plan that usually succeeds over one with
a higher mean.

With a heuristic, a plan encodes deviations from it, and the heuristic continues where the plan
ends. A plan is then closed-loop, and an interrupted search falls back on the heuristic.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from adaptive_robot.compilation import compilable, compile_kernel, out_of_line
from adaptive_robot.compilation.primitives import is_deadline_reached
from adaptive_robot.core.rng import derive
from adaptive_robot.core.rules import NO_ACTION
from adaptive_robot.core.state import IntArray
from adaptive_robot.planning.plan_population import (
    BEST_PLAN,
    ELITE_SIZE,
    POPULATION_SIZE,
    Population,
    create_population,
)
from adaptive_robot.planning.problem import ActionValue, PlanningResult, Problem
from adaptive_robot.planning.settings import PlannerSettings
from adaptive_robot.planning.simulation import Simulator, create_simulator, get_total_step_count
from adaptive_robot.planning.threads import WorkerGroup
from adaptive_robot.planning.workspace import copy_for_thread

_GENERATIONS_PER_EXTRA_SAMPLE = 2
_TRAJECTORY_LABEL, _SAMPLING_LABEL = -1, -2  # RNG labels under the problem's key.
_GENERATION, _SIMULATION = range(2)  # Indices into `_Evaluation.cursor`.

_SCORE_DTYPE = np.dtype(
    [("value", np.float64), ("first_action", np.int64), ("sample_count", np.int64)]
)


class _Evaluation(NamedTuple):
    """The state of one thread's evaluation of its population.

    Attributes:
        trajectory_key: The RNG key of the trajectories, which all threads share.
        sampling_key: The RNG key for sampling plans.
        cursor: ``[2]``, the number of completed generations, and of simulations in the current one.
        scores: ``[plans]``, the results of the current generation.
        ranking: ``[plans]``, the plan indices of the last completed generation, best first.
        elite_scores: ``[elite]``, the scores of the first plans in ``ranking``.
    """

    trajectory_key: int
    sampling_key: int
    cursor: IntArray
    scores: NDArray[np.void]
    ranking: IntArray
    elite_scores: NDArray[np.void]


@out_of_line
def _run_simulations(
    simulator: Simulator,
    population: Population,
    evaluation: _Evaluation,
    simulation_count: int,
    end_time: float,
) -> int:
    """Run up to ``simulation_count`` simulations until ``end_time``, and return how many ran."""
    cursor, scores = evaluation.cursor, evaluation.scores
    for completed_count in range(1, simulation_count + 1):
        generation = cursor[_GENERATION]
        sample_count = 1 + generation // _GENERATIONS_PER_EXTRA_SAMPLE
        plan, sample = cursor[_SIMULATION] // sample_count, cursor[_SIMULATION] % sample_count
        if not sample:
            plan_key = derive(derive(evaluation.sampling_key, generation), plan)
            population.sample_plan(plan, generation, plan_key)
            scores[plan]["value"] = 0.0
            scores[plan]["sample_count"] = sample_count
        trajectory_key = derive(derive(evaluation.trajectory_key, generation), sample)
        value = simulator.run_rollout(population, trajectory_key)
        scores[plan]["value"] += value / sample_count
        scores[plan]["first_action"] = simulator.trajectory[0]["first_action"]
        cursor[_SIMULATION] += 1
        if cursor[_SIMULATION] == POPULATION_SIZE * sample_count:
            population.fit_distribution(evaluation.ranking, _rank_plans(population, evaluation))
            cursor[_GENERATION] += 1
            cursor[_SIMULATION] = 0
        if is_deadline_reached(end_time):
            return completed_count
    return simulation_count


@compilable
def _rank_plans(population: Population, evaluation: _Evaluation) -> int:
    """Insertion-sort the plans into ``evaluation.ranking``. A lower deviation breaks ties.

    Returns:
        The size of the elite, which excludes plans that are no better than the worst.
    """
    scores, ranking = evaluation.scores, evaluation.ranking
    for plan in range(POPULATION_SIZE):
        rank, sort_key = plan, (scores[plan]["value"], -population.compute_deviation(plan))
        while rank:
            previous = ranking[rank - 1]
            if (scores[previous]["value"], -population.compute_deviation(previous)) >= sort_key:
                break
            ranking[rank] = previous
            rank -= 1
        ranking[rank] = plan
    elite_count, worst_value = 0, scores[ranking[POPULATION_SIZE - 1]]["value"]
    for rank in range(ELITE_SIZE):
        evaluation.elite_scores[rank] = scores[ranking[rank]]
        elite_count += int(scores[ranking[rank]]["value"] > worst_value)
    return elite_count


class _Worker(NamedTuple):
    """The kernel arguments of one thread."""

    simulator: Simulator
    population: Population
    evaluation: _Evaluation


class CrossEntropySearch:
    """A ``Search`` in which each thread evolves its own population, and the best plan is used."""

    training_fraction = 0.0

    def __init__(self, problem: Problem, settings: PlannerSettings) -> None:
        self.problem = problem
        self.simulation_count = 0
        self._heuristic = problem.heuristic if settings.rollout == "guided" else None
        self._workers = [
            self._create_worker(settings, index) for index in range(settings.thread_count)
        ]
        self._kernel = compile_kernel(_run_simulations, *self._workers[0])
        self._worker_group = WorkerGroup(settings.thread_count, is_compiled=self.is_compiled)

    @property
    def is_compiled(self) -> bool:
        """Whether the search runs as machine code."""
        return self._kernel is not _run_simulations

    def run(self, simulation_count: int, end_time: float = math.inf) -> None:
        """Run up to ``simulation_count`` more simulations until ``end_time``."""
        self.simulation_count += self._worker_group.run(
            simulation_count,
            lambda index, count: self._kernel(*self._workers[index], count, end_time),
        )

    def finish_training(self) -> None:
        """Do nothing, because this search has no training phase."""

    def get_result(self) -> PlanningResult:
        """Return the first action of the best plan, with estimates from the last elite."""
        problem = self.problem
        step_count = sum(get_total_step_count(worker.simulator) for worker in self._workers)
        _, population, evaluation = max(self._workers, key=_get_generation_and_value)
        if not evaluation.cursor[_GENERATION]:
            action = NO_ACTION if self._heuristic is None else problem.heuristic_action
            fallback = problem.allowed_actions[0] if action == NO_ACTION else action
            return PlanningResult(fallback, self.simulation_count, step_count)
        by_action: dict[int, ActionValue] = {}
        for value, action, sample_count in evaluation.elite_scores.tolist():
            by_action.setdefault(action, ActionValue(action, sample_count, value, math.inf))
        estimates = tuple(by_action.values())
        warm_start = population.plans[BEST_PLAN, 1:].copy()
        return PlanningResult(
            estimates[0].action, self.simulation_count, step_count, estimates, warm_start
        )

    def _create_worker(self, settings: PlannerSettings, thread_index: int) -> _Worker:
        problem, heuristic = self.problem, self._heuristic
        simulator = create_simulator(
            problem, settings, thread_index, extends_depth=heuristic is not None
        )
        evaluation = _Evaluation(
            trajectory_key=derive(problem.key, _TRAJECTORY_LABEL),
            sampling_key=derive(derive(problem.key, _SAMPLING_LABEL), thread_index),
            cursor=np.zeros(2, np.int64),
            scores=np.zeros(POPULATION_SIZE, _SCORE_DTYPE),
            ranking=np.zeros(POPULATION_SIZE, np.int64),
            elite_scores=np.zeros(ELITE_SIZE, _SCORE_DTYPE),
        )
        population = create_population(
            problem.task.domain, heuristic, settings.depth, problem.warm_start
        )
        if thread_index:
            population, evaluation = copy_for_thread(population), copy_for_thread(evaluation)
        return _Worker(simulator, population, evaluation)


def _get_generation_and_value(worker: _Worker) -> tuple[int, float]:
    """Return the number of generations that ``worker`` has completed, and its best value."""
    return worker.evaluation.cursor[_GENERATION], worker.evaluation.elite_scores[0]["value"]
