"""Adds fires and narrow doors to the ``Navigation`` of a route graph."""

from __future__ import annotations

import math

import numpy as np

from adaptive_robot.core.navigation import DelayModel
from adaptive_robot.core.state import FloatArray
from adaptive_robot.core.vocabulary import Literal
from adaptive_robot.domains.graph.navigation import GraphNavigation
from adaptive_robot.domains.rescue.rules import AT, COLLISION, RescueRules
from adaptive_robot.domains.rescue.state import RescueRates, RescueState

FIRE_WAIT_STEPS = 30
"""The assumed time until a fire ceases, for a robot with no extinguisher."""

_FIRE_LEAD_STEPS = 8  # The typical time from a decision until a node on its route is reached.
_DOOR_DELAY_RISK = 1e-4  # The probability that collisions delay a move by more than is allowed for.


class RescueNavigation(GraphNavigation):
    """A fire at the end of an edge delays the move, and so does a collision in a narrow door."""

    def __init__(self, rules: RescueRules) -> None:
        super().__init__(rules.graph, AT)
        self._rules = rules

    def get_delay_model(self, state: RescueState, rates: RescueRates) -> DelayModel:
        """Return a model of failed actions, and of fires that start before the robot arrives."""
        mean_degree = len(self._rules.fires.neighbours) / len(state.burning)
        ignition = min(rates.ignite + rates.spread * mean_degree * float(state.burning.mean()), 1)
        return DelayModel(1 - (1 - rates.failure) * (1 - ignition) ** _FIRE_LEAD_STEPS)

    def get_edge_delays(
        self, state: RescueState, agent: int, rates: RescueRates, subgoals: frozenset[Literal]
    ) -> FloatArray:
        """Return the delays of fires, blocked edges and collisions in narrow doors."""
        rules = self._rules
        fire_steps = 1 if rules.has_extinguisher[agent] else FIRE_WAIT_STEPS
        delays = super().get_edge_delays(state, agent, rates, subgoals)
        delays += fire_steps * state.burning[rules.graph.edge_end]
        is_narrow = rules.is_narrow[:-1]
        if Literal(COLLISION, 0, False) in subgoals or rates.collision == 1:
            delays[is_narrow] = np.inf
        elif rates.collision:
            delays[is_narrow] += math.floor(math.log(_DOOR_DELAY_RISK, rates.collision))
        return delays
