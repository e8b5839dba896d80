"""Finds goals that no behaviour can satisfy, or violate, on a given map.

It explores the product of a goal's automata and an over-approximation of the domain: no edge is
blocked, turns take no time, and a predicate that is not about position may change at any step. A
finding is therefore certain, but the absence of one proves nothing.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from adaptive_robot.core.domain import Domain
from adaptive_robot.core.rules import NO_ACTION
from adaptive_robot.core.state import BoolArray, IntArray, State
from adaptive_robot.core.vocabulary import Literal
from adaptive_robot.goals.automaton import INITIAL_STATE
from adaptive_robot.goals.formula import Formula, iter_literals
from adaptive_robot.goals.goal import Clause, Goal
from adaptive_robot.goals.node_labels import find_possible_letters, is_positional

_MAX_FREE_ATOMS = 8
_MAX_JOINT_CONDITIONS = 8
_MAX_JOINT_STATES = 20_000
_MAX_TRANSITIONS = 2_000_000  # The exploration then gives up, after about 0.2 s.


class PossibleValues(NamedTuple):
    """The truth values that a path formula can have.

    Attributes:
        at_any_step: Those of an episode of any length.
        at_last_step: Those of an episode that lasts all the mission's steps.
    """

    at_any_step: frozenset[bool]
    at_last_step: frozenset[bool]


_UNKNOWN = PossibleValues(frozenset([False, True]), frozenset([False, True]))


class MapAbstraction:
    """A graph of locations: the nodes of a domain's route map, and one for each step on an edge.

    Args:
        domain: The domain.
        start: The initial state.
        step_count: The length of the mission.
        assumes_failure: Whether to assume that each goal can fail, which is the slow part to show.
    """

    def __init__(
        self, domain: Domain, start: State, step_count: int, *, assumes_failure: bool
    ) -> None:
        self._assumes_failure = assumes_failure
        self._domain = domain
        self._start = start
        self._step_count = step_count
        self._transitions_left = 0
        self._node_count = domain.navigation.route_map.node_count if domain.navigation else 0

    def find_possible_values(self, goal: Goal, *, is_initial: bool) -> PossibleValues:
        """Return the values that ``goal`` can have. It starts at step 0 if it ``is_initial``."""
        clauses = goal.clauses
        is_small = (
            sum(len(clause.conditions) for clause in clauses) <= _MAX_JOINT_CONDITIONS
            and math.prod(len(each.automaton.transitions) for each in clauses) <= _MAX_JOINT_STATES
        )
        groups = [clauses] if is_small else [(clause,) for clause in clauses]
        self._transitions_left = _MAX_TRANSITIONS
        values = [
            self._explore_product(group, goal.spec.expected_value, is_initial=is_initial)
            for group in groups
        ]
        return PossibleValues(*map(_conjoin_values, zip(*values, strict=True)))

    def _explore_product(
        self, clauses: Sequence[Clause], expected: bool, *, is_initial: bool
    ) -> PossibleValues:
        """Propagate the set of reachable pairs of a location and a joint automaton state."""
        if self._transitions_left < 0:
            return _UNKNOWN
        transitions, is_accepting = _build_product(clauses)
        conditions = [condition for clause in clauses for condition in clause.conditions]
        labels, first_edges, targets = self._graph
        is_possible = self._find_letters(conditions, is_start=False)
        if is_initial:
            locations, letters = (
                self._start_locations,
                self._find_letters(conditions, is_start=True),
            )
        else:
            locations, letters = np.arange(len(labels)), is_possible
        states = np.full(len(locations), INITIAL_STATE)
        any_values = {not expected} if self._assumes_failure else set()
        previous_keys, can_stay_expected = None, False
        for _ in range(self._step_count + 1):
            rows, columns = np.nonzero(letters[labels[locations]])
            keys = np.unique(
                locations[rows] * len(transitions) + transitions[states[rows], columns]
            )
            locations, states = np.divmod(keys, len(transitions))
            last_values = frozenset(np.unique(is_accepting[states]).tolist())
            any_values |= last_values
            if previous_keys is not None and np.array_equal(keys, previous_keys):
                break
            self._transitions_left -= len(rows) + 500
            is_stationary = is_possible[labels[locations]] & (
                transitions[states] == states[:, None]
            )
            can_stay_expected |= bool(is_stationary[is_accepting[states] == expected].any())
            if self._transitions_left < 0 or (can_stay_expected and len(any_values) == 2):
                return _UNKNOWN
            degrees = first_edges[locations + 1] - first_edges[locations]
            offsets = np.arange(degrees.sum()) - (degrees.cumsum() - degrees).repeat(degrees)
            locations = targets[first_edges[locations].repeat(degrees) + offsets]
            states, letters, previous_keys = states.repeat(degrees), is_possible, keys
        return PossibleValues(
            frozenset(any_values), last_values if is_initial else frozenset(any_values)
        )

    @functools.cached_property
    def _graph(self) -> tuple[IntArray, IntArray, IntArray]:
        """Each location's node, or ``node_count`` on an edge, and the edges in CSR form."""
        pairs, location_count = list[tuple[int, int]](), max(self._node_count, 1)
        if navigation := self._domain.navigation:
            route_map = navigation.route_map
            min_steps = np.ceil(route_map.drive_steps).astype(np.int64).tolist()
            for source, target, steps in zip(
                route_map.sources.tolist(), route_map.targets.tolist(), min_steps, strict=True
            ):
                # A turn or a return can add steps on the edge, even if the drive needs none.
                is_on_edge = steps > 1 or route_map.turn_steps[-1] > 0
                inner = range(location_count, location_count + max(steps - 1, is_on_edge))
                location_count += len(inner)
                pairs += itertools.pairwise([source, *inner, target])
                pairs += [(inner[0], source)] if inner else []
                pairs += [(source, target)] if inner and steps <= 1 else []
        pairs += [(location, location) for location in range(location_count)]
        sources, targets = np.array(sorted(pairs)).T
        first_edges = np.searchsorted(sources, np.arange(location_count + 1))
        return np.minimum(np.arange(location_count), self._node_count), first_edges, targets

    @property
    def _start_locations(self) -> IntArray:
        navigation = self._domain.navigation
        agents = range(self._domain.agents)
        return np.array(
            [navigation.get_position(self._start, each)[0] if navigation else 0 for each in agents]
        )

    def _find_letters(self, conditions: Sequence[Formula], *, is_start: bool) -> BoolArray:
        """Return ``[nodes + 1, letters]``: the possible letters, at step 0 or at any step."""
        navigation = self._domain.navigation
        atoms = {
            literal._replace(value=True)
            for condition in conditions
            for literal in iter_literals(condition)
            if not is_positional(literal, navigation)
        }
        choices = {atom: self._list_atom_values(atom, is_start=is_start) for atom in atoms}
        # Beyond this many, an atom is not tracked across its occurrences.
        free_atoms = [atom for atom in sorted(atoms) if len(choices[atom]) > 1][:_MAX_FREE_ATOMS]
        letters = np.arange(1 << len(conditions))
        is_possible = np.zeros((self._node_count + 1, len(letters)), np.bool_)
        for assignment in itertools.product((False, True), repeat=len(free_atoms)):
            values = choices | {
                atom: {value} for atom, value in zip(free_atoms, assignment, strict=True)
            }
            is_possible |= find_possible_letters(
                conditions, navigation, functools.partial(_get_values, values)
            )
        return is_possible

    def _list_atom_values(self, atom: Literal, *, is_start: bool) -> set[bool]:
        domain, start = self._domain, self._start
        if is_start and atom.predicate not in domain.vocabulary.action_predicates:
            agents = range(domain.agents)
            return {bool(domain.rules.holds(start, each, NO_ACTION, *atom[:2])) for each in agents}
        return {
            value
            for value in (False, True)
            if not domain.is_out_of_reach(start, atom._replace(value=value))
        }


def _get_values(values: dict[Literal, set[bool]], literal: Literal) -> set[bool]:
    return {value == literal.value for value in values[literal._replace(value=True)]}


def _build_product(clauses: Sequence[Clause]) -> tuple[IntArray, BoolArray]:
    """Return the transitions and acceptance of all ``clauses`` in parallel, on all their bits."""
    transitions, is_accepting = np.zeros((1, 1), np.int64), np.ones(1, np.bool_)
    for clause in clauses:
        table = clause.automaton.transitions
        combined = table[:, None, :, None] * len(transitions) + transitions[None, :, None, :]
        transitions = combined.reshape(len(table) * len(transitions), -1)
        is_accepting = np.outer(clause.automaton.is_accepting, is_accepting).ravel()
    return transitions, is_accepting


def _conjoin_values(operands: Sequence[frozenset[bool]]) -> frozenset[bool]:
    """Return the values that a conjunction can have, if its ``operands`` are independent."""

    def iter_values() -> Iterator[bool]:
        if all(True in values for values in operands):
            yield True
        if any(False in values for values in operands):
            yield False

    return frozenset(iter_values())
