"""Reads the journals of a run as a sequence of scenes, one for each ``Truth`` record."""

from __future__ import annotations

import functools
from dataclasses import dataclass

from adaptive_robot.core.geometry import Point, Pose, wrap_angle
from adaptive_robot.core.state import State
from adaptive_robot.core.visualization import Prop
from adaptive_robot.dashboard.journal_index import (
    ADAPTATION_STATUS,
    ASSESSMENT,
    DECISION,
    EXECUTION_REPORT,
    GUARD_STATUS,
    INTENT,
    NEW_DECISION,
    TRUTH,
    JournalIndex,
)
from adaptive_robot.dashboard.route_prediction import Prediction, RoutePredictor
from adaptive_robot.records.run_directory import RunFolder
from adaptive_robot.records.types import Decision, ExecutionReport, GuardStatus, Stance, Truth
from adaptive_robot.scenario.mission import Mission

_TRAIL_SCENE_COUNT = 40


@dataclass(frozen=True)
class RobotSnapshot:
    """One robot in a scene. A record that its journal does not contain yet is ``None``.

    Attributes:
        name: Its name in a team, or an empty string.
        pose: Its pose in the map frame, or ``None`` if the domain has no ``motion``.
        trail: Its positions in the most recent scenes, ending at ``pose``.
        decision: Its latest decision, ignoring those that only continue an action.
        prediction: What it is expected to do after that decision.
        adaptation_status: The mode of its loop, and the rates that it plans with.
        guard_status: Whether and why its guard holds it still.
        execution_report: The executor's response to ``decision``.
        is_absent: Whether it is out of action.
    """

    name: str
    pose: Pose | None
    trail: list[Point]
    decision: Decision | None
    prediction: Prediction
    adaptation_status: Stance | None
    guard_status: GuardStatus | None
    execution_report: ExecutionReport | None
    is_absent: bool


@dataclass(frozen=True)
class Scene:
    """The ground truth at one revision, and the robots' view of it.

    Attributes:
        index: Its index in the recording.
        truth: The record of the ground truth.
        state: The domain state in ``truth``.
        robots: The snapshot of each agent.
        props: Each object to draw, and whether the robots' belief contains it.
        unseen_points: The positions of the nodes that the robots have not observed yet.
    """

    index: int
    truth: Truth
    state: State
    robots: list[RobotSnapshot]
    props: list[tuple[Prop, bool]]
    unseen_points: list[Point]


class Recording:
    """The scenes of ``mission``, read from the journals in ``run_directory``.

    A journal may be missing, because the robots of a team can run on other machines.

    Attributes:
        mission: The mission that was run.
        robot_journals: The journal of each agent. A single robot shares the world's journal.
    """

    def __init__(self, run_directory: RunFolder, mission: Mission) -> None:
        self.mission = mission
        self._domain = mission.agent_config.domain
        robot_paths = [
            RunFolder(run_directory.path / config.name).journal.path
            for config in mission.agent_configs
        ]
        journals = {path: JournalIndex(path) for path in (run_directory.journal.path, *robot_paths)}
        self.robot_journals = [journals[path] for path in robot_paths]
        self._journals = list(journals.values())
        self._predictors = [RoutePredictor(config) for config in mission.agent_configs]
        self._get_cached_poses = functools.lru_cache(4 * _TRAIL_SCENE_COUNT)(self._read_poses)
        self._get_cached_scene = functools.lru_cache(4)(self._create_scene)
        self.index_new_lines()

    def __len__(self) -> int:
        return len(self.world_journal.tables[TRUTH])

    @property
    def world_journal(self) -> JournalIndex:
        """The journal from which ``Truth`` records are read.

        Every journal contains them, and a machine that runs only one robot has only its journal.
        """
        non_empty = (journal for journal in self._journals if journal.byte_count)
        return next(non_empty, self._journals[0])

    @property
    def byte_count(self) -> int:
        """The number of bytes indexed in all journals, which grows with each record."""
        return sum(journal.byte_count for journal in self._journals)

    @property
    def has_new_data(self) -> bool:
        """Whether any journal is longer than its indexed part."""
        return any(journal.has_new_data for journal in self._journals)

    def index_new_lines(self) -> None:
        """Index the records that were appended to the journals."""
        for journal in self._journals:
            journal.index_new_lines()

    def get_truth(self, scene_index: int) -> Truth:
        """Return the ground truth of the scene at ``scene_index``."""
        truth: Truth = self.world_journal.get_record(TRUTH, scene_index)
        return truth

    def get_scene(self, scene_index: int) -> Scene:
        """Return the scene at ``scene_index``, which must be in ``range(len(self))``."""
        # The byte count is part of the cache key, because later records can complete a scene.
        return self._get_cached_scene(scene_index, self.byte_count)

    def interpolate_poses(self, scene_time: float) -> list[Pose]:
        """Return the pose of each robot, or an empty list if the domain has no ``motion``.

        Args:
            scene_time: A scene index. Its fractional part interpolates towards the next scene.
        """
        index, fraction = int(scene_time), scene_time % 1
        next_index = min(index + 1, len(self) - 1) if fraction else index
        pairs = zip(self._get_cached_poses(index), self._get_cached_poses(next_index), strict=True)
        return [_interpolate_pose(start, end, fraction) for start, end in pairs]

    def _read_poses(self, scene_index: int) -> list[Pose]:
        truth, motion = self.get_truth(scene_index), self._domain.motion
        if not motion:
            return []
        robot_poses = [truth.get_agent_result(agent).body for agent in range(self._domain.agents)]
        # An in-process run records no poses, so they are derived from the state.
        state = None if all(robot_poses) else self._domain.restore(truth.state)
        return [
            robot_pose.pose if robot_pose else motion.pose_in(state, agent)
            for agent, robot_pose in enumerate(robot_poses)
        ]

    def _create_scene(self, index: int, _byte_count: int) -> Scene:
        truth, domain = self.get_truth(index), self._domain
        state, revision = domain.restore(truth.state), truth.moment.revision
        props = believed_props = domain.props(state)
        unseen_points = []
        assessments = (journal.find_latest(ASSESSMENT, revision) for journal in self.robot_journals)
        if domain.senses and (assessment := next(filter(None, assessments), None)):
            belief = domain.restore(assessment.state)
            believed_props, unseen_points = domain.props(belief), domain.unseen(belief)
        return Scene(
            index=index,
            truth=truth,
            state=state,
            robots=[self._create_snapshot(agent, index, state) for agent in range(domain.agents)],
            props=[(prop, name in believed_props) for name, prop in props.items()],
            unseen_points=unseen_points,
        )

    def _create_snapshot(self, agent: int, scene_index: int, state: State) -> RobotSnapshot:
        journal, truth = self.robot_journals[agent], self.get_truth(scene_index)
        revision, team = truth.moment.revision, self.mission.agent_config.team
        is_absent = bool(team and team.is_absent(state, agent))
        trail_indices = range(max(scene_index - _TRAIL_SCENE_COUNT, 0), scene_index + 1)
        trail = [poses[agent] for poses in map(self._get_cached_poses, trail_indices) if poses]
        prediction, execution_report = Prediction(), None
        if decision := journal.find_latest(NEW_DECISION, revision):
            execution_report = journal.find_latest(EXECUTION_REPORT, decision.moment.revision)
            if truth.is_running and not is_absent:
                prediction = self._predict_route(agent, revision, decision.trip)
        return RobotSnapshot(
            name=self.mission.agent_configs[agent].name,
            pose=trail[-1] if trail else None,
            trail=[pose.point for pose in trail],
            decision=decision,
            prediction=prediction,
            adaptation_status=journal.find_latest(ADAPTATION_STATUS, revision),
            guard_status=journal.find_latest(GUARD_STATUS, revision),
            execution_report=execution_report,
            is_absent=is_absent,
        )

    def _predict_route(self, agent: int, revision: int, macro_action: int) -> Prediction:
        journal = self.robot_journals[agent]
        decision = journal.find_latest(DECISION, revision)
        assessment = decision and journal.find_latest(ASSESSMENT, decision.moment.revision)
        if not assessment:
            return Prediction()
        intent = journal.find_latest(INTENT, revision)
        return self._predictors[agent].predict_route(assessment, decision, macro_action, intent)


def _interpolate_pose(start: Pose, end: Pose, fraction: float) -> Pose:
    # The rotation takes the first third of the interval, because a robot turns before it drives.
    yaw = start.yaw + wrap_angle(end.yaw - start.yaw) * min(3 * fraction, 1)
    return Pose(start.x + (end.x - start.x) * fraction, start.y + (end.y - start.y) * fraction, yaw)
