"""Adaptation to changed rates, within a mission and across a mission sequence."""

import numpy as np
import pytest
from support import (
    create_grid_scenario,
    create_ring_scenario,
    get_truths,
    load_mission,
    load_scenario,
    needs_numba,
)

from adaptive_robot import Assessment, Decision, InputError, Scenario, Stance, compare, play
from adaptive_robot.core.domain import Domain
from adaptive_robot.loop.adaptation_metrics import AdaptationMetrics
from adaptive_robot.loop.log_formatter import LogFormatter
from adaptive_robot.loop.mission_sequence import MissionSequence
from adaptive_robot.loop.model_adaptation import ModelAdapter
from adaptive_robot.scenario.mission import build_mission
from adaptive_robot.statistics.change_detection import RateEstimate
from adaptive_robot.synthesis.certificate import compute_exact_certificate
from adaptive_robot.synthesis.robust_policy import synthesize_robust_policy
from adaptive_robot.synthesis.task import PolicyTask
from adaptive_robot.synthesis.unrolled_automaton import FIRST_RISK_INDEX

pytestmark = needs_numba


def play_missions(scenario, seed=0):
    """Yield the fully specified scenario and the records of each mission."""
    sequence = MissionSequence(scenario, seed)
    for mission in sequence:
        records = list(play(mission))
        yield sequence.instance_document, records
        sequence.record_outcome(get_truths(records)[-1], [records[-1].experience])


def get_statuses(records):
    return [record for record in records if isinstance(record, Stance)]


def get_assessments(records):
    return [record for record in records if isinstance(record, Assessment)]


def compute_risk(task: PolicyTask, policy, slip):
    return compute_exact_certificate(
        task.with_rates(task.rates._replace(slip=slip)), policy
    ).measures[FIRST_RISK_INDEX]


@pytest.fixture(scope="module")
def slippery_missions():
    return list(play_missions(Scenario("slippery")))


@pytest.fixture(scope="module")
def slippery_task():
    return Scenario("slippery").create_policy_task()


def test_mode_goes_from_nominal_through_adapting_to_new_certificate(slippery_missions):
    statuses = [status for _, records in slippery_missions for status in get_statuses(records)]
    phases = dict.fromkeys(
        (status.mode, status.reason.partition(" slip")[0]) for status in statuses
    )
    assert list(phases) == [
        ("adapting", "no certificate holds, so the robot takes the least risk that it can"),
        ("adapting", "a new policy is certified from the next mission's start on"),
        ("nominal", "certified for"),
    ]
    assert all(status.moment.step == 0 for status in statuses if status.mode == "nominal")
    assert next(status for status in statuses if status.mode == "adapting").moment.step > 0


def test_active_policy_satisfies_bound_after_detection(slippery_missions, slippery_task):
    metrics, risks = AdaptationMetrics(), {}
    for document, records in slippery_missions:
        config = build_mission(document).agent_config
        metrics.add_mission(config, records)
        adapter = ModelAdapter(config)
        for assessment in get_assessments(records):
            adapter.handle_assessment(assessment)
            robust_policy = adapter.robust_policy
            if robust_policy and robust_policy not in risks:
                risks[robust_policy] = compute_risk(slippery_task, robust_policy.policy, 0.1)
    assert min(risks.values()) == pytest.approx(0.178, abs=0.001)
    assert max(risks.values()) < 0.25
    assert metrics.change_step == sum(
        get_truths(records)[-1].moment.step for _, records in slippery_missions[:4]
    )
    assert 0 < metrics.steps_over_bound == metrics.detection_delay < 1500
    assert not metrics.has_false_alarm


def test_each_mission_of_sequence_is_reproducible_in_isolation(slippery_missions):
    for document, records in slippery_missions[::40]:
        repeated_records = list(play(load_scenario(document).mission()))
        expected_states = [truth.state for truth in get_truths(records)]
        assert [truth.state for truth in get_truths(repeated_records)] == expected_states
        assert repeated_records[-1].experience == records[-1].experience
    assert len({document["seed"] for document, _ in slippery_missions}) == len(slippery_missions)


def test_robust_certificate_holds_over_whole_rate_interval(slippery_task):
    def synthesize_for_slip(value, low, high):
        return synthesize_robust_policy(slippery_task, {"slip": RateEstimate(value, low, high, 1)})

    robust_policy = synthesize_for_slip(0.1, 0.07, 0.13)
    assert robust_policy.verdict == "certified"
    slips = np.linspace(0.07, 0.13, 31)
    risks = [compute_risk(slippery_task, robust_policy.policy, slip) for slip in slips]
    assert max(risks) == pytest.approx(0.25)
    assert synthesize_for_slip(0.12, 0.08, 0.18).verdict == "undecided"
    assert synthesize_for_slip(0.2, 0.1, 0.9).verdict == "undecided"
    assert synthesize_for_slip(0.2, 0.16, 0.25).verdict == "infeasible"


@pytest.mark.parametrize("strategy", ["policy", "mcts"])
def test_robot_stops_with_reason_when_bound_is_infeasible(strategy):
    changes = ["events=[{at: 0, set: {slip: 0.5}}]", "missions=12", f"planner.strategy={strategy}"]
    *_, (_, records) = play_missions(Scenario("slippery", changes))
    final_truth = get_truths(records)[-1]
    assert (final_truth.status, final_truth.moment.step, final_truth.action) == ("stopped", 0, None)
    assert "safe allows a risk of 0.25, but the least is 0." in final_truth.reason
    formatter = LogFormatter(Domain())
    log = "".join(line for record in records for line in formatter.format_record(record))
    assert "mode      stopped: with slip between" in log


def test_bound_stays_violated_only_when_adaptation_is_disabled():
    scenario = Scenario("slippery", ["missions=25", "events.0.set.slip=0.13", "events.0.mission=2"])
    comparison = compare(scenario, {"adaptation.enabled": [False, True]}, episodes=4)
    baseline, adaptive = comparison["variants"]
    assert baseline["adaptation"]["detected"]["probability"] == 0
    assert baseline["by_mission"]["over_bound"]["probability"] == [0] + [1] * 24
    assert adaptive["adaptation"]["detected"]["probability"] == 1
    assert adaptive["by_mission"]["over_bound"]["probability"][-1] == 0
    assert adaptive["adaptation"]["delay"]["mean"] < baseline["adaptation"]["delay"]["mean"]


@pytest.mark.parametrize(
    ("rate_name", "value"), [("failure", 0.4), ("ignite", 0.05), ("spread", 0.05), ("cease", 0.3)]
)
def test_rescue_model_converges_to_each_changed_rate(rate_name, value):
    changes = [
        f"events=[{{at: 0, set: {{{rate_name}: {value}}}}}]",
        "missions=14",
        "world.fires=3",
        "planner.strategy=greedy",
    ]
    *_, (_, records) = play_missions(Scenario("autonomy", changes))
    assert get_statuses(records)[-1].rates[rate_name] == pytest.approx(value, rel=0.3)


@pytest.mark.parametrize("changes", [[], ["world.sensing=1"], ["robots=3"]], ids=str)
def test_extinguishing_events_and_partial_observability_cause_no_false_alarm(changes):
    scenario = Scenario(
        "robustness", [*changes, "planner.strategy=greedy", "steps=150", "stand_by=true"]
    )
    for seed in range(4):
        assessments = get_assessments(play(scenario.mission(seed)))
        assert not any(assessment.estimates for assessment in assessments)
        assert assessments[-1].experience["cease"]["chances"] > 50


def test_search_avoids_narrow_edge_after_learning_its_collision_rate():
    # No goal forbids a collision, so it only costs a step.
    world = {"narrow": [["hall", "ward"]], "collision": 0.0, "victims": ["ward"] * 12}
    events = [{"at": 0, "set": {"collision": 0.9}}]
    document = create_ring_scenario(
        world=world, events=events, steps=400, planner={"simulations": 200}
    )

    def count_steps(*, is_adaptive):
        records = play(load_mission(document | {"adaptation": {"enabled": is_adaptive}}))
        return get_truths(records)[-1].moment.step

    assert count_steps(is_adaptive=True) < 0.8 * count_steps(is_adaptive=False)


def test_rate_change_scheduled_after_mission_end_applies_to_next_mission():
    document = create_grid_scenario(
        "SG", missions=2, events=[{"mission": 1, "at": 90, "set": {"slip": 0.2}}]
    )
    (_, first_records), (_, second_records) = play_missions(load_scenario(document))
    assert get_truths(first_records)[-1].rates == {"slip": 0.05}
    assert get_truths(second_records)[-1].rates == {"slip": 0.2}
    assert any(isinstance(record, Decision) for record in second_records)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("missions=0", "missions"),
        ("adaptation.enable=false", "did you mean 'enabled'"),
        ("robots.0.learned={slip: {value: 0.1}}", r"robots\[0\].learned.slip"),
    ],
)
def test_invalid_adaptation_settings_are_rejected(change, message):
    with pytest.raises(InputError, match=message):
        Scenario("slippery", [change])
