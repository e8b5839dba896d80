"""Maps a scenario's ``domain`` to the loader that turns its ``world`` into a ``Domain``."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol, cast

import numpy as np

from adaptive_robot.core.domain import Domain
from adaptive_robot.core.state import Document, Rates, State
from adaptive_robot.fileio.plugins import is_reference
from adaptive_robot.maps.occupancy import OccupancyMap
from adaptive_robot.robot.profile import Profile

if TYPE_CHECKING:
    from adaptive_robot.domains.rate_estimation import RateEstimator

OCCUPANCY_KEYS = ("occupancy", "keepout")
"""The keys of ``world.map`` that name an occupancy map and its keep-out mask."""

IGNORED_SEED_PHRASE = "ignores its seed"
"""Marks the note of a domain whose episodes cannot be repeated."""


@dataclass(frozen=True, kw_only=True)
class StaticData:
    """The seed-independent data of a scenario, which is slow to load and so is cached.

    Attributes:
        occupancy_paths: The absolute paths of the ``occupancy`` map and ``keepout`` mask, if any.
        notes: Remarks for the user on how the files were interpreted.
        files: All files that were read.
        steps: The default time limit, if the domain defines one.
    """

    occupancy_paths: dict[str, str]
    notes: tuple[str, ...] = ()
    files: tuple[Path, ...] = ()
    steps: int | None = None

    def get_notes(self) -> tuple[str, ...]:
        """Return ``notes``, and any that depend on what has been simulated so far."""
        return self.notes

    def sample_instance(
        self, scenario: Document, profile: Profile, generator: np.random.Generator
    ) -> Document:
        """Return ``scenario`` with all random choices drawn, and without ``occupancy_paths``."""
        return self.inline_files(scenario)

    def inline_files(self, scenario: Document) -> Document:
        """Return an equivalent ``scenario`` that refers to no file."""
        return scenario


@dataclass(frozen=True)
class DomainInstance:
    """One fully specified problem.

    Attributes:
        domain: Its rules and vocabulary.
        start: Its initial state.
        rates: The rates that the loop assumes.
        true_rates: The rates that the world applies.
        create_occupancy: Generates an occupancy map, if the scenario itself defines the walls.
    """

    domain: Domain
    start: State
    rates: Rates
    true_rates: Rates
    create_occupancy: Callable[[], OccupancyMap] | None = None


class DomainLoader(Protocol):
    """The interface of a domain's ``loader`` module.

    Attributes:
        STATIC_DATA_KEYS: The keys of ``world`` on which its static data depends.
    """

    STATIC_DATA_KEYS: Sequence[str]

    def load_static_data(self, world: Document, directory: Path, profile: Profile) -> StaticData:
        """Load the files that ``world`` names, relative to ``directory``."""

    def build_instance(self, instance_document: Document, profile: Profile) -> DomainInstance:
        """Build a validated instance. Every node calls this, so it must be fast."""

    def list_virtual_hazards(self, world: Document, *, swerve: bool) -> list[str]:
        """Describe the hazards that are only simulated when a real robot runs the mission."""


class DomainEntry(NamedTuple):
    """What generic code knows of a built-in domain without importing it.

    Attributes:
        loader: The module that implements ``DomainLoader``, relative to this package.
        rate_estimator: The module with its ``create_rate_estimator``, if ``feedback`` takes it.
        supports_teams: Whether a scenario may list several robots.
    """

    loader: str
    rate_estimator: str | None = None
    supports_teams: bool = False


DOMAINS = {
    "rescue": DomainEntry(".rescue.loader", ".rescue.rate_estimator", supports_teams=True),
    "grid": DomainEntry(".grid.loader", ".grid.rate_estimator"),
    "gymnasium": DomainEntry(".gymnasium.loader"),
    "field": DomainEntry(".field.loader"),
}
"""By the value of a scenario's ``domain``."""

DEFAULT_METRICS = {"victims": 0, "rescued": 0}
"""Keys that ``summary.json`` has in every domain."""


def get_domain_loader(scenario: Document) -> DomainLoader:
    """Return the loader of the scenario's domain, and import it if necessary."""
    if is_reference(name := scenario["domain"]):
        custom_loader = importlib.import_module(f"{__package__}.custom.loader")
        return cast(DomainLoader, custom_loader.CustomDomainLoader(name, tuple(scenario["world"])))
    return cast(DomainLoader, importlib.import_module(DOMAINS[name].loader, __package__))


def get_map_config(scenario: Document) -> Document:
    """Return ``world.map``, or ``{}`` for a custom domain, which defines that key itself."""
    return {} if is_reference(scenario["domain"]) else dict(scenario["world"].get("map", {}))


def list_real_items(scenario: Document) -> list[str]:
    """Return ``world.real``: the detected objects, and the actions that need a confirmation."""
    return [] if is_reference(scenario["domain"]) else list(scenario["world"].get("real", []))


def create_rate_estimator(scenario: Document) -> RateEstimator:
    """Return an estimator for runs of ``scenario``, whose domain must have a ``rate_estimator``."""
    module = importlib.import_module(DOMAINS[scenario["domain"]].rate_estimator or "", __package__)
    return cast("RateEstimator", module.create_rate_estimator(scenario["world"]))
