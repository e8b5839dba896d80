"""The case study for pomdp_py's POUCT, as fast as we know how to write it in plain Python.

Fires are one bit mask, victims are counts by node, and the fire step uses the same thinning as the
package's own. An observation holds only what determines the legal actions.
"""

from __future__ import annotations

import random
from typing import Any

import numpy as np
import pomdp_py

from adaptive_robot.scenario.mission import AgentConfig

WAIT, LOAD, DROP, MOVE, EXTINGUISH = range(5)


class _State(pomdp_py.State):
    __slots__ = ("fires", "load", "node", "rescued", "victim_counts")

    def __init__(
        self, node: int, load: int, victim_counts: tuple[int, ...], fires: int, rescued: int
    ) -> None:
        self.node, self.load, self.victim_counts = node, load, victim_counts
        self.fires, self.rescued = fires, rescued

    __hash__ = object.__hash__
    __eq__ = object.__eq__


class _Action(pomdp_py.Action):
    def __init__(self, kind: int, node: int = 0) -> None:
        self.kind, self.node = kind, node

    __hash__ = object.__hash__
    __eq__ = object.__eq__


class _Observation(pomdp_py.Observation):
    """An interned observation, which holds the legal actions of its local state."""

    def __init__(self, actions: list[_Action]) -> None:
        self.actions = actions

    __hash__ = object.__hash__
    __eq__ = object.__eq__


class _Model(pomdp_py.BlackboxModel):
    def __init__(self, agent_config: AgentConfig) -> None:
        rules, self.rates = agent_config.domain.rules, agent_config.rates
        self.nodes, self.capacity = len(rules.is_ambulance), int(rules.capacity[0])
        self.ambulance = rules.is_ambulance.tolist()
        self.neighbours = [
            n.tolist()
            for n in np.split(rules.fires.neighbours[:-1], rules.fires.first_neighbour[1:-1])
        ]
        self.neighbour_masks = [sum(1 << other for other in others) for others in self.neighbours]
        max_probability = max(
            self.rates.cease, self.rates.ignite + self.rates.spread * max(map(len, self.neighbours))
        )
        self.halvings = range(int(-np.log2(max_probability)) - 1)
        self.thinning_probability = 0.5 ** (len(self.halvings) + 1)
        self.plain = [_Action(kind) for kind in (WAIT, LOAD, DROP)]
        self.moves = [_Action(MOVE, node) for node in range(self.nodes)]
        self.extinguish_actions = [_Action(EXTINGUISH, node) for node in range(self.nodes)]
        self.observations: dict[tuple[int, int, bool, int], _Observation] = {}

    def get_observation(self, state: _State) -> _Observation:
        node = state.node
        nearby_fires = state.fires & (self.neighbour_masks[node] | 1 << node)
        key = node, state.load, state.victim_counts[node] > 0, nearby_fires
        if (observation := self.observations.get(key)) is None:
            can_load = key[2] and state.load < self.capacity and not self.ambulance[node]
            actions = [
                a for a, ok in zip(self.plain, (True, can_load, state.load), strict=True) if ok
            ]
            actions += [self.moves[n] for n in self.neighbours[node] if not nearby_fires >> n & 1]
            actions += [
                self.extinguish_actions[n]
                for n in (node, *self.neighbours[node])
                if nearby_fires >> n & 1
            ]
            observation = self.observations[key] = _Observation(actions)
        return observation

    def sample(self, state: _State, action: _Action) -> tuple[_State, _Observation, int, int]:
        node, load, victim_counts, fires, rescued = (
            state.node,
            state.load,
            state.victim_counts,
            state.fires,
            state.rescued,
        )
        ignite, spread, cease, failure, _ = self.rates
        kind = action.kind
        if kind != WAIT and random.random() >= failure:
            if kind == MOVE:
                node = action.node
            elif kind == EXTINGUISH:
                fires &= ~(1 << action.node)
            else:
                count_change = 1 if kind == DROP else -1
                victim_counts = (
                    *victim_counts[:node],
                    victim_counts[node] + count_change,
                    *victim_counts[node + 1 :],
                )
                load -= count_change
                rescued += count_change * self.ambulance[node]
        candidates, changes = random.getrandbits(self.nodes), 0
        for _ in self.halvings:
            candidates &= random.getrandbits(self.nodes)
        while candidates:
            bit = candidates & -candidates
            candidates ^= bit
            if fires & bit:
                probability = cease
            elif self.ambulance[other := bit.bit_length() - 1]:
                continue
            else:
                probability = ignite + spread * (fires & self.neighbour_masks[other]).bit_count()
            if random.random() * self.thinning_probability < probability:
                changes |= bit
        after = _State(node, load, victim_counts, fires ^ changes, rescued)
        return after, self.get_observation(after), 100 * rescued, 1


class _RandomRollout(pomdp_py.RolloutPolicy):
    def __init__(self, model: _Model) -> None:
        self.get_observation = model.get_observation

    def get_all_actions(self, state: Any = None, history: Any = None) -> list[_Action]:
        return self.get_observation(state).actions

    def rollout(self, state: _State, history: Any = None) -> _Action:
        actions = history[-1][1].actions if history else self.get_observation(state).actions
        return actions[int(random.random() * len(actions))]


class _PointBelief(pomdp_py.GenerativeDistribution):
    def __init__(self, state: _State) -> None:
        self.state = state

    def random(self) -> _State:
        return self.state


class Peer:
    """POUCT with random rollouts, from the initial state of one instance."""

    def __init__(self, agent_config: AgentConfig, simulations: int) -> None:
        self.model = _Model(agent_config)
        start, settings = agent_config.start, agent_config.planner
        fires = sum(1 << node for node in np.flatnonzero(start.burning).tolist())
        self.start = _State(
            int(start.robots[0]["node"]), 0, tuple(start.victim_counts.tolist()), fires, 0
        )
        self._policy = _RandomRollout(self.model)
        self._planner = pomdp_py.POUCT(
            max_depth=settings.depth,
            planning_time=-1,
            num_sims=simulations,
            discount_factor=settings.discount,
            exploration_const=200,
            rollout_policy=self._policy,
        )

    def run_search(self) -> None:
        """Run one search on a new tree."""
        agent = pomdp_py.Agent(_PointBelief(self.start), self._policy, blackbox_model=self.model)
        self._planner.plan(agent)
