"""Digests and versions of the code, libraries and input files that a result depends on."""

from __future__ import annotations

import functools
import hashlib
import platform
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path

import adaptive_robot
from adaptive_robot.compilation import can_compile
from adaptive_robot.core.state import Document
from adaptive_robot.fileio import plugins


@functools.cache
def compute_package_digest() -> str:
    """Return a digest of this package's source and schemas, which differs between commits."""
    digest, root = hashlib.sha256(), Path(adaptive_robot.__file__).parent
    for path in sorted([*root.rglob("*.py"), *root.rglob("schema.json")]):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


def compute_plugin_digest(documents: Iterable[Document]) -> str:
    """Return a digest of the current source of the custom code in the scenario ``documents``."""
    references = dict.fromkeys(
        name
        for document in documents
        for name in (document["domain"], document["planner"]["strategy"])
        if plugins.is_reference(name)
    )
    return "".join(hash_files(map(plugins.get_source_path, references)).values())


def get_versions() -> dict[str, str]:
    """Return the version of each component that can affect a result, by name."""
    libraries = ["numpy", "scipy", "numba"] if can_compile() else ["numpy", "scipy"]
    return {
        "adaptive_robot": adaptive_robot.__version__,
        "code": compute_package_digest(),
        "python": platform.python_version(),
        **{name: metadata.version(name) for name in libraries},
    }


def hash_files(paths: Iterable[Path]) -> dict[str, str]:
    """Return the SHA-256 of each regular file by absolute path. A pipe cannot be read twice."""
    unique_paths = dict.fromkeys(path.resolve() for path in paths if path.is_file())
    return {str(path): hashlib.sha256(path.read_bytes()).hexdigest() for path in unique_paths}
