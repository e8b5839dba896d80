"""Tests that rewards, truncation, spaces and tables are read as Gymnasium defines them."""

import itertools
import json
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
from support import load_scenario

from adaptive_robot import InputError, synthesize, validate
from adaptive_robot.domains.gymnasium import labels as labels_module
from adaptive_robot.domains.gymnasium import table_check
from adaptive_robot.domains.gymnasium.rewards import RewardMatcher
from adaptive_robot.domains.gymnasium.spaces import create_indexer

gymnasium = pytest.importorskip("gymnasium", reason="the extra `gym` is not installed")
spaces, wrappers = gymnasium.spaces, gymnasium.wrappers
FrozenLakeEnv = pytest.importorskip("gymnasium.envs.toy_text").FrozenLakeEnv

ENVIRONMENT_NUMBERS = itertools.count()
LAKE_LABELS = {"at_goal": [15], "hole": [5, 7, 11, 12]}


class CoinEnv(gymnasium.Env):
    """One step, which leads to state 2 with ``reward`` at ``probability``, and else to state 1."""

    observation_space = spaces.Discrete(3)
    action_space = spaces.Discrete(1)

    def __init__(self, reward=-1, probability=0.5, declared=None):
        self.reward, self.probability = reward, probability
        if declared is not None:
            outcomes = [(declared, 2, reward, True), (1 - declared, 1, 0, True)]
            self.P, self.initial_state_distrib = [[outcomes]] * 3, [1, 0, 0]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        is_penalized = self.np_random.random() < self.probability
        return 1 + is_penalized, self.reward if is_penalized else 0, True, False, {}


class CounterEnv(gymnasium.Env):
    """Counts to 5. Its table does not show that it truncates at step ``truncation_step``."""

    observation_space = spaces.Discrete(6)
    action_space = spaces.Discrete(1)

    def __init__(self, truncation_step=None, termination_step=None, has_table=False):
        self.truncation_step, self.termination_step = truncation_step, termination_step
        if has_table:
            self.P = [[[(1.0, min(state + 1, 5), 0, False)]] for state in range(6)]
            self.initial_state_distrib = np.eye(6)[0]

    def reset(self, *, seed=None, options=None):
        self.step_count = 0
        return 0, {}

    def step(self, action):
        self.step_count += 1
        flags = (self.step_count == step for step in (self.termination_step, self.truncation_step))
        return min(self.step_count, 5), -1, *map(np.bool_, flags), {}


class EchoEnv(gymnasium.Env):
    """One step, whose observation is the action."""

    def __init__(self, space, start):
        self.observation_space = self.action_space = space
        self.start = start

    def reset(self, *, seed=None, options=None):
        return self.start, {}

    def step(self, action):
        assert self.action_space.contains(action)
        return action, 0, True, False, {}


class RareSlipWrapper(gymnasium.ActionWrapper):
    def action(self, action):
        return (action + 1) % 4 if self.np_random.random() < 1e-6 else action


class RareSlipLake(FrozenLakeEnv):
    def step(self, a):
        return super().step((a + 1) % 4 if self.np_random.random() < 1e-6 else a)


@pytest.fixture(autouse=True)
def shorten_random_walks(monkeypatch):
    monkeypatch.setattr(table_check, "_WALK_STEPS", 1000)
    monkeypatch.setattr(labels_module, "_SEARCH_STEPS", 500)


def create_scenario(create_env, labels, achieve="F at_goal", maintain=None, steps=None, **world):
    name = f"Interface{next(ENVIRONMENT_NUMBERS)}-v0"
    gymnasium.register(name, create_env)
    goals = {"task": {"achieve": achieve}} | ({"safe": {"maintain": maintain}} if maintain else {})
    world = {"env": name, "labels": labels} | world
    document = {"format": 1, "domain": "gymnasium", "world": world, "goals": goals}
    return load_scenario(document | ({"steps": steps} if steps else {}))


def create_coin_scenario(create_env, bound="<= 0.1", reward=-0.1):
    labels = {"penalty": {"reward": reward}}
    return create_scenario(create_env, labels, "F terminated", f"P(F penalty) {bound}", steps=1)


@pytest.mark.parametrize(
    ("reward", "label_value"),
    [
        *((dtype(-0.1), -0.1) for dtype in (np.float16, np.float32, np.float64, np.longdouble)),
        (float(np.float16(-0.1)), -0.1),
        (float(np.float32(-0.1)), -0.1),
        (np.float32(0.123456789), 0.123456789),
        (np.float32(0.1) * np.float32(7), 0.7),
        (0.1 + 0.2, 0.3),
        (sum([0.1] * 3) * 10, 3),
        (np.float16(2049), 2049),
        (np.array(-0.1, np.float32), -0.1),
        (np.array([[-0.1]], np.float16), -0.1),
        ([-0.1], -0.1),
        (Decimal("-0.1"), -0.1),
        (Fraction(-1, 10), -0.1),
        (np.int8(-100), -100),
        (np.uint64(7), 7),
        (True, 1),
        (np.True_, 1),
    ],
    ids=repr,
)
def test_reward_matches_its_label_at_any_precision(reward, label_value):
    assert RewardMatcher([-1000, label_value]).get_number(reward) == 2


@pytest.mark.parametrize(
    ("reward", "label_value"),
    [
        (0, -0.1),
        (0.0, 1e-20),
        (0.5, 0.5001),
        (-0.1000001, -0.1),
        (np.float32(-0.1001), -0.1),
        (np.float32(1e7), 1e7 + 1),
        (np.float16("inf"), 1e9),
        (float("nan"), 0),
    ],
    ids=repr,
)
def test_different_reward_matches_no_label(reward, label_value):
    assert RewardMatcher([label_value]).get_number(reward) == 0


@pytest.mark.parametrize("declared", [None, 0.5])
def test_float32_reward_counts_toward_the_risk_in_steps_and_in_a_table(declared):
    scenario = create_coin_scenario(lambda: CoinEnv(np.float32(-0.1), declared=declared))
    result = synthesize(scenario, max_steps=3000)
    assert (result["method"] == "exact", result["verdict"]) == (bool(declared), "infeasible")
    assert result["risk"] == pytest.approx(0.5, abs=0.05)
    assert not result["notes"]


@pytest.mark.parametrize("declared", [None, 0.5])
def test_label_that_never_occurs_is_reported_with_the_nearest_rewards(declared):
    result = synthesize(
        create_coin_scenario(lambda: CoinEnv(-0.2, declared=declared)), max_steps=500
    )
    [note] = result["notes"]
    assert note.startswith("penalty is never true")
    assert note.endswith("the nearest rewards are -0.2, 0")


def test_label_of_an_enclosed_state_is_reported():
    scenario = create_scenario(lambda: FrozenLakeEnv(desc=["SGFF"]), {"at_goal": [1], "far": [3]})
    assert [note.split(",")[0] for note in scenario.notes] == ["far is never true"]


def test_vector_reward_is_rejected_only_if_a_label_reads_it():
    def create_env():
        return CoinEnv(np.array([1, 2]), probability=1)

    assert synthesize(create_scenario(create_env, {"at_goal": [2]}, steps=1), max_steps=200)[
        "success"
    ]
    with pytest.raises(InputError, match=r"the reward \[1 2\] is not a single number"):
        synthesize(create_coin_scenario(create_env), max_steps=200)


@pytest.mark.parametrize(("termination_step", "expected_success"), [(None, 0), (2, 1), (3, 1)])
def test_truncation_is_not_termination(termination_step, expected_success):
    scenario = create_scenario(lambda: CounterEnv(3, termination_step), {}, "F terminated", steps=9)
    result = synthesize(scenario, max_steps=900)
    assert (result["success"], result["mean_steps"]) == (expected_success, termination_step or 3)


def test_truncated_step_has_its_labels_in_a_validation(tmp_path):
    labels = {"at_goal": [4], "last": [3], "cost": {"reward": -1}}
    scenario = create_scenario(lambda: CounterEnv(3), labels, steps=5)
    synthesize(scenario, max_steps=500, out=tmp_path / "policy")
    curves = validate(scenario, policy=tmp_path / "policy", episodes=2, jobs=1)["curves"]
    final_values = {name: curve["mean"][-1] for name, curve in curves.items()}
    assert final_values == {"at_goal": 0, "last": 1, "cost": 1, "terminated": 0}


@pytest.mark.parametrize(
    ("create_env", "kwargs"),
    [
        (lambda: CounterEnv(3, has_table=True), {}),
        (lambda: wrappers.TimeLimit(CounterEnv(has_table=True), 3), {}),
        (lambda: CounterEnv(has_table=True), {"max_episode_steps": 3}),
    ],
    ids=["own", "wrapper", "kwargs"],
)
def test_table_is_used_only_until_the_environment_truncates(create_env, kwargs):
    scenario = create_scenario(create_env, {"at_goal": [3]}, kwargs=kwargs)
    assert (scenario.document["steps"], synthesize(scenario)["method"]) == (3, "exact")
    longer = scenario.with_overrides({"steps": 6, "world.labels.at_goal": [5]})
    result = synthesize(longer, max_steps=600)
    assert (result["method"], result["success"], result["mean_steps"]) == ("learned", 0, 3)


def test_policy_on_terminated_is_valid_with_and_without_a_table(tmp_path):
    formula = "F (terminated and not hole)"
    scenario = create_scenario(FrozenLakeEnv, LAKE_LABELS, formula, "P(F hole) <= 0.5", steps=12)
    synthesize(scenario, out=tmp_path / "policy")
    stepped = scenario.with_overrides({"world.transitions": False}).with_policy(tmp_path / "policy")
    assert stepped.get_policy() == json.loads((tmp_path / "policy").read_text())


NESTED_SPACE = spaces.Dict(
    door=spaces.Tuple([spaces.Discrete(2, start=-1), spaces.MultiBinary(1)]),
    cell=spaces.MultiDiscrete([[2], [2]]),
)


@pytest.mark.parametrize(
    ("space", "expected_size"),
    [
        (spaces.Discrete(3, start=-7), 3),
        (spaces.MultiDiscrete([[2, 3], [1, 2]], start=[[0, -1], [5, 2]]), 12),
        (spaces.MultiDiscrete([200], start=[-100], dtype=np.int16), 200),
        (spaces.MultiBinary(3), 8),
        (spaces.MultiBinary([2, 1, 2]), 16),
        (spaces.Box(-128, 127, (1,), np.int8), 256),
        (spaces.Box(np.array([[0, 2]]), np.array([[1, 4]]), dtype=np.uint8), 6),
        (spaces.Box(1, 3, (), int), 3),
        (spaces.Box(0, 1, (2,), bool), 4),
        (spaces.OneOf([spaces.Discrete(2), spaces.MultiBinary(2)]), 6),
        (NESTED_SPACE, 16),
    ],
    ids=str,
)
def test_indexer_enumerates_each_element_of_a_space_once(space, expected_size):
    indexer = create_indexer(space, "the states", 1000)
    values = list(map(indexer.get_value, range(indexer.size)))
    assert all(map(space.contains, values))
    assert list(map(indexer.get_index, values)) == list(range(expected_size))
    space.seed(0)
    assert 0 <= indexer.get_index(space.sample()) < expected_size


@pytest.mark.parametrize(
    ("space", "cause"),
    [
        (spaces.Dict(speed=spaces.Box(0, 1)), "are continuous"),
        (spaces.Sequence(spaces.Discrete(2)), "are a Sequence"),
        (spaces.Box(0, 255, (84, 84, 3), np.uint8), "number over 1e.15; the maximum is 1,000"),
        (spaces.MultiBinary(10), "number 1,024; the maximum is 1,000"),
    ],
)
def test_infinite_or_large_space_is_rejected(space, cause):
    with pytest.raises(InputError, match=cause):
        create_indexer(space, "the states", 1000)


@pytest.mark.parametrize(
    ("space", "goal"),
    [
        (spaces.MultiDiscrete([[2, 2], [2, 2]]), [[1, 0], [1, 1]]),
        (NESTED_SPACE, {"door": [0, [1]], "cell": [[0], [1]]}),
    ],
)
def test_policy_finds_the_action_for_a_structured_label(space, goal):
    start = create_indexer(space, "the states", 16).get_value(0)
    scenario = create_scenario(lambda: EchoEnv(space, start), {"at_goal": [goal]}, steps=1)
    assert synthesize(scenario, max_steps=500)["success"] == 1
    with pytest.raises(InputError, match=r"at_goal\[0\]: .* is not one of the environment's 16"):
        scenario.with_overrides({"world.labels.at_goal": [[1, 0, 1, 1]]})


@pytest.mark.parametrize(
    ("create_env", "reason"),
    [
        (lambda: RareSlipWrapper(FrozenLakeEnv()), "RareSlipWrapper overrides step or reset"),
        (lambda: wrappers.StickyAction(FrozenLakeEnv(), 1e-6), "StickyAction overrides"),
        (RareSlipLake, "RareSlipLake overrides step or reset"),
        (lambda: CoinEnv(probability=0.2, declared=0.1), "the frequencies in a random walk"),
        (lambda: CoinEnv(probability=0.01, declared=0), "a transition that it excludes"),
    ],
)
def test_table_with_other_probabilities_is_not_used(create_env, reason):
    scenario = create_scenario(create_env, {"at_goal": [1]})
    assert reason in scenario.notes[0]
    assert scenario.create_policy_task().transition_table is None


@pytest.mark.parametrize(
    ("create_env", "transitions"),
    [
        (lambda: wrappers.RecordEpisodeStatistics(FrozenLakeEnv()), True),
        (lambda: wrappers.TransformReward(FrozenLakeEnv(), abs), True),
        (lambda: RareSlipWrapper(FrozenLakeEnv()), "trusted"),
    ],
)
def test_table_is_used_under_a_transparent_or_trusted_wrapper(create_env, transitions):
    result = synthesize(create_scenario(create_env, LAKE_LABELS, transitions=transitions))
    assert (result["method"], result["notes"]) == ("exact", [])


@pytest.mark.parametrize(
    ("declared", "bound", "expected_verdict"),
    [
        (1 - 0.9, "< 0.1", "infeasible"),
        (1 - 0.999, "<= 0.001", "certified"),
        (np.float32(0.45), "< 0.45", "infeasible"),
        (1e-200, "<= 0", "infeasible"),
    ],
)
def test_rounding_in_a_table_decides_no_verdict(declared, bound, expected_verdict):
    scenario = create_coin_scenario(lambda: CoinEnv(-0.1, declared, declared), bound)
    assert [synthesize(scenario)[key] for key in ("method", "verdict")] == [
        "exact",
        expected_verdict,
    ]
