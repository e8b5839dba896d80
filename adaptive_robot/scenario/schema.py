"""Assembles the JSON Schema of scenarios, which also defines their defaults.

This package's ``schema.json`` has the keys that all domains share. Each built-in domain has a
``schema.json`` in its directory, which applies if the scenario's ``domain`` names that domain.
The ``definitions`` of all files form one namespace.
"""

from __future__ import annotations

import functools
import json
from importlib import resources
from typing import Any

from adaptive_robot.domains.registry import DOMAINS
from adaptive_robot.fileio.json_schema import Schema
from adaptive_robot.fileio.plugins import is_reference

FORMAT_VERSION = 1

_ANY_DOMAIN = ""
_CUSTOM_DOMAIN = ":"


def get_scenario_schema(domain: object = None) -> Schema:
    """Return the schema for scenarios of ``domain``, with all references inlined.

    If ``domain`` is not a valid domain name, the result has only the keys that all domains share.
    """
    schemas = _create_domain_schemas()
    name = _CUSTOM_DOMAIN if is_reference(domain) else str(domain)
    return schemas.get(name, schemas[_ANY_DOMAIN])


def get_event_schema(domain: str) -> Schema:
    """Return the schema for one entry of ``events`` in a scenario of ``domain``."""
    schema: Schema = get_scenario_schema(domain)["properties"]["events"]["items"]
    return schema


def format_schema() -> str:
    """Return the schema for all domains as JSON text, for use in editors."""
    return json.dumps(_assemble_schema(), indent=2) + "\n"


def _assemble_schema() -> Schema:
    """Return the shared schema, with an ``if``/``then`` branch for each built-in domain."""
    schema = _read_schema("scenario")
    schema["properties"]["domain"]["anyOf"][0]["enum"] = list(DOMAINS)
    schema["definitions"] |= _read_schema("domains/graph")["definitions"]
    branches = []
    for name in DOMAINS:
        domain_schema = _read_schema(f"domains/{name}")
        schema["definitions"] |= domain_schema.pop("definitions")
        condition = {"required": ["domain"], "properties": {"domain": {"const": name}}}
        branches.append({"if": condition, "then": domain_schema})
    schema["allOf"] = [*branches, *schema["allOf"]]
    return schema


def _read_schema(directory: str) -> Schema:
    path = resources.files("adaptive_robot") / directory / "schema.json"
    schema: Schema = json.loads(path.read_text(encoding="utf-8"))
    return schema


@functools.cache
def _create_domain_schemas() -> dict[str, Schema]:
    """Merge each domain's branch with the shared keys, so that one schema has all its defaults."""
    schema = _assemble_schema()
    definitions = schema.pop("definitions")
    shared = _inline_references(schema, definitions)
    schemas = {_ANY_DOMAIN: shared}
    for branch in shared.pop("allOf"):
        name = branch["if"]["properties"]["domain"].get("const", _CUSTOM_DOMAIN)
        schemas[name] = _merge_schemas(shared, branch["then"])
    return schemas


def _inline_references(node: Any, definitions: Schema) -> Any:
    """Replace each ``$ref`` by its definition. Resolving them would dominate validation time."""
    if isinstance(node, list):
        return [_inline_references(item, definitions) for item in node]
    if not isinstance(node, dict):
        return node
    inlined = {
        key: _inline_references(value, definitions) for key, value in node.items() if key != "$ref"
    }
    if "$ref" not in node:
        return inlined
    definition = definitions[node["$ref"].rpartition("/")[2]]
    return _merge_schemas(_inline_references(definition, definitions), inlined)


def _merge_schemas(base: Any, override: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(override, dict)):
        return override
    return base | {key: _merge_schemas(base.get(key), value) for key, value in override.items()}
