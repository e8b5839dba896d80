"""Builds deterministic finite automata for LTLf formulas. Each state is a residual formula.

In LTLf, an episode that ends before a deadline has missed it. For a goal to maintain that would be
a false violation, so its automaton is built with an ``undecided_value``: the truth value that a
step bound beyond the end of the episode counts toward.
"""

from __future__ import annotations

import functools
import graphlib
from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from adaptive_robot.core.state import BoolArray, IntArray
from adaptive_robot.core.vocabulary import Literal
from adaptive_robot.errors import InputError
from adaptive_robot.goals.formula import (
    FALSE,
    TRUE,
    Conjunction,
    Disjunction,
    Formula,
    Release,
    Until,
    get_operands,
    is_condition,
    iter_subformulas,
)
from adaptive_robot.goals.progression import UNBOUNDED, Obligation, Progression, Residual

MAX_CONDITIONS = 8
INITIAL_STATE = 0

_BASE_OPERATIONS = 400_000
_OPERATIONS_PER_BOUND_STEP = 200  # A single step bound adds one state per step, and no explosion.


@dataclass(frozen=True, eq=False)
class Automaton:
    """A DFA that starts in ``INITIAL_STATE``. Bit ``i`` of a letter is set if condition i holds.

    Attributes:
        transitions: ``[states, letters]``, the successor state.
        is_accepting: ``[states]``, whether the formula is true if the episode ends in the state.
        is_violated: ``[states]``, whether the formula is false for every continuation.
        is_met: ``[states]``, whether the formula is true for every continuation.
        is_accepting_if_due: ``[states]``, as ``is_accepting``, but as if every triggered deadline
            expired now. The deadline of ``G F<=k`` needs no trigger, and is excluded.
        residuals: The residual formula of each state.
        subformulas: The formulas that the obligations in ``residuals`` refer to. The ``predicate``
            of a literal in them is the index of a condition.
    """

    transitions: IntArray
    is_accepting: BoolArray
    is_violated: BoolArray
    is_met: BoolArray
    is_accepting_if_due: BoolArray
    residuals: tuple[Residual, ...]
    subformulas: tuple[Formula, ...]

    @property
    def is_open(self) -> BoolArray:
        """``[states]``, whether a deadline has been triggered and is pending."""
        is_open: BoolArray = self.is_accepting != self.is_accepting_if_due
        return is_open

    @functools.cached_property
    def has_pending_cycle(self) -> bool:
        """Whether an obligation can be postponed indefinitely without a violation."""
        pending = set(np.flatnonzero(~self.is_accepting & ~self.is_violated).tolist())
        graph = {state: pending.intersection(self.transitions[state].tolist()) for state in pending}
        try:
            graphlib.TopologicalSorter(graph).prepare()
        except graphlib.CycleError:
            return True
        return False


def build_automaton(
    formula: Formula, undecided_value: bool | None
) -> tuple[Automaton, tuple[Formula, ...]]:
    """Return an automaton for ``formula``, and the condition for each bit of its letters.

    Args:
        formula: A ground formula.
        undecided_value: The value of a bounded operator that the end of the episode leaves
            undecided. ``None`` gives LTLf, in which ``F<=k`` is then false and ``G<=k`` true.

    Raises:
        InputError: ``formula`` exceeds ``MAX_CONDITIONS``, or its automaton is too large.
    """
    condition_indices: dict[Formula, int] = {}
    skeleton = _extract_skeleton(formula, condition_indices)
    if len(condition_indices) > MAX_CONDITIONS:
        raise InputError(
            f"a temporal subformula has {len(condition_indices)} different conditions; "
            f"the maximum is {MAX_CONDITIONS}, so move all(...) outside its F, G or U"
        )
    automaton = _compile_skeleton(skeleton, len(condition_indices), undecided_value)
    return automaton, tuple(condition_indices)


def _extract_skeleton(formula: Formula, condition_indices: dict[Formula, int]) -> Formula:
    """Replace each condition with a literal that holds its index in ``condition_indices``.

    The members of a collection have the same skeleton, and therefore share one automaton.
    """
    if formula in (TRUE, FALSE):
        return formula
    if isinstance(formula, Literal) or is_condition(formula):
        return Literal(condition_indices.setdefault(formula, len(condition_indices)), 0, True)
    if isinstance(formula, (Conjunction, Disjunction)):
        operands = (_extract_skeleton(operand, condition_indices) for operand in formula.operands)
        return type(formula)(tuple(operands))
    left = _extract_skeleton(formula.left, condition_indices)
    right = _extract_skeleton(formula.right, condition_indices)
    return replace(formula, left=left, right=right)


@functools.lru_cache(maxsize=256)
def _compile_skeleton(
    skeleton: Formula, condition_count: int, undecided_value: bool | None
) -> Automaton:
    max_bound = max(getattr(each, "bound", 0) or 0 for each in iter_subformulas(skeleton))
    progression = Progression(
        _BASE_OPERATIONS + _OPERATIONS_PER_BOUND_STEP * max_bound,
        compares_unbounded=undecided_value is None,
    )
    residuals = [progression.convert_to_residual(skeleton)]
    state_indices = {residuals[0]: INITIAL_STATE}
    transitions = []
    for residual in residuals:  # The list grows during the loop: this is a breadth-first search.
        row = []
        for letter in range(1 << condition_count):
            successor = progression.progress_residual(residual, letter)
            if successor not in state_indices:
                state_indices[successor] = len(residuals)
                residuals.append(successor)
            row.append(state_indices[successor])
        transitions.append(row)

    def evaluate_at_end(bounded_value: bool | None) -> BoolArray:
        def holds_at_end(obligation: Obligation) -> bool:
            index, bound = obligation
            if bounded_value is None or bound == UNBOUNDED:
                return isinstance(progression.subformulas[index], Release)
            return bounded_value

        return np.array([any(all(map(holds_at_end, term)) for term in each) for each in residuals])

    is_accepting = evaluate_at_end(undecided_value)
    return Automaton(
        transitions=np.array(transitions, np.int64),
        is_accepting=is_accepting,
        is_violated=~_can_reach(transitions, is_accepting),
        is_met=~_can_reach(transitions, ~is_accepting),
        is_accepting_if_due=is_accepting
        if _is_recurrence(skeleton, undecided_value)
        else evaluate_at_end(None),
        residuals=tuple(residuals),
        subformulas=tuple(progression.subformulas),
    )


def _is_recurrence(skeleton: Formula, undecided_value: bool | None) -> bool:
    """Return whether ``skeleton`` is like ``G F<=k a``, or is unwanted and like its negation."""

    def has_trigger(formula: Formula) -> bool:
        is_temporal = isinstance(formula, (Until, Release))
        return isinstance(formula, Literal) or (
            not is_temporal and any(map(has_trigger, get_operands(formula)))
        )

    return isinstance(skeleton, Release if undecided_value else Until) and not any(
        map(has_trigger, get_operands(skeleton))
    )


def _can_reach(transitions: list[list[int]], is_target: BoolArray) -> BoolArray:
    """Return for each state whether a target state is reachable from it."""
    predecessors = defaultdict(set)
    for state, row in enumerate(transitions):
        for successor in row:
            predecessors[successor].add(state)
    can_reach = is_target.copy()
    stack = np.flatnonzero(is_target).tolist()
    while stack:
        for state in predecessors[stack.pop()]:
            if not can_reach[state]:
                can_reach[state] = True
                stack.append(state)
    return can_reach
