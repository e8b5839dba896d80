"""Nav2 as the driver, against action servers that these tests run."""

import math
import threading
import time

import pytest
from support import CORRIDOR_SCENARIO, create_ring_scenario

pytest.importorskip("rclpy", reason="ROS 2 is not installed")

import rclpy
from geometry_msgs.msg import Twist
from mission_process import wait_until
from rclpy.action import ActionClient, ActionServer, CancelResponse, GoalResponse
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.executors import MultiThreadedExecutor
from rclpy.signals import SignalHandlerOptions

from adaptive_robot.core.geometry import wrap_angle
from adaptive_robot.records.types import Blockage
from adaptive_robot.ros.action_client import SingleGoalClient

NAV2 = ("--backend", "hardware", "--driver", "nav2", "--autostart", "--use-sim-time")


class FakeActionServer:
    """Calls ``execute_step`` repeatedly for a goal, until it returns the goal's result."""

    def __init__(self, action, name, execute_step):
        self.goals, self.results = [], []
        self.may_respond, self.accepts = threading.Event(), True
        self.may_respond.set()
        self._rejected_count = 0
        self._action, self._execute_step, self._closing = action, execute_step, False
        self._context = rclpy.Context()
        rclpy.init(context=self._context, signal_handler_options=SignalHandlerOptions.NO)
        self.node = rclpy.create_node("bt_navigator", context=self._context)
        self._server = ActionServer(
            self.node,
            action,
            name,
            self._execute_goal,
            goal_callback=self._on_goal,
            cancel_callback=lambda _: CancelResponse.ACCEPT,
            callback_group=ReentrantCallbackGroup(),
        )
        self._executor = MultiThreadedExecutor(4, context=self._context)
        self._executor.add_node(self.node)
        self._thread = threading.Thread(target=self._executor.spin)
        self._thread.start()

    def close(self):
        self._closing = True
        self.may_respond.set()
        wait_until(lambda: len(self.results) + self._rejected_count >= len(self.goals), 10)
        self._executor.shutdown()
        self._thread.join()
        self._server.destroy()
        self.node.destroy_node()
        rclpy.shutdown(context=self._context)

    def _on_goal(self, goal):
        self.goals.append(goal)
        self.may_respond.wait()
        if self.accepts:
            return GoalResponse.ACCEPT
        self._rejected_count += 1
        return GoalResponse.REJECT

    def _execute_goal(self, handle):
        result = None
        while not result:
            time.sleep(0.01)
            result = (
                "canceled" if handle.is_cancel_requested else self._execute_step(handle.request)
            )
            result = result or (self._closing and "abort")
        self.results.append(result)
        getattr(handle, result)()
        return self._action.Result()


@pytest.fixture
def start_server():
    servers = []

    def start_server(*arguments):
        servers.append(FakeActionServer(*arguments))
        return servers[-1]

    yield start_server
    for server in servers:
        server.close()


@pytest.fixture
def goal_manager(start_server):
    """Yield a server that aborts the goal 13 and never finishes any other, with its client."""
    action = pytest.importorskip("test_msgs.action").Fibonacci
    server = start_server(action, "fibonacci", lambda goal: goal.order == 13 and "abort")
    context = rclpy.Context()
    rclpy.init(context=context, signal_handler_options=SignalHandlerOptions.NO)
    node = rclpy.create_node("executor", context=context)
    executor = rclpy.executors.SingleThreadedExecutor(context=context)
    executor.add_node(node)
    client = ActionClient(node, action, "fibonacci")
    assert client.wait_for_server(30)
    goal_manager = SingleGoalClient(client, lambda target: action.Goal(order=target))

    def update_until(target, until):
        """Return how often the server aborted ``target``."""
        failures = []

        def spin_and_check():
            executor.spin_once(0.01)
            failures.append(goal_manager.update_target(target))
            return until()

        wait_until(spin_and_check)
        return sum(failures)

    yield server, goal_manager, update_until
    client.destroy()
    node.destroy_node()
    rclpy.shutdown(context=context)


def test_goal_accepted_late_is_cancelled_before_the_next_is_sent(goal_manager):
    server, goal_manager, update_until = goal_manager
    server.may_respond.clear()
    update_until(1, until=lambda: server.goals)
    deadline = time.monotonic() + 0.5
    update_until(2, until=lambda: time.monotonic() > deadline)
    assert (len(server.goals), goal_manager.is_running) == (1, False)
    server.may_respond.set()
    update_until(2, until=lambda: server.results and goal_manager.is_running)
    assert ([goal.order for goal in server.goals], server.results) == ([1, 2], ["canceled"])
    update_until(None, until=lambda: server.results == ["canceled"] * 2)


def test_rejected_goal_is_resent_and_an_aborted_one_is_reported_once(goal_manager):
    server, goal_manager, update_until = goal_manager
    server.accepts = False
    assert update_until(1, until=lambda: len(server.goals) == 2) == 0
    server.accepts = True
    assert update_until(13, until=lambda: [goal.order for goal in server.goals].count(13) == 2) == 1


@pytest.fixture
def start_nav2(start_server):
    """Return a function that starts a straight-line controller, which publishes ``Twist``."""
    action = pytest.importorskip("nav2_msgs.action", reason="Nav2 is not installed").NavigateToPose

    def start_nav2(base, topic="nav2/cmd_vel", should_abort=lambda point: False):
        def execute_step(goal):
            assert goal.pose.header.frame_id == "map"
            x, y, pose = goal.pose.pose.position.x, goal.pose.pose.position.y, base.robot.pose
            if should_abort((x, y)):
                return "abort"
            command, has_arrived = Twist(), math.dist(pose.point, (x, y)) < 0.2
            if not has_arrived:
                error = wrap_angle(math.atan2(y - pose.y, x - pose.x) - pose.yaw)
                command.linear.x, command.angular.z = 0.5 * (abs(error) < 0.4), 1.5 * error
            velocities.publish(command)
            return has_arrived and "succeed"

        server = start_server(action, "navigate_to_pose", execute_step)
        velocities = server.node.create_publisher(Twist, topic, 10)
        return server

    return start_nav2


def test_nav2_obeys_the_guard_limits_and_an_aborted_goal_causes_rerouting(
    start_mission, start_fake_base, start_nav2
):
    scenario = create_ring_scenario(world={"step_seconds": 2}, steps=300)
    base = start_fake_base(scenario, speed=4)
    start_nav2(
        base, should_abort=lambda point: point == (2, 0) and abs(base.robot.pose.x - 1) < 0.3
    )
    mission = start_mission(scenario, *NAV2)
    assert mission.wait_for_exit() == 0
    assert len(mission.read_records(Blockage)) == 1
    assert max(command.twist.linear.x for command in base.commands) == 0.22


def test_every_stop_applies_under_nav2_and_cancels_its_goal(
    start_mission, start_fake_base, start_nav2, client
):
    base = start_fake_base(CORRIDOR_SCENARIO, speed=2)
    server, mission = start_nav2(base), start_mission(CORRIDOR_SCENARIO, *NAV2)
    wait_until(lambda: base.is_driving)
    mission.find_nodes()["executor"].suspend()
    wait_until(lambda: base.is_stopped, 0.5)
    mission.find_nodes()["executor"].resume()
    wait_until(lambda: base.is_driving)
    client.call_service("stop", "")
    wait_until(lambda: base.is_stopped, 0.5)
    wait_until(lambda: server.results == ["canceled"] * len(server.goals))
    client.call_service("start", "")
    wait_until(lambda: base.is_driving)
    mission.process.terminate()
    mission.wait_for_exit(10)
    wait_until(lambda: server.results == ["canceled"] * len(server.goals), 5)


def test_nav2_that_bypasses_the_guard_receives_no_goal(
    start_mission, start_fake_base, start_nav2, client
):
    base = start_fake_base(CORRIDOR_SCENARIO, command_type=Twist, speed=2)
    server, mission = start_nav2(base, topic="cmd_vel"), start_mission(CORRIDOR_SCENARIO, *NAV2)
    wait_until(lambda: "bypasses the guard; remap it to /nav2/cmd_vel" in mission.stdout)
    base.wait_for_elapsed(2)
    assert not server.goals
    assert base.is_stopped
