"""The case study for mctx, as fast as we know how to write it in JAX.

An action is to wait, load or drop, or names a node: to extinguish it if it burns, and else to move
there. A node's value is one random rollout, whose random numbers are all drawn in one call.
"""

from __future__ import annotations

import functools
import os
from typing import NamedTuple

import jax
import jax.numpy as jnp
import mctx
import numpy as np

from adaptive_robot.scenario.mission import AgentConfig

# This makes XLA compile each loop and not interpret it, which is five times as fast.
os.environ["XLA_FLAGS"] = (
    "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=100000000"
)

WAIT, LOAD, DROP, FIRST_NODE = range(4)
REWARD = 100.0


class _Map(NamedTuple):
    links: jax.Array
    is_ambulance: jax.Array
    rates: jax.Array
    capacity: jax.Array


class _State(NamedTuple):
    node: jax.Array
    load: jax.Array
    victim_counts: jax.Array
    fires: jax.Array


def _get_legal_mask(world: _Map, state: _State) -> jax.Array:
    here = jnp.arange(len(state.fires)) == state.node
    waiting = (state.victim_counts[state.node] > 0) & ~world.is_ambulance[state.node]
    plain = jnp.array([True, waiting & (state.load < world.capacity), state.load > 0])
    return jnp.concatenate([plain, (world.links[state.node] > 0) | (here & state.fires)])


def _apply_step(
    world: _Map, state: _State, action: jax.Array, draws: jax.Array
) -> tuple[_State, jax.Array]:
    ignite, spread, cease, failure, _ = world.rates
    action = jnp.where(draws[-1] < failure, WAIT, action)
    nodes = jnp.arange(len(state.fires))
    is_target = nodes == action - FIRST_NODE
    node = jnp.where((is_target & ~state.fires).any(), action - FIRST_NODE, state.node)
    loaded = (action == LOAD).astype(int) - (action == DROP)
    victim_counts, fires = state.victim_counts - loaded * (nodes == node), state.fires & ~is_target
    ignites = (draws[: len(nodes)] < ignite + spread * (world.links @ fires)) & ~world.is_ambulance
    fires = jnp.where(fires, draws[: len(nodes)] >= cease, ignites)
    return _State(node, state.load + loaded, victim_counts, fires), REWARD * (
        victim_counts @ world.is_ambulance
    )


def _run_rollout(world: _Map, state: _State, draws: jax.Array, discount: float) -> jax.Array:
    def take_random_action(state: _State, draws: jax.Array) -> tuple[_State, jax.Array]:
        cumulative_counts = jnp.cumsum(_get_legal_mask(world, state))
        return _apply_step(
            world, state, (cumulative_counts <= draws[-2] * cumulative_counts[-1]).sum(), draws
        )

    rewards = jax.lax.scan(take_random_action, state, draws)[1]
    return rewards @ discount ** jnp.arange(len(draws))


@functools.partial(jax.jit, static_argnames=("simulations", "depth", "discount"))
def _run_search(
    world: _Map, start: _State, key: jax.Array, *, simulations: int, depth: int, discount: float
) -> jax.Array:
    def get_prior_logits(state: _State) -> jax.Array:
        return jnp.where(_get_legal_mask(world, state), 0.0, -1e9)[None]

    def add_batch_axis(state: _State) -> _State:
        return jax.tree.map(lambda part: part[None], state)

    def expand_node(_: None, key: jax.Array, action: jax.Array, states: _State) -> tuple:
        draws = jax.random.uniform(key, (depth, len(start.fires) + 2))
        state, reward = _apply_step(
            world, jax.tree.map(lambda part: part[0], states), action[0], draws[0]
        )
        # The mean depth of a leaf is three decisions.
        value = _run_rollout(world, state, draws[3:], discount)
        output = mctx.RecurrentFnOutput(
            reward=reward[None],
            discount=jnp.full(1, discount),
            prior_logits=get_prior_logits(state),
            value=value[None],
        )
        return output, add_batch_axis(state)

    root = mctx.RootFnOutput(
        prior_logits=get_prior_logits(start), value=jnp.zeros(1), embedding=add_batch_axis(start)
    )
    illegal = ~_get_legal_mask(world, start)[None]
    settings = {"max_depth": depth, "dirichlet_fraction": 0.0, "temperature": 0.0}
    return mctx.muzero_policy(
        None, key, root, expand_node, simulations, illegal, **settings
    ).action[0]


class Peer:
    """A single-tree search from an instance's initial state. It is compiled only once."""

    def __init__(self, agent_config: AgentConfig, simulations: int) -> None:
        rules, start, settings = agent_config.domain.rules, agent_config.start, agent_config.planner
        links = np.zeros((len(start.burning),) * 2, np.float32)
        links[tuple(agent_config.domain.graph.to_edge_array().T)] = 1
        world = links, rules.is_ambulance, np.array(agent_config.rates), rules.capacity[0]
        state = start.robots[0]["node"], np.int32(0), start.victim_counts.astype(int), start.burning
        self._search = functools.partial(
            _run_search,
            _Map(*map(jnp.asarray, world)),
            _State(*map(jnp.asarray, state)),
            jax.random.key(agent_config.seed),
            simulations=simulations,
            depth=settings.depth,
            discount=settings.discount,
        )

    def run_search(self) -> None:
        """Run one search on a new tree."""
        self._search().block_until_ready()
