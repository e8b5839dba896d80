"""Tests of environments in users' modules, which draw their maps or ignore their seeds."""

import json
import random
import sys
import textwrap

import numpy as np
import pytest

from adaptive_robot import InputError, Scenario, check, synthesize, validate
from adaptive_robot.domains.gymnasium import loader
from adaptive_robot.validation.workers import start_local_workers

gymnasium = pytest.importorskip("gymnasium", reason="the extra `gym` is not installed")

# One of 50 actions wins. The placeholders are statements that can choose it.
MODULE_TEMPLATE = """
import os, random, secrets, time, uuid
import gymnasium, numpy as np

DOOR = {module}

class DoorEnv(gymnasium.Env):
    observation_space = gymnasium.spaces.Discrete(3)
    action_space = gymnasium.spaces.Discrete(50)

    def __init__(self):
        self.door = DOOR
        {constructor}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        {reset}
        return 0, {{}}

    def step(self, action):
        return 1 if {wins} else 2, 0, True, False, {{}}

gymnasium.register("Door-v0", entry_point=__name__ + ":DoorEnv")
"""
DRAWS = [
    "self.np_random.integers(50)",
    "np.random.randint(50)",
    "random.randrange(50)",
    "np.random.default_rng().integers(50)",
    "random.Random().randrange(50)",
]


@pytest.fixture(autouse=True)
def restore_import_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.fixture
def write_scenario(write_file, save_scenario):
    """Return a function that writes a module and a scenario beside it, and returns its path."""

    def write_scenario(env="doors:Door-v0", file="doors.py", **statements):
        defaults = {"module": 7, "constructor": "", "reset": "", "wins": "action == self.door"}
        write_file(
            textwrap.dedent(MODULE_TEMPLATE.format_map(defaults | statements)), f"own/{file}"
        )
        world = {"env": env, "labels": {"at_goal": [1]}}
        document = {"format": 1, "domain": "gymnasium", "steps": 1, "world": world}
        return save_scenario(document, "own/scenario.yaml")

    return write_scenario


def simulate_new_process():
    loader._create_cached_model.cache_clear()


def find_winning_actions(scenario, keys=(0,)):
    task = scenario.create_policy_task()
    simulator = task.domain.create_simulator(task.rates)

    def is_winning(action, key):
        simulator.reset(key)
        return simulator.step(action, 0) % 3 == 1

    return [next(action for action in range(50) if is_winning(action, key)) for key in keys]


@pytest.mark.parametrize(
    ("env", "file"),
    [
        ("doors:Door-v0", "doors.py"),
        ("doors.py:Door-v0", "doors.py"),
        ("../common/doors.py:Door-v0", "../common/doors.py"),
        ("doors:Door-v0", "doors/__init__.py"),
        ("rooms.doors:Door-v0", "rooms/doors.py"),
    ],
)
def test_module_is_found_relative_to_the_scenario(write_scenario, env, file):
    scenario = Scenario(write_scenario(env, file))
    assert find_winning_actions(scenario) == [7]
    assert scenario.files[-1].name == file.rpartition("/")[2]


def test_check_finds_no_fault_in_an_environment_without_a_table(write_scenario, tmp_path):
    synthesize(path := write_scenario(), max_steps=100, out=tmp_path / "policy")
    assert check(path, [f"planner.policy={tmp_path / 'policy'}"])["faults"] == []


def test_edited_module_is_loaded_again_and_invalidates_a_policy(write_scenario, tmp_path):
    synthesize(write_scenario(), max_steps=100, out=tmp_path / "policy")
    scenario = Scenario(write_scenario(module=42))
    assert find_winning_actions(scenario) == [42]
    with pytest.raises(InputError, match="another map"):
        scenario.with_policy(tmp_path / "policy").get_policy()


def test_policy_is_valid_in_another_directory(write_scenario, tmp_path):
    path = write_scenario(constructor="self.source = __file__")
    synthesize(path, max_steps=100, out=tmp_path / "policy")
    moved_path = path.parent.rename(tmp_path / "moved") / path.name
    assert Scenario(moved_path).with_policy(tmp_path / "policy").get_policy()["kind"] == "policy"


@pytest.mark.parametrize(
    "statements",
    [
        *({"constructor": f"self.door = {draw}"} for draw in DRAWS),
        {"module": DRAWS[3]},
        {
            "constructor": "self.door = None",
            "reset": f"self.door = self.door or 1 + {DRAWS[0]} // 2",
        },
        {"constructor": f"self.door, self.id, self.t = {DRAWS[1]}, uuid.uuid4().hex, time.time()"},
    ],
    ids=str,
)
def test_drawn_map_depends_only_on_the_map_seed(write_scenario, tmp_path, statements):
    path, policy_path = write_scenario(**statements), tmp_path / "policy"
    synthesize(path, max_steps=100, out=policy_path)
    winning_actions = find_winning_actions(Scenario(path))
    simulate_new_process()
    scenario = Scenario(path, ["seed=5"]).with_policy(policy_path)
    assert scenario.get_policy()["kind"] == "policy"
    assert find_winning_actions(scenario, [1, 2]) == 2 * winning_actions
    with pytest.raises(InputError, match="another map"):
        scenario.with_overrides({"world.map_seed": 1}).get_policy()


@pytest.mark.parametrize("draw", [*DRAWS, "np.random.seed(seed) or np.random.randint(50)"])
def test_map_that_reset_draws_depends_only_on_the_episode_seed(write_scenario, draw):
    path, keys = write_scenario(reset=f"self.door = {draw}"), [1, 2, 2**62]
    winning_actions = find_winning_actions(Scenario(path), keys)
    simulate_new_process()
    assert find_winning_actions(Scenario(path), keys) == winning_actions
    assert len(set(winning_actions)) == 3


def test_loading_leaves_the_generators_of_the_process_random(write_scenario):
    path = write_scenario(constructor=f"self.door = {DRAWS[1]} + {DRAWS[2]}")
    states = random.getstate(), np.random.get_state()[1].tolist()
    Scenario(path)
    assert (random.getstate(), np.random.get_state()[1].tolist()) == states
    assert np.random.default_rng().bit_generator.seed_seq.entropy >= 2**80


@pytest.mark.parametrize(
    ("statements", "difference"),
    [
        ({"constructor": "self.door = secrets.randbelow(50)"}, "DoorEnv.door"),
        ({"module": "secrets.randbelow(50)"}, "doors.DOOR"),
        (
            {
                "constructor": "self.p = secrets.randbelow(999) / 999",
                "wins": "action < 50 * self.p",
            },
            "DoorEnv.p",
        ),
    ],
)
def test_map_that_cannot_be_seeded_is_rejected(write_scenario, statements, difference):
    with pytest.raises(InputError, match=f"has another map each time .*{difference}"):
        Scenario(write_scenario(**statements))


def test_table_that_reset_redraws_is_not_used(write_scenario):
    table = "[[[(1, 2 - (a == self.door), 0, True)] for a in range(50)]] * 3"
    reset = f"self.door = {DRAWS[0]}; self.P = {table}; self.initial_state_distrib = [1, 0, 0]"
    scenario = Scenario(write_scenario(reset=reset))
    assert "reset changes it" in scenario.notes[0]
    assert scenario.create_policy_task().transition_table is None


def test_random_frozen_lake_is_validated_and_repeated_on_the_map_of_its_policy(run_command):
    from gymnasium.envs.toy_text.frozen_lake import generate_random_map

    changes = ["world.kwargs={map_name: null, is_slippery: false}", "steps=20", "world.map_seed=3"]
    changes += ["world.labels={at_goal: [63]}", "goals={arrive: {achieve: F at_goal}}"]
    options = [f"--set={change}" for change in changes]
    assert run_command("synthesize", "frozen_lake", *options, "--out=policy").exit_code == 0
    simulate_new_process()
    options += ["--set=world.transitions=false", "--policy=policy", "--episodes=4", "--seed=9"]
    result = run_command("validate", "frozen_lake", *options, "--jobs=2", "--out=study", "--json")
    assert json.loads(result.stdout)["goals"]["arrive"]["probability"] == 1
    simulate_new_process()
    assert run_command("repeat", "study").exit_code == 0

    drawn = Scenario("frozen_lake", changes)
    stated = drawn.with_overrides({"world.kwargs.desc": generate_random_map(seed=3)})
    tables = [scenario.create_policy_task().transition_table for scenario in (drawn, stated)]
    assert np.array_equal(tables[0].successors, tables[1].successors)


def test_repeat_reports_an_environment_that_ignores_its_seed(write_scenario, run_command):
    path = write_scenario(wins="np.random.random() < 0.5")
    synthesize(path, max_steps=100, out="policy")
    validate(path, policy="policy", episodes=40, jobs=1, out="study")
    simulate_new_process()
    result = run_command("repeat", "study", "--jobs=1")
    assert result.exit_code == 1
    assert "before: the environment doors:Door-v0 ignores its seed" in result.stdout


WORKER_SCENARIOS = []


def sample_in_worker():
    task = WORKER_SCENARIOS[-1].create_policy_task()
    simulator = task.domain.create_simulator(task.rates)
    return [simulator.step(0, simulator.reset(0)) for _ in range(64)]


@pytest.mark.parametrize("generator", ["np.random", "self.generator"])
def test_forked_workers_draw_different_numbers_if_the_seed_is_ignored(write_scenario, generator):
    constructor = "self.generator = np.random.default_rng(1)"
    path = write_scenario(constructor=constructor, wins=f"{generator}.random() < 0.5")
    WORKER_SCENARIOS.append(Scenario(path))
    samples = []
    for _ in range(2):
        with start_local_workers(1) as pool:
            samples.append(pool.executor.submit(sample_in_worker).result())
    assert samples[0] != samples[1]
