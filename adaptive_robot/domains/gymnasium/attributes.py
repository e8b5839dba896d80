"""Inspects the attributes of an environment, which hold its map and its random generators."""

from __future__ import annotations

import hashlib
import itertools
import sys
from collections import deque
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from adaptive_robot.domains.gymnasium.factory import CreatedEnvironment
from adaptive_robot.domains.gymnasium.seeding import GENERATOR_TYPES

_LIBRARY = "gymnasium"
_MAX_LEAVES = 50_000
_MAX_DEPTH = 8
_MIN_TIMESTAMP = 1e9
_BOOKKEEPING_NAMES = ("spec", "_cached_spec", "_np_random", "_np_random_seed")


class AttributeDigest(NamedTuple):
    """A hash of an attribute's data. ``is_text_or_float`` is also true of clocks and IDs."""

    digest: str
    is_text_or_float: bool


def compute_attribute_digests(created: CreatedEnvironment) -> dict[str, AttributeDigest]:
    """Return a digest of each attribute of the environment, its wrappers and its local modules.

    Timestamps, absolute paths and the objects of other packages are left out.
    """
    layers = [layer for layer in created.layers[:-1] if _get_package(type(layer)) != _LIBRARY]
    owners = [(type(layer).__name__, layer) for layer in (*layers, created.env.unwrapped)]
    owners += [(module.__name__, module) for module in created.local_modules]
    packages = _list_packages(created) - {_LIBRARY}
    digests: dict[str, AttributeDigest] = {}
    for owner_name, owner in owners:
        for name, value in list(vars(owner).items()):
            if name in _BOOKKEEPING_NAMES or name.startswith("__"):
                continue
            leaves = _iterate_leaves(value, packages, set(map(id, created.layers)), _MAX_DEPTH)
            parts = list(filter(None, map(_encode_leaf, itertools.islice(leaves, _MAX_LEAVES))))
            if parts:
                key = f"{owner_name}.{name}"
                earlier = digests[key].digest.encode() if key in digests else b""
                digest = hashlib.sha256(b"\0".join([earlier, *parts])).hexdigest()
                digests[key] = AttributeDigest(digest, isinstance(value, str | float))
    return digests


def find_generators(created: CreatedEnvironment) -> list[Any]:
    """Return the random generators in the environment, its wrappers, its spaces and its modules."""
    packages = _list_packages(created) | {_LIBRARY}
    module_names = {type(layer).__module__ for layer in created.layers}
    modules = [sys.modules[name] for name in sorted(module_names) if name in sys.modules]
    owners = [*created.layers, *modules, *created.local_modules]
    visited_ids = set(map(id, created.layers))
    return [
        leaf
        for owner in owners
        for name, value in list(vars(owner).items())
        if not name.startswith("__")
        for leaf in itertools.islice(
            _iterate_leaves(value, packages, visited_ids, _MAX_DEPTH), _MAX_LEAVES
        )
        if isinstance(leaf, GENERATOR_TYPES)
    ]


def _list_packages(created: CreatedEnvironment) -> set[str]:
    local_packages = {module.__name__.partition(".")[0] for module in created.local_modules}
    return local_packages | {_get_package(type(layer)) for layer in created.layers}


def _get_package(cls: type) -> str:
    return str(cls.__module__).partition(".")[0]


def _iterate_leaves(
    value: Any, packages: Collection[str], visited_ids: set[int], depth: int
) -> Iterator[Any]:
    """Yield the contents of containers, and of the classes and instances of ``packages``."""
    children: Any
    if isinstance(value, Mapping):
        children = itertools.chain.from_iterable(list(value.items()))
    elif isinstance(value, list | tuple | deque):
        children = value
    elif isinstance(value, set | frozenset):
        children = sorted(value, key=repr)
    elif _get_package(value if isinstance(value, type) else type(value)) in packages:
        members = {} if id(value) in visited_ids else getattr(value, "__dict__", {})
        visited_ids.add(id(value))
        children = [member for name, member in members.items() if not name.startswith("__")]
    else:
        yield value
        return
    for child in children if depth else ():
        yield from _iterate_leaves(child, packages, visited_ids, depth - 1)


def _encode_leaf(value: Any) -> bytes:
    if isinstance(value, np.ndarray):
        return b"" if value.dtype.hasobject else value.tobytes()
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, int | float):
        return repr(value).encode() if abs(value) < _MIN_TIMESTAMP else b""
    if isinstance(value, str):
        return b"" if Path(value).is_absolute() else ascii(value).encode()
    return value if isinstance(value, bytes) else b""
