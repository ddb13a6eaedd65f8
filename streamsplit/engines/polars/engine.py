"""Counting with polars' streaming engine."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import polars as pl

from streamsplit.engines.polars.scan import Scan
from streamsplit.engines.protocol import WEIGHT, Carried, Census, WeightSummary, carrier_dtype
from streamsplit.errors import StreamsplitError, UsageError
from streamsplit.runtime import monitor
from streamsplit.runtime.polars_queries import Query, collect, stream, to_array
from streamsplit.search import budget
from streamsplit.search.request import Batch, Groups, Request, Scope
from streamsplit.values.conditions import Condition, Fork
from streamsplit.values.dialects import DUCKDB
from streamsplit.values.polars import by_alias, carrier, carrier_series, dtype_of, slot_of
from streamsplit.values.types import Array, Column

_SAMPLE_BLOCKS = 32
# A slice costs as much as its whole row group, so a smaller table is quicker to read through.
_ROWS_FOR_BLOCKS = 1 << 25
_MOST_CLASSES_TO_COMPARE = 4


def _carrier(column: Column) -> pl.Expr:
    return carrier(column.type, pl.col(column.alias))


def _double(column: Column) -> pl.Expr:
    """NaN may stay NaN."""
    if column.type.family == "float":
        return pl.col(column.alias).cast(pl.Float64)
    if (column.type.precision or 0) > 15:
        # The direct cast rounds more than once, so it might swap two neighbours.
        return pl.col(column.alias).cast(pl.String).cast(pl.Float64)
    return _carrier(column).cast(pl.Float64)


def _carried(column: Column, series: pl.Series) -> Carried:
    return Carried(to_array(series, carrier_dtype(column.type)), series.is_null().to_numpy())


class PolarsEngine:
    dialect = DUCKDB

    def __init__(
        self, frame: pl.LazyFrame, columns: Sequence[Column], where: str | None, rows: int | None
    ) -> None:
        """The frame has `columns`, in order."""
        self.columns = columns
        self.budget = budget.LOCAL
        self.known_rows = None if where else rows
        if where:
            try:
                frame = frame.select(pl.nth(i).alias(c.name) for i, c in enumerate(columns))
                # Unlike sql_expr, a whole query knows the types, so '2024-01-02' can be a date.
                context = pl.SQLContext(source=frame, eager=False)
                select = f"SELECT * FROM source WHERE (\n{where}\n)"
                frame = Query().run(lambda: context.execute(select))
                collect(frame.head(0))
            except StreamsplitError as error:
                raise UsageError(f"cannot use --where: {error}") from error
        self._frame = frame.select(pl.nth(i).alias(c.alias) for i, c in enumerate(columns))

    def _collect(self, what: str, frame: pl.LazyFrame) -> pl.DataFrame:
        with monitor.running(f"polars: {what}"):
            return collect(frame)

    def _having(self, required: Sequence[Column]) -> pl.LazyFrame:
        tests = [by_alias(Condition(column)) for column in required]
        return self._frame.filter(tests) if tests else self._frame

    def census(
        self, keys: Sequence[Column], weight: Column | None, required: Sequence[Column], most: int
    ) -> Census:
        measures = [pl.len().cast(pl.Int64)]
        if weight:
            w = _double(weight)
            invalid = (~w.is_finite()).fill_null(True).cast(pl.Int64).sum()
            positive = pl.when(w > 0).then(w).min()
            measures += [w.sum(), invalid, w.min(), positive, w.max(), (w - w.floor()).max()]
        grouped = self._having(required).group_by(
            _carrier(column).alias(f"k{i}") for i, column in enumerate(keys)
        )
        found = self._collect(
            f"count rows by {', '.join(column.name for column in keys)}",
            grouped.agg(m.alias(f"m{i}") for i, m in enumerate(measures)).head(most),
        ).get_columns()
        rows, *weights = (series.to_numpy() for series in found[len(keys) :])
        return Census(
            list(map(_carried, keys, found)), rows, WeightSummary(*weights) if weight else None
        )

    def sample(
        self, target: Column, features: Sequence[Column], wanted: int, rows: int
    ) -> tuple[Carried, list[Array]]:
        fields = [_carrier(target), *map(_double, features)]
        if self.known_rows and rows > _ROWS_FOR_BLOCKS:
            size = max(1, wanted // _SAMPLE_BLOCKS)
            starts = np.linspace(0, rows - size, _SAMPLE_BLOCKS).astype(int).tolist()
            frame = pl.concat(self._frame.slice(start, size) for start in starts)
        else:
            frame = self._frame.gather_every(max(1, rows // wanted))
        frame = frame.select(field.alias(str(i)) for i, field in enumerate(fields))
        labels, *values = self._collect("sample", frame).get_columns()
        return _carried(target, labels), [series.to_numpy() for series in values]

    def distinct_in_head(self, columns: Sequence[Column], rows: int) -> list[int]:
        counts = [_carrier(c).drop_nulls().n_unique().alias(str(i)) for i, c in enumerate(columns)]
        return list(self._collect("count values", self._frame.head(rows).select(counts)).row(0))

    def export(
        self,
        columns: Sequence[Column],
        consume: Callable[[pl.DataFrame], None],
        tally: Column | bool = False,
    ) -> None:
        names = [column.alias for column in columns]
        frame = self._frame.select(names)
        if tally:
            keys = [
                pl.col(c.alias).fill_nan(None) if c.type.family == "float" else pl.col(c.alias)
                for c in columns
            ]
            total = _double(tally).sum() if isinstance(tally, Column) else pl.len().cast(pl.Int64)
            frame = self._frame.group_by(keys).agg(total.alias(WEIGHT)).sort(names, nulls_last=True)
        with monitor.running("polars: read rows"):
            stream(frame, consume)

    def count(self, request: Request, consume: Callable[[Batch], None]) -> None:
        names = ", ".join(probe.column.name for probe in request.probes)
        what = f"polars: count {'values' if request.by_value else 'buckets'} of {names}"
        scan = Scan(self._rows(request), request)
        with monitor.running(what, lambda: self._fraction(scan, request)):
            if request.by_value:
                scan.count_values(consume)
            else:
                scan.count_cells(consume)

    def _fraction(self, scan: Scan, request: Request) -> float | None:
        reads_all = self.known_rows and not request.probes[0].among
        return scan.rows_seen / (self.known_rows or 1) if reads_all else None

    def _rows(self, request: Request) -> pl.LazyFrame:
        """The rows in scope, with the columns that a `Scan` expects."""
        scope, probes = request.scope, request.probes
        frame = self._having(scope.required)
        if len(probes) == 1 and probes[0].among:
            frame = frame.filter(
                _double(probes[0].column).is_between(probes[0].among.low, probes[0].among.high)
            )
        fields = {"l": _label(scope)}
        if scope.weight:
            frame = frame.filter(_double(scope.weight.column) > 0)
            if not scope.weight.uniform:
                fields["w"] = _double(scope.weight.column) * (scope.weight.scale or 1.0)
        if isinstance(scope.grouping, Groups):
            frame, fields["s"] = _with_groups(frame, scope.grouping)
        elif scope.grouping != 0:
            fields["s"] = slot_of(scope.grouping, by_alias)
        for i, probe in enumerate(probes):
            if probe.key or not request.by_value:
                fields[f"d{i}"] = _double(probe.column)
            if request.by_value:
                is_float = probe.column.type.family == "float"
                fields[f"v{i}"] = (_double if is_float else _carrier)(probe.column)
        frame = frame.select(**fields)
        return frame.drop_nulls("s") if isinstance(scope.grouping, Fork) else frame


def _shifted(column: Column, plains: Sequence[Any]) -> pl.Expr | None:
    """Each row's place among consecutive integers; any other value wraps round to beyond them."""
    kind, size = column.type, len(plains)
    if kind.family not in ("integer", "boolean") or kind.wide or None in plains:
        return None
    bits = 8 if kind.family == "boolean" else kind.bits
    if plains[-1] - plains[0] != size - 1 or size >= 2 ** (bits - 1):
        return None
    # In the column's own width, which for a label is seldom more than a byte.
    dtype = pl.Int8 if kind.family == "boolean" else dtype_of(kind)
    offset = pl.col(column.alias).cast(dtype) - pl.lit(int(plains[0]), dtype)
    place = offset.reinterpret(signed=False).clip(upper_bound=size).fill_null(size)
    return place.reinterpret(signed=True)


def _label(scope: Scope) -> pl.Expr:
    shifted = _shifted(scope.target, scope.classes)
    if shifted is not None:
        return shifted
    classes = carrier_series(scope.target.type, scope.classes)
    target, unknown = _carrier(scope.target), len(classes)
    if unknown > _MOST_CLASSES_TO_COMPARE or scope.target.type.wide:
        return target.replace_strict(
            classes, range(unknown), default=unknown, return_dtype=pl.Int64
        )
    below = sum((target == label).cast(pl.Int8) * (unknown - i) for i, label in enumerate(classes))
    return pl.lit(unknown, pl.Int8).sub(below).fill_null(unknown)


def _with_groups(frame: pl.LazyFrame, groups: Groups) -> tuple[pl.LazyFrame, pl.Expr]:
    """A frame in which each row's slot can be found, and how to find it."""
    if len(groups.columns) == 1:
        shifted = _shifted(groups.columns[0], [key for (key,) in groups.keys])
        if shifted is not None:
            return frame, shifted
    keys = {
        f"g{i}": carrier_series(column.type, plains)
        for i, (column, plains) in enumerate(
            zip(groups.columns, zip(*groups.keys, strict=True), strict=True)
        )
    }
    slots = pl.LazyFrame({**keys, "slot": np.arange(len(groups.keys))})
    keyed = frame.with_columns(_carrier(c).alias(f"g{i}") for i, c in enumerate(groups.columns))
    joined = keyed.join(slots, on=list(keys), how="left", nulls_equal=True)
    return joined, pl.col("slot").fill_null(len(groups.keys))
