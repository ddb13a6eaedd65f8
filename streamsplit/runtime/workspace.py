"""The memory, threads and temporary files of one call."""

import os
import re
import tempfile
from collections.abc import Iterable
from contextlib import ExitStack
from functools import cached_property
from itertools import count
from pathlib import Path

from streamsplit.errors import SourceChangedError, UsageError

_SIZE = re.compile(r"\s*(\d+(?:\.\d+)?)\s*(?:([kmgt])(i)?)?b?\s*", re.IGNORECASE)


def parse_size(size: str | int) -> int:
    found = _SIZE.fullmatch(str(size))
    if not found or not float(found[1]):
        raise UsageError(f"memory_limit {size!r} is not a size; write it like 512MB or 2GiB")
    power = "kmgt".index(found[2].lower()) + 1 if found[2] else 0
    return int(float(found[1]) * (1024 if found[3] else 1000) ** power)


class Workspace(ExitStack):
    """Closing it closes the call's connections and removes its files."""

    def __init__(
        self,
        memory_limit: str | int | None = None,
        threads: int | None = None,
        temp_dir: str | os.PathLike[str] | None = None,
    ) -> None:
        super().__init__()
        self.memory_limit = None if memory_limit is None else parse_size(memory_limit)
        self.threads = threads
        self.temp_dir = temp_dir
        if temp_dir is not None and not os.path.isdir(temp_dir):
            raise UsageError(f"temp_dir {os.fspath(temp_dir)!r} is not a folder")
        self._numbers = count()
        self._stamps: dict[str, tuple[int, ...] | None] = {}

    @property
    def limited(self) -> bool:
        return self.memory_limit is not None or self.threads is not None

    @property
    def thread_count(self) -> int:
        return self.threads or os.cpu_count() or 1

    @cached_property
    def folder(self) -> Path:
        """A private folder, made on first use."""
        folder = tempfile.TemporaryDirectory(
            prefix="streamsplit-", dir=self.temp_dir, ignore_cleanup_errors=True
        )
        return Path(self.enter_context(folder)).absolute()

    def path(self, suffix: str = "") -> Path:
        """A new name in the private folder."""
        return self.folder / f"{next(self._numbers)}{suffix}"

    def watch(self, paths: Iterable[str]) -> None:
        self._stamps |= {path: _stamp(path) for path in paths}

    def check_unchanged(self) -> None:
        """A rewritten file can have the same class counts, which the rounds would not notice."""
        for path, stamp in self._stamps.items():
            if _stamp(path) != stamp:
                raise SourceChangedError(f"{path} changed while it was being read")


def _stamp(path: str) -> tuple[int, ...] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns
