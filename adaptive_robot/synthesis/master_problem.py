"""The restricted master problem of column generation: the best mixture of known policies.

It is a linear programme with one row for each risk limit, and it grows by one column at a time. On
a small map, one call of SciPy's solver would take longer than all the backward induction, and its
tolerances would hide a small risk. This is therefore the revised simplex method in exact fractions.
"""

from __future__ import annotations

from fractions import Fraction

import numpy as np

from adaptive_robot.core.state import FloatArray

_Vector = list[Fraction]


class MasterProblem:
    """A two-phase simplex solver, which re-optimizes after each new column.

    Phase one minimizes the total excess of the risks over the limits. Phase two maximizes the
    return. The last row is the convexity constraint, by which the weights sum to 1.

    With k limits, variables 0 to k - 1 are their slacks, and the policies' weights follow. The
    artificial variable for the excess in a row has the negative index ``~row``.

    The arrays of limits and risks may hold floats or fractions.

    Attributes:
        duals: The exact values of ``multipliers``, followed by that of ``convexity_dual``.
    """

    def __init__(
        self, limits: FloatArray, first_return: float | Fraction, first_risks: FloatArray
    ) -> None:
        """Start phase one from one policy. ``limits`` and ``first_risks`` are ``[bounds]``."""
        self._limit_count = len(limits)
        self._columns = [self._create_unit_vector(row) for row in range(self._limit_count)]
        self._returns = [Fraction()] * self._limit_count
        self._append_column(first_return, first_risks)
        self._basis: list[int] = []
        self._basic_values: _Vector = []
        self._basis_inverse: list[_Vector] = []
        for row, (limit, risk) in enumerate(zip(limits, self._columns[-1], strict=False)):
            slack = Fraction(limit) - risk
            sign = 1 if slack >= 0 else -1
            self._basis.append(row if slack >= 0 else ~row)
            self._basic_values.append(sign * slack)
            entries = (*self._create_unit_vector(row)[:-1], -risk)
            self._basis_inverse.append([sign * entry for entry in entries])
        self._basis.append(self._limit_count)
        self._basic_values.append(Fraction(1))
        self._basis_inverse.append(self._create_unit_vector(self._limit_count))
        self._is_phase_two = False
        self._run_simplex()

    @property
    def has_excess(self) -> bool:
        """Whether a risk of the mixture exceeds its limit."""
        solution = zip(self._basis, self._basic_values, strict=True)
        return any(variable < 0 and value > 0 for variable, value in solution)

    @property
    def multipliers(self) -> FloatArray:
        """``[bounds]``, the Lagrange multiplier of each risk limit."""
        return np.array(self.duals[:-1], float)

    @property
    def convexity_dual(self) -> float:
        """The value that a column's ``return - risks @ multipliers`` must exceed to enter."""
        return float(self.duals[-1])

    @property
    def weights(self) -> dict[int, Fraction]:
        """The positive weights, keyed by the policy's index in the order of insertion."""
        return {
            variable - self._limit_count: value
            for variable, value in sorted(zip(self._basis, self._basic_values, strict=True))
            if variable >= self._limit_count and value > 0
        }

    def add_column(self, expected_return: float | Fraction, risks: FloatArray) -> None:
        """Add a policy with ``expected_return`` and ``risks`` (``[bounds]``), and re-optimize."""
        self._append_column(expected_return, risks)
        self._run_simplex()

    def start_phase_two(self) -> None:
        """Relax each limit by its remaining excess, and maximize the return from now on."""
        for row, variable in enumerate(self._basis):
            if variable < 0:
                self._basis[row] = ~variable
                self._basic_values[row] = Fraction()
                self._basis_inverse[row] = [-entry for entry in self._basis_inverse[row]]
        self._is_phase_two = True
        self._run_simplex()

    def _run_simplex(self) -> None:
        """Pivot until optimal, by Bland's rule: the lowest eligible index enters, and leaves."""
        while True:
            coefficients = list(map(self._get_objective_coefficient, self._basis))
            self.duals = [
                _compute_dot_product(coefficients, list(column))
                for column in zip(*self._basis_inverse, strict=True)
            ]
            improving_variables = (
                variable
                for variable, column in enumerate(self._columns)
                if variable not in self._basis
                and self._get_objective_coefficient(variable)
                > _compute_dot_product(self.duals, column)
            )
            if (entering := next(improving_variables, None)) is None:
                return
            self._pivot_basis(entering)

    def _pivot_basis(self, entering: int) -> None:
        """Exchange the variable ``entering`` for the one that the minimum ratio test selects."""
        inverse = self._basis_inverse
        direction = [_compute_dot_product(row, self._columns[entering]) for row in inverse]
        step_length, _, leaving_row = min(
            (self._basic_values[row] / coefficient, self._basis[row], row)
            for row, coefficient in enumerate(direction)
            if coefficient > 0
        )
        pivot_row = [entry / direction[leaving_row] for entry in inverse[leaving_row]]
        for row, coefficient in enumerate(direction):
            if row != leaving_row:
                self._basic_values[row] -= coefficient * step_length
                entries = zip(inverse[row], pivot_row, strict=True)
                inverse[row] = [entry - coefficient * pivot for entry, pivot in entries]
        self._basis[leaving_row] = entering
        self._basic_values[leaving_row] = step_length
        inverse[leaving_row] = pivot_row

    def _get_objective_coefficient(self, variable: int) -> Fraction:
        if self._is_phase_two:
            return self._returns[variable]
        return Fraction(-1 if variable < 0 else 0)

    def _append_column(self, expected_return: float | Fraction, risks: FloatArray) -> None:
        self._returns.append(Fraction(expected_return))
        self._columns.append([*map(Fraction, risks.tolist()), Fraction(1)])

    def _create_unit_vector(self, row: int) -> _Vector:
        return [Fraction(index == row) for index in range(self._limit_count + 1)]


def _compute_dot_product(left: _Vector, right: _Vector) -> Fraction:
    return sum((a * b for a, b in zip(left, right, strict=True) if a and b), Fraction())
