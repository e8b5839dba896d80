"""The rules of search and rescue, for one robot with full observability."""

import math
import random
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import create_ring_scenario, load_mission

from adaptive_robot.core.domain import find_action, list_legal_actions, step_single_agent
from adaptive_robot.core.geometry import Pose
from adaptive_robot.core.rng import derive
from adaptive_robot.core.rules import NO_ACTION
from adaptive_robot.core.state import are_states_equal, copy_state
from adaptive_robot.scenario.scenario import Scenario


class RescueSimulation:
    """Steps a copy of a mission's initial state, with actions given by name."""

    def __init__(self, mission):
        self.domain = mission.agent_config.domain
        self.state = copy_state(mission.agent_config.start)
        self.rates = mission.agent_config.rates

    @property
    def legal_action_names(self):
        actions = list_legal_actions(self.domain, self.state, 0)
        return {self.domain.action_name(action) for action in actions}

    @property
    def description(self):
        return self.domain.describe(self.state)

    def apply_actions(self, *names, key=0):
        """Take one step for each of ``names``, and return whether the last action failed."""
        for name in names:
            action = find_action(self.domain, self.state, 0, name)
            assert action != NO_ACTION, f"{name} is not legal"
            has_failed = step_single_agent(self.domain, self.state, 0, action, self.rates, key)
        return has_failed

    def drive_to_node(self, action_name):
        """Repeat ``action_name`` until the robot is at a node, and return the step count."""
        step_count = 0
        while step_count == 0 or "toward" in self.description["robots"][0]:
            self.apply_actions(action_name)
            step_count += 1
        return step_count

    def apply_event(self, event, key=0):
        self.domain.disturb(self.state, event, key)

    def evaluate_predicate(self, name, argument=0):
        predicate = self.domain.vocabulary.predicates[name].number
        return self.domain.rules.holds(self.state, 0, NO_ACTION, predicate, argument)


def create_ring_simulation(**overrides):
    return RescueSimulation(load_mission(create_ring_scenario(**overrides)))


def test_legal_actions_at_node_depend_on_fires_and_load():
    simulation = create_ring_simulation(
        world={"fires": ["ward", "hall"], "victims": ["ward"] * 3}, robot={"start": "ward"}
    )
    always_legal = {"wait", "move to shed", "extinguish ward", "extinguish hall"}
    assert simulation.legal_action_names == always_legal | {"load"}
    simulation.apply_actions("load")
    assert simulation.legal_action_names == always_legal | {"load", "drop"}
    simulation.apply_actions("load")
    assert simulation.legal_action_names == always_legal | {"drop"}
    simulation.apply_actions("extinguish hall")
    assert "move to hall" in simulation.legal_action_names


def test_carried_victim_is_neither_in_fire_nor_at_ambulance():
    simulation = create_ring_simulation(world={"fires": ["ward"]}, robot={"start": "ward"})

    def get_true_predicates():
        return list(filter(simulation.evaluate_predicate, ("in_fire", "carried", "at_ambulance")))

    assert get_true_predicates() == ["in_fire"]
    simulation.apply_actions("load")
    assert get_true_predicates() == ["carried"]
    simulation.apply_actions("move to hall", "move to base")
    assert get_true_predicates() == ["carried"]
    simulation.apply_actions("drop")
    assert get_true_predicates() == ["at_ambulance"]
    assert "load" not in simulation.legal_action_names


def test_move_duration_includes_edge_length_and_turn_angle():
    simulation = create_ring_simulation(world={"step_seconds": 1})
    drive_seconds = 1 / 0.22 + 0.22 + 0.4
    half_turn_seconds = math.pi / 2.84 + 2.84 / 3.2
    assert simulation.drive_to_node("move to hall") == math.ceil(drive_seconds)
    assert simulation.drive_to_node("move to base") == math.ceil(drive_seconds + half_turn_seconds)


def test_robot_in_mid_edge_can_only_continue_or_turn_back():
    simulation = create_ring_simulation(world={"step_seconds": 1}, robot={"start": "ward"})
    ward = simulation.domain.graph.get_node_index("ward")
    simulation.apply_actions("load", "move to hall")
    assert simulation.legal_action_names == {"move to hall", "turn back"}
    assert not simulation.evaluate_predicate("at", ward)
    simulation.apply_event({"fires": ["hall"], "drop_victims": True})
    assert simulation.legal_action_names == {"turn back"}
    assert simulation.description["victims"] == ["ward"]
    simulation.drive_to_node("turn back")
    assert simulation.evaluate_predicate("at", ward)


def test_failure_is_sampled_once_per_action_and_leaves_state_unchanged():
    mission = load_mission(create_ring_scenario(world={"step_seconds": 1, "failure": 0.3}))
    trial_count, failure_count = 1500, 0
    for trial in range(trial_count):
        simulation = RescueSimulation(mission)
        if simulation.apply_actions("move to hall", key=derive(1, trial)):
            failure_count += 1
            assert are_states_equal(simulation.state, mission.agent_config.start)
        else:
            assert not simulation.apply_actions("move to hall", key=derive(2, trial))
    assert failure_count / trial_count == pytest.approx(0.3, abs=0.035)


def test_one_way_edge_restricts_moves_but_not_extinguishing():
    nodes = {"base": [0, 0], "ward": [1, 0], "hall": [0, 1]}
    cycle = [["base", "ward"], ["ward", "hall"], ["hall", "base"]]
    simulation = create_ring_simulation(world={"map": {"nodes": nodes, "one_way": cycle}})
    assert simulation.legal_action_names == {"wait", "move to ward"}
    simulation.apply_event({"fires": ["hall"]})
    assert "extinguish hall" in simulation.legal_action_names


def test_block_event_closes_both_directions_until_unblocked():
    simulation = create_ring_simulation()
    simulation.apply_event({"block": [["hall", "base"]]})
    assert simulation.legal_action_names == {"wait", "move to yard"}
    simulation.apply_event({"unblock": [["base", "hall"]]})
    assert "move to hall" in simulation.legal_action_names


@pytest.mark.parametrize(
    ("node_count", "fire_count", "ignite", "spread", "cease"),
    [
        (20, 6, 0.005, 0.01, 0.05),
        (70, 23, 0.1, 0.2, 0.7),
        (130, 43, 0.002, 0, 0.01),
        (200, 5, 0.001, 0.04, 0.1),
    ],
)
def test_fire_transition_frequencies_match_rates(node_count, fire_count, ignite, spread, cease):
    world = {"ignite": ignite, "spread": spread, "cease": cease, "fires": fire_count}
    overrides = [f"world.map.random.nodes={node_count}"]
    overrides += [f"world.{key}={value}" for key, value in world.items()]
    config = Scenario("autonomy", overrides).mission().agent_config
    domain, start, trial_count = config.domain, config.start, 6000
    burning_neighbours = np.zeros(node_count)
    for node, neighbour in domain.graph.edges:
        burning_neighbours[node] += start.burning[neighbour]
    expected = np.where(start.burning, cease, np.minimum(ignite + spread * burning_neighbours, 1))
    expected[domain.rules.is_ambulance] = 0

    has_changed = np.zeros((trial_count, node_count), bool)
    for trial in range(trial_count):
        state = copy_state(start)
        step_single_agent(domain, state, 0, NO_ACTION, config.rates, derive(5, trial))
        has_changed[trial] = state.burning != start.burning
    variance = expected * (1 - expected)
    tolerance = 4.5 * np.sqrt(variance / trial_count) + 2 / trial_count * (expected > 0)
    assert (np.abs(has_changed.mean(axis=0) - expected) <= tolerance).all()
    change_counts = has_changed.sum(axis=1)
    assert change_counts.mean() == pytest.approx(expected.sum(), rel=0.06)
    # The variances add up only if the nodes change independently.
    assert change_counts.var() == pytest.approx(variance.sum(), rel=0.1)


def test_random_action_is_uniform_over_legal_actions():
    simulation = RescueSimulation(Scenario("autonomy", ["world.blocked=25"]).mission(3))
    domain, state, trial_count = simulation.domain, simulation.state, 6000
    scratch = np.zeros(domain.action_limit, int)
    counts = Counter(
        domain.rules.random_action(state, 0, scratch, derive(0, trial))
        for trial in range(trial_count)
    )
    legal_actions = list_legal_actions(domain, state, 0)
    expected_count = pytest.approx(trial_count / len(legal_actions), rel=0.12)
    assert counts == dict.fromkeys(legal_actions, expected_count)


def test_fire_randomness_is_independent_of_robot_actions():
    mission = Scenario("autonomy", ["world.spread=0", "world.ignite=0.05"]).mission()
    waiting, moving = RescueSimulation(mission), RescueSimulation(mission)
    for step in range(60):
        waiting.apply_actions("wait", key=derive(0, step))
        move = max(name for name in moving.legal_action_names if name.startswith("move"))
        moving.apply_actions(move, key=derive(0, step))
        assert waiting.description["fires"] == moving.description["fires"]


@settings(max_examples=25)
@given(st.sampled_from(["autonomy", "clinic"]), st.integers(0, 10**6))
def test_random_walk_preserves_invariants_and_serialization_round_trip(scenario_name, seed):
    simulation = RescueSimulation(Scenario(scenario_name).mission(seed))
    domain, state, generator = simulation.domain, simulation.state, random.Random(seed)
    victim_count = len(state.victims)
    for step in range(80):
        action_name = generator.choice(sorted(simulation.legal_action_names))
        simulation.apply_actions(action_name, key=derive(seed, step))
        if step % 25 == 0:
            simulation.apply_event({"drop_victims": True, "fires": 9}, step)
        assert are_states_equal(domain.restore(simulation.description), state)
        assert state.victim_counts.sum() + state.robots["load"].sum() == victim_count
        assert not (state.burning & domain.rules.is_ambulance).any()


def test_optional_robot_fields_keep_their_stored_keys():
    domain = create_ring_simulation().domain
    optional = {"collided": 1, "collisions": 3, "absent": 2, "is_cut_off": 4, "aim": 12}
    robot = {"at": "base", "facing": 90} | optional
    state = domain.restore({"robots": [robot], "victims": []})
    fields = ["has_collided", "collision_count", "absence", "is_disconnected", "assignment"]
    assert [state.robots[0][field] for field in fields] == list(optional.values())
    assert list(domain.describe(state)["robots"][0].items()) == list(robot.items())


def test_fire_count_event_adds_fires_and_never_removes_any():
    simulation = RescueSimulation(Scenario("autonomy", ["world.fires=4"]).mission())
    for requested_count, expected_count in ((10, 10), (3, 10), (99, 17)):
        previous_fires = set(simulation.description["fires"])
        simulation.apply_event({"fires": requested_count}, requested_count)
        assert len(simulation.description["fires"]) == expected_count
        assert previous_fires <= set(simulation.description["fires"])


@pytest.mark.parametrize("seed", range(10))
def test_case_study_instance_matches_its_specification(seed):
    simulation = RescueSimulation(Scenario("autonomy").mission(seed))
    rules, state = simulation.domain.rules, simulation.state
    assert (len(rules.is_ambulance), rules.is_ambulance.sum(), state.burning.sum()) == (20, 3, 10)
    assert state.victim_counts[~rules.is_ambulance].sum() == 10
    assert not state.burning[state.robots[0]["node"]]
    assert (rules.graph.drive_steps + rules.graph.turn_steps[180] <= 1).all()


def test_pose_between_nodes_puts_robot_in_mid_edge():
    departed = create_ring_simulation(world={"step_seconds": 1})
    assert not departed.domain.motion.locate(departed.state, 0, Pose(0.02, 0.01, 2.0))
    assert departed.domain.motion.locate(departed.state, 0, Pose(0.0, -0.5, -math.pi / 2))
    expected = {"at": "base", "toward": "yard", "steps_left": 5}
    assert departed.description["robots"][0].items() >= expected.items()

    late = create_ring_simulation(world={"step_seconds": 1})
    assert late.domain.motion.locate(late.state, 0, Pose(0.1, 0.0, math.pi))
    expected = {"at": "hall", "toward": "base", "steps_left": 1}
    assert late.description["robots"][0].items() >= expected.items()
