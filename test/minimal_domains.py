"""Small domains in plain Python whose optimal action can be derived analytically."""

from typing import NamedTuple

import numpy as np
from support import create_goal_spec

from adaptive_robot import NO_ACTION, ControlPanel, Domain, Predicate, Vocabulary, uniform
from adaptive_robot.core.domain import get_observation, list_legal_actions
from adaptive_robot.goals.goal import build_goal
from adaptive_robot.planning.budget import create_search
from adaptive_robot.planning.problem import PlanningResult, Problem, Task
from adaptive_robot.planning.settings import PlannerSettings

# The terminal values of `cells[0]`.
WON, LOST = 4, -1


class MinimalState(NamedTuple):
    cells: np.ndarray


class MinimalRates(NamedTuple):
    probability: float


class MinimalDomain(Domain):
    """A domain that implements its own rules. The goal is to make ``won`` true."""

    vocabulary = Vocabulary({"won": Predicate(0)})
    start = MinimalState(np.zeros(2, int))

    def __init__(self, probability=0.0):
        self.rates = MinimalRates(probability)
        self.rules = self

    def legal_actions(self, state, agent, actions=None):
        if actions is None:
            return list_legal_actions(super(), state, agent)
        actions[: self.action_limit] = range(self.action_limit)
        return self.action_limit

    def ongoing_action(self, state, agent):
        return NO_ACTION

    def holds(self, state, agent, action, predicate, argument):
        return state.cells[0] == WON

    def step(self, state, actions, rates, key):
        if state.cells[0] not in (WON, LOST) and actions[0] != NO_ACTION:
            self.apply_action(state.cells, actions[0], uniform(key, 0), rates.probability)
        return 0


class RiskyShortcutDomain(MinimalDomain):
    """Walking wins after four steps. A leap wins at once, or loses with ``probability``."""

    action_names = ("walk", "leap")

    def apply_action(self, cells, action, sample, fall_probability):
        if action:
            cells[0] = LOST if sample < fall_probability else WON
        else:
            cells[0] += 1


class ObservedCoinDomain(MinimalDomain):
    """A bet wins with ``probability``. A toss shows a coin, and naming its side always wins.

    Tossing is therefore optimal, but only for a closed-loop planner.
    """

    action_names = ("bet or heads", "toss or tails")

    def apply_action(self, cells, action, sample, win_probability):
        if cells[0]:
            cells[0] = WON if action == cells[0] - 1 else LOST
        elif action:
            cells[0] = 1 + (sample < 0.5)
        else:
            cells[0] = WON if sample < win_probability else LOST


class HiddenDoorDomain(MinimalDomain):
    """The reward is behind the left door with ``probability``. Observing it costs one step."""

    action_names = ("left", "right", "observe")
    start = MinimalState(np.array([0, 2]))  # Whether the agent has observed, and the 1-based door.

    def __init__(self, probability=0.0):
        super().__init__(probability)
        self.senses = self

    def apply_action(self, cells, action, sample, left_probability):
        if action == 2:
            cells[0] = 1
        else:
            cells[0] = WON if action + 1 == cells[1] else LOST

    def ignorance(self):
        return MinimalState(np.zeros(2, int))

    def observe(self, rules, truth, belief, agent):
        belief.cells[0] = truth.cells[0]
        if truth.cells[0]:
            belief.cells[1] = truth.cells[1]

    def imagine(self, rules, world, rates, key):
        world.cells[1] = world.cells[1] or (1 if uniform(key, 0) < rates.probability else 2)


class NoisyThrowDomain(MinimalDomain):
    """One continuous action, with uniform noise. The target spans 0.3 to 0.7 in x and in y.

    The domain's only rate is the maximum error in each coordinate.
    """

    action_limit = 1
    panel = ControlPanel(x=(-1, 1), y=(0, 2))

    def step(self, state, actions, rates, key):
        if not state.cells[0] and actions[0] != NO_ACTION:
            max_error = rates.probability
            commanded = self.panel.decode_action(int(actions[0])).values()
            actual = [
                coordinate + max_error * (2 * uniform(key, axis) - 1)
                for axis, coordinate in enumerate(commanded)
            ]
            state.cells[0] = WON if all(0.3 <= coordinate <= 0.7 for coordinate in actual) else LOST
        return 0


def plan_first_action(domain, simulation_count, *, steps=20, key=1, **overrides) -> PlanningResult:
    """Run an uncompiled search for ``F won`` from the initial state, and return its result."""
    defaults = {"strategy": "mcts", "rollout": "random", "depth": 6, "discount": 0.9}
    settings = PlannerSettings(
        simulation_count=simulation_count, deadline=None, **defaults | overrides
    )
    task = Task(domain, domain.rates, [build_goal(create_goal_spec("F won"), domain.vocabulary)])
    belief = get_observation(domain, domain.start, 0)
    search = create_search(Problem(task, belief, np.zeros(0, np.int64), steps, key), settings)
    search.run(simulation_count)
    assert not search.is_compiled
    return search.get_result()
