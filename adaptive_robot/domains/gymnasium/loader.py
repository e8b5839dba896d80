"""Builds a Gymnasium domain from a scenario's ``world``, for the domain registry."""

from __future__ import annotations

import functools
import json
import math
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from adaptive_robot.core.rng import Stream, derive_stream_key
from adaptive_robot.core.state import Document
from adaptive_robot.domains.gymnasium.domain import GymDomain
from adaptive_robot.domains.gymnasium.factory import EnvironmentFactory
from adaptive_robot.domains.gymnasium.labels import (
    build_truth_table,
    describe_missing_labels,
    search_for_labels,
)
from adaptive_robot.domains.gymnasium.model import EnvironmentModel
from adaptive_robot.domains.gymnasium.rules import GymRates
from adaptive_robot.domains.registry import IGNORED_SEED_PHRASE, DomainInstance, StaticData
from adaptive_robot.errors import InputError
from adaptive_robot.robot.profile import Profile

STATIC_DATA_KEYS = ("env", "kwargs", "labels", "transitions", "map_seed", "directory")

_DEFAULT_STEP_LIMIT = 100


@dataclass(frozen=True, kw_only=True)
class GymStaticData(StaticData):
    """The result of checking an environment.

    Attributes:
        max_table_steps: The largest ``steps`` for which its table is used, or 0 if it never is.
        location: The key ``directory`` of ``world``, if ``env`` names a module.
        describe_labels: Returns the notes on labels, which later steps can make obsolete.
    """

    max_table_steps: float
    location: dict[str, str]
    describe_labels: Callable[[], Iterable[str]]

    def get_notes(self) -> tuple[str, ...]:
        """Return ``notes``, and one for each label that has not occurred so far."""
        return (*self.notes, *self.describe_labels())

    def inline_files(self, scenario: Document) -> Document:
        """Return ``scenario`` with an absolute ``directory``, and ``transitions`` only if usable.

        Raises:
            InputError: The scenario has an online planner, but there is no table.
        """
        world = scenario["world"] | self.location
        if scenario["steps"] <= self.max_table_steps:
            return scenario | {"world": world}
        if (strategy := scenario["planner"]["strategy"]) != "policy":
            cause = f"'{strategy}' needs the environment's transition table; choose 'policy'"
            raise InputError(cause, key=("planner", "strategy"))
        return scenario | {"world": world | {"transitions": False}}


def load_static_data(world: Document, directory: Path, profile: Profile) -> GymStaticData:
    """Create the environment that ``world`` names, and check its labels and its table.

    Raises:
        InputError: The environment cannot be created or is unsupported, or a label is invalid.
    """
    name, location = world["env"], {}
    if ":" in name:
        module_directory = directory / Path(world.get("directory", "")).expanduser()
        location["directory"] = str(module_directory.resolve())
    if (model := _get_model(world | location)).is_outdated:
        _create_cached_model.cache_clear()
        model = _get_model(world | location)
    environment = model.environment
    truth_table = build_truth_table(environment, world["labels"])
    table = model.get_table(world["transitions"], steps=1)
    mismatch, max_steps = model.check_table(world["transitions"])
    steps = world["kwargs"].get("max_episode_steps") or -1
    if steps < 0:
        steps = environment.created.spec.max_episode_steps or _DEFAULT_STEP_LIMIT
    notes = []
    if mismatch:
        notes.append(
            f"{name} does not keep to its table P, which is therefore not used: {mismatch}"
        )
    elif table and max_steps < math.inf:
        steps = min(steps, int(max_steps))
        notes.append(
            f"{name} truncates at step {max_steps:,}, so its table P is not used for more steps"
        )
    if environment.ignores_seed:
        notes.append(
            f"{name} {IGNORED_SEED_PHRASE}, so its episodes cannot be repeated; call "
            "super().reset(seed=seed), and draw only from self.np_random"
        )
    if not table:
        search_for_labels(environment, truth_table)
    return GymStaticData(
        occupancy_paths={},
        notes=tuple(notes),
        files=tuple(model.sources),
        steps=steps,
        max_table_steps=max_steps if table else 0,
        location=location,
        describe_labels=functools.partial(
            describe_missing_labels, environment, world["labels"], truth_table, table
        ),
    )


def build_instance(scenario: Document, profile: Profile) -> DomainInstance:
    """Return the instance of a fully specified ``scenario``. Its seed selects the initial state."""
    world, key = scenario["world"], derive_stream_key(scenario["seed"], Stream.INSTANCE)
    model = _get_model(world)
    table = model.get_table(world["transitions"], scenario["steps"])
    domain = GymDomain(model.environment, table, world["labels"], model.identities, key)
    rates = GymRates(stochasticity=1.0)
    start = domain.create_state(domain.create_simulator(rates).reset(key))
    return DomainInstance(domain, start, rates, rates)


def list_virtual_hazards(world: Document, *, swerve: bool) -> list[str]:
    """Return no simulated effects, because an environment drives no robot."""
    return []


def _get_model(world: Document) -> EnvironmentModel:
    definitions = world["labels"].values()
    rewards = sorted({float(entry["reward"]) for entry in definitions if isinstance(entry, dict)})
    arguments = [world["env"], world["kwargs"], world.get("directory", "")]
    arguments_json = json.dumps([*arguments, rewards, world.get("map_seed", 0)])
    return _create_cached_model(arguments_json, threading.get_ident())


@functools.lru_cache(maxsize=8)
def _create_cached_model(arguments_json: str, thread_id: int) -> EnvironmentModel:
    """Return the model for the thread ``thread_id``, since threads cannot share an episode."""
    name, kwargs, directory, rewards, map_seed = json.loads(arguments_json)
    return EnvironmentModel(EnvironmentFactory(name, kwargs, Path(directory)), rewards, map_seed)
