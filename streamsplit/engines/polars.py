"""Counting with polars' streaming engine."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import polars as pl

from streamsplit.engines import monitor
from streamsplit.engines.cell_counter import CellCounter, Membership
from streamsplit.engines.polars_runtime import Query, collect, stream, to_array
from streamsplit.engines.protocol import WEIGHT, Carried, Census, WeightSummary, carrier_dtype
from streamsplit.errors import StreamsplitError, UsageError
from streamsplit.search import budget
from streamsplit.search.request import MISSING_CELL, Batch, Groups, Probe, Request, Scope
from streamsplit.values.conditions import Condition
from streamsplit.values.dialects import DUCKDB
from streamsplit.values.polars import by_alias, carrier, carrier_series, slot_of
from streamsplit.values.types import Array, Column

# Small enough for numpy's temporaries to stay in the CPU cache.
_CHUNK = 1 << 15
_SAMPLE_BLOCKS = 32
_MOST_CLASSES_TO_COMPARE = 4


def _carrier(column: Column) -> pl.Expr:
    return carrier(column.type, pl.col(column.alias))


def _double(column: Column) -> pl.Expr:
    """NaN may stay NaN."""
    if column.type.kind == "float":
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
        if self.known_rows and rows > 8 * wanted:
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
                pl.col(c.alias).fill_nan(None) if c.type.kind == "float" else pl.col(c.alias)
                for c in columns
            ]
            total = _double(tally).sum() if isinstance(tally, Column) else pl.len().cast(pl.Int64)
            frame = self._frame.group_by(keys).agg(total.alias(WEIGHT)).sort(names, nulls_last=True)
        with monitor.running("polars: read rows"):
            stream(frame, consume)

    def count(self, request: Request, consume: Callable[[Batch], None]) -> None:
        names = ", ".join(probe.column.name for probe in request.probes)
        what = f"polars: count {'values' if request.by_value else 'buckets'} of {names}"
        scan = _Scan(self._rows(request), request)
        with monitor.running(what, lambda: self._fraction(scan, request)):
            if request.by_value:
                scan.count_values(consume)
            else:
                scan.count_cells(consume)

    def _fraction(self, scan: "_Scan", request: Request) -> float | None:
        reads_all = self.known_rows and not request.probes[0].among
        return scan.rows_seen / (self.known_rows or 1) if reads_all else None

    def _rows(self, request: Request) -> pl.LazyFrame:
        """The rows in scope: slot s, label l, weight w, and probe i's double di and value vi."""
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
            frame = _join_groups(frame, scope.grouping)
            fields["s"] = pl.col("slot").fill_null(scope.slots)
        elif scope.grouping != 0:
            fields["s"] = slot_of(scope.grouping, by_alias)
        for i, probe in enumerate(probes):
            if probe.key or not request.by_value:
                fields[f"d{i}"] = _double(probe.column)
            if request.by_value:
                fields[f"v{i}"] = _carrier(probe.column)
        frame = frame.select(**fields)
        return frame.drop_nulls("s") if "s" in fields else frame


def _label(scope: Scope) -> pl.Expr:
    classes = carrier_series(scope.target.type, scope.classes)
    target, unknown = _carrier(scope.target), len(classes)
    if classes.dtype == pl.Int64 and classes[-1] - classes[0] == unknown - 1:
        # Consecutive integers need only a shift; anything else wraps round to beyond them.
        shifted = target.sub(classes[0]).reinterpret(signed=False)
        return shifted.clip(upper_bound=unknown).fill_null(unknown).reinterpret(signed=True)
    if unknown > _MOST_CLASSES_TO_COMPARE or scope.target.type.wide:
        return target.replace_strict(
            classes, range(unknown), default=unknown, return_dtype=pl.Int64
        )
    below = sum((target == label).cast(pl.Int8) * (unknown - i) for i, label in enumerate(classes))
    return pl.lit(unknown, pl.Int8).sub(below).fill_null(unknown).cast(pl.Int64)


def _join_groups(frame: pl.LazyFrame, groups: Groups) -> pl.LazyFrame:
    keys = {
        f"g{i}": carrier_series(column.type, plains)
        for i, (column, plains) in enumerate(
            zip(groups.columns, zip(*groups.keys, strict=True), strict=True)
        )
    }
    slots = pl.LazyFrame({**keys, "slot": np.arange(len(groups.keys))})
    keyed = frame.with_columns(_carrier(c).alias(f"g{i}") for i, c in enumerate(groups.columns))
    return keyed.join(slots, on=list(keys), how="left", nulls_equal=True)


class _Scan:
    """One pass over the rows, in which polars' threads hand each piece to numpy."""

    def __init__(self, rows: pl.LazyFrame, request: Request) -> None:
        self._rows = rows
        self._request = request
        self._query = Query()
        self.rows_seen = 0

    def _mapped(
        self, function: Callable[[pl.DataFrame], pl.DataFrame], schema: Any
    ) -> pl.LazyFrame:
        return self._rows.map_batches(
            self._query.guard(function),
            schema=schema,
            streamable=True,
            predicate_pushdown=False,
            projection_pushdown=False,
            slice_pushdown=False,
        )

    def _shared(self, frame: pl.DataFrame) -> tuple[Array | None, Array, Array | None]:
        self.rows_seen += len(frame)
        slot = to_array(frame["s"], np.int64) if "s" in frame else None
        return slot, frame["l"].to_numpy(), frame["w"].to_numpy() if "w" in frame else None

    def count_cells(self, consume: Callable[[Batch], None]) -> None:
        counters = [CellCounter(self._request, i) for i in range(len(self._request.probes))]

        def add(frame: pl.DataFrame) -> pl.DataFrame:
            slot, label, weight = self._shared(frame)
            for i, counter in enumerate(counters):
                x = frame[f"d{i}"].to_numpy()
                for start in range(0, len(x), _CHUNK):
                    part = slice(start, start + _CHUNK)
                    counter.add(x[part], _cut(slot, part), label[part], _cut(weight, part))
            return pl.DataFrame(schema={"l": pl.Int64})

        plan = self._mapped(add, {"l": pl.Int64})
        self._query.run(lambda: plan.collect(engine="streaming"))
        for counter in counters:
            consume(counter.result())

    def count_values(self, consume: Callable[[Batch], None]) -> None:
        probes, scope = self._request.probes, self._request.scope
        members = [Membership(p.among, scope.slots) if p.among else None for p in probes]
        source = self._rows.collect_schema()
        shared = [name for name in ("s", "l", "w") if name in source]

        def kept(frame: pl.DataFrame, slot: Array | None, i: int, probe: Probe) -> pl.DataFrame:
            rows = frame.select(*shared, v=f"v{i}", p=pl.lit(i, pl.Int64), k=pl.lit(0, pl.Int64))
            membership = members[i]
            if membership is None:
                return rows
            inside, _, cell = membership.find(probe, frame[f"d{i}"].to_numpy(), slot)
            return rows[inside].with_columns(k=pl.Series(cell))

        def stack(frame: pl.DataFrame) -> pl.DataFrame:
            slot = self._shared(frame)[0]
            return pl.concat(kept(frame, slot, i, probe) for i, probe in enumerate(probes))

        schema = {
            **{name: source[name] for name in shared},
            "v": source["v0"],
            "p": pl.Int64,
            "k": pl.Int64,
        }
        total = pl.len().cast(pl.Float64)
        if "w" in source:
            whole = pl.col("w").floor()
            total = whole.sum() + (pl.col("w") - whole).sum()
        order = [*["p"] * (len(probes) > 1), *["s"] * ("s" in source), "v"]
        stacked = self._mapped(stack, schema)
        counted = stacked.group_by(*order, "l").agg(pl.col("k").first(), n=total).sort(order)
        dtype = carrier_dtype(probes[0].column.type)

        def send(frame: pl.DataFrame) -> None:
            zeros = np.zeros(len(frame), np.int64)
            probe, slot = (to_array(frame[n], np.int64) if n in frame else zeros for n in "ps")
            cell = np.where(frame["v"].is_null().to_numpy(), MISSING_CELL, frame["k"].to_numpy())
            value = to_array(frame["v"], dtype)
            consume(
                Batch(probe, slot, cell, frame["l"].to_numpy(), frame["n"].to_numpy(), value, value)
            )

        stream(counted, send, query=self._query)


def _cut(array: Array | None, part: slice) -> Array | None:
    return None if array is None else array[part]
