"""Tests the action sequence for each form of goal, on maps where the optimum is evident."""

import pytest
from support import (
    RESCUE_FORMULA,
    SHELTER_FORMULA,
    create_ring_scenario,
    get_actions,
    get_truths,
    needs_numba,
    play_document,
)

from adaptive_robot.loop.episode import play
from adaptive_robot.scenario.scenario import Scenario

SHORTEST_RESCUE = ["move to hall", "move to ward", "load", "move to hall", "move to base", "drop"]
DETOUR_TO_WARD = ["move to yard", "move to shed", "move to ward"]
DETOUR_TO_BASE = ["move to shed", "move to yard", "move to base"]


@pytest.fixture(params=["mcts", "greedy"])
def run_mission(request):
    """Return a function that runs a mission, asserts its success and returns its actions."""

    def run_mission(achieve, maintain=None, **settings):
        goals = {"target": {"achieve": achieve}}
        if maintain:
            goals["constraint"] = {"maintain": maintain}
        document = create_ring_scenario(
            goals=goals, planner={"strategy": request.param}, **settings
        )
        actions, final_truth = play_document(document)
        assert final_truth.status == "achieved"
        return actions

    return run_mission


def test_rescue_takes_the_shortest_path(run_mission):
    assert run_mission(RESCUE_FORMULA) == SHORTEST_RESCUE


def test_plain_uct_completes_the_rescue():
    planner = {"rollout": "random", "deadline": 60, "simulations": 1000}
    actions, final_truth = play_document(create_ring_scenario(planner=planner))
    assert final_truth.status == "achieved"
    assert len(actions) < 2 * len(SHORTEST_RESCUE)


def test_shelter_goal_extinguishes_the_fire_at_the_victim(run_mission):
    assert run_mission(SHELTER_FORMULA, world={"fires": ["ward"]}) == [
        "move to hall",
        "extinguish ward",
    ]


def test_named_place_is_reached(run_mission):
    actions = run_mission("F at(well)", world={"places": {"well": [0, -3]}})
    assert actions == ["move to yard", "move to well"]


def test_nested_f_visits_nodes_in_the_stated_order(run_mission):
    assert run_mission("F (at(shed) and F at(hall))") == [*DETOUR_TO_WARD, "move to hall"]


def test_conjunction_of_f_visits_nodes_in_the_shortest_order(run_mission):
    assert run_mission("F at(ward) and F at(hall)") == ["move to hall", "move to ward"]


def test_until_keeps_its_left_operand_true(run_mission):
    assert run_mission("not at(hall) U at(ward)") == DETOUR_TO_WARD


def test_quantified_goal_extinguishes_every_fire(run_mission):
    world = {"fires": ["hall", "ward"]}
    actions = run_mission("F all(not burning(n) for n in nodes)", world=world)
    assert actions == ["extinguish hall", "move to hall", "extinguish ward"]


def test_compound_target_completes_the_rescue_before_parking(run_mission):
    actions = run_mission("F (all(at_ambulance(v) for v in victims) and at(yard))")
    assert actions == [*SHORTEST_RESCUE, "move to yard"]


def test_forbidden_node_is_avoided(run_mission):
    actions = run_mission(RESCUE_FORMULA, "G not at(hall)", world={"step_seconds": 2})
    assert actions == [*DETOUR_TO_WARD, "load", *DETOUR_TO_BASE, "drop"]


def test_conditionally_forbidden_node_is_avoided_only_while_carrying(run_mission):
    actions = run_mission(RESCUE_FORMULA, "G (carrying -> not at(hall))")
    assert actions == [*SHORTEST_RESCUE[:3], *DETOUR_TO_BASE, "drop"]


def test_adjacent_fires_are_extinguished_only_if_a_constraint_requires_it(run_mission):
    world = {"fires": ["yard", "shed"]}
    assert run_mission(RESCUE_FORMULA, world=world) == SHORTEST_RESCUE
    actions = run_mission(RESCUE_FORMULA, "G (fire_adjacent -> extinguishing)", world=world)
    to_ward, from_ward = SHORTEST_RESCUE[:2], SHORTEST_RESCUE[2:]
    assert actions == ["extinguish yard", *to_ward, "extinguish shed", *from_ward]


def test_blocked_edge_causes_a_detour(run_mission):
    actions = run_mission(RESCUE_FORMULA, events=[{"at": 2, "block": [["hall", "ward"]]}])
    assert actions == [*SHORTEST_RESCUE[:3], *DETOUR_TO_BASE, "drop"]


def test_mission_continues_after_an_unavoidable_violation():
    goals = {"target": {"achieve": RESCUE_FORMULA}, "no_fire": {"maintain": "G not burning(shed)"}}
    _, final_truth = play_document(
        create_ring_scenario(goals=goals, events=[{"at": 1, "fires": ["shed"]}])
    )
    assert final_truth.status == "failed"
    assert final_truth.broken_goals == ("no_fire",)
    assert final_truth.tally["rescued"] == 1


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    "planner", ["planner.rollout=guided", "planner.rollout=random", "planner.strategy=greedy"]
)
def test_extinguish_constraint_holds_at_every_step_of_the_case_study(planner, seed):
    constraint = "goals.constraint.maintain=G (fire_adjacent -> extinguishing)"
    overrides = [constraint, planner, "planner.simulations=20", "steps=45"]
    mission = Scenario("robustness", overrides).mission(seed)
    graph, records = mission.agent_config.domain.graph, list(play(mission))
    trigger_count = 0
    for truth, action in zip(get_truths(records), get_actions(records), strict=False):
        robot_node = graph.get_node_index(truth.state["robots"][0]["at"])
        adjacent = {
            graph.names[node] for edge in graph.edges if robot_node in edge for node in edge
        }
        if adjacent & set(truth.state["fires"]):
            trigger_count += 1
            assert action.startswith("extinguish")
    assert trigger_count > 0
    assert get_truths(records)[-1].broken_goals == ()


@needs_numba
def test_search_scales_to_1000_nodes_and_100_victims():
    sizes = [
        "world.map.random.nodes=1000",
        "world.victims=100",
        "world.fires=300",
        "world.ambulances=20",
    ]
    mission = Scenario("autonomy", [*sizes, "steps=1000", "planner.simulations=30"]).mission()
    final_truth = get_truths(play(mission))[-1]
    assert (final_truth.status, final_truth.tally["rescued"]) == ("achieved", 100)
