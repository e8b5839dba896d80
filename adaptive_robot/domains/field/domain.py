"""The field domain's vocabulary, serialization, events, monitoring, visualization and motion."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from adaptive_robot.core.action_space import ControlPanel
from adaptive_robot.core.capabilities import Finding, Trials
from adaptive_robot.core.domain import Domain
from adaptive_robot.core.geometry import Pose, Velocity
from adaptive_robot.core.motion import Motion
from adaptive_robot.core.rng import derive
from adaptive_robot.core.rules import NO_ACTION
from adaptive_robot.core.state import Document
from adaptive_robot.core.visualization import EventControl, Prop
from adaptive_robot.core.vocabulary import Literal, Predicate, Vocabulary
from adaptive_robot.domains.field.heuristic import MAX_SECTORS, FieldHeuristic
from adaptive_robot.domains.field.rules import (
    AT_AMBULANCE,
    CARRIED,
    CARRYING,
    FIRE_DTYPE,
    MAX_FIRES,
    NEAR_FIRE,
    ON_BOARD,
    OUTSIDE,
    RESCUED,
    ROBOT_DTYPE,
    TOUCHING_FIRE,
    VICTIM_DTYPE,
    WAITING,
    FieldRates,
    FieldRules,
    FieldState,
    add_fire,
    compute_squared_distance,
    normalize_angle,
)
from adaptive_robot.domains.prop_styles import PROP_STYLES
from adaptive_robot.domains.rescue.metrics import VictimMetrics
from adaptive_robot.fileio.serialization import get_json_keys
from adaptive_robot.robot.controller import CONTROL_PERIOD
from adaptive_robot.robot.profile import Profile

_PREDICATES = {
    "at_ambulance": Predicate(AT_AMBULANCE, "victim"),
    "carried": Predicate(CARRIED, "victim"),
    "carrying": Predicate(CARRYING),
    "touching_fire": Predicate(TOUCHING_FIRE),
    "near_fire": Predicate(NEAR_FIRE),
    "outside": Predicate(OUTSIDE),
}
_STATUS_NAMES = ("waiting", "carried", "rescued")
_MAX_RADIANS_PER_STEP = 1.2  # An arc is a poor model of the base's path in a larger turn.

# These lengths are in metres.
_INJECTED_FIRE_RADIUS = 0.25
_DRAWN_RADIUS_INCREMENT = 0.05
_PASSENGER_SPACING = 0.09
_MAX_POSITION_ERROR = 0.1


class FieldDomain(VictimMetrics, Domain):
    """One robot that is controlled by speed and turn rate, and carries victims to an ambulance."""

    rules: FieldRules
    action_limit = 6
    prop_styles = PROP_STYLES
    event_keys = ("drop_victims", "fires")

    def __init__(self, world: Document, robot: Document, profile: Profile) -> None:
        """Use a scenario's ``world``, with listed victims and fires, and its ``robot`` entry."""
        step_seconds = float(world["step_seconds"])
        max_turn_rate = min(profile.top_turn_rate, _MAX_RADIANS_PER_STEP / step_seconds)
        self._max_fire_radius = float(world["fire_size"])
        self.panel = ControlPanel(
            speed=(0, profile.top_speed), turn=(-max_turn_rate, max_turn_rate)
        )
        self.rules = FieldRules(
            controls=self.panel.controls,
            width=float(world["size"][0]),
            height=float(world["size"][1]),
            ambulance_x=float(world["ambulance"][0]),
            ambulance_y=float(world["ambulance"][1]),
            capacity=robot["capacity"],
            robot_radius=profile.reach,
            step_seconds=step_seconds,
            command_delay=CONTROL_PERIOD / 2 + profile.lag,
            acceleration=profile.acceleration,
            turn_acceleration=profile.turn_acceleration,
            growth_per_step=world["growth"] * step_seconds,
        )
        self.rates = FieldRates(
            **{field: float(world[key]) for field, key in get_json_keys(FieldRates).items()}
        )
        self.start = self.restore(
            {
                "robot": [*world["ambulance"], robot["heading"], 0, 0],
                "victims": [[*position, _STATUS_NAMES[WAITING]] for position in world["victims"]],
                "fires": [
                    [*fire, self._max_fire_radius, fire_id]
                    for fire_id, fire in enumerate(world["fires"])
                ],
            }
        )
        self.motion = _FieldMotion(self.rules, self.panel)
        victim_indices = range(len(world["victims"]))
        self.vocabulary = Vocabulary(_PREDICATES, {"victims": ("victim", victim_indices)})

    def describe(self, state: FieldState) -> Document:
        """Serialize ``state``, with each robot, victim and fire as a list in its dtype's order."""
        return {
            "robot": list(state.robots[0].tolist()),
            "victims": [[x, y, _STATUS_NAMES[status]] for x, y, status in state.victims.tolist()],
            "fires": [list(fire) for fire in state.fires[: state.fire_count[0]].tolist()],
        }

    def restore(self, description: Document) -> FieldState:
        """Return the state that ``describe`` serialized as ``description``."""
        robots = np.array([tuple(description["robot"])], ROBOT_DTYPE)
        victims = [(x, y, _STATUS_NAMES.index(status)) for x, y, status in description["victims"]]
        fire_count = len(description["fires"])
        fires = np.zeros(MAX_FIRES, FIRE_DTYPE)
        fires[:fire_count] = [tuple(fire) for fire in description["fires"]]
        return FieldState(robots, np.array(victims, VICTIM_DTYPE), fires, np.array([fire_count]))

    def guide(self, state: FieldState, subgoals: frozenset[Literal]) -> FieldHeuristic:
        """Return a heuristic that always avoids fires, and delivers victims if a subgoal asks."""
        delivers_victims = any(
            subgoal.value and subgoal.predicate <= CARRYING for subgoal in subgoals
        )
        return FieldHeuristic(delivers_victims, np.zeros((MAX_SECTORS, 2)))

    def disturb(self, state: FieldState, event: Document, key: int) -> None:
        """Apply ``event`` to ``state``: start fires, or drop the passengers at the robot."""
        for index, (x, y, radius) in enumerate(event.get("fires", [])):
            add_fire(state, x, y, radius, self._max_fire_radius, derive(key, index) >> 32)
        if event.get("drop_victims"):
            x, y, *_ = state.robots[0].tolist()
            state.victims[state.victims["status"] == ON_BOARD] = x, y, WAITING

    def words_for(self, event: Document) -> list[str]:
        """Return a log line for each effect of ``event``."""
        lines = ["the robot drops what it carries"] if event.get("drop_victims") else []
        return lines + [f"fire is set at [{x:g}, {y:g}]" for x, y, _ in event.get("fires", [])]

    def props(self, state: FieldState) -> dict[str, Prop]:
        """Return the objects to draw. A fire's name includes its size, so growth redraws it."""
        ambulance_pose = Pose(self.rules.ambulance_x, self.rules.ambulance_y, 0.0)
        props = {"ambulance": Prop("ambulance", ambulance_pose)}
        for x, y, radius, _, fire_id in state.fires[: state.fire_count[0]].tolist():
            increment_count = math.ceil(radius / _DRAWN_RADIUS_INCREMENT)
            drawn_radius = increment_count * _DRAWN_RADIUS_INCREMENT
            props[f"fire_{fire_id}_{increment_count}"] = Prop("fire", Pose(x, y, 0.0), drawn_radius)
        passenger_count = 0
        for index, (x, y, status) in enumerate(state.victims.tolist()):
            if status == WAITING:
                props[f"victim_{index}"] = Prop("victim", Pose(x, y, 0.0))
            elif status == ON_BOARD:
                offset = Pose(-_PASSENGER_SPACING * passenger_count, 0.0, 0.0)
                props[f"passenger_{index}"] = Prop("passenger", offset)
                passenger_count += 1
        return props

    def get_event_controls(self) -> list[EventControl]:
        """Return controls that start a fire at a point, and drop the victims."""
        fire_event = {"fires": [["$x", "$y", _INJECTED_FIRE_RADIUS]]}
        return [
            EventControl("ignite-ground", "Ignite", fire_event, takes_point=True),
            EventControl("drop", "Drop the victims", {"drop_victims": True}),
        ]

    def compare(
        self, expected: FieldState, observed: FieldState, rates: FieldRates
    ) -> list[Finding]:
        """Return a finding for each new fire in ``observed``, and one for a large position error.

        A new fire is unexpected unless its radius is 0, as it is when a fire has just spread.
        """
        findings = []
        expected_ids = set(expected.fires["id"][: expected.fire_count[0]].tolist())
        for x, y, radius, _, fire_id in observed.fires[: observed.fire_count[0]].tolist():
            if fire_id not in expected_ids:
                text = f"fire breaks out at [{x:.1f}, {y:.1f}]"
                findings.append(Finding("fire", text, surprise=radius > 0))
        x, y, *_ = observed.robots[0].tolist()
        if compute_squared_distance(expected.robots[0], x, y) > _MAX_POSITION_ERROR**2:
            text = f"the robot ends up at [{x:.1f}, {y:.1f}]"
            findings.append(Finding("moved", text, surprise=True))
        return findings

    def trials(
        self, before: FieldState, agent: int, action: int, failed: bool, after: FieldState
    ) -> dict[str, Trials]:
        """Return one trial of the ``failure`` rate for a step with an action."""
        return {"failure": Trials(int(failed), {"failure": int(action != NO_ACTION)})}

    def tally(self, state: FieldState) -> dict[str, int]:
        """Return the numbers of victims, of rescued victims and of fires in ``state``."""
        return {
            "victims": len(state.victims),
            "rescued": int(np.count_nonzero(state.victims["status"] == RESCUED)),
            "fires": int(state.fire_count[0]),
        }

    def shares(self, metrics: Mapping[str, int]) -> dict[str, float]:
        """Return the fraction of the victims in ``metrics`` that are at the ambulance."""
        return {"victims_at_ambulance": metrics["rescued"] / max(metrics["victims"], 1)}


class _FieldMotion(Motion):
    """Executes each action as a velocity, and copies the measured pose into the state."""

    def __init__(self, rules: FieldRules, panel: ControlPanel) -> None:
        self._panel = panel
        self.places = {"ambulance": (rules.ambulance_x, rules.ambulance_y)}
        width, height = rules.width, rules.height
        self.outline = (0.0, 0.0), (width, 0.0), (width, height), (0.0, height)

    def start_pose(self, state: FieldState, agent: int) -> Pose:
        return Pose(*state.robots[agent].tolist()[:3])

    def velocity(self, action: int) -> Velocity | None:
        return (
            None if action == NO_ACTION else Velocity(*self._panel.decode_action(action).values())
        )

    def locate(self, state: FieldState, agent: int, pose: Pose, action: int = NO_ACTION) -> bool:
        model_pose = self.start_pose(state, agent)
        position_error = math.dist(pose.point, model_pose.point)
        yaw_error = abs(normalize_angle(pose.yaw - model_pose.yaw))
        # A round trip through a quaternion changes the last digits of a pose.
        if position_error + yaw_error < 1e-6:
            return False
        robot = state.robots[agent]
        robot["x"], robot["y"], robot["yaw"] = pose
        return True
