"""The grid world of one map: its vocabulary, transition table, serialization and heuristic."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from adaptive_robot.core.capabilities import Finding, Trials
from adaptive_robot.core.finite_domain import WALL, FiniteDomain, TransitionTable
from adaptive_robot.core.geometry import Point, Pose
from adaptive_robot.core.rationals import to_fraction
from adaptive_robot.core.rules import NO_ACTION
from adaptive_robot.core.state import Document, IntArray
from adaptive_robot.core.visualization import Prop
from adaptive_robot.core.vocabulary import Literal, Predicate, Vocabulary
from adaptive_robot.domains.grid.motion import GridMotion
from adaptive_robot.domains.grid.rules import (
    AT,
    AT_GOAL,
    COLLISION,
    MOVE_COUNT,
    MOVE_NAMES,
    MOVE_OFFSETS,
    GridHeuristic,
    GridRates,
    GridRules,
    GridState,
    get_move_probability,
)
from adaptive_robot.domains.prop_styles import PROP_STYLES
from adaptive_robot.domains.table_navigation import TableNavigation
from adaptive_robot.maps.cells import GOAL, START, CellMap
from adaptive_robot.robot.profile import Profile

_PREDICATES = {
    "at_goal": Predicate(AT_GOAL),
    "collision": Predicate(COLLISION),
    "at": Predicate(AT, "place"),
}


class GridDomain(FiniteDomain):
    """A finite MDP whose states are the free cells. The transition label is 1 after a collision.

    Attributes:
        start_cell: The index of the cell that the map marks with ``S``.
    """

    rules: GridRules
    prop_styles = PROP_STYLES
    layout: IntArray
    label_count = 2
    action_limit = MOVE_COUNT

    def __init__(
        self, cell_map: CellMap, places: Mapping[str, Point], profile: Profile, heading: float
    ) -> None:
        """Index the free cells, and build the rules.

        Args:
            cell_map: The map.
            places: The named points that formulas can refer to, in metres.
            profile: The robot's profile.
            heading: The robot's initial heading, in radians.
        """
        self._cell_map = cell_map
        self._coordinates = np.argwhere(cell_map.is_free)  # [cells, 2]: row and column
        self.state_count = len(self._coordinates)
        self.identity = cell_map.text
        self.layout = np.full(cell_map.is_free.shape, WALL)
        self.layout[cell_map.is_free] = np.arange(self.state_count)

        letters = cell_map.symbols[cell_map.is_free]
        self.rules = GridRules(self._build_successors(), letters == GOAL)
        self.start_cell = int(np.argmax(letters == START))
        self.start = self.create_state(self.start_cell)
        self._goal_cells: list[int] = np.flatnonzero(self.rules.is_goal).tolist()
        self.landmarks = {self.start_cell: START} | dict.fromkeys(self._goal_cells, GOAL)

        place_cells = {
            name: int(self.layout[cell_map.find_free_cell(point)]) for name, point in places.items()
        }
        self.vocabulary = Vocabulary(
            predicates=_PREDICATES,
            collections={"places": ("place", list(place_cells.values()))},
            constants={"place": {"start": self.start_cell} | place_cells},
        )
        named_cells = {"start": self.start_cell, "goal": self._goal_cells[0]} | place_cells
        self.motion = GridMotion(cell_map, self.layout, self.rules, named_cells, profile, heading)
        self.navigation = TableNavigation(self, GridRates(0.0))
        self._get_heuristic = functools.lru_cache(maxsize=4)(self._create_heuristic)

    def action_name(self, action: int) -> str:
        """Return the name of ``action``, such as ``move north``."""
        return f"move {MOVE_NAMES[action]}"

    def create_state(self, flat_index: int) -> GridState:
        """Return a new state with the given ``flat_index`` and a collision count of 0."""
        return GridState(np.array([flat_index]), np.zeros(1, np.int64))

    def get_transition_table(self, rates: GridRates) -> TransitionTable:
        """Return the transition table at ``rates``. Its outcomes are the four moves."""
        intended, slipped = (_round_probability(value) for value in _get_exact_probabilities(rates))
        move_probabilities = np.where(np.eye(MOVE_COUNT), intended, slipped)
        initial_distribution = np.zeros(self.label_count * self.state_count)
        initial_distribution[self.start_cell] = 1
        return TransitionTable(
            initial_distribution=initial_distribution,
            successors=self.rules.successors.astype(np.int32),
            probabilities=move_probabilities[..., None].repeat(self.state_count, axis=2),
        )

    def get_exact_distribution(self, outcomes: Sequence[float], rates: GridRates) -> list[Fraction]:
        """Return the exact probabilities of the moves, for the decimal value of ``rates.slip``."""
        intended, slipped = _get_exact_probabilities(rates)
        intended_move = outcomes.index(_round_probability(intended))
        return [intended if move == intended_move else slipped for move in range(MOVE_COUNT)]

    def describe(self, state: GridState) -> Document:
        """Return ``state`` as JSON data. ``cell`` is the 0-based row from the top and column."""
        return {
            "cell": self._coordinates[self.rules.get_cell(state)].tolist(),
            "collision": self.rules.has_collided(state),
            "collisions": int(state.collision_count[0]),
        }

    def restore(self, description: Document) -> GridState:
        """Return the state for ``description``, a result of ``describe``."""
        row, column = description["cell"]
        flat_index = self.layout[row, column] + self.state_count * description["collision"]
        return GridState(np.array([flat_index]), np.array([description["collisions"]]))

    def guide(self, state: GridState, subgoals: frozenset[Literal]) -> GridHeuristic:
        """Return the shortest-path heuristic for ``subgoals``."""
        return self._get_heuristic(subgoals)

    def props(self, state: GridState) -> dict[str, Prop]:
        """Return a marker for the start cell and for each goal cell, by name."""
        kind_by_cell = {self.start_cell: "start"} | dict.fromkeys(self._goal_cells, "goal")
        markers = {}
        for cell, kind in kind_by_cell.items():
            x, y = self._cell_map.get_cell_centre(self._coordinates[cell].tolist())
            markers[f"{kind}_{cell}"] = Prop(kind, Pose(x, y, 0.0))
        return markers

    def compare(self, expected: GridState, observed: GridState, rates: GridRates) -> list[Finding]:
        """Return a finding if ``observed`` has a collision or a cell that was not ``expected``."""
        row, column = self._coordinates[self.rules.get_cell(observed)].tolist()
        location = f"row {row}, column {column}"
        if observed.collision_count[0] > expected.collision_count[0]:
            return [Finding("collision", f"the robot collides at {location}", surprise=True)]
        if self.rules.get_cell(observed) != self.rules.get_cell(expected):
            return [Finding("moved", f"the robot ends up at {location}", surprise=True)]
        return []

    def trials(
        self, before: GridState, agent: int, action: int, failed: bool, after: GridState
    ) -> dict[str, Trials]:
        """Count ``action`` as one trial of the slip rate, which occurred if the move ``failed``."""
        return {"slip": Trials(int(failed), {"slip": int(action != NO_ACTION)})}

    def tally(self, state: GridState) -> dict[str, int]:
        """Return the metrics of ``state``: whether it is at a goal, and its collision count."""
        at_goal = int(self.rules.is_goal[self.rules.get_cell(state)])
        return {"at_goal": at_goal, "collisions": int(state.collision_count[0])}

    def shares(self, metrics: Mapping[str, int]) -> dict[str, float]:
        """Return the indicators ``at_goal`` and ``has_collided`` for ``metrics``."""
        return {
            "at_goal": float(metrics["at_goal"]),
            "has_collided": float(metrics["collisions"] > 0),
        }

    def _build_successors(self) -> IntArray:
        """Return ``[moves, cells]``: the neighbour, or the same cell with the collision label."""
        padded_layout = np.pad(self.layout, 1, constant_values=WALL)
        neighbours = np.array(
            [padded_layout[tuple((self._coordinates + 1 + offset).T)] for offset in MOVE_OFFSETS]
        )
        collision_indices = self.state_count + np.arange(self.state_count)
        return np.where(neighbours == WALL, collision_indices, neighbours)

    def _create_heuristic(self, subgoals: frozenset[Literal]) -> GridHeuristic:
        """Run Dijkstra's algorithm backward from the target cells, around the avoided ones."""
        from scipy import sparse  # SciPy is slow to import.

        cell_count = self.state_count
        is_target, is_avoided = np.zeros((2, cell_count), np.bool_)
        for predicate, argument, value in subgoals:
            if predicate != COLLISION:
                cells = self._goal_cells if predicate == AT_GOAL else argument
                (is_target if value else is_avoided)[cells] = True
        successors = self.rules.successors
        is_allowed = (successors < cell_count) & ~is_avoided[successors % cell_count]
        reversed_edges = successors[is_allowed], np.nonzero(is_allowed)[1]
        graph = sparse.csr_matrix(
            (np.ones(is_allowed.sum()), reversed_edges), (cell_count, cell_count)
        )
        distances = sparse.csgraph.dijkstra(graph, indices=np.flatnonzero(is_target), min_only=True)
        successor_distances = np.minimum(distances, cell_count)[successors % cell_count]
        return GridHeuristic(np.where(is_allowed, successor_distances, np.inf).argmin(axis=0))


@functools.lru_cache(maxsize=16)
def _get_exact_probabilities(rates: GridRates) -> list[Fraction]:
    """Return the probability of the intended move, and that of each other move."""
    exact_rates: Any = GridRates._make(map(to_fraction, rates))
    return [Fraction(get_move_probability(move, 0, exact_rates)) for move in (0, 1)]


def _round_probability(probability: Fraction) -> float:
    """Return the nearest float, which is 0 only for an impossible move."""
    return max(float(probability), math.ulp(0)) if probability else 0.0
