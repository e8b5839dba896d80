"""Each command, library call and launch, at its usual input size and at ten times that."""

from __future__ import annotations

import contextlib
import json
import shutil
import subprocess
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from mission_process import COMMAND, wait_until
from PIL import Image
from support import record_run

import adaptive_robot as api
from adaptive_robot import Scenario, Truth
from adaptive_robot.fileio import resources
from benchmarks.processes import create_sandbox

COLUMNS = ("job", "its usual size", "seconds", "at ten times that", "ratio")
ROOT = Path(__file__).parents[1]
CLINIC = ROOT / "config" / "maps" / "clinic.yaml"
GREEDY = "planner.strategy=greedy"


def create_unique_name(suffix: str = "") -> str:
    """Return an unused file name."""
    return uuid.uuid4().hex + suffix


def save_document(document: object) -> str:
    """Write ``document`` to a new file, and return its name."""
    Path(name := create_unique_name(".yaml")).write_text(json.dumps(document))
    return name


def create_rescue(size: int) -> str:
    """Return the file of the case study with ``size`` times the nodes, victims and fires."""
    world = {"map": {"random": {"nodes": 20 * size}}, "victims": 10 * size, "fires": 10 * size}
    return save_document({"format": 1, "domain": "rescue", "world": world})


def create_map(size: int) -> str:
    """Return the file of a map of ``size`` clinics in a row, joined by one corridor."""
    row = np.tile(np.asarray(Image.open(CLINIC.with_suffix(".png")).convert("L")), size)
    row[len(row) // 2 - 8 : len(row) // 2 + 8, 20:-20] = 254
    Image.fromarray(row).save(image := create_unique_name(".png"))
    Path(name := create_unique_name(".yaml")).write_text(
        CLINIC.read_text().replace("clinic.png", image)
    )
    return name


def create_grid(size: int) -> str:
    """Return the file of the two-passage map, widened ``size`` times with free cells."""
    rows = Scenario("passages").document["world"]["map"]["text"].split()
    text = "\n".join(row + "." * len(row) * (size - 1) for row in rows)
    return save_document({"format": 1, "domain": "grid", "world": {"map": {"text": text}}})


def create_run(steps: int, seed: int = 0) -> Path:
    """Return the directory of a recorded run of ``steps`` steps in the clinic."""
    changes = [GREEDY, "stand_by=true", f"steps={steps}"]
    record_run(path := Path(create_unique_name()), Scenario("clinic", changes), seed)
    return path


def create_command_job(*templates: object) -> Callable[[], object]:
    """Return a job that runs the command. Each ``{}`` in an argument becomes a new name."""

    def run_command() -> None:
        arguments = [str(argument).replace("{}", create_unique_name()) for argument in templates]
        assert subprocess.run([*COMMAND, *arguments], stdout=subprocess.DEVNULL).returncode < 2

    return run_command


def create_report(episodes: int) -> str:
    """Return the output directory of a validation of ``episodes`` episodes."""
    api.validate("autonomy", episodes=episodes, out=(out := create_unique_name()))
    return out


def measure_time_to_first_move(*templates: str) -> float:
    """Return the seconds from the command's start until the journal shows motion."""
    with create_sandbox() as sandbox:
        started = time.perf_counter()
        mission_process = sandbox.start_process(
            lambda out: [argument.replace("{}", str(out)) for argument in templates]
        )
        wait_until(
            lambda: any(
                t.body and t.body.distance for t in mission_process.run_directory.records(Truth)
            )
        )
        return time.perf_counter() - started


def create_jobs(size: int) -> Iterator[tuple[str, str, Callable[[], object]]]:
    """Yield the name, the input description and the callable of each job, at ``size``."""
    world, episodes, map_path = create_rescue(size), f"--episodes={30 * size}", create_map(size)
    runs, long_run = [create_run(200, seed) for seed in range(4 * size)], create_run(200 * size)
    vary, cells = "--vary=planner.strategy=greedy,mcts", create_grid(size)
    yield (
        "`validate`",
        "30 episodes",
        create_command_job("validate", "autonomy", episodes, "--out={}"),
    )
    yield (
        "`validate`",
        "20 nodes, 10 victims",
        create_command_job("validate", world, "--episodes=10"),
    )
    yield (
        "`compare`",
        "30 episodes",
        create_command_job("compare", "autonomy", vary, episodes, "--out={}"),
    )
    yield "`repeat`", "30 episodes", create_command_job("repeat", create_report(30 * size))
    yield (
        "`experiments`",
        "10 episodes",
        create_command_job("experiments", f"--episodes={10 * size}"),
    )
    yield "`check`", "20 nodes, 10 victims", create_command_job("check", world)
    yield "`synthesize`", "`passages`", create_command_job("synthesize", cells, "--out={}")
    yield "`sweep`", "2 runs", create_command_job("sweep", f"--runs={2 * size}")
    yield "`roadmap`", "the clinic", create_command_job("roadmap", map_path, "--out={}")
    yield "`feedback`", "4 runs of 200 steps", create_command_job("feedback", *runs, "--out={}")
    yield "`replay --out`", "200 steps", create_command_job("replay", long_run, "--out={}.gif")
    yield "`Scenario(…).mission()`", "20 nodes, 10 victims", lambda: Scenario(world).mission()
    yield "`play`", "20 nodes, 10 victims", lambda: list(api.play(Scenario(world).mission()))
    yield "`validate()`", "30 episodes", lambda: api.validate("autonomy", episodes=30 * size)
    yield "`check()`", "20 nodes, 10 victims", lambda: api.check(world)
    yield "`synthesize()`", "`passages`", lambda: api.synthesize(cells)
    yield "`feedback()`", "4 runs of 200 steps", lambda: api.feedback(runs)
    yield "`load_occupancy`", "the clinic", lambda: api.load_occupancy(Path(map_path))
    yield "`RunFolder.records`", "200 steps", lambda: list(api.RunFolder(long_run).records())


def measure_seconds(job: Callable[[], object]) -> float:
    """Return the duration of ``job``. A short one runs twice, as the first may compile."""
    durations = []
    while len(durations) < 2 and sum(durations) < 3:
        started = time.perf_counter()
        job()
        durations.append(time.perf_counter() - started)
    return min(durations)


def format_row(name: str, size: str, usual: float, tenfold: float) -> tuple[str, ...]:
    """Return a row with both durations and their ratio."""
    return (
        name,
        size,
        f"{usual:#.2g}".rstrip("."),
        f"{tenfold:#.3g}".rstrip("."),
        f"{tenfold / usual:.1f}",
    )


def generate_rows() -> Iterator[tuple[str, ...]]:
    """Yield the table. The launch is timed only if ``ros2`` is on ``PATH``."""
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        api.check(resources.list_packaged_files("scenario")["autonomy"])
        for argument in ("--help", "schema"):
            yield (
                f"`{argument}`",
                "",
                f"{measure_seconds(create_command_job(argument)):.2f}",
                "",
                "",
            )
        for (name, size, usual), (*_, tenfold) in zip(create_jobs(1), create_jobs(10), strict=True):
            yield format_row(name, size, measure_seconds(usual), measure_seconds(tenfold))
        worlds = [str(Path(create_rescue(size)).resolve()) for size in (1, 10)]
        starts = {"`run`": lambda world: [*COMMAND, "run", world, "--speed=inf", "--out={}"]}
        if shutil.which("ros2"):
            launch = (
                "ros2",
                "launch",
                str(ROOT / "launch" / "sar.launch.py"),
                "speed:=inf",
                "out:={}",
            )
            starts["`ros2 launch`"] = lambda world: [*launch, f"scenario:={world}"]
        for name, templates in starts.items():
            times = (measure_time_to_first_move(*templates(world)) for world in worlds)
            yield format_row(f"{name}, until the robot has moved", "20 nodes, 10 victims", *times)
