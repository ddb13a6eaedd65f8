"""Sorted ranges of x with their class counts: the one thing both strategies hand to scoring."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from streamsplit.errors import SourceChangedError
from streamsplit.search.request import MISSING_CELL, Batch, Scope
from streamsplit.values.types import Array


@dataclass(frozen=True)
class Ranges:
    """In order of slot, then of x. A distinct value is a range whose low is its high."""

    slot: Array
    cell: Array
    counts: Array
    low: Array
    high: Array

    def __len__(self) -> int:
        return len(self.slot)

    def __getitem__(self, which: Array | slice) -> "Ranges":
        return Ranges(*(array[..., which] for array in vars(self).values()))


def run_starts(*keys: Array) -> Array:
    """True where any of the keys differs from the element before."""
    starts = np.zeros(len(keys[0]), dtype=bool)
    starts[:1] = True
    for key in keys:
        starts[1:] |= key[1:] != key[:-1]
    return starts


def sum_by(index: Array, counts: Array, size: int) -> Array:
    """Adds up the columns of `counts` that share a sorted index."""
    totals = np.zeros((len(counts), size))
    if len(index):
        first = np.flatnonzero(run_starts(index))
        totals[:, index[first]] = np.add.reduceat(counts, first, axis=1)
    return totals


def running_sum(counts: Array, starts: Array, whole: bool) -> Array:
    """Cumulative counts that begin again at each start."""
    if not whole:
        # Scaled weights total under 2**53, so their whole parts add up with no rounding.
        floor = np.floor(counts)
        return np.asarray(
            running_sum(floor, starts, True) + running_sum(counts - floor, starts, True)
        )
    total = np.cumsum(counts, axis=1)
    first = np.flatnonzero(starts)
    if len(first) > 1:
        earlier = total[:, first] - counts[:, first]
        total -= np.repeat(earlier, np.diff(first, append=len(starts)), axis=1)
    return np.asarray(np.maximum(total, 0, out=total))


def join(batches: list[Batch]) -> Batch:
    if len(batches) == 1:
        return batches[0]
    if not batches:
        return Batch(*[np.zeros(0, dtype=np.int64)] * 7)
    return Batch(*map(np.concatenate, zip(*(vars(b).values() for b in batches), strict=True)))


def check_fits(batch: Batch, scope: Scope) -> None:
    """An unknown class or group was not there when the classes and groups were listed."""
    if len(batch) and (batch.label.max() >= len(scope.classes) or batch.slot.max() >= scope.slots):
        raise SourceChangedError


def split_missing(batch: Batch, scope: Scope) -> tuple[Batch, Array]:
    """The rows that have an x, and the counts per slot of those that lack one."""
    missing = np.zeros((len(scope.classes), scope.slots))
    lacking = batch.cell == MISSING_CELL
    if not lacking.any():
        return batch, missing
    np.add.at(missing, (batch.label[lacking], batch.slot[lacking]), batch.weight[lacking])
    return batch[~lacking], missing


def _pivot(batch: Batch, starts: Array, classes: int) -> Ranges:
    first = np.flatnonzero(starts)
    index = batch.label * len(first) + (np.cumsum(starts) - 1)
    counts = np.bincount(index, batch.weight, classes * len(first)).astype(np.float64, copy=False)
    low = batch.low[first]
    return Ranges(batch.slot[first], batch.cell[first], counts.reshape(classes, -1), low, low)


def cell_ranges(batch: Batch, classes: int, extents: bool) -> Ranges:
    """From rows in any order."""
    batch = batch[np.lexsort((batch.cell, batch.slot))]
    starts = run_starts(batch.slot, batch.cell)
    ranges = _pivot(batch, starts, classes)
    if not extents or not len(batch):
        return ranges
    first = np.flatnonzero(starts)
    low, high = np.minimum.reduceat(batch.low, first), np.maximum.reduceat(batch.high, first)
    return Ranges(ranges.slot, ranges.cell, ranges.counts, low, high)


def value_ranges(batch: Batch, classes: int) -> Ranges:
    """From rows sorted by slot and value."""
    return _pivot(batch, run_starts(batch.slot, batch.low), classes)


class ValueStream:
    """Turns one probe's sorted batches into ranges, never parting one value's classes."""

    def __init__(self, classes: int, batch_rows: int, consume: Callable[[Ranges], None]) -> None:
        self._classes = classes
        self._step = max(1, min(batch_rows, (1 << 21) // classes))
        self._consume = consume
        self._held: list[Batch] = []

    def add(self, batch: Batch) -> None:
        for start in range(0, len(batch), self._step):
            rows = join([*self._held, batch[start : start + self._step]])
            starts = run_starts(rows.slot, rows.low)
            last = int(np.flatnonzero(starts)[-1])
            self._held = [rows[last:]]
            if last:
                self._consume(_pivot(rows[:last], starts[:last], self._classes))

    def finish(self) -> None:
        if self._held:
            self._consume(value_ranges(self._held.pop(), self._classes))
