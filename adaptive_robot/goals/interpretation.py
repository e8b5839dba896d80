"""Reads a formula as its author meant it: adds the implicit operator, and detects ambiguity."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from adaptive_robot.errors import InputError
from adaptive_robot.goals.syntax import (
    TEMPORAL_OPERATORS,
    Atom,
    Operation,
    ParsedFormula,
    SyntaxNode,
    format_node,
    get_children,
)

# F (F a or b) equals F (a or b), and G (G a and b) equals G (a and b).
_DISTRIBUTES_OVER = {"F": "or", "G": "and"}


def add_implicit_operator(formula: ParsedFormula, *, is_invariant: bool) -> ParsedFormula:
    """Wrap the body of ``formula`` in ``F`` or ``G`` if it has a predicate outside all of them.

    In LTLf such a predicate refers only to the first step, which is never the intention.

    Args:
        formula: The formula as it was parsed.
        is_invariant: Whether it is a goal to maintain. The operator is then ``G``, unless the
            formula has an upper probability bound. In all other cases it is ``F``.
    """
    body, bound = formula.body, formula.probability_bound
    if not _has_bare_predicate(body):
        return formula
    operator = "G" if is_invariant and not (bound and bound.is_upper_bound) else "F"
    if isinstance(body, Operation) and body.operator == _DISTRIBUTES_OVER[operator]:
        operands = tuple(_strip_operator(operand, operator) for operand in body.operands)
        body = replace(body, operands=operands)
    return replace(formula, body=Operation(operator, (body,)))


def check_unambiguous(formula: ParsedFormula) -> None:
    """Raise ``InputError`` if a temporal operator in ``formula`` has two plausible scopes.

    ``formula`` is a result of ``add_implicit_operator``.
    """
    for narrow, wide in _iter_ambiguities(formula.body):
        raise InputError(
            f"is ambiguous; add parentheses, as in '{format_node(wide)}' or '{format_node(narrow)}'"
        )


def _has_bare_predicate(node: SyntaxNode) -> bool:
    """Return whether ``node`` has a predicate outside every temporal operator."""
    if isinstance(node, Atom):
        return True
    is_temporal = isinstance(node, Operation) and node.operator in TEMPORAL_OPERATORS
    return not is_temporal and any(map(_has_bare_predicate, get_children(node)))


def _strip_operator(node: SyntaxNode, operator: str) -> SyntaxNode:
    if isinstance(node, Operation) and (node.operator, node.bound) == (operator, None):
        return node.operands[0]
    return node


def _iter_ambiguities(node: SyntaxNode) -> Iterator[tuple[Operation, SyntaxNode]]:
    """Yield each subformula that also has a plausible wider reading, together with that reading."""
    for child in get_children(node):
        yield from _iter_ambiguities(child)
    if not isinstance(node, Operation):
        return
    for index in range(1, len(node.operands)):
        before, after = node.operands[:index], node.operands[index:]
        if wide := _extend_right(before[-1], node, after):
            yield node, _join_operands(node, (*before[:-1], wide))
        elif wide := _extend_left(after[0], node, before):
            yield node, _join_operands(node, (wide, *after[1:]))


def _extend_right(
    node: SyntaxNode, parent: Operation, following: tuple[SyntaxNode, ...]
) -> SyntaxNode | None:
    """Return ``node`` with the ``following`` operands of ``parent`` inside its last F, G or U.

    Return ``None`` if that is not a plausible reading, as for ``F a and F b``.
    """
    if not isinstance(node, Operation) or node.is_parenthesized:
        return None
    *others, last = node.operands
    extended: SyntaxNode | None
    if node.operator not in TEMPORAL_OPERATORS:
        extended = _extend_right(last, parent, following)
    elif (
        _has_bare_predicate(following[0])
        or parent.operator == "U"
        or (node.operator, parent.operator) == ("G", "->")
    ):
        extended = replace(parent, operands=(last, *following))
    else:
        return None
    return replace(node, operands=(*others, extended)) if extended else None


def _extend_left(
    node: SyntaxNode, parent: Operation, preceding: tuple[SyntaxNode, ...]
) -> SyntaxNode | None:
    """Return ``(a and b) U c`` for the ``node`` ``b U c`` of ``a and b U c``, or else ``None``."""
    is_open_until = (
        isinstance(node, Operation) and node.operator == "U" and not node.is_parenthesized
    )
    if not (
        is_open_until and parent.operator in ("and", "or") and _has_bare_predicate(preceding[-1])
    ):
        return None
    assert isinstance(node, Operation)
    left, right = node.operands
    return replace(node, operands=(replace(parent, operands=(*preceding, left)), right))


def _join_operands(parent: Operation, operands: tuple[SyntaxNode, ...]) -> SyntaxNode:
    return replace(parent, operands=operands) if len(operands) > 1 else operands[0]
