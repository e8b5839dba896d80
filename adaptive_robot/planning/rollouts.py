"""Fixed rollout policies: random, heuristic and tabular. Each implements ``RolloutPolicy``."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from adaptive_robot.compilation import compilable
from adaptive_robot.core.rules import NO_ACTION, Heuristic, Rules
from adaptive_robot.core.state import IntArray
from adaptive_robot.planning.simulation import RolloutPolicy, Simulator

_STAGE, _STEP = range(2)  # Indices into `TableRollout.cursor`.


@compilable
class RandomRollout(NamedTuple):
    """The uniformly random rollout policy of plain UCT."""

    placeholder: int = 0

    def reset(self) -> None:
        """Do nothing, because the policy is stateless."""

    def propose_action(self, simulator: Simulator) -> int:
        """Return ``NO_ACTION``, so that ``simulator`` samples one of the allowed actions."""
        return NO_ACTION


@compilable
class FastRandomRollout(NamedTuple):
    """A random rollout policy for rules that can sample an action without listing all of them."""

    placeholder: int = 0

    def reset(self) -> None:
        """Do nothing, because the policy is stateless."""

    def propose_action(self, simulator: Simulator) -> int:
        """Return a uniformly random legal action from the rules' ``random_action``."""
        rules: Any = simulator.rules
        key, scratch = simulator.get_decision_key(), simulator.allowed_actions
        return int(rules.random_action(simulator.belief, simulator.agent, scratch, key))


@compilable
class HeuristicRollout(NamedTuple):
    """Follows the domain's heuristic."""

    heuristic: Heuristic

    def reset(self) -> None:
        """Do nothing, because the policy is stateless."""

    def propose_action(self, simulator: Simulator) -> int:
        """Return the heuristic's action. It is given the agent's belief, never the ground truth."""
        return self.heuristic.suggest(simulator.rules, simulator.belief, simulator.agent)


@compilable
class TableRollout(NamedTuple):
    """Follows a deterministic tabular policy, in a finite domain whose states have a ``number``.

    A stage is a pair of a step and a state of the product automaton.

    Attributes:
        actions: ``[stages, positions]``, the action to take.
        next_stages: ``[stages, letters]``, the successor stage.
        letters: ``[states]``, the letter of each state number.
        initial_stage: The stage at which every trajectory starts.
        cursor: ``[2]``, scratch space for the current stage and the step that it belongs to.
    """

    actions: NDArray[np.uint8]
    next_stages: IntArray
    letters: IntArray
    initial_stage: int
    cursor: IntArray

    def reset(self) -> None:
        """Return to ``initial_stage``."""
        self.cursor[_STAGE] = self.initial_stage
        self.cursor[_STEP] = 0

    def propose_action(self, simulator: Simulator) -> int:
        """Advance the stage if a step has passed, and return the table's action."""
        state_number, step = simulator.belief.flat_index[0], simulator.trajectory[0]["step"]
        stage_count, position_count = self.actions.shape
        cursor = self.cursor
        if step > cursor[_STEP] and cursor[_STAGE] < stage_count:
            cursor[_STAGE] = self.next_stages[cursor[_STAGE], self.letters[state_number]]
            cursor[_STEP] = step
        stage = min(cursor[_STAGE], stage_count - 1)
        return int(self.actions[stage, state_number % position_count])


def create_random_rollout(rules: Rules) -> RolloutPolicy:
    """Return the fastest random rollout policy that ``rules`` support."""
    return FastRandomRollout() if hasattr(rules, "random_action") else RandomRollout()
