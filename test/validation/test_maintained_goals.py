"""A goal to maintain is kept wherever it can be, and no figure hides its violation."""

import itertools
import json
from pathlib import Path

import pytest
from support import (
    RESCUE_FORMULA,
    create_corridor_scenario,
    create_ring_scenario,
    get_truths,
    load_mission,
    load_scenario,
    needs_numba,
    play_document,
)

from adaptive_robot import Scenario, play, synthesize, validate
from adaptive_robot.loop.knowledge import Knowledge
from adaptive_robot.validation.preflight import find_unkept_bounds

OFFICE = Path(__file__).parents[2] / "examples" / "office.yaml"
FLICKERING_FIRES = {"ignite": 0.04, "cease": 1}


def create_fire_scenario(formula, **settings):
    goals = {"home": "achieve F at(n0)", "safe": f"maintain {formula}"}
    return create_corridor_scenario(goals, **{"steps": 12, "stand_by": True} | settings)


@pytest.mark.parametrize("collision", [0.3, 1e-9])
@pytest.mark.parametrize(
    "planner",
    [
        {"strategy": "greedy"},
        pytest.param({"simulations": 200}, marks=needs_numba),
        pytest.param({"simulations": 200, "rollout": "learned"}, marks=needs_numba),
    ],
)
def test_invariant_keeps_the_robot_out_of_a_risky_door(planner, collision):
    goals = {"task": {"achieve": RESCUE_FORMULA}, "safe": {"maintain": "G not collision"}}
    world = {"narrow": [["hall", "ward"]], "collision": collision}
    records = play(load_mission(create_ring_scenario(goals=goals, world=world, planner=planner)))
    truths = get_truths(records)
    nodes = [truth.state["robots"][0]["at"] for truth in truths]
    assert truths[-1].status == "achieved"
    assert {"hall", "ward"} not in map(set, itertools.pairwise(nodes))


def test_risk_that_no_action_avoids_does_not_stop_the_robot():
    goals = {
        "task": f"achieve {RESCUE_FORMULA}",
        "alive": "maintain all(not lost(v) for v in victims)",
    }
    world = {"ignite": 1e-9, "endurance": 2, "step_seconds": 2}
    assert play_document(create_corridor_scenario(goals, world=world))[1].status == "achieved"


@pytest.mark.parametrize("formula", ["P(F burning(n3)) <= 0.1", "P(G not burning(n3)) >= 0.9"])
def test_bound_covers_every_interval_in_which_it_is_active(formula):
    events = [{"at": 5, "deactivate": ["safe"]}, {"at": 6, "activate": ["safe"]}]
    document = create_fire_scenario(formula, world=FLICKERING_FIRES, events=events)
    goal = validate(load_scenario(document), episodes=150, jobs=1)["goals"]["safe"]
    risk = 1 - 0.96**12
    assert goal["low"] < (risk if "<" in formula else 1 - risk) < goal["high"]
    assert goal["verdict"] == "fails"


@pytest.mark.parametrize("missions", [1, 2])
def test_violation_fails_the_validation_with_its_episode(run_command, save_scenario, missions):
    events = [{"at": 3, "mission": 1, "fires": ["n3"]}]
    path = save_scenario(
        create_fire_scenario("G not burning(n3)", events=events, missions=missions)
    )
    result = run_command("validate", path, "--episodes=2", "--jobs=1", "--out=report")
    assert result.exit_code == 1
    assert "Goal safe fails: it was violated in 2 of 2 episodes" in result.stdout
    summary = json.loads(Path("report/failures/0/summary.json").read_text())
    assert summary["broken_goals"] == ["safe"]


@pytest.mark.parametrize("formula", ["G not burning(n3)", "P(F burning(n3)) <= 0.3"])
def test_goal_of_an_earlier_mission_is_measured_in_that_mission(formula):
    event = {"mission": 1, "at": 1, "fires": ["n3"], "activate": {"new": {"maintain": formula}}}
    document = create_fire_scenario("P(F burning(n3)) <= 0.3", events=[event], missions=2, steps=2)
    result = validate(load_scenario(document), episodes=10, jobs=1)
    assert [result["goals"][name]["verdict"] for name in ("safe", "new")] == ["fails", "fails"]
    assert (result["requirements"][0]["mission"], result["failure"] is None) == (1, False)


def test_mission_that_ends_early_misses_a_measured_deadline():
    goals = {"task": "achieve F at(n1)", "visit": "maintain P(F<=10 at(n5)) >= 0.9"}
    result = validate(load_scenario(create_corridor_scenario(goals)), episodes=5, jobs=1)
    assert (result["goals"]["visit"]["probability"], result["verdict"]) == (0, "fails")


def test_terminal_state_does_not_excuse_a_deadline():
    """The least risk is that of missing the goal of slippery FrozenLake within 20 steps."""
    pytest.importorskip("gymnasium", reason="the extra `gym` is not installed")
    results = [
        synthesize(Scenario("frozen_lake", [f"goals={{task: {{achieve: F at_goal}}, {goal}}}"]))
        for goal in (
            f"quick: {{{kind}: P(F<=20 at_goal) >= 0.99}}" for kind in ("maintain", "achieve")
        )
    ]
    assert results[0]["verdict"] == "infeasible"
    assert results[0]["least_risk"] == pytest.approx(results[1]["least_risk"])


def test_idle_teammate_does_not_satisfy_the_invariant_of_a_goal_to_achieve():
    goals = {"task": {"achieve": RESCUE_FORMULA}}
    goals["clean"] = {"achieve": f"({RESCUE_FORMULA}) and G not carrying", "active": False}
    robots = [{"name": "ada", "start": "hall"}, {"name": "bob", "start": "yard"}]
    document = create_ring_scenario(goals=goals, robots=robots, planner={"strategy": "greedy"})
    result = validate(load_scenario(document), episodes=1, jobs=1)
    assert [goal["probability"] for goal in result["goals"].values()] == [1, 0]


def test_score_of_a_domain_is_not_full_when_every_mission_fails():
    document = create_corridor_scenario({"far": "achieve F<=2 at(n5)"}, world={"victims": ["n0"]})
    result = validate(load_scenario(document), episodes=1, jobs=1)
    assert (result["success"]["probability"], result["score"]["mean"] < 1) == (0, True)


def test_unviolated_goal_passes_the_validation(run_command, save_scenario):
    path = save_scenario(create_fire_scenario("G not burning(n3)"))
    assert run_command("validate", path, "--episodes=2", "--jobs=1").exit_code == 0


def test_last_state_counts_for_a_goal_that_also_reads_the_action():
    goals = {"task": {"achieve": "F at(hall)"}}
    goals["risk"] = {"maintain": "P(F (at(hall) or loading)) <= 0.1", "active": False}
    document = create_ring_scenario(goals=goals, planner={"strategy": "greedy"})
    assert (
        validate(load_scenario(document), episodes=1, jobs=1)["goals"]["risk"]["probability"] == 1
    )


@needs_numba
@pytest.mark.parametrize("formula", ["P(F burning(n3)) <= 0.5", "P(G not burning(n3)) >= 0.5"])
def test_risk_that_has_come_true_stays_violated_in_the_summary(formula):
    events = [{"at": 1, "fires": ["n3"]}, {"at": 2, "deactivate": "safe", "burning": []}]
    events.append({"at": 3, "activate": "safe"})
    mission = load_mission(
        create_fire_scenario(formula, events=events, steps=4, planner={"simulations": 20})
    )
    records = list(play(mission))
    assert get_truths(records)[1].goals[1].verdict == "violated"
    summary = Knowledge(mission.agent_config, records).get_summary()
    assert (summary["goals"]["safe"]["verdict"], summary["occurred_risks"]) == (
        "violated",
        ["safe"],
    )


@needs_numba
def test_default_score_is_not_full_when_every_mission_fails():
    goals = "goals={idle: {maintain: G not pending(sample)}}"
    result = validate(Scenario(OFFICE, [goals, "planner.simulations=5"]), episodes=1, jobs=1)
    assert (result["success"]["probability"], result["score"]["mean"]) == (
        0,
        pytest.approx(23 / 50),
    )


def test_preflight_warns_only_of_a_goal_that_simulations_violate():
    risky = load_mission(create_fire_scenario("G not burning(n3)", world=FLICKERING_FIRES))
    (warning,) = find_unkept_bounds(risky)
    assert warning.startswith("the planner cannot keep safe: it was violated in")
    assert not list(find_unkept_bounds(load_mission(create_fire_scenario("G not at(n3)", steps=2))))
