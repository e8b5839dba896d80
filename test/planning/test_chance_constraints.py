"""Tests online planning under a probability bound, with exact and with estimated risks."""

import itertools

import numpy as np
import pytest
from scipy import stats
from support import create_ring_scenario, get_actions, get_truths, load_mission, needs_numba

from adaptive_robot import Assessment, Decision, InputError, Scenario, play, validate
from adaptive_robot.loop.planner import Planner
from adaptive_robot.synthesis.certificate import compute_exact_certificate
from adaptive_robot.synthesis.exact import create_solver
from adaptive_robot.synthesis.policy import MixedPolicy
from adaptive_robot.synthesis.risk_table import RiskTable
from adaptive_robot.synthesis.unrolled_automaton import FIRST_RISK_INDEX, ROOT_STAGE

pytestmark = needs_numba

MCTS = "planner.strategy=mcts"


def get_risk_budgets(records):
    """Return the remaining risk budget of the goal ``safe`` after each decision."""
    return [record.risk_left["safe"] for record in records if isinstance(record, Decision)]


def count_door_traversals(records):
    doors = [{"entrance", "ward_a"}, {"hall", "ward_b"}, {"east", "ward_c"}]
    nodes = [truth.state["robots"][0]["at"] for truth in get_truths(records)]
    return sum(set(pair) in doors for pair in itertools.pairwise(nodes))


def test_risk_table_matches_the_certificate_for_every_first_action():
    task = Scenario("passages").create_policy_task()
    plan, start_cell = (
        create_solver(task).find_policy(task.limits).action_tables[0],
        task.domain.start_cell,
    )
    table = RiskTable(task, plan)
    stage = table.get_next_stage(ROOT_STAGE, start_cell)
    for action in range(4):
        modified_plan = plan.copy()
        modified_plan[stage, start_cell] = action
        expected = compute_exact_certificate(
            task, MixedPolicy.from_action_table(modified_plan)
        ).measures[FIRST_RISK_INDEX:]
        actual = (
            table.get_risks(stage, start_cell)
            + table.compute_added_risks(stage, start_cell)[action]
        )
        assert actual == pytest.approx(expected)


@pytest.mark.parametrize(
    ("scenario_name", "p_sat", "optimal_return"),
    [("passages", 0.3, 0.210904), ("passages_wide", 0.2, 0.112447)],
)
def test_shielded_search_satisfies_the_bound_with_near_optimal_return(
    scenario_name, p_sat, optimal_return
):
    scenario = Scenario(scenario_name, [MCTS, "planner.simulations=50"]).with_p_sat(p_sat)
    final_truths = [
        get_truths(play(scenario.create_instance(seed, measure_only=True)[1]))[-1]
        for seed in range(250)
    ]
    collision_count = sum(truth.tally["collisions"] > 0 for truth in final_truths)
    binomial_test = stats.binomtest(
        collision_count, len(final_truths), p_sat, alternative="greater"
    )
    assert binomial_test.pvalue > 0.01
    returns = [0.9 ** (truth.moment.step - 1) for truth in final_truths]
    assert np.mean(returns) > 0.95 * optimal_return


def test_risk_table_certifies_a_bound_that_few_episodes_cannot_decide():
    result = validate(Scenario("passages", [MCTS, "planner.simulations=20"]), episodes=30, jobs=1)
    assert (result["verdict"], result["goals"]["safe"]["verdict"]) == ("holds", "certified")


def test_infeasible_bound_is_rejected():
    with pytest.raises(InputError, match=r"safe is infeasible.*the least is 0\.198161"):
        Scenario("passages", [MCTS]).with_p_sat(0.1).mission()


def test_goal_change_does_not_reset_the_risk_budget():
    goal = "{achieve: F at(start)}"
    scenario = Scenario("passages", [MCTS, f"events=[{{at: 6, goals: [safe, {{home: {goal}}}]}}]"])
    records = list(play(load_mission(scenario.document, changes=["events.0.set={slip: 0}"])))
    budgets = get_risk_budgets(records)
    assert get_truths(records)[-1].state["cell"] == [0, 0]
    assert budgets[6] != pytest.approx(0.3, abs=0.01)
    assert abs(budgets[6] - budgets[5]) < 0.04


@pytest.mark.parametrize(
    ("formula", "expected_count"),
    [
        ("P(F collision) <= 0", 0),
        ("P(F collision) <= 0.08", 0),
        ("P(F collision) <= 0.15", 1),
        ("P(G not collision) >= 0.75", 2),
        ("P(F collision) <= 0.9", 4),
    ],
)
def test_search_traverses_as_many_doors_as_the_risk_budget_allows(formula, expected_count):
    # The planner assumes a risk of 0.1 per door, while the actual world is deterministic.
    overrides = [
        f"goals.safe.maintain={formula}",
        "events=[{at: 0, set: {collision: 0}}]",
        "world.fires=0",
        "world.ignite=0",
        "world.failure=0",
    ]
    records = list(play(Scenario("doors", overrides).mission()))
    assert get_truths(records)[-1].status == "achieved"
    assert count_door_traversals(records) == expected_count
    budgets = get_risk_budgets(records)
    assert budgets == sorted(budgets, reverse=True)


def test_search_without_heuristic_avoids_a_door_that_exceeds_the_risk_budget():
    goals = {"rescue": {"achieve": "F at(ward)"}, "safe": {"maintain": "P(F collision) <= 0.1"}}
    world = {"narrow": [["hall", "ward"]], "collision": 0.3}
    document = create_ring_scenario(world=world, goals=goals, planner={"rollout": "random"})
    actions = get_actions(play(load_mission(document)))
    assert actions == ["move to yard", "move to shed", "move to ward"]


@pytest.mark.parametrize(("recorded_budgets", "expected"), [({}, 0), ({"safe": 0.03}, 0.03)])
def test_restarted_planner_has_only_the_recorded_risk_budget(recorded_budgets, expected):
    mission = Scenario("doors", ["world.collision=0.5"]).mission()
    assessment = next(
        record
        for record in play(mission)
        if isinstance(record, Assessment) and record.moment.step == 3
    )
    planner = Planner(mission.agent_config)
    planner.restore_state(recorded_budgets)
    assert planner.compute_decision(assessment).risk_left == {"safe": expected}


@pytest.mark.parametrize("override", ["planner.strategy=greedy", "robots=2"])
def test_probability_bound_is_rejected_for_other_strategies_and_teams(override):
    with pytest.raises(InputError, match="cannot enforce a probability bound"):
        Scenario("doors", [override]).mission()
