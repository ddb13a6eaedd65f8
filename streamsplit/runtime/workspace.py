"""The memory, threads and temporary files of one call."""

import math
import os
import re
import tempfile
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache
from itertools import count
from pathlib import Path

from streamsplit.errors import SourceChangedError, UsageError, flag
from streamsplit.values.text import is_unicode

Stamps = dict[str, object]
"""For each file, a value that changes when it is rewritten."""

_SIZE = re.compile(r"\s*(\d+(?:\.\d+)?)\s*(?:([kmgt])(i)?)?b?\s*", re.IGNORECASE)


def parse_size(size: str | int) -> int:
    found = _SIZE.fullmatch(str(size))
    if not found or not float(found[1]):
        raise UsageError(
            f"{flag('--memory-limit')} {size!r} is not a size; write it like 512MB or 2GiB"
        )
    power = "kmgt".index(found[2].lower()) + 1 if found[2] else 0
    return int(float(found[1]) * (1024 if found[3] else 1000) ** power)


@cache
def usable_cores(control_groups: str = "/sys/fs/cgroup") -> int:
    """Counts the cores that this process may use: in a container, fewer than the machine has."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        # No file, or a quota of "max" or -1, means no limit.
        with suppress(OSError, ValueError):
            text = " ".join(Path(control_groups, name).read_text() for name in files)
            quota, period = map(int, text.split())
            if quota > 0:
                return min(cores or 1, math.ceil(quota / period))
    return cores or 1


class Workspace(ExitStack):
    """One call's limits, connections and temporary files.

    Closing it closes the connections and removes the files.
    """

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
            raise UsageError(f"{flag('--temp-dir')} {os.fspath(temp_dir)!r} is not a folder")
        self._numbers = count()
        self._lock = threading.Lock()
        self._folder: Path | None = None
        self._watched: list[tuple[Callable[[], Stamps], Stamps]] = []

    @property
    def suits_polars(self) -> bool:
        """Whether polars, which takes its limits once for the whole process, can honour ours."""
        threads = os.environ.get("POLARS_MAX_THREADS")
        return self.memory_limit is None and (self.threads is None or str(self.threads) == threads)

    @property
    def thread_count(self) -> int:
        return self.threads or usable_cores()

    @property
    def folder(self) -> Path:
        """A private folder, made on first use by whichever thread needs it."""
        with self._lock:
            if self._folder is None:
                folder = tempfile.TemporaryDirectory(
                    prefix="streamsplit-", dir=self.temp_dir, ignore_cleanup_errors=True
                )
                self._folder = Path(self.enter_context(folder)).absolute()
                if not is_unicode(str(self._folder)):
                    raise UsageError(
                        f"the name of the temporary folder is not UTF-8; set {flag('--temp-dir')}"
                    )
        return self._folder

    def path(self, suffix: str = "") -> Path:
        """Returns a new name in the private folder."""
        return self.folder / f"{next(self._numbers)}{suffix}"

    def watch(self, stamps: Callable[[], Stamps]) -> None:
        """Notes the stamps of some files, for `check_unchanged` to ask for again."""
        self._watched.append((stamps, stamps()))

    def check_unchanged(self) -> None:
        """Raises `SourceChangedError` if a file was rewritten.

        It can have the same class counts, so the rounds would not notice.
        """
        for stamps, before in self._watched:
            for path, stamp in stamps().items():
                if stamp != before[path]:
                    raise SourceChangedError(f"{path} changed while it was being read")
