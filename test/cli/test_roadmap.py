import json
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image
from support import play_document

from adaptive_robot.cli import main
from adaptive_robot.maps.geojson import load_route_graph
from adaptive_robot.scenario.scenario import Scenario

CLINIC = Path(__file__).parents[2] / "config" / "maps" / "clinic.yaml"


def run_roadmap(*arguments):
    return CliRunner().invoke(main, ["roadmap", *map(str, arguments)])


def create_rescue_scenario(**map_config):
    places = {"door": [1.4, 0.6], "bed": [1.6, 6.8]}
    world = {
        "map": map_config,
        "places": places,
        "ambulances": ["door"],
        "victims": ["bed"],
        "fires": 2,
    }
    return {
        "format": 1,
        "domain": "rescue",
        "steps": 300,
        "world": world,
        "planner": {"strategy": "greedy"},
    }


def test_graph_has_nav2_format_and_supports_a_mission(tmp_path):
    out = tmp_path / "new directory" / "clinic.geojson"
    result = json.loads(run_roadmap(CLINIC, "--robot", "turtlebot4", "--out", out, "--json").output)
    features = json.loads(out.read_text())["features"]
    assert len({feature["properties"]["id"] for feature in features}) == len(features)
    graph = load_route_graph(out)
    assert (len(graph.names), len(graph.edges)) == (result["nodes"], 2 * result["edges"])
    with Image.open(result["picture"]) as picture:
        assert (86, 168, 221) in {colour for _, colour in picture.getcolors(10**6)}  # an edge
    assert (
        play_document(create_rescue_scenario(occupancy=str(CLINIC), graph=str(out)))[1].status
        == "achieved"
    )


def test_scenario_runs_on_an_occupancy_map_alone():
    assert play_document(create_rescue_scenario(occupancy=str(CLINIC)))[1].status == "achieved"


def test_keepout_mask_removes_edges_from_a_given_graph(write_file, tmp_path):
    Image.fromarray(np.zeros((1, 1), np.uint8)).save(tmp_path / "mask.pgm")
    thresholds = "occupied_thresh: 0.65\nfree_thresh: 0.2"
    mask = write_file(
        f"image: mask.pgm\nresolution: 0.5\norigin: [1.2, 3, 0]\n{thresholds}", "mask.yaml"
    )
    scenario = Scenario("clinic", [f"world.map.keepout={mask}"])
    assert scenario.notes == (
        "left out edges with less than 0.14 m of clearance: lobby_south-lobby_north",
    )


def test_existing_graph_is_overwritten_only_with_force(write_file):
    out = write_file("edited by its owner", "graph.geojson")
    refused = run_roadmap(CLINIC, "--out", out)
    assert (refused.exit_code, out.read_text()) == (2, "edited by its owner")
    assert run_roadmap(CLINIC, "--out", out, "--force").exit_code == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["gone.yaml"], "gone.yaml: cannot be read"),
        ([CLINIC, "--robot", "turtlebot"], "did you mean"),
    ],
)
def test_invalid_input_exits_with_status_2(arguments, message, tmp_path):
    result = run_roadmap(*arguments, "--out", tmp_path / "graph.geojson")
    assert (result.exit_code, message in result.output) == (2, True)
