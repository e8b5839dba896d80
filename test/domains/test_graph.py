"""The graph package on its own, through a minimal domain that counts the visits to each node."""

import json
import math
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from support import needs_numba

from adaptive_robot import NO_ACTION, InputError, Pose, Predicate, Vocabulary, compilable
from adaptive_robot.compilation import compile_kernel, out_of_line
from adaptive_robot.core.domain import find_action, list_legal_actions, step_single_agent
from adaptive_robot.core.state import are_states_equal, copy_state
from adaptive_robot.domains import graph as graph_package
from adaptive_robot.domains.graph.actions import MOVE, encode_action
from adaptive_robot.domains.graph.conflicts import ConflictDetector
from adaptive_robot.domains.graph.domain import GraphDomain
from adaptive_robot.domains.graph.map_config import GraphStaticData
from adaptive_robot.domains.graph.routes import STEP_COST, create_route_table
from adaptive_robot.domains.graph.rules import (
    GraphRules,
    get_ongoing_movement,
    is_action_start,
    list_movement_actions,
)
from adaptive_robot.domains.graph.serialization import describe_initial_state
from adaptive_robot.domains.graph.state import NO_EDGE
from adaptive_robot.domains.graph.traffic import MovePlan, MoveQueue
from adaptive_robot.robot.profile import load_profile

PROFILE = load_profile("turtlebot4", Path(), None)
OCCUPANCY_MAP = Path(__file__).parents[2] / "config" / "maps" / "clinic.yaml"

#  dock -- hall -- lab
#           |       |
#         office - store
BUILDING = {
    "nodes": {"dock": [0, 0], "hall": [2, 0], "lab": [4, 0], "office": [2, -2], "store": [4, -2]},
    "edges": [
        ["dock", "hall"],
        ["hall", "lab"],
        ["hall", "office"],
        ["office", "store"],
        ["store", "lab"],
    ],
}


class PatrolState(NamedTuple):
    robots: np.ndarray
    blocked: np.ndarray
    visit_counts: np.ndarray


@compilable
class PatrolRules(NamedTuple):
    graph: GraphRules

    def is_edge_open(self, state, edge):
        return not state.blocked[edge]

    def legal_actions(self, state, agent, actions):
        return list_movement_actions(self, state, agent, actions)

    def ongoing_action(self, state, agent):
        return get_ongoing_movement(self, state, agent)

    def step(self, state, actions, rates, key):
        robot, action = state.robots[0], actions[0]
        if is_action_start(robot, action):
            self.graph.start_movement(robot, action)
        if robot["edge"] != NO_EDGE and action != NO_ACTION:
            self.graph.advance_robot(robot)
            state.visit_counts[robot["node"]] += robot["edge"] == NO_EDGE
        return 0

    def holds(self, state, agent, action, predicate, argument):
        return state.visit_counts[argument] > 0


class PatrolDomain(GraphDomain):
    def __init__(self, scenario, profile):
        super().__init__(scenario, profile)
        self.rules = PatrolRules(self.graph_rules)
        self.vocabulary = Vocabulary(
            {"visited": Predicate(0, "place")}, constants={"place": self.graph.node_indices}
        )
        self.start = self.restore(describe_initial_state(scenario) | {"visits": {}})

    def describe(self, state):
        visits = zip(self.labels, state.visit_counts.tolist(), strict=True)
        return {
            "robots": self.graph_serializer.serialize_robots(state.robots),
            "blocked": self.graph_serializer.serialize_blocked_edges(state.blocked),
            "visits": {label: count for label, count in visits if count},
        }

    def restore(self, description):
        return PatrolState(
            self.graph_serializer.parse_robots(description["robots"]),
            self.graph_serializer.parse_blocked_edges(description["blocked"]),
            np.array([description["visits"].get(label, 0) for label in self.labels]),
        )


def create_domain(starts=("dock",), base_directory=Path(), **overrides):
    """Load and sample a patrol scenario. A start of ``None`` is left to the seed."""
    world = {"map": BUILDING, "places": {}, "blocked": [], "step_seconds": 2, "travel_factor": 1}
    world |= overrides
    robots = [
        {"heading": 0, "localisation": "amcl"} | ({"start": start} if start else {})
        for start in starts
    ]
    static_data = GraphStaticData.from_world(world, base_directory, PROFILE)
    scenario = static_data.sample_instance(
        {"world": world, "robots": robots}, PROFILE, np.random.default_rng(0)
    )
    return PatrolDomain(scenario, PROFILE)


def get_legal_action_names(domain, state):
    return {domain.action_name(action) for action in list_legal_actions(domain, state, 0)}


def apply_action(domain, state, name):
    action = find_action(domain, state, 0, name)
    assert action != NO_ACTION, f"{name} is not legal"
    step_single_agent(domain, state, 0, action, domain.rates, 0)


def complete_action(domain, state, name):
    """Start the action ``name``, continue it until a decision is due, and return the steps."""
    apply_action(domain, state, name)
    step_count = 1
    while (action := domain.rules.ongoing_action(state, 0)) != NO_ACTION:
        step_single_agent(domain, state, 0, action, domain.rates, 0)
        step_count += 1
    return step_count


def test_graph_package_does_not_mention_other_domains():
    for path in Path(graph_package.__file__).parent.glob("*.py"):
        assert not re.search(r"rescue|victim|ambulance|fire|burn", path.read_text(), re.I), path


@pytest.mark.parametrize("form", ["inline", "random", "geojson", "occupancy"])
def test_robot_can_move_on_every_map_form(form, tmp_path):
    features = [
        ({"type": "Point", "coordinates": [0, 0]}, {"id": 1}),
        ({"type": "Point", "coordinates": [3, 0]}, {"id": 2}),
        ({"type": "LineString"}, {"startid": 1, "endid": 2}),
        ({"type": "LineString"}, {"startid": 2, "endid": 1}),
    ]
    collection = [{"geometry": geometry, "properties": ids} for geometry, ids in features]
    (tmp_path / "routes.geojson").write_text(json.dumps({"features": collection}))
    maps = {
        "inline": BUILDING,
        "random": {"random": {"nodes": 12, "links": 4}},
        "geojson": {"graph": "routes.geojson"},
        "occupancy": {"occupancy": str(OCCUPANCY_MAP)},
    }
    domain = create_domain([None], tmp_path, map=maps[form])
    state = copy_state(domain.start)
    move = min(get_legal_action_names(domain, state) - {"wait"})
    complete_action(domain, state, move)
    assert domain.describe(state)["visits"] == {move.removeprefix("move to "): 1}


def test_place_becomes_alias_or_new_node():
    domain = create_domain(["charger"], places={"charger": [0.1, 0], "porch": [-1, 0]})
    expected = {"wait", "move to hall", "move to porch"}
    assert get_legal_action_names(domain, domain.start) == expected
    assert domain.describe(domain.start)["robots"] == [{"at": "charger", "facing": 0}]


def test_unreachable_start_is_rejected():
    nodes = BUILDING["nodes"] | {"roof": [9, 9]}
    with pytest.raises(InputError, match=r"robots\[0\].start: roof is unreachable"):
        create_domain(["roof"], map=BUILDING | {"nodes": nodes})


@pytest.mark.parametrize("travel_factor", [1, 2.5])
def test_move_lasts_several_steps(travel_factor):
    domain = create_domain(travel_factor=travel_factor)
    state = copy_state(domain.start)
    min_steps = travel_factor * 2 / PROFILE.top_speed / 2  # The edge is 2 m, and a step is 2 s.
    step_count = complete_action(domain, state, "move to hall")
    assert 1 < min_steps <= step_count <= 2 * min_steps
    assert domain.describe(state)["visits"] == {"hall": 1}
    assert domain.motion.pose_in(state, 0) == Pose(2, 0, 0)


def test_blocked_edge_stops_robot_in_mid_edge():
    domain = create_domain()
    state = copy_state(domain.start)
    apply_action(domain, state, "move to hall")
    assert get_legal_action_names(domain, state) == {"move to hall", "turn back"}
    expected = copy_state(state)

    domain.disturb(state, {"block": [["hall", "dock"]]}, 0)
    assert domain.rules.ongoing_action(state, 0) == NO_ACTION
    assert get_legal_action_names(domain, state) == {"turn back"}
    assert [finding.kind for finding in domain.compare(expected, state, ())] == ["blocked"]
    assert list(domain.props(state)) == ["barrier_0_1"]
    assert domain.get_active_targets(state) == {"block": ["dock \N{EN DASH} hall"]}
    assert are_states_equal(domain.restore(domain.describe(state)), state)

    complete_action(domain, state, "turn back")
    assert domain.describe(state)["robots"] == [{"at": "dock", "facing": 180}]
    assert get_legal_action_names(domain, state) == {"wait"}
    domain.disturb(state, domain.get_event_controls()[0].targets[0].undo_event, 0)
    assert get_legal_action_names(domain, state) == {"wait", "move to hall"}


def test_sampled_blocked_edge_keeps_graph_connected():
    domain = create_domain(blocked=1)
    blocked = domain.describe(domain.start)["blocked"]
    assert blocked == [blocked[0], blocked[0][::-1]]
    assert "dock" not in blocked[0]


@out_of_line
def _drive_first_legal_move(rules, state, actions):
    rules.legal_actions(state, 0, actions)
    actions[0] = actions[1]
    step_count = 0
    while actions[0] != NO_ACTION:
        rules.step(state, actions, None, 0)
        actions[0] = rules.ongoing_action(state, 0)
        step_count += 1
    return step_count


@needs_numba
def test_compiled_movement_matches_python():
    domain = create_domain()
    python_state, compiled_state = copy_state(domain.start), copy_state(domain.start)
    arguments = domain.rules, compiled_state, np.zeros(domain.action_limit, np.int64)
    kernel = compile_kernel(_drive_first_legal_move, *arguments)
    assert kernel is not _drive_first_legal_move
    assert kernel(*arguments) == complete_action(domain, python_state, "move to hall")
    assert are_states_equal(compiled_state, python_state)


@pytest.mark.parametrize(("penalty_steps", "expected_node"), [(0, "lab"), (100, "office")])
def test_route_search_weighs_obstruction_against_detour(penalty_steps, expected_node):
    domain = create_domain(map=BUILDING | {"nodes": BUILDING["nodes"] | {"office": [2, -5]}})
    graph, state = domain.graph, domain.start
    routes = create_route_table(domain.graph_rules, state.blocked)
    obstructed = np.arange(len(graph.names)) == graph.get_node_index("lab")
    source, targets = graph.get_node_index("hall"), np.array([graph.get_node_index("store")])
    edge = routes.search_first_edge(
        domain.graph_rules, state, obstructed, penalty_steps * STEP_COST, source, targets, 1
    )
    assert domain.action_name(encode_action(MOVE, edge)) == f"move to {expected_node}"


def test_move_queue_makes_other_robot_yield_and_respects_domain_costs():
    domain = create_domain(["dock", "hall"])
    graph = domain.graph
    closed_edges = graph.get_edges_between("hall", "office")
    queue = MoveQueue(
        ConflictDetector(graph, 0.5),
        domain.start,
        lambda move: math.inf if move.edge in closed_edges else 1.0,
        {},
    )
    moves, reaches_goal = queue.find_moves(0, graph.get_node_index("hall"))
    assert reaches_goal
    destinations = [(move.agent, domain.labels[graph.edges[move.edge][1]]) for move in moves]
    assert destinations == [(1, "lab"), (0, "hall")]
    queue.append_plan(0, MovePlan(0, moves))
    assert [queue.get_ready_move(agent) for agent in (0, 1)] == [None, moves[0]]
