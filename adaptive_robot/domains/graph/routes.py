"""Compilable shortest routes, for heuristic policies.

The cost of an edge is its duration, plus a penalty if it ends at an obstructed node. The domain
says which nodes are obstructed. Costs are integers, because comparing floats compiles to branches.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from adaptive_robot.compilation import compilable, out_of_line
from adaptive_robot.core.state import BoolArray, IntArray
from adaptive_robot.domains.graph.rules import GraphRules, compute_typical_move_steps
from adaptive_robot.domains.graph.state import NO_EDGE, GraphState

STEP_COST = 100
CLEARING_COST = STEP_COST - 1
"""The penalty for an obstruction that the robot clears in one step.

It is just under a step to break a tie with a detour, which could lead back to the same node.
"""
INFINITE_STEPS = np.iinfo(np.int32).max
INFINITE_COST = STEP_COST * INFINITE_STEPS

_SEARCH_DTYPE = np.dtype(
    [
        ("cost", np.int64),  # From the source to this node.
        ("first_edge", np.int64),  # Of the cheapest known route to this node.
        ("priority", np.int64),  # Positive for a target, and highest for the first one listed.
        ("queue", np.int64),  # Not by node: the reached nodes, with the finalized ones first.
    ]
)


@compilable
class RouteTable(NamedTuple):
    """The durations of the shortest routes between all nodes, ignoring obstructions.

    Attributes:
        edge_steps: The duration of each edge, or ``INFINITE_STEPS`` if it is closed.
        steps_to: The duration of each route, indexed by ``[target, source]``.
        scratch: The search's memory, of shape ``[nodes]``. A search resets it before returning.
    """

    edge_steps: IntArray
    steps_to: NDArray[np.int32]
    scratch: NDArray[np.void]

    def estimate_cost(self, obstructed: BoolArray, source: int, target: int) -> int:
        """Return the cost from ``source`` to ``target``, counting no obstruction before the end."""
        steps = int(self.steps_to[target, source])
        return STEP_COST * steps + CLEARING_COST * int(obstructed[target])

    def look_up_first_edge(
        self, graph: GraphRules, obstructed: BoolArray, source: int, targets: IntArray, count: int
    ) -> int:
        """Return the first edge toward the nearest of ``targets[:count]``, or ``NO_EDGE``.

        It checks ``obstructed`` one edge ahead, at ``CLEARING_COST``, and uses the table beyond.
        """
        best, nearest, min_cost = (INFINITE_COST, NO_EDGE), source, INFINITE_COST
        for index in range(count):
            cost = self.estimate_cost(obstructed, source, targets[index])
            if cost < min_cost:
                nearest, min_cost = targets[index], cost
        if min_cost < INFINITE_COST:
            best = self.improve_route(graph, obstructed, source, nearest, best)
        if best[0] > min_cost:  # The route is obstructed, so another target may be cheaper.
            for index in range(count):
                best = self.improve_route(graph, obstructed, source, targets[index], best)
        return best[1]

    def improve_route(
        self,
        graph: GraphRules,
        obstructed: BoolArray,
        source: int,
        target: int,
        best: tuple[int, int],
    ) -> tuple[int, int]:
        """Return ``(cost, first_edge)`` of the route to ``target`` if it is cheaper than ``best``.

        Otherwise return ``best``.
        """
        if self.estimate_cost(obstructed, source, target) >= best[0]:
            return best
        min_cost, first_edge = best
        for edge in range(graph.first_edge[source], graph.first_edge[source + 1]):
            end = graph.edge_end[edge]
            must_clear = int(obstructed[end] & (end != target))
            cost = STEP_COST * self.edge_steps[edge] + CLEARING_COST * must_clear
            cost += self.estimate_cost(obstructed, end, target)
            if cost < min_cost:
                min_cost, first_edge = cost, edge
        return min_cost, first_edge

    @out_of_line
    def search_first_edge(
        self,
        graph: GraphRules,
        state: GraphState,
        obstructed: BoolArray,
        penalty: int,
        source: int,
        targets: IntArray,
        count: int,
    ) -> int:
        """Return the first edge toward the nearest target by Dijkstra's algorithm, or ``NO_EDGE``.

        Args:
            graph: The edges.
            state: Its blocked edges are not used.
            obstructed: Whether each node is obstructed.
            penalty: The cost of entering an obstructed node.
            source: The start node, which does not count as a target.
            targets: The target nodes. A tie goes to the one that is listed first.
            count: The number of valid entries in ``targets``.
        """
        scratch = self.scratch
        for index in range(count):
            target = scratch[targets[index]]
            target["priority"] = max(target["priority"], count - index)
        scratch[source]["cost"], scratch[0]["queue"] = 0, source
        finalized_count, reached_count = 0, 1
        best_edge, min_cost, best_priority = NO_EDGE, INFINITE_COST, 0
        while finalized_count < reached_count:
            node = self.pop_nearest(finalized_count, reached_count)
            finalized_count += 1
            current = scratch[node]
            if current["cost"] > min_cost:
                break
            if current["priority"] > best_priority and node != source:
                best_edge, min_cost = current["first_edge"], current["cost"]
                best_priority = current["priority"]
            for edge in range(graph.first_edge[node], graph.first_edge[node + 1]):
                end = graph.edge_end[edge]
                cost = current["cost"] + STEP_COST * self.edge_steps[edge]
                cost += penalty * int(obstructed[end])
                if cost < scratch[end]["cost"] and not state.blocked[edge]:
                    if scratch[end]["cost"] == INFINITE_COST:
                        scratch[reached_count]["queue"] = end
                        reached_count += 1
                    scratch[end]["cost"] = cost
                    scratch[end]["first_edge"] = edge if node == source else current["first_edge"]
        for index in range(reached_count):
            scratch[scratch[index]["queue"]]["cost"] = INFINITE_COST
        for index in range(count):
            scratch[targets[index]]["priority"] = 0
        return best_edge

    def pop_nearest(self, start: int, stop: int) -> int:
        """Swap the cheapest node of the queue's ``[start:stop]`` to ``start``, and return it."""
        scratch, nearest = self.scratch, start
        for index in range(start, stop):
            cost = scratch[scratch[index]["queue"]]["cost"]
            if cost < scratch[scratch[nearest]["queue"]]["cost"]:
                nearest = index
        node = int(scratch[nearest]["queue"])
        scratch[nearest]["queue"], scratch[start]["queue"] = scratch[start]["queue"], node
        return node

    def find_shortest_exit(self, graph: GraphRules, state: GraphState, node: int) -> int:
        """Return the shortest edge from ``node`` that is not closed or blocked, or ``NO_EDGE``."""
        best_edge, min_steps = NO_EDGE, INFINITE_STEPS
        for edge in range(graph.first_edge[node], graph.first_edge[node + 1]):
            if self.edge_steps[edge] < min_steps and not state.blocked[edge]:
                best_edge, min_steps = edge, self.edge_steps[edge]
        return best_edge


def create_route_table(graph: GraphRules, closed: BoolArray) -> RouteTable:
    """Return the shortest routes on ``graph`` that avoid ``closed``, of shape ``[edges]``."""
    # SciPy is slow to import, and only the planner's process needs it.
    from scipy.sparse import csgraph, csr_matrix

    node_count = len(graph.first_edge) - 1
    steps = np.where(closed, np.inf, compute_typical_move_steps(graph))
    adjacency = csr_matrix((steps, graph.edge_end, graph.first_edge), (node_count, node_count))
    steps_to = csgraph.dijkstra(adjacency.T).clip(max=INFINITE_STEPS).astype(np.int32)
    steps_to.flags.writeable = False  # Threads share read-only arrays instead of copying them.
    scratch = np.zeros(node_count, _SEARCH_DTYPE)
    scratch["cost"] = INFINITE_COST
    return RouteTable(steps.clip(max=INFINITE_STEPS).astype(np.int64), steps_to, scratch)
