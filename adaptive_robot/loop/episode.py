"""Plays a whole mission in one process, without ROS or a clock, on the nodes' stages."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

from adaptive_robot.loop.wiring import AgentStages
from adaptive_robot.records.types import (
    BASIS_SEARCH,
    STOPPED,
    Assessment,
    Decision,
    Intent,
    Stance,
    Truth,
)
from adaptive_robot.scenario.mission import AgentConfig, Mission
from adaptive_robot.world.world import World

EpisodeRecord = Truth | Assessment | Stance | Intent | Decision

_MAX_WARM_UP_RECORDS = 100


def play(mission: Mission) -> Iterator[EpisodeRecord]:
    """Yield the records of ``mission``, in which every move takes exactly its modelled time.

    In a team, each ``Truth`` is followed by the records of one robot after another. A ``Stance``
    is yielded only after an assumed rate has been rejected.
    """
    records = (record for _, record in play_episode(World(mission), mission.agent_configs))
    return (record for record in records if not isinstance(record, Stance) or record.reason)


def play_episode(
    world: World, configs: Sequence[AgentConfig]
) -> Iterator[tuple[int | None, EpisodeRecord]]:
    """Run the loop of each robot against ``world`` until the mission ends.

    Nothing is driven, so there are no poses and no executor: decisions go directly to the world.

    Args:
        world: The world, which is left in its final state.
        configs: The configuration of each agent.

    Yields:
        Each record, after the index of its agent or ``None`` for the world.
    """
    team_stages = [AgentStages(config) for config in configs]
    team_stages[0].planner.warm_up()
    while True:
        yield None, world.truth
        action_names, stop_reason = [], ""
        for agent, stages in enumerate(team_stages):
            assessment = stages.analyzer.assess_belief(
                stages.monitor.update_belief(world.get_observation(agent))
            )
            assert assessment
            yield agent, assessment
            if assessment.over:
                continue
            decision = stages.planner.compute_decision(assessment)
            for update in stages.planner.take_updates():
                yield agent, update
                if isinstance(update, Intent):
                    for receiver in team_stages:
                        receiver.monitor.handle_intent(update)
                elif update.mode == STOPPED:
                    stop_reason = update.reason
            yield agent, decision
            action_names.append(decision.action)
        if not action_names:
            return
        if stop_reason:
            world.stop_mission(stop_reason)
        else:
            world.advance_step(action_names)


def compile_constrained_search(mission: Mission) -> None:
    """Compile the search for the probability bounds of ``mission``, by playing up to a search."""
    if mission.agent_config.planner.uses_search and any(
        spec.is_chance_constraint for spec in mission.initial_goals
    ):
        for record in itertools.islice(play(mission), _MAX_WARM_UP_RECORDS):
            if isinstance(record, Decision) and record.basis == BASIS_SEARCH:
                return
