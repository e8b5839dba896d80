"""Tests of the Gymnasium domain, with and without a transition table."""

import random

import pytest
from support import get_actions, load_scenario, needs_numba

from adaptive_robot import InputError, Scenario, play, synthesize, validate

gymnasium = pytest.importorskip("gymnasium", reason="the extra `gym` is not installed")

LAKE_8X8_LABELS = {"hole": [19, 29, 35, 41, 42, 46, 49, 52, 54, 59], "at_goal": [63]}


class GambleEnv(gymnasium.Env):
    """One step, no table. Action 5 wins 60% and loses 40%; action 6 wins 10% and else draws."""

    observation_space = gymnasium.spaces.Discrete(4, start=10)
    action_space = gymnasium.spaces.Discrete(2, start=5)

    def __init__(self, unseeded=False, out_of_range=False):
        self._private_rng = random.Random(0) if unseeded else None
        self._observation_offset = 9 if out_of_range else 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 10, {}

    def step(self, action):
        sample = (self._private_rng or self.np_random).random()
        state = (11 if sample < 0.6 else 12) if action == 5 else (11 if sample < 0.1 else 13)
        return state + self._observation_offset, 0, True, False, {}


class ReversedActions(gymnasium.ActionWrapper):
    def action(self, action):
        return (action + 2) % 4


gymnasium.register("Gamble-v0", GambleEnv)
gymnasium.register(
    "Reversed-v0", lambda: ReversedActions(gymnasium.make("FrozenLake-v1").unwrapped)
)


def create_gym_scenario(name, labels, bound=None, steps=None, **world):
    goals = {"arrive": {"achieve": "F at_goal"}} | ({"safe": {"maintain": bound}} if bound else {})
    world = {"env": name, "labels": labels} | world
    document = {"format": 1, "domain": "gymnasium", "world": world, "goals": goals}
    return load_scenario(document | ({"steps": steps} if steps else {}))


def create_gamble_scenario(**kwargs):
    labels = {"at_goal": [11], "lost": [12]}
    return create_gym_scenario("Gamble-v0", labels, "P(F lost) <= 0.2", steps=1, kwargs=kwargs)


@pytest.mark.parametrize(
    ("p_sat", "expected_success"), [(1, 0.744190), (0.05, 0.233333), (0.1, 0.466662)]
)
def test_frozen_lake_4x4_matches_reference_values(p_sat, expected_success):
    result = synthesize("frozen_lake", p_sat=p_sat)
    assert (result["method"], result["verdict"]) == ("exact", "certified")
    assert result["success"] == pytest.approx(expected_success, abs=1e-6)


@pytest.mark.parametrize(
    ("bound", "expected_success"), [(None, 0.913220), ("P(F hole) <= 0.01", 0.904389)]
)
def test_frozen_lake_8x8_matches_reference_values_at_its_registered_step_limit(
    bound, expected_success
):
    result = synthesize(create_gym_scenario("FrozenLake8x8-v1", LAKE_8X8_LABELS, bound))
    assert result["success"] == pytest.approx(expected_success, abs=1e-6)


def test_zero_risk_bound_is_certified():
    result = synthesize(create_gym_scenario("FrozenLake8x8-v1", LAKE_8X8_LABELS, "G not hole"))
    assert (result["verdict"], result["risk"]) == ("certified", 0)
    assert result["success"] > 0.8


@pytest.mark.parametrize("transitions", [True, False])
def test_certificate_agrees_with_validation_with_and_without_a_table(tmp_path, transitions):
    synthesize("frozen_lake", p_sat=0.2, out=tmp_path / "policy")
    scenario = Scenario("frozen_lake", [f"world.transitions={transitions}"]).with_p_sat(0.2)
    result = validate(scenario, policy=tmp_path / "policy", episodes=300, out=tmp_path / "report")
    assert result["certificate"]["agrees"]
    assert result["curves"]["hole"]["mean"][-1] == pytest.approx(0.2, abs=0.07)


def test_interleaved_missions_without_a_table_raise_an_error(tmp_path):
    synthesize("frozen_lake", out=tmp_path / "policy")
    scenario = Scenario("frozen_lake", ["world.transitions=no"]).with_policy(tmp_path / "policy")
    first, second = scenario.mission(1), scenario.mission(2)
    assert get_actions(play(first)) == get_actions(play(first)) != get_actions(play(second))
    with pytest.raises(RuntimeError, match="one mission at a time"):
        list(zip(play(first), play(second), strict=False))


def test_validation_repeats_from_its_manifest(run_command):
    assert run_command("validate", "frozen_lake", "--episodes=10", "--out=study").exit_code in (
        0,
        1,
    )
    assert run_command("repeat", "study").exit_code == 0


@pytest.mark.parametrize("unseeded", [False, True])
def test_policy_is_learned_when_there_is_no_table(unseeded):
    """The optimal policy takes the risky action with probability 0.5, and wins 35% of episodes."""
    result = synthesize(create_gamble_scenario(unseeded=unseeded), max_steps=20_000)
    assert (result["method"], result["verdict"]) == ("learned", "certified")
    assert 0.3 < result["success"] < 0.36
    assert result["risk"] < result["bounds"][0]["high"] <= 0.2


def test_without_a_table_q_learning_is_certified_by_sampling_and_exact_is_rejected():
    result = synthesize(create_gamble_scenario(), method="q-learning", episodes=500, max_steps=2000)
    assert (result["episodes"], result["least_risk"]) == (2000, None)
    assert result["verdict"] == ("violated" if result["risk"] > 0.3 else "certified")
    with pytest.raises(InputError, match="exact needs a table"):
        synthesize(create_gamble_scenario(), method="exact")


@pytest.mark.parametrize(
    ("name", "kwargs"), [("Reversed-v0", {}), ("Taxi-v4", {"fickle_passenger": True})]
)
def test_inconsistent_transition_table_is_ignored(name, kwargs):
    scenario = create_gym_scenario(name, {"at_goal": [0]}, kwargs=kwargs)
    assert "does not keep to its table" in scenario.notes[0]
    assert scenario.create_policy_task().transition_table is None


@needs_numba
def test_taxi_with_random_start_and_reward_label_matches_the_documented_optimum():
    result = synthesize(create_gym_scenario("Taxi-v4", {"at_goal": {"reward": 20}}))
    # Gymnasium's documented optimum is a mean reward of 7.93: 20, minus 1 for each other step.
    assert (result["success"], result["mean_steps"]) == pytest.approx((1, 21 - 7.93))


def test_cliff_is_detected_by_reward_label_but_not_by_state_label():
    def create_cliff_scenario(label):
        labels = {"at_goal": [47], "cliff": label}
        return create_gym_scenario(
            "CliffWalkingSlippery-v1", labels, "P(G not cliff) <= 0.5", steps=25
        )

    assert "cliff is never true" in create_cliff_scenario(list(range(37, 47))).notes[0]
    assert synthesize(create_cliff_scenario(list(range(37, 47))))["least_risk"] == pytest.approx(1)
    assert synthesize(create_cliff_scenario({"reward": -100}))["least_risk"] < 0.01


def test_tuple_observations_are_supported():
    blackjack = create_gym_scenario(
        "Blackjack-v1", {"at_goal": {"reward": 1}, "top": [[21, 1, 1]]}, steps=10
    )
    assert 0.3 < synthesize(blackjack, max_steps=15_000)["success"] < 0.46


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("world.env=CartPole-v1", "the states of CartPole-v1 are continuous (a Box)"),
        ("world.env=FrozenPond-v1", "FrozenPond-v1 cannot be made: NameNotFound"),
        ("world.kwargs={depth: 3}", "unexpected keyword argument 'depth'"),
        ("world.labels.hole=[16]", "world.labels.hole[0]: 16 is not one of the environment's 16"),
        ("world.labels.a b=[1]", "must be an identifier"),
        ("world.map={}", "unknown key 'map'"),
    ],
)
def test_invalid_environment_is_rejected_with_its_cause(run_command, change, cause):
    result = run_command("synthesize", "frozen_lake", "--set", change)
    assert (result.exit_code, result.stdout) == (2, "")
    assert cause in result.stderr


def test_out_of_range_observation_error_names_the_environment():
    with pytest.raises(
        InputError, match=r"Gamble-v0 failed in a step: .* is not between 10 and 13"
    ):
        synthesize(create_gamble_scenario(out_of_range=True))
