"""A few temporary files for many arrays. One for each would cost more to open than to read."""

import errno
import io
import mmap
import threading
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np

from streamsplit.values.types import Array

# An array of this size is mapped sooner than it is copied. Every system can map at its multiples.
_MAPPED_BYTES = 1 << 18


class _Lane:
    """One of the files. Threads that write to the same one would wait for each other."""

    def __init__(self, path: Path) -> None:
        path.touch()
        self.path = path
        self.size = 0
        self.idle: list[io.FileIO] = []

    def borrow(self, offset: int) -> io.FileIO:
        """Lends a handle, as each has its own position. The borrower returns it to `idle`."""
        try:
            file = self.idle.pop()
        except IndexError:
            file = io.FileIO(self.path, "r+")
        file.seek(offset)
        return file


Place = tuple[_Lane, int]


class ArrayFile:
    """Runs of bytes on disk, which threads may share."""

    def __init__(self, new_path: Callable[[], Path], room: int) -> None:
        """Makes room for so many bytes."""
        self.room = room
        self._new_path = new_path
        self._lanes: list[_Lane] = []
        self._quiet: list[_Lane] = []
        self._free: dict[int, list[Place]] = defaultdict(list)
        self._lock = threading.Lock()

    def put(self, content: memoryview) -> Place:
        """Writes some bytes, and returns their place. Raises OSError if there is no room."""
        size = content.nbytes
        with self._lock:
            if not self._quiet:
                self._lanes.append(_Lane(self._new_path()))
                self._quiet.append(self._lanes[-1])
            lane = self._quiet[-1]
            if self._free[size]:
                place = self._free[size].pop()
            elif size > self.room:
                raise OSError(errno.ENOSPC, "too little temporary space")
            else:
                gap = -lane.size % _MAPPED_BYTES if size >= _MAPPED_BYTES else 0
                place = (lane, lane.size + gap)
                lane.size += gap + size
                self.room -= size
            self._quiet.pop()
        try:
            self._write(place, content.cast("B"))
        except OSError:
            self.room = 0
            raise
        finally:
            with self._lock:
                self._quiet.append(lane)
        return place

    def _write(self, place: Place, content: memoryview) -> None:
        lane, offset = place
        file = lane.borrow(offset)
        try:
            while content:
                content = content[file.write(content) :]
        finally:
            lane.idle.append(file)

    def get(self, place: Place, size: int) -> Array:
        """Returns some bytes, which must not be used after their `release`."""
        lane, offset = place
        file = lane.borrow(offset)
        try:
            if size >= _MAPPED_BYTES:
                mapped = mmap.mmap(file.fileno(), size, access=mmap.ACCESS_READ, offset=offset)
                return np.frombuffer(mapped, np.uint8)
            content = np.empty(size, np.uint8)
            rest = content.data
            while rest:
                if not (read := file.readinto(rest)):
                    raise OSError(errno.EIO, "a temporary file was cut short")
                rest = rest[read:]
            return content
        finally:
            lane.idle.append(file)

    def release(self, place: Place, size: int) -> None:
        with self._lock:
            self._free[size].append(place)

    def remove(self) -> None:
        for lane in self._lanes:
            while lane.idle:
                lane.idle.pop().close()
            with suppress(OSError):
                lane.path.unlink()
