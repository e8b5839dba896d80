"""Creates the environment that a scenario names, after importing the user's module."""

from __future__ import annotations

import copy
import importlib
import importlib.util
import sys
import warnings
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from adaptive_robot.domains.gymnasium.seeding import PROCESS_LOCK, seed_all_generators
from adaptive_robot.errors import InputError

_MAX_MESSAGE_LENGTH = 300


class CreatedEnvironment(NamedTuple):
    """An environment that has not been reset.

    Attributes:
        env: The result of ``gymnasium.make``, without the registered time limit.
        spec: Its entry in Gymnasium's registry.
        local_modules: The modules that were imported from the scenario's directory.
    """

    env: Any
    spec: Any
    local_modules: list[ModuleType]

    @property
    def layers(self) -> list[Any]:
        """The wrappers, from the outermost, followed by the unwrapped environment."""
        layers = [self.env]
        while layers[-1] is not self.env.unwrapped and hasattr(layers[-1], "env"):
            layers.append(layers[-1].env)
        return layers


@dataclass(frozen=True)
class EnvironmentFactory:
    """The arguments of ``gymnasium.make``, and the directory in which to look for a module first.

    Attributes:
        name: ``Name-v0``, ``module:Name-v0`` or ``file.py:Name-v0``.
    """

    name: str
    kwargs: dict[str, Any]
    directory: Path

    def create_environment(self, seed: int) -> CreatedEnvironment:
        """Return a new environment, for which ``seed`` determines every random draw.

        Raises:
            InputError: Gymnasium is missing, or the module or the constructor fails.
        """
        if importlib.util.find_spec("gymnasium") is None:
            raise InputError("needs Gymnasium: pip install '.[gym]'", key=("domain",))
        import gymnasium

        options = {"max_episode_steps": -1, "disable_env_checker": True} | self.kwargs
        try:
            with PROCESS_LOCK, warnings.catch_warnings():
                warnings.simplefilter("ignore")  # The exception repeats the warning.
                with seed_all_generators(seed):
                    local_modules = self._import_module()
                with seed_all_generators(seed):
                    env_id = self.name.rpartition(":")[2].strip()
                    env = gymnasium.make(env_id, **copy.deepcopy(options))
                spec = gymnasium.spec(env.unwrapped.spec.id)
        except Exception as error:
            raise convert_environment_error(self.name, "cannot be made", error) from None
        return CreatedEnvironment(env, spec, local_modules)

    def _import_module(self) -> list[ModuleType]:
        """Import the module in ``name``. A local one is executed again, as it may be edited."""
        module_name, directory = self.name.rpartition(":")[0].strip(), self.directory
        if module_name.endswith(".py"):
            path = (directory / Path(module_name).expanduser()).resolve(strict=True)
            module_name, directory = path.stem, path.parent
        if not module_name:
            return []
        path = directory.joinpath(*module_name.split("."))
        if not (path.with_suffix(".py").is_file() or (path / "__init__.py").is_file()):
            importlib.import_module(module_name)
            return []
        package = module_name.partition(".")[0]
        for name in _list_loaded_modules(package):
            del sys.modules[name]
        importlib.invalidate_caches()
        sys.path.insert(0, str(directory))
        try:
            importlib.import_module(module_name)
        finally:
            sys.path.remove(str(directory))
        if str(directory) not in sys.path:  # The environment may import other modules later.
            sys.path.append(str(directory))
        return [sys.modules[name] for name in _list_loaded_modules(package)]


def convert_environment_error(name: str, description: str, error: Exception) -> InputError:
    """Convert an exception of any type, because the environment ``name`` is the user's code."""
    message = " ".join(str(error).split())[:_MAX_MESSAGE_LENGTH]
    cause = f"{name} {description}: {type(error).__name__}: {message}"
    return InputError(cause, key=("world", "env"))


def _list_loaded_modules(package: str) -> list[str]:
    return sorted(name for name in list(sys.modules) if name.partition(".")[0] == package)
