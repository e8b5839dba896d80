"""Validation over an adaptation space."""

import json

import pytest
from support import (
    RESCUE_FORMULA,
    compute_success_probability,
    create_deadline_goal,
    create_six_action_scenario,
    get_truths,
)

from adaptive_robot import InputError, RunFolder, Scenario, play, validate
from adaptive_robot.validation.space import create_validation_cases

HEADER = "format: 1\ndomain: rescue\nworld: {map: {random: {}}}\nspace:\n"


def get_verdicts(result):
    return [entry["verdict"] for entry in result["space"]["combinations"]]


def test_boundaries_and_counterexamples_of_a_space_are_reported(save_scenario, tmp_path):
    space = {
        "rates": {"failure": {"from": 0, "to": 0.6, "step": 0.2}},
        "robot": {"capacity": [1, 0]},
    }
    path = save_scenario(
        create_six_action_scenario(
            0, goals={"quick": create_deadline_goal(9, ">= 0.7")}, space=space
        )
    )
    expected_holds = [compute_success_probability(rate, 9) > 0.7 for rate in (0, 0.2, 0.4, 0.6)]
    assert expected_holds == [True, True, False, False]
    result = validate(path, out=tmp_path / "out")
    assert get_verdicts(result) == ["holds", "fails", "holds", "fails", *["fails"] * 4]
    assert result["verdict"] == result["space"]["verdict"] == "fails"
    limits = [tuple(limit.values()) for limit in result["space"]["limits"]]
    assert limits == [
        ("rates.failure", 0.2, 0.4, "fails", {"robot.capacity": 1}),
        ("robot.capacity", 1, 0, "fails", {"rates.failure": 0}),
        ("robot.capacity", 1, 0, "fails", {"rates.failure": 0.2}),
    ]

    failed_indices = sorted(int(path.name) for path in (tmp_path / "out" / "failures").iterdir())
    assert failed_indices == [2, 4, 5, 6, 7, 8]
    failure_run = RunFolder(tmp_path / "out" / "failures" / "5")
    recorded = get_truths(failure_run.records())
    assert (
        failure_run.read_scenario()["seed"] == result["space"]["combinations"][4]["failure"]["seed"]
    )
    assert recorded[-1].goals[0].verdict == "violated"
    assert failure_run.read_summary()["status"] == "failed"
    replayed = get_truths(play(Scenario(failure_run.scenario_path).mission()))
    assert [truth.state for truth in replayed] == [truth.state for truth in recorded]


def test_significance_level_is_divided_among_all_tests(save_scenario):
    def compute_lower_bound(combination_count):
        space = {"world": {"step_seconds": {"from": 21, "to": 20 + combination_count, "step": 1}}}
        result = validate(
            save_scenario(create_six_action_scenario(0, space=space | {"success": 0.5})),
            episodes=12,
        )
        assert result["space"]["verdict"] == "holds"
        return result["space"]["combinations"][0]["requirements"][0]["low"]

    for combination_count in (1, 5):
        assert compute_lower_bound(combination_count) == pytest.approx(
            (0.025 / combination_count) ** (1 / 12)
        )


def test_one_undecided_combination_leaves_the_space_undecided(save_scenario):
    space = {"world": {"failure": [0, 0.3]}, "success": compute_success_probability(0.3, 8)}
    result = validate(
        save_scenario(create_six_action_scenario(steps=8, space=space)), max_episodes=60
    )
    assert get_verdicts(result) == ["holds", "undecided"]
    assert result["verdict"] == "undecided"


def test_goal_is_measured_only_in_combinations_that_activate_it(save_scenario):
    goals = {
        "rescue": {"achieve": RESCUE_FORMULA},
        "tour": {"achieve": "P(F at(shed)) >= 0.5", "active": False},
        "later": {"achieve": "P(F at(yard)) >= 0.5", "active": False},
        "check": {"maintain": "G not burning(hall)", "active": False},
    }
    events = {"none": None, "orders": [{"at": 7, "goals": ["later"]}]}
    space = {"events": events, "goals": [["rescue"], ["tour"]], "success": 0.5}
    result = validate(save_scenario(create_six_action_scenario(0, goals=goals, space=space)))
    assert list(result["goals"]) == ["rescue", "check"]
    assert [list(entry["goals"]) for entry in result["space"]["combinations"]] == [
        ["rescue", "check"],
        ["tour", "check"],
        ["rescue", "later", "check"],
        ["tour", "later", "check"],
    ]
    assert result["verdict"] == "holds"


def test_world_axes_change_the_model_and_rate_axes_do_not(write_file):
    space = "  world: {spread: [0.2], map.random.nodes: [30]}\n  rates: {failure: [0.4]}\n"
    scenario = create_validation_cases(Scenario(write_file(HEADER + space)))[1].document
    truth = next(play(Scenario(write_file(json.dumps(scenario))).mission()))
    assert (truth.rates["spread"], truth.rates["failure"]) == (0.2, 0.4)
    assert (scenario["world"]["spread"], scenario["world"]["failure"]) == (0.2, 0.05)
    assert scenario["world"]["map"]["random"]["nodes"] == 30


@pytest.mark.parametrize(
    ("axis", "values"),
    [
        ("failure: {from: 0.1, to: 0.3, step: 0.1}", [0.1, 0.2, 0.3]),
        ("failure: {from: 0, to: 0.25, step: 1e-1}", [0, 0.1, 0.2]),
        ("fires: {from: 2, to: 9, step: 3}", [2, 5, 8]),
        ("fires: [3, 1, 3]", [3, 1]),
    ],
)
def test_axis_expands_to_exact_distinct_values(write_file, axis, values):
    cases = create_validation_cases(Scenario(write_file(f"{HEADER}  world:\n    {axis}\n")))[1:]
    assert [value for case in cases for value in case.values.values()] == values


@pytest.mark.parametrize(
    ("space", "message"),
    [
        (
            "  world:\n    falure: [0.1]",
            ":6: space.world.falure: unknown key 'falure'; did you mean",
        ),
        ("  world:\n    failure: [0.1, 2]", ":6: space.world.failure: must be at most 1, not 2"),
        ("  world:\n    failure: 0.1", ":6: space.world.failure: must be a list or a mapping"),
        ("  world:\n    failure: []", ":6: space.world.failure: must list at least 1"),
        ("  world:\n    fires: {from: 3, to: 1, step: 1}", "'to' must not be below 'from'"),
        ("  world:\n    fires: {from: 1, to: 3}", "the key 'step' is missing"),
        ("  world:\n    fires: [2, 19]", ":6: space.world.fires: 19 do not fit"),
        ("  rates:\n    fires: [0.2]", ":6: space.rates.fires: unknown rate 'fires'"),
        ("  robot:\n    model: [turtlebot5]", ":6: space.robot.model: unknown robot"),
        ("  goals:\n    - [rescu]", ":6: space.goals[0]: unknown goal 'rescu'; did you mean"),
        ("  events:\n    storm: [{fires: 3}]", ":6: space.events.storm[0]: an event needs 'at'"),
        (
            "  world: {map.random.nodes: [2], map.random.links: [1]}",
            "with world.map.random.nodes=2",
        ),
        ("  world: {failure: {from: 0, to: 1, step: 1e-300}}", "more than 1,000 combinations"),
        (
            "  events: {none: []}\ngoals: {a: {achieve: F x}}",
            ":6: goals.a.achieve: unknown predicate",
        ),
        ("  success: 0.5", ":4: space: lists nothing to vary"),
    ],
)
def test_invalid_space_is_reported_with_its_line(write_file, space, message):
    with pytest.raises(InputError) as error_info:
        validate(write_file(HEADER + space))
    assert message in str(error_info.value)
