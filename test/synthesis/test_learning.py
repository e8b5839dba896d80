"""Tests of the two learning methods, whose certificates are checked by exact evaluation."""

import numpy as np
import pytest
from scipy import stats
from support import create_grid_scenario, load_scenario, needs_numba

from adaptive_robot import InputError, Scenario, synthesize
from adaptive_robot.synthesis.certificate import compute_exact_certificate
from adaptive_robot.synthesis.episodes import (
    EpisodeRunner,
    EpisodeSeeds,
    ReplayableSample,
    count_visits,
)
from adaptive_robot.synthesis.exact import create_solver
from adaptive_robot.synthesis.methods import SynthesisSettings, synthesize_policy
from adaptive_robot.synthesis.task import PolicyTask
from adaptive_robot.synthesis.transition_counts import TransitionCounts
from adaptive_robot.synthesis.unrolled_automaton import FIRST_RISK_INDEX, RETURN_INDEX

LEDGE_MAP = "S...G ..... ....."  # At a slip of 0.2, optimal policies have risks from 0.28 to 0.33.


def load_task(name, p_sat) -> PolicyTask:
    return Scenario(name).with_p_sat(p_sat).create_policy_task()


def create_ledge_task(**options) -> PolicyTask:
    return load_scenario(create_grid_scenario(LEDGE_MAP, **options)).create_policy_task()


def run_q_learning(p_sat):
    """Return the verdicts of 15 runs, and the risk and short-passage frequency of the median run.

    The median is by return. The short passage is the left column of ``passages``.
    """
    task = load_task("passages", p_sat)
    results = [
        synthesize_policy(task, SynthesisSettings(method="q-learning"), seed) for seed in range(15)
    ]
    median = sorted(results, key=lambda result: result.certificate.measures[RETURN_INDEX])[7]
    batch = EpisodeRunner(task, 10**5).run_episodes(
        median.policy, EpisodeSeeds.from_generator(np.random.default_rng(0), 1000)
    )
    short_frequency = count_visits(batch, task.domain.state_count)[task.domain.layout[6, 0]] / 1000
    verdicts = [result.certificate.verdict for result in results]
    return verdicts, median.certificate.measures[FIRST_RISK_INDEX], short_frequency


@needs_numba
def test_q_learning_takes_the_short_passage_under_a_loose_bound():
    verdicts, risk, short_frequency = run_q_learning(0.5)
    assert set(verdicts) == {"certified"}
    assert risk == pytest.approx(0.366, abs=0.01)
    assert short_frequency == pytest.approx(1, abs=0.15)


@needs_numba
def test_q_learning_takes_the_long_passage_under_a_moderate_bound():
    verdicts, risk, short_frequency = run_q_learning(0.3)
    assert verdicts.count("certified") >= 13
    assert 1 - risk == pytest.approx(0.8, abs=0.04)
    assert short_frequency == pytest.approx(0, abs=0.02)


@needs_numba
@pytest.mark.parametrize("p_sat", [0.2, 0.1])
def test_q_learning_violates_a_tight_bound(p_sat):
    verdicts, _, _ = run_q_learning(p_sat)
    assert set(verdicts) == {"violated"}


def test_q_learning_finds_the_shortest_path_without_slips():
    document = create_grid_scenario("S.. .#. ..G", slip=0, p_sat=0.1, steps=30)
    result = synthesize(load_scenario(document), method="q-learning", episodes=600)
    assert (result["verdict"], result["risk"], result["mean_steps"]) == ("certified", 0, 4)


@needs_numba
def test_learned_method_certifies_a_near_optimal_policy():
    task = load_task("passages_wide", 0.1)
    results = [
        synthesize_policy(task, SynthesisSettings(method="learned"), seed)
        for seed in range(100, 110)
    ]
    certified = [result for result in results if result.certificate.verdict == "certified"]
    exact_measures = np.array(
        [compute_exact_certificate(task, result.policy).measures for result in certified]
    )
    assert len(certified) >= 9
    assert max(result.simulated_steps for result in results) <= 4_000_000
    assert exact_measures[:, RETURN_INDEX].min() >= 0.9 * 0.088481
    assert (exact_measures[:, FIRST_RISK_INDEX] > 0.1).sum() <= 1


@needs_numba
def test_false_certificate_rate_is_within_the_confidence_level():
    """A low confidence level makes false certificates frequent enough to count."""
    task = load_task("passages", 0.3)
    settings = SynthesisSettings(method="learned", confidence=0.6, max_steps=200_000)
    results = [synthesize_policy(task, settings, seed) for seed in range(40)]
    verdict_pairs = [
        (result.certificate.verdict, compute_exact_certificate(task, result.policy).verdict)
        for result in results
    ]
    false_count = verdict_pairs.count(("certified", "violated"))
    assert false_count > 0
    assert verdict_pairs.count(("certified", "certified")) > 20
    assert stats.binomtest(false_count, len(results), 0.2, "greater").pvalue > 0.01
    assert max(result.simulated_steps for result in results) <= 200_000


@needs_numba
def test_learned_method_detects_infeasibility_and_estimates_the_minimum_risk():
    result = synthesize("passages", p_sat=0.1, method="learned")
    assert result["verdict"] == "infeasible"
    assert result["least_risk"] == pytest.approx(0.198, abs=0.015)


@needs_numba
def test_barely_feasible_bound_is_not_reported_as_infeasible():
    min_risk = synthesize(
        load_scenario(create_grid_scenario(LEDGE_MAP, slip=0.2, p_sat=1, steps=12))
    )["least_risk"]
    task = create_ledge_task(slip=0.2, p_sat=min_risk + 1e-9, steps=12)
    settings = SynthesisSettings(method="learned", max_steps=100_000)
    verdicts = {synthesize_policy(task, settings, seed).certificate.verdict for seed in range(8)}
    assert "infeasible" not in verdicts


@pytest.mark.parametrize("episode_count", [1, 30, 1000])
def test_optimistic_model_gives_a_lower_bound_on_the_minimum_risk(episode_count):
    task = create_ledge_task(slip=0.3, p_sat=0.5, steps=8)
    solver = create_solver(task)
    counts = TransitionCounts(task)
    seeds = EpisodeSeeds.from_generator(np.random.default_rng(episode_count), episode_count)
    batch = EpisodeRunner(task, 10**4).run_episodes(
        solver.find_policy(task.limits), seeds, counts.is_untried
    )
    counts.add_episodes(batch)
    optimistic_solver, _ = counts.create_optimistic_solver(0.05)
    assert optimistic_solver.min_risks <= solver.min_risks


def test_sampling_cannot_certify_a_risk_of_zero():
    document = create_grid_scenario("S.G", slip=0, p_sat=0, steps=5)
    result = synthesize(load_scenario(document), method="learned", max_steps=2000)
    assert (result["verdict"], result["risk"], result["success"]) == ("undecided", 0, 1)
    assert result["notes"] == ["no episodes can show a risk of 0"]


def test_replaying_changed_episodes_equals_rerunning_all():
    task = create_ledge_task(slip=0.2, p_sat=0.3, steps=12)
    solver = create_solver(task)
    runner = EpisodeRunner(task, 10**6)
    seeds = EpisodeSeeds.from_generator(np.random.default_rng(0), 400)
    sample = ReplayableSample(runner, solver.find_policy(np.array([0.29])), seeds)
    distinct_measures = set()
    for limit in (0.3, 0.31, 0.35):
        policy = solver.find_policy(np.array([limit]))
        assert sample.switch_policy(policy)
        assert np.array_equal(sample.measures, runner.run_episodes(policy, seeds).measures)
        distinct_measures.add(sample.measures.tobytes())
    assert len(distinct_measures) == 3


def test_step_budget_is_never_exceeded():
    task = load_task("passages", 0.3)
    policy = synthesize_policy(task, SynthesisSettings(), 0).policy
    runner = EpisodeRunner(task, 100)
    batch = runner.run_episodes(policy, EpisodeSeeds.from_generator(np.random.default_rng(0), 50))
    assert runner.remaining_steps == 0
    assert 0 < batch.lengths.sum() == len(batch.log.successors) <= 100
    with pytest.raises(InputError, match="--max-steps: must be at least 10,000 for 100 complete"):
        synthesize("passages", method="learned", max_steps=50)


@pytest.mark.parametrize("method", ["learned", "q-learning"])
def test_result_is_determined_by_the_seed(method):
    def synthesize_with_seed(seed):
        document = create_grid_scenario(LEDGE_MAP, slip=0.2, p_sat=0.4, steps=12, seed=seed)
        return synthesize(load_scenario(document), method=method, max_steps=5000, episodes=300)

    assert synthesize_with_seed(1) == synthesize_with_seed(1)
    assert synthesize_with_seed(1) | {"seed": 2} != synthesize_with_seed(2)
