"""Executes a policy at run time. A controller is stateless, so it can start at any step."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from adaptive_robot.core.finite_domain import FiniteDomain
from adaptive_robot.core.state import Document, IntArray, State
from adaptive_robot.goals.tracker import GoalStatus
from adaptive_robot.synthesis.policy import MixedPolicy, sample_component
from adaptive_robot.synthesis.policy_file import decode_policy
from adaptive_robot.synthesis.product_automaton import ProductAutomaton
from adaptive_robot.synthesis.unrolled_automaton import ROOT_STAGE, enumerate_stages

_MAX_CACHED_CONTROLLERS = 16
_controller_cache: dict[object, PolicyController] = {}


class PolicyController:
    """Looks up the actions of a policy that has been checked against its domain and goals."""

    def __init__(
        self, policy: MixedPolicy, automaton: ProductAutomaton, stages: tuple[IntArray, IntArray]
    ) -> None:
        """Store the policy. ``stages`` holds the step index and automaton state of each stage."""
        self.policy = policy
        self._automaton = automaton
        self._step_indices, self._automaton_states = stages

    def select_action(
        self, state: State, statuses: Sequence[GoalStatus], step: int, mixture_seed: int
    ) -> int:
        """Return the action in ``state`` at ``step``, given the goals' ``statuses``.

        ``mixture_seed`` selects the component of the mixture.
        """
        action_table = self.policy.action_tables[
            sample_component(self.policy.weights.tolist(), mixture_seed)
        ]
        state_index = state.flat_index[0] % action_table.shape[1]
        return int(action_table[self.find_stage(state, statuses, step), state_index])

    def find_stage(self, state: State, statuses: Sequence[GoalStatus], step: int) -> int:
        """Return the stage for ``state`` at ``step``, given the goals' ``statuses``.

        If the analyzer has missed steps, that stage may not exist. The result is then the nearest
        stage with the same automaton state, or the nearest stage of all if there is none.
        """
        automaton_state = self._automaton.find_state(statuses, int(state.flat_index[0]))
        is_match = self._automaton_states == automaton_state
        is_match[ROOT_STAGE] = False
        candidates = np.flatnonzero(is_match if is_match.any() else self._step_indices >= 0)
        return int(candidates[np.abs(self._step_indices[candidates] - step).argmin()])


def get_controller(
    document: Document, domain: FiniteDomain, statuses: Sequence[GoalStatus]
) -> PolicyController:
    """Return the controller of the policy ``document`` in ``domain`` for the goals of ``statuses``.

    Controllers are cached, so that the episodes of a validation share them.
    """
    specs = [status.spec for status in statuses]
    key = document["checksum"], *specs
    if (controller := _controller_cache.get(key)) is None:
        if len(_controller_cache) >= _MAX_CACHED_CONTROLLERS:
            _controller_cache.clear()
        automaton = ProductAutomaton(domain, specs)
        stages = enumerate_stages(automaton, document["assumptions"]["steps"])
        policy = decode_policy(document, domain, stage_count=len(stages[0]))
        controller = _controller_cache[key] = PolicyController(policy, automaton, stages)
    return controller
