"""The policy file: a policy, its certificate and its assumptions, as JSON with a checksum."""

from __future__ import annotations

import base64
import hashlib
import json
import math
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from adaptive_robot.core.finite_domain import FiniteDomain
from adaptive_robot.core.state import Document
from adaptive_robot.errors import InputError
from adaptive_robot.fileio.documents import check_format, read_json
from adaptive_robot.fileio.json_schema import (
    create_array_schema,
    create_object_schema,
    validate_document,
)
from adaptive_robot.fileio.serialization import from_document, to_document
from adaptive_robot.goals.bounds import RISK_TOLERANCE, RiskBound, get_risk_bounds
from adaptive_robot.goals.goal import GoalSpec
from adaptive_robot.statistics.estimate import UNDECIDED
from adaptive_robot.synthesis.certificate import (
    CERTIFIED,
    INFEASIBLE,
    VIOLATED,
    compute_exact_certificate,
)
from adaptive_robot.synthesis.policy import MAX_COMPONENTS, MixedPolicy
from adaptive_robot.synthesis.task import PolicyTask
from adaptive_robot.synthesis.unrolled_automaton import (
    FIRST_RISK_INDEX,
    LENGTH_INDEX,
    RETURN_INDEX,
    SUCCESS_INDEX,
)

if TYPE_CHECKING:
    from adaptive_robot.synthesis.methods import SynthesisResult

FORMAT = 1
KIND = "policy"

# A file does not record the rounding error of its risks. This exceeds that of the largest task.
_MAX_RELATIVE_ERROR = 1e-6

_STRING = {"type": "string"}
_NUMBER = {"type": "number"}
_OPTIONAL_NUMBER = {"type": ["number", "null"]}
_SCHEMA = create_object_schema(
    format={"enum": [FORMAT]},
    kind={"enum": [KIND]},
    certificate=create_object_schema(
        **{"return": _NUMBER},
        **dict.fromkeys(("risk", "success", "mean_steps", "simulated_steps"), _NUMBER),
        **dict.fromkeys(("p_sat", "least_risk", "confidence", "episodes"), _OPTIONAL_NUMBER),
        verdict={"enum": [CERTIFIED, INFEASIBLE, VIOLATED, UNDECIDED]},
        method=_STRING,
        bounds=create_array_schema(
            create_object_schema(
                **dict.fromkeys(("p_sat", "risk"), _NUMBER),
                **dict.fromkeys(("least_risk", "low", "high"), _OPTIONAL_NUMBER),
                goal=_STRING,
            )
        ),
    ),
    assumptions=create_object_schema(
        map=_STRING,
        machine=_STRING,
        steps={"type": "integer"},
        rates={"type": "object", "additionalProperties": _NUMBER},
        discount=_NUMBER,
        goals=create_array_schema(
            create_object_schema(name=_STRING, kind=_STRING, formula=_STRING, reward=_NUMBER)
        ),
    ),
    weights=create_array_schema({"type": "number", "minimum": 0, "maximum": 1}, 1)
    | {"maxItems": MAX_COMPONENTS},
    plans=_STRING,
    checksum=_STRING,
)


def create_certificate_document(
    task: PolicyTask, result: SynthesisResult, confidence: float
) -> Document:
    """Return the ``certificate`` section for the ``result`` of synthesis on ``task``.

    The top-level risk figures are those of the first bound, or zero if there is no bound.
    ``confidence`` is recorded only for a certificate that is based on sampled episodes.
    """
    certificate = result.certificate
    measures, intervals = certificate.measures.clip(0).tolist(), certificate.intervals
    optional_columns = {
        "least_risk": result.min_risks,
        "low": intervals.low if intervals else None,
        "high": intervals.high if intervals else None,
    }
    entries: list[Document] = [
        {
            "goal": bound.goal.name,
            "p_sat": bound.limit,
            "risk": min(measures[FIRST_RISK_INDEX + index], 1.0),
        }
        | {
            key: None if column is None else min(float(column[index]), 1.0)
            for key, column in optional_columns.items()
        }
        for index, bound in enumerate(task.bounds)
    ]
    first_entry = entries[0] if entries else {"p_sat": None, "risk": 0.0, "least_risk": 0.0}
    return {
        "verdict": certificate.verdict,
        "method": result.method,
        **{key: first_entry[key] for key in ("p_sat", "risk", "least_risk")},
        "return": measures[RETURN_INDEX],
        "success": min(measures[SUCCESS_INDEX], 1.0),
        "mean_steps": measures[LENGTH_INDEX],
        "confidence": confidence if certificate.episode_count else None,
        "episodes": certificate.episode_count,
        "simulated_steps": result.simulated_steps,
        "bounds": entries,
    }


def create_policy_document(
    task: PolicyTask, policy: MixedPolicy, certificate: Document
) -> Document:
    """Return the content of the file for ``policy``, its ``certificate`` and ``task``."""
    # An action seldom changes with the stage, so the tables compress best with stages last.
    compressed = zlib.compress(policy.action_tables.transpose(0, 2, 1).tobytes(), 4)
    content = {
        "format": FORMAT,
        "kind": KIND,
        "certificate": certificate,
        "assumptions": {
            "map": _compute_digest(task.domain.identity),
            "machine": task.automaton.digest,
            "steps": task.steps,
            "rates": to_document(task.rates),
            "discount": task.discount,
            "goals": [to_document(spec) for spec in task.specs],
        },
        "weights": policy.weights.tolist(),
        "plans": base64.b64encode(compressed).decode(),
    }
    return content | {"checksum": _compute_checksum(content)}


def read_policy(path: Path) -> Document:
    """Return the validated content of the policy file at ``path``.

    Raises:
        InputError: The file is unreadable, is not a policy file, or was modified.
    """
    try:
        source = read_json(path)
    except InputError as error:
        if error.cause.startswith("not "):
            error.cause = f"is corrupt, or is not a policy file ({error.cause.partition(';')[0]})"
        raise
    with source.add_error_location():
        return validate_policy_document(source.data)


def validate_policy_document(data: Any) -> Document:
    """Check the kind, format, checksum and schema of the parsed JSON ``data``, and return it.

    Raises:
        InputError: ``data`` is not an unmodified policy document.
    """
    if not (isinstance(data, dict) and data.get("kind") == KIND):
        raise InputError("is not a policy file; 'adaptive-robot synthesize --out' writes one")
    check_format(data, FORMAT)
    content = {key: value for key, value in data.items() if key != "checksum"}
    if data.get("checksum") != _compute_checksum(content):
        raise InputError("is corrupt or was edited: its checksum is wrong; synthesise it again")
    document: Document = validate_document(data, _SCHEMA)
    entry_count = len(document["certificate"]["bounds"])
    if entry_count != (bound_count := len(get_risk_bounds(get_goal_specs(document)))):
        raise InputError(
            f"is corrupt: its certificate has {entry_count} bounds, but its goals have "
            f"{bound_count}"
        )
    return document


def check_compatibility(document: Document, task: PolicyTask) -> None:
    """Check that the policy ``document`` can be executed in ``task``. Limits and rates may differ.

    Raises:
        InputError: The map, the formulas or the horizon differ, the action tables are corrupt,
            or the certificate holds only because of rounding.
    """
    assumptions = document["assumptions"]
    identities = task.domain.identity, *task.domain.earlier_identities
    if assumptions["map"] not in map(_compute_digest, identities):
        raise InputError("was made for another map or environment; synthesise a new one")
    specs = get_goal_specs(document)
    if _canonicalize_goals(specs) != _canonicalize_goals(task.specs):
        formulas = "; ".join(f"{spec.kind} {' '.join(spec.formula.split())}" for spec in specs)
        raise InputError(f"was made for other goals ({formulas}); synthesise a new one")
    if assumptions["machine"] != task.automaton.digest:
        raise InputError("was made for goals with other places or labels; synthesise a new one")
    if assumptions["steps"] != task.steps:
        raise InputError(f"was made for {assumptions['steps']:,} steps, and not for {task.steps:,}")
    policy = decode_policy(document, task.domain, stage_count=len(task.unrolled.step_indices))
    if (
        _is_borderline(document, task)
        and compute_exact_certificate(task, policy).verdict == VIOLATED
    ):
        raise InputError(
            "exceeds a bound by a rounding error, although it is certified; synthesise a new one"
        )


def decode_policy(document: Document, domain: FiniteDomain, *, stage_count: int) -> MixedPolicy:
    """Return the policy in ``document``, with action tables for ``domain`` and ``stage_count``.

    Raises:
        InputError: The tables have another size, or an action or the weights are out of range.
    """
    weights = np.array(document["weights"], float)
    shape = len(weights), domain.state_count, stage_count
    byte_count = math.prod(shape)
    try:
        compressed = base64.b64decode(document["plans"])
        # One extra byte detects oversized data without decompressing all of it.
        content = zlib.decompressobj().decompress(compressed, byte_count + 1)
        action_tables = np.frombuffer(content, np.uint8).reshape(shape)
    except (ValueError, zlib.error):
        raise InputError(f"is corrupt: 'plans' does not decode to {byte_count:,} actions") from None
    if action_tables.max() >= domain.action_limit or not np.isclose(weights.sum(), 1):
        raise InputError(
            f"is corrupt: the actions in 'plans' must be below {domain.action_limit}, and "
            "'weights' must sum to 1"
        )
    return MixedPolicy(weights, action_tables.transpose(0, 2, 1))


def find_shortfalls(
    document: Document, specs: Sequence[GoalSpec], rates: Mapping[str, Any]
) -> Iterator[str]:
    """Yield each reason why the certificate of ``document`` does not cover ``specs`` at ``rates``.

    A rate that is missing from ``rates`` is not checked.
    """
    for name, assumed in document["assumptions"]["rates"].items():
        if rates.get(name, assumed) != assumed:
            yield f"the policy assumes a {name} of {assumed:g}, and not {rates[name]:g}"
    for bound in get_risk_bounds(specs):
        if not _is_bound_certified(document, bound):
            yield _format_shortfall(
                document["certificate"], find_bound_entry(document, bound), bound
            )


def find_bound_entry(document: Document, bound: RiskBound) -> Document | None:
    """Return the certificate's entry with the lowest limit on the event of ``bound``, if any."""
    entries = [entry for _, entry in _list_bound_entries(document, bound)]
    return min(entries, key=lambda entry: entry["p_sat"], default=None)


def get_goal_specs(document: Document) -> list[GoalSpec]:
    """Return the goals for which the policy in ``document`` was synthesized."""
    return [from_document(GoalSpec, entry) for entry in document["assumptions"]["goals"]]


def _list_bound_entries(document: Document, bound: RiskBound) -> list[tuple[RiskBound, Document]]:
    """Return the policy's own bounds on the event of ``bound``, with their certificate entries."""
    own_bounds = get_risk_bounds(get_goal_specs(document))
    pairs = zip(own_bounds, document["certificate"]["bounds"], strict=True)
    return [(own, entry) for own, entry in pairs if own.event_key == bound.event_key]


def _is_bound_certified(document: Document, bound: RiskBound) -> bool:
    """Return whether a certified bound implies ``bound``, or an exact risk is well within it."""
    certificate = document["certificate"]
    for own_bound, entry in _list_bound_entries(document, bound):
        risk = entry["risk" if certificate["episodes"] is None else "high"]
        is_strict = own_bound.is_strict or risk < own_bound.limit
        is_implied = bound.is_satisfied_by(own_bound.exact_limit) or (
            is_strict and own_bound.exact_limit == bound.exact_limit
        )
        if certificate["verdict"] == CERTIFIED and is_implied:
            return True
        if certificate["episodes"] is None and bound.is_satisfied_by(risk, _MAX_RELATIVE_ERROR):
            return True
    return False


def _is_borderline(document: Document, task: PolicyTask) -> bool:
    """Return whether the certificate covers ``task`` with a risk at a limit.

    Earlier releases decided such a case in floating point, so their verdict may be wrong.
    """
    if not task.transition_table or document["certificate"]["episodes"]:
        return False
    return not any(find_shortfalls(document, task.specs, to_document(task.rates))) and any(
        entry["risk"] >= bound.limit * (1 - RISK_TOLERANCE / 2)
        for bound in task.bounds
        for _, entry in _list_bound_entries(document, bound)
    )


def _format_shortfall(certificate: Document, entry: Document | None, bound: RiskBound) -> str:
    name, required = bound.goal.name, f"a risk {bound.comparison} {bound.limit:.15g}"
    if entry is None:
        return f"the policy was made with no bound on {name}"
    risk, min_risk = entry["risk"], entry["least_risk"]
    if certificate["verdict"] == INFEASIBLE and entry["p_sat"] >= bound.limit:
        if bound.is_satisfied_by(min_risk):
            return f"{name} is infeasible together with the other bounds"
        return f"{name} is infeasible: it asks for {required}, but the least is {min_risk:.6g}"
    return f"{name} asks for {required}, which is not certified: the policy's is {risk:.6g}"


def _canonicalize_goals(specs: Sequence[GoalSpec]) -> list[tuple[str, str]]:
    """Return a comparison key that ignores names, order, spacing and limits. It is never stored."""
    return sorted((spec.kind, repr(spec.interpretation.body)) for spec in specs)


def _compute_checksum(content: Document) -> str:
    """Hash the JSON values and not their text, so that a reformatted file remains valid."""
    normalized = json.loads(json.dumps(content), parse_int=float)
    return _compute_digest(json.dumps(normalized, sort_keys=True))


def _compute_digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]
