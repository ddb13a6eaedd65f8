"""Prints constraints for pip that hold each dependency to the lowest version that is allowed."""

import re
import tomllib
from itertools import chain
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
for requirement in chain(project["dependencies"], *project["optional-dependencies"].values()):
    floor = re.match(r"([\w.-]+)(?:\[.*\])?>=([\d.]+)", requirement)
    if not floor:
        raise SystemExit(f"{requirement} names no lowest version")
    print(f"{floor[1]}=={floor[2]}")
