"""Reads and writes YAML and JSON files. Errors name the file, the line and the key."""

from __future__ import annotations

import json
import math
import os
import re
import reprlib
import unicodedata
import uuid
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from adaptive_robot.errors import InputError, KeyPath

MAX_CHARACTERS = 32_000_000
MAX_YAML_CHARACTERS = 2_000_000
MAX_VALUES = 300_000
MAX_DEPTH = 20

_TAG_PREFIX = "tag:yaml.org,2002:"
# YAML 1.1 would parse 5e-3 as a string, 010 as 8 and 1:30 as 90, which users do not expect.
_INTEGER = re.compile(r"[-+]?[0-9][0-9_]{0,30}")
_DECIMAL = re.compile(r"[-+]?([0-9][0-9_]*\.?[0-9_]*|\.[0-9]+)([eE][-+]?[0-9]+)?")


class SourceNumber:
    """A number with its source ``text``, in case the schema makes it a name such as ``007``."""

    text: str


class _SourceInt(SourceNumber, int):
    pass


class _SourceFloat(SourceNumber, float):
    pass


@dataclass(frozen=True)
class Source:
    """A parsed document.

    Attributes:
        name: The file name that errors report.
        data: The parsed content.
        lines: The line number of each key path.
    """

    name: str
    data: Any
    lines: dict[KeyPath, int] = field(default_factory=dict)

    @contextmanager
    def add_error_location(self) -> Iterator[None]:
        """Add the file name and the key's line to any ``InputError`` raised in the context."""
        try:
            yield
        except InputError as error:
            if not error.file:
                error.file = self.name
                prefixes = (error.key[:end] for end in range(len(error.key), 0, -1))
                line = next((self.lines[key] for key in prefixes if key in self.lines), 0)
                error.line = error.line or line
            raise


def read_yaml(path: Path) -> Source:
    """Read the YAML file ``path``, with all keys as strings, or raise ``InputError``."""
    return parse_yaml(_read_text(path), str(path))


def read_json(path: Path) -> Source:
    """Read the JSON file ``path``, or raise ``InputError``."""
    try:
        return Source(
            str(path), json.loads(_read_text(path), object_pairs_hook=_create_unique_dict)
        )
    except json.JSONDecodeError as error:
        raise InputError(f"not JSON: {error.msg}", file=str(path), line=error.lineno) from None
    except InputError as error:
        raise InputError(error.cause, file=str(path)) from None
    except (RecursionError, ValueError):
        raise InputError("nested too deeply, or holds a huge number", file=str(path)) from None


def parse_yaml(text: str, name: str) -> Source:
    """Parse the YAML ``text``, or raise an ``InputError`` that reports ``name`` as the file."""
    if len(text) > MAX_YAML_CHARACTERS:
        raise InputError(f"longer than {MAX_YAML_CHARACTERS:,} characters", file=name)
    builder = _Builder()
    with Source(name, None, builder.lines).add_error_location():
        try:
            # YAML rejects a trailing tab, and does not treat a no-break space as whitespace.
            trimmed = "\n".join(line.rstrip() for line in text.replace("\xa0", " ").split("\n"))
            _check_size(trimmed)
            root = yaml.compose(trimmed, yaml.CSafeLoader)
        except yaml.MarkedYAMLError as error:
            raise _convert_yaml_error(error, text) from None
        except (yaml.YAMLError, ValueError, OverflowError) as error:
            raise InputError(f"not YAML: {str(error).splitlines()[0]}") from None
        return Source(name, root and builder.build_value(root, ()), builder.lines)


def check_format(data: Mapping[str, Any], max_version: int) -> None:
    """Raise ``InputError`` if the ``format`` of ``data`` is newer than ``max_version``."""
    if isinstance(version := data.get("format"), int | float) and version > max_version:
        cause = (
            f"{version} is newer than this release, which reads format {max_version}; upgrade it"
        )
        raise InputError(cause, key=("format",))


def check_replaceable(path: Path, *, force: bool) -> None:
    """Raise ``InputError`` if ``path`` exists and ``force`` is false."""
    if path.exists() and not force:
        raise InputError("exists already; give --force to replace it", file=str(path))


def write_atomically(path: Path, text: str) -> None:
    """Write ``text`` to ``path``, so that a reader never finds a partly written file."""
    path = path.resolve()
    temporary_path = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with temporary_path.open("x", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def dump_yaml(data: Any) -> str:
    """Return ``data`` as YAML that ``parse_yaml`` reads back unchanged."""
    return yaml.dump(
        data,
        Dumper=_Dumper,
        sort_keys=False,
        allow_unicode=True,
        default_flow_style=None,
        width=100,
    )


class _Dumper(yaml.SafeDumper):
    """Also quotes strings such as ``08`` and ``5e3``, which would be read back as numbers."""

    def ignore_aliases(self, data: Any) -> bool:
        return True


_Dumper.add_implicit_resolver(_TAG_PREFIX + "float", re.compile(f"(?:{_DECIMAL.pattern})$"), None)


def _read_text(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_CHARACTERS + 1)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}", file=str(path)) from None
    except UnicodeDecodeError:
        raise InputError("not UTF-8 text; save it as UTF-8", file=str(path)) from None
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"longer than {MAX_CHARACTERS:,} characters", file=str(path))
    return text


def _create_unique_dict(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(entries := dict(pairs)) < len(pairs):
        name = Counter(name for name, _ in pairs).most_common(1)[0][0]
        values = " and as ".join(reprlib.repr(value) for key, value in pairs[:50] if key == name)
        raise InputError(f"the key '{name}' is repeated, as {values}")
    return entries


def _check_size(text: str) -> None:
    """Check the limits before composing, because deep nesting overflows libyaml's stack."""
    depth = values = 0
    for event in yaml.parse(text, yaml.CSafeLoader):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        values += isinstance(event, yaml.NodeEvent)
        _check_limits(depth - 1, values)


def _check_limits(depth: int, values: int, characters: int = 0) -> None:
    if depth > MAX_DEPTH:
        raise InputError(f"nested more than {MAX_DEPTH} deep")
    if values > MAX_VALUES:
        raise InputError(f"expands to more than {MAX_VALUES:,} values")
    if characters > MAX_YAML_CHARACTERS:
        raise InputError(f"expands to more than {MAX_YAML_CHARACTERS:,} characters")


def _convert_yaml_error(error: yaml.MarkedYAMLError, text: str) -> InputError:
    cause = ", ".join(filter(None, (error.context, error.problem)))
    is_colon_missing = "simple key" in cause
    mark = error.context_mark if is_colon_missing else error.problem_mark
    lines = text.split("\n")
    line = min(mark.line + 1, len(lines)) if mark else 0
    if "\t" in lines[line - 1].rstrip():
        cause += "; use spaces, not tabs"
    elif is_colon_missing:
        cause += "; write a key, a colon and a space"
    return InputError(f"not YAML: {cause}", line=line)


class _Builder:
    """Converts YAML nodes to data, records lines, and rejects duplicate keys and alias bombs."""

    def __init__(self) -> None:
        self.lines: dict[KeyPath, int] = {}
        self._value_count = self._character_count = 0

    def build_value(self, node: yaml.Node, key: KeyPath) -> Any:
        self._value_count += 1
        _check_limits(len(key), self._value_count, self._character_count)
        self.lines.setdefault(key, node.start_mark.line + 1)
        if isinstance(node, yaml.MappingNode):
            return self._build_mapping(node, key)
        if isinstance(node, yaml.SequenceNode):
            return [self.build_value(item, (*key, index)) for index, item in enumerate(node.value)]
        return _parse_scalar(node, self._read_scalar_text(node), key)

    def _read_scalar_text(self, node: yaml.Node) -> str:
        self._character_count += len(node.value)
        return unicodedata.normalize("NFC", node.value)

    def _build_mapping(self, node: yaml.MappingNode, key: KeyPath) -> dict[str, Any]:
        merged_entries: dict[str, Any] = {}
        entries: dict[str, Any] = {}
        for name_node, value_node in node.value:
            line = name_node.start_mark.line + 1
            if not isinstance(name_node, yaml.ScalarNode):
                raise InputError("a key must be plain text", key=key, line=line)
            name = self._read_scalar_text(name_node)
            if name in entries:
                first_line = self.lines[(*key, name)]
                raise InputError(
                    f"repeats the key on line {first_line}", key=(*key, name), line=line
                )
            self.lines[(*key, name)] = line
            value = self.build_value(value_node, (*key, name))
            bases = value if isinstance(value, list) else [value]
            if name_node.tag == _TAG_PREFIX + "merge" and all(
                isinstance(base, dict) for base in bases
            ):
                for base in bases:
                    merged_entries = base | merged_entries
            else:
                entries[name] = value
        return merged_entries | entries


def _parse_scalar(node: yaml.Node, text: str, key: KeyPath) -> Any:
    if getattr(node, "style", None):
        return text
    if node.tag == _TAG_PREFIX + "null":
        return None
    if node.tag == _TAG_PREFIX + "bool":
        return text.lower() in ("true", "yes", "on")
    if _INTEGER.fullmatch(text):
        return _attach_source_text(int(text.replace("_", "")), text)
    if _DECIMAL.fullmatch(text):
        number = float(text.replace("_", ""))
        if not math.isfinite(number):
            raise InputError(f"{text[:40]} is too large a number", key=key)
        return _attach_source_text(number, text)
    return text


def _attach_source_text(number: float, text: str) -> float:
    if str(number) == text:
        return number
    source_number = _SourceInt(number) if isinstance(number, int) else _SourceFloat(number)
    source_number.text = text
    return source_number
