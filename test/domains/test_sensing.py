"""Rescues with a limited sensing range, and with victims who can be lost in a fire."""

import copy
from collections import Counter

import pytest
from support import (
    SHELTER_FORMULA,
    create_ring_scenario,
    get_actions,
    get_truths,
    load_mission,
    needs_numba,
    play_document,
)

from adaptive_robot import Assessment, InputError, Scenario, check, play
from adaptive_robot.core.domain import find_action, step_single_agent
from adaptive_robot.core.rng import derive
from adaptive_robot.core.state import copy_state
from adaptive_robot.loop.analyzer import Analyzer
from adaptive_robot.loop.monitor import Monitor
from adaptive_robot.world.world import World

GREEDY = {"strategy": "greedy"}


def observe_after_actions(world_config, *action_names):
    """Return the mission, and the belief and the observation after ``action_names``."""
    mission = load_mission(create_ring_scenario(world=world_config))
    world, monitor = World(mission), Monitor(mission.agent_config)
    for action_name in action_names:
        monitor.update_belief(world.get_observation())
        world.advance_step([action_name])
    return (
        mission,
        monitor.update_belief(world.get_observation()).state,
        world.get_observation().state,
    )


@pytest.mark.parametrize(
    ("sensing", "expected_victims", "expected_fires", "expected_blocked_count"),
    [
        (0, [None, None], ["yard"], 0),
        (1, ["hall", None], ["yard"], 2),
        (2, ["hall", "ward"], ["yard", "shed"], 4),
        ({"victims": 0}, [None, None], ["yard", "shed"], 4),
        ({"fires": 1}, ["hall", "ward"], ["yard"], 4),
    ],
)
def test_observation_contains_only_objects_within_range(
    sensing, expected_victims, expected_fires, expected_blocked_count
):
    mission, _, observation = observe_after_actions(
        {
            "victims": ["hall", "ward"],
            "fires": ["yard", "shed"],
            "blocked": [["hall", "ward"], ["ward", "shed"]],
            "sensing": sensing,
        }
    )
    assert observation["victims"] == expected_victims
    assert observation["fires"] == expected_fires
    assert len(observation["blocked"]) == expected_blocked_count
    assert mission.agent_config.domain.describe(mission.agent_config.start) == observation


def test_belief_retains_objects_that_leave_sensing_range():
    world_config = {"sensing": 0, "victims": ["hall"], "fires": ["ward"]}
    _, belief, observation = observe_after_actions(world_config, "move to hall", "move to base")
    assert (observation["victims"], observation["fires"]) == ([None], [])
    assert (belief["victims"], belief["fires"]) == (["hall"], ["ward"])


def test_restarted_monitor_recovers_belief_from_last_assessment():
    mission = load_mission(create_ring_scenario(world={"sensing": 0, "victims": ["hall"]}))
    world, monitor, analyzer = (
        World(mission),
        Monitor(mission.agent_config),
        Analyzer(mission.agent_config),
    )
    for action_name in ("move to hall", "move to base", "move to yard"):
        assessment = analyzer.assess_belief(monitor.update_belief(world.get_observation()))
        world.advance_step([action_name])
    monitor = Monitor(mission.agent_config)
    monitor.restore_state(assessment)
    assert monitor.update_belief(world.get_observation()).state["victims"] == ["hall"]


def test_sampled_states_follow_belief_distribution():
    world_config = {"sensing": 0, "fires": ["shed"], "blocked": [["yard", "shed"]]}
    mission, belief, _ = observe_after_actions(world_config, "move to hall")
    domain, trial_count = mission.agent_config.domain, 3000
    victims, fires, blocked = Counter(), Counter(), Counter()
    for trial in range(trial_count):
        state = domain.restore(belief)
        domain.senses.imagine(domain.rules, state, mission.rates, derive(3, trial))
        sample = domain.describe(state)
        victims.update(sample["victims"])
        fires.update(sample["fires"])
        blocked.update("-".join(ends) for ends in sample["blocked"])

    def get_expected_counts(probability, *names):
        return dict.fromkeys(names, pytest.approx(probability * trial_count, rel=0.12))

    assert victims == get_expected_counts(1 / 3, "ward", "yard", "shed")
    assert fires == get_expected_counts(1 / 4, "shed")
    assert blocked == get_expected_counts(1 / 5, "yard-shed", "shed-yard", "ward-shed", "shed-ward")


def test_probability_of_unobserved_fire_decays_at_cease_rate():
    mission, belief, _ = observe_after_actions(
        {"sensing": 0, "fires": ["ward"]}, "move to hall", "move to base", "wait"
    )
    domain, rates = mission.agent_config.domain, mission.rates._replace(cease=0.3)
    trial_count, burning_count = 2000, 0
    for trial in range(trial_count):
        state = domain.restore(belief)
        domain.senses.imagine(domain.rules, state, rates, derive(4, trial))
        burning_count += "ward" in domain.describe(state)["fires"]
    assert burning_count / trial_count == pytest.approx(0.7**2, abs=0.04)


@needs_numba
@pytest.mark.parametrize("seed", range(3))
def test_decisions_do_not_depend_on_unobserved_victims(seed):
    original = Scenario("autonomy", ["world.sensing={victims: 0}"]).create_instance_document(seed)
    relocated = copy.deepcopy(original)
    occupied_nodes = [*original["world"]["ambulances"], original["robots"][0]["start"]]
    free_nodes = [node for node in original["world"]["map"]["nodes"] if node not in occupied_nodes]
    original["world"]["victims"] = [free_nodes[0]] * 4
    relocated["world"]["victims"] = [free_nodes[-1]] * 4
    runs = [list(play(load_mission(document, seed))) for document in (original, relocated)]
    beliefs = [[record.state for record in run if isinstance(record, Assessment)] for run in runs]
    differences = (step for step, (a, b) in enumerate(zip(*beliefs, strict=False)) if a != b)
    common_step_count = next(differences, len(beliefs[0]))
    assert common_step_count > 0
    assert get_actions(runs[0])[:common_step_count] == get_actions(runs[1])[:common_step_count]


@pytest.mark.parametrize("strategy", ["greedy", pytest.param("mcts", marks=needs_numba)])
@pytest.mark.parametrize("seed", range(3))
def test_all_victims_are_rescued_with_minimal_sensing(strategy, seed):
    overrides = ["world.sensing=0", "world.map.random.links=4", "world.blocked=12", "steps=200"]
    scenario = Scenario(
        "autonomy", [*overrides, f"planner={{strategy: {strategy}, simulations: 100}}"]
    )
    assert len(scenario.create_instance_document(seed)["world"]["blocked"]) == 12
    assert get_truths(play(scenario.mission(seed)))[-1].status == "achieved"


@pytest.mark.parametrize(
    ("world_config", "event", "formula"),
    [
        ({"blocked": [["hall", "ward"], ["shed", "ward"]]}, {"unblock": [["hall", "ward"]]}, None),
        ({}, {"waiting": ["hall"]}, None),
        ({}, {"fires": ["ward"], "goals": {"safe": {"achieve": SHELTER_FORMULA}}}, "F at(base)"),
    ],
    ids=["edge is unblocked", "victim appears at searched node", "node ignites"],
)
@pytest.mark.parametrize("planner", [GREEDY, {"simulations": 50}], ids=str)
def test_idle_robot_searches_observed_nodes_again(world_config, event, formula, planner):
    goals = {"goals": {"home": {"achieve": formula}}} if formula else {}
    events = [event | {"at": 2 if "waiting" in event else 12}]
    _, final_truth = play_document(
        create_ring_scenario(
            world=world_config | {"sensing": 0}, events=events, planner=planner, **goals
        )
    )
    assert final_truth.status == "achieved"


def test_domain_check_passes_with_all_channels_hidden():
    overrides = ["world.sensing=0", "world.blocked=9", "world.endurance=5"]
    assert check("autonomy", [*overrides, "planner.strategy=greedy"])["faults"] == []


def test_exposure_accumulates_until_victim_is_permanently_lost():
    mission = load_mission(
        create_ring_scenario(world={"endurance": 3, "fires": ["ward"]}, robot={"start": "ward"})
    )
    domain, state = mission.agent_config.domain, copy_state(mission.start)

    def get_victims_after(*action_names):
        for name in action_names:
            action = find_action(domain, state, 0, name)
            step_single_agent(domain, state, 0, action, mission.rates, 0)
        return domain.describe(state)["victims"]

    assert get_victims_after("wait", "load", "wait", "wait", "drop") == ["ward"]
    assert get_victims_after("wait") == [{"lost": "ward"}]
    assert get_victims_after("extinguish ward", "load") == [{"lost": "ward"}]
    assert domain.tally(state) == {"victims": 1, "rescued": 0, "in_fire": 0, "fires": 0, "lost": 1}


@pytest.mark.parametrize("strategy", ["greedy", "mcts"])
def test_endangered_victim_takes_priority(strategy):
    world_config = {"victims": ["yard", "ward"], "fires": ["ward"], "endurance": 2}
    actions, final_truth = play_document(
        create_ring_scenario(world=world_config, planner={"strategy": strategy})
    )
    assert actions[:2] == ["move to hall", "extinguish ward"]
    assert final_truth.status == "achieved"


def test_mission_with_lost_victim_fails_after_survivors_are_rescued():
    world_config = {"victims": ["yard", "ward"], "fires": ["ward"], "endurance": 1}
    _, final_truth = play_document(create_ring_scenario(world=world_config, planner=GREEDY))
    assert final_truth.status == "failed"
    assert (final_truth.tally["rescued"], final_truth.tally["lost"]) == (1, 1)
    assert final_truth.moment.step < 8


@pytest.mark.parametrize(
    ("world_config", "message"),
    [
        ({"sensing": {"fires": 0}}, "world.sensing.fires: must be at least 1"),
        ({"sensing": True}, "must be a whole number"),
        ({"blocked": 2}, "only 1 can be blocked"),
        ({"blocked": [["base", "ward"]]}, r"world.blocked\[0\]: no edge"),
        ({"endurance": 0}, "must be at least 1"),
    ],
)
def test_invalid_world_is_rejected(world_config, message):
    with pytest.raises(InputError, match=message):
        load_mission(create_ring_scenario(world=world_config))
