"""The monitor, analyzer, planner and executor, each driven directly against a world."""

import dataclasses

import pytest
from support import create_ring_scenario, get_actions, load_mission, needs_numba

from adaptive_robot.core.geometry import Pose
from adaptive_robot.loop.episode import play
from adaptive_robot.loop.wiring import AgentStages
from adaptive_robot.records.types import Decision, RobotPose
from adaptive_robot.scenario.mission import Mission
from adaptive_robot.scenario.scenario import Scenario
from adaptive_robot.world.world import World

ORIGIN = Pose(0, 0, 0)
ON_EDGE_TO_HALL = Pose(0.3, 0, 0)


class LoopHarness(AgentStages):
    """A robot's stages, and the world of their mission."""

    def __init__(self, mission: Mission):
        super().__init__(mission.agent_config)
        self.world = World(mission)
        self.planner.warm_up()

    def get_belief(self):
        return self.monitor.update_belief(self.world.get_observation())

    def assess_world(self):
        return self.analyzer.assess_belief(self.get_belief())

    def get_findings(self):
        return [(finding.text, finding.surprise) for finding in self.assess_world().findings]

    def make_decision(self):
        return self.planner.compute_decision(self.assess_world())

    def finish_speculative_search(self):
        while self.planner.has_work:
            assert self.planner.run_slice() is None

    def send_belief(self):
        """Pass the current belief to the executor, and return its reports."""
        return self.executor.handle_belief(self.get_belief())

    def send_decision(self, action, timestamp=None):
        """Pass a decision to the executor, and return the outcomes that it reports."""
        decision = Decision(timestamp or self.world.truth.moment, action, "rule")
        return [report.outcome for report in self.executor.handle_decision(decision)]


def create_ring_loop(**settings) -> LoopHarness:
    return LoopHarness(load_mission(create_ring_scenario(**settings)))


def create_driving_loop() -> LoopHarness:
    """Return a loop whose robot has accelerated to full speed on its way to the hall."""
    loop = create_ring_loop()
    loop.send_belief()
    loop.send_decision("move to hall")
    speeds = [
        loop.executor.compute_command(clock, ON_EDGE_TO_HALL).linear for clock in (1, 2, 3, 3)
    ]
    assert speeds == [0.1, 0.2, 0.22, 0.22]
    return loop


def test_monitor_waits_for_pose_with_timestamp_of_observation():
    loop = create_ring_loop()
    loop.world.advance_step(["wait"])
    assert loop.monitor.handle_pose(19.9, ORIGIN) == []
    assert loop.monitor.handle_observation(loop.world.get_observation()) == []
    [belief] = loop.monitor.handle_pose(20.0, Pose(0.5, 0, 0))
    assert belief.state["robots"][0]["toward"] == "hall"
    assert loop.monitor.handle_observation(loop.world.get_observation()) == []


def test_monitor_does_not_pair_observation_with_later_pose():
    loop = create_ring_loop()
    loop.monitor.handle_pose(0.0, ORIGIN)
    loop.monitor.handle_pose(3.0, Pose(0.5, 0, 0))
    [belief] = loop.monitor.handle_observation(loop.world.get_observation())
    assert "toward" not in belief.state["robots"][0]


def test_analyzer_detects_each_kind_of_unexpected_event():
    loop = create_ring_loop(robot={"start": "ward"})
    loop.assess_world()
    loop.world.advance_step(["load"])
    assert loop.get_findings() == []
    for event, expected_text in [
        ("drop_victims: true", "a victim fell off the robot at ward"),
        ("fires: [shed, yard]", "fire breaks out at yard, shed"),
        ("block: [[hall, base]]", "the way between base and hall is blocked"),
        ("goals: {go: {achieve: F at(hall)}}", "the goals change to: go"),
    ]:
        loop.world.inject_event(event, "test")
        assert loop.get_findings()[0] == (expected_text, True)
    loop.world.advance_step(["move to hall"])
    assert loop.get_findings() == [("go is met", False)]
    assert loop.assess_world() is None


def test_analyzer_detects_failed_action():
    loop = create_ring_loop(world={"failure": 1})
    loop.assess_world()
    loop.world.advance_step(["move to hall"])
    assert loop.get_findings() == [("'move to hall' failed", True)]


@pytest.mark.parametrize(
    ("fires", "is_unexpected"), [(["shed"], False), (["shed", "yard", "ward"], True)]
)
def test_fires_are_unexpected_only_if_improbable_under_model(fires, is_unexpected):
    loop = create_ring_loop(world={"ignite": 0.02}, events=[{"at": 1, "fires": fires}])
    loop.assess_world()
    loop.world.advance_step(["wait"])
    assessment = loop.assess_world()
    assert len(assessment.state["fires"]) == len(fires)
    assert assessment.has_surprise == is_unexpected


def test_restored_analyzer_keeps_goal_automaton_states():
    loop = create_ring_loop(goals={"tour": {"achieve": "F (at(hall) and F at(yard))"}})
    for action in ("move to hall", "move to base"):
        loop.assess_world()
        loop.world.advance_step([action])
    recorded_assessment = loop.assess_world()
    loop.analyzer = create_ring_loop().analyzer
    loop.analyzer.restore_state(recorded_assessment)
    loop.world.advance_step(["move to yard"])
    assert loop.get_findings() == [("tour is met", False)]


@needs_numba
def test_speculative_search_is_reused_unless_unexpected_event_occurs():
    loop = create_ring_loop()
    loop.world.advance_step([loop.make_decision().action])
    loop.finish_speculative_search()
    predicted = loop.make_decision()
    assert (predicted.simulations, predicted.simulations_ahead) == (1000, 1000)

    loop.finish_speculative_search()
    loop.world.advance_step([predicted.action])
    loop.world.inject_event("fires: [hall]", "test")
    unpredicted = loop.make_decision()
    assert (unpredicted.simulations, unpredicted.simulations_ahead) == (1000, 0)
    assert unpredicted.after_surprise is True


@needs_numba
def test_speculative_search_changes_no_decision():
    mission = Scenario("clinic").mission(2)
    loop, decisions = LoopHarness(mission), []
    while not (assessment := loop.assess_world()).over:
        decisions.append(loop.planner.compute_decision(assessment))
        loop.finish_speculative_search()
        loop.world.advance_step([decisions[-1].action])
    assert any(decision.simulations_ahead for decision in decisions)
    assert get_actions(decisions) == get_actions(play(mission))


def test_goal_change_reverses_robot_partway_along_edge():
    loop = create_ring_loop(world={"step_seconds": 1})
    loop.world.advance_step([loop.make_decision().action])
    assert loop.make_decision().basis == "under way"
    loop.world.inject_event("goals: {go: {achieve: F at(yard)}}", "test")
    assert loop.make_decision().action == "turn back"


def test_new_assessment_cancels_search_in_progress():
    loop = create_ring_loop(planner={"simulations": 10**6})
    loop.planner.handle_assessment(loop.assess_world())
    assert loop.planner.run_slice() is None
    loop.world.inject_event("{fires: [yard], goals: {a: {maintain: G extinguishing}}}", "test")
    decision = loop.make_decision()
    assert (decision.moment.revision, decision.action) == (1, "extinguish yard")


def test_executor_refuses_stale_or_illegal_action_and_stays_stopped():
    loop = create_ring_loop()
    stale_timestamp = loop.world.truth.moment
    loop.world.inject_event("fires: [shed]", "test")
    loop.send_belief()
    assert loop.send_decision("move to hall", stale_timestamp) == ["refused"]
    assert loop.send_decision("move to ward") == ["refused"]
    assert loop.executor.compute_command(1.0, ORIGIN).velocity == (0, 0)
    assert loop.send_decision("move to hall") == ["accepted"]
    assert loop.send_decision("move to hall") == []
    assert loop.executor.compute_command(1.1, ORIGIN).linear > 0


def test_executor_defers_decision_that_arrives_before_its_belief():
    loop = create_ring_loop()
    assert loop.send_decision("move to hall") == []
    assert [report.outcome for report in loop.send_belief()] == ["accepted"]


@pytest.mark.parametrize("event", ["fires: [hall]", "block: [[base, hall]]"])
def test_executor_abandons_invalid_move_without_waiting_for_planner(event):
    loop = create_driving_loop()
    loop.world.inject_event(event, "test", RobotPose(3, *ON_EDGE_TO_HALL))
    [report] = loop.send_belief()
    assert (report.action, report.outcome) == ("move to hall", "abandoned")
    commands = [loop.executor.compute_command(clock, ON_EDGE_TO_HALL) for clock in (4, 5, 6)]
    assert commands[-1].velocity == (0, 0)


def test_executor_continues_valid_move_during_replanning():
    loop = create_driving_loop()
    loop.world.inject_event("fires: [yard]", "test", RobotPose(3, *ON_EDGE_TO_HALL))
    assert loop.send_belief() == []
    assert loop.executor.compute_command(4, ON_EDGE_TO_HALL).linear == 0.22


def test_held_executor_stops_and_accelerates_from_rest_on_release():
    loop = create_driving_loop()
    [held_report] = loop.executor.set_held(True)
    assert held_report.outcome == "held"
    assert loop.executor.compute_command(4, ON_EDGE_TO_HALL).velocity == (0, 0)
    assert loop.executor.set_held(False) == [dataclasses.replace(held_report, outcome="accepted")]
    assert loop.executor.compute_command(5, ON_EDGE_TO_HALL).linear == 0.1


def test_decision_made_before_pose_jump_is_not_driven():
    loop = create_ring_loop()
    loop.executor.compute_command(0.0, ORIGIN)
    loop.executor.compute_command(1.0, Pose(2, -1.5, 0))
    loop.send_belief()
    assert loop.send_decision("move to hall") == ["accepted"]
    assert loop.executor.compute_command(1.1, Pose(2, -1.5, 0)).velocity == (0, 0)
