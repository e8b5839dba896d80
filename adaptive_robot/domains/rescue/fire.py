"""The fire dynamics, at a cost that grows with the number of fires and not with the map.

Few nodes change in a step, so they are sampled by thinning. A node becomes a candidate with
probability ``2 ** -level``, the smallest power of two that is at least its probability of changing.
A candidate then changes with the quotient of the two probabilities. Sets of nodes are bitsets, so
one random word thins ``WORD_BITS`` nodes by one level.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from adaptive_robot.compilation import compilable, out_of_line
from adaptive_robot.compilation.primitives import WORD_BITS, count_set_bits, count_trailing_zeros
from adaptive_robot.core.rng import derive_fast, to_unit_interval
from adaptive_robot.core.state import BoolArray, FloatArray, IntArray
from adaptive_robot.domains.rescue.state import RescueRates, RescueState

# The RNG label of a draw is one of these offsets plus the index of a node, a word or an ignition.
_CHANGE_LABEL, _THINNING_LABEL, _IGNITION_LABEL = 1 << 32, 2 << 32, 3 << 32
_MAX_THINNING_LEVEL = 12
_SPARSE_FIRES_PER_WORD = 2  # Below this density, listing the exposed nodes first is faster.
_MIN_SPREAD = 1e-18  # Effectively 0, but safe to divide by.

_PARAMETERS_DTYPE = np.dtype(
    [
        ("ignite", np.float64),  # The three rates from which the other fields were computed.
        ("spread", np.float64),
        ("cease", np.float64),
        ("max_level", np.int64),  # The highest thinning level of any node.
        ("burning_level", np.int64),  # The thinning level of a burning node.
        ("candidate_cease", np.float64),  # The probability that a burning candidate goes out.
        ("mean_ignitions", np.float64),  # The expected number of spontaneous ignitions.
    ]
)


@compilable
class FireModel(NamedTuple):
    """Fires on the undirected graph: they spread, and are extinguished, against one-way edges too.

    Attributes:
        first_neighbour: The neighbours of node ``n`` are the entries of ``neighbours`` from
            ``first_neighbour[n]`` up to ``first_neighbour[n + 1]``.
        neighbours: The adjacency lists, with one padding entry at the end.
        flammable: The bitset of the nodes that can burn.
        parameters: Values derived from the latest rates, ``[1]``, as are the next two fields.
        exempt: The bitset of the nodes that each level does not thin unless they burn,
            ``[levels, words]``.
        certain_count: For each node, the number of burning neighbours at which it is certain to
            ignite once it is a candidate.
        exposed: Scratch space for the bitset of the nodes in or next to a fire.
        changing: Scratch space for the bitset of the nodes that change in this step.
    """

    first_neighbour: IntArray
    neighbours: IntArray
    flammable: IntArray
    parameters: NDArray[np.void]
    exempt: IntArray
    certain_count: FloatArray
    exposed: IntArray
    changing: IntArray

    def update_fires(self, state: RescueState, rates: RescueRates, key: int) -> None:
        """Let fires cease, spread and ignite simultaneously for one step, with the RNG ``key``."""
        if rates.ignite + rates.spread + rates.cease == 0:
            return
        if not self.has_current_parameters(rates):
            self.update_parameters(rates, len(state.burning))
        exposed, word_count = self.flammable, len(self.changing)
        if word_count > 1 and _count_bits(state.fire_bits) < _SPARSE_FIRES_PER_WORD * word_count:
            self.mark_exposed_nodes(state)
            exposed = self.exposed
        for word in range(word_count):
            self.changing[word] = self.sample_changes(state, word, int(exposed[word]), key)
        # The first ignition uses this same draw, and a larger value always falls beyond the map.
        if (
            to_unit_interval(derive_fast(key, _IGNITION_LABEL))
            < self.parameters[0]["mean_ignitions"]
        ):
            self.sample_ignitions(state, rates.ignite, key)
        for word in range(word_count):
            _toggle_fires(state, word, int(self.changing[word]))

    def sample_changes(self, state: RescueState, word: int, exposed: int, key: int) -> int:
        """Return the bits of ``exposed``, at index ``word``, where a fire ceases or spreads."""
        first_node, burning, changing = word * WORD_BITS, int(state.fire_bits[word]), 0
        candidates = self.sample_candidates(word, exposed, burning, key)
        while candidates:
            bit, candidates = _pop_lowest_bit(candidates)
            sample = to_unit_interval(derive_fast(key, _CHANGE_LABEL + first_node + bit))
            ceases = sample < self.parameters[0]["candidate_cease"]
            ignites = self.is_ignited_by_neighbour(state, first_node + bit, sample)
            changing |= (burning & _get_bit_if(ceases, bit)) | (
                ~burning & _get_bit_if(ignites, bit)
            )
        return changing

    def has_current_parameters(self, rates: RescueRates) -> bool:
        """Return whether ``parameters`` was computed from ``rates``."""
        cached, requested = self.parameters[0], (rates.ignite, rates.spread, rates.cease)
        return bool((cached["ignite"], cached["spread"], cached["cease"]) == requested)

    @out_of_line
    def update_parameters(self, rates: RescueRates, node_count: int) -> None:
        """Compute ``parameters``, ``exempt`` and ``certain_count`` from ``rates``."""
        parameters = self.parameters[0]
        parameters["ignite"] = rates.ignite
        parameters["spread"] = rates.spread
        parameters["cease"] = rates.cease
        # Ignitions are drawn independently, so this makes the total `ignite + spread * neighbours`.
        spread = max(rates.spread / (1 - rates.ignite) if rates.ignite < 1 else 0.0, _MIN_SPREAD)
        burning_level = _compute_thinning_level(rates.cease)
        mean_degree = len(self.neighbours) / node_count
        max_level = max(burning_level, _compute_thinning_level(spread * mean_degree))
        parameters["max_level"] = max_level
        parameters["burning_level"] = burning_level
        parameters["candidate_cease"] = rates.cease * (1 << burning_level)
        parameters["mean_ignitions"] = node_count * rates.ignite
        for node in range(node_count):
            degree = self.first_neighbour[node + 1] - self.first_neighbour[node]
            node_level = min(_compute_thinning_level(spread * degree), max_level)
            self.certain_count[node] = 1 / (spread * (1 << node_level))
            word, mask = _locate_bit(node)
            for level in range(max_level):
                other_bits = self.exempt[level, word] & ~mask
                self.exempt[level, word] = other_bits | mask * (level >= node_level)

    def sample_candidates(self, word: int, nodes: int, burning: int, key: int) -> int:
        """Return the bits of ``nodes``, at index ``word``, that survive thinning."""
        max_level = int(self.parameters[0]["max_level"])
        burning_level = int(self.parameters[0]["burning_level"])
        for level in range(max_level if nodes else 0):
            exempt = int(self.exempt[level, word]) & ~burning | burning * (level >= burning_level)
            nodes &= derive_fast(key, _THINNING_LABEL + word * WORD_BITS + level) | exempt
        return nodes

    def is_ignited_by_neighbour(self, state: RescueState, node: int, sample: float) -> bool:
        """Return whether fire spreads to the candidate ``node``, given a uniform ``sample``.

        Each neighbour owns an interval of ``sample``, so only one of them has to be read.
        """
        start, stop = self.first_neighbour[node], self.first_neighbour[node + 1]
        scaled_sample = sample * self.certain_count[node]
        if self.certain_count[node] < stop - start:  # The intervals do not all fit into [0, 1).
            return bool(scaled_sample < self.count_burning_neighbours(state, node))
        index = start + int(scaled_sample)
        return bool((index < stop) & state.burning[self.neighbours[min(index, stop)]])

    def count_burning_neighbours(self, state: RescueState, node: int) -> int:
        """Return the number of neighbours of ``node`` that burn."""
        count = 0
        for index in range(self.first_neighbour[node], self.first_neighbour[node + 1]):
            count += int(state.burning[self.neighbours[index]])
        return count

    @out_of_line
    def mark_exposed_nodes(self, state: RescueState) -> None:
        """Set ``exposed`` to the burning nodes and their flammable neighbours."""
        for word in range(len(self.exposed)):
            self.exposed[word] = state.fire_bits[word]
        for word in range(len(self.exposed)):
            burning = int(state.fire_bits[word])
            while burning:
                bit, burning = _pop_lowest_bit(burning)
                node = word * WORD_BITS + bit
                for index in range(self.first_neighbour[node], self.first_neighbour[node + 1]):
                    neighbour_word, mask = _locate_bit(self.neighbours[index])
                    self.exposed[neighbour_word] |= self.flammable[neighbour_word] & mask

    @out_of_line
    def sample_ignitions(self, state: RescueState, probability: float, key: int) -> None:
        """Add each node to ``changing`` with ``probability``, by drawing the geometric gaps."""
        node, ignition_count = -1.0, 0
        while True:
            sample = to_unit_interval(derive_fast(key, _IGNITION_LABEL + ignition_count))
            gap = math.log1p(-sample) / math.log1p(-probability) if probability < 1 else 0.0
            if node + 1 + gap >= len(state.burning):
                return
            node = node + 1 + math.floor(gap)
            ignition_count += 1
            word, mask = _locate_bit(int(node))
            self.changing[word] |= self.flammable[word] & ~state.fire_bits[word] & mask


@compilable
def set_fire(state: RescueState, node: int, is_burning: bool) -> None:
    """Ignite or extinguish ``node``, in both ``burning`` and ``fire_bits``."""
    word, mask = _locate_bit(node)
    state.fire_bits[word] = state.fire_bits[word] & ~mask | mask * int(is_burning)
    state.burning[node] = is_burning


def create_fire_model(neighbour_pairs: IntArray, is_flammable: BoolArray) -> FireModel:
    """Return the fire model of a graph.

    Args:
        neighbour_pairs: Each node with each of its neighbours, sorted, of shape ``[pairs, 2]``.
        is_flammable: Whether each node can burn.
    """
    node_count, flammable = len(is_flammable), pack_bits(is_flammable)
    return FireModel(
        first_neighbour=np.searchsorted(neighbour_pairs[:, 0], np.arange(node_count + 1)),
        neighbours=np.r_[neighbour_pairs[:, 1], 0],
        flammable=flammable,
        parameters=np.full(1, -1, _PARAMETERS_DTYPE),
        exempt=np.zeros((_MAX_THINNING_LEVEL, len(flammable)), np.int64),
        certain_count=np.zeros(node_count),
        exposed=flammable.copy(),
        changing=flammable.copy(),
    )


def count_flagged_neighbours(fires: FireModel, node_flags: BoolArray) -> IntArray:
    """Return, for each node, the number of its neighbours that are set in ``node_flags``."""
    cumulative_counts = np.concatenate([[0], node_flags[fires.neighbours].cumsum()])
    counts: IntArray = np.diff(cumulative_counts[fires.first_neighbour])
    return counts


def pack_bits(node_flags: BoolArray) -> IntArray:
    """Return ``node_flags`` as a bitset, with ``WORD_BITS`` nodes in each word."""
    words = [0] * math.ceil(len(node_flags) / WORD_BITS)
    for node in node_flags.nonzero()[0].tolist():
        word, mask = _locate_bit(node)
        words[word] |= mask
    return np.array(words, np.int64)


@compilable
def _locate_bit(node: int) -> tuple[int, int]:
    """Return the word index and the bit mask of ``node`` in a bitset."""
    return node // WORD_BITS, 1 << node % WORD_BITS


@compilable
def _toggle_fires(state: RescueState, word: int, nodes: int) -> None:
    state.fire_bits[word] ^= nodes
    while nodes:
        bit, nodes = _pop_lowest_bit(nodes)
        state.burning[word * WORD_BITS + bit] ^= True


@compilable
def _pop_lowest_bit(bits: int) -> tuple[int, int]:
    """Return the index of the lowest set bit, and ``bits`` without it."""
    return count_trailing_zeros(bits), bits & bits - 1


@compilable
def _get_bit_if(condition: bool, bit: int) -> int:
    """Return ``1 << bit`` if ``condition`` is true, or else 0, with no unpredictable branch."""
    return int(condition) << bit


@compilable
def _count_bits(words: IntArray) -> int:
    count = 0
    for word in range(len(words)):
        count += count_set_bits(int(words[word]))
    return count


@compilable
def _compute_thinning_level(probability: float) -> int:
    """Return the highest permitted level with ``2 ** -level >= probability``."""
    level = 0
    while probability * (2 << level) <= 1 and level < _MAX_THINNING_LEVEL:
        level += 1
    return level
