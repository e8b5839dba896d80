"""Finds a sequence of single-robot moves that brings one robot to a node past all the others.

It is a weighted A* search over the joint configuration. Only robots that obstruct the path are
moved, so a free path costs no more than its length, and robots can still back out of a dead end.
"""

from __future__ import annotations

import functools
import heapq
import math
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

from adaptive_robot.domains.graph.conflicts import ConflictDetector
from adaptive_robot.maps.shortest_paths import iterate_by_distance

_MAX_CONFIGURATIONS = 20_000
_HEURISTIC_WEIGHT = 1.5

Configuration = tuple[int, ...]
"""The node of each robot."""


class Move(NamedTuple):
    """The move of one robot along one edge."""

    agent: int
    edge: int


MoveCost = Callable[[Move], float]
"""Returns the steps that a move takes, or infinity if it is impossible."""


class SearchResult(NamedTuple):
    """Unless it ``reaches_goal``, ``moves`` brings the robot as near to the goal as possible."""

    moves: list[Move]
    reaches_goal: bool


class MultiAgentSearch:
    """A search for moves that bring ``agent`` to the node ``goal``.

    Args:
        conflicts: The graph and its conflicts.
        get_cost: The cost of each move.
        present_agents: The robots that can move, and that others must keep clear of.
        agent: The robot to bring to ``goal``.
        goal: The target node.
    """

    def __init__(
        self,
        conflicts: ConflictDetector,
        get_cost: MoveCost,
        present_agents: Collection[int],
        agent: int,
        goal: int,
    ) -> None:
        self._conflicts = conflicts
        self._get_cost = functools.cache(get_cost)
        self._agent = agent
        self._goal = goal
        self._other_agents = [other for other in present_agents if other != agent]
        self._get_path_nodes = functools.cache(self._find_path_nodes)
        self._get_yield_cost = functools.cache(self._estimate_yield_cost)
        self._cost_to_go: dict[int, float] = {}
        self._next_edge: dict[int, int] = {}
        for node, cost, edge in self._iterate_backward(goal):
            self._cost_to_go[node], self._next_edge[node] = cost, edge

    def find_moves(self, start: Configuration) -> SearchResult:
        """Search from the configuration ``start``."""
        agent, edges, cost_to_go = self._agent, self._conflicts.edges, self._cost_to_go
        if start[agent] not in cost_to_go:
            return SearchResult([], reaches_goal=False)
        parents: dict[Configuration, tuple[Configuration, Move] | None] = {start: None}
        frontier, nearest = [(0.0, 0.0, start)], start
        while frontier and nearest[agent] != self._goal and len(parents) < _MAX_CONFIGURATIONS:
            _, path_cost, current = heapq.heappop(frontier)
            if cost_to_go[current[agent]] < cost_to_go[nearest[agent]]:
                nearest = current
            for move in self._iterate_moves(current):
                end = edges[move.edge][1]
                successor = (*current[: move.agent], end, *current[move.agent + 1 :])
                if successor not in parents and successor[agent] in cost_to_go:
                    parents[successor] = current, move
                    cost = path_cost + self._get_cost(move)
                    priority = cost + _HEURISTIC_WEIGHT * self._estimate_cost_to_go(successor)
                    heapq.heappush(frontier, (priority, cost, successor))
        moves, current = [], nearest
        while parent := parents[current]:
            current, move = parent
            moves.append(move)
        return SearchResult(moves[::-1], reaches_goal=nearest[agent] == self._goal)

    def _iterate_moves(self, nodes: Configuration) -> Iterator[Move]:
        """Yield the possible moves of the agent and, transitively, of robots that obstruct it."""
        conflicts = self._conflicts
        path_nodes = self._get_path_nodes(nodes[self._agent])
        movers = [self._agent, *(each for each in self._other_agents if nodes[each] in path_nodes)]
        for mover in movers:  # The loop appends to the list.
            for edge in conflicts.outgoing_edges[nodes[mover]]:
                if self._get_cost(move := Move(mover, edge)) < math.inf:
                    nearby_nodes = conflicts.get_nearby_nodes(conflicts.edges[edge])
                    blockers = [
                        other
                        for other in (self._agent, *self._other_agents)
                        if other != mover and nodes[other] in nearby_nodes
                    ]
                    movers += [other for other in blockers if other not in movers]
                    if not blockers:
                        yield move

    def _estimate_cost_to_go(self, nodes: Configuration) -> float:
        agent_node = nodes[self._agent]
        path_nodes = self._get_path_nodes(agent_node)
        return self._cost_to_go[agent_node] + sum(
            self._get_yield_cost(agent_node, other, nodes[other])
            for other in self._other_agents
            if nodes[other] in path_nodes
        )

    def _find_path_nodes(self, node: int) -> frozenset[int]:
        """Return the nodes that conflict with the shortest path from ``node`` to the goal."""
        path_nodes: set[int] = set()
        while self._cost_to_go[node]:
            span = self._conflicts.edges[self._next_edge[node]]
            path_nodes |= self._conflicts.get_nearby_nodes(span)
            node = span[1]
        return frozenset(path_nodes)

    def _estimate_yield_cost(self, agent_node: int, blocker: int, blocker_node: int) -> float:
        """Return the cost of moving ``blocker`` off the agent's path.

        If ``blocker`` is in a dead end, the agent has to back up to a junction and return.
        """
        path_nodes, outgoing = self._get_path_nodes(agent_node), self._conflicts.outgoing_edges
        exit_cost = 0.0
        for node, cost, _ in self._iterate_forward(blocker, blocker_node, stop_node=agent_node):
            if node not in path_nodes:
                return cost
            if node == agent_node:
                exit_cost = cost
        for node, cost, _ in self._iterate_forward(self._agent, agent_node):
            if len(outgoing[node]) > 2 and (node == agent_node or node not in path_nodes):
                min_cost = min(self._get_cost(Move(self._agent, edge)) for edge in outgoing[node])
                return exit_cost + 3 * (cost + min_cost) if min_cost < math.inf else exit_cost
        return exit_cost

    def _iterate_forward(
        self, agent: int, source: int, stop_node: int | None = None
    ) -> Iterator[tuple[int, float, int]]:
        """Yield the nodes by their cost from ``source``, without passing through ``stop_node``."""

        def iterate_successors(node: int) -> Iterator[tuple[int, float, int]]:
            if node != stop_node:
                for edge in self._conflicts.outgoing_edges[node]:
                    yield self._conflicts.edges[edge][1], self._get_cost(Move(agent, edge)), edge

        return iterate_by_distance(source, iterate_successors)

    def _iterate_backward(self, target: int) -> Iterator[tuple[int, float, int]]:
        """Yield the nodes by the agent's cost to ``target``, each with its first edge."""
        edges = self._conflicts.edges
        incoming_edges: list[list[int]] = [[] for _ in self._conflicts.outgoing_edges]
        for edge, (_, end) in enumerate(edges):
            incoming_edges[end].append(edge)

        def iterate_predecessors(node: int) -> Iterator[tuple[int, float, int]]:
            for edge in incoming_edges[node]:
                yield edges[edge][0], self._get_cost(Move(self._agent, edge)), edge

        return iterate_by_distance(target, iterate_predecessors)
