"""Goals that the map alone decides are reported, and never wrongly."""

import random

import pytest
from support import create_corridor_scenario, create_grid_scenario, load_scenario

from adaptive_robot import InputError
from adaptive_robot.core.domain import list_legal_actions
from adaptive_robot.scenario.goal_review import review_goals
from adaptive_robot.world.world import World


def create_preview(goal, **settings):
    return load_scenario(create_corridor_scenario({"goal": goal}, **settings)).preview_mission()


@pytest.mark.parametrize(
    ("goal", "expected"),
    [
        ("achieve F (at(n1) and at(n2))", "unsatisfiable"),
        ("achieve F<=4 at(n5)", "unsatisfiable"),
        ("achieve F (carrying and not carrying)", "unsatisfiable"),
        ("achieve F at(n5) and G not at(n3)", "unsatisfiable"),
        ("achieve F collision", "unsatisfiable"),
        ("maintain G not at(n0)", "unsatisfiable"),
        ("maintain G F<=8 at(n0) and G F<=8 at(n5)", "unsatisfiable"),
        ("maintain P(F at(n0)) <= 0.5", "unsatisfiable"),
        ("maintain P(F carrying) < 0", "unsatisfiable"),
        ("maintain G (carrying or not carrying)", "trivially"),
        ("maintain G not (at(n1) and at(n2))", "trivially"),
        ("maintain P(F collision) <= 0.1", "trivially"),
        ("maintain P(F carrying) <= 1", "trivially"),
        ("maintain G<=3 not at(n5)", "trivially"),
        ("achieve F at(n0)", "trivially"),
        ("achieve F<=5 at(n5)", None),
        ("achieve F all(at_ambulance(v) for v in victims)", None),
        ("maintain G F<=9 at(n0) and G F<=9 at(n5)", None),
        ("maintain G (fire_adjacent -> extinguishing)", None),
    ],
)
def test_review_finds_the_goals_that_the_map_decides(goal, expected):
    words = [finding.text.split()[1].rstrip(",") for finding in review_goals(create_preview(goal))]
    assert words == ([expected] if expected else [])


@pytest.mark.parametrize("step_seconds", [2, 5, 20])
def test_no_random_walk_contradicts_a_finding(step_seconds):
    rng, finding_count = random.Random(step_seconds), 0
    conditions = ["at(n0)", "not at(n0)", "at(n1)", "at(n2)", "not at(n2)", "moving", "carrying"]
    for _ in range(40):
        first, second = rng.choices(conditions, k=2)
        operators = [f"{rng.choice('FG')}<={rng.randint(0, 5)}" for _ in range(2)]
        formula = f"{operators[0]} ({first} {rng.choice(['and', 'or'])} {operators[1]} {second})"
        world = {"step_seconds": step_seconds, "victims": ["n1"]}
        goal = f"{rng.choice(['achieve', 'maintain'])} {formula}"
        mission = create_preview(goal, world=world, steps=12, stand_by=True)
        for finding in review_goals(mission):
            finding_count += 1
            for _ in range(8):
                value = walk_at_random(mission, rng)[finding.spec]
                assert value == ("trivially" in finding.text), finding
    assert finding_count >= 10


def walk_at_random(mission, rng):
    world, domain = World(mission), mission.agent_config.domain
    for _ in range(mission.agent_config.steps):
        actions = list_legal_actions(domain, domain.restore(world.truth.state), 0)
        world.advance_step([domain.action_name(rng.choice(actions))])
    return world.get_goal_truth_values()


@pytest.mark.parametrize(
    "goal", ["maintain G F<=3 at(n5)", "maintain G not at(n0)", "achieve P(F<=4 at(n5)) >= 0.5"]
)
def test_mission_that_must_break_a_bound_is_refused(goal):
    with pytest.raises(InputError, match=r"goals\.goal\.\w+: is infeasible: it is unsatisfiable"):
        load_scenario(create_corridor_scenario({"goal": goal})).mission()


@pytest.mark.parametrize(
    "goals",
    [
        {"arrive": {"achieve": "P(F<=4 at_goal) >= 0.9"}},
        {"arrive": {"achieve": "F at_goal"}, "safe": {"maintain": "G not collision"}},
    ],
)
def test_search_on_a_grid_refuses_an_infeasible_bound(goals):
    document = create_grid_scenario("S...G", slip=0.1, goals=goals, planner={"strategy": "mcts"})
    with pytest.raises(InputError, match="is infeasible"):
        load_scenario(document).mission()


def test_policy_with_a_bound_is_refused_for_a_mission_that_outlasts_it():
    with pytest.raises(
        InputError, match="stand_by: a certificate ends when the goals are achieved"
    ):
        load_scenario(create_grid_scenario("S.G", p_sat=0.5, stand_by=True)).get_policy()


def test_commands_print_the_reading_and_the_findings(run_command, save_scenario):
    goals = {
        "arrive": {"achieve": "at_goal"},
        "safe": {"maintain": "P(at_goal and at(start)) < 0.1"},
    }
    path = save_scenario(create_grid_scenario("S.G", goals=goals, steps=9))
    for command in (["check"], ["synthesize"], ["validate", "--episodes=2", "--jobs=1"]):
        output = run_command(*command, path).stdout
        assert "Goal safe is read as: maintain P(F (at_goal and at(start))) < 0.1" in output
        assert "Note: safe is trivially true on this map" in output
