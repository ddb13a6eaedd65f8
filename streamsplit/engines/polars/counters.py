"""The fast path: adds up a grouping by one bucket or one value in the kernel's dense tables."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from queue import LifoQueue
from typing import Any

import numpy as np
import polars as pl

from streamsplit.engines.compiled import has_kernel
from streamsplit.engines.polars.carriers import examples, for_each_row, hashable, ranked
from streamsplit.engines.polars.columns import STORED_LEVEL, no_extents
from streamsplit.engines.polars.grouping import (
    BucketedRows,
    GroupBy,
    GroupingCounter,
    sums_of,
)
from streamsplit.engines.polars.rows import LabelledRows
from streamsplit.engines.polars.survivors import MOST_WANTED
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
from streamsplit.values.types import Array

# Numbers in one thread's tables of values, over all the groupings of a scan: 32 MB.
_MOST_VALUE_SUMS = 1 << 22
# What the kernel adds in one pass.
MOST_SUMS = 3
_MOST_COUNTED = 2**32


def _kernel() -> Any:
    from streamsplit.engines import kernel

    return kernel


class TableLender:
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


class DenseTable:
    """One worker's sums, (codes, places, fields). Rows that each add 1 are counted in integers."""

    def __init__(self, counter: GroupingCounter, codes: int, places: int) -> None:
        self._in_parts = counter.in_parts
        only_counts = counter.fields == 1 and counter.plan.sums[0].number is None
        self.sums = np.zeros((codes, places, counter.fields), np.uint32 if only_counts else float)
        self._rows = 0

    def add(self, cells: Any, rows: LabelledRows) -> None:
        self._rows += len(rows)
        if self._rows >= _MOST_COUNTED:
            self.sums = self.sums.astype(float, copy=False)
        if self.sums.dtype == np.uint32:
            _kernel().count(self.sums, cells)
        else:
            _kernel().add(self.sums, cells, rows.amounts, self._in_parts)

    def grow(self, codes: int) -> None:
        more = np.zeros((codes - len(self.sums), *self.sums.shape[1:]), self.sums.dtype)
        self.sums = np.concatenate([self.sums, more])


class BucketTable(GroupingCounter):
    """A dense table of buckets. Among survivors it is indexed by window, which implies the slot."""

    def __init__(
        self,
        plan: RowPlan,
        grouping: Grouping,
        bucket: Bucket,
        workers: TableLender,
        is_stored: bool,
    ) -> None:
        super().__init__(plan, grouping)
        self.bucket = bucket
        self._workers = workers
        self._shape = ((1 << bucket.level) + 1, plan.slots * plan.labels)
        self._bits = 0
        self._windows: Array | None = None
        # Then no value need be read.
        self._has_codes = is_stored and bool(bucket.key) and bucket.level <= STORED_LEVEL
        self._has_codes &= grouping.rough_extremes or not grouping.extremes
        if survivors := bucket.survivors:
            self._bits = bucket.level - survivors.level
            self._shape = (bucket.most_filled(plan.slots), plan.labels)
            slots, parents = np.divmod(survivors.codes, 1 << survivors.level)
            self._first_places = (slots * plan.labels).astype(np.int32)
            self._has_codes &= plan.slots * plan.labels << survivors.level <= MOST_WANTED
            if self._has_codes:
                windows = np.full((1 << survivors.level, plan.slots, plan.labels), -1, np.int32)
                first_cells = (np.arange(len(slots)) << self._bits) * plan.labels
                windows[parents, slots] = first_cells[:, None] + np.arange(plan.labels)
                self._windows = windows.reshape(len(windows), -1)
        self._tables: dict[int, DenseTable] = {}
        # By worker: (codes, places, 2), for the least and greatest x.
        self._extents: dict[int, Array] = {}
        self._stored_extents: Array | None = None

    @property
    def takes_all_rows(self) -> bool:
        """Whether `add_all` serves it. If not, a `SurvivorFilter` must pick its rows."""
        return self._has_codes or not self.bucket.survivors

    def add_all(self, rows: LabelledRows) -> tuple[Array, int]:
        """Adds a whole batch, and returns what `Columns.buckets` gave for it."""
        codes, shift = rows.features.buckets(self.bucket, self.bucket.level)
        bits = self._bits
        self._add(rows, _kernel().Cells(codes, rows.place, shift + bits, None, self._windows, bits))
        return codes, shift

    def add(self, found: BucketedRows) -> None:
        assert found.window is not None and found.bucket is not None
        within = (found.bucket & ((1 << self._bits) - 1)).astype(np.int32)
        place = found.rows.place - self._first_places.take(found.window)
        self._add(found.rows, _kernel().Cells(found.window << self._bits | within, place))

    def _add(self, rows: LabelledRows, cells: Any) -> None:
        numbers = None
        if self.grouping.extremes and self._has_codes:
            self._stored_extents = rows.features.stored_extents(self.bucket)
        elif self.grouping.extremes:
            numbers = rows.features.numbers(self.bucket.column)
        with self._workers.one() as worker:
            if worker not in self._tables:
                if numbers is not None:
                    self._extents[worker] = no_extents(*self._shape)
                self._tables[worker] = DenseTable(self, *self._shape)
            self._tables[worker].add(cells, rows)
            if numbers is not None:
                _kernel().widen_extents(self._extents[worker], cells, numbers)

    def finish(self, consume: Callable[[Lines], None]) -> None:
        if self._tables:
            consume(self.so_far())
        self._tables.clear()

    def so_far(self) -> Lines:
        """Returns the lines counted so far: only a rough guide while threads are adding."""
        codes, places = self._shape
        table = np.zeros((codes, places, self.fields))
        for part in list(self._tables.values()):
            table += part.sums
        filled = table[:, :, 0] != 0
        if self.in_parts[0]:
            filled |= table[:, :, 1] != 0
        slot, code, label, sums = _filled_cells(self, table, filled)
        entry = code * places + slot * self.plan.labels + label
        survivors = self.bucket.survivors
        if survivors:
            slot, parent = np.divmod(survivors.codes[code >> self._bits], 1 << survivors.level)
            bucket = parent << self._bits | code & ((1 << self._bits) - 1)
        else:
            bucket = np.where(code == codes - 1, MISSING_BUCKET, code)
        extremes = [self._ends(e.which, entry, bucket) for e in self.grouping.extremes]
        keys = [Carried.of_numbers(bucket)]
        return Lines(slot=slot, label=label, keys=keys, sums=sums, extremes=extremes)

    def _ends(self, which: str, entry: Array, bucket: Array) -> Array:
        """Returns the least or the greatest x of each line."""
        field, reduce = (0, np.min) if which == "min" else (1, np.max)
        if self._stored_extents is not None:
            finer = self._stored_extents[:-1, 0, field].reshape(1 << self.bucket.level, -1)
            return np.asarray(reduce(finer, axis=1)[bucket])
        found = [table.reshape(-1, 2)[entry, field] for table in list(self._extents.values())]
        return np.asarray(reduce(found, axis=0))


@dataclass
class _Values:
    """One worker's part of a `ValueTable`."""

    codebook: Any
    table: DenseTable
    values: list[pl.Series] = field(default_factory=list)


class ValueTable(GroupBy):
    """Counts the first values to come in a dense table, and leaves the rest to the GROUP BY."""

    def __init__(
        self,
        plan: RowPlan,
        grouping: Grouping,
        workspace: Workspace,
        sharers: int,
        workers: TableLender,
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
                empty = DenseTable(self, 0, self._places)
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
            if part.codebook.size > len(part.table.sums):
                part.table.grow(min(2 * part.codebook.size, self._most_codes))
            if place_in_series is None:
                part.table.add(_kernel().Cells(code, rows.place), rows)
            else:
                part.table.add(_kernel().Cells(place_in_series, rows.place, 0, code), rows)
        if left_over:
            self._has_overflowed = True
            code = for_each_row(code, place_in_series)
            outside = np.flatnonzero((code < 0) & (rows.place >= 0)).astype(np.uint32)
            super().add(BucketedRows(rows.take(outside, self._column)))

    def finish(self, consume: Callable[[Lines], None]) -> None:
        if not self._has_overflowed:
            return self._finish_dense(consume)
        [name] = self._keys
        while self._parts:
            part = self._parts.popitem()[1]
            if part.values:
                sums = part.table.sums
                code, place = np.nonzero(sums.any(axis=2))
                values = pl.concat(part.values).gather(code)
                self.hold(place, {name: values}, sums[code, place].T.astype(float), {})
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
            table[rank[len(rank) - size :]] += part.table.sums[:size]
            rank = rank[: len(rank) - size]
        slot, code, label, sums = _filled_cells(self, table, np.asarray(table.any(axis=2)))
        consume(Lines(slot=slot, label=label, keys=[distinct[code]], sums=sums, extremes=[]))


def counter_for(
    plan: RowPlan,
    grouping: Grouping,
    workspace: Workspace,
    sharers: int,
    workers: TableLender,
    is_stored: bool,
) -> GroupingCounter:
    """Chooses the counter for a grouping. `sharers` groupings share the scan and its memory."""
    if has_kernel() and len(grouping.keys) == 1 and len(plan.sums) <= MOST_SUMS:
        [key] = grouping.keys
        if isinstance(key, Bucket) and all(
            extreme.number == key.column for extreme in grouping.extremes
        ):
            return BucketTable(plan, grouping, key, workers, is_stored)
        if isinstance(key, Value) and grouping.most is not None and not grouping.extremes:
            return ValueTable(plan, grouping, workspace, sharers, workers)
    return GroupBy(plan, grouping, workspace, sharers)
