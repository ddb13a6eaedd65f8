"""One temporary file for many arrays. A file for each would cost more to open than to read."""

import errno
import io
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from streamsplit.values.types import Array


class ArrayFile:
    """Runs of bytes at offsets in a file, which threads may share."""

    def __init__(self, path: Path, room: int) -> None:
        """Makes the file, which may grow to `room` bytes."""
        path.touch()
        self._path = path
        self._size = 0
        self._most = room
        self._free: dict[int, list[int]] = defaultdict(list)
        self._idle: list[io.FileIO] = []
        self._lock = threading.Lock()

    @property
    def room(self) -> int:
        return self._most - self._size

    @contextmanager
    def _at(self, offset: int) -> Iterator[io.FileIO]:
        """Lends a handle, as each has its own position."""
        try:
            file = self._idle.pop()
        except IndexError:
            file = io.FileIO(self._path, "r+")
        try:
            file.seek(offset)
            yield file
        finally:
            self._idle.append(file)

    def put(self, content: memoryview) -> int:
        """Writes some bytes, and returns their offset. Raises OSError if there is no room."""
        size = content.nbytes
        with self._lock:
            if self._free[size]:
                offset = self._free[size].pop()
            elif size > self.room:
                raise OSError(errno.ENOSPC, "too little temporary space")
            else:
                offset = self._size
                self._size += size
        try:
            self._write(offset, content.cast("B"))
        except OSError:
            self._most = 0
            raise
        return offset

    def _write(self, offset: int, content: memoryview) -> None:
        with self._at(offset) as file:
            while content:
                content = content[file.write(content) :]

    def get(self, offset: int, size: int) -> Array:
        """Reads bytes into a new array. Mapping them would cost a page fault for every few."""
        content = np.empty(size, np.uint8)
        rest = content.data
        with self._at(offset) as file:
            while rest:
                if not (read := file.readinto(rest)):
                    raise OSError(errno.EIO, "a temporary file was cut short")
                rest = rest[read:]
        return content

    def release(self, offset: int, size: int) -> None:
        with self._lock:
            self._free[size].append(offset)

    def remove(self) -> None:
        while self._idle:
            self._idle.pop().close()
        with suppress(OSError):
            self._path.unlink()
