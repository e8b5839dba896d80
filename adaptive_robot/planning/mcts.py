"""Monte Carlo tree search with UCT (Kocsis and Szepesvári, 2006), for any domain.

With random rollouts this is plain UCT. With a better rollout policy the search is paired: it
estimates each action's advantage over the rollout policy, on common random numbers. It overrides
that policy only on a significant advantage, so an interrupted search falls back on the policy and
not on noise.
"""

from __future__ import annotations

import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from adaptive_robot.compilation import compilable, out_of_line
from adaptive_robot.compilation.primitives import is_deadline_reached
from adaptive_robot.core.rng import derive, to_random_index
from adaptive_robot.core.rules import NO_ACTION, NO_TRIP
from adaptive_robot.core.state import FloatArray, IntArray
from adaptive_robot.planning.macro_actions import SequenceRollout
from adaptive_robot.planning.problem import ActionValue, PlanningResult, Problem
from adaptive_robot.planning.risk_estimation import ViolationCounter
from adaptive_robot.planning.rollout_training import TrainingPhase, create_training_phase
from adaptive_robot.planning.rollouts import HeuristicRollout, create_random_rollout
from adaptive_robot.planning.settings import PlannerSettings
from adaptive_robot.planning.simulation import (
    RolloutPolicy,
    Simulator,
    create_simulator,
    get_total_step_count,
)
from adaptive_robot.planning.threads import WorkerGroup
from adaptive_robot.planning.tree import (
    MIN_VISITS_FOR_OUTCOME,
    NO_NODE,
    ROOT,
    NodeStatistics,
    Tree,
    create_tree,
    get_root_statistics,
)
from adaptive_robot.planning.workspace import copy_for_thread

MAX_TREE_NODES = 1_000_000
_MIN_DEADLINE_TREE_NODES = 4000  # A short deadline gets a small tree, which is faster to allocate.

# Exploration below a node lowers the mean of a good rollout policy, so expansion is delayed.
_PAIRED_MIN_VISITS_TO_EXPAND = 64
_MIN_BASELINES, _MAX_BASELINES = 64, 4096

# The advantage and the sample size that it takes to override the rollout policy.
_OVERRIDE_STANDARD_ERRORS = 2.0
_OVERRIDE_MIN_VISITS = 16


class _RootData(NamedTuple):
    """The data of the root decision. In a paired search, all actions see the same trajectory keys.

    Attributes:
        actions: The allowed actions.
        rollout_action: ``[1]``, the first action of the rollout policy, or ``NO_ACTION``.
        key: The RNG key of the trajectories.
        baselines: The value of the rollout policy on each trajectory. It is empty for plain UCT.
        baseline_count: ``[1]``, the number of ``baselines`` computed so far.
        counter: The violations of chance constraints, with one row per entry of ``actions``.
    """

    actions: IntArray
    rollout_action: IntArray
    key: int
    baselines: FloatArray
    baseline_count: IntArray
    counter: ViolationCounter | None


@out_of_line
def _run_simulations(
    simulator: Simulator,
    rollout: RolloutPolicy,
    tree: Tree,
    root: _RootData,
    simulation_count: int,
    end_time: float,
) -> int:
    """Run up to ``simulation_count`` simulations until ``end_time``, and return how many ran."""
    if len(root.baselines) and not root.baseline_count[0]:
        root.rollout_action[0] = simulator.propose_first_action(rollout)
    for completed_count in range(1, simulation_count + 1):
        sample, baseline = tree.get_visit_count(ROOT), 0.0
        preferred = root.actions[to_random_index(derive(root.key, -1 - sample), len(root.actions))]
        node = tree.select_child(ROOT, root.actions, len(root.actions), preferred)
        if len(root.baselines):
            sample = tree.get_visit_count(node) % len(root.baselines)
            baseline = root.baselines[sample]
            if sample == root.baseline_count[0]:
                node = NO_NODE  # This simulation computes the missing baseline instead.
        simulator.reset(derive(root.key, sample))
        leaf, has_deviated = _run_trajectory(simulator, rollout, tree, node, root.rollout_action[0])
        if has_deviated and node != NO_NODE:
            _count_violations(root.counter, simulator, root.actions, tree.nodes[node]["label"])
        if node == NO_NODE:
            root.baselines[sample] = simulator.get_value()
            root.baseline_count[0] += 1
        else:
            tree.back_up_value(leaf, simulator.get_value() - baseline if has_deviated else 0.0)
        if is_deadline_reached(end_time):
            return completed_count
    return simulation_count


@compilable
def _run_trajectory(
    simulator: Simulator, rollout: RolloutPolicy, tree: Tree, node: int, rollout_action: int
) -> tuple[int, bool]:
    """Descend the tree from ``node``, a child of the root, and continue with ``rollout``.

    If ``node`` is ``NO_NODE``, ``rollout`` makes all decisions. A descent that never deviates from
    ``rollout`` would reproduce the baseline, so it stops where it leaves the tree.

    Returns:
        The last node that was visited, and whether the trajectory has to be evaluated.
    """
    rollout.reset()
    is_in_tree = node != NO_NODE
    action = tree.nodes[node]["label"] if is_in_tree else NO_ACTION
    has_deviated = not is_in_tree or action != rollout_action
    while True:
        if action != NO_ACTION:
            simulator.take_action(action)
        if simulator.is_finished():
            return node, has_deviated
        if is_in_tree and tree.get_visit_count(node) >= MIN_VISITS_FOR_OUTCOME:
            node = tree.select_outcome(node, simulator.hash_state())
        is_in_tree = is_in_tree and tree.get_visit_count(node) >= tree.min_visits_to_expand
        if not (is_in_tree or has_deviated):
            return node, False
        action, action_count = simulator.choose_action(rollout, is_in_tree)
        if is_in_tree:
            child = tree.select_child(node, simulator.allowed_actions, action_count, action)
            is_in_tree = child != NO_NODE
            if is_in_tree:
                has_deviated |= tree.nodes[child]["label"] != action
                node, action = child, tree.nodes[child]["label"]


@compilable
def _count_violations(
    counter: ViolationCounter | None, simulator: Simulator, actions: IntArray, action: int
) -> None:
    if counter is not None:
        for row in range(len(actions)):
            if actions[row] == action:
                counter.add_trajectory(simulator, row, True)


class _Worker(NamedTuple):
    """The kernel arguments of one thread."""

    simulator: Simulator
    rollout: RolloutPolicy
    tree: Tree
    root: _RootData


class Mcts:
    """A ``Search`` that trains its rollout policy, if that is trainable, and then runs UCT.

    It is root-parallel: each thread grows its own tree, and their root statistics are pooled.
    """

    def __init__(self, problem: Problem, settings: PlannerSettings) -> None:
        self.problem = problem
        self.simulation_count = 0
        self._settings = settings
        self._warm_start = problem.warm_start
        self._training = self._create_training_phase()
        self.training_fraction = self._training.budget_fraction if self._training else 0.0
        self._training_step_count = 0
        self._has_started_tree = False

        heuristic = (problem.rollout or problem.heuristic) if settings.rollout == "guided" else None
        self._has_heuristic = heuristic is not None
        if self._training:
            rollout = self._training.trainers[0].rollout
        elif heuristic is None:
            rollout = create_random_rollout(problem.task.domain.rules)
        else:
            rollout = problem.rollout or HeuristicRollout(heuristic)
        self._workers = [
            self._create_worker(rollout, index) for index in range(settings.thread_count)
        ]
        self._kernel = problem.task.compile_kernel(
            _run_simulations, *self._workers[0], rollout=rollout
        )
        self._worker_group = WorkerGroup(settings.thread_count, is_compiled=self.is_compiled)

    @property
    def is_compiled(self) -> bool:
        """Whether the search runs as machine code."""
        return self._kernel is not _run_simulations

    def run(self, simulation_count: int, end_time: float = math.inf) -> None:
        """Run up to ``simulation_count`` more simulations until ``end_time``, training first."""
        if self._training:
            training_left = math.inf
            if budget := self._settings.simulation_count:
                training_left = int(self.training_fraction * budget) - self.simulation_count
            trained_count = self._training.run(int(min(training_left, simulation_count)), end_time)
            self.simulation_count += trained_count
            simulation_count -= trained_count
            if trained_count < training_left:
                return
            self.finish_training()
        self._has_started_tree = True
        self.simulation_count += self._worker_group.run(
            simulation_count,
            lambda index, count: self._kernel(*self._workers[index], count, end_time),
        )

    def get_result(self) -> PlanningResult:
        """Return the best action so far. In a paired search, the estimates are advantages."""
        if not self._has_started_tree:
            self.finish_training()
            self.run(0)
        estimates = sorted(self._estimate_action_values(), key=lambda estimate: -estimate.value)
        if self._rollout_action in self.problem.allowed_actions:
            action = _select_significant_action(self._rollout_action, estimates)
        elif estimates:
            action = max(estimates, key=lambda estimate: estimate.simulation_count).action
        else:
            action = self.problem.allowed_actions[0]
        tree_step_count = sum(get_total_step_count(worker.simulator) for worker in self._workers)
        rollout = self._workers[0].rollout
        return PlanningResult(
            action,
            self.simulation_count,
            self._training_step_count + tree_step_count,
            tuple(estimates),
            self._warm_start,
            int(rollout.sequence[0]) if isinstance(rollout, SequenceRollout) else NO_TRIP,
        )

    def finish_training(self) -> None:
        """End the training phase, if it is running, and give its best policy to all workers."""
        if not self._training:
            return
        best = self._training.select_best_trainer()
        self._training_step_count = sum(
            get_total_step_count(trainer.simulator) for trainer in self._training.trainers
        )
        self._training = None
        self.training_fraction = 0.0
        self._warm_start = best.warm_start
        for index, worker in enumerate(self._workers):
            rollout = copy_for_thread(best.rollout) if index else best.rollout
            self._workers[index] = worker._replace(rollout=rollout)

    @property
    def _rollout_action(self) -> int:
        return int(self._workers[0].root.rollout_action[0])

    def _create_training_phase(self) -> TrainingPhase | None:
        uses_table = self.problem.rollout and self._settings.rollout == "guided"
        return None if uses_table else create_training_phase(self.problem, self._settings)

    def _create_violation_counter(self, action_count: int) -> ViolationCounter | None:
        """Return ``None``. A search under chance constraints overrides this."""
        return None

    def _create_worker(self, rollout: RolloutPolicy, thread_index: int) -> _Worker:
        problem, settings = self.problem, self._settings
        is_paired = self._has_heuristic or self._training is not None
        simulation_count = _estimate_simulations_per_thread(settings)
        baseline_count = max(_MIN_BASELINES, min(simulation_count // 4, _MAX_BASELINES))
        tree = create_tree(
            capacity=min(simulation_count, MAX_TREE_NODES // settings.thread_count) + 1,
            min_visits_to_expand=_PAIRED_MIN_VISITS_TO_EXPAND if is_paired else 1,
        )
        root = _RootData(
            actions=np.array(problem.allowed_actions, np.int64),
            rollout_action=np.array([NO_ACTION]),
            key=derive(problem.key, thread_index),
            baselines=np.zeros(baseline_count if is_paired else 0),
            baseline_count=np.zeros(1, np.int64),
            counter=self._create_violation_counter(len(problem.allowed_actions)),
        )
        if thread_index:
            root = copy_for_thread(root)
            tree = tree._replace(node_count=copy_for_thread(tree.node_count))
            if not self._training:  # Otherwise `finish_training` replaces the rollout policy.
                rollout = copy_for_thread(rollout)
        simulator = create_simulator(
            problem, settings, thread_index, extends_depth=self._has_heuristic
        )
        return _Worker(simulator, rollout, tree, root)

    def _estimate_action_values(self) -> list[ActionValue]:
        statistics_by_action = defaultdict(list)
        for worker in self._workers:
            for action, statistics in get_root_statistics(worker.tree).items():
                statistics_by_action[action].append(statistics)
        baseline_count = len(self._workers[0].root.baselines)
        return [
            _pool_statistics(action, statistics, baseline_count)
            for action, statistics in statistics_by_action.items()
        ]


def _estimate_simulations_per_thread(settings: PlannerSettings) -> int:
    """Return the simulation count to allocate for. Without one, it scales with the deadline."""
    deadline_seconds = min(settings.deadline or 1, 1)
    within_deadline = max(int(deadline_seconds * MAX_TREE_NODES), _MIN_DEADLINE_TREE_NODES)
    return math.ceil((settings.simulation_count or within_deadline) / settings.thread_count)


def _pool_statistics(action: int, nodes: list[NodeStatistics], baseline_count: int) -> ActionValue:
    """Combine the ``nodes`` of all threads for ``action``. Plain UCT has ``baseline_count`` 0."""
    visit_count = sum(node.visit_count for node in nodes)
    # A repeated trajectory key is not an independent sample.
    sample_count = sum(min(node.visit_count, baseline_count or node.visit_count) for node in nodes)
    mean = sum(node.visit_count * node.mean for node in nodes) / visit_count
    squared_deviations = sum(
        node.squared_deviations + node.visit_count * (node.mean - mean) ** 2 for node in nodes
    )
    standard_error = math.sqrt(squared_deviations / visit_count / sample_count)
    return ActionValue(action, visit_count, mean, standard_error)


def _select_significant_action(rollout_action: int, estimates: list[ActionValue]) -> int:
    """Return the action with the best lower confidence bound, if that beats ``rollout_action``."""
    best_action = rollout_action
    threshold = max([0.0] + [each.value for each in estimates if each.action == rollout_action])
    for estimate in estimates:
        lower_bound = estimate.value - _OVERRIDE_STANDARD_ERRORS * estimate.standard_error
        if estimate.simulation_count >= _OVERRIDE_MIN_VISITS and lower_bound > threshold:
            best_action, threshold = estimate.action, lower_bound
    return best_action
