"""Picks a share of the rows to hold out: by position, by entity, or from within counted rows.

The mixing of bits is spelled out, as polars' own hash may change.
"""

import math

import numpy as np
import polars as pl

from streamsplit.values.polars import known
from streamsplit.values.types import EXACT_IN_DOUBLE, Array, Column

# Where fewer rows of a count are expected on one side, the normal curve is too rough.
_FEW = 30
_FURTHER_WORDS = (8, 16, -16, -8)


def entity_sides(rows: pl.LazyFrame, entity: Column, share: float) -> pl.LazyFrame:
    """Returns the column `side`: whether each row's entity is held out, or null if it has none."""
    return rows.select(side=_is_held_out(_mixed(_code(entity)), share))


def one_side(
    rows: pl.LazyFrame,
    first: int,
    share: float,
    is_held_out: bool,
    sides: pl.LazyFrame | None,
    count: Column | None,
) -> pl.LazyFrame:
    """Returns the held-out rows, or the rest.

    `first` is the position of the first of `rows`, and `sides` are their `entity_sides`.
    """
    names = rows.collect_schema()
    by_entity = pl.lit(None, pl.Boolean)
    if sides is not None:
        rows = pl.concat([rows, sides], how="horizontal")
        by_entity = pl.col("side")
    rows = rows.with_row_index("position")
    by_position = _mixed(pl.col("position").cast(pl.UInt64) + _word(first + 1))
    is_wanted = pl.coalesce(by_entity, _is_held_out(by_position, share)) == is_held_out
    if count is None or count.flaw:
        return rows.filter(is_wanted).select(names.names())
    size = pl.col(count.alias).cast(pl.Float64)
    # Any other count goes whole to one side, where it is refused.
    is_parted = by_entity.is_null() & size.is_between(2, EXACT_IN_DOUBLE) & (size % 1 == 0)
    drawn = pl.struct(size=pl.when(is_parted).then(size).otherwise(0), draw=by_position)
    held = drawn.map_batches(lambda both: _held(both, share), pl.Float64, is_elementwise=True)
    kept = (held if is_held_out else size - held).cast(names[count.alias])
    rows = rows.with_columns(
        pl.when(is_parted).then(kept).otherwise(count.alias).alias(count.alias),
        wanted=pl.when(is_parted).then(kept > 0).otherwise(is_wanted),
    )
    return rows.filter("wanted").select(names.names())


def _is_held_out(mixed: pl.Expr, share: float) -> pl.Expr:
    return mixed < _word(min(int(share * 2**64), 2**64 - 1))


def _word(number: int) -> pl.Expr:
    return pl.lit(number, pl.UInt64)


def _mixed(word: pl.Expr) -> pl.Expr:
    # Odd multipliers, and products that wrap round.
    mixed = word * _word(0x9E3779B97F4A7C15)
    return (mixed ^ mixed // _word(2**32)) * _word(0xBF58476D1CE4E5B9)


def _code(entity: Column) -> pl.Expr:
    """Returns 64 bits for each value: the same for a whole number in any type."""
    value = known(entity)
    if entity.type.textual or entity.type.family == "binary":
        text = value.cast(pl.String) if entity.type.textual else value.bin.encode("hex")
        return _code_of_text(text)
    if entity.type.family == "float":
        value = value.fill_nan(None)
    elif entity.type.family != "decimal":
        value = value.to_physical()
    if entity.type.family != "integer" or entity.type.wide:
        value = value.cast(pl.Int128, strict=False)
    return value.cast(pl.UInt64, wrap_numerical=True) + _word(0x632BE59BD9B4E019)


def _code_of_text(text: pl.Expr) -> pl.Expr:
    """Mixes the bytes at both ends. Values that agree there merely go to the same side."""
    whole = text.cast(pl.Binary)
    words = [(text + " " * 8).cast(pl.Binary).bin.head(8)]
    words += [whole.bin.slice(start, 8) for start in _FURTHER_WORDS]
    code, *further = (word.bin.reinterpret(dtype=pl.UInt64) for word in words)
    for word in further:
        code = code * _word(0xD6E8FEB86659FD93) + word.fill_null(0)
    return _mixed(code)


def _held(both: pl.Series, share: float) -> pl.Series:
    """Draws how many of each count's rows are held out."""
    size, draw = (field.to_numpy() for field in both.struct.unnest())
    rarer = _binomial(size, min(share, 1 - share), draw)
    return pl.Series(rarer if share <= 0.5 else size - rarer)


def _binomial(size: Array, chance: float, draw: Array) -> Array:
    """Turns 64 random bits each into binomial draws, for a `chance` of at most a half."""
    high = ((draw >> np.uint64(32)) + 0.5) / 2**32
    low = (draw & np.uint64(2**32 - 1)) / 2**32
    mean = size * chance
    normal = np.sqrt(-2 * np.log(high)) * np.cos(2 * math.pi * low)
    found = np.rint(mean + normal * np.sqrt(mean * (1 - chance))).clip(0, size)
    waiting = np.flatnonzero(mean < _FEW)
    rest = high[waiting]
    mass = np.exp(size[waiting] * math.log1p(-chance))
    for number in range(4 * _FEW):
        found[waiting] = number
        goes_on = (rest > mass) & (size[waiting] > number)
        waiting, rest, mass = waiting[goes_on], (rest - mass)[goes_on], mass[goes_on]
        mass = mass * (size[waiting] - number) / (number + 1) * chance / (1 - chance)
    return np.asarray(found)
