"""The web page in headless Chromium, with a live ROS graph and with a replay."""

import http.client
import re
import shutil
import socket
import sys

import psutil
import pytest
from support import RESCUE_FORMULA, create_ring_scenario, get_truths, load_scenario, record_run

pytest.importorskip("rclpy", reason="ROS 2 is not installed")
pytest.importorskip("playwright", reason="Playwright is not installed")

from mission_process import list_sockets, wait_for_server, wait_until
from playwright.sync_api import expect, sync_playwright

from adaptive_robot import Truth

expect.set_options(timeout=30_000)

MARKUP = "<img src=x onerror=alert(1)>"
# This robot cannot extinguish a fire, so it has to take a detour.
CARRY_ONLY_ROBOT = {"abilities": ["carry"]}
DASHBOARD_OPTIONS = "--dashboard", "--port=0"
SLOW_WORLD = {"step_seconds": 2}


@pytest.fixture
def page():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    existing_processes = set(psutil.Process().children(recursive=True))
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        for child in set(psutil.Process().children(recursive=True)) - existing_processes:
            if child.is_running():
                child.nice(10)  # Software rendering must not starve the ROS nodes.
        problems = []

        def check_request(request):
            if "//127.0.0.1:" not in request.url:
                problems.append(request.url)

        page.on("pageerror", lambda error: problems.append(error))
        page.on("dialog", lambda dialog: problems.append(dialog))
        page.on("request", check_request)
        yield page
    assert not problems


def get_http_status(port, method, path, **headers):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=20)
    try:
        connection.request(method, path, headers=headers)
        return connection.getresponse().status
    finally:
        connection.close()


def click_target(page, title):
    """Click at the centre of a map target, which has only a wide stroke and no area."""
    box = page.locator(".target", has_text=title).bounding_box()
    page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)


def test_page_shows_a_live_mission_injects_events_and_stops_the_robot(start_mission, client, page):
    goals = {
        "rescue": {"achieve": RESCUE_FORMULA},
        "tour": {"achieve": "F at(yard)", "active": False},
    }
    document = create_ring_scenario(
        world=SLOW_WORLD, robot=CARRY_ONLY_ROBOT, goals=goals, steps=5000, stand_by=True
    )
    live_run = start_mission(document, "--speed=2", "--no-autostart", *DASHBOARD_OPTIONS)
    page.goto(f"http://127.0.0.1:{wait_for_server(live_run)}")
    route, timeline = page.locator("#lines .route"), page.locator("#timeline")
    expect(route).to_have_attribute("d", re.compile("^M2,0L1,0L"))
    expect(page.locator("#health .healthy")).to_have_count(9)
    expect(page.locator(".selected")).to_contain_text("move to hall")

    click_target(page, "Ignite hall")
    expect(route).to_have_attribute("d", re.compile(r"^M2,0L2,1\.5L0,1\.5L"))
    click_target(page, "Block or open ward – shed")  # noqa: RUF001
    expect(page.locator("#things [href='#symbol-barrier']")).to_have_count(1)
    click_target(page, "Block or open ward – shed")  # noqa: RUF001
    expect(page.locator("#things [href='#symbol-barrier']")).to_have_count(0)

    page.get_by_label("Switch to tour").click()
    expect(route).to_have_attribute("d", re.compile(r"^M0,1\.5L"))
    formula = page.get_by_label("Formula")
    formula.fill("F at(shad)")
    formula.press("Enter")
    expect(page.locator("#goal-error")).to_contain_text("did you mean 'shed'")
    formula.fill("F at(shed)")
    formula.press("Enter")
    expect(timeline).to_contain_text("goal_1: achieve F at(shed)")
    expect(page.locator("#goal-error")).to_be_empty()
    page.get_by_label("New value").fill("0.001")
    page.get_by_label("New value").press("Enter")
    expect(timeline).to_contain_text("the failure rate becomes 0.001")
    page.get_by_text("Drop the victims").click()
    expect(timeline).to_contain_text("the robot drops what it carries")

    for stop_robot in (page.locator("#stop").click, lambda: page.keyboard.press("Escape")):
        page.get_by_text("Release").click()
        wait_until(lambda: client.is_commanded_to_move)
        stop_robot()
        expect(page.locator("#notices")).to_contain_text("stopped")
        wait_until(lambda: client.guard_diagnostic.startswith("stopped"))
        wait_until(lambda: not client.is_commanded_to_move, 2)

    page.locator("#slider").fill("0")
    expect(page.locator("#things [href='#symbol-fire']")).to_have_count(0)
    page.get_by_role("button", name="Live").click()
    expect(page.locator("#things [href='#symbol-fire']")).to_have_count(1)


def test_hung_server_does_not_block_the_mission_and_the_page_reconnects(start_mission, page):
    world = SLOW_WORLD | {"victims": ["ward"] * 2}
    document = create_ring_scenario(
        world=world, planner={"strategy": "greedy"}, steps=5000, stand_by=True
    )
    with socket.create_server(("127.0.0.1", 0)) as other_server:
        bound_port = other_server.getsockname()[1]
        live_run = start_mission(document, "--speed=5", "--dashboard", f"--port={bound_port}")
        port = wait_for_server(live_run)
    assert f"(port {bound_port} is in use)" in live_run.stdout
    page.goto(f"http://127.0.0.1:{port}")
    connection = page.locator("#connection")
    expect(page.locator("#status")).to_have_text("running")

    live_run.find_nodes()["dashboard"].suspend()
    step_count = len(live_run.read_records(Truth))
    expect(connection).to_contain_text("The connection is lost")
    wait_until(lambda: len(live_run.read_records(Truth)) > step_count + 2)
    expect(connection).to_be_empty()

    failure_badges = page.locator("#health .failure")

    def freeze_analyzer_and_check_badge():
        live_run.suspend_node("analyzer")
        return "analyzer is silent" in failure_badges.all_inner_texts()

    wait_until(freeze_analyzer_and_check_badge)
    expect(failure_badges).to_have_count(0)


def test_server_listens_on_loopback_and_rejects_cross_origin_requests(start_mission, client):
    document = create_ring_scenario(planner={"strategy": "greedy"})
    live_run = start_mission(document, "--no-autostart", "--speed=inf", *DASHBOARD_OPTIONS)
    port = wait_for_server(live_run)
    connections = list_sockets(live_run.find_nodes()["dashboard"], "tcp")
    listening_addresses = [connection.laddr for connection in connections if not connection.raddr]
    assert listening_addresses == [("127.0.0.1", port)]
    wait_until(lambda: client.guard_diagnostic == "waiting for the 'start' service")
    rejected_headers = [
        {"Host": "example.org"},
        {"Host": f"localhost.example.org:{port}"},
        {"Origin": "http://example.org"},
        {"Origin": "null"},
        {"Origin": f"http://127.0.0.1:{port + 1}"},
    ]
    for headers in rejected_headers:
        for method, path in (("GET", "/"), ("GET", "/stream"), ("POST", "/start")):
            assert get_http_status(port, method, path, **headers) == 403
    assert [get_http_status(port, method, "/inject") for method in ("GET", "POST")] == [405, 400]
    assert get_http_status(port, "GET", "/start") == 405
    assert not client.is_commanded_to_move
    tunnel_headers = {"Host": "localhost:9000", "Origin": "http://localhost:9000"}
    assert get_http_status(port, "POST", "/start", **tunnel_headers) == 200
    assert live_run.wait_for_exit() == 0


def test_replay_supports_seeking_and_playback_and_escapes_names(start_process, page, tmp_path):
    document = create_ring_scenario(
        world={"places": {MARKUP: [1, 0]}},
        goals={MARKUP: {"achieve": RESCUE_FORMULA}},
        planner={"strategy": "greedy"},
    )
    last_step = get_truths(record_run(tmp_path / MARKUP, load_scenario(document)))[-1].moment.step
    live_run = start_process(
        lambda _: [sys.executable, "-m", "adaptive_robot", "replay", tmp_path / MARKUP, "--port=0"]
    )
    port = wait_for_server(live_run)
    page.goto(f"http://127.0.0.1:{port}")
    step, robot = page.locator("#step"), page.locator("#movers [href='#symbol-robot']")
    expect(step).to_have_text("step 0 of 80")
    for selector in ("#title", "#goals", "#map", "#timeline", "#decisions"):
        expect(page.locator(selector)).to_contain_text(MARKUP)
    assert (page.locator("img").count(), page.locator("#stop").is_visible()) == (0, False)
    assert get_http_status(port, "POST", "/start") == 404

    page.locator("#slider").fill("2")
    expect(step).to_have_text("step 2 of 80")
    expect(robot).to_have_attribute("transform", re.compile(r"^translate\(2 0\)"))
    page.locator("#slider").press("ArrowLeft")
    expect(robot).to_have_attribute("transform", re.compile(r"^translate\(1 0\)"))
    page.get_by_text("Play").click()
    expect(page.locator("#status")).to_have_text("achieved")
    expect(step).to_have_text(f"step {last_step} of 80")
    page.locator("#timeline button").last.click()
    expect(step).to_have_text("step 0 of 80")
