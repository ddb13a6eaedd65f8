"""The ways that a feature's values become small whole numbers, which the kernel counts."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from streamsplit.engines.polars.carriers import Lookup
from streamsplit.engines.polars.columns import STORED_LEVEL
from streamsplit.engines.protocol import carrier_dtype
from streamsplit.engines.stored.batch import StoredBatch, StoredColumns
from streamsplit.engines.stored.column import offsets_from
from streamsplit.engines.stored.copy import Copy
from streamsplit.search.key import Key
from streamsplit.search.request import Bucket
from streamsplit.values.polars import carrier_series
from streamsplit.values.types import EXACT_IN_DOUBLE, Array, Column, Plain

# Extents take a pass over the column, which pays only if it may spare fetching this share of it.
_SHARE_WORTH_EXTENTS = 0.05
_ALL_BUT_THE_SIGN = 2**63 - 1


class Coding(ABC):
    """A code for each row of a column."""

    column: Column
    size: int
    """The code of missing values. All others are lower."""

    @abstractmethod
    def codes(self, rows: StoredColumns) -> Array:
        """Returns each row's code: (rows,), unsigned."""


class CategoryCodes(Coding):
    """Codes a category by its place in a list of them all."""

    def __init__(self, column: Column, names: Sequence[Plain]) -> None:
        self.column = column
        self.size = len(names)
        self.names = names
        self._lookup = Lookup(carrier_series(column.type, [*names, None]))

    def codes(self, rows: StoredColumns) -> Array:
        def work_out(every_row: StoredColumns) -> Array:
            # A category that only left-out rows have is in no list, and any code will do for it.
            found = self._lookup.find_in(every_row, self.column)
            return found.astype(np.min_scalar_type(self.size))

        return rows.remembered((self.column, self), work_out)


class OrderedCoding(Coding):
    """Codes that never fall as x rises. A *sort key* is a 64-bit integer that rises with x."""

    @abstractmethod
    def sort_keys(self, rows: StoredColumns) -> Array: ...

    @abstractmethod
    def values(self, sort_keys: Array) -> Array:
        """Returns the carrier values that have these keys."""

    @abstractmethod
    def lone_keys(self, first: Array, codes: int, rows: Array) -> tuple[Array, Array]:
        """Marks the runs of so many `codes` that are known to hold one value, and gives its key.

        `first` is each run's first code, and `rows` about how many rows it holds.
        """


class Lossless(OrderedCoding):
    """Each code stands for one value, and so is its own sort key."""

    def sort_keys(self, rows: StoredColumns) -> Array:
        return self.codes(rows).astype(np.int64)

    def lone_keys(self, first: Array, codes: int, rows: Array) -> tuple[Array, Array]:
        return np.full(len(first), codes == 1), first


class RankCodes(Lossless):
    """Codes a value by its rank, in a table of one batch."""

    def __init__(self, column: Column, batch: StoredBatch) -> None:
        self.column = column
        self._distinct, self._rank = StoredColumns(batch, {}).ranks(column)
        self.size = len(self._distinct.missing) - int(self._distinct.missing[-1])

    def codes(self, rows: StoredColumns) -> Array:
        return rows.chosen(self._rank)

    def values(self, sort_keys: Array) -> Array:
        return np.asarray(self._distinct.values[sort_keys])


class OffsetCodes(Lossless):
    """Codes whole numbers that lie close together by their distance from the least."""

    def __init__(self, column: Column, least: int, greatest: int) -> None:
        self.column = column
        self.size = greatest - least + 1
        self._least = least

    @staticmethod
    def of(column: Column, copy: Copy) -> "OffsetCodes | None":
        """Returns None for a column of any other values."""
        ends = [StoredColumns(batch, {}).whole_ends(column) for batch in copy.batches]
        known = [end for own in ends for end in own or ()]
        if None in ends or not known or max(known) - min(known) >= 1 << STORED_LEVEL:
            return None
        # Small numbers are their own codes.
        return OffsetCodes(
            column, 0 if 0 <= min(known) <= max(known) < 128 else min(known), max(known)
        )

    def codes(self, rows: StoredColumns) -> Array:
        def work_out(every_row: StoredColumns) -> Array:
            return offsets_from(self._least, every_row.as_stored(self.column), self.size)

        if not self._least and rows.stored_dtype(self.column) == np.int8:
            return rows.as_stored(self.column).view(np.uint8)
        return rows.remembered((self.column, "offsets"), work_out)

    def values(self, sort_keys: Array) -> Array:
        return np.asarray(sort_keys + self._least)


class BucketCodes(OrderedCoding):
    """Codes a value by its bucket, in a table of several batches."""

    size = 1 << STORED_LEVEL

    def __init__(self, column: Column, key: Key, copy: Copy) -> None:
        self.column = column
        self._bucket = Bucket(column, key, STORED_LEVEL)
        self._copy = copy
        self._dtype = carrier_dtype(column.type)

    @staticmethod
    def suits(column: Column) -> bool:
        """Tells whether the column's values fit a sort key."""
        return carrier_dtype(column.type) is not object

    def codes(self, rows: StoredColumns) -> Array:
        return rows.buckets(self._bucket, STORED_LEVEL)[0]

    def sort_keys(self, rows: StoredColumns) -> Array:
        return self._keys_of(rows.present_values(self.column, self._dtype))

    def _keys_of(self, values: Array) -> Array:
        # Adding 0 takes the sign off -0.
        return _reflected((values + 0.0).view(np.int64)) if self._dtype is np.float64 else values

    def values(self, sort_keys: Array) -> Array:
        return _reflected(sort_keys).view(np.float64) if self._dtype is np.float64 else sort_keys

    def lone_keys(self, first: Array, codes: int, rows: Array) -> tuple[Array, Array]:
        name = (self.column, self._bucket.key)
        copy = self._copy
        if not all(name in batch.measured for batch in copy.batches):
            if rows.sum() < _SHARE_WORTH_EXTENTS * copy.rows:
                return np.zeros(len(first), bool), first
            copy.for_each(lambda batch: StoredColumns(batch, {}).stored_extents(self._bucket))
        extents = copy.extents.by_name[name][:-1, 0].reshape(-1, codes, 2)
        low = extents[:, :, 0].min(axis=1)[first // codes]
        is_lone = low == extents[:, :, 1].max(axis=1)[first // codes]
        if self._dtype is np.int64:
            # Extents are doubles, which do not tell large integers apart.
            is_lone &= np.abs(low) < EXACT_IN_DOUBLE
        return is_lone, self._keys_of(np.where(is_lone, low, 0).astype(self._dtype))


def _reflected(bits: Array) -> Array:
    """Turns the bits of doubles into integers in the same order, or back again."""
    return np.asarray(bits ^ (bits >> 63 & _ALL_BUT_THE_SIGN))
