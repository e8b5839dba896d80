"""Counts of a simulator's transitions, and the models that are estimated from them.

Each model has one labelled state more than the domain. This terminal *unknown state* stands for all
transitions that were never observed.
"""

from __future__ import annotations

import math

import numpy as np

from adaptive_robot.core.finite_domain import TransitionTable, build_transition_arrays
from adaptive_robot.core.state import BoolArray, FloatArray, IntArray
from adaptive_robot.statistics.betting import estimate_sequential_proportion
from adaptive_robot.synthesis.episodes import EpisodeBatch
from adaptive_robot.synthesis.exact import ColumnGenerationSolver
from adaptive_robot.synthesis.task import PolicyTask
from adaptive_robot.synthesis.unrolled_automaton import (
    FIRST_RISK_INDEX,
    RETURN_INDEX,
    UnrolledAutomaton,
)

# The prior counts of the transition from each state and action to the unknown state.
_OPTIMISTIC_PSEUDOCOUNT = 1.0
_PESSIMISTIC_PSEUDOCOUNT = 0.5


class TransitionCounts:
    """Accumulates transitions. It uses the domain's state numbering, but not its transition table.

    Attributes:
        is_untried: ``[states, actions]``, for the episode runner to update.
    """

    def __init__(self, task: PolicyTask) -> None:
        self._task = task
        domain = task.domain
        self._unknown_index = domain.label_count * domain.state_count
        self._shape = domain.state_count, domain.action_limit, self._unknown_index
        self.is_untried: BoolArray = np.ones(self._shape[:2], np.bool_)
        # A sparse array of that shape: the sorted, raveled indices and their counts.
        self._indices: IntArray = np.zeros(0, np.int64)
        self._counts: FloatArray = np.zeros(0)
        self._initial_counts = np.zeros(self._unknown_index + domain.state_count)
        self._optimistic_automaton = _add_unknown_letter(task, is_optimistic=True)
        self._pessimistic_automaton = _add_unknown_letter(task, is_optimistic=False)

    def add_episodes(self, batch: EpisodeBatch) -> None:
        """Count the initial states and the transitions of ``batch``."""
        entry_indices, actions, successors = batch.log
        states = entry_indices % self._shape[0]
        transitions = np.ravel_multi_index((states, actions, successors), self._shape)
        indices, counts = np.unique(transitions, return_counts=True)
        self._indices, inverse = np.unique(np.append(self._indices, indices), return_inverse=True)
        self._counts = np.bincount(inverse, np.append(self._counts, counts)).astype(float)
        np.add.at(self._initial_counts, batch.initial_indices, 1)

    def create_posterior_solver(self, generator: np.random.Generator) -> ColumnGenerationSolver:
        """Return a solver for a model that ``generator`` samples from the Dirichlet posterior.

        The unknown state pays the maximum reward, which encourages exploration.
        """
        counts = self._build_count_table(_OPTIMISTIC_PSEUDOCOUNT)
        sample = counts._replace(probabilities=generator.standard_gamma(counts.probabilities))
        return self._create_solver(_normalize_table(sample), self._optimistic_automaton)

    def create_pessimistic_solver(self) -> ColumnGenerationSolver:
        """Return a solver for the empirical model, where the unknown state violates all bounds."""
        table = _normalize_table(self._build_count_table(_PESSIMISTIC_PSEUDOCOUNT))
        return self._create_solver(table, self._pessimistic_automaton)

    def create_optimistic_solver(self, alpha: float) -> tuple[ColumnGenerationSolver, int] | None:
        """Return a solver for an extended MDP, in which policies do at least as well as in reality.

        Each observed outcome gets its lower confidence limit, the unknown state gets its upper one,
        and the policy assigns the remaining probability to an outcome. An extended action is
        therefore ``action * outcome_count + outcome``.

        Args:
            alpha: The maximum probability that the model is not optimistic. It holds however the
                observed actions were chosen.

        Returns:
            The solver and ``outcome_count``, or ``None`` if an extended action exceeds one byte.
        """
        initial_counts, successors, counts = self._build_count_table(0.0)
        action_count, outcome_count, state_count = counts.shape
        if action_count * outcome_count > np.iinfo(np.uint8).max:
            return None
        corrected_alpha = alpha / (action_count * state_count + 1)
        lower_limits, unobserved_mass = self._compute_confidence_limits(counts, corrected_alpha)
        free_mass = 1 - lower_limits.sum(axis=1, keepdims=True) - unobserved_mass
        fixed_mass = lower_limits + unobserved_mass * (successors == self._unknown_index)

        # The free mass can go to observed outcomes only; the most frequent one replaces the others.
        outcome_counts = counts.sum(axis=0)
        most_frequent = outcome_counts.argmax(axis=0)
        targets = [
            np.where(outcome_counts[outcome] > 0, outcome, most_frequent)
            for outcome in range(outcome_count)
        ]
        one_hot = np.eye(outcome_count)
        probabilities = np.stack(
            [fixed_mass + free_mass * one_hot[:, target] for target in targets], axis=1
        ).reshape(-1, outcome_count, state_count)

        initial_limits, _ = self._compute_confidence_limits(
            initial_counts[None, :, None], corrected_alpha
        )
        initial_distribution = initial_limits.ravel()
        initial_distribution[self._unknown_index] = 1 - initial_distribution.sum()
        table = TransitionTable(initial_distribution, successors, probabilities)
        return self._create_solver(table, self._optimistic_automaton), outcome_count

    def _create_solver(
        self, table: TransitionTable, unrolled: UnrolledAutomaton
    ) -> ColumnGenerationSolver:
        return ColumnGenerationSolver(table, unrolled, self._task.is_undecided)

    def _compute_confidence_limits(
        self, counts: FloatArray, alpha: float
    ) -> tuple[FloatArray, FloatArray]:
        """Return the lower limit of each outcome, and the upper limit of all unobserved ones.

        The outcomes of one distribution lie along axis 1 of ``counts``.
        """
        support_size = self._unknown_index
        trials, is_observed = counts.sum(axis=1, keepdims=True), counts > 0
        lower_limits = np.zeros_like(counts)
        # Half of alpha is for the lower limits. A two-sided interval spends half its level on them.
        lower_limits[is_observed] = estimate_sequential_proportion(
            counts[is_observed],
            np.broadcast_to(trials, counts.shape)[is_observed],
            alpha / support_size,
        ).low
        # The other half is a union bound over all sets that could have been the observed outcomes.
        observed_count = is_observed.sum(axis=1, keepdims=True)
        log_threshold = observed_count * math.log(support_size) + 1 + math.log(2 / alpha)
        upper_limit = np.where(trials > 0, -np.expm1(-log_threshold / trials.clip(1)), 1.0)
        return lower_limits, np.minimum(upper_limit, 1 - lower_limits.sum(axis=1, keepdims=True))

    def _build_count_table(self, pseudocount: float) -> TransitionTable:
        """Return an unnormalized table, with ``pseudocount`` transitions to the unknown state."""
        state_count, action_count, _ = self._shape
        observed_rows = np.column_stack(np.unravel_index(self._indices, self._shape))
        unknown_rows = np.indices((state_count, action_count, 1)).reshape(3, -1).T
        unknown_rows[:, 2] = self._unknown_index
        rows = np.concatenate([observed_rows, unknown_rows])
        weights = np.append(self._counts, np.full(len(unknown_rows), pseudocount))
        successors, counts = build_transition_arrays(action_count, state_count, rows, weights)
        return TransitionTable(self._initial_counts, successors, counts)


def _normalize_table(count_table: TransitionTable) -> TransitionTable:
    initial_counts, successors, counts = count_table
    probabilities = counts / counts.sum(axis=1, keepdims=True)
    return TransitionTable(initial_counts / initial_counts.sum(), successors, probabilities)


def _add_unknown_letter(task: PolicyTask, *, is_optimistic: bool) -> UnrolledAutomaton:
    """Return the task's unrolled automaton with a label and a letter for the unknown state.

    That letter ends the episode, with the maximum reward if ``is_optimistic``, and otherwise with a
    violation of every bound.
    """
    letters, step_indices, automaton_states, next_stages, increments = task.unrolled
    unknown_increments = np.zeros_like(increments[:, :1])
    if is_optimistic:
        discounts = task.discount ** step_indices.clip(0)
        unknown_increments[:, 0, RETURN_INDEX] = task.outcomes.reward.max() * discounts
    else:
        unknown_increments[:, 0, FIRST_RISK_INDEX:] = ~task.outcomes.is_irrecoverable[
            automaton_states
        ]
    return UnrolledAutomaton(
        np.pad(letters, ((0, 1), (0, 0)), constant_values=next_stages.shape[1]),
        step_indices,
        automaton_states,
        np.pad(next_stages, ((0, 0), (0, 1)), constant_values=len(step_indices)),
        np.concatenate([increments, unknown_increments], axis=1),
    )
