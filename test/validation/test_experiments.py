"""The case study's three experiments, and their known results."""

import json

import numpy as np
import pytest
from PIL import Image

from adaptive_robot import Scenario, validate
from adaptive_robot.compilation import can_compile


def test_greedy_score_is_in_the_expected_range():
    result = validate(Scenario("autonomy", ["planner.strategy=greedy"]), episodes=500)
    assert 0.695 <= result["score"]["mean"] <= 0.725


@pytest.mark.skipif(not can_compile(), reason="Numba is not installed")
def test_experiments_show_autonomy_robustness_and_flexibility(run_command, tmp_path):
    command_result = run_command(
        "experiments", "--episodes=80", "--set=planner.simulations=100", "--json"
    )
    assert command_result.exit_code == 0
    (figure_path,) = tmp_path.glob("runs/*/experiments.png")
    with Image.open(figure_path) as image:
        assert image.width > 2 * image.height
    autonomy, robustness, flexibility = (
        [{key: np.array(row) for key, row in curve.items()} for curve in result["curves"].values()]
        for result in json.loads(command_result.stdout).values()
    )

    rescued, in_fire, fires = autonomy
    assert (np.diff(rescued["mean"]) >= 0).all()
    assert rescued["low"][80] > 0.9
    assert in_fire["high"][40] < 0.1 < 0.4 < in_fire["low"][0]
    assert fires["high"][40] < fires["low"][0]

    rescued, in_fire, fires = robustness
    for step in (20, 40, 60, 80):
        assert fires["mean"][step] >= 0.5 > fires["high"][step - 1]
    assert in_fire["mean"][20] > in_fire["mean"][19] > in_fire["high"][39]
    assert rescued["low"][60] > 0.9

    rescued, in_fire, _ = flexibility
    assert in_fire["high"][20] < autonomy[1]["low"][20]
    assert rescued["high"][40] < 0.15
    assert rescued["low"][80] > 0.75
