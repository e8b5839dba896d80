"""Options that several commands share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from adaptive_robot.scenario.scenario import Scenario

Command = TypeVar("Command", bound=Callable[..., Any])
Option = Callable[[Any], Any]

PATH_TYPE = click.Path(path_type=Path)
SEED_RANGE = click.IntRange(0, 2**53 - 1)
MISSION_COUNT_RANGE = click.IntRange(1, 10_000)

changes_option: Option = click.option(
    "--set",
    "changes",
    multiple=True,
    metavar="KEY=VALUE",
    help="Override a key of the scenario, as in planner.simulations=500.",
)
confidence_option: Option = click.option(
    "--confidence",
    type=float,
    default=0.95,
    metavar="X",
    help="The confidence level of the intervals. Default: 0.95.",
)
missions_option: Option = click.option(
    "--missions",
    type=MISSION_COUNT_RANGE,
    metavar="N",
    help="The number of consecutive missions in each episode, across which the loop learns.",
)
seed_option: Option = click.option(
    "--seed", type=SEED_RANGE, metavar="N", help="The random seed. Default: the scenario's seed."
)


def create_json_option(help_text: str) -> Option:
    """Return the ``--json`` flag, with ``help_text`` as its description."""
    return click.option("--json", "as_json", is_flag=True, help=help_text)


def combine_options(*options: Option) -> Callable[[Command], Command]:
    """Return one decorator that applies all ``options``. The help lists them in this order."""

    def apply_options(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return apply_options


def load_scenario(name: str | Path, changes: Sequence[str], **overrides: int | None) -> Scenario:
    """Load the scenario ``name`` with ``--set`` ``changes``, and ``overrides`` such as the seed."""
    # Lazy imports keep --help fast.
    from adaptive_robot.scenario.overrides import append_overrides
    from adaptive_robot.scenario.scenario import Scenario

    return Scenario(name, append_overrides(changes, **overrides))
