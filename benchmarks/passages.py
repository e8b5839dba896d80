"""The two passages as a ROS graph on the kinematic back end, with a seed for each run."""

from __future__ import annotations

import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from adaptive_robot import RunFolder, Truth
from benchmarks.validation import time_command

COLUMNS = ("p_sat", "runs", "achieved", "by the long passage", "with a collision", "real contacts")
RUNS = 20


def generate_rows() -> Iterator[tuple[str, ...]]:
    """Yield the table. A pose in the lower part of the left column means the short passage."""
    for p_sat in (0.25, 0.5):
        achieved = long_count = collided = contacts = 0
        for seed in range(RUNS):
            with tempfile.TemporaryDirectory() as directory:
                options = f"--p-sat={p_sat}", f"--seed={seed}", "--speed=inf", f"--out={directory}"
                summary = time_command(
                    "run", "passages", *options, stderr=subprocess.DEVNULL
                ).result
                records = RunFolder(Path(directory)).records()
                poses = [r.body for r in records if isinstance(r, Truth) and r.body]
            achieved += summary["status"] == "achieved"
            long_count += not any(pose.x < 0.5 and 1 < pose.y < 1.5 for pose in poses)
            collided += summary["collisions"] > 0
            contacts += summary["contacts"]
        yield tuple(map(str, (p_sat, RUNS, achieved, long_count, collided, contacts)))
