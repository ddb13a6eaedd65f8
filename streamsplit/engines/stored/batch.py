"""Some rows of the copy: each column's values, and the codes that were worked out from them."""

import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from streamsplit.engines.kernel import Cells, Codebook, widen_extents
from streamsplit.engines.polars.carriers import compact, double, hashable, ranked
from streamsplit.engines.polars.columns import (
    STORED_LEVEL,
    CodesName,
    Columns,
    FrameColumns,
    no_extents,
)
from streamsplit.engines.stored.array_store import ArrayStore, StoredArray
from streamsplit.engines.stored.column import StoredColumn, offsets_from, physical_type, with_codes
from streamsplit.runtime.polars_queries import to_array
from streamsplit.search.key import Key
from streamsplit.search.request import Bucket, Carried
from streamsplit.values.types import Array, Column

_FEW_VALUES = 4_096
_ROWS_WORTH_CODES = 1 << 14


BucketsName = tuple[Column, Key | None]


class SharedExtents:
    """The least and greatest x in each stored bucket, over the batches that were asked so far."""

    def __init__(self) -> None:
        self.by_name: dict[BucketsName, Array] = {}
        self._lock = threading.Lock()

    def so_far(self, name: BucketsName) -> Array:
        """Returns a copy for one thread to widen, in which few rows will change anything."""
        with self._lock:
            known = self.by_name.get(name)
            return no_extents((1 << STORED_LEVEL) + 1, 1) if known is None else known.copy()

    def widen(self, name: BucketsName, own: Array) -> None:
        with self._lock:
            shared = self.by_name.setdefault(name, own)
            np.minimum(shared[..., 0], own[..., 0], out=shared[..., 0])
            np.maximum(shared[..., 1], own[..., 1], out=shared[..., 1])


class StoredBatch:
    """One batch of the stored copy's rows. One thread works on it at a time."""

    def __init__(self, rows: int, store: ArrayStore, extents: SharedExtents) -> None:
        self.rows = rows
        self.store = store
        self.columns: dict[str, StoredColumn] = {}
        """By alias."""
        self.codes: dict[CodesName, StoredArray] = {}
        """(rows,) each: such as buckets at STORED_LEVEL, or places in a list of categories."""
        self.extents = extents
        self.measured: set[BucketsName] = set()
        """The buckets whose `extents` take in this batch."""
        self.coded: dict[Column, tuple[pl.Series, StoredArray] | None] = {}
        """For numbers that were counted by value: their few values and each row's, or None."""
        self.places: tuple[object, StoredArray] | None = None
        """The last plan that was counted, and each row's place in it."""
        self.ranks: dict[Column, tuple[Carried, Array]] = {}
        """Only a table of one batch has these."""
        self.slots: tuple[object, StoredArray] | None = None
        """The last route that was followed, and where it led each row."""

    def drop(self, aliases: set[str]) -> None:
        """Frees the room of some columns, and of their codes."""
        for alias in aliases:
            stored = self.columns.pop(alias)
            for array in filter(None, (stored.array, stored.distinct)):
                array.remove()
        for column in [column for column in self.coded if column.alias in aliases]:
            if few := self.coded.pop(column):
                few[1].remove()
        for name in [name for name in self.codes if name[0].alias in aliases]:
            self.codes.pop(name).remove()


class StoredColumns(Columns):
    """Some or all of a batch's rows. A column is read only when it is asked for."""

    def __init__(
        self,
        batch: StoredBatch,
        fields: Mapping[str, pl.Expr],
        positions: Array | None = None,
        arrays: dict[str, Array] | None = None,
    ) -> None:
        """Takes `fields`, which say how to work out each name, and any `arrays` already read."""
        self._batch = batch
        self._fields = fields
        self._positions = positions
        self._arrays = {} if arrays is None else arrays

    def __len__(self) -> int:
        return self._batch.rows if self._positions is None else len(self._positions)

    def __contains__(self, name: str) -> bool:
        return name in self._fields

    def take(self, positions: Array) -> "StoredColumns":
        within = positions if self._positions is None else self._positions.take(positions)
        return StoredColumns(self._batch, self._fields, within, self._arrays)

    def picked(self, column: Column, positions: Array) -> FrameColumns:
        return self.take(positions).only([column])

    def chosen(self, array: Array) -> Array:
        """Picks these rows from an array of all the batch's."""
        return array if self._positions is None else array.take(self._positions)

    def _array(self, alias: str) -> Array:
        if alias not in self._arrays:
            # One at a time, as a batch of a wide table would not fit in memory.
            self._arrays.clear()
            self._arrays[alias] = self._batch.columns[alias].array.get()
        return self.chosen(self._arrays[alias])

    def _physical(self, alias: str) -> pl.Series:
        """Reads a column that is stored as numbers, in a type that is the same in every batch."""
        dtype = self._batch.columns[alias].dtype
        series = pl.Series(alias, self._array(alias), nan_to_null=not dtype.is_float())
        physical = physical_type(dtype)
        return series if series.dtype == physical else series.cast(physical)

    def _original(self, alias: str) -> pl.Series:
        stored = self._batch.columns[alias]
        if stored.distinct:
            series: pl.Series = stored.distinct.get().gather(self._array(alias).astype(np.uint32))
            return series
        return self._physical(alias).cast(stored.dtype)

    def evaluate(self, expression: pl.Expr) -> pl.Series:
        aliases = dict.fromkeys(expression.meta.root_names())
        if not aliases:
            return pl.select(expression).to_series().new_from_index(0, len(self))
        return pl.DataFrame(list(map(self._original, aliases))).select(expression).to_series()

    def _is_as_stored(self, column: Column) -> bool:
        """Tells whether the stored numbers are the column's compact form."""
        is_rescaled = column.type.family == "time" or column.type.tick == "s"
        is_numbers = not self._batch.columns[column.alias].distinct
        return is_numbers and not (is_rescaled or column.markers or column.type.wide)

    def get_column(self, name: str) -> pl.Series:
        return self.evaluate(self._fields[name])

    def values(self, column: Column) -> pl.Series:
        if self._is_as_stored(column):
            return self._physical(column.alias)
        distinct, codes = self.coded(column)
        return distinct if codes is None else distinct.gather(codes.astype(np.uint32))

    def coded(self, column: Column) -> tuple[pl.Series, Array | None]:
        stored = self._batch.columns[column.alias]
        if stored.distinct:
            distinct = stored.distinct.get()
            if column.markers or distinct.dtype != pl.String or not column.type.textual:
                distinct = distinct.to_frame().select(compact(column)).to_series()
            codes = self._array(column.alias)
        elif offsets := self._offsets(column):
            distinct, codes = offsets
        elif few := self._few_values(column):
            distinct, codes = few[0], self.chosen(few[1].get())
        else:
            return self._each_value(column), None
        if len(codes) < len(distinct):
            return distinct.gather(codes.astype(np.uint32)), None
        return distinct, codes

    def _offsets(self, column: Column) -> tuple[pl.Series, Array] | None:
        """Codes a few neighbouring integers by their distance from the least, with no hashing."""
        ends = self.whole_ends(column)
        if not ends or ends[1] - ends[0] >= _FEW_VALUES or self.stored_dtype(column).kind == "f":
            return None
        least, greatest = ends
        distinct = pl.Series(least + np.arange(greatest - least + 1))
        return distinct, offsets_from(least, self._array(column.alias), len(distinct))

    def _each_value(self, column: Column) -> pl.Series:
        if not self._is_as_stored(column):
            return self.evaluate(compact(column))
        is_whole = np.issubdtype(self.stored_dtype(column), np.integer)
        return self.numbers(column) if is_whole else self._physical(column.alias)

    def _few_values(self, column: Column) -> tuple[pl.Series, StoredArray] | None:
        """Codes a column of numbers once, if the batch is large and holds few of them."""
        batch = self._batch
        if column not in batch.coded and batch.rows >= _ROWS_WORTH_CODES:
            batch.coded[column] = None
            values = self._whole()._each_value(column)
            codebook = Codebook()
            codes = np.empty(len(values), np.int32)
            if not codebook.encode(hashable(values), _FEW_VALUES, codes):
                with suppress(OSError):
                    batch.coded[column] = with_codes(values, codes, codebook.size, batch.store)
        return batch.coded.get(column)

    def numbers(self, column: Column) -> pl.Series:
        if self._is_as_stored(column):
            return pl.Series(self._array(column.alias))
        return self.evaluate(double(column) if column.type.wide else compact(column))

    def whole_ends(self, column: Column) -> tuple[int, ...] | None:
        """Returns `StoredColumn.ends`, if `as_stored` gives the column's carrier values."""
        return self._batch.columns[column.alias].ends if self._is_as_stored(column) else None

    def stored_dtype(self, column: Column) -> Any:
        return self._batch.columns[column.alias].array.dtype

    def as_stored(self, column: Column) -> Array:
        return self._array(column.alias)

    def present_values(self, column: Column, dtype: Any) -> Array:
        """Returns the carrier values of rows that all have one, as doubles or 64-bit integers."""
        if self._is_as_stored(column):
            return self._array(column.alias).astype(dtype, copy=False)
        return to_array(self.values(column), dtype)

    def ranks(self, column: Column) -> tuple[Carried, Array]:
        """Returns the batch's distinct values in order, and each row's place in them: (rows,)."""
        batch = self._batch
        if column in batch.ranks:
            distinct, rank = batch.ranks[column]
            return distinct, self.chosen(rank)
        values, codes = StoredColumns(batch, self._fields).coded(column)
        distinct, rank = ranked(column, values)
        rank = rank.astype(np.min_scalar_type(len(distinct.missing)))
        rank = rank if codes is None else rank.take(codes)
        if batch.store.sorted_memory.take(
            rank.nbytes + distinct.values.nbytes + distinct.missing.nbytes
        ):
            batch.ranks[column] = (distinct, rank)
        return distinct, self.chosen(rank)

    def buckets(self, bucket: Bucket, level: int) -> tuple[Array, int]:
        if level > STORED_LEVEL or not bucket.key:
            return super().buckets(bucket, level)

        def work_out(every_row: StoredColumns) -> Array:
            return Columns.buckets(every_row, bucket, STORED_LEVEL)[0].astype(np.uint16)

        return self.remembered((bucket.column, bucket.key), work_out), STORED_LEVEL - level

    def remembered(self, name: CodesName, work_out: Callable[["StoredColumns"], Array]) -> Array:
        """Returns each row's code of this name, which is worked out once for the whole batch."""
        batch = self._batch
        if name in batch.codes:
            return self.chosen(batch.codes[name].get())
        codes = work_out(self._whole())
        if codes.dtype.kind == "i":
            codes = codes.astype(np.min_scalar_type(-1 - max(int(codes.max()), 0)))
        # With no room for them they are worked out again.
        with suppress(OSError):
            batch.codes[name] = batch.store.put_array(codes)
        return self.chosen(codes)

    def stored_extents(self, bucket: Bucket) -> Array:
        batch = self._batch
        name = (bucket.column, bucket.key)
        if name not in batch.measured:
            own = batch.extents.so_far(name)
            cells = Cells(
                self._whole().buckets(bucket, STORED_LEVEL)[0], np.zeros(batch.rows, np.int32)
            )
            widen_extents(own, cells, self._whole().numbers(bucket.column))
            batch.extents.widen(name, own)
            batch.measured.add(name)
        return batch.extents.by_name[name]

    def _whole(self) -> "StoredColumns":
        return StoredColumns(self._batch, self._fields, None, self._arrays)
