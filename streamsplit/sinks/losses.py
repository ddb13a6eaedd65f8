"""Columns that hold less than their type suggests, and would change a value in silence."""

from collections.abc import Callable
from dataclasses import dataclass

import polars as pl


@dataclass(frozen=True)
class Loss:
    """Two tests for the values that one column of a table would change."""

    sql: str
    in_frame: Callable[[pl.Series], pl.Series] | None = None
    """None if the database itself refuses such values when they come from here."""


def past_places_of_a_second(microseconds: str, places: int) -> Loss:
    """Makes the tests for a time with more decimal places of a second than `places`.

    `microseconds` is SQL for that part of the column's values.
    """
    step = 10 ** (6 - places)

    def in_frame(column: pl.Series) -> pl.Series:
        ticks_in_one = 1_000 if column.dtype == pl.Time else 1
        rest: pl.Series = column.to_physical() % (step * ticks_in_one)
        return rest != 0

    return Loss(f"mod({microseconds}, {step}) <> 0", in_frame)


def past_places(column_sql: str, places: int) -> Loss:
    def in_frame(column: pl.Series) -> pl.Series:
        doubles = column.cast(pl.Float64).fill_nan(None)
        return doubles.round(places) != doubles

    return Loss(f"round({column_sql}, {places}) <> {column_sql}", in_frame)


def text_as_number(column_sql: str) -> Loss:
    """Makes the tests for text that SQLite would store as a number, as '007' for 7."""

    def in_frame(column: pl.Series) -> pl.Series:
        if column.dtype != pl.String:
            return pl.Series([False])
        return column.str.strip_chars().cast(pl.Float64, strict=False).is_finite()

    is_text = f"typeof({column_sql}) = 'text'"
    return Loss(f"{is_text} AND CAST({column_sql} AS NUMERIC) = {column_sql}", in_frame)
