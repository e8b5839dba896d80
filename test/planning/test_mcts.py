"""Tests the built-in searches: reproducibility, threads, compilation, deadlines and quality."""

import itertools

import numpy as np
import pytest
from support import create_initial_problem, get_truths, needs_numba

from adaptive_robot.compilation import primitives
from adaptive_robot.core.rules import NO_ACTION
from adaptive_robot.core.state import are_states_equal, copy_state
from adaptive_robot.loop.episode import play
from adaptive_robot.planning import budget, cross_entropy, mcts, problem
from adaptive_robot.planning.budget import BudgetedSearch, Search, create_search
from adaptive_robot.planning.threads import WorkerGroup
from adaptive_robot.scenario.mission import Mission
from adaptive_robot.scenario.scenario import Scenario

GUIDED, RANDOM, LEARNED = (f"planner.rollout={name}" for name in ("guided", "random", "learned"))
CROSS_ENTROPY = "planner.strategy=cross_entropy"
GREEDY = "planner.strategy=greedy"
PARTIALLY_OBSERVABLE = ["world.sensing=0", "world.blocked=12", "world.endurance=9"]
CONSTRAINT = "goals.constraint.maintain=G (carrying -> F<=30 not carrying) and G not waiting"


def run_search(mission: Mission, *slice_sizes) -> Search:
    """Search the first decision of ``mission``, in slices with the given simulation counts."""
    search = create_search(create_initial_problem(mission), mission.agent_config.planner)
    for simulation_count in slice_sizes:
        search.run(simulation_count)
    return search


def create_case_study(*overrides, seed=0, simulation_count=200) -> Mission:
    scenario = Scenario("autonomy", [f"planner.simulations={simulation_count}", *overrides])
    return scenario.mission(seed)


def patch_compiler(monkeypatch, compile_kernel=lambda kernel, *_: kernel):
    """Replace kernel compilation in all searches. By default, kernels run as plain Python."""
    for module in (problem, cross_entropy):
        monkeypatch.setattr(module, "compile_kernel", compile_kernel)


@pytest.mark.parametrize("thread_count", [1, 3])
@pytest.mark.parametrize("planner", [GUIDED, RANDOM, LEARNED, CROSS_ENTROPY])
def test_search_is_independent_of_slicing_and_does_not_modify_the_state(planner, thread_count):
    mission = create_case_study(planner, f"planner.threads={thread_count}", seed=4)
    initial_state = copy_state(mission.agent_config.start)
    expected = run_search(mission, 200).get_result()
    interrupted = run_search(mission)
    while interrupted.simulation_count < 200:
        interrupted.run(200 - interrupted.simulation_count, end_time=0.0)
    assert expected == run_search(mission, 1, 70, 0, 129).get_result() == interrupted.get_result()
    assert expected.simulation_count == 200
    assert are_states_equal(initial_state, mission.agent_config.start)


@needs_numba
@pytest.mark.parametrize(
    "overrides", [[RANDOM], [GUIDED, *PARTIALLY_OBSERVABLE], [LEARNED]], ids=str
)
def test_parallel_and_sequential_workers_give_the_same_result(overrides, monkeypatch):
    mission = create_case_study(*overrides, "planner.threads=4", simulation_count=4000)
    parallel_results = [run_search(mission, 4000).get_result() for _ in range(3)]
    original_init = WorkerGroup.__init__

    def init_sequential(group, worker_count, is_compiled):
        original_init(group, worker_count, is_compiled=False)

    monkeypatch.setattr(WorkerGroup, "__init__", init_sequential)
    assert parallel_results == 3 * [run_search(mission, 4000).get_result()]


@needs_numba
@pytest.mark.parametrize(
    "overrides",
    [
        [GUIDED],
        [RANDOM],
        [LEARNED],
        [CROSS_ENTROPY],
        PARTIALLY_OBSERVABLE,
        ["goals.safe.maintain=G (fire_adjacent -> extinguishing) and G not at(3)"],
    ],
    ids=str,
)
def test_compiled_and_uncompiled_searches_agree(overrides, monkeypatch):
    mission = create_case_study(*overrides, "planner.depth=5", seed=2, simulation_count=120)
    compiled_search = run_search(mission, 120)
    patch_compiler(monkeypatch)
    python_search = run_search(mission, 120)
    assert (compiled_search.is_compiled, python_search.is_compiled) == (True, False)
    actual, expected = compiled_search.get_result(), python_search.get_result()
    assert (actual.action, actual.simulated_step_count) == (
        expected.action,
        expected.simulated_step_count,
    )
    expected_values = [estimate.value for estimate in expected.estimates]
    assert [estimate.value for estimate in actual.estimates] == pytest.approx(expected_values)


@needs_numba
def test_new_goals_and_maps_cause_no_recompilation():
    first = run_search(create_case_study(), 200)
    signature_count = len(first._kernel.signatures)
    goals = "goals={a: {achieve: F (at(lab) and F<=30 at(office))}, b: {maintain: G not carrying}}"
    mission = Scenario("clinic", [goals, "events=[]", "planner.discount=1"]).mission()
    second = run_search(mission, 600)
    assert second._kernel is first._kernel
    assert len(second._kernel.signatures) == signature_count


def test_search_continues_after_the_tree_reaches_capacity(monkeypatch):
    monkeypatch.setattr(mcts, "MAX_TREE_NODES", 40)
    search = run_search(create_case_study(RANDOM, simulation_count=700), 700)
    tree = search._workers[0].tree
    assert tree.node_count[0] == len(tree.nodes) == 41
    assert sum(estimate.simulation_count for estimate in search.get_result().estimates) == 700


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("planner", [GUIDED, CROSS_ENTROPY])
def test_interrupted_search_falls_back_on_the_heuristic(planner, seed):
    search = run_search(create_case_study(planner, seed=seed), 20)
    assert search.get_result().action == search.problem.heuristic_action


@pytest.mark.parametrize("planner", [GUIDED, RANDOM, LEARNED, CROSS_ENTROPY])
def test_search_stops_at_its_deadline(planner, monkeypatch):
    """The fake clock advances by 1 ms per reading, so the test does not depend on real time."""
    milliseconds = itertools.count()
    for module in (budget, primitives):
        monkeypatch.setattr(module, "get_monotonic_time", lambda: next(milliseconds) / 1000)
    patch_compiler(monkeypatch)
    mission = Scenario("autonomy", [planner, "planner.deadline=0.1", "planner.depth=2"]).mission()
    search = BudgetedSearch(create_initial_problem(mission), mission.agent_config.planner)
    search.run_to_completion()
    assert 100 <= next(milliseconds) <= 110
    assert search.simulation_count >= 85


def compute_scores(*overrides, episode_count):
    """Return the case study's score for each seed: 100 minus the mean percentage not rescued."""
    scenario = Scenario("autonomy", overrides)
    episodes = (get_truths(play(scenario.mission(seed))) for seed in range(episode_count))
    return np.array(
        [100 - sum(10 - truth.tally["rescued"] for truth in truths[1:]) / 8 for truths in episodes]
    )


@needs_numba
def test_search_outperforms_greedy_on_common_random_numbers():
    greedy_scores = compute_scores(GREEDY, episode_count=24)
    gains = compute_scores(episode_count=24) - greedy_scores
    assert 69.5 < greedy_scores.mean() < 73.5
    assert gains.mean() > 3 * gains.std() / np.sqrt(24)


@needs_numba
def test_learned_rollout_approaches_greedy_and_outperforms_plain_uct():
    greedy_score, learned_score, uct_score = (
        compute_scores(planner, episode_count=8).mean() for planner in (GREEDY, LEARNED, RANDOM)
    )
    assert learned_score > max(greedy_score - 2.5, uct_score + 5)


def test_skipping_redundant_work_changes_no_estimate():
    mission = create_case_study(seed=5, simulation_count=1000)
    optimized, reference = run_search(mission, 502), run_search(mission, 502)
    # Make the reference compute the reward at every step, and complete every trajectory.
    worker = reference._workers[0]
    simulator = worker.simulator._replace(may_change_reward=np.ones(1, bool))
    reference._workers[0] = worker._replace(simulator=simulator)
    worker.root.rollout_action[0] = NO_ACTION
    for search in (optimized, reference):
        search.run(498)
    assert optimized.get_result().estimates == reference.get_result().estimates
    assert optimized.get_result().simulated_step_count < reference.get_result().simulated_step_count


class IndexCheckedArray(np.ndarray):
    """An array that rejects negative indices."""

    def __getitem__(self, index):
        assert np.min(index) >= 0
        return super().__getitem__(index)

    def __setitem__(self, index, value):
        assert index is ... or np.min(index) >= 0
        super().__setitem__(index, value)


def add_index_checks(value):
    if isinstance(value, tuple):
        return value._make(map(add_index_checks, value))
    return value.view(IndexCheckedArray) if isinstance(value, np.ndarray) else value


@pytest.mark.parametrize(
    ("scenario_name", "overrides"),
    [
        ("flexibility", [GUIDED, "goals.rescue.active=true", *PARTIALLY_OBSERVABLE]),
        ("flexibility", [LEARNED, CONSTRAINT]),
        ("clinic", [GUIDED, "goals.rescue.active=true", CONSTRAINT]),
        ("clinic", [RANDOM]),
        ("autonomy", [CROSS_ENTROPY, "world.map.random.nodes=130", "world.fires=3"]),
        ("wildfire", []),
    ],
)
def test_kernels_use_no_negative_index(scenario_name, overrides, monkeypatch):
    """Compiled code in this package does not wrap negative indices around."""
    kernels = []

    def wrap_kernel(kernel, *_):
        kernels.append(kernel)
        return lambda *arguments: kernel(*map(add_index_checks, arguments))

    patch_compiler(monkeypatch, wrap_kernel)
    monkeypatch.setattr(mcts, "_PAIRED_MIN_VISITS_TO_EXPAND", 1)
    scenario = Scenario(scenario_name, [*overrides, "planner.depth=3", "planner.simulations=60"])
    assert run_search(scenario.mission(), 60).get_result().simulated_step_count > 60
    assert kernels
