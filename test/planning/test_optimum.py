"""Tests that each planner converges to the analytical optimum of small problems."""

import functools

import pytest
from minimal_domains import (
    LOST,
    WON,
    HiddenDoorDomain,
    NoisyThrowDomain,
    ObservedCoinDomain,
    RiskyShortcutDomain,
    plan_first_action,
)

WALK, LEAP = 0, 1
TOSS = 1
STEP_COUNT = 20


def compute_shortcut_q_values(fall_probability, discount):
    """Return the optimal value of each first action, by backward induction."""

    @functools.cache
    def compute_q_value(cell, action, steps_left):
        leap_outcomes = [(1 - fall_probability, WON), (fall_probability, LOST)]
        outcomes = [(1, cell + 1)] if action == WALK else leap_outcomes
        return sum(
            probability * ((successor == WON) + discount * compute_value(successor, steps_left - 1))
            for probability, successor in outcomes
        )

    def compute_value(cell, steps_left):
        if steps_left == 0 or cell in (WON, LOST):
            return (cell == WON) * sum(discount**step for step in range(steps_left))
        return max(compute_q_value(cell, action, steps_left) for action in (WALK, LEAP))

    return [compute_q_value(0, action, STEP_COUNT) for action in (WALK, LEAP)]


@pytest.mark.parametrize(
    ("fall_probability", "discount"), [(0.05, 0.8), (0.8, 0.8), (0.3, 0.5), (0.4, 1)]
)
@pytest.mark.parametrize(
    "overrides", [{}, {"rollout": "learned"}, {"strategy": "cross_entropy"}], ids=str
)
def test_planner_maximizes_expected_return(overrides, fall_probability, discount):
    q_values = compute_shortcut_q_values(fall_probability, discount)
    domain = RiskyShortcutDomain(fall_probability)
    result = plan_first_action(domain, 3000, discount=discount, **overrides)
    assert result.action == q_values.index(max(q_values))
    if not overrides:
        assert result.estimates[0].value == pytest.approx(max(q_values), rel=0.06)


def test_tree_conditions_actions_on_observed_outcomes():
    """An open-loop toss wins with probability 0.5, which is worse than the bet."""
    result = plan_first_action(ObservedCoinDomain(0.6), 20_000, discount=1)
    assert result.action == TOSS
    assert result.estimates[0].value == pytest.approx(STEP_COUNT - 1, rel=0.1)


@pytest.mark.parametrize(
    ("left_probability", "expected"), [(0.6, "observe"), (0.97, "left"), (0.02, "right")]
)
def test_agent_observes_only_when_value_of_information_exceeds_cost(left_probability, expected):
    domain = HiddenDoorDomain(left_probability)
    result = plan_first_action(domain, 12_000, depth=2, discount=0.9)
    assert domain.action_name(result.action) == expected


@pytest.mark.parametrize("key", range(3))
def test_cross_entropy_finds_the_only_action_that_always_succeeds(key):
    domain = NoisyThrowDomain(0.2)
    result = plan_first_action(domain, 12_000, key=key, depth=1, strategy="cross_entropy")
    assert dict(domain.panel.decode_action(result.action)) == pytest.approx(
        {"x": 0.5, "y": 0.5}, abs=0.06
    )
