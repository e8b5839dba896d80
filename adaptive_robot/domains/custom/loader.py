"""Builds a custom domain from a scenario, passing the keys of ``world`` as keyword arguments."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from adaptive_robot.core.domain import Domain, get_observation
from adaptive_robot.core.state import Document
from adaptive_robot.domains.custom.checker import find_contract_violations
from adaptive_robot.domains.custom.motion import PlaceMotion, StationaryMotion
from adaptive_robot.domains.custom.navigation import PlaceNavigation
from adaptive_robot.domains.prop_styles import PROP_STYLES
from adaptive_robot.domains.registry import DomainInstance, DomainLoader, StaticData
from adaptive_robot.errors import InputError, add_key_prefix
from adaptive_robot.fileio import plugins
from adaptive_robot.robot.controller import compute_step_seconds
from adaptive_robot.robot.profile import Profile

_STEP_SECONDS_KEY = "step_seconds"
_SEED_KEY = "seed"
_QUICK_CHECK_WALK_COUNT = 3


class DomainContractError(InputError):
    """A custom domain violates the domain contract.

    Attributes:
        violations: A message for each violation that was found.
    """

    def __init__(self, cause: str, violations: Sequence[str] = ()) -> None:
        super().__init__(cause, key=("domain",))
        self.violations = violations


@dataclass(frozen=True, kw_only=True)
class CustomStaticData(StaticData):
    """A custom domain that has passed the quick contract check.

    Attributes:
        reference: The domain's class or factory, as ``module:attribute``.
    """

    reference: str

    def sample_instance(
        self, scenario: Document, profile: Profile, generator: np.random.Generator
    ) -> Document:
        """Return ``scenario`` with a step long enough to turn around and drive the longest route.

        Raises:
            InputError: The robot has a ``start``, or the strategy is ``greedy`` and the domain has
                no heuristic policy.
        """
        if "start" in scenario["robots"][0]:
            cause = "must not be set, because a custom domain defines its start state"
            raise InputError(cause, key=("robots", 0, "start"))
        world = scenario["world"]
        domain = _create_domain(self.reference, world, scenario["seed"])
        if scenario["planner"]["strategy"] == "greedy":
            observation = get_observation(domain, domain.start, 0)
            if domain.guide(observation, frozenset()) is None:
                cause = "greedy requires a heuristic policy, but the domain's guide() returns None"
                raise InputError(cause, key=("planner", "strategy"))
        route_lengths = [route.length for route in domain.motion.routes] if domain.motion else []
        min_seconds = compute_step_seconds(profile, max(route_lengths)) if route_lengths else 0
        step_seconds = max(min_seconds, world.get(_STEP_SECONDS_KEY, 1))
        return scenario | {"world": world | {_STEP_SECONDS_KEY: float(step_seconds)}}


@dataclass(frozen=True)
class CustomDomainLoader(DomainLoader):
    """The loader of one custom domain.

    Attributes:
        reference: The domain's class or factory, as ``module:attribute``.
        STATIC_DATA_KEYS: All keys of ``world``, since any of them may affect the contract check.
    """

    reference: str
    STATIC_DATA_KEYS: Sequence[str]

    def load_static_data(
        self, world: Document, directory: Path, profile: Profile
    ) -> CustomStaticData:
        """Check the contract in plain Python, because a violation is silent in compiled code.

        Raises:
            DomainContractError: A few random walks find a violation.
            InputError: The domain cannot be imported, or cannot be constructed from ``world``.
        """
        domain = _create_domain(self.reference, world, 0)
        if violations := find_contract_violations(domain, _QUICK_CHECK_WALK_COUNT):
            cause = violations[0]
            if len(violations) > 1:
                cause += f" (and {len(violations) - 1} more; see 'adaptive-robot check')"
            raise DomainContractError(cause, violations)
        source_path = plugins.get_source_path(self.reference)
        return CustomStaticData(reference=self.reference, occupancy_paths={}, files=(source_path,))

    def build_instance(self, instance_document: Document, profile: Profile) -> DomainInstance:
        """Return the problem in ``instance_document``, with a default motion and prop styles."""
        world, seed = instance_document["world"], instance_document["seed"]
        domain = _create_domain(self.reference, world, seed)
        domain.motion = domain.motion or StationaryMotion()
        if isinstance(domain.motion, PlaceMotion):
            domain.navigation = PlaceNavigation(domain, domain.motion)
        domain.prop_styles = {**PROP_STYLES, **domain.prop_styles}
        return DomainInstance(domain, domain.start, domain.rates, domain.rates)

    def list_virtual_hazards(self, world: Document, *, swerve: bool) -> list[str]:
        """Describe what is simulated for a real robot."""
        return ["every random outcome of the domain's rules"]


def _create_domain(reference: str, world: Document, seed: int) -> Domain:
    """Call the factory ``reference``, with ``step_seconds`` and ``seed`` only if it names them."""
    with add_key_prefix("domain"):
        factory = plugins.load_reference(reference)
    parameters = inspect.signature(factory).parameters
    arguments = dict(world)
    if _STEP_SECONDS_KEY not in parameters:
        arguments.pop(_STEP_SECONDS_KEY, None)
    if _SEED_KEY in parameters:
        arguments[_SEED_KEY] = seed
    with add_key_prefix("world"):
        plugins.check_keywords(factory, arguments)
        with plugins.convert_user_errors(reference):
            domain = factory(**copy.deepcopy(arguments))
    if not isinstance(domain, Domain):
        raise InputError(f"must return a Domain, not {type(domain).__name__}", key=("domain",))
    return domain
