"""The copy of a table's columns, in batches that hold the same rows of each."""

import threading
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import reduce
from typing import TypeVar

import polars as pl

from streamsplit.engines.polars.engine import PolarsEngine
from streamsplit.engines.protocol import Engine
from streamsplit.engines.stored.array_store import ArrayStore
from streamsplit.engines.stored.batch import SharedExtents, StoredBatch
from streamsplit.engines.stored.column import StoredColumn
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
        reader = self._reader
        # A small table is quickest in one piece, and many threads would each hold a row group.
        is_parallel = self._threads < _MOST_THREADS and not 0 < rows <= reader.budget.small
        with ThreadPoolExecutor(_MOST_WRITERS) as pool:
            if isinstance(reader, PolarsEngine) and is_parallel:
                writer = _Writer(self, pool, helpers=0)
                reader.export_in_parallel(columns, writer.add_at)
            else:
                writer = _Writer(self, pool, min(self._threads - 1, _MOST_WRITERS))
                reader.export(columns, writer.add)
            writer.finish()
        self.aliases |= {column.alias for column in columns}

    def drop(self, aliases: set[str]) -> None:
        for batch in self.batches:
            batch.drop(aliases)
        self.aliases -= aliases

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
            group_rows = self._reader.group_rows if isinstance(self._reader, PolarsEngine) else 0
            if size / 2 <= group_rows <= 2 * size:
                # Then no batch has to be put together from pieces.
                size = group_rows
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
    """Cuts one scan's rows into the copy's batches, and stores each once it is complete."""

    def __init__(self, copy: Copy, pool: ThreadPoolExecutor, helpers: int) -> None:
        """With `helpers`, a batch may be stored while the next is read."""
        self._copy = copy
        self._pool = pool
        self._idle = threading.Semaphore(helpers)
        self._lock = threading.Lock()
        self._rows = 0
        # By batch, and then by the position of their first rows.
        self._pieces: dict[int, dict[int, pl.DataFrame]] = defaultdict(dict)
        self._batches: dict[int, StoredBatch] = {}
        self._started: list[Future[None]] = []

    def add(self, frame: pl.DataFrame) -> None:
        """Takes the next rows."""
        if len(frame):
            self.add_at(self._rows, frame)
            self._rows += len(frame)

    def add_at(self, start: int, frame: pl.DataFrame) -> None:
        """Takes the rows from this position on. Threads may call it at once."""
        complete = []
        with self._lock:
            size = self._copy.batch_rows(frame)
            for number in range(start // size, (start + len(frame) - 1) // size + 1):
                first = max(start, number * size)
                pieces = self._pieces[number]
                pieces[first] = frame.slice(first - start, (number + 1) * size - first)
                if sum(map(len, pieces.values())) == size:
                    complete.append((number, self._pieces.pop(number)))
        for number, pieces in complete:
            self._start(number, pieces)

    def finish(self) -> None:
        for number, pieces in self._pieces.items():
            self._start(number, pieces, is_last=True)
        for started in self._started:
            started.result()
        if not self._copy.aliases:
            self._copy.batches = [self._batches[number] for number in sorted(self._batches)]
        elif len(self._batches) != len(self._copy.batches):
            raise SourceChangedError

    def _start(self, number: int, pieces: dict[int, pl.DataFrame], is_last: bool = False) -> None:
        frame = reduce(pl.DataFrame.vstack, (pieces[first] for first in sorted(pieces)))
        copy = self._copy
        if not copy.aliases:
            batch = StoredBatch(len(frame), copy.store, copy.extents)
        elif number < len(copy.batches) and copy.batches[number].rows == len(frame):
            batch = copy.batches[number]
        else:
            raise SourceChangedError
        self._batches[number] = batch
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
