"""Tests of the change detector on simulated Bernoulli trials."""

import json

import numpy as np
import pytest

from adaptive_robot.core.capabilities import Trials
from adaptive_robot.statistics.change_detection import ChangeDetector, RateEstimate


def simulate_slips(
    detector: ChangeDetector, rate, step_count, generator, trials_per_step=1
) -> list[RateEstimate]:
    """Add steps with the true slip ``rate`` to ``detector``, and return the estimate after each."""
    estimates = []
    for slip_count in generator.binomial(trials_per_step, rate, step_count).tolist():
        detector.add_trials({"slip": Trials(slip_count, {"slip": trials_per_step})})
        estimates.append(detector.estimates["slip"])
    return estimates


@pytest.mark.parametrize(("rate", "trials_per_step"), [(0.05, 1), (0.5, 1), (0.005, 200)])
def test_false_alarm_probability_is_at_most_alpha(rate, trials_per_step):
    generator, alpha, run_count = np.random.default_rng(0), 0.3, 100
    final_estimates = [
        simulate_slips(
            ChangeDetector({"slip": rate}, alpha), rate, 600, generator, trials_per_step
        )[-1]
        for _ in range(run_count)
    ]
    assert sum(estimate.refutations > 0 for estimate in final_estimates) <= alpha * run_count


@pytest.mark.parametrize("new_rate", [0.2, 0.005])
def test_late_change_is_detected_and_every_interval_covers_the_new_rate(new_rate):
    for seed in range(10):
        generator = np.random.default_rng(seed)
        detector = ChangeDetector({"slip": 0.05}, 0.001)
        assert simulate_slips(detector, 0.05, 2000, generator)[-1].refutations == 0
        estimates = simulate_slips(detector, new_rate, 4000, generator)
        after_alarm = [estimate for estimate in estimates if estimate.refutations]
        assert len(after_alarm) > 3000
        assert all(estimate.low <= new_rate <= estimate.high for estimate in after_alarm)
        assert after_alarm[-1].refutations == 1
        assert after_alarm[-1].value == pytest.approx(new_rate, abs=0.025)


def test_successive_changes_are_detected():
    generator = np.random.default_rng(1)
    detector = ChangeDetector({"slip": 0.05}, 0.01)
    rejection_counts = [
        simulate_slips(detector, rate, 2000, generator)[-1].refutations for rate in (0.2, 0.5, 0.05)
    ]
    assert rejection_counts == [1, 2, 3]


def test_zero_rate_is_rejected_by_a_single_trial_but_not_by_a_burst():
    detector = ChangeDetector({"slip": 0.0, "ignite": 0.0}, 0.01)
    detector.add_trials({"slip": Trials(1, {"slip": 1}), "ignite": Trials(15, {"ignite": 20})})
    assert [estimate.refutations for estimate in detector.estimates.values()] == [1, 0]


def test_successes_explained_by_another_rate_do_not_reject_the_tested_rate():
    generator = np.random.default_rng(2)
    detector = ChangeDetector({"ignite": 0.2, "spread": 0.01}, 0.01)
    for success_count in generator.binomial(10, 0.2 + 3 * 0.01, 3000).tolist():
        detector.add_trials({"spread": Trials(success_count, {"spread": 30, "ignite": 10})})
    assert detector.estimates["spread"].refutations == 0
    for success_count in generator.binomial(10, 0.2 + 3 * 0.1, 1000).tolist():
        detector.add_trials({"spread": Trials(success_count, {"spread": 30, "ignite": 10})})
    assert detector.estimates["spread"].value == pytest.approx(0.1, abs=0.01)


def test_restored_detector_equals_an_uninterrupted_one():
    uninterrupted = ChangeDetector({"slip": 0.05}, 0.01)
    restored = ChangeDetector({"slip": 0.05}, 0.01)
    for seed in range(40):
        serialized = json.dumps(restored.to_document())
        restored = ChangeDetector({"slip": 0.05}, 0.01)
        restored.load_document(json.loads(serialized))
        for detector in (uninterrupted, restored):
            simulate_slips(detector, 0.12, 25, np.random.default_rng(seed))
    assert restored.to_document() == uninterrupted.to_document()
    assert uninterrupted.estimates["slip"].refutations == 1
