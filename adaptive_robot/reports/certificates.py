"""Reports on policy certificates. Each risk is shown together with the probability of success."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from adaptive_robot.core.state import Document, IntArray
from adaptive_robot.reports.blocks import (
    Block,
    Table,
    format_count,
    format_goal_readings,
    format_notes,
    format_percentage,
)
from adaptive_robot.scenario.mission import get_mixture_seed
from adaptive_robot.statistics.estimate import UNDECIDED
from adaptive_robot.synthesis.certificate import CERTIFIED, INFEASIBLE, VIOLATED
from adaptive_robot.synthesis.policy import sample_component

# A certified policy with a lower probability of success may satisfy its bounds by stalling.
_LOW_SUCCESS_THRESHOLD = 0.9
_VERDICT_TEMPLATES = {
    CERTIFIED: "the policy keeps {all_bounds}",
    INFEASIBLE: "no policy can keep {all_bounds}. These figures are of the least risky one",
    VIOLATED: "the policy breaks {any_bound}",
    UNDECIDED: "it is not known whether the policy keeps {all_bounds}",
}


@dataclass(frozen=True, kw_only=True)
class PolicyStatistics:
    """The statistics of one policy that its plots show.

    Attributes:
        certificate: The certificate of the policy.
        training_visits: The visits to each state in training, of shape ``(state_count,)``, or
            ``None`` if the method does not train.
        validation_visits: The visits to each state in ``episode_count`` independent episodes.
        episode_count: The number of validation episodes.
        violation_count: The number of those in which the event of the first bound occurred.
        risk_formula: The formula of that event, or an empty string if there is no bound.
        runs: The results of all synthesis runs, of which this policy has the median return.
    """

    certificate: Document
    training_visits: IntArray | None
    validation_visits: IntArray
    episode_count: int
    violation_count: int
    risk_formula: str
    runs: Sequence[Document] = ()


def create_certificate_blocks(result: Document) -> Iterator[Block]:
    """Yield the report on ``result``, which ``synthesize`` returned."""
    bounds, verdict = result["bounds"], result["verdict"]
    explanation = _explain_verdict(verdict, len(bounds))
    yield f"{result['scenario']}, by {result['method']}: {verdict}; {explanation}."
    yield from format_goal_readings(result["formulas"])
    rows = [
        [
            f"risk of {bound['goal']}",
            _format_value(bound["risk"]),
            f"{bound['p_sat']:.15g}",
            _format_value(bound["least_risk"]),
        ]
        for bound in bounds
    ]
    rows += [[key, _format_value(result[key]), "", ""] for key in ("success", "return")]
    rows.append(["mean steps", f"{result['mean_steps']:.1f}", "", ""])
    yield Table("Certificate", ["", "policy", "bound", "least possible"], rows)
    yield _describe_evaluation(result)
    yield from format_notes(result["notes"])


def create_sweep_blocks(result: Document) -> Iterator[Block]:
    """Yield the report on ``result``, which ``sweep`` returned: a row per method and ``p_sat``."""
    entries = result["results"]
    violation_header = f"bad of {entries[0]['shown']['episodes']:,}"
    columns = ["method", "p_sat", "verdict", "risk", "success", "return"]
    columns += [violation_header, "runs certified"]
    title = f"{result['scenario']}, from seed {result['seed']}"
    yield Table(title, columns, list(map(_format_sweep_row, entries)), label_column_count=3)
    yield "Each row is of the run with the median return."
    yield f"The least possible risk is {_format_value(entries[-1]['least_risk'])}."
    yield from format_notes(result["notes"])


def get_certificate_notes(certificate: Document, *, has_events: bool = False) -> Iterator[str]:
    """Yield the caveats of ``certificate`` that its verdict does not convey.

    Args:
        certificate: The certificate of a policy.
        has_events: Whether the scenario has scheduled events, which synthesis ignores.
    """
    verdict, success = certificate["verdict"], certificate["success"]
    if certificate["episodes"] and success == 0:
        yield "no episode achieved the goal; it may be unreachable, or need more --max-steps"
    elif verdict == CERTIFIED and certificate["bounds"] and success < _LOW_SUCCESS_THRESHOLD:
        yield (
            f"it achieves its goal in only {success:.0%} of episodes, and may be safe by stalling; "
            "to demand more, bound that too, as in achieve: P(F at_goal) >= 0.9"
        )
    if verdict == UNDECIDED:
        if not certificate["episodes"]:
            yield (
                "a risk is within rounding error of its limit, and rational arithmetic could not "
                "settle it; change the limit slightly"
            )
        elif any(bound["p_sat"] == 0 for bound in certificate["bounds"]):
            yield "no episodes can show a risk of 0"
        else:
            yield "more --max-steps may settle it"
    if has_events:
        yield "the scenario's events are surprises, for which the certificate does not allow"


def describe_policy(scenario: Document) -> Iterator[str]:
    """Yield lines that describe the policy of the fully specified ``scenario``, if it has one."""
    policy = scenario["planner"].get("policy")
    if not policy:
        return
    certificate, weights = policy["certificate"], policy["weights"]
    risk = f"a risk of {certificate['risk']:.3g} and " if certificate["bounds"] else ""
    yield f"The policy is certified, with {risk}a success of {certificate['success']:.3g}."
    if len(weights) > 1:
        index = sample_component(weights, get_mixture_seed(scenario))
        component = f"its deterministic policy {index + 1} of {len(weights)}"
        if "mixture_salt" in scenario:
            yield (
                f"The mixture_salt {scenario['mixture_salt']} selects {component}, as "
                f"{weights[index]:.0%} of salts do. The risk is over all of them."
            )
        else:
            yield (
                f"This seed selects {component}, as {weights[index]:.0%} of seeds do. The risk is "
                "over all of them, so give each mission a different seed."
            )
    yield from format_notes(get_certificate_notes(certificate, has_events=bool(scenario["events"])))


def _explain_verdict(verdict: str, bound_count: int) -> str:
    if bound_count == 0:
        return "there is no bound to keep"
    if bound_count == 1:
        return _VERDICT_TEMPLATES[verdict].format(all_bounds="the bound", any_bound="the bound")
    return _VERDICT_TEMPLATES[verdict].format(all_bounds="all the bounds", any_bound="a bound")


def _format_sweep_row(entry: Document) -> list[str]:
    certified_count = sum(run["verdict"] == CERTIFIED for run in entry["runs"])
    return [
        entry["method"],
        f"{entry['p_sat']:g}",
        entry["verdict"],
        f"{entry['risk']:.3f}",
        f"{entry['success']:.3f}",
        f"{entry['return']:.3g}",
        f"{entry['shown']['bad']:,}",
        f"{certified_count} of {len(entry['runs'])}",
    ]


def _describe_evaluation(result: Document) -> str:
    if result["episodes"] is None:
        text = "These figures are exact, from the table of transitions."
    else:
        text = (
            "These figures are estimates, "
            f"from {format_count(result['episodes'], 'fresh episode')}, "
            f"and the verdict has {format_percentage(result['confidence'])} confidence."
        )
    if step_count := result["simulated_steps"]:
        text += f" The simulator took {format_count(step_count, 'step')}."
    return text


def _format_value(value: float | None) -> str:
    if value is None:
        return "unknown"
    return f"{value:.6f}" if value >= 1e-3 or value == 0 else f"{value:.3e}"
