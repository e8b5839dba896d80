import json

import numpy as np
import pytest

from adaptive_robot.core.geometry import Pose
from adaptive_robot.errors import InputError
from adaptive_robot.maps.fitting import add_places, find_drivable_edges
from adaptive_robot.maps.geojson import load_route_graph
from adaptive_robot.maps.graph import RouteGraph
from adaptive_robot.maps.occupancy import OccupancyMap, load_occupancy
from adaptive_robot.maps.random_graph import sample_random_graph


def create_node(node_id, x, y=0, **properties):
    return {
        "properties": {"id": node_id} | properties,
        "geometry": {"type": "Point", "coordinates": [x, y]},
    }


def create_edge(start_id, end_id, geometry_type="MultiLineString"):
    properties = {"id": 9, "startid": start_id, "endid": end_id}
    return {"properties": properties, "geometry": {"type": geometry_type}}


@pytest.fixture
def load_features(write_file):
    def load_features(*features):
        return load_route_graph(write_file(json.dumps({"features": features}), "g.geojson"))

    return load_features


def test_geojson_with_duplicates_self_loops_and_mixed_id_types_is_loaded(load_features):
    graph = load_features(
        create_edge(3, 10),
        create_node(3, 0),
        create_node(10.0, 1),
        create_node(7, 2),
        create_node(7, 2),
        create_edge(3, 10),
        create_edge(10, 3, "LineString"),
        create_edge(7, 7),
        create_edge("10", 7),
    )
    assert graph.to_document() == {
        "nodes": {"3": [0, 0], "10": [1, 0], "7": [2, 0]},
        "edges": [["3", "10"]],
        "one_way": [["10", "7"]],
    }


@pytest.mark.parametrize("frame", ["map", "/map", "", None])
def test_node_in_the_map_frame_or_an_empty_frame_is_loaded(load_features, frame):
    assert load_features(create_node(1, 2, 3, frame=frame)).to_document()["nodes"] == {"1": [2, 3]}


def test_polygon_is_skipped(load_features):
    polygon = {"properties": None, "geometry": {"type": "Polygon", "coordinates": []}}
    graph = load_features(create_node(1, 0), polygon, create_node(2, 1), create_edge(1, 2))
    assert graph.to_document()["one_way"] == [["1", "2"]]


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ([create_node(1, 0), create_edge(1, 2)], r"g\.geojson: features\[1\]: unknown node '2'"),
        ([create_node(1, 0), create_node(1, 5)], "two nodes have the id 1"),
        ([create_node(1, "east")], r"features\[0\]\.geometry\.coordinates\[0\]: must be a number"),
        ([create_node(1, float("nan"))], r"must have finite coordinates, not \[nan, 0\]"),
        ([{"properties": {}, "geometry": {"type": "LineString"}}], "'startid' is missing"),
        ([{"properties": None, "geometry": None}], "must be a mapping"),
        ([], "no nodes"),
        (
            [create_node(1, 0, frame="map"), create_node(2, 1, frame="dock")],
            r"features\[1\]: node 2 is in the frame 'dock'",
        ),
        ([create_node(1, 0), create_node(1, 0, frame="odom")], "node 1 is in the frame 'odom'"),
        ([create_node(1, 0), create_edge(1, 1, "Linestring")], "did you mean 'LineString'"),
    ],
)
def test_invalid_geojson_is_rejected_with_its_cause(load_features, features, message):
    with pytest.raises(InputError, match=message):
        load_features(*features)


@pytest.mark.parametrize(
    ("map_name", "graph_file", "node_count", "edge_count"),
    [
        ("depot", "depot_graph.geojson", 34, 78),
        ("tb3_sandbox", "turtlebot3_graph.geojson", 20, 64),
        ("warehouse", "warehouse_graph.geojson", 96, 172),
    ],
)
def test_nav2_graphs_are_drivable_on_their_maps(
    public_maps, map_name, graph_file, node_count, edge_count
):
    graph = load_route_graph(public_maps / map_name / graph_file)
    occupancy_map = load_occupancy(public_maps / map_name / f"{map_name}.yaml")
    edges = find_drivable_edges(graph, occupancy_map, occupancy_map, 0.15)
    assert (len(graph.names), len(edges)) == (node_count, edge_count)


def test_random_graphs_are_connected_with_uniform_edge_probability():
    edge_frequencies = np.zeros((20, 20))
    for seed in range(300):
        graph = sample_random_graph(20, 6.5, np.random.default_rng(seed))
        adjacency = np.zeros((20, 20))
        adjacency[tuple(graph.to_edge_array().T)] = 1
        assert np.array_equal(adjacency, adjacency.T)
        assert np.linalg.matrix_power(adjacency + np.eye(20), 19).all()
        edge_frequencies += adjacency / 300
    assert edge_frequencies.sum() / 20 == pytest.approx(6.5, abs=0.1)
    pair_frequencies = edge_frequencies[np.triu_indices(20, 1)]
    assert pair_frequencies.min() > 0.15
    assert pair_frequencies.std() == pytest.approx(np.sqrt(6.5 / 19 * 12.5 / 19 / 300), rel=0.2)


@pytest.mark.parametrize(
    ("mean_degree", "message"), [(0.5, "0.5 is too few to connect"), (200, "99 links each")]
)
def test_infeasible_mean_degree_is_rejected(mean_degree, message):
    with pytest.raises(InputError, match=message):
        sample_random_graph(100, mean_degree, np.random.default_rng(0))


@pytest.fixture
def wall_map():
    """A map of 6 m by 6 m, with a wall along x = 3 from y = 0 to y = 4."""
    cells = np.zeros((120, 120), np.int8)
    cells[:80, 59:61] = 100
    return OccupancyMap(cells, 0.05, Pose(0, 0, 0))


def create_two_node_graph(point_a, point_b):
    return RouteGraph({"a": point_a, "b": point_b}, [(0, 1), (1, 0)])


def test_edge_with_insufficient_clearance_is_omitted(wall_map):
    graph = create_two_node_graph((1, 4.2), (5, 4.2))
    assert find_drivable_edges(graph, wall_map, wall_map, 0.15) == [(0, 1), (1, 0)]
    assert find_drivable_edges(graph, wall_map, wall_map, 0.25) == []


def test_edge_through_wall_is_rejected(wall_map):
    with pytest.raises(InputError, match="from a to b crosses a wall"):
        find_drivable_edges(create_two_node_graph((1, 2), (5, 2)), wall_map, wall_map, 0.15)


def test_place_becomes_alias_or_connects_to_nearest_visible_node(wall_map):
    places = {"door": [2.6, 1.1], "desk": [3.5, 1]}
    graph = add_places(create_two_node_graph((2.5, 1), (4, 5)), places, wall_map, 0.15)
    assert graph.get_node_index("door") == graph.get_node_index("a")
    assert ["b", "desk"] in graph.to_document()["edges"]
    with pytest.raises(InputError, match=r"safe: .* within 0\.15 m of a wall"):
        add_places(graph, {"safe": [3, 3]}, wall_map, 0.15)
