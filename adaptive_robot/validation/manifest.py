"""The manifest: one self-contained file from which a study can be repeated and verified."""

from __future__ import annotations

from pathlib import Path

from adaptive_robot.core.state import Document
from adaptive_robot.domains.registry import IGNORED_SEED_PHRASE, get_map_config
from adaptive_robot.errors import InputError, add_key_prefix
from adaptive_robot.fileio.documents import Source, check_format, read_json
from adaptive_robot.fileio.json_schema import (
    create_array_schema,
    create_object_schema,
    validate_document,
)
from adaptive_robot.fileio.serialization import from_document, to_document
from adaptive_robot.scenario.scenario import Scenario
from adaptive_robot.validation.case import Case, create_case
from adaptive_robot.validation.plan import StudyPlan
from adaptive_robot.validation.provenance import get_versions, hash_files
from adaptive_robot.validation.study import COMPARISON, VALIDATION, Study
from adaptive_robot.validation.study_runner import StudyResult

FORMAT_VERSION = 1
MANIFEST_FILE_NAME = "manifest.json"

_STRING = {"type": "string"}
_OBJECT = {"type": "object"}
_COUNT = {"type": "integer", "minimum": 0, "maximum": 2**53 - 1}
_STRING_MAPPING = {"type": "object", "additionalProperties": _STRING}
_OPTIONAL_INTEGER = {"type": ["integer", "null"]}
_OPTIONAL_NUMBER = {"type": ["number", "null"]}
_SCHEMA = create_object_schema(
    format={"enum": [FORMAT_VERSION]},
    kind={"enum": [VALIDATION, COMPARISON]},
    name=_STRING,
    seed=_COUNT,
    plan=create_object_schema(
        episodes=_OPTIONAL_INTEGER,
        precision=_OPTIONAL_NUMBER,
        max_episodes=_OPTIONAL_INTEGER,
        confidence={"type": "number"},
    ),
    episodes=create_array_schema(_COUNT, 1),
    digest=_STRING,
    depends_on_timing={"type": "boolean"},
    versions=_STRING_MAPPING,
    inputs=_STRING_MAPPING,
    cases=create_array_schema(
        create_object_schema(
            values=_OBJECT,
            scenario={"type": "object", "required": ["world"], "properties": {"world": _OBJECT}},
            map=_COUNT,
            floor=_STRING_MAPPING,
            watched=create_array_schema(_STRING),
            least_success=_OPTIONAL_NUMBER,
            notes=create_array_schema(_STRING),
        ),
        1,
    ),
    maps=create_array_schema(_OBJECT),
)


def create_manifest(study: Study, study_result: StudyResult) -> Document:
    """Return the manifest of ``study`` and its ``study_result``.

    Cases often share a large map, so each map is stored once, and a case refers to it by index.
    """
    maps: list[Document] = []
    cases = []
    for case in study.cases:
        world = dict(case.document["world"])
        case_map = world.pop("map") if get_map_config(case.document) else {}
        if case_map not in maps:
            maps.append(case_map)
        scenario = case.document | {"world": world}
        cases.append(case.to_document() | {"scenario": scenario, "map": maps.index(case_map)})
    return {
        "format": FORMAT_VERSION,
        "kind": study.study_type,
        "name": study.name,
        "seed": study.seed,
        "plan": to_document(study.plan),
        "episodes": study_result.episode_counts,
        "digest": study_result.digest,
        "depends_on_timing": study_result.document["depends_on_timing"],
        "versions": get_versions(),
        "inputs": study.input_hashes,
        "cases": cases,
        "maps": maps,
    }


def read_manifest(path: Path) -> tuple[Study, Document]:
    """Return the study and the document of the manifest at ``path``, a file or its directory.

    Raises:
        InputError: The file is unreadable, is not a manifest, or is inconsistent.
    """
    source = read_json(path / MANIFEST_FILE_NAME if path.is_dir() else path)
    with source.add_error_location():
        if not (isinstance(source.data, dict) and "digest" in source.data):
            raise InputError(f"not a manifest; expected the {MANIFEST_FILE_NAME} that --out wrote")
        check_format(source.data, FORMAT_VERSION)
        manifest: Document = validate_document(source.data, _SCHEMA)
        cases = []
        for index, entry in enumerate(manifest["cases"]):
            with add_key_prefix("cases", index):
                cases.append(_parse_case(entry, manifest["maps"]))
        is_comparison = manifest["kind"] == COMPARISON
        series_count = 1 if is_comparison else len(cases)
        if len(manifest["episodes"]) != series_count or (is_comparison and len(cases) < 2):
            raise InputError(
                "does not match the cases; expected one count per case of a validation, "
                "or one count for a comparison of at least two cases",
                key=("episodes",),
            )
        with add_key_prefix("plan"):
            plan = from_document(StudyPlan, manifest["plan"])
    study = Study(
        study_type=manifest["kind"],
        name=manifest["name"],
        seed=manifest["seed"],
        plan=plan,
        cases=cases,
        input_hashes=manifest["inputs"],
    )
    return study, manifest


def explain_mismatch(manifest: Document, study: Study, repetition: StudyResult) -> str:
    """Return the most likely reason why the episodes of ``repetition`` differ from ``manifest``."""
    for case in study.cases:
        for note in case.resolved_scenario.notes:
            if IGNORED_SEED_PHRASE in note:
                return f"the environment {note}"
    if manifest["depends_on_timing"] or repetition.document["depends_on_timing"]:
        return "they depend on timing"
    # The manifest contains every input except custom code.
    code_paths = [Path(path) for path in manifest["inputs"] if path.endswith(".py")]
    for path, digest in hash_files(code_paths).items():
        if manifest["inputs"].get(path, digest) != digest:
            return f"{path} was edited"
    current_versions = get_versions()
    version_changes = [
        f"{name} was {version} and is {current_versions.get(name, 'missing')}"
        for name, version in manifest["versions"].items()
        if current_versions.get(name) != version
    ]
    if version_changes:
        return ", ".join(version_changes)
    if repetition.document["cut_short"] and repetition.episode_counts != manifest["episodes"]:
        return "this run was cut short"
    if any(case.document["world"].get("transitions") is False for case in study.cases):
        return f"the environment probably {IGNORED_SEED_PHRASE}, or was changed"
    return "the manifest was edited, or this machine rounds differently"


def _parse_case(entry: Document, maps: list[Document]) -> Case:
    if entry["map"] >= len(maps):
        message = f"must be below the number of maps, {len(maps)}, not {entry['map']}"
        raise InputError(message, key=("map",))
    document = entry["scenario"]
    if case_map := maps[entry["map"]]:
        document = document | {"world": document["world"] | {"map": case_map}}
    case = create_case(Scenario(Source("scenario", document)), entry["values"])
    if not set(entry["watched"]) <= set(case.inactive_goal_names):
        raise InputError("must name goals that are never active", key=("watched",))
    return Case.from_document(entry, case.resolved_scenario)
