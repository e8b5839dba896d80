"""Draws a recorded run of a field: ``python examples/draw_field.py RUN_DIR PICTURE.png``."""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from adaptive_robot import RunFolder, Truth

ROBOT, FIRE, AMBULANCE, VICTIM = "#0072b2", "#f2a172", "#009e73", "#8b2fa8"

run = RunFolder(Path(sys.argv[1]))
world = run.read_scenario()["world"]
truths = [record for record in run.records() if isinstance(record, Truth)]
trail = np.array([truth.state["robot"][:2] for truth in truths])
figure = Figure((10, 2.9), layout="constrained")
for axes, fraction in zip(figure.subplots(1, 4), (0.2, 0.4, 0.6, 1), strict=True):
    index = round(fraction * (len(truths) - 1))
    state = truths[index].state
    for x, y, radius, *_ in state["fires"]:
        axes.add_patch(Circle((x, y), radius, color=FIRE))
    waiting = np.array([(x, y) for x, y, stage in state["victims"] if stage == "waiting"])
    axes.plot(*trail[: index + 1].T, color=ROBOT, linewidth=1)
    axes.plot([], [], "o", color=FIRE, markersize=12, label="fire")
    axes.plot(*waiting.reshape(-1, 2).T, "D", color=VICTIM, label="victim")
    axes.plot(*world["ambulance"], "P", color=AMBULANCE, markersize=11, label="ambulance")
    axes.plot(*trail[index], "o", color=ROBOT, markerfacecolor="white", label="robot")
    axes.set(xlim=(0, world["size"][0]), ylim=(0, world["size"][1]), xticks=[], yticks=[])
    axes.set(aspect="equal", title=f"step {truths[index].moment.step}")
figure.legend(*axes.get_legend_handles_labels(), loc="lower center", ncols=4, frameon=False)
figure.get_layout_engine().set(rect=(0, 0.1, 1, 0.88))
figure.savefig(sys.argv[2], dpi=90)
