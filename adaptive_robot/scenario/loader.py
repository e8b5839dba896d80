"""Applies overrides to a scenario's source, validates it, and reads the files that it names."""

from __future__ import annotations

import copy
import dataclasses
import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from adaptive_robot.core.state import Document
from adaptive_robot.domains.registry import OCCUPANCY_KEYS, StaticData, get_domain_loader
from adaptive_robot.errors import InputError, KeyPath, add_key_prefix
from adaptive_robot.fileio import plugins, resources
from adaptive_robot.fileio.documents import Source, check_format
from adaptive_robot.fileio.json_schema import normalize_document, validate_document
from adaptive_robot.planning.budget import check_settings
from adaptive_robot.robot.profile import Profile, compute_team_profile
from adaptive_robot.scenario import robots
from adaptive_robot.scenario.overrides import Override, apply_override
from adaptive_robot.scenario.sampling import InstanceSampler
from adaptive_robot.scenario.schema import FORMAT_VERSION, get_scenario_schema

_PATH_KEYS = (*OCCUPANCY_KEYS, "graph", "model", "policy")
_PLUGIN_KEYS = ("domain", "strategy")


class ScenarioLoader:
    """Loads a scenario, and tracks the line or the override that each key came from.

    A shallow copy can load further overrides without affecting the original. Both share their
    static data and their input files, since a roadmap takes seconds to build.

    Attributes:
        directory: The base directory of the scenario's relative paths.
        input_files: An ordered set of the files that this loader and its copies have read.
    """

    def __init__(self, source: Source, model_defaults: Mapping[str, float] | None = None) -> None:
        """Prepare to load ``source``, with ``model_defaults`` for keys that a profile omits."""
        self.directory = Path(source.name).parent
        self.input_files = {Path(source.name): None}
        self._source = source
        self._model_defaults = model_defaults
        self._origins: dict[KeyPath, str] = {}
        self._profiles: list[Profile] = []
        self._static_data_cache: dict[str, StaticData] = {}

    def load_scenario(self, overrides: Iterable[Override]) -> InstanceSampler:
        """Apply ``overrides`` after all earlier ones, and return a sampler for the result.

        Raises:
            InputError: The scenario, an override or a file that they name is invalid.
        """
        with self.locate_errors():
            data = self._apply_overrides(overrides)
            _check_header(data)
            schema = get_scenario_schema(data.get("domain"))
            document: Document = validate_document(data, schema)
            self._source = dataclasses.replace(self._source, data=normalize_document(data, schema))
            self._resolve_plugins(document)
            document["events"] = document["events"] or []
            robots.assign_robot_names(document)
            self._profiles = robots.load_profiles(document, self.directory, self._model_defaults)
            static_data = self._load_static_data(document)
            document.setdefault("steps", static_data.steps)
        for robot in document["robots"]:
            if isinstance(robot["model"], str):
                self.input_files[resources.find_file("robot", robot["model"], self.directory)] = (
                    None
                )
        self.input_files.update(dict.fromkeys(static_data.files))
        return InstanceSampler(document, static_data, self._profiles, static_data.occupancy_paths)

    @property
    def has_explicit_seed(self) -> bool:
        """Whether the source or an override states ``seed``."""
        return "seed" in self._source.data

    def get_source_document(self) -> Document:
        """Return the source with its overrides and absolute paths, but without defaults."""
        document: Document = _make_paths_absolute(self._source.data, self.directory)
        if ("seed",) in self._origins:
            del document["seed"]  # An overridden seed belongs to one run, not to the scenario.
        if self._model_defaults:
            entries = document.get("robots", [{}])
            document["robots"] = robots.inline_profiles(entries, self._profiles)
        return document

    @contextmanager
    def locate_errors(self) -> Iterator[None]:
        """Add the file and line, or the override's origin, to an ``InputError`` in the block."""
        with self._source.add_error_location():
            try:
                yield
            except InputError as error:
                is_in_file = error.key in self._source.lines
                for key, origin in reversed(self._origins.items()):
                    is_descendant = error.key[: len(key)] == key
                    is_ancestor = key[: len(error.key)] == error.key
                    if not error.file and (is_descendant or (is_ancestor and not is_in_file)):
                        error.file = origin
                raise

    def _apply_overrides(self, overrides: Iterable[Override]) -> Document:
        """Return a copy of the source's data with ``overrides``, and record their origins."""
        data = copy.deepcopy(self._source.data)
        if not isinstance(data, dict):
            raise InputError("expected a mapping with the keys format, domain and world")
        robots.expand_robot_count(data)
        for override in overrides:
            # Not updated in place, since copies of this loader share the dictionary.
            self._origins = self._origins | {apply_override(data, override): override.origin}
            robots.expand_robot_count(data)
        return data

    def _resolve_plugins(self, document: Document) -> None:
        """Make references to custom code valid in any process, and check the planner settings."""
        planner = document["planner"]
        for section, key in ((document, "domain"), (planner, "strategy")):
            if plugins.is_reference(section[key]):
                section[key] = plugins.resolve_reference(section[key], self.directory)
        with add_key_prefix("planner"):
            check_settings(planner)
        if plugins.is_reference(planner["strategy"]):
            self.input_files[plugins.get_source_path(planner["strategy"])] = None

    def _load_static_data(self, document: Document) -> StaticData:
        world, profile = document["world"], compute_team_profile(self._profiles)
        domain_loader = get_domain_loader(document)
        static_values = map(world.get, domain_loader.STATIC_DATA_KEYS)
        key = json.dumps([document["domain"], *static_values, profile.min_clearance])
        if key not in self._static_data_cache:
            self._static_data_cache[key] = domain_loader.load_static_data(
                world, self.directory, profile
            )
        return self._static_data_cache[key]


def _check_header(data: Document) -> None:
    """Check ``format`` and ``domain`` first, since an error in either invalidates other keys."""
    check_format(data, FORMAT_VERSION)
    properties = get_scenario_schema()["properties"]
    validate_document(data, {"properties": {key: properties[key] for key in ("format", "domain")}})


def _make_paths_absolute(data: Any, directory: Path, key: str = "") -> Any:
    """Return a copy of ``data``, the value of ``key``, with absolute file and plugin paths."""
    if isinstance(data, dict):
        return {name: _make_paths_absolute(value, directory, name) for name, value in data.items()}
    if isinstance(data, list):
        return [_make_paths_absolute(item, directory, key) for item in data]
    leaf_key = key.rpartition(".")[2]  # The axes of an adaptation space have dotted keys.
    if leaf_key in _PLUGIN_KEYS and plugins.is_reference(data):
        return plugins.resolve_reference(data, directory)
    is_path = isinstance(data, str) and leaf_key in _PATH_KEYS
    if is_path and (path := resources.resolve_path(data, directory)).is_file():
        return str(path.resolve())
    return data
