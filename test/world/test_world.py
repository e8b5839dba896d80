"""The world: how missions end, injected events, restarts, and measured poses."""

import dataclasses
import itertools

import pytest
from support import (
    RESCUE_FORMULA,
    SHELTER_FORMULA,
    create_ring_scenario,
    get_actions,
    get_truths,
    load_mission,
    play_document,
)

from adaptive_robot.errors import InputError
from adaptive_robot.loop.episode import play
from adaptive_robot.records.codec import decode_record, encode_record
from adaptive_robot.records.types import RobotPose
from adaptive_robot.scenario.scenario import Scenario
from adaptive_robot.world.world import World

TWO_GOALS = {
    "shelter": {"achieve": SHELTER_FORMULA},
    "rescue": {"achieve": RESCUE_FORMULA, "active": False},
}


@pytest.mark.parametrize(
    ("settings", "expected_status", "expected_step"),
    [
        ({}, "achieved", 6),
        ({"steps": 6}, "achieved", 6),
        ({"steps": 5}, "out_of_time", 5),
        ({"world": {"victims": ["base"]}}, "achieved", 0),
        ({"goals": TWO_GOALS, "events": [{"at": 10, "goals": ["rescue"]}]}, "achieved", 16),
        ({"goals": TWO_GOALS, "events": [{"at": 999, "goals": ["rescue"]}]}, "achieved", 0),
        ({"goals": {"soon": {"achieve": "F<=1 at(ward)"}}}, "failed", 2),
        ({"goals": {"unloaded": {"maintain": "G not carrying"}}, "steps": 9}, "achieved", 9),
    ],
)
def test_mission_ends_with_expected_status_and_step(settings, expected_status, expected_step):
    _, final_truth = play_document(create_ring_scenario(**settings))
    assert (final_truth.status, final_truth.moment.step) == (expected_status, expected_step)


def test_reactivated_goal_is_pursued_again():
    events = [{"at": 5, "fires": ["ward"]}, {"at": 9, "goals": ["shelter"]}]
    actions, _ = play_document(
        create_ring_scenario(world={"fires": ["ward"]}, goals=TWO_GOALS, events=events)
    )
    assert actions.count("extinguish ward") == 2


def test_future_events_do_not_affect_earlier_decisions():
    def play_actions(*changes):
        common = ["events=[]", "planner.simulations=100", "planner.deadline=600", "steps=24"]
        return get_actions(play(Scenario("autonomy", [*common, *changes]).mission(3)))

    baseline = play_actions()
    disturbed = play_actions(
        "events=[{at: 12, fires: 17, drop_victims: true, set: {failure: 0.5}}]"
    )
    assert baseline[:12] == disturbed[:12]
    assert baseline[12:] != disturbed[12:]


def test_injected_event_applies_immediately_without_advancing_step():
    world = World(load_mission(create_ring_scenario()))
    world.inject_event(
        "{fires: [hall], set: {failure: 1}, goals: {home: {achieve: F at(yard)}}}", "in"
    )
    assert (world.truth.moment.step, world.truth.moment.revision) == (0, 1)
    assert world.get_observation().state["fires"] == ["hall"]
    assert [goal.name for goal in world.get_observation().goals] == ["home"]
    assert world.will_fail("move to yard")
    world.inject_event("goals: [rescue, home]", "in")
    assert [goal.name for goal in world.get_observation().goals] == ["rescue", "home"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{fires: [hall], goals: [nope]}", "in:1: goals: unknown goal 'nope'"),
        ("{fires: [hall, cellar]}", "in:1: fires: unknown node 'cellar'"),
        ("{fires: [base]}", "in:1: fires: base has an ambulance"),
        ("{goals: {a: {achieve: F at(hal)}}}", r"in:1: goals\.a\.achieve: .* did you mean 'hall'"),
        ("{goals: ['F at(hall)']}", "write a new goal as"),
        ("{goals: {a: {maintain: G F carrying}}}", "postponed indefinitely"),
        ("{at: 3, fires: 1}", "in:1: at: an injected event happens at once"),
        ("{fire: 1}", "did you mean 'fires'"),
        ("{fires: [", "not YAML"),
        ("", "must be a mapping"),
        ("x" * 30_000, "longer than"),
    ],
    ids=lambda text: text[:24],
)
def test_invalid_injection_is_rejected_without_changing_state(text, message):
    world = World(load_mission(create_ring_scenario()))
    with pytest.raises(InputError, match=message):
        world.inject_event(text, "in")
    world.advance_step(["wait"])
    assert (world.truth.moment.revision, world.truth.state["fires"]) == (1, [])


def test_restored_world_reproduces_next_ground_truth():
    changes = ["planner.strategy=greedy", "events.1.set={failure: 0.3}"]
    mission = Scenario("clinic", changes).mission(1)
    truths = get_truths(play(mission))
    for recorded_truth, expected_truth in itertools.pairwise(truths):
        world = World(mission)
        world.restore_state(decode_record(encode_record(recorded_truth, "run"))[0])
        world.advance_step([expected_truth.action])
        assert dataclasses.replace(world.truth, moment=expected_truth.moment) == expected_truth


def test_move_completes_only_when_measured_pose_arrives():
    world = World(load_mission(create_ring_scenario()))
    world.advance_step(["move to hall"], RobotPose(20, 0.6, 0, 0))
    assert world.truth.state["robots"][0].items() >= {"at": "base", "toward": "hall"}.items()
    world.advance_step(["move to hall"], RobotPose(40, 1, 0, 0))
    assert world.truth.state["robots"][0] == {"at": "hall", "facing": 0}


def test_action_is_cancelled_when_measured_pose_is_off_its_node():
    world = World(load_mission(create_ring_scenario(robot={"start": "ward"})))
    world.advance_step(["load"], RobotPose(20, 1.5, 0, 3.14))
    assert (world.truth.action, world.truth.state["victims"]) == (None, ["ward"])
