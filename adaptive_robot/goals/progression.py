"""Formula progression: rewrites what an episode must still satisfy as it reads one letter.

A residual formula is held in disjunctive normal form, as a set of terms, each of which is a set of
obligations. It works on a skeleton: a formula whose literals are indices of bits in a letter.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import replace

from adaptive_robot.core.vocabulary import Literal
from adaptive_robot.errors import InputError
from adaptive_robot.goals.formula import Conjunction, Disjunction, Formula, Release, Until

UNBOUNDED = math.inf

Obligation = tuple[int, float]
"""An index in ``Progression.subformulas``, and the steps that remain of its bound."""

Term = frozenset[Obligation]
"""A conjunction of obligations."""

Residual = frozenset[Term]
"""A disjunction of terms."""

_TRUE: Residual = frozenset([frozenset()])
_FALSE: Residual = frozenset()


class Progression:
    """Operations on residual formulas. They are counted, to reject a state explosion early.

    Args:
        max_operations: The number of operations after which ``InputError`` is raised.
        compares_unbounded: Whether a bounded obligation and its unbounded form may subsume one
            another. They may not if an episode's end treats them differently.

    Attributes:
        subformulas: The literals and temporal formulas that obligations refer to, with no bound.
    """

    def __init__(self, max_operations: int, *, compares_unbounded: bool) -> None:
        self.subformulas: list[Formula] = []
        self._max_operations = max_operations
        self._compares_unbounded = compares_unbounded
        self._operation_count = 0
        self._indices: dict[Formula, int] = {}
        self._operand_cache: dict[tuple[int, int], tuple[Residual, Residual]] = {}

    def convert_to_residual(self, formula: Formula) -> Residual:
        """Return the residual formula of the skeleton ``formula`` before the first step."""
        if isinstance(formula, (Conjunction, Disjunction)):
            combine = (
                self._conjoin_residuals
                if isinstance(formula, Conjunction)
                else self._disjoin_residuals
            )
            return combine(map(self.convert_to_residual, formula.operands))
        bound = UNBOUNDED
        if not isinstance(formula, Literal) and formula.bound is not None:
            bound = formula.bound
            formula = replace(formula, bound=None)
        if formula not in self._indices:
            self._indices[formula] = len(self.subformulas)
            self.subformulas.append(formula)
        return frozenset([frozenset([(self._indices[formula], bound)])])

    def progress_residual(self, residual: Residual, letter: int) -> Residual:
        """Return what remains of ``residual`` after a step with ``letter``."""
        return self._disjoin_residuals(
            [
                self._conjoin_residuals([self._progress_obligation(*each, letter) for each in term])
                for term in residual
            ]
        )

    def _progress_obligation(self, index: int, bound: float, letter: int) -> Residual:
        formula = self.subformulas[index]
        if isinstance(formula, Literal):
            return _TRUE if letter >> formula.predicate & 1 else _FALSE
        assert isinstance(formula, (Until, Release))
        if (index, letter) not in self._operand_cache:
            self._operand_cache[index, letter] = (
                self.progress_residual(self.convert_to_residual(formula.left), letter),
                self.progress_residual(self.convert_to_residual(formula.right), letter),
            )
        left, right = self._operand_cache[index, letter]
        if bound == 0:
            return right
        deferred = frozenset([frozenset([(index, bound - 1)])])
        if isinstance(formula, Until):
            return self._disjoin_residuals([right, self._conjoin_residuals([left, deferred])])
        return self._conjoin_residuals([right, self._disjoin_residuals([left, deferred])])

    def _conjoin_residuals(self, residuals: Iterable[Residual]) -> Residual:
        product = _TRUE
        for residual in residuals:
            self._count_operations(len(product) * len(residual))
            if product == _TRUE:
                product = residual
            elif residual != _TRUE:
                product = frozenset(
                    [self._simplify_term(left | right) for left in product for right in residual]
                )
        return product

    def _disjoin_residuals(self, residuals: Iterable[Residual]) -> Residual:
        """Return the union of ``residuals``, without the terms that a weaker term subsumes."""
        terms = _FALSE.union(*residuals)
        if len(terms) < 2:
            return terms
        self._count_operations(len(terms) ** 2)
        return frozenset(
            term
            for term in terms
            if not any(other is not term and self._implies_term(term, other) for other in terms)
        )

    def _simplify_term(self, term: Term) -> Term:
        """Return ``term`` without the obligations that another of its obligations implies."""
        if len({index for index, _ in term}) == len(term):
            return term
        return frozenset(
            weak
            for weak in term
            if not any(strong != weak and self._implies_obligation(strong, weak) for strong in term)
        )

    def _implies_term(self, premise: Term, conclusion: Term) -> bool:
        return all(
            any(self._implies_obligation(strong, weak) for strong in premise) for weak in conclusion
        )

    def _implies_obligation(self, strong: Obligation, weak: Obligation) -> bool:
        """Return whether two obligations are equal, or ``strong`` only has a stricter bound."""
        (index, strong_bound), (weak_index, weak_bound) = strong, weak
        is_mixed = (strong_bound == UNBOUNDED) != (weak_bound == UNBOUNDED)
        if index != weak_index or (is_mixed and not self._compares_unbounded):
            return False
        if isinstance(self.subformulas[index], Until):
            return strong_bound <= weak_bound
        return strong_bound >= weak_bound

    def _count_operations(self, count: int) -> None:
        self._operation_count += count
        if self._operation_count > self._max_operations:
            raise InputError(
                "the formula is too complex: building its automaton takes more than "
                f"{self._max_operations:,} operations; nest fewer bounded operators"
            )
