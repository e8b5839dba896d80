import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from scipy.sparse import csgraph
from scipy.spatial import KDTree

from adaptive_robot.core.geometry import Pose
from adaptive_robot.errors import InputError
from adaptive_robot.maps.occupancy import OccupancyMap, apply_keepout_mask, load_occupancy
from adaptive_robot.maps.roadmap import build_roadmap

BURGER_CLEARANCE, WAFFLE_CLEARANCE = 0.144, 0.258


def compute_cell_centres(occupancy_map, mask):
    """Return the centres of the ``mask`` cells in the map frame, independently of the package."""
    rows, columns = np.nonzero(mask)
    x, y, yaw = occupancy_map.origin
    offsets = (columns + 0.5 + 1j * (rows + 0.5)) * occupancy_map.resolution
    points = x + 1j * y + offsets * np.exp(1j * yaw)
    return np.column_stack([points.real, points.imag])


def sample_graph_points(graph):
    """Return the nodes of ``graph``, and points at most 1 cm apart along its edges."""
    segments = (graph.get_segment(*edge) for edge in graph.edges)
    edge_points = (np.linspace(*segment, int(segment.length / 0.01) + 2) for segment in segments)
    return np.concatenate([graph.points, *edge_points])


def compute_min_edge_clearance(graph, occupancy_map):
    return min(occupancy_map.compute_clearance(graph.get_segment(*edge), 1) for edge in graph.edges)


def assert_valid_roadmap(graph, occupancy_map, min_clearance):
    """Assert that ``graph`` is clear, bidirectional, connected, and covers the largest region."""
    half_diagonal = occupancy_map.resolution * math.sqrt(0.5)
    is_free = occupancy_map.cells == 0
    wall_centres = compute_cell_centres(occupancy_map, ~is_free & ndimage.binary_dilation(is_free))
    wall_distances, _ = KDTree(wall_centres).query(sample_graph_points(graph))
    assert wall_distances.min() - half_diagonal >= min_clearance - 1e-6
    assert set(graph.edges) == {(end, start) for start, end in graph.edges}
    assert not graph.label_components().any()

    cell_distances = ndimage.distance_transform_edt(np.pad(is_free, 1))[1:-1, 1:-1]
    clearances = cell_distances * occupancy_map.resolution - half_diagonal
    labels, _ = ndimage.label(clearances >= min_clearance + 0.002)
    largest_region = labels == 1 + np.bincount(labels.ravel())[1:].argmax()
    region_centres = compute_cell_centres(occupancy_map, largest_region)
    node_distances, _ = KDTree(graph.points).query(region_centres)
    assert node_distances.max() <= 3


def sample_building_map(seed, resolution, yaw):
    """Sample a map of 3 m rooms with a door in most walls, one hall, and SLAM-like noise."""
    generator, metre = np.random.default_rng(seed), round(1 / resolution)
    cells = np.zeros((9 * metre + 2, 15 * metre + 2), np.int8)
    cells[:: 3 * metre, : 9 * metre] = cells[:, : 10 * metre : 3 * metre] = 100
    for row, column, is_horizontal in itertools.product(range(3), range(3), (True, False)):
        door_start = round(generator.uniform(0.3, 1.7) * metre)
        door = slice(door_start, door_start + round(generator.uniform(0.3, 1.0) * metre))
        room_cells = cells[3 * row * metre :, 3 * column * metre :]
        room_cells[(3 * metre, door) if is_horizontal else (door, 3 * metre)] = 0
    cells[[0, -2, -1]] = cells[:, [0, -1]] = 100
    is_wall_noise = ndimage.binary_dilation(cells > 0) & (generator.random(cells.shape) < 0.3)
    cells[is_wall_noise] = 100
    cells[generator.random(cells.shape) < 0.1 * resolution**2] = -1
    return OccupancyMap(cells, resolution, Pose(-3.0, 7.0, yaw))


def create_enclosed_map(width, height, resolution=0.05):
    cells = np.zeros((round(height / resolution), round(width / resolution)), np.int8)
    cells = np.pad(cells[1:-1, 1:-1], 1, constant_values=100)
    return OccupancyMap(cells, resolution, Pose(0, 0, 0))


@settings(max_examples=20)
@given(
    st.integers(0, 10**6),
    st.sampled_from([0.04, 0.05, 0.1]),
    st.floats(-3, 3),
    st.sampled_from([BURGER_CLEARANCE, WAFFLE_CLEARANCE]),
)
def test_roadmap_of_random_building_is_valid_and_compact(seed, resolution, yaw, min_clearance):
    occupancy_map = sample_building_map(seed, resolution, yaw)
    graph = build_roadmap(occupancy_map, min_clearance)
    assert_valid_roadmap(graph, occupancy_map, min_clearance)
    assert len(graph.names) < 60  # The building has 135 square metres.


@pytest.mark.parametrize("min_clearance", [BURGER_CLEARANCE, WAFFLE_CLEARANCE])
@pytest.mark.parametrize(
    "map_name",
    [
        "depot/depot",
        "tb3_sandbox/tb3_sandbox",
        "turtlebot3_world/map",
        "aws_small_warehouse/map",
        "warehouse/warehouse",
    ],
)
def test_roadmap_of_public_map_is_valid(public_maps, map_name, min_clearance):
    occupancy_map = load_occupancy(public_maps / f"{map_name}.yaml")
    assert_valid_roadmap(build_roadmap(occupancy_map, min_clearance), occupancy_map, min_clearance)


def test_paths_across_open_hall_have_low_stretch():
    occupancy_map = create_enclosed_map(20, 20)
    graph = build_roadmap(occupancy_map, BURGER_CLEARANCE)
    assert_valid_roadmap(graph, occupancy_map, BURGER_CLEARANCE)
    points = np.array(graph.points)
    distances = np.linalg.norm(points[:, None] - points, axis=2)
    adjacency = np.zeros_like(distances)
    adjacency[tuple(graph.to_edge_array().T)] = 1
    path_lengths = csgraph.shortest_path(distances * adjacency)
    is_distant = distances > 5
    assert len(points) < 100
    assert (path_lengths[is_distant] / distances[is_distant]).mean() < 1.3


def test_corridor_loop_gives_single_cycle_along_centre_line():
    occupancy_map = create_enclosed_map(10, 8)
    occupancy_map.cells[24:-24, 24:-24] = 100
    graph = build_roadmap(occupancy_map, BURGER_CLEARANCE)
    assert len(graph.edges) // 2 == len(graph.names)
    assert_valid_roadmap(graph, occupancy_map, BURGER_CLEARANCE)
    assert compute_min_edge_clearance(graph, occupancy_map) > 0.35


def test_each_place_on_map_gets_node():
    places = [(0.4, 0.4), (5, 5), (50, 50)]
    graph = build_roadmap(create_enclosed_map(10, 8), BURGER_CLEARANCE, places)
    node_distances, _ = KDTree(graph.points).query(places[:2])
    assert node_distances.max() < 0.05


@pytest.mark.parametrize(("resolution", "yaw"), [(0.05, 0), (0.01, 0.5), (0.2, -1.0)])
def test_roadmap_avoids_keepout_mask_of_any_resolution_and_yaw(resolution, yaw):
    mask_cells = np.zeros((9, round(3 / resolution)), np.int8)
    mask_cells[4] = 100
    mask = OccupancyMap(mask_cells, resolution, Pose(2.02, 3.5, yaw))
    graph = build_roadmap(apply_keepout_mask(create_enclosed_map(8, 8), mask), WAFFLE_CLEARANCE)
    keepout_centres = compute_cell_centres(mask, mask_cells > 0)
    keepout_distances, _ = KDTree(keepout_centres).query(sample_graph_points(graph))
    assert keepout_distances.min() >= WAFFLE_CLEARANCE + resolution / 2
    assert len(graph.edges) // 2 >= len(graph.names)  # A cycle passes both ends of the line.


@pytest.mark.parametrize(
    "occupancy_map",
    [create_enclosed_map(0.4, 5), OccupancyMap(np.full((9, 9), -1, np.int8), 1, Pose(0, 0, 0))],
)
def test_map_without_sufficient_clearance_is_rejected(occupancy_map):
    with pytest.raises(InputError, match=r"no cell of the map has 0\.26 m of clearance"):
        build_roadmap(occupancy_map, WAFFLE_CLEARANCE)


@pytest.mark.parametrize("has_wide_door", [True, False])
def test_narrow_door_is_used_only_without_alternative(has_wide_door):
    cells = np.zeros((160, 100), np.int8)
    cells[:, 49:51] = 100
    cells[20:27, 49:51] = 0
    cells[130:150, 49:51] = 0 if has_wide_door else 100
    occupancy_map = OccupancyMap(cells, 0.05, Pose(0, 0, 0))
    graph = build_roadmap(occupancy_map, BURGER_CLEARANCE)
    assert len(set(graph.label_components())) == 1
    assert min(graph.points)[0] < 2.5 < max(graph.points)[0]
    edge_clearance = compute_min_edge_clearance(graph, occupancy_map)
    assert (edge_clearance > BURGER_CLEARANCE + 0.07) == has_wide_door
