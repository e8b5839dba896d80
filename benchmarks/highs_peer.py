"""A grid's optimal policy as a linear program for HiGHS. It shares no code with the package.

A node is a step and a cell, before or after the first collision. Only reachable nodes are created.
The variables are their non-negative values. HiGHS solves that form ten times as fast as its dual,
whose variables are the occupancy measures of the moves.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, sparse

MOVES = ((0, 1), (1, 0), (0, -1), (-1, 0))


class LinearProgram(NamedTuple):
    """Has a row for each move at each node: the probability flow, and the terminal values."""

    flow: Any
    returns: np.ndarray
    collision_free: np.ndarray
    successes: np.ndarray

    def solve_max_return(
        self, p_sat: float, least_success: float | None = None, **settings: Any
    ) -> float | None:
        """Return the optimal return, or ``None`` if the bounds are infeasible."""
        constraints = [(self.collision_free, 1 - p_sat), (self.successes, least_success)]
        return self._maximize_objective(
            self.returns, [f for f in constraints if f[1] is not None], settings
        )

    def solve_min_risk(self, **settings: Any) -> float:
        """Return the minimum collision probability, regardless of the return."""
        return 1 - self._maximize_objective(self.collision_free, [], settings)

    def _maximize_objective(
        self, objective: np.ndarray, constraints: list[Any], settings: dict[str, Any]
    ) -> Any:
        """The first variable is the start's value, and the last are the Lagrange multipliers."""
        matrix = sparse.hstack(
            [-self.flow, *(coefficients[:, None] for coefficients, _ in constraints)], "csc"
        )
        costs = [
            1,
            *[0] * (self.flow.shape[1] - 1),
            *(-lower_bound for _, lower_bound in constraints),
        ]
        solution = optimize.linprog(costs, matrix, -objective, **settings)
        return solution.fun if solution.success else None


def build_linear_program(text: str, slip: float, steps: int, discount: float) -> LinearProgram:
    """Return the program for the map ``text``, whose rows are separated by whitespace."""
    cells = {(r, c): x for r, row in enumerate(text.split()) for c, x in enumerate(row) if x != "#"}

    def list_outcomes(
        cell: tuple[int, int], action: int
    ) -> Iterator[tuple[tuple[int, int], bool, float]]:
        for move, (down, right) in enumerate(MOVES):
            target, probability = (cell[0] + down, cell[1] + right), 1 - slip
            if probability := probability if move == action else slip / 3:
                yield (target, False, probability) if target in cells else (cell, True, probability)

    start = next(cell for cell, letter in cells.items() if letter == "S")
    nodes = [(0, start, False)]
    node_indices, flow, terminal_values = {nodes[0]: 0}, defaultdict(float), []
    for node_index, (step, cell, collided) in enumerate(nodes):
        for action in range(len(MOVES)):
            row, success, collision_free = len(terminal_values), 0.0, 0.0
            flow[row, node_index] += 1
            for target, collides, probability in list_outcomes(cell, action):
                node = step + 1, target, collided or collides
                if cells[target] == "G" or step + 1 == steps:
                    success += probability * (cells[target] == "G")
                    collision_free += probability * (not node[2])
                    continue
                if node_indices.setdefault(node, len(nodes)) == len(nodes):
                    nodes.append(node)
                flow[row, node_indices[node]] -= probability
            terminal_values.append((success * discount**step, collision_free, success))
    matrix = sparse.csc_matrix((list(flow.values()), tuple(zip(*flow, strict=True))))
    return LinearProgram(matrix, *np.array(terminal_values).T)
