"""Validates documents against a JSON Schema, with readable error messages."""

from __future__ import annotations

import copy
import json
import reprlib
from collections.abc import Collection, Mapping
from difflib import get_close_matches
from typing import Any

from adaptive_robot.errors import InputError, KeyPath, format_unknown_name
from adaptive_robot.fileio.documents import SourceNumber

Schema = dict[str, Any]

COORDINATE_SCHEMA: Schema = {"type": "number", "minimum": -100_000, "maximum": 100_000}

_TYPE_NAMES = {
    "array": "a list",
    "boolean": "true or false",
    "integer": "a whole number",
    "null": "empty",
    "number": "a number",
    "object": "a mapping of keys to values",
    "string": "text",
}
_LIMIT_MESSAGES = {
    "minimum": "must be at least {limit:,}, not {value}",
    "maximum": "must be at most {limit:,}, not {value}",
    "exclusiveMinimum": "must be above {limit:,}, not {value}",
    "minItems": "must list at least {limit:,}, not {size:,}",
    "maxItems": "must list at most {limit:,}, not {size:,}",
    "minProperties": "must have at least {limit:,}, not {size:,}",
    "maxProperties": "must have at most {limit:,}, not {size:,}",
    "minLength": "must not be empty",
}


def create_object_schema(**properties: Schema) -> Schema:
    """Return the schema of an object that has exactly these ``properties``."""
    required = list(properties)
    return {
        "type": "object",
        "properties": properties,
        "required": required,
        "additionalProperties": False,
    }


def create_array_schema(items: Schema, min_items: int = 0) -> Schema:
    """Return the schema of an array of at least ``min_items`` elements that match ``items``."""
    return {"type": "array", "items": items, "minItems": min_items}


def validate_document(data: Any, schema: Schema) -> Any:
    """Validate ``data``, and return a normalized copy with the schema's defaults filled in.

    Args:
        data: A parsed document.
        schema: A draft 7 schema without ``$ref``.

    Raises:
        InputError: ``data`` does not match ``schema``.
    """
    # Slow to import, and most nodes only read documents that are already validated.
    from jsonschema import Draft7Validator

    if error := next(Draft7Validator(schema).iter_errors(data), None):
        raise _convert_schema_error(error)
    return _normalize_value(data, schema, with_defaults=True)


def normalize_document(data: Any, schema: Schema) -> Any:
    """Return validated ``data`` without defaults, and with numeric names as their source text."""
    return _normalize_value(data, schema, with_defaults=False)


def check_spelling(data: Mapping[str, Any], known_keys: Collection[str], key: KeyPath = ()) -> None:
    """Raise ``InputError`` for an unknown key of ``data`` that resembles a missing known key."""
    for name in data:
        if name not in known_keys and get_close_matches(
            name, set(known_keys) - set(data), cutoff=0.8
        ):
            raise InputError(format_unknown_name("key", name, known_keys), key=(*key, name))


def _convert_schema_error(error: Any) -> InputError:
    key, keyword, limit, value = (
        tuple(error.path),
        error.validator,
        error.validator_value,
        error.instance,
    )
    value_text = (
        json.dumps(value) if value is None or isinstance(value, bool) else reprlib.repr(value)
    )
    known_keys = error.schema.get("properties", {})
    # A misspelt key is also a missing key, and reporting the misspelling is more useful.
    if (
        keyword in ("additionalProperties", "required")
        and error.schema.get("additionalProperties") is False
    ):
        for name in (name for name in value if name not in known_keys):
            return InputError(format_unknown_name("key", name, known_keys), key=(*key, name))
    if keyword == "required":
        check_spelling(value, known_keys, key)
        cause = f"the key '{next(name for name in limit if name not in value)}' is missing"
    elif keyword == "type":
        type_names = [limit] if isinstance(limit, str) else limit
        expected = " or ".join(_TYPE_NAMES[type_name] for type_name in type_names)
        cause = f"must be {expected}, not {value_text}"
        if isinstance(value, str) and value.lstrip("-").replace(".", "", 1).isdecimal():
            cause += "; leave out the quotes"
        elif isinstance(value, bool | None) and "string" in type_names:
            cause += "; put a name such as no, on or null in quotes"
    elif keyword == "enum":
        cause = format_unknown_name("value", str(value), map(str, limit))
    elif keyword == "anyOf":  # A built-in name, or a reference to the user's code.
        cause = format_unknown_name("value", str(value), [*limit[0]["enum"], "module:attribute"])
    elif keyword in _LIMIT_MESSAGES:
        size = len(value) if isinstance(value, (list, dict)) else 0
        cause = _LIMIT_MESSAGES[keyword].format(limit=limit, value=value_text, size=size)
    else:
        cause = error.schema.get("description", error.message)
    return InputError(cause, key=key)


def _normalize_value(data: Any, schema: Schema, *, with_defaults: bool) -> Any:
    if isinstance(data, list):
        subschema = items if isinstance(items := schema.get("items"), dict) else {}
        return [_normalize_value(item, subschema, with_defaults=with_defaults) for item in data]
    if isinstance(data, dict):
        known_keys, additional_schema = (
            schema.get("properties", {}),
            schema.get("additionalProperties"),
        )
        additional_schema = additional_schema if isinstance(additional_schema, dict) else {}
        missing = [
            n for n, subschema in known_keys.items() if "default" in subschema and n not in data
        ]
        defaults = {
            name: copy.deepcopy(known_keys[name]["default"]) for name in missing if with_defaults
        }
        return {
            name: _normalize_value(
                value, known_keys.get(name, additional_schema), with_defaults=with_defaults
            )
            for name, value in (data | defaults).items()
        }
    type_names = schema.get("type", [])
    if not isinstance(data, int | float) or isinstance(data, bool):
        return data
    if "string" in type_names:
        return data.text if isinstance(data, SourceNumber) else str(data)
    # JSON Schema accepts 1e3 as an integer, so it must be converted to one.
    return int(data) if isinstance(data, int) or "integer" in type_names else float(data)
