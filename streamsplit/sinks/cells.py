"""Puts a frame's columns in the types that a database has, and refuses what would be lost."""

from collections.abc import Callable

import polars as pl

from streamsplit.errors import DataError, flag
from streamsplit.runtime.frame_files import as_cells, has_infinities
from streamsplit.values.polars import type_of
from streamsplit.values.types import CLOCKS, ValueType


def stored(column: pl.Series, has_type: Callable[[ValueType], object]) -> pl.Series:
    """Converts a column to what the database will hold.

    Clocks count microseconds. What the database has no type for becomes text.
    """
    if isinstance(column.dtype, pl.BaseExtension):
        column = column.ext.storage()
    if has_infinities(column):
        raise DataError(
            f"column {column.name!r} has the date 'infinity'; make it NULL or text in "
            f"{flag('--query')}, or leave the column out"
        )
    value_type = type_of(column.dtype)
    if value_type.family in CLOCKS:
        column = _in_microseconds(column, value_type)
    if value_type.family == "integer":
        column = column.cast(pl.Decimal(38, 0) if value_type.wide else pl.Int64)
    if value_type.family != "text" and has_type(type_of(column.dtype)):
        return column
    if value_type.family == "timestamp":
        return column.dt.to_string("%Y-%m-%d %H:%M:%S%.6f")
    return as_cells(column.to_frame()).to_series().cast(pl.String).alias(column.name)


def _in_microseconds(column: pl.Series, value_type: ValueType) -> pl.Series:
    if value_type.tick == "ns" and (column.to_physical() % 1000 != 0).any():
        raise DataError(
            f"column {column.name!r} has nanoseconds, which the table would lose; round them in "
            f"{flag('--query')}, or leave the column out"
        )
    if value_type.family == "time":
        return column
    column = column.dt.cast_time_unit("us")
    return column.dt.convert_time_zone("UTC") if value_type.zoned else column


def as_doubles(column: pl.Series) -> pl.Series:
    """Converts integers or decimals to doubles, and refuses any that would not convert back."""
    doubles = column.cast(pl.String).cast(pl.Float64)
    back = doubles.cast(column.dtype, strict=False)
    if not back.eq_missing(column).all():
        raise DataError(
            f"column {column.name!r} has more digits than the table's doubles hold; cast it to "
            f"text in {flag('--query')}, or write another table"
        )
    return doubles
