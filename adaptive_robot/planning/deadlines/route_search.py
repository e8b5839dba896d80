"""Searches the product of the route map and the deadline automata for a safe route to a task.

Such a route may renew deadlines on the way, or go round the nodes that would trigger one.
"""

from __future__ import annotations

import heapq
import itertools
import operator
from collections import defaultdict
from collections.abc import Collection

from adaptive_robot.planning.deadlines.routes import ClassRoutes
from adaptive_robot.planning.deadlines.schedule import Schedule, Scheduler

_MAX_EXPANSIONS = 3000
_MAX_COMPLETIONS = 30


def find_safe_route(
    scheduler: Scheduler,
    start: Schedule,
    routes: ClassRoutes,
    destinations: Collection[int] | None,
    *,
    must_act: bool,
) -> list[int]:
    """Return the nodes after ``start`` on a quickest safe route, or ``[]`` if none is found.

    It is Dijkstra's algorithm, which skips a position that was reached before with no less slack.

    Args:
        scheduler: The clauses to keep.
        start: The robot's position and automaton states.
        routes: The open edges.
        destinations: The nodes at which the route may end. With ``None``, it ends as soon as no
            obligation is open.
        must_act: Whether the robot needs a step for an action there.
    """
    counter = itertools.count()
    queue = [(start.time, next(counter), start, list[int]())]
    slacks_by_position = defaultdict[tuple[int, int], list[list[float]]](list)
    expansion_count, completion_count = 0, 0
    while queue and expansion_count < _MAX_EXPANSIONS and completion_count < _MAX_COMPLETIONS:
        _, _, schedule, nodes = heapq.heappop(queue)
        slacks, earlier = (
            scheduler.get_slacks(schedule),
            slacks_by_position[schedule.node, schedule.heading],
        )
        if any(all(map(operator.ge, each, slacks)) for each in earlier):
            continue
        earlier.append(slacks)
        expansion_count += 1
        if destinations is None:
            has_arrived = not scheduler.has_open_obligation(schedule)
        else:
            has_arrived = schedule.node in destinations
        if nodes and has_arrived:
            completion_count += 1
            final = scheduler.add_stay(schedule.copy()) if must_act else schedule.copy()
            completed = scheduler.complete_schedule(final, routes)
            if completed and not completed.is_risky:
                return nodes
        for move in routes.iter_moves_from(schedule.node, schedule.heading):
            successor = scheduler.add_move(schedule.copy(), move)
            if not successor.is_risky:
                heapq.heappush(
                    queue, (successor.time, next(counter), successor, [*nodes, move.node])
                )
    return []
