import pytest

pytest.importorskip("rclpy", reason="ROS 2 is not installed")

import rclpy
from rclpy.duration import Duration
from rclpy.experimental import EventsExecutor

from adaptive_robot.records.types import RecoverySnapshot
from adaptive_robot.ros.stage import StageNode


def test_node_restores_its_snapshot_only_once():
    def publish_snapshot(speed):
        publish(RecoverySnapshot({"max_speed": speed}))
        assert publisher.wait_for_all_acked(Duration(seconds=10))

    def restore_snapshot(snapshot):
        restored_speeds.append(snapshot.profile["max_speed"])
        publish_snapshot(3.0)

    rclpy.init()
    try:
        node, executor, restored_speeds = StageNode("stage"), EventsExecutor(), []
        publish = node.create_record_publisher(RecoverySnapshot, depth=1)
        (publisher,) = (p for p in node.ros_node.publishers if p.topic_name.endswith("memory"))
        node.request_snapshot(restore_snapshot)
        executor.add_node(node.ros_node)
        executor.spin_once(timeout_sec=0.1)
        publish_snapshot(1.0)
        publish_snapshot(2.0)
        for _ in range(10):
            executor.spin_once(timeout_sec=0.05)
    finally:
        rclpy.shutdown()
    assert restored_speeds == [2.0]
