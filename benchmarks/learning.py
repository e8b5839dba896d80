"""The learning methods on seeds that were not used for tuning, with exact evaluation."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from adaptive_robot import Scenario, synthesize
from adaptive_robot.synthesis.certificate import CERTIFIED, compute_exact_certificate
from adaptive_robot.synthesis.methods import SynthesisSettings, synthesize_policy
from adaptive_robot.synthesis.unrolled_automaton import FIRST_RISK_INDEX, RETURN_INDEX

COLUMNS = (
    *("method", "scenario", "p_sat", "seeds", "certified", "wrongly"),
    *("median risk", "median return", "mean fraction of the optimum"),
)
CASES = (
    *(("q-learning", "passages", p_sat, 100) for p_sat in (0.5, 0.3, 0.2, 0.1)),
    ("q-learning", "passages_wide", 0.1, 100),
    ("learned", "passages_wide", 0.1, 300),
    ("learned", "passages", 0.3, 50),
    ("learned", "passages", 0.22, 50),
)
FIRST_SEED = 1000


def evaluate_run(method: str, name: str, p_sat: float, seed: int) -> tuple[bool, float, float]:
    """Return whether the learned policy is certified, and its true risk and return."""
    task = Scenario(name).with_p_sat(p_sat).create_policy_task()
    synthesis = synthesize_policy(task, SynthesisSettings(method=method), seed)
    assert method != "learned" or synthesis.simulated_steps <= 4_000_000
    exact_measures = compute_exact_certificate(task, synthesis.policy).measures
    return (
        synthesis.certificate.verdict == CERTIFIED,
        exact_measures[FIRST_RISK_INDEX],
        exact_measures[RETURN_INDEX],
    )


def generate_rows() -> Iterator[tuple[str, ...]]:
    """Yield the table. The fraction of the optimum is averaged over the certified runs."""
    for method, name, p_sat, count in CASES:
        with ProcessPoolExecutor() as pool:
            seeds = range(FIRST_SEED, FIRST_SEED + count)
            runs = list(pool.map(functools.partial(evaluate_run, method, name, p_sat), seeds))
        certified, risks, returns = map(np.array, zip(*runs, strict=True))
        optimality_ratios = returns[certified] / synthesize(name, p_sat=p_sat)["return"]
        yield (
            *(f"`{method}`", f"`{name}`", str(p_sat), str(count)),
            *(str(certified.sum()), str((certified & (risks > p_sat)).sum())),
            *(f"{np.median(risks):.3f}", f"{np.median(returns):.3f}"),
            f"{optimality_ratios.mean():.1%} (least {optimality_ratios.min():.1%})"
            if len(optimality_ratios)
            else "",
        )
