import json
import os
import subprocess
import sys

import pytest
from PIL import Image

from adaptive_robot.compilation import can_compile

TINY = ["--set=world.map.text=SG", "--set=world.slip=0", "--set=steps=5"]


@pytest.mark.parametrize(
    ("options", "verdict", "status"),
    [
        ([], "certified", 0),
        (["--p-sat", 0.1], "infeasible", 1),
        (["--p-sat", 0.2, "--method", "q-learning", "--episodes", 200], "violated", 1),
        (["--p-sat=0", "--method=learned", "--max-steps=1000", *TINY], "undecided", 1),
    ],
)
def test_exit_status_follows_the_verdict(run_command, options, verdict, status):
    ended = run_command("synthesize", "passages", "--json", *options)
    result = json.loads(ended.stdout)
    assert (result["verdict"], ended.exit_code, ended.stderr) == (verdict, status, "")
    assert all(0 <= result[key] <= 1 for key in ("risk", "least_risk", "return", "success"))


def test_success_probability_is_reported_with_the_risk(run_command):
    lines = [
        line.split()
        for line in run_command("synthesize", "passages", "--p-sat=.2").stdout.splitlines()
    ]
    assert ["risk", "of", "safe", "0.200000", "0.2", "0.198161"] in lines
    assert ["success", "0.305117"] in lines


def test_policy_is_written_plotted_and_validated(run_command, tmp_path):
    ended = run_command("synthesize", "passages", "--out", "new/p.json", "--picture", "p.png")
    assert "Wrote new/p.json.\nWrote p.png." in ended.stdout
    with Image.open(tmp_path / "p.png") as picture:
        assert picture.width > 600
    ended = run_command("validate", "passages", "--policy", "new/p.json", "--episodes", 100)
    assert ended.exit_code == 0
    assert "The episodes agree with it." in ended.stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (
            ["synthesize", "passages", "--p-sat", "1.5"],
            "--p-sat: must be between 0 and 1, not 1.5",
        ),
        (["synthesize", "passages", "--p-sat", "-0.1"], "between 0 and 1"),
        (["synthesize", "passages", "--p-sat", "nan"], "between 0 and 1"),
        (["synthesize", "passages", "--p-sat=0.2", "--set=goals.safe.active=no"], "bounds no risk"),
        (
            ["synthesize", "passages", "--p-sat=0.2", "--set=goals.b.maintain=P(F at(start))<1"],
            "any of safe, b",
        ),
        (["synthesize", "passages", "--confidence", "1"], "--confidence: must be between"),
        (
            ["synthesize", "passages", "--out=a", "--picture=./a"],
            "--picture: must differ from --out",
        ),
        (["synthesize", "autonomy"], "domain: a policy needs an enumerable state space"),
        (["validate", "passages", "--policy", "nowhere"], "nowhere: cannot be read"),
        (["sweep", "--p-sat", "0.1;0.2"], "expected numbers"),
    ],
)
def test_invalid_input_error_names_its_cause(run_command, arguments, cause):
    ended = run_command(*arguments)
    assert (ended.exit_code, ended.stdout) == (2, "")
    assert cause in ended.stderr


def test_without_numba_a_small_map_is_solved_and_a_large_one_refused():
    def run_uncompiled(*options):
        arguments = [sys.executable, "-m", "adaptive_robot", "synthesize", "passages", *options]
        environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
        return subprocess.run(arguments, env=environment, capture_output=True, text=True)

    assert "0.210904" in run_uncompiled().stdout
    assert "takes too long without Numba" in run_uncompiled("--set=steps=20000").stderr


@pytest.mark.skipif(not can_compile(), reason="Numba is not installed")
def test_sweep_compares_q_learning_with_the_optimum(run_command, tmp_path):
    result = json.loads(run_command("sweep", "--runs", 3, "--out", "out", "--json").stdout)
    verdicts = {(entry["method"], entry["p_sat"]): entry["verdict"] for entry in result["results"]}
    assert [verdicts["q-learning", p] for p in (0.1, 0.2, 0.5)] == ["violated"] * 2 + ["certified"]
    assert [verdicts["exact", p] for p in (0.1, 0.2, 0.5)] == ["infeasible"] + ["certified"] * 2
    for entry in result["results"]:
        assert entry["shown"]["bad"] / 1000 == pytest.approx(entry["risk"], abs=0.05)
    names = {path.name for path in (tmp_path / "out").iterdir()}
    assert names == {"visits.png", "collisions.png", "returns.png"}
    assert "exists already" in run_command("sweep", "--out", "out").stderr
