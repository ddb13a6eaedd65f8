"""Adds up one probe's rows: in the kernel's dense tables, or else with a GROUP BY."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from streamsplit.engines.compiled import has_kernel
from streamsplit.engines.polars.numbers import number_name, value_name
from streamsplit.engines.polars.rows import (
    LabelledRows,
    Lookup,
    as_carrier,
    examples,
    hashable,
)
from streamsplit.engines.polars.sorter import ROWS_IN_MEMORY, Aggregation, Sorter
from streamsplit.engines.protocol import carrier_dtype
from streamsplit.runtime.polars_queries import to_array
from streamsplit.runtime.workspace import Workspace
from streamsplit.search.key import Key
from streamsplit.search.request import MISSING_BUCKET, Batch, Probe, Scope
from streamsplit.values.polars import carrier_series
from streamsplit.values.types import Array, Column

# Entries in a filter's table of wanted buckets: 1 MB, which stays in the CPU cache.
_MOST_WANTED = 1 << 20
# Numbers in one thread's tables of values, over all the probes of a scan: 32 MB.
_MOST_VALUE_SUMS = 1 << 22


def _kernel() -> Any:
    from streamsplit.engines import kernel

    return kernel


def dense_buckets(rows: LabelledRows, column: Column, key: Key | None, level: int) -> Array:
    """Each row's bucket, with 2**level for a missing value. Needs the kernel."""
    found = np.empty(len(rows), np.int32)
    terms = np.array((key or Key()).terms)
    reach = key.reach(level) if key else 0.0
    numbers = rows.features.get_column(number_name(column))
    _kernel().find_buckets(numbers, terms, reach, 1 << level, found)
    return found


def _doubles(rows: LabelledRows, column: Column) -> Array:
    return to_array(rows.features.get_column(number_name(column)), np.float64)


def _buckets(rows: LabelledRows, probe: Probe) -> Array:
    """At any level, with MISSING_BUCKET for a missing value."""
    x = _doubles(rows, probe.column)
    position = probe.key.position(x, probe.level) if probe.key else np.clip(x, 0, 0)
    # fmax passes over NaN.
    return np.asarray(np.fmax(position, MISSING_BUCKET, out=position).astype(np.int64))


class Sieve:
    """Picks the rows in some buckets, given as `slot << level | bucket` codes. Needs the kernel."""

    def __init__(self, scope: Scope, level: int, codes: Array) -> None:
        places = scope.slots * scope.target.labels
        # Where the table would be too large its buckets are coarser, and more rows get through.
        self.level = max(0, min(level, (_MOST_WANTED // places).bit_length() - 1))
        slot, bucket = np.divmod(codes >> (level - self.level), 1 << self.level)
        # With a last bucket, never wanted, for missing values.
        wanted = np.zeros(((1 << self.level) + 1, scope.slots, scope.target.labels), np.uint8)
        wanted[bucket, slot] = 1
        self._wanted = wanted.reshape(-1, places)

    def sift(self, rows: LabelledRows, buckets: Array) -> LabelledRows:
        """`buckets` are at this sieve's `level`."""
        positions = np.empty(len(rows), np.uint32)
        found = _kernel().select(self._wanted, buckets, rows.place, positions)
        return rows.take(positions[:found])


@dataclass(frozen=True)
class BucketedRows:
    """Rows with their buckets, if those are known; among survivors, also with their windows."""

    rows: LabelledRows
    bucket: Array | None = None
    window: Array | None = None


class SurvivorFilter:
    def __init__(self, scope: Scope, probe: Probe) -> None:
        assert probe.survivors
        self._probe = probe
        self._survivors = probe.survivors
        self._labels = scope.target.labels
        self._windows = Lookup(pl.Series(probe.survivors.codes))
        self._sieve = None
        if has_kernel():
            self._sieve = Sieve(scope, probe.survivors.level, probe.survivors.codes)

    def find(self, rows: LabelledRows) -> BucketedRows:
        probe = self._probe
        level = self._survivors.level
        rows = rows.only([probe.column])
        if self._sieve:
            coarse = dense_buckets(rows, probe.column, probe.key, self._sieve.level)
            rows = self._sieve.sift(rows, coarse)
        bucket = _buckets(rows, probe)
        # A missing value's code is -1, which no window has.
        codes = (rows.place // self._labels).astype(np.int64) << level | bucket >> (
            probe.level - level
        )
        window, is_complete = self._windows.find(pl.Series(codes))
        if is_complete:
            return BucketedRows(rows, bucket, window)
        inside = np.flatnonzero(window >= 0).astype(np.uint32)
        return BucketedRows(rows.take(inside), bucket[inside], window[inside])


class ProbeCounter(ABC):
    """Threads may add at the same time, each under a `worker` number of its own."""

    def __init__(self, scope: Scope, probe: Probe) -> None:
        self.probe = probe
        self._scope = scope
        self._labels = scope.target.labels
        self._amounts = scope.target.amounts
        # An amount that is not whole takes two fields: its whole part and its fraction.
        sizes = [1 if amount.whole else 2 for amount in self._amounts]
        self._first_fields = np.cumsum([0, *sizes[:-1]])
        self._fields = sum(sizes)

    @abstractmethod
    def add(self, worker: int, found: BucketedRows) -> None: ...

    def make_room(self) -> None:  # noqa: B027
        """Follows each `add`, once the worker number has been given back."""

    @abstractmethod
    def finish(self, consume: Callable[[Batch], None]) -> None: ...

    def _add_to(self, table: Array, code: Array, place: Array, rows: LabelledRows) -> None:
        _kernel().add(
            table, code, place, rows.amounts, [not amount.whole for amount in self._amounts]
        )

    def _joined_fields(self, fields: Array) -> Array:
        """From one row for each field to one for each amount."""
        return np.asarray(np.add.reduceat(fields, self._first_fields, axis=0))


class BucketTable(ProbeCounter):
    """A dense table of buckets. Among survivors it is indexed by window, which implies the slot."""

    def __init__(self, scope: Scope, probe: Probe) -> None:
        super().__init__(scope, probe)
        if probe.survivors:
            self._bits = probe.level - probe.survivors.level
            self._shape = (probe.buckets(scope.slots), self._labels)
            slots = probe.survivors.codes >> probe.survivors.level
            self._first_places = (slots * self._labels).astype(np.int32)
        else:
            self._shape = ((1 << probe.level) + 1, scope.slots * self._labels)
        self._tables: dict[int, Array] = {}
        self._extents: dict[int, Array] = {}

    def add(self, worker: int, found: BucketedRows) -> None:
        rows = found.rows
        code = found.bucket
        place = found.rows.place
        assert code is not None
        if found.window is not None:
            code = found.window << self._bits | (code & ((1 << self._bits) - 1)).astype(np.int32)
            place = place - self._first_places.take(found.window)
        if worker not in self._tables:
            self._tables[worker] = np.zeros((*self._shape, self._fields))
            if self.probe.extents:
                self._extents[worker] = np.tile([np.inf, -np.inf], (*self._shape, 1))
        self._add_to(self._tables[worker], code, place, rows)
        if self.probe.extents:
            numbers = rows.features.get_column(number_name(self.probe.column))
            _kernel().widen_extents(self._extents[worker], code, place, numbers)

    def finish(self, consume: Callable[[Batch], None]) -> None:
        if self._tables:
            consume(self.so_far())
        self._tables.clear()

    def so_far(self) -> Batch:
        """Only a rough guide while threads are adding."""
        table = np.sum(list(self._tables.values()), axis=0)
        codes, places = self._shape
        filled = table[:, :, : 1 if self._amounts[0].whole else 2].any(axis=2)
        slot, code, label = np.nonzero(filled.reshape(codes, -1, self._labels).transpose(1, 0, 2))
        entry = code * places + slot * self._labels + label
        amounts = self._joined_fields(table.reshape(-1, self._fields).take(entry, axis=0).T)
        survivors = self.probe.survivors
        if survivors:
            slot, parent = np.divmod(survivors.codes[code >> self._bits], 1 << survivors.level)
            bucket = parent << self._bits | code & ((1 << self._bits) - 1)
        else:
            bucket = np.where(code == codes - 1, MISSING_BUCKET, code)
        low = high = bucket
        if self.probe.extents:
            ends = np.array([e.reshape(-1, 2).take(entry, axis=0) for e in self._extents.values()])
            low = ends[:, :, 0].min(axis=0)
            high = ends[:, :, 1].max(axis=0)
        return Batch(slot=slot, bucket=bucket, label=label, amounts=amounts, low=low, high=high)


class GroupBy(ProbeCounter):
    """Takes any probe, and needs no kernel."""

    def __init__(self, scope: Scope, probe: Probe, workspace: Workspace, probes: int) -> None:
        super().__init__(scope, probe)
        self._carrier = carrier_series(probe.column.type, []).dtype
        self._field_names = [f"field{i}" for i in range(self._fields)]
        aggregations: dict[str, Aggregation] = dict.fromkeys(self._field_names, "sum")
        if probe.extents:
            aggregations |= {"low": "min", "high": "max"}
        if probe.by_value and probe.key:
            aggregations["bucket"] = "min"
        keys = ["slot", "value" if probe.by_value else "bucket", "label"]
        self._sorter = Sorter(keys, aggregations, workspace, ROWS_IN_MEMORY // probes, probe.most)

    def add(self, worker: int, found: BucketedRows) -> None:
        rows = found.rows
        probe = self.probe
        if self._sorter.gave_up:
            return
        more: dict[str, Any] = {}
        if probe.by_value:
            more["value"] = as_carrier(
                rows.features.get_column(value_name(probe.column)), self._carrier
            )
        if probe.key or not probe.by_value:
            more["bucket"] = _buckets(rows, probe) if found.bucket is None else found.bucket
        if probe.extents:
            more["low"] = more["high"] = _doubles(rows, probe.column)
        fields: list[Array] = []
        for amount, added in zip(self._amounts, rows.amounts, strict=True):
            added = np.ones(len(rows)) if added is None else added
            fields += [added] if amount.whole else np.modf(added)
        self._sort(rows.place, fields, more)

    def make_room(self) -> None:
        self._sorter.make_room()

    def _sort(self, place: Array, fields: Any, more: dict[str, Any]) -> None:
        slot, label = np.divmod(place.astype(np.int32, copy=False), np.int32(self._labels))
        named = dict(zip(self._field_names, fields, strict=True))
        self._sorter.hold(pl.DataFrame({"slot": slot, "label": label, **more, **named}))

    def finish(self, consume: Callable[[Batch], None]) -> None:
        probe = self.probe

        def send(frame: pl.DataFrame) -> None:
            bucket = np.zeros(len(frame), np.int64)
            if "bucket" in frame:
                bucket = to_array(frame["bucket"], np.int64)
            low = high = bucket
            if probe.by_value:
                bucket = np.where(frame["value"].is_null().to_numpy(), MISSING_BUCKET, bucket)
                low = high = to_array(frame["value"], carrier_dtype(probe.column.type))
            elif probe.extents:
                low = frame["low"].to_numpy()
                high = frame["high"].to_numpy()
            fields = np.array([frame[name].to_numpy() for name in self._field_names])
            slot, label = (to_array(frame[name], np.int64) for name in ("slot", "label"))
            amounts = self._joined_fields(fields)
            consume(
                Batch(slot=slot, bucket=bucket, label=label, amounts=amounts, low=low, high=high)
            )

        self._sorter.finish(send, merged=probe.most is not None or not probe.by_value)


@dataclass
class _Values:
    """One thread's part of a `ValueTable`."""

    codebook: Any
    table: Array
    values: list[pl.Series] = field(default_factory=list)


class ValueTable(GroupBy):
    """Counts the first values to come in a dense table, and leaves the rest to the GROUP BY."""

    def __init__(self, scope: Scope, probe: Probe, workspace: Workspace, probes: int) -> None:
        super().__init__(scope, probe, workspace, probes)
        self._places = scope.slots * self._labels
        self._most_codes = _MOST_VALUE_SUMS // (probes * self._places * self._fields)
        self._most_codes = min(self._most_codes, probe.most or 0)
        self._workers: dict[int, _Values] = {}

    def add(self, worker: int, found: BucketedRows) -> None:
        if self._sorter.gave_up:
            return
        if worker not in self._workers:
            empty = np.zeros((0, self._places, self._fields))
            self._workers[worker] = _Values(_kernel().Codebook(), empty)
        own = self._workers[worker]
        rows = found.rows
        series = rows.features.get_column(value_name(self.probe.column))
        code = np.empty(len(rows), np.int32)
        known = own.codebook.size
        left_over = own.codebook.encode(hashable(series), self._most_codes, code)
        if own.codebook.size > known:
            fresh = np.flatnonzero(code >= known)
            example = fresh[examples(code[fresh] - known, own.codebook.size - known)]
            own.values.append(series.to_frame()[pl.Series(example)].to_series())
        if own.codebook.size > len(own.table):
            room = min(2 * own.codebook.size, self._most_codes) - len(own.table)
            own.table = np.concatenate([own.table, np.zeros((room, self._places, self._fields))])
        self._add_to(own.table, code, rows.place, rows)
        if left_over:
            rest = np.flatnonzero(code < 0).astype(np.uint32)
            super().add(worker, BucketedRows(rows.only([self.probe.column]).take(rest)))

    def finish(self, consume: Callable[[Batch], None]) -> None:
        while self._workers:
            own = self._workers.popitem()[1]
            if own.values:
                code, place = np.nonzero(own.table.any(axis=2))
                values = as_carrier(pl.concat(own.values), self._carrier).gather(code)
                self._sort(place, own.table[code, place].T, {"value": values})
                self.make_room()
        super().finish(consume)


def counter_for(scope: Scope, probe: Probe, workspace: Workspace, probes: int) -> ProbeCounter:
    """`probes` is how many share the scan, and so its memory."""
    if has_kernel() and not probe.by_value:
        return BucketTable(scope, probe)
    if has_kernel() and probe.most is not None and not probe.survivors:
        return ValueTable(scope, probe, workspace, probes)
    return GroupBy(scope, probe, workspace, probes)
