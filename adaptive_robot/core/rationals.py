"""Recovers the rational numbers that floating-point probabilities stand for."""

from __future__ import annotations

from collections.abc import Iterable
from fractions import Fraction

RELATIVE_TOLERANCE = 2.0**-50
"""The default relative distance between a float and its rational number: a few roundings."""

_MAX_DENOMINATOR = 1_000_000


def to_fraction(value: float) -> Fraction:
    """Return the shortest decimal that rounds to ``value``, so that 0.45 gives exactly 9/20."""
    return Fraction(str(value))


def rationalize_probability(
    value: float, absolute_tolerance: float = 0.0, max_denominator: int = _MAX_DENOMINATOR
) -> Fraction:
    """Return a fraction with a small denominator that is close to ``value``, or else its decimal.

    Both ``1 / 3`` and ``(1 - 1 / 3) / 2`` give 1/3. A positive value never gives 0.
    """
    decimal = to_fraction(value)
    candidate = decimal.limit_denominator(max_denominator)
    tolerance = max(RELATIVE_TOLERANCE * float(value), absolute_tolerance)
    return candidate if candidate and abs(candidate - decimal) <= tolerance else decimal


def normalize_distribution(probabilities: Iterable[Fraction]) -> list[Fraction]:
    """Return ``probabilities`` with the largest one adjusted, so that their sum is exactly 1."""
    distribution = list(probabilities)
    distribution[distribution.index(max(distribution))] += 1 - sum(distribution)
    return distribution


def rationalize_distribution(probabilities: Iterable[float]) -> list[Fraction]:
    """Return the exact distribution that the rounded ``probabilities`` stand for."""
    return normalize_distribution(map(rationalize_probability, probabilities))
