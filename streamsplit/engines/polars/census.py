"""A census, taken batch by batch so that its memory stays bounded."""

import numpy as np
import polars as pl

from streamsplit.engines.compiled import has_kernel
from streamsplit.engines.polars.rows import as_carrier, compact, double, examples, hashable, passing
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
from streamsplit.values.conditions import Condition
from streamsplit.values.polars import by_alias, carrier_series, slot_of
from streamsplit.values.types import Array, Column

_MERGING: dict[str, Aggregation] = {
    "least": "min",
    "least_positive": "min",
    "greatest": "max",
    "fraction": "max",
}
# Up to this many combinations of keys get a line each, whether or not they occur.
_MOST_DENSE_LINES = 1 << 16


def carried(column: Column, series: pl.Series) -> Carried:
    return Carried(to_array(series, carrier_dtype(column.type)), series.is_null().to_numpy())


def _numbered(series: pl.Series) -> tuple[Array, int]:
    """A number from 0 for each row's value, and how many there are."""
    if not has_kernel():
        series = series.fill_nan(None) if series.dtype.is_float() else series
        codes = series.rank("dense").fill_null(0).cast(pl.Int32).to_numpy()
        return codes, int(codes.max()) + 1
    from streamsplit.engines.kernel import Codebook

    codebook = Codebook()
    codes = np.empty(len(series), np.int32)
    codebook.encode(hashable(series), len(series), codes)
    return codes, codebook.size


def _lines(keys: list[tuple[Array, int]], rows: int) -> tuple[Array, int]:
    """A number for each row's combination of keys, and a number above them all."""
    line, size = keys[0] if keys else (np.zeros(rows, np.int32), 1)
    for codes, values in keys[1:]:
        if size * values <= _MOST_DENSE_LINES:
            line = line * np.int32(values) + codes
            size = size * values
        else:
            line, size = _numbered(pl.Series(line.astype(np.int64) * values + codes))
    return line, size


def _summary(
    line: Array, size: int, values: Array, weight: Array | None, with_squares: bool
) -> Summary:
    """Each step is left out where one quick look shows that it would change nothing."""
    if weight is not None and not (weight > 0).all():
        line = line[weight > 0]
        values = values[weight > 0]
        weight = weight[weight > 0]
    invalid = np.zeros(size)
    if not np.isfinite(values).all():
        invalid += np.bincount(line[~np.isfinite(values)], minlength=size)
        known = ~np.isnan(values)
        line = line[known]
        values = values[known]
        weight = None if weight is None else weight[known]

    def extreme(pick: np.ufunc, of: Array, nothing: float) -> Array:
        found = np.full(size, nothing)
        pick.at(found, line, of)
        return found

    weighted = values if weight is None else values * weight
    fraction = values - np.floor(values)
    least = least_positive = extreme(np.minimum, values, np.inf)
    if (least <= 0).any():
        least_positive = extreme(np.minimum, np.where(values > 0, values, np.inf), np.inf)
    return Summary(
        total=np.bincount(line, weighted, size),
        squares=np.bincount(line, weighted * values, size) if with_squares else np.zeros(size),
        invalid=invalid,
        least=least,
        least_positive=least_positive,
        greatest=extreme(np.maximum, values, -np.inf),
        fraction=extreme(np.maximum, fraction, 0.0) if fraction.any() else np.zeros(size),
    )


class CensusTaker:
    def __init__(self, request: CensusRequest, workspace: Workspace) -> None:
        self._request = request
        self._keys = {
            f"key{i}": carrier_series(c.type, []).dtype for i, c in enumerate(request.keys)
        }
        self._measured = [f"measured{i}" for i in range(len(request.measured))]
        self._merging: dict[str, Aggregation] = {"rows": "sum"}
        for name in [*self._measured, "weight"] if request.weight else self._measured:
            self._merging |= {
                f"{name}_{field}": _MERGING.get(field, "sum") for field in SUMMARY_FIELDS
            }
        self._sorter = Sorter(
            ["route", "part", *self._keys], self._merging, workspace, most=request.most
        )

    def columns(self, frame: pl.LazyFrame) -> pl.LazyFrame:
        """What `add` takes batches of."""
        request = self._request
        fields = dict(zip(self._keys, map(compact, request.keys), strict=True))
        if request.last_key_is_flag:
            last = fields.popitem()[0]
            is_present = double(request.keys[-1]).is_not_nan()
            fields[last] = pl.when(is_present).then(pl.lit(0, pl.Int8))
        for number, route in enumerate(request.routes):
            if route != 0:
                fields[f"part{number}"] = slot_of(route, by_alias).fill_null(NO_PART)
        fields |= dict(zip(self._measured, map(double, request.measured), strict=True))
        if request.weight:
            fields["weight"] = double(request.weight)
        if not request.keys:
            # This gives a constant route its length.
            fields["row"] = pl.first().is_null()
        return passing(frame, list(map(Condition, request.required))).select(**fields)

    def add(self, batch: pl.DataFrame) -> None:
        if self._sorter.gave_up or not len(batch):
            return
        keys = [_numbered(batch.get_column(name)) for name in self._keys]
        for route in range(len(self._request.routes)):
            part = batch.get_column(f"part{route}", default=None)
            line, size = _lines(keys if part is None else [*keys, _numbered(part)], len(batch))
            # Weights and values that are not finite are counted as invalid, and refused later.
            with np.errstate(all="ignore"):
                totals = self._totals(batch, part, line, size)
            filled = np.flatnonzero(totals["rows"])
            example = batch[pl.Series(examples(line, size)[filled])]
            columns = {
                "route": np.full(len(filled), route, np.int32),
                "part": np.zeros(len(filled), np.int32) if part is None else example[part.name],
                **{name: as_carrier(example[name], dtype) for name, dtype in self._keys.items()},
                **{name: totals[name][filled].astype(np.float64) for name in self._merging},
            }
            self._sorter.add(pl.DataFrame(columns))

    def _totals(
        self, batch: pl.DataFrame, part: pl.Series | None, line: Array, size: int
    ) -> dict[str, Array]:
        request = self._request
        summaries = {}
        weight = batch["weight"].to_numpy() if request.weight else None
        for name in self._measured:
            values = batch[name].to_numpy()
            if request.centres:
                values = values - np.array(request.centres)[0 if part is None else part.to_numpy()]
            summaries[name] = _summary(
                line, size, values, weight, with_squares=bool(request.centres)
            )
        if weight is not None:
            summaries["weight"] = _summary(line, size, weight, None, with_squares=False)
        fields = {
            f"{name}_{f}": array for name, s in summaries.items() for f, array in vars(s).items()
        }
        return {"rows": np.bincount(line, minlength=size), **fields}

    def finish(self) -> Census:
        request = self._request
        pieces: list[pl.DataFrame] = []
        self._sorter.finish(pieces.append)
        names = ["route", "part", *self._keys, *self._merging]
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
            measured=list(map(summary, self._measured)),
        )
