"""The transition model and predicates of the field domain, in metres, radians and seconds."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from adaptive_robot.compilation import compilable
from adaptive_robot.core.action_space import Controls
from adaptive_robot.core.rng import derive_fast, to_unit_interval
from adaptive_robot.core.rules import NO_ACTION
from adaptive_robot.core.state import IntArray
from adaptive_robot.fileio.serialization import json_keys

# The indices of the controls, of the predicates, and of a victim's statuses.
SPEED, TURN_RATE = range(2)
AT_AMBULANCE, CARRIED, CARRYING, TOUCHING_FIRE, NEAR_FIRE, OUTSIDE = range(6)
WAITING, ON_BOARD, RESCUED = range(3)

MAX_FIRES = 48
TRANSFER_RADIUS = 0.2
"""The robot loads a victim within this distance, and unloads within it of the ambulance."""
NEAR_FIRE_MARGIN = 0.08
"""A robot with less clearance than this from a fire satisfies ``near_fire``."""

# A fire spreads to a smaller one, unless that one's maximum radius would be below the minimum.
_SPREAD_RADIUS_RATIO = 0.8
_MIN_SPREAD_RADIUS = 0.25
# The RNG labels of the robot's draws under a step's key. A fire's label is its id.
_FAILURE_LABEL, _SPEED_DRIFT_LABEL, _TURN_DRIFT_LABEL = -2, -3, -4

ROBOT_DTYPE = np.dtype([(name, np.float64) for name in ("x", "y", "yaw", "speed", "turn_rate")])
VICTIM_DTYPE = np.dtype([("x", np.float64), ("y", np.float64), ("status", np.int64)])
FIRE_DTYPE = np.dtype(
    [
        ("x", np.float64),
        ("y", np.float64),
        ("radius", np.float64),
        ("max_radius", np.float64),  # Set to 0 when the fire starts to shrink.
        ("id", np.int64),
    ]
)


@json_keys(spread="spread", failure="failure", drift="drift")
class FieldRates(NamedTuple):
    """The stochastic parameters of the field domain.

    Attributes:
        spread: The probability that a growing fire starts another one in a step.
        failure: The probability that the robot slips in a step.
        drift: The maximum relative error of each control.
    """

    spread: float
    failure: float
    drift: float


class FieldState(NamedTuple):
    """The state of the field domain.

    Attributes:
        robots: ``ROBOT_DTYPE`` records, with shape ``[1]``.
        victims: ``VICTIM_DTYPE`` records, one for each victim.
        fires: ``FIRE_DTYPE`` records, with shape ``[MAX_FIRES]``. Unused records are zero.
        fire_count: The number of leading ``fires`` that are in use, with shape ``[1]``.
    """

    robots: NDArray[np.void]
    victims: NDArray[np.void]
    fires: NDArray[np.void]
    fire_count: IntArray


@compilable
class FieldRules(NamedTuple):
    """The rules for a rectangular field from the origin to ``(width, height)``."""

    controls: Controls
    width: float
    height: float
    ambulance_x: float
    ambulance_y: float
    capacity: int
    robot_radius: float
    step_seconds: float
    command_delay: float  # The time until a new command takes effect.
    acceleration: float
    turn_acceleration: float
    growth_per_step: float  # The change in a fire's radius.

    def legal_actions(self, state: FieldState, agent: int, actions: IntArray) -> int:
        """Write six representative actions for discrete planners, and return their count.

        They combine zero and full speed with no turn and a full turn in each direction.
        """
        low, high = self.controls.low, self.controls.high
        action_count = 0
        for speed in (low[SPEED], high[SPEED]):
            for turn_rate in (0.0, low[TURN_RATE], high[TURN_RATE]):
                actions[action_count] = self.encode_action(speed, turn_rate)
                action_count += 1
        return action_count

    def encode_action(self, speed: float, turn_rate: float) -> int:
        """Return the action that is nearest to ``speed`` and ``turn_rate``."""
        return self.controls.encode_value(SPEED, speed) + self.controls.encode_value(
            TURN_RATE, turn_rate
        )

    def ongoing_action(self, state: FieldState, agent: int) -> int:
        """Return ``NO_ACTION``, because every action lasts one step."""
        return NO_ACTION

    def step(self, state: FieldState, actions: IntArray, rates: FieldRates, key: int) -> int:
        """Move the robot, transfer victims and update the fires. Return 1 if the robot slipped."""
        robot, action = state.robots[0], actions[0]
        has_slipped = (
            action != NO_ACTION
            and to_unit_interval(derive_fast(key, _FAILURE_LABEL)) < rates.failure
        )
        if action == NO_ACTION or has_slipped:
            robot["speed"] = robot["turn_rate"] = 0.0
        else:
            self.move_robot(robot, action, rates.drift, key)
            self.transfer_victims(state)
        self.update_fires(state, rates.spread, key)
        return int(has_slipped)

    def move_robot(self, robot: Any, action: int, drift: float, key: int) -> None:
        """Move ``robot`` along an arc, at its mean velocity while it accelerates to ``action``."""
        target_speed = self.controls.value(action, SPEED)
        target_turn_rate = self.controls.value(action, TURN_RATE)
        speed = self.compute_mean_velocity(robot["speed"], target_speed, self.acceleration)
        turn_rate = self.compute_mean_velocity(
            robot["turn_rate"], target_turn_rate, self.turn_acceleration
        )
        speed_factor = 1 + drift * (2 * to_unit_interval(derive_fast(key, _SPEED_DRIFT_LABEL)) - 1)
        turn_factor = 1 + drift * (2 * to_unit_interval(derive_fast(key, _TURN_DRIFT_LABEL)) - 1)
        arc_length = speed * self.step_seconds * speed_factor
        rotation = turn_rate * self.step_seconds * turn_factor
        chord = arc_length * (1 - rotation**2 / 24)  # A second-order approximation.
        bearing = robot["yaw"] + rotation / 2
        robot["x"] += chord * math.cos(bearing)
        robot["y"] += chord * math.sin(bearing)
        robot["yaw"] = normalize_angle(robot["yaw"] + rotation)
        robot["speed"], robot["turn_rate"] = target_speed, target_turn_rate

    def compute_mean_velocity(self, initial: float, target: float, acceleration: float) -> float:
        """Return the mean over a step of a velocity that ramps from ``initial`` to ``target``."""
        lag_seconds = self.command_delay + abs(target - initial) / acceleration / 2
        initial_weight = min(lag_seconds / self.step_seconds, 1.0)
        return initial * initial_weight + target * (1 - initial_weight)

    def transfer_victims(self, state: FieldState) -> None:
        """Load the victims within range, and unload at the ambulance. Neither takes any time."""
        robot, passenger_count = state.robots[0], self.count_passengers(state)
        is_at_ambulance = (
            compute_squared_distance(robot, self.ambulance_x, self.ambulance_y)
            <= TRANSFER_RADIUS**2
        )
        for index in range(len(state.victims)):
            victim = state.victims[index]
            is_in_range = (
                compute_squared_distance(robot, victim["x"], victim["y"]) <= TRANSFER_RADIUS**2
            )
            if victim["status"] == WAITING and is_in_range and passenger_count < self.capacity:
                victim["status"] = ON_BOARD
                passenger_count += 1
            if victim["status"] == ON_BOARD and is_at_ambulance:
                victim["status"] = RESCUED

    def count_passengers(self, state: FieldState) -> int:
        """Return the number of victims that the robot carries."""
        passenger_count = 0
        for index in range(len(state.victims)):
            passenger_count += int(state.victims[index]["status"] == ON_BOARD)
        return passenger_count

    def update_fires(self, state: FieldState, spread: float, key: int) -> None:
        """Grow each fire to its maximum radius, and then shrink it until it is removed.

        A growing fire starts a smaller one on its boundary with probability ``spread``.
        """
        fires = state.fires
        for index in range(state.fire_count[0] - 1, -1, -1):
            fire = fires[index]
            if fire["radius"] < fire["max_radius"]:
                fire["radius"] += self.growth_per_step
                fire_key = derive_fast(key, fire["id"])
                new_max_radius = _SPREAD_RADIUS_RATIO * fire["max_radius"]
                if to_unit_interval(fire_key) < spread and new_max_radius >= _MIN_SPREAD_RADIUS:
                    bearing = math.tau * to_unit_interval(derive_fast(fire_key, 0))
                    x = fire["x"] + fire["radius"] * math.cos(bearing)
                    y = fire["y"] + fire["radius"] * math.sin(bearing)
                    add_fire(state, x, y, 0.0, new_max_radius, derive_fast(fire_key, 1) >> 32)
                continue
            fire["radius"] -= self.growth_per_step
            fire["max_radius"] = 0.0
            if fire["radius"] <= 0:
                state.fire_count[0] -= 1
                fires[index] = fires[state.fire_count[0]]
                _write_fire(fires[state.fire_count[0]], 0.0, 0.0, 0.0, 0.0, 0)

    def holds(
        self, state: FieldState, agent: int, action: int, predicate: int, argument: int
    ) -> bool:
        """Return whether ``predicate`` is true in ``state``. ``argument`` is a victim's index."""
        if predicate <= CARRIED:
            status = RESCUED if predicate == AT_AMBULANCE else ON_BOARD
            return bool(state.victims[argument]["status"] == status)
        if predicate == CARRYING:
            return self.count_passengers(state) > 0
        robot = state.robots[0]
        if predicate == OUTSIDE:
            return not (0 <= robot["x"] <= self.width and 0 <= robot["y"] <= self.height)
        distance = self.robot_radius + (NEAR_FIRE_MARGIN if predicate == NEAR_FIRE else 0.0)
        return is_fire_within(state, robot["x"], robot["y"], distance)


@compilable
def is_fire_within(state: FieldState, x: float, y: float, distance: float) -> bool:
    """Return whether any part of a fire is within ``distance`` of the point ``(x, y)``."""
    is_within = False
    for index in range(state.fire_count[0]):
        fire = state.fires[index]
        is_within |= compute_squared_distance(fire, x, y) < (fire["radius"] + distance) ** 2
    return is_within


@compilable
def add_fire(
    state: FieldState, x: float, y: float, radius: float, max_radius: float, fire_id: int
) -> None:
    """Add a fire centred on ``(x, y)`` to ``state``, unless it already has ``MAX_FIRES``."""
    if state.fire_count[0] < len(state.fires):
        _write_fire(state.fires[state.fire_count[0]], x, y, radius, max_radius, fire_id)
        state.fire_count[0] += 1


@compilable
def compute_squared_distance(record: Any, x: float, y: float) -> float:
    """Return the squared distance from the centre of a robot, victim or fire to ``(x, y)``."""
    return float((record["x"] - x) ** 2 + (record["y"] - y) ** 2)


@compilable
def normalize_angle(angle: float) -> float:
    """Return ``angle`` wrapped to the range from -pi to pi."""
    return angle - math.tau * math.floor(angle / math.tau + 0.5)


@compilable
def _write_fire(
    fire: Any, x: float, y: float, radius: float, max_radius: float, fire_id: int
) -> None:
    fire["x"], fire["y"] = x, y
    fire["radius"], fire["max_radius"] = radius, max_radius
    fire["id"] = fire_id
