"""The terminal output and the output directory of ``validate``, ``compare`` and ``repeat``."""

import csv
import json
import re
import shutil
from html.parser import HTMLParser
from pathlib import Path

import pytest
from PIL import Image
from support import RESCUE_FORMULA, create_deadline_goal, create_six_action_scenario, remove_timing

from adaptive_robot import Scenario
from adaptive_robot.reports.blocks import format_estimate

GREEDY = "--set=planner.strategy=greedy"


class HtmlReport(HTMLParser):
    """The tag names, the ``src`` and ``href`` values, and the text of an HTML file."""

    def __init__(self, path):
        super().__init__()
        self.tags = set()
        self.sources = []
        self.text = ""
        self.feed(Path(path).read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def read_csv_rows(path):
    with Path(path).open(newline="") as file:
        return list(csv.DictReader(file))


def test_json_option_prints_only_the_documented_result(run_command):
    output = run_command("validate", "flexibility", GREEDY, "--episodes=4", "--seed=3", "--json")
    result = json.loads(output.stdout)
    assert (output.exit_code, output.stderr, result["episodes"], result["seed"]) == (0, "", 4, 3)
    assert list(result["curves"]) == [
        "victims_at_ambulance",
        "victims_in_fire",
        "positions_on_fire",
    ]
    for curve in result["curves"].values():
        lengths = {key: len(values) for key, values in curve.items()}
        assert lengths == {"mean": 81, "low": 81, "high": 81}
        assert all(
            0 <= low <= mean <= high <= 1 for mean, low, high in zip(*curve.values(), strict=True)
        )
    assert list(result["goals"]) == ["shelter", "rescue"]
    assert list(result["goals"]["rescue"]) == ["probability", "low", "high"]
    assert list(result["finish_step"]) == ["mean", "low", "high"]
    assert 0 < result["decision_ms"]["median"] <= result["decision_ms"]["p99"]
    assert result["simulated_steps"] == 0


@pytest.mark.parametrize(("bound", "exit_code"), [(">= 0.2", 0), (">= 0.9", 1), (">= 0.55", 1)])
def test_exit_code_is_0_only_if_the_requirements_hold(run_command, save_scenario, bound, exit_code):
    output = run_command(
        "validate",
        save_scenario(create_six_action_scenario(goals={"quick": create_deadline_goal(8, bound)})),
        "--max-episodes=60",
    )
    assert output.exit_code == exit_code
    assert re.search(rf"P\(quick\) {bound} .* (holds|fails|undecided)", output.stdout)
    assert ("A failing episode has seed" in output.stdout) == bool(exit_code)


def test_output_directory_has_a_report_plots_and_a_row_per_episode(run_command, save_scenario):
    output = run_command(
        "validate",
        save_scenario(create_six_action_scenario()),
        "--episodes=30",
        "--within=7",
        "--out=out",
    )
    result = json.loads(Path("out/result.json").read_text())
    rows = read_csv_rows("out/episodes.csv")
    assert [int(row["episode"]) for row in rows] == list(range(30))
    finish_steps = [int(row["finish_step"]) for row in rows]
    assert sum(finish_steps) / 30 == pytest.approx(result["finish_step"]["mean"])
    fraction_by_step_7 = sum(step <= 7 for step in finish_steps) / 30
    assert re.search(rf"by step 7 +{fraction_by_step_7:.1%}", output.stdout)
    for name in ("curves", "success"):
        with Image.open(f"out/{name}.png") as image:
            assert len(image.getcolors(10**6)) > 100
    report = HtmlReport("out/report.html")
    assert [source[:22] for source in report.sources] == ["data:image/png;base64,"] * 2
    assert report.tags.isdisjoint({"script", "link"})
    assert "achieved by step 7" in report.text

    original_bytes = Path("out/result.json").read_bytes()
    second_run = run_command(
        "validate", save_scenario(create_six_action_scenario()), "--episodes=2", "--out=out"
    )
    assert (second_run.exit_code, "choose another" in second_run.stderr) == (2, True)
    assert Path("out/result.json").read_bytes() == original_bytes


def test_names_are_escaped_in_html_plots_csv_and_terminal_output(run_command, save_scenario):
    name = "=1+1 <script>$\\bad{$ \x1b[2J"
    space = {"events": {name: [], "@calm": []}, "success": 0.1}
    path = save_scenario(
        create_six_action_scenario(0, goals={name: {"achieve": RESCUE_FORMULA}}, space=space),
        "<i>$\\x$.yaml",
    )
    output = run_command("validate", path, "--episodes=5", "--out=out")
    report = HtmlReport("out/report.html")
    assert report.tags.isdisjoint({"script", "i"})
    assert name in report.text
    assert len(report.sources) == 3
    assert "\x1b" not in output.stdout
    assert {row["events"] for row in read_csv_rows("out/episodes.csv")} == {
        "",
        f"'{name}",
        "'@calm",
    }


def test_manifest_reproduces_the_result_without_the_input_files(run_command, tmp_path):
    shutil.copytree(Scenario("clinic").files[0].parents[1], "config")
    space = "--set=space={robot: {model: [turtlebot3_burger, turtlebot3_waffle_pi]}}"
    first_run = run_command(
        "validate",
        "config/scenarios/clinic.yaml",
        GREEDY,
        space,
        "--episodes=3",
        "--out=a",
        "--json",
    )
    manifest = json.loads(Path("a/manifest.json").read_text())
    names = [Path(path).name for path in manifest["inputs"]]
    assert sorted(names) == [
        *("clinic.png", "clinic.yaml", "clinic.yaml"),
        *("turtlebot3_burger.yaml", "turtlebot3_waffle_pi.yaml"),
    ]
    assert manifest["versions"].keys() >= {"adaptive_robot", "code", "python", "numpy"}

    shutil.rmtree("config")
    shutil.copy("a/manifest.json", "copy.json")
    second_run = run_command("repeat", "copy.json", "--jobs=3", "--out=b", "--json")
    assert second_run.exit_code == 0
    expected = remove_timing(json.loads(first_run.stdout)) | {"repeated": True}
    assert remove_timing(json.loads(second_run.stdout)) == expected
    assert Path("b/episodes.csv").read_bytes() == Path("a/episodes.csv").read_bytes()

    manifest["cases"][0]["scenario"]["world"]["failure"] = 0.5
    manifest["versions"]["numpy"] = "0.1"
    Path("copy.json").write_text(json.dumps(manifest))
    modified_run = run_command("repeat", "copy.json")
    assert (modified_run.exit_code, "numpy was 0.1 and is" in modified_run.stdout) == (1, True)


def test_comparison_is_reported_and_reproduced(run_command, save_scenario):
    vary_options = ["--vary=world.failure=0,0.6", "--vary=robots.0.capacity=1, 2"]
    output = run_command(
        "compare",
        save_scenario(create_six_action_scenario()),
        *vary_options,
        "--episodes=40",
        "--out=out",
    )
    assert output.exit_code == 0
    assert "4: world.failure=0.6, robots.0.capacity=2" in output.stdout
    assert re.search(r"3 less 1 +score +-\d.* lower", output.stdout)
    assert re.search(r"2 less 1 +score +\+0.0 .* 0 : 0\n", output.stdout)
    rows = read_csv_rows("out/episodes.csv")
    assert (len(rows), len({row["seed"] for row in rows})) == (160, 40)
    assert len(HtmlReport("out/report.html").sources) == 2
    assert "Every episode came out as it did before" in run_command("repeat", "out").stdout


@pytest.mark.parametrize(
    ("arguments", "expected_error"),
    [
        ("validate autonomy --episodes=0", "--episodes: must be between 1 and"),
        ("validate autonomy --episodes=5 --precision=0.1", "--episodes: is an exact count"),
        ("validate autonomy --confidence=95", "--confidence: must be between 0.5 and"),
        ("validate autonomy --precision=nan", "--precision: must be between"),
        ("validate autonomy --jobs=0", "--jobs: must be between 1 and"),
        ("validate autonomy --jobs=2 --cluster=x:1", "--jobs: is for this machine"),
        ("validate autonomy --set=steps=200000", "--set: steps: curves can have 100,000 steps"),
        ("validate autonomy --out=/dev/null/out", "cannot be written"),
        ("validate autonomi", "did you mean 'autonomy'"),
        ("compare autonomy --vary=planner.strategy=greedy", "between 2 and 100 variants, not 1"),
        ("compare autonomy --vary=planner.strategy", "expected KEY=A,B"),
        (
            "compare autonomy --vary=planner.strategy=greedy,mtcs",
            "--vary: planner.strategy: unknown",
        ),
        ("compare autonomy --vary=planner.dept=1,2", "--vary: planner.dept: unknown key"),
        ("compare autonomy --vary=seed=1,2", "all variants use the same seeds"),
        ("compare autonomy --vary=steps=1,2 --vary=steps=3", "names steps twice"),
        ("repeat .", "manifest.json: cannot be read"),
    ],
)
def test_invalid_arguments_exit_with_code_2_and_a_message(run_command, arguments, expected_error):
    options = [] if arguments.startswith("repeat") else [GREEDY]
    output = run_command(*arguments.split(), *options)
    assert (output.exit_code, output.stdout) == (2, "")
    assert expected_error in output.stderr


@pytest.mark.parametrize(
    ("corrupt_manifest", "expected_error"),
    [
        (lambda manifest: manifest.clear(), "not a manifest"),
        (lambda manifest: manifest.update(format=2), "newer than this release"),
        (lambda manifest: manifest.pop("plan"), "the key 'plan' is missing"),
        (lambda manifest: manifest.update(episodes=[1, 1]), "does not match the cases"),
        (
            lambda manifest: manifest.update(maps=[]),
            "cases[0].map: must be below the number of maps",
        ),
        (lambda manifest: manifest["cases"][0].update(watched=["x"]), "never active"),
        (lambda manifest: manifest["cases"][0]["scenario"].update(steps=0), "must be at least 1"),
    ],
)
def test_corrupt_manifest_is_rejected(run_command, corrupt_manifest, expected_error):
    manifest = json.loads((Path(__file__).parent / "manifest_1.json").read_text())
    corrupt_manifest(manifest)
    Path("manifest.json").write_text(json.dumps(manifest))
    output = run_command("repeat", "manifest.json")
    assert (output.exit_code, expected_error in output.stderr) == (2, True)


def test_manifest_of_format_1_is_reproduced(run_command):
    assert run_command("repeat", Path(__file__).parent / "manifest_1.json").exit_code == 0


def test_intervals_are_rounded_outward_with_enough_decimals():
    assert format_estimate({"mean": 0.5, "low": 0.4449, "high": 0.5551}) == [
        "50.0%",
        "44.4 to 55.6%",
    ]
    assert format_estimate({"probability": 1, "low": 0.999963, "high": 1}) == [
        "100.000%",
        "99.996 to 100.000%",
    ]
