"""The factory of a robot's stages, and the routing of records between them."""

import subprocess
import sys

from support import create_ring_scenario, load_mission

from adaptive_robot.core.geometry import Pose
from adaptive_robot.loop.wiring import ROUTES, AgentStages
from adaptive_robot.records.types import Assessment, Belief, Decision, ExecutionReport, Stance
from adaptive_robot.world.world import World

GREEDY_RING = create_ring_scenario(planner={"strategy": "greedy"})


def test_every_route_names_an_existing_handler():
    stages = AgentStages(load_mission(GREEDY_RING).agent_config)
    for handlers in ROUTES.values():
        for stage_name, method_name in handlers.items():
            assert callable(getattr(getattr(stages, stage_name), method_name))


def test_observation_propagates_through_all_stages_once():
    mission = load_mission(GREEDY_RING)
    stages, observation = AgentStages(mission.agent_config), World(mission).get_observation()
    stages.monitor.handle_pose(0.0, Pose(0, 0, 0))
    outputs = stages.propagate_records(observation)
    assert list(map(type, outputs)) == [Belief, Assessment, Stance, Decision, ExecutionReport]
    assert (outputs[-1].action, outputs[-1].outcome) == ("move to hall", "accepted")
    assert stages.propagate_records(observation, *outputs) == []


def test_importing_wiring_imports_no_stage():
    script = "import sys, adaptive_robot.loop.wiring; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    loop_modules = [name for name in modules if name.startswith("adaptive_robot.loop.")]
    assert loop_modules == ["adaptive_robot.loop.wiring"]
