"""Resolves file names to the user's files, or to the packaged scenarios and robot profiles."""

from __future__ import annotations

import functools
from pathlib import Path

from adaptive_robot.errors import InputError, format_unknown_name


def resolve_path(name: str, directory: Path) -> Path:
    """Return the path ``name`` relative to ``directory``, or raise ``InputError`` if invalid."""
    try:
        path = directory / Path(name).expanduser()
        path.resolve()
    except (OSError, RuntimeError, ValueError) as error:
        raise InputError(f"'{name}' is no usable path: {error}") from None
    return path


def list_packaged_files(category: str) -> dict[str, Path]:
    """Return the packaged files of the ``category`` ``scenario`` or ``robot``, by name."""
    return {
        path.stem: path
        for path in sorted((_find_config_directory() / f"{category}s").glob("*.yaml"))
    }


def find_file(category: str, name: str, directory: Path) -> Path:
    """Return the file ``name`` in ``directory``, or else the packaged file of that name."""
    packaged, path = list_packaged_files(category), resolve_path(name, directory)
    if name in packaged and not path.is_file():
        return packaged[name]
    if not path.exists() and path.name == name and not path.suffix:
        raise InputError(format_unknown_name(category, name, packaged))
    return path


@functools.cache
def _find_config_directory() -> Path:
    """Return ``config/``: beside the package in a checkout, and under ``share/`` if installed."""
    package = Path(__file__).resolve().parents[1]
    if (package.parent / "package.xml").is_file():
        return package.parent / "config"
    candidates = (prefix / "share" / "adaptive_robot" / "config" for prefix in package.parents)
    return next(directory for directory in candidates if directory.is_dir())
