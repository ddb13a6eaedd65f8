"""One column of a mapping, a pandas frame or an Arrow table, as a polars series."""

import sys
from decimal import Decimal
from numbers import Integral, Real
from typing import Any
from uuid import UUID

import numpy as np
import polars as pl

from streamsplit.sources.base import is_a
from streamsplit.values.types import EXACT_IN_DOUBLE


def is_categorical(values: Any) -> bool:
    """Tells whether values are an unordered pandas categorical.

    One with an order of its own is left to be split like its values.
    """
    return str(getattr(values, "dtype", "")) == "category" and not values.dtype.ordered


def _from_arrow(values: Any) -> pl.Series:
    """Converts an Arrow array, with the types that the same column has in a Parquet file."""
    arrow = sys.modules["pyarrow"]
    if arrow.types.is_dictionary(values.type) and not arrow.types.is_string(values.type.value_type):
        values = values.cast(values.type.value_type)
    if getattr(values.type, "extension_name", "") == "arrow.uuid":
        return _from_objects(np.array(values.to_pylist(), dtype=object))
    if isinstance(values.type, arrow.BaseExtensionType):
        chunks = getattr(values, "chunks", [values])
        values = arrow.chunked_array([chunk.storage for chunk in chunks], values.type.storage_type)
    if getattr(values.type, "tz", None):
        # polars panics at a zone such as +05:30.
        values = values.cast(arrow.timestamp(values.type.unit, "UTC"))
    if arrow.types.is_date64(values.type):
        values = values.cast(arrow.date32(), safe=False)
    if arrow.types.is_decimal(values.type):
        values = values.cast(arrow.decimal128(values.type.precision, values.type.scale))
    return pl.Series(values)


def to_series(values: Any) -> pl.Series:
    if isinstance(values, pl.Series):
        return values
    if is_a(values, "pyarrow", "Array", "ChunkedArray"):
        return _from_arrow(values)
    if is_a(values, "pandas", "Series", "Index", "Categorical"):
        if str(values.dtype).startswith("Sparse"):
            return to_series(np.asarray(values))
        if str(values.dtype) == "category" and len(values.dtype.categories):
            # Converted once for each category, and not once for each row.
            codes = np.asarray(getattr(values, "cat", values).codes, np.int64)
            positions = pl.Series(codes).scatter(np.flatnonzero(codes < 0), None)
            return to_series(values.dtype.categories).gather(positions)
        if str(values.dtype).startswith(("category", "interval")):
            values = np.asarray(values.astype(object))
        elif values.dtype == object or (
            isinstance(values.dtype, np.dtype) and values.dtype.kind in "iufb"
        ):
            values = values.to_numpy()
        elif "pyarrow" in sys.modules:
            return _from_arrow(sys.modules["pyarrow"].array(values))
        else:
            values = values.to_numpy(dtype=object)
    if is_a(values, "numpy.ma", "MaskedArray"):
        return to_series(values.data).scatter(np.flatnonzero(np.ma.getmaskarray(values)), None)
    if isinstance(values, np.ndarray) and values.dtype != object:
        if values.dtype.kind in "mM" and np.datetime_data(values.dtype)[0] in ("s", "m", "h"):
            values = values.astype(f"{values.dtype.kind}8[ms]")
        return pl.Series(values)
    return _from_objects(np.fromiter(values, object, len(values)))


def _from_objects(cells: Any) -> pl.Series:
    """Converts Python objects to a series, whose type is decided on every value.

    polars would go by the first, and cut the rest to fit.
    """
    pandas = sys.modules.get("pandas")
    missing = pandas.isna(cells) if pandas else np.equal(cells, np.array(None)) | (cells != cells)
    cells = np.where(missing, np.array(None), cells)
    present = cells[~missing]
    kinds = set(map(type, present))
    if kinds and kinds <= {np.datetime64, np.timedelta64}:
        return to_series(np.array(cells.tolist(), dtype=np.array(present.tolist()).dtype))
    if pandas and kinds & {pandas.Timestamp, pandas.Timedelta} and "pyarrow" in sys.modules:
        return _from_arrow(sys.modules["pyarrow"].array(pandas.Series(cells.tolist())))
    if kinds and kinds <= {bool, np.bool_}:
        return pl.Series(cells.tolist(), dtype=pl.Boolean, strict=False)
    if kinds and all(issubclass(kind, Integral) for kind in kinds):
        fits = present.min() >= -(2**63) and present.max() < 2**63
        return pl.Series(cells.tolist(), dtype=pl.Int64 if fits else pl.Int128)
    if kinds and all(issubclass(kind, Real) for kind in kinds):
        big = present[np.abs(present) > EXACT_IN_DOUBLE]
        if (big.astype(float).astype(object) != big).any():
            raise ValueError("floats, and integers too big for a float")
        return pl.Series(cells.astype(float))
    if kinds == {UUID} or (pandas and kinds == {pandas.Interval}):
        cells[~missing] = np.frompyfunc(str, 1, 1)(present)
    elif Decimal in kinds and kinds <= {Decimal, int}:
        cells[~missing] = np.frompyfunc(Decimal, 1, 1)(present)
    elif len(kinds - {np.str_}) > 1:
        raise TypeError(" and ".join(sorted(kind.__name__ for kind in kinds)))
    return pl.Series(cells.tolist())
