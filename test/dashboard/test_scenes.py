"""The scenes of a recorded run, and the documents that the web page receives for them."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
from support import (
    PAIR_SCENARIO,
    RING_MAP,
    create_grid_scenario,
    create_ring_scenario,
    get_truths,
    load_scenario,
    needs_numba,
    record_run,
)

from adaptive_robot import Scenario, synthesize, validate
from adaptive_robot.core.visualization import DEFAULT_PROP_STYLE, PASSENGER
from adaptive_robot.dashboard.live import UpdateStream, serialize_controls
from adaptive_robot.dashboard.replay import open_run
from adaptive_robot.dashboard.styles import create_symbols
from adaptive_robot.domains.prop_styles import PROP_STYLES

GREEDY = {"strategy": "greedy"}
OFFICE = Path(__file__).parents[2] / "examples" / "office.yaml"


@pytest.fixture
def record_and_open(tmp_path):
    """Return a function that runs a scenario, and returns its records and its viewer."""

    def record_and_open(source):
        scenario = load_scenario(source) if isinstance(source, dict) else source
        return record_run(tmp_path / "run", scenario), open_run(tmp_path / "run")

    return record_and_open


def get_first_robot(viewer, scene_index):
    return viewer.recording.get_scene(scene_index).robots[0]


def get_node_points(*names):
    return [tuple(RING_MAP["nodes"][name]) for name in names]


def get_prop_symbols(viewer, scene_index):
    primitives = viewer.create_frame(scene_index)["propLayer"]
    return [primitive["symbol"] for primitive in primitives if primitive["type"] == "marker"]


@pytest.mark.parametrize("planner", [GREEDY, {"simulations": 200}], ids=str)
def test_predicted_route_matches_the_path_taken(record_and_open, planner):
    events = [{"at": 3, "block": [["base", "hall"]]}]
    _, viewer = record_and_open(create_ring_scenario(planner=planner, events=events))
    assert get_first_robot(viewer, 0).prediction.route == get_node_points("hall", "ward")
    assert get_first_robot(viewer, 2).prediction.route == get_node_points("hall", "base")
    assert get_first_robot(viewer, 3).prediction.route == get_node_points("shed", "yard", "base")
    final_snapshot = get_first_robot(viewer, len(viewer.recording) - 1)
    assert final_snapshot.trail[-4:] == get_node_points("shed", "yard", "base", "base")
    assert final_snapshot.prediction.route == []
    assert [get_prop_symbols(viewer, index).count("barrier") for index in (2, 3)] == [0, 1]


def test_poses_are_interpolated_along_edges_when_none_were_recorded(record_and_open):
    _, viewer = record_and_open(create_ring_scenario(planner=GREEDY, world={"step_seconds": 1}))
    x_values = [viewer.recording.interpolate_poses(time)[0].x for time in np.arange(0, 6, 0.5)]
    assert x_values[0] == 0
    assert all(0 < increment < 0.15 for increment in np.diff(x_values))


@needs_numba
def test_policy_prediction_has_arrows_and_the_certified_risk(record_and_open, save_scenario):
    document = create_grid_scenario("S... .##. ...G", p_sat=0.9)
    records, viewer = record_and_open(document)
    prediction = get_first_robot(viewer, 0).prediction
    certified_risk = synthesize(save_scenario(document))["risk"]
    assert prediction.remaining_risks == {"safe": pytest.approx(certified_risk)}
    assert (len(prediction.arrows), len(prediction.route)) == (10, 5)
    bearings = {"north": 90, "east": 0, "south": -90, "west": 180}
    for index, next_truth in enumerate(get_truths(records)[1:]):
        robot = get_first_robot(viewer, index)
        arrow = next(arrow for arrow in robot.prediction.arrows if arrow.point == robot.pose.point)
        assert math.degrees(arrow.yaw) == pytest.approx(bearings[next_truth.action.split()[1]])


def test_unobserved_nodes_and_unknown_props_are_flagged(record_and_open):
    _, viewer = record_and_open(
        create_ring_scenario(planner=GREEDY, world={"sensing": {"victims": 0}})
    )
    scenes = [viewer.recording.get_scene(index) for index in range(len(viewer.recording))]
    expected_points = get_node_points("hall", "ward", "yard", "shed")
    assert sorted(scenes[0].unseen_points) == sorted(expected_points)
    for scene in scenes:
        known_flags = [is_known for prop, is_known in scene.props if prop.kind == "victim"]
        assert known_flags in ([], [get_node_points("ward")[0] not in scene.unseen_points])


def test_lost_victim_has_the_lost_symbol(record_and_open):
    _, viewer = record_and_open(
        create_ring_scenario(planner=GREEDY, world={"fires": ["ward"], "endurance": 1})
    )
    assert sorted(get_prop_symbols(viewer, 1)) == ["ambulance", "fire", "lost"]


def test_equal_prop_styles_share_a_symbol_and_none_replaces_a_built_in_symbol():
    symbols, symbol_names = create_symbols(PROP_STYLES | {"robot": DEFAULT_PROP_STYLE})
    assert symbol_names[PASSENGER] == symbol_names["victim"] == "victim"
    assert symbols[symbol_names["robot"]].polygons == DEFAULT_PROP_STYLE.polygons
    assert symbols["robot"].label == "robot"


def test_curves_match_the_metrics_and_timeline_ends_at_the_scene(record_and_open):
    records, viewer = record_and_open(Scenario("robustness", ["planner.strategy=greedy"]))
    frame = viewer.create_frame(20)
    curves = frame["curves"]["fractions"]
    expected_curve = [truth.tally["fires"] / 20 for truth in get_truths(records)]
    assert curves["positions_on_fire"] == expected_curve
    assert list(curves)[:2] == ["victims_at_ambulance", "victims_in_fire"]
    steps = [entry["step"] for entry in frame["timeline"]]
    assert (steps[0], steps) == (20, sorted(steps, reverse=True))
    assert any("fires are topped up to 10" in entry["text"] for entry in frame["timeline"])
    assert {0, 20} <= set(frame["ticks"])


def test_frame_size_is_bounded_for_a_long_journal(record_and_open):
    world = {"ignite": 0.1, "cease": 0.5, "failure": 0.5}
    _, viewer = record_and_open(
        create_ring_scenario(planner=GREEDY, world=world, stand_by=True, steps=1500)
    )
    frame = viewer.create_frame(1500)
    assert (frame["curves"]["steps"][0], frame["curves"]["steps"][-1]) == (0, 1500)
    assert len(json.dumps(frame)) < 20_000


def test_team_failure_opens_from_the_study_directory_or_a_robot_directory(tmp_path):
    document = PAIR_SCENARIO | {"steps": 12, "events": [{"at": 9, "fail": ["bob"]}]}
    validate(load_scenario(document), episodes=1, out=tmp_path)
    for path in (tmp_path, tmp_path / "failures" / "0" / "bob"):
        viewer = open_run(path)
        frame = viewer.create_frame(12)
        assert [robot["name"] for robot in frame["robots"]] == ["ada", "bob"]
        assert [robot.is_absent for robot in viewer.recording.get_scene(12).robots] == [False, True]
        assert get_first_robot(viewer, 4).prediction.route == [(0.8, 0), (0, 0)]
        texts = [entry["text"] for entry in frame["timeline"]]
        assert (texts.count("bob breaks down"), texts[-1].startswith("rescue:")) == (1, True)


@pytest.mark.parametrize(
    "scenario_factory",
    [
        lambda: Scenario(OFFICE, ["planner.simulations=20", "steps=6"]),
        lambda: Scenario("wildfire", ["planner.strategy=greedy", "steps=6"]),
        lambda: Scenario("doors", ["planner.simulations=20", "steps=6"]),
        lambda: Scenario("frozen_lake"),
    ],
    ids=["office", "wildfire", "doors", "frozen_lake"],
)
@needs_numba
def test_every_domain_has_goals_decisions_and_a_timeline(record_and_open, scenario_factory):
    pytest.importorskip("gymnasium", reason="the extra `gym` is not installed")
    records, viewer = record_and_open(scenario_factory())
    frames = [viewer.create_frame(index) for index in range(5)]
    json.dumps([viewer.create_setup(), frames], allow_nan=False)
    assert frames[0]["robots"][0]["decision"]["action"] == get_truths(records)[1].action
    timeline_text = " ".join(entry["text"] for entry in frames[4]["timeline"])
    assert frames[4]["goals"][0]["formula"] in timeline_text


def test_run_opens_without_walls_when_its_map_file_is_missing(
    record_and_open, tmp_path, write_file
):
    map_directory = Path(__file__).parents[2] / "config" / "maps"
    write_file((map_directory / "clinic.png").read_bytes(), "clinic.png")
    map_path = write_file((map_directory / "clinic.yaml").read_bytes(), "clinic.yaml")
    scenario = Scenario("clinic", [f"world.map.occupancy={map_path}", "steps=2"])
    _, viewer = record_and_open(scenario)
    assert viewer.create_setup()["map"]["walls"]["png"]
    map_path.unlink()
    assert open_run(tmp_path / "run").create_setup()["map"]["walls"] is None


def test_controls_and_active_targets_come_from_the_domain(record_and_open):
    events = [{"at": 3, "block": [["base", "hall"]]}]
    _, viewer = record_and_open(create_ring_scenario(planner=GREEDY, events=events))
    controls = serialize_controls(viewer.recording.mission.agent_config)["eventControls"]
    assert [control["name"] for control in controls] == ["ignite", "block", "drop"]
    frame = UpdateStream(viewer, bridge=None).create_update(is_final=True)["frame"]
    undo_events = [
        target["undoEvent"]
        for target in controls[1]["targets"]
        if target["name"] in frame["activeTargets"]["block"]
    ]
    assert undo_events == [{"unblock": [["base", "hall"]]}]
