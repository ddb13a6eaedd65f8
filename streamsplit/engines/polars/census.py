"""A census, taken batch by batch so that its memory stays bounded."""

import numpy as np
import polars as pl

from streamsplit.engines.polars.rows import carrier_of, double, having
from streamsplit.engines.polars.sorter import Aggregation, Sorter
from streamsplit.engines.protocol import (
    NO_PART,
    SUMMARY_FIELDS,
    Carried,
    Census,
    CensusRequest,
    Summary,
    carrier_dtype,
)
from streamsplit.runtime.polars_queries import to_array
from streamsplit.runtime.workspace import Workspace
from streamsplit.values.polars import by_alias, pick, slot_of
from streamsplit.values.types import Column

_MERGING: dict[str, Aggregation] = {
    "least": "min",
    "least_positive": "min",
    "greatest": "max",
    "fraction": "max",
}


def carried(column: Column, series: pl.Series) -> Carried:
    return Carried(to_array(series, carrier_dtype(column.type)), series.is_null().to_numpy())


class CensusTaker:
    def __init__(self, request: CensusRequest, workspace: Workspace) -> None:
        self._request = request
        self._keys = [f"key{i}" for i in range(len(request.keys))]
        self._summaries = [f"measured{i}" for i in range(len(request.measured))]
        self._totals = {"rows": pl.len().cast(pl.Float64)}
        weight = pl.col("weight") if request.weight else pl.lit(1.0)
        for name in self._summaries:
            self._summarise(name, weight, counted=weight > 0 if request.weight else None)
        if request.weight:
            self._summarise("weight", pl.lit(1.0), counted=None)
        merging = {name: _MERGING.get(name.partition("_")[2], "sum") for name in self._totals}
        self._sorter = Sorter(["route", "part", *self._keys], merging, workspace, most=request.most)

    def _summarise(self, name: str, weight: pl.Expr, counted: pl.Expr | None) -> None:
        value, invalid = pl.col(name), ~pl.col(name).is_finite().fill_null(False)
        if counted is not None:
            value, invalid = pl.when(counted).then(value), invalid & counted
        squares = weight * value * value if self._request.centres and name != "weight" else None
        fields = {
            "total": (weight * value).sum(),
            "squares": pl.lit(0.0) if squares is None else squares.sum(),
            "invalid": invalid.sum().cast(pl.Float64),
            "least": value.min(),
            "least_positive": pl.when(value > 0).then(value).min(),
            "greatest": value.max(),
            "fraction": (value - value.floor()).max(),
        }
        self._totals |= {f"{name}_{field}": fields[field] for field in SUMMARY_FIELDS}

    def columns(self, frame: pl.LazyFrame) -> pl.LazyFrame:
        """What `add` takes batches of."""
        request = self._request
        fields = dict(zip(self._keys, map(carrier_of, request.keys), strict=True))
        if request.last_key_is_flag:
            last, value = fields.popitem()
            fields[last] = pl.when(value.is_not_null()).then(pl.lit(0, pl.Int8))
        for number, route in enumerate(request.routes):
            if route != 0:
                fields[f"part{number}"] = slot_of(route, by_alias).fill_null(NO_PART)
        for name, column in zip(self._summaries, request.measured, strict=True):
            fields[name] = double(column).fill_nan(None)
            if request.centres:
                fields[name] -= pick(
                    pl.Series(request.centres, dtype=pl.Float64),
                    slot_of(request.routes[0], by_alias),
                )
        if request.weight:
            fields["weight"] = double(request.weight).fill_nan(None)
        frame = having(frame, request.required)
        # The first column gives constant routes a length.
        return (
            frame.select(pl.first().is_null().alias("row"), **fields)
            if not request.keys
            else frame.select(**fields)
        )

    def add(self, batch: pl.DataFrame) -> None:
        for number in range(0 if self._sorter.gave_up else len(self._request.routes)):
            part = f"part{number}"
            keys = [part, *self._keys] if part in batch else self._keys
            rows = batch.lazy()
            rows = rows.group_by(keys).agg(**self._totals) if keys else rows.select(**self._totals)
            named = rows.select(
                pl.lit(number, pl.Int32).alias("route"),
                (pl.col(part) if part in batch else pl.lit(0, pl.Int32)).alias("part"),
                *self._keys,
                *self._totals,
            )
            self._sorter.add(named.collect(engine="in-memory"))

    def finish(self) -> Census:
        request = self._request
        pieces: list[pl.DataFrame] = []
        self._sorter.finish(pieces.append)
        names = ["route", "part", *self._keys, *self._totals]
        lines = pl.concat(pieces) if pieces else pl.DataFrame(schema=dict.fromkeys(names, pl.Int64))
        lines = lines.head(request.most)

        def summary(name: str) -> Summary:
            return Summary(
                **{f: to_array(lines[f"{name}_{f}"], np.float64) for f in SUMMARY_FIELDS}
            )

        return Census(
            route=to_array(lines["route"], np.int64),
            part=to_array(lines["part"], np.int64),
            keys=[
                carried(c, lines[name]) for c, name in zip(request.keys, self._keys, strict=True)
            ],
            rows=to_array(lines["rows"], np.int64),
            weights=summary("weight") if request.weight else None,
            measured=list(map(summary, self._summaries)),
        )
