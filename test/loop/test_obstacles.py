"""The loop and the guard on an imperfect base, among obstacles that are not on its map."""

import itertools
import math

import pytest
from simulated_robot import LIDAR_MODELS, SimulatedRobot, create_robot, play_on_simulated_robot
from support import create_ring_scenario, get_actions, load_mission

from adaptive_robot.core.geometry import Pose
from adaptive_robot.records.types import Assessment, Blockage
from adaptive_robot.ros.launcher.backends import get_profile_defaults
from adaptive_robot.ros.launcher.options import RunOptions
from adaptive_robot.scenario.scenario import Scenario

HARDWARE_DEFAULTS = get_profile_defaults(RunOptions(backend="hardware"))
SMALL_BUDGET = ["planner.simulations=30", "planner.deadline=600"]
DETERMINISTIC = ["events=[]", "world.fires=[]", "world.ignite=0", "world.failure=0"]
ROBOT_MODELS = ("turtlebot3_burger", "turtlebot3_waffle_pi", "turtlebot4")


def create_rescue_mission(victim_place, *changes):
    """Return a deterministic clinic mission that brings one victim to the entrance."""
    task = [
        "goals={rescue: {achieve: 'F all(at_ambulance(v) for v in victims)'}}",
        f"world.victims=[{victim_place}]",
        "world.ambulances=[entrance]",
    ]
    all_changes = [*SMALL_BUDGET, *DETERMINISTIC, *task, *changes]
    return Scenario("clinic", all_changes, model_defaults=HARDWARE_DEFAULTS).mission(0)


def get_finding_texts(records):
    assessments = (record for record in records if isinstance(record, Assessment))
    return [finding.text for assessment in assessments for finding in assessment.findings]


def get_blockages(records):
    return [record for record in records if isinstance(record, Blockage)]


def assert_achieved_without_collision(records, robot: SimulatedRobot):
    assert (records[-1].status, robot.collision_count) == ("achieved", 0)


@pytest.mark.parametrize(
    ("model", "lidar", "delay_seconds"),
    list(zip(ROBOT_MODELS, LIDAR_MODELS, (0.1, 0.2, 0.0), strict=True)),
)
def test_default_mission_is_achieved_with_each_robot_model(model, lidar, delay_seconds):
    changes = [*SMALL_BUDGET, f"robots.0.model={model}"]
    mission = Scenario("clinic", changes, model_defaults=HARDWARE_DEFAULTS).mission()
    robot = create_robot(mission, lidar=lidar, delay_seconds=delay_seconds)
    records = play_on_simulated_robot(mission, robot)
    assert_achieved_without_collision(records, robot)
    assert not get_blockages(records)
    points = (pose.point for pose in robot.trajectory)
    true_distance = sum(itertools.starmap(math.dist, itertools.pairwise(points)))
    assert records[-1].body.distance == pytest.approx(true_distance, rel=0.02)


@pytest.mark.parametrize("pose", [Pose(9.6, 2.9, 2), Pose(6.0, 5.8, -1), Pose(8.4, 4.6, 3)])
def test_robot_starts_from_its_measured_pose(pose):
    mission = create_rescue_mission("lab")
    robot = create_robot(mission, pose)
    assert_achieved_without_collision(play_on_simulated_robot(mission, robot), robot)


def test_dead_reckoning_uses_configured_start_and_heading():
    mission = create_rescue_mission(
        "lobby_south", "robots.0.localisation=dead_reckoning", "robots.0.heading=-2"
    )
    robot = create_robot(mission)
    assert robot.pose.yaw == pytest.approx(-2, abs=0.01)
    assert_achieved_without_collision(play_on_simulated_robot(mission, robot), robot)
    assert max(pose.y for pose in robot.trajectory) == pytest.approx(2.0, abs=0.1)


def test_kidnapped_robot_replans_from_its_new_pose():
    mission = create_rescue_mission("ward_a")
    robot = create_robot(mission)

    def kidnap_robot(_):
        if 10 < robot.clock < 10.04:
            robot.teleport_to(Pose(6.5, 3.2, 1))

    records = play_on_simulated_robot(mission, robot, kidnap_robot)
    assert_achieved_without_collision(records, robot)
    assert "the robot turns out to be between south_2 and lab" in get_finding_texts(records)


def test_robot_facing_away_from_goal_turns_back_first():
    mission = create_rescue_mission("ward_a", "planner.simulations=200")
    robot = create_robot(mission, Pose(1.4, 4.2, -math.pi / 2))
    assert get_actions(play_on_simulated_robot(mission, robot))[:2] == [
        "turn back",
        "move to ward_a",
    ]


@pytest.mark.parametrize("lidar", LIDAR_MODELS)
def test_robot_waits_for_crossing_pedestrian(lidar):
    mission = create_rescue_mission("ward_a")
    robot = create_robot(mission, lidar=lidar)
    crossing_start_time = None

    def move_pedestrian(_):
        nonlocal crossing_start_time
        if crossing_start_time is None and robot.pose.y > 2.6:
            crossing_start_time = robot.clock
        if crossing_start_time is not None:
            x = 0.9 + 0.2 * (robot.clock - crossing_start_time)
            robot.set_box("pedestrian", (x, 3.3) if x < 2.0 else None, (0.15, 0.1))

    records = play_on_simulated_robot(mission, robot, move_pedestrian)
    assert_achieved_without_collision(records, robot)
    seconds_before_crossing = sum(2.7 < pose.y < 3.0 for pose in robot.trajectory) / 30
    seconds_at_full_speed = 2 * 0.3 / 0.22
    assert seconds_before_crossing > seconds_at_full_speed + 1
    assert not get_blockages(records)
    assert "turn back" not in get_actions(records)


@pytest.mark.parametrize("strategy", ["mcts", "greedy"])
@pytest.mark.parametrize("model", ROBOT_MODELS)
@pytest.mark.parametrize("box_centre", [(1.4, 3.3), (1.4, 2.75), (2.6, 4.6), (3.8, 4.6)])
def test_robot_detours_around_permanently_blocked_edge(box_centre, model, strategy):
    mission = create_rescue_mission(
        "ward_b", f"robots.0.model={model}", f"planner.strategy={strategy}"
    )
    robot = create_robot(mission)
    robot.set_box("box", box_centre)
    records = play_on_simulated_robot(mission, robot)
    assert_achieved_without_collision(records, robot)
    assert any(text.endswith("is blocked") for text in get_finding_texts(records))
    for blockage in get_blockages(records):
        assert math.dist((blockage.x, blockage.y), box_centre) < 0.35
    min_distance = min(math.dist(pose.point, box_centre) for pose in robot.trajectory)
    assert min_distance > 0.3 + robot.profile.reach


def test_detour_longer_than_retry_delay_is_completed():
    nodes = {"yard": [0, -4], "shed": [22, -4], "barn": [22, 0], "ward": [3, 0], "base": [0, 0]}
    detour = [["base", "yard"], ["yard", "shed"], ["shed", "barn"], ["barn", "ward"]]
    world = {"map": {"nodes": nodes, "edges": [["base", "ward"], *detour]}, "step_seconds": 4}
    document = create_ring_scenario(
        world=world, goals={"go": {"achieve": "F at(ward)"}}, steps=400, robot={"max_speed": 0.12}
    )
    changes = ["planner={simulations: 100, deadline: 600}"]
    mission = load_mission(document, changes=changes, model_defaults=HARDWARE_DEFAULTS)
    robot = create_robot(mission)
    robot.set_box("box", (1.5, 0))
    records = play_on_simulated_robot(mission, robot)
    assert_achieved_without_collision(records, robot)
    assert len(get_blockages(records)) > 1


@pytest.mark.parametrize("strategy", ["mcts", "greedy"])
@pytest.mark.parametrize("closing_time", [0, 28])
def test_only_door_is_retried_until_it_opens(closing_time, strategy):
    mission = create_rescue_mission("ward_a", f"planner.strategy={strategy}")
    robot = create_robot(mission)

    def operate_door(_):
        if closing_time <= robot.clock < closing_time + 0.04:
            robot.set_box("door", (1.4, 5.15), (0.5, 0.05))
        elif 200 <= robot.clock < 200.04:
            robot.set_box("door")

    records = play_on_simulated_robot(mission, robot, operate_door)
    assert_achieved_without_collision(records, robot)
    assert len(get_blockages(records)) >= 3
    assert robot.clock < 200 + 100


def test_enclosed_robot_takes_the_path_that_opens():
    mission = create_rescue_mission("lobby_north", "world.ambulances=[ward_a]")
    robot = create_robot(mission)
    robot.set_box("ahead", (1.4, 4.0))

    def enclose_robot(records):
        if get_blockages(records[-1:]) and robot.clock < 40:
            robot.set_box("behind", (1.4, 2.6))
        elif 80 <= robot.clock < 80.04:
            robot.set_box("ahead")

    assert_achieved_without_collision(play_on_simulated_robot(mission, robot, enclose_robot), robot)
