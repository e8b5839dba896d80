"""The exception for invalid user input, and helpers that add its location."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

EXIT_BAD_INPUT = 2
"""The exit status for an ``InputError``."""

KeyPath = tuple[str | int, ...]
"""A path into a document, such as ``("events", 0, "at")``."""


class InputError(Exception):
    """Invalid user input, formatted as ``file:line: key: cause`` without the unknown parts.

    Attributes:
        cause: What is wrong.
        key: The path of the offending value within its document.
        file: The file, option or topic that the value came from.
        line: The line number, from 1, or 0 if it is unknown.
    """

    def __init__(self, cause: str, *, key: KeyPath = (), file: str = "", line: int = 0) -> None:
        super().__init__(cause)
        self.cause = cause
        self.key = key
        self.file = file
        self.line = line

    def __str__(self) -> str:
        location = f"{self.file}:{self.line}" if self.line else self.file
        key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in self.key)
        return to_printable(": ".join(filter(None, (location, key.removeprefix("."), self.cause))))


def to_printable(text: str) -> str:
    """Return ``text`` without unprintable characters, which could control a terminal."""
    return "".join(character if character.isprintable() else "?" for character in text)


@contextmanager
def add_key_prefix(*key: str | int) -> Iterator[None]:
    """Prepend ``key`` to the key path of any ``InputError`` raised in the context."""
    try:
        yield
    except InputError as error:
        if error.file:
            raise InputError(str(error), key=key) from None
        error.key = key + error.key
        raise


@contextmanager
def convert_write_errors(path: object) -> Iterator[None]:
    """Convert an ``OSError`` raised in the context to an ``InputError`` that names ``path``."""
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot be written: {error.strerror}", file=str(path)) from None


def check_ranges(options: object, ranges: Mapping[str, tuple[float, float]]) -> None:
    """Check that each named attribute of ``options`` is ``None`` or within its inclusive range.

    Raises:
        InputError: A value is out of range. The error names it as a command-line option.
    """
    for name, (minimum, maximum) in ranges.items():
        value = getattr(options, name)
        if value is not None and not minimum <= value <= maximum:
            cause = f"must be between {minimum:,} and {maximum:,}, not {value}"
            raise InputError(cause, file=f"--{name.replace('_', '-')}")


def format_unknown_name(category: str, name: str, known_names: Iterable[str]) -> str:
    """Return a message that ``name`` is unknown, with the closest match or the valid choices."""
    choices = list(known_names)
    choices_by_folded_name = {choice.casefold(): choice for choice in choices}
    if matches := difflib.get_close_matches(name.casefold(), choices_by_folded_name, n=1):
        return f"unknown {category} '{name}'; did you mean '{choices_by_folded_name[matches[0]]}'?"
    if not choices:
        return f"unknown {category} '{name}'; there are none"
    choice_list = ", ".join(choices[:12]) + (", ..." if len(choices) > 12 else "")
    return f"unknown {category} '{name}'; choose from {choice_list}"
