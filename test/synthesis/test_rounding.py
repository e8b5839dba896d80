"""Tests that rounding never decides a verdict, against dynamic programming in fractions."""

import functools
import json
import random
from decimal import Decimal
from fractions import Fraction

import pytest
from support import create_grid_scenario, load_scenario

from adaptive_robot import InputError, synthesize, validate
from adaptive_robot.statistics.change_detection import RateEstimate
from adaptive_robot.synthesis import policy_file, rational_model
from adaptive_robot.synthesis.methods import SynthesisSettings, synthesize_policy
from adaptive_robot.synthesis.robust_policy import synthesize_robust_policy

MOVES = ((-1, 0), (0, 1), (1, 0), (0, -1))


def create_scenario(bound, text="SG", slip=0.45, steps=1, arrive="F at_goal", **world):
    goals = {"arrive": {"achieve": arrive}, "safe": {"maintain": bound}}
    return load_scenario(
        create_grid_scenario(text, slip=slip, steps=steps, goals=goals, world=world)
    )


def compute_collision_risk(text, slip, steps, select_actions=lambda step, cell: range(4)):
    """Return the minimum probability of a collision over the actions of ``select_actions``."""
    letters = {(r, c): x for r, row in enumerate(text.split()) for c, x in enumerate(row)}
    cells, slip = [cell for cell in letters if letters[cell] != "#"], Fraction(str(slip))

    @functools.cache
    def compute_risk(step, cell):
        if cell not in cells:
            return 1
        if step == steps or letters[cell] == "G":
            return 0
        risks = [compute_risk(step + 1, (cell[0] + dr, cell[1] + dc)) for dr, dc in MOVES]
        return min(
            (1 - slip) * risks[action] + slip / 3 * (sum(risks) - risks[action])
            for action in select_actions(step, cells.index(cell))
        )

    return compute_risk(0, next(cell for cell in cells if letters[cell] == "S"))


def compute_policy_risk(task, policy, *problem):
    unrolled = task.unrolled
    stages = {
        step: stage
        for stage, step in enumerate(unrolled.step_indices.tolist())
        if task.is_undecided[stage]
    }
    weights = list(map(Fraction, policy.weights))
    risks = [
        compute_collision_risk(*problem, lambda step, cell, t=table: [t[stages[step], cell]])
        for table in policy.action_tables
    ]
    return sum(w * risk for w, risk in zip(weights, risks, strict=True)) / sum(weights)


def format_decimal(value):
    """Return all digits of the fraction ``value``, which must be a terminating decimal."""
    numerator = value * 10**60
    assert numerator.denominator == 1
    return str(Decimal(f"{numerator}e-60"))


@pytest.mark.parametrize("seed", range(25))
def test_verdict_at_the_minimum_risk_matches_fractions(seed):
    generator = random.Random(seed)
    # Walls are only in corners, so that they enclose no cell.
    letters = [generator.choice(".#" if index in (0, 2, 6, 8) else ".") for index in range(9)]
    start, goal = generator.sample(range(9), 2)
    letters[start], letters[goal] = "S", "G"
    text = " ".join("".join(letters[index : index + 3]) for index in (0, 3, 6))
    # A multiple of 3 makes every risk a terminating decimal, which a formula can state.
    problem = text, generator.choice([0.03, 0.15, 0.3, 0.45, 0.9, 0.123]), generator.randint(4, 7)
    min_risk = compute_collision_risk(*problem)
    offsets = 0, Fraction(1, 10**14), Fraction(-1, 10**14), Fraction(-1, 10**30)
    for offset in offsets:
        limit = min_risk * (1 + offset)
        comparison, formula = generator.choice(
            [
                ("<", f"P(F collision) < {format_decimal(limit)}"),
                ("<=", f"P(F collision) <= {format_decimal(limit)}"),
                ("<", f"P(G not collision) > {format_decimal(1 - limit)}"),
                ("<=", f"P(G not collision) >= {format_decimal(1 - limit)}"),
            ]
        )
        is_allowed = limit.__gt__ if comparison == "<" else limit.__ge__
        task = create_scenario(formula, *problem).create_policy_task()
        result = synthesize_policy(task, SynthesisSettings(), 0)
        assert result.certificate.verdict == ("certified" if is_allowed(min_risk) else "infeasible")
        assert is_allowed(compute_policy_risk(task, result.policy, *problem)) == is_allowed(
            min_risk
        )


@pytest.mark.parametrize(
    ("bound", "slip", "expected_verdict"),
    [
        ("P(F collision) < 0.45", 0.45, "infeasible"),
        ("P(F collision) <= 0.45", 0.45, "certified"),
        ("P(F collision) <= 0.44999999999999", 0.45, "infeasible"),
        ("P(F collision) <= 0.44999999999999999999", 0.45, "infeasible"),
        ("P(F collision) < 0.45000000000000000001", 0.45, "certified"),
        ("P(G not collision) > 0.55", 0.45, "infeasible"),
        ("P(G not collision) >= 0.55", 0.45, "certified"),
        ("P(F collision) <= 0.123456789012345", 0.123456789012345, "certified"),
        ("P(F collision) < 0.123456789012345", 0.123456789012345, "infeasible"),
        ("P(F collision) < 0", 0, "infeasible"),
        ("P(F collision) <= 0", 0, "certified"),
        ("P(F collision) <= 0", 5e-324, "infeasible"),
        ("P(G not collision) >= 1", 1e-20, "infeasible"),
        ("P(F collision) <= 1", 0.45, "certified"),
        ("P(F (collision and at_goal)) >= 0", 0.45, "certified"),
        ("P(F (collision and at_goal)) > 0", 0.45, "infeasible"),
        ("P(F (collision and at_goal)) >= 1e-20", 0.45, "infeasible"),
        ("P(F collision) > 0", 1e-20, "certified"),
    ],
)
def test_borderline_bound_is_decided_exactly(bound, slip, expected_verdict):
    assert synthesize(create_scenario(bound, slip=slip))["verdict"] == expected_verdict


def test_borderline_risk_is_reported_without_rounding_error():
    result = synthesize(create_scenario("P(F collision) < 0.45"))
    assert (result["risk"], result["least_risk"]) == (0.45, 0.45)


@pytest.mark.parametrize("method", ["exact", "q-learning"])
def test_risk_that_underflows_violates_a_limit_of_zero(method):
    places = {"pit": [0.25, 0.25]}
    scenario = create_scenario("G not at(pit)", "....SG", slip=1e-100, steps=5, places=places)
    result = synthesize(scenario, method=method, episodes=100)
    assert result["verdict"] == ("infeasible" if method == "exact" else "violated")
    assert result["risk"] > 0


def test_unreachable_event_satisfies_a_limit_of_zero_despite_tiny_probabilities():
    places = {"pit": [0.25, 0.25]}
    scenario = create_scenario("G not at(pit)", ".G..S", slip=1e-100, steps=5, places=places)
    assert [synthesize(scenario)[key] for key in ("verdict", "risk")] == ["certified", 0]


@pytest.mark.parametrize(
    ("upper", "lower", "expected_verdict"),
    [("<=", ">=", "certified"), ("<", ">=", "infeasible"), ("<=", ">", "infeasible")],
)
def test_two_bounds_that_leave_a_single_mixture(upper, lower, expected_verdict):
    """Each policy either arrives or collides, so only the weights 0.3 and 0.7 can satisfy both."""
    scenario = create_scenario(
        f"P(G not collision) {upper} 0.3", slip=0, arrive=f"P(F at_goal) {lower} 0.3"
    )
    result = synthesize(scenario)
    assert result["verdict"] == expected_verdict
    assert result["success"] == pytest.approx(0.3)


def test_limits_at_a_vertex_of_two_risks_are_feasible():
    """Only a policy with the minimum collision risk is feasible, and its success is the limit."""
    problem = "S.. ... ..G", 0.15, 6
    bound = f"P(F collision) <= {format_decimal(compute_collision_risk(*problem))}"
    result = synthesize(create_scenario(bound, *problem, arrive="P(F at_goal) >= 0.90138515625"))
    assert result["verdict"] == "certified"
    assert result["success"] == pytest.approx(0.90138515625, abs=1e-12)


def test_mixture_stays_below_a_strict_limit():
    problem = "S..G .... ....", 0.15, 8
    task = create_scenario("P(F collision) < 0.2", *problem).create_policy_task()
    result = synthesize_policy(task, SynthesisSettings(), 0)
    assert (result.certificate.verdict, len(result.policy.weights)) == ("certified", 2)
    assert 0 < Fraction("0.2") - compute_policy_risk(task, result.policy, *problem) < 1e-11


def test_borderline_task_that_is_too_large_is_undecided(monkeypatch):
    monkeypatch.setattr(rational_model, "MAX_OPERATIONS", 10)
    result = synthesize(create_scenario("P(F collision) <= 0.45"))
    assert result["verdict"] == "undecided"
    assert "within rounding error" in result["notes"][0]


@pytest.mark.parametrize(
    ("own_bound", "bound", "is_covered"),
    [
        ("<= 0.45", "<= 0.45", True),
        ("<= 0.45", "< 0.45", False),
        ("<= 0.5", "< 0.45", False),
        ("<= 0.5", "<= 0.44999999999999", False),
        ("<= 0.5", "< 0.46", True),
    ],
)
def test_stored_certificate_covers_no_bound_by_rounding(tmp_path, own_bound, bound, is_covered):
    path = tmp_path / "policy.json"
    synthesize(create_scenario(f"P(F collision) {own_bound}"), out=path)
    result = validate(create_scenario(f"P(F collision) {bound}"), policy=path, episodes=5, jobs=1)
    assert (result["requirements"][0]["verdict"] == "certified") == is_covered


def test_policy_file_that_was_certified_by_rounding_is_rejected(tmp_path):
    scenario = create_scenario("P(F collision) < 0.45")
    task = scenario.create_policy_task()
    result = synthesize_policy(task, SynthesisSettings(), 0)
    certificate = policy_file.create_certificate_document(task, result, 0.95)
    certificate["verdict"], certificate["bounds"][0]["risk"] = "certified", 0.44999999999999996
    path = tmp_path / "policy.json"
    path.write_text(
        json.dumps(policy_file.create_policy_document(task, result.policy, certificate))
    )
    with pytest.raises(InputError, match="exceeds a bound by a rounding error"):
        scenario.with_policy(path).mission()


@pytest.mark.parametrize(
    ("comparison", "expected_verdict"), [("<", "infeasible"), ("<=", "certified")]
)
def test_adaptation_decides_a_borderline_bound_exactly(comparison, expected_verdict):
    task = create_scenario(f"P(F collision) {comparison} 0.45", slip=0.1).create_policy_task()
    estimates = {"slip": RateEstimate(0.45, 0.45, 0.45, 1)}
    assert synthesize_robust_policy(task, estimates).verdict == expected_verdict


def test_episodes_do_not_certify_a_tiny_lower_bound_on_an_impossible_event():
    scenario = create_scenario("P(F (collision and at_goal)) >= 1e-20")
    assert synthesize(scenario, method="learned", max_steps=500)["verdict"] != "certified"
