"""Sorted ranges of x with their sums: the one thing both strategies hand to scoring."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from streamsplit.search.probes import Batch, Scope
from streamsplit.search.request import MISSING_BUCKET
from streamsplit.search.targets import Target, chosen
from streamsplit.values.types import Array

# Sums scored at a time: 4 MB for each of the dozen arrays that scoring makes.
_SUMS_IN_A_STEP = 1 << 19


@dataclass(frozen=True)
class Ranges:
    """Ranges of x with their sums, in order of slot and then of x.

    A distinct value is a range whose low is its high. Arrays are (ranges,), and sums (width,
    ranges).
    """

    slot: Array
    bucket: Array
    sums: Array
    low: Array
    high: Array

    def __len__(self) -> int:
        return len(self.slot)

    def __getitem__(self, which: Array | slice) -> "Ranges":
        return Ranges(**chosen(vars(self), which))


def in_order(one: Ranges, other: Ranges) -> Ranges:
    """Merges two sets of ranges that share no bucket, in order of slot and bucket."""
    if not len(one) or not len(other):
        return one if len(one) else other
    both = Ranges(
        **{
            name: np.concatenate([a, getattr(other, name)], axis=-1)
            for name, a in vars(one).items()
        }
    )
    return both[np.lexsort((both.bucket, both.slot))]


def run_starts(*keys: Array) -> Array:
    """Marks the elements at which any of the arrays differs from the element before."""
    starts = np.zeros(len(keys[0]), dtype=bool)
    starts[:1] = True
    for key in keys:
        starts[1:] |= key[1:] != key[:-1]
    return starts


def sum_by(index: Array, sums: Array, size: int) -> Array:
    """Adds up the columns of `sums` that share a sorted index."""
    totals = np.zeros((len(sums), size))
    if len(index):
        first = np.flatnonzero(run_starts(index))
        totals[:, index[first]] = np.add.reduceat(sums, first, axis=1)
    return totals


def sums_before(sums: Array, starts: Array, whole: bool) -> Array:
    """Returns the running total before each column, which begins again at each start.

    It is added up in integers, which wrap round without loss. So no rounding builds up along a run,
    and none reaches the next.
    """
    first = np.flatnonzero(starts)
    lengths = np.diff(first, append=len(starts))

    def running(parts: Array) -> Array:
        integers = parts.astype(np.int64)
        total = np.cumsum(integers, axis=1)
        total -= integers
        if len(first) > 1:
            total -= np.repeat(total.take(first, axis=1), lengths, axis=1)
        return total.astype(np.float64)

    if whole or not len(first):
        return running(sums)
    # Each run's total goes just under 2**62, and 31 more bits are kept of what is left over.
    exponent = np.frexp(np.add.reduceat(sums, first, axis=1))[1]
    scale = np.repeat(np.ldexp(1.0, np.minimum(62 - exponent, 1000)), lengths, axis=1)
    scaled = sums * scale
    high = np.floor(scaled)
    return np.asarray((running(high) + running((scaled - high) * 2.0**31) / 2.0**31) / scale)


def _sums(batch: Batch, index: Array, slot: Array, target: Target) -> Array:
    """Adds a batch up into the sums of the things in `slot`; `index` gives each row's thing."""
    size = target.labels * len(slot)
    place = batch.label * len(slot) + index
    amounts = np.array([np.bincount(place, amount, size) for amount in batch.amounts], np.float64)
    return target.fold(amounts.reshape(len(amounts), target.labels, len(slot)), slot)


def split_missing(batch: Batch, scope: Scope) -> tuple[Batch, Array]:
    """Returns the rows that have an x, and the sums per slot of those that lack one."""
    lacking = batch.bucket == MISSING_BUCKET
    if not lacking.any():
        return batch, np.zeros((scope.target.width, scope.slots))
    missing = batch[lacking]
    return batch[~lacking], _sums(missing, missing.slot, np.arange(scope.slots), scope.target)


def _pivot(batch: Batch, starts: Array, target: Target) -> Ranges:
    first = np.flatnonzero(starts)
    slot = batch.slot[first]
    low = batch.low[first]
    sums = _sums(batch, np.cumsum(starts) - 1, slot, target)
    return Ranges(slot=slot, bucket=batch.bucket[first], sums=sums, low=low, high=low)


def bucket_ranges(batch: Batch, target: Target, extents: bool) -> Ranges:
    """Makes one range for each slot and bucket, from rows in any order."""
    slot_step = np.diff(batch.slot)
    bucket_step = np.diff(batch.bucket)
    if (slot_step < 0).any() or ((slot_step == 0) & (bucket_step < 0)).any():
        batch = batch[np.lexsort((batch.bucket, batch.slot))]
    starts = run_starts(batch.slot, batch.bucket)
    ranges = _pivot(batch, starts, target)
    if not extents or not len(batch):
        return ranges
    first = np.flatnonzero(starts)
    low = np.minimum.reduceat(batch.low, first)
    high = np.maximum.reduceat(batch.high, first)
    return replace(ranges, low=low, high=high)


def value_ranges(batch: Batch, target: Target) -> Ranges:
    """Makes one range for each slot and distinct value, from rows sorted by those."""
    return _pivot(batch, run_starts(batch.slot, batch.low), target)


def step_size(target: Target, batch_rows: int) -> int:
    return max(1, min(batch_rows, _SUMS_IN_A_STEP // target.cost))


class ValueStream:
    """Turns one probe's sorted batches into ranges, never parting one value's rows."""

    def __init__(self, target: Target, batch_rows: int, consume: Callable[[Ranges], None]) -> None:
        self._target = target
        self._step = step_size(target, batch_rows)
        self._consume = consume
        self._held: list[Batch] = []

    def add(self, batch: Batch) -> None:
        for start in range(0, len(batch), self._step):
            rows = Batch.joined([*self._held, batch[start : start + self._step]])
            starts = run_starts(rows.slot, rows.low)
            last = int(np.flatnonzero(starts)[-1])
            self._held = [rows[last:]]
            if last:
                self._consume(_pivot(rows[:last], starts[:last], self._target))

    def finish(self) -> None:
        if self._held:
            self._consume(value_ranges(self._held.pop(), self._target))
