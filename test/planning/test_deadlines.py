"""Deadlines steer the robot, under every strategy and in every domain with a route map."""

import itertools
import random
from pathlib import Path

import pytest
from scipy import stats
from support import (
    RESCUE_FORMULA,
    create_corridor_scenario,
    create_goal_entry,
    create_grid_scenario,
    create_ring_scenario,
    get_truths,
    load_mission,
    needs_numba,
    play_document,
)

from adaptive_robot import Scenario, play

EXAMPLES = Path(__file__).parents[2] / "examples"
PATROL = {"west": "maintain G F<=30 at(n0)", "east": "maintain G F<=30 at(n5)"}
TASK = {"task": "achieve F at(n5)", "report": "maintain G F<=20 at(n0)"}
PLANNERS = [
    {"strategy": "greedy"},
    pytest.param({"simulations": 50}, marks=needs_numba),
    {"strategy": f"{EXAMPLES / 'flat_planner.py'}:plan", "depth": 8, "options": {"futures": 1}},
]


def play_corridor(goals, seed=0, **settings):
    """Return the robot's node at each step, and the final ground truth."""
    truths = get_truths(play(load_mission(create_corridor_scenario(goals, **settings), seed)))
    return [truth.state["robots"][0]["at"] for truth in truths], truths[-1]


def compute_longest_absence(nodes, node):
    runs = itertools.groupby(nodes, node.__eq__)
    return max(len(list(run)) for is_there, run in runs if not is_there)


@pytest.mark.parametrize("planner", PLANNERS)
def test_robot_patrols_between_two_deadlines(planner):
    nodes, final_truth = play_corridor(PATROL, planner=planner)
    assert final_truth.status == "achieved"
    assert max(compute_longest_absence(nodes, node) for node in ("n0", "n5")) <= 30


@pytest.mark.parametrize("planner", PLANNERS)
def test_robot_leaves_for_a_task(planner):
    nodes, final_truth = play_corridor(TASK, planner=planner)
    assert (final_truth.status, nodes) == ("achieved", [f"n{index}" for index in range(6)])


def test_robot_returns_from_a_task_with_no_step_to_spare():
    nodes, final_truth = play_corridor(TASK | {"report": "maintain G F<=9 at(n0)"}, stand_by=True)
    assert (final_truth.status, nodes[5], nodes[10]) == ("achieved", "n5", "n0")


def test_robot_declines_a_task_from_which_it_cannot_return_in_time():
    nodes, final_truth = play_corridor(TASK | {"report": "maintain G F<=8 at(n0)"})
    assert (final_truth.status, "n5" in nodes) == ("out_of_time", False)


def test_rescue_is_interrupted_to_report():
    goals = TASK | {"task": f"achieve {RESCUE_FORMULA}"}
    world = {"ambulances": ["n3"], "victims": ["n5"] * 5}
    nodes, final_truth = play_corridor(goals, world=world)
    assert (final_truth.status, "n0" in nodes[1:]) == ("achieved", True)


@pytest.mark.parametrize("bound", range(14, 19))
def test_task_that_needs_two_fresh_deadlines_is_completed(bound):
    """Both ends of the corridor are patrolled, and the victims wait at the end of a side branch."""
    goals = {name: formula.replace("30", str(bound)) for name, formula in PATROL.items()}
    document = create_corridor_scenario(goals | {"task": f"achieve {RESCUE_FORMULA}"}, steps=200)
    graph = document["world"]["map"]
    graph["nodes"] |= {"side": [2, 1], "far": [2, 2]}
    graph["edges"] += [["n2", "side"], ["side", "far"]]
    document["world"]["victims"] = ["far"] * 5
    assert play_document(document)[1].status == "achieved"


@pytest.mark.parametrize("failure", [0.05, 0.2])
def test_margin_covers_the_failure_rate(failure):
    """The robot would stay at n5, where it keeps finding work, but for the deadline at n0."""
    goals = {"task": f"achieve {RESCUE_FORMULA}", "report": "maintain G F<=40 at(n0)"}
    world = {"ambulances": ["n4"], "victims": ["n5"] * 20, "failure": failure}
    nodes, _ = play_corridor(goals, world=world, steps=45)
    return_step = nodes.index("n0", nodes.index("n5"))
    turn_step = max(step for step in range(return_step) if nodes[step] == "n4")
    risks = [stats.nbinom.sf(41 - step - 4, 4, 1 - failure) for step in (turn_step, turn_step + 6)]
    assert risks[0] < 2e-5
    assert risks[1] > 1e-6


def test_obligation_that_needs_an_action_is_met_with_a_margin():
    goals = {"task": f"achieve {RESCUE_FORMULA}", "rest": "maintain carrying -> F<=7 not carrying"}
    for seed in range(10):
        assert play_corridor(goals, seed, world={"failure": 0.15})[1].status == "achieved"


def test_response_that_the_task_cannot_meet_prevents_success():
    goals = {"task": f"achieve {RESCUE_FORMULA}", "quick": "maintain carrying -> F<=1 not carrying"}
    assert play_corridor(goals)[1].status == "out_of_time"


@pytest.mark.parametrize("planner", PLANNERS)
@pytest.mark.parametrize("bound", [9, 1000])
def test_open_obligation_is_met_before_the_mission_ends(planner, bound):
    goals = {"visit": "achieve F at(n1)", "wash": f"maintain G (at(n1) -> F<={bound} at(n2))"}
    nodes, final_truth = play_corridor(goals, planner=planner)
    assert (final_truth.status, nodes) == ("achieved", ["n0", "n1", "n2"])


def test_obligation_that_is_open_at_the_step_limit_is_neither_violated_nor_achieved():
    goals = {"visit": "achieve F at(n1)", "wash": "maintain G (at(n1) -> F<=9 at(n5))"}
    _, final_truth = play_corridor(goals, steps=3)
    assert (final_truth.status, final_truth.broken_goals) == ("out_of_time", ())


def test_largest_step_bound_is_accepted():
    assert play_corridor(PATROL | {"east": "maintain G F<=10000 at(n5)"})[1].status == "achieved"


def test_risky_door_off_the_route_does_not_widen_the_margin():
    document = create_corridor_scenario(TASK, world={"narrow": [["n0", "side"]], "collision": 0.9})
    document["world"]["map"]["nodes"]["side"] = [0, 1]
    document["world"]["map"]["edges"].append(["n0", "side"])
    assert play_document(document)[1].moment.step == 5


def test_patrol_extinguishes_the_fires_in_its_way():
    nodes, final_truth = play_corridor(PATROL, world={"fires": ["n2", "n4"]})
    assert (final_truth.status, "n5" in nodes) == ("achieved", True)


def test_patrol_goes_round_a_forbidden_node():
    goals = {"far": "maintain G F<=6 at(ward)", "near": "maintain G F<=6 at(base)"}
    document = create_corridor_scenario(goals | {"keep_out": "maintain G not at(hall)"})
    ring = create_ring_scenario(goals=document["goals"], steps=30, planner=document["planner"])
    assert play_document(ring)[1].status == "achieved"


@pytest.mark.parametrize("planner", PLANNERS[:2])
def test_task_is_routed_round_a_trigger_whose_deadline_cannot_be_met(planner):
    goals = {"task": "achieve F at(ward)", "wash": "maintain G (at(hall) -> F<=1 at(shed))"}
    entries = {name: create_goal_entry(text) for name, text in goals.items()}
    actions, _ = play_document(create_ring_scenario(goals=entries, planner=planner))
    assert actions == ["move to yard", "move to shed", "move to ward"]


def test_last_obligation_is_met_on_a_route_that_triggers_no_other():
    goals = {
        "task": "achieve F at(hall)",
        "first": "maintain G (at(hall) -> F<=5 at(ward))",
        "second": "maintain G (at(ward) -> F<=5 at(base))",
    }
    entries = {name: create_goal_entry(text) for name, text in goals.items()}
    actions, _ = play_document(create_ring_scenario(goals=entries, planner={"strategy": "greedy"}))
    assert actions[2:] == ["move to shed", "move to yard", "move to base"]


def test_robot_that_turns_back_at_its_margin_goes_home():
    goals = TASK | {"report": "maintain G F<=10 at(n0)"}
    for seed in range(15):
        assert play_corridor(goals, seed, world={"failure": 0.05}, steps=30)[1].broken_goals == ()


def test_job_with_a_deadline_goes_before_a_nearer_one():
    goals = {"near": "achieve F (at(n1) and carrying)", "urgent": "achieve F<=5 at(n5)"}
    nodes, final_truth = play_corridor(goals, world={"victims": ["n1"]})
    assert (final_truth.status, nodes[5]) == ("achieved", "n5")


@needs_numba
def test_search_meets_an_obligation_after_the_goals_to_achieve_hold():
    goals = {"park": "achieve F at(n0)", "duty": "maintain burning(n5) -> F<=8 not burning(n5)"}
    settings = {"events": [{"at": 2, "fires": ["n5"]}], "planner": {"simulations": 100}}
    assert play_corridor(goals, stand_by=True, steps=20, **settings)[1].status == "achieved"


def test_deadline_that_needs_an_action_at_a_node_is_met():
    goals = {
        "load": "achieve F carrying",
        "unload": "maintain carrying -> F<=6 (at(n0) and not carrying)",
    }
    _, final_truth = play_corridor(goals)
    assert (final_truth.status, final_truth.moment.step) == ("achieved", 12)


def test_parked_teammate_makes_way_for_a_deadline():
    goals = {"report": {"maintain": "G F<=20 at(base)"}}
    robots = [{"name": "ada", "start": "base"}, {"name": "bob", "start": "ward"}]
    document = create_ring_scenario(
        goals=goals, robots=robots, steps=45, planner={"strategy": "greedy"}
    )
    assert play_document(document)[1].status == "achieved"


def is_patrol_feasible(edges, bounds, step_count):
    """Return whether any walk from node 0 keeps ``bounds``, by enumerating the whole product."""
    states = {(0, tuple(int(node != 0) for node in bounds))}
    for _ in range(step_count):
        states = {
            (target, ages)
            for source, old_ages in states
            for target in {source}
            | {b for a, b in edges if a == source}
            | {a for a, b in edges if b == source}
            for ages in [
                tuple(
                    0 if node == target else age + 1
                    for node, age in zip(bounds, old_ages, strict=True)
                )
            ]
            if all(age <= bound for age, bound in zip(ages, bounds.values(), strict=True))
        }
    return bool(states)


def test_patrol_is_kept_on_random_graphs_whenever_any_walk_keeps_it():
    rng, feasible_count = random.Random(0), 0
    for _ in range(40):
        cells = rng.sample(list(itertools.product(range(4), repeat=2)), 8)
        edges = [(rng.randrange(node), node) for node in range(1, 8)] + [(0, 7)]
        bounds = {node: rng.randint(4, 12) for node in rng.sample(range(8), 3)}
        if not is_patrol_feasible(edges, bounds, 40):
            continue
        feasible_count += 1
        graph = {
            "nodes": {f"n{node}": list(cell) for node, cell in enumerate(cells)},
            "edges": [[f"n{a}", f"n{b}"] for a, b in set(edges)],
        }
        goals = {
            f"at_{node}": f"maintain G F<={bound} at(n{node})" for node, bound in bounds.items()
        }
        world = {"map": graph, "step_seconds": 60}
        assert play_corridor(goals, world=world, steps=40)[1].status == "achieved", (edges, bounds)
    assert feasible_count >= 15


def test_robot_patrols_a_grid():
    goals = {"a": "maintain G F<=20 at_goal", "b": "maintain G F<=20 at(start)"}
    entries = {name: create_goal_entry(text) for name, text in goals.items()}
    document = create_grid_scenario("S... .##. ...G", goals=entries, planner={"strategy": "greedy"})
    assert play_document(document)[1].status == "achieved"


@needs_numba
def test_deadline_steers_a_custom_domain():
    changes = ["goals.home.maintain=G F<=16 at(dock)", "steps=80", "planner.simulations=300"]
    truths = get_truths(play(Scenario(EXAMPLES / "office.yaml", changes).mission()))
    assert truths[-1].status == "achieved"
    assert compute_longest_absence([truth.state["room"][0] for truth in truths], 0) <= 16
