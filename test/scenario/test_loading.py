"""Loading scenarios, applying overrides, and sampling instances."""

import json

import pytest
from support import create_ring_scenario

from adaptive_robot.errors import InputError
from adaptive_robot.fileio.serialization import to_document
from adaptive_robot.scenario.scenario import Scenario

HEADER = "format: 1\ndomain: rescue\n"
SMALL_MAP = (
    HEADER
    + """\
world:
  map:
    nodes: {base: [0, 0], küche: [1, 0], 3: [2, 0], far: [9, 9]}
    edges: [[base, küche], [küche, 3]]
  ambulances: [base]
  victims: [3]
  fires: [küche]
  ignite: 0.005
"""
)
RANDOM_MAP = HEADER + "world:\n  map: {random: {}}\n"


def test_defaults_match_the_case_study(write_file):
    mission = Scenario(write_file(RANDOM_MAP)).mission()
    agent_config = mission.agent_config
    assert tuple(agent_config.rates) == (0.005, 0.01, 0.05, 0.05, 0.05)
    assert (
        agent_config.domain.tally(agent_config.start).items()
        >= {"victims": 10, "fires": 10}.items()
    )
    assert agent_config.steps == 80
    assert agent_config.domain.rules.capacity[0] == 2
    assert agent_config.profile.top_speed == 0.22
    assert to_document(agent_config.planner) == {
        "strategy": "mcts",
        "rollout": "guided",
        "depth": 20,
        "simulations": 1000,
        "deadline": None,
        "discount": 0.95,
        "threads": 1,
        "policy": None,
        "options": {},
    }
    assert [(goal.name, goal.reward) for goal in mission.initial_goals] == [("rescue", 100)]
    assert mission.events == {}


def test_deadline_without_simulations_removes_the_simulation_limit(write_file):
    mission = Scenario(write_file(RANDOM_MAP + "planner: {deadline: 0.02}")).mission()
    assert mission.agent_config.planner.simulation_count is None


@pytest.mark.parametrize("name", ["clinic", "autonomy", "robustness", "flexibility"])
def test_instance_document_is_a_fixed_point_of_sampling(name, write_file):
    document = Scenario(
        name, ["world.places={spot: [1.4, 1.3], door: [1.4, 2.1]}"]
    ).create_instance_document(5)
    assert (
        Scenario(write_file(json.dumps(document), "scenario.json")).create_instance_document()
        == document
    )


def test_seed_determines_the_instance():
    scenario = Scenario("autonomy")
    assert (
        scenario.create_instance_document(1)
        == Scenario("autonomy", ["seed=1"]).create_instance_document()
    )
    assert (
        scenario.create_instance_document(1)["world"]
        != scenario.create_instance_document(2)["world"]
    )


@pytest.mark.parametrize(
    "transform",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", " \t\n"),
        lambda text: text.replace(": ", ":\xa0"),
        lambda text: text.replace("0.005", "5e-3"),
        lambda text: text.replace("[küche]", "[ku\u0308che]"),
        lambda text: text.replace("[3]", "['3']"),
        lambda text: f"---\n{text}events:\n",
    ],
)
def test_yaml_formatting_does_not_change_the_instance(write_file, transform):
    expected = Scenario(write_file(SMALL_MAP, "clean.yaml")).create_instance_document()
    assert (
        Scenario(
            write_file(transform(SMALL_MAP), "a directory/my file.yaml")
        ).create_instance_document()
        == expected
    )


def test_random_placement_uses_only_reachable_nodes(write_file):
    scenario = Scenario(
        write_file(SMALL_MAP), ["world.victims=20", "world.ambulances=1", "world.fires=1"]
    )
    for seed in range(20):
        world = scenario.create_instance_document(seed)["world"]
        assert "far" not in world["victims"] + world["ambulances"]


def test_default_fire_count_is_capped_on_a_small_map(write_file):
    world = Scenario(
        write_file(SMALL_MAP.replace("  fires: [küche]\n", ""))
    ).create_instance_document()["world"]
    assert world["fires"] == ["küche", "3"]


def test_overrides_apply_to_list_items_and_defaults(write_file):
    changes = [
        "robots.0.capacity=1",
        "goals.safe.maintain=G not at(far)",
        "planner.simulations=5e2",
    ]
    mission = Scenario(write_file(SMALL_MAP), changes).mission()
    assert mission.agent_config.domain.rules.capacity[0] == 1
    assert list(mission.goals) == ["rescue", "safe"]
    assert repr(mission.agent_config.planner.simulation_count) == "500"


def test_edges_too_narrow_for_the_robot_are_removed_with_a_note(write_file):
    profile = (
        "top_speed: 1\ntop_turn_rate: 1\nacceleration: 1\nturn_acceleration: 1\nlidar_range: 5\n"
    )
    profile_path = write_file(profile + "reach: 0.4", "wide.yaml")
    scenario = Scenario("clinic", [f"robots.0.model={profile_path}"])
    assert "lobby_north-ward_a" in scenario.notes[0]
    with pytest.raises(InputError, match=r"ambulances\[1\]: garage is unreachable"):
        scenario.mission()


INVALID_SCENARIOS = [
    ("", r"scenario\.yaml: expected a mapping"),
    ("format: 2\ndomain: rescue\nnew: 1", ":1: format: 2 is newer than this release"),
    ("domain: rescue\nworld: {map: {random: {}}}", "the key 'format' is missing"),
    ("format: 1\ndomain: resque\nworld: {odd: 1}", ":2: domain: .* did you mean 'rescue'"),
    (
        SMALL_MAP + "  victms: 3",
        r":11: world\.victms: unknown key 'victms'; did you mean 'victims'",
    ),
    (SMALL_MAP + "  failure: 5", r":11: world\.failure: must be at most 1, not 5"),
    (SMALL_MAP + "  failure: 5%", r":11: world\.failure: must be a number, not '5%'"),
    (SMALL_MAP + "  failure: '0.1'", "must be a number, not '0.1'; leave out the quotes"),
    (SMALL_MAP + "\tfailure: 0.1", ":11: not YAML: .* use spaces, not tabs"),
    (SMALL_MAP + "Steps: 3", "did you mean 'steps'"),
    (SMALL_MAP + "goals: {a: {achieve: P(F carrying) <= 0.3}}", "requires a lower bound"),
    (HEADER + 'world: {map: {graph: "a\\0b"}}', r"world\.map\.graph: .* no usable path"),
    (SMALL_MAP + "  fires: 2", r":11: world\.fires: repeats the key on line 9"),
    (SMALL_MAP + "steps: 2.5", ":11: steps: must be a whole number, not 2.5"),
    (SMALL_MAP.replace("[3]", "[3, kuche]"), r":8: world\.victims\[1\]: .* did you mean 'küche'"),
    (SMALL_MAP.replace("[3]", "[far]"), r":8: world\.victims\[0\]: far is unreachable"),
    (SMALL_MAP.replace("[küche]", "[base]"), r":9: world\.fires\[0\]: base has an ambulance"),
    (SMALL_MAP.replace("[küche]", "7"), r":9: world\.fires: 7 do not fit on the 2 nodes"),
    (SMALL_MAP.replace("3]]", "4]]"), r":6: world\.map\.edges\[1\]: unknown node '4'"),
    (HEADER + "world: {map: {}}", r":3: world\.map: give \{random"),
    (HEADER + "world: {map: {graph: a, keepout: b}}", "may have a keepout mask"),
    (HEADER + "world: {map: {random: {}, occupancy: b}}", "an occupancy map may stand beside"),
    (
        HEADER + "world: {map: {graph: no.json}}",
        r":3: world\.map\.graph: .*no\.json: cannot be read",
    ),
    (SMALL_MAP + "robots: [{model: turtlebot5}]", r":11: robots\[0\]\.model: .* did you mean"),
    (SMALL_MAP + "goals:\n  a: {reward: 1}", r":12: goals\.a: expected exactly one of"),
    (SMALL_MAP + "goals:\n  a:\n    achieve: F (at(3)", r":13: goals\.a\.achieve: expected '\)'"),
    (SMALL_MAP + "goals: {a: {achieve: F in_fire}}", r"as in all\(in_fire\(x\) for x in victims\)"),
    (
        SMALL_MAP + "goals: {a: {maintain: P(F carrying) <= 0.3}}\nplanner: {strategy: greedy}",
        "cannot enforce a probability bound",
    ),
    (
        SMALL_MAP + "goals: {a: {maintain: G F at(base)}}",
        r"goals\.a\.maintain: restricting actions cannot enforce",
    ),
    (SMALL_MAP + "events:\n  - {fires: 1}", r":12: events\[0\]: an event needs 'at'"),
    (SMALL_MAP + "events:\n  - {at: 1}", r":12: events\[0\]: the event has no effect"),
    (
        SMALL_MAP + "events: [{at: 1, goals: [rescu]}]",
        r"events\[0\]\.goals: .* did you mean 'rescue'",
    ),
    (
        SMALL_MAP + "events: [{at: 1, goals: {b: {achieve: F x}}}]",
        r"events\[0\]\.goals\.b\.achieve",
    ),
    (
        SMALL_MAP + "events: [{at: 1, goals: {b: {reward: 1}}}]",
        r"events\[0\]\.goals\.b: expected exactly one of",
    ),
    (SMALL_MAP + "events: [{at: 1, block: [[base, 3]]}]", r"events\[0\]\.block\[0\]: no edge"),
    (SMALL_MAP + "events: [{at: 1, set: {fail: 0.1}}]", "did you mean 'failure'"),
]


@pytest.mark.parametrize(
    ("text", "message"), INVALID_SCENARIOS, ids=[message[:40] for _, message in INVALID_SCENARIOS]
)
def test_error_reports_file_line_key_and_cause(write_file, text, message):
    path = write_file(text)
    with pytest.raises(InputError, match=message) as error_info:
        Scenario(path).mission()
    assert str(error_info.value).startswith(str(path))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("planner.depht=3", r"^--set: planner\.depht: .* did you mean 'depth'"),
        ("planer.depth=3", "^--set: planer: .* did you mean 'planner'"),
        ("steps=0", "^--set: steps: must be at least 1"),
        ("robots.1.capacity=3", "^--set: robots: has no key or index '1'"),
        ("steps", "^--set: expected KEY=VALUE"),
        ("steps=[", "^--set steps:1: not YAML"),
    ],
)
def test_invalid_override_is_reported_at_the_option(change, message):
    with pytest.raises(InputError, match=message):
        Scenario("clinic", [change]).mission()


def test_unsupported_goal_is_accepted_only_while_inactive(write_file):
    goals = {"risky": {"maintain": "G F carrying", "active": False}}
    assert (
        Scenario(write_file(json.dumps(create_ring_scenario(goals=goals)))).mission().initial_goals
        == []
    )
    path = write_file(
        json.dumps(create_ring_scenario(goals=goals, events=[{"at": 3, "goals": ["risky"]}]))
    )
    with pytest.raises(InputError, match="postponed indefinitely"):
        Scenario(path).mission()


def test_unknown_scenario_name_suggests_the_closest_match():
    with pytest.raises(InputError, match="unknown scenario 'robustnes'; did you mean 'robustness'"):
        Scenario("robustnes")


@pytest.mark.parametrize("routes", [{}, {"graph": "routes.geojson"}], ids=["roadmap", "graph"])
def test_resolved_document_needs_no_files_and_gives_the_same_instances(
    routes, save_scenario, run_command
):
    occupancy = str(Scenario("clinic").floor["occupancy"])
    assert run_command("roadmap", occupancy, "--out", "routes.geojson").exit_code == 0
    places = {"dock": [1.4, 0.8], "bed": [1.0, 6.4], "also the bed": [1.0, 6.5]}
    world = {"map": {"occupancy": occupancy} | routes, "places": places, "ambulances": ["dock"]}
    scenario = Scenario(save_scenario({"format": 1, "domain": "rescue", "world": world}))
    resolved = Scenario(
        save_scenario(scenario.create_resolved_document(), "elsewhere/resolved.yaml")
    )
    assert len(resolved.files) == 1
    for seed in range(3):
        expected = scenario.create_instance_document(seed)
        del expected["world"]["map"]["occupancy"]
        assert resolved.create_instance_document(seed) == expected
