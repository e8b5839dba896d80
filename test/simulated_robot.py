"""A simulated TurtleBot with realistic imperfections, on a map where obstacles can be moved."""

import itertools
import math
from collections import deque
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from adaptive_robot.core.geometry import Pose, Velocity, wrap_angle
from adaptive_robot.loop.hardware_state import HardwareState
from adaptive_robot.loop.wiring import AgentStages
from adaptive_robot.maps.occupancy import OCCUPIED, OccupancyMap
from adaptive_robot.records.types import Assessment, Decision, ExecutionReport, GuardStatus
from adaptive_robot.robot.guard import Guard
from adaptive_robot.robot.kinematics import KinematicBase
from adaptive_robot.robot.lidar import Scan
from adaptive_robot.robot.localiser import PoseEstimate
from adaptive_robot.robot.odometry import OdometryReading
from adaptive_robot.scenario.mission import Mission
from adaptive_robot.world.world import World


class LidarModel(NamedTuple):
    no_return_value: float
    min_range: float
    beam_counts: list[int]


ODOMETRY_PERIOD_SECONDS = 1 / 30
PERIODS_PER_SCAN = 6
START_TIMEOUT_SECONDS = 60
EMPTY_MAP = OccupancyMap(np.zeros((200, 600), np.int8), 0.05, Pose(-4, -5, 0))
LIDAR_MODELS = {
    "LDS-01": LidarModel(0.0, 0.12, [360]),
    "LDS-02": LidarModel(math.nan, 0.16, list(range(225, 240))),
    "RPLIDAR": LidarModel(math.inf, 0.15, [720]),
}


class SimulatedRobot:
    """A base that holds its last command, truncates it to steps of 0.01, and applies it late.

    Its odometry starts at zero and drifts. Its AMCL has a standard deviation of 2 cm.

    Attributes:
        command: The last velocity that it has received.
        odometry: The pose in the odometry frame.
        clock: The simulated time, in seconds.
        trajectory: The true pose after each period.
    """

    def __init__(self, profile, occupancy_map, pose, *, lidar="LDS-01", delay_seconds=0.1, seed=0):
        self.profile = profile
        self.command = Velocity()
        self.odometry = Pose(0.0, 0.0, 0.0)
        self.clock = 0.0
        self.trajectory = [pose]
        self._lidar = LIDAR_MODELS[lidar]
        self._static_map = occupancy_map or EMPTY_MAP
        self._map = replace(self._static_map, cells=self._static_map.cells.copy())
        self._boxes = {}
        self._base = KinematicBase(profile, self._map, pose)
        self._delayed_commands = deque(
            [Velocity()] * round(delay_seconds / ODOMETRY_PERIOD_SECONDS)
        )
        self._rng = np.random.default_rng(seed)
        self._last_fix_pose = None

    @property
    def pose(self):
        return self._base.pose

    @property
    def collision_count(self):
        return self._base.collision_count

    def set_box(self, name, centre=None, half_size=(0.2, 0.2)):
        """Move the box ``name`` to ``centre``, or remove it if there is no ``centre``."""
        if centre:
            self._boxes[name] = centre, half_size
        else:
            self._boxes.pop(name, None)
        self._map.cells[:] = self._static_map.cells
        for (x, y), (half_x, half_y) in self._boxes.values():
            left, bottom = map(round, self._map.to_grid_frame((x - half_x, y - half_y)))
            right, top = map(round, self._map.to_grid_frame((x + half_x, y + half_y)))
            self._map.cells[bottom:top, left:right] = OCCUPIED
        self.teleport_to(self.pose)  # A new base reads the changed map.

    def teleport_to(self, pose):
        """Set the true ``pose`` without changing the odometry."""
        collision_count = self.collision_count
        self._base = KinematicBase(self.profile, self._map, pose)
        self._base.collision_count = collision_count

    def simulate_period(self):
        """Simulate one odometry period."""
        truncated = Velocity(*(math.trunc(component * 100) / 100 for component in self.command))
        self._delayed_commands.append(truncated)
        previous_pose = self.pose
        self._base.apply_command(self._delayed_commands.popleft(), ODOMETRY_PERIOD_SECONDS)
        x, y, yaw = previous_pose.compute_inverse().compose_with(self.pose)
        self.odometry = self.odometry.compose_with(Pose(1.01 * x, y, 1.01 * yaw + 0.01 * x))
        self.clock += ODOMETRY_PERIOD_SECONDS
        self.trajectory.append(self.pose)

    def sample_ranges(self):
        """Return the noisy ranges of one scan, in which a tenth of the beams have no return."""
        beam_count = self._rng.choice(self._lidar.beam_counts)
        angles = np.linspace(0, math.tau, beam_count, endpoint=False)
        ranges = self._map.cast_rays(self.pose.compose_with(self.profile.lidar_pose), angles, 2.0)
        ranges += self._rng.normal(0, 0.005, beam_count)
        is_dropped = self._rng.random(beam_count) < 0.1
        has_no_return = (ranges < self._lidar.min_range) | np.isinf(ranges) | is_dropped
        return np.where(has_no_return, self._lidar.no_return_value, ranges).astype(np.float32)

    def force_next_fix(self):
        """Make AMCL publish its next fix without waiting for the robot to move."""
        self._last_fix_pose = None

    def sample_fix(self):
        """Return a noisy pose as AMCL does, only after 0.25 m or 0.2 rad, and else ``None``."""
        previous, pose = self._last_fix_pose, self.pose
        is_near = previous and math.dist(previous.point, pose.point) < 0.25
        if is_near and abs(wrap_angle(previous.yaw - pose.yaw)) < 0.2:
            return None
        self._last_fix_pose = pose
        return Pose(*(np.array(pose) + self._rng.normal(0, (0.02, 0.02, 0.015))).tolist())


def create_robot(mission: Mission, pose=None, **options) -> SimulatedRobot:
    """Return a robot for ``mission`` at ``pose``, which defaults to the scenario's start."""
    config = mission.agent_config
    pose = pose or config.domain.motion.start_pose(config.start, 0)
    return SimulatedRobot(config.profile, mission.load_occupancy_map(), pose, **options)


def play_on_simulated_robot(
    mission: Mission, robot: SimulatedRobot, on_period=lambda records: None
):
    """Run all stages and the guard on ``robot`` without ROS or lockstep, and return the records.

    ``on_period`` is called before each odometry period, with the records so far.
    """
    world, stages = World(mission), AgentStages(mission.agent_config)
    hardware = HardwareState(mission, uses_stamp_time=False, uses_nav2=False)
    guard = Guard(mission.agent_config.profile, 0.0, started=True)
    records, slip_end_time = [], -math.inf
    for period_number in itertools.count(1):
        if not world.truth.is_running:
            break
        on_period(records)
        robot.simulate_period()
        now = robot.clock
        assert world.truth.moment.step or now < START_TIMEOUT_SECONDS, guard.get_stop_reason(now)

        _update_guard_inputs(guard, robot, has_scan=period_number % PERIODS_PER_SCAN == 0)
        is_control_tick = hardware.handle_odometry(OdometryReading(now, now, robot.odometry))
        if not mission.uses_dead_reckoning and (fix := robot.sample_fix()):
            hardware.localiser.handle_pose_estimate(PoseEstimate(now, now, fix))
        fault_reason = guard.inhibit_reasons["hardware"] = hardware.get_fault_reason(now)
        if stop_reason := guard.get_stop_reason(now):
            robot.command = Velocity()
            guard.reset_velocity()
        hardware.handle_guard_status(
            GuardStatus(now, True, False, stop_reason, guard.obstacle or ())
        )
        stages.executor.set_obstacle(guard.obstacle)
        if not (is_control_tick and (robot_pose := hardware.robot_pose)):
            continue

        clock, pose = robot_pose.clock, robot_pose.pose
        if clock >= world.step_end_time:
            world.advance_step(world.reported_actions, robot_pose)
        elif clock == 0:
            world.set_start_poses(robot_pose)
        if fault_reason or not world.truth.is_running:
            continue
        beliefs = stages.monitor.handle_pose(clock, pose)
        if outputs := stages.propagate_records(*beliefs, world.get_observation()):
            records.append(world.truth)
            for output in outputs:
                if isinstance(output, ExecutionReport):
                    world.handle_report(output)
                elif isinstance(output, Assessment | Decision):
                    records.append(output)
            if slip_action := world.get_slip_action():
                stages.propagate_records(slip_action)
            slip_end_time = world.get_clock_advance().slipping_until

        command = stages.executor.compute_command(clock, pose)
        requested = Velocity() if clock < slip_end_time else command.velocity
        robot.command = (
            guard.filter_command(requested, command.remaining_distance, clock, now) or Velocity()
        )
        if blockage := stages.executor.check_blockage():
            stages.propagate_records(blockage)
            records.append(blockage)
    return [*records, world.truth]


def _update_guard_inputs(guard: Guard, robot: SimulatedRobot, *, has_scan):
    now = robot.clock
    for node in Guard.MONITORED_NODES:
        guard.record_heartbeat(node, now)
    guard.sensors.handle_odometry(OdometryReading(now, now, robot.odometry))
    if has_scan:
        ranges = robot.sample_ranges()
        guard.sensors.handle_scan(Scan(now, now, 0.0, math.tau / len(ranges), 0.12, ranges))
