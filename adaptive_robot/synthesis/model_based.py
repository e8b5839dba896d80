"""Model-based synthesis: learn a model, solve it with a margin, and certify on new episodes."""

from __future__ import annotations

import dataclasses
from statistics import NormalDist

import numpy as np

from adaptive_robot.core.state import FloatArray, IntArray
from adaptive_robot.statistics.estimate import UNDECIDED
from adaptive_robot.synthesis.certificate import (
    CERTIFIED,
    INFEASIBLE,
    Certificate,
    compute_statistical_certificate,
)
from adaptive_robot.synthesis.episodes import (
    EpisodeRunner,
    EpisodeSeeds,
    ReplayableSample,
    count_visits,
)
from adaptive_robot.synthesis.exact import ColumnGenerationSolver
from adaptive_robot.synthesis.policy import MixedPolicy
from adaptive_robot.synthesis.task import PolicyTask
from adaptive_robot.synthesis.transition_counts import TransitionCounts
from adaptive_robot.synthesis.unrolled_automaton import FIRST_RISK_INDEX

# The fractions of the step budget at which exploration, and then the infeasibility test, must end.
_EXPLORATION_FRACTION = 0.3
_INFEASIBILITY_FRACTION = 0.9
# The size of a batch in those two phases, as a fraction of the episodes so far.
_EXPLORATION_BATCH_FRACTION = 0.04
_INFEASIBILITY_BATCH_FRACTION = 0.03
# The fractions of the remaining steps that certification reserves for replays and for a pilot run.
_REPLAY_FRACTION = 0.23
_PILOT_FRACTION = 0.1
_MAX_PILOT_EPISODES = 200
# At this optimality gap, candidates share their components, so few episodes need a replay.
_COARSE_TOLERANCE = 1e-3
# The candidates' risk limits, in standard errors above the risk that would just pass the test.
_CANDIDATE_OFFSETS = np.r_[-4.5:-1.5:0.375, -1.5:4:0.15]


class ModelBasedLearner:
    """Learns a policy in ``step_budget`` simulator steps, without the domain's transition table.

    Attributes:
        visit_counts: ``[states]``, the visits during training.
        min_risks: ``[bounds]``, the minimum risks in the learned model.
    """

    def __init__(self, task: PolicyTask, generator: np.random.Generator, step_budget: int) -> None:
        self._task = task
        self._generator = generator
        self._step_budget = step_budget
        self._runner = EpisodeRunner(task, step_budget)
        self._counts = TransitionCounts(task)
        self._episode_count = 0
        self.visit_counts: IntArray = np.zeros(task.domain.state_count, np.int64)
        self.min_risks: FloatArray = np.zeros(0)

    @property
    def simulated_steps(self) -> int:
        """The number of steps that the simulator has taken."""
        return self._step_budget - self._runner.remaining_steps

    def learn_policy(self, alpha: float) -> tuple[MixedPolicy, Certificate]:
        """Return a policy and its certificate, whose error probability is at most ``alpha``."""
        task, counts = self._task, self._counts
        policy = MixedPolicy.from_action_table(
            np.zeros((len(task.unrolled.step_indices), task.domain.state_count), np.uint8)
        )
        while self._collect_batch(policy, _EXPLORATION_BATCH_FRACTION, _EXPLORATION_FRACTION):
            solver = counts.create_posterior_solver(self._generator)
            policy = solver.find_policy(task.limits, tolerance=_COARSE_TOLERANCE)
        appears_feasible = self._is_feasible(counts.create_pessimistic_solver())
        is_infeasible = not appears_feasible and self._prove_infeasibility(alpha / 2)
        solver = counts.create_pessimistic_solver()
        self.min_risks = solver.min_risks
        policy, certificate = self._certify_candidates(solver, alpha)
        if is_infeasible and certificate.verdict != CERTIFIED:
            certificate = dataclasses.replace(certificate, verdict=INFEASIBLE)
        return policy, certificate

    def _collect_batch(
        self, policy: MixedPolicy, batch_fraction: float, budget_fraction: float
    ) -> bool:
        """Count a batch of episodes, and return whether ``budget_fraction`` allows another."""
        phase_budget = budget_fraction * self._step_budget
        max_episodes = int(phase_budget - self.simulated_steps) // self._task.steps
        batch_size = max(min(int(batch_fraction * self._episode_count), max_episodes), 1)
        seeds = EpisodeSeeds.from_generator(self._generator, batch_size)
        batch = self._runner.run_episodes(policy, seeds, self._counts.is_untried)
        self._counts.add_episodes(batch)
        self.visit_counts += count_visits(batch, len(self.visit_counts))
        self._episode_count += batch_size
        return max_episodes > batch_size and self._episode_count < phase_budget

    def _is_feasible(self, solver: ColumnGenerationSolver) -> bool:
        policy = solver.find_policy(self._task.limits, tolerance=1.0)
        return self._task.may_satisfy_bounds(solver.evaluate_policy(policy)[FIRST_RISK_INDEX:])

    def _prove_infeasibility(self, alpha: float) -> bool:
        """Run the optimistic model's safest policy, and return whether it becomes infeasible."""
        while optimistic := self._counts.create_optimistic_solver(alpha):
            solver, outcome_count = optimistic
            if not self._is_feasible(solver):
                return True
            weights, extended_actions = solver.find_policy(0 * self._task.limits, tolerance=1.0)
            policy = MixedPolicy(weights, extended_actions // np.uint8(outcome_count))
            if not self._collect_batch(
                policy, _INFEASIBILITY_BATCH_FRACTION, _INFEASIBILITY_FRACTION
            ):
                break
            if self._is_feasible(self._counts.create_pessimistic_solver()):
                break
        return False

    def _certify_candidates(
        self, solver: ColumnGenerationSolver, alpha: float
    ) -> tuple[MixedPolicy, Certificate]:
        """Test policies in order of increasing risk, and return the last one before a failure.

        This is fixed-sequence testing. A false certificate requires the first policy that violates
        a bound to pass its test, so all tests use the full ``alpha`` and the same episodes.
        """
        task, limits, runner = self._task, self._task.limits, self._runner
        mean_length, is_reproducible = self._run_pilot(solver.find_policy(limits))
        sample_size = max(int(runner.remaining_steps * (1 - _REPLAY_FRACTION) / mean_length), 1)
        margins = NormalDist().inv_cdf(1 - alpha / 2) - _CANDIDATE_OFFSETS[:, None]
        standard_errors = np.sqrt(limits * (1 - limits) / sample_size)
        candidate_limits = (limits - margins * standard_errors).clip(0, 1)
        policy = solver.find_policy(candidate_limits[0], tolerance=_COARSE_TOLERANCE)

        # A safer policy may have longer episodes, and must not exhaust the budget.
        available_steps = runner.remaining_steps * (1 - _REPLAY_FRACTION)
        mean_length, _ = self._run_pilot(policy)
        sample_size = min(sample_size, int(available_steps / mean_length) + 1)
        sample = ReplayableSample(
            runner, policy, EpisodeSeeds.from_generator(self._generator, sample_size)
        )
        certificate = compute_statistical_certificate(task, sample.measures, alpha)
        if len(sample.measures) < sample_size:  # Data-dependent stopping invalidates the test.
            return policy, dataclasses.replace(certificate, verdict=UNDECIDED)
        if not is_reproducible or certificate.verdict != CERTIFIED:
            return policy, certificate

        for next_limits in candidate_limits[1:]:
            candidate = solver.find_policy(next_limits, tolerance=_COARSE_TOLERANCE)
            if not sample.switch_policy(candidate):
                break
            candidate_certificate = compute_statistical_certificate(task, sample.measures, alpha)
            if candidate_certificate.verdict != CERTIFIED:
                break
            policy, certificate = candidate, candidate_certificate
        return policy, certificate

    def _run_pilot(self, policy: MixedPolicy) -> tuple[float, bool]:
        """Return the mean episode length, and whether equal seeds reproduce the episodes."""
        max_episodes = int(_PILOT_FRACTION * self._runner.remaining_steps) // (2 * self._task.steps)
        seeds = EpisodeSeeds.from_generator(
            self._generator, max(min(_MAX_PILOT_EPISODES, max_episodes), 1)
        )
        first = self._runner.run_episodes(policy, seeds)
        second = self._runner.run_episodes(policy, seeds)
        has_equal_starts = np.array_equal(first.initial_indices, second.initial_indices)
        has_equal_steps = np.array_equal(first.log.successors, second.log.successors)
        return max(float(first.lengths.mean()), 1.0), has_equal_starts and has_equal_steps
