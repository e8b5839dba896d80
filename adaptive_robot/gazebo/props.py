"""Keeps the models of a domain's props in Gazebo synchronized with the world state."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from adaptive_robot.core.geometry import Pose
from adaptive_robot.core.visualization import PASSENGER, Prop
from adaptive_robot.gazebo.bridge import GazeboBridge
from adaptive_robot.gazebo.installation import GazeboInstallation
from adaptive_robot.gazebo.sdf import render_prop_model
from adaptive_robot.reports.shapes import create_prop_shapes
from adaptive_robot.robot.messages import write_pose
from adaptive_robot.scenario.mission import AgentConfig


class PropSynchronizer:
    """Sends Gazebo only the differences between its models and ``target_props``.

    Attributes:
        target_props: The props to show, by model name.
        initial_props: The props in the world file, which a reset of Gazebo restores.
    """

    def __init__(
        self,
        gazebo: GazeboInstallation,
        bridge: GazeboBridge,
        agent_config: AgentConfig,
        props: Mapping[str, Prop],
    ) -> None:
        self.target_props = props
        self.initial_props = {name: prop for name, prop in props.items() if prop.kind != PASSENGER}
        self._gazebo, self._bridge = gazebo, bridge
        self._styles, self._profile = agent_config.domain.prop_styles, agent_config.profile
        self.reset()

    def reset(self) -> None:
        """Record that Gazebo's models are those of the world file."""
        self._model_poses = {name: prop.pose for name, prop in self.initial_props.items()}

    def update_models(self, robot_poses: Sequence[Pose]) -> None:
        """Create, move and remove models. A passenger follows its entry in ``robot_poses``."""
        poses = {
            name: robot_poses[prop.agent].compose_with(prop.pose)
            if prop.kind == PASSENGER
            else prop.pose
            for name, prop in self.target_props.items()
        }
        for name in self._model_poses.keys() - poses.keys():
            entity_type = self._gazebo.get_message_type("entity", "Entity")
            self._bridge.call_service("remove", entity_type(name=name, type=entity_type.MODEL))
        pose_updates = self._gazebo.get_message_type("pose_v", "Pose_V")()
        for name, pose in poses.items():
            if name not in self._model_poses:
                self._create_model(name, pose)
            elif pose != self._model_poses[name]:
                write_pose(pose, pose_updates.pose.add(name=name))
        if pose_updates.pose:
            self._bridge.call_service("set_pose_vector", pose_updates)
        self._model_poses = poses

    def _create_model(self, name: str, pose: Pose) -> None:
        shapes = create_prop_shapes(self.target_props[name], self._styles, self._profile)
        factory_type = self._gazebo.get_message_type("entity_factory", "EntityFactory")
        self._bridge.call_service("create", factory_type(sdf=render_prop_model(name, pose, shapes)))
