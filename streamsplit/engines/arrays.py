"""A short cut for a few numpy arrays, where importing polars would take longer than the answer."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from streamsplit.engines.protocol import Carried, Census, CensusRequest, Engine, carrier_dtype
from streamsplit.search import budget
from streamsplit.search.request import MISSING_BUCKET, Batch, Consume, Request
from streamsplit.search.terms import Listed
from streamsplit.values.dialects import DUCKDB
from streamsplit.values.types import Array, Column

if TYPE_CHECKING:
    import polars as pl

MOST_ROWS = 500_000


class ArrayEngine:
    """Sorts the rows for a plain request, and leaves every other request to `general`."""

    dialect = DUCKDB

    def __init__(self, arrays: dict[Column, Array], general: Callable[[], Engine]) -> None:
        self.columns: Sequence[Column] = list(arrays)
        self.budget = replace(budget.LOCAL, small=MOST_ROWS)
        self.known_rows: int | None = len(next(iter(arrays.values())))
        self._arrays = {
            c.index: a.astype(carrier_dtype(c.type), copy=False) for c, a in arrays.items()
        }
        self._open_general = general

    @cached_property
    def _general(self) -> Engine:
        return self._open_general()

    def census(self, request: CensusRequest) -> Census:
        if request != CensusRequest(keys=request.keys[:1], most=request.most) or not request.keys:
            return self._general.census(request)
        values, rows = np.unique(self._arrays[request.keys[0].index], return_counts=True)
        values = values[: request.most]
        rows = rows[: request.most]
        zeros = np.zeros_like(rows)
        return Census(route=zeros, part=zeros, keys=[Carried(values, np.isnan(values))], rows=rows)

    def count(self, request: Request, consume: Consume) -> None:
        scope = request.scope
        target = request.scope.target
        by_value = all(probe.by_value and not probe.key for probe in request.probes)
        is_plain = by_value and not scope.weight and not scope.tests and scope.grouping == 0
        digit, *further = target.digits
        counts_rows = [measure.number for measure in target.measures] == [None]
        if not is_plain or not counts_rows or further or not isinstance(digit, Listed):
            return self._general.count(request, consume)
        labels = np.searchsorted(np.array(digit.values), self._arrays[digit.column.index])
        for position, probe in enumerate(request.probes):
            order = np.argsort(self._arrays[probe.column.index])
            x = self._arrays[probe.column.index][order]
            zeros = np.zeros(len(order), np.int64)
            bucket = np.where(np.isnan(x), MISSING_BUCKET, zeros)
            ones = np.ones((1, len(x)))
            batch = Batch(
                slot=zeros, bucket=bucket, label=labels[order], amounts=ones, low=x, high=x
            )
            consume(position, batch)

    def sample(
        self, target: Column, features: Sequence[Column], wanted: int, rows: int
    ) -> tuple[Carried, list[Array]]:
        return self._general.sample(target, features, wanted, rows)

    def distinct_in_head(self, columns: Sequence[Column], rows: int) -> list[int]:
        return self._general.distinct_in_head(columns, rows)

    def export(self, columns: Sequence[Column], consume: Callable[["pl.DataFrame"], None]) -> None:
        self._general.export(columns, consume)

    def export_counts(
        self,
        columns: Sequence[Column],
        weight: Column | None,
        consume: Callable[["pl.DataFrame"], None],
    ) -> None:
        self._general.export_counts(columns, weight, consume)
