"""``python -m benchmarks [NAME ...]`` prints each benchmark's table."""

import importlib
import sys

NAMES = (
    *("throughput", "score", "buildings", "steering", "scale", "deadlines"),
    *("commands", "validation", "agreement", "graph", "roadmap"),
    *("synthesis", "learning", "passages"),
    *("adaptation", "risks", "patrol", "teams", "page", "faults", "link", "endurance", "gazebo"),
)

for name in sys.argv[1:] or NAMES[:-1]:  # the last needs Gazebo's environment
    if name not in NAMES:
        sys.exit(f"unknown benchmark '{name}'; choose from {', '.join(NAMES)}")
    benchmark = importlib.import_module(f"benchmarks.{name}")
    print(f"\n{benchmark.__doc__.splitlines()[0]}\n")
    print(f"| {' | '.join(benchmark.COLUMNS)} |\n{'| --- ' * len(benchmark.COLUMNS)}|")
    for row in benchmark.generate_rows():
        print(f"| {' | '.join(row)} |", flush=True)
