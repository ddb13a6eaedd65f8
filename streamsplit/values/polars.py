"""Types, values and conditions in polars' terms."""

import math
from collections.abc import Callable, Sequence
from decimal import ROUND_FLOOR, Context, Decimal
from typing import Any

import polars as pl

from streamsplit.values.conditions import Condition, Fork, Route
from streamsplit.values.types import (
    BOOLEAN,
    CLOCKS,
    DATE,
    INFINITE_TICKS,
    NANOSECONDS,
    NESTED,
    NULL,
    TEXT,
    Column,
    Plain,
    ValueType,
)

_SIMPLE: dict[Any, ValueType] = {
    pl.Boolean: BOOLEAN,
    pl.String: TEXT,
    pl.Categorical: TEXT,
    pl.Enum: TEXT,
    pl.Binary: ValueType("binary"),
    pl.Date: DATE,
    pl.Time: ValueType("time", unit="ns"),
    pl.Null: NULL,
}


def type_of(dtype: pl.DataType) -> ValueType:
    if dtype.is_integer():
        return ValueType.parse(str(dtype).lower())
    if dtype.is_float():
        return ValueType("float", 64 if dtype == pl.Float64 else 32)
    if isinstance(dtype, pl.Decimal):
        return ValueType("decimal", precision=dtype.precision or 38, scale=dtype.scale)
    if isinstance(dtype, pl.Datetime):
        return ValueType("timestamp", unit=dtype.time_unit, zoned=dtype.time_zone is not None)
    if isinstance(dtype, pl.Duration):
        return ValueType("duration", unit=dtype.time_unit)
    return _SIMPLE.get(dtype.base_type(), NESTED)


def dtype_of(kind: ValueType) -> Any:
    unit: Any = "ms" if kind.unit == "s" else kind.unit
    match kind.kind:
        case "integer":
            return getattr(pl, f"{'' if kind.signed else 'U'}Int{kind.bits}")
        case "float":
            return pl.Float64 if kind.bits == 64 else pl.Float32
        case "decimal":
            return pl.Decimal(min(kind.precision or 38, 38), kind.scale or 0)
        case "timestamp":
            return pl.Datetime(unit, "UTC" if kind.zoned else None)
        case "duration":
            return pl.Duration(unit)
    simple = {"date": pl.Date, "time": pl.Time, "boolean": pl.Boolean, "binary": pl.Binary}
    return simple.get(kind.kind, pl.String)


def named(name: str) -> pl.Expr:
    """The column of exactly this name: `pl.col` expands "*" and "^...$"."""
    expands = name == "*" or (name.startswith("^") and name.endswith("$"))
    return pl.col(f"^{pl.escape_regex(name)}$" if expands else name)


def carrier(kind: ValueType, column: pl.Expr) -> pl.Expr:
    """The carrier form, with NaN as null. A wide type stays as it is."""
    unit: Any = "ms" if kind.unit == "s" else kind.unit
    match kind.kind:
        case "float":
            return column.cast(pl.Float64).fill_nan(None)
        case "text" | "label":
            return column.cast(pl.String)
        case "binary":
            return column.bin.encode("hex").str.to_uppercase()
        case "timestamp":
            return column.dt.epoch(unit)
        case "duration":
            return column.dt.cast_time_unit(unit).cast(pl.Int64)
    return column if kind.wide else column.cast(pl.Int64)


def carrier_series(kind: ValueType, plains: Sequence[Plain | None]) -> pl.Series:
    dtype = {"double": pl.Float64, "text": pl.String, "bigint": pl.Int64}.get(kind.carrier)
    carried = [None if plain is None else kind.carried(plain) for plain in plains]
    return pl.Series(carried, dtype=dtype or dtype_of(kind))


def from_carrier(kind: ValueType, carried: pl.Series) -> pl.Series:
    """The column in its own type."""
    if kind.kind == "binary":
        return carried.cast(pl.String).str.decode("hex")
    if kind.kind in CLOCKS and (kind.kind == "time" or kind.unit == "s"):
        carried = carried.cast(pl.Int64) * (NANOSECONDS[kind.unit] if kind.kind == "time" else 1000)
    if kind.kind == "date":
        # DuckDB and Parquet readers keep an infinite date at the end of 32 bits.
        carried = carried.cast(pl.Int64).clip(-(2**31 - 1), 2**31 - 1).cast(pl.Int32)
    return carried.cast(dtype_of(kind))


def series(name: str, kind: ValueType, plains: Sequence[Plain | None]) -> pl.Series:
    if kind.kind == "decimal":
        return pl.Series(name, plains)
    return from_carrier(kind, carrier_series(kind, plains)).alias(name)


def _literal(kind: ValueType, value: Any, exact: bool = False) -> Any:
    """The greatest carrier value at most `value`; with `exact`, None unless they are equal."""
    if kind.kind == "float":
        return float(value)
    if kind.kind == "date" and isinstance(value, float):
        return (2**31 - 1) * (1 if value > 0 else -1)
    if kind.kind in ("integer", "decimal"):
        number = Decimal(repr(value)) if isinstance(value, float) and abs(value) < 1e15 else value
        scale = kind.scale if kind.scale is not None else 0
        floor = Decimal(number).quantize(Decimal(1).scaleb(-scale), ROUND_FLOOR, Context(prec=400))
        if exact and floor != number:
            return None
        return floor if kind.kind == "decimal" else int(floor)
    carried = kind.carried(value)
    return None if exact and kind.plain(carried) != value else carried


def _at_most(kind: ValueType, column: pl.Expr, value: Any) -> pl.Expr:
    if kind.kind == "decimal" and kind.scale is None:
        return column <= pl.lit(value)
    if kind.kind in ("integer", "decimal"):
        # Doubles hold such a threshold exactly, and suit any number column it is later tried on.
        if kind.kind == "integer" and abs(value) < 2**52:
            return column.cast(pl.Float64) <= float(value)
        if not math.isfinite(value) or abs(value) >= 2**128:
            return column.cast(pl.Float64) <= float(value)
        if kind.kind == "integer":
            whole = _literal(kind, value)
            dtype = pl.UInt128 if (kind.bits, kind.signed) == (128, False) else pl.Int128
            return column.cast(dtype) <= pl.lit(whole, dtype)
    bound = _literal(kind, value)
    if kind.kind in CLOCKS:
        bound = max(-INFINITE_TICKS, min(bound, INFINITE_TICKS))
    return carrier(kind, column) <= pl.lit(bound)


def _is_among(kind: ValueType, column: pl.Expr, values: Sequence[Plain]) -> pl.Expr:
    if kind.kind == "decimal" and kind.scale is None:
        return pl.any_horizontal(column == pl.lit(value) for value in values)
    held = [value for value in (_literal(kind, v, exact=True) for v in values) if value is not None]
    dtype = carrier_series(kind, []).dtype
    listed = pl.Series(held, dtype=dtype, strict=False).drop_nulls()
    return carrier(kind, column).is_in(listed.implode())


def passes(condition: Condition, column: pl.Expr) -> pl.Expr:
    """True or false, never null."""
    kind = condition.column.type
    missing = column.is_null()
    if kind.kind in ("float", "integer"):
        # An expression made for integers may later meet floats.
        missing |= column.is_nan()
    if not condition.takes_present or kind.kind == "null":
        return missing & condition.missing
    tests = [] if condition.missing else [~missing]
    if condition.above is not None:
        tests.append(~_at_most(kind, column, condition.above))
    if condition.at_most is not None:
        tests.append(_at_most(kind, column, condition.at_most))
    if condition.among:
        tests.append(_is_among(kind, column, condition.among))
    if condition.not_among:
        tests.append(~_is_among(kind, column, condition.not_among))
    present = pl.all_horizontal(tests or [~missing])
    return missing | present if condition.missing else present


def slot_of(route: Route, test: Callable[[Condition], pl.Expr]) -> pl.Expr:
    """The number of the slot that a route leads each row to."""
    if not isinstance(route, Fork):
        return pl.lit(route, pl.Int32)
    *tested, (last, rest) = route.branches
    chain: Any = pl
    # A lone branch is still tested, so that the result has one value for each row.
    for condition, onward in tested or [(last, rest)]:
        chain = chain.when(test(condition)).then(slot_of(onward, test))
    expression: pl.Expr = chain.otherwise(slot_of(rest, test))
    return expression


def pick(values: pl.Series, slot: pl.Expr) -> pl.Expr:
    """Each row's entry of `values`, in a form that polars can stream."""
    return slot.replace_strict(range(len(values)), values, return_dtype=values.dtype)


def by_name(condition: Condition) -> pl.Expr:
    return passes(condition, named(condition.column.name))


def by_alias(condition: Condition) -> pl.Expr:
    return passes(condition, pl.col(condition.column.alias))


def columns_of(schema: pl.Schema) -> list[Column]:
    return [Column(name, i, type_of(dtype)) for i, (name, dtype) in enumerate(schema.items())]
