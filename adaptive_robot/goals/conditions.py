"""Compiles conditions to a branching program, which compiled code evaluates without a stack."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from adaptive_robot.compilation import compilable
from adaptive_robot.core.rules import Rules
from adaptive_robot.core.state import IntArray, State
from adaptive_robot.core.vocabulary import Literal
from adaptive_robot.goals.formula import Conjunction, Disjunction, Formula

# The columns of an instruction. It tests one predicate, and jumps to a row or to an exit.
_PREDICATE, _ARGUMENT, _IF_TRUE, _IF_FALSE = range(4)
_EXIT_TRUE, _EXIT_FALSE = -1, -2


class ConditionCompiler:
    """Builds one program for many conditions. Each condition is identified by its entry point."""

    def __init__(self) -> None:
        self._instructions: list[tuple[int, int, int, int]] = []

    def add_conditions(self, conditions: Iterable[Formula]) -> list[int]:
        """Append ``conditions`` to the program, and return the entry point of each."""
        return [
            self._emit_instructions(condition, _EXIT_TRUE, _EXIT_FALSE) for condition in conditions
        ]

    def build_program(self) -> IntArray:
        """Return the program for ``evaluate_condition``, with shape ``[instructions, 4]``."""
        return np.array(self._instructions, np.int64).reshape(-1, 4)

    def _emit_instructions(self, condition: Formula, if_true: int, if_false: int) -> int:
        """Emit code that jumps to ``if_true`` or ``if_false``, and return its entry point."""
        if isinstance(condition, Literal):
            jumps = (if_true, if_false) if condition.value else (if_false, if_true)
            self._instructions.append((condition.predicate, condition.argument, *jumps))
            return len(self._instructions) - 1
        assert isinstance(condition, (Conjunction, Disjunction))
        # In reverse order, the jump target of each operand is already known.
        for operand in reversed(condition.operands):
            if isinstance(condition, Conjunction):
                if_true = self._emit_instructions(operand, if_true, if_false)
            else:
                if_false = self._emit_instructions(operand, if_true, if_false)
        return if_true if isinstance(condition, Conjunction) else if_false


@compilable
def evaluate_condition(
    program: IntArray, entry_point: int, rules: Rules, state: State, agent: int, action: int
) -> bool:
    """Return whether the condition at ``entry_point`` holds as ``agent`` takes ``action``."""
    row = entry_point
    while row >= 0:
        holds = rules.holds(state, agent, action, program[row, _PREDICATE], program[row, _ARGUMENT])
        row = program[row, _IF_TRUE] if holds else program[row, _IF_FALSE]
    return row == _EXIT_TRUE
