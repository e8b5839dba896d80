"""Converts a recording to the JSON documents that the scripts in ``static/`` display."""

from __future__ import annotations

import base64
import io
from collections.abc import Iterable, Mapping

from adaptive_robot.core.finite_domain import FiniteDomain
from adaptive_robot.core.geometry import Pose
from adaptive_robot.core.state import Document
from adaptive_robot.dashboard import styles
from adaptive_robot.dashboard.history import History, TimelineEntry
from adaptive_robot.dashboard.recording import Recording, RobotSnapshot
from adaptive_robot.dashboard.scene_graph import Marker, Polylines, Primitive, SceneGraph
from adaptive_robot.domains.custom.motion import StationaryMotion
from adaptive_robot.goals.goal import GoalSpec
from adaptive_robot.goals.tracker import VIOLATED, GoalStatus
from adaptive_robot.maps.occupancy import OccupancyMap
from adaptive_robot.records.goal_state import classify_goal
from adaptive_robot.records.run_directory import RunFolder
from adaptive_robot.records.types import NOMINAL, Decision, Truth
from adaptive_robot.scenario.mission import Mission

# The browser smooths a map with this many cells per side or more, or thin walls would vanish.
_MIN_SMOOTHED_CELLS = 500


class Viewer:
    """The view of one mission, whose journals are in ``run_directory``.

    Attributes:
        title: The name of the scenario or of the run directory.
        recording: The scenes of the mission.
        scene_graph: The layers of its map, or ``None`` if the domain has no ``motion``.
    """

    def __init__(
        self,
        title: str,
        run_directory: RunFolder,
        mission: Mission,
        occupancy_map: OccupancyMap | None,
    ) -> None:
        self.title = title
        self.recording = Recording(run_directory, mission)
        self._history = History(self.recording)
        self.scene_graph = None
        domain = mission.agent_config.domain
        if domain.motion and not isinstance(domain.motion, StationaryMotion):
            is_grid = isinstance(domain, FiniteDomain)
            self.scene_graph = SceneGraph(
                domain.motion, domain.prop_styles, occupancy_map, is_grid=is_grid
            )

    def create_setup(self) -> Document:
        """Return the data that is constant during the mission, which a client receives first."""
        return {
            "title": self.title,
            "maxSteps": self.recording.mission.agent_config.steps,
            "curveStyles": [
                {"colour": colour, "dashes": dashes} for colour, dashes in styles.CURVE_STYLES
            ],
            "map": _serialize_map(self.scene_graph) if self.scene_graph else None,
        }

    def create_frame(self, scene_index: int) -> Document:
        """Return the scene at ``scene_index``, with the timeline up to it and all curves."""
        scene, scene_graph = self.recording.get_scene(scene_index), self.scene_graph
        truth = scene.truth
        prop_layer, robot_layer, legend = [], [], {}
        if scene_graph:
            poses = self.recording.interpolate_poses(scene_index)
            prop_layer = list(scene_graph.create_prop_layer(scene))
            robot_layer = list(scene_graph.create_robot_layer(scene, poses))
            legend = scene_graph.create_legend(prop_layer + robot_layer)
        steps, fractions = self._history.sample_curves()
        return {
            "sceneIndex": scene_index,
            "step": truth.moment.step,
            "status": truth.status,
            "rates": truth.rates,
            "goals": [
                _serialize_goal(goal.spec) | {"status": _format_goal_status(goal, truth)}
                for goal in truth.goals
            ],
            "knownGoals": list(map(_serialize_goal, truth.known_goals)),
            "robots": list(map(_serialize_robot, scene.robots, styles.ROBOT_COLOURS)),
            "propLayer": list(map(_serialize_primitive, prop_layer)),
            "robotLayer": list(map(_serialize_primitive, robot_layer)),
            "legend": legend,
            "timeline": list(map(_serialize_entry, self._history.get_timeline(scene_index))),
            "ticks": self._history.get_ticks(),
            "curves": {"steps": steps, "fractions": fractions},
        }

    def create_robot_layer(
        self, scene_time: float, live_poses: Mapping[int, Pose] | None = None
    ) -> list[Document]:
        """Return the primitives of the robots, which also move between two frames.

        Args:
            scene_time: A scene index. Its fractional part interpolates towards the next scene.
            live_poses: By agent index, current poses that replace the recorded ones.
        """
        if not self.scene_graph:
            return []
        scene = self.recording.get_scene(int(scene_time))
        poses = self.recording.interpolate_poses(scene_time)
        if live_poses:
            poses = [live_poses.get(agent, pose) for agent, pose in enumerate(poses)]
        return list(map(_serialize_primitive, self.scene_graph.create_robot_layer(scene, poses)))


def _format_goal_status(status: GoalStatus, truth: Truth) -> str:
    state = classify_goal(status, truth)
    if state.has_risk_occurred is not None:
        return "risk came true" if state.has_risk_occurred else "no harm yet"
    if status.has_open_obligation:
        return "deadline open"
    return "holds" if state.holds and state.verdict != VIOLATED else state.verdict


def _serialize_goal(spec: GoalSpec) -> Document:
    return {"name": spec.name, "kind": spec.kind, "formula": spec.formula}


def _serialize_entry(entry: TimelineEntry) -> Document:
    return {
        "sceneIndex": entry.scene_index,
        "step": entry.step,
        "robotName": entry.robot_name,
        "label": entry.label,
        "text": entry.text,
    }


def _serialize_robot(robot: RobotSnapshot, colour: str) -> Document:
    decision, report = robot.decision, robot.execution_report
    adaptation, guard = robot.adaptation_status, robot.guard_status
    # At revision 0 the reaction time includes the wait for the mission to start.
    reaction_ms = report.reaction_ms if report and report.moment.revision else None
    remaining_risks = robot.prediction.remaining_risks or (decision.risk_left if decision else {})
    return {
        "name": robot.name,
        "colour": colour,
        "mode": adaptation.mode if adaptation else NOMINAL,
        "modeReason": adaptation.reason if adaptation else "",
        "modelRates": adaptation.rates if adaptation else None,
        "holdReason": guard.reason if guard else "",
        "isReleased": guard is None or (guard.started and not guard.stopped),
        "reactionMs": reaction_ms,
        "remainingRisks": remaining_risks,
        "decision": _serialize_decision(decision) if decision else None,
    }


def _serialize_decision(decision: Decision) -> Document:
    return {
        "step": decision.moment.step,
        "action": decision.action,
        "basis": decision.basis,
        "simulationCount": decision.simulations,
        "durationMs": decision.milliseconds,
        "candidates": [
            {
                "action": candidate.action,
                "simulationCount": candidate.simulations,
                "value": candidate.value,
                "standardError": candidate.error,
            }
            for candidate in decision.candidates
        ],
    }


def _serialize_map(scene_graph: SceneGraph) -> Document:
    return {
        "bounds": scene_graph.bounds,
        "unitLength": scene_graph.unit_length,
        "symbols": {
            name: [
                {"points": polygon.points, "fill": polygon.fill, "outline": polygon.outline}
                for polygon in symbol.polygons
            ]
            for name, symbol in scene_graph.symbols.items()
        },
        "lineStyles": {
            name: {"width": style.width, "dashes": style.dashes, "opacity": style.opacity}
            for name, style in styles.LINE_STYLES.items()
        },
        "walls": _serialize_walls(scene_graph),
        "graphLayer": list(map(_serialize_primitive, scene_graph.create_graph_layer())),
        "labelLayer": list(map(_serialize_primitive, scene_graph.create_label_layer())),
    }


def _serialize_walls(scene_graph: SceneGraph) -> Document | None:
    occupancy_map, image = scene_graph.occupancy_map, scene_graph.create_wall_image()
    if not (occupancy_map and image):
        return None
    buffer = io.BytesIO()
    image.save(buffer, "png", compress_level=3)
    return {
        "png": base64.b64encode(buffer.getvalue()).decode(),
        "isPixelated": max(image.size) < _MIN_SMOOTHED_CELLS,
        "origin": occupancy_map.origin,
        "size": [cell_count * occupancy_map.resolution for cell_count in image.size],
    }


def _serialize_primitive(primitive: Primitive) -> Document:
    if isinstance(primitive, Marker):
        return {
            "type": "marker",
            "symbol": primitive.symbol,
            "pose": _round_coordinates(primitive.pose),
            "size": round(primitive.size, 3),
            "colour": primitive.colour,
            "opacity": round(primitive.opacity, 3),
        }
    if isinstance(primitive, Polylines):
        return {
            "type": "polylines",
            "style": primitive.style,
            "lines": [list(map(_round_coordinates, line)) for line in primitive.lines],
            "colour": primitive.colour,
        }
    return {
        "type": "label",
        "text": primitive.text,
        "point": _round_coordinates(primitive.point),
        "size": round(primitive.size, 3),
        "colour": primitive.colour,
    }


def _round_coordinates(coordinates: Iterable[float]) -> list[float]:
    return [round(float(coordinate), 3) for coordinate in coordinates]
