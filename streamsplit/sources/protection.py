"""Keeps a call from writing over what it reads."""

import os
from typing import Any

from streamsplit.errors import UsageError
from streamsplit.options import PathLike
from streamsplit.runtime.buckets import is_s3
from streamsplit.runtime.files import STDOUT, refuse_other_urls
from streamsplit.sources.formats import suffix_format
from streamsplit.sources.paths import files_at, is_hidden, locations_of
from streamsplit.sources.stores import DISK, S3, matches_pattern


def check_output(output: PathLike | None, source: Any) -> None:
    """Refuses an output that cannot be written, or that is a source.

    It is called before the work, so that a long run does not end with nowhere to write.
    """
    if output is None or output == STDOUT:
        return
    refuse_other_urls(output)
    if is_s3(output):
        _check_object(str(output), source)
        return
    if os.path.isdir(output):
        raise UsageError(f"cannot write {output}: it is a folder")
    if not os.path.isdir(os.path.dirname(os.path.realpath(output))):
        raise UsageError(f"cannot write {output}: its folder does not exist")
    for location in locations_of(source) or ():
        if "://" not in location:
            _check_file(output, location)


def _check_file(output: PathLike, location: str) -> None:
    if os.path.isfile(output):
        files: list[Any] = [0] if location == "-" else files_at(location, DISK)
        target = os.stat(output)
        if any(os.path.samestat(os.stat(file), target) for file in files):
            raise UsageError(f"will not write over {output}: it is a source")
    _refuse_inside(os.path.realpath(output), os.path.realpath(DISK.absolute(location)))


def _check_object(url: str, source: Any) -> None:
    if url.endswith("/") or url.count("/") < 3:
        raise UsageError(f"cannot write {url}: it is a folder")
    remote = [location for location in locations_of(source) or () if is_s3(location)]
    store = S3()
    if remote and store.is_file(url) and any(url in files_at(place, store) for place in remote):
        raise UsageError(f"will not write over {url}: it is a source")
    for location in remote:
        _refuse_inside(url, location)


def _refuse_inside(output: str, location: str) -> None:
    """Refuses a file that later reads of a folder or a pattern would take for more rows."""
    names, steps = (path.replace(os.sep, "/").rstrip("/").split("/") for path in (output, location))
    for depth in range(len(names) + 1):
        is_named = depth == len(names)
        if names == steps or not (names[:depth] == steps or matches_pattern(names[:depth], steps)):
            continue
        if is_named or (suffix_format(output) and not any(map(is_hidden, names[depth:]))):
            raise UsageError(
                f"will not write {output}: it lies in the source {location}, and would be read as "
                "part of it; choose a place outside it"
            )
