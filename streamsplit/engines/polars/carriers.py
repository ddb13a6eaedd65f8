"""The forms that a column's values take in polars, and the way from one to another."""

import numpy as np
import polars as pl

from streamsplit.engines.compiled import has_kernel
from streamsplit.engines.polars.columns import Columns
from streamsplit.engines.protocol import carrier_dtype
from streamsplit.runtime.polars_queries import to_array
from streamsplit.search.request import (
    Carried,
    UnlistedError,
)
from streamsplit.values.polars import (
    carrier,
    from_carrier,
    known,
)
from streamsplit.values.types import Array, Column


def carrier_of(column: Column) -> pl.Expr:
    return carrier(column.type, known(column))


def compact(column: Column) -> pl.Expr:
    """Selects the carrier in the column's own width, with NaN left in: widening costs a pass."""
    value_type = column.type
    is_stored_so = value_type.family in ("integer", "boolean", "date") or (
        value_type.family == "timestamp" and value_type.tick != "s"
    )
    if is_stored_so and not value_type.wide:
        return known(column).to_physical()
    if value_type.family == "null":
        return known(column).cast(pl.Int8)
    if value_type.family == "float":
        return known(column).cast(pl.Float64 if value_type.bits == 64 else pl.Float32)
    return carrier_of(column)


def double(column: Column) -> pl.Expr:
    """Selects the column as doubles. NaN may stay NaN."""
    if (column.type.precision or 0) > 15:
        # The direct cast rounds more than once, so it might swap two neighbours.
        return known(column).cast(pl.String).cast(pl.Float64)
    return compact(column).cast(pl.Float64)


def hashable(series: pl.Series) -> pl.Series:
    """Casts numbers that are too wide for the kernel to text, which it can hash."""
    is_wide = series.dtype.is_decimal() or series.dtype in (pl.UInt64, pl.Int128, pl.UInt128)
    return series.cast(pl.String) if is_wide else series


def examples(codes: Array, size: int) -> Array:
    """Returns, for each code below `size` that occurs, the position of a row that has it."""
    positions = np.zeros(size, np.uint32)
    positions[codes] = np.arange(len(codes), dtype=np.uint32)
    return positions


def for_each_row(numbers: Array, codes: Array | None) -> Array:
    """Spreads a 32-bit number for each value that `Columns.coded` gave over the rows: (rows,)."""
    if codes is None:
        return numbers
    from streamsplit.engines.kernel import renumber

    found = np.empty(len(codes), np.int32)
    renumber(codes, numbers, found)
    return found


def carried(column: Column, series: pl.Series) -> Carried:
    dtype = carrier_dtype(column.type)
    return Carried(
        series if dtype is object else to_array(series, dtype), series.is_null().to_numpy()
    )


def ranked(column: Column, values: pl.Series) -> tuple[Carried, Array]:
    """Returns the distinct `compact` values in order, missing last, and each value's place."""
    dtype = carrier_dtype(column.type)
    if dtype is np.float64 or (dtype is np.int64 and not values.has_nulls()):
        # Adding 0 takes the sign off -0. Null comes as NaN, which numpy sorts last.
        numbers, rank = np.unique(values.to_numpy().astype(dtype) + 0, return_inverse=True)
        return Carried(numbers, np.isnan(numbers)), rank
    distinct = values.unique().sort(nulls_last=True)
    return carried(column, distinct), Lookup(distinct).find_all(values)


def restored(column: Column, key: Carried) -> pl.Series:
    """Returns a key's values in the column's own type, under its name."""
    stored = key.stored
    if isinstance(stored, np.ndarray) and stored.dtype == object:
        series = pl.Series(np.where(key.missing, np.array(None), stored).tolist(), dtype=pl.String)
    elif isinstance(stored, np.ndarray) and key.missing.any():
        series = pl.Series(stored).scatter(np.flatnonzero(key.missing), None)
    else:
        series = pl.Series(stored)
    return from_carrier(column.type, series).alias(column.name)


def as_carrier(series: pl.Series, dtype: pl.DataType) -> pl.Series:
    """Converts a series from the `compact` form to its carrier."""
    series = series.cast(dtype)
    return series.fill_nan(None) if dtype == pl.Float64 else series


class Lookup:
    """Finds each row's position in a list of distinct values, or -1. Threads may share it."""

    def __init__(self, values: pl.Series) -> None:
        self._values = values
        self._codebook = None
        if has_kernel():
            from streamsplit.engines.kernel import Codebook

            self._codebook = Codebook()
            self._codebook.encode(hashable(values), len(values), np.empty(len(values), np.int32))

    def find(self, series: pl.Series) -> tuple[Array, bool]:
        """Returns each row's position in the list, and whether every row has one."""
        if self._codebook:
            found = np.empty(len(series), np.int32)
            return found, not self._codebook.encode(hashable(series), 0, found)
        series = as_carrier(series, self._values.dtype)
        values = self._values
        positions = pl.Series(np.arange(len(values), dtype=np.int32))
        found = series.replace_strict(values, positions, default=-1).cast(pl.Int32).to_numpy()
        return found, not (found < 0).any()

    def find_in(self, columns: Columns, column: Column) -> Array:
        values, codes = columns.coded(column)
        found = self.find(values)[0]
        return for_each_row(found, codes)

    def find_all(self, series: pl.Series) -> Array:
        return all_listed(self.find(series)[0])


def all_listed(found: Array) -> Array:
    if found.min(initial=0) < 0:
        raise UnlistedError
    return found
