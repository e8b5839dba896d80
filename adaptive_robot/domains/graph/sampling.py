"""Samples what a scenario on a route graph leaves to the seed.

The result is in the scenario's own format, with an inline graph, and lists in place of counts.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np

from adaptive_robot.core.state import Document
from adaptive_robot.domains.graph.conflicts import compute_min_separation
from adaptive_robot.errors import InputError, KeyPath, add_key_prefix
from adaptive_robot.maps.fitting import add_places
from adaptive_robot.maps.graph import RouteGraph, label_strong_components
from adaptive_robot.robot.controller import compute_drive_seconds, compute_turn_seconds
from adaptive_robot.robot.profile import Profile

DEFAULT_STEP_SECONDS = 4.0


class InstanceSampler:
    """Checks the nodes that a scenario names, and samples the nodes and edges that it does not.

    Args:
        scenario: A scenario with its defaults filled in.
        graph: Its route graph, with the named places.
        profile: The robot.
        generator: The source of all random draws.
        node_names: The nodes that the domain's own keys name, by their key in ``scenario``.
        may_be_unreachable: The keys of ``node_names`` whose nodes the robot need not reach.

    Attributes:
        named_nodes: By key, the nodes of robot starts, ``node_names`` and places, in that order.
        reachable_nodes: The strongly connected component that contains the required nodes.
        graph: The route graph with only the edges between ``reachable_nodes``.

    Raises:
        InputError: A named node is unknown or unreachable, or a robot lacks a required start.
    """

    def __init__(
        self,
        scenario: Document,
        graph: RouteGraph,
        profile: Profile,
        generator: np.random.Generator,
        node_names: Mapping[KeyPath, str] | None = None,
        may_be_unreachable: Collection[KeyPath] = (),
    ) -> None:
        self._scenario = scenario
        self._profile = profile
        self._generator = generator
        _check_required_starts(scenario["robots"])
        self.named_nodes = _resolve_node_names(scenario, graph, node_names or {})
        required_nodes = {
            key: node for key, node in self.named_nodes.items() if key not in may_be_unreachable
        }
        self.reachable_nodes = _find_component(graph, required_nodes)
        component = set(self.reachable_nodes)
        self.graph = graph.copy_with_edges(
            edge for edge in graph.edges if component.issuperset(edge)
        )

    def get_named_nodes(self, *prefix: str) -> list[int]:
        """Return the nodes that the scenario names under the key ``prefix``."""
        return [node for key, node in self.named_nodes.items() if key[: len(prefix)] == prefix]

    def get_free_nodes(self, excluded: Iterable[int]) -> list[int]:
        """Return the reachable nodes that are not in ``excluded``, sorted."""
        return sorted(set(self.reachable_nodes).difference(excluded))

    def sample_nodes(
        self, world: Document, key: str, candidates: Sequence[int], *, replace: bool = False
    ) -> list[int]:
        """Return the nodes that ``world[key]`` lists or, if it is a count, sample that many.

        Args:
            world: The scenario's ``world``.
            key: A key whose listed nodes, if any, were passed as ``node_names``.
            candidates: The nodes to sample from.
            replace: Whether a node can be drawn more than once.

        Raises:
            InputError: There are too few ``candidates``.
        """
        if isinstance(world[key], list):
            return self.get_named_nodes("world", key)
        count = world[key]
        if count > len(candidates) and not (replace and candidates):
            raise InputError(
                f"{count} do not fit on the {len(candidates)} nodes that are available; "
                f"expected at most {len(candidates)}",
                key=("world", key),
            )
        return list(self._generator.choice(np.array(candidates, int), count, replace).tolist())

    def complete_scenario(self, world: Document, start_nodes: Sequence[int]) -> Document:
        """Return the scenario with an inline map, a step length, robot starts and blocked edges.

        Args:
            world: The scenario's ``world``, with the domain's own keys already sampled.
            start_nodes: The candidates for a robot that has no ``start``.

        Raises:
            InputError: The robots cannot start far enough apart, or ``world.blocked`` is invalid.
        """
        is_random = "random" in world["map"]
        world = world | serialize_map(self.graph, world["places"])
        world["step_seconds"] = self._compute_step_seconds(world, is_random=is_random)
        if len(self._scenario["robots"]) > 1:
            world = {"share_nodes": is_random} | world
        shares_nodes = world.get("share_nodes", True)
        min_separation = 0.0 if shares_nodes else compute_min_separation(self._profile)
        robots = self._sample_starts(start_nodes, min_separation)
        with add_key_prefix("world", "blocked"):
            if isinstance(world["blocked"], list):
                check_edge_names(self.graph, world["blocked"])
            else:
                world["blocked"] = self._sample_blocked_edges(world["blocked"])
        return self._scenario | {"world": world, "robots": robots}

    def _compute_step_seconds(self, world: Document, *, is_random: bool) -> float:
        """Return the step length. On a random graph, the longest move must fit in one step."""
        if not is_random:
            return float(world.get("step_seconds", DEFAULT_STEP_SECONDS))
        graph, profile = self.graph, self._profile
        max_length = max(graph.get_segment(*edge).length for edge in graph.edges)
        nominal_seconds = compute_drive_seconds(profile, max_length) + compute_turn_seconds(
            profile, math.pi
        )
        min_step_seconds = math.floor(nominal_seconds * world["travel_factor"]) + 1
        return float(max(min_step_seconds, world.get("step_seconds", 0)))

    def _sample_starts(self, candidates: Sequence[int], min_separation: float) -> list[Document]:
        """Return the robots, each with a ``start``. Those that name one are placed first."""
        graph, robots = self.graph, self._scenario["robots"]
        starts: dict[int, int] = {}

        def is_clear(node: int) -> bool:
            return all(
                graph.get_segment(node, start).length >= min_separation for start in starts.values()
            )

        for agent in sorted(range(len(robots)), key=lambda agent: "start" not in robots[agent]):
            # A robot with a named start also draws, so that naming it shifts no later draw.
            clear_nodes = list(filter(is_clear, candidates))
            start = int(self._generator.choice(clear_nodes)) if clear_nodes else None
            key: KeyPath = ("robots", agent)
            if "start" in robots[agent]:
                start, key = graph.get_node_index(robots[agent]["start"]), (*key, "start")
            if start is None or not is_clear(start):
                raise InputError(
                    "each robot of a team needs a start node that is at least "
                    f"{min_separation:.2f} m from the others",
                    key=key,
                )
            starts[agent] = start
        return [{"start": graph.names[starts[agent]]} | robot for agent, robot in enumerate(robots)]

    def _sample_blocked_edges(self, count: int) -> list[list[str]]:
        """Return ``count`` pairs of node labels whose edges can be blocked with no node cut off."""
        open_edges, labels = self.graph.to_edge_array(), self.graph.labels
        last_component = self.graph.label_components().max()
        blocked: list[list[str]] = []
        for ends in self._generator.permutation(np.unique(np.sort(open_edges), axis=0)):
            if len(blocked) == count:
                break
            remaining_edges = open_edges[(np.sort(open_edges) != ends).any(axis=1)]
            if label_strong_components(len(labels), remaining_edges).max() == last_component:
                open_edges = remaining_edges
                blocked.append([labels[node] for node in ends])
        if len(blocked) < count:
            raise InputError(
                f"a count of {count} would disconnect the graph; only {len(blocked)} can be blocked"
            )
        return blocked


def serialize_map(graph: RouteGraph, place_names: Iterable[str]) -> Document:
    """Return the ``map`` and ``places`` keys from which ``parse_map`` rebuilds ``graph``."""
    places = {name: list(graph.points[graph.get_node_index(name)]) for name in place_names}
    return {"map": graph.to_document(), "places": places}


def parse_map(world: Document) -> RouteGraph:
    """Return the graph of a fully specified ``world``, with its named places."""
    return add_places(RouteGraph.from_document(world["map"]), world["places"], None, 0.0)


def check_edge_names(graph: RouteGraph, edge_names: Sequence[Sequence[str]]) -> None:
    """Raise ``InputError`` unless an edge of ``graph`` joins each pair in ``edge_names``."""
    for index, ends in enumerate(edge_names):
        with add_key_prefix(index):
            graph.get_edges_between(*ends)


def _check_required_starts(robots: Sequence[Document]) -> None:
    for agent, robot in enumerate(robots):
        if robot["localisation"] == "dead_reckoning" and "start" not in robot:
            cause = "needs 'start', because dead_reckoning integrates from the initial node"
            raise InputError(cause, key=("robots", agent, "localisation"))


def _resolve_node_names(
    scenario: Document, graph: RouteGraph, domain_names: Mapping[KeyPath, str]
) -> dict[KeyPath, int]:
    names: dict[KeyPath, str] = {
        ("robots", agent, "start"): robot["start"]
        for agent, robot in enumerate(scenario["robots"])
        if "start" in robot
    }
    names.update(domain_names)
    names |= {("world", "places", name): name for name in scenario["world"]["places"]}
    nodes = {}
    for key, name in names.items():
        with add_key_prefix(*key):
            nodes[key] = graph.get_node_index(name)
    return nodes


def _find_component(graph: RouteGraph, required_nodes: Mapping[KeyPath, int]) -> list[int]:
    """Return the strongly connected component of ``required_nodes``, or else the largest one."""
    components = graph.label_components()
    node_of_largest = int(np.bincount(components)[components].argmax())
    root = next(iter(required_nodes.values()), node_of_largest)
    connected_nodes = {node for edge in graph.edges for node in edge}
    for key, node in required_nodes.items():
        if connected_nodes and node not in connected_nodes:
            raise InputError(
                f"{graph.names[node]} is unreachable: it has no edge with enough clearance for "
                "the robot; add an edge, or move it away from the walls",
                key=key,
            )
    for key, node in required_nodes.items():
        if components[node] != components[root]:
            raise InputError(
                f"{graph.names[node]} is unreachable: no route with enough clearance for the "
                f"robot leads there from {graph.names[root]} and back",
                key=key,
            )
    return list(np.flatnonzero(components == components[root]).tolist())
