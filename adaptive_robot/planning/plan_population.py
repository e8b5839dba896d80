"""The population of a cross-entropy search: how its plans are sampled, executed and refitted.

A plan is an action sequence with one entry per decision. In every generation, the first plan leaves
all decisions to the base rollout policy, and the second is the best plan so far.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from adaptive_robot.compilation import compilable, out_of_line
from adaptive_robot.core.action_space import decode_fraction, encode_fraction
from adaptive_robot.core.domain import Domain
from adaptive_robot.core.rng import derive, derive_fast, to_random_index, to_unit_interval, uniform
from adaptive_robot.core.rules import NO_ACTION, Heuristic
from adaptive_robot.core.state import FloatArray, IntArray
from adaptive_robot.planning.rollouts import HeuristicRollout, RandomRollout
from adaptive_robot.planning.simulation import RolloutPolicy, Simulator

POPULATION_SIZE = 24
ELITE_SIZE = 6

BEST_PLAN = 1
_MEAN_PLAN = 2  # With continuous actions, this plan is the mean of the distribution.

_UNSAMPLED = -2  # An entry that is sampled when a trajectory first reaches its decision.
_EXPLORATION_FRACTION = 0.15  # The fraction of samples that ignore the elite.
_NOISE_CORRELATION = 0.8  # Between consecutive decisions.
_MOMENTUM = 0.3  # The weight of the old distribution in a fit.
_INITIAL_STD, _MIN_STD = 0.4, 0.02  # As fractions of a control's range.

_PLAN, _GENERATION, _KEY = range(3)  # Indices into `cursor`.


class Population(RolloutPolicy, Protocol):
    """Plans and their distribution. As a rollout policy, it executes the last sampled plan."""

    @property
    def plans(self) -> NDArray[Any]:
        """The entries, indexed by plan and decision."""

    def sample_plan(self, plan: int, generation: int, key: int) -> None:
        """Select the plan with the index ``plan``, and resample it unless it is a retained one."""

    def compute_deviation(self, plan: int) -> float:
        """Return how far ``plan`` deviates from the base policy. Lower values win ties."""

    def fit_distribution(self, ranking: IntArray, elite_count: int) -> None:
        """Fit the distribution to ``ranking[:elite_count]``, and retain ``ranking[0]``."""


@compilable
class DiscretePopulation(NamedTuple):
    """A ``Population`` whose entries are actions.

    Attributes:
        base: Decides where an entry is ``NO_ACTION`` or is not allowed.
        has_heuristic: Whether ``base`` is the domain's heuristic, and not random.
        plans: ``[plans, decisions]``.
        elite: ``[elite, decisions]``. The action frequencies in a column are its distribution.
        cursor: ``[3]``, the index, generation and RNG key of the current plan.
    """

    base: RolloutPolicy
    has_heuristic: bool
    plans: IntArray
    elite: IntArray
    cursor: IntArray

    def reset(self) -> None:
        """Do nothing, because the simulator counts the decisions."""

    def propose_action(self, simulator: Simulator) -> int:
        """Return the current plan's action if it is allowed, and otherwise that of ``base``."""
        plan, decision = self.cursor[_PLAN], simulator.trajectory[0]["decision_count"]
        if decision < self.plans.shape[1] and self.plans[plan, decision] != NO_ACTION:
            action_count, actions = simulator.list_allowed_actions(), simulator.allowed_actions
            if self.plans[plan, decision] == _UNSAMPLED:
                self.plans[plan, decision] = self.sample_entry(decision, actions, action_count)
            if _contains_action(actions, action_count, self.plans[plan, decision]):
                return int(self.plans[plan, decision])
        return self.base.propose_action(simulator)

    def sample_entry(self, decision: int, actions: IntArray, action_count: int) -> int:
        """Sample an entry for ``decision`` from the elite, among ``actions[:action_count]``."""
        key = derive(self.cursor[_KEY], decision)
        # With a heuristic, exploration decays along the plan.
        decay = (1 + decision * self.has_heuristic) ** 0.5
        is_exploratory = to_unit_interval(key) < _EXPLORATION_FRACTION / decay
        if self.cursor[_GENERATION] and not is_exploratory:
            start = to_random_index(derive_fast(key, 0), ELITE_SIZE)
            for index in range(start, start + ELITE_SIZE):
                entry = int(self.elite[index % ELITE_SIZE, decision])
                defers_to_heuristic = entry == NO_ACTION and self.has_heuristic
                if defers_to_heuristic or _contains_action(actions, action_count, entry):
                    return entry
        if self.has_heuristic and not is_exploratory:
            return NO_ACTION
        return int(actions[to_random_index(derive_fast(key, 1), action_count)])

    def sample_plan(self, plan: int, generation: int, key: int) -> None:
        """Select ``plan``. Unless it is a retained one, its entries are resampled lazily."""
        self.cursor[_PLAN] = plan
        self.cursor[_GENERATION] = generation
        self.cursor[_KEY] = key
        if plan > BEST_PLAN:
            for decision in range(self.plans.shape[1]):
                self.plans[plan, decision] = _UNSAMPLED

    def compute_deviation(self, plan: int) -> float:
        """Return the number of explicit actions in ``plan``, negated if ``base`` is random."""
        explicit_count = 0.0
        for decision in range(self.plans.shape[1]):
            explicit_count += self.plans[plan, decision] >= 0
        return explicit_count if self.has_heuristic else -explicit_count

    def fit_distribution(self, ranking: IntArray, elite_count: int) -> None:
        """Fill ``elite`` cyclically from ``ranking[:elite_count]``, and retain the best plan."""
        for decision in range(self.plans.shape[1]):
            for rank in range(ELITE_SIZE):
                plan = ranking[rank % max(elite_count, 1)]
                self.elite[rank, decision] = max(self.plans[plan, decision], NO_ACTION)
            self.plans[BEST_PLAN, decision] = self.elite[0, decision]


@compilable
class ContinuousPopulation(NamedTuple):
    """A ``Population`` whose entries are offsets to the controls, as fractions of their ranges.

    Attributes:
        base: Provides the action that is offset. Without one, it is the middle of each range.
        plans: ``[plans, decisions, controls]``.
        mean: ``[decisions, controls]``, of an approximately normal distribution with finite tails.
        std: ``[decisions, controls]``, its standard deviation.
        cursor: ``[1]``, the index of the current plan.
    """

    base: RolloutPolicy
    plans: FloatArray
    mean: FloatArray
    std: FloatArray
    cursor: IntArray

    def reset(self) -> None:
        """Do nothing, because the simulator counts the decisions."""

    def propose_action(self, simulator: Simulator) -> int:
        """Return the action of ``base``, with the current plan's offsets added."""
        base_action = self.base.propose_action(simulator)
        decision = simulator.trajectory[0]["decision_count"]
        if decision >= len(self.mean):
            return base_action
        action = 0
        for control in range(self.mean.shape[1]):
            base_fraction = (
                0.5 if base_action == NO_ACTION else decode_fraction(base_action, control)
            )
            offset = self.plans[self.cursor[_PLAN], decision, control]
            action += encode_fraction(control, base_fraction + offset)
        return action

    @out_of_line
    def sample_plan(self, plan: int, generation: int, key: int) -> None:
        """Select ``plan``, and resample it unless it is a retained one.

        The noise is correlated over time, because the effects of white noise would cancel out.
        """
        self.cursor[_PLAN] = plan
        is_exploratory = plan >= POPULATION_SIZE * (1 - _EXPLORATION_FRACTION)
        for control in range(self.mean.shape[1] if plan > BEST_PLAN else 0):
            noise = 0.0
            for decision in range(len(self.mean)):
                correlation = _NOISE_CORRELATION * (decision > 0)
                innovation = _sample_approximate_normal(derive(derive_fast(key, control), decision))
                noise = correlation * noise + math.sqrt(1 - correlation**2) * innovation
                std = _INITIAL_STD if is_exploratory else self.std[decision, control]
                offset = std * noise * (plan != _MEAN_PLAN)
                self.plans[plan, decision, control] = self.mean[decision, control] + offset

    def compute_deviation(self, plan: int) -> float:
        """Return the sum of the squared offsets of ``plan``."""
        squared_sum = 0.0
        for decision in range(len(self.mean)):
            for control in range(self.mean.shape[1]):
                squared_sum += self.plans[plan, decision, control] ** 2
        return squared_sum

    @out_of_line
    def fit_distribution(self, ranking: IntArray, elite_count: int) -> None:
        """Move ``mean`` and ``std`` toward ``ranking[:elite_count]``, and retain the best plan."""
        plans = self.plans
        for decision in range(len(self.mean)):
            for control in range(self.mean.shape[1]):
                mean = mean_square = 0.0
                for rank in range(elite_count):
                    offset = plans[ranking[rank], decision, control]
                    mean += offset / elite_count
                    mean_square += offset**2 / elite_count
                std = math.sqrt(max(mean_square - mean**2, _MIN_STD**2))
                mean = max(-1.0, min(mean, 1.0))
                step_size = (1 - _MOMENTUM) * elite_count / ELITE_SIZE
                self.mean[decision, control] += step_size * (mean - self.mean[decision, control])
                self.std[decision, control] += step_size * (std - self.std[decision, control])
                plans[BEST_PLAN, decision, control] = plans[ranking[0], decision, control]


@compilable
def _contains_action(actions: IntArray, action_count: int, action: int) -> bool:
    is_found = False
    for index in range(action_count):
        is_found |= actions[index] == action
    return is_found


@compilable
def _sample_approximate_normal(key: int) -> float:
    """Return an Irwin-Hall sample with mean 0 and variance 1."""
    return 2 * (uniform(key, 0) + uniform(key, 1) + uniform(key, 2) - 1.5)


def create_population(
    domain: Domain, heuristic: Heuristic | None, depth: int, warm_start: Any
) -> Population:
    """Return an initial population for the action space of ``domain``.

    Args:
        domain: Its actions are continuous if it has a ``panel``.
        heuristic: The base policy, or ``None`` for a random one.
        depth: The length of a plan, in decisions.
        warm_start: The previous decision's best plan without its first entry, or ``None``.
    """
    base = RandomRollout() if heuristic is None else HeuristicRollout(heuristic)
    population: DiscretePopulation | ContinuousPopulation
    if domain.panel:
        shape = depth, len(domain.panel.names)
        population = ContinuousPopulation(
            base=base,
            plans=np.zeros((POPULATION_SIZE, *shape)),
            mean=np.zeros(shape),
            std=np.full(shape, _INITIAL_STD),
            cursor=np.zeros(1, int),
        )
    else:
        population = DiscretePopulation(
            base=base,
            has_heuristic=heuristic is not None,
            plans=np.full((POPULATION_SIZE, depth), NO_ACTION),
            elite=np.full((ELITE_SIZE, depth), NO_ACTION),
            cursor=np.zeros(3, int),
        )
    if warm_start is not None:
        population.plans[BEST_PLAN, :-1] = warm_start
    return population
