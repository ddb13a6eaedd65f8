"""The fast path: adds up a grouping by one bucket or one value in the kernel's dense tables."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from queue import LifoQueue
from typing import Any

import numpy as np
import polars as pl

from streamsplit.engines.compiled import has_kernel
from streamsplit.engines.polars.columns import STORED_LEVEL
from streamsplit.engines.polars.grouping import (
    BucketedRows,
    GroupBy,
    GroupingCounter,
    buckets_of,
    sums_of,
)
from streamsplit.engines.polars.rows import (
    LabelledRows,
    Lookup,
    examples,
    for_each_row,
    hashable,
    ranked,
)
from streamsplit.runtime.workspace import Workspace
from streamsplit.search.request import (
    MISSING_BUCKET,
    Bucket,
    Carried,
    Grouping,
    Lines,
    RowPlan,
    Value,
)
from streamsplit.values.types import Array, Column

# Entries in a filter's table of wanted buckets: 1 MB, which stays in the CPU cache.
_MOST_WANTED = 1 << 20
# Numbers in one thread's tables of values, over all the groupings of a scan: 32 MB.
_MOST_VALUE_SUMS = 1 << 22
# Each call into Python costs about as much as 10,000 rows.
_GATHERED_ROWS = 1 << 16
_MOST_GATHERED = 256
# What the kernel adds in one pass.
MOST_SUMS = 3


def _kernel() -> Any:
    from streamsplit.engines import kernel

    return kernel


class Workers:
    """Lends out the numbers of a few sets of dense tables. `Scan` says what a holder may do."""

    def __init__(self, count: int) -> None:
        self._idle: LifoQueue[int] = LifoQueue()
        for worker in range(count):
            self._idle.put(worker)

    @contextmanager
    def one(self) -> Iterator[int]:
        worker = self._idle.get()
        try:
            yield worker
        finally:
            self._idle.put(worker)


class Sieve:
    """Picks the rows in some buckets, given as `slot << level | bucket` codes. Needs the kernel."""

    def __init__(self, plan: RowPlan, level: int, codes: Array) -> None:
        places = plan.slots * plan.labels
        # Where the table would be too large its buckets are coarser, and more rows get through.
        self.level = max(0, min(level, STORED_LEVEL, (_MOST_WANTED // places).bit_length() - 1))
        slot, bucket = np.divmod(codes >> (level - self.level), 1 << self.level)
        # With a last bucket, never wanted, for missing values.
        wanted = np.zeros(((1 << self.level) + 1, plan.slots, plan.labels), np.uint8)
        wanted[bucket, slot] = 1
        self._wanted = wanted.reshape(-1, places)

    def sift(self, rows: LabelledRows, buckets: Array, column: Column) -> LabelledRows:
        """Returns the rows in the wanted buckets, with `column` alone.

        `buckets` are at this sieve's `level`.
        """
        positions = np.empty(len(rows), np.uint32)
        found = _kernel().select(self._wanted, buckets, rows.place, positions)
        return rows.take(positions[:found], column)


class SurvivorFilter:
    """Picks the rows that lie in a `Bucket`'s survivors."""

    def __init__(self, plan: RowPlan, bucket: Bucket) -> None:
        assert bucket.survivors
        self._bucket = bucket
        self._level = bucket.survivors.level
        self._labels = plan.labels
        self._windows = Lookup(pl.Series(bucket.survivors.codes))
        self._sieve = Sieve(plan, self._level, bucket.survivors.codes) if has_kernel() else None
        self._waiting: list[LabelledRows] = []
        self._lock = threading.Lock()

    def add(self, rows: LabelledRows) -> BucketedRows | None:
        """Takes a batch, and returns the surviving rows once enough have gathered, or else None.

        Few rows survive, so those of several batches are gathered before the finer work.
        """
        if self._sieve:
            buckets = rows.features.buckets(self._bucket, self._sieve.level)
            rows = self._sieve.sift(rows, buckets, self._bucket.column)
        else:
            rows = rows.only([self._bucket.column])
        with self._lock:
            self._waiting.append(rows)
            size = sum(map(len, self._waiting))
            if size < _GATHERED_ROWS and len(self._waiting) < _MOST_GATHERED:
                return None
            gathered = self._waiting
            self._waiting = []
        return self._find(LabelledRows.joined(gathered))

    def rest(self) -> BucketedRows | None:
        return self._find(LabelledRows.joined(self._waiting)) if self._waiting else None

    def _find(self, rows: LabelledRows) -> BucketedRows:
        bucket = buckets_of(rows, self._bucket)
        slot = (rows.place // self._labels).astype(np.int64)
        # A missing value's code is -1, which no window has.
        codes = slot << self._level | bucket >> (self._bucket.level - self._level)
        window, is_complete = self._windows.find(pl.Series(codes))
        if is_complete:
            return BucketedRows(rows, bucket, window)
        inside = np.flatnonzero(window >= 0).astype(np.uint32)
        return BucketedRows(rows.take(inside), bucket[inside], window[inside])


def _filled_cells(
    counter: GroupingCounter, table: Array, filled: Array
) -> tuple[Array, Array, Array, Array]:
    """Returns the slot, code, label and sums of the `filled` cells, a (codes, places) mask."""
    codes, places = filled.shape
    labels = counter.plan.labels
    slot, code, label = np.nonzero(filled.reshape(codes, -1, labels).transpose(1, 0, 2))
    entry = code * places + slot * labels + label
    return (
        slot,
        code,
        label,
        sums_of(table.reshape(-1, counter.fields).take(entry, axis=0).T, counter.in_parts),
    )


class BucketTable(GroupingCounter):
    """A dense table of buckets. Among survivors it is indexed by window, which implies the slot."""

    def __init__(self, plan: RowPlan, grouping: Grouping, bucket: Bucket, workers: Workers) -> None:
        super().__init__(plan, grouping)
        self.bucket = bucket
        self._workers = workers
        if bucket.survivors:
            self._bits = bucket.level - bucket.survivors.level
            self._shape = (bucket.most_filled(plan.slots), plan.labels)
            slots = bucket.survivors.codes >> bucket.survivors.level
            self._first_places = (slots * plan.labels).astype(np.int32)
        else:
            self._shape = ((1 << bucket.level) + 1, plan.slots * plan.labels)
        # By worker: (codes, places, fields), and (codes, places, 2) for the least and greatest x.
        self._tables: dict[int, Array] = {}
        self._extents: dict[int, Array] = {}

    def add(self, found: BucketedRows) -> None:
        rows = found.rows
        code = found.bucket
        place = found.rows.place
        assert code is not None
        if found.window is not None:
            code = found.window << self._bits | (code & ((1 << self._bits) - 1)).astype(np.int32)
            place = place - self._first_places.take(found.window)
        numbers = rows.features.numbers(self.bucket.column) if self.grouping.extremes else None
        with self._workers.one() as worker:
            if worker not in self._tables:
                if self.grouping.extremes:
                    self._extents[worker] = np.tile([np.inf, -np.inf], (*self._shape, 1))
                self._tables[worker] = np.zeros((*self._shape, self.fields))
            _kernel().add(self._tables[worker], code, place, rows.amounts, self.in_parts)
            if self.grouping.extremes:
                _kernel().widen_extents(self._extents[worker], code, place, numbers)

    def finish(self, consume: Callable[[Lines], None]) -> None:
        if self._tables:
            consume(self.so_far())
        self._tables.clear()

    def so_far(self) -> Lines:
        """Returns the lines counted so far: only a rough guide while threads are adding."""
        table = np.sum(list(self._tables.values()), axis=0)
        codes, places = self._shape
        filled = table[:, :, : 2 if self.in_parts[0] else 1].any(axis=2)
        slot, code, label, sums = _filled_cells(self, table, filled)
        entry = code * places + slot * self.plan.labels + label
        survivors = self.bucket.survivors
        if survivors:
            slot, parent = np.divmod(survivors.codes[code >> self._bits], 1 << survivors.level)
            bucket = parent << self._bits | code & ((1 << self._bits) - 1)
        else:
            bucket = np.where(code == codes - 1, MISSING_BUCKET, code)
        extents = list(self._extents.values())
        ends = np.array([extent.reshape(-1, 2).take(entry, axis=0) for extent in extents])
        extremes = [
            ends[:, :, 0].min(axis=0) if extreme.which == "min" else ends[:, :, 1].max(axis=0)
            for extreme in self.grouping.extremes
        ]
        keys = [Carried.of_numbers(bucket)]
        return Lines(slot=slot, label=label, keys=keys, sums=sums, extremes=extremes)


@dataclass
class _Values:
    """One worker's part of a `ValueTable`."""

    codebook: Any
    table: Array
    """(codes, places, fields)"""
    values: list[pl.Series] = field(default_factory=list)


class ValueTable(GroupBy):
    """Counts the first values to come in a dense table, and leaves the rest to the GROUP BY."""

    def __init__(
        self,
        plan: RowPlan,
        grouping: Grouping,
        workspace: Workspace,
        sharers: int,
        workers: Workers,
    ) -> None:
        super().__init__(plan, grouping, workspace, sharers)
        [key] = grouping.keys
        assert isinstance(key, Value)
        self._column = key.column
        [self._carrier] = self._carriers.values()
        self._has_overflowed = False
        self._workers = workers
        self._places = plan.slots * plan.labels
        self._most_codes = _MOST_VALUE_SUMS // (sharers * self._places * self.fields)
        self._most_codes = min(self._most_codes, grouping.most or 0)
        self._parts: dict[int, _Values] = {}

    def add(self, found: BucketedRows) -> None:
        if self._sorter.gave_up:
            return
        rows = found.rows
        series, place_in_series = rows.features.coded(self._column)
        hashed = hashable(series)
        code = np.empty(len(series), np.int32)
        with self._workers.one() as worker:
            if worker not in self._parts:
                empty = np.zeros((0, self._places, self.fields))
                self._parts[worker] = _Values(_kernel().Codebook(), empty)
            part = self._parts[worker]
            known = part.codebook.size
            left_over = part.codebook.encode(hashed, self._most_codes, code)
            if part.codebook.size > known:
                fresh = np.flatnonzero(code >= known)
                example = fresh[examples(code[fresh] - known, part.codebook.size - known)]
                part.values.append(
                    series.to_frame()[pl.Series(example)].to_series().cast(self._carrier)
                )
            if part.codebook.size > len(part.table):
                room = min(2 * part.codebook.size, self._most_codes) - len(part.table)
                part.table = np.concatenate(
                    [part.table, np.zeros((room, self._places, self.fields))]
                )
            code = for_each_row(code, place_in_series)
            _kernel().add(part.table, code, rows.place, rows.amounts, self.in_parts)
        if left_over:
            self._has_overflowed = True
            outside = np.flatnonzero((code < 0) & (rows.place >= 0)).astype(np.uint32)
            super().add(BucketedRows(rows.take(outside, self._column)))

    def finish(self, consume: Callable[[Lines], None]) -> None:
        if not self._has_overflowed:
            return self._finish_dense(consume)
        [name] = self._keys
        while self._parts:
            part = self._parts.popitem()[1]
            if part.values:
                code, place = np.nonzero(part.table.any(axis=2))
                values = pl.concat(part.values).gather(code)
                self.hold(place, {name: values}, part.table[code, place].T, {})
        super().finish(consume)

    def _finish_dense(self, consume: Callable[[Lines], None]) -> None:
        """Adds the workers' tables up in order of value, which needs no sort of the lines."""
        parts = [part for part in self._parts.values() if part.values]
        self._parts = {}
        if not parts:
            return
        values = pl.concat(series for part in parts for series in part.values)
        distinct, rank = ranked(self._column, values)
        table = np.zeros((len(distinct.missing), self._places, self.fields))
        while parts:
            part = parts.pop()
            size = part.codebook.size
            table[rank[len(rank) - size :]] += part.table[:size]
            rank = rank[: len(rank) - size]
        slot, code, label, sums = _filled_cells(self, table, np.asarray(table.any(axis=2)))
        consume(Lines(slot=slot, label=label, keys=[distinct[code]], sums=sums, extremes=[]))


def counter_for(
    plan: RowPlan, grouping: Grouping, workspace: Workspace, sharers: int, workers: Workers
) -> GroupingCounter:
    """Chooses the counter for a grouping. `sharers` groupings share the scan and its memory."""
    if has_kernel() and len(grouping.keys) == 1 and len(plan.sums) <= MOST_SUMS:
        [key] = grouping.keys
        if isinstance(key, Bucket) and all(
            extreme.number == key.column for extreme in grouping.extremes
        ):
            return BucketTable(plan, grouping, key, workers)
        if isinstance(key, Value) and grouping.most is not None and not grouping.extremes:
            return ValueTable(plan, grouping, workspace, sharers, workers)
    return GroupBy(plan, grouping, workspace, sharers)
