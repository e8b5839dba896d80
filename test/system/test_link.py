"""The base and its guard on one host, the loop on another, and a lossy link between them."""

import json
import time

import pytest
from support import create_ring_scenario

pytest.importorskip("rclpy", reason="ROS 2 is not installed")

from faults import assert_consistent_mission
from mission_process import wait_until
from network import measure_stopping_time, read_trajectory, start_on_two_hosts

OUTAGE_SECONDS = 10
SCENARIO = create_ring_scenario(
    world={"step_seconds": 2, "victims": ["hall"]},
    robot={"localisation": "dead_reckoning"},
    planner={"strategy": "greedy"},
    steps=300,
)


def test_mission_survives_packet_loss_and_an_outage(hosts, start_process, write_file, tmp_path):
    hosts.set_packet_loss(10)
    trajectory_path = tmp_path / "trail"
    mission = start_on_two_hosts(
        hosts, start_process, write_file(json.dumps(SCENARIO)), trajectory_path
    )
    wait_until(
        lambda: (trajectory := read_trajectory(trajectory_path)) and trajectory[-1][1] > 0.3, 120
    )
    hosts.set_packet_loss(100)
    outage_start = time.time()
    time.sleep(OUTAGE_SECONDS)
    assert (
        measure_stopping_time(read_trajectory(trajectory_path), outage_start, time.time()) < 1
    )  # with the base's lag and braking
    hosts.set_packet_loss(10)
    assert_consistent_mission(mission)
