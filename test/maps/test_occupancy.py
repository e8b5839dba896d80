import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from adaptive_robot.core.geometry import Leg, Pose
from adaptive_robot.errors import InputError
from adaptive_robot.maps.occupancy import OccupancyMap, load_occupancy

DEFAULT_METADATA = {
    "resolution": 0.5,
    "origin": [0, 0, 0],
    "occupied_thresh": 0.65,
    "free_thresh": 0.25,
}


@pytest.fixture
def load_pixels(write_file, tmp_path):
    """A function that saves pixels as a map in ``tmp_path``, and loads that map."""

    def load_pixels(pixels, image_name="map.pgm", dtype=np.uint8, **overrides):
        Image.fromarray(np.array(pixels, dtype)).save(tmp_path / image_name)
        metadata = {"image": image_name} | DEFAULT_METADATA | overrides
        lines = (f"{key}: {value}" for key, value in metadata.items())
        return load_occupancy(write_file("\n".join(lines), "map.yaml"))

    return load_pixels


def test_bottom_image_row_is_first_grid_row(load_pixels):
    assert load_pixels([[0, 128], [254, 255]]).cells.tolist() == [[0, 0], [100, -1]]


def test_map_saver_grey_is_unknown_regardless_of_free_threshold(load_pixels):
    assert load_pixels([[205, 206]]).cells.tolist() == [[-1, 0]]


@pytest.mark.parametrize("negate", [1, "true"])
def test_negate_inverts_occupancy(load_pixels, negate):
    assert load_pixels([[0, 255]], negate=negate).cells.tolist() == [[0, 100]]


def test_colour_is_read_by_luma_and_transparent_pixels_are_unknown(load_pixels):
    pixels = [[[255, 255, 255, 255], [255, 0, 0, 255], [0, 255, 0, 255], [255, 255, 255, 0]]]
    assert load_pixels(pixels, "map.png").cells.tolist() == [[0, 100, -1, -1]]


def test_16_bit_image_is_scaled_to_8_bits(load_pixels):
    assert load_pixels([[0, 65535, 30000]], "map.png", np.uint16).cells.tolist() == [[100, 0, -1]]


def test_scale_and_raw_modes_keep_intermediate_occupancy(load_pixels):
    assert load_pixels([[255, 140, 0]], mode="scale").cells.tolist() == [[0, 50, 100]]
    assert load_pixels([[0, 40, 100, 255]], mode="raw").cells.tolist() == [[0, 40, 100, -1]]


@pytest.mark.parametrize("mode", ["Scale", "SCALE"])
def test_mode_is_case_insensitive(load_pixels, mode):
    assert load_pixels([[140]], mode=mode).cells.tolist() == [[50]]


# Nav2's loader gave these values, with GraphicsMagick at 16 bits.
@pytest.mark.parametrize(
    ("mode", "free_threshold", "occupied_threshold", "grey_levels", "expected"),
    [
        ("trinary", 0.0, 1.0, [0, 1, 254, 255], [100, -1, -1, 0]),
        ("scale", 0.0, 1.0, [0, 1, 2, 253, 254, 255], [100, 100, 99, 1, 0, 0]),
        ("trinary", 0.2, 0.6, [101, 102, 203, 204], [100, 100, -1, 0]),
        ("trinary", 0.4, 0.8, [51, 52, 152, 153], [100, -1, -1, 0]),
        ("scale", 0.6, 0.6, [101, 102, 103], [100, 0, 0]),
    ],
)
def test_thresholds_are_inclusive(
    load_pixels, mode, free_threshold, occupied_threshold, grey_levels, expected
):
    occupancy_map = load_pixels(
        [grey_levels], mode=mode, free_thresh=free_threshold, occupied_thresh=occupied_threshold
    )
    assert occupancy_map.cells.tolist() == [expected]


def test_origin_yaw_rotates_map(load_pixels):
    # The map covers x from 8 to 10, and y from 0 to 6.
    occupancy_map = load_pixels(np.full((4, 12), 254), origin=[10, 0, math.pi / 2])
    assert occupancy_map.compute_clearance(Leg((9, 1), (9, 5)), 2) == pytest.approx(1)
    assert occupancy_map.compute_clearance(Leg((11, 1), (11, 1)), 2) == 0


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"resolution": 0}, r"map\.yaml:2: resolution: must be at least"),
        ({"origin": [0, 0]}, "origin: must list at least 3"),
        ({"mode": "trinery"}, "did you mean 'trinary'"),
        ({"free_thresh": 0.9}, r"free_thresh: must be at most occupied_thresh \(0.65\), not 0.9"),
    ],
)
def test_invalid_metadata_is_rejected_with_its_key(load_pixels, overrides, message):
    with pytest.raises(InputError, match=message):
        load_pixels([[0]], **overrides)


@pytest.mark.parametrize("content", [None, b"not an image", b"P5\n100 100\n255\nshort"])
def test_missing_or_corrupt_image_is_rejected_with_its_path(load_pixels, tmp_path, content):
    load_pixels([[0]])
    image_path = tmp_path / "map.pgm"
    if content is None:
        image_path.unlink()
    else:
        image_path.write_bytes(content)
    with pytest.raises(InputError, match=r"map\.yaml:1: image: .*map\.pgm cannot be read"):
        load_occupancy(tmp_path / "map.yaml")


SPARSE_CELLS = np.where(np.random.default_rng(0).random((60, 60)) < 0.004, 100, 0).astype(np.int8)
POINTS = st.tuples(st.floats(1, 5), st.floats(1, 5))


@given(POINTS, POINTS)
def test_clearance_is_tight_lower_bound_on_obstacle_distance(start_process, end):
    corners = np.argwhere(SPARSE_CELLS)[:, ::-1] * 0.1
    samples = np.linspace(start_process, end, 2000)[:, None]
    distance = np.linalg.norm(samples - samples.clip(corners, corners + 0.1), axis=2).min()
    occupancy_map = OccupancyMap(SPARSE_CELLS, 0.1, Pose(0, 0, 0))
    clearance = occupancy_map.compute_clearance(Leg(start_process, end), 0.9)
    assert min(distance, 0.9) - 0.025 <= clearance <= distance + 1e-9


def test_rays_end_at_first_obstacle():
    cells = np.zeros((100, 100), np.int8)
    cells[:, 80] = 100
    occupancy_map = OccupancyMap(cells, 0.05, Pose(0, 0, 0))
    angles = np.array([-0.2, 0.6, 3.0])
    forward, oblique, backward = occupancy_map.cast_rays(Pose(2, 2, 0.2), angles, 3.5)
    assert (forward, oblique) == pytest.approx((2, 2 / math.cos(0.8)), abs=0.03)
    assert backward == math.inf
