"""The dashboard in headless Chromium: on the default mission, and on a 100,000-step journal."""

from __future__ import annotations

import itertools
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
from playwright.sync_api import Page, sync_playwright

from adaptive_robot import RunFolder, Scenario, Truth, play
from adaptive_robot.dashboard.ports import LOOPBACK, PortReservation
from adaptive_robot.records.codec import encode_record
from benchmarks.graph import LOAD_SAMPLE_SECONDS, get_cpu_seconds, start_mission

COLUMNS = ("measure", "value")
EVENTS, STEPS = 40, 100_000
# From the request that asks for an event, through ROS and the journal, to the frame that draws it.
MEASURE_EVENT_SCRIPT = """async (rate) => {
  const timeline = document.getElementById("timeline"), started = performance.now();
  const shown = new Promise((done) => new MutationObserver((_, observer) => {
    if (timeline.textContent.includes(`becomes ${rate}`)) done(observer.disconnect());
  }).observe(timeline, { childList: true }));
  fetch("inject", { method: "POST", body: JSON.stringify({ set: { failure: rate } }) });
  await shown;
  await new Promise(requestAnimationFrame);
  return performance.now() - started;
}"""


def find_free_port() -> int:
    """Return an unused TCP port."""
    reservation = PortReservation(0)
    reservation.close()
    return reservation.port


def is_listening(port: int) -> bool:
    """Return whether a server accepts connections on ``port`` of the loopback interface."""
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


def open_dashboard(page: Page, port: int) -> None:
    """Open the dashboard as soon as it is served, and wait until it shows a step."""
    # A failed navigation loads the browser's error page, which can interrupt every retry.
    deadline = time.monotonic() + 120
    while not is_listening(port):
        if time.monotonic() > deadline:
            raise TimeoutError(f"nothing listens on port {port} after 120 s")
        time.sleep(0.05)
    page.goto(f"http://{LOOPBACK}:{port}")
    page.wait_for_selector("#status:visible", timeout=120_000)


def measure_live(page: Page, cache: str, speed: int) -> Iterator[tuple[str, str]]:
    """Yield the node's load and the event latency for a mission at the factor ``speed``."""
    port, overrides = find_free_port(), ("stand_by=true", "steps=5000", "world.victims=12")
    options = f"--speed={speed}", f"--port={port}", *(f"--set={change}" for change in overrides)
    with start_mission(cache, *options) as (process, _):
        open_dashboard(page, port)
        page.locator("#step", has_not_text="step 0").wait_for(timeout=120_000)
        node = [child for child in process.children() if "__node:=dashboard" in child.cmdline()]
        before = get_cpu_seconds(node)
        page.wait_for_timeout(1000 * LOAD_SAMPLE_SECONDS)
        load = (get_cpu_seconds(node) - before) / LOAD_SAMPLE_SECONDS
        yield f"at {speed} times real time: the node's load", f"{load:.1%} of a core"
        delays = []
        for count in range(EVENTS):
            delays.append(page.evaluate(MEASURE_EVENT_SCRIPT, float(f"0.07{count:02}1")))
            page.wait_for_timeout(500 + 7 * count)
        figures = ", ".join(f"{delay:.0f} ms" for delay in np.percentile(delays, [50, 100]))
        yield f"an event shows after: median and longest of {EVENTS}", figures
        page.goto("about:blank")


def write_long_journal(run_directory: RunFolder) -> None:
    """Write a journal that repeats the default mission's records with increasing steps."""
    instance_document, clinic_mission = Scenario("clinic", [f"steps={STEPS}"]).create_instance()
    run_directory.create_files(instance_document)
    step = -1
    with run_directory.journal.path.open("w") as journal:
        for record in itertools.cycle(play(clinic_mission)):
            if (step := step + isinstance(record, Truth)) > STEPS:
                return
            timestamp = replace(record.moment, step=step, revision=step)
            journal.write(encode_record(replace(record, moment=timestamp), "benchmark") + "\n")


def measure_replay(page: Page, path: Path) -> Iterator[tuple[str, str]]:
    """Yield the start-up time, the seek time and the memory of ``replay``."""
    write_long_journal(run_directory := RunFolder(path))
    command, started = [sys.executable, "-m", "adaptive_robot", "replay", path], time.perf_counter()
    with psutil.Popen([*command, "--port=0"], stdout=subprocess.PIPE, text=True) as process:
        try:
            open_dashboard(page, int(re.search(r":(\d+)", process.stdout.readline())[1]))
            seconds, jumps = time.perf_counter() - started, []
            for step in np.random.default_rng(0).integers(STEPS, size=20).tolist():
                started = time.perf_counter()
                page.request.get(f"{page.url}frame/{step}")
                jumps.append(time.perf_counter() - started)
            megabytes = process.memory_info().rss / 1e6
        finally:
            process.terminate()
    size = run_directory.journal.path.stat().st_size / 1e6
    yield f"a journal of {STEPS:,} steps and {size:.0f} MB shows after", f"{seconds:.1f} s"
    yield (
        "a jump in it, median; its memory",
        f"{1000 * np.median(jumps):.0f} ms; {megabytes:.0f} MB",
    )


def generate_rows() -> Iterator[tuple[str, ...]]:
    """Yield the table. The browser renders in software, on the same cores as the nodes."""
    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as cache:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        for speed in (1, 15):
            yield from measure_live(page, cache, speed)
        yield from measure_replay(page, Path(cache, "long"))
