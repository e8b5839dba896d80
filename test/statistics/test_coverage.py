"""Tests of each method's true error probability, summed over all outcomes without simulation."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from adaptive_robot.core.capabilities import Trials
from adaptive_robot.domains.rescue.trials import TrialAccumulator
from adaptive_robot.statistics.betting import BoundedMean, estimate_sequential_proportion
from adaptive_robot.statistics.binomial import estimate_binomial_proportion
from adaptive_robot.statistics.durations import DurationHistogram
from adaptive_robot.statistics.estimate import (
    FAILS,
    HOLDS,
    UNDECIDED,
    combine_verdicts,
    decide_verdict,
)

SMALL_PROBABILITIES = np.array([1e-6, 1e-4, 1e-3, 0.005, 0.02])
PROBABILITIES = np.r_[
    0, SMALL_PROBABILITIES, np.linspace(0.05, 0.95, 19), 1 - SMALL_PROBABILITIES, 1
]
SAMPLE_SIZES = [*range(1, 60), *range(60, 300, 6), *range(300, 3001, 60)]


def is_outside_interval(estimate, true_value):
    return (true_value < estimate.low) | (estimate.high < true_value)


def compute_stopping_probability(should_stop, probability):
    """Return the probability that ``should_stop(successes, trials)`` is true at any sample size.

    Paths with a negligible probability count as stopped, so the result is an upper bound.
    """
    surviving_mass, trials = np.ones(1), 0
    for sample_size in SAMPLE_SIZES:
        new_trials = sample_size - trials
        increment_pmf = stats.binom.pmf(np.arange(new_trials + 1), new_trials, probability)
        surviving_mass, trials = np.convolve(surviving_mass, increment_pmf), sample_size
        surviving_mass[surviving_mass < 1e-9] = 0
        successes = np.flatnonzero(surviving_mass)
        surviving_mass[successes[should_stop(successes, trials)]] = 0
    return 1 - surviving_mass.sum()


@pytest.mark.parametrize("alpha", [0.05, 0.001])
@pytest.mark.parametrize("trials", [1, 2, 10, 100, 1000, 20_000])
def test_clopper_pearson_interval_covers_every_probability(trials, alpha):
    successes = np.arange(trials + 1)
    estimate = estimate_binomial_proportion(successes, trials, alpha)
    for probability in PROBABILITIES:
        pmf = stats.binom.pmf(successes, trials, probability)
        assert pmf @ is_outside_interval(estimate, probability) <= alpha


@pytest.mark.parametrize(("successes", "trials"), [(0, 7), (7, 7), (1, 1000), (450, 500)])
def test_clopper_pearson_interval_matches_scipy(successes, trials):
    expected = stats.binomtest(successes, trials).proportion_ci(0.9, "exact")
    assert estimate_binomial_proportion(successes, trials, 0.1) == pytest.approx(
        (successes / trials, *expected)
    )


@pytest.mark.parametrize("probability", [0, 1e-4, 0.001, 0.02, 0.3, 0.5, 0.9, 0.999, 1])
def test_sequential_interval_is_valid_under_optional_stopping(probability):
    def is_miss(successes, trials):
        return is_outside_interval(
            estimate_sequential_proportion(successes, trials, 0.05), probability
        )

    assert compute_stopping_probability(is_miss, probability) <= 0.05


def test_fixed_sample_interval_is_invalid_under_optional_stopping():
    def is_miss(successes, trials):
        return is_outside_interval(estimate_binomial_proportion(successes, trials, 0.05), 0.3)

    assert compute_stopping_probability(is_miss, 0.3) > 0.3


def create_verdict_predicate(verdict, comparison, bound):
    def has_verdict(successes, trials):
        estimate = estimate_sequential_proportion(successes, trials, 0.05)
        estimates = (estimate._make(entry) for entry in zip(*estimate, strict=True))
        return np.array(
            [decide_verdict(item, comparison, bound) == verdict for item in estimates], bool
        )

    return has_verdict


@pytest.mark.parametrize(
    ("comparison", "bound", "true_value", "wrong_verdict"),
    [
        (">=", 0.9, 0.89999, HOLDS),
        (">=", 0.9, 0.9, FAILS),
        (">", 0.999, 0.999, HOLDS),
        ("<=", 0.3, 0.30001, HOLDS),
        ("<=", 0.002, 0.002, FAILS),
        (">=", 1, 0.9999, HOLDS),
        (">=", 1, 1, FAILS),
        ("<=", 0, 0, FAILS),
    ],
)
def test_wrong_verdict_probability_is_at_most_half_of_alpha_at_the_bound(
    comparison, bound, true_value, wrong_verdict
):
    is_wrong = create_verdict_predicate(wrong_verdict, comparison, bound)
    assert compute_stopping_probability(is_wrong, true_value) <= 0.025


@pytest.mark.parametrize(("true_value", "expected_verdict"), [(0.94, HOLDS), (0.85, FAILS)])
def test_verdict_is_reached_when_probability_is_far_from_the_bound(true_value, expected_verdict):
    is_expected = create_verdict_predicate(expected_verdict, ">=", 0.9)
    assert compute_stopping_probability(is_expected, true_value) > 0.99


def test_single_counterexample_rejects_probability_one():
    almost_certain = estimate_sequential_proportion(9999, 10_000, 0.05)
    assert decide_verdict(almost_certain, ">=", 1) == FAILS
    assert decide_verdict(almost_certain, "<", 1) == HOLDS
    assert (
        decide_verdict(estimate_sequential_proportion(10_000, 10_000, 0.05), ">=", 1) == UNDECIDED
    )


def test_combined_verdict_is_the_worst_verdict():
    assert combine_verdicts([HOLDS, UNDECIDED, FAILS]) == FAILS
    assert combine_verdicts([HOLDS, UNDECIDED]) == UNDECIDED
    assert combine_verdicts([HOLDS, HOLDS]) == HOLDS


@pytest.mark.parametrize("count", [1, 5, 60])
@pytest.mark.parametrize("values", [(-81, 0.5, 81), (-81, -80, 3), (0, 1, 2), (-81, 80, 81)])
def test_bounded_mean_covers_three_point_distributions(values, count):
    """The cases include the hardest one: a nearly constant value with a rare extreme outlier."""
    count_vectors = np.array(
        [(a, b, count - a - b) for a in range(count + 1) for b in range(count - a + 1)]
    )
    samples = np.array([np.repeat(values, counts) for counts in count_vectors])
    mean = BoundedMean(-81, 81)
    for column in samples.T:
        mean.add_value(column)
    estimate = mean.compute_estimate(0.05)
    for p_first, p_last in itertools.product([1e-9, 0.001, 0.01, 0.05, 0.2, 0.49], repeat=2):
        for probabilities in set(itertools.permutations([p_first, 1 - p_first - p_last, p_last])):
            weights = stats.multinomial.pmf(count_vectors, count, probabilities)
            assert weights @ is_outside_interval(estimate, np.dot(probabilities, values)) <= 0.05


def test_interval_covers_the_average_of_a_drifting_mean():
    """Feedback relies on this. The sum is over all success counts in two consecutive periods."""
    for early_rate, late_rate in [(0.001, 0.2), (0.05, 0.6), (0.99, 0.5)]:
        probabilities = np.convolve(
            *(stats.binom.pmf(range(201), 200, p) for p in (early_rate, late_rate))
        )
        estimate = estimate_sequential_proportion(np.arange(401), 400, 0.05)
        assert probabilities @ is_outside_interval(estimate, (early_rate + late_rate) / 2) <= 0.05


def test_bounded_mean_interval_is_narrow_at_low_variance():
    values = np.random.default_rng(0).normal(0.5, 0.1, 5000).clip(0, 1)
    mean = BoundedMean()
    for value in values:
        mean.add_value(value)
    hoeffding_margin, student_margin = np.sqrt(np.log(40) / 10_000), 1.96 * stats.sem(values)
    margin = mean.compute_estimate(0.05).margin
    assert student_margin < margin < min(1.8 * student_margin, hoeffding_margin / 3)


@given(st.lists(st.booleans(), min_size=1, max_size=40))
def test_sequential_proportion_equals_bounded_mean_of_indicators(values):
    mean = BoundedMean()
    for value in values:
        mean.add_value(value)
    estimate = mean.compute_estimate(0.05)
    assert 0 <= estimate.low <= estimate.mean <= estimate.high <= 1
    assert estimate == pytest.approx(
        estimate_sequential_proportion(sum(values), len(values), 0.05), abs=1e-8
    )


def test_duration_quantiles_are_accurate_to_the_bin_width():
    values, histogram = np.random.default_rng(1).lognormal(1, 2, 10_000), DurationHistogram()
    assert histogram.compute_quantile(0.5) == 0
    for chunk in np.split(values, 10):
        histogram.add_durations(chunk)
    for fraction in (0.5, 0.99):
        assert histogram.compute_quantile(fraction) == pytest.approx(
            np.quantile(values, fraction), rel=0.015
        )


@pytest.mark.parametrize(("ignite", "spread"), [(0, 0.001), (0.005, 0.01), (0.3, 0), (0.01, 0.49)])
def test_spread_rate_interval_is_valid_when_derived_from_two_intervals(ignite, spread):
    """Twenty nodes have no burning neighbour, and twenty have two each."""
    miss_probability = 0
    for isolated_ignitions, exposed_ignitions in itertools.product(range(21), repeat=2):
        probability = stats.binom.pmf(
            [isolated_ignitions, exposed_ignitions], 20, [ignite, ignite + 2 * spread]
        ).prod()
        if probability < 1e-7:
            miss_probability += probability
            continue
        trials = TrialAccumulator()
        trials.add_trials({"ignite": Trials(isolated_ignitions, {"ignite": 20})})
        trials.add_trials({"spread": Trials(exposed_ignitions, {"spread": 40, "ignite": 20})})
        miss_probability += probability * is_outside_interval(
            trials.estimate_rates(0.025)["spread"].estimate, spread
        )
    assert miss_probability <= 0.05
