"""Goals: named formulas to achieve or to maintain, split into clauses with one automaton each."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from adaptive_robot.core.vocabulary import Vocabulary
from adaptive_robot.fileio.serialization import json_keys
from adaptive_robot.goals.automaton import Automaton, build_automaton
from adaptive_robot.goals.formula import (
    FALSE,
    TRUE,
    Conjunction,
    Formula,
    Release,
    Until,
    ground_formula,
    is_condition,
    iter_conjuncts,
    iter_literals,
    iter_subformulas,
)
from adaptive_robot.goals.interpretation import add_implicit_operator
from adaptive_robot.goals.syntax import ParsedFormula, ProbabilityBound

ACHIEVE = "achieve"
MAINTAIN = "maintain"


@json_keys(name="name", kind="kind", formula="formula", reward="reward")
@dataclass(frozen=True)
class GoalSpec:
    """A goal as the scenario states it.

    Attributes:
        name: The goal's key in the scenario.
        kind: ``achieve`` or ``maintain``.
        formula: The text of the formula.
        reward: The reward per step while the goal holds, or the penalty for violating it.
    """

    name: str
    kind: str
    formula: str
    reward: float

    @property
    def is_chance_constraint(self) -> bool:
        """Whether it is a maintain goal with ``P(...)``, which no single episode can violate."""
        return self.kind == MAINTAIN and re.match(r"P\s*\(", self.formula) is not None

    @property
    def is_hard_constraint(self) -> bool:
        """Whether it is a maintain goal without ``P(...)``, which no episode may violate."""
        return self.kind == MAINTAIN and not self.is_chance_constraint

    @property
    def interpretation(self) -> ParsedFormula:
        """The formula with its implicit operator. A syntax error raises ``InputError``."""
        return _interpret_formula(self.formula, self.kind)

    @property
    def expected_value(self) -> bool:
        """The desired truth value of the path formula: false under an upper probability bound."""
        bound = self.interpretation.probability_bound
        return not (bound and bound.is_upper_bound)


@functools.lru_cache(maxsize=256)
def _interpret_formula(text: str, kind: str) -> ParsedFormula:
    # pyparsing is slow to import, and half of a mission's processes only forward goals.
    from adaptive_robot.goals.parser import parse_formula

    return add_implicit_operator(parse_formula(text), is_invariant=kind == MAINTAIN)


@dataclass(frozen=True)
class Clause:
    """One conjunct of a goal.

    Attributes:
        automaton: The automaton that monitors the conjunct.
        conditions: The condition for each bit of the automaton's letters.
        depends_on_action: Whether any condition has a predicate about the agent's action.
        deadlines: The bounded ``F`` and ``U`` formulas that the goal requires.
        is_invariant: Whether it has the form ``G φ``.
    """

    automaton: Automaton
    conditions: tuple[Formula, ...]
    depends_on_action: bool
    deadlines: tuple[Until, ...]
    is_invariant: bool


@dataclass(frozen=True)
class Goal:
    """A goal that is grounded in one domain.

    Attributes:
        spec: The goal as the scenario states it.
        probability_bound: The bound of its ``P`` operator, or ``None`` if there is none.
        clauses: An episode satisfies the goal if it satisfies each of these.
        target: The condition of an achieve goal of the form ``F condition``, otherwise ``None``.
            Its reward depends on whether the condition holds now, not on whether it once held.
        is_latched: Whether it suffices that ``target`` once held, because it excludes other goals.
    """

    spec: GoalSpec
    probability_bound: ProbabilityBound | None
    clauses: tuple[Clause, ...]
    target: Formula | None
    is_latched: bool = False

    @property
    def is_hard_constraint(self) -> bool:
        """Whether actions that violate the goal are forbidden."""
        return self.spec.is_hard_constraint

    @property
    def awaited_conditions(self) -> list[Formula]:
        """The conditions that a maintain goal requires by a deadline."""
        clauses = self.clauses if self.spec.kind == MAINTAIN else ()
        deadlines = (until for clause in clauses for until in clause.deadlines)
        return [until.right for until in deadlines if is_condition(until.right)]

    @property
    def reward_conditions(self) -> list[Formula]:
        """The conditions that each earn the reward per step: ``all`` members, and the target.

        A target that is itself an ``all`` earns no reward beyond that of its members. A latched
        target earns its reward through its clause.
        """
        if self.target is None:
            return []
        members = list(_iter_quantified_members(self.target))
        is_quantified = isinstance(self.target, Conjunction) and self.target.is_quantified
        return members if is_quantified or self.is_latched else [*members, self.target]

    def get_unsupported_reason(self, strategy: str, agent_count: int) -> str | None:
        """Return why ``strategy`` cannot pursue the goal with ``agent_count`` agents, or ``None``.

        Validation can still measure an unsupported goal.
        """
        bound = self.probability_bound
        if self.spec.kind == ACHIEVE:
            if bound and bound.is_upper_bound:
                return (
                    "an achieve goal requires a lower bound, as in P(F ...) >= 0.9, "
                    f"not '{bound.comparison} {bound.probability:g}'"
                )
        elif strategy == "policy":
            return None
        elif bound:
            if strategy != "mcts" or agent_count > 1:
                planner = "a team" if agent_count > 1 else f"the strategy '{strategy}'"
                return (
                    f"{planner} cannot enforce a probability bound; use mcts with one robot, "
                    "or state an invariant, as in G not at(kitchen)"
                )
        elif any(clause.automaton.has_pending_cycle for clause in self.clauses):
            return (
                "restricting actions cannot enforce this goal, because it can be postponed "
                "indefinitely; give its F or U a bound, as in F<=20, or make it an achieve goal"
            )
        return None


def build_goal(spec: GoalSpec, vocabulary: Vocabulary) -> Goal:
    """Parse ``spec``, ground it in ``vocabulary`` and build its automata.

    Raises:
        InputError: The formula has a syntax error or an unknown name, or exceeds a size limit.
    """
    parsed = spec.interpretation
    formula = ground_formula(parsed.body, vocabulary)
    undecided_value = spec.expected_value if spec.kind == MAINTAIN else None
    action_predicates = vocabulary.action_predicates
    clauses = tuple(
        Clause(
            *build_automaton(conjunct, undecided_value),
            depends_on_action=_uses_predicates(conjunct, action_predicates),
            deadlines=_find_deadlines(conjunct) if spec.expected_value else (),
            is_invariant=isinstance(conjunct, Release) and conjunct.left == FALSE,
        )
        for conjunct in _split_into_clauses(formula, action_predicates)
    )
    target = None
    if spec.kind == ACHIEVE and isinstance(formula, Until) and formula.left == TRUE:
        target = formula.right if _is_state_condition(formula.right, action_predicates) else None
    return Goal(spec, parsed.probability_bound, clauses, target)


def _find_deadlines(formula: Formula) -> tuple[Until, ...]:
    subformulas = iter_subformulas(formula)
    return tuple(each for each in subformulas if isinstance(each, Until) and each.bound is not None)


def _uses_predicates(formula: Formula, predicates: set[int]) -> bool:
    return any(literal.predicate in predicates for literal in iter_literals(formula))


def _is_state_condition(formula: Formula, action_predicates: set[int]) -> bool:
    return is_condition(formula) and not _uses_predicates(formula, action_predicates)


def _split_into_clauses(formula: Formula, action_predicates: set[int]) -> Iterator[Formula]:
    """Split at ``and``, also under ``G``. A single automaton would be exponentially larger."""
    for conjunct in iter_conjuncts(formula):
        if not (isinstance(conjunct, Release) and conjunct.left == FALSE):
            yield conjunct
            continue
        state_conditions = []
        for invariant in iter_conjuncts(conjunct.right):
            if _is_state_condition(invariant, action_predicates):
                state_conditions.append(invariant)
            else:
                yield replace(conjunct, right=invariant)
        if state_conditions:
            yield replace(conjunct, right=Conjunction(tuple(state_conditions)))


def _iter_quantified_members(condition: Formula) -> Iterator[Formula]:
    """Yield the members of each outermost ``all`` that ``condition`` requires."""
    if isinstance(condition, Conjunction):
        for operand in condition.operands:
            if condition.is_quantified:
                yield operand
            else:
                yield from _iter_quantified_members(operand)
