"""The one thing that is asked of an engine, a GROUP BY, and what comes back."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from streamsplit.search.key import Key
from streamsplit.search.terms import Digit, Extreme, Sum
from streamsplit.values.conditions import Condition, Fork, Route
from streamsplit.values.types import Array, Column, Plain

MISSING_BUCKET = -1
NO_PART = -1


@dataclass(frozen=True)
class Groups:
    """Slots by group: slot i holds the rows whose columns equal keys[i]. None is missing."""

    columns: tuple[Column, ...]
    keys: tuple[tuple[Plain | None, ...], ...]


@dataclass(frozen=True)
class Draw:
    """Keeps about this share of a column's values, each with all its rows, and the missing ones.

    A value is kept if the fraction of `(code * STEP + 1 / 2)` is under the share. That needs only
    arithmetic, so every engine keeps the same ones. A number's code is its size modulo `PERIOD`.
    Text has its last four characters as digits of base 256, lowest first, plus three times its
    first four. Four that are not all there and ASCII count as 0, so bytes and characters agree.
    """

    column: Column
    share: float

    STEP = 0.6180339887498949
    PERIOD = 1_000_003.0


@dataclass(frozen=True, eq=False)
class RowDraw:
    """Asks for some of the rows themselves: those that a route leads somewhere.

    With `rates`, a row is kept if the fraction of `position * Draw.STEP` is under its part's rate
    times its weight. Positions start at 1, so engines that read in one order keep the same rows.
    """

    columns: tuple[Column, ...]
    route: Route
    most: int
    """The reply is cut short at this many rows."""
    purpose: str
    weight: Column | None = None
    """Rows whose weight is not above 0 are left out."""
    rates: tuple[float, ...] = ()


@dataclass(frozen=True, eq=False)
class RowPlan:
    """What a request's groupings share: the rows, the slot and label of each, and what it adds."""

    sums: tuple[Sum, ...] = (Sum(),)
    """An engine may leave out a line whose first sum is 0."""
    tests: tuple[Condition, ...] = ()
    """Rows that fail one of these are left out."""
    weight: Column | None = None
    """Rows whose weight is not above 0 are left out."""
    slot: Groups | Route = 0
    """Rows that a route leads nowhere are left out."""
    slots: int = 1
    digits: tuple[Digit, ...] = ()
    draw: Draw | None = None
    """Rows that it does not keep are left out."""

    @cached_property
    def labels(self) -> int:
        return math.prod(digit.size for digit in self.digits)


@dataclass(frozen=True)
class Survivors:
    """A filter that keeps only the rows in these buckets of an earlier round."""

    level: int
    codes: Array
    """(windows,): `slot << level | bucket`, sorted."""
    low: float
    high: float
    """Every such row has low <= x <= high, which lets an engine skip reading the others."""


@dataclass(frozen=True, eq=False)
class Value:
    """A key: a column's value, as its carrier."""

    column: Column


@dataclass(frozen=True, eq=False)
class Bucket:
    """A key: a column's bucket, or MISSING_BUCKET.

    With no bucket map in `key`, every value is in bucket 0.
    """

    column: Column
    key: Key | None = None
    level: int = 0
    survivors: Survivors | None = None
    """With survivors, the grouping's other keys and extremes must be of this column too."""

    def most_filled(self, slots: int) -> int:
        """Returns how many buckets can hold a value."""
        if self.survivors:
            return len(self.survivors.codes) << (self.level - self.survivors.level)
        return slots << self.level


@dataclass(frozen=True, eq=False)
class Part:
    """A key: the part that a route leads to, or NO_PART, which counts as missing."""

    route: Route


def is_missing(column: Column) -> Part:
    """Makes a key that is missing where the column is, and otherwise 0."""
    return Part(Fork(((Condition(column), 0), (Condition.only_missing(column), None))))


GroupKey = Value | Bucket | Part


@dataclass(frozen=True, eq=False)
class Grouping:
    """Asks for one line for each slot, label and combination of keys that has rows."""

    keys: tuple[GroupKey, ...]
    """A key object that several groupings share is worked out once. At most one is a bucket."""
    extremes: tuple[Extreme, ...] = ()
    rough_extremes: bool = False
    """Whether those of a bucket's column may be of all the table's rows in that bucket."""
    ordered: bool = False
    """Whether the lines must come by slot and then by value keys, with missing values last."""
    in_pieces: bool = False
    """Whether a line may come as several, whose sums the caller adds up."""
    most: int | None = None
    """The reply is of no use past this many lines, so an engine may stop after one more."""

    @cached_property
    def bucket(self) -> Bucket | None:
        return next((key for key in self.keys if isinstance(key, Bucket)), None)

    @property
    def survivors(self) -> Survivors | None:
        return self.bucket.survivors if self.bucket else None


@dataclass(frozen=True)
class Carried:
    """A column's carrier values. Where `missing` is set the value means nothing."""

    stored: Any
    """(lines,): an array, or a polars series of what would have to become Python's strings."""
    missing: Array
    """(lines,)"""

    @cached_property
    def values(self) -> Array:
        is_array = isinstance(self.stored, np.ndarray)
        return np.asarray(self.stored if is_array else self.stored.cast(str).to_numpy())

    @staticmethod
    def of_numbers(numbers: Array) -> "Carried":
        """Wraps bucket or part numbers, of which the negative ones are missing."""
        return Carried(numbers, numbers < 0)

    def __getitem__(self, which: Array | slice) -> "Carried":
        return Carried(self.values[which], self.missing[which])


@dataclass(frozen=True, kw_only=True)
class Lines:
    """Some of one grouping's reply."""

    slot: Array
    """(lines,)"""
    label: Array
    """(lines,)"""
    keys: list[Carried]
    sums: Array
    """(sums, lines)"""
    extremes: list[Array]
    """(lines,) for each."""

    def __len__(self) -> int:
        return len(self.slot)


class UnlistedError(Exception):
    """A row has a class or a group that the plan does not list. Only the caller knows why."""


Forecast = Callable[[dict[int, Lines], float, float], dict[int, Array]]
"""From some groupings' lines so far, the share of rows seen, and the share that can be kept: the
codes of the buckets that are likely to survive."""
Consume = Callable[[int, Lines], None]
"""Takes a grouping's position in the request, and some of its lines."""


@dataclass(frozen=True)
class Request:
    """Groupings that share one scan."""

    plan: RowPlan
    groupings: tuple[Grouping, ...]
    purpose: str
    """What a progress bar says."""
    bounded: bool = True
    """Whether the reply is known to be small enough to fetch in one piece. If not, it streams."""
    most: int | None = None
    """An engine may stop after this many lines of all the groupings together."""
    forecast: Forecast | None = None
    """An engine that sees the rows may keep the likely survivors, and so save the next scan."""


class Counter(Protocol):
    """All that a search needs of an engine."""

    def count(self, request: Request, consume: Consume) -> None:
        """Calls `consume` from one thread at a time. May raise `UnlistedError`."""
