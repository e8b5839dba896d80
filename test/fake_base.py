"""A base on real ROS topics that holds its last command indefinitely, as a TurtleBot3 does."""

import array
import json
import math
import sys
import threading
import time
from pathlib import Path

import rclpy
from geometry_msgs.msg import PoseWithCovarianceStamped, TwistStamped
from mission_process import wait_until
from nav_msgs.msg import Odometry
from rclpy.experimental import EventsExecutor
from rclpy.signals import SignalHandlerOptions
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import LaserScan
from simulated_robot import ODOMETRY_PERIOD_SECONDS, SimulatedRobot

from adaptive_robot import Scenario
from adaptive_robot.core.geometry import Velocity
from adaptive_robot.robot.messages import read_velocity, write_pose
from adaptive_robot.ros import topics
from adaptive_robot.ros.conversions import seconds_to_stamp


class FakeBase:
    """It does not publish its ``muted_topics``. With a ``speed`` above 1 it publishes /clock."""

    def __init__(
        self,
        robot,
        *,
        command_type=TwistStamped,
        qos=topics.SENSOR_QOS,
        namespace="",
        speed=1,
        muted_topics=(),
        remappings=(),
    ):
        self.robot, self.muted_topics, self.speed = robot, set(muted_topics), speed
        self.commands, self.callbacks = [], []
        self.epoch = time.time() if speed == 1 else 0.0
        self.odometry_skew, self.covariance = 0.0, 0.01
        self._context = rclpy.Context()
        remaps = [argument for rule in remappings for argument in ("-r", rule)]
        rclpy.init(
            args=["--ros-args", *remaps],
            context=self._context,
            signal_handler_options=SignalHandlerOptions.NO,
        )
        node = self.node = rclpy.create_node("base", namespace=namespace, context=self._context)
        self._publishers = {
            "odom": node.create_publisher(Odometry, "odom", qos),
            "scan": node.create_publisher(LaserScan, "scan", qos),
            "amcl_pose": node.create_publisher(
                PoseWithCovarianceStamped, "amcl_pose", topics.create_latched_qos(1)
            ),
        }
        if speed > 1:
            self._publishers["clock"] = node.create_publisher(Clock, "/clock", 10)
        if command_type:
            self.subscribe_to_commands(command_type)
        self._closing = False
        self._thread = threading.Thread(target=self._run_loop)
        self._thread.start()

    def subscribe_to_commands(self, command_type):
        self.node.create_subscription(command_type, "cmd_vel", self._on_command, 10)

    @property
    def is_driving(self):
        return self.robot.command.linear > 0.1

    @property
    def is_stopped(self):
        return self.robot.command == Velocity()

    def wait_for_elapsed(self, seconds):
        """Wait until the base's own clock has advanced by ``seconds``."""
        end_time = self.robot.clock + seconds
        wait_until(lambda: self.robot.clock >= end_time)

    def close(self):
        self._closing = True
        self._thread.join()
        self.node.destroy_node()
        rclpy.shutdown(context=self._context)

    def _on_command(self, message):
        self.commands.append(message)
        self.robot.command = read_velocity(getattr(message, "twist", message))

    def _run_loop(self):
        executor = EventsExecutor(context=self._context)
        executor.add_node(self.node)
        tick_count, next_tick = 0, time.monotonic()
        while not self._closing:
            executor.spin_once(timeout_sec=max(next_tick - time.monotonic(), 0))
            if time.monotonic() >= next_tick:
                tick_count, next_tick = (
                    tick_count + 1,
                    max(
                        next_tick + ODOMETRY_PERIOD_SECONDS / self.speed,
                        time.monotonic() - ODOMETRY_PERIOD_SECONDS,
                    ),
                )
                while self.callbacks:
                    self.callbacks.pop(0)()
                self.robot.simulate_period()
                self._publish_sensors(tick_count)
        executor.shutdown()

    def _publish_sensors(self, tick_count):
        robot, now = self.robot, self.epoch + self.robot.clock
        odometry = Odometry()
        write_pose(robot.odometry, odometry.pose.pose)
        self._publish_stamped("odom", odometry, now + self.odometry_skew)
        if tick_count % 6 == 0:
            ranges = robot.sample_ranges()
            scan = LaserScan(angle_increment=math.tau / len(ranges), range_max=100.0)
            scan.ranges = array.array("f", ranges.tobytes())
            self._publish_stamped("scan", scan, now)
        if "amcl_pose" not in self.muted_topics and (pose := robot.sample_fix()):
            estimate = PoseWithCovarianceStamped()
            write_pose(pose, estimate.pose.pose)
            estimate.pose.covariance[[0, 7, 35]] = self.covariance
            self._publish_stamped("amcl_pose", estimate, now)
        if "clock" in self._publishers:
            self._publishers["clock"].publish(Clock(clock=seconds_to_stamp(now)))

    def _publish_stamped(self, topic, message, stamp):
        if topic not in self.muted_topics:
            message.header.stamp = seconds_to_stamp(stamp)
            self._publishers[topic].publish(message)


def run_fake_base(scenario, agent, trajectory_path, speed):
    """Simulate the robot ``agent`` of ``scenario``, and log its true position."""
    mission = Scenario(scenario).mission()
    agent_config = mission.agent_configs[agent]
    pose = agent_config.domain.motion.start_pose(agent_config.start, agent)
    robot = SimulatedRobot(agent_config.profile, mission.load_occupancy_map(), pose)
    FakeBase(robot, namespace=agent_config.name, speed=speed, muted_topics=["amcl_pose"])
    with trajectory_path.open("w", buffering=1) as file:
        while True:
            file.write(json.dumps([time.time(), *robot.pose.point]) + "\n")
            time.sleep(0.03)


if __name__ == "__main__":
    run_fake_base(sys.argv[1], int(sys.argv[2]), Path(sys.argv[3]), int(sys.argv[4]))
