"""Small scenarios whose correct outcome can be derived by hand, and helpers that run them."""

import json
import math
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from adaptive_robot.compilation import can_compile
from adaptive_robot.fileio.documents import Source
from adaptive_robot.goals.goal import GoalSpec, build_goal
from adaptive_robot.loop.episode import play
from adaptive_robot.planning.problem import Problem, Task
from adaptive_robot.records.codec import encode_record
from adaptive_robot.records.run_directory import RunFolder
from adaptive_robot.records.types import BASIS_ONGOING, Decision, Truth
from adaptive_robot.scenario.scenario import Scenario

needs_numba = pytest.mark.skipif(not can_compile(), reason="Numba is not installed")

RESCUE_FORMULA = "F all(at_ambulance(v) for v in victims)"
SHELTER_FORMULA = "F all(not in_fire(v) for v in victims)"
ZERO_RATES = {"ignite": 0, "spread": 0, "cease": 0, "failure": 0}

#  base -- hall -- ward
#    \             /
#     yard ---- shed
RING_MAP = {
    "nodes": {"base": [0, 0], "hall": [1, 0], "ward": [2, 0], "yard": [0, -1.5], "shed": [2, -1.5]},
    "edges": [
        ["base", "hall"],
        ["hall", "ward"],
        ["base", "yard"],
        ["yard", "shed"],
        ["shed", "ward"],
    ],
}

#        lab
#         |
# base - hall - ward
_PAIR_NODES = {"base": [0, 0], "hall": [0.8, 0], "ward": [1.6, 0], "lab": [0.8, 0.8]}
PAIR_SCENARIO = {
    "format": 1,
    "domain": "rescue",
    "steps": 500,
    "world": ZERO_RATES
    | {
        "map": {
            "nodes": _PAIR_NODES,
            "edges": [["base", "hall"], ["hall", "ward"], ["hall", "lab"]],
        },
        "ambulances": ["base"],
        "victims": ["ward", "lab"],
        "fires": [],
        "step_seconds": 1,
    },
    "robots": [
        {"name": "ada", "start": "ward", "heading": math.pi, "localisation": "dead_reckoning"},
        {"name": "bob", "start": "lab", "heading": -math.pi / 2, "localisation": "dead_reckoning"},
    ],
    "planner": {"strategy": "greedy"},
}


def create_ring_scenario(*, world=None, robot=None, **overrides):
    """Return a deterministic rescue of one victim in the ward, in which every move takes a step."""
    objects = {"ambulances": ["base"], "victims": ["ward"], "fires": [], "step_seconds": 20}
    return {
        "format": 1,
        "domain": "rescue",
        "world": {"map": RING_MAP} | objects | ZERO_RATES | (world or {}),
        "robots": [{"start": "base"} | (robot or {})],
    } | overrides


# The corridor is long, so that the robot is at full speed whenever a test disturbs it.
CORRIDOR_SCENARIO = create_ring_scenario(
    world={
        "map": {"nodes": {"base": [0, 0], "ward": [20, 0]}, "edges": [["base", "ward"]]},
        "step_seconds": 1,
    },
    steps=1000,
)


def create_public_map_scenario(maps, name, graph, model):
    files = {"occupancy": str(maps / name / f"{name}.yaml"), "graph": str(maps / name / graph)}
    return {
        "format": 1,
        "domain": "rescue",
        "steps": 1500,
        "world": {"map": files, "ambulances": 2, "victims": 4, "fires": 4},
        "robots": [{"model": model}],
        "events": [
            {"at": 25, "drop_victims": True, "fires": 6},
            {"at": 45, "set": {"failure": 0.2}},
        ],
    }


def copy_project(directory):
    """Copy the project to ``directory``, without build, test and run artifacts."""
    artifacts = ".*", "__pycache__", "runs", "build", "install", "log", "*.egg-info"
    return shutil.copytree(
        Path(__file__).parents[1], directory, ignore=shutil.ignore_patterns(*artifacts)
    )


def load_mission(document, seed=0, changes=(), **settings):
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "scenario.yaml")
        path.write_text(json.dumps(document))
        return Scenario(path, changes, **settings).mission(seed)


def create_initial_problem(mission):
    agent_config = mission.agent_config
    goals = [build_goal(spec, agent_config.domain.vocabulary) for spec in mission.initial_goals]
    task = Task(agent_config.domain, agent_config.rates, goals)
    automaton_states = np.zeros(len(task.objective.clauses), np.int64)
    return Problem(
        task, agent_config.start, automaton_states, agent_config.steps, agent_config.seed
    )


def create_goal_spec(formula, kind="achieve", name="goal", reward=1.0):
    return GoalSpec(name, kind, formula, reward)


def get_actions(records):
    return [r.action for r in records if isinstance(r, Decision) and r.basis != BASIS_ONGOING]


def get_truths(records):
    return [record for record in records if isinstance(record, Truth)]


def play_document(document, seed=0, changes=()):
    """Return the chosen actions and the final ground truth."""
    records = list(play(load_mission(document, seed, changes)))
    return get_actions(records), get_truths(records)[-1]


def create_six_action_scenario(failure=0.3, **overrides):
    """Return a rescue that needs six successful actions, so its step count is negative binomial."""
    world = {"failure": failure} | overrides.pop("world", {})
    return create_ring_scenario(
        world=world, **{"steps": 14, "planner": {"strategy": "greedy"}} | overrides
    )


def compute_success_probability(failure, steps):
    return stats.binom.sf(5, steps, 1 - failure)


def create_deadline_goal(steps, bound):
    return {"achieve": f"P(F<={steps} all(at_ambulance(v) for v in victims)) {bound}"}


def remove_timing(result):
    return {key: value for key, value in result.items() if key != "decision_ms"}


def create_grid_scenario(text, *, slip=0.05, p_sat=None, world=None, **overrides):
    """Return a grid scenario. ``text`` separates the rows of the map with spaces."""
    goals = {"arrive": {"achieve": "F at_goal"}}
    if p_sat is not None:
        goals["safe"] = {"maintain": f"P(F collision) <= {p_sat}"}
    grid_world = {"map": {"text": "\n".join(text.split())}, "slip": slip} | (world or {})
    return {"format": 1, "domain": "grid", "world": grid_world, "goals": goals} | overrides


def load_scenario(document, changes=()):
    return Scenario(Source("scenario.yaml", document), changes)


def uses_short_passage(truths):
    """Return whether the robot passes through the left column of the map ``passages``."""
    return [6, 0] in [truth.state["cell"] for truth in truths]


def record_run(path, scenario, seed=0):
    """Record a single robot's mission in the run directory ``path``, and return its records."""
    instance_document, mission = scenario.create_instance(seed)
    directory, records = RunFolder(path), list(play(mission))
    directory.create_files(instance_document)
    directory.journal.path.write_text(
        "".join(f"{encode_record(record, 'run')}\n" for record in records)
    )
    return records


def create_corridor_scenario(goals, *, world=None, **overrides):
    """Return a rescue on the nodes ``n0`` to ``n5`` in a row, in which every move takes a step."""
    corridor = {
        "nodes": {f"n{index}": [index, 0] for index in range(6)},
        "edges": [[f"n{index}", f"n{index + 1}"] for index in range(5)],
    }
    objects = {"map": corridor, "ambulances": ["n0"], "victims": ["n5"]}
    return create_ring_scenario(
        world=objects | (world or {}),
        robot={"start": "n0"},
        goals={name: create_goal_entry(text) for name, text in goals.items()},
        **{"steps": 60, "planner": {"strategy": "greedy"}} | overrides,
    )


def create_goal_entry(text):
    """Return the scenario entry for a text such as ``achieve F at(n5)``."""
    kind, _, formula = text.partition(" ")
    return {kind: formula}
