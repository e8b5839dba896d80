"""An environment together with what was found out about it: its identity and its usable table."""

from __future__ import annotations

import functools
import json
from collections.abc import Sequence
from pathlib import Path

from adaptive_robot.core.finite_domain import TransitionTable
from adaptive_robot.domains.gymnasium.declared_table import (
    TABLE_ATTRIBUTES,
    MalformedTableError,
    read_declared_table,
)
from adaptive_robot.domains.gymnasium.factory import EnvironmentFactory
from adaptive_robot.domains.gymnasium.map_identity import create_seeded_environment
from adaptive_robot.domains.gymnasium.table_check import TableCheck, check_table

TRUSTED = "trusted"
"""The value of ``world.transitions`` by which a user vouches for wrappers and subclasses."""


class EnvironmentModel:
    """A checked environment.

    Attributes:
        environment: The environment.
        identities: The text that identifies it in policy files, then any that was used earlier.
        sources: The content of each of its files in the scenario's directory, when it was created.
    """

    def __init__(
        self, factory: EnvironmentFactory, rewards: Sequence[float], map_seed: int
    ) -> None:
        """Create the environment, and raise ``InputError`` if it is invalid or unsupported."""
        self.environment, map_identity = create_seeded_environment(factory, rewards, map_seed)
        modules = self.environment.created.local_modules
        paths = [Path(module.__file__) for module in modules if module.__file__]
        self.sources = {path: path.read_bytes() for path in paths}
        self._table: TransitionTable | None = None
        self._table_defect: str | None = None
        checksums: list[int] = []
        has_table = all(
            hasattr(self.environment.created.env.unwrapped, n) for n in TABLE_ATTRIBUTES
        )
        if has_table and map_identity.episode_attributes & TABLE_ATTRIBUTES:
            self._table_defect = "reset changes it, so a certificate is over all maps that it draws"
        elif has_table:
            try:
                self._table, checksums = read_declared_table(self.environment)
            except MalformedTableError as error:
                self._table_defect = f"it does not match the spaces ({error})"
        self._check_table = functools.cache(self._run_table_check)

        arguments = [factory.name, factory.kwargs, checksums]
        identities = [[*arguments, map_identity.digest]] if map_identity.digest else []
        # Earlier releases had no digest, so only the table tells which map they drew.
        if checksums or not map_identity.depends_on_seed:
            identities.append(arguments)
        self.identities = [json.dumps(identity, sort_keys=True) for identity in identities]

    @property
    def is_outdated(self) -> bool:
        """Whether one of ``sources`` has changed."""
        sources = self.sources.items()
        return any(not path.is_file() or path.read_bytes() != content for path, content in sources)

    def check_table(self, transitions: bool | str) -> TableCheck:
        """Return the cached check of the table, for the value of ``world.transitions``."""
        return self._check_table(transitions == TRUSTED) if transitions else TableCheck()

    def get_table(self, transitions: bool | str, steps: int) -> TransitionTable | None:
        """Return the table, if ``world.transitions`` allows it and it is valid for ``steps``."""
        mismatch, max_steps = self.check_table(transitions)
        return self._table if transitions and not mismatch and steps <= max_steps else None

    def _run_table_check(self, trusts_overrides: bool) -> TableCheck:
        if not self._table:
            return TableCheck(self._table_defect)
        return check_table(self.environment, self._table, trusts_overrides=trusts_overrides)
