"""Other domains and planners on the same ROS graph."""

import math
from pathlib import Path

from mission_process import wait_until
from support import create_ring_scenario, get_actions

from adaptive_robot import Assessment, Truth

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_custom_domain_waits_delivers_an_order_and_skips_a_cancelled_one(start_mission, client):
    planner = "planner={strategy: 'flat_planner:plan', depth: 8, options: {futures: 4}}"
    changes = ["events=[]", "steps=1000", "world.failure=0", planner]
    mission = start_mission(
        EXAMPLES / "office.yaml", "--speed", "40", *(f"--set={c}" for c in changes)
    )
    wait_until(lambda: len(mission.read_records(Truth)) > 2)
    assert (set(get_actions(mission.read_records())), client.position) == ({"wait"}, (0, 0))
    client.inject_event("{order: {letter: [dock, west], sample: [lab, dock]}, cancel: [sample]}")
    wait_until(lambda: get_actions(mission.read_records()).count("handle letter") == 2)
    wait_until(lambda: get_actions(mission.read_records())[-2:] == ["wait", "wait"])
    assert math.dist(client.position, (1, 0)) < 0.02
    client.inject_event("cancel: [tea]")
    wait_until(lambda: "KeyError: 'tea' (the event is ignored)" in mission.stderr)


def test_continuous_robot_avoids_fire_between_steps(start_mission, client):
    world = {"victims": [[2.6, 0.6]], "fires": [[1.5, 0.5, 0.35]], "growth": 0, "spread": 0}
    scenario = {"format": 1, "domain": "field", "world": world, "planner": {"simulations": 200}}
    mission = start_mission(scenario, "--speed", "10", "--no-autostart")
    wait_until(
        lambda: client.odometry and client.guard_diagnostic == "waiting for the 'start' service"
    )
    client.call_service("start")
    assert mission.wait_for_exit() == 0
    trajectory = [odometry.pose.pose.position for odometry in client.odometry]
    assert (
        min(math.dist((position.x, position.y), (1.5, 0.5)) for position in trajectory)
        > 0.35 + 0.124
    )
    assert min(math.dist((position.x, position.y), (2.6, 0.6)) for position in trajectory) < 0.25
    assert len(set(get_actions(mission.read_records()))) > 10


def test_belief_survives_a_monitor_restart(start_mission):
    world = {"sensing": 0, "victims": ["shed"], "step_seconds": 3}
    mission = start_mission(
        create_ring_scenario(world=world, planner={"strategy": "greedy"}), "--speed", "10"
    )

    def get_searched_nodes():
        assessments = mission.read_records(Assessment)
        return set(assessments[-1].state["seen_at"]["victims"]) if assessments else set()

    wait_until(lambda: "hall" in get_searched_nodes())
    mission.find_nodes()["monitor"].kill()
    assert mission.wait_for_exit() == 0
    assert mission.read_records(Assessment)[0].state["victims"] == [None]
    assert get_searched_nodes() >= {"hall", "shed"}
