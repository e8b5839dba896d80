"""Derives the ``Navigation`` of a custom domain from its ``PlaceMotion`` and its rules."""

from __future__ import annotations

import functools
from collections.abc import Iterator

import numpy as np

from adaptive_robot.core.domain import Domain, list_legal_actions, step_single_agent
from adaptive_robot.core.navigation import DelayModel, Navigation, RouteMap, create_unit_route_map
from adaptive_robot.core.rng import derive
from adaptive_robot.core.rules import NO_ACTION
from adaptive_robot.core.state import BoolArray, FloatArray, Rates, State, copy_state
from adaptive_robot.core.vocabulary import Literal
from adaptive_robot.domains.custom.motion import PlaceMotion

_FAILURE_SAMPLE_COUNT = 2000


class PlaceNavigation(Navigation):
    """Probes the rules in copies of a state in which the robot is put at each place in turn.

    Only ``at`` is about position, and only if it holds at exactly the place that it names.
    """

    def __init__(self, domain: Domain, motion: PlaceMotion) -> None:
        self._domain = domain
        self._motion = motion
        self._get_failure_probability = functools.lru_cache(4)(self._sample_failure_probability)
        self._get_flags = functools.cache(self._evaluate_predicate)

    @functools.cached_property
    def route_map(self) -> RouteMap:
        """The links of the motion, in both directions."""
        sources, targets = np.array(self._motion.edges, np.int64).reshape(-1, 2).T
        return create_unit_route_map(len(self._motion.places), sources, targets)

    def get_position(self, state: State, agent: int) -> tuple[int, int]:
        """Return the index of the place of ``agent``, and a heading of 0."""
        return int(self._motion.get_place_indices(state)[agent]), 0

    def find_nodes(self, predicate: int, argument: int) -> BoolArray | None:
        """Return the flag of the place ``argument`` for ``at``, if it holds only there."""
        # A predicate such as "at this place and it is dirty" would depend on more than position.
        if not self._is_at_predicate(predicate):
            return None
        flags = self._get_flags(predicate, argument)
        return flags if len(flags) > 1 and np.flatnonzero(flags).tolist() == [argument] else None

    def get_delay_model(self, state: State, rates: Rates) -> DelayModel:
        """Return a model with the sampled probability that a move fails."""
        return DelayModel(self._get_failure_probability(rates))

    def get_edge_delays(
        self, state: State, agent: int, rates: Rates, subgoals: frozenset[Literal]
    ) -> FloatArray:
        """Return 0 for each link that has a legal move in ``state``, and else infinity."""
        open_edges = {
            (source, self._motion.get_destination(action))
            for source, placed in enumerate(self._iter_placements(state, agent))
            for action in list_legal_actions(self._domain, placed, agent)
        }
        return np.array([0.0 if edge in open_edges else np.inf for edge in self._motion.edges])

    def _iter_placements(self, state: State, agent: int) -> Iterator[State]:
        """Yield one reused copy of ``state``, with ``agent`` at each place in turn."""
        placed = copy_state(state)
        for index in range(len(self._motion.places)):
            self._motion.get_place_indices(placed)[agent] = index
            yield placed

    def _evaluate_predicate(self, predicate: int, argument: int) -> BoolArray:
        holds, placements = self._domain.rules.holds, self._iter_placements(self._domain.start, 0)
        return np.array([holds(each, 0, NO_ACTION, predicate, argument) for each in placements])

    def _is_at_predicate(self, predicate: int) -> bool:
        declaration = self._domain.vocabulary.predicates.get("at")
        return declaration is not None and declaration.number == predicate

    def _sample_failure_probability(self, rates: Rates) -> float:
        domain = self._domain
        for placed in self._iter_placements(domain.start, 0):
            for action in list_legal_actions(domain, placed, 0):
                if self._motion.get_destination(action) is not None:
                    failure_count = sum(
                        step_single_agent(
                            domain, copy_state(placed), 0, action, rates, derive(0, key)
                        )
                        for key in range(_FAILURE_SAMPLE_COUNT)
                    )
                    return failure_count / _FAILURE_SAMPLE_COUNT
        return 0.0
