"""Runs missions in sequence, and carries the true rates and the learned estimates between them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from adaptive_robot.core.rng import Stream, derive_short_seed
from adaptive_robot.core.state import Document
from adaptive_robot.fileio.serialization import to_document
from adaptive_robot.goals.goal import GoalSpec
from adaptive_robot.loop.episode import EpisodeRecord, play_episode
from adaptive_robot.records.types import Assessment, Truth
from adaptive_robot.scenario.mission import CarryOverState, Mission
from adaptive_robot.scenario.scenario import Scenario
from adaptive_robot.world.world import World


class MissionSequence:
    """An iterator over the missions of a scenario.

    Each mission is a self-contained scenario with its own seed, which includes all carried-over
    state. The caller must pass each mission's result to ``record_outcome`` to get the next.

    Attributes:
        mission_count: The number of missions.
        instance_document: The fully specified scenario of the current mission.
        mission: The current mission.
    """

    def __init__(
        self, scenario: Scenario, seed: int | None = None, *, measure_only: bool = False
    ) -> None:
        """Sample the first mission.

        Args:
            scenario: The scenario, whose ``missions`` key gives the number of missions.
            seed: The seed of the first mission, from which the others are derived. By default,
                the scenario's.
            measure_only: Whether to accept goals that the planner cannot guarantee.
        """
        self._scenario = scenario
        self._measure_only = measure_only
        self._carry_over = CarryOverState()
        self._outcome: tuple[Truth, list[Document | None]] | None = None
        self.mission_count: int = scenario.document.get("missions", 1)
        self.instance_document: Document
        self.mission: Mission
        self.instance_document, self.mission = scenario.create_instance(
            seed, measure_only=measure_only
        )
        self._first_seed = self.instance_document["seed"]

    @property
    def mission_number(self) -> int:
        """The number of the current mission, counted from 1."""
        return self._carry_over.mission_number

    def __iter__(self) -> Iterator[Mission]:
        """Yield each mission in turn. A mission with no recorded outcome ends the sequence."""
        yield self.mission
        while self._outcome and self.mission_number < self.mission_count:
            outcome, self._outcome = self._outcome, None
            self._sample_next_mission(*outcome)
            yield self.mission

    def record_outcome(self, final_truth: Truth, experiences: list[Document | None]) -> None:
        """Record the current mission's ``final_truth``, and each robot's last ``experience``."""
        self._outcome = final_truth, experiences

    def _sample_next_mission(self, final_truth: Truth, experiences: list[Document | None]) -> None:
        rates = dict(final_truth.rates)
        # A rate change that was scheduled after the mission's early end still takes effect.
        for step, events in self.mission.events.items():
            if step > final_truth.moment.step:
                for event in events:
                    rates |= event.get("set", {})
        initial_rates = to_document(self.mission.rates)
        changed_rates = {name: rate for name, rate in rates.items() if rate != initial_rates[name]}
        self._carry_over = CarryOverState(
            self.mission_number + 1, changed_rates, [experience or {} for experience in experiences]
        )
        seed = derive_short_seed(self._first_seed, Stream.MISSIONS, self.mission_number)
        self.instance_document, self.mission = self._scenario.create_instance(
            seed, measure_only=self._measure_only, carry_over=self._carry_over
        )


def play_sequence(
    sequence: MissionSequence, monitored_goals: Sequence[GoalSpec] = ()
) -> Iterator[tuple[World, list[tuple[int | None, EpisodeRecord]]]]:
    """Play each mission of ``sequence`` in this process.

    Args:
        sequence: The missions.
        monitored_goals: Further goals that the world evaluates, and the robots do not pursue.

    Yields:
        Each mission's final world, and the agent indices and records from ``play_episode``.
    """
    for mission in sequence:
        world = World(mission, monitored_goals)
        agent_records = list(play_episode(world, mission.agent_configs))
        experiences = [
            record.experience
            for _, record in agent_records
            if isinstance(record, Assessment) and record.over
        ]
        sequence.record_outcome(world.truth, experiences)
        yield world, agent_records
