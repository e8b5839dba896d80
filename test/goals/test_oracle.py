"""Compares a mission's results with a recursive evaluator, on random formulas, traces and events.

The oracle has its own syntax trees, so it shares no code with the parser or the automata.
"""

import dataclasses
import random

import numpy as np
import pytest
from minimal_domains import MinimalDomain, MinimalState
from support import create_ring_scenario, load_mission

from adaptive_robot import Predicate, Vocabulary
from adaptive_robot.goals.goal import GoalSpec
from adaptive_robot.goals.interpretation import check_unambiguous
from adaptive_robot.goals.syntax import format_formula
from adaptive_robot.world.world import World

ATOMS = "abc"
STEP_COUNT = 9
GOAL_FORMS = [
    ("achieve", "{}"),
    ("achieve", "P({}) >= 0.5"),
    ("maintain", "{}"),
    ("maintain", "P({}) > 0.5"),
    ("maintain", "P({}) <= 0.5"),
]


class TraceDomain(MinimalDomain):
    """Plays back ``trace``, a list of sets of true atoms."""

    vocabulary = Vocabulary({name: Predicate(index) for index, name in enumerate(ATOMS)})
    start = MinimalState(np.zeros(1, int))
    action_names = ("wait",)

    def __init__(self, trace):
        super().__init__()
        self.trace = trace

    def step(self, state, actions, rates, key):
        state.cells[0] += 1
        return 0

    def holds(self, state, agent, action, predicate, argument):
        return ATOMS[predicate] in self.trace[state.cells[0]]


def generate_tree(rng, depth):
    """Return an atom, or a tuple of an operator, a step bound and the operands."""
    if depth == 0 or rng.random() < 0.2:
        return rng.choice(ATOMS)
    operator = rng.choice(["not", "and", "or", "->", "F", "F", "G", "G", "U"])
    bound = rng.choice([None, None, 0, 1, 2, 4]) if operator in "FGU" else None
    operand_count = 1 if operator in ("not", "F", "G") else 2
    return operator, bound, *(generate_tree(rng, depth - 1) for _ in range(operand_count))


def format_tree(tree):
    if isinstance(tree, str):
        return tree
    operator, bound, *operands = tree
    operator += "" if bound is None else f"<={bound}"
    texts = [f"({format_tree(operand)})" for operand in operands]
    return f"{operator} {texts[0]}" if len(texts) == 1 else f" {operator} ".join(texts)


def has_bare_atom(tree):
    return isinstance(tree, str) or (tree[0] not in "FGU" and any(map(has_bare_atom, tree[2:])))


def evaluate_tree(tree, trace, step, undecided):
    """Return the value at ``step``. A bound beyond ``trace`` gives ``undecided``, unless None."""
    if isinstance(tree, str):
        return tree in trace[step]
    operator, bound, *operands = tree
    flipped = None if undecided is None else not undecided
    if operator in ("not", "->"):
        is_false = not evaluate_tree(operands[0], trace, step, flipped)
        return is_false or (operator == "->" and evaluate_tree(operands[1], trace, step, undecided))
    if operator in ("and", "or"):
        combine = all if operator == "and" else any
        return combine(evaluate_tree(each, trace, step, undecided) for each in operands)
    last_step = len(trace) - 1 if bound is None else step + bound
    for time in range(step, min(last_step + 1, len(trace))):
        if evaluate_tree(operands[-1], trace, time, undecided) != (operator == "G"):
            return operator != "G"
        if operator == "U" and not evaluate_tree(operands[0], trace, time, undecided):
            return False
    return undecided if last_step >= len(trace) and undecided is not None else operator == "G"


def evaluate_goal(kind, form, tree, intervals):
    """Return the goal's value over all ``intervals``, each of which is a trace."""
    expected = "<" not in form
    if has_bare_atom(tree):
        tree = "G" if kind == "maintain" and expected else "F", None, tree
    undecided = expected if kind == "maintain" else None
    values = {evaluate_tree(tree, trace, 0, undecided) for trace in intervals}
    return expected if values == {expected} else not expected


def generate_schedule(rng, kinds):
    """Return random goal events by step, and each goal's intervals as ``(first, last)``."""
    start_steps, intervals, events = dict.fromkeys(kinds, 0), {name: [] for name in kinds}, {}
    for step in sorted(rng.sample(range(1, STEP_COUNT), rng.randint(0, 4))):
        key = rng.choice(["goals", "activate", "deactivate", "deactivate"])
        names = rng.sample(sorted(kinds), rng.randint(1, 3))
        events[step] = [{key: names}]
        for name in kinds:
            is_replaced = key == "goals" and kinds[name] == "achieve" and name not in names
            if name in start_steps and (is_replaced or (key == "deactivate" and name in names)):
                intervals[name].append((start_steps.pop(name), step))
            elif key != "deactivate" and name in names:
                start_steps.setdefault(name, step)
    for name, first_step in start_steps.items():
        intervals[name].append((first_step, STEP_COUNT))
    return events, intervals


@pytest.fixture(scope="module")
def base_mission():
    return load_mission(create_ring_scenario(steps=STEP_COUNT, stand_by=True))


def play_trace(base_mission, trace, specs, events):
    domain = TraceDomain(trace)
    config = dataclasses.replace(base_mission.agent_config, domain=domain, rates=domain.rates)
    mission = dataclasses.replace(
        base_mission,
        agent_config=config,
        start=domain.start,
        rates=domain.rates,
        goals={spec.name: spec for spec in specs},
        initial_goals=specs,
        events=events,
    )
    world = World(mission)
    for _ in range(STEP_COUNT):
        world.advance_step(["wait"])
    return world


@pytest.mark.parametrize("seed", range(6))
def test_goal_values_agree_with_the_oracle(base_mission, seed):
    rng, outcomes = random.Random(seed), set()
    for _ in range(20):
        goals = {f"goal_{n}": (*rng.choice(GOAL_FORMS), generate_tree(rng, 3)) for n in range(5)}
        specs = [
            GoalSpec(name, kind, form.format(format_tree(tree)), 1.0)
            for name, (kind, form, tree) in goals.items()
        ]
        for _ in range(5):
            density = rng.choice([0.15, 0.5, 0.85])
            trace = [{a for a in ATOMS if rng.random() < density} for _ in range(STEP_COUNT + 1)]
            events, intervals = generate_schedule(rng, {spec.name: spec.kind for spec in specs})
            values = play_trace(base_mission, trace, specs, events).get_goal_truth_values()
            for spec in specs:
                traces = [trace[first : last + 1] for first, last in intervals[spec.name]]
                assert values[spec] == evaluate_goal(*goals[spec.name], traces), (spec, traces)
                outcomes.add((spec.kind, values[spec]))
    assert len(outcomes) == 4


def test_printed_reading_is_unambiguous_and_reads_the_same():
    rng = random.Random(0)
    for _ in range(300):
        kind, form = rng.choice(GOAL_FORMS)
        reading = GoalSpec(
            "", kind, form.format(format_tree(generate_tree(rng, 4))), 1
        ).interpretation
        check_unambiguous(reading)
        reread = GoalSpec("", kind, format_formula(reading), 1).interpretation
        check_unambiguous(reread)
        assert reread == reading
