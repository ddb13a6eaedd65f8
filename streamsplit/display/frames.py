"""Columns of plain values as polars series, for `to_polars`."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from streamsplit.display.outcomes import Group, Outcome, Tally
from streamsplit.values.polars import series
from streamsplit.values.public import to_text
from streamsplit.values.types import CLOCKS, EXACT_IN_DOUBLE, Plain, ValueType


def mixed_series(name: str, cells: Sequence[tuple[ValueType, Plain | None]]) -> pl.Series:
    """Returns a series in one type that holds every value exactly: as a last resort, text."""
    plains = [plain for _, plain in cells]
    present = [(value_type, plain) for value_type, plain in cells if plain is not None]
    value_types = {value_type for value_type, _ in present}
    every_type = {value_type for value_type, _ in cells}
    if not present and len(every_type) == 1 and cells[0][0].family in ("date", *CLOCKS):
        # So that a table which starts on a night with no split has the type for the next.
        value_types = every_type
    if all(value_type.family in ("integer", "float") for value_type in value_types):
        whole = [plain for _, plain in present if isinstance(plain, int)]
        if present and len(whole) == len(present) and max(map(abs, whole)) < 2**63:
            return pl.Series(name, plains, pl.Int64)
        if all(abs(plain) <= EXACT_IN_DOUBLE for plain in whole):
            return pl.Series(name, plains, pl.Float64, strict=False)
    elif len(value_types) == 1:
        [value_type] = value_types
        if value_type.family != "decimal" or _fit_one_decimal([plain for _, plain in present]):
            return series(name, value_type, plains)
    return pl.Series(name, [None if p is None else to_text(k, p) for k, p in cells], pl.String)


def _fit_one_decimal(numbers: Sequence[Any]) -> bool:
    if not all(number.is_finite() for number in numbers):
        return False
    places = max(0, *(-number.as_tuple().exponent for number in numbers))
    return bool(places + max(0, *(number.adjusted() + 1 for number in numbers)) <= 38)


def group_series(groups: Sequence[Group]) -> list[pl.Series]:
    return [
        mixed_series(column.name, [(column.type, group.keys[i]) for group in groups])
        for i, column in enumerate(groups[0].columns if groups else ())
    ]


def tally_series(outcome: Outcome, tallies: Sequence[Tally]) -> list[pl.Series]:
    """Returns a series of counts for each class, or else the means and standard deviations."""
    if not outcome.classes:
        return [
            pl.Series(name, [getattr(t, name) for t in tallies], pl.Float64)
            for name in ("mean", "std")
        ]
    return [
        pl.Series(f"count_{text}", [tally.counts[k] for tally in tallies], strict=False)
        for k, text in enumerate(outcome.texts)
    ]


def interval_series(name: str, intervals: Sequence[Sequence[float] | None]) -> list[pl.Series]:
    return [
        pl.Series(
            f"{name}_{end}",
            [interval[i] if interval else None for interval in intervals],
            pl.Float64,
        )
        for i, end in enumerate(("low", "high"))
    ]


def frame_of(columns: Sequence[pl.Series]) -> pl.DataFrame:
    """Joins columns into a frame. A later one whose name is taken gets an underscore after it."""
    named: dict[str, pl.Series] = {}
    for column in columns:
        name = column.name
        while name in named:
            name += "_"
        named[name] = column
    return pl.DataFrame(named)
