"""Runs the same source code either as plain Python or compiled with Numba.

The ``@compilable`` decorator does not change its target and does not import Numba. Only a process
that calls ``compile_kernel`` imports Numba. It gets the kernel specialised for the classes of its
arguments, with the compilable code that it calls inlined.
"""

from __future__ import annotations

import functools
import importlib
import os
import sys
import threading
from collections.abc import Callable
from types import NoneType
from typing import Any, TypeVar, cast

import numpy as np

from adaptive_robot.compilation.decorators import (
    compilable,
    get_methods,
    is_compilable,
    out_of_line,
)

__all__ = [
    "Kernel",
    "can_compile",
    "compilable",
    "compile_kernel",
    "find_uncompilable_classes",
    "get_compiler_error",
    "out_of_line",
]

Kernel = TypeVar("Kernel", bound=Callable[..., Any])

# Numba imports coverage if it is installed, and fails on Ubuntu 24.04's version 7.4.
_REQUIREMENTS = "'numba>=0.60,<0.69' 'coverage>=7.6.1'"
_NATIVE_CLASSES = {np.ndarray, int, bool, float, NoneType}
_NATIVE_BASE_CLASSES = (np.ndarray, np.generic, int)
_build_lock = threading.Lock()  # A Dask worker runs episodes on several threads.
os.register_at_fork(
    before=_build_lock.acquire,
    after_in_parent=_build_lock.release,
    after_in_child=_build_lock.release,
)


@functools.cache
def get_compiler_error() -> str | None:
    """Return why Numba is unavailable and how to fix it, or ``None`` if it is available."""
    if (value := os.environ.get("NUMBA_DISABLE_JIT", "0")) != "0":
        return f"Numba is disabled by NUMBA_DISABLE_JIT={value}"
    try:
        importlib.import_module("adaptive_robot.compilation.numba_backend")
    except Exception as error:  # An incompatible dependency of Numba can raise any exception.
        cause = " ".join(f"{type(error).__name__}: {error}".split())
        options = "--user --break-system-packages " if sys.prefix == "/usr" else ""
        command = f"{sys.executable} -m pip install {options}{_REQUIREMENTS}"
        return f"Numba failed to import ({cause}); to install it, run `{command}`"
    return None


def can_compile() -> bool:
    """Return whether Numba is installed, importable and enabled."""
    return get_compiler_error() is None


def compile_kernel(kernel: Kernel, *arguments: object) -> Kernel:
    """Return a version of ``kernel`` that is compiled on its first call, if that is possible.

    Args:
        kernel: A compilable function.
        *arguments: Example arguments. Numbers, arrays and ``None`` are supported, and so are named
            tuples of these that are ``@compilable`` or have no methods.

    Returns:
        A Numba dispatcher, or ``kernel`` itself if Numba is unavailable or an argument is not
        supported.
    """
    with _build_lock:
        return cast(Kernel, _compile_for_classes(kernel, tuple(_collect_classes(arguments, {}))))


def find_uncompilable_classes(*arguments: object) -> list[type]:
    """Return the classes in ``arguments``, at any depth, that prevent compiling a kernel."""
    return [cls for cls in _collect_classes(arguments, {}) if not _is_supported(cls)]


def _is_supported(cls: type) -> bool:
    return hasattr(cls, "_fields") and (is_compilable(cls) or not get_methods(cls))


def _collect_classes(values: tuple[object, ...], classes: dict[type, None]) -> dict[type, None]:
    """Add the non-native classes of ``values`` and their members to the ordered set ``classes``."""
    for value in values:
        if type(value) not in _NATIVE_CLASSES and not isinstance(value, _NATIVE_BASE_CLASSES):
            classes[type(value)] = None
            if isinstance(value, tuple):
                _collect_classes(value, classes)
    return classes


@functools.cache
def _compile_for_classes(kernel: Any, classes: tuple[type, ...]) -> Any:
    if not (all(map(_is_supported, classes)) and can_compile()):
        return kernel
    from adaptive_robot.compilation import numba_backend

    return numba_backend.create_dispatcher(kernel, classes)
