"""From a batch of a table's rows to what counting needs: each row's place and amounts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from streamsplit.engines.compiled import has_kernel
from streamsplit.engines.polars.numbers import BatchNumbers, number_name, value_name
from streamsplit.errors import SourceChangedError
from streamsplit.search.request import Groups, Probe, Scope
from streamsplit.search.terms import Listed, leaves_of
from streamsplit.values.conditions import Condition, Fork
from streamsplit.values.polars import by_alias, carrier, carrier_series, known, slot_of
from streamsplit.values.types import Array, Column, Plain


def carrier_of(column: Column) -> pl.Expr:
    return carrier(column.type, known(column))


def compact(column: Column) -> pl.Expr:
    """The carrier, in the column's own width and with NaN left in: widening would cost a pass."""
    value_type = column.type
    is_stored_so = value_type.family in ("integer", "boolean", "date") or (
        value_type.family == "timestamp" and value_type.tick != "s"
    )
    if is_stored_so and not value_type.wide:
        return known(column).to_physical()
    if value_type.family == "null":
        return known(column).cast(pl.Int8)
    if value_type.family == "float":
        return known(column).cast(pl.Float64 if value_type.bits == 64 else pl.Float32)
    return carrier_of(column)


def double(column: Column) -> pl.Expr:
    """NaN may stay NaN."""
    if (column.type.precision or 0) > 15:
        # The direct cast rounds more than once, so it might swap two neighbours.
        return known(column).cast(pl.String).cast(pl.Float64)
    return compact(column).cast(pl.Float64)


def hashable(series: pl.Series) -> pl.Series:
    """The kernel takes numbers too wide for it as their text."""
    is_wide = series.dtype.is_decimal() or series.dtype in (pl.UInt64, pl.Int128, pl.UInt128)
    return series.cast(pl.String) if is_wide else series


def examples(codes: Array, size: int) -> Array:
    """For each code below `size` that occurs, the position of a row that has it."""
    positions = np.zeros(size, np.uint32)
    positions[codes] = np.arange(len(codes), dtype=np.uint32)
    return positions


def passing(frame: pl.LazyFrame, tests: Sequence[Condition]) -> pl.LazyFrame:
    return frame.filter(map(by_alias, tests)) if tests else frame


def in_scope(frame: pl.LazyFrame, scope: Scope, probes: Sequence[Probe]) -> pl.LazyFrame:
    """The rows that a request counts, with the columns that a `Labeller` and the probes read."""
    frame = passing(frame, scope.tests)
    target = scope.target
    survivors = probes[0].survivors
    if survivors and len(probes) == 1:
        frame = frame.filter(double(probes[0].column).is_between(survivors.low, survivors.high))
    if scope.weight:
        frame = frame.filter(double(scope.weight) > 0)
    fields: dict[str, pl.Expr] = {}
    columns = [probe.column for probe in probes]
    numbers = [measure.number for measure in target.measures]
    for digit in target.digits:
        if isinstance(digit, Listed):
            columns.append(digit.column)
        else:
            numbers.append(digit.number)
    columns += [
        leaf for number in numbers for leaf in leaves_of(number) if isinstance(leaf, Column)
    ]
    if isinstance(scope.grouping, Groups):
        fields |= {f"group {i}": compact(c) for i, c in enumerate(scope.grouping.columns)}
    elif isinstance(scope.grouping, Fork):
        fields["slot"] = slot_of(scope.grouping, by_alias)
    for column in columns:
        fields[value_name(column)] = compact(column)
        if column.type.wide:
            fields[number_name(column)] = double(column)
    frame = frame.select(**fields)
    return frame.drop_nulls("slot") if "slot" in fields else frame


@dataclass(frozen=True)
class LabelledRows:
    place: Array
    """slot * labels + label, as 32-bit integers."""
    amounts: list[Array | None]
    """None where every row adds 1."""
    features: pl.DataFrame

    def __len__(self) -> int:
        return len(self.place)

    @property
    def bytes(self) -> int:
        arrays = [self.place, *(amount for amount in self.amounts if amount is not None)]
        return sum(array.nbytes for array in arrays) + 8 * self.features.width * len(self)

    def only(self, columns: Sequence[Column]) -> "LabelledRows":
        names = dict.fromkeys(name for c in columns for name in (value_name(c), number_name(c)))
        return LabelledRows(
            self.place, self.amounts, pl.DataFrame(list(map(self.features.get_column, names)))
        )

    def take(self, positions: Array) -> "LabelledRows":
        amounts = [None if amount is None else amount.take(positions) for amount in self.amounts]
        return LabelledRows(
            self.place.take(positions), amounts, self.features[pl.Series(positions)]
        )

    @staticmethod
    def joined(pieces: Sequence["LabelledRows"]) -> "LabelledRows":
        amounts: Any = zip(*(piece.amounts for piece in pieces), strict=True)
        return LabelledRows(
            np.concatenate([piece.place for piece in pieces]),
            [None if parts[0] is None else np.concatenate(parts) for parts in amounts],
            pl.concat([piece.features for piece in pieces], rechunk=True),
        )


class Lookup:
    """Finds each row's position in a list of distinct values, or -1. Threads may share it."""

    def __init__(self, values: pl.Series) -> None:
        self._values = values
        self._codebook = None
        if has_kernel():
            from streamsplit.engines.kernel import Codebook

            self._codebook = Codebook()
            self._codebook.encode(hashable(values), len(values), np.empty(len(values), np.int32))

    def find(self, series: pl.Series) -> tuple[Array, bool]:
        """The positions, and whether every row has one."""
        if self._codebook:
            found = np.empty(len(series), np.int32)
            return found, not self._codebook.encode(hashable(series), 0, found)
        series = as_carrier(series, self._values.dtype)
        values = self._values
        positions = pl.Series(np.arange(len(values), dtype=np.int32))
        found = series.replace_strict(values, positions, default=-1).cast(pl.Int32).to_numpy()
        return found, not (found < 0).any()

    def find_all(self, series: pl.Series) -> Array:
        """A value that is not listed was not there when the classes and groups were counted."""
        found, is_complete = self.find(series)
        if not is_complete:
            raise SourceChangedError
        return found


def as_carrier(series: pl.Series, dtype: pl.DataType) -> pl.Series:
    """From the `compact` form."""
    series = series.cast(dtype)
    return series.fill_nan(None) if dtype == pl.Float64 else series


class _GroupFinder:
    """Takes one column at a time, and numbers the combinations that exist so far."""

    def __init__(self, groups: Groups) -> None:
        self._steps: list[tuple[Lookup, int, Lookup | None]] = []
        codes = np.zeros(len(groups.keys), np.int64)
        for column, keys in zip(groups.columns, zip(*groups.keys, strict=True), strict=True):
            distinct: list[Plain | None] = list(dict.fromkeys(keys))
            values = Lookup(carrier_series(column.type, distinct))
            pairs = codes * len(distinct) + values.find_all(carrier_series(column.type, keys))
            # In order of first appearance, so that the last column's combinations are the slots.
            combinations = Lookup(pl.Series(pairs).unique(maintain_order=True))
            codes = combinations.find_all(pl.Series(pairs)).astype(np.int64)
            self._steps.append((values, len(distinct), combinations if self._steps else None))

    def slots(self, batch: pl.DataFrame) -> Array:
        slot = np.zeros(0, np.int32)
        for number, (values, size, combinations) in enumerate(self._steps):
            found = values.find_all(batch.get_column(f"group {number}"))
            if combinations:
                found = combinations.find_all(pl.Series(slot.astype(np.int64) * size + found))
            slot = found
        return slot


class Labeller:
    """Turns batches of `in_scope` into `Rows`. Threads may share it."""

    def __init__(self, scope: Scope) -> None:
        self._target = target = scope.target
        self._groups = _GroupFinder(scope.grouping) if isinstance(scope.grouping, Groups) else None
        self._is_routed = isinstance(scope.grouping, Fork)
        self._digits = target.digits
        self._lists = {
            digit: Lookup(carrier_series(digit.column.type, digit.values))
            for digit in self._digits
            if isinstance(digit, Listed)
        }

    def rows(self, batch: pl.DataFrame) -> LabelledRows:
        target = self._target
        slot = None
        if self._groups:
            slot = self._groups.slots(batch)
        elif self._is_routed:
            slot = batch.get_column("slot").to_numpy()
        numbers = BatchNumbers(batch, np.zeros(0, np.int32) if slot is None else slot)
        place = slot
        for digit in self._digits:
            if isinstance(digit, Listed):
                found = self._lists[digit].find_all(batch.get_column(value_name(digit.column)))
            else:
                found = (numbers.of(digit.number) < 0).astype(np.int32)
            place = found if place is None else place * np.int32(digit.size) + found
        assert place is not None
        amounts = [numbers.of(m.number) if m.number else None for m in target.measures]
        return LabelledRows(place, amounts, batch)
