"""Files of format version 1, written by commit 90ef103, must open whole in every later release."""

import json
from pathlib import Path

import pytest
from PIL import Image

from adaptive_robot import RunFolder, Scenario, Truth, feedback, play, synthesize, validate
from adaptive_robot.records.codec import TYPE_TAGS, decode_record, encode_record

FIXTURES = Path(__file__).with_name("v1")
JOURNALS = sorted(FIXTURES.rglob("*.jsonl"))
MISSIONS = ["run_single", "run_team", "run_missions/mission-001", "run_missions/mission-003"]


def get_test_id(path):
    return str(path.relative_to(FIXTURES))


@pytest.mark.parametrize("path", JOURNALS, ids=get_test_id)
def test_every_record_is_decoded_and_encoded_to_the_same_bytes(path):
    lines = path.read_text().splitlines()
    assert lines
    assert [encode_record(*decode_record(line)) for line in lines] == lines


def test_fixtures_hold_every_record_type():
    lines = (FIXTURES / "records.jsonl").read_text().splitlines()
    assert {type(decode_record(line)[0]) for line in lines} == TYPE_TAGS.keys()


@pytest.mark.parametrize("name", MISSIONS)
def test_recorded_states_are_restored_without_loss(name):
    run = RunFolder(FIXTURES / name)
    domain = Scenario(run.scenario_path).mission().agent_config.domain
    truths = list(run.records(Truth))
    assert truths[-1].moment.step == run.read_summary()["steps"]
    for truth in truths:
        state = domain.restore(truth.state)
        assert (domain.describe(state), domain.tally(state)) == (truth.state, truth.tally)


@pytest.mark.parametrize("name", ["mission-001", "mission-002", "mission-003"])
def test_stored_scenario_with_its_policy_and_learned_rates_repeats_the_mission(name):
    run = RunFolder(FIXTURES / "run_missions" / name)
    records = play(Scenario(run.scenario_path).mission())
    repeated = [(record.state, record.rates) for record in records if isinstance(record, Truth)]
    assert repeated == [(truth.state, truth.rates) for truth in run.records(Truth)]


@pytest.mark.parametrize("name", MISSIONS)
def test_run_is_replayed(name, run_command):
    assert run_command("replay", FIXTURES / name, "--out=run.gif", "--seconds=0.3").exit_code == 0
    with Image.open("run.gif") as animation:
        assert animation.n_frames > 1


def test_feedback_reads_every_step():
    run = RunFolder(FIXTURES / "run_single")
    assert feedback([run.path])["steps"] == run.read_summary()["steps"]


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("manifest_*.json")), ids=get_test_id)
def test_manifest_is_repeated_and_written_with_the_same_content(path, run_command):
    assert run_command("repeat", path, "--jobs=1", "--out=repeated").exit_code == 0
    stored, written = (json.loads(p.read_text()) for p in (path, Path("repeated/manifest.json")))
    assert written | {"versions": {}} == stored | {"versions": {}}


@pytest.mark.parametrize(
    ("name", "scenario"), [("grid", FIXTURES / "grid.yaml"), ("gymnasium", "frozen_lake")]
)
def test_policy_is_accepted_and_written_with_the_same_assumptions(name, scenario, tmp_path):
    if name == "gymnasium":
        pytest.importorskip("gymnasium", reason="the extra `gym` is not installed")
    path = FIXTURES / f"policy_{name}.json"
    result = validate(scenario, policy=path, episodes=20, jobs=1)
    assert [entry["verdict"] for entry in result["requirements"]] == ["certified"]
    synthesize(scenario, out=tmp_path / "policy.json")
    stored, written = (json.loads(p.read_text()) for p in (path, tmp_path / "policy.json"))
    assert written["assumptions"] == stored["assumptions"]
    assert written["certificate"].keys() == stored["certificate"].keys()
