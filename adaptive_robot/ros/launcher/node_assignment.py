"""Decides which of a mission's nodes run on this machine, and which robot each one serves."""

from __future__ import annotations

import hashlib
import json
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from adaptive_robot.core.state import Document
from adaptive_robot.domains.registry import OCCUPANCY_KEYS
from adaptive_robot.errors import InputError, format_unknown_name
from adaptive_robot.loop.mission_sequence import MissionSequence
from adaptive_robot.ros.launcher.node_group import SAFETY_NODES, format_label
from adaptive_robot.ros.launcher.options import RunOptions
from adaptive_robot.scenario.mission import AgentConfig
from adaptive_robot.scenario.robots import WORLD_NAME

# The planner takes longest to become ready, so it starts first.
_LOOP_NODES = ("planner", "monitor", "analyzer", "executor", "knowledge")


@dataclass(frozen=True)
class NodeAssignment:
    """The members of a mission that run on this machine.

    A single robot has an empty name, and shares the world's namespace and directory.

    Attributes:
        options: The options of the run.
        agent_configs: The configuration of each local robot.
        has_world: Whether the world node is local.
    """

    options: RunOptions
    agent_configs: Sequence[AgentConfig]
    has_world: bool

    @property
    def member_names(self) -> list[str]:
        """The local members, each with a journal. The world's name is empty, and comes first."""
        world_names = [""] if self.has_world else []
        return list(dict.fromkeys(world_names + [config.name for config in self.agent_configs]))

    @property
    def primary_agent(self) -> int:
        """The index of the agent whose configuration the first member uses."""
        return 0 if self.has_world else self.agent_configs[0].agent

    @property
    def primary_label(self) -> str:
        """The label of the knowledge node that exits when the mission ends."""
        return format_label(self.member_names[0], "knowledge")

    def iterate_nodes(self) -> Iterator[tuple[str, str, Document]]:
        """Yield the robot name, node name and parameters of each local node, in start order."""
        options = self.options
        robot_nodes = list(_LOOP_NODES)
        if not options.remote_guard:
            robot_nodes += SAFETY_NODES
        if not options.is_simulated:
            robot_nodes.append(options.backend)
        for config in self.agent_configs:
            for node_name in robot_nodes:
                parameters = {"agent": config.agent} if config.name else {}
                if node_name == "knowledge":
                    parameters["in_charge"] = config.name == self.member_names[0]
                yield config.name, node_name, parameters
        if self.has_world:
            yield "", "world", {"lockstep": options.is_simulated}
            if all(config.name for config in self.agent_configs):
                yield "", "knowledge", {}
            if options.is_simulated:
                yield "", options.backend, {}

    def stores_inputs(self, robot: str, node_name: str) -> bool:
        """Return whether a node stores the world's inputs, in case the world node is down."""
        if not self.has_world or node_name in ("world", *SAFETY_NODES):
            return False
        # One node of each robot suffices. A relative remapping would not apply in its namespace.
        return not robot or (node_name == "analyzer" and not self.options.remappings)

    def create_run_id(self, instance: Document) -> str:
        """Return the ID that marks the records of the scenario instance ``instance``.

        It is random, except for a team that is split across machines. There it is a hash of the
        instance without its map files, so machines that run the same mission agree on it.
        """
        if not self.options.local_members:
            return uuid.uuid4().hex[:8]
        world = instance["world"]
        portable_map = {
            key: value for key, value in world["map"].items() if key not in OCCUPANCY_KEYS
        }
        text = json.dumps(instance | {"world": world | {"map": portable_map}}, sort_keys=True)
        return f"team {hashlib.sha256(text.encode()).hexdigest()[:8]}"


def assign_nodes(options: RunOptions, sequence: MissionSequence) -> NodeAssignment:
    """Return the members of the current mission of ``sequence`` that run on this machine.

    Raises:
        InputError: ``--only`` names an unknown robot, or the run is not one mission of a team.
    """
    configs, selected = sequence.mission.agent_configs, options.local_members
    if selected and (len(configs) == 1 or sequence.mission_count > 1):
        raise InputError(
            "requires a single mission of a team, "
            f"not {sequence.mission_count} mission(s) of {len(configs)} robot(s)",
            key=("only",),
        )
    known_names = [WORLD_NAME, *(config.name for config in configs)]
    for name in selected:
        if name not in known_names:
            raise InputError(format_unknown_name("robot", name, known_names), key=("only",))
    local_configs = [config for config in configs if not selected or config.name in selected]
    return NodeAssignment(options, local_configs, has_world=not selected or WORLD_NAME in selected)
