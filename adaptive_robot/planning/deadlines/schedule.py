"""Searches the product of the route map and the deadline automata for a schedule that keeps them.

A schedule is a sequence of drives, each to the nearest node of a class. The search is depth-first,
and tries the earliest deadline first. A schedule is complete when no deadline is pending, or when
it returns to a position with no less slack, because it can then be repeated for ever.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from adaptive_robot.core.navigation import DelayModel
from adaptive_robot.planning.deadlines.clauses import NO_DEADLINE, VIOLATED_SLACK, DeadlineClause
from adaptive_robot.planning.deadlines.routes import ClassRoutes, Move

# A robot keeps a margin for this risk, unless it is on a direct round trip that has no such margin.
_USUAL_RISK = 1e-6
_MAX_STEPS_LOST_ON_DIRECT_TRIP = 3
_DRIVES_PER_CLAUSE = 2  # A longer schedule counts as complete.
_BACKTRACKING_FACTOR = 8


@dataclass(slots=True)
class Schedule:
    """The end of a partial schedule. All lists have an entry for each clause.

    Attributes:
        states: The automaton states after reading the current step.
        attempt_counts: The actions that can fail since the pending deadline was set.
        first_met_times: When the first deadline was met, or infinity.
        node: The robot's node.
        heading: Its heading in degrees.
        time: The steps since the decision.
        start_time: The value of ``time`` after the action that is being evaluated.
        risk: The highest risk of missing a deadline, relative to the clause's ``max_risk``. It is
            infinite if one was missed.
        is_risky: Whether any deadline was met with too small a margin, or not at all.
        destination: The node at which the first deadline was met, if one was.
    """

    states: list[int]
    attempt_counts: list[int]
    first_met_times: list[float]
    node: int = 0
    heading: int = 0
    time: int = 0
    start_time: float = math.inf
    risk: float = 0.0
    is_risky: bool = False
    destination: int | None = None

    def copy(self) -> Schedule:
        """Return a copy with lists of its own."""
        lists = "states", "attempt_counts", "first_met_times"
        return replace(self, **{name: getattr(self, name).copy() for name in lists})


class Scheduler:
    """Extends schedules for a set of clauses.

    Args:
        clauses: The clauses to keep.
        node_classes: The class of each node, and last that of a robot between two nodes.
        delay_model: How random outcomes delay the robot.
        horizon: The steps until the mission ends. A later deadline cannot be missed.
    """

    def __init__(
        self,
        clauses: Sequence[DeadlineClause],
        node_classes: Sequence[int],
        delay_model: DelayModel,
        horizon: float,
    ) -> None:
        self._clauses = clauses
        self._node_classes = node_classes
        self._delay_model = delay_model
        self._horizon = horizon
        self._max_depth = _DRIVES_PER_CLAUSE * (len(clauses) + 1)
        self._drives_left = 0
        self._best: Schedule | None = None

    def record_successors(self, schedule: Schedule, successors: Sequence[int]) -> None:
        """Move the automata of ``schedule`` to ``successors``, and rate the met deadlines."""
        for index, clause in enumerate(self._clauses):
            slack = clause.slacks[schedule.states[index]]
            next_slack = clause.slacks[successors[index]]
            if next_slack == VIOLATED_SLACK and schedule.time <= self._horizon:
                schedule.risk, schedule.is_risky = math.inf, True
            elif next_slack >= slack != NO_DEADLINE:
                self._record_risk(schedule, index, int(slack))
                schedule.attempt_counts[index] = 0
                schedule.first_met_times[index] = min(
                    schedule.first_met_times[index], schedule.time
                )
        schedule.states = list(successors)

    def record_attempt(self, schedule: Schedule, *, is_move: bool = True) -> None:
        """Count an action that can fail. At a node, only a clause that needs an action has one."""
        for index, clause in enumerate(self._clauses):
            is_pending = clause.slacks[schedule.states[index]] != NO_DEADLINE
            schedule.attempt_counts[index] += is_pending and (is_move or clause.needs_action)

    def add_stay(self, schedule: Schedule) -> Schedule:
        """Extend ``schedule`` in place by a step at its node, and return it."""
        self.record_attempt(schedule, is_move=False)
        self._advance_step(schedule, self._node_classes[schedule.node], is_moving=False)
        return schedule

    def add_move(self, schedule: Schedule, move: Move) -> Schedule:
        """Extend ``schedule`` in place by ``move``, and return it."""
        classes = self._node_classes
        for _ in range(move.delay):
            self.record_attempt(schedule)
            self._advance_step(schedule, classes[schedule.node], is_moving=True)
        self.record_attempt(schedule)
        for _ in range(move.steps - 1):
            self._advance_step(schedule, classes[-1], is_moving=True)
        self._advance_step(schedule, classes[move.node], is_moving=True)
        schedule.node, schedule.heading = move.node, move.heading
        return schedule

    def has_open_obligation(self, schedule: Schedule) -> bool:
        """Return whether a deadline that had a trigger is pending after ``schedule``."""
        return any(
            each.is_open[state] for each, state in zip(self._clauses, schedule.states, strict=True)
        )

    def list_pending(self, schedule: Schedule) -> list[tuple[float, int]]:
        """Return the slack and index of each clause that is due in the horizon, earliest first."""
        slacks = enumerate(self.get_slacks(schedule))
        return sorted(
            (slack, index) for index, slack in slacks if schedule.time + slack < self._horizon
        )

    def complete_schedule(self, schedule: Schedule, routes: ClassRoutes) -> Schedule | None:
        """Return the first safe completion of ``schedule``, or else the least risky one found."""
        schedule.start_time = schedule.time
        self._best, self._drives_left = None, _BACKTRACKING_FACTOR * self._max_depth
        self._search_completions(schedule, routes, [])
        return self._best

    def _search_completions(
        self, schedule: Schedule, routes: ClassRoutes, ancestors: list[Schedule]
    ) -> None:
        if not self._can_improve(schedule):
            return
        pending = self.list_pending(schedule)
        if (
            not pending
            or len(ancestors) == self._max_depth
            or self._can_repeat(schedule, ancestors)
        ):
            self._best = schedule
            return
        for node_class in self._list_destinations(schedule, pending, routes):
            if not (self._drives_left and self._can_improve(schedule)):
                return
            self._drives_left -= 1
            self._search_completions(
                self._drive_to_class(schedule, node_class, routes), routes, [*ancestors, schedule]
            )

    def _can_improve(self, schedule: Schedule) -> bool:
        if self._best is None:
            return schedule.risk < math.inf
        return self._best.is_risky and (not schedule.is_risky or schedule.risk < self._best.risk)

    def _can_repeat(self, schedule: Schedule, ancestors: Sequence[Schedule]) -> bool:
        slacks = self.get_slacks(schedule)
        return any(
            (ancestor.node, ancestor.heading) == (schedule.node, schedule.heading)
            and all(
                now >= then for now, then in zip(slacks, self.get_slacks(ancestor), strict=True)
            )
            for ancestor in ancestors
        )

    def _list_destinations(
        self, schedule: Schedule, pending: Sequence[tuple[float, int]], routes: ClassRoutes
    ) -> list[int]:
        """Return the reachable classes that advance a ``pending`` clause, most urgent first."""
        ranks: dict[int, tuple[bool, float, float]] = {}
        for slack, index in pending:
            clause, state = self._clauses[index], schedule.states[index]
            successor_in_transit = clause.successors[self._node_classes[-1]][state]
            for node_class, successors in enumerate(clause.successors):
                is_met = clause.slacks[successors[state]] >= slack
                if is_met or successors[state] != successor_in_transit:
                    rank = not is_met, slack, routes.get_distance(schedule.node, node_class)
                    ranks[node_class] = min(rank, ranks.get(node_class, rank))
        return sorted((each for each in ranks if ranks[each][-1] < math.inf), key=ranks.__getitem__)

    def _drive_to_class(self, start: Schedule, node_class: int, routes: ClassRoutes) -> Schedule:
        """Return ``start`` after the drive to ``node_class``, or after one step if it is there."""
        schedule = start.copy()
        if self._node_classes[start.node] == node_class:
            self.add_stay(schedule)
        for move in routes.iter_moves_to(start.node, start.heading, node_class):
            if self.add_move(schedule, move).risk == math.inf:
                break
        if schedule.destination is None:
            schedule.destination = schedule.node
        return schedule

    def _advance_step(self, schedule: Schedule, node_class: int, *, is_moving: bool) -> None:
        schedule.time += 1
        successors = []
        for clause, state in zip(self._clauses, schedule.states, strict=True):
            successor = clause.successors[node_class][state]
            # A deadline that needs an action at a node takes a step after the arrival.
            if (
                is_moving
                and clause.needs_action
                and clause.slacks[successor] >= clause.slacks[state]
            ):
                successor = clause.successors[self._node_classes[-1]][state]
            successors.append(successor)
        self.record_successors(schedule, successors)

    def get_slacks(self, schedule: Schedule) -> list[float]:
        """Return the steps by which each clause's deadline can be put off after ``schedule``."""
        return [
            each.slacks[state] for each, state in zip(self._clauses, schedule.states, strict=True)
        ]

    def _record_risk(self, schedule: Schedule, index: int, slack: int) -> None:
        """Add the risk of meeting the deadline of clause ``index`` with ``slack`` steps left."""
        if schedule.time + slack > self._horizon:
            return
        clause, (probability, steps_per_failure) = self._clauses[index], self._delay_model
        risk = _compute_tail(
            schedule.attempt_counts[index], slack // steps_per_failure, probability
        )
        return_steps = max(schedule.time - schedule.start_time, 0)
        is_direct = clause.bound - slack - 2 * return_steps < _MAX_STEPS_LOST_ON_DIRECT_TRIP
        schedule.risk = max(schedule.risk, risk / clause.max_risk)
        schedule.is_risky |= risk > clause.max_risk or (risk > _USUAL_RISK and not is_direct)


@functools.lru_cache(maxsize=4096)
def _compute_tail(success_count: int, max_failures: int, failure_probability: float) -> float:
    """Return the probability of more than ``max_failures`` before ``success_count`` successes."""
    if not (success_count and failure_probability):
        return 0.0
    from scipy.special import betainc  # SciPy is slow to import.

    return float(betainc(max_failures + 1, success_count, failure_probability))
