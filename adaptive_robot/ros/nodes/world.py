"""The world node, which steps by the back end's clock and applies all external input."""

from __future__ import annotations

import contextlib
import functools
import json
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from std_msgs.msg import String

from adaptive_robot.errors import to_printable
from adaptive_robot.records.types import (
    CLOCK_TOLERANCE,
    STOPPED,
    ClockAdvance,
    ExecutionReport,
    MovePermit,
    Notice,
    Observation,
    RecoverySnapshot,
    RobotPose,
    SlipAction,
    Stance,
    Truth,
)
from adaptive_robot.ros import topics
from adaptive_robot.ros.guard_client import GuardClient
from adaptive_robot.ros.inputs import get_input_topics, subscribe_inputs
from adaptive_robot.ros.stage import StageNode
from adaptive_robot.ros.team_services import create_team_services
from adaptive_robot.scenario.mission import build_mission
from adaptive_robot.world.inbox import Inbox, InputMessage, Outcome
from adaptive_robot.world.input_processor import InputProcessor
from adaptive_robot.world.lockstep import ResponseBarrier
from adaptive_robot.world.world import World
from adaptive_robot.world.write_ahead_log import WriteAheadLog

_REPEATED_ERROR_PERIOD_SECONDS = 5.0


@dataclass
class _RobotChannel:
    """One robot's publishers, and the last values of those that publish only changes."""

    name: str
    publish_observation: Callable[[Observation], None]
    publish_move_permit: Callable[[MovePermit], None]
    request_publisher: Any
    last_move_permit: MovePermit | None = None
    last_request_text: str | None = None


class WorldNode(StageNode):
    """Connects a ``World`` to topics.

    Injected events and detections stay in the inbox until the recovery snapshot and a pose of
    every robot have arrived.
    """

    def __init__(self) -> None:
        super().__init__("world")
        self._is_lockstep = self.declare_parameter("lockstep")
        mission = build_mission(self.run_directory.read_scenario())
        robot_names = [config.name for config in mission.agent_configs]
        self._world = World(mission)
        self._log = WriteAheadLog(self.state_store)
        inbox, input_topics = Inbox(self.state_store), get_input_topics(mission)
        self._inputs = InputProcessor(
            self._world,
            inbox,
            self._log,
            input_topics,
            report_error=self._report_error,
            report_outcome=self._publish_receipt,
        )
        self._barrier = ResponseBarrier(len(robot_names))
        self._is_restored = False
        self._robot_poses: dict[int, RobotPose] = {}
        self._buffered_reports: list[tuple[ExecutionReport, int]] = []
        self._stop_reason = ""
        self._last_error = Notice(-math.inf, "")

        self._publish_truth = self.create_record_publisher(Truth, topics.BACKLOG_DEPTH)
        self._publish_notice = self.create_record_publisher(Notice)
        self._publish_clock_advance = self.create_record_publisher(ClockAdvance, depth=1)
        self._publish_slip_action = self.create_record_publisher(SlipAction, depth=1)
        self._channels = [
            self._connect_robot(agent, name) for agent, name in enumerate(robot_names)
        ]
        self._receipt_publisher = self.ros_node.create_publisher(
            String, topics.RECEIPT, topics.create_latched_qos(topics.HISTORY_DEPTH)
        )
        all_topics = [input_topics.events, *input_topics.detections, *input_topics.responses]
        subscribe_inputs(self, "", all_topics, inbox, self._process_inputs)
        self._guards = GuardClient(self.ros_node, robot_names) if len(robot_names) > 1 else None
        if self._guards:
            create_team_services(self.ros_node, self._guards)
        self.request_snapshot(self._on_snapshot)

    def on_idle(self) -> float:
        """Advance the requests that the team's services have forwarded."""
        return self._guards.poll_calls() if self._guards else math.inf

    def on_heartbeat_timer(self) -> None:
        """Apply inputs that only other nodes received, and time out the reports that are late."""
        self._process_inputs()
        previously_timed_out = self._barrier.timed_out_agents
        self._barrier.poll_responses(self._world.pending_agents, time.monotonic())
        if self._barrier.timed_out_agents != previously_timed_out and self._is_restored:
            self._publish_step_control()

    @property
    def _has_all_poses(self) -> bool:
        return len(self._robot_poses) == len(self._channels)

    def _connect_robot(self, agent: int, name: str) -> _RobotChannel:
        self.subscribe_records(
            ExecutionReport, functools.partial(self._on_report, agent), robot_name=name
        )
        self.subscribe_records(
            RobotPose, functools.partial(self._on_robot_pose, agent), depth=1, robot_name=name
        )
        self.subscribe_records(Stance, self._on_adaptation_status, depth=1, robot_name=name)
        # A robot of a team that reconnects has no use for the observations that it missed.
        observation_depth = 2 if name else topics.HISTORY_DEPTH
        request_topic = topics.get_robot_topic(name, topics.PAYLOAD_REQUEST)
        return _RobotChannel(
            name=name,
            publish_observation=self.create_record_publisher(
                Observation, observation_depth, robot_name=name
            ),
            publish_move_permit=self.create_record_publisher(MovePermit, depth=1, robot_name=name),
            request_publisher=self.ros_node.create_publisher(
                String, request_topic, topics.create_latched_qos(1)
            ),
        )

    def _on_snapshot(self, snapshot: RecoverySnapshot) -> None:
        is_team = len(self._channels) > 1
        for truth in self._log.restore_world(self._world, snapshot.truth):
            self._publish_truth(truth)
        if is_team:  # A disconnected robot must not block its team, so use its recorded pose.
            for agent in range(len(self._channels)):
                if recorded_pose := self._world.truth.get_agent_result(agent).body:
                    self._robot_poses.setdefault(agent, recorded_pose)
        for report, agent in self._buffered_reports:
            self._apply_report(report, agent)
        self._buffered_reports.clear()
        self._is_restored = True
        self._publish_revision()
        self._process_inputs()
        # These are slow to import, and the first injection or robot fault must not wait for that.
        import jsonschema  # noqa: F401

        if is_team:
            import scipy.sparse.csgraph  # noqa: F401

    def _on_robot_pose(self, agent: int, robot_pose: RobotPose) -> None:
        is_first_pose = agent not in self._robot_poses
        self._robot_poses[agent] = robot_pose
        self._update_world()
        if is_first_pose and self._is_restored:
            self._publish_step_control()

    def _on_adaptation_status(self, adaptation_status: Stance) -> None:
        if adaptation_status.mode == STOPPED:
            self._stop_reason = adaptation_status.reason
            self._update_world()

    def _process_inputs(self) -> None:
        if self._is_restored:
            with self._report_store_errors():
                self._inputs.poll_inbox()
            self._publish_payload_requests()
            self._update_world()

    def _on_report(self, agent: int, report: ExecutionReport) -> None:
        self._barrier.record_response(agent)
        if not self._is_restored:
            self._buffered_reports.append((report, agent))
            return
        self._apply_report(report, agent)
        self._publish_step_control()
        if self._world.is_stale:
            self._update_world()

    def _apply_report(self, report: ExecutionReport, agent: int) -> None:
        payload = self._world.payloads[agent]
        had_request = payload.request is not None
        self._world.handle_report(report, agent)
        if had_request or payload.request:
            with self._report_store_errors():
                self._log.store_payload_state(self._world, agent)

    def _update_world(self) -> None:
        """Apply each change that is due, and publish each new revision."""
        if not (self._is_restored and self._has_all_poses):
            return
        world = self._world
        robot_poses = [pose for _, pose in sorted(self._robot_poses.items())]
        if self._is_lockstep and len({pose.clock for pose in robot_poses}) > 1:
            return  # The other poses of this tick are still in transit.
        clock, may_have_change = world.clock.update_time(robot_poses), True
        while may_have_change and world.truth.is_running:
            previous_truth, may_have_change = world.truth, False
            with self._report_store_errors():
                may_have_change = self._apply_next_change(clock, robot_poses)
            if world.truth is not previous_truth:
                self._publish_revision()
        if not world.truth.is_running:
            with self._report_store_errors():
                self._inputs.reject_remaining_events()

    def _apply_next_change(self, clock: float, robot_poses: list[RobotPose]) -> bool:
        """Apply the change with the highest priority, and return ``False`` if none was due."""
        world = self._world
        if self._inputs.has_interrupted_event:
            self._inputs.apply_next_input(*robot_poses)
        elif self._stop_reason:
            world.stop_mission(self._stop_reason, *robot_poses)
        elif clock >= world.step_end_time - CLOCK_TOLERANCE:
            world.advance_step(world.reported_actions, *robot_poses)
        elif world.is_stale:
            world.skip_lost_revisions(*robot_poses)
        elif not self._inputs.apply_next_input(*robot_poses):
            return clock <= 0 and world.set_start_poses(*robot_poses)
        return True

    def _publish_revision(self) -> None:
        # The ground truth is stored first, so that all that the loop has observed survives a crash.
        with self._report_store_errors():
            self._log.append_truth(self._world.truth)
        self._publish_truth(self._world.truth)
        for agent, channel in enumerate(self._channels):
            channel.publish_observation(self._world.get_observation(agent))
        self._publish_step_control()

    def _publish_step_control(self) -> None:
        """Publish the step's slip action, move permits, clock advance and payload requests."""
        world = self._world
        if slip_action := world.get_slip_action():
            self._publish_slip_action(slip_action)
        may_proceed = self._barrier.poll_responses(world.pending_agents, time.monotonic())
        # A simulation issues all permits together, so that the order of reports has no effect.
        if self._has_all_poses and (may_proceed or not self._is_lockstep):
            for agent, permit in world.issue_move_permits().items():
                channel = self._channels[agent]
                if permit != channel.last_move_permit:
                    channel.last_move_permit = permit
                    channel.publish_move_permit(permit)
        timed_out_agents = self._barrier.timed_out_agents if may_proceed else frozenset()
        self._publish_clock_advance(world.get_clock_advance(timed_out_agents))
        self._publish_payload_requests()

    def _publish_payload_requests(self) -> None:
        for channel, payload in zip(self._channels, self._world.payloads, strict=True):
            request_text = payload.request_text
            if request_text == channel.last_request_text:
                continue
            channel.last_request_text = request_text
            channel.request_publisher.publish(String(data=request_text))
            if request_text:
                topic = topics.get_robot_topic(channel.name, topics.PAYLOAD_DONE)
                self.ros_node.get_logger().info(f"waiting for '{request_text}' on {topic}")

    def _publish_receipt(self, message: InputMessage, outcome: Outcome) -> None:
        receipt = {
            "id": message.message_id,
            "event": message.text,
            "applied": not outcome.error,
            "error": outcome.error,
        }
        self._receipt_publisher.publish(String(data=json.dumps(receipt)))

    @contextlib.contextmanager
    def _report_store_errors(self) -> Iterator[None]:
        """Report and suppress ``OSError``. An input that it interrupts stays in the inbox."""
        try:
            yield
        except OSError as error:
            self._report_error(f"cannot write to {self.state_store.path}: {error.strerror}")

    def _report_error(self, text: str) -> None:
        """Log and publish ``text``, throttled because a detector may repeat an error rapidly."""
        previous, notice = self._last_error, Notice(time.time(), to_printable(text))
        is_period_over = notice.wall_time - previous.wall_time > _REPEATED_ERROR_PERIOD_SECONDS
        if notice.text != previous.text or is_period_over:
            self._last_error = notice
            self.ros_node.get_logger().error(notice.text)
            self._publish_notice(notice)


NODE = WorldNode
