"""One pass over a request's rows, in which polars' threads hand each piece to numpy."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from streamsplit.engines.dense import CellCounter, Membership, ValueCounter
from streamsplit.engines.protocol import carrier_dtype
from streamsplit.runtime.polars_queries import Query, collect, stream, to_array
from streamsplit.search.request import MISSING_CELL, Batch, Request
from streamsplit.values.types import Array

# Small enough for numpy's temporaries to stay in the CPU cache.
_CHUNK = 1 << 16
_MOST_VALUE_COUNTS = 1 << 20
_MOST_TO_SORT = 2_000_000


class Scan:
    """The rows have label l, perhaps slot s and weight w, and probe i's double di or value vi."""

    def __init__(self, rows: pl.LazyFrame, request: Request) -> None:
        self._rows = rows
        self._request = request
        self._query = Query()
        self._labels = len(request.scope.classes) + 1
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

    def _slots(self, frame: pl.DataFrame) -> Array | None:
        self.rows_seen += len(frame)
        return frame["s"].to_numpy().astype(np.int64) if "s" in frame else None

    def count_cells(self, consume: Callable[[Batch], None]) -> None:
        counters = [CellCounter(self._request, i) for i in range(len(self._request.probes))]
        nothing = pl.DataFrame(schema={"l": pl.Int64})

        def add(frame: pl.DataFrame) -> pl.DataFrame:
            slot, label = self._slots(frame), frame["l"].to_numpy()
            weight = frame["w"].to_numpy() if "w" in frame else None
            for i, counter in enumerate(counters):
                x = frame[f"d{i}"].to_numpy()
                for part in _chunks(len(x)):
                    counter.add(x[part], _cut(slot, part), label[part], _cut(weight, part))
            return nothing.clone()

        plan = self._mapped(add, nothing.schema)
        self._query.run(lambda: plan.collect(engine="streaming"))
        for counter in counters:
            consume(counter.result())

    def count_values(self, consume: Callable[[Batch], None]) -> None:
        few = self._few_survivors()
        if few is not None:
            return consume(few)
        source = self._rows.collect_schema()
        schema = {name: source[name] for name in ("s", "l", "w") if name in source}
        schema |= {"v": source["v0"], "p": pl.Int64(), "k": pl.Int64()}
        counters = self._value_counters(source)
        total = pl.len().cast(pl.Float64)
        if "w" in source:
            whole = pl.col("w").floor()
            total = whole.sum() + (pl.col("w") - whole).sum()
        order = ["p"] * (len(self._request.probes) > 1) + ["s"] * ("s" in source) + ["v"]

        def summed(rows: pl.LazyFrame, total: pl.Expr) -> pl.LazyFrame:
            if source["v0"].is_float():
                rows = rows.with_columns(pl.col("v").fill_nan(None))
            return rows.group_by(*order, "l").agg(pl.col("k").first(), n=total)

        counted = summed(self._mapped(self._stacker(schema, counters), schema), total)
        if counters:
            rest = self._query.run(lambda: counted.collect(engine="streaming"))
            parts = [self._counted_frame(counter, i, rest) for i, counter in enumerate(counters)]
            counted = summed(pl.concat([rest, *parts]).lazy(), pl.col("n").sum())
        dtype = carrier_dtype(self._request.probes[0].column.type)

        def send(frame: pl.DataFrame) -> None:
            zeros = np.zeros(len(frame), np.int64)
            probe, slot, label = (
                to_array(frame[n], np.int64) if n in frame else zeros for n in "psl"
            )
            cell = np.where(frame["v"].is_null().to_numpy(), MISSING_CELL, frame["k"].to_numpy())
            value = to_array(frame["v"], dtype)
            consume(Batch(probe, slot, cell, label, frame["n"].to_numpy(), value, value))

        stream(counted.sort(order), send, query=self._query)

    def _few_survivors(self) -> Batch | None:
        """The rows themselves, if a range filter leaves few: sorting them beats grouping them."""
        probe, *others = self._request.probes
        source = self._rows.collect_schema()
        plain = (
            not others and "s" not in source and "w" not in source and not probe.column.type.wide
        )
        if not plain or not probe.among or probe.among.rows > _MOST_TO_SORT / 2:
            return None
        rows = collect(self._rows.head(_MOST_TO_SORT))
        if len(rows) == _MOST_TO_SORT:
            return None
        inside, _, cell = Membership(probe.among, 1).find(probe, rows["d0"].to_numpy(), None)
        value = rows["v0"].to_numpy()[inside]
        order, zeros = np.argsort(value), np.zeros(len(inside), np.int64)
        label, value = rows["l"].to_numpy()[inside[order]].astype(np.int64), value[order]
        return Batch(zeros, zeros, cell[order], label, np.ones(len(value)), value, value)

    def _stacker(
        self, schema: dict[str, Any], counters: list[ValueCounter]
    ) -> Callable[[pl.DataFrame], pl.DataFrame]:
        """Lists, probe after probe, the rows that are left for polars to count."""
        probes, slots = self._request.probes, self._request.scope.slots
        members = [Membership(p.among, slots) if p.among else None for p in probes]
        shared = [name for name in ("s", "l", "w") if name in schema]

        def kept(frame: pl.DataFrame, slot: Array | None, i: int) -> pl.DataFrame:
            rows, cell = frame[[*shared, f"v{i}"]], None
            if membership := members[i]:
                inside, _, cell = membership.find(probes[i], frame[f"d{i}"].to_numpy(), slot)
                rows = rows[inside]
            elif counters:
                values, label = frame[f"v{i}"], frame["l"].to_numpy()
                lacking = None
                if values.null_count() and values.dtype == pl.Int64:
                    values, lacking = values.fill_null(0), values.is_null().to_numpy()
                column = label if slot is None else slot * self._labels + label
                x = values.to_numpy()
                missed = (
                    part.start + counters[i].add(x[part], column[part], _cut(lacking, part))
                    for part in _chunks(len(x))
                )
                rows = rows[np.concatenate([np.zeros(0, np.int64), *missed])]
            cell = np.zeros(len(rows), np.int64) if cell is None else cell
            stack = rows.hstack([pl.Series("p", np.full(len(rows), i)), pl.Series("k", cell)])
            stack.columns = list(schema)
            return stack

        def stacked(frame: pl.DataFrame) -> pl.DataFrame:
            slot = self._slots(frame)
            return pl.concat(kept(frame, slot, i) for i in range(len(probes)))

        return stacked

    def _value_counters(self, source: pl.Schema) -> list[ValueCounter]:
        """One for each probe, where that is likely to take most rows off polars' hands."""
        request = self._request
        columns = (request.scope.slots + ("s" in source)) * self._labels
        bits = min(16, (_MOST_VALUE_COUNTS // (columns * len(request.probes))).bit_length() - 1)
        suits = request.repeats and "w" not in source and source["v0"] in (pl.Float64, pl.Int64)
        return [ValueCounter(bits, columns) for _ in request.probes] if suits and bits >= 8 else []

    def _counted_frame(self, counter: ValueCounter, probe: int, like: pl.DataFrame) -> pl.DataFrame:
        bits, column, count = counter.result()
        slot, label = np.divmod(column, self._labels)
        values = bits.view(carrier_dtype(self._request.probes[probe].column.type))
        frame = pl.DataFrame({"s": slot, "v": values, "l": label, "n": count})
        return frame.with_columns(p=probe, k=0).select(like.columns).cast(like.schema)


def _chunks(rows: int) -> list[slice]:
    return [slice(start, start + _CHUNK) for start in range(0, rows, _CHUNK)]


def _cut(array: Array | None, part: slice) -> Array | None:
    return None if array is None else array[part]
