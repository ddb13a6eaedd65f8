"""One column of a batch, in the narrow form that it is stored in."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from streamsplit.engines.kernel import Codebook, copy_numbers, find_ends
from streamsplit.engines.polars.carriers import examples
from streamsplit.engines.stored.array_store import ArrayStore, StoredArray
from streamsplit.values.types import EXACT_IN_DOUBLE, Array

_EXACT_IN_FLOAT = 2**24


@dataclass(frozen=True)
class StoredColumn:
    """A column's numbers or, if it has `distinct` values, each row's place among them."""

    dtype: Any
    array: StoredArray
    """(rows,). Integers are as narrow as they can be, or floats with NaN if they have gaps."""
    distinct: StoredArray | None = None
    ends: tuple[int, ...] | None = None
    """For whole numbers: the least and the greatest, or nothing if all are missing."""

    @staticmethod
    def of(series: pl.Series, store: ArrayStore) -> "StoredColumn":
        numbers, ends = _as_numbers(series)
        if numbers is not None:
            return StoredColumn(series.dtype, store.put_array(numbers), ends=ends)
        codes = np.empty(len(series), np.int32)
        codebook = Codebook()
        codebook.encode(_hashable(series), len(series), codes)
        distinct, narrow = with_codes(series, codes, codebook.size, store)
        return StoredColumn(series.dtype, narrow, store.put_series(distinct))


def with_codes(
    series: pl.Series, codes: Array, size: int, store: ArrayStore
) -> tuple[pl.Series, StoredArray]:
    """Returns the distinct values in the order of their codes, and the codes, stored narrow."""
    # Values are numbered as they come, so no new one follows the last.
    last = int(np.argmax(codes == size - 1))
    distinct = series.to_frame()[pl.Series(examples(codes[: last + 1], size))].to_series()
    return distinct, store.put_array(codes.astype(np.min_scalar_type(size)))


def _is_numbers(dtype: Any) -> bool:
    is_wide = dtype in (pl.UInt64, pl.Int128, pl.UInt128)
    is_plain = dtype in (pl.Float32, pl.Float64, pl.Boolean) or dtype.is_temporal()
    return bool(is_plain or (dtype.is_integer() and not is_wide))


def physical_type(dtype: Any) -> Any:
    return pl.Int32 if dtype == pl.Date else pl.Int64 if dtype.is_temporal() else dtype


def _physical(series: pl.Series) -> pl.Series:
    """Like `to_physical`, which would wait its turn among polars' queries."""
    return series.cast(physical_type(series.dtype)) if series.dtype.is_temporal() else series


def _as_numbers(series: pl.Series) -> tuple[Array | None, tuple[int, ...] | None]:
    """Returns `StoredColumn`'s array and ends, or no array if numbers cannot hold the series."""
    if not _is_numbers(series.dtype):
        return None, None
    ends = None
    dtype: Any = np.float32 if series.dtype == pl.Float32 else np.float64
    if series.dtype.is_float() and not series.has_nulls():
        return np.ascontiguousarray(series.to_numpy()), None
    if not series.dtype.is_float():
        series = _physical(series)
        ends = find_ends(series, len(series))
        size = max(map(abs, ends), default=0)
        if not series.has_nulls():
            dtype = np.min_scalar_type(-1 - min(size, 2**63 - 1))
        elif size >= EXACT_IN_DOUBLE:
            return None, None
        elif size < _EXACT_IN_FLOAT:
            dtype = np.float32
    numbers = np.empty(len(series), dtype)
    copy_numbers(series, numbers)
    return numbers, ends


def _hashable(series: pl.Series) -> pl.Series:
    """Converts a series to a form that the kernel reads, and that keeps different values apart."""
    if series.dtype == pl.Binary:
        return series.bin.encode("hex")
    if series.dtype.is_decimal() and (getattr(series.dtype, "precision", None) or 38) <= 18:
        return series.to_physical().cast(pl.Int64)
    return _physical(series) if _is_numbers(series.dtype) else series.cast(pl.String)


def offsets_from(least: int, numbers: Array, size: int) -> Array:
    """Returns each stored number's distance from `least`, or `size` for NaN."""
    dtype = np.min_scalar_type(size)
    if numbers.dtype.kind == "f":
        return np.asarray(np.fmin(numbers - np.float64(least), size), dtype)
    # Unsigned numbers wrap round, so the lowest bits are enough.
    return np.asarray(numbers.astype(dtype) - dtype.type(least % (1 << 8 * dtype.itemsize)))
