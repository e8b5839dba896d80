"""Samples the ambulances, victims and fires that a rescue scenario gives only as counts."""

from __future__ import annotations

import numpy as np

from adaptive_robot.core.state import Document
from adaptive_robot.domains.graph.map_config import GraphStaticData
from adaptive_robot.domains.graph.sampling import InstanceSampler, check_edge_names
from adaptive_robot.domains.rescue.events import create_ambulance_fire_error
from adaptive_robot.errors import KeyPath, add_key_prefix
from adaptive_robot.maps.graph import RouteGraph
from adaptive_robot.robot.profile import Profile

DEFAULT_FIRE_COUNT = 10


class RescueStaticData(GraphStaticData):
    """The map of a rescue scenario."""

    def place_objects(
        self,
        scenario: Document,
        graph: RouteGraph,
        profile: Profile,
        generator: np.random.Generator,
    ) -> Document:
        """Return ``scenario`` with every ambulance, victim, fire and robot on a named node.

        Raises:
            InputError: A node or an edge is unknown or unreachable, or the objects do not fit.
        """
        world = scenario["world"]
        node_names = _collect_node_names(world)
        fire_keys = {key for key in node_names if key[1] == "fires"}
        sampler = InstanceSampler(scenario, graph, profile, generator, node_names, fire_keys)
        labels = graph.labels

        occupied = [
            *sampler.get_named_nodes("world", "victims"),
            *sampler.get_named_nodes("world", "fires"),
        ]
        free_nodes = sampler.get_free_nodes(occupied)
        ambulances = sorted(set(sampler.sample_nodes(world, "ambulances", free_nodes)))
        world = world | {"ambulances": [labels[node] for node in ambulances]}

        # Real victims are not sampled: their count is the number who are missing.
        if "victims" not in world["real"] or isinstance(world["victims"], list):
            free_nodes = sampler.get_free_nodes(ambulances)
            victims = sampler.sample_nodes(world, "victims", free_nodes, replace=True)
            world["victims"] = [labels[node] for node in victims]

        free_nodes = sampler.get_free_nodes([*ambulances, *sampler.get_named_nodes("robots")])
        world = {"fires": min(DEFAULT_FIRE_COUNT, len(free_nodes))} | world
        if "fires" in world["real"] and isinstance(world["fires"], int):
            world["fires"] = []
        fires = sorted(set(sampler.sample_nodes(world, "fires", free_nodes)))
        for key, node in sampler.named_nodes.items():
            if key in fire_keys and node in ambulances:
                raise create_ambulance_fire_error(graph.names[node], key)
        world["fires"] = [labels[node] for node in fires]

        with add_key_prefix("world", "narrow"):
            check_edge_names(sampler.graph, world["narrow"])
        start_nodes = sampler.get_free_nodes(fires) or sampler.reachable_nodes
        return sampler.complete_scenario(world, start_nodes)


def _collect_node_names(world: Document) -> dict[KeyPath, str]:
    return {
        ("world", key, index): name
        for key in ("ambulances", "victims", "fires")
        if isinstance(world.get(key), list)
        for index, name in enumerate(world[key])
    }
