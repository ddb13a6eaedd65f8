"""Keeps a call from writing over what it reads."""

import os
from typing import Any

from streamsplit.errors import UsageError
from streamsplit.options import PathLike
from streamsplit.runtime.files import STDOUT
from streamsplit.sources.paths import local_files, locations_of


def check_output(output: PathLike | None, source: Any) -> None:
    """Called before the work, so that a long run does not end with nowhere to write."""
    if output is None or output == STDOUT:
        return
    if os.path.isdir(output):
        raise UsageError(f"cannot write {output}: it is a folder")
    if not os.path.isdir(os.path.dirname(os.path.realpath(output))):
        raise UsageError(f"cannot write {output}: its folder does not exist")
    if not os.path.isfile(output):
        return
    target = os.stat(output)
    for location in locations_of(source) or ():
        if "://" not in location:
            files: list[Any] = [0] if location == "-" else local_files(location)
            if any(os.path.samestat(os.stat(file), target) for file in files):
                raise UsageError(f"will not write over {output}: it is a source")
