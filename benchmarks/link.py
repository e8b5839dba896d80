"""A base and its guard on one host, the loop on another, and a lossy link between them."""

from __future__ import annotations

import math
import sys
import time
from collections.abc import Iterator

from faults import assert_consistent_mission
from mission_process import wait_until
from network import NetworkHosts, measure_stopping_time, read_trajectory, start_on_two_hosts
from support import create_ring_scenario

from adaptive_robot.records.types import GuardStatus
from benchmarks.processes import create_sandbox

COLUMNS = ("link", "steps of 1 s", "guard stops", "outage: stopped after", "drives again after")
CUT_SECONDS = 10
SCENARIO = create_ring_scenario(
    world={"step_seconds": 1, "victims": ["ward", "hall"]},
    robot={"localisation": "dead_reckoning"},
    steps=600,
)


def measure_link(loss: int, *, is_cut: bool) -> tuple[str, ...]:
    """Return the row of one real-time mission that loses ``loss`` percent of its packets."""
    with NetworkHosts() as hosts, create_sandbox(on_loopback=False) as sandbox:
        hosts.set_packet_loss(loss)
        path, timings = sandbox.directory / "trail", ("", "")
        mission_process = start_on_two_hosts(
            hosts, sandbox.start_process, sandbox.save_scenario(SCENARIO), path
        )
        if is_cut:
            wait_until(
                lambda: (trajectory := read_trajectory(path)) and trajectory[-1][1] > 0.4, 120
            )
            hosts.set_packet_loss(100)
            outage_start = time.time()
            time.sleep(CUT_SECONDS)
            hosts.set_packet_loss(loss)
            outage_end, stop_position = time.time(), read_trajectory(path)[-1][1:]
            wait_until(lambda: math.dist(read_trajectory(path)[-1][1:], stop_position) > 0.01)
            seconds = (
                measure_stopping_time(read_trajectory(path), outage_start, outage_end),
                time.time() - outage_end,
            )
            timings = tuple(f"{duration:.1f} s" for duration in seconds)
        assert_consistent_mission(mission_process)
        stop_count = (
            sum(not status.reason for status in mission_process.read_records(GuardStatus)) - 1
        )
        steps = mission_process.run_directory.read_summary()["steps"]
    return (
        f"{loss}% lost" + f", and an outage of {CUT_SECONDS} s" * is_cut,
        str(steps),
        str(stop_count),
        *timings,
    )


def generate_rows() -> Iterator[tuple[str, ...]]:
    """Yield the table. It needs root, iproute2 and nftables."""
    try:
        yield measure_link(0, is_cut=False)
    except OSError as error:
        print(f"not measured: {error}", file=sys.stderr)
        return
    yield measure_link(10, is_cut=False)
    yield measure_link(10, is_cut=True)
