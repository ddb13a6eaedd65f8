"""The buckets that are still in the running, and how a finer round fits inside them."""

from dataclasses import dataclass

import numpy as np

from streamsplit.errors import EngineError, SourceChangedError
from streamsplit.search.ranges import Ranges, run_starts, sum_by, sums_before
from streamsplit.search.targets import Target
from streamsplit.values.types import Array


@dataclass(frozen=True, kw_only=True)
class Windows:
    """Buckets in order of slot and x. Arrays are (windows,), and sums (width, windows)."""

    level: int
    slot: Array
    bucket: Array
    before: Array
    """The sums of the slot's rows that lie left of the window."""
    sums: Array
    joined: Array
    """True where no row lies between this window and the one before it."""

    @staticmethod
    def whole(present: Array) -> "Windows":
        """Makes one window for each slot that has rows."""
        slot = np.flatnonzero(present.any(axis=0))
        sums = present.take(slot, axis=1)
        return Windows(
            level=0,
            slot=slot,
            bucket=np.zeros_like(slot),
            before=np.zeros_like(sums),
            sums=sums,
            joined=np.zeros(len(slot), bool),
        )

    @property
    def codes(self) -> Array:
        return np.asarray(self.slot << self.level | self.bucket)

    def __len__(self) -> int:
        return len(self.slot)

    def coarser(self, bits: int) -> tuple["Windows", Array]:
        """Merges each run of neighbours within 2**bits buckets; also returns the runs' lengths."""
        first = np.flatnonzero(run_starts(self.slot, self.bucket >> bits) | ~self.joined)
        merged = Windows(
            level=self.level - bits,
            slot=self.slot[first],
            bucket=self.bucket[first] >> bits,
            before=self.before.take(first, axis=1),
            sums=np.add.reduceat(self.sums, first, axis=1),
            joined=self.joined[first],
        )
        return merged, np.diff(first, append=len(self))

    def keep(self, alive: Array) -> "Windows":
        return Windows(
            level=self.level,
            slot=self.slot[alive],
            bucket=self.bucket[alive],
            before=self.before.compress(alive, axis=1),
            sums=self.sums.compress(alive, axis=1),
            joined=(self.joined & np.roll(alive, 1))[alive],
        )


class Placer:
    """Gives each range of a round its place in the slot. Ranges may come in several batches."""

    def __init__(self, windows: Windows, level: int, target: Target) -> None:
        self._windows = windows
        self._codes = windows.codes
        self._level = level
        self._target = target
        self._seen = np.zeros_like(windows.sums)
        # The window of the last range; no first window follows on from this one.
        self._last = -2

    def place(self, ranges: Ranges) -> Windows:
        windows = self._windows
        codes = ranges.slot << windows.level | ranges.bucket >> (self._level - windows.level)
        starts = run_starts(codes)
        first = np.flatnonzero(starts)
        found = np.searchsorted(self._codes, codes[first]).clip(max=len(windows) - 1)
        step = np.diff(found, prepend=self._last)
        if len(ranges) and (not len(windows) or (self._codes[found] != codes[first]).any()):
            raise SourceChangedError
        if (step < 0).any():
            raise EngineError("the engine returned values out of order")
        offset = windows.before.take(found, axis=1) + self._seen.take(found, axis=1)
        before = sums_before(ranges.sums, starts, self._target.whole)
        before += np.repeat(offset, np.diff(first, append=len(ranges)), axis=1)
        joined = ~starts
        joined[first] = (step == 0) | ((step == 1) & windows.joined[found])
        self._seen[:, found] += sum_by(np.cumsum(starts) - 1, ranges.sums, len(first))
        if len(found):
            self._last = int(found[-1])
        return Windows(
            level=self._level,
            slot=ranges.slot,
            bucket=ranges.bucket,
            before=before,
            sums=ranges.sums,
            joined=joined,
        )

    def check(self) -> None:
        """Raises `SourceChangedError` unless each window holds what the round before saw in it."""
        # Fractional sums round at 1e-16 in each of up to millions of additions.
        slack = 0 if self._target.whole else 1e-9
        if not np.allclose(self._seen, self._windows.sums, rtol=slack, atol=0):
            raise SourceChangedError
