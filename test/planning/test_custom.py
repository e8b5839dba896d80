"""Tests custom planners, and the ``Situation`` and ``Future`` that they use."""

import shutil
import threading
from pathlib import Path

import pytest
from support import create_initial_problem, create_ring_scenario, get_truths, load_mission

from adaptive_robot import Decision, InputError, Scenario, Situation, play, validate
from adaptive_robot.core.state import are_states_equal
from adaptive_robot.loop.analyzer import Analyzer
from adaptive_robot.loop.monitor import Monitor
from adaptive_robot.loop.planner import Planner
from adaptive_robot.world.world import World

EXAMPLES_DIRECTORY = Path(__file__).parents[2] / "examples"


@pytest.fixture
def create_scenario(write_file, save_scenario):
    """Return a function that creates a scenario whose planner is ``plan`` in the given source."""

    def create_scenario(source, **planner) -> Scenario:
        write_file(source, "user_planner.py")
        return Scenario(
            save_scenario(create_ring_scenario(planner={"strategy": "user_planner:plan"} | planner))
        )

    return create_scenario


def test_example_planner_succeeds_and_its_study_is_reproducible(
    tmp_path, save_scenario, run_command
):
    shutil.copy(EXAMPLES_DIRECTORY / "flat_planner.py", tmp_path)
    planner = {"strategy": "flat_planner:plan", "options": {"futures": 1}, "depth": 8}
    result = validate(
        save_scenario(create_ring_scenario(planner=planner)), episodes=2, out=tmp_path / "report"
    )
    assert (result["success"]["probability"], result["finish_step"]["mean"]) == (1, 6)
    assert result["simulated_steps"] > 0
    assert not result["depends_on_timing"]
    assert run_command("repeat", tmp_path / "report").exit_code == 0


def test_simulation_value_is_the_discounted_return():
    mission = load_mission(create_ring_scenario(steps=10))
    situation = Situation(create_initial_problem(mission), mission.agent_config.planner)
    simulation, gains = situation.future(), []
    while not simulation.is_over:
        gains.append(simulation.take(simulation.suggestion))
    assert gains == pytest.approx([0] * 5 + [sum(100 * 0.95**step for step in range(5, 10))])
    assert (simulation.value, situation.steps_played) == (pytest.approx(gains[-1]), 6)


def test_simulations_share_random_numbers_by_seed_but_not_state():
    mission = Scenario("autonomy", ["world.ignite=0.2", "planner.simulations=3"]).mission()
    situation = Situation(create_initial_problem(mission), mission.agent_config.planner)
    original, same_seed = situation.future(7), situation.future(7)
    assert situation.has_budget
    independent, snapshot = situation.future(), original.copy()
    assert not situation.has_budget
    wait_action = situation.actions[0]
    for simulation in (original, same_seed, independent):
        simulation.take(wait_action)
    assert are_states_equal(original.state, same_seed.state)
    assert not are_states_equal(original.state, independent.state)
    assert are_states_equal(snapshot.state, situation.state)
    with pytest.raises(ValueError, match="not legal"):
        original.take(10**6)


def test_planner_receives_its_options_and_persistent_memory(create_scenario):
    source = """
def plan(situation, wait_count):
    situation.memory["calls"] = situation.memory.get("calls", 0) + 1
    return situation.future().suggestion if situation.memory["calls"] > wait_count else 0
"""
    truths = get_truths(play(create_scenario(source, options={"wait_count": 3}).mission()))
    assert (truths[-1].status, truths[-1].moment.step) == ("achieved", 9)


@pytest.mark.parametrize(
    ("source", "planner", "message"),
    [
        ("def plan(s):\n    return 1 / 0", {}, r"user_planner.py:2: ZeroDivisionError"),
        ("def plan(s):\n    return 'load'", {}, r"returned 'load', which is not one of .*wait"),
        ("def plan(s):\n    pass", {}, "returned None"),
        ("def plan(s)\n    pass", {}, r"planner.strategy: .*user_planner.py:1: SyntaxError"),
        ("def plans(s):\n    pass", {}, "did you mean 'plans'"),
        ("def plan():\n    pass", {}, "must take a situation"),
        ("def plan(s, width=1): pass", {"options": {"widht": 2}}, "options.widht: .*'width'"),
        ("def plan(s, width): pass", {}, "the key 'width' is missing"),
        ("", {"strategy": "theirs:plan"}, "No module named 'theirs'"),
        ("", {"strategy": "mtcs"}, "did you mean 'mcts'"),
        (
            "",
            {"strategy": "cross_entropy", "rollout": "learned"},
            "planner.rollout: 'learned' requires the strategy mcts",
        ),
    ],
)
def test_invalid_planner_raises_input_error(create_scenario, source, planner, message):
    with pytest.raises(InputError, match=message):
        list(play(create_scenario(source, **planner).mission()))


def test_study_fails_if_planner_source_changes(create_scenario):
    source = """
def plan(situation):
    with open(__file__, "a") as file:
        file.write("# edited")
    return situation.future().suggestion
"""
    with pytest.raises(InputError, match="edited during the study"):
        validate(create_scenario(source), episodes=2, jobs=1)


def test_slow_planner_does_not_block_and_is_cancelled_when_the_state_changes(create_scenario):
    source = """
def plan(situation):
    while situation.steps_left == 80:
        situation.future().take(0)
    return 0
"""
    mission = create_scenario(source).mission()
    world = World(mission)
    monitor = Monitor(mission.agent_config)
    analyzer = Analyzer(mission.agent_config)
    planner = Planner(mission.agent_config)
    initial_threads = set(threading.enumerate())
    planner.handle_assessment(
        analyzer.assess_belief(monitor.update_belief(world.get_observation()))
    )
    assert [planner.run_slice() for _ in range(5)] == 5 * [None]
    (planner_thread,) = set(threading.enumerate()) - initial_threads
    world.advance_step(["wait"])
    planner.handle_assessment(
        analyzer.assess_belief(monitor.update_belief(world.get_observation()))
    )
    planner_thread.join(30)
    assert not planner_thread.is_alive()
    while not (decision := planner.run_slice()):
        pass
    assert isinstance(decision, Decision)
    assert (decision.moment.step, decision.action) == (1, "wait")
