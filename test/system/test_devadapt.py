"""ROS runs agree with validation, and ``feedback`` recovers their rates."""

import csv

import pytest
from support import create_ring_scenario

from adaptive_robot import Scenario, feedback, validate

pytest.importorskip("rclpy", reason="ROS 2 is not installed")

from adaptive_robot.compilation import can_compile


def test_ros_runs_finish_at_the_same_step_as_validated_episodes(start_mission, tmp_path):
    changes = ["world.victims=[pharmacy]", "world.fires=4", "world.failure=0.2", "events.0.at=6"]
    changes += ["events.1.at=15", f"planner.strategy={'mcts' if can_compile() else 'greedy'}"]
    validate(Scenario("clinic", changes), episodes=2, out=tmp_path / "validated")
    with (tmp_path / "validated" / "episodes.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert len({row["finish_step"] for row in rows}) > 1
    for row in rows:
        mission = start_mission(
            "clinic", "--speed=inf", f"--seed={row['seed']}", *(f"--set={c}" for c in changes)
        )
        assert mission.wait_for_exit() == 0
        assert mission.run_directory.read_summary()["steps"] == int(row["finish_step"])


def test_feedback_recovers_the_true_failure_rate_from_a_ros_run(start_mission, tmp_path):
    world = {"victims": ["hall"] * 150, "step_seconds": 0.5, "failure": 0.05}
    overrides = {"events": [{"at": 0, "set": {"failure": 0.2}}], "planner": {"strategy": "greedy"}}
    mission = start_mission(
        create_ring_scenario(world=world, robot={"capacity": 150}, steps=600, **overrides),
        "--speed=inf",
    )
    assert mission.wait_for_exit() == 0
    assumptions = feedback([mission.run_directory.path], tmp_path / "corrected.yaml")["assumptions"]
    assert [key for key in assumptions if assumptions[key]["contradicted"]] == ["world.failure"]
    assert assumptions["world.failure"]["low"] < 0.2 < assumptions["world.failure"]["high"]
    corrected = Scenario(tmp_path / "corrected.yaml").mission().agent_config.rates
    assert corrected.failure == pytest.approx(0.2, abs=0.05)
