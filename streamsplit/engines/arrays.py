"""A short cut for a few numpy arrays, where importing polars would take longer than the answer."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from streamsplit.engines.protocol import Engine, carrier_dtype
from streamsplit.search import budget
from streamsplit.search.request import Carried, Consume, Lines, Request, RowDraw, Value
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
    def general(self) -> Engine:
        return self._open_general()

    def count(self, request: Request, consume: Consume) -> None:
        plan = request.plan
        keys = [key for grouping in request.groupings for key in grouping.keys]
        columns = [key.column for key in keys if isinstance(key, Value)]
        listed = [digit for digit in plan.digits if isinstance(digit, Listed)]
        is_plain = (
            not (plan.tests or plan.weight or plan.draw or plan.slot != 0)
            and [measure.number for measure in plan.sums] == [None]
            and all(
                len(grouping.keys) == 1 and not grouping.extremes for grouping in request.groupings
            )
            and len(columns) == len(keys)
            and all(grouping.in_pieces or not listed for grouping in request.groupings)
            and len(listed) == len(plan.digits) <= 1
        )
        if not is_plain:
            return self.general.count(request, consume)
        for position, column in enumerate(columns):
            x = self._arrays[column.index]
            if listed:
                # Each row is a line, or a piece of one.
                order = np.argsort(x)
                x = x[order]
                label = np.searchsorted(
                    np.array(listed[0].values), self._arrays[listed[0].column.index]
                )[order]
                rows = np.ones(len(x))
            else:
                x, counts = np.unique(x, return_counts=True)
                label = np.zeros(len(x), np.int64)
                rows = counts.astype(np.float64)
            slot = np.zeros_like(label)
            values = Carried(x, np.isnan(x))
            consume(
                position, Lines(slot=slot, label=label, keys=[values], sums=rows[None], extremes=[])
            )

    def sample(
        self, target: Column, features: Sequence[Column], wanted: int, rows: int
    ) -> tuple[Carried, list[Array]]:
        return self.general.sample(target, features, wanted, rows)

    def draw_rows(self, draw: RowDraw) -> list[Carried]:
        return self.general.draw_rows(draw)

    def distinct_in_head(self, columns: Sequence[Column], rows: int) -> list[int]:
        return self.general.distinct_in_head(columns, rows)

    def export(self, columns: Sequence[Column], consume: Callable[["pl.DataFrame"], None]) -> None:
        self.general.export(columns, consume)
