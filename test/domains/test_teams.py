"""Rescues by several robots: collision avoidance, task allocation and faults."""

import itertools
import math
import random

import numpy as np
import pytest
from support import RESCUE_FORMULA, ZERO_RATES, get_truths, load_mission, load_scenario, needs_numba

from adaptive_robot import Assessment, InputError, RunFolder, Scenario, play, validate
from adaptive_robot.records.types import Intent
from adaptive_robot.world.lockstep import ResponseBarrier
from adaptive_robot.world.world import World

GREEDY = {"strategy": "greedy"}
T_JUNCTION = ["00 10 20 30 40", "20 21 22"]
MIN_SEPARATION_METRES = 0.3


def create_team_scenario(paths, starts, *, world=None, abilities=(), **overrides):
    """Return a scenario document with an ambulance at ``n00``.

    Args:
        paths: Chains of nodes such as ``"00 10 11"``, in which each node is its x and y.
        starts: The start node of each robot, in the same notation.
        world: Overrides of the keys of ``world``.
        abilities: The abilities of the first robots.
        **overrides: Overrides of the top-level keys.
    """
    chains = [path.split() for path in paths]
    nodes = {f"n{name}": [int(name[0]), int(name[1])] for chain in chains for name in chain}
    edges = [[f"n{a}", f"n{b}"] for chain in chains for a, b in itertools.pairwise(chain)]
    robots = [{"start": f"n{start}"} for start in starts.split()]
    for robot, robot_abilities in zip(robots, abilities, strict=False):
        robot["abilities"] = robot_abilities
    defaults = {"map": {"nodes": nodes, "edges": edges}, "ambulances": ["n00"], "fires": []}
    document = {"format": 1, "domain": "rescue", "steps": 300, "robots": robots, "planner": GREEDY}
    return document | {"world": defaults | ZERO_RATES | (world or {})} | overrides


def play_without_collisions(document, seed=0):
    """Play ``document``, assert that the robots stay apart, and return the truth records."""
    truths = get_truths(play(load_mission(document, seed)))
    positions = document["world"]["map"]["nodes"]
    assert compute_min_distance(positions, truths) > MIN_SEPARATION_METRES
    return truths


def compute_min_distance(node_positions, truths):
    """Return the minimum distance between the segments that two robots sweep in one step."""

    def sample_swept_points(*robot_states):
        ends = [
            node_positions[robot[key]]
            for robot in robot_states
            for key in ("at", "toward")
            if key in robot
        ]
        start, end = max(itertools.product(ends, ends), key=lambda pair: math.dist(*pair))
        return np.linspace(complex(*start), complex(*end), 9)

    min_distance = math.inf
    for before, after in itertools.pairwise(truths):
        swept_points = map(sample_swept_points, before.state["robots"], after.state["robots"])
        for first, second in itertools.combinations(swept_points, 2):
            min_distance = min(min_distance, abs(first[:, None] - second).min())
    return min_distance


def get_carriers(truths):
    locations = (location for truth in truths for location in truth.state["victims"])
    return {location for location in locations if isinstance(location, int)}


def generate_tree_paths(generator, node_count):
    """Return the paths of a random tree on a grid, with a junction at its root."""
    cells, paths = [(4, 4), (5, 4), (3, 4), (4, 5)], ["34 44 54", "44 45"]
    while len(cells) < node_count:
        x, y = start = cells[-1] if generator.random() < 0.5 else generator.choice(cells)
        end = generator.choice([(x + 1, y), (x - 1, y), (x, y + 1), (x, y - 1)])
        if end not in cells and 0 <= min(end) <= max(end) <= 9:
            cells.append(end)
            paths.append("{}{} {}{}".format(*start, *end))
    return paths


@pytest.mark.parametrize("seed", range(12))
def test_robots_on_random_tree_neither_collide_nor_deadlock(seed):
    generator = random.Random(seed)
    robot_count = generator.choice([2, 3, 4, 6])
    world = {"ambulances": 1, "victims": 5, "fires": 2, "failure": 0.1, "ignite": 0.005}
    world |= {"step_seconds": generator.choice([4, 20])}
    paths = generate_tree_paths(generator, robot_count + 10)
    document = create_team_scenario(paths, "", world=world, robots=robot_count, steps=600)
    assert play_without_collisions(document, seed)[-1].status == "achieved"


@needs_numba
def test_mcts_does_not_block_queue_by_reloading_after_handover():
    paths = ["34 44 54 64", "44 45 55 65", "55 56 46 36"]
    world = {"ambulances": 1, "victims": 6, "fires": 2, "failure": 0.1, "ignite": 0.005}
    world |= {"step_seconds": 20}
    document = create_team_scenario(
        paths, "", world=world, robots=6, steps=800, planner={"simulations": 100}
    )
    assert play_without_collisions(document, 64)[-1].status == "achieved"


def test_crossing_or_nearby_edges_are_used_by_one_robot_at_a_time():
    world = {"victims": ["n22", "n02"] * 2}
    document = create_team_scenario(["00 22 20 02 00"], "00 20", world=world)
    assert play_without_collisions(document)[-1].status == "achieved"


def test_robots_that_cannot_pass_hand_over_victims():
    document = create_team_scenario(["00 10 20 30"], "00 30", world={"victims": ["n30"] * 3})
    truths = play_without_collisions(document)
    assert truths[-1].status == "achieved"
    assert get_carriers(truths) == {0, 1}


def test_extinguishing_robot_clears_route_of_carrying_robot():
    world = {"victims": ["n40"], "fires": ["n30", "n40"]}
    truths = play_without_collisions(
        create_team_scenario(
            T_JUNCTION, "10 22", world=world, abilities=[["carry"], ["extinguish"]]
        )
    )
    assert (truths[-1].status, get_carriers(truths)) == ("achieved", {0})
    verbs_by_agent = [
        {str(truth.get_agent_result(agent).action).split()[0] for truth in truths}
        for agent in (0, 1)
    ]
    assert ["extinguish" in verbs for verbs in verbs_by_agent] == [False, True]


def test_teammate_avoids_failed_robot_and_rescues_its_victims():
    document = create_team_scenario(
        ["00 10 20 21 22 12 02 01 00"],
        "20 02",
        world={"victims": ["n20", "n22"]},
        events=[{"at": 3, "fail": ["robot1"]}],
    )
    truths = play_without_collisions(document)
    assert (truths[2].state["victims"][0], truths[-1].status) == (0, "achieved")
    assert truths[-1].state["robots"][0] == truths[3].state["robots"][0]


@pytest.mark.parametrize(("fault", "recovery"), [("fail", "recover"), ("cut", "reconnect")])
def test_robot_rejoins_team_after_fault(fault, recovery):
    events = [{"at": 2, fault: ["robot2"]}, {"at": 25, recovery: ["robot2"]}]
    world = {"victims": ["n40"] * 6 + ["n22"] * 4}
    document = create_team_scenario(T_JUNCTION, "10 22", world=world, events=events)
    assessments = [r for r in play(load_mission(document)) if isinstance(r, Assessment)]
    finding_texts = {finding.text for record in assessments for finding in record.findings}
    assert {"robot2 is out of action", "robot2 is back"} <= finding_texts
    truths = play_without_collisions(document)
    assert (truths[-1].tally["rescued"], get_carriers(truths[26:])) == (10, {0, 1})


def test_world_permits_only_one_of_two_conflicting_moves():
    world = World(load_mission(create_team_scenario(T_JUNCTION, "10 30", world={"victims": 1})))
    world.advance_step(["move to n20", "move to n20"])
    assert [world.truth.get_agent_result(agent).action for agent in (0, 1)] == ["move to n20", None]
    world.advance_step(["move to n20", "move to n20"])
    assert "toward" not in world.truth.state["robots"][1]


def test_unresponsive_robot_is_absent_until_it_responds():
    world = World(
        load_mission(create_team_scenario(T_JUNCTION, "10 30", world={"victims": ["n30"]}))
    )
    world.advance_step(["wait", "load"])
    for _ in range(3):
        assert world.truth.state["victims"] == [1]
        world.advance_step(["wait", None])
    assert (world.truth.state["robots"][1]["absent"], world.truth.state["victims"]) == (1, ["n20"])
    world.advance_step(["wait", "wait"])
    assert "absent" not in world.truth.state["robots"][1]


def test_observation_reaches_connected_teammate_one_step_later():
    world = {"victims": ["n40"] * 5, "sensing": 0}
    document = create_team_scenario(T_JUNCTION, "00 40", world=world)
    assessments = [r for r in play(load_mission(document)) if isinstance(r, Assessment)]
    assert assessments[0].state["victims"] == [None] * 5
    assert assessments[2].state["victims"] == [1] + ["n40"] * 4  # The same robot, one step later.
    disconnected = document | {"events": [{"at": 0, "cut": ["robot2"]}], "steps": 1}
    assert list(play(load_mission(disconnected)))[-2].state["victims"] == [1] + [None] * 4
    assert play_without_collisions(document)[-1].status == "achieved"


def test_maintain_goal_binds_every_robot_and_achieve_goal_needs_any():
    goals = {"rescue": {"achieve": RESCUE_FORMULA}, "keep_out": {"maintain": "G not at(n10)"}}
    document = create_team_scenario(
        ["00 10 20 21 11 01 00"], "00 21", world={"victims": ["n20"] * 4}, goals=goals
    )
    truths = play_without_collisions(document)
    assert truths[-1].status == "achieved"
    assert all(robot["at"] != "n10" for truth in truths for robot in truth.state["robots"])

    goals = {"visit": {"achieve": "F at(n40)"}}
    document = create_team_scenario(T_JUNCTION, "00 30", world={"victims": 0}, goals=goals)
    assert play_without_collisions(document)[-1].state["robots"][1]["at"] == "n40"


@needs_numba
def test_case_study_duration_falls_with_team_size():
    def compute_mean_steps(robot_count):
        scenario = Scenario("autonomy", [f"robots={robot_count}", "planner.simulations=200"])
        final_truths = [get_truths(play(scenario.mission(seed)))[-1] for seed in range(8)]
        return np.mean([truth.moment.step for truth in final_truths])

    single_robot_steps = compute_mean_steps(1)
    assert compute_mean_steps(2) < 0.6 * single_robot_steps
    assert compute_mean_steps(4) < 0.4 * single_robot_steps


@needs_numba
def test_packaged_team_scenario_succeeds_without_collisions():
    scenario = Scenario("team", ["planner.simulations=100"])
    records = list(play(scenario.mission(1)))
    truths, positions = get_truths(records), scenario.document["world"]["map"]["nodes"]
    assert truths[-1].status == "achieved"
    assert compute_min_distance(positions, truths) > MIN_SEPARATION_METRES
    assert any("moves" in record.content for record in records if isinstance(record, Intent))


def test_failed_episode_stores_journal_for_each_robot(tmp_path):
    document = create_team_scenario(T_JUNCTION, "10 22", world={"victims": 3}, steps=2)
    validate(load_scenario(document), episodes=1, out=tmp_path)
    run_directory = RunFolder(tmp_path / "failures" / "0")
    assert list(run_directory.read_summary()["robots"]) == ["robot1", "robot2"]
    records = RunFolder(run_directory.path / "robot2").records()
    assert {record.agent for record in records if isinstance(record, Intent)} == {1}


def test_move_duration_follows_slowest_robot():
    def count_first_move_steps(teammate_overrides):
        world_config = {"victims": 0, "step_seconds": 1}
        document = create_team_scenario(T_JUNCTION, "00 40", world=world_config)
        document["robots"][1] |= teammate_overrides
        world = World(load_mission(document))
        world.advance_step(["move to n10", "wait"])
        return world.truth.state["robots"][0]["steps_left"]

    assert count_first_move_steps({"max_speed": 0.1}) > 1.5 * count_first_move_steps({})


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("robots=9", "robots"),
        ("robots.1.start=n10", r"robots\[1\].start: each robot of a team needs a start node"),
        ("robots=8", r"needs a start node that is at least 0\.\d\d m from the others"),
        ("robots.0.name=robot2", "'robot2' is taken"),
        ("robots.0.name=Ada Lovelace", "becomes a ROS namespace"),
        ("robots.0.abilities=[extinguishh]", "extinguish"),
        ("events=[{at: 1, fail: [robot3]}]", "unknown robot 'robot3'"),
    ],
)
def test_invalid_team_is_rejected(override, message):
    document = create_team_scenario(T_JUNCTION, "10 22", world={"victims": 1})
    with pytest.raises(InputError, match=message):
        load_mission(document, changes=[override])


def test_grid_domain_rejects_several_robots():
    with pytest.raises(InputError, match="only a rescue takes more than one"):
        Scenario("passages", ["robots=2"])


def test_response_barrier_times_out_for_one_robot_but_not_for_all():
    barrier = ResponseBarrier(2)
    barrier.record_response(0)
    barrier.record_response(1)
    assert [barrier.poll_responses({0, 1}, now) for now in (0, 1000)] == [False, False]
    assert [barrier.poll_responses({1}, now) for now in (1000, 1001, 1004, 1004)] == [0, 0, 1, 1]
    barrier.record_response(1)
    assert not barrier.poll_responses({1}, 1005)
