"""Lays out the victims of a rescue as props, for Gazebo, RViz and the dashboard."""

from __future__ import annotations

from collections import Counter

from adaptive_robot.core.geometry import Pose
from adaptive_robot.core.state import IntArray
from adaptive_robot.core.visualization import PASSENGER, Prop
from adaptive_robot.domains.rescue.state import decode_carrier, decode_lost, is_carried, is_lost
from adaptive_robot.maps.graph import RouteGraph

_NODE_OFFSET_METRES = 0.33
_PASSENGER_SPACING_METRES = 0.09
_FIRST_BEARING = 0.8
_BEARING_INCREMENT = 2.4  # The golden angle in radians, so that no two victims coincide.


def create_victim_props(graph: RouteGraph, locations: IntArray) -> dict[str, Prop]:
    """Return, by name, a prop for each victim of ``locations`` who is not missing.

    Victims are offset around their node, so that a robot and a fire at the node stay visible.
    """
    props = {}
    counts: Counter[int] = Counter()
    for victim, location in enumerate(locations.tolist()):
        kind, anchor = "victim", location  # The anchor is a node or a robot.
        if is_lost(location):
            kind, anchor = "lost", decode_lost(location)
        if anchor >= 0:
            x, y = graph.points[anchor]
            outward = Pose(x, y, _FIRST_BEARING + _BEARING_INCREMENT * counts[anchor])
            pose = outward.compose_with(Pose(_NODE_OFFSET_METRES, 0.0, 0.0))
            props[f"{kind}_{victim}"] = Prop(kind, pose, beside=(x, y))
        elif is_carried(location):
            offset = Pose(-_PASSENGER_SPACING_METRES * counts[anchor], 0.0, 0.0)
            props[f"{PASSENGER}_{victim}"] = Prop(PASSENGER, offset, agent=decode_carrier(location))
        counts[anchor] += 1
    return props
