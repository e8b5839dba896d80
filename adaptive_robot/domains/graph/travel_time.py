"""Measures the moves of recorded runs, and estimates ``world.travel_factor`` from them."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from adaptive_robot.core.geometry import Pose
from adaptive_robot.core.state import FloatArray
from adaptive_robot.domains.graph.actions import MOVE, get_action_type, get_operand
from adaptive_robot.domains.graph.domain import GraphDomain
from adaptive_robot.domains.graph.state import NO_EDGE, GraphState
from adaptive_robot.statistics.betting import BoundedMean
from adaptive_robot.statistics.estimate import Estimate
from adaptive_robot.statistics.observations import ParameterEstimate

# A valid confidence interval needs bounded samples, so slower moves are clipped to this factor.
_MAX_TRAVEL_FACTOR = 5
_CANDIDATE_FACTORS = np.arange(100, 100 * _MAX_TRAVEL_FACTOR + 1) / 100


@dataclass
class TimedMove:
    """One drive from a node to the next.

    Attributes:
        action: The move.
        nominal_steps: Its unrounded duration according to the robot's profile.
        step_seconds: The duration of a step in its run.
        measured_steps: The number of steps that it took.
    """

    action: int
    nominal_steps: float
    step_seconds: float
    measured_steps: int = 0


class MoveTimer:
    """Times the moves of a single robot's run, except those that fail or are interrupted.

    Args:
        domain: The domain of the run.
        step_seconds: The run's ``world.step_seconds``.
        travel_factor: The run's ``world.travel_factor``.
        tolerance: The distance in metres from a node within which the robot has arrived.
    """

    def __init__(
        self, domain: GraphDomain, *, step_seconds: float, travel_factor: float, tolerance: float
    ) -> None:
        self._domain = domain
        self._step_seconds = step_seconds
        self._travel_factor = travel_factor
        self._tolerance = tolerance
        self._current_move: TimedMove | None = None

    def add_step(
        self, before: GraphState, action: int, after: GraphState, pose: Pose | None
    ) -> TimedMove | None:
        """Record a step, and return the move that it completes, if any.

        Args:
            before: The state in which the action was taken.
            action: The action that took effect, or ``NO_ACTION``.
            after: The state at the end of the step.
            pose: The robot's pose at the end of the step, if it was recorded.
        """
        rules, robot = self._domain.graph_rules, before.robots[0]
        move, self._current_move = self._current_move, None
        if get_action_type(action) == MOVE and robot["edge"] == NO_EDGE:
            model_steps = rules.compute_move_steps(robot, get_operand(action))
            move = TimedMove(action, model_steps / self._travel_factor, self._step_seconds)
        if move is None or action != move.action:
            return None
        move.measured_steps += 1
        # The world waits for the model's steps to pass, so only the pose shows an early arrival.
        destination = self._domain.graph.points[rules.edge_end[get_operand(action)]]
        has_arrived = pose and math.dist(pose.point, destination) <= self._tolerance
        if has_arrived or after.robots[0]["edge"] == NO_EDGE:
            return move
        self._current_move = move
        return None


def estimate_travel_factor(moves: list[TimedMove], alpha: float) -> ParameterEstimate:
    """Estimate the factor with which the model's moves take as long as ``moves``, on average.

    The interval holds with probability ``1 - alpha``.
    """
    if not moves:
        return ParameterEstimate(None, 0, "move")
    nominal_steps = np.array([move.nominal_steps for move in moves])
    min_steps = np.ceil(nominal_steps)
    ratios = np.minimum([move.measured_steps for move in moves] / min_steps, _MAX_TRAVEL_FACTOR)
    mean, low, high = _estimate_mean(ratios, _MAX_TRAVEL_FACTOR, alpha)
    model_ratios = np.array(
        [np.mean(np.ceil(factor * nominal_steps) / min_steps) for factor in _CANDIDATE_FACTORS]
    )
    # Rounding up to whole steps makes many factors fit equally well. Their median is most robust.
    residuals = np.abs(model_ratios - mean)
    best_factors = _CANDIDATE_FACTORS[residuals == residuals.min()]
    factor = 1.0 if mean <= 1 else round(float(np.median(best_factors)), 2)
    consistent = [factor, *_CANDIDATE_FACTORS[(low <= model_ratios) & (model_ratios <= high)]]
    return ParameterEstimate(Estimate(factor, min(consistent), max(consistent)), len(moves), "move")


def estimate_mean_move_seconds(
    moves: list[TimedMove], travel_factor: float, alpha: float
) -> tuple[float, Estimate]:
    """Return the mean duration of ``moves`` in seconds: as modelled, and as measured.

    The model uses ``travel_factor``. The measured interval holds with probability ``1 - alpha``.
    """
    nominal_steps, step_seconds, measured_steps = np.array(
        [(move.nominal_steps, move.step_seconds, move.measured_steps) for move in moves]
    ).T
    max_seconds = _MAX_TRAVEL_FACTOR * np.ceil(nominal_steps) * step_seconds
    measured_seconds = np.minimum(measured_steps * step_seconds, max_seconds)
    model_seconds = float(np.mean(np.ceil(travel_factor * nominal_steps) * step_seconds))
    return model_seconds, _estimate_mean(measured_seconds, max_seconds.max(), alpha)


def _estimate_mean(values: FloatArray, upper_bound: float, alpha: float) -> Estimate:
    mean = BoundedMean(0, upper_bound)
    for value in values:
        mean.add_value(value)
    return mean.compute_estimate(alpha)
