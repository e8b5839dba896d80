"""Normalizes the probability bounds of goals to upper limits on the probability of a bad event."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction

from adaptive_robot.core.rationals import to_fraction
from adaptive_robot.goals.goal import MAINTAIN, GoalSpec
from adaptive_robot.goals.syntax import Operation, SyntaxNode, format_node

RISK_TOLERANCE = 1e-12
"""The minimum relative distance that an optimal policy keeps from a limit, against rounding."""

_THRESHOLD_PATTERN = re.compile(r"\)\s*[<>]=?\s*([-+.\deE]+)\s*$")
_MIN_THRESHOLD = Decimal("1e-9999")  # A smaller one would need an enormous denominator.


@dataclass(frozen=True)
class RiskBound:
    """An upper limit on a risk. A maintain goal without ``P(...)`` has the limit 0.

    Attributes:
        goal: The goal that states the bound.
        violating_value: The truth value of the goal's path formula whose probability is the risk.
        limit: The maximum risk, ``p_sat``.
        is_strict: Whether a risk equal to ``limit`` violates the bound.
    """

    goal: GoalSpec
    violating_value: bool
    limit: float
    is_strict: bool

    @property
    def comparison(self) -> str:
        """The required relation of the risk to ``limit``: ``<`` or ``<=``."""
        return "<" if self.is_strict else "<="

    @property
    def is_explicit(self) -> bool:
        """Whether the goal's formula has a ``P`` operator."""
        return self.goal.interpretation.probability_bound is not None

    @property
    def event_key(self) -> tuple[SyntaxNode, bool]:
        """A key for the bad event that is independent of the goal's name and of whitespace."""
        return self.goal.interpretation.body, self.violating_value

    @property
    def event_formula(self) -> str:
        """The bad event as the text of a path formula."""
        body = self.goal.interpretation.body
        return format_node(body if self.violating_value else Operation("not", (body,)))

    def format_with_limit(self, limit: float) -> str:
        """Return the goal's formula with ``limit`` as its maximum risk."""
        threshold = limit if self.violating_value else _compute_complement(limit)
        if not self.is_explicit:
            return f"P({self.goal.formula}) >= {threshold!r}"
        return re.sub(r"[-+.\deE]+$", repr(threshold), self.goal.formula)

    @functools.cached_property
    def exact_limit(self) -> Fraction:
        """``limit`` without rounding, which turns ``1 - 1e-20`` into 1 and drops an 18th digit."""
        if match := _THRESHOLD_PATTERN.search(self.goal.formula):
            decimal = Decimal(match[1])
            threshold = Fraction(decimal and max(decimal, _MIN_THRESHOLD))
            return threshold if self.violating_value else 1 - threshold
        return to_fraction(self.limit)

    def is_satisfied_by(
        self, risk: float | Fraction, relative_error: float = RISK_TOLERANCE / 2
    ) -> bool:
        """Return whether ``risk``, which is not a sample estimate, is certain to meet the bound.

        A fraction is exact. A float must meet the bound even if it is ``relative_error`` too low.
        """
        if not isinstance(risk, Fraction):
            risk = Fraction(min(risk * (1 + relative_error), 1))
        return risk < self.exact_limit if self.is_strict else risk <= self.exact_limit


def get_risk_bounds(goals: Sequence[GoalSpec]) -> list[RiskBound]:
    """Return the risk bounds that ``goals`` state, with those of maintain goals first."""
    bounds = []
    for goal in sorted(goals, key=lambda goal: goal.kind != MAINTAIN):
        if stated_bound := goal.interpretation.probability_bound:
            is_upper_bound, threshold = stated_bound.is_upper_bound, stated_bound.probability
            limit = threshold if is_upper_bound else _compute_complement(threshold)
            is_strict = "=" not in stated_bound.comparison
            bounds.append(RiskBound(goal, is_upper_bound, limit, is_strict))
        elif goal.kind == MAINTAIN:
            bounds.append(RiskBound(goal, violating_value=False, limit=0.0, is_strict=False))
    return bounds


def _compute_complement(probability: float) -> float:
    """Return ``1 - probability`` in decimal arithmetic, so that 0.7 gives exactly 0.3."""
    return float(1 - Decimal(repr(probability)))
