"""The queue of moves that the robots of a team have announced, as one robot knows it.

Plans are ordered by creation, and each starts from the configuration that the earlier ones end in.
They could therefore be executed one move at a time, which rules out a circular wait. A move may
start out of order unless it conflicts with an earlier one.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from adaptive_robot.core.state import Document
from adaptive_robot.domains.graph.conflicts import ConflictDetector
from adaptive_robot.domains.graph.multi_agent_search import (
    Configuration,
    Move,
    MoveCost,
    MultiAgentSearch,
    SearchResult,
)
from adaptive_robot.domains.graph.state import GraphState
from adaptive_robot.maps.graph import RouteGraph

# The relative extra cost of a move against the direction of a queued one, which it may wait for.
_ONCOMING_PENALTY = 0.5


class MovePlan(NamedTuple):
    """The remaining moves that bring one robot to its target.

    Attributes:
        creation_step: The step in which it was made, which determines its position in the queue.
        moves: In order. They may include moves that make other robots yield.
    """

    creation_step: int
    moves: Sequence[Move]


def serialize_move_plan(plan: MovePlan, graph: RouteGraph) -> Document:
    """Return the keys that represent ``plan`` in an intent, with nodes by label."""
    labels = graph.labels
    moves = [[agent, *(labels[node] for node in graph.edges[edge])] for agent, edge in plan.moves]
    return {"since": plan.creation_step, "moves": moves}


def parse_move_plan(intent: Document, graph: RouteGraph) -> MovePlan | None:
    """Return the plan in the document ``intent``, or ``None`` if it has none."""
    if "moves" not in intent:
        return None
    moves = [
        Move(agent, graph.edge_indices[graph.get_node_index(start), graph.get_node_index(end)])
        for agent, start, end in intent["moves"]
    ]
    return MovePlan(intent["since"], moves)


class MoveQueue:
    """The announced plans that are still feasible. The owners of the others have to replan.

    Args:
        conflicts: The graph and its conflicts.
        state: The current state. Its blocked edges and absent robots make moves impossible.
        get_cost: The domain's cost of each move.
        announced_plans: The latest plan of each robot that has one.

    Attributes:
        plans: By owner, in queue order.
    """

    def __init__(
        self,
        conflicts: ConflictDetector,
        state: GraphState,
        get_cost: MoveCost,
        announced_plans: Mapping[int, MovePlan],
    ) -> None:
        self.plans: dict[int, MovePlan] = {}
        self._conflicts = conflicts
        self._state = state
        self._get_cost = get_cost
        agents = range(len(state.robots))
        self._spans = [conflicts.get_occupied_span(state, agent) for agent in agents]
        self._present_agents = [agent for agent in agents if not state.robots[agent]["absence"]]
        self._absent_spans = [
            self._spans[agent] for agent in agents if agent not in self._present_agents
        ]
        self._final_nodes: Configuration = tuple(
            start if robot["is_returning"] else end
            for (start, end), robot in zip(self._spans, state.robots, strict=True)
        )
        self._add_announced_plans(announced_plans)

    def append_plan(self, owner: int, plan: MovePlan) -> None:
        """Append the ``plan`` of the robot ``owner``, if it is feasible after the queued plans."""
        nodes = list(self._final_nodes)
        for move in plan.moves:
            start, end = span = self._conflicts.edges[move.edge]
            nearby_nodes = self._conflicts.get_nearby_nodes(span)
            other_agents = (other for other in self._present_agents if other != move.agent)
            if nodes[move.agent] != start or any(nodes[o] in nearby_nodes for o in other_agents):
                return
            if self._is_impassable(move) or self._get_cost(move) == math.inf:
                return
            nodes[move.agent] = end
        if plan.moves:
            self.plans[owner], self._final_nodes = plan, tuple(nodes)

    def find_moves(self, agent: int, goal: int, get_cost: MoveCost | None = None) -> SearchResult:
        """Search for moves that bring ``agent`` to the node ``goal`` after the queued plans.

        ``get_cost``, if given, replaces the domain's cost for this search.
        """
        edges, get_base_cost = self._conflicts.edges, get_cost or self._get_cost
        oncoming_spans = {edges[move.edge][::-1] for move in self._iterate_moves()}

        def compute_cost(move: Move) -> float:
            if self._is_impassable(move):
                return math.inf
            is_oncoming = edges[move.edge] in oncoming_spans
            return get_base_cost(move) * (1 + _ONCOMING_PENALTY * is_oncoming)

        search = MultiAgentSearch(self._conflicts, compute_cost, self._present_agents, agent, goal)
        return search.find_moves(self._final_nodes)

    def has_move(self, agent: int) -> bool:
        """Return whether any plan contains a move of ``agent``."""
        return any(move.agent == agent for move in self._iterate_moves())

    def get_ready_move(self, agent: int) -> Move | None:
        """Return the next move of ``agent`` if it may start now, or else ``None``."""
        reserved_spans = [span for other, span in enumerate(self._spans) if other != agent]
        for move in self._iterate_moves():
            span = self._conflicts.edges[move.edge]
            if move.agent == agent:
                must_wait = any(self._conflicts.has_conflict(span, s) for s in reserved_spans)
                return None if must_wait else move
            reserved_spans.append(span)
        return None

    def _add_announced_plans(self, plans: Mapping[int, MovePlan]) -> None:
        """Queue ``plans``. Each robot may have started its first move since the announcement."""
        destinations, checked_agents = self._final_nodes, set[int]()
        for owner in sorted(plans, key=lambda owner: (plans[owner].creation_step, owner)):
            remaining_moves = []
            for move in plans[owner].moves:
                end = self._conflicts.edges[move.edge][1]
                has_started = move.agent not in checked_agents and end == destinations[move.agent]
                if not has_started:
                    remaining_moves.append(move)
                checked_agents.add(move.agent)
            if owner in self._present_agents:
                self.append_plan(owner, MovePlan(plans[owner].creation_step, remaining_moves))

    def _iterate_moves(self) -> Iterator[Move]:
        return (move for plan in self.plans.values() for move in plan.moves)

    def _is_impassable(self, move: Move) -> bool:
        if self._state.blocked[move.edge] or move.agent not in self._present_agents:
            return True
        span = self._conflicts.edges[move.edge]
        return any(self._conflicts.has_conflict(span, other) for other in self._absent_spans)
