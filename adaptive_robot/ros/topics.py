"""Topic and service names, relative to the mission's namespace, and QoS profiles."""

from __future__ import annotations

from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from adaptive_robot.records import types

CMD_VEL = "cmd_vel"
ODOM = "odom"
SCAN = "scan"
MAP = "map"
CLOCK = "/clock"
DIAGNOSTICS = "/diagnostics"
AMCL_POSE = "amcl_pose"
INITIAL_POSE = "initialpose"
MARKERS = "markers"
TF, TF_STATIC = "tf", "tf_static"
NAVIGATE_TO_POSE = "navigate_to_pose"
NAV2_CMD_VEL = "nav2/cmd_vel"

INJECT = "world/inject"
RECEIPT = "world/receipt"
DETECTIONS = "detections/{kind}"
PAYLOAD_REQUEST, PAYLOAD_DONE, PAYLOAD_FAILED = "payload/request", "payload/done", "payload/failed"

MAP_ODOM = "hardware/odom"
POSE = "monitor/pose"
HELD = "guard/held"
HEARTBEAT = "heartbeat"
GUARD_HEARTBEAT = "guard/heartbeat"
HEALTH = "health"  # A slower heartbeat from every node, for the dashboard and not for the guard.

STOP_SERVICE, START_SERVICE = "stop", "start"
GUARD_SERVICES = (STOP_SERVICE, START_SERVICE)

RECORD_TOPICS: dict[type, str] = {
    types.RobotPose: "world/body",
    types.ClockAdvance: "world/grant",
    types.SlipAction: "world/veer",
    types.MovePermit: "world/clearance",
    types.Truth: "world/truth",
    types.Observation: "world/percept",
    types.Notice: "world/notice",
    types.Belief: "monitor/belief",
    types.Assessment: "analyzer/assessment",
    types.Decision: "planner/decision",
    types.Stance: "planner/stance",
    types.Intent: "team/intent",
    types.ExecutionReport: "executor/report",
    types.VelocityCommand: "executor/command",
    types.Blockage: "executor/blockage",
    types.MotionInhibit: "hardware/objection",
    types.OdometryOrigin: "hardware/anchor",
    types.GuardStatus: "guard/status",
    types.RecoverySnapshot: "knowledge/memory",
}
"""The topic of each record type."""
TEAM_RECORD_TYPES = (types.Truth, types.ClockAdvance, types.Notice, types.Intent)
"""The record types in a team's namespace. All others are in the namespace of each robot."""

HISTORY_DEPTH = 64
BACKLOG_DEPTH = types.DEDUPLICATION_WINDOW
"""For journalled records, so that none is lost or doubled when the knowledge node restarts."""

RELIABLE_QOS = QoSProfile(depth=10)
LATEST_ONLY_QOS = QoSProfile(depth=1)
SENSOR_QOS = QoSProfile(depth=10, reliability=ReliabilityPolicy.BEST_EFFORT)


def get_robot_topic(robot: str, topic: str) -> str:
    """Return the ``topic`` of ``robot`` relative to its team. A single robot has an empty name."""
    return f"{robot}/{topic}" if robot else topic


def create_latched_qos(depth: int) -> QoSProfile:
    """Return a QoS profile that delivers the last ``depth`` messages to a late subscriber."""
    return QoSProfile(depth=depth, durability=DurabilityPolicy.TRANSIENT_LOCAL)
