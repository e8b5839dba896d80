"""A case is loaded once, and gives the same instances locally as on a remote worker."""

import json
from pathlib import Path

import pytest
from support import create_six_action_scenario

from adaptive_robot import InputError, Scenario, compare, validate
from adaptive_robot.fileio import resources
from adaptive_robot.scenario.loader import ScenarioLoader
from adaptive_robot.validation.case import Case, create_case

EXAMPLES = Path(__file__).parents[2] / "examples"
SAMPLE_PATHS = [
    *resources.list_packaged_files("scenario").values(),
    *sorted(EXAMPLES.glob("*.yaml")),
]


@pytest.mark.parametrize("path", SAMPLE_PATHS, ids=lambda path: path.stem)
def test_deserialized_case_gives_the_same_instance_documents(path):
    if "gymnasium" in path.read_text():
        pytest.importorskip("gymnasium")
    local_case = create_case(Scenario(path), {})
    remote_case = Case.from_document(json.loads(json.dumps(local_case.to_document())))
    for seed in range(3):
        local_document, _ = local_case.resolved_scenario.create_instance(seed, measure_only=True)
        remote_document, _ = remote_case.resolved_scenario.create_instance(seed, measure_only=True)
        assert json.dumps(local_document) == json.dumps(remote_document)


def test_local_study_loads_each_variant_once(save_scenario, monkeypatch, tmp_path):
    log_path = tmp_path / "loads.log"  # A file also receives the calls in forked workers.
    load_scenario = ScenarioLoader.load_scenario

    def log_and_load(loader, overrides):
        with log_path.open("a") as log:
            log.write("load\n")
        return load_scenario(loader, overrides)

    monkeypatch.setattr(ScenarioLoader, "load_scenario", log_and_load)
    scenario = Scenario(save_scenario(create_six_action_scenario()))
    validate(scenario, episodes=4, jobs=2)
    assert log_path.read_text().count("load") == 1
    compare(scenario, {"world.failure": [0.1, 0.2, 0.3]}, episodes=4, jobs=2)
    assert log_path.read_text().count("load") == 1 + 3


def test_previewed_mission_is_reused_once(save_scenario):
    scenario = Scenario(save_scenario(create_six_action_scenario()))
    preview = scenario.preview_mission()
    assert scenario.mission(1) is not preview
    assert scenario.mission() is preview
    assert scenario.mission() is not preview


def test_previewed_mission_is_still_checked_for_unsupported_goals(save_scenario):
    scenario = Scenario(
        save_scenario(
            create_six_action_scenario(goals={"risk": {"maintain": "P(F at(ward)) <= 0.3"}})
        )
    )
    scenario.preview_mission()
    with pytest.raises(InputError, match=r"goals\.risk\.maintain"):
        scenario.mission()
