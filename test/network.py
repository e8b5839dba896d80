"""Two hosts, as network namespaces that are connected only by one veth pair."""

import contextlib
import json
import math
import os
import shutil
import subprocess
import sys
from pathlib import Path

from mission_process import COMMAND

SUBNET_DISCOVERY = {"ROS_AUTOMATIC_DISCOVERY_RANGE": "SUBNET"}
FAKE_BASE_COMMAND = (sys.executable, Path(__file__).with_name("fake_base.py"))


class NetworkHosts:
    def __init__(self):
        self._names = [f"adaptive_robot_{os.getpid()}_{side}" for side in "ab"]

    def __enter__(self):
        """Create the namespaces, or raise ``OSError`` without iproute2, nftables or root."""
        if not (shutil.which("ip") and shutil.which("nft")):
            raise OSError("iproute2 and nftables are not installed")
        try:
            for name in self._names:
                _run_command("ip netns add", name)
            first, second = self._names
            _run_command("ip -n", first, "link add wlan type veth peer wlan netns", second)
            for index, name in enumerate(self._names, 1):
                _run_command("ip -n", name, f"address add 10.77.0.{index}/24 dev wlan")
                for device in ("lo", "wlan"):
                    _run_command("ip -n", name, "link set", device, "up")
        except subprocess.CalledProcessError:
            self.__exit__()
            raise OSError("making network namespaces needs root") from None
        return self

    def __exit__(self, *_):
        for name in self._names:
            with contextlib.suppress(subprocess.CalledProcessError):
                _run_command("ip netns delete", name)

    def wrap_command(self, host_index, command):
        return ["ip", "netns", "exec", self._names[host_index], *map(str, command)]

    def set_packet_loss(self, percent):
        """Drop ``percent`` of the packets in each direction, at random and without notice."""
        loss_rule = f"numgen random mod 100 < {percent}" if percent < 100 else ""
        rules = f"""
            flush ruleset
            table ip wlan {{
                chain arriving {{
                    type filter hook prerouting priority -450
                    iifname "wlan" {loss_rule} drop
                }}
            }}
        """
        for host_index in range(2):
            subprocess.run(
                self.wrap_command(host_index, ["nft", "-f", "-"]), input=rules.encode(), check=True
            )


def read_trajectory(path):
    """Return the trajectory that a fake base has logged, as rows of Unix time, x and y."""
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []


def start_on_two_hosts(hosts, start_process, scenario, trajectory, speed=1):
    """Start a base and its guard on one host, and return the mission on the other."""
    base = hosts.wrap_command(0, [*FAKE_BASE_COMMAND, scenario, 0, trajectory, speed])
    guard = hosts.wrap_command(0, [*COMMAND, "guard", "--autostart"])
    run = [*COMMAND, "run", scenario, "--backend=hardware", "--remote-guard", "--no-dashboard"]
    run += ["--use-sim-time"] * (speed > 1)
    for command in (base, guard):
        start_process(lambda _, command=command: command, **SUBNET_DISCOVERY)
    return start_process(
        lambda out: hosts.wrap_command(1, [*run, "--out", out]), **SUBNET_DISCOVERY
    )


def measure_stopping_time(trajectory, start_time, end_time):
    """Return the seconds from ``start_time`` until the robot reached its pose at ``end_time``."""
    samples = [
        (wall_time, point)
        for wall_time, *point in trajectory
        if start_time <= wall_time <= end_time
    ]
    return (
        next(wall_time for wall_time, point in samples if math.dist(point, samples[-1][1]) < 1e-3)
        - start_time
    )


def _run_command(*arguments):
    subprocess.run(" ".join(arguments).split(), check=True, capture_output=True)
