"""The environment of the MAPE-K loop, which owns the ground truth and advances it."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

from adaptive_robot.core.domain import find_action
from adaptive_robot.core.geometry import Point
from adaptive_robot.core.rules import NO_ACTION
from adaptive_robot.core.state import Document, are_states_equal, copy_state
from adaptive_robot.goals.goal import GoalSpec
from adaptive_robot.records.types import (
    ACCEPTED,
    HELD,
    STOPPED,
    AgentResult,
    ClockAdvance,
    ExecutionReport,
    MovePermit,
    Observation,
    RobotPose,
    SlipAction,
    Timestamp,
    Truth,
)
from adaptive_robot.scenario.mission import Mission
from adaptive_robot.world.events import EventApplier
from adaptive_robot.world.mission_evaluator import MissionEvaluator
from adaptive_robot.world.move_arbiter import MoveArbiter
from adaptive_robot.world.payload import PayloadConfirmation, resolve_requests
from adaptive_robot.world.record_builder import RecordBuilder
from adaptive_robot.world.team_clock import TeamClock
from adaptive_robot.world.transition import Dynamics

_NO_SLIP = -1.0


class World:
    """Combines the transition, events, move arbitration and payload confirmation of a mission.

    Each change, whether a step or an event, creates a new revision of ``truth``. Methods that
    take ``robot_poses`` accept either one measured pose for each robot, which overrides the
    modelled location, or none.

    Attributes:
        truth: The ground truth of the latest revision.
        payloads: The confirmation state of each robot, which receives its payload's responses.
        clock: Derives the mission time from the robots' poses.
    """

    def __init__(self, mission: Mission, monitored_goals: Sequence[GoalSpec] = ()) -> None:
        """Start ``mission``. ``monitored_goals`` are evaluated, but are not sent to the robots."""
        config = self._config = mission.agent_config
        self._agents = range(config.domain.agents)
        self.payloads = [PayloadConfirmation(mission.hardware_channels) for _ in self._agents]
        self.clock = TeamClock(len(self._agents))
        self._dynamics = Dynamics(mission)
        self._evaluator = MissionEvaluator(mission, monitored_goals)
        self._events = EventApplier(mission, self._dynamics, self._evaluator)
        self._arbiter = MoveArbiter(config.team, self._dynamics) if config.team else None
        self._record_builder = RecordBuilder(config, self._dynamics, self._evaluator)
        self._reports: dict[int, ExecutionReport] = {}
        self._revision = -1
        self.truth = self._create_revision(self._events.get_scheduled_events(), ())

    def restore_state(self, truth: Truth) -> None:
        """Continue from a recorded ground truth, with the same random numbers as the original."""
        self.truth = truth
        self._revision = truth.moment.revision
        self._dynamics.restore_state(truth)
        self._evaluator.restore_state(truth)
        results = [truth.get_agent_result(agent) for agent in self._agents]
        self.clock.restore_state(truth.moment.clock, [result.body for result in results])
        for payload, result in zip(self.payloads, results, strict=True):
            payload.request = result.request
        if self._arbiter:
            self._arbiter.reset_timeouts()

    def get_observation(self, agent: int = 0) -> Observation:
        """Return what ``agent`` observes, which excludes the true rates and all events."""
        return self._record_builder.build_observation(self.truth, agent)

    # The exchange with the executors within a step.

    def handle_report(self, report: ExecutionReport, agent: int = 0) -> None:
        """Record the action that the executor of ``agent`` has accepted or is holding."""
        previous = self._reports.get(agent, report)
        # A restarted world receives the executor's earlier reports again.
        is_outdated = report.moment.revision < previous.moment.revision
        if report.outcome in (ACCEPTED, HELD) and not is_outdated:
            self._reports[agent] = report
            if report.moment.step == self._dynamics.step:
                self.payloads[agent].update_request(report.moment, self.reported_actions[agent])

    def get_report(self, agent: int) -> ExecutionReport | None:
        """Return the latest report that ``handle_report`` has recorded for ``agent``."""
        return self._reports.get(agent)

    @property
    def step_end_time(self) -> float:
        """The mission time at which the current step ends, in seconds."""
        return (self._dynamics.step + 1) * self._config.step_seconds

    @property
    def reported_actions(self) -> list[str | None]:
        """The name of the action that each robot's executor has accepted for the current step."""
        expected = self._dynamics.step, ACCEPTED
        return [
            report.action if report and (report.moment.step, report.outcome) == expected else None
            for report in map(self._reports.get, self._agents)
        ]

    @property
    def pending_agents(self) -> set[int]:
        """The robots that have not yet reported an action for the latest revision."""
        return set(self._agents).difference(
            agent
            for agent, report in self._reports.items()
            if report.moment.revision == self._revision
        )

    @property
    def is_stale(self) -> bool:
        """Whether a robot has reported on a later revision, which was lost in a restart."""
        return any(report.moment.revision > self._revision for report in self._reports.values())

    def will_fail(self, action_name: str | None, agent: int = 0) -> bool:
        """Return whether the action will fail in this step, so that the base can enact the slip."""
        action = find_action(self._config.domain, self._dynamics.state, agent, action_name)
        return not self.payloads[agent].request and self._dynamics.will_fail(agent, action)

    def get_slip_action(self) -> SlipAction | None:
        """Return the move that a single robot must drive instead of its action, if it slips."""
        domain, action_name = self._config.domain, self.reported_actions[0]
        action = find_action(domain, self._dynamics.state, 0, action_name)
        slip_action = self._dynamics.get_slip_action(action)
        if slip_action == NO_ACTION or not self.will_fail(action_name):
            return None
        return SlipAction(self._reports[0].moment, domain.action_name(slip_action))

    def issue_move_permits(self) -> dict[int, MovePermit]:
        """Return a permit for each robot of a team that may drive its reported action."""
        if not self._arbiter:
            return {}
        action_names = self.reported_actions
        actions = self._arbiter.permit_actions(self._dynamics.find_actions(action_names))
        return {
            agent: MovePermit(self._reports[agent].moment)
            for agent, action in enumerate(actions)
            if action != NO_ACTION and not self.will_fail(action_names[agent], agent)
        }

    def get_clock_advance(self, timed_out_agents: frozenset[int] = frozenset()) -> ClockAdvance:
        """Return how far a simulator's clock may run.

        It may run to the end of the step once all robots but ``timed_out_agents`` have reported.
        """
        if self.pending_agents - timed_out_agents:
            return ClockAdvance(self.truth.moment.clock, _NO_SLIP)
        # In a team, a move that will fail gets no permit, so the wheels need not slip.
        is_slipping = (
            not self._arbiter
            and self.will_fail(self.reported_actions[0])
            and not self.get_slip_action()
        )
        return ClockAdvance(self.step_end_time, self.step_end_time if is_slipping else _NO_SLIP)

    # The changes that create a revision.

    def advance_step(self, action_names: Sequence[str | None], *robot_poses: RobotPose) -> None:
        """Complete the current step, in which each robot took the named action or none."""
        dynamics = self._dynamics
        actions = dynamics.find_actions(action_names)
        if self._arbiter:
            actions = self._arbiter.permit_actions(actions)
        dynamics.cancel_misplaced_actions(actions, robot_poses)
        self._evaluator.tracker.advance_automata(dynamics.state, actions)
        payload_results = resolve_requests(self.payloads, actions, robot_poses)
        failures = dynamics.apply_actions(actions, payload_results, robot_poses)
        if self._arbiter:
            self._arbiter.finish_step(action_names)
        outcomes = [
            (None if action == NO_ACTION else name, has_failed)
            for name, action, has_failed in zip(action_names, actions, failures, strict=True)
        ]
        events = self._events.get_scheduled_events()
        self.truth = self._create_revision(events, robot_poses, outcomes)

    def inject_event(self, text: str, source_name: str, *robot_poses: RobotPose) -> None:
        """Apply the event in the YAML ``text`` immediately.

        Raises:
            InputError: The event is invalid, and nothing has changed. The error gives
                ``source_name`` as its file.
        """
        self.apply_event(self.parse_event(text, source_name), *robot_poses)

    def parse_event(self, text: str, source_name: str) -> Document:
        """Return the event in ``text`` without applying it, or raise as ``inject_event`` does."""
        return self._events.parse_injected_event(text, source_name)

    def apply_event(self, event: Document, *robot_poses: RobotPose) -> None:
        """Apply ``event``, which ``parse_event`` has returned for the current revision."""
        self._dynamics.locate_robots(robot_poses)
        self.truth = self._create_revision([event], robot_poses)

    def apply_detections(self, kind: str, points: Sequence[Point], *robot_poses: RobotPose) -> None:
        """Apply a detector's report of all objects of one ``kind``, if it changes the state.

        Raises:
            InputError: ``points`` is invalid, and nothing has changed.
        """
        event = self._events.create_detection_event(kind, points)
        if event is not None:
            self.apply_event(event, *robot_poses)

    def set_start_poses(self, *robot_poses: RobotPose) -> bool:
        """Start the robots at their measured poses, and return whether that changed the state."""
        previous_state = copy_state(self._dynamics.state)
        self._dynamics.locate_robots(robot_poses)
        has_changed = not are_states_equal(previous_state, self._dynamics.state)
        if has_changed:
            self.truth = self._create_revision([], robot_poses)
        return has_changed

    def skip_lost_revisions(self, *robot_poses: RobotPose) -> None:
        """Create a revision later than any that was reported on, so that all robots accept it."""
        self._revision = max(report.moment.revision for report in self._reports.values())
        self._dynamics.locate_robots(robot_poses)
        self.truth = self._create_revision([], robot_poses)

    def stop_mission(self, reason: str, *robot_poses: RobotPose) -> None:
        """End the mission as ``stopped``, with the loop's ``reason``."""
        self.truth = replace(self._create_revision([], robot_poses), status=STOPPED, reason=reason)

    # The results of a mission that has ended.

    @property
    def is_finished(self) -> bool:
        """Whether the mission has ended with all of its achieve goals satisfied."""
        statuses = self._evaluator.select_pursued(self.truth.goals)
        return self._evaluator.is_complete(statuses, self._dynamics.step)

    def get_goal_truth_values(self) -> dict[GoalSpec, bool]:
        """Return the truth value of each goal's formula over all the time that it was active."""
        is_cut_short = self._evaluator.is_cut_short(self._dynamics.state, self.truth.moment.step)
        return self._evaluator.get_truth_values(self.truth.goals, is_cut_short=is_cut_short)

    def simulate_remaining_steps(self) -> Iterator[dict[str, int]]:
        """Simulate idle steps up to the step limit, and yield the domain's metrics after each."""
        while self._dynamics.step < self._config.steps:
            self._dynamics.apply_idle_step()
            self._events.apply_events(self._events.get_scheduled_events())
            yield self._config.domain.tally(self._dynamics.state)

    def _create_revision(
        self,
        events: Sequence[Document],
        robot_poses: Sequence[RobotPose],
        outcomes: Sequence[tuple[str | None, bool]] = (),
    ) -> Truth:
        """Apply ``events``, and return the ground truth of the next revision.

        After a step, ``outcomes`` holds each agent's action name and whether the action failed.
        """
        wall_time, step = time.time(), self._dynamics.step
        self._revision += 1
        self._events.apply_events(events)
        if robot_poses:
            clock = self.clock.update_time(robot_poses)
        else:
            clock = step * self._config.step_seconds
        agent_results = []
        for agent, payload in enumerate(self.payloads):
            action_name, has_failed = outcomes[agent] if outcomes else (None, False)
            robot_pose = robot_poses[agent] if robot_poses else None
            agent_results.append(AgentResult(action_name, has_failed, payload.request, robot_pose))
        timestamp = Timestamp(step, self._revision, clock, wall_time)
        return self._record_builder.build_truth(timestamp, events, agent_results)
