"""Adds up the rows of one batch by their lines, in the kernel if there is one."""

from typing import Any

import numpy as np
import polars as pl

from streamsplit.engines.compiled import has_kernel
from streamsplit.engines.polars.carriers import examples, hashable
from streamsplit.engines.polars.columns import no_extents
from streamsplit.values.types import Array

# Up to this many combinations of keys get a line each, whether or not they occur.
_MOST_DENSE_LINES = 1 << 16
# With few lines each addition would wait for the one before, so a line has several subtotals.
_FEW_LINES = 16
_SUBTOTALS = 8
# So many rows mostly have an example of every line.
_FIRST_ROWS = 1 << 12


class Condenser:
    """Gives totals and extremes for each of `size` lines, from numbers for each row."""

    def __init__(self, line: Array, size: int) -> None:
        self._size = size
        self._ends: dict[int, Array] = {}
        self._kernel: Any = None
        self._line = line
        self._subtotals = 1
        if has_kernel():
            from streamsplit.engines import kernel

            self._kernel = kernel
            self._subtotals = _SUBTOTALS if size <= _FEW_LINES else 1
            subtotal = np.arange(len(line), dtype=np.int32)
            subtotal &= self._subtotals - 1
            self._cells = kernel.Cells(line, subtotal)
        else:
            # numpy would widen it again for each use.
            self._line = line.astype(np.intp)
        self.counts = self._added(None)
        self.filled = np.flatnonzero(self.counts)
        """The lines that have rows."""

    def examples(self) -> Array:
        """Returns the position of a row of each filled line, from the first rows if it can."""
        head = self._line[:_FIRST_ROWS]
        has_all = np.count_nonzero(np.bincount(head)) == len(self.filled)
        return examples(head if has_all else self._line, self._size)[self.filled]

    def totals(self, numbers: Array | None) -> Array:
        """Adds up some numbers. None stands for 1 in every row."""
        if numbers is None:
            return self.counts
        return np.zeros(self._size) if _is_all_zero(numbers) else self._added(numbers)

    def _added(self, numbers: Array | None) -> Array:
        if not self._kernel:
            return np.bincount(self._line, numbers, self._size).astype(np.float64, copy=False)
        table = np.zeros((self._size, self._subtotals, 1))
        self._kernel.add(table, self._cells, [numbers], [False])
        return np.asarray(table.sum(axis=(1, 2)))

    def extremes(self, numbers: Array, which: str) -> Array:
        """Returns the least or the greatest, passing over NaN. The caller must hold `numbers`."""
        # Two numbers may turn out to be one array, such as the weights and the positive ones.
        if id(numbers) not in self._ends:
            self._ends[id(numbers)] = self._both_ends(numbers)
        ends = self._ends[id(numbers)]
        return np.asarray(ends[..., 1].max(axis=1) if which == "max" else ends[..., 0].min(axis=1))

    def _both_ends(self, numbers: Array) -> Array:
        if _is_all_zero(numbers):
            return np.zeros((self._size, 1, 2))
        ends = no_extents(self._size, self._subtotals)
        if self._kernel:
            self._kernel.widen_extents(ends, self._cells, pl.Series(numbers))
        else:
            # These pass over NaN, but are slower.
            ways = (np.fmin, np.fmax) if np.isnan(numbers).any() else (np.minimum, np.maximum)
            for field, way in enumerate(ways):
                way.at(ends[:, 0, field], self._line, numbers)
        return ends


def _is_all_zero(numbers: Array) -> bool:
    """Tells whether all are 0, which is quicker than adding them.

    Fractions and counts of invalid values mostly are.
    """
    # On floats, a bare `any` is slower.
    return not numbers[0] and not (numbers != 0).any()


def numbered(series: pl.Series) -> tuple[Array, int]:
    """Numbers each row's value from 0, and also returns how many values there are."""
    if not has_kernel():
        series = series.fill_nan(None) if series.dtype.is_float() else series
        codes = series.rank("dense").fill_null(0).cast(pl.Int32).to_numpy()
        return codes, int(codes.max()) + 1
    from streamsplit.engines.kernel import Codebook

    codebook = Codebook()
    codes = np.empty(len(series), np.int32)
    codebook.encode(hashable(series), len(series), codes)
    return codes, codebook.size


def combined(keys: list[tuple[Array, int]]) -> tuple[Array, int]:
    """Numbers each row's combination of numbered keys, and also returns a number above them all."""
    (line, size), *further = keys
    for codes, values in further:
        if size * values <= _MOST_DENSE_LINES:
            line = line * np.int32(values) + codes
            size = size * values
        else:
            line, size = numbered(pl.Series(line.astype(np.int64) * values + codes))
    return line, size
