"""The rules of the grid world. Its step function and its transition table share one slip model."""

from __future__ import annotations

from typing import NamedTuple

from adaptive_robot.compilation import compilable
from adaptive_robot.core.rng import uniform
from adaptive_robot.core.rules import NO_ACTION
from adaptive_robot.core.state import BoolArray, IntArray
from adaptive_robot.fileio.serialization import json_keys

MOVE_NAMES = ("north", "east", "south", "west")
MOVE_OFFSETS = ((-1, 0), (0, 1), (1, 0), (0, -1))
"""The row and column offset of each move. Rows count from the top."""
MOVE_COUNT = len(MOVE_NAMES)

AT_GOAL, COLLISION, AT = range(3)
"""The numbers of the predicates."""


@json_keys(slip="slip")
class GridRates(NamedTuple):
    """``slip`` is the probability that a move other than the chosen one is executed."""

    slip: float


class GridState(NamedTuple):
    """The state of the robot.

    Attributes:
        flat_index: ``[1]``, its cell index, plus the number of cells if it has just collided.
        collision_count: ``[1]``, its collisions so far.
    """

    flat_index: IntArray
    collision_count: IntArray


@compilable
def get_move_probability(move: int, action: int, rates: GridRates) -> float:
    """Return the probability that ``action`` executes ``move``. All slips are equally likely."""
    return 1 - rates.slip if move == action else rates.slip / (MOVE_COUNT - 1)


@compilable
def sample_move(action: int, rates: GridRates, key: int) -> int:
    """Return the move that ``action`` executes with the RNG key ``key``.

    Whether it slips is independent of ``action``, so planners see common random numbers.
    """
    sample = uniform(key, 0)
    for rotation in range(MOVE_COUNT - 1):
        move = (action + rotation) % MOVE_COUNT
        sample -= get_move_probability(move, action, rates)
        if sample < 0:
            return move
    return (action + MOVE_COUNT - 1) % MOVE_COUNT


@compilable
class GridRules(NamedTuple):
    """The dynamics on the free cells, which are indexed in row-major order.

    Attributes:
        successors: ``[moves, cells]``, the flat index that each move leads to.
        is_goal: ``[cells]``.
    """

    successors: IntArray
    is_goal: BoolArray

    def get_cell(self, state: GridState) -> int:
        """Return the index of the robot's cell in ``state``."""
        return int(state.flat_index[0]) - len(self.is_goal) * self.has_collided(state)

    def has_collided(self, state: GridState) -> bool:
        """Return whether the move into ``state`` hit a wall or the edge of the map."""
        return bool(state.flat_index[0] >= len(self.is_goal))

    def legal_actions(self, state: GridState, agent: int, actions: IntArray) -> int:
        """Write the four moves into ``actions``, and return their count. Waiting is not legal."""
        for move in range(MOVE_COUNT):
            actions[move] = move
        return MOVE_COUNT

    def ongoing_action(self, state: GridState, agent: int) -> int:
        """Return ``NO_ACTION``, because each move lasts one step."""
        return NO_ACTION

    def step(self, state: GridState, actions: IntArray, rates: GridRates, key: int) -> int:
        """Apply ``actions[0]`` to ``state`` in place, and return 1 if it slipped, or else 0."""
        if actions[0] == NO_ACTION:
            state.flat_index[0] = self.get_cell(state)
            return 0
        move = sample_move(int(actions[0]), rates, key)
        state.flat_index[0] = self.successors[move, self.get_cell(state)]
        state.collision_count[0] += self.has_collided(state)
        return int(move != actions[0])

    def holds(
        self, state: GridState, agent: int, action: int, predicate: int, argument: int
    ) -> bool:
        """Return whether ``predicate`` is true in ``state``. ``argument`` is the cell of ``AT``."""
        if predicate == COLLISION:
            return self.has_collided(state)
        if predicate == AT_GOAL:
            return bool(self.is_goal[self.get_cell(state)])
        return self.get_cell(state) == argument


@compilable
class GridHeuristic(NamedTuple):
    """A heuristic policy that follows a shortest path to the subgoals, and ignores slips."""

    moves: IntArray  # [cells]

    def suggest(self, rules: GridRules, state: GridState, agent: int) -> int:
        """Return the first move of the shortest path from the robot's cell in ``state``."""
        return int(self.moves[rules.get_cell(state)])
