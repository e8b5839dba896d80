"""Restricts a planner to the actions that the hard constraints allow."""

from __future__ import annotations

from typing import NamedTuple

from adaptive_robot.compilation import compilable, out_of_line
from adaptive_robot.compilation.primitives import copy_arrays
from adaptive_robot.core.rules import NO_ACTION, Rules
from adaptive_robot.core.state import IntArray, Rates, State
from adaptive_robot.goals.objective import Objective


@compilable
class Shield(NamedTuple):
    """Tests an action by simulating it to completion, deterministically, on a copy of the state.

    Attributes:
        deterministic_rates: The domain's rates with every probability set to 0.
        hazard_rates: Rates at which every action that can cause a violation by failing does fail.
        has_hazards: Whether ``hazard_rates`` differ from ``deterministic_rates``.
        scratch_state: Scratch space for the state.
        scratch_automaton_states: ``[clauses]``, scratch space for the automaton states.
        joint_action: ``[agents]``, with ``NO_ACTION`` for all other agents.
    """

    deterministic_rates: Rates
    hazard_rates: Rates
    has_hazards: bool
    scratch_state: State
    scratch_automaton_states: IntArray
    joint_action: IntArray

    def list_allowed_actions(
        self,
        objective: Objective,
        automaton_states: IntArray,
        rules: Rules,
        state: State,
        agent: int,
        actions: IntArray,
    ) -> int:
        """Write the allowed actions of ``agent`` into ``actions``, and return their number.

        These are the legal actions that violate no hard constraint or, if there are none, those
        with the lowest violation score.
        """
        legal_count = rules.legal_actions(state, agent, actions)
        if not objective.has_hard_constraints:
            return legal_count
        allowed_count, min_score = 0, 0
        for index in range(legal_count):
            action = actions[index]
            score = self.score_violations(objective, automaton_states, rules, state, agent, action)
            if index == 0 or score < min_score:
                allowed_count, min_score = 0, score
            if score == min_score:
                actions[allowed_count] = action
                allowed_count += 1
        return allowed_count

    def score_violations(
        self,
        objective: Objective,
        automaton_states: IntArray,
        rules: Rules,
        state: State,
        agent: int,
        action: int,
    ) -> int:
        """Return the weighted number of hard constraints that ``action`` violates, or may."""
        score = 0
        for is_hazard in range(1 + self.has_hazards):
            rates = self.hazard_rates if is_hazard else self.deterministic_rates
            score += self.score_outcome(
                objective, automaton_states, rules, state, agent, action, rates
            )
        return score

    @out_of_line
    def score_outcome(
        self,
        objective: Objective,
        automaton_states: IntArray,
        rules: Rules,
        state: State,
        agent: int,
        action: int,
        rates: Rates,
    ) -> int:
        """Return the weighted number of hard constraints that ``action`` violates at ``rates``.

        A violation in the current step outweighs all violations that are predicted for later ones.
        """
        clause_count = len(automaton_states)
        predicted, predicted_state = self.scratch_automaton_states, self.scratch_state
        for clause in range(clause_count):
            predicted[clause] = automaton_states[clause]
        copy_arrays(state, predicted_state)
        score, weight = 0, clause_count + 1
        while True:
            for clause in range(clause_count):
                row = objective.clauses[clause]
                # The next action is not chosen yet, so a clause about it cannot be violated yet.
                is_undecided = action == NO_ACTION and row["depends_on_action"]
                if (
                    row["is_hard_constraint"]
                    and not is_undecided
                    and not objective.is_violated(clause, predicted[clause])
                ):
                    # The clause is not reset, so it counts at most once.
                    score += weight * objective.step_clause(
                        predicted, clause, rules, predicted_state, agent, action, False
                    )
            if action == NO_ACTION:
                return score
            self.joint_action[agent] = action
            rules.step(predicted_state, self.joint_action, rates, 0)
            action, weight = rules.ongoing_action(predicted_state, agent), 1
