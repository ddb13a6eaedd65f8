"""What a search asks of an engine in one round, and what comes back."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from streamsplit.search.key import Key
from streamsplit.search.targets import Target
from streamsplit.search.terms import Listed
from streamsplit.values.conditions import Condition, Route
from streamsplit.values.types import Array, Column, Plain

MISSING_BUCKET = -1


@dataclass(frozen=True)
class Groups:
    """Slot i holds the rows whose columns equal keys[i]. None is a missing value."""

    columns: tuple[Column, ...]
    keys: tuple[tuple[Plain | None, ...], ...]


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

    @property
    def tests(self) -> tuple[Condition, ...]:
        """What a row must pass to be counted."""
        tests = [Condition(column) for column in self.required]
        for digit in self.target.digits:
            if isinstance(digit, Listed) and digit.skips_others:
                tests.append(Condition(digit.column, among=digit.values))
        return tuple(tests)


@dataclass(frozen=True)
class Survivors:
    """Only rows in these buckets of an earlier round, as sorted `slot << level | bucket` codes."""

    level: int
    codes: Array
    low: float
    high: float
    """Every such row has low <= x <= high, which lets an engine skip reading the others."""


@dataclass(frozen=True)
class Probe:
    """One feature's part in a round. With no key, all present values are in bucket 0."""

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

    def buckets(self, slots: int) -> int:
        """The most that can hold a value."""
        if self.survivors:
            return len(self.survivors.codes) << (self.level - self.survivors.level)
        return slots << self.level


@dataclass(frozen=True, kw_only=True)
class Batch:
    """Part of one probe's reply, as parallel arrays."""

    slot: Array
    bucket: Array
    label: Array
    amounts: Array
    """One row for each of the target's amounts."""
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
        return Batch(**{name: array[..., which] for name, array in vars(self).items()})


Forecast = Callable[[dict[int, Batch], float, float], dict[int, Array]]
"""From some probes' counts so far, the share of rows seen, and the share that can be kept: the
codes of the buckets that are likely to survive."""
Consume = Callable[[int, Batch], None]
"""Takes a probe's position in the request, and a part of its reply."""


@dataclass(frozen=True)
class Request:
    """Amounts per probe, slot, bucket and label, in one scan."""

    scope: Scope
    probes: tuple[Probe, ...]
    bounded: bool = True
    """Whether the reply is known to be small enough to fetch in one piece."""
    forecast: Forecast | None = None
    """An engine that sees the rows may keep the likely survivors, and so save the next scan."""
    revisited: bool = False
    """Whether later searches will start from this round again, so that all its rows are useful."""


class Counter(Protocol):
    def count(self, request: Request, consume: Consume) -> None: ...
