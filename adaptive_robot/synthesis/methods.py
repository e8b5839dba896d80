"""Selects and runs one of the three synthesis methods, and certifies the resulting policy."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from adaptive_robot.compilation import can_compile, get_compiler_error
from adaptive_robot.core.rng import Stream, derive_stream_key
from adaptive_robot.core.state import FloatArray, IntArray
from adaptive_robot.errors import InputError, check_ranges, format_unknown_name
from adaptive_robot.statistics.estimate import CONFIDENCE_RANGE
from adaptive_robot.synthesis import q_learning
from adaptive_robot.synthesis.certificate import (
    Certificate,
    compute_exact_certificate,
    compute_statistical_certificate,
)
from adaptive_robot.synthesis.episodes import EpisodeRunner, EpisodeSeeds
from adaptive_robot.synthesis.evaluation import MAX_UNDERFLOW_ERROR
from adaptive_robot.synthesis.exact import ColumnGenerationSolver, create_solver
from adaptive_robot.synthesis.model_based import ModelBasedLearner
from adaptive_robot.synthesis.optimal_policy import find_optimal_policy
from adaptive_robot.synthesis.policy import MixedPolicy
from adaptive_robot.synthesis.task import PolicyTask
from adaptive_robot.synthesis.unrolled_automaton import FIRST_RISK_INDEX

EXACT, LEARNED, Q_LEARNING = METHODS = ("exact", "learned", "q-learning")

_MIN_SAMPLED_EPISODES = 100
_MAX_UNCOMPILED_ENTRIES = 1_000_000
_OPTION_RANGES = {
    "confidence": CONFIDENCE_RANGE,
    "max_steps": (1, 50_000_000),
    "episodes": (1, 10**9),
}


@dataclass(frozen=True, kw_only=True)
class SynthesisSettings:
    """The options of ``synthesize``. The field names are its public keywords.

    Attributes:
        method: One of ``METHODS``. The default is ``exact`` with a transition table, and otherwise
            ``learned``.
        confidence: The confidence level of a verdict that is based on sampled episodes.
        max_steps: The budget of simulator steps: in total for ``learned``, and for the certificate
            of ``q-learning``.
        episodes: The number of training episodes for ``q-learning``.
    """

    method: str | None = None
    confidence: float = 0.95
    max_steps: int = 4_000_000
    episodes: int = q_learning.DEFAULT_EPISODE_COUNT

    def __post_init__(self) -> None:
        if self.method not in (None, *METHODS):
            raise InputError(
                format_unknown_name("method", str(self.method), METHODS), file="--method"
            )
        check_ranges(self, _OPTION_RANGES)


@dataclass(frozen=True, kw_only=True)
class SynthesisResult:
    """A policy with its certificate, and statistics of the method that produced it.

    Attributes:
        min_risks: ``[bounds]``, the minimum of each risk. It is an estimate for ``learned``, and
            ``None`` for ``q-learning`` without a transition table.
        visit_counts: ``[states]``, the visits during training, or ``None`` for ``exact``.
        simulated_steps: The number of steps that the simulator took.
    """

    method: str
    policy: MixedPolicy
    certificate: Certificate
    min_risks: FloatArray | None
    visit_counts: IntArray | None = None
    simulated_steps: int = 0


def synthesize_policy(task: PolicyTask, settings: SynthesisSettings, seed: int) -> SynthesisResult:
    """Synthesize and certify a policy for ``task``. ``seed`` affects only the learning methods.

    Raises:
        InputError: ``settings`` do not suit the task, or no policy can achieve its goals.
    """
    method = settings.method or (EXACT if task.transition_table else LEARNED)
    _check_method(task, method, settings.max_steps)
    solver = create_solver(task) if task.transition_table else None
    if solver:
        _check_goal_is_reachable(task, solver)
        if method == EXACT:
            return _run_exact_method(task, solver)
    generator = np.random.default_rng(derive_stream_key(seed, Stream.SYNTHESIS))
    if method == LEARNED:
        return _run_model_based_method(task, settings, generator)
    return _run_q_learning(task, settings, generator, solver)


def is_tractable(task: PolicyTask) -> bool:
    """Return whether ``task`` is small enough for plain Python, or else Numba is available."""
    return _count_policy_entries(task) <= _MAX_UNCOMPILED_ENTRIES or can_compile()


def _count_policy_entries(task: PolicyTask) -> int:
    return len(task.unrolled.step_indices) * task.domain.state_count


def _check_method(task: PolicyTask, method: str, max_steps: int) -> None:
    if method == EXACT and not task.transition_table:
        raise InputError("exact needs a table of transitions; choose learned", file="--method")
    is_sampled = method == LEARNED or not task.transition_table
    if is_sampled and max_steps < (min_steps := _MIN_SAMPLED_EPISODES * task.steps):
        raise InputError(
            f"must be at least {min_steps:,} for {_MIN_SAMPLED_EPISODES} complete episodes, "
            f"not {max_steps:,}",
            file="--max-steps",
        )
    if not is_tractable(task):
        raise InputError(
            f"a policy of {_count_policy_entries(task):,} entries takes too long without Numba, "
            f"where the maximum is {_MAX_UNCOMPILED_ENTRIES:,}; synthesise it on another machine "
            f"and pass its file. {get_compiler_error()}",
            key=("steps",),
        )


def _check_goal_is_reachable(task: PolicyTask, solver: ColumnGenerationSolver) -> None:
    if solver.max_return != 0:
        return
    if task.discount**task.steps == 0:
        cause = f"{task.discount:g} makes the discounted reward underflow to 0; increase it"
        raise InputError(cause, key=("planner", "discount"))
    raise InputError(
        f"the goal is unreachable: no policy can achieve it within {task.steps:,} steps",
        key=("goals",),
    )


def _run_exact_method(task: PolicyTask, solver: ColumnGenerationSolver) -> SynthesisResult:
    policy, certificate = find_optimal_policy(task, solver)
    # A certificate's risk can be more precise than the solver's value of the same minimum.
    risks, min_risks = certificate.measures[FIRST_RISK_INDEX:], solver.min_risks
    is_minimum = risks <= min_risks * (1 + solver.risk_margin / 2) + MAX_UNDERFLOW_ERROR
    min_risks = np.where(is_minimum, risks, min_risks)
    return SynthesisResult(
        method=EXACT, policy=policy, certificate=certificate, min_risks=min_risks
    )


def _run_model_based_method(
    task: PolicyTask, settings: SynthesisSettings, generator: np.random.Generator
) -> SynthesisResult:
    learner = ModelBasedLearner(task, generator, settings.max_steps)
    policy, certificate = learner.learn_policy(alpha=1 - settings.confidence)
    return SynthesisResult(
        method=LEARNED,
        policy=policy,
        certificate=certificate,
        min_risks=learner.min_risks,
        visit_counts=learner.visit_counts,
        simulated_steps=learner.simulated_steps,
    )


def _run_q_learning(
    task: PolicyTask,
    settings: SynthesisSettings,
    generator: np.random.Generator,
    solver: ColumnGenerationSolver | None,
) -> SynthesisResult:
    policy, visit_counts = q_learning.learn_policy(task, generator, settings.episodes)
    simulated_steps = int(visit_counts.sum()) - settings.episodes  # An initial state is no step.
    if solver:
        certificate = compute_exact_certificate(task, policy)
    else:
        seeds = EpisodeSeeds.from_generator(generator, settings.max_steps // task.steps)
        batch = EpisodeRunner(task, settings.max_steps).run_episodes(policy, seeds)
        certificate = compute_statistical_certificate(task, batch.measures, 1 - settings.confidence)
        simulated_steps += len(batch.log.successors)
    return SynthesisResult(
        method=Q_LEARNING,
        policy=policy,
        certificate=certificate,
        min_risks=solver.min_risks if solver else None,
        visit_counts=visit_counts,
        simulated_steps=simulated_steps,
    )
