"""Types, values and conditions in polars' terms."""

from collections.abc import Callable, Sequence
from decimal import ROUND_FLOOR, Context, Decimal
from typing import Any

import polars as pl

from streamsplit.errors import DataError, flag
from streamsplit.values.conditions import Condition, CutLookup, FirstMatch, Fork, Route, Total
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
    pl.Time: ValueType("time", tick="ns"),
    pl.Null: NULL,
}

_NANOSECONDS_IN_A_DAY = 86_400 * 10**9


def type_of(dtype: Any) -> ValueType:
    if isinstance(dtype, pl.BaseExtension):
        return type_of(dtype.ext_storage())
    if dtype.is_integer():
        return ValueType.parse(str(dtype).lower())
    if dtype.is_float():
        return ValueType("float", 64 if dtype == pl.Float64 else 32)
    if isinstance(dtype, pl.Decimal):
        return ValueType("decimal", precision=dtype.precision or 38, scale=dtype.scale)
    if isinstance(dtype, pl.Datetime):
        return ValueType("timestamp", tick=dtype.time_unit, zoned=dtype.time_zone is not None)
    if isinstance(dtype, pl.Duration):
        return ValueType("duration", tick=dtype.time_unit)
    return _SIMPLE.get(dtype.base_type(), NESTED)


def dtype_of(value_type: ValueType) -> Any:
    unit: Any = "ms" if value_type.tick == "s" else value_type.tick
    match value_type.family:
        case "integer":
            return getattr(pl, f"{'' if value_type.signed else 'U'}Int{value_type.bits}")
        case "float":
            return pl.Float64 if value_type.bits == 64 else pl.Float32
        case "decimal":
            return pl.Decimal(min(value_type.precision or 38, 38), value_type.scale or 0)
        case "timestamp":
            return pl.Datetime(unit, "UTC" if value_type.zoned else None)
        case "duration":
            return pl.Duration(unit)
    simple = {"date": pl.Date, "time": pl.Time, "boolean": pl.Boolean, "binary": pl.Binary}
    return simple.get(value_type.family, pl.String)


def named(name: str) -> pl.Expr:
    """Selects the column of exactly this name: `pl.col` expands "*" and "^...$"."""
    expands = name == "*" or (name.startswith("^") and name.endswith("$"))
    return pl.col(f"^{pl.escape_regex(name)}$" if expands else name)


def carrier(value_type: ValueType, column: pl.Expr) -> pl.Expr:
    """Converts a column to its carrier form, with NaN as null. A wide type stays as it is."""
    unit: Any = "ms" if value_type.tick == "s" else value_type.tick
    match value_type.family:
        case "float":
            return column.cast(pl.Float64).fill_nan(None)
        case "text" | "label":
            return column.cast(pl.String)
        case "binary":
            return column.bin.encode("hex").str.to_uppercase()
        case "timestamp":
            return (
                column.dt.epoch(unit) // 1000 if value_type.tick == "s" else column.dt.epoch(unit)
            )
        case "duration":
            ticks = column.dt.cast_time_unit(unit).cast(pl.Int64)
            return ticks // 1000 if value_type.tick == "s" else ticks
        case "time":
            return column.cast(pl.Int64) // NANOSECONDS[value_type.tick]
    return column if value_type.wide else column.cast(pl.Int64)


def carrier_series(value_type: ValueType, plains: Sequence[Plain | None]) -> pl.Series:
    dtype = {"double": pl.Float64, "text": pl.String, "bigint": pl.Int64}.get(value_type.carrier)
    carried = [None if plain is None else value_type.carried(plain) for plain in plains]
    return pl.Series(carried, dtype=dtype or dtype_of(value_type))


def from_carrier(value_type: ValueType, carried: pl.Series) -> pl.Series:
    """Converts carrier values back to the column's own type."""
    if value_type.family == "binary":
        return carried.cast(pl.String).str.decode("hex")
    if value_type.family in CLOCKS and (value_type.family == "time" or value_type.tick == "s"):
        carried = carried.cast(pl.Int64) * (
            NANOSECONDS[value_type.tick] if value_type.family == "time" else 1000
        )
    if value_type.family == "time" and (carried >= _NANOSECONDS_IN_A_DAY).any():
        raise DataError(
            f"the time 24:00 cannot be copied; make it text or 00:00 in {flag('--query')}"
        )
    if value_type.family == "date":
        carried = carried.cast(pl.Int32)
    return carried.cast(dtype_of(value_type))


def series(name: str, value_type: ValueType, plains: Sequence[Plain | None]) -> pl.Series:
    if value_type.family == "decimal":
        return pl.Series(name, plains)
    return from_carrier(value_type, carrier_series(value_type, plains)).alias(name)


def _literal(value_type: ValueType, value: Any, exact: bool = False) -> Any:
    """Returns the greatest carrier value at most `value`; with `exact`, None unless equal."""
    if value_type.family == "float":
        return float(value)
    if value_type.family in ("integer", "decimal"):
        number = Decimal(repr(value)) if isinstance(value, float) and abs(value) < 1e15 else value
        scale = value_type.scale if value_type.scale is not None else 0
        floor = Decimal(number).quantize(Decimal(1).scaleb(-scale), ROUND_FLOOR, Context(prec=400))
        if exact and floor != number:
            return None
        return floor if value_type.family == "decimal" else int(floor)
    carried = value_type.carried(value)
    return None if exact and value_type.plain(carried) != value else carried


def _bounded(
    value_type: ValueType, column: pl.Expr, values: Sequence[Any]
) -> tuple[pl.Expr, list[Any], Any]:
    """Returns the column and thresholds in a form in which `<=` is exact, and the latter's type."""
    if value_type.family == "decimal" and value_type.scale is None:
        return column, list(values), None
    if value_type.family in ("integer", "decimal"):
        largest = max(map(abs, values))
        # Doubles hold such a threshold exactly, and suit any number column it is later tried on.
        if (value_type.family == "integer" and largest < 2**52) or largest >= 2**128:
            return column.cast(pl.Float64), list(map(float, values)), pl.Float64
        if value_type.family == "integer":
            dtype = (
                pl.UInt128 if (value_type.bits, value_type.signed) == (128, False) else pl.Int128
            )
            return column.cast(dtype), [_literal(value_type, value) for value in values], dtype
    bounds = [_literal(value_type, value) for value in values]
    if value_type.family in CLOCKS:
        bounds = [max(-INFINITE_TICKS, min(bound, INFINITE_TICKS)) for bound in bounds]
    return carrier(value_type, column), bounds, None


def _at_most(value_type: ValueType, column: pl.Expr, value: Any) -> pl.Expr:
    comparable, [bound], dtype = _bounded(value_type, column, [value])
    return comparable <= pl.lit(bound, dtype)


def _is_among(of: Column, column: pl.Expr, values: Sequence[Plain]) -> pl.Expr:
    value_type = of.type
    values = of.spelled(values)
    if value_type.family == "decimal" and value_type.scale is None:
        return pl.any_horizontal(column == pl.lit(value) for value in values)
    held = [
        value
        for value in (_literal(value_type, v, exact=True) for v in values)
        if value is not None
    ]
    dtype = carrier_series(value_type, []).dtype
    listed = pl.Series(held, dtype=dtype, strict=False).drop_nulls()
    return carrier(value_type, column).is_in(listed.implode())


def passes(condition: Condition, column: pl.Expr) -> pl.Expr:
    """Tests a condition on each row, giving true or false and never null."""
    value_type = condition.column.type
    missing = column.is_null()
    if value_type.family in ("float", "integer"):
        # An expression made for integers may later meet floats, and one for floats decimals.
        missing |= column.cast(pl.Float64).is_nan()
    if condition.column.markers:
        missing |= _is_among(condition.column, column, condition.column.markers)
    if not condition.takes_present or value_type.family == "null":
        return missing & condition.missing
    tests = [] if condition.missing else [~missing]
    if condition.above is not None:
        tests.append(~_at_most(value_type, column, condition.above))
    if condition.at_most is not None:
        tests.append(_at_most(value_type, column, condition.at_most))
    if condition.among:
        tests.append(_is_among(condition.column, column, condition.among))
    if condition.not_among:
        tests.append(~_is_among(condition.column, column, condition.not_among))
    present = pl.all_horizontal(tests or [~missing])
    return missing | present if condition.missing else present


def slot_of(route: Route, locate: Callable[[Column], pl.Expr]) -> pl.Expr:
    """Returns the slot that a route leads each row to. `locate` is `at_name` or `at_alias`."""
    if isinstance(route, Total):
        return pl.sum_horizontal(
            (slot_of(term, locate) for term in route.routes), ignore_nulls=False
        )
    if isinstance(route, FirstMatch):
        slot = pl.lit(route.otherwise, pl.Int32)
        for tests, part in reversed(route.rules):
            matches = pl.all_horizontal(passes(test, locate(test.column)) for test in tests)
            slot = pl.when(matches).then(pl.lit(part, pl.Int32)).otherwise(slot)
        return slot
    if not isinstance(route, Fork):
        return pl.lit(route, pl.Int32)
    if route.lookup:
        return _looked_up(route.lookup, locate)
    *tested, (last, rest) = route.branches
    chain: Any = pl
    # A lone branch is still tested, so that the result has one value for each row.
    for condition, onward in tested or [(last, rest)]:
        test = passes(condition, locate(condition.column))
        chain = chain.when(test).then(slot_of(onward, locate))
    expression: pl.Expr = chain.otherwise(slot_of(rest, locate))
    return expression


def _looked_up(lookup: CutLookup, locate: Callable[[Column], pl.Expr]) -> pl.Expr:
    cuts = lookup.spelled()
    # Each column narrows the rows' combinations of keys, until these are positions in `cuts`.
    position = pl.lit(0, pl.Int64)
    listed = [0] * len(cuts)
    for i, column in enumerate(lookup.by):
        keys = list(dict.fromkeys(cut.keys[i] for cut in cuts))
        places = {key: place for place, key in enumerate(keys)}
        pairs = [code * len(keys) + places[c.keys[i]] for code, c in zip(listed, cuts, strict=True)]
        codes = {pair: code for code, pair in enumerate(dict.fromkeys(pairs))}
        listed = [codes[pair] for pair in pairs]
        pair_of_row = position * len(keys) + _place_among(column, locate(column), keys)
        position = pair_of_row.replace_strict(codes, default=None, return_dtype=pl.Int64)

    def of_cut(values: Sequence[Any], dtype: Any = pl.Int32) -> pl.Expr:
        return pick(pl.Series(values, dtype=dtype), position)

    x = locate(lookup.column)
    is_above = pl.lit(False)
    if thresholds := [cut.threshold for cut in cuts if cut.threshold is not None]:
        filled = [thresholds[0] if cut.threshold is None else cut.threshold for cut in cuts]
        comparable, bounds, dtype = _bounded(lookup.column.type, x, filled)
        is_above = comparable > of_cut(bounds, dtype)
    above = [cut.at_most if cut.threshold is None else cut.above for cut in cuts]
    return (
        pl.when(passes(Condition.only_missing(lookup.column), x))
        .then(of_cut([cut.missing for cut in cuts]))
        .when(is_above)
        .then(of_cut(above))
        .otherwise(of_cut([cut.at_most for cut in cuts]))
    )


def _place_among(of: Column, column: pl.Expr, keys: Sequence[Plain | None]) -> pl.Expr:
    """Finds each value's place in `keys`, or null if unlisted. None stands for a missing one."""
    held = [None if key is None else _literal(of.type, key, exact=True) for key in keys]
    values = pl.Series(held, dtype=carrier_series(of.type, []).dtype, strict=False)
    places = pl.Series(range(len(keys))).filter(values.is_not_null())
    return (
        pl.when(passes(Condition.only_missing(of), column))
        .then(pl.lit(keys.index(None) if None in keys else None, pl.Int64))
        .otherwise(
            carrier(of.type, column).replace_strict(values.drop_nulls(), places, default=None)
        )
    )


def pick(values: pl.Series, slot: pl.Expr) -> pl.Expr:
    """Returns each row's entry of `values`, in a form that polars can stream."""
    return slot.replace_strict(range(len(values)), values, return_dtype=values.dtype)


def at_name(column: Column) -> pl.Expr:
    return named(column.name)


def at_alias(column: Column) -> pl.Expr:
    return pl.col(column.alias)


def known(column: Column) -> pl.Expr:
    """Returns the column, by its alias, with null for the values that count as missing."""
    stored = pl.col(column.alias)
    if not column.markers:
        return stored
    return pl.when(~_is_among(column, stored, column.markers)).then(stored)


def by_alias(condition: Condition) -> pl.Expr:
    return passes(condition, at_alias(condition.column))
