"""Tests the grammar of formulas, its limits and its error messages."""

import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from adaptive_robot.errors import InputError
from adaptive_robot.goals.parser import parse_formula
from adaptive_robot.goals.syntax import Atom, Operation, ProbabilityBound, Quantification


@pytest.mark.parametrize(
    ("text", "parenthesized"),
    [
        ("F a and G not b", "(F a) and (G (not b))"),
        ("a or b and c", "a or (b and c)"),
        ("a -> b -> c", "a -> (b -> c)"),
        ("a or b -> c", "(a or b) -> c"),
        ("not a U b and c", "((not a) U b) and c"),
        ("a U b U<=2 c", "a U (b U<=2 c)"),
        ("F <= 3 a", "F<=3(a)"),
        ("G(a->b)", "G ( a\n->\tb )"),
    ],
)
def test_operator_precedence_and_associativity(text, parenthesized):
    assert parse_formula(text) == parse_formula(parenthesized)


def test_probabilistic_formula_yields_body_and_bound():
    parsed = parse_formula("P(F<=60 all(at_ambulance(v) for v in victims)) >= 0.9")
    quantification = Quantification("all", Atom("at_ambulance", "v"), "v", "victims")
    assert parsed.body == Operation("F", (quantification,), 60)
    assert parsed.probability_bound == ProbabilityBound(">=", 0.9)


@pytest.mark.parametrize("name", ["Fire", "note", "Gate", "android", "all_clear", "Park", "inside"])
def test_identifier_may_start_with_a_keyword(name):
    assert parse_formula(f"F {name}").body.operands == (Atom(name),)


@pytest.mark.parametrize(
    ("argument", "expected"),
    [
        ("7", "7"),
        ("küche", "küche"),
        ("ward-3", "ward-3"),
        ("x ray", "x ray"),
        ("'a (b)'", "a (b)"),
    ],
)
def test_argument_accepts_any_node_name(argument, expected):
    assert parse_formula(f"at({argument})").body == Atom("at", expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "expected a predicate or '\\(', found the end at column 1"),
        ("F (a and", "expected a predicate or '\\(', found the end at column 9"),
        ("F (a", "expected '\\)', found the end"),
        ("F a b", "expected an operator or the end, found 'b' at column 5"),
        ("a && b", "write 'and' for '&&'"),
        ("G !a", "write 'not' for '!'"),
        ("all(a for v victims)", "expected 'in'"),
        ("F<=2.5 a", "an integer number of steps"),
        ("F<=99999999999 a", "at most 10,000 steps"),
        ("P(F a)", "expected a bound"),
        ("P(F a) <= 30", "between 0 and 1"),
        ("G P(F a) <= 0.1", "must enclose the entire formula"),
        ("__import__('os').system('true')", "expected an operator or the end"),
        ("(" * 500 + "a" + ")" * 500, "parentheses are nested 500 deep; the maximum is 24"),
        ("not " * 500 + "a", "nested more than"),
        ("a and " * 1000, "has 6,000 characters; the maximum is 4,000"),
    ],
    ids=lambda text: text[:20],
)
def test_invalid_formula_raises_input_error_with_cause(text, message):
    with pytest.raises(InputError, match=message):
        parse_formula(text)


def test_maximum_nesting_depth_is_accepted():
    assert parse_formula("all(" * 24 + "a" + " for v in w)" * 24).body.quantifier == "all"


TOKENS = [
    *"FGUP()",
    "<=",
    ">=",
    "->",
    "not",
    "and",
    "or",
    "all",
    "for",
    "in",
    "a",
    "v",
    "3",
    "0.5",
    "'",
]


@settings(max_examples=400)
@given(st.lists(st.sampled_from(TOKENS), max_size=14).map(" ".join) | st.text(max_size=20))
def test_arbitrary_text_parses_or_raises_input_error(text):
    try:
        result = parse_formula(text).body
    except InputError as error:
        result = error.cause
    assert result


def test_concurrent_first_use_of_the_grammar_is_thread_safe():
    program = """
import sys
from concurrent.futures import ThreadPoolExecutor
from adaptive_robot.goals import parser
parser._build_grammar()
sys.setswitchinterval(1e-6)
formulas = [f"P(F<={bound} all(not a(v) or b for v in c)) >= 0.5" for bound in range(16)]
print(len(set(ThreadPoolExecutor(16).map(parser.parse_formula, formulas))))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "16\n"
