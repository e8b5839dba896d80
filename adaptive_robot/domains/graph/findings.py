"""Reports how robots and blocked edges differ from the model's prediction."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from adaptive_robot.core.capabilities import Finding
from adaptive_robot.core.state import BoolArray
from adaptive_robot.domains.graph.state import NO_EDGE, Robot
from adaptive_robot.maps.graph import RouteGraph


def find_displacement(
    graph: RouteGraph, labels: Sequence[str], expected: Robot, observed: Robot
) -> Iterator[Finding]:
    """Yield a finding if ``observed`` is on an edge that does not contain ``expected``."""
    if observed["edge"] == NO_EDGE:
        return
    ends = graph.edges[observed["edge"]]
    is_at_node = expected["edge"] == NO_EDGE
    expected_nodes = [expected["node"]] if is_at_node else graph.edges[expected["edge"]]
    if not set(expected_nodes) <= set(ends):
        names = " and ".join(labels[node] for node in ends)
        yield Finding("moved", f"the robot turns out to be between {names}", surprise=True)


def find_edge_changes(
    graph: RouteGraph, labels: Sequence[str], expected: BoolArray, observed: BoolArray
) -> Iterator[Finding]:
    """Yield a finding for each pair of nodes that is blocked in only one of the two flag arrays."""
    if expected.tobytes() == observed.tobytes():
        return
    before, after = get_node_pairs(graph, expected), get_node_pairs(graph, observed)
    for change, pairs in (("blocked", after - before), ("unblocked", before - after)):
        for start, end in sorted(pairs):
            text = f"the way between {labels[start]} and {labels[end]} is {change}"
            yield Finding(change, text, surprise=True)


def get_node_pairs(graph: RouteGraph, edge_flags: BoolArray) -> set[tuple[int, int]]:
    """Return the ends of the edges that are set in ``edge_flags``, with the lower node first."""
    edges = (graph.edges[edge] for edge in np.flatnonzero(edge_flags).tolist())
    return {(min(ends), max(ends)) for ends in edges}
