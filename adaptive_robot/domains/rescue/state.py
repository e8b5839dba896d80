"""The state and the rates of a rescue. The same arrays hold the true state and a robot's belief."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from adaptive_robot.compilation import compilable
from adaptive_robot.core.state import BoolArray, IntArray
from adaptive_robot.domains.graph.state import MOVEMENT_FIELDS, TEAM_FIELDS
from adaptive_robot.fileio.serialization import json_keys

MISSING = -(1 << 32)
"""The location of a victim who has not been found yet."""

VICTIM_CHANNEL, FIRE_CHANNEL, EDGE_CHANNEL = range(3)
"""The sensing channels. Each is either fully observable or limited to a range."""
CHANNEL_KEYS = ("victims", "fires", "passages")
"""The key of each channel in ``world.sensing`` and in a serialized belief."""

NO_ASSIGNMENT = 0

RESCUE_ROBOT_DTYPE = np.dtype(
    [
        *MOVEMENT_FIELDS,
        ("load", np.int64),  # The number of victims on board.
        ("has_collided", np.int64),  # Whether it collided with a door in the last step.
        ("collision_count", np.int64),
        *TEAM_FIELDS,
        ("assignment", np.int64),  # In a team's planner: its macro-action, or NO_ASSIGNMENT.
    ]
)


@json_keys(
    ignite="ignite", spread="spread", cease="cease", failure="failure", collision="collision"
)
class RescueRates(NamedTuple):
    """The probabilities of a rescue's random events.

    Attributes:
        ignite: That a node ignites spontaneously, per step.
        spread: What each burning neighbour adds to ``ignite``.
        cease: That a fire goes out, per step.
        failure: That an action fails.
        collision: That a move through a narrow door collides.
    """

    ignite: float
    spread: float
    cease: float
    failure: float
    collision: float


class RescueState(NamedTuple):
    """A ``GraphState`` with victims, fires and the history of observations.

    The planner hashes a state's memory, so seeded results depend on the order of these fields, and
    of those in ``RESCUE_ROBOT_DTYPE``. ``victim_counts`` and ``fire_bits`` are derived from other
    fields, to save a step from searching.

    Attributes:
        robots: The robot records, ``[agents]``.
        victims: Each victim's location: a node, ``MISSING``, or a result of ``encode_carrier`` or
            ``encode_lost``.
        exposure: The number of steps that each victim has spent in fire.
        victim_counts: The number of living victims at each node.
        burning: Whether each node burns.
        fire_bits: ``burning`` as a bitset.
        blocked: Whether each edge is blocked.
        observation_count: In a belief, the number of observations so far, ``[1]``.
        last_observed: In a belief, the number of each node's last observation,
            ``[channels, nodes]``. It is empty without sensing.
        excluded: In a team's planner, the nodes that each robot leaves to the others,
            ``[agents, nodes]``. It is empty for a single robot.
    """

    robots: NDArray[np.void]
    victims: IntArray
    exposure: IntArray
    victim_counts: NDArray[np.int16]
    burning: BoolArray
    fire_bits: IntArray
    blocked: BoolArray
    observation_count: IntArray
    last_observed: NDArray[np.int32]
    excluded: BoolArray


@compilable
def encode_carrier(agent: int) -> int:
    """Return the location of a victim that ``agent`` carries."""
    return -1 - agent


@compilable
def decode_carrier(location: int) -> int:
    """Return the agent that carries a victim with ``location``."""
    return -1 - location


@compilable
def is_carried(location: Any) -> Any:
    """Return whether ``location``, a scalar or an array, is on a robot."""
    return (location < 0) & (location > MISSING)


@compilable
def encode_lost(node: int) -> int:
    """Return the location of a victim who was lost in a fire at ``node``."""
    return MISSING - 1 - node


@compilable
def decode_lost(location: int) -> int:
    """Return the node at which a victim with ``location`` was lost."""
    return MISSING - 1 - location


@compilable
def is_lost(location: Any) -> Any:
    """Return whether ``location``, a scalar or an array, is that of a lost victim."""
    return location < MISSING


@compilable
def set_victim_location(state: RescueState, victim: int, location: int) -> None:
    """Set the ``location`` of ``victim``, and update ``victim_counts``."""
    if state.victims[victim] >= 0:
        state.victim_counts[state.victims[victim]] -= 1
    if location >= 0:
        state.victim_counts[location] += 1
    state.victims[victim] = location


@compilable
def transfer_victim(state: RescueState, agent: int, source: int, destination: int) -> None:
    """Move one victim between the locations ``source`` and ``destination``, on or off ``agent``."""
    for victim in range(len(state.victims)):
        if state.victims[victim] == source:
            set_victim_location(state, victim, destination)
            state.robots[agent]["load"] += 1 if destination < 0 else -1
            return
