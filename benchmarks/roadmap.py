"""``adaptive-robot roadmap`` for a Burger, on the clinic and on the maps in ADAPTIVE_ROBOT_MAPS."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

COLUMNS = ("map", "nodes", "edges", "the whole command, s", "peak memory, MB")


def generate_rows() -> Iterator[tuple[str, ...]]:
    """Yield a row for each map, each measured in its own process."""
    maps = {"clinic": Path(__file__).parents[1] / "config" / "maps" / "clinic.yaml"}
    if maps_directory := os.environ.get("ADAPTIVE_ROBOT_MAPS"):
        maps |= {path.parent.name: path for path in sorted(Path(maps_directory).glob("*/*.yaml"))}
    for name, path in maps.items():
        with tempfile.TemporaryDirectory() as output_directory:
            arguments = [
                "roadmap",
                str(path),
                "--json",
                "--out",
                f"{output_directory}/graph.geojson",
            ]
            started = time.perf_counter()
            process = subprocess.Popen(
                [sys.executable, "-m", "adaptive_robot", *arguments], stdout=subprocess.PIPE
            )
            result = json.load(process.stdout)
            peak = os.wait4(process.pid, 0)[2].ru_maxrss / 1000
            seconds = time.perf_counter() - started
        yield name, str(result["nodes"]), str(result["edges"]), f"{seconds:.1f}", f"{peak:.0f}"
