"""Tests of the grid domain: its rules, its loader, and its execution on a simulated robot."""

import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from simulated_robot import create_robot, play_on_simulated_robot
from support import create_grid_scenario, get_truths, load_mission, load_scenario, play_document

from adaptive_robot import InputError, Scenario, play, synthesize
from adaptive_robot.core.domain import find_action, step_single_agent
from adaptive_robot.core.geometry import Leg, Pose
from adaptive_robot.core.rng import derive
from adaptive_robot.core.state import copy_state
from adaptive_robot.fileio.resources import list_packaged_files
from adaptive_robot.maps.cells import discretize_map
from adaptive_robot.maps.occupancy import OccupancyMap
from adaptive_robot.records.types import RobotPose
from adaptive_robot.world.world import World

SCENARIO_HEADER = "format: 1\ndomain: grid\nworld:\n  map:\n    text: |\n"
CLINIC_MAP_PATH = str(list_packaged_files("scenario")["clinic"].parents[1] / "maps" / "clinic.yaml")


def format_scenario(*rows):
    return SCENARIO_HEADER + "".join(f"      {row}\n" for row in rows)


def create_clinic_document(**overrides):
    map_config = {
        "occupancy": CLINIC_MAP_PATH,
        "cell": 0.35,
        "start": [1.4, 0.8],
        "goal": [6.6, 3.3],
    }
    return create_grid_scenario("", p_sat=0.5, world={"map": map_config | overrides}, steps=150)


def test_step_moves_or_collides_at_the_slip_rate():
    config = load_mission(create_grid_scenario("S# .G", slip=0.3)).agent_config
    domain, counts = config.domain, Counter()
    for key in range(6000):
        state = copy_state(config.start)
        south = find_action(domain, state, 0, "move south")
        slipped = step_single_agent(domain, state, 0, south, config.rates, derive(7, key))
        description = domain.describe(state)
        collision_fields = description["collision"], description["collisions"]
        counts[(*description["cell"], *collision_fields, slipped)] += 1
        assert domain.describe(domain.restore(description)) == description
    # A move off the map or into the wall leaves the cell unchanged.
    assert counts.keys() == {(1, 0, False, 0, False), (0, 0, True, 1, True)}
    assert stats.binomtest(counts[1, 0, False, 0, False], 6000, 0.7).pvalue > 0.01


def test_slip_is_uniform_over_the_other_moves():
    config = load_mission(create_grid_scenario("... .S. ..G", slip=0.3)).agent_config
    simulator, counts = config.domain.create_simulator(config.rates), Counter()
    for key in range(6000):
        simulator.reset(0)
        counts[simulator.step(1, derive(1, key))] += 1
    north, west, east, south = (counts[cell] for cell in (1, 3, 5, 7))
    assert stats.chisquare([north, west, east, south], [600, 600, 4200, 600]).pvalue > 0.01


def test_defaults_match_the_passages_scenario(write_file):
    scenario = Scenario(write_file(format_scenario("S.", ".G")))
    document, mission = scenario.document, scenario.mission()
    assert (document["steps"], document["world"]["slip"]) == (100, 0.05)
    assert mission.agent_config.step_seconds == 6
    assert (document["planner"]["strategy"], document["planner"]["discount"]) == ("policy", 0.9)
    assert [(goal.formula, goal.reward) for goal in mission.initial_goals] == [
        ("F at_goal", 1),
        ("P(F collision) <= 0.3", 1),
    ]
    assert mission.agent_config.domain.motion.places == {
        "start": (0.25, 0.75),
        "goal": (0.75, 0.25),
    }


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            format_scenario("S..", "..", "..G"),
            ":5: world.map.text: is ragged: row 2 has 2 cells, but row 1 has 3",
        ),
        (format_scenario("S..", "", "..G"), "row 2 has 0 cells"),
        (format_scenario("...", "..G"), "needs one start 'S', but has none"),
        (format_scenario("S.S", "..G"), "needs one start 'S', but has 2"),
        (format_scenario("S..", "..."), "needs a goal 'G', but has none"),
        (format_scenario(), "needs one start"),
        (format_scenario("S#.", "#.G"), "the goal is unreachable: walls cut it off"),
        (format_scenario("S.x", "..G"), "row 1, column 3 is 'x'"),
        (format_scenario("S..", "..G").replace("|", ">"), "write 'text: |'"),
        (
            format_scenario("S...G") + "steps: 3",
            "unreachable: no policy can achieve it within 3 steps",
        ),
        (
            format_scenario("S.G") + "  places: {desk: [9, 9]}",
            "world.places.desk: [9, 9] is unreachable",
        ),
        (format_scenario("S.G") + "  slip: 5", "world.slip: must be at most 1"),
        (format_scenario("S.G") + "  victims: 5", "unknown key 'victims'"),
        (format_scenario("S.G") + "    goal: [1, 1]", "give {text: ROWS}, or {occupancy"),
        (format_scenario("S.G") + "robots: [{start: a}]", "starts at the map's 'S'"),
        (
            format_scenario("S.G") + "goals: {s: {maintain: P(F collision) <= 1.5}}",
            "between 0 and 1",
        ),
        (
            format_scenario("S.G") + "goals: {s: {maintain: P(F collision) <= -0.1}}",
            "between 0 and 1",
        ),
        (
            format_scenario("S.G") + "goals: {s: {maintain: P(F collision) <= 0.1}}",
            "needs an active goal",
        ),
        (format_scenario("S.G") + "goals: {s: {achieve: F at_gaol}}", "did you mean 'at_goal'?"),
        (format_scenario("S.G") + "steps: 100000000", "too many for a policy"),
        (
            format_scenario(*["." * 1000] * 1000, "S" + "G" * 999),
            "has 1,001,000 cells; the maximum is 1,000,000",
        ),
    ],
    ids=lambda text: text[-30:],
)
def test_invalid_grid_is_rejected_with_its_cause(write_file, run_command, text, cause):
    result = run_command("synthesize", write_file(text))
    assert (result.exit_code, result.stdout) == (2, "")
    assert cause in result.stderr


@pytest.mark.parametrize(
    ("event", "cause"),
    [
        (
            "fires: 2",
            "unknown key 'fires'; choose from at, mission, goals, activate, deactivate, set",
        ),
        ("set: {spread: 1}", "unknown rate"),
    ],
)
def test_events_of_another_domain_are_rejected(event, cause):
    with pytest.raises(InputError, match=cause):
        Scenario("passages", [f"events=[{{at: 1, {event}}}]"]).mission()


def test_bom_crlf_and_trailing_whitespace_do_not_change_the_grid(write_file):
    expected = Scenario(write_file(format_scenario("S..", "#.G"))).create_resolved_document()
    variant = "\ufeff" + format_scenario("", "S..  \t", "#.G\xa0", "", "").replace("\n", "\r\n")
    assert Scenario(write_file(variant.encode())).create_resolved_document() == expected


@pytest.mark.parametrize("strategy", ["greedy", "mcts"])
def test_online_planners_reach_the_goal_on_a_grid(strategy):
    planner = {"strategy": strategy, "simulations": 50}
    actions, final_truth = play_document(
        create_grid_scenario("S#G .#. ...", slip=0, planner=planner)
    )
    assert (final_truth.status, len(actions)) == ("achieved", 6)


@settings(max_examples=40)
@given(st.integers(0, 10**6), st.floats(0.1, 0.7), st.floats(-3, 3))
def test_discretized_cell_is_free_exactly_when_it_has_clearance(seed, cell, yaw):
    pixels = np.where(np.random.default_rng(seed).random((50, 70)) < 0.004, 100, 0).astype(np.int8)
    pixels[5:30, 5:60] = 0
    occupancy, min_clearance = OccupancyMap(pixels, 0.05, Pose(1, -2, yaw)), 0.15
    start, goal = occupancy.to_map_frame(16.3, 17.9), occupancy.to_map_frame(44, 17)
    cell_map = discretize_map(occupancy, cell, min_clearance, start, goal)
    assert cell_map.get_cell_centre(np.argwhere(cell_map.symbols == "S")[0]) == pytest.approx(start)
    assert (
        math.dist(cell_map.get_cell_centre(np.argwhere(cell_map.symbols == "G")[0]), goal)
        <= cell * 0.71
    )
    half_width = max(cell / 2, min_clearance)
    for coordinates, is_free in np.ndenumerate(cell_map.is_free):
        centre = cell_map.get_cell_centre(coordinates)
        clearance = occupancy.compute_clearance(Leg(centre, centre), 2)
        assert clearance > half_width - 0.011 if is_free else clearance < half_width * 1.42 + 1e-6


def test_discretized_grid_has_a_policy_and_round_trips_through_text():
    scenario = load_scenario(create_clinic_document())
    assert synthesize(scenario)["success"] > 0.99
    document = scenario.create_instance_document()
    assert document["world"]["map"].keys() == {"text", "cell", "origin", "occupancy"}
    assert load_scenario(document).create_instance_document() == document


def test_policy_map_digest_depends_on_the_robot_model():
    scenario = load_scenario(create_clinic_document(cell=0.25) | {"steps": 60})
    large_robot = scenario.with_overrides({"robots.0.model": "turtlebot4"}, "test")
    assert (
        scenario.get_policy()["assumptions"]["map"]
        != large_robot.get_policy()["assumptions"]["map"]
    )


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ({"start": [99, 0]}, r"world.map.start: \[99, 0\] is off the map"),
        ({"cell": 0.9}, "smaller cells"),
        ({"goal": [1.4, 0.9]}, "world.map.goal: .* is in the same cell as the start"),
    ],
)
def test_invalid_discretization_is_rejected_with_its_cause(overrides, cause):
    with pytest.raises(InputError, match=cause):
        load_scenario(create_clinic_document(**overrides))


@pytest.mark.parametrize(
    ("model", "localisation"),
    [
        ("turtlebot3_burger", "amcl"),
        ("turtlebot3_burger", "dead_reckoning"),
        ("turtlebot4", "amcl"),
    ],
)
def test_simulated_robot_executes_slips_without_contact(model, localisation):
    robots = [{"model": model, "localisation": localisation}]
    document = create_grid_scenario("S.. .#. ..G", slip=0.4, p_sat=1, robots=robots)
    mission = load_mission(document, seed=1, model_defaults={"lag": 0.3, "tolerance": 0.15})
    robot = create_robot(mission)
    executed, planned = (
        get_truths(play_on_simulated_robot(mission, robot)),
        get_truths(play(mission)),
    )
    assert [truth.state for truth in executed] == [truth.state for truth in planned]
    assert executed[-1].tally["collisions"] > 0
    assert robot.collision_count == 0
    for truth in executed[1:]:
        row, column = truth.state["cell"]
        assert math.dist(truth.body.pose.point, (0.25 + column / 2, 1.25 - row / 2)) < 0.12


def test_robot_does_not_move_outside_the_certified_start_cell():
    mission = load_mission(create_grid_scenario("S... ...G", p_sat=1))
    robot = create_robot(mission, Pose(1.25, 0.25, 0))
    with pytest.raises(AssertionError, match=r"certified only from \[0.25, 0.75\]"):
        play_on_simulated_robot(mission, robot)
    assert set(robot.trajectory) == {Pose(1.25, 0.25, 0)}


def test_delayed_or_moving_robot_remains_in_its_source_cell():
    world = World(load_mission(create_grid_scenario("S..G", slip=0)))
    world.advance_step(["move east"], RobotPose(6, 0.3, 0.25, 0))
    assert world.truth.state["cell"] == [0, 0]
    world.inject_event("set: {slip: 0}", "topic", RobotPose(9, 0.7, 0.25, 0))
    assert world.truth.state["cell"] == [0, 0]
    world.advance_step(["move east"], RobotPose(12, 0.75, 0.25, 0))
    assert world.truth.state["cell"] == [0, 1]
