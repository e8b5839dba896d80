"""Events change the goals, and never drop a goal to maintain unless they name it."""

import pytest
from support import (
    create_corridor_scenario,
    create_ring_scenario,
    load_mission,
    load_scenario,
    play_document,
)

from adaptive_robot import InputError
from adaptive_robot.world.world import World

GOALS = {"home": "achieve F at(n0)", "far": "achieve F at(n5)", "safe": "maintain G not at(n3)"}


def create_world():
    return World(load_mission(create_corridor_scenario(GOALS, stand_by=True)))


@pytest.mark.parametrize(
    ("event", "expected"),
    [
        ("goals: [far]", ["far", "safe"]),
        ("goals: {new: {achieve: F at(n1)}}", ["new", "safe"]),
        ("goals: []", ["safe"]),
        ("activate: {new: {maintain: G not at(n4)}}", ["home", "far", "safe", "new"]),
        ("deactivate: safe", ["home", "far"]),
        ("{deactivate: [home, safe], activate: [far]}", ["far"]),
    ],
)
def test_event_changes_the_active_goals(event, expected):
    world = create_world()
    world.inject_event(event, "test")
    assert [spec.name for spec in world.get_observation().goals] == expected


@pytest.mark.parametrize(
    ("event", "message"),
    [
        ("deactivate: [saef]", "deactivate: unknown goal 'saef'; did you mean 'safe'"),
        ("activate: [near]", "activate: unknown goal 'near'"),
        (
            "{activate: [far], deactivate: [far]}",
            "activates 'far', which the same event deactivates",
        ),
        ("goals: {safe: {achieve: F at(n1)}}", "goals.safe: is the name of a goal to maintain"),
        (
            "activate: {new: {maintain: G moving -> carrying}}",
            "activate.new.maintain: is ambiguous",
        ),
    ],
)
def test_invalid_goal_change_is_rejected_and_changes_nothing(event, message):
    world = create_world()
    with pytest.raises(InputError, match=message):
        world.inject_event(event, "test")
    assert [spec.name for spec in world.get_observation().goals] == list(GOALS)


def test_new_task_keeps_the_robot_out_of_a_forbidden_node():
    document = create_ring_scenario(
        goals={"home": {"achieve": "F at(base)"}, "keep_out": {"maintain": "G not at(hall)"}},
        events=[{"at": 2, "goals": {"task": {"achieve": "F at(ward)"}}}],
        planner={"strategy": "greedy"},
    )
    actions, final_truth = play_document(document)
    assert actions[2:] == ["move to yard", "move to shed", "move to ward"]
    assert final_truth.status == "achieved"


def test_new_job_at_another_place_does_not_cancel_the_open_one():
    events = [{"at": 4, "activate": {"second": {"achieve": "F at(n2)"}}}]
    document = create_corridor_scenario({"first": "achieve F at(n5)"}, events=events)
    actions, final_truth = play_document(document)
    assert actions[4:] == ["move to n5", "move to n4", "move to n3", "move to n2"]
    assert final_truth.status == "achieved"


def test_compatible_goals_must_still_hold_together():
    goals = {"park": "achieve F at(n1)", "load": "achieve F carrying"}
    actions, final_truth = play_document(create_corridor_scenario(goals))
    assert (final_truth.status, actions[-1]) == ("achieved", "move to n1")


def test_events_beyond_the_end_are_reported():
    events = [{"at": [5, 61, 70], "fires": 1}, {"at": 60, "fires": 1}, {"mission": 2, "fires": 1}]
    assert load_scenario(create_corridor_scenario(GOALS, events=events)).notes == (
        "event 1 does not occur at step 61 or later, because 'steps' is 60",
        "event 3 does not occur in mission 2, because 'missions' is 1",
    )
