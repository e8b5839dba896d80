"""Estimating rates from recorded runs, and correcting the scenario."""

import json
import shutil

import pytest
import yaml
from simulated_robot import create_robot, play_on_simulated_robot
from support import create_ring_scenario

from adaptive_robot import InputError, RunFolder, Scenario, feedback, play
from adaptive_robot.fileio.documents import dump_yaml, parse_yaml
from adaptive_robot.records.codec import encode_record
from adaptive_robot.records.types import ExecutionReport, RobotPose
from adaptive_robot.world.world import World

GREEDY = "planner.strategy=greedy"


@pytest.fixture
def record_runs(tmp_path):
    """Return a function that plays a scenario for each seed, and returns the run directories."""

    def write_runs(scenario, seeds, play_mission=play):
        paths = []
        for seed in seeds:
            run_directory = RunFolder(tmp_path / "runs" / str(len(list(tmp_path.glob("runs/*")))))
            instance_document, mission = scenario.create_instance(seed)
            run_directory.create_files(instance_document, scenario.get_source_document())
            run_directory.journal.path.write_text(
                "".join(encode_record(entry, "run") + "\n" for entry in play_mission(mission))
            )
            paths.append(run_directory.path)
        return paths

    return write_runs


def create_scenario_with_true_rates(**rates):
    return Scenario(
        "autonomy", [GREEDY, "seed=4", f"events={json.dumps([{'at': 0, 'set': rates}])}"]
    )


def find_contradicted_keys(result):
    return [key for key, entry in result["assumptions"].items() if entry["contradicted"]]


def test_wrong_failure_rate_is_detected_estimated_and_corrected(record_runs, run_command, tmp_path):
    runs = record_runs(create_scenario_with_true_rates(failure=0.2), range(20))
    # The journal also has the true rates. They are overwritten, since a robot cannot know them.
    for run in runs:
        journal = RunFolder(run).journal.path
        journal.write_text(journal.read_text().replace('"failure":0.2', '"failure":0.05'))
    command_result = run_command("feedback", *runs, "--out", "better/scenario.yaml", "--json")
    result = json.loads(command_result.stdout)
    failure = result["assumptions"]["world.failure"]
    assert find_contradicted_keys(result) == ["world.failure"]
    assert 0.14 < failure["low"] < 0.2 < failure["high"] < 0.26
    corrected = tmp_path / "better" / "scenario.yaml"
    assert Scenario(corrected).mission().rates.failure == pytest.approx(0.2, abs=0.025)
    document = yaml.safe_load(corrected.read_text())
    assert (document["world"].keys(), "seed" in document) == ({"map", "failure"}, False)

    assert "contradicted" in run_command("feedback", *runs).stdout
    second_result = run_command("feedback", *runs, "--out", corrected)
    assert (second_result.exit_code, "exists already" in second_result.stderr) == (2, True)


@pytest.mark.parametrize(("name", "rate"), [("ignite", 0.05), ("spread", 0.06), ("cease", 0.15)])
def test_each_fire_rate_is_estimated_independently(record_runs, name, rate):
    scenario = create_scenario_with_true_rates(**{name: rate})
    scenario = scenario.with_overrides({"world.map.random.links": 3.5})
    result = feedback(record_runs(scenario, range(25)))
    assert find_contradicted_keys(result) == [f"world.{name}"]
    true_rates = {"failure": 0.05, "ignite": 0.005, "spread": 0.01, "cease": 0.05, name: rate}
    for key, true_rate in true_rates.items():
        entry = result["assumptions"][f"world.{key}"]
        assert entry["low"] <= true_rate <= entry["high"]


@pytest.mark.parametrize("name", ["robustness", "clinic"])
def test_events_extinguishing_and_long_moves_do_not_bias_the_rates(record_runs, name):
    result = feedback(record_runs(Scenario(name, [GREEDY]), range(25)))
    assert find_contradicted_keys(result) == []
    failure = result["assumptions"]["world.failure"]
    assert failure["high"] - failure["low"] < 0.08
    assert result["move_seconds"]["mean"] == pytest.approx(result["move_seconds"]["planned"])


def test_one_failure_contradicts_a_rate_of_zero(record_runs):
    scenario = create_scenario_with_true_rates(failure=0.02).with_overrides({"world.failure": 0})
    runs = record_runs(scenario, range(8))
    assumptions = [feedback([run])["assumptions"]["world.failure"] for run in runs]
    failure_counts = [round(entry["estimate"] * entry["count"]) for entry in assumptions]
    assert {0, 1} <= set(failure_counts)
    expected = [count > 0 for count in failure_counts]
    assert [entry["contradicted"] for entry in assumptions] == expected


def test_runs_with_the_same_seed_are_counted_once(record_runs):
    runs = record_runs(create_scenario_with_true_rates(failure=0.2), [3, 3, 3])
    single_result = feedback(runs[:1])
    repeated_result = feedback([*runs, runs[0] / "journal.jsonl"])
    for key in ("world.failure", "world.ignite", "world.spread", "world.cease"):
        assert single_result["assumptions"][key] == repeated_result["assumptions"][key]
    assert repeated_result["runs"] == 3
    assert "share a seed (3)" in repeated_result["notes"][0]


def test_robot_slower_than_its_profile_gets_a_travel_factor(record_runs, save_scenario, tmp_path):
    def play_at_half_speed(mission):
        robot = create_robot(mission, delay_seconds=0)
        robot._base._profile = robot.profile.__class__(**vars(robot.profile) | {"top_speed": 0.11})
        return play_on_simulated_robot(mission, robot)

    world = {"step_seconds": 1, "victims": ["ward", "shed", "ward"], "failure": 0.05}
    path = save_scenario(
        create_ring_scenario(
            world=world, robot={"capacity": 1}, steps=600, planner={"strategy": "greedy"}
        )
    )
    runs = record_runs(Scenario(path), range(3), play_at_half_speed)
    result = feedback(runs, tmp_path / "slow.yaml")
    assert find_contradicted_keys(result) == ["world.travel_factor"]

    def count_steps(records):
        return list(records)[-1].moment.step

    recorded_steps = count_steps(RunFolder(runs[0]).records())
    assert count_steps(play(Scenario(path).mission(0))) < 0.7 * recorded_steps
    corrected_steps = count_steps(play(Scenario(tmp_path / "slow.yaml").mission(0)))
    assert corrected_steps == pytest.approx(recorded_steps, rel=0.1)


def test_payload_responses_and_detections_count_as_observations(record_runs, save_scenario):
    def play_with_hardware(mission):
        """Yield truths in which every second load fails after two steps.

        The shed burns in two of every four steps.
        """
        world = World(mission)
        yield world.truth
        for step in range(400):
            body = RobotPose(20.0 * step, 2.0, 0.0, 0.0)
            previous_truth = world.truth
            world.apply_detections("fires", [(2, -1.5)] * (step % 4 < 2), body)
            if world.truth is not previous_truth:
                yield world.truth
            action = ["load", "load", "load", "load", "drop"][step % 5]
            world.handle_report(ExecutionReport(world.truth.moment, action, "accepted"))
            if step % 5 in (1, 3):
                world.payloads[0].handle_response("load", succeeded=step % 5 == 3)
            world.advance_step([action], RobotPose(20.0 * (step + 1), 2.0, 0.0, 0.0))
            yield world.truth

    path = save_scenario(
        create_ring_scenario(world={"real": ["fires", "load"]}, robot={"start": "ward"}, steps=500)
    )
    assumptions = feedback(record_runs(Scenario(path), [0], play_with_hardware))["assumptions"]
    assert assumptions["world.failure"]["count"] == 240
    assert assumptions["world.failure"]["estimate"] == 1 / 3
    assert assumptions["world.cease"]["estimate"] == pytest.approx(0.5, abs=0.01)
    assert assumptions["world.ignite"]["contradicted"]
    assert assumptions["world.spread"]["estimate"] == 0
    assert assumptions["world.travel_factor"]["count"] == 0


def test_runs_are_read_without_their_map_and_with_a_truncated_record(record_runs, tmp_path):
    config = Scenario("clinic").files[0].parents[1]
    shutil.copytree(config, tmp_path / "my config")
    scenario = Scenario(tmp_path / "my config" / "scenarios" / "clinic.yaml", [GREEDY])
    (run,) = record_runs(scenario, [0])
    complete_result = feedback([run], tmp_path / "elsewhere" / "corrected.yaml")
    assert (
        Scenario(tmp_path / "elsewhere" / "corrected.yaml").create_instance_document()
        == scenario.create_instance_document()
    )

    shutil.rmtree(tmp_path / "my config")
    lines = RunFolder(run).journal.path.read_text().splitlines(keepends=True)
    RunFolder(run).journal.path.write_text(
        "".join([*lines[:30], lines[30][:50] + "\n", *lines[31:]])
    )
    assert feedback([run])["steps"] == complete_result["steps"] - 2


def test_invalid_or_inconsistent_runs_are_rejected(record_runs, tmp_path):
    first_run, second_run = (
        record_runs(Scenario("autonomy", [GREEDY, f"world.cease={rate}"]), [0])[0]
        for rate in (0, 1)
    )
    empty_runs = record_runs(Scenario("autonomy"), [0], lambda mission: [])
    for runs, message in [
        ([first_run, second_run], "world.cease: is 1, but 0 in"),
        ([tmp_path / "runs"], r"but contains runs such as .*runs/"),
        ([tmp_path / "nothing"], "does not exist"),
        (empty_runs, "has no complete step"),
        ([], "at least one run"),
    ]:
        with pytest.raises(InputError, match=message):
            feedback(runs)
    (clinic_run,) = record_runs(Scenario("clinic", [GREEDY]), [0])
    shutil.copy(RunFolder(clinic_run).journal.path, first_run)
    with pytest.raises(InputError, match="step 0 does not match the run's scenario"):
        feedback([first_run])


def test_dumped_yaml_parses_to_the_same_data():
    data = {"08": ["5e3", "no", "1_0", "a: b", "é", "", "1:30", "~"], "x": [1e-7, 1e22, None, True]}
    assert parse_yaml(dump_yaml(data), "").data == data
