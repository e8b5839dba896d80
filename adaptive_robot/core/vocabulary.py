"""The predicates and constants that formulas over a domain may use."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple


class Literal(NamedTuple):
    """A predicate with its required truth value. ``argument`` is 0 if the predicate takes none."""

    predicate: int
    argument: int
    value: bool


@dataclass(frozen=True)
class Predicate:
    """The declaration of a predicate.

    Attributes:
        number: The value that ``Rules.holds`` receives as ``predicate``.
        sort: The type of its argument, or ``None`` if it takes none.
        about_action: Whether it depends on the action as well as on the state.
    """

    number: int
    sort: str | None = None
    about_action: bool = False


@dataclass(frozen=True)
class Vocabulary:
    """The names that formulas over a domain may use.

    Attributes:
        predicates: The predicates, by name.
        collections: The sort and the members of each set that ``all`` and ``any`` range over.
        constants: For each sort, its named members.
    """

    predicates: Mapping[str, Predicate]
    collections: Mapping[str, tuple[str, Sequence[int]]] = field(default_factory=dict)
    constants: Mapping[str, Mapping[str, int]] = field(default_factory=dict)

    @property
    def action_predicates(self) -> set[int]:
        """The numbers of the predicates that depend on the action."""
        return {each.number for each in self.predicates.values() if each.about_action}
