"""What the launcher prepares for each mission of a run. No node is started."""

import json
import os
from dataclasses import replace
from pathlib import Path

import pytest
from support import create_grid_scenario, get_actions, get_truths

pytest.importorskip("rclpy", reason="ROS 2 is not installed")

from adaptive_robot import RunFolder, Scenario, play
from adaptive_robot.errors import InputError
from adaptive_robot.loop.stop_latch import StopLatch
from adaptive_robot.records.codec import encode_record
from adaptive_robot.records.state_store import StateStore
from adaptive_robot.ros import topics
from adaptive_robot.ros.launcher.options import RunOptions
from adaptive_robot.ros.launcher.run import Run
from adaptive_robot.scenario.mission import build_mission
from adaptive_robot.world.inbox import Inbox

SHORT_SCENARIO = create_grid_scenario("S.G", slip=0)


@pytest.fixture
def create_run(tmp_path, write_file):
    """Return a function that prepares a run on hardware, after it has ended the previous one."""
    runs = []

    def end_last_run():
        if runs and runs[-1].has_pending_mission:
            runs[-1].finish_mission(is_interrupted=True, failure="")

    def create_run(scenario, **settings):
        end_last_run()
        options = RunOptions(
            scenario=str(
                write_file(json.dumps(scenario)) if isinstance(scenario, dict) else scenario
            ),
            backend="hardware",
            dashboard=False,
            namespace=f"test_{os.getpid()}",
            output_directory=tmp_path / f"run {len(runs)}",
        )
        runs.append(Run(replace(options, **settings)))
        return runs[-1]

    yield create_run
    end_last_run()


def get_parameter(run, label, name):
    prefix = f"{name}:="
    argument = next(word for word in run.nodes.commands[label] if word.startswith(prefix))
    return json.loads(argument.removeprefix(prefix))


def get_store(run, label):
    return StateStore(Path(get_parameter(run, label, "state_directory")))


def complete_mission(run):
    directory = RunFolder(Path(get_parameter(run, "world", "run_folder")))
    instance = directory.read_scenario()
    for truth in get_truths(play(build_mission(instance))):
        directory.journal.append_line(encode_record(truth, "run"))
    run.finish_mission(is_interrupted=False, failure="")
    return instance


def test_each_mission_on_hardware_draws_its_own_salt_and_keeps_its_instance(create_run):
    run = create_run(SHORT_SCENARIO, mission_count=2)
    instances = [complete_mission(run), complete_mission(run)]
    instances.append(create_run(SHORT_SCENARIO).directory.read_scenario())
    assert len({instance.pop("mixture_salt") for instance in instances}) == 3
    assert instances[0] == instances[2]


@pytest.mark.parametrize(
    ("keys", "settings"),
    [
        ({"seed": 0}, {}),
        ({}, {"seed": 0}),
        ({}, {"changes": ["seed=0"]}),
        ({}, {"backend": "kinematic"}),
    ],
)
def test_given_seed_or_simulation_draws_no_salt(create_run, keys, settings):
    run = create_run(SHORT_SCENARIO | keys, **settings)
    assert "mixture_salt" not in run.directory.read_scenario()


def test_salts_select_the_components_by_weight_and_a_recorded_one_is_repeated(create_run):
    run = create_run("passages")
    instance = run.directory.read_scenario()
    assert any(f"mixture_salt {instance['mixture_salt']}" in line for line in run.opening_lines)
    assert create_run(run.directory.scenario_path).directory.read_scenario() == instance

    def list_actions(mission):
        return tuple(get_actions(play(mission)))

    recorded = list_actions(Scenario(run.directory.scenario_path).mission())
    assert recorded == list_actions(build_mission(instance))
    plans = [list_actions(build_mission(instance | {"mixture_salt": salt})) for salt in range(100)]
    frequencies = sorted(plans.count(plan) / len(plans) for plan in set(plans))
    assert frequencies == pytest.approx(sorted(instance["planner"]["policy"]["weights"]), abs=0.15)


def test_machines_of_a_team_agree_on_the_run_id(create_run):
    run_ids = {
        get_parameter(create_run("team", local_members=[name]), f"{name}/guard", "run_id")
        for name in ("ada", "bob")
    }
    assert len(run_ids) == 1


def test_stop_reaches_the_next_mission_but_not_the_next_run(create_run):
    def load_latch():
        return StopLatch(get_store(run, "guard"), os.getpid(), autostart=True)

    run = create_run(SHORT_SCENARIO, mission_count=2)
    load_latch().request_stop()
    complete_mission(run)
    assert load_latch().state.stopped
    complete_mission(run)
    assert not get_store(run, "guard").path.parent.exists()
    load_latch().request_stop()  # A launcher that is killed leaves its store behind.
    run = create_run(SHORT_SCENARIO)
    assert not load_latch().state.stopped


def test_unapplied_event_is_reported_and_does_not_reach_the_next_mission(create_run):
    run = create_run(SHORT_SCENARIO, mission_count=2)
    Inbox(get_store(run, "world")).submit_message("id", topics.INJECT, "set: {slip: 1}")
    complete_mission(run)
    assert run.format_closing_lines()[0].endswith("this event was applied: set: {slip: 1}")
    assert not Inbox(get_store(run, "world")).list_messages()


def test_autostart_in_a_parameter_file_applies_only_to_the_first_mission(create_run, write_file):
    path = write_file("guard: {ros__parameters: {autostart: true}}", "params.yaml")
    run = create_run(SHORT_SCENARIO, params_file=path, mission_count=2)
    assert get_parameter(run, "guard", "autostart") is True
    complete_mission(run)
    assert get_parameter(run, "guard", "autostart") is False


def test_parameter_file_may_name_a_robot_on_another_machine_but_no_unknown_robot(
    create_run, write_file, tmp_path
):
    robots = [robot["name"] for robot in Scenario("team").document["robots"]]
    section = "{}/guard: {{ros__parameters: {{max_speed: 0.1}}}}"
    path = write_file(section.format(robots[1]), "params.yaml")
    run = create_run("team", params_file=path, local_members=robots[:1])
    assert any(f"run here: max_speed of {robots[1]}/guard" in line for line in run.opening_lines)
    with pytest.raises(InputError, match="unknown node '/nobody/guard'"):
        create_run("team", params_file=write_file(section.format("nobody"), "params.yaml"))
    assert not (tmp_path / "run 1").exists()
