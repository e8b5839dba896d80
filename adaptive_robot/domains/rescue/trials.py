"""Extracts the Bernoulli trials of each rate from a step, and estimates the rates from them."""

from __future__ import annotations

import numpy as np

from adaptive_robot.core.capabilities import Trials
from adaptive_robot.core.state import BoolArray
from adaptive_robot.domains.graph.actions import get_action_type, get_operand
from adaptive_robot.domains.graph.rules import is_action_start
from adaptive_robot.domains.rescue.fire import count_flagged_neighbours
from adaptive_robot.domains.rescue.rules import EXTINGUISH, RescueRules
from adaptive_robot.domains.rescue.state import FIRE_CHANNEL, RescueState
from adaptive_robot.statistics.estimate import Estimate
from adaptive_robot.statistics.observations import BernoulliCounter, ParameterEstimate

_FIRE_UNIT = "node step"
_TRIAL_UNITS = {"failure": "action", "collision": "door", "ignite": _FIRE_UNIT, "cease": _FIRE_UNIT}


def count_action_trials(
    rules: RescueRules,
    before: RescueState,
    agent: int,
    action: int,
    has_failed: bool,
    after: RescueState,
) -> dict[str, Trials]:
    """Return the trials of ``failure`` and ``collision`` in the step from ``before`` to ``after``.

    An action can fail only when it starts. A move that does not fail can collide with a door.
    """
    if not is_action_start(before.robots[agent], action):
        return {}
    has_collided = bool(after.robots[agent]["has_collided"])
    has_reached_door = rules.is_narrow_move(action) and (has_collided or not has_failed)
    return {
        "failure": Trials(int(has_failed and not has_collided), {"failure": 1}),
        "collision": Trials(int(has_collided), {"collision": int(has_reached_door)}),
    }


def count_fire_trials(
    rules: RescueRules,
    before: RescueState,
    action: int,
    after: RescueState,
    is_uncertain: BoolArray | None,
) -> dict[str, Trials]:
    """Return the trials of ``cease``, ``ignite`` and ``spread`` in one step.

    Each flammable node is a trial of one rate, unless it was unobserved or was extinguished.

    Args:
        rules: The rules of the domain.
        before: The state at the start of the step.
        action: The action that took effect, or ``NO_ACTION``.
        after: The state at the end of the step.
        is_uncertain: The nodes whose fire a teammate may have extinguished, if there is a team.
    """
    burning, is_trial = before.burning, ~rules.is_ambulance
    if get_action_type(action) == EXTINGUISH:
        burning = burning.copy()
        burning[get_operand(action)] = is_trial[get_operand(action)] = False
    if before.last_observed[FIRE_CHANNEL].any():
        is_unobserved = before.last_observed[FIRE_CHANNEL] < before.observation_count[0]
        is_uncertain = is_unobserved if is_uncertain is None else is_uncertain | is_unobserved
        is_trial &= after.last_observed[FIRE_CHANNEL] == after.observation_count[0]
    could_cease, could_ignite = is_trial & burning, is_trial & ~burning
    if is_uncertain is not None:
        could_cease &= ~is_uncertain
        could_ignite &= ~is_uncertain & (count_flagged_neighbours(rules.fires, is_uncertain) == 0)
    burning_neighbours = count_flagged_neighbours(rules.fires, burning)[could_ignite]
    has_ignited = after.burning[could_ignite]
    ceased_count = int(np.count_nonzero(could_cease & ~after.burning))
    exposed_count = int(np.count_nonzero(burning_neighbours))
    spread_count = int(np.count_nonzero(burning_neighbours[has_ignited]))
    spontaneous_count = int(np.count_nonzero(has_ignited)) - spread_count
    return {
        "cease": Trials(ceased_count, {"cease": int(np.count_nonzero(could_cease))}),
        "ignite": Trials(spontaneous_count, {"ignite": len(burning_neighbours) - exposed_count}),
        "spread": Trials(
            spread_count, {"spread": sum(burning_neighbours.tolist()), "ignite": exposed_count}
        ),
    }


class TrialAccumulator:
    """Pools the trials of many steps, which gives the narrowest confidence intervals."""

    def __init__(self) -> None:
        self._counts = {rate: BernoulliCounter() for rate in _TRIAL_UNITS}
        self._exposed_nodes = BernoulliCounter()
        self._burning_neighbour_count = 0

    def add_trials(self, trials: dict[str, Trials]) -> None:
        """Add the ``trials`` of one step, by rate."""
        for rate, (successes, trial_counts) in trials.items():
            if rate == "spread":
                self._exposed_nodes.add_trials(successes, trial_counts["ignite"])
                self._burning_neighbour_count += trial_counts["spread"]
            else:
                self._counts[rate].add_trials(successes, trial_counts[rate])

    def estimate_rates(self, alpha: float) -> dict[str, ParameterEstimate]:
        """Return an estimate of each rate. Each interval holds with probability ``1 - alpha``."""
        estimates = {
            rate: self._counts[rate].estimate_parameter(unit, alpha)
            for rate, unit in _TRIAL_UNITS.items()
        }
        spread = self._estimate_spread(estimates["ignite"].estimate, alpha)
        return estimates | {
            "spread": ParameterEstimate(spread, self._exposed_nodes.trial_count, _FIRE_UNIT)
        }

    def _estimate_spread(self, ignite: Estimate | None, alpha: float) -> Estimate | None:
        """Solve ``exposed = ignite + spread * mean burning neighbours`` for ``spread``."""
        if (exposed := self._exposed_nodes.compute_estimate(alpha)) is None:
            return None
        ignite = ignite or Estimate(0.0, 0.0, 1.0)
        excess = exposed.mean - ignite.mean, exposed.low - ignite.high, exposed.high - ignite.low
        spread = np.array(excess) * self._exposed_nodes.trial_count / self._burning_neighbour_count
        return Estimate(*np.clip(spread, 0, 1))
