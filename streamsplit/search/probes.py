"""A round of a search, put as a request, and its reply in the form that scoring takes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from streamsplit.search.key import Key
from streamsplit.search.request import (
    MISSING_BUCKET,
    Bucket,
    Grouping,
    Groups,
    Lines,
    RowPlan,
    Survivors,
    Value,
)
from streamsplit.search.targets import Target, chosen
from streamsplit.search.terms import Extreme, Listed
from streamsplit.values.conditions import Condition, Route
from streamsplit.values.types import Array, Column


@dataclass(frozen=True, eq=False)
class Scope:
    """The rows to count, the slot of each, and what each adds."""

    target: Target
    weight: Column | None = None
    """Rows whose weight is 0 are left out."""
    grouping: Groups | Route = 0
    slots: int = 1
    required: tuple[Column, ...] = ()
    """Rows that lack one of these are left out."""

    @cached_property
    def plan(self) -> RowPlan:
        """The plan for these rows.

        It is the same object each time, by which an engine knows the rows that it has kept.
        """
        target = self.target
        tests = [Condition(column) for column in self.required]
        for digit in target.digits:
            if isinstance(digit, Listed) and digit.skips_others:
                tests.append(Condition(digit.column, among=digit.values))
        return RowPlan(
            target.measures, tuple(tests), self.weight, self.grouping, self.slots, target.digits
        )


@dataclass(frozen=True)
class Probe:
    """One feature's part in a round. With no bucket map, all present values are in bucket 0."""

    column: Column
    key: Key | None = None
    level: int = 0
    survivors: Survivors | None = None
    by_value: bool = False
    """Count each distinct value. Its reply is sorted by slot and value; a sum may come in parts."""
    most: int | None = None
    """By value: the reply is of no use past this many rows, so an engine may cut it short."""
    extents: bool = False
    """Give each bucket's least and greatest x, as doubles."""
    exact_extents: bool = False
    """If not, they may lie further out, and serve only to show that a bucket has one value."""

    def grouping(self) -> Grouping:
        bucket = Bucket(self.column, self.key, self.level, self.survivors)
        if self.by_value:
            keys = (Value(self.column), bucket) if self.key else (Value(self.column),)
            return Grouping(keys, ordered=True, in_pieces=True, most=self.most)
        extents = (Extreme("min", self.column), Extreme("max", self.column))
        return Grouping((bucket,), extents if self.extents else (), not self.exact_extents)

    def batch(self, lines: Lines) -> "Batch":
        """Converts lines of the reply to `grouping` into a batch."""
        bucket = lines.keys[-1].values
        if self.by_value and not self.key:
            bucket = np.where(lines.keys[0].missing, MISSING_BUCKET, 0)
        low, high = lines.extremes or [lines.keys[0].values] * 2
        return Batch(
            slot=lines.slot,
            bucket=bucket,
            label=lines.label,
            amounts=lines.sums,
            low=low,
            high=high,
        )


@dataclass(frozen=True, kw_only=True)
class Batch:
    """Part of one probe's reply, as arrays of shape (lines,)."""

    slot: Array
    bucket: Array
    label: Array
    amounts: Array
    """(amounts, lines)"""
    low: Array
    """The value when counting by value, the least x with extents, and otherwise anything."""
    high: Array

    @staticmethod
    def empty(amounts: int) -> "Batch":
        none = np.zeros(0, np.int64)
        return Batch(
            slot=none, bucket=none, label=none, amounts=np.zeros((amounts, 0)), low=none, high=none
        )

    @staticmethod
    def joined(batches: list["Batch"]) -> "Batch":
        if len(batches) == 1:
            return batches[0]
        columns = {name: [getattr(b, name) for b in batches] for name in vars(batches[0])}
        return Batch(**{name: np.concatenate(parts, axis=-1) for name, parts in columns.items()})

    def __len__(self) -> int:
        return len(self.slot)

    def __getitem__(self, which: Array | slice) -> "Batch":
        return Batch(**chosen(vars(self), which))
