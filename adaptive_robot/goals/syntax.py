"""The syntax tree of a formula, before its names are resolved in a domain.

It is separate from the parser, so that code which only reads trees does not import pyparsing.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field

TEMPORAL_OPERATORS = ("F", "G", "U")


@dataclass(frozen=True)
class Atom:
    """``true``, ``false``, or a predicate with an optional argument."""

    name: str
    argument: str | None = None


@dataclass(frozen=True)
class Operation:
    """``not``, ``and``, ``or``, ``->``, or ``F``, ``G`` or ``U`` with an optional step bound.

    It ``is_parenthesized`` if the formula's text has parentheses around it.
    """

    operator: str
    operands: tuple[SyntaxNode, ...]
    bound: int | None = None
    is_parenthesized: bool = field(default=False, compare=False, repr=False)


@dataclass(frozen=True)
class Quantification:
    """``all(body for variable in collection)`` or ``any(body for variable in collection)``."""

    quantifier: str
    body: SyntaxNode
    variable: str
    collection: str


SyntaxNode = Atom | Operation | Quantification


@dataclass(frozen=True)
class ProbabilityBound:
    """The comparison and threshold of a ``P`` operator, such as ``<= 0.3``."""

    comparison: str
    probability: float

    @property
    def is_upper_bound(self) -> bool:
        """Whether the comparison is ``<`` or ``<=``."""
        return "<" in self.comparison


@dataclass(frozen=True)
class ParsedFormula:
    """A complete formula.

    Attributes:
        body: The path formula, without any enclosing ``P(...)``.
        probability_bound: The bound of the ``P`` operator, or ``None`` if there is none.
    """

    body: SyntaxNode
    probability_bound: ProbabilityBound | None = None


def get_children(node: SyntaxNode) -> tuple[SyntaxNode, ...]:
    """Return the immediate subtrees of ``node``."""
    if isinstance(node, Atom):
        return ()
    return node.operands if isinstance(node, Operation) else (node.body,)


def format_formula(formula: ParsedFormula) -> str:
    """Return ``formula`` as text whose parentheses show the scope of each operator."""
    body, bound = format_node(formula.body), formula.probability_bound
    return f"P({body}) {bound.comparison} {bound.probability:.15g}" if bound else body


def format_node(node: SyntaxNode) -> str:
    """Return text that parses to ``node``, and whose meaning does not rely on precedence."""
    if isinstance(node, Atom):
        return (
            node.name if node.argument is None else f"{node.name}({_quote_argument(node.argument)})"
        )
    if isinstance(node, Quantification):
        body = format_node(node.body)
        return f"{node.quantifier}({body} for {node.variable} in {node.collection})"
    operator = node.operator if node.bound is None else f"{node.operator}<={node.bound}"
    if len(node.operands) == 1:
        (operand,) = node.operands
        is_binary = isinstance(operand, Operation) and len(operand.operands) > 1
        return f"{operator} {_format_operand(operand, is_binary)}"
    return f" {operator} ".join(
        _format_operand(each, not _is_literal(each)) for each in node.operands
    )


def _format_operand(node: SyntaxNode, needs_parentheses: bool) -> str:
    return f"({format_node(node)})" if needs_parentheses else format_node(node)


def _is_literal(node: SyntaxNode) -> bool:
    """Return whether ``node`` is an atom or a quantification, with any number of negations."""
    if not isinstance(node, Operation):
        return True
    return node.operator == "not" and _is_literal(node.operands[0])


def _quote_argument(argument: str) -> str:
    if re.fullmatch(r"[\w.-]+(?: +[\w.-]+)*", argument):
        return argument
    return f'"{argument}"' if "'" in argument else f"'{argument}'"
