"""From a batch of a table's rows to what counting needs: each row's place and amounts."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from streamsplit.engines.polars.carriers import (
    Lookup,
    all_listed,
    compact,
    double,
)
from streamsplit.engines.polars.columns import Columns, FrameColumns, number_name, value_name
from streamsplit.engines.polars.numbers import BatchNumbers, part_name, route_name
from streamsplit.search.request import (
    NO_PART,
    Draw,
    Grouping,
    GroupKey,
    Groups,
    Part,
    RowPlan,
)
from streamsplit.search.terms import IntegerPart, Listed, PerPart, Sign, leaves_of
from streamsplit.values.conditions import Condition, Fork
from streamsplit.values.polars import (
    at_alias,
    by_alias,
    carrier,
    carrier_series,
    known,
    slot_of,
)
from streamsplit.values.types import Array, Column, Plain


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
            found = all_listed(values.find_in(batch, column))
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
        self._names = {digit: (digit.column, digit.values) for digit in self._lists}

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
                found = batch.remembered(self._names[digit], partial(self._listed, digit))
                if slot is not None and found.min(initial=0) < 0:
                    # A row that is left out needs no class.
                    found = found * (slot >= 0)
                found = all_listed(found)
            else:
                found = (numbers.of(digit.number) < 0).astype(np.int32)
            place = found if place is None else place * np.int32(digit.size) + found
        if place is None:
            place = np.zeros(len(batch), np.int32)
        return self._with_amounts(batch, place.astype(np.int32, copy=False), numbers)

    def _listed(self, digit: Listed, batch: Columns) -> Array:
        return self._lists[digit].find_in(batch, digit.column)

    def at_places(self, batch: Columns, place: Array) -> LabelledRows:
        """Gives rows their amounts, where `rows` has found their places before."""
        has_amounts = any(measure.number for measure in self._sums)
        slot = place // np.int32(self._labels) if has_amounts else np.zeros(0, np.int32)
        found = self._with_amounts(batch, place, BatchNumbers(batch, slot))
        return found if has_amounts else replace(found, numbers=None)

    def _with_amounts(self, batch: Columns, place: Array, numbers: BatchNumbers) -> LabelledRows:
        amounts = [numbers.of(m.number) if m.number else None for m in self._sums]
        return LabelledRows(place, amounts, batch, numbers)
