"""Parses the formula language into syntax trees. No input is ever evaluated as Python."""

from __future__ import annotations

import functools
import itertools
import re
import threading
from dataclasses import replace
from typing import Any

import pyparsing as pp

from adaptive_robot.errors import InputError
from adaptive_robot.goals.syntax import (
    Atom,
    Operation,
    ParsedFormula,
    ProbabilityBound,
    Quantification,
    SyntaxNode,
    get_children,
)

MAX_FORMULA_LENGTH = 4000
MAX_PARENTHESIS_DEPTH = 24
MAX_TREE_DEPTH = 2 * MAX_PARENTHESIS_DEPTH
MAX_STEP_BOUND = 10_000

# Operators from other notations, with the spelling that an error message suggests.
_OPERATOR_REPLACEMENTS = {
    **dict.fromkeys(["&", "&&", "∧", "AND"], "and"),
    **dict.fromkeys(["|", "||", "∨", "OR"], "or"),  # noqa: RUF001
    **dict.fromkeys(["!", "~", "¬"], "not"),
    **dict.fromkeys(["=>", "→"], "->"),
    "≤": "<=",
    "≥": ">=",
}

# pyparsing detects the arity of a parse action on its first calls, which is not thread-safe.
_parse_lock = threading.Lock()


@functools.lru_cache(maxsize=256)
def parse_formula(text: str) -> ParsedFormula:
    """Parse the formula ``text``.

    Raises:
        InputError: ``text`` exceeds a size limit or has a syntax error, whose column is reported.
    """
    if len(text) > MAX_FORMULA_LENGTH:
        raise InputError(
            f"the formula has {len(text):,} characters; the maximum is {MAX_FORMULA_LENGTH:,}"
        )
    depths = itertools.accumulate({"(": 1, ")": -1}.get(character, 0) for character in text)
    if (depth := max(depths, default=0)) > MAX_PARENTHESIS_DEPTH:
        raise InputError(
            f"the formula's parentheses are nested {depth} deep; "
            f"the maximum is {MAX_PARENTHESIS_DEPTH}"
        )
    with _parse_lock:
        parsed: ParsedFormula = _build_grammar().parse_string(text)[0]
    if _exceeds_depth(parsed.body, MAX_TREE_DEPTH):
        raise InputError(f"the formula's operators are nested more than {MAX_TREE_DEPTH} deep")
    return parsed


def _exceeds_depth(node: SyntaxNode, max_depth: int) -> bool:
    if isinstance(node, Atom):
        return False
    return max_depth == 0 or any(_exceeds_depth(each, max_depth - 1) for each in get_children(node))


@functools.cache
def _build_grammar() -> pp.ParserElement:
    """Build the grammar. Precedence rises from ``->`` over ``or``, ``and`` and ``U`` to unary."""
    reserved = _match_keyword("F|G|U|P|not|and|or|all|any|for|in")
    identifier = pp.Combine(~reserved + pp.Regex(r"[^\W\d]\w*"))
    constant = pp.QuotedString("'") | pp.QuotedString('"') | pp.Regex(r"[\w.-]+(?: +[\w.-]+)*")
    argument = pp.Suppress("(") + _require_element(constant, "a name") + _skip_token(")")
    atom = (identifier + pp.Opt(argument)).set_parse_action(lambda tokens: Atom(*tokens))
    step_count = pp.Regex(r"[0-9]+(?![.\w])").set_parse_action(_parse_step_bound)
    step_bound = pp.Opt(
        pp.Suppress("<=") + _require_element(step_count, "an integer number of steps"), default=None
    )

    formula = pp.Forward()
    for_clause = (
        _skip_token("for")
        + _require_element(identifier, "a name")
        + _skip_token("in")
        + _require_element(identifier, "a name")
    )
    quantification = (
        _match_keyword("all|any") + _skip_token("(") + formula + for_clause + _skip_token(")")
    ).set_parse_action(lambda tokens: Quantification(*tokens))
    parenthesized = pp.Suppress("(") + formula + _skip_token(")")
    parenthesized.set_parse_action(_mark_parenthesized)
    operand = _require_element(quantification | parenthesized | atom, "a predicate or '('")
    prefix = pp.Group(_match_keyword("F|G") + step_bound | _match_keyword("not"))
    unary = (pp.ZeroOrMore(prefix) + operand).set_parse_action(_fold_prefixes)
    until = unary + pp.ZeroOrMore(pp.Group(_match_keyword("U") + step_bound) + unary)
    until.set_parse_action(_fold_right)
    conjunction = until + pp.ZeroOrMore(_match_keyword("and") + until)
    conjunction.set_parse_action(_join_operands)
    disjunction = conjunction + pp.ZeroOrMore(_match_keyword("or") + conjunction)
    disjunction.set_parse_action(_join_operands)
    implication = disjunction + pp.ZeroOrMore(pp.Group(pp.Literal("->")) + disjunction)
    formula <<= implication.set_parse_action(_fold_right)

    number = pp.Regex(r"-?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
    comparison = _require_element(pp.one_of("<= >= < >"), "a bound such as '<= 0.3'")
    probability_bound = comparison + _require_element(number, "a probability")
    probability_bound.set_parse_action(_parse_probability_bound)
    probabilistic = (
        _match_keyword("P").suppress()
        + _skip_token("(")
        + formula
        + _skip_token(")")
        + probability_bound
    )
    root = (probabilistic | formula) + _require_element(pp.StringEnd(), "an operator or the end")
    return root.set_parse_action(lambda tokens: ParsedFormula(*tokens)).parse_with_tabs()


def _match_keyword(pattern: str) -> pp.ParserElement:
    return pp.Regex(rf"(?:{pattern})(?!\w)")


def _skip_token(token: str) -> pp.ParserElement:
    """Return an element that requires ``token`` and omits it from the results."""
    element = _match_keyword(token) if token.isalpha() else pp.Literal(token)
    return _require_element(element, f"'{token}'").suppress()


def _require_element(element: pp.ParserElement, expected: str) -> pp.ParserElement:
    """Return an element that matches ``element`` or raises an error that names ``expected``.

    pyparsing's error messages are not used, because they differ between its releases.
    """

    def raise_syntax_error(text: str, position: int, _tokens: Any) -> None:
        raise InputError(_format_syntax_error(text, position, expected))

    return element | pp.Empty().set_parse_action(raise_syntax_error)


def _format_syntax_error(text: str, position: int, expected: str) -> str:
    remainder = text[position:].lstrip()
    token = re.match(r"[\w.]+|[^\w\s()]+|\S", remainder)
    actual = f"'{token[0]}'" if token else "the end"
    cause = f"expected {expected}, found {actual}"
    if token and token[0] == "P":
        cause = "P(...) must enclose the entire formula"
    elif token and token[0] in _OPERATOR_REPLACEMENTS:
        cause = f"write '{_OPERATOR_REPLACEMENTS[token[0]]}' for {actual}"
    column = len(text) - len(remainder) + 1
    return f"{cause} at column {column} of '{' '.join(text.split())[:200]}'"


def _parse_step_bound(tokens: Any) -> int:
    digits = tokens[0]
    if len(digits) > 9 or int(digits) > MAX_STEP_BOUND:
        raise InputError(f"a time bound must be at most {MAX_STEP_BOUND:,} steps, not {digits:.20}")
    return int(digits)


def _parse_probability_bound(tokens: Any) -> ProbabilityBound:
    comparison, number = tokens
    if not 0 <= float(number) <= 1:
        raise InputError(f"a probability must be between 0 and 1, not {number}")
    return ProbabilityBound(comparison, abs(float(number)))  # abs turns -0.0 into 0.0.


def _mark_parenthesized(tokens: Any) -> Any:
    node = tokens[0]
    return replace(node, is_parenthesized=True) if isinstance(node, Operation) else node


def _fold_prefixes(tokens: Any) -> Any:
    *prefixes, node = tokens
    for operator, *bound in reversed(prefixes):
        node = Operation(operator, (node,), *bound)
    return node


def _fold_right(tokens: Any) -> Any:
    """Build the tree for a chain of ``U`` or ``->``, which are right-associative."""
    *stack, node = tokens
    while stack:
        operator, *bound = stack.pop()
        node = Operation(operator, (stack.pop(), node), *bound)
    return node


def _join_operands(tokens: Any) -> Any:
    """Build one n-ary node for a chain of ``and`` or of ``or``."""
    return Operation(tokens[1], tuple(tokens[::2])) if len(tokens) > 1 else tokens[0]
