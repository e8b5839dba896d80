"""100 faults at random times: each node in turn is killed or suspended."""

from __future__ import annotations

import contextlib
import itertools
import random
import time
from collections import defaultdict
from collections.abc import Iterator

from fake_base import FakeBase
from faults import SAFETY_CRITICAL_NODES, Fault, FaultInjector, assert_consistent_mission
from mission_process import RosClient
from simulated_robot import create_robot
from support import create_ring_scenario, load_mission

from benchmarks.processes import Sandbox, create_sandbox

COLUMNS = ("node", "faults", "robot stopped after, longest", "killed: back after", "frozen")
FAULT_COUNTS = {"kinematic": 60, "hardware": 40}
OTHER_NODES = ("world", "knowledge", "dashboard")
HARDWARE_SCENARIO = create_ring_scenario(
    world={"step_seconds": 1, "victims": ["ward", "hall"], "failure": 0.1},
    events=[{"at": 30, "drop_victims": True}],
    steps=2000,
)


def inject_faults(sandbox: Sandbox, backend: str, generator: random.Random) -> Iterator[Fault]:
    """Yield the faults of the default mission, or of a real-time mission on a fake base."""
    fault_cycle = itertools.cycle(
        itertools.product((False, True), (*SAFETY_CRITICAL_NODES, *OTHER_NODES, backend))
    )
    remaining_count, (is_freeze, node) = FAULT_COUNTS[backend], next(fault_cycle)
    seeds = itertools.count()
    while remaining_count:
        with contextlib.ExitStack() as stack:
            client = stack.enter_context(contextlib.closing(RosClient()))
            injector = FaultInjector(client, "/sim" if backend == "kinematic" else "")
            options = ["clinic"]
            if backend == "hardware":
                stack.enter_context(
                    contextlib.closing(FakeBase(create_robot(load_mission(HARDWARE_SCENARIO))))
                )
                options = [
                    sandbox.save_scenario(HARDWARE_SCENARIO),
                    "--backend=hardware",
                    "--autostart",
                ]
            mission_process = sandbox.start_mission(*options, f"--seed={next(seeds)}", "--port=0")
            injector.wait_until_running(mission_process)
            while remaining_count:
                time.sleep(generator.uniform(0, 3))
                if not (fault := injector.inject_fault(mission_process, node, is_freeze=is_freeze)):
                    break
                yield fault
                remaining_count, (is_freeze, node) = remaining_count - 1, next(fault_cycle)
            assert_consistent_mission(mission_process)


def generate_rows() -> Iterator[tuple[str, ...]]:
    """Yield the table. A failed mission, or a lost or duplicated record, raises an error."""
    by_node, generator = defaultdict(list), random.Random(0)
    with create_sandbox() as sandbox:
        for fault in itertools.chain(
            *(inject_faults(sandbox, backend, generator) for backend in FAULT_COUNTS)
        ):
            by_node[fault.node].append(fault)
    for node, faults in by_node.items():
        stop_times = [fault.stop_seconds for fault in faults if fault.stop_seconds is not None]
        recovery_times = (
            [f.recovery_seconds for f in faults if f.is_freeze == is_freeze]
            for is_freeze in (False, True)
        )
        yield (
            node,
            str(len(faults)),
            f"{max(stop_times):.2f} s, of {len(stop_times)}" if stop_times else "",
            *(f"{min(seconds):.1f} to {max(seconds):.1f} s" for seconds in recovery_times),
        )
