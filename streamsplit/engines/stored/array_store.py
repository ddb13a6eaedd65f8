"""Somewhere to put arrays: memory while there is room, and then temporary files."""

import io
import shutil
import threading
from dataclasses import dataclass
from typing import Any

import polars as pl

from streamsplit.engines.stored.array_file import ArrayFile, Place
from streamsplit.runtime.workspace import Workspace
from streamsplit.values.types import Array

# A table that fits in this needs no files.
MEMORY_BYTES = 32 << 20
# Lists of distinct values have room of their own, as they are small and slow to read back.
_LIST_BYTES = 16 << 20
_SMALL_LIST_BYTES = 1 << 16
# What a small table's sorted columns may take.
_SORTED_BYTES = 96 << 20
# Each of those three stays under this part of --memory-limit.
_SHARE_OF_LIMIT = 16


class Allowance:
    """Room for so many bytes or rows, which threads may share."""

    def __init__(self, size: int) -> None:
        self.left = size
        self._lock = threading.Lock()

    def take(self, size: int) -> bool:
        """Takes so much if it is left, and returns whether it was."""
        with self._lock:
            fits = size <= self.left
            self.left -= size if fits else 0
        return fits

    def give_back(self, size: int) -> None:
        self.take(-size)


@dataclass(frozen=True)
class StoredArray:
    """An array or a series, in memory or on disk."""

    held: Any
    place: tuple[ArrayFile, Place] | Allowance
    dtype: Any
    """The array's numpy type; None for a series."""
    bytes: int

    def get(self) -> Any:
        if isinstance(self.place, Allowance):
            return self.held
        file, place = self.place
        content = file.get(place, self.bytes)
        if self.dtype is None:
            return pl.read_ipc_stream(content.tobytes()).to_series()
        return content.view(self.dtype)

    def remove(self) -> None:
        if isinstance(self.place, Allowance):
            self.place.give_back(self.bytes)
        else:
            self.place[0].release(self.place[1], self.bytes)


class ArrayStore:
    """A place for arrays, in memory and then on disk, which threads may share.

    When it is full it raises OSError, as a full disk does.
    """

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        most = (workspace.memory_limit or 1 << 62) // _SHARE_OF_LIMIT
        self._memory = Allowance(min(MEMORY_BYTES, most))
        self._list_memory = Allowance(min(_LIST_BYTES, most))
        self.sorted_memory = Allowance(min(_SORTED_BYTES, most))
        self._file: ArrayFile | None = None
        self._lock = threading.Lock()

    def has_room(self, size: int) -> bool:
        try:
            return size <= self._memory.left or size <= self._memory.left + self._on_disk().room
        except OSError:
            return False

    def _on_disk(self) -> ArrayFile:
        with self._lock:
            if self._file is None:
                # The other half is for sorting, and for whoever else uses the disk.
                room = shutil.disk_usage(self._workspace.folder).free // 2
                self._file = ArrayFile(lambda: self._workspace.path(".columns"), room)
                self._workspace.callback(self._file.remove)
            return self._file

    def put_array(self, array: Array) -> StoredArray:
        if self._memory.take(array.nbytes):
            # A view would keep the whole of what it was cut from.
            held = array if array.flags.owndata else array.copy()
            return StoredArray(held, self._memory, array.dtype, array.nbytes)
        return StoredArray(None, self._written(array.data), array.dtype, array.nbytes)

    def put_series(self, series: pl.Series) -> StoredArray:
        buffer = io.BytesIO()
        series.to_frame().write_ipc_stream(buffer)
        content = buffer.getvalue()
        size = len(content)
        if size <= _SMALL_LIST_BYTES and self._list_memory.take(size):
            # Read back, it no longer shares the text of the rows that it was picked from.
            held = pl.read_ipc_stream(content).to_series()
            return StoredArray(held, self._list_memory, None, size)
        return StoredArray(None, self._written(memoryview(content)), None, size)

    def _written(self, content: memoryview) -> tuple[ArrayFile, Place]:
        file = self._on_disk()
        return file, file.put(content)

    def clear(self) -> None:
        if self._file:
            self._file.remove()
