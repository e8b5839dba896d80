"""Translates the subgoals of the active goals into the subtasks of the rescue heuristic."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from adaptive_robot.core.state import BoolArray, IntArray
from adaptive_robot.core.vocabulary import Literal
from adaptive_robot.domains.rescue.rules import (
    AT,
    AT_AMBULANCE,
    BURNING,
    CARRIED,
    CARRYING,
    COLLISION,
    FIRE_ADJACENT,
    IN_FIRE,
    LOST,
    RescueRules,
)
from adaptive_robot.domains.rescue.state import FIRE_CHANNEL, VICTIM_CHANNEL


class Subtasks(NamedTuple):
    """The work that the heuristic has to do.

    Attributes:
        deliver: Whether to bring victims to ambulances.
        protect: Whether to extinguish the fires that victims are in.
        collect: Whether to load victims.
        unload: Whether to drop victims.
        extinguish_adjacent: Whether to extinguish every fire within reach.
        search: Whether to search for missing victims.
        patrol: Whether to observe the nodes that must not burn.
        avoid_doors: Whether to avoid narrow doors.
        must_not_burn: Whether a fire at each node has to be extinguished.
        must_avoid: Whether each node has to be avoided.
        extinguish_nodes: The nodes that are set in ``must_not_burn``.
        visit_nodes: The nodes to go to when no other subtask remains.
    """

    deliver: bool
    protect: bool
    collect: bool
    unload: bool
    extinguish_adjacent: bool
    search: bool
    patrol: bool
    avoid_doors: bool
    must_not_burn: BoolArray
    must_avoid: BoolArray
    extinguish_nodes: IntArray
    visit_nodes: IntArray


def derive_subtasks(
    subgoals: frozenset[Literal], rules: RescueRules, is_hidden: BoolArray
) -> Subtasks:
    """Return the subtasks for ``subgoals``. If fire can kill, delivering implies protecting.

    ``is_hidden`` says whether each sensing channel has a limited range.
    """
    required_values = {(literal.predicate, literal.value) for literal in subgoals}

    def requires_any(*predicates: int, value: bool) -> bool:
        return any((predicate, value) in required_values for predicate in predicates)

    def find_nodes(predicate: int, *, value: bool) -> IntArray:
        matches = (each for each in subgoals if (each.predicate, each.value) == (predicate, value))
        return np.array(sorted(literal.argument for literal in matches), np.int64)

    def create_flags(nodes: IntArray) -> BoolArray:
        return np.bincount(nodes, minlength=len(rules.is_ambulance)) > 0

    deliver = requires_any(AT_AMBULANCE, value=True)
    collect = requires_any(CARRIED, CARRYING, value=True)
    keep_out_of_fire = requires_any(IN_FIRE, LOST, value=False)
    extinguish_nodes = find_nodes(BURNING, value=False)
    return Subtasks(
        deliver=deliver,
        protect=keep_out_of_fire or (deliver and rules.endurance > 0),
        collect=collect,
        unload=requires_any(CARRIED, CARRYING, value=False),
        extinguish_adjacent=requires_any(FIRE_ADJACENT, value=False),
        search=bool(is_hidden[VICTIM_CHANNEL]) and (deliver or collect or keep_out_of_fire),
        patrol=bool(is_hidden[FIRE_CHANNEL]) and (keep_out_of_fire or len(extinguish_nodes) > 0),
        avoid_doors=requires_any(COLLISION, value=False),
        must_not_burn=create_flags(extinguish_nodes),
        must_avoid=create_flags(find_nodes(AT, value=False)),
        extinguish_nodes=extinguish_nodes,
        visit_nodes=find_nodes(AT, value=True),
    )
