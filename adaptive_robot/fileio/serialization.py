"""Converts dataclasses and named tuples to and from JSON objects with explicit keys.

A stored or transmitted key is declared with ``json_keys``, so renaming a field changes no format.
"""

from __future__ import annotations

import dataclasses
import functools
import math
import types
import typing
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

T = TypeVar("T")

_keys_by_type: dict[type, dict[str, str]] = {}


class OptionalKey(str):
    """A key that was added to a released format. It is omitted if its value is empty."""


def json_keys(**keys: str) -> Callable[[type[T]], type[T]]:
    """Return a class decorator that declares the JSON key of each field, in output order.

    Args:
        **keys: The key of each field. A subclass inherits the keys of its base class.

    Raises:
        TypeError: The decorated class has other fields than ``keys`` names.
    """

    def register_keys(cls: Any) -> Any:
        all_keys = _keys_by_type.get(cls.__base__, {}) | keys
        fields = cls._fields if issubclass(cls, tuple) else cls.__dataclass_fields__
        if mismatch := all_keys.keys() ^ set(fields):
            raise TypeError(f"json_keys and the fields of {cls.__name__} differ in {mismatch}")
        _keys_by_type[cls] = all_keys
        return cls

    return register_keys


def get_json_keys(cls: Any) -> Mapping[str, str]:
    """Return the key of each field. A user's named tuple has its field names as its keys."""
    return _keys_by_type.get(cls) or {name: name for name in cls._fields}


def to_document(value: Any) -> dict[str, Any]:
    """Return the fields of ``value`` by their JSON keys. Nested objects are not converted."""
    return {
        key: getattr(value, name)
        for name, key in get_json_keys(type(value)).items()
        if type(key) is str or getattr(value, name)
    }


def from_document(cls: type[T], document: Mapping[str, Any]) -> T:
    """Construct ``cls`` from an already validated document. Keys that it lacks are ignored."""
    return cls(**_to_fields(cls, document))


def replace_by_keys(value: T, changes: Mapping[str, Any]) -> T:
    """Return a copy of ``value`` with ``changes`` applied, which are given by JSON key."""
    return from_document(type(value), to_document(value) | dict(changes))


@functools.cache
def create_parser(annotation: Any) -> Callable[[Any], Any]:
    """Return a function that converts untrusted JSON data to the type ``annotation``.

    The function coerces nothing but integers to floats. It raises ``TypeError`` for a wrong type,
    a missing key or a non-finite number.
    """
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if annotation is Any:
        return lambda value: value
    if origin in (types.UnionType, typing.Union):
        parse_value = create_parser(arguments[0])
        return lambda value: None if value is None else parse_value(value)
    if origin is tuple:
        parse_item = create_parser(arguments[0])
        return lambda value: tuple(map(parse_item, _check_type(list, value)))
    if origin is dict:
        parse_item = create_parser(arguments[1])
        return lambda value: {k: parse_item(v) for k, v in _check_type(dict, value).items()}
    if dataclasses.is_dataclass(annotation):
        hints, keys = typing.get_type_hints(annotation), get_json_keys(annotation)
        fields = [(name, key, create_parser(hints[name])) for name, key in keys.items()]
        return functools.partial(_parse_dataclass, annotation, fields)
    return _parse_float if annotation is float else functools.partial(_check_type, annotation)


def _to_fields(cls: type, document: Mapping[str, Any]) -> dict[str, Any]:
    return {name: document[key] for name, key in get_json_keys(cls).items() if key in document}


def _parse_dataclass(
    cls: Any, fields: list[tuple[str, str, Callable[[Any], Any]]], value: Any
) -> Any:
    document = _check_type(dict, value)
    return cls(**{name: parse(document[key]) for name, key, parse in fields if key in document})


def _check_type(expected_type: type, value: Any) -> Any:
    if type(value) is not expected_type:
        raise TypeError(f"expected {expected_type.__name__}, found {type(value).__name__}")
    return value


def _parse_float(value: Any) -> float:
    if type(value) not in (int, float) or not math.isfinite(value):
        raise TypeError(f"expected a finite number, found {value!r:.40}")
    return float(value)
