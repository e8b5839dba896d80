"""Marks code as compilable, and computes a fingerprint of everything that a kernel depends on."""

from __future__ import annotations

import hashlib
import pickle
from collections.abc import Iterable, Iterator
from enum import Enum
from types import CodeType, FunctionType, ModuleType
from typing import Any, TypeVar

import numpy as np

Code = TypeVar("Code")

# Every compilable function and class is a key. The value says whether it is inlined.
_inline_flags: dict[Any, bool] = {}


def compilable(code: Code) -> Code:
    """Mark a function, or a ``NamedTuple`` and its methods, as compilable with Numba.

    Compilable code may use numbers, arrays, tuples and other compilable code. It must not allocate
    or use ``:=``. The decorator returns ``code`` unchanged, so it still runs as plain Python.
    """
    _inline_flags[code] = True
    if isinstance(code, type):
        for method in get_methods(code).values():
            _inline_flags.setdefault(method, True)
    return code


def out_of_line(function: Code) -> Code:
    """Mark ``function`` as compilable but never inlined, which suits kernels and large code."""
    _inline_flags[function] = False
    return function


def is_compilable(code: object) -> bool:
    """Return whether ``code`` is marked with ``compilable`` or ``out_of_line``."""
    return isinstance(code, (type, FunctionType)) and code in _inline_flags


def is_inlined(function: FunctionType) -> bool:
    """Return whether the compilable ``function`` is inlined into its callers."""
    return _inline_flags[function]


def get_methods(cls: type) -> dict[str, FunctionType]:
    """Return the methods that ``cls`` defines, by name, without those that ``NamedTuple`` adds."""
    return {
        name: member
        for name, member in vars(cls).items()
        if isinstance(member, FunctionType) and member.__module__ == cls.__module__
    }


def find_reachable_functions(roots: Iterable[Any]) -> list[FunctionType]:
    """Return all functions reachable from ``roots`` (functions and classes), in a stable order."""
    functions: list[FunctionType] = []
    stack = list(roots)
    while stack:
        code = stack.pop()
        if isinstance(code, type):
            stack.extend(get_methods(code).values())
        elif code not in functions:
            functions.append(code)
            values = list(_iterate_captured_values(code))
            stack.extend(filter(is_compilable, values))
            # A function with Numba's @njit has its source function in py_func.
            stack.extend(value.py_func for value in values if hasattr(value, "py_func"))
    return functions


def compute_fingerprint(functions: Iterable[FunctionType], classes: Iterable[Any]) -> str:
    """Return a digest of the code and constants of ``functions`` and the fields of ``classes``."""
    digest = hashlib.sha256(repr([cls._fields for cls in classes]).encode())
    for function in functions:
        digest.update(
            f"{function.__module__}.{function.__qualname__}{_inline_flags.get(function)}".encode()
        )
        for code in _iterate_code_objects(function.__code__):
            literals = [value for value in code.co_consts if not isinstance(value, CodeType)]
            digest.update(code.co_code + repr((literals, code.co_names)).encode())
        for value in _iterate_captured_values(function):
            digest.update(_serialize_constant(value))
    return digest.hexdigest()[:16]


def _serialize_constant(value: Any) -> bytes:
    """Serialize a captured value. A function gives its name, as its body is hashed separately."""
    if isinstance(value, tuple):
        items = b",".join(map(_serialize_constant, value))
        return b"(" + items + repr(getattr(value, "_fields", "")).encode()
    if isinstance(value, type):
        members = (
            [(member.name, member.value) for member in value] if issubclass(value, Enum) else []
        )
        return repr((value.__name__, members, getattr(value, "_fields", ""))).encode()
    if isinstance(value, Enum):
        return _serialize_constant(value.value)
    if isinstance(value, (np.ndarray, np.generic, np.dtype)):
        return pickle.dumps(value)
    is_literal = value is None or isinstance(value, (int, float, complex, str, bytes))
    return repr(value if is_literal else getattr(value, "__name__", type(value).__name__)).encode()


def _iterate_code_objects(code: CodeType) -> Iterator[CodeType]:
    """Yield ``code`` and all code objects that are nested in it."""
    yield code
    for value in code.co_consts:
        if isinstance(value, CodeType):
            yield from _iterate_code_objects(value)


def _iterate_captured_values(function: FunctionType) -> Iterator[Any]:
    """Yield what Numba treats as constant: defaults, closures, globals and module attributes."""
    names = [name for code in _iterate_code_objects(function.__code__) for name in code.co_names]
    queue = [
        *(function.__defaults__ or ()),
        *(cell.cell_contents for cell in function.__closure__ or ()),
        *(function.__globals__[name] for name in names if name in function.__globals__),
    ]
    visited_modules = set()
    while queue:
        value = queue.pop(0)
        if not isinstance(value, ModuleType):
            yield value
        elif value not in visited_modules:
            visited_modules.add(value)
            queue += [vars(value)[name] for name in names if name in vars(value)]
