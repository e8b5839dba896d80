"""The loop on a kinematic base, whose driven missions must match the modelled ones."""

import itertools

import pytest
from support import create_public_map_scenario, get_actions, get_truths, load_mission

from adaptive_robot.core.geometry import Velocity
from adaptive_robot.loop.episode import play
from adaptive_robot.loop.wiring import AgentStages
from adaptive_robot.records.types import CLOCK_TOLERANCE, Decision, RobotPose
from adaptive_robot.robot.controller import CONTROL_PERIOD
from adaptive_robot.robot.kinematics import KinematicBase
from adaptive_robot.scenario.mission import Mission
from adaptive_robot.scenario.scenario import Scenario
from adaptive_robot.world.world import World

# The deadline is never reached, so that a search is reproducible without Numba too.
SMALL_BUDGET = ["planner.simulations=20", "planner.deadline=600"]


def play_on_kinematic_base(mission: Mission, injections=()):
    """Yield each ground truth and decision. ``injections`` maps a control tick to an event."""
    config, injections = mission.agent_config, dict(injections)
    world, stages = World(mission), AgentStages(config)
    start_pose = config.domain.motion.start_pose(config.start, 0)
    base = KinematicBase(config.profile, mission.load_occupancy_map(), start_pose)
    action, is_slipping = None, False
    for tick in itertools.count():
        clock = tick * CONTROL_PERIOD
        robot_pose = RobotPose(clock, *base.pose, base.distance, base.collision_count)
        velocity = (
            Velocity()
            if is_slipping
            else stages.executor.compute_command(clock, base.pose).velocity
        )
        if clock >= world.step_end_time - CLOCK_TOLERANCE:
            world.advance_step([action], robot_pose)
        elif tick in injections:
            world.inject_event(injections[tick], "test", robot_pose)
        stages.monitor.handle_pose(clock, base.pose)
        if outputs := stages.propagate_records(world.get_observation()):
            yield world.truth
            if not world.truth.is_running:
                return
            *_, decision, report = outputs
            assert isinstance(decision, Decision)
            assert report.outcome == "accepted"
            yield decision
            action, is_slipping = decision.action, world.will_fail(decision.action)
        base.apply_command(velocity, CONTROL_PERIOD)


def assert_driving_matches_model(mission):
    """Compare the driven mission with the modelled one, and return its final ground truth."""
    driven, modelled = list(play_on_kinematic_base(mission)), list(play(mission))
    final_truth = get_truths(driven)[-1]
    assert final_truth.body.collisions == 0
    assert get_actions(driven) == get_actions(modelled)
    driven_states = [truth.state for truth in get_truths(driven)]
    assert driven_states == [truth.state for truth in get_truths(modelled)]
    return final_truth


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "changes",
    [
        [],
        ["world.step_seconds=0.75", "steps=2000", "planner.strategy=greedy"],
        ["robots.0.model=turtlebot3_waffle_pi", "world.ignite=0.02", "world.cease=0.1"],
    ],
)
def test_driving_matches_model_in_clinic(changes, seed):
    mission = Scenario("clinic", SMALL_BUDGET + changes).mission(seed)
    assert assert_driving_matches_model(mission).status == "achieved"


@pytest.mark.parametrize("scenario_name", ["robustness", "flexibility"])
def test_driving_matches_model_on_random_graph(scenario_name):
    mission = Scenario(scenario_name, SMALL_BUDGET).mission()
    assert assert_driving_matches_model(mission).tally["rescued"] >= 8


@pytest.mark.parametrize(
    ("map_name", "graph_file", "model", "seed_count"),
    [
        ("depot", "depot_graph.geojson", "turtlebot4", 10),
        ("tb3_sandbox", "turtlebot3_graph.geojson", "turtlebot3_burger", 10),
        ("warehouse", "warehouse_graph.geojson", "turtlebot3_waffle_pi", 1),
    ],
)
def test_driving_matches_model_on_nav2_maps(public_maps, map_name, graph_file, model, seed_count):
    document = create_public_map_scenario(public_maps, map_name, graph_file, model)
    for seed in range(seed_count):
        mission = load_mission(document, seed, SMALL_BUDGET)
        assert assert_driving_matches_model(mission).status == "achieved"


@pytest.mark.parametrize(
    "map_name", ["turtlebot3_world/map", "aws_small_warehouse/map", "depot/depot"]
)
@pytest.mark.parametrize("model", ["turtlebot3_burger", "turtlebot3_waffle_pi"])
def test_driving_matches_model_on_generated_roadmap(public_maps, map_name, model):
    map_path = public_maps / f"{map_name}.yaml"
    document = {
        "format": 1,
        "domain": "rescue",
        "steps": 900,
        "world": {"map": {"occupancy": str(map_path)}, "ambulances": 1, "victims": 4},
        "robots": [{"model": model}],
    }
    assert (
        assert_driving_matches_model(load_mission(document, 0, SMALL_BUDGET)).status == "achieved"
    )


@pytest.mark.parametrize("period_ticks", [7, 23, 41, 97])
def test_events_injected_within_steps_cause_no_collision(period_ticks):
    events = itertools.cycle(
        [f"goals: {{go: {{achieve: F at({place})}}}}" for place in ("surgery", "office", "ward_a")]
        + ["fires: 8", "goals: [rescue]", "drop_victims: true"]
    )
    injections = dict(zip(range(period_ticks, 3000, period_ticks), events, strict=False))
    changes = ["planner.strategy=greedy", "events=[{at: 101, goals: [rescue]}]"]
    mission = Scenario("clinic", changes).mission(period_ticks)
    truth = get_truths(play_on_kinematic_base(mission, injections))[-1]
    assert (truth.status, truth.tally["rescued"], truth.body.collisions) == ("achieved", 4, 0)
