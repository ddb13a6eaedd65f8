"""A short cut for a few numpy arrays, where importing polars would take longer than the answer."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from streamsplit.engines.protocol import Carried, Census, Engine, carrier_dtype
from streamsplit.search import budget
from streamsplit.search.request import MISSING_CELL, Batch, Request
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
        self._arrays = {c: a.astype(carrier_dtype(c.type), copy=False) for c, a in arrays.items()}
        self._open_general = general

    @cached_property
    def _general(self) -> Engine:
        return self._open_general()

    def census(
        self, keys: Sequence[Column], weight: Column | None, required: Sequence[Column], most: int
    ) -> Census:
        if len(keys) > 1 or weight or required:
            return self._general.census(keys, weight, required, most)
        values, rows = np.unique(self._arrays[keys[0]], return_counts=True)
        return Census([Carried(values[:most], np.isnan(values[:most]))], rows[:most])

    def count(self, request: Request, consume: Callable[[Batch], None]) -> None:
        scope, probe = request.scope, request.probes[0]
        plain = request.by_value and len(request.probes) == 1 and not probe.key
        if not plain or scope.weight or scope.required or scope.grouping != 0:
            return self._general.count(request, consume)
        order = np.argsort(self._arrays[probe.column])
        x = self._arrays[probe.column][order]
        label = np.searchsorted(np.array(scope.classes), self._arrays[scope.target][order])
        zeros = np.zeros(len(x), np.int64)
        cell = np.where(np.isnan(x), MISSING_CELL, zeros)
        consume(Batch(zeros, zeros, cell, label, np.ones(len(x)), x, x))

    def sample(
        self, target: Column, features: Sequence[Column], wanted: int, rows: int
    ) -> tuple[Carried, list[Array]]:
        return self._general.sample(target, features, wanted, rows)

    def distinct_in_head(self, columns: Sequence[Column], rows: int) -> list[int]:
        return self._general.distinct_in_head(columns, rows)

    def export(
        self,
        columns: Sequence[Column],
        consume: Callable[["pl.DataFrame"], None],
        tally: Column | bool = False,
    ) -> None:
        self._general.export(columns, consume, tally)
