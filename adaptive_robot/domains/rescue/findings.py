"""Reports how an observed rescue state differs from the model's prediction."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np

from adaptive_robot.core.capabilities import Finding
from adaptive_robot.core.state import IntArray
from adaptive_robot.domains.graph.findings import find_displacement, find_edge_changes
from adaptive_robot.domains.graph.state import NO_EDGE
from adaptive_robot.domains.rescue.fire import count_flagged_neighbours
from adaptive_robot.domains.rescue.rules import RescueRules
from adaptive_robot.domains.rescue.state import (
    FIRE_CHANNEL,
    MISSING,
    RescueRates,
    RescueState,
    is_carried,
    is_lost,
)
from adaptive_robot.maps.graph import RouteGraph

_SIGNIFICANCE_LEVEL = 0.01
_MAX_LISTED_NODES = 6


def compare_states(
    rules: RescueRules,
    graph: RouteGraph,
    labels: Sequence[str],
    expected: RescueState,
    observed: RescueState,
    rates: RescueRates,
) -> Iterator[Finding]:
    """Yield the differences of ``observed`` from ``expected``, with nodes named by ``labels``.

    New fires are unexpected if ``rates`` makes so many improbable, or if one interrupts a move.
    """
    if expected.robots.tobytes() != observed.robots.tobytes():
        for predicted, robot in zip(expected.robots, observed.robots, strict=True):
            if robot["collision_count"] > predicted["collision_count"]:
                text = f"the robot hits a door at {labels[robot['node']]}"
                yield Finding("collision", text, surprise=True)
            yield from find_displacement(graph, labels, predicted, robot)
    if expected.victims.tobytes() != observed.victims.tobytes():
        yield from _compare_victims(labels, expected.victims, observed.victims)
    if expected.burning.tobytes() != observed.burning.tobytes():
        yield from _compare_fires(rules, labels, expected, observed, rates)
    yield from find_edge_changes(graph, labels, expected.blocked, observed.blocked)


def _compare_victims(
    labels: Sequence[str], expected: IntArray, observed: IntArray
) -> Iterator[Finding]:
    was_carried, has_changed = is_carried(expected), (observed != expected) & ~is_lost(expected)
    if len(nodes := observed[has_changed & ~was_carried & (observed >= 0)]):
        text = f"a victim is found at {_format_nodes(labels, nodes)}"
        yield Finding("found", text, surprise=True)
    if len(nodes := expected[has_changed & (observed == MISSING)]):
        text = f"a victim is no longer at {_format_nodes(labels, nodes)}"
        yield Finding("missing", text, surprise=True)
    if len(nodes := observed[was_carried & (observed >= 0)]):
        victims = "a victim" if len(nodes) == 1 else f"{len(nodes)} victims"
        text = f"{victims} fell off the robot at {_format_nodes(labels, nodes)}"
        yield Finding("dropped", text, surprise=True)


def _compare_fires(
    rules: RescueRules,
    labels: Sequence[str],
    expected: RescueState,
    observed: RescueState,
    rates: RescueRates,
) -> Iterator[Finding]:
    is_new_fire = observed.burning > expected.burning
    was_visible = np.ones(len(labels), np.bool_)
    if observed.last_observed[FIRE_CHANNEL].any():
        # A fire that has only now become visible may have started long ago.
        was_visible = expected.last_observed[FIRE_CHANNEL] == expected.observation_count[0]
        if len(discovered := (is_new_fire & ~was_visible).nonzero()[0]):
            yield Finding("sighted", f"fire is seen at {_format_nodes(labels, discovered)}")
    if len(ignited := (is_new_fire & was_visible).nonzero()[0]):
        could_ignite = was_visible & ~(expected.burning | rules.is_ambulance)
        exposure = int(count_flagged_neighbours(rules.fires, expected.burning) @ could_ignite)
        mean_count = rates.ignite * int(np.count_nonzero(could_ignite)) + rates.spread * exposure
        interrupts_move = any(
            robot["edge"] != NO_EDGE
            and not robot["is_returning"]
            and rules.graph.edge_end[robot["edge"]] in ignited
            for robot in observed.robots
        )
        text = f"fire breaks out at {_format_nodes(labels, ignited)}"
        if interrupts_move:
            yield Finding("fire", f"{text}, in the robot's way", surprise=True)
        else:
            p_value = _compute_poisson_tail(len(ignited), mean_count)
            yield Finding("fire", text, surprise=p_value < _SIGNIFICANCE_LEVEL)
    if len(ceased := (observed.burning < expected.burning).nonzero()[0]):
        yield Finding("ceased", f"fire dies down at {_format_nodes(labels, ceased)}")


def _format_nodes(labels: Sequence[str], nodes: IntArray) -> str:
    names = [labels[node] for node in sorted(set(nodes.tolist()))]
    if len(names) > _MAX_LISTED_NODES:
        return f"{', '.join(names[:_MAX_LISTED_NODES])} and {len(names) - _MAX_LISTED_NODES} more"
    return ", ".join(names)


def _compute_poisson_tail(count: int, mean: float) -> float:
    """Return ``P(X >= count)``. Importing SciPy would add 0.3 s to the analyzer's start."""
    if mean == 0:
        return 0.0
    return 1 - sum(math.exp(k * math.log(mean) - mean - math.lgamma(k + 1)) for k in range(count))
