"""Tests of the policy file, and of its execution in the MAPE-K loop."""

import json
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import create_grid_scenario, get_actions, get_truths, load_scenario, uses_short_passage

from adaptive_robot import InputError, RunFolder, Scenario, feedback, play, synthesize, validate
from adaptive_robot.loop.planner import Planner
from adaptive_robot.records.codec import encode_record
from adaptive_robot.records.types import Assessment, Decision
from adaptive_robot.synthesis.policy_file import read_policy
from adaptive_robot.world.world import World

FORMAT_1_PATH = Path(__file__).with_name("policy_1.json")


@pytest.fixture(scope="module")
def policy_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("policy") / "my policy.json"
    synthesize("passages", p_sat=0.25, out=path)
    return path


def test_file_contains_certificate_and_assumptions_as_json(policy_path):
    document = json.loads(policy_path.read_text())
    assert (document["format"], document["certificate"]["verdict"]) == (1, "certified")
    assert document["assumptions"].items() >= {"rates": {"slip": 0.05}, "steps": 100}.items()
    assert document["assumptions"]["goals"][1]["formula"] == "P(F collision) <= 0.25"


def test_format_1_file_reproduces_its_missions():
    scenario = Scenario("passages").with_policy(FORMAT_1_PATH)
    moves = [
        "".join(action.split()[1][0] for action in get_actions(play(scenario.mission(seed))))
        for seed in (0, 1)
    ]
    assert moves == ["eeeesesswssseseses", "essssssseeeeee"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ('world.map.text="S.\\n.G"', "another map"),
        ("goals.arrive.achieve=F<=50 at_goal", r"other goals \(achieve F at_goal; maintain P"),
        ("goals.safe.active=false", "other goals"),
        ("steps=99", "made for 100 steps, and not for 99"),
    ],
)
def test_policy_is_rejected_for_another_map_goal_or_horizon(policy_path, change, cause):
    with pytest.raises(InputError, match=f"my policy.json: .*{cause}"):
        validate(Scenario("passages", [change]), policy=policy_path)


def test_policy_is_rejected_when_goal_coordinates_change(tmp_path):
    def create_scenario(x):
        goals = {"go": {"achieve": "F at(desk)"}}
        return load_scenario(
            create_grid_scenario("S..G", world={"places": {"desk": [x, 0.25]}}, goals=goals)
        )

    synthesize(create_scenario(0.75), out=tmp_path / "policy")
    with pytest.raises(InputError, match="other places or labels"):
        create_scenario(1.25).with_policy(tmp_path / "policy").mission()


def test_goal_names_order_and_spacing_do_not_affect_actions(policy_path):
    goals = "goals={b: {maintain: 'P( F  collision )<=.3'}, a: {achieve: F(at_goal)}}"
    renamed = Scenario("passages", [goals]).with_policy(policy_path)
    original = Scenario("passages").with_policy(policy_path)
    for seed in range(10):
        assert get_actions(play(renamed.mission(seed))) == get_actions(play(original.mission(seed)))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("world.slip=0.1", "assumes a slip of 0.05, and not 0.1"),
        ("goals.safe.maintain=P(F collision) <= 0.24", "not certified: the policy's is 0.25"),
    ],
)
def test_mission_requires_a_certificate_but_validation_does_not(policy_path, change, cause):
    scenario = Scenario("passages", [change]).with_policy(policy_path)
    with pytest.raises(InputError, match=cause):
        scenario.mission()
    result = validate(scenario, episodes=20, jobs=1)
    assert cause in result["certificate"]["shortfalls"][0]
    assert result["verdict"] != "holds"


def test_infeasible_mission_is_rejected_with_the_minimum_risk():
    with pytest.raises(InputError, match=r"safe is infeasible.* the least is 0\.198161"):
        Scenario("passages").with_p_sat(0.1).mission()


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=300)
@given(st.data())
def test_corrupted_file_is_rejected_or_has_equal_content(policy_path, write_file, data):
    content = policy_path.read_bytes()
    start = data.draw(st.integers(0, len(content) - 1))
    stop = data.draw(st.sampled_from([start, start + 1, len(content)]))
    corrupted = write_file(
        content[:start] + data.draw(st.binary(max_size=2)) + content[stop:], "corrupted"
    )
    try:
        assert read_policy(corrupted) == read_policy(policy_path)
    except InputError as error:
        assert any(word in error.cause for word in ("corrupt", "not a policy", "newer"))  # noqa: PT017


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is corrupt, or is not a policy file"),
        (b"\x80\x04\x95pickle", "is corrupt, or is not a policy file"),
        (b"[]", "is not a policy file"),
        (b'{"kind": "policy", "format": 2}', "newer than this release"),
    ],
)
def test_non_policy_file_is_rejected_with_its_cause(write_file, run_command, content, cause):
    result = run_command("validate", "passages", "--policy", write_file(content, "policy.json"))
    assert result.exit_code == 2
    assert cause in result.stderr


def test_failed_write_preserves_the_old_file_and_leaves_no_other(write_file, monkeypatch):
    def raise_disk_full(descriptor):
        raise OSError(28, "No space left on device")

    existing_path = write_file("old", "policy.json")
    with pytest.raises(InputError, match="exists already; give --force"):
        synthesize("passages", out=existing_path)
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(InputError, match="cannot be written: No space left"):
        synthesize("passages", out=existing_path, force=True)
    assert [path.read_text() for path in existing_path.parent.iterdir()] == ["old"]


@pytest.mark.parametrize(("p_sat", "expected_fraction"), [(0.25, 0.25), (0.3, 0.57), (0.5, 1)])
def test_short_passage_frequency_matches_the_optimal_policy(p_sat, expected_fraction):
    scenario = Scenario("passages").with_p_sat(p_sat)
    is_short = [uses_short_passage(get_truths(play(scenario.mission(seed)))) for seed in range(300)]
    assert sum(is_short) / len(is_short) == pytest.approx(expected_fraction, abs=0.07)


def test_validation_agrees_with_the_certificate(policy_path):
    result = validate(Scenario("passages").with_p_sat(0.25), policy=policy_path, episodes=1500)
    safe = result["goals"]["safe"]
    assert safe["low"] < 0.25 < safe["high"]
    assert result["certificate"].items() >= {"agrees": True, "shortfalls": []}.items()
    assert (safe["verdict"], result["verdict"], result["failure"]) == ("certified", "holds", None)
    assert result["curves"]["has_collided"]["mean"][-1] == pytest.approx(safe["probability"])


@pytest.mark.parametrize(
    "goals",
    [
        {"a": {"achieve": "P(F<=6 at_goal) >= 0.5"}, "b": {"maintain": "P(F collision) <= 0.5"}},
        {"a": {"achieve": "P(F at_goal and G not collision) >= 0.3"}},
        {"a": {"achieve": "F (at(far) and F at_goal)"}, "b": {"maintain": "P(F collision) < 0.7"}},
        {
            "a": {"achieve": "F at_goal"},
            "b": {"maintain": "P(G (collision -> F<=2 at(far))) >= 0.7"},
            "c": {"maintain": "P(not at_goal U at(far)) >= 0.4"},
        },
    ],
)
def test_synthesis_and_monitoring_agree_on_formula_semantics(goals):
    places = {"places": {"far": [0.75, 0.25]}}
    scenario = load_scenario(
        create_grid_scenario("S..G .... ....", slip=0.2, steps=14, world=places, goals=goals)
    )
    certificate = synthesize(scenario)
    result = validate(scenario, episodes=600, confidence=0.999)
    assert result["certificate"]["agrees"]
    finish_step = result["finish_step"]
    assert (
        certificate["success"] < 0.999
        or finish_step["low"] < certificate["mean_steps"] < finish_step["high"]
    )


def test_validation_fails_when_episodes_contradict_the_certificate(policy_path, monkeypatch):
    """The world slips more often than the transition table states."""
    monkeypatch.setattr(
        "adaptive_robot.domains.grid.rules.uniform", lambda key, _: 0.99 * (key % 4 == 0)
    )
    result = validate("passages", policy=policy_path, episodes=100, jobs=1)
    assert (result["certificate"]["agrees"], result["verdict"]) == (False, "fails")


def test_certificate_does_not_cover_a_changed_slip_rate(policy_path):
    scenario = Scenario("passages", ["events=[{at: 0, set: {slip: 0.3}}]"])
    result = validate(scenario, policy=policy_path, episodes=100)
    assert (result["certificate"]["agrees"], result["verdict"]) == (None, "fails")


@pytest.mark.parametrize(("section", "second_verdict"), [("rates", "fails"), ("world", "holds")])
def test_space_reuses_the_policy_for_hidden_rates_and_resynthesizes_for_known_ones(
    run_command, section, second_verdict
):
    space = f"--set=space={{{section}: {{slip: [0.05, 0.07]}}}}"
    result = run_command("validate", "passages", space, "--episodes=400", "--out=report")
    combinations = json.loads(Path("report/result.json").read_text())["space"]["combinations"]
    assert [entry["verdict"] for entry in combinations] == ["holds", second_verdict]
    assert result.exit_code == (second_verdict == "fails")


def test_validation_repeats_after_the_policy_file_is_deleted(run_command, tmp_path):
    synthesize("passages", p_sat=0.25, out="policy")
    run_command("validate", "passages", "--policy=policy", "--episodes=20", "--out=report")
    (tmp_path / "policy").unlink()
    assert run_command("repeat", "report").exit_code == 0


def test_planner_started_in_mid_mission_selects_the_same_actions():
    scenario = Scenario("passages").with_p_sat(0.2)  # This policy's actions depend on the step.
    for seed in range(4):
        mission = scenario.mission(seed)
        records = list(play(mission))
        assessments = (record for record in records if isinstance(record, Assessment))
        decisions = (record for record in records if isinstance(record, Decision))
        for assessment, decision in zip(assessments, decisions, strict=False):
            assert (
                Planner(mission.agent_config).compute_decision(assessment).action == decision.action
            )


def test_collision_within_the_bound_does_not_fail_the_mission():
    for formula in ("P(F collision) <= 0.9", "P(G not collision) >= 0.1"):
        scenario = Scenario("passages", [f"goals.safe.maintain={formula}"])
        final_truths = [get_truths(play(scenario.mission(seed)))[-1] for seed in range(10)]
        assert {truth.status for truth in final_truths} == {"achieved"}
        assert any(truth.tally["collisions"] for truth in final_truths)


def test_mission_fails_when_its_goal_becomes_unsatisfiable():
    goals = {"clean": {"achieve": "F at_goal and G not collision"}}
    scenario = load_scenario(create_grid_scenario("S.....G", slip=0.5, goals=goals))
    truths = get_truths(play(scenario.mission()))
    assert [truth.tally["collisions"] for truth in truths[-2:]] == [0, 1]
    assert truths[-1].status == "failed"


def test_goal_change_is_rejected_under_a_policy():
    cause = "a policy is made for the goals at the start"
    with pytest.raises(InputError, match=cause):
        Scenario("passages", ["events=[{at: 3, goals: [arrive]}]"]).mission()
    with pytest.raises(InputError, match=cause):
        World(Scenario("passages").mission()).inject_event("goals: [arrive]", "topic")


def test_run_repeats_from_its_directory_and_feedback_estimates_its_slip_rate(tmp_path):
    scenario = Scenario("passages", ["events=[{at: 0, set: {slip: 0.3}}]"])
    for seed in range(12):
        run_directory = RunFolder(tmp_path / str(seed))
        document, mission = scenario.create_instance(seed)
        run_directory.create_files(document, scenario.get_source_document())
        for record in (records := list(play(mission))):
            run_directory.journal.append_line(encode_record(record, "run"))
    assert get_actions(play(Scenario(run_directory.scenario_path).mission())) == get_actions(
        records
    )
    slip = feedback(list(tmp_path.iterdir()), tmp_path / "better.yaml")["assumptions"]["world.slip"]
    assert slip["contradicted"]
    assert slip["low"] < 0.3 < slip["high"]
    assert Scenario(tmp_path / "better.yaml").document["world"]["slip"] == pytest.approx(
        0.3, abs=0.08
    )
