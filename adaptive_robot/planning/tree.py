"""An array-based search tree with UCT selection."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from adaptive_robot.compilation import compilable
from adaptive_robot.compilation.primitives import wrapping_multiply
from adaptive_robot.core.state import IntArray

ROOT = 0
NO_NODE = -1

MIN_VISITS_FOR_OUTCOME = 64
"""A node gets its n-th outcome node after n squared times this many visits."""

_EXPLORATION_CONSTANT = math.sqrt(2)
# From about 2,400 visits on, this times sqrt(visits) replaces log(visits). With the logarithm
# alone, a branch whose first returns are low may practically never be revisited.
_POLYNOMIAL_EXPLORATION = 0.16
_MIN_BONUS_SCALE = 1e-100  # If all values are equal, the least visited child is selected.
_UNVISITED_UNCERTAINTY = 1e150
_EMPTY_SLOT = ROOT  # The root is not a child, so its index can mark an empty slot.
_SLOTS_PER_NODE = 8

_NODE_DTYPE = np.dtype(
    [
        ("label", np.int64),  # An action, or for an outcome node -1 minus the hash of its state.
        ("parent", np.int32),
        ("outcome_count", np.int32),  # The number of children that are outcome nodes.
        ("visit_count", np.int64),
        ("mean", np.float64),
        ("squared_deviations", np.float64),
        ("uncertainty", np.float64),  # 1 / sqrt(visit_count), cached because reads dominate.
    ]
)


@compilable
class Tree(NamedTuple):
    """An open-loop search tree with progressive widening over outcomes.

    A node represents an action sequence regardless of its random outcomes, so a short search pools
    its samples. A frequently visited node gets children for the states that it leads to, so a long
    search can choose a different action in each.

    Attributes:
        nodes: ``[capacity]``, one row per node.
        slots: A linear-probing hash table from parent and label to node index.
        node_count: ``[1]``, the number of rows of ``nodes`` in use.
        min_visits_to_expand: The visits that a node needs before the search descends below it.
    """

    nodes: NDArray[np.void]
    slots: NDArray[np.int32]
    node_count: IntArray
    min_visits_to_expand: int

    def get_visit_count(self, node: int) -> int:
        """Return the number of simulations that were backed up through ``node``."""
        return int(self.nodes[node]["visit_count"])

    def select_child(self, node: int, actions: IntArray, action_count: int, preferred: int) -> int:
        """Return the child of ``node`` to visit next, among ``actions[:action_count]``.

        Untried actions are expanded first, starting with the action ``preferred``. After that, the
        child with the highest upper confidence bound is selected. The exploration bonus is scaled
        by the standard deviation at ``node``, so that one constant suits rewards of any magnitude.

        Returns:
            The child, or ``NO_NODE`` if no action has one and the tree is full.
        """
        nodes, has_capacity = self.nodes, self.node_count[0] < len(self.nodes)
        if has_capacity and self.slots[self.find_slot(node, preferred)] == _EMPTY_SLOT:
            return self.add_child(node, preferred)
        scale = max(_EXPLORATION_CONSTANT * self.compute_std(node), _MIN_BONUS_SCALE)
        visit_count = nodes[node]["visit_count"] + 2
        growth = max(math.log(visit_count), _POLYNOMIAL_EXPLORATION * math.sqrt(visit_count))
        bonus = scale * math.sqrt(growth)
        best_child, best_bound = NO_NODE, -math.inf
        for index in range(action_count):
            child = int(self.slots[self.find_slot(node, actions[index])])
            if child != _EMPTY_SLOT:
                bound = nodes[child]["mean"] + bonus * nodes[child]["uncertainty"]
                best_child = child if bound > best_bound else best_child
                best_bound = max(best_bound, bound)
            elif has_capacity:
                return self.add_child(node, actions[index])
        return best_child

    def select_outcome(self, node: int, state_hash: int) -> int:
        """Return the outcome node below ``node`` for ``state_hash``, or else ``node`` itself.

        A missing outcome node is added if ``node`` has enough visits and the tree is not full.
        """
        row, label = self.nodes[node], -1 - state_hash
        child = int(self.slots[self.find_slot(node, label)])
        if child != _EMPTY_SLOT:
            return child
        may_widen = row["visit_count"] >= MIN_VISITS_FOR_OUTCOME * (row["outcome_count"] + 1) ** 2
        if not may_widen or self.node_count[0] == len(self.nodes):
            return node
        row["outcome_count"] += 1
        return self.add_child(node, label)

    def find_slot(self, parent: int, label: int) -> int:
        """Return the slot of ``parent``'s child with ``label``, or the empty slot for it."""
        mask = len(self.slots) - 1
        slot = wrapping_multiply(label ^ parent << 20, 0x1E3779B97F4A7C15) >> 38 & mask
        while True:
            child = self.slots[slot]
            row = self.nodes[child]
            if (child == _EMPTY_SLOT) | ((row["label"] == label) & (row["parent"] == parent)):
                return slot
            slot = (slot + 1) & mask

    def add_child(self, parent: int, label: int) -> int:
        """Add an unvisited child with ``label`` to ``parent``, and return its index."""
        child = int(self.node_count[0])
        self.node_count[0] += 1
        self.slots[self.find_slot(parent, label)] = child
        row = self.nodes[child]
        row["label"] = label
        row["parent"] = parent
        row["uncertainty"] = _UNVISITED_UNCERTAINTY
        return child

    def back_up_value(self, node: int, value: float) -> None:
        """Add ``value`` to the statistics of ``node`` and its ancestors, by Welford's method."""
        while node != NO_NODE:
            row = self.nodes[node]
            row["visit_count"] += 1
            weight, deviation = 1 / row["visit_count"], value - row["mean"]
            row["mean"] += deviation * weight
            row["squared_deviations"] += deviation * deviation * (1 - weight)
            row["uncertainty"] = math.sqrt(weight)
            node = int(row["parent"])

    def compute_std(self, node: int) -> float:
        """Return the standard deviation of the values that were backed up through ``node``."""
        row = self.nodes[node]
        return float(math.sqrt(row["squared_deviations"]) * row["uncertainty"])


class NodeStatistics(NamedTuple):
    """The statistics of the values at one node."""

    visit_count: int
    mean: float
    squared_deviations: float


def get_root_statistics(tree: Tree) -> dict[int, NodeStatistics]:
    """Return the statistics of each visited child of the root, by action."""
    nodes = tree.nodes[: tree.node_count[0]]
    children = nodes[nodes["parent"] == ROOT].tolist()
    return {
        action: NodeStatistics(visit_count, mean, squared_deviations)
        for action, _, _, visit_count, mean, squared_deviations, _ in children
        if visit_count
    }


def create_tree(*, capacity: int, min_visits_to_expand: int) -> Tree:
    """Return a tree that has only its root, and never grows beyond ``capacity`` nodes."""
    nodes = np.zeros(capacity, _NODE_DTYPE)
    nodes["parent"][ROOT] = NO_NODE
    slots = np.zeros(1 << (_SLOTS_PER_NODE * capacity - 1).bit_length(), np.int32)
    return Tree(nodes, slots, np.ones(1, np.int64), min_visits_to_expand)
