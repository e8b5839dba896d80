"""The measurements behind the figures in the docs. Run them with ``make benchmark``."""

import sys
from pathlib import Path

# The fake base, the fault injector and the lossy link are shared with the tests.
sys.path.append(str(Path(__file__).parents[1] / "test"))
