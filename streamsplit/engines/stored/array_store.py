"""Somewhere to put arrays: memory while there is room, and then a temporary file."""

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
# Codes are read again in every round.
_CODE_BYTES = 192 << 20
# Each of those four stays under this part of --memory-limit.
_SHARE_OF_LIMIT = 16


@dataclass(frozen=True)
class StoredArray:
    """An array or a series, in memory or in a file."""

    held: Any
    place: tuple[ArrayFile, Place] | None
    dtype: Any
    """The array's numpy type; None for a series."""
    bytes: int

    def get(self) -> Any:
        if self.place is None:
            return self.held
        file, place = self.place
        content = file.get(place, self.bytes)
        if self.dtype is None:
            return pl.read_ipc_stream(content.tobytes()).to_series()
        return content.view(self.dtype)


class ArrayStore:
    """A place for arrays, in memory and then in a file, which threads may share.

    When it is full it raises OSError, as a full disk does.
    """

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        most = (workspace.memory_limit or 1 << 62) // _SHARE_OF_LIMIT
        self._memory_left = min(MEMORY_BYTES, most)
        self._list_memory_left = min(_LIST_BYTES, most)
        self._sorted_memory_left = min(_SORTED_BYTES, most)
        self._code_memory_left = min(_CODE_BYTES, most)
        self._file: ArrayFile | None = None
        self._lock = threading.Lock()

    def has_room(self, size: int) -> bool:
        return size <= self._memory_left or size <= self._memory_left + self._on_disk().room

    def _on_disk(self) -> ArrayFile:
        with self._lock:
            if self._file is None:
                # The other half is for sorting, and for whoever else uses the disk.
                room = shutil.disk_usage(self._workspace.folder).free // 2
                self._file = ArrayFile(lambda: self._workspace.path(".columns"), room)
                self._workspace.callback(self._file.remove)
            return self._file

    def reserve_sorted(self, size: int) -> bool:
        """Reserves memory for a sorted column of this size, and returns whether it fits."""
        with self._lock:
            fits = size <= self._sorted_memory_left
            self._sorted_memory_left -= size if fits else 0
        return fits

    def put_array(self, array: Array) -> StoredArray:
        with self._lock:
            fits = array.nbytes <= self._memory_left
            self._memory_left -= array.nbytes if fits else 0
        if fits:
            # A view would keep the whole of what it was cut from.
            held = array if array.flags.owndata else array.copy()
            return StoredArray(held, None, array.dtype, array.nbytes)
        return StoredArray(None, self._written(array.data), array.dtype, array.nbytes)

    def put_codes(self, codes: Array) -> StoredArray:
        """Like `put_array`, but with more memory. They are never removed."""
        with self._lock:
            fits = codes.nbytes <= self._code_memory_left
            self._code_memory_left -= codes.nbytes if fits else 0
        return (
            StoredArray(codes, None, codes.dtype, codes.nbytes) if fits else self.put_array(codes)
        )

    def put_series(self, series: pl.Series) -> StoredArray:
        buffer = io.BytesIO()
        series.to_frame().write_ipc_stream(buffer)
        content = buffer.getvalue()
        size = len(content)
        with self._lock:
            fits = size <= min(self._list_memory_left, _SMALL_LIST_BYTES)
            self._list_memory_left -= size if fits else 0
        if fits:
            # Read back, it no longer shares the text of the rows that it was picked from.
            return StoredArray(pl.read_ipc_stream(content).to_series(), None, None, size)
        return StoredArray(None, self._written(memoryview(content)), None, size)

    def _written(self, content: memoryview) -> tuple[ArrayFile, Place]:
        file = self._on_disk()
        return file, file.put(content)

    def remove(self, array: StoredArray) -> None:
        if array.place:
            array.place[0].release(array.place[1], array.bytes)
        else:
            with self._lock:
                self._memory_left += array.bytes

    def clear(self) -> None:
        if self._file:
            self._file.remove()
