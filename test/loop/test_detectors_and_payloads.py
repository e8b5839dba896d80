"""Detections from real sensors, and actions that a gripper or an operator must confirm."""

import math

import pytest
from support import create_ring_scenario, load_mission

from adaptive_robot.errors import InputError
from adaptive_robot.loop.log_formatter import format_virtual_hazards
from adaptive_robot.loop.wiring import AgentStages
from adaptive_robot.records.types import ExecutionReport, RobotPose
from adaptive_robot.scenario.scenario import Scenario
from adaptive_robot.world.world import World


class WardHarness:
    """A world and a robot's stages on the ring map, where the robot stays at the ward."""

    def __init__(self, **world_settings):
        self.mission = load_mission(
            create_ring_scenario(world=world_settings, robot={"start": "ward"})
        )
        self.world = World(self.mission)
        self._stages = AgentStages(self.mission.agent_config)

    @property
    def robot_pose(self):
        return RobotPose(self.world.truth.moment.clock, 2, 0, 0)

    def send_detections(self, kind, points):
        self.world.apply_detections(kind, points, self.robot_pose)

    def assess_world(self):
        return self._stages.analyzer.assess_belief(
            self._stages.monitor.update_belief(self.world.get_observation())
        )

    def get_findings(self):
        return [finding.text for finding in self.assess_world().findings]

    def choose_action(self):
        return self._stages.planner.compute_decision(self.assess_world()).action

    def report_action(self, action, outcome="accepted"):
        self.world.handle_report(ExecutionReport(self.world.truth.moment, action, outcome))

    def finish_step(self):
        self.world.advance_step(
            self.world.reported_actions, RobotPose(self.world.step_end_time, 2, 0, 0)
        )
        return self.world.truth


def test_real_victims_are_missing_until_detected():
    harness = WardHarness(real=["victims"], victims=2)
    assert harness.world.truth.state["victims"] == [None, None]
    assert harness.choose_action() == "wait"
    harness.send_detections("victims", [(2.1, -1.3), (0.1, 0.1)])
    assert harness.get_findings() == ["a victim is found at shed"]
    harness.send_detections("victims", [(1.9, 0.2), (2.0, -1.4)])
    assert harness.world.truth.state["victims"] == ["shed", "ward"]
    harness.assess_world()
    harness.send_detections("victims", [(1.9, 0.2)])
    assert harness.get_findings() == ["a victim is no longer at shed"]
    assert harness.world.truth.tally.items() >= {"victims": 2, "rescued": 0}.items()


def test_real_fires_are_exactly_the_detected_ones():
    harness = WardHarness(real=["fires"], fires=3, ignite=1)
    assert harness.finish_step().state["fires"] == []
    harness.send_detections("fires", [(1, 0), (1.1, 0), (0, -1.4)])
    truth = harness.world.truth
    harness.send_detections("fires", [(0, -1.5), (0.9, 0)])
    assert harness.world.truth is truth
    assert truth.state["fires"] == ["hall", "yard"]
    harness.send_detections("fires", [])
    assert harness.world.truth.state["fires"] == []


@pytest.mark.parametrize(
    ("points", "message"),
    [
        ([(1, 0)] * 2, "1 more than world.victims"),
        ([(math.nan, 0)], "finite"),
        ([(1, 0)] * 501, "501 positions; the maximum is 500"),
    ],
)
def test_invalid_detection_is_rejected_without_changing_state(points, message):
    harness = WardHarness(real=["victims"])
    with pytest.raises(InputError, match=message):
        harness.send_detections("victims", points)
    assert harness.finish_step().state["victims"] == ["ward"]


def test_real_load_awaits_confirmation_across_events_and_ignores_failure_rate():
    harness = WardHarness(real=["load"], failure=1)
    payload = harness.world.payloads[0]
    harness.assess_world()
    harness.report_action("load")
    assert payload.request_text == "0 load"
    assert harness.finish_step().state["victims"] == ["ward"]
    assert harness.get_findings() == []
    harness.world.inject_event("goals: {go: {achieve: F at(base)}}", "test", harness.robot_pose)
    assert harness.choose_action() == "load"
    harness.report_action("load")
    for mismatched_response in ("1 load", "drop", "", "0"):
        assert not payload.handle_response(mismatched_response, succeeded=True)
    assert payload.handle_response("0 load", succeeded=True)
    assert payload.request_text == ""
    assert harness.finish_step().state["victims"] == [0]


@pytest.mark.parametrize("has_response", [True, False])
def test_real_action_fails_on_negative_response_or_timeout(has_response):
    harness = WardHarness(real=["load"])
    for _ in range(1 if has_response else 6):
        harness.report_action("load")
        if has_response:
            harness.world.payloads[0].handle_response("load", succeeded=False)
        truth = harness.finish_step()
    assert (truth.failed, truth.request, truth.state["victims"]) == (True, None, ["ward"])


def test_request_survives_world_restart_and_is_cancelled_by_hold():
    harness = WardHarness(real=["load"])
    harness.report_action("load")
    restarted_world = World(harness.mission)
    restarted_world.restore_state(harness.finish_step())
    assert restarted_world.payloads[0].request_text == "0 load"
    harness.report_action("load", "held")
    assert harness.world.payloads[0].request_text == ""


def test_hazard_list_includes_virtual_hazards_and_excludes_real_ones():
    def get_hazard_lines(*changes):
        return format_virtual_hazards(
            Scenario("clinic", changes).create_instance_document(), swerve=False
        )

    text = "\n".join(get_hazard_lines())
    assert "fires at ward_a, lab, kitchen" in text
    assert "victims at" in text
    assert "7% of" in text
    assert "step 48: the robot dr" in text
    renamed_lines = get_hazard_lines("world.places={bed: [1.4, 6.2]}")
    assert "  victims at bed, ward_b, surgery, lab" in renamed_lines
    assert "ward_a" not in "\n".join(get_hazard_lines("world.real=[fires, victims]"))
