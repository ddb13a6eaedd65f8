"""Prints constraints for pip that hold each dependency to the lowest version that is allowed."""

import re
import tomllib
from itertools import chain
from pathlib import Path

settings = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())
project = settings["project"]
building = settings["build-system"]["requires"]
extras = project["optional-dependencies"].values()
for requirement in chain(building, project["dependencies"], *extras):
    floor = re.match(r"([\w.-]+)(?:\[.*\])?>=([\d.]+)", requirement)
    if not floor:
        raise SystemExit(f"{requirement} names no lowest version")
    print(f"{floor[1]}=={floor[2]}")
