"""Connected Erdős-Rényi random graphs, with a layout that a robot can drive."""

from __future__ import annotations

import math

import numpy as np

from adaptive_robot.errors import InputError
from adaptive_robot.maps.graph import MAX_EDGES, RouteGraph, label_strong_components

_MAX_ATTEMPTS = 3000
_GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))
_SPIRAL_SCALE_METRES = 0.3


def sample_random_graph(
    node_count: int, mean_degree: float, generator: np.random.Generator
) -> RouteGraph:
    """Sample graphs with bidirectional edges until one is connected, and return it.

    Each pair of nodes has an edge with probability ``mean_degree / (node_count - 1)``.

    Raises:
        InputError: ``mean_degree``, which is a scenario's ``links``, is too high for
            ``node_count``, or too low to give a connected graph.
    """
    if mean_degree > node_count - 1 or mean_degree * node_count > MAX_EDGES:
        max_degree = min(node_count - 1, MAX_EDGES // node_count)
        raise InputError(
            f"{node_count:,} nodes can have at most {max_degree} links each, not {mean_degree:g}",
            key=("links",),
        )
    pair_count = node_count * (node_count - 1) // 2
    for _ in range(_MAX_ATTEMPTS):
        edge_count = generator.binomial(pair_count, mean_degree / (node_count - 1))
        pair_indices = generator.choice(pair_count, edge_count, replace=False)
        # The nodes low < high have the pair index high (high - 1) / 2 + low.
        high = ((1 + np.sqrt(1 + 8 * pair_indices)) // 2).astype(int)
        low = pair_indices - high * (high - 1) // 2
        edges = np.column_stack([np.r_[low, high], np.r_[high, low]])
        degrees = np.bincount(edges[:, 0], minlength=node_count)
        if degrees.all() and not label_strong_components(node_count, edges).any():
            return RouteGraph(_sample_layout(node_count, generator), map(tuple, edges.tolist()))
    raise InputError(
        f"{mean_degree:g} is too few to connect {node_count:,} nodes; "
        f"try {math.ceil(math.log(node_count))} or more",
        key=("links",),
    )


def _sample_layout(
    node_count: int, generator: np.random.Generator
) -> dict[str, tuple[float, float]]:
    """Return shuffled points of Vogel's spiral, which fills a small disc and keeps edges short."""
    points = {}
    for node, spiral_index in enumerate(generator.permutation(node_count).tolist()):
        radius = _SPIRAL_SCALE_METRES * math.sqrt(spiral_index + 0.5)
        angle = spiral_index * _GOLDEN_ANGLE
        points[str(node)] = round(radius * math.cos(angle), 3), round(radius * math.sin(angle), 3)
    return points
