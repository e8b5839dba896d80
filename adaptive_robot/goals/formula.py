"""Ground formulas in negation normal form, with names resolved and quantifiers expanded."""

from __future__ import annotations

import functools
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from operator import and_, or_
from typing import Any

from adaptive_robot.core.vocabulary import Literal, Vocabulary
from adaptive_robot.errors import InputError, format_unknown_name
from adaptive_robot.goals.syntax import Atom, Operation, Quantification, SyntaxNode

MAX_SUBFORMULAS = 100_000


@dataclass(frozen=True)
class Conjunction:
    """A conjunction. It ``is_quantified`` if it has one operand per member of a collection."""

    operands: tuple[Formula, ...]
    is_quantified: bool = field(default=False, compare=False)


@dataclass(frozen=True)
class Disjunction:
    """A disjunction."""

    operands: tuple[Formula, ...]


@dataclass(frozen=True)
class Until:
    """``right`` holds within ``bound`` steps, and ``left`` holds at every step before that.

    ``F x`` is ``Until(TRUE, x)``. A ``bound`` of ``None`` means no time limit.
    """

    left: Formula
    right: Formula
    bound: int | None


@dataclass(frozen=True)
class Release:
    """``right`` holds for ``bound`` steps, or up to and including a step at which ``left`` holds.

    ``G x`` is ``Release(FALSE, x)``. A ``bound`` of ``None`` means no time limit.
    """

    left: Formula
    right: Formula
    bound: int | None


Formula = Literal | Conjunction | Disjunction | Until | Release

TRUE = Conjunction(())
FALSE = Disjunction(())


def ground_formula(node: SyntaxNode, vocabulary: Vocabulary) -> Formula:
    """Return the ground formula for the syntax tree ``node`` in a domain's ``vocabulary``.

    Raises:
        InputError: A name is unknown, an argument has the wrong sort, or the result is too large.
    """
    return _Grounder(vocabulary).ground_node(node, True, {})


def get_operands(formula: Formula) -> tuple[Formula, ...]:
    """Return the immediate subformulas of ``formula``."""
    if isinstance(formula, (Conjunction, Disjunction)):
        return formula.operands
    return () if isinstance(formula, Literal) else (formula.left, formula.right)


def is_condition(formula: Formula) -> bool:
    """Return whether ``formula`` is a condition: a formula without temporal operators."""
    is_temporal = isinstance(formula, (Until, Release))
    return not is_temporal and all(map(is_condition, get_operands(formula)))


def evaluate_formula(condition: Formula, valuation: Callable[[Literal], Any]) -> Any:
    """Return the value of ``condition``, given each literal's as a ``bool`` or a Boolean array."""
    if isinstance(condition, Literal):
        return valuation(condition)
    values = (evaluate_formula(operand, valuation) for operand in get_operands(condition))
    is_conjunction = isinstance(condition, Conjunction)
    return functools.reduce(and_ if is_conjunction else or_, values, is_conjunction)


def iter_subformulas(formula: Formula) -> Iterator[Formula]:
    """Yield ``formula`` and all its subformulas, from left to right."""
    yield formula
    for operand in get_operands(formula):
        yield from iter_subformulas(operand)


def iter_literals(formula: Formula) -> Iterator[Literal]:
    """Yield every literal in ``formula``, from left to right."""
    return (each for each in iter_subformulas(formula) if isinstance(each, Literal))


def iter_conjuncts(formula: Formula) -> Iterator[Formula]:
    """Yield the operands of nested conjunctions, or ``formula`` itself if it is no conjunction."""
    if isinstance(formula, Conjunction):
        for operand in formula.operands:
            yield from iter_conjuncts(operand)
    else:
        yield formula


_Bindings = Mapping[str, tuple[str, int]]
"""The sort and the current member of each quantified variable."""


class _Grounder:
    """Grounds one syntax tree. A ``polarity`` of ``False`` yields the negation of a node."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._subformula_count = 0

    def ground_node(self, node: SyntaxNode, polarity: bool, bindings: _Bindings) -> Formula:
        self._subformula_count += 1
        if self._subformula_count > MAX_SUBFORMULAS:
            raise InputError(
                f"the formula has more than {MAX_SUBFORMULAS:,} subformulas "
                "once its quantifiers are expanded"
            )
        if isinstance(node, Atom):
            return self._ground_atom(node, polarity, bindings)
        if isinstance(node, Quantification):
            return self._ground_quantification(node, polarity, bindings)
        return self._ground_operation(node, polarity, bindings)

    def _ground_operation(self, node: Operation, polarity: bool, bindings: _Bindings) -> Formula:
        operator, children = node.operator, node.operands
        if operator == "not":
            return self.ground_node(children[0], not polarity, bindings)
        if operator == "->":
            operator, children = "or", (Operation("not", children[:1]), children[1])
        operands = tuple(self.ground_node(child, polarity, bindings) for child in children)
        # Negation replaces each operator with its dual.
        if operator in ("and", "or"):
            is_conjunction = (operator == "and") == polarity
            return Conjunction(operands) if is_conjunction else Disjunction(operands)
        if operator == "U":
            return (Until if polarity else Release)(operands[0], operands[1], node.bound)
        if (operator == "F") == polarity:
            return Until(TRUE, operands[0], node.bound)
        return Release(FALSE, operands[0], node.bound)

    def _ground_quantification(
        self, node: Quantification, polarity: bool, bindings: _Bindings
    ) -> Formula:
        collections = self._vocabulary.collections
        if node.collection not in collections:
            raise InputError(format_unknown_name("collection", node.collection, collections))
        sort, members = collections[node.collection]
        # For an empty collection, the body is grounded once and discarded, to report its errors.
        operands = tuple(
            self.ground_node(node.body, polarity, {**bindings, node.variable: (sort, member)})
            for member in members or [0]
        )[: len(members)]
        if (node.quantifier == "all") == polarity:
            return Conjunction(operands, is_quantified=True)
        return Disjunction(operands)

    def _ground_atom(self, atom: Atom, polarity: bool, bindings: _Bindings) -> Formula:
        if atom.argument is None and atom.name.lower() in ("true", "false"):
            return TRUE if (atom.name.lower() == "true") == polarity else FALSE
        predicates = self._vocabulary.predicates
        if atom.name not in predicates:
            raise InputError(format_unknown_name("predicate", atom.name, predicates))
        predicate = predicates[atom.name]
        if predicate.sort is None:
            if atom.argument is not None:
                raise InputError(f"'{atom.name}' takes no argument, but got '{atom.argument}'")
            return Literal(predicate.number, 0, polarity)
        argument = self._resolve_argument(atom, predicate.sort, bindings)
        return Literal(predicate.number, argument, polarity)

    def _resolve_argument(self, atom: Atom, sort: str, bindings: _Bindings) -> int:
        if atom.argument is not None and atom.argument in bindings:
            variable_sort, member = bindings[atom.argument]
            if variable_sort != sort:
                raise InputError(
                    f"'{atom.name}' takes a {sort}, but '{atom.argument}' is a {variable_sort}"
                )
            return member
        constants = self._vocabulary.constants.get(sort)
        if not constants:
            collection = next(
                name
                for name, (member_sort, _) in self._vocabulary.collections.items()
                if member_sort == sort
            )
            raise InputError(
                f"'{atom.name}' takes a {sort}, as in all({atom.name}(x) for x in {collection})"
            )
        if atom.argument is None:
            raise InputError(
                f"'{atom.name}' takes a {sort}, as in {atom.name}({next(iter(constants))})"
            )
        name = unicodedata.normalize("NFC", atom.argument)
        if name not in constants:
            raise InputError(format_unknown_name(sort, name, constants))
        return constants[name]
