"""Continuous actions. The values of all controls are packed into one integer action."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from adaptive_robot.compilation import compilable

MAX_CONTROLS = 6
_BITS_PER_CONTROL = 10
_INTERVAL_COUNT = 1000  # Even, so that the midpoint of a range can be represented.


@compilable
class Controls(NamedTuple):
    """The range of each control, which is quantized to 1,001 evenly spaced values.

    Attributes:
        low: ``[controls]``, the minimum values.
        high: ``[controls]``, the maximum values.
    """

    low: NDArray[np.float64]
    high: NDArray[np.float64]

    def value(self, action: int, control: int) -> float:
        """Return the value that ``action`` gives the control with the index ``control``."""
        return float(
            self.low[control] + self.get_range_width(control) * decode_fraction(action, control)
        )

    def encode_value(self, control: int, value: float) -> int:
        """Return the bits that set ``control`` to ``value``. An action is the sum of these."""
        return encode_fraction(control, (value - self.low[control]) / self.get_range_width(control))

    def get_range_width(self, control: int) -> float:
        """Return the width of the range of ``control``."""
        return float(self.high[control] - self.low[control])


@compilable
def decode_fraction(action: int, control: int) -> float:
    """Return the value of ``control`` in ``action``, as a fraction of its range."""
    return (action >> _BITS_PER_CONTROL * control) % (1 << _BITS_PER_CONTROL) / _INTERVAL_COUNT


@compilable
def encode_fraction(control: int, fraction: float) -> int:
    """Return the bits that set ``control`` to ``fraction`` of its range, clamped to [0, 1]."""
    return int(max(0.0, min(fraction, 1.0)) * _INTERVAL_COUNT + 0.5) << _BITS_PER_CONTROL * control


class ControlPanel:
    """Named continuous controls, such as ``ControlPanel(speed=(0, 0.2), turn=(-1, 1))``.

    Attributes:
        names: The names of the controls, in order.
        controls: The compilable form, with which the rules decode an action.
    """

    def __init__(self, **ranges: Sequence[float]) -> None:
        low, high = np.array([*ranges.values()], float).reshape(-1, 2).T.copy()
        if not (1 <= len(ranges) <= MAX_CONTROLS and all(low < high) and all(high - low < np.inf)):
            raise ValueError(
                f"expected 1 to {MAX_CONTROLS} controls, each a finite (low, high), not {ranges}"
            )
        self.names, self.controls = list(ranges), Controls(low, high)
        self._decimals = [
            max(math.ceil(-math.log10(span / _INTERVAL_COUNT / 2)), 0) for span in high - low
        ]

    def action(self, **values: float) -> int:
        """Return the action that is nearest to ``values``, which are given by control name."""
        return sum(self.controls.encode_value(i, values[name]) for i, name in enumerate(self.names))

    def decode_action(self, action: int) -> Mapping[str, float]:
        """Return the value of each control in ``action``, by name."""
        return {name: self.controls.value(action, i) for i, name in enumerate(self.names)}

    def format_action(self, action: int) -> str:
        """Return the name of ``action``, such as ``speed 0.1500, turn -0.250``."""
        parts = zip(self.decode_action(action).items(), self._decimals, strict=True)
        return ", ".join(f"{name} {value:.{decimals}f}" for (name, value), decimals in parts)

    def parse_action(self, name: str) -> int | None:
        """Return the action whose name is exactly ``name``, or ``None``."""
        try:
            pairs = (part.split(" ") for part in name.split(", "))
            action = self.action(**{control: float(value) for control, value in pairs})
        except (KeyError, ValueError):
            return None
        return action if self.format_action(action) == name else None
