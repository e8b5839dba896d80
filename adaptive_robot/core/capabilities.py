"""The optional capabilities of a domain. ``Domain`` inherits a default for each."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from adaptive_robot.core.geometry import Point
from adaptive_robot.core.rules import (
    ObservationModel,
)
from adaptive_robot.core.state import (
    Document,
    Rates,
    State,
)
from adaptive_robot.core.visualization import EventControl, Prop, PropStyle
from adaptive_robot.fileio.serialization import json_keys


@json_keys(kind="kind", text="text", surprise="surprise")
@dataclass(frozen=True)
class Finding:
    """Something that the analyzer has detected.

    Attributes:
        kind: Its category, such as ``slip``.
        text: Its description for the log.
        surprise: Whether the plan did not expect it, so that the planner must decide again.
    """

    kind: str
    text: str
    surprise: bool = False


class Trials(NamedTuple):
    """The evidence that one step gives about a rate.

    Attributes:
        hits: The number of successes. Its expectation is the sum of each rate times its trials.
        chances: The number of trials, by the name of the rate.
    """

    hits: int
    chances: Mapping[str, int]


class StateSerialization:
    """Converts states to and from the JSON that topics and journals carry."""

    start: State

    def describe(self, state: State) -> Document:
        """Return ``state`` as a JSON object."""
        return {name: array.tolist() for name, array in state._asdict().items()}

    def restore(self, description: Document) -> State:
        """Return the state that ``describe`` converted to ``description``."""
        arrays = self.start._asdict().items()
        return self.start._make(
            np.array(description[name], array.dtype).reshape(array.shape) for name, array in arrays
        )


class PartialObservability:
    """Hides parts of the state from an agent. Its methods are called only if ``senses`` is set.

    Attributes:
        senses: The observation model, or ``None`` if the state is fully observable.
    """

    senses: ObservationModel | None = None

    def ignorance(self) -> State:
        """Return the belief of an agent that has observed nothing."""
        raise NotImplementedError

    def forget(self, belief: State) -> None:
        """Mark what is out of view as unknown in ``belief``. Called when the agent stays idle."""

    def unseen(self, belief: State) -> list[Point]:
        """Return the positions that the agent has not observed yet, for drawing."""
        return []


class EventHandling:
    """Applies the domain's own events and detections.

    Attributes:
        event_keys: The keys of an event that ``disturb`` applies.
        detection_kinds: What detectors can report, each on the topic ``detections/KIND``.
    """

    event_keys: Sequence[str] = ()
    detection_kinds: Sequence[str] = ()

    def disturb(self, state: State, event: Document, key: int) -> None:
        """Apply the domain's keys of ``event`` to ``state``, or raise ``InputError``."""
        return

    def words_for(self, event: Document) -> list[str]:
        """Return log text that describes the domain's keys of ``event``."""
        return [f"{key} {json.dumps(value, ensure_ascii=False)}" for key, value in event.items()]

    def detection(self, kind: str, points: Sequence[Point]) -> Document:
        """Return the event that puts all objects of a detected ``kind`` at ``points``."""
        raise NotImplementedError


class ModelMonitoring:
    """Compares observed transitions with the model."""

    def compare(self, expected: State, seen: State, rates: Rates) -> list[Finding]:
        """Return how the state ``seen`` differs from the outcome ``expected`` at zero rates."""
        return []

    def trials(
        self, before: State, agent: int, action: int, failed: bool, after: State
    ) -> dict[str, Trials]:
        """Return the evidence of one transition, by rate. A rate with none is not monitored."""
        return {}


class Metrics:
    """Summarizes states as numbers, and formats those for the log.

    Attributes:
        cumulative_metrics: The keys of ``tally`` that are summed over a sequence of missions.
        is_first_share_progress: Whether more of the first of ``shares`` is better. If not, the
            score is the fraction of the goals that hold.
    """

    cumulative_metrics: Sequence[str] = ()
    is_first_share_progress = True

    def tally(self, state: State) -> dict[str, int]:
        """Return the integer metrics of ``state``, by name."""
        return {}

    def shares(self, tally: Mapping[str, int]) -> dict[str, float]:
        """Return ``tally`` as fractions. The time average of the first is the score."""
        return {}

    def format_metrics(self, metrics: Mapping[str, int]) -> dict[str, str]:
        """Return the lines that the summary of a run shows for ``metrics``, by label."""
        return {}

    def format_metric_changes(
        self, previous: Mapping[str, int], current: Mapping[str, int]
    ) -> list[str]:
        """Return log lines for a change of the metrics. ``previous`` is empty at the start."""
        return []


class Visualization:
    """Describes what the dashboard, Gazebo and RViz show.

    Attributes:
        prop_styles: The appearance of each kind of ``Prop``.
    """

    prop_styles: Mapping[str, PropStyle] = {}

    def props(self, state: State) -> dict[str, Prop]:
        """Return the objects to draw, each under a name that stays the same as it moves."""
        return {}

    def get_event_controls(self) -> list[EventControl]:
        """Return the dashboard's controls for the domain's own events."""
        return []

    def get_active_targets(self, state: State) -> dict[str, list[str]]:
        """Return, by control name, the names of the targets that offer their ``undo_event``."""
        return {}
