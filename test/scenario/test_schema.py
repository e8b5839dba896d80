"""Assembling the scenario schema from the files of the domains."""

import json
import subprocess
import sys
from pathlib import Path

import adaptive_robot
from adaptive_robot.domains.registry import DOMAINS
from adaptive_robot.scenario.schema import format_schema


def test_every_definition_is_assembled_under_a_unique_name():
    paths = Path(adaptive_robot.__file__).parent.rglob("schema.json")
    names = [name for path in paths for name in json.loads(path.read_text())["definitions"]]
    assert sorted(names) == sorted(json.loads(format_schema())["definitions"])


def test_assembly_imports_no_domain_package():
    code = (
        "import sys; from adaptive_robot.scenario import schema; "
        "schema.get_scenario_schema(); print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {f"adaptive_robot.domains.{name}" for name in [*DOMAINS, "graph"]}.isdisjoint(modules)
