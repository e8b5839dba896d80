"""A Gymnasium environment as a finite MDP, with the predicates that ``world.labels`` defines."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from adaptive_robot.core.finite_domain import EpisodeSimulator, FiniteDomain, TransitionTable
from adaptive_robot.core.state import Document
from adaptive_robot.core.vocabulary import Predicate, Vocabulary
from adaptive_robot.domains.gymnasium.environment import DiscreteEnvironment
from adaptive_robot.domains.gymnasium.labels import TERMINATED_NAME, build_truth_table
from adaptive_robot.domains.gymnasium.rules import EnvironmentRules, GymRates, GymState, TableRules


class GymDomain(FiniteDomain):
    """A finite MDP whose states are the observations of an environment."""

    def __init__(
        self,
        environment: DiscreteEnvironment,
        table: TransitionTable | None,
        labels: Document,
        identities: Sequence[str],
        seed: int,
    ) -> None:
        """Build the rules and the vocabulary.

        Args:
            environment: The environment.
            table: Its transition table, if that is to be used.
            labels: The scenario's ``world.labels``.
            identities: The domain's ``identity``, followed by its ``earlier_identities``.
            seed: The seed of the mission's episode, if no transition table is used.
        """
        self._environment = environment
        self._table = table
        self.identity, *self.earlier_identities = identities
        self.state_count = environment.states.size
        self.label_count = environment.untruncated_label_count if table else environment.label_count
        self.truncation_label_count = self.label_count - environment.untruncated_label_count
        self.action_limit = environment.actions.size
        self._predicate_names = [TERMINATED_NAME, *labels]
        self.is_first_share_progress = "at_goal" in labels
        self._truth_table = build_truth_table(environment, labels)
        if self._table:
            self.rules = TableRules(self._table, self._truth_table)
        else:
            self.rules = EnvironmentRules(environment, self._truth_table, seed)
        predicates = {name: Predicate(index) for index, name in enumerate(self._predicate_names)}
        self.vocabulary = Vocabulary(predicates, {}, {})
        if environment.grid_shape:
            self.layout = np.arange(self.state_count).reshape(environment.grid_shape)
        self.landmarks = {
            environment.states.get_index(observation): name.removeprefix("at_")[:1].upper()
            for name, definition in labels.items()
            if isinstance(definition, list)
            for observation in definition
        }

    def action_name(self, action: int) -> str:
        """Return the name of ``action``, such as ``action 2``."""
        return f"action {action}"

    def create_state(self, flat_index: int) -> GymState:
        """Return a new state with the given ``flat_index`` and a step count of 0."""
        return GymState(np.array([flat_index]), np.zeros(1, np.int64))

    def get_transition_table(self, rates: GymRates) -> TransitionTable | None:
        """Return the environment's table, or ``None`` if none is used. ``rates`` is ignored."""
        return self._table

    def create_simulator(self, rates: GymRates) -> EpisodeSimulator:
        """Return a compilable simulator of the table, or else the environment itself."""
        return super().create_simulator(rates) if self._table else self._environment

    def has_ended(self, state: GymState) -> bool:
        """Return whether the environment has terminated or truncated the episode in ``state``."""
        return self._environment.has_ended(int(state.flat_index[0]))

    def describe(self, state: GymState) -> Document:
        """Return ``state`` as JSON data. The key ``mark`` holds the transition label."""
        label, state_index = divmod(int(state.flat_index[0]), self.state_count)
        return {"state": state_index, "mark": label, "steps": int(state.step_count[0])}

    def restore(self, description: Document) -> GymState:
        """Return the state for ``description``, a result of ``describe``."""
        flat_index = description["mark"] * self.state_count + description["state"]
        return GymState(np.array([flat_index]), np.array([description["steps"]]))

    def tally(self, state: GymState) -> dict[str, int]:
        """Return the truth value of each predicate in ``state``, as 0 or 1.

        The first metric is the score, so ``at_goal`` comes first and ``terminated`` last.
        """
        truth_values = map(int, self._truth_table[:, state.flat_index[0]])
        metrics = dict(zip(self._predicate_names, truth_values, strict=True))
        names = sorted(metrics, key=lambda name: (name != "at_goal", name == TERMINATED_NAME))
        return {name: metrics[name] for name in names}

    def shares(self, metrics: Mapping[str, int]) -> dict[str, float]:
        """Return ``metrics`` as floats, since each is already an indicator."""
        return {name: float(value) for name, value in metrics.items()}
