"""The parts of a `--where` that polars can use to skip files, before DuckDB applies all of it."""

import operator
from collections.abc import Sequence
from typing import Any

import polars as pl
import sqlglot
from sqlglot import exp

from streamsplit.values.polars import series
from streamsplit.values.public import from_text
from streamsplit.values.types import Column

_COMPARISONS: dict[type, Any] = {
    exp.EQ: operator.eq,
    exp.NEQ: operator.ne,
    exp.GT: operator.gt,
    exp.GTE: operator.ge,
    exp.LT: operator.lt,
    exp.LTE: operator.le,
}
_MIRRORED = {operator.gt: operator.lt, operator.ge: operator.le}
_MIRRORED |= {b: a for a, b in _MIRRORED.items()}


def prefilter(where: str, columns: Sequence[Column]) -> pl.Expr:
    """Returns a polars test that every row that passes the filter passes, and perhaps more."""
    try:
        test = _translated(sqlglot.parse_one(where, read="duckdb"), columns)
    except sqlglot.errors.SqlglotError:
        test = None
    return pl.lit(True) if test is None else test


def _translated(node: Any, columns: Sequence[Column]) -> pl.Expr | None:
    """Translates a filter from DuckDB to polars; None if the two might read it differently."""
    node = node.unnest()
    if isinstance(node, exp.And | exp.Or):
        sides = [_translated(side, columns) for side in (node.left, node.right)]
        known = [side for side in sides if side is not None]
        if isinstance(node, exp.And):
            return pl.all_horizontal(known) if known else None
        return pl.any_horizontal(known) if len(known) == 2 else None
    if isinstance(node, exp.Between) and not node.args.get("symmetric"):
        low = _compared(node.this, operator.ge, node.args["low"], columns)
        high = _compared(node.this, operator.le, node.args["high"], columns)
        return None if low is None or high is None else low & high
    if isinstance(node, exp.In) and node.expressions:
        tests = [_compared(node.this, operator.eq, value, columns) for value in node.expressions]
        known = [test for test in tests if test is not None]
        return pl.any_horizontal(known) if len(known) == len(tests) else None
    compare = _COMPARISONS.get(type(node))
    if compare and isinstance(node.right, exp.Column):
        return _compared(node.right, _MIRRORED.get(compare, compare), node.left, columns)
    return _compared(node.left, compare, node.right, columns) if compare else None


def _compared(subject: Any, compare: Any, value: Any, columns: Sequence[Column]) -> pl.Expr | None:
    if not isinstance(subject, exp.Column):
        return None
    column = next((c for c in columns if c.name.casefold() == subject.name.casefold()), None)
    if column is None:
        return None
    family = column.type.family
    if isinstance(value, exp.Cast) and family in ("date", "timestamp") and value.to.is_type(family):
        value = value.this
    is_negative = isinstance(value, exp.Neg)
    value = value.this if is_negative else value
    if not isinstance(value, exp.Literal):
        return None
    # A fraction means one thing to a float32 and another to a double, so only whole numbers count.
    if value.is_string:
        suits = family in ("text", "date", "timestamp") and not is_negative
    else:
        suits = value.is_int and (
            family == "integer" or (family == "float" and len(value.name) < 7)
        )
    plain = from_text(column.type, ("-" if is_negative else "") + value.name) if suits else None
    if plain is None or "+" in value.name:
        return None
    literal = series("", column.type, [plain])
    test: pl.Expr = compare(pl.col(column.alias), pl.lit(literal[0], literal.dtype))
    return test
