"""A study: cases and a sampling plan, checked before any episode is played."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from adaptive_robot.errors import InputError
from adaptive_robot.scenario.overrides import VARY_OPTION
from adaptive_robot.scenario.scenario import Scenario
from adaptive_robot.validation.case import Case, create_case
from adaptive_robot.validation.plan import StudyPlan
from adaptive_robot.validation.provenance import hash_files
from adaptive_robot.validation.space import create_validation_cases

VALIDATION = "validation"
COMPARISON = "comparison"

MAX_VARIANTS = 100


@dataclass(frozen=True, kw_only=True)
class Study:
    """A validation or a comparison. It depends on no input file, and can be run repeatedly.

    Attributes:
        study_type: ``VALIDATION`` or ``COMPARISON``.
        name: The scenario's name.
        seed: The seed from which the episodes' seeds are derived. All cases use the same ones.
        plan: The sampling plan.
        cases: The base case and the combinations of a validation, or the variants of a comparison.
        input_hashes: The SHA-256 of each file that was read, by path.
    """

    study_type: str
    name: str
    seed: int
    plan: StudyPlan
    cases: list[Case]
    input_hashes: dict[str, str]

    @property
    def notes(self) -> list[str]:
        """The warnings of all cases, without duplicates."""
        return list(dict.fromkeys(note for case in self.cases for note in case.notes))


def create_validation_study(scenario: Scenario, plan: StudyPlan) -> Study:
    """Return the study that validates ``scenario`` and its adaptation space under ``plan``."""
    return _create_study(VALIDATION, scenario, plan, create_validation_cases(scenario))


def create_comparison_study(
    scenario: Scenario, vary: Mapping[str, Sequence[Any]], plan: StudyPlan
) -> Study:
    """Return the study that compares variants of ``scenario`` under ``plan``.

    Args:
        scenario: The base scenario.
        vary: The values for each dotted key. Each combination of them is a variant.
        plan: The sampling plan.

    Raises:
        InputError: The number of variants is out of range, or a variant is invalid.
    """
    variant_count = math.prod(map(len, vary.values()))
    if not 2 <= variant_count <= MAX_VARIANTS:
        raise InputError(
            f"must give between 2 and {MAX_VARIANTS} variants, not {variant_count:,}; "
            "write them as in planner.strategy=greedy,mcts",
            file=VARY_OPTION,
        )
    if "seed" in vary:
        message = "cannot vary 'seed', since all variants use the same seeds; use --seed"
        raise InputError(message, file=VARY_OPTION)
    variants = (dict(zip(vary, row, strict=True)) for row in itertools.product(*vary.values()))
    cases = [
        create_case(scenario.with_overrides(values, VARY_OPTION), values) for values in variants
    ]
    return _create_study(COMPARISON, scenario, plan, cases)


def _create_study(study_type: str, scenario: Scenario, plan: StudyPlan, cases: list[Case]) -> Study:
    return Study(
        study_type=study_type,
        name=scenario.name,
        seed=scenario.document["seed"],
        plan=plan,
        cases=cases,
        input_hashes=hash_files(scenario.files),
    )
