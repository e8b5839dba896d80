import itertools
import json
import math

import numpy as np
import pytest
from PIL import Image

from adaptive_robot import Scenario
from adaptive_robot.core.geometry import Pose
from adaptive_robot.errors import InputError
from adaptive_robot.maps.occupancy import OccupancyMap, apply_keepout_mask

BLACK, WHITE, LIGHT_RED = (0, 0, 0, 255), (255, 255, 255, 255), (255, 60, 60, 255)
ZONE, CORNER = np.s_[20:29, 18:24], np.s_[3:5, 3:5]
SCALE_MODE = {"mode": "scale", "free_thresh": 0.0, "occupied_thresh": 1.0}
ROOM_GRAPH = {
    "nodes": {"a": [0.6, 0.6], "b": [3.4, 0.6], "c": [0.6, 2.4], "d": [3.4, 2.4]},
    "edges": [["a", "b"], ["a", "c"], ["c", "d"], ["d", "b"]],
}


@pytest.fixture
def write_map(tmp_path, write_file):
    """Return a function that saves a walled room of 4 m by 3 m, with colours on its zones."""

    def write_map(name, *zones, background=WHITE, wall=BLACK, **overrides):
        pixels = np.full((30, 40, 4), wall, np.uint8)
        pixels[1:-1, 1:-1] = background
        for region, colour in zones:
            pixels[region] = colour
        Image.fromarray(pixels).save(tmp_path / f"{name}.png")
        metadata = {"image": f"{name}.png", "resolution": 0.1, "origin": [0, 0, 0]}
        metadata |= {"free_thresh": 0.196, "occupied_thresh": 0.65} | overrides
        return str(write_file(json.dumps(metadata), f"{name}.yaml"))

    return write_map


@pytest.fixture
def load_scenario(write_map, save_scenario):
    def load_scenario(mask):
        map_config = ROOM_GRAPH | {"occupancy": write_map("room"), "keepout": mask}
        world = {"map": map_config, "ambulances": ["a"], "victims": ["b"], "fires": 0}
        return Scenario(save_scenario({"format": 1, "domain": "rescue", "world": world}))

    return load_scenario


@pytest.mark.parametrize(
    ("colour", "options"),
    [
        (BLACK, {}),
        (BLACK, SCALE_MODE),
        (BLACK, SCALE_MODE | {"mode": "Trinary"}),
        ((1, 1, 1, 255), SCALE_MODE),
        ((255, 0, 0, 255), {}),
        (BLACK, {"background": (0, 0, 0, 0)}),
        (WHITE, {"background": BLACK, "negate": 1}),
        ((100, 100, 100, 255), {"background": BLACK, "mode": "raw"}),
    ],
)
def test_occupied_zone_removes_the_edge_through_it(load_scenario, write_map, colour, options):
    scenario = load_scenario(write_map("mask", (ZONE, colour), **options))
    assert scenario.notes[-1] == "left out edges with less than 0.14 m of clearance: a-b"


@pytest.mark.parametrize(
    ("colour", "options", "reason"),
    [
        (LIGHT_RED, {"wall": WHITE}, r"none of its pixels is occupied \(1,146 free, 54 unknown"),
        ((0, 0, 0, 128), {"wall": WHITE}, "none of its pixels .* must be opaque"),
        ((9, 9, 9, 255), SCALE_MODE | {"wall": WHITE}, "none .* 0 unknown, 54 from 1 to 99"),
        (BLACK, {"mode": "raw"}, "none .* the grey level 100 in raw mode"),
        (LIGHT_RED, {}, "its occupied pixels cover only walls"),
        (BLACK, {"origin": [4, 0, 0]}, r"its .* outside the map; it spans \[4, 0\] to \[8, 3\]"),
    ],
)
def test_mask_that_forbids_nothing_is_rejected_with_the_reason(
    load_scenario, write_map, colour, options, reason
):
    message = rf"world\.map\.keepout: .*mask\.yaml: the mask forbids no cell of the map: {reason}"
    with pytest.raises(InputError, match=message):
        load_scenario(write_map("mask", (ZONE, colour), **options))


def test_roadmap_command_rejects_a_mask_that_forbids_nothing(run_command, write_map):
    mask = write_map("mask", (ZONE, LIGHT_RED))
    result = run_command("roadmap", write_map("room"), "--keepout", mask, "--out", "g.geojson")
    assert (result.exit_code, "mask.yaml: the mask forbids no cell" in result.stderr) == (2, True)


def test_mask_with_a_yaw_is_rejected_only_for_the_nav2_driver(load_scenario, write_map):
    pytest.importorskip("rclpy")
    from adaptive_robot.ros.launcher.backends import check_mission
    from adaptive_robot.ros.launcher.options import RunOptions

    mask = write_map("mask", (ZONE, BLACK), wall=WHITE, origin=[0, 0, 0.1])
    mission = load_scenario(mask).mission()
    check_mission(RunOptions(backend="hardware"), mission)
    with pytest.raises(InputError, match=r"mask\.yaml: its origin has a yaw"):
        check_mission(RunOptions(backend="hardware", driver="nav2"), mission)


def test_zone_that_is_too_light_beside_an_occupied_zone_is_reported(load_scenario, write_map):
    scenario = load_scenario(write_map("mask", (CORNER, BLACK), (ZONE, LIGHT_RED)))
    assert "neither free nor occupied on 54 free cell(s), such as [2.15, 0.55]" in scenario.notes[0]


@pytest.mark.parametrize("origin", [Pose(-7.14, -7.83, 0), Pose(3.3, -0.1, 0.7)])
def test_aligned_mask_forbids_exactly_its_occupied_cells(origin):
    mask_cells = np.random.default_rng(0).choice(np.int8([-1, 0, 99, 100]), (20, 30))
    free_map = OccupancyMap(np.zeros_like(mask_cells), 0.05, origin)
    masked_map = apply_keepout_mask(free_map, OccupancyMap(mask_cells, 0.05, origin))
    assert np.array_equal(masked_map.cells, np.where(mask_cells == 100, 100, 0))


@pytest.mark.parametrize("resolution", [0.007, 0.05, 0.1, 0.33])
@pytest.mark.parametrize("yaw", [0, 0.6, math.pi / 2, -2.4])
def test_unaligned_mask_forbids_all_cells_under_it_and_no_distant_cell(resolution, yaw):
    generator = np.random.default_rng(1)
    mask_cells = np.where(generator.random((9, 11)) < 0.1, 100, 0).astype(np.int8)
    mask = OccupancyMap(mask_cells, resolution, Pose(5.013, 4.971, yaw))
    free_map = OccupancyMap(np.zeros((100, 100), np.int8), 0.1, Pose(0, 0, 0))
    cells = apply_keepout_mask(free_map, mask).cells
    offsets = list(itertools.product(np.linspace(0.01, 0.99, 12), repeat=2))
    points = np.array(
        [mask.to_map_frame(c + x, r + y) for r, c in np.argwhere(mask_cells) for x, y in offsets]
    )
    columns, rows = np.floor(points / 0.1).astype(int).T
    assert cells[rows, columns].all()
    centres = (np.argwhere(cells)[:, ::-1] + 0.5) * 0.1
    assert np.linalg.norm(centres[:, None] - points, axis=2).min(axis=1).max() < 0.11
