"""The copy of a table's columns, in batches that hold the same rows of each."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import polars as pl

from streamsplit.engines.protocol import Engine
from streamsplit.engines.stored.array_store import ArrayStore
from streamsplit.engines.stored.batch import SharedExtents, StoredBatch, StoredColumn
from streamsplit.errors import SourceChangedError
from streamsplit.runtime.workspace import Workspace
from streamsplit.values.types import Column

T = TypeVar("T")
# Each call into Python costs about as much as 10,000 rows, and more would leave the CPU cache.
BATCH_ROWS = 1 << 18
# A few batches wait to be stored at a time, each of about this size.
_BATCH_BYTES = 16 << 20
_SMALL_BYTES = 64 << 20
_LEAST_ROWS = 1 << 12
# Past this many, threads wait for one another, and only take more memory.
_MOST_THREADS = 8
_MOST_WRITERS = 2


class NoRoomError(Exception):
    """The copy does not fit in the temporary space."""


class Copy:
    """A stored copy of a reader's rows, in batches.

    Columns may be added later if the reader gives its rows in the same order each time.
    """

    def __init__(self, reader: Engine, workspace: Workspace) -> None:
        self._reader = reader
        self._threads = min(workspace.thread_count, _MOST_THREADS)
        self.store = ArrayStore(workspace)
        self.extents = SharedExtents()
        self.batches: list[StoredBatch] = []
        self.aliases: set[str] = set()
        self._batch_rows = 0

    @property
    def rows(self) -> int:
        return sum(batch.rows for batch in self.batches)

    def add(self, columns: Sequence[Column]) -> None:
        """Copies these columns, in one scan of the source."""
        rows = self.rows if self.aliases else self._reader.known_rows or 0
        if not self.store.has_room(rows * sum(map(_least_bytes, columns))):
            raise NoRoomError
        with ThreadPoolExecutor(_MOST_WRITERS) as pool:
            writer = _Writer(self, pool, min(self._threads - 1, _MOST_WRITERS))
            self._reader.export(columns, writer.add)
            writer.finish()
        self.aliases |= {column.alias for column in columns}

    def batch_rows(self, first: pl.DataFrame) -> int:
        """Returns the size of every batch but the last, judged from the first rows read."""
        if not self._batch_rows:
            row_bytes = max(first.estimated_size(), 1) / len(first)
            rows = self._reader.known_rows or len(first)
            # A small table is best in one batch, which is sorted once.
            is_small = rows <= self._reader.budget.small and rows * row_bytes <= _SMALL_BYTES
            affordable = max(int(_BATCH_BYTES / row_bytes), _LEAST_ROWS)
            # A power of two, as the readers' own batches are.
            size = 1 << (affordable.bit_length() - 1)
            self._batch_rows = min(BATCH_ROWS, max(size, rows) if is_small else size)
        return self._batch_rows

    def for_each(self, work: Callable[[StoredBatch], object]) -> None:
        """Runs `work` on each batch in several threads, and stops at the first error."""
        self.in_threads(self.batches, work)

    def in_threads(self, things: Sequence[T], work: Callable[[T], object]) -> None:
        """Like `for_each`, for other things. A copy of one batch is too small for threads."""
        threads = min(self._threads, len(things)) if self.batches[1:] else 1
        waiting = iter(things)

        def work_on_some() -> None:
            try:
                for thing in waiting:
                    work(thing)
            finally:
                # After an error or a signal, this leaves the other threads nothing to start on.
                deque(waiting, maxlen=0)

        if threads == 1:
            return work_on_some()
        with ThreadPoolExecutor(_MOST_THREADS) as pool:
            helpers = [pool.submit(work_on_some) for _ in range(threads - 1)]
            work_on_some()
        for helper in helpers:
            helper.result()


def _least_bytes(column: Column) -> int:
    return max(1, column.type.bits // 8)


class _Writer:
    """Cuts one scan's rows into the copy's batches, and stores each while the next is read."""

    def __init__(self, copy: Copy, pool: ThreadPoolExecutor, helpers: int) -> None:
        self._copy = copy
        self._pool = pool
        self._idle = threading.Semaphore(helpers)
        self._is_first_scan = not copy.aliases
        self._waiting: pl.DataFrame | None = None
        self._started: list[Future[None]] = []
        self._batches = 0

    def add(self, frame: pl.DataFrame) -> None:
        if not len(frame):
            return
        size = self._copy.batch_rows(frame)
        waiting = frame if self._waiting is None else self._waiting.vstack(frame)
        while len(waiting) >= size:
            self._start(waiting.slice(0, size))
            waiting = waiting.slice(size)
        self._waiting = waiting if len(waiting) else None

    def finish(self) -> None:
        if self._waiting is not None:
            self._start(self._waiting, is_last=True)
        for started in self._started:
            started.result()
        if self._batches != len(self._copy.batches):
            raise SourceChangedError

    def _start(self, frame: pl.DataFrame, is_last: bool = False) -> None:
        batches = self._copy.batches
        if self._is_first_scan:
            batches.append(StoredBatch(len(frame), self._copy.store, self._copy.extents))
        if self._batches >= len(batches) or batches[self._batches].rows != len(frame):
            raise SourceChangedError
        batch = batches[self._batches]
        self._batches += 1
        while self._started and self._started[0].done():
            self._started.pop(0).result()
        # This may be one of polars' threads, which must never wait for another.
        if not is_last and self._idle.acquire(blocking=False):
            self._started.append(self._pool.submit(_store, batch, frame))
            self._started[-1].add_done_callback(lambda _: self._idle.release())
        else:
            _store(batch, frame)


def _store(batch: StoredBatch, frame: pl.DataFrame) -> None:
    try:
        for series in frame:
            batch.columns[series.name] = StoredColumn.of(series, batch.store)
    except OSError as error:
        raise NoRoomError from error
