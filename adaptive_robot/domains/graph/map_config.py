"""Loads ``world.map`` in any of its forms: random, inline, a GeoJSON file or an occupancy map."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from adaptive_robot.core.geometry import Leg
from adaptive_robot.core.state import Document
from adaptive_robot.domains.graph.sampling import InstanceSampler, serialize_map
from adaptive_robot.domains.map_loading import load_occupancy_layers
from adaptive_robot.domains.registry import OCCUPANCY_KEYS, StaticData
from adaptive_robot.errors import InputError, add_key_prefix
from adaptive_robot.fileio import resources
from adaptive_robot.maps.fitting import add_places, find_drivable_edges
from adaptive_robot.maps.geojson import load_route_graph
from adaptive_robot.maps.graph import RouteGraph
from adaptive_robot.maps.occupancy import OccupancyMap
from adaptive_robot.maps.random_graph import sample_random_graph
from adaptive_robot.robot.profile import Profile

MAP_KEYS = ("map", "places")
"""The keys of ``world`` on which a ``GraphStaticData`` depends."""

_INVALID_FORM_MESSAGE = (
    "give {random: {nodes, links}}, or {nodes, edges}, or {graph: FILE}, or {occupancy: FILE}; "
    "an occupancy map may stand beside nodes or a graph, and may have a keepout mask"
)


@dataclass(frozen=True, kw_only=True)
class GraphStaticData(StaticData):
    """The map of a scenario, which all its seeds share.

    A domain that places objects on nodes overrides ``place_objects``.

    Attributes:
        fixed_graph: The graph with its named places, or ``None`` if each seed samples a graph.
    """

    fixed_graph: RouteGraph | None

    @classmethod
    def from_world(cls, world: Document, base_directory: Path, profile: Profile) -> Self:
        """Load ``world.map``, remove the edges that are too narrow, and add ``world.places``.

        Args:
            world: The scenario's ``world``.
            base_directory: The directory that relative paths start from.
            profile: The robot, which determines the clearance that an edge needs.

        Raises:
            InputError: The map is invalid or cannot be read, or a place cannot be connected.
        """
        config, clearance = world["map"], profile.min_clearance
        _check_map_keys(set(config))
        if "random" in config:
            return cls(fixed_graph=None, occupancy_paths={})
        with add_key_prefix("world", "map"):
            maps = load_occupancy_layers(config, base_directory)
        occupancy, masked_occupancy, map_paths, notes = maps
        files = maps.files
        with add_key_prefix("world", "map", *config.keys() & {"graph"}):
            if "graph" in config:
                graph_path = resources.resolve_path(config["graph"], base_directory).resolve()
                files += (graph_path,)
                graph = load_route_graph(graph_path)
            elif "nodes" in config:
                graph = RouteGraph.from_document(config)
            else:
                from adaptive_robot.maps.roadmap import build_roadmap  # Slow to import.

                assert masked_occupancy
                graph = build_roadmap(masked_occupancy, clearance, list(world["places"].values()))
            edges = graph.edges
            if occupancy and masked_occupancy:
                if "nodes" in config:
                    _check_nodes_in_free_space(graph, occupancy)
                edges = find_drivable_edges(graph, occupancy, masked_occupancy, clearance)
        notes += _format_removed_edges(graph, edges, clearance)
        graph = graph.copy_with_edges(edges)
        with add_key_prefix("world", "places"):
            graph = add_places(graph, world["places"], masked_occupancy, clearance)
        return cls(fixed_graph=graph, occupancy_paths=map_paths, notes=notes, files=files)

    def sample_instance(
        self, scenario: Document, profile: Profile, generator: np.random.Generator
    ) -> Document:
        """Return ``scenario`` fully specified, with its random parts drawn from ``generator``."""
        graph = self.fixed_graph or _sample_graph(scenario["world"], generator)
        return self.place_objects(scenario, graph, profile, generator)

    def place_objects(
        self,
        scenario: Document,
        graph: RouteGraph,
        profile: Profile,
        generator: np.random.Generator,
    ) -> Document:
        """Return ``scenario`` with ``graph`` inline, and with robot starts and blocked edges."""
        sampler = InstanceSampler(scenario, graph, profile, generator)
        return sampler.complete_scenario(scenario["world"], sampler.reachable_nodes)

    def inline_files(self, scenario: Document) -> Document:
        """Return ``scenario`` with a fixed graph inline, so that it depends on no graph file."""
        world, graph = scenario["world"], self.fixed_graph
        inline_map = serialize_map(graph, world["places"]) if graph else {}
        return scenario | {"world": world | inline_map}


def _sample_graph(world: Document, generator: np.random.Generator) -> RouteGraph:
    config = world["map"]["random"]
    with add_key_prefix("world", "map", "random"):
        graph = sample_random_graph(config["nodes"], config["links"], generator)
    with add_key_prefix("world", "places"):
        return add_places(graph, world["places"], None, 0.0)


def _format_removed_edges(
    graph: RouteGraph, kept_edges: list[tuple[int, int]], clearance: float
) -> tuple[str, ...]:
    """Return a note that names the edges of ``graph`` that are not kept, if there are any."""
    removed = sorted({tuple(sorted(edge)) for edge in set(graph.edges).difference(kept_edges)})
    if not removed:
        return ()
    names = ", ".join(f"{graph.names[start]}-{graph.names[end]}" for start, end in removed)
    return (f"left out edges with less than {clearance:.2f} m of clearance: {names}",)


def _check_nodes_in_free_space(graph: RouteGraph, occupancy: OccupancyMap) -> None:
    for name, (x, y) in graph.named_points.items():
        if occupancy.compute_clearance(Leg((x, y), (x, y)), occupancy.resolution) == 0:
            raise InputError(
                f"[{x:g}, {y:g}] is inside a wall or unknown space; move it into free space",
                key=("nodes", name),
            )


def _check_map_keys(keys: set[str]) -> None:
    graph_keys = keys.difference(OCCUPANCY_KEYS)
    has_graph = graph_keys == {"graph"} or graph_keys - {"edges", "one_way"} == {"nodes"}
    if "occupancy" in keys:
        is_valid = has_graph or not graph_keys
    else:
        is_valid = keys == {"random"} or (has_graph and keys == graph_keys)
    if not is_valid:
        raise InputError(_INVALID_FORM_MESSAGE, key=("world", "map"))
