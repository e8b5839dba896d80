import json
from pathlib import Path

import pytest
from support import get_actions, get_truths, needs_numba

from adaptive_robot import InputError, Pose, Scenario, check, play, validate
from adaptive_robot.records.types import RobotPose
from adaptive_robot.world.world import World

EXAMPLES_DIRECTORY = Path(__file__).parents[2] / "examples"
OFFICE_PATH = EXAMPLES_DIRECTORY / "office.yaml"
COMPILABLE_SOURCE = (EXAMPLES_DIRECTORY / "office.py").read_text()
PLAIN_SOURCE = COMPILABLE_SOURCE.replace("@compilable ", "")
SINGLE_ORDER_CHANGES = [
    "steps=9",
    "events=[{at: 0, order: {coffee: [kitchen, boss]}}]",
    "world.failure=0",
]
PICKUP_ACTIONS = ["go to west", "go to kitchen", "handle coffee"]
DELIVERY_ACTIONS = ["go to west", "go to east", "go to boss", "handle coffee"]


@pytest.fixture
def write_office(write_file):
    """A function that copies the office example with source replacements, and returns its path."""

    def write_office(*replacements, source=PLAIN_SOURCE):
        for old, new in replacements:
            assert old in source
            source = source.replace(old, new)
        write_file(source, "office.py")
        return write_file(OFFICE_PATH.read_text(), "office.yaml")

    return write_office


@needs_numba
def test_office_delivers_orders_drops_cancelled_order_and_waits_when_idle():
    records = list(play(Scenario(OFFICE_PATH, ["world.failure=0"]).mission()))
    actions, final_truth = get_actions(records), get_truths(records)[-1]
    assert (final_truth.status, final_truth.moment.step) == ("achieved", 50)
    assert actions[15:24] == ["wait"] * 9
    assert [actions.count(f"handle {name}") for name in ("letter", "sample")] == [2, 2]
    assert "handle coffee" not in actions[27:]
    assert actions[32:] == ["wait"] * 18


@needs_numba
def test_office_is_validated_and_its_counterexample_is_reproducible(tmp_path, run_command):
    goal = "goals.quick.achieve=P(F<=8 not pending(coffee)) >= 0.9"
    scenario = Scenario(OFFICE_PATH, [*SINGLE_ORDER_CHANGES, goal, "world.failure=0.3"])
    result = validate(scenario, episodes=60, out=tmp_path / "report")
    true_probability = 0.7**7 * (1 + 7 * 0.3)
    assert result["goals"]["quick"]["low"] < true_probability < result["goals"]["quick"]["high"]
    assert (result["verdict"], list(result["curves"])) == ("fails", ["goals_holding"])
    counterexample_path = next((tmp_path / "report").rglob("scenario.json"))
    assert get_truths(play(Scenario(counterexample_path).mission()))[-1].status == "failed"
    assert run_command("repeat", tmp_path / "report").exit_code == 0


@needs_numba
def test_plain_python_and_compiled_domain_give_same_actions(write_office):
    changes = [*SINGLE_ORDER_CHANGES, "planner.simulations=300", "planner.depth=14"]
    plain_actions = get_actions(play(Scenario(write_office(), changes).mission()))
    assert plain_actions == get_actions(play(Scenario(OFFICE_PATH, changes).mission()))
    assert plain_actions == [*PICKUP_ACTIONS, *DELIVERY_ACTIONS, "wait", "wait"]


def test_source_is_reloaded_after_edit_within_same_process_and_second(write_office):
    def load_first_action_name(*replacements):
        return Scenario(write_office(*replacements)).mission().agent_config.domain.action_name(0)

    assert load_first_action_name() == "wait"
    assert load_first_action_name(('"wait"', '"idle"')) == "idle"
    assert load_first_action_name() == "wait"


def test_seed_is_passed_to_domain_with_seed_parameter(write_office):
    path = write_office(
        ("failure=0.05)", "failure=0.05, seed=0)"), ("np.zeros(1, int)", "np.array([seed])")
    )
    assert Scenario(path).mission(3).start.room[0] == 3


@pytest.mark.parametrize(
    ("old", "new", "expected_message"),
    [
        ("return count\n", "return 0\n", "action count, from 1 to 11: not 0"),
        ("return count\n", "state.room[0] = 1\n        return count\n", "legal_actions modifies"),
        ("= WAIT, 1", "= 99, 1", "an action must be from 0 to 10"),
        ("go to {r}", "go", "must have unique names"),
        ("uniform(key, 0)", "np.random.random() / 10", "all randomness from its key"),
        ("< rates.failure", "< 0.5", "deterministic when all rates are 0"),
        (
            "action in (NO_ACTION, WAIT)",
            "1 // int(action + 1) > 0",
            "step raises ZeroDivisionError at office.py:",
        ),
        ("            return 1\n", "            return\n", "step must return 1"),
        ("return state.room[0] == argument", "return None", "True or False: not None"),
        ("return NO_ACTION ", "return 7 ", "ongoing_action must return"),
        ("np.zeros(1, int)", "0", "start.room must be a NumPy array"),
        ("float(failure)", "100 * failure", "rates.failure must be a probability"),
        ("def holds", "def hold", "no method holds"),
        ("self.vocabulary =", "self.words =", "has no vocabulary"),
        (
            "    def disturb",
            "    def describe(self, s):\n        return s._asdict()\n\n    def disturb",
            "must return JSON-serializable data",
        ),
        (
            "    def disturb",
            "    def restore(self, s):\n        return self.start\n\n    def disturb",
            "restore must return the state",
        ),
        (
            "    def disturb",
            "    def may_change(self, p):\n        return np.zeros(11, bool)\n\n    def disturb",
            "may_change is False for an action that changes",
        ),
    ],
)
def test_checker_reports_contract_violation(write_office, old, new, expected_message):
    assert expected_message in "\n".join(check(write_office((old, new)))["faults"])


def test_invalid_domain_is_rejected_before_compilation(write_office, run_command):
    path = write_office(("= WAIT, 1", "= 99, 1"), source=COMPILABLE_SOURCE)
    result = run_command("validate", path)
    assert result.exit_code == 2
    assert "office.yaml:3: domain: an action must be" in result.stderr
    result = run_command("check", path, "--json")
    assert result.exit_code == 1
    assert len(json.loads(result.stdout)["faults"]) == 1


@needs_numba
def test_checker_reports_why_domain_is_not_compiled(write_office, run_command):
    result = run_command("check", write_office(), "--set", "planner.simulations=10")
    assert result.exit_code == 0
    assert "make Rules a @compilable NamedTuple" in result.stdout
    add_allocation = "len(self.doors), 0", "len(self.doors), np.zeros(1).size - 1"
    result = run_command("check", write_office(add_allocation, source=COMPILABLE_SOURCE))
    assert result.exit_code == 2
    assert "Rules.legal_actions cannot be compiled" in result.stderr


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("world.capacty=1", "world.capacty: unknown key 'capacty'; did you mean 'capacity'"),
        ("world={}", "the key 'rooms' is missing"),
        ("world.doors=[[dock, roof]]", r"office.py:\d+: KeyError: 'roof'"),
        ("events=[{at: 1, cancel: [tea]}]", r"events\[0\]: .*office.py:\d+: KeyError: 'tea'"),
        (
            "events=[{at: 1, fires: 3}]",
            "choose from order, cancel, deactivate, goals, activate, set",
        ),
        ("events=[{at: 1, set: {slip: 0.1}}]", "unknown rate 'slip'"),
        ("planner.strategy=greedy", "greedy requires a heuristic policy"),
        ("domain=office:Ofice", "did you mean 'Office'"),
        ("domain=office:Rates", "unknown key 'rooms'"),
        ("domain=nowhere.py:Office", "No such file"),
        ("goals.deliver.achieve=F at(roof)", "roof"),
    ],
)
def test_invalid_scenario_is_rejected_with_its_cause(write_office, change, message):
    with pytest.raises(InputError, match=message):
        Scenario(write_office(), [change]).mission()


def test_delayed_robot_has_not_arrived_and_must_first_return_to_place(write_office):
    changes = ["events=[{at: 0, order: {coffee: [dock, lab]}}]", "world.failure=0"]
    mission = Scenario(write_office(), changes).mission()
    world, motion = World(mission), mission.agent_config.domain.motion
    midway_record = RobotPose(8, 0.55, 0, 0)
    world.advance_step(["go to west"], midway_record)
    assert world.truth.state["room"] == [0]
    world.advance_step(["handle coffee"], midway_record)
    assert (world.truth.action, world.truth.state["parcels"][0]) == (None, 0)
    assert not world.set_start_poses(midway_record)
    assert motion.way_back(mission.start, 0, midway_record.pose).end == (0, 0)
    assert motion.way_back(mission.start, 0, Pose(0.02, 0, 0)) is None
