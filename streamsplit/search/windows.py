"""The cells that are still in the running, and how a finer round fits inside them."""

from dataclasses import dataclass

import numpy as np

from streamsplit.errors import SourceChangedError
from streamsplit.search.ranges import Ranges, run_starts, running_sum, sum_by
from streamsplit.values.types import Array


@dataclass(frozen=True)
class Windows:
    level: int
    slot: Array
    cell: Array
    before: Array
    """The counts of the slot's rows that lie left of the window."""
    counts: Array
    joined: Array
    """True where no row lies between this window and the one before it."""

    @staticmethod
    def whole(present: Array) -> "Windows":
        """One window for each slot that has rows."""
        slot = np.flatnonzero(present.any(axis=0))
        counts = present[:, slot]
        nothing = np.zeros_like(slot)
        return Windows(0, slot, nothing, np.zeros_like(counts), counts, nothing.astype(bool))

    @property
    def codes(self) -> Array:
        return np.asarray(self.slot << self.level | self.cell)

    def __len__(self) -> int:
        return len(self.slot)

    def keep(self, alive: Array) -> "Windows":
        joined = self.joined & np.roll(alive, 1)
        return Windows(
            self.level,
            self.slot[alive],
            self.cell[alive],
            self.before[:, alive],
            self.counts[:, alive],
            joined[alive],
        )


def same_counts(seen: Array, expected: Array, whole: bool) -> bool:
    if whole:
        return bool(np.array_equal(seen, expected))
    return bool(np.allclose(seen, expected, rtol=1e-9, atol=1e-15 * expected.sum()))


class Placer:
    """Gives each range of a round its place in the slot. Ranges may come in several batches."""

    def __init__(self, windows: Windows, level: int, whole: bool) -> None:
        self._windows = windows
        self._codes = windows.codes
        self._level = level
        self._whole = whole
        self._seen = np.zeros_like(windows.counts)
        self._last = -2

    def place(self, ranges: Ranges) -> Windows:
        windows = self._windows
        codes = ranges.slot << windows.level | ranges.cell >> (self._level - windows.level)
        starts = run_starts(codes)
        first = np.flatnonzero(starts)
        found = np.searchsorted(self._codes, codes[first]).clip(max=len(windows) - 1)
        step = np.diff(found, prepend=self._last)
        if len(ranges) and (not len(windows) or (self._codes[found] != codes[first]).any()):
            raise SourceChangedError
        if (step < 0).any():
            raise SourceChangedError("the engine returned values out of order")
        offset = windows.before[:, found] + self._seen[:, found]
        before = running_sum(ranges.counts, starts, self._whole) - ranges.counts
        before += np.repeat(offset, np.diff(first, append=len(ranges)), axis=1)
        joined = ~starts
        joined[first] = (step == 0) | ((step == 1) & windows.joined[found])
        self._seen[:, found] += sum_by(np.cumsum(starts) - 1, ranges.counts, len(first))
        self._last = int(found[-1]) if len(found) else self._last
        before = np.maximum(before, 0, out=before)
        return Windows(self._level, ranges.slot, ranges.cell, before, ranges.counts, joined)

    def check(self) -> None:
        """Each window must hold what the round before saw in it."""
        if not same_counts(self._seen, self._windows.counts, self._whole):
            raise SourceChangedError
