"""Adds up the rows of any grouping, with no need of the kernel."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from streamsplit.engines.polars.carriers import as_carrier, carried
from streamsplit.engines.polars.condensing import Condenser, combined, numbered
from streamsplit.engines.polars.numbers import BatchNumbers, route_name
from streamsplit.engines.polars.rows import LabelledRows
from streamsplit.engines.polars.sorter import ROWS_IN_MEMORY, Aggregation, Sorter
from streamsplit.runtime.polars_queries import to_array
from streamsplit.runtime.workspace import Workspace
from streamsplit.search.request import (
    MISSING_BUCKET,
    Bucket,
    Carried,
    Grouping,
    GroupKey,
    Lines,
    Part,
    RowPlan,
    Value,
)
from streamsplit.values.polars import carrier_series
from streamsplit.values.types import Array


def buckets_of(rows: LabelledRows, bucket: Bucket) -> Array:
    """Returns each row's bucket at any level, (rows,), with MISSING_BUCKET for a missing value."""
    x = to_array(rows.features.numbers(bucket.column), np.float64)
    position = bucket.key.position(x, bucket.level) if bucket.key else np.clip(x, 0, 0)
    # fmax passes over NaN.
    return np.asarray(np.fmax(position, MISSING_BUCKET, out=position).astype(np.int64))


def sums_of(fields: Array, in_parts: list[bool]) -> Array:
    """Adds (fields, lines) up into (sums, lines). A sum in parts has two fields."""
    if not any(in_parts):
        return fields
    sizes = [2 if is_in_parts else 1 for is_in_parts in in_parts]
    return np.asarray(np.add.reduceat(fields, np.cumsum([0, *sizes[:-1]]), axis=0))


@dataclass(frozen=True)
class BucketedRows:
    """Rows with their buckets, if those are known; among survivors, also with their windows."""

    rows: LabelledRows
    bucket: Array | None = None
    """(rows,)"""
    window: Array | None = None
    """(rows,)"""


class GroupingCounter(ABC):
    """Adds up one grouping. Threads may add at the same time, on the terms that `Scan` states."""

    def __init__(self, plan: RowPlan, grouping: Grouping) -> None:
        self.plan = plan
        self.grouping = grouping
        # A sum in parts takes two fields: its whole part and its fraction.
        self.in_parts = [measure.in_parts for measure in plan.sums]
        self.fields = len(self.in_parts) + sum(self.in_parts)

    @abstractmethod
    def add(self, found: BucketedRows) -> None: ...

    @abstractmethod
    def finish(self, consume: Callable[[Lines], None]) -> None: ...


class GroupBy(GroupingCounter):
    """Hands rows to a `Sorter`. Where few lines are expected, it adds up each batch first."""

    def __init__(
        self, plan: RowPlan, grouping: Grouping, workspace: Workspace, sharers: int
    ) -> None:
        """Sets up the sorter. `sharers` groupings share the scan, and so its memory."""
        super().__init__(plan, grouping)
        self._keys = {f"key{i}": key for i, key in enumerate(grouping.keys)}
        self._carriers = {
            name: carrier_series(key.column.type, []).dtype
            for name, key in self._keys.items()
            if isinstance(key, Value)
        }
        self._field_names = [f"field{i}" for i in range(self.fields)]
        self._extremes = {f"extreme{i}": extreme for i, extreme in enumerate(grouping.extremes)}
        aggregations: dict[str, Aggregation] = dict.fromkeys(self._field_names, "sum")
        aggregations |= {name: extreme.which for name, extreme in self._extremes.items()}
        valued = [key.column for key in grouping.keys if isinstance(key, Value)]
        for name, key in self._keys.items():
            if isinstance(key, Bucket) and key.column in valued:
                # It follows from the value, so it need not be sorted on.
                aggregations[name] = "min"
        others = [n for n in self._keys if n not in self._carriers and n not in aggregations]
        # Constants stay out of the keys, unless there is no other.
        self._has_slot = plan.slots > 1 or not self._keys
        order = ["slot"] if self._has_slot else []
        order += [*self._carriers, *others]
        order += ["label"] if plan.labels > 1 else []
        room = ROWS_IN_MEMORY // sharers
        self._sorter = Sorter(order, aggregations, workspace, room, grouping.most)

    def add(self, found: BucketedRows) -> None:
        rows = found.rows
        if self._sorter.gave_up or not len(rows):
            return
        numbers = rows.numbers or BatchNumbers(rows.features, rows.place // self.plan.labels)
        extremes = {name: numbers.of(extreme.number) for name, extreme in self._extremes.items()}
        fields: list[Array | None] = []
        for added, in_parts in zip(rows.amounts, self.in_parts, strict=True):
            if in_parts:
                fields += np.modf(np.ones(len(rows)) if added is None else added)
            else:
                fields.append(added)
        if self.grouping.most is not None and not self.grouping.ordered:
            self._add_condensed(found, fields, extremes)
        else:
            keys = {name: _key_series(key, found) for name, key in self._keys.items()}
            filled = [np.ones(len(rows)) if field is None else field for field in fields]
            self.hold(rows.place, keys, filled, extremes)

    def _add_condensed(
        self,
        found: BucketedRows,
        fields: list[Array | None],
        extremes: dict[str, Array],
    ) -> None:
        rows = found.rows
        places = self.plan.slots * self.plan.labels
        codes = [(rows.place, places)] if places > 1 or not self._keys else []
        coded = {name: _coded_key(key, found) for name, key in self._keys.items()}
        for name, key in self._keys.items():
            series, place = coded[name]
            if place is not None:
                rows.codes[key] = (place.astype(np.int32), len(series))
            elif key not in rows.codes:
                rows.codes[key] = numbered(series)
            codes.append(rows.codes[key])
        condenser = Condenser(*combined(codes))
        filled = condenser.filled
        example = condenser.examples()
        totals = [condenser.totals(field)[filled] for field in fields]
        ends = {
            name: condenser.extremes(extremes[name], extreme.which)[filled]
            for name, extreme in self._extremes.items()
        }
        keys = {
            name: series.gather(example if place is None else place[example].astype(np.uint32))
            for name, (series, place) in coded.items()
        }
        self.hold(rows.place[example], keys, totals, ends)

    def hold(
        self, place: Array, keys: dict[str, pl.Series], fields: Any, extremes: dict[str, Array]
    ) -> None:
        """Takes rows or lines: `fields` is (fields, lines), and the rest are (lines,)."""
        columns: dict[str, Any] = {}
        if self._has_slot:
            columns["slot"] = (place // self.plan.labels).astype(np.int32, copy=False)
        if self.plan.labels > 1:
            label = place % self.plan.labels if self.plan.slots > 1 else place
            columns["label"] = label.astype(np.int32, copy=False)
        columns |= keys
        columns |= {name: as_carrier(keys[name], dtype) for name, dtype in self._carriers.items()}
        columns |= dict(zip(self._field_names, fields, strict=True))
        columns |= {name: pl.Series(ends, nan_to_null=True) for name, ends in extremes.items()}
        self._sorter.add(pl.DataFrame(columns))

    def finish(self, consume: Callable[[Lines], None]) -> None:
        # Pieces would count against `most`.
        merged = not self.grouping.in_pieces or self.grouping.most is not None
        self._sorter.finish(lambda frame: consume(self._lines(frame)), merged)

    def _lines(self, frame: pl.DataFrame) -> Lines:
        def integers(name: str) -> Array:
            if name not in frame:
                return np.zeros(len(frame), np.int64)
            return to_array(frame[name], np.int64)

        keys = [
            carried(key.column, frame[name])
            if isinstance(key, Value)
            else Carried.of_numbers(integers(name))
            for name, key in self._keys.items()
        ]
        return Lines(
            slot=integers("slot"),
            label=integers("label"),
            keys=keys,
            sums=sums_of(
                np.array([frame[name].to_numpy() for name in self._field_names]), self.in_parts
            ),
            extremes=[frame[name].to_numpy() for name in self._extremes],
        )


def _coded_key(key: GroupKey, found: BucketedRows) -> tuple[pl.Series, Array | None]:
    """Returns a key's values in the form that `Columns.coded` gives."""
    if isinstance(key, Value):
        return found.rows.features.coded(key.column)
    return _key_series(key, found), None


def _key_series(key: GroupKey, found: BucketedRows) -> pl.Series:
    if isinstance(key, Value):
        return found.rows.features.values(key.column)
    if isinstance(key, Part):
        return found.rows.features.get_column(route_name(key))
    return pl.Series(buckets_of(found.rows, key) if found.bucket is None else found.bucket)
