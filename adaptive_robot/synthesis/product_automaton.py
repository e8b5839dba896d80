"""The product of all goals' automata, whose state is the memory that a policy needs.

It is built by running the goal tracker, so synthesis and the monitors share one semantics.
"""

from __future__ import annotations

import dataclasses
import hashlib
from collections.abc import Hashable, Sequence

import numpy as np

from adaptive_robot.core.finite_domain import FiniteDomain
from adaptive_robot.core.rules import NO_ACTION
from adaptive_robot.core.state import BoolArray, IntArray, State
from adaptive_robot.errors import InputError
from adaptive_robot.goals.formula import iter_literals
from adaptive_robot.goals.goal import Goal, GoalSpec
from adaptive_robot.goals.tracker import (
    PENDING,
    GoalStatus,
    GoalTracker,
    are_goals_achieved,
    are_goals_unsatisfiable,
)

MAX_EDGES = 100_000
INITIAL_AUTOMATON_STATE = 0

_StatusKey = tuple[Hashable, ...]


class ProductAutomaton:
    """A deterministic automaton that reads one letter for each labelled state of an episode.

    Labelled states that no formula distinguishes share a letter.

    Attributes:
        letters: ``[labels, states]``, the letter of each labelled state.
        successors: ``[automaton states, letters]``, the transition function.
        is_terminal: ``[automaton states]``, whether the episode ends there.
        is_true: ``[automaton states, goals]``, the formula's truth value if the episode ends there.
        has_open_obligation: ``[automaton states]``, whether a triggered deadline is pending.
        is_decided: ``[automaton states, goals]``, whether no continuation can change that value.
    """

    def __init__(
        self,
        domain: FiniteDomain,
        specs: Sequence[GoalSpec],
        initial_statuses: Sequence[GoalStatus] = (),
    ) -> None:
        """Construct the reachable part of the product by breadth-first search.

        Args:
            domain: The domain whose states the automaton reads.
            specs: The goals.
            initial_statuses: The goals' statuses in the initial state, to start in mid-episode.

        Raises:
            InputError: The automaton has more than ``MAX_EDGES`` transitions.
        """
        tracker = GoalTracker(domain, 0)
        tracker.set_active_goals(specs)
        self.letters, representatives = _build_alphabet(domain, tracker.goals)
        self._untruncated_label_count = domain.label_count - domain.truncation_label_count
        initial = list(initial_statuses) or [
            GoalStatus(goal.spec, PENDING, False, (0,) * len(goal.clauses))
            for goal in tracker.goals
        ]
        self._state_by_key = {(_get_status_key(initial), False): INITIAL_AUTOMATON_STATE}
        self._state_by_observation: dict[tuple[_StatusKey, int], int] = {}
        statuses_by_state = [initial]  # It is also the queue, and grows during the loop.
        is_terminal = [False]
        successors = []
        for source, source_statuses in enumerate(statuses_by_state):
            if (edge_count := len(statuses_by_state) * len(representatives)) > MAX_EDGES:
                raise InputError(
                    f"the product automaton has at least {edge_count:,} transitions; the maximum "
                    f"is {MAX_EDGES:,}",
                    key=("goals",),
                )
            row = [source] * len(representatives)
            for letter, state in enumerate(() if is_terminal[source] else representatives):
                current, advanced = _advance_tracker(tracker, source_statuses, state)
                has_ended = (
                    domain.has_ended(state)
                    or are_goals_achieved(current)
                    or are_goals_unsatisfiable(current)
                )
                key = _get_status_key(advanced), has_ended
                target = row[letter] = self._state_by_key.setdefault(key, len(is_terminal))
                if target == len(is_terminal):
                    statuses_by_state.append(advanced)
                    is_terminal.append(has_ended)
                # The initial state gets its truth values only when a transition returns to it.
                statuses_by_state[target] = advanced
                self._state_by_observation[_get_status_key(current), letter] = target
            successors.append(row)
        self.successors: IntArray = np.array(successors, np.int64)
        self.is_terminal: BoolArray = np.array(is_terminal)
        self.is_true: BoolArray = np.array(
            [
                [status.get_final_value(is_cut_short=has_ended) for status in statuses]
                for statuses, has_ended in zip(statuses_by_state, is_terminal, strict=True)
            ]
        )
        self.has_open_obligation: BoolArray = np.array(
            [any(each.has_open_obligation for each in statuses) for statuses in statuses_by_state]
        )
        self.is_decided: BoolArray = np.array(
            [[status.verdict != PENDING for status in statuses] for statuses in statuses_by_state]
        )

    @property
    def digest(self) -> str:
        """A hash of the tables, for policy files. Equal digests imply equal stages.

        Truncation only adds terminal states, so it is left out. A policy is then valid both with
        a transition table, which has no truncation, and without one.
        """
        letters = self.letters[: self._untruncated_label_count]
        successors = self.successors[:, : letters.max() + 1]
        targets = successors[~self.is_terminal].ravel().tolist()
        states = list(dict.fromkeys([INITIAL_AUTOMATON_STATE, *targets]))
        state_indices = np.zeros(len(successors), np.int64)
        state_indices[states] = range(len(states))
        tables = (letters, state_indices[successors[states]], self.is_terminal[states])
        content = b"".join(table.astype("<i4").tobytes() for table in tables)
        return hashlib.sha256(content).hexdigest()[:16]

    def find_state(self, statuses: Sequence[GoalStatus], flat_index: int) -> int | None:
        """Return the automaton state after reading ``flat_index``, or ``None`` if none matches.

        ``statuses`` is what a goal tracker reports in that labelled state.
        """
        letter = int(self.letters.flat[flat_index])
        return self._state_by_observation.get((_get_status_key(statuses), letter))

    def compute_reset_states(self, reset_mask: BoolArray) -> IntArray:
        """Map each automaton state to the one in which some goals have their initial progress.

        ``reset_mask`` has shape ``[automaton states, goals]`` and selects those goals. A state
        with no such counterpart maps to itself.
        """
        initial_key, _ = next(iter(self._state_by_key))
        reset_states = []
        for (key, is_terminal), automaton_state in self._state_by_key.items():
            goals = zip(initial_key, key, reset_mask[automaton_state], strict=True)
            reset_key = tuple(initial if reset else current for initial, current, reset in goals)
            reset_states.append(self._state_by_key.get((reset_key, is_terminal), automaton_state))
        return np.array(reset_states, np.int64)


def _build_alphabet(domain: FiniteDomain, goals: Sequence[Goal]) -> tuple[IntArray, list[State]]:
    """Return the letters as ``[labels, states]``, and a representative state for each letter."""
    atoms = {
        literal[:2]
        for goal in goals
        for clause in goal.clauses
        for condition in clause.conditions
        for literal in iter_literals(condition)
    }
    holds, state = domain.rules.holds, domain.create_state(0)
    letters = []
    representatives: list[State] = []
    letter_by_valuation: dict[tuple[bool, ...], int] = {}
    for flat_index in range(domain.label_count * domain.state_count):
        state.flat_index[0] = flat_index
        valuation = domain.has_ended(state), *[holds(state, 0, NO_ACTION, *atom) for atom in atoms]
        letters.append(letter_by_valuation.setdefault(valuation, len(letter_by_valuation)))
        if len(letter_by_valuation) > len(representatives):
            representatives.append(domain.create_state(flat_index))
    return np.array(letters, np.int64).reshape(domain.label_count, -1), representatives


def _advance_tracker(
    tracker: GoalTracker, previous: Sequence[GoalStatus], state: State
) -> tuple[Sequence[GoalStatus], list[GoalStatus]]:
    """Return the statuses in ``state``, with their progress before and after reading it."""
    tracker.restore_statuses(previous)
    current = tracker.get_statuses(state)
    tracker.advance_automata(state, NO_ACTION)
    pairs = zip(current, tracker.automaton_states, strict=True)
    return current, [dataclasses.replace(status, progress=progress) for status, progress in pairs]


def _get_status_key(statuses: Sequence[GoalStatus]) -> _StatusKey:
    """Return the progress of each pending goal, and only the verdict of each decided one."""
    return tuple(
        status.progress if status.verdict == PENDING else status.verdict for status in statuses
    )
