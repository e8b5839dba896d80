"""The clients through which the dashboard and a team's services send commands."""

import asyncio
import json
import threading

import pytest

pytest.importorskip("rclpy", reason="ROS 2 is not installed")

from mission_process import wait_until
from std_msgs.msg import String
from std_srvs.srv import Trigger

from adaptive_robot.errors import InputError
from adaptive_robot.ros import event_client, guard_client, topics


def test_start_is_withdrawn_but_stop_reaches_a_guard_that_appears_later(client, monkeypatch):
    def create_guard_service(robot, service, *, success=True):
        def handle_request(_, response):
            requests.add((robot, service))
            response.success, response.message = success, "no mission is running"
            return response

        client.node.create_service(Trigger, f"{robot}/{service}", handle_request)

    def poll_until(condition):
        wait_until(lambda: guards.poll_calls() and condition(), 10)

    requests, results = set(), []
    guards = guard_client.GuardClient(client.node, ["ada", "bob"])
    create_guard_service("ada", "stop")
    guards.call_service("start", results.append)
    monkeypatch.setattr(guard_client, "RESPONSE_TIMEOUT", 0.5)
    guards.call_service("stop", results.append)
    poll_until(lambda: len(results) == 2)
    assert results[0] == "superseded by a later 'stop'"
    assert "bob/guard within 0.5 s; the stop is repeated" in results[1]

    monkeypatch.undo()
    create_guard_service("ada", "start")
    create_guard_service("bob", "start", success=False)
    create_guard_service("bob", "stop")
    poll_until(lambda: len(requests) == 2)
    assert requests == {("ada", "stop"), ("bob", "stop")}
    guards.call_service("start", results.append)
    poll_until(lambda: len(results) == 3)
    assert results[2] == "bob/guard: no mission is running"


def test_outcome_of_an_event_on_another_machine_comes_from_its_receipt(client, monkeypatch):
    def send_receipt(message):
        error, _, message_id = message.data.partition(" # id ")
        if error != "silent":
            receipts.publish(String(data=json.dumps({"id": message_id, "error": error})))

    events = event_client.EventClient(client.node, None, threading.Event())
    with pytest.raises(InputError, match="unreachable"):
        asyncio.run(events.send_event(""))
    receipts = client.node.create_publisher(String, topics.RECEIPT, topics.create_latched_qos(1))
    client.node.create_subscription(String, topics.INJECT, send_receipt, 10)
    wait_until(lambda: client.node.count_subscribers(topics.INJECT))
    asyncio.run(events.send_event(""))
    with pytest.raises(InputError, match="unknown node"):
        asyncio.run(events.send_event("unknown node"))
    monkeypatch.setattr(event_client, "RESPONSE_TIMEOUT", 0.1)
    with pytest.raises(TimeoutError, match="may still be applied"):
        asyncio.run(events.send_event("silent"))
