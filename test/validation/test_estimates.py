"""Validation of missions whose probabilities are known analytically."""

import numpy as np
import pytest
from scipy import stats
from support import (
    RESCUE_FORMULA,
    SHELTER_FORMULA,
    compute_success_probability,
    create_deadline_goal,
    create_six_action_scenario,
    get_truths,
    remove_timing,
)

from adaptive_robot import InputError, RunFolder, Scenario, compare, play, validate
from adaptive_robot.compilation import can_compile
from adaptive_robot.validation.episode import derive_episode_seed

HIGH_CONFIDENCE = {"confidence": 0.9999}


def contains_value(estimate, value):
    return np.all((np.array(estimate["low"]) <= value) & (value <= np.array(estimate["high"])))


def test_intervals_contain_the_analytical_values(save_scenario):
    goals = {
        "rescue": {"achieve": RESCUE_FORMULA},
        "quick": create_deadline_goal(8, ">= 0.1") | {"active": False},
    }
    result = validate(
        save_scenario(create_six_action_scenario(goals=goals)), episodes=600, **HIGH_CONFIDENCE
    )
    success_by_step = compute_success_probability(0.3, np.arange(15))
    assert result["episodes"] == 600
    assert contains_value(result["success"], success_by_step[14])
    assert contains_value(result["goals"]["quick"], success_by_step[8])
    assert contains_value(result["success_within"], success_by_step)
    assert contains_value(result["curves"]["victims_at_ambulance"], success_by_step)
    assert contains_value(result["score"], success_by_step[1:].mean())
    assert contains_value(result["finish_step"], (1 - success_by_step).sum())
    success_count = round(600 * result["success"]["probability"])
    exact_interval = stats.binomtest(success_count, 600).proportion_ci(0.9999)
    assert (result["success"]["low"], result["success"]["high"]) == pytest.approx(exact_interval)


def test_fire_dynamics_continue_after_the_mission_ends(save_scenario):
    world = {"ignite": 0.1, "cease": 0.2, "victims": []}
    result = validate(
        save_scenario(create_six_action_scenario(world=world)), episodes=300, **HIGH_CONFIDENCE
    )
    assert result["finish_step"]["mean"] == 0
    expected = 4 / 5 * (1 - 0.7 ** np.arange(15)) / 3
    assert contains_value(result["curves"]["positions_on_fire"], expected)


def test_events_continue_after_the_mission_ends(save_scenario):
    result = validate(
        save_scenario(create_six_action_scenario(0, events=[{"at": 14, "fires": 2}])), episodes=2
    )
    assert result["finish_step"]["mean"] == 6
    assert result["curves"]["positions_on_fire"]["mean"] == [0] * 14 + [0.4]


def test_unfinished_episode_has_finish_step_of_limit_plus_one(save_scenario):
    assert (
        validate(save_scenario(create_six_action_scenario(0, steps=5)), episodes=2)["finish_step"][
            "mean"
        ]
        == 6
    )
    late_result = validate(
        save_scenario(
            create_six_action_scenario(0, goals={"quick": create_deadline_goal(5, ">= 0.5")})
        ),
        episodes=2,
    )
    assert (late_result["finish_step"]["mean"], late_result["success"]["probability"]) == (6, 0)


def test_seed_and_missions_options_equal_overrides():
    greedy, options = ["planner.strategy=greedy"], {"episodes": 2, "jobs": 1}
    from_options = validate(Scenario("autonomy", greedy), seed=5, missions=2, **options)
    from_overrides = validate(Scenario("autonomy", [*greedy, "seed=5", "missions=2"]), **options)
    assert (from_options["seed"], from_options["missions"]) == (5, 2)
    assert from_options["curves"] == from_overrides["curves"]


def test_episode_matches_the_mission_of_its_seed():
    scenario = Scenario("robustness", ["planner.strategy=greedy", "seed=5"])
    truths = get_truths(play(scenario.mission(derive_episode_seed(5, 0))))
    result = validate(scenario, episodes=1)
    assert result["finish_step"]["mean"] == truths[-1].moment.step
    for name, key, total in ("victims_in_fire", "in_fire", 10), ("positions_on_fire", "fires", 20):
        fractions = [truth.tally[key] / total for truth in truths]
        assert result["curves"][name]["mean"][: len(truths)] == fractions


def test_adjacent_study_seeds_share_no_episode_seeds():
    seeds = [derive_episode_seed(seed, episode) for seed in range(10) for episode in range(100)]
    assert len(set(seeds)) == len(seeds)


@pytest.mark.parametrize(
    ("bound", "verdict"), [(">= 0.3", "holds"), (">= 0.8", "fails"), ("> 0.552", "undecided")]
)
def test_requirement_is_tested_until_it_is_decided(save_scenario, bound, verdict):
    assert compute_success_probability(0.3, 8) == pytest.approx(0.552, abs=0.001)
    result = validate(
        save_scenario(create_six_action_scenario(goals={"quick": create_deadline_goal(8, bound)})),
        max_episodes=200,
    )
    assert result["verdict"] == result["goals"]["quick"]["verdict"] == verdict
    assert (result["episodes"] == 200) == (verdict == "undecided")
    assert (result["failure"] is None) == (verdict == "holds")


def test_unsupported_goals_are_measured_without_affecting_the_mission(save_scenario, tmp_path):
    baseline = validate(save_scenario(create_six_action_scenario()), episodes=40)
    goals = {
        "rescue": {"achieve": RESCUE_FORMULA},
        "risk": {"maintain": "P(F at(ward)) <= 0.3"},
        "never": {"maintain": "P(G not at(hall)) >= 0.5"},
        "homing": {"maintain": "G F at(base)"},
        "undesired": {"achieve": "P(F at(shed)) <= 0.2"},
        "inactive": {"achieve": "F at(yard)", "active": False},
    }
    result = validate(
        save_scenario(create_six_action_scenario(goals=goals)), episodes=40, out=tmp_path / "out"
    )
    assert (result["curves"], result["success"]) == (baseline["curves"], baseline["success"])
    probabilities = {name: goal["probability"] for name, goal in result["goals"].items()}
    assert probabilities.items() >= {"risk": 1, "never": 0, "undesired": 0, "inactive": 0}.items()
    assert probabilities["homing"] >= probabilities["rescue"] > 0.8
    assert [entry["verdict"] for entry in result["requirements"]] == ["fails", "fails", "holds"]
    assert len(result["notes"]) == 5
    with pytest.raises(InputError, match="cannot enforce a probability bound"):
        Scenario(save_scenario(create_six_action_scenario(goals=goals))).mission()
    failure_run = RunFolder(tmp_path / "out" / "failures" / "0")
    replayed = get_truths(play(Scenario(failure_run.scenario_path).mission()))
    recorded_truths = get_truths(failure_run.records())
    assert [truth.state for truth in replayed] == [truth.state for truth in recorded_truths]


def test_goal_is_evaluated_over_each_interval_in_which_it_is_active(save_scenario):
    goals = {
        "visit": {"achieve": "F at(ward)"},
        "rescue": {"achieve": "F<=4 all(at_ambulance(v) for v in victims)", "active": False},
    }
    events = [
        {"at": 2, "goals": ["rescue"]},
        {"at": 8, "goals": ["visit"]},
        {"at": 9, "goals": {"rescue": {"achieve": SHELTER_FORMULA}}},
    ]
    result = validate(
        save_scenario(create_six_action_scenario(0, goals=goals, events=events)), episodes=1
    )
    probabilities = {name: goal["probability"] for name, goal in result["goals"].items()}
    assert probabilities == {"visit": 0, "rescue": 1, "rescue #2": 1}


def test_every_estimate_reaches_the_requested_precision(save_scenario):
    result = validate(save_scenario(create_six_action_scenario()), precision=0.12)
    curves = [*result["curves"].values(), result["success_within"], result["score"]]
    margins = [
        np.abs(np.array([low, high]) - mean).max() for mean, low, high in map(dict.values, curves)
    ]
    assert result["stopped_by"] == "precision"
    assert 0.11 < max(margins) <= 0.12
    assert (
        validate(save_scenario(create_six_action_scenario()), precision=0.01, max_episodes=7)[
            "stopped_by"
        ]
        == "limit"
    )


@pytest.mark.parametrize("plan", [{"episodes": 50}, {"precision": 0.2}, {}], ids=str)
def test_result_is_independent_of_the_worker_count(save_scenario, plan):
    path = save_scenario(
        create_six_action_scenario(goals={"quick": create_deadline_goal(8, ">= 0.8")})
    )
    expected, *other_results = (
        remove_timing(validate(path, jobs=jobs, **plan)) for jobs in (1, 2, 7)
    )
    assert other_results == [expected, expected]
    other_seed_result = validate(Scenario(path, ["seed=1"]), **plan)
    assert other_seed_result["score"] != expected["score"]


def test_result_reports_dependence_on_timing(save_scenario):
    def validate_planner(**planner):
        return validate(save_scenario(create_six_action_scenario(0, planner=planner)), episodes=2)

    assert not validate_planner(strategy="greedy", deadline=0.001)["depends_on_timing"]
    assert validate_planner(deadline=0.001)["depends_on_timing"]
    fixed_budget = validate_planner(simulations=10, depth=1, rollout="random")
    assert fixed_budget["depends_on_timing"] == (not can_compile())
    decision_count = 2 * min(fixed_budget["finish_step"]["mean"], 14)
    assert fixed_budget["simulated_steps"] == 10 * decision_count


def test_real_detectors_are_simulated(save_scenario):
    world = {"real": ["victims", "fires"], "victims": 1, "ignite": 0.3}
    result = validate(
        save_scenario(create_six_action_scenario(0, world=world, steps=30)), episodes=3
    )
    assert result["success"]["probability"] == 1
    assert result["curves"]["positions_on_fire"]["mean"][-1] > 0


def test_error_in_a_sampled_instance_reports_its_seed(save_scenario):
    path = save_scenario(
        create_six_action_scenario(
            world={"ambulances": 1}, events=[{"at": 1, "fires": ["hall"]}], seed=1
        )
    )
    with pytest.raises(
        InputError, match=r"instance of seed \d+: events\[0\].fires: hall has an amb"
    ):
        validate(path, episodes=50)


def test_paired_differences_contain_the_analytical_values(save_scenario):
    failure_rates = [0.1, 0.5, 0.1]
    result = compare(
        save_scenario(create_six_action_scenario()), {"world.failure": failure_rates}, episodes=200
    )
    assert result["intervals"] == 3 * 5
    curves = [compute_success_probability(failure, np.arange(15)) for failure in failure_rates]
    for pair in result["differences"]:
        expected = curves[pair["of"]] - curves[pair["against"]]
        assert contains_value(pair["score"], expected[1:].mean())
        assert contains_value(pair["finish_step"], -expected.sum())
        assert contains_value(pair["success"], expected[-1])
        assert contains_value(pair["goals"]["rescue"], expected[-1])
        assert pair["score"]["shown"] == pair["head_to_head"]["shown"] == expected.any()
    worse, same, _ = result["differences"]
    # With common random numbers, a higher failure rate never raises the score, and equal rates
    # give equal scores.
    assert (worse["score"]["higher"], same["score"]["higher"], same["score"]["lower"]) == (0, 0, 0)


def test_intervals_widen_with_the_number_of_differences(save_scenario):
    def compute_interval_width(failure_rates):
        result = compare(
            save_scenario(create_six_action_scenario()),
            {"world.failure": failure_rates},
            episodes=20,
        )
        return result["differences"][0]["score"]["high"] - result["differences"][0]["score"]["low"]

    assert compute_interval_width([0.1, 0.5, 0.2, 0.3]) > 1.1 * compute_interval_width([0.1, 0.5])


def test_variants_may_differ_in_time_limit_and_goals(save_scenario):
    goals = [{"rescue": {"achieve": RESCUE_FORMULA}}, {"stay": {"achieve": "F at(base)"}}]
    result = compare(
        save_scenario(create_six_action_scenario(1)),
        {"steps": [3, 40], "goals": goals},
        precision=0.5,
    )
    assert result["stopped_by"] == "precision"
    assert [variant["finish_step"]["mean"] for variant in result["variants"]] == [4, 0, 41, 0]
    differences = [pair["finish_step"]["mean"] for pair in result["differences"]]
    assert differences == [-4, 37, -4, 41, 0, -41]
