"""The two passages as a ROS graph."""

import math

import pytest
from support import create_grid_scenario, get_truths, uses_short_passage

pytest.importorskip("rclpy", reason="ROS 2 is not installed")

from mission_process import wait_until

from adaptive_robot import Scenario, Stance, Truth, play, synthesize


def assert_matches_in_process_run(mission, scenario, seed):
    assert mission.wait_for_exit() == 0
    truths = mission.read_records(Truth)
    assert [t.state for t in truths] == [t.state for t in get_truths(play(scenario.mission(seed)))]
    summary = mission.run_directory.read_summary()
    assert (summary["collisions"], summary["contacts"]) == (truths[-1].tally["collisions"], 0)
    return truths


@pytest.mark.parametrize(("p_sat", "is_short"), [(0.25, False), (0.5, True)])
def test_risk_bound_selects_the_passage(start_mission, p_sat, is_short):
    mission = start_mission("passages", f"--p-sat={p_sat}", "--seed=0", "--speed=inf")
    truths = assert_matches_in_process_run(mission, Scenario("passages").with_p_sat(p_sat), 0)
    assert uses_short_passage(truths) == is_short
    assert any(truth.failed for truth in truths)
    for truth in truths[1:]:
        row, column = truth.state["cell"]
        assert math.dist(truth.body.pose.point, (0.25 + column / 2, 4.25 - row / 2)) < 0.08


def test_policy_file_is_followed_through_slips_and_a_restart(start_mission, tmp_path):
    changes = ["world.slip=0.35", "goals.safe.maintain=P(F collision) <= 1"]
    synthesize(Scenario("passages", changes), out=tmp_path / "policy.json")
    options = [f"--set={change}" for change in changes]
    mission = start_mission(
        "passages", *options, "--policy", str(tmp_path / "policy.json"), "--speed=40"
    )
    wait_until(lambda: "step   5" in mission.stdout)
    mission.find_nodes()["planner"].kill()
    truths = assert_matches_in_process_run(mission, Scenario("passages", changes), 0)
    assert truths[-1].tally["collisions"] > 1
    assert "none of them physical" in mission.stdout


def test_hardware_drives_the_slips_of_a_grid_policy(start_mission, start_fake_base):
    document = create_grid_scenario(
        "SG", slip=0.5, p_sat=1, robots=[{"localisation": "dead_reckoning"}], seed=0
    )
    base = start_fake_base(document)
    mission = start_mission(document, "--backend=hardware", "--autostart")
    assert mission.wait_for_exit() == 0
    assert "the robot needs 1 m by 0.5 m of free floor" in mission.stdout
    assert mission.run_directory.read_summary()["collisions"] == 1
    assert base.robot.collision_count == 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["passages", "--p-sat=0.1"], "safe is infeasible"),
        (["passages", "--set=world.map.cell=0.25"], "this robot needs more than 0.29 m"),
    ],
)
def test_undrivable_scenario_is_rejected_before_any_node_starts(
    run_command, tmp_path, arguments, cause
):
    result = run_command("run", *arguments)
    assert result.exit_code == 2
    assert cause in result.stderr
    assert not (tmp_path / "runs").exists()


def test_mission_sequence_adapts_until_the_bound_is_infeasible(start_mission, client):
    events = [{"mission": 2, "set": {"slip": 0.75}}]
    mission = start_mission(
        create_grid_scenario("S..... .....G", slip=0.001, p_sat=0.05, events=events),
        "--missions=9",
        "--speed=inf",
    )
    assert mission.wait_for_exit() == 1
    summary = mission.run_directory.read_summary()
    assert (summary["missions"][0]["status"], summary["status"]) == ("achieved", "stopped")
    assert "safe allows a risk of 0.05, but the least is" in summary["reason"]
    assert f"given up    {summary['reason']}" in mission.stdout
    assert 0 < summary["adaptation"]["delay"] < 20
    modes = {
        s.message for report in client.diagnostics for s in report.status if "planner" in s.name
    }
    assert {"adapting", "stopped"} <= modes
    records = list(mission.run_directory.get_mission_directory(len(summary["missions"])).records())
    assert [record.mode for record in records if isinstance(record, Stance)][-1] == "stopped"
