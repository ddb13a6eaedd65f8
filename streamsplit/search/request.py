"""What a search asks of an engine in one round, and what comes back."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from streamsplit.search.key import Key
from streamsplit.values.conditions import Route
from streamsplit.values.types import Array, Column, Plain


@dataclass(frozen=True)
class Weight:
    """Rows whose weight is 0 are left out. The rest count as the fields say."""

    column: Column
    uniform: bool = False
    """Count rows: every weight is the same."""
    scale: float | None = None
    """For fractional weights, a power of two that brings their total near 2**52. The engine sums
    the whole and fractional parts of weight * scale apart, so row order cannot show."""


@dataclass(frozen=True)
class Groups:
    """Slot i holds the rows whose columns equal keys[i]. None is a missing value."""

    columns: tuple[Column, ...]
    keys: tuple[tuple[Plain | None, ...], ...]


@dataclass(frozen=True)
class Scope:
    """The rows to count, and the slot and class of each."""

    target: Column
    classes: tuple[Plain, ...]
    weight: Weight | None = None
    grouping: Groups | Route = 0
    slots: int = 1
    required: tuple[Column, ...] = ()
    """Rows that lack one of these are left out."""


@dataclass(frozen=True)
class Among:
    """Only rows in these cells of an earlier round, as sorted `slot << level | cell` codes."""

    level: int
    codes: Array
    low: float
    high: float
    """Every such row has low <= x <= high, which lets an engine skip reading the others."""
    rows: float
    """With one slot and no weights, about how many rows that range holds."""


@dataclass(frozen=True)
class Probe:
    """One feature's part in a round. With no key, all present values are in cell 0."""

    column: Column
    key: Key | None = None
    level: int = 0
    among: Among | None = None


@dataclass(frozen=True)
class Request:
    """Counts per probe, slot, cell and class, in one scan.

    With `by_value` they are also per distinct value, and arrive sorted by probe, slot and value;
    such probes share one carrier, and a count may come in several parts. With `extents` each has
    its least and greatest x, as doubles.
    """

    scope: Scope
    probes: tuple[Probe, ...]
    by_value: bool = False
    extents: bool = False
    bounded: bool = True
    """Whether the reply is known to be small enough to fetch in one piece."""
    repeats: bool = False
    """Whether most rows are expected to share a few values."""


MISSING_CELL = -1


@dataclass(frozen=True)
class Batch:
    """Parallel arrays. A class outside the scope's has the label len(classes)."""

    probe: Array
    slot: Array
    cell: Array
    label: Array
    weight: Array
    low: Array
    """The value when counting by value, the least x with extents, and otherwise anything."""
    high: Array

    def __len__(self) -> int:
        return len(self.probe)

    def __getitem__(self, which: Array | slice) -> "Batch":
        return Batch(*(array[which] for array in vars(self).values()))


class Counter(Protocol):
    def count(self, request: Request, consume: Callable[[Batch], None]) -> None: ...
