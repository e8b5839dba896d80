"""Loads users' code, which a scenario names as ``module:attribute`` or ``file.py:attribute``."""

from __future__ import annotations

import hashlib
import importlib
import inspect
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from adaptive_robot.errors import InputError, format_unknown_name


def is_reference(name: object) -> bool:
    """Return whether ``name`` refers to a user's code, and not to a built-in."""
    return isinstance(name, str) and ":" in name


def resolve_reference(reference: str, directory: Path) -> str:
    """Return ``reference`` with an absolute path, if it names a file relative to ``directory``."""
    module, _, attribute = (part.strip() for part in reference.rpartition(":"))
    is_file = module.endswith(".py")
    path = directory / Path(module if is_file else f"{module.replace('.', '/')}.py").expanduser()
    return f"{path.resolve() if is_file or path.is_file() else module}:{attribute}"


def get_source_path(reference: str) -> Path:
    """Return the path of the module that ``reference`` names."""
    return Path(_import_module(reference).__file__ or "")


def load_reference(reference: str) -> Callable[..., Any]:
    """Return the class or function that ``reference`` names. A changed file is executed again.

    Raises:
        InputError: The module fails to import, or has no such callable.
    """
    module, attribute = _import_module(reference), reference.rpartition(":")[2]
    target: Callable[..., Any] | None = getattr(module, attribute, None)
    if not callable(target):
        names = (
            n for n, v in vars(module).items() if getattr(v, "__module__", "") == module.__name__
        )
        raise InputError(format_unknown_name("class or function", attribute, names))
    return target


def check_keywords(
    function: Callable[..., Any], keywords: Mapping[str, Any], positional_count: int = 0
) -> None:
    """Raise ``InputError`` unless ``function`` can be called with ``keywords``.

    The caller passes the first ``positional_count`` parameters itself.
    """
    parameters = list(inspect.signature(function).parameters.values())[positional_count:]
    named_parameters = {
        p.name: p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)
    }
    if all(parameter.kind != parameter.VAR_KEYWORD for parameter in parameters):
        for key in (key for key in keywords if key not in named_parameters):
            raise InputError(format_unknown_name("key", str(key), named_parameters), key=(key,))
    for name, parameter in named_parameters.items():
        if parameter.default is parameter.empty and name not in keywords:
            raise InputError(f"the key '{name}' is missing")


@contextmanager
def convert_user_errors(reference: str) -> Iterator[None]:
    """Convert any exception to an ``InputError`` at the innermost line in the user's module."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        module = reference.rpartition(":")[0]
        file = getattr(sys.modules.get(module), "__file__", None) or module
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == file]
        if isinstance(error, SyntaxError):
            lines, file = [error.lineno], error.filename or file
        cause = f"{type(error).__name__}: {getattr(error, 'msg', error)}"
        raise InputError(cause, file=file, line=(lines and lines[-1]) or 0) from error


def _import_module(reference: str) -> ModuleType:
    name = reference.rpartition(":")[0]
    with convert_user_errors(reference):
        if not name.endswith(".py"):
            return importlib.import_module(name)
        # The name depends on the content, so that a long-lived process sees edits to the file.
        path = Path(name)
        source = path.read_bytes()
        module_name = f"own_{hashlib.sha256(bytes(path) + source).hexdigest()[:12]}"
        if module_name not in sys.modules:
            if str(path.parent) not in sys.path:  # It may import modules beside it.
                sys.path.append(str(path.parent))
            sys.modules[module_name] = module = ModuleType(module_name)
            module.__file__ = name
            try:
                exec(compile(source, name, "exec", dont_inherit=True), vars(module))
            except BaseException:
                del sys.modules[module_name]
                raise
        return sys.modules[module_name]
