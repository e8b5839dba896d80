"""The heuristic policy of the field domain: drive to the nearest target, and avoid fires."""

from __future__ import annotations

import math
from typing import NamedTuple

from adaptive_robot.compilation import compilable, out_of_line
from adaptive_robot.core.state import FloatArray
from adaptive_robot.domains.field.rules import (
    MAX_FIRES,
    NEAR_FIRE_MARGIN,
    SPEED,
    TRANSFER_RADIUS,
    WAITING,
    FieldRules,
    FieldState,
    compute_squared_distance,
    is_fire_within,
    normalize_angle,
)

MAX_SECTORS = MAX_FIRES + 4
"""Each fire and each of the field's four borders blocks at most one sector."""

# These distances are in metres.
_FIRE_CLEARANCE = 1.5 * NEAR_FIRE_MARGIN
_FIRE_LOOKAHEAD = 0.9
_BORDER_LOOKAHEAD = 0.4

_TURN_COST_WEIGHT = 0.5  # The cost of a turn, relative to a deviation from the target's bearing.
_MAX_HALF_WIDTH_RADIANS = 2.4
_EPSILON = 0.01
_BEARING, _HALF_WIDTH = range(2)


@compilable
class FieldHeuristic(NamedTuple):
    """Steers to the best bearing outside the sectors that nearby fires and borders block.

    Attributes:
        delivers_victims: Whether the subgoals call for transporting victims. If they do not, the
            robot only avoids fires.
        sectors: Scratch space for the bearing and half-width of each blocked sector, in radians,
            with shape ``[MAX_SECTORS, 2]``.
    """

    delivers_victims: bool
    sectors: FloatArray

    @out_of_line
    def suggest(self, rules: FieldRules, state: FieldState, agent: int) -> int:
        """Return the action that steers toward the target, around any blocked sectors."""
        robot = state.robots[0]
        x, y = self.select_target(rules, state)
        distance = math.sqrt(compute_squared_distance(robot, x, y))
        lookahead = min(distance - TRANSFER_RADIUS / 2, _FIRE_LOOKAHEAD)
        sector_count = self.write_blocked_sectors(rules, state, lookahead)
        if distance == 0 and not sector_count:
            return rules.encode_action(0.0, 0.0)

        bearing = math.atan2(y - robot["y"], x - robot["x"]) if distance else robot["yaw"]
        left_deviation = self.find_free_deviation(sector_count, bearing, 1.0)
        right_deviation = self.find_free_deviation(sector_count, bearing, -1.0)
        if min(left_deviation, right_deviation) > math.pi:  # Every bearing is blocked.
            return rules.encode_action(0.0, 0.0)

        left_error = normalize_angle(bearing + left_deviation - robot["yaw"])
        right_error = normalize_angle(bearing - right_deviation - robot["yaw"])
        left_cost = left_deviation + _TURN_COST_WEIGHT * abs(left_error)
        right_cost = right_deviation + _TURN_COST_WEIGHT * abs(right_error)
        heading_error = left_error if left_cost < right_cost else right_error
        speed = rules.controls.high[SPEED] * max(1 - heading_error**2, 0.0)
        turn_rate = (heading_error - robot["turn_rate"] * rules.command_delay) / rules.step_seconds
        return rules.encode_action(speed, turn_rate)

    def select_target(self, rules: FieldRules, state: FieldState) -> tuple[float, float]:
        """Return the position of the nearest victim to load, or of the ambulance to unload at.

        Targets near a fire are skipped. Without a target, the result is the robot's position.
        """
        robot, passenger_count = state.robots[0], rules.count_passengers(state)
        clearance = rules.robot_radius + _FIRE_CLEARANCE - TRANSFER_RADIUS / 2
        x, y = robot["x"], robot["y"]
        min_squared_distance = math.inf
        can_load = self.delivers_victims and passenger_count < rules.capacity
        for index in range(len(state.victims) if can_load else 0):
            victim = state.victims[index]
            squared_distance = compute_squared_distance(robot, victim["x"], victim["y"])
            is_nearer = victim["status"] == WAITING and squared_distance < min_squared_distance
            if is_nearer and not is_fire_within(state, victim["x"], victim["y"], clearance):
                x, y = victim["x"], victim["y"]
                min_squared_distance = squared_distance
        ambulance_x, ambulance_y = rules.ambulance_x, rules.ambulance_y
        should_unload = (
            self.delivers_victims
            and passenger_count > 0
            and compute_squared_distance(robot, ambulance_x, ambulance_y) < min_squared_distance
        )
        if should_unload and not is_fire_within(state, ambulance_x, ambulance_y, clearance):
            return ambulance_x, ambulance_y
        return x, y

    def write_blocked_sectors(self, rules: FieldRules, state: FieldState, lookahead: float) -> int:
        """Fill ``sectors`` for the fires within ``lookahead`` metres, and return their count.

        If any fire blocks a sector, so do the nearby borders.
        """
        robot, sector_count = state.robots[0], 0
        for index in range(state.fire_count[0]):
            fire = state.fires[index]
            inflated_radius = fire["radius"] + rules.robot_radius + _FIRE_CLEARANCE
            squared_distance = compute_squared_distance(robot, fire["x"], fire["y"])
            if squared_distance < (inflated_radius + max(lookahead, 0.0)) ** 2:
                radius_ratio = inflated_radius / max(math.sqrt(squared_distance), _EPSILON)
                if radius_ratio < 1:
                    half_width = math.asin(radius_ratio)
                else:  # Inside the inflated radius, only bearings away from the fire are free.
                    half_width = min(math.pi / 2 + 4 * (radius_ratio - 1), _MAX_HALF_WIDTH_RADIANS)
                self.sectors[sector_count, _HALF_WIDTH] = half_width
                self.sectors[sector_count, _BEARING] = math.atan2(
                    fire["y"] - robot["y"], fire["x"] - robot["x"]
                )
                sector_count += 1

        # The borders are in anticlockwise order, starting at bearing 0.
        distances = rules.width - robot["x"], rules.height - robot["y"], robot["x"], robot["y"]
        for border in range(len(distances) if sector_count else 0):
            if distances[border] < _BORDER_LOOKAHEAD:
                clearance = max(distances[border] - NEAR_FIRE_MARGIN, -NEAR_FIRE_MARGIN)
                self.sectors[sector_count, _HALF_WIDTH] = math.acos(clearance / _BORDER_LOOKAHEAD)
                self.sectors[sector_count, _BEARING] = border * math.pi / 2
                sector_count += 1
        return sector_count

    def find_free_deviation(self, sector_count: int, bearing: float, direction: float) -> float:
        """Return the angle from ``bearing`` to the first free bearing, or above pi if none is free.

        ``direction`` is 1 to search to the left, and -1 to search to the right.
        """
        deviation, has_changed = 0.0, True
        while has_changed and deviation <= math.pi:
            has_changed = False
            for index in range(sector_count):
                offset = normalize_angle(
                    direction * (self.sectors[index, _BEARING] - bearing) - deviation
                )
                if abs(offset) < self.sectors[index, _HALF_WIDTH]:
                    deviation = deviation + offset + self.sectors[index, _HALF_WIDTH] + _EPSILON
                    has_changed = True
        return deviation
