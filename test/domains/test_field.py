import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import get_actions, get_truths, load_mission, needs_numba

from adaptive_robot import ControlPanel, InputError, Scenario, check, play
from adaptive_robot.core.domain import step_single_agent
from adaptive_robot.core.geometry import Pose, Velocity
from adaptive_robot.core.rng import derive
from adaptive_robot.core.rules import NO_ACTION
from adaptive_robot.core.state import copy_state
from adaptive_robot.loop.executor import Executor
from adaptive_robot.records.types import Belief, Decision
from adaptive_robot.robot.kinematics import KinematicBase
from adaptive_robot.world.world import World

FORWARD_ACTION = "speed 0.2200, turn 0.000"
DETERMINISTIC_WORLD = {"victims": [[3, 0.5]], "fires": [], "spread": 0, "failure": 0, "drift": 0}


def create_field_mission(planner=None, **overrides):
    world = DETERMINISTIC_WORLD | overrides
    return load_mission({"format": 1, "domain": "field", "world": world, "planner": planner or {}})


@given(st.floats(-1e3, 1e3), st.floats(1e-3, 1e3), st.floats(-0.5, 1.5))
def test_control_is_clamped_to_range_and_round_trips_through_action_name(low, span, fraction):
    panel = ControlPanel(first=(0, 1), second=(low, low + span))
    action = panel.action(first=0.5, second=low + fraction * span)
    expected = pytest.approx(low + span * min(max(fraction, 0), 1), abs=span / 1999)
    assert panel.decode_action(action) == {"first": 0.5, "second": expected}
    assert panel.parse_action(panel.format_action(action)) == action


@pytest.mark.parametrize("name", ["", "wait", "a nan", "a inf", "a 2.0000", "b 0.5000", "a 0.5 1"])
def test_invalid_action_name_parses_to_none(name):
    assert ControlPanel(a=(0, 1)).parse_action(name) is None


@pytest.mark.parametrize("seed", range(5))
def test_transition_model_matches_executor_on_kinematic_base(seed):
    mission = create_field_mission(size=[20, 20], ambulance=[10, 10])
    config, generator = mission.agent_config, np.random.default_rng(seed)
    world, executor = World(mission), Executor(config)
    base = KinematicBase(config.profile, None, Pose(10, 10, 0))
    for step in range(12):
        action = config.domain.panel.action(
            speed=generator.uniform(0, 0.22), turn=generator.uniform(-1.2, 1.2)
        )
        action_name = config.domain.action_name(action)
        executor.handle_belief(Belief(**vars(world.get_observation())))
        executor.handle_decision(Decision(world.truth.moment, action_name, "rule"))
        for tick in range(10):
            base.apply_command(executor.compute_command(step + tick / 10, base.pose).velocity, 0.1)
        world.advance_step([action_name])
        x, y, yaw, *_ = world.truth.state["robot"]
        assert math.dist((x, y), base.pose.point) < 0.04
        assert abs(math.remainder(yaw - base.pose.yaw, math.tau)) < 0.03
        base.pose = Pose(x, y, yaw)


def test_velocity_expires_shortly_after_its_step_without_new_decision():
    mission = create_field_mission()
    world, executor = World(mission), Executor(mission.agent_config)
    executor.handle_belief(Belief(**vars(world.get_observation())))
    executor.handle_decision(Decision(world.truth.moment, FORWARD_ACTION, "rule"))
    commands = [
        executor.compute_command(tick / 10, Pose(0.5, 0.5, 0)).velocity for tick in range(30)
    ]
    assert commands[10] == Velocity(0.22, 0)
    assert commands[16:] == [Velocity()] * 14


def test_victim_is_loaded_without_stopping():
    world = World(create_field_mission())
    while world.truth.state["victims"][0][2] == "waiting":
        world.advance_step([FORWARD_ACTION])
    assert world.truth.moment.step == math.ceil(2.3 / 0.22 + 0.16)


def test_contact_with_fire_violates_safety_goal():
    world = World(create_field_mission(fires=[[1.5, 0.5, 0.3]], growth=0))
    while not world.truth.broken_goals:
        world.advance_step([FORWARD_ACTION])
    assert world.truth.broken_goals == ("unharmed",)
    assert 0 < world.truth.state["robot"][0] - (1.5 - 0.3 - 0.124) < 0.22


def test_fire_spreads_on_its_boundary_at_spread_rate():
    mission = create_field_mission(fires=[[3, 3, 0.2]], growth=0.1, fire_size=0.55, spread=0.3)
    config, new_fires = mission.agent_config, []
    for trial in range(1000):
        state = copy_state(config.start)
        step_single_agent(config.domain, state, 0, NO_ACTION, config.rates, derive(1, trial))
        new_fires += config.domain.describe(state)["fires"][1:]
    assert len(new_fires) == pytest.approx(300, abs=45)
    assert {round(math.dist(fire[:2], (3, 3)), 6) for fire in new_fires} == {0.3}


def test_fire_grows_to_max_radius_and_then_shrinks():
    world = World(create_field_mission(fires=[[3, 3, 0.25]], growth=0.1, fire_size=0.5))
    radii = []
    while fires := world.truth.state["fires"]:
        radii.append(fires[0][2])
        world.advance_step([None])
    assert radii == pytest.approx([0.25, 0.35, 0.45, 0.55, 0.45, 0.35, 0.25, 0.15, 0.05])


@needs_numba
@pytest.mark.parametrize("planner", [{"strategy": "greedy"}, {"simulations": 200}])
def test_robot_drives_around_row_of_fires(planner):
    fires = [[1.8, y, 0.35] for y in (0.2, 0.7, 1.2)]
    truths = get_truths(play(create_field_mission(planner, fires=fires, growth=0, drift=0.1)))
    assert truths[-1].status == "achieved"
    assert max(truth.state["robot"][1] for truth in truths) > 1.2 + 0.35 + 0.124


@needs_numba
def test_wildfire_scenario_uses_continuous_actions_and_passes_contract_check():
    records = list(play(Scenario("wildfire", ["planner.simulations=100"]).mission(1)))
    assert get_truths(records)[-1].status == "achieved"
    assert len(set(get_actions(records))) > 50
    assert check("wildfire", ["planner.simulations=30"])["faults"] == []


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"victims": [[7, 1]]}, r"world.victims\[0\]: \[7, 1\] is outside"),
        ({"size": [1, 1], "victims": 2}, "world.victims: no free position"),
        ({"fires": [[1, 2]]}, "must list at least 3"),
    ],
)
def test_invalid_world_is_rejected_with_its_cause(overrides, message):
    with pytest.raises(InputError, match=message):
        create_field_mission(**overrides)
