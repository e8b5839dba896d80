"""The ``Navigation`` of a finite domain, whose nodes are its labelled states."""

from __future__ import annotations

import functools

import numpy as np

from adaptive_robot.core.finite_domain import FiniteDomain
from adaptive_robot.core.navigation import DelayModel, Navigation, RouteMap, create_unit_route_map
from adaptive_robot.core.rules import NO_ACTION
from adaptive_robot.core.state import BoolArray, Rates, State

_SLIP_STEPS = 2  # A slip loses its own step, and another one to return.


class TableNavigation(Navigation):
    """Each transition with a positive probability at ``rates`` is an edge of one step."""

    def __init__(self, domain: FiniteDomain, rates: Rates) -> None:
        self._domain = domain
        self._rates = rates
        self._get_flags = functools.cache(self._evaluate_predicate)

    @functools.cached_property
    def route_map(self) -> RouteMap:
        """The support of the transition table, for each label."""
        domain, table = self._domain, self._domain.get_transition_table(self._rates)
        assert table
        outcomes, states = np.nonzero(table.probabilities.any(axis=0))
        sources = np.arange(domain.label_count)[:, None] * domain.state_count + states
        targets = np.tile(table.successors[outcomes, states].astype(np.int64), domain.label_count)
        node_count = domain.label_count * domain.state_count
        return create_unit_route_map(node_count, sources.ravel(), targets)

    def get_position(self, state: State, agent: int) -> tuple[int, int]:
        """Return the flat index of ``state``, and a heading of 0."""
        return int(state.flat_index[0]), 0

    def find_nodes(self, predicate: int, argument: int) -> BoolArray:
        """Return the labelled states in which the predicate holds."""
        return self._get_flags(predicate, argument)

    def get_delay_model(self, state: State, rates: Rates) -> DelayModel:
        """Return a model in which each of ``rates`` is the probability of a slip."""
        return DelayModel(min(sum(rates), 1.0), _SLIP_STEPS)

    def _evaluate_predicate(self, predicate: int, argument: int) -> BoolArray:
        holds, state = self._domain.rules.holds, self._domain.create_state(0)
        flags = np.empty(self._domain.label_count * self._domain.state_count, np.bool_)
        for flat_index in range(len(flags)):
            state.flat_index[0] = flat_index
            flags[flat_index] = holds(state, 0, NO_ACTION, predicate, argument)
        return flags
