import math

import numpy as np
import pytest
from scipy.sparse import csgraph

from adaptive_robot.maps.shortest_paths import NO_EDGE, iterate_by_distance

NODE_COUNT = 40


def create_neighbour_function(edges):
    """Return ``get_neighbours`` for a list of directed ``(start, end, cost)`` edges."""
    return lambda node: [
        (end, cost, index) for index, (start, end, cost) in enumerate(edges) if start == node
    ]


def sample_edges(generator):
    """Sample directed edges, including self-loops, parallel edges and zero or infinite costs."""
    edge_count = generator.integers(NODE_COUNT, 5 * NODE_COUNT)
    starts, ends = generator.integers(NODE_COUNT, size=(2, edge_count)).tolist()
    costs = generator.choice([0, math.inf, *generator.uniform(0.1, 3, 20)], edge_count).tolist()
    return list(zip(starts, ends, costs, strict=True))


def compute_scipy_distances(edges, source, max_distance):
    costs = np.full((NODE_COUNT, NODE_COUNT), math.inf)
    for start, end, cost in edges:
        costs[start, end] = min(costs[start, end], cost)
    graph = csgraph.csgraph_from_dense(costs, null_value=math.inf)
    distances = csgraph.dijkstra(graph, indices=source, limit=max_distance)
    return {node: distance for node, distance in enumerate(distances) if distance < math.inf}


@pytest.mark.parametrize("max_distance", [math.inf, 4.0])
@pytest.mark.parametrize("seed", range(20))
def test_distances_match_scipy_on_random_graphs(seed, max_distance):
    edges = sample_edges(np.random.default_rng(seed))
    source = edges[0][0]
    results = list(iterate_by_distance(source, create_neighbour_function(edges), max_distance))
    distances = {node: distance for node, distance, _ in results}

    assert distances == compute_scipy_distances(edges, source, max_distance)
    assert [distance for _, distance, _ in results] == sorted(distances.values())
    assert results[0] == (source, 0, NO_EDGE)
    for node, distance, edge_index in results[1:]:
        start, end, cost = edges[edge_index]
        assert (end, distances[start] + cost) == (node, distance)


def test_ties_are_broken_by_node_and_then_by_edge_index():
    get_neighbours = create_neighbour_function([("a", "c", 1), ("a", "b", 1), ("a", "b", 1)])
    assert list(iterate_by_distance("a", get_neighbours))[1:] == [("b", 1, 1), ("c", 1, 0)]


def test_max_distance_is_inclusive_and_ends_search_of_infinite_graph():
    results = iterate_by_distance(0, lambda node: [(node + 1, 1.0, node)], max_distance=3)
    assert [node for node, _, _ in results] == [0, 1, 2, 3]
