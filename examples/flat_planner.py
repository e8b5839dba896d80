"""A custom planner: flat Monte Carlo search with sequential halving of the candidate actions.

adaptive-robot validate examples/office.yaml --set planner.strategy=flat_planner:plan
"""


def plan(situation, futures=8):
    """Return one of situation.actions. `futures` comes from the scenario's planner.options."""
    totals = dict.fromkeys(situation.actions, 0.0)
    first_seed = 0
    while len(totals) > 1:
        for seed in range(
            first_seed, first_seed + futures
        ):  # common random numbers for all actions
            for action in totals:
                totals[action] += estimate_value(action, situation.future(seed), situation.random)
        ranking = sorted(totals, key=totals.get, reverse=True)
        totals = {action: totals[action] for action in ranking[: (len(ranking) + 1) // 2]}
        first_seed += futures
    return next(iter(totals))


def estimate_value(action, simulation, random):
    """Return the value of `action`, followed by the domain's heuristic or by random actions."""
    simulation.take(action)
    while not simulation.is_over:
        action = simulation.suggestion
        simulation.take(random.choice(simulation.actions) if action is None else action)
    return simulation.value
