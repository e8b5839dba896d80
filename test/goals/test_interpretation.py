"""A formula is read as its author meant it, or is refused."""

import pytest
from support import create_goal_spec, create_grid_scenario, load_scenario

from adaptive_robot import InputError, synthesize
from adaptive_robot.goals.interpretation import check_unambiguous
from adaptive_robot.goals.syntax import format_formula


@pytest.mark.parametrize(
    ("kind", "formula", "expected"),
    [
        ("maintain", "P(a) <= 0.1", "P(F a) <= 0.1"),
        ("maintain", "P(not a) >= 0.9", "P(G not a) >= 0.9"),
        ("achieve", "P(a) > 0.9", "P(F a) > 0.9"),
        ("maintain", "a -> F<=1 not a", "G (a -> (F<=1 not a))"),
        ("maintain", "all(a(x) -> F<=3 b for x in c)", "G all(a(x) -> (F<=3 b) for x in c)"),
        ("achieve", "a and F b", "F (a and (F b))"),
        ("maintain", "P(F a or b) <= 0.1", "P(F (a or b)) <= 0.1"),
        ("maintain", "G not a and not b", "G (not a and not b)"),
        ("achieve", "F a and G not b", "(F a) and (G not b)"),
        ("achieve", "not a U b", "not a U b"),
        ("maintain", "a -> b U<=5 c", "G (a -> (b U<=5 c))"),
        ("maintain", "(G a) -> F b", "(G a) -> (F b)"),
        ("achieve", "F at('a (old)')", "F at('a (old)')"),
    ],
)
def test_formula_is_read_with_its_implicit_operator(kind, formula, expected):
    reading = create_goal_spec(formula, kind).interpretation
    check_unambiguous(reading)
    assert format_formula(reading) == expected


@pytest.mark.parametrize(
    ("formula", "wide", "narrow"),
    [
        ("G a -> b", "G (a -> b)", "(G a) -> b"),
        ("G a -> F<=5 b", "G (a -> (F<=5 b))", "(G a) -> (F<=5 b)"),
        ("G a or b", "G (a or b)", "(G a) or b"),
        ("not F a and b", "not F (a and b)", "(not F a) and b"),
        ("P(F a and b) <= 0.1", "F (a and b)", "(F a) and b"),
        ("P(F<=5 a or b) <= 0.1", "F<=5 (a or b)", "(F<=5 a) or b"),
        ("G (a -> F<=3 b or c)", "F<=3 (b or c)", "(F<=3 b) or c"),
        ("a U b or c", "a U (b or c)", "(a U b) or c"),
        ("a and b U c", "(a and b) U c", "a and (b U c)"),
        ("G a U b", "G (a U b)", "(G a) U b"),
    ],
)
def test_ambiguous_formula_is_refused_with_both_readings(formula, wide, narrow):
    with pytest.raises(InputError) as error_info:
        check_unambiguous(create_goal_spec(formula, "maintain").interpretation)
    assert str(error_info.value).endswith(f"'{wide}' or '{narrow}'")


def test_bare_condition_under_an_upper_bound_is_not_certified():
    goals = {"arrive": {"achieve": "F at_goal"}, "safe": {"maintain": "P(collision) <= 0.01"}}
    result = synthesize(
        load_scenario(create_grid_scenario("S...G", slip=0.1, steps=30, goals=goals))
    )
    assert (result["verdict"], result["least_risk"]) == (
        "infeasible",
        pytest.approx(0.279723, abs=1e-6),
    )
    assert result["formulas"]["safe"] == "maintain P(F collision) <= 0.01"


def test_disjunct_after_f_is_bounded_at_every_step():
    goals = {
        "arrive": {"achieve": "F at_goal"},
        "safe": {"maintain": "P(F at(pit) or at(stairs)) <= 0.01"},
    }
    world = {"places": {"pit": [0.25, 1.25], "stairs": [1.25, 0.75]}}
    document = create_grid_scenario("..... S...G .....", slip=0, world=world, steps=30, goals=goals)
    assert synthesize(load_scenario(document))["return"] == pytest.approx(0.591875)
