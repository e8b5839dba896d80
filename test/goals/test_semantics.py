"""Tests the automata and reward tables against a reference implementation of LTLf."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from support import create_goal_spec

from adaptive_robot.core.rules import NO_ACTION
from adaptive_robot.core.vocabulary import Predicate, Vocabulary
from adaptive_robot.errors import InputError
from adaptive_robot.goals.goal import build_goal
from adaptive_robot.goals.objective import build_objective
from adaptive_robot.goals.syntax import Atom, Quantification
from adaptive_robot.goals.tracker import GoalStatus, GoalTracker

PROPOSITIONS = ("a", "b", "lit0", "lit1")
LETTERS = [
    set(subset) for size in range(5) for subset in itertools.combinations(PROPOSITIONS, size)
]
VOCABULARY = Vocabulary(
    predicates={
        "a": Predicate(0),
        "b": Predicate(1),
        "lit": Predicate(2, "lamp"),
        "acting": Predicate(3, about_action=True),
    },
    collections={"lamps": ("lamp", [0, 1]), "many": ("lamp", range(100)), "none": ("lamp", [])},
    constants={"lamp": {"left": 0, "right": 1}},
)


class PropositionRules:
    """Rules for which a state is the set of true propositions."""

    def holds(self, state, agent, action, predicate, argument):
        if predicate == VOCABULARY.predicates["acting"].number:
            return action == 1
        return ("a", "b", f"lit{argument}")[predicate] in state


def create_tracker(formula, kind="achieve") -> GoalTracker:
    tracker = GoalTracker(SimpleNamespace(rules=PropositionRules(), vocabulary=VOCABULARY), 0)
    tracker.set_active_goals([create_goal_spec(formula, kind)])
    return tracker


def get_final_status(formula, trace, kind="achieve") -> GoalStatus:
    tracker = create_tracker(formula, kind)
    for state in trace[:-1]:
        tracker.advance_automata(state, 0)
    return tracker.get_statuses(trace[-1])[0]


def evaluate_reference(node, trace, step=0, lamp=None):
    """Return whether ``node`` holds at ``step`` of ``trace``, by the definition of LTLf."""
    if isinstance(node, Atom):
        return node.name + (str(lamp) if node.argument else "") in trace[step]
    if isinstance(node, Quantification):
        quantifier = all if node.quantifier == "all" else any
        return quantifier(evaluate_reference(node.body, trace, step, member) for member in (0, 1))

    def evaluate_operand(index, time=step):
        return evaluate_reference(node.operands[index], trace, time, lamp)

    def holds_until(time):
        return all(evaluate_operand(0, earlier) for earlier in range(step, time))

    times = range(step, len(trace))[: None if node.bound is None else node.bound + 1]
    return {
        "not": lambda: not evaluate_operand(0),
        "and": lambda: evaluate_operand(0) and evaluate_operand(1),
        "or": lambda: evaluate_operand(0) or evaluate_operand(1),
        "->": lambda: not evaluate_operand(0) or evaluate_operand(1),
        "F": lambda: any(evaluate_operand(0, time) for time in times),
        "G": lambda: all(evaluate_operand(0, time) for time in times),
        "U": lambda: any(evaluate_operand(1, time) and holds_until(time) for time in times),
    }[node.operator]()


STEP_BOUNDS = st.sampled_from(["", "", "<=0", "<=1", "<=3"])


def generate_formulas(atoms):
    return st.recursive(
        atoms,
        lambda inner: st.one_of(
            st.builds("not ({})".format, inner),
            st.builds("{}{} ({})".format, st.sampled_from("FG"), STEP_BOUNDS, inner),
            st.builds("({}) {} ({})".format, inner, st.sampled_from(["and", "or", "->"]), inner),
            st.builds("({}) U{} ({})".format, inner, STEP_BOUNDS, inner),
        ),
        max_leaves=4,
    )


QUANTIFIED_FORMULAS = st.builds(
    "{}(({}) for x in lamps)".format,
    st.sampled_from(["all", "any"]),
    generate_formulas(st.sampled_from(["lit(x)", "lit(x)", "a"])),
)
FORMULAS = generate_formulas(st.sampled_from("ab") | QUANTIFIED_FORMULAS).filter(
    lambda text: set("FGU") & set(text)
)
TRACES = st.lists(st.sampled_from(LETTERS), min_size=1, max_size=7)


def get_status_or_discard(formula, trace):
    try:
        return get_final_status(formula, trace)
    except InputError:
        assume(False)


@settings(max_examples=400)
@given(FORMULAS, TRACES)
def test_tracker_agrees_with_reference_semantics(formula, trace):
    status = get_status_or_discard(formula, trace)
    has_target = build_goal(create_goal_spec(formula), VOCABULARY).target is not None
    actual = status.verdict == "met" if has_target else status.holds
    assert actual == evaluate_reference(create_goal_spec(formula).interpretation.body, trace)


@settings(max_examples=300)
@given(FORMULAS, TRACES, TRACES)
def test_final_verdict_holds_for_every_continuation(formula, trace, continuation):
    verdict = get_status_or_discard(formula, trace).verdict
    assume(verdict != "pending")
    assert evaluate_reference(
        create_goal_spec(formula).interpretation.body, trace + continuation
    ) == (verdict == "met")


def test_verdict_of_f_latches_while_holds_reflects_the_current_state():
    status = get_final_status("F a", [{"a"}, set()])
    assert (status.verdict, status.holds) == ("met", False)


def test_missed_deadline_is_violated_immediately():
    assert get_final_status("F<=2 a", [set(), set()]).verdict == "pending"
    assert get_final_status("F<=2 a", [set(), set(), set()]).verdict == "violated"


def test_action_constraint_is_evaluated_when_the_action_is_taken():
    tracker = create_tracker("G (a -> acting)", "maintain")
    assert tracker.get_statuses({"a"})[0].holds
    tracker.advance_automata({"a"}, 1)
    assert tracker.get_statuses({"a"})[0].holds
    tracker.advance_automata({"a"}, 0)
    tracker.advance_automata(set(), 0)
    assert tracker.get_statuses(set())[0].verdict == "violated"


def test_bare_condition_gets_an_implicit_f_or_g():
    assert get_final_status("a", [set(), {"a"}]).verdict == "met"
    assert get_final_status("a", [{"a"}, set()], "maintain").verdict == "violated"


def test_goal_that_stays_active_keeps_its_automaton_states():
    tracker = create_tracker("F (a and F b)")
    tracker.advance_automata({"a"}, 0)
    tracker.set_active_goals(
        [create_goal_spec("F b", name="other"), create_goal_spec("F (a and F b)")]
    )
    assert [status.verdict for status in tracker.get_statuses({"b"})] == ["met", "met"]


@pytest.mark.parametrize(
    ("formula", "state", "expected"),
    [
        ("F all(lit(x) for x in lamps)", {"lit1"}, 100),
        ("F all(lit(x) for x in lamps)", {"lit0", "lit1"}, 200),
        ("F not any(lit(x) for x in many)", {"lit7"}, 9900),
        ("F all(lit(x) or a for x in lamps)", {"a"}, 200),
        ("P(F<=9 all(lit(x) for x in lamps)) >= 0.9", {"lit0"}, 100),
        ("F (a and all(lit(x) for x in lamps))", {"a", "lit0"}, 100),
        ("F (a and all(lit(x) for x in lamps))", {"a", "lit0", "lit1"}, 300),
        ("F any(lit(x) for x in lamps)", {"lit0", "lit1"}, 100),
        ("F a and F b", {"b"}, 100),
        ("all(F lit(x) for x in many)", {"lit3", "lit4"}, 200),
    ],
)
def test_reward_rate_counts_each_member_that_holds(formula, state, expected):
    objective = build_objective([build_goal(create_goal_spec(formula, reward=100), VOCABULARY)])
    automaton_states = np.zeros(len(objective.clauses), np.int64)
    assert objective.compute_reward_rate(automaton_states, PropositionRules(), state, 0) == expected


def test_violation_incurs_the_penalty_and_resets_the_constraint():
    objective = build_objective(
        [build_goal(create_goal_spec("G not a", "maintain", reward=5), VOCABULARY)]
    )
    automaton_states = np.zeros(1, np.int64)
    states = [set(), {"a"}, set(), {"a"}]
    penalties = [
        objective.advance_automata(automaton_states, PropositionRules(), state, 0, NO_ACTION)
        for state in states
    ]
    assert penalties == [0, 5, 0, 5]


def test_quantified_response_shares_one_small_automaton():
    goal = build_goal(
        create_goal_spec("G all(lit(x) -> F<=50 not lit(x) for x in many)"), VOCABULARY
    )
    assert len(goal.clauses) == 100
    assert len({clause.automaton for clause in goal.clauses}) == 1
    assert len(goal.clauses[0].automaton.transitions) == 52


def test_maximum_step_bound_is_supported():
    assert get_final_status("F<=10000 a", [set(), {"a"}]).verdict == "met"


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("F litt(left)", "unknown predicate 'litt'; did you mean 'lit'"),
        ("F lit(lift)", "unknown lamp 'lift'; did you mean 'left'"),
        ("F lit", "takes a lamp, as in lit\\(left\\)"),
        ("F a(left)", "takes no argument"),
        ("F all(a for x in lamp)", "unknown collection 'lamp'; did you mean 'lamps'"),
        ("F all(typo for x in none)", "unknown predicate 'typo'"),
        ("any(F lit(x) for x in many)", "100 different conditions"),
        (
            "all(all(all(a for x in many) for y in many) for z in many)",
            "more than 100,000 subformulas",
        ),
        ("F (a and F<=900 (b and F<=900 (lit(left) U<=900 a)))", "too complex"),
    ],
)
def test_unsupported_formula_raises_input_error_with_cause(formula, message):
    with pytest.raises(InputError, match=message):
        build_goal(create_goal_spec(formula), VOCABULARY)
