"""The product automaton, unrolled over the steps of a finite horizon.

A stage is a pair of a step and an automaton state. An edge is a stage and the letter that is read
next. Each measure of an episode (return, success, length and risks) is a sum over its edges, so
solvers, evaluation and simulation need no knowledge of formulas.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from adaptive_robot.core.state import BoolArray, FloatArray, IntArray
from adaptive_robot.errors import InputError
from adaptive_robot.synthesis.product_automaton import INITIAL_AUTOMATON_STATE, ProductAutomaton

RETURN_INDEX, SUCCESS_INDEX, LENGTH_INDEX, FIRST_RISK_INDEX = range(4)
"""Indices on the axis of measures. From ``FIRST_RISK_INDEX`` on, there is one for each bound."""

ROOT_STAGE = 0
"""The stage before the initial state is read. It has no decision."""

MAX_POLICY_ENTRIES = 50_000_000
MAX_EDGES = 5_000_000


class UnrolledAutomaton(NamedTuple):
    """The stages, ordered by step. The index one past the last stage denotes the episode's end.

    Attributes:
        letters: ``[labels, states]``, the letter of each labelled state.
        step_indices: ``[stages]``. That of ``ROOT_STAGE`` is -1.
        automaton_states: ``[stages]``.
        next_stages: ``[stages, letters]``, the target of each edge.
        increments: ``[stages, letters, measures]``, what each edge adds to each measure.
    """

    letters: IntArray
    step_indices: IntArray
    automaton_states: IntArray
    next_stages: IntArray
    increments: FloatArray


class TerminalOutcomes(NamedTuple):
    """The outcome of an episode that ends in each automaton state.

    Attributes:
        reward: ``[automaton states]``, the undiscounted terminal reward.
        is_success: ``[automaton states]``, whether all goals to achieve are true.
        is_violated: ``[automaton states, bounds]``, whether the episode counts toward the risk.
        is_irrecoverable: ``[automaton states, bounds]``, whether it does for every continuation.
    """

    reward: FloatArray
    is_success: BoolArray
    is_violated: BoolArray
    is_irrecoverable: BoolArray


def enumerate_stages(automaton: ProductAutomaton, horizon: int) -> tuple[IntArray, IntArray]:
    """Return the step index and the automaton state of each stage within ``horizon`` steps.

    Raises:
        InputError: The stages exceed ``MAX_POLICY_ENTRIES`` or ``MAX_EDGES``.
    """
    state_count, letter_count = automaton.letters.shape[1], automaton.successors.shape[1]
    max_stages = min(MAX_POLICY_ENTRIES // state_count, MAX_EDGES // letter_count)
    layer: tuple[int, ...] = (INITIAL_AUTOMATON_STATE,)
    automaton_states, layer_sizes = [INITIAL_AUTOMATON_STATE], [1]
    next_layers: dict[tuple[int, ...], tuple[int, ...]] = {}
    for _ in range(horizon):
        if layer not in next_layers:
            targets = np.unique(automaton.successors[list(layer)])
            next_layers[layer] = tuple(targets[~automaton.is_terminal[targets]].tolist())
        if not (layer := next_layers[layer]):
            break
        automaton_states += layer
        layer_sizes.append(len(layer))
        # A layer that maps to itself repeats until the horizon, so the error can be raised early.
        is_fixed_point = next_layers.get(layer) == layer
        if len(automaton_states) > max_stages or (is_fixed_point and horizon > max_stages):
            raise InputError(
                f"{state_count:,} states and {horizon:,} steps are too many for a policy with "
                f"these goals, which can hold {MAX_POLICY_ENTRIES:,} entries; use fewer steps or "
                "larger cells",
                key=("steps",),
            )
    return np.arange(-1, len(layer_sizes) - 1).repeat(layer_sizes), np.array(automaton_states)


def unroll_automaton(
    automaton: ProductAutomaton, outcomes: TerminalOutcomes, horizon: int, discount: float
) -> UnrolledAutomaton:
    """Unroll ``automaton`` over ``horizon`` steps, with its ``outcomes`` as edge increments.

    A risk is counted on the first edge that makes the violation certain, so later stages do not
    affect it. The terminal reward is multiplied by ``discount`` to the power of the step index.
    """
    step_indices, sources = enumerate_stages(automaton, horizon)
    steps = step_indices[:, None]
    targets = automaton.successors[sources]
    is_last = automaton.is_terminal[targets] | (steps + 1 == horizon)

    # Stages are sorted by the key ``step * stride + automaton state``.
    stride = len(automaton.successors)
    next_stages = np.searchsorted(step_indices * stride + sources, (steps + 1) * stride + targets)
    next_stages = np.where(is_last, len(step_indices), next_stages)

    is_irrecoverable = outcomes.is_irrecoverable
    is_certain = is_irrecoverable[targets] | (is_last[..., None] & outcomes.is_violated[targets])
    increments = np.empty((*targets.shape, FIRST_RISK_INDEX + is_irrecoverable.shape[1]))
    increments[..., RETURN_INDEX] = is_last * outcomes.reward[targets] * discount ** steps.clip(0)
    increments[..., SUCCESS_INDEX] = is_last & outcomes.is_success[targets]
    increments[..., LENGTH_INDEX] = steps >= 0
    increments[..., FIRST_RISK_INDEX:] = is_certain & ~is_irrecoverable[sources][:, None]
    return UnrolledAutomaton(automaton.letters, step_indices, sources, next_stages, increments)
