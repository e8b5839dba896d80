"""Tests of the exact method against reference values, a linear programme and a model checker."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy import optimize
from support import create_grid_scenario, load_scenario

from adaptive_robot import InputError, Scenario, synthesize
from adaptive_robot.synthesis.master_problem import MasterProblem
from benchmarks.highs_peer import MOVES, build_linear_program

# In SciPy 1.11, presolve reports some feasible programmes as infeasible.
TOLERANCES = {"primal_feasibility_tolerance": 1e-9, "dual_feasibility_tolerance": 1e-9}
LINPROG_OPTIONS = {"options": TOLERANCES | {"presolve": False}}


def approx_value(value):
    return pytest.approx(value, abs=1e-6)


@pytest.mark.parametrize(
    ("name", "p_sat", "max_return", "min_risk"),
    [
        ("passages", 0.5, 0.229990, 0.198161),
        ("passages", 0.3, 0.210904, 0.198161),
        ("passages", 0.2, 0.045024, 0.198161),
        ("passages_wide", 0.2, 0.112447, 0.077823),
        ("passages_wide", 0.1, 0.088481, 0.077823),
    ],
)
def test_optimal_return_matches_reference_values(name, p_sat, max_return, min_risk):
    result = synthesize(name, p_sat=p_sat)
    assert (result["method"], result["verdict"]) == ("exact", "certified")
    assert result["return"] == approx_value(max_return)
    assert result["least_risk"] == approx_value(min_risk)
    assert result["risk"] <= p_sat


@pytest.mark.parametrize(
    ("name", "max_success"), [("passages", 0.780446), ("passages_wide", 0.922177)]
)
def test_collision_free_success_probability_matches_reference_values(name, max_success):
    template = "goals={clean: {achieve: '%s'}}"
    unbounded = Scenario(name, [template % "F at_goal and G not collision", "planner.discount=1"])
    assert synthesize(unbounded)["success"] == approx_value(max_success)
    bounded = synthesize(Scenario(name, [template % "P(F at_goal and G not collision) >= 0.9"]))
    assert bounded["least_risk"] == approx_value(1 - max_success)
    assert bounded["verdict"] == ("certified" if max_success > 0.9 else "infeasible")


def test_infeasible_bound_writes_no_policy(tmp_path):
    result = synthesize("passages", p_sat=0.1, out=tmp_path / "policy.json")
    assert result["verdict"] == "infeasible"
    assert result["risk"] == approx_value(0.198161) == result["least_risk"]
    assert not list(tmp_path.iterdir())


def test_note_warns_of_a_policy_that_is_safe_by_stalling():
    result = synthesize("passages", p_sat=0.2)
    assert result["success"] == pytest.approx(0.31, abs=0.005)
    assert "only 31% of episodes" in result["notes"][0]


def test_success_bound_excludes_stalling():
    arrive = "goals.arrive.achieve=P(F at_goal) >= 0.9"
    result = synthesize(Scenario("passages", [arrive]), p_sat=0.2)
    assert result["verdict"] == "infeasible"
    assert [bound["goal"] for bound in result["bounds"]] == ["safe", "arrive"]


@pytest.mark.parametrize("formula", ["P(G not collision) >= 0.7", "P(F<=100 collision) < .3"])
def test_equivalent_bounds_give_the_same_optimum(formula):
    result = synthesize(Scenario("passages", [f"goals.safe.maintain={formula}"]))
    assert (result["p_sat"], result["return"]) == (0.3, approx_value(0.210904))
    relaxed = synthesize(Scenario("passages", [f"goals.safe.maintain={formula}"]), p_sat=0.5)
    assert (relaxed["p_sat"], relaxed["return"]) == (0.5, approx_value(0.229990))


def test_maintain_goal_without_a_bound_has_a_risk_limit_of_zero():
    goals = {"arrive": {"achieve": "F at_goal"}, "avoid": {"maintain": "G not at(pit)"}}
    pit = {"places": {"pit": [0.75, 0.75]}}
    deterministic = synthesize(
        load_scenario(create_grid_scenario("S.G ...", slip=0, world=pit, goals=goals))
    )
    assert (deterministic["verdict"], deterministic["risk"]) == ("certified", 0)
    assert deterministic["return"] == approx_value(0.9**3)
    slippery = load_scenario(create_grid_scenario("S.G ...", world=pit, goals=goals))
    assert synthesize(slippery)["verdict"] == "infeasible"
    assert synthesize(slippery, p_sat=0.1)["verdict"] == "certified"


def test_policy_depends_on_the_automaton_state():
    tour = {"tour": {"achieve": "F (at(far) and F at_goal)"}}
    document = create_grid_scenario(
        "SG..", slip=0, world={"places": {"far": [1.75, 0.25]}}, goals=tour
    )
    assert synthesize(load_scenario(document))["mean_steps"] == 5


def test_undiscounted_policy_takes_the_shortest_path():
    result = synthesize(
        load_scenario(create_grid_scenario("S.. .#. ..G", slip=0, planner={"discount": 1}))
    )
    assert (result["return"], result["mean_steps"]) == (1, 4)


def test_distant_goal_is_reached_despite_a_tiny_discounted_return():
    text = f"{'.' * 40} S{'.' * 38}G {'.' * 40}"
    result = synthesize(
        load_scenario(create_grid_scenario(text, p_sat=0.1, steps=70, planner={"discount": 0.3}))
    )
    assert (result["verdict"], result["success"]) == ("certified", approx_value(1))
    assert 0 < result["return"] < 0.3**38


def test_reward_underflow_is_reported_as_a_discount_error():
    with pytest.raises(InputError, match=r"planner\.discount: 1e-99 makes the .* underflow"):
        synthesize(
            load_scenario(create_grid_scenario("S....G", steps=9, planner={"discount": 1e-99}))
        )


@pytest.mark.parametrize("method", ["exact", "learned", "q-learning"])
def test_initially_satisfied_goal_takes_no_steps(method):
    document = create_grid_scenario("S.G", steps=3, goals={"stay": {"achieve": "at(start)"}})
    result = synthesize(load_scenario(document), method=method, episodes=5, max_steps=300)
    assert [result[key] for key in ("verdict", "return", "mean_steps")] == ["certified", 1, 0]


@st.composite
def draw_small_grid(draw):
    rows, columns = draw(st.integers(1, 4)), draw(st.integers(2, 4))
    letters = draw(
        st.lists(st.sampled_from("...#"), min_size=rows * columns, max_size=rows * columns)
    )
    start, goal = draw(st.permutations(range(rows * columns)))[:2]
    letters[start], letters[goal] = "S", "G"
    text = " ".join("".join(letters[row * columns :][:columns]) for row in range(rows))
    slip, discount = draw(st.sampled_from([0, 0.05, 0.3, 1])), draw(st.sampled_from([0.6, 0.9, 1]))
    return text, slip, draw(st.integers(1, 12)), discount


def solve_grid(text, slip, steps, discount, p_sat, min_success=None):
    """Return the result of ``synthesize``, or ``None`` if the goal is unreachable."""
    document = create_grid_scenario(
        text, slip=slip, p_sat=p_sat, steps=steps, planner={"discount": discount}
    )
    if min_success is not None:
        document["goals"]["arrive"]["achieve"] = f"P(F at_goal) >= {min_success}"
    try:
        return synthesize(load_scenario(document))
    except InputError as error:
        assert "unreachable" in str(error)  # noqa: PT017
        assert build_linear_program(text, slip, steps, discount).solve_max_return(1) == 0
        return None


@settings(max_examples=150)
@given(draw_small_grid(), st.floats(-0.2, 1), st.sampled_from([None, None, 0.3, 0.8]))
def test_optimum_matches_a_linear_programme(problem, fraction, min_success):
    oracle = build_linear_program(*problem)
    min_risk = oracle.solve_min_risk(**LINPROG_OPTIONS)
    unconstrained = solve_grid(*problem, 1)
    assume(unconstrained)
    # The constraint is active between the minimum risk and that of the unconstrained optimum.
    p_sat = round(max(min_risk + fraction * max(unconstrained["risk"] - min_risk, 0.01), 0), 4)
    assume(p_sat <= 1 and (abs(p_sat - min_risk) > 1e-6 or abs(min_risk) < 1e-12))
    result = solve_grid(*problem, p_sat, min_success)
    max_return = oracle.solve_max_return(p_sat, min_success, **LINPROG_OPTIONS)
    assert result["least_risk"] == approx_value(min_risk)
    assert result["verdict"] == ("infeasible" if max_return is None else "certified")
    if max_return is not None:
        assert result["return"] == approx_value(max_return)
        assert result["risk"] <= p_sat * (1 + 1e-12)


def format_prism_program(text, slip, steps, discount):
    """Return the grid as a PRISM program, with one command for each cell and action."""
    rows = text.split()
    cells = [(r, c) for r, row in enumerate(rows) for c, letter in enumerate(row) if letter != "#"]
    start, goal = (next(n for n, (r, c) in enumerate(cells) if rows[r][c] == x) for x in "SG")
    lines = ["mdp", "module robot", f"at: [0..{len(cells)}] init {start};", "hit: bool;"]
    lines += [f"t: [0..{steps}];", "done: bool;", f"[end] at={goal} | t={steps} -> (done'=true);"]
    for cell_index, (row, column) in enumerate(cells):
        for action in range(4) if cell_index != goal else ():
            outcomes = []
            for move, (row_offset, column_offset) in enumerate(MOVES):
                probability = f"1-{slip}" if move == action else f"{slip}/3"
                target = row + row_offset, column + column_offset
                effect = f"(at'={cells.index(target)})" if target in cells else "(hit'=true)"
                outcomes.append(f"({probability}): {effect} & (t'=t+1)")
            lines.append(f"[] at={cell_index} & t<{steps} -> {' + '.join(outcomes)};")
    reward = f"[end] at={goal} & !done: pow({float(discount)}, t-1);"
    return "\n".join([*lines, "endmodule", 'rewards "return"', reward, "endrewards"])


@settings(max_examples=25)
@given(draw_small_grid(), st.floats(0.1, 1))
def test_optimum_matches_the_storm_model_checker(tmp_path_factory, problem, fraction):
    stormpy = pytest.importorskip("stormpy", reason="stormpy is not installed")
    assume(0 < problem[1] < 1 and (unconstrained := solve_grid(*problem, 1)))
    risk_range = unconstrained["risk"] - unconstrained["least_risk"]
    p_sat = round(min(unconstrained["least_risk"] + fraction * risk_range + 1e-3, 1), 4)
    path = tmp_path_factory.mktemp("storm") / "grid.prism"
    path.write_text(format_prism_program(*problem))
    program = stormpy.parse_prism_program(str(path))
    queries = f'Pmin=? [F hit]; multi(R{{"return"}}max=? [C], P<={p_sat} [F hit])'
    properties = stormpy.parse_properties(queries, program)
    model = stormpy.build_model(program, properties)
    min_risk, max_return = (
        stormpy.model_checking(model, query).get_value(0) for query in properties
    )
    result = solve_grid(*problem, p_sat)
    assert result["least_risk"] == approx_value(min_risk)
    # The tolerance is the precision of Storm's Pareto front.
    assert result["return"] == pytest.approx(max_return, abs=2e-4)


@given(st.integers(0, 10**6), st.integers(0, 4), st.integers(1, 12))
def test_master_problem_matches_scipy_linprog(seed, bound_count, column_count):
    generator = np.random.default_rng(seed)
    # Multiples of 1/8 produce degenerate vertices, on which the simplex method can cycle.
    returns = generator.integers(0, 9, column_count) / 8
    risks = generator.integers(0, 9, (column_count, bound_count)) / 8
    limits = generator.integers(0, 9, bound_count) / 8
    master = MasterProblem(limits, returns[0], risks[0])
    for index in range(1, column_count):
        master.add_column(returns[index], risks[index])
    reference = optimize.linprog(-returns, risks.T, limits, np.ones((1, column_count)), [1])
    assert master.has_excess == (not reference.success)
    master.start_phase_two()
    assert sum(master.weights.values()) == pytest.approx(1)
    if reference.success:
        mixed_return = sum(weight * returns[index] for index, weight in master.weights.items())
        assert mixed_return == approx_value(-reference.fun)
