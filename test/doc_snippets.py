"""Extracts the files and commands that the documentation shows."""

import re
import shlex
import shutil
from pathlib import Path

from PIL import Image

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TUTORIAL = ROOT / "docs" / "tutorial.md"


def find_code_blocks(language, pages=PAGES):
    pattern = re.compile(rf"^```{language}\n(.*?)```", re.DOTALL | re.MULTILINE)
    return [block for page in pages for block in pattern.findall(page.read_text())]


def find_commands(page, program):
    """Return the arguments of each shell line in ``page`` that calls ``program``."""
    lines = "".join(find_code_blocks("sh", [page])).replace("\\\n", "").splitlines()
    commands = (shlex.split(line, comments=True) for line in lines)
    return [arguments[1:] for arguments in commands if arguments[:1] == [program]]


def create_example_files(directory):
    """Create the files that the documentation assumes its reader has."""
    maps = ROOT / "config" / "maps"
    shutil.copytree(ROOT / "examples", directory / "examples")
    shutil.copy(maps / "clinic.png", directory)
    shutil.copy(maps / "clinic.yaml", directory / "map.yaml")
    Image.new("L", (16, 16), "black").save(directory / "mask.png")
    (directory / "mask.yaml").write_text(
        (directory / "map.yaml").read_text().replace("clinic.", "mask.")
    )
    (directory / "lab.yaml").write_text(find_code_blocks("yaml", [TUTORIAL])[0])
