"""Derives subgoals for a domain's heuristic: the literals that the goals need to hold next."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from adaptive_robot.core.vocabulary import Literal
from adaptive_robot.goals.formula import (
    Conjunction,
    Disjunction,
    Formula,
    Release,
    Until,
    evaluate_formula,
    iter_literals,
)
from adaptive_robot.goals.goal import Clause, Goal
from adaptive_robot.goals.objective import get_planning_clauses

Valuation = Callable[[Literal], bool]


def find_subgoals(
    goal: Goal, automaton_states: Sequence[int], valuation: Valuation
) -> frozenset[Literal]:
    """Return the literals to make true, or to keep true, in order to advance ``goal``.

    Args:
        goal: An active goal.
        automaton_states: The automaton state of each of its planning clauses.
        valuation: Returns whether a literal holds in the current state.
    """
    conditions = [] if goal.target is None or goal.is_latched else [goal.target]
    for clause, automaton_state in zip(get_planning_clauses(goal), automaton_states, strict=False):
        conditions += _find_next_conditions(clause, automaton_state)
    return frozenset(
        subgoal for condition in conditions for subgoal in _iter_subgoals(condition, valuation)
    )


def _find_next_conditions(clause: Clause, automaton_state: int) -> list[Formula]:
    """Return the conditions that the shortest term of the residual formula requires first."""
    automaton, terms = clause.automaton, []
    for term in automaton.residuals[automaton_state]:
        formulas = [automaton.subformulas[index] for index, _ in term]
        literal_count = sum(len(list(iter_literals(formula))) for formula in formulas)
        indices = sorted(index for formula in formulas for index in _iter_first_conditions(formula))
        terms.append((literal_count, indices))
    _, condition_indices = min(terms, default=(0, []))
    return [clause.conditions[index] for index in condition_indices]


def _iter_first_conditions(skeleton: Formula) -> Iterator[int]:
    """Yield the indices of the conditions that ``skeleton`` requires first."""
    if isinstance(skeleton, Literal):
        yield skeleton.predicate
    elif isinstance(skeleton, Until):
        yield from _iter_first_conditions(skeleton.left)
        yield from _iter_first_conditions(skeleton.right)
    elif isinstance(skeleton, Release):
        yield from _iter_first_conditions(skeleton.right)
    else:
        # In `a and F b` and in `a -> F b`, b becomes a subgoal only after a has held.
        immediate = [operand for operand in skeleton.operands if isinstance(operand, Literal)]
        if isinstance(skeleton, Conjunction) or not immediate:
            for operand in immediate or skeleton.operands:
                yield from _iter_first_conditions(operand)


def _iter_subgoals(condition: Formula, valuation: Valuation) -> Iterator[Literal]:
    if isinstance(condition, Literal):
        yield condition
        return
    assert isinstance(condition, (Conjunction, Disjunction))
    operands: Sequence[Formula] = condition.operands
    if isinstance(condition, Disjunction):
        # A disjunct must be kept true only if it is the only true one.
        true_operands = [operand for operand in operands if evaluate_formula(operand, valuation)]
        if true_operands:
            operands = true_operands if len(true_operands) == 1 else []
    for operand in operands:
        yield from _iter_subgoals(operand, valuation)
