"""The scenarios, code and commands in the documentation and the examples work."""

import re
import runpy
import uuid

import pytest
import yaml
from doc_snippets import (
    PAGES,
    ROOT,
    TUTORIAL,
    create_example_files,
    find_code_blocks,
    find_commands,
)
from PIL import Image
from support import get_truths, needs_numba, record_run

from adaptive_robot import Scenario, play
from adaptive_robot.cli import main
from adaptive_robot.ros.launcher.options import OPTION_SPECS
from adaptive_robot.ros.launcher.parameter_file import ParameterFile
from adaptive_robot.validation.space import create_validation_cases
from adaptive_robot.world.world import World


@pytest.mark.parametrize("block", find_code_blocks("yaml"), ids=lambda block: block[:12])
def test_each_yaml_block_loads(block, write_file, tmp_path):
    if "gymnasium" in block:
        pytest.importorskip("gymnasium", reason="the extra `gym` is not installed")
    if "ros__parameters" in block:
        assert ParameterFile(write_file(block)).get_parameters("/sim/guard")
        return
    create_example_files(tmp_path)
    header = "" if "format:" in block else "format: 1\ndomain: rescue\nworld: {map: {random: {}}}\n"
    scenario = Scenario(write_file(header + block))
    assert scenario.mission().initial_goals
    assert create_validation_cases(scenario)


@needs_numba
@pytest.mark.parametrize("block", find_code_blocks("python"), ids=lambda block: block[:12])
def test_each_python_block_runs(block, capsys):
    exec(block, {})
    assert re.search("move to|achieved in 100%|certified", capsys.readouterr().out)


REDUCED_SIZE_OPTIONS = {
    "validate": ["--episodes=2", "--jobs=1"],
    "compare": ["--episodes=1", "--jobs=1", "--missions=1", "--set=steps=30"],
    "experiments": ["--episodes=1", "--jobs=1"],
    "sweep": ["--runs=1", "--episodes=100", "--p-sat=0.3"],
    "replay": ["--seconds=0.2"],
}


@needs_numba
@pytest.mark.parametrize("page", [p for p in PAGES if p != TUTORIAL], ids=lambda page: page.name)
def test_each_command_runs_at_a_smaller_size(page, run_command, tmp_path):
    """Commands that need ROS or a cluster, or serve until Ctrl-C, are only parsed."""
    create_example_files(tmp_path)
    record_run(tmp_path / "runs" / "NAME", Scenario("clinic", ["planner.strategy=greedy"]))
    for name, *words in find_commands(page, "adaptive-robot"):
        words = ["runs/NAME" if word == "runs/*" else word for word in words]
        options = main.commands[name].make_context(name, list(words)).params
        if name == "run":
            scenario = Scenario(options["scenario"], options["changes"])
            record_run(
                options["output_directory"] or tmp_path / uuid.uuid4().hex,
                scenario.with_policy(options["policy_path"]),
            )
        elif not (
            name == "guard" or options.get("cluster") or (name == "replay" and not options["out"])
        ):
            result = run_command(name, *words, *REDUCED_SIZE_OPTIONS.get(name, []))
            assert (result.exit_code in (0, 1), result.stderr) == (True, "")
            assert result.stdout


def test_documented_launch_arguments_make_targets_and_events_exist():
    lines = [words for page in PAGES for words in find_commands(page, "ros2")]
    for file, *arguments in (w[2:] for w in lines if w[:2] == ["launch", "adaptive_robot"]):
        assert (ROOT / "launch" / file).exists()
        assert {argument.partition(":=")[0] for argument in arguments} <= OPTION_SPECS.keys()
    for words in (words for words in lines if "/sim/world/inject" in words):
        world = World(Scenario("clinic").mission())
        world.inject_event(yaml.safe_load(words[-1])["data"], "docs")
        assert world.truth.events
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    assert {
        w for p in PAGES for words in find_commands(p, "make") for w in words if "=" not in w
    } <= {*targets}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_anchors_resolve(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            text = re.sub("[`().,]", "", target.read_text())
            assert f"#-{anchor}\n" in text.lower().replace(" ", "-")


def test_workshop_example_is_achieved():
    scenario = Scenario(ROOT / "examples" / "workshop.yaml", ["planner.simulations=20"])
    assert get_truths(play(scenario.mission()))[-1].status == "achieved"


def test_readme_opens_with_a_small_animation():
    path = ROOT / re.search(r"!\[.*?\]\((.*?)\)", PAGES[0].read_text())[1]
    with Image.open(path) as animation:
        assert (animation.is_animated, path.stat().st_size < 2e6) == (True, True)


def test_adaptation_space_example_has_thirty_combinations():
    assert (
        len(create_validation_cases(Scenario(ROOT / "examples" / "adaptation_space.yaml")))
        == 1 + 30
    )


@needs_numba
def test_strategy_comparison_example_runs(capsys):
    runpy.run_path(str(ROOT / "examples" / "compare_strategies.py"))
    steps = map(float, re.findall(r"after ([\d.]+) steps", capsys.readouterr().out))
    assert [38 < mean < 48 for mean in steps] == [True, True]
