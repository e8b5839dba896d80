"""An acknowledged command is never lost, and one that is reported as failed has no effect."""

import contextlib
import json
import math
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from support import (
    CORRIDOR_SCENARIO,
    PAIR_SCENARIO,
    create_ring_scenario,
    get_actions,
    get_truths,
)

pytest.importorskip("rclpy", reason="ROS 2 is not installed")

from geometry_msgs.msg import Point, Pose, PoseArray
from mission_process import COMMAND, post_request, wait_for_server, wait_until
from std_msgs.msg import String

from adaptive_robot.records.types import GuardStatus, Truth
from adaptive_robot.ros import topics

GREEDY = "--set=planner.strategy=greedy"
DASHBOARD_OPTIONS = "--dashboard", "--port=0"
STOP_REASON = "stopped until the 'start' service is called"


def wait_for_new_diagnostic(client, text, node="guard"):
    """This also shows that the client has discovered a new guard, so that a request reaches it."""
    client.diagnostics.clear()
    wait_until(lambda: client.get_diagnostic(node) == text)


def keep_node_down(mission, name, send_request):
    """Return the result of ``send_request``, during which the node ``name`` is never responsive."""

    def suspend_and_check():
        mission.suspend_node(name)
        return result.done()

    mission.suspend_node(name)
    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(send_request)
        wait_until(suspend_and_check)
    with contextlib.suppress(KeyError, psutil.NoSuchProcess):  # It may be restarting.
        mission.find_nodes()[name].resume()
    return result.result()


def test_stop_and_start_survive_dead_nodes_and_the_next_mission(start_mission, client):
    mission = start_mission(CORRIDOR_SCENARIO, GREEDY, "--speed=10", "--missions=2")
    first, second = map(mission.run_directory.get_mission_directory, (1, 2))

    def count_steps(directory):
        return len(list(directory.records(Truth)))

    wait_until(lambda: client.position[0] > 0.1)
    client.call_service("stop")
    mission.kill_nodes("guard", "knowledge", "watchdog")
    command_count, step_count = len(client.commands), count_steps(first)
    wait_until(lambda: count_steps(first) > step_count + 8)
    wait_for_new_diagnostic(client, STOP_REASON)
    assert not any(command.twist.linear.x for command in client.commands[command_count + 2 :])

    position = client.position
    mission.suspend_node("knowledge")
    client.call_service("start")
    mission.kill_nodes("guard", "knowledge")
    wait_until(lambda: client.position[0] > position[0] + 0.2)
    wait_for_new_diagnostic(client, "the robot may move")
    assert set(get_actions(first.records())) == {"move to ward"}

    client.call_service("stop")
    client.inject_event("goals: {done: {achieve: F not at(ward)}}")
    wait_until(lambda: count_steps(second) > 5)
    assert {truth.body.distance for truth in second.records(Truth) if truth.body} == {0}
    assert all(status.stopped for status in second.records(GuardStatus))
    wait_for_new_diagnostic(client, STOP_REASON)
    client.call_service("start")
    wait_until(lambda: client.is_commanded_to_move)


def test_events_are_applied_once_and_in_order_or_reported_as_failed(start_mission, client):
    mission = start_mission(CORRIDOR_SCENARIO, GREEDY, "--speed=3", *DASHBOARD_OPTIONS)
    receipts = client.collect_messages(String, "/sim/world/receipt", topics.create_latched_qos(64))
    port = wait_for_server(mission)
    wait_until(lambda: client.is_commanded_to_move)

    def post_rate(rate):
        return post_request(port, "/inject", {"set": {"cease": rate}})

    def list_rates():
        events = (event for truth in mission.read_records(Truth) for event in truth.events)
        return [event["set"]["cease"] for event in events if "set" in event]

    assert "did you mean 'ward'" in post_request(port, "/inject", {"fires": ["wart"]})
    mission.suspend_node("knowledge")  # The journal misses the next two events.
    assert (post_rate(0.1), post_rate(0.2)) == ("", "")
    mission.kill_nodes("world", "knowledge")
    for rate in (0.3, 0.4, 0.3):
        client.inject_event(f"set: {{cease: {rate}}}")
    wait_until(lambda: len(list_rates()) == 5)

    assert "cancelled" in keep_node_down(mission, "world", lambda: post_rate(0.5))
    client.inject_event("set: {cease: 0.6}")
    wait_until(lambda: 0.6 in list_rates())
    assert list_rates() == [0.1, 0.2, 0.3, 0.4, 0.3, 0.6]
    wait_until(lambda: "0.6" in receipts[-1].data)
    cancelled, applied = (json.loads(receipt.data) for receipt in receipts[-2:])
    assert (cancelled["applied"], applied["applied"]) == (False, True)

    mission.kill_nodes("guard")
    error = post_request(port, "/stop")  # A restart may outlast its timeout on a busy machine.
    assert not error or "repeated" in error
    wait_for_new_diagnostic(client, STOP_REASON)

    assert not post_request(port, "/inject", {"goals": {"done": {"achieve": "F not at(ward)"}}})
    assert mission.wait_for_exit() == 0
    revisions = [truth.moment.revision for truth in mission.read_records(Truth)]
    assert revisions == list(range(len(revisions)))


def test_team_stop_succeeds_only_if_every_guard_acknowledges_it(start_mission, client):
    document = PAIR_SCENARIO | {"stand_by": True}
    mission = start_mission(document, "--speed=2")
    wait_until(lambda: len(mission.read_records(Truth)) > 1)
    response = keep_node_down(mission, "bob/guard", lambda: client.send_trigger("stop"))
    assert not response.success
    assert "no response from bob/guard " in response.message
    for node in ("ada/guard", "bob/guard"):
        wait_for_new_diagnostic(client, STOP_REASON, node)
    client.call_service("start")
    for node in ("ada/guard", "bob/guard"):
        wait_until(lambda node=node: STOP_REASON not in client.get_diagnostic(node))


def test_remote_guard_keeps_a_stop_and_hardware_inputs_reach_a_restarted_world(
    start_mission, start_process, start_fake_base, client
):
    scenario = create_ring_scenario(
        world={"step_seconds": 2, "victims": ["ward"], "real": ["fires", "load"]},
        robot={"start": "ward"},
    )
    base = start_fake_base(scenario)
    requests = client.collect_messages(String, "/payload/request", topics.create_latched_qos(1))
    done = client.node.create_publisher(String, "/payload/done", 10)
    fires = client.node.create_publisher(PoseArray, "/detections/fires", 10)
    guard = start_process(lambda _: [*COMMAND, "guard", "--autostart"])
    assert client.send_trigger("start", "").message == "no mission is running"
    client.call_service("stop", "")
    guard.kill_nodes("guard", "watchdog")
    mission = start_mission(scenario, GREEDY, "--backend=hardware", "--remote-guard")
    wait_for_new_diagnostic(client, STOP_REASON)

    mission.kill_nodes("world", "knowledge")
    fires.publish(PoseArray(poses=[Pose(position=Point(x=0.0, y=-1.5))]))
    wait_until(lambda: get_truths(mission.read_records())[-1].state["fires"] == ["yard"])
    assert math.dist(base.robot.pose.point, (2, 0)) == 0

    client.call_service("start", "")
    wait_until(lambda: requests and "load" in requests[-1].data)
    mission.kill_nodes("world")
    done.publish(String(data="load"))
    wait_until(lambda: get_truths(mission.read_records())[-1].state["victims"] == [0], 20)
