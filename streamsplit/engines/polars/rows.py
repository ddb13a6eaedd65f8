"""From a batch of a table's rows to what counting needs: each row's place and amounts."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from streamsplit.engines.compiled import has_kernel
from streamsplit.engines.polars.columns import Columns, FrameColumns, number_name, value_name
from streamsplit.engines.polars.numbers import BatchNumbers, part_name, route_name
from streamsplit.engines.protocol import carrier_dtype
from streamsplit.runtime.polars_queries import to_array
from streamsplit.search.request import (
    NO_PART,
    Carried,
    Draw,
    Grouping,
    GroupKey,
    Groups,
    Part,
    RowPlan,
    UnlistedError,
)
from streamsplit.search.terms import IntegerPart, Listed, PerPart, Sign, leaves_of
from streamsplit.values.conditions import Condition, Fork
from streamsplit.values.polars import (
    at_alias,
    by_alias,
    carrier,
    carrier_series,
    from_carrier,
    known,
    slot_of,
)
from streamsplit.values.types import Array, Column, Plain


def carrier_of(column: Column) -> pl.Expr:
    return carrier(column.type, known(column))


def compact(column: Column) -> pl.Expr:
    """Selects the carrier in the column's own width, with NaN left in: widening costs a pass."""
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
    """Selects the column as doubles. NaN may stay NaN."""
    if (column.type.precision or 0) > 15:
        # The direct cast rounds more than once, so it might swap two neighbours.
        return known(column).cast(pl.String).cast(pl.Float64)
    return compact(column).cast(pl.Float64)


def hashable(series: pl.Series) -> pl.Series:
    """Casts numbers that are too wide for the kernel to text, which it can hash."""
    is_wide = series.dtype.is_decimal() or series.dtype in (pl.UInt64, pl.Int128, pl.UInt128)
    return series.cast(pl.String) if is_wide else series


def examples(codes: Array, size: int) -> Array:
    """Returns, for each code below `size` that occurs, the position of a row that has it."""
    positions = np.zeros(size, np.uint32)
    positions[codes] = np.arange(len(codes), dtype=np.uint32)
    return positions


def for_each_row(numbers: Array, codes: Array | None) -> Array:
    """Spreads a 32-bit number for each value that `Columns.coded` gave over the rows: (rows,)."""
    if codes is None:
        return numbers
    from streamsplit.engines.kernel import renumber

    found = np.empty(len(codes), np.int32)
    renumber(codes, numbers, found)
    return found


def carried(column: Column, series: pl.Series) -> Carried:
    dtype = carrier_dtype(column.type)
    return Carried(
        series if dtype is object else to_array(series, dtype), series.is_null().to_numpy()
    )


def ranked(column: Column, values: pl.Series) -> tuple[Carried, Array]:
    """Returns the distinct `compact` values in order, missing last, and each value's place."""
    dtype = carrier_dtype(column.type)
    if dtype is np.float64 or (dtype is np.int64 and not values.has_nulls()):
        # Adding 0 takes the sign off -0. Null comes as NaN, which numpy sorts last.
        numbers, rank = np.unique(values.to_numpy().astype(dtype) + 0, return_inverse=True)
        return Carried(numbers, np.isnan(numbers)), rank
    distinct = values.unique().sort(nulls_last=True)
    return carried(column, distinct), Lookup(distinct).find_all(values)


def restored(column: Column, key: Carried) -> pl.Series:
    """Returns a key's values in the column's own type, under its name."""
    stored = key.stored
    if isinstance(stored, np.ndarray) and stored.dtype == object:
        series = pl.Series(np.where(key.missing, np.array(None), stored).tolist(), dtype=pl.String)
    elif isinstance(stored, np.ndarray) and key.missing.any():
        series = pl.Series(stored).scatter(np.flatnonzero(key.missing), None)
    else:
        series = pl.Series(stored)
    return from_carrier(column.type, series).alias(column.name)


def _is_drawn(draw: Draw) -> pl.Expr:
    """Returns the test that a `Draw` describes."""
    if draw.column.type.carrier == "text":
        text = carrier(draw.column.type, pl.col(draw.column.alias)).cast(pl.String)
        ends = (text.cast(pl.Binary).bin.tail(4), text.cast(pl.Binary).bin.head(4))
        words = (end.bin.reinterpret(dtype=pl.UInt32).fill_null(0) for end in ends)
        last, first = ((word * (word & 0x80808080 == 0)).cast(pl.Float64) for word in words)
        code = last + 3 * first
    else:
        periods = double(draw.column).abs() / draw.PERIOD
        code = (periods - periods.floor()) * draw.PERIOD
    turns = code * draw.STEP + 0.5
    return (turns - turns.floor() < draw.share) | by_alias(Condition.only_missing(draw.column))


def tests_of(plan: RowPlan) -> list[pl.Expr]:
    """Returns the tests that a row must pass to be counted, beside having a slot."""
    tests = list(map(by_alias, plan.tests))
    if plan.draw:
        tests.append(_is_drawn(plan.draw))
    return [*tests, double(plan.weight) > 0] if plan.weight else tests


def planned(frame: pl.LazyFrame, plan: RowPlan, groupings: Sequence[Grouping]) -> pl.LazyFrame:
    """Selects the rows that a request counts, with the columns of `fields_of`."""
    tests = tests_of(plan)
    bucket = groupings[0].bucket
    if bucket and bucket.survivors and len(groupings) == 1:
        tests.append(double(bucket.column).is_between(bucket.survivors.low, bucket.survivors.high))
    frame = frame.filter(tests) if tests else frame
    frame = frame.select(**fields_of(plan, groupings))
    return frame.drop_nulls("slot") if isinstance(plan.slot, Fork) else frame


def fields_of(plan: RowPlan, groupings: Sequence[Grouping]) -> dict[str, pl.Expr]:
    """Returns, by name, the columns that a `Labeller` and the groupings read."""
    keys = list(dict.fromkeys(key for grouping in groupings for key in grouping.keys))
    numbers = [measure.number for measure in plan.sums]
    numbers += [digit.number for digit in plan.digits if isinstance(digit, Sign)]
    numbers += [extreme.number for grouping in groupings for extreme in grouping.extremes]
    leaves = list(dict.fromkeys(leaf for number in numbers for leaf in leaves_of(number)))
    as_numbers = [leaf for leaf in leaves if isinstance(leaf, Column)]
    as_numbers += [grouping.bucket.column for grouping in groupings if grouping.bucket]
    as_values = [key.column for key in keys if not isinstance(key, Part)]
    as_values += [digit.column for digit in plan.digits if isinstance(digit, Listed)]
    if isinstance(plan.slot, Groups):
        as_values += plan.slot.columns
    fields = {value_name(column): compact(column) for column in as_values}
    for column in as_numbers:
        fields[number_name(column)] = double(column) if column.type.wide else compact(column)
    for part in leaves:
        if isinstance(part, IntegerPart):
            whole = known(part.column).cast(pl.Int128)
            fields[part_name(part)] = (whole if part.is_bulk else 0) - whole % part.GRAIN
    if not fields:
        # This gives a constant route its length.
        fields["row"] = pl.first().is_null()
    for routed in (*keys, *leaves):
        if isinstance(routed, Part | PerPart):
            fields[route_name(routed)] = slot_of(routed.route, at_alias).fill_null(NO_PART)
    if isinstance(plan.slot, Fork):
        fields["slot"] = slot_of(plan.slot, at_alias)
    return fields


@dataclass(frozen=True)
class LabelledRows:
    """A batch of rows, ready to be counted."""

    place: Array
    """(rows,): slot * labels + label, as 32-bit integers. The kernel skips one below 0."""
    amounts: list[Array | None]
    """(rows,) for each sum; None where every row adds 1."""
    features: Columns
    numbers: BatchNumbers | None = None
    """What has been worked out so far, until rows or columns are taken."""
    codes: dict[GroupKey, tuple[Array, int]] = field(default_factory=dict)
    """For the groupings that share a key: (rows,) numbers for its values, and how many."""

    def __len__(self) -> int:
        return len(self.place)

    @property
    def frame(self) -> pl.DataFrame:
        """The rows' features as a frame. Only rows that are in memory have one."""
        assert isinstance(self.features, FrameColumns)
        return self.features.frame

    @property
    def bytes(self) -> int:
        arrays = [self.place, *(amount for amount in self.amounts if amount is not None)]
        return sum(array.nbytes for array in arrays) + 8 * self.frame.width * len(self)

    def placed(self) -> "LabelledRows":
        """Drops the rows that are left out, whose place is negative."""
        return self.take(np.flatnonzero(self.place >= 0)) if self.place.min(initial=0) < 0 else self

    def only(self, columns: Sequence[Column]) -> "LabelledRows":
        return LabelledRows(self.place, self.amounts, self.features.only(columns))

    def take(self, positions: Array, column: Column | None = None) -> "LabelledRows":
        """Takes the rows at these positions. With a `column`, only it is kept, in memory."""
        amounts = [None if amount is None else amount.take(positions) for amount in self.amounts]
        features = self.features
        features = features.picked(column, positions) if column else features.take(positions)
        return LabelledRows(self.place.take(positions), amounts, features)

    @staticmethod
    def joined(pieces: Sequence["LabelledRows"]) -> "LabelledRows":
        if len(pieces) == 1:
            return pieces[0]
        amounts: Any = zip(*(piece.amounts for piece in pieces), strict=True)
        return LabelledRows(
            np.concatenate([piece.place for piece in pieces]),
            [None if parts[0] is None else np.concatenate(parts) for parts in amounts],
            FrameColumns(pl.concat([piece.frame for piece in pieces], rechunk=True)),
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
        """Returns each row's position in the list, and whether every row has one."""
        if self._codebook:
            found = np.empty(len(series), np.int32)
            return found, not self._codebook.encode(hashable(series), 0, found)
        series = as_carrier(series, self._values.dtype)
        values = self._values
        positions = pl.Series(np.arange(len(values), dtype=np.int32))
        found = series.replace_strict(values, positions, default=-1).cast(pl.Int32).to_numpy()
        return found, not (found < 0).any()

    def find_in(self, columns: Columns, column: Column) -> Array:
        values, codes = columns.coded(column)
        found = self.find(values)[0]
        return for_each_row(found, codes)

    def find_all(self, series: pl.Series) -> Array:
        return _all_listed(self.find(series)[0])


def _all_listed(found: Array) -> Array:
    if found.min(initial=0) < 0:
        raise UnlistedError
    return found


def as_carrier(series: pl.Series, dtype: pl.DataType) -> pl.Series:
    """Converts a series from the `compact` form to its carrier."""
    series = series.cast(dtype)
    return series.fill_nan(None) if dtype == pl.Float64 else series


class _GroupFinder:
    """Finds each row's group, one column at a time, by numbering the combinations so far."""

    def __init__(self, groups: Groups) -> None:
        self._columns = groups.columns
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

    def slots(self, batch: Columns) -> Array:
        slot = np.zeros(0, np.int32)
        for column, (values, size, combinations) in zip(self._columns, self._steps, strict=True):
            found = _all_listed(values.find_in(batch, column))
            if combinations:
                found = combinations.find_all(pl.Series(slot.astype(np.int64) * size + found))
            slot = found
        return slot


class Labeller:
    """Turns batches of `planned` into `LabelledRows`. Threads may share it."""

    def __init__(self, plan: RowPlan) -> None:
        self._sums = plan.sums
        self._labels = plan.labels
        self._groups = _GroupFinder(plan.slot) if isinstance(plan.slot, Groups) else None
        self._is_routed = isinstance(plan.slot, Fork)
        self._digits = plan.digits
        self._lists = {
            digit: Lookup(carrier_series(digit.column.type, digit.values))
            for digit in self._digits
            if isinstance(digit, Listed)
        }

    def rows(self, batch: Columns, slot: Array | None = None) -> LabelledRows:
        """Gives a batch's rows their slots, labels and amounts.

        `slot` is (rows,), if the caller has found it. A row whose slot is -1 is left out.
        """
        if self._groups:
            slot = self._groups.slots(batch)
        elif self._is_routed and slot is None:
            slot = batch.get_column("slot").to_numpy()
        numbers = BatchNumbers(batch, np.zeros(0, np.int32) if slot is None else slot)
        place = slot
        for digit in self._digits:
            if isinstance(digit, Listed):
                found = self._lists[digit].find_in(batch, digit.column)
                if slot is not None and found.min(initial=0) < 0:
                    # A row that is left out needs no class.
                    found = np.where(slot < 0, np.int32(0), found)
                found = _all_listed(found)
            else:
                found = (numbers.of(digit.number) < 0).astype(np.int32)
            place = found if place is None else place * np.int32(digit.size) + found
        if place is None:
            place = np.zeros(len(batch), np.int32)
        return self._with_amounts(batch, place, numbers)

    def at_places(self, batch: Columns, place: Array) -> LabelledRows:
        """Gives rows their amounts, where `rows` has found their places before."""
        has_amounts = any(measure.number for measure in self._sums)
        slot = place // np.int32(self._labels) if has_amounts else np.zeros(0, np.int32)
        found = self._with_amounts(batch, place, BatchNumbers(batch, slot))
        return found if has_amounts else replace(found, numbers=None)

    def _with_amounts(self, batch: Columns, place: Array, numbers: BatchNumbers) -> LabelledRows:
        amounts = [numbers.of(m.number) if m.number else None for m in self._sums]
        return LabelledRows(place, amounts, batch, numbers)
