"""Counts rows in dense tables with numpy, which is several times faster than a group-by."""

import threading
from queue import Empty, SimpleQueue

import numpy as np

from streamsplit.search.request import MISSING_CELL, Among, Batch, Probe, Request
from streamsplit.values.types import Array

_MOST_FOR_TABLE = 1 << 22
_MOST_COPIES = 8
_ROWS_PER_COPY = 2**31
# Knuth's multiplier, which spreads any run of bits over the top ones.
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


class Membership:
    """Finds a row's window among the survivors of an earlier round."""

    def __init__(self, among: Among, slots: int) -> None:
        self._among = among
        self._table: Array | None = None
        if (slots + 1) << among.level <= _MOST_FOR_TABLE:
            self._table = np.full((slots + 1) << among.level, -1, dtype=np.int32)
            self._table[among.codes] = np.arange(len(among.codes))

    def find(self, probe: Probe, x: Array, slot: Array | None) -> tuple[Array, Array, Array]:
        """The positions of the rows that are in a window, with their windows and cells."""
        among = self._among
        assert probe.key is not None
        rows = np.flatnonzero((x >= among.low) & (x <= among.high))
        cell = probe.key.position(x.take(rows), probe.level).astype(np.int64)
        code = cell >> (probe.level - among.level)
        if slot is not None:
            code |= slot.take(rows) << among.level
        if self._table is not None:
            window = self._table.take(code)
            inside = np.flatnonzero(window >= 0)
        else:
            window = np.searchsorted(among.codes, code)
            inside = np.flatnonzero(among.codes.take(window, mode="clip") == code)
        return rows.take(inside), window.take(inside).astype(np.int64), cell.take(inside)


class Tallies:
    """An array that several threads add to. Each has a copy, as sharing one would thrash caches."""

    def __init__(self, size: int, weighted: bool = False) -> None:
        # Counts of 32 bits halve what the cache must hold.
        self._size, self._dtype = size, np.float64 if weighted else np.int32
        self._idle: SimpleQueue[tuple[Array, int]] = SimpleQueue()
        self._copies: list[Array] = []

    def add(self, index: Array, weight: Array | None = None) -> None:
        try:
            copy, rows = self._idle.get(block=len(self._copies) >= _MOST_COPIES)
        except Empty:
            rows = _ROWS_PER_COPY
        if rows + len(index) >= _ROWS_PER_COPY:
            copy, rows = np.zeros(self._size, self._dtype), 0
            self._copies.append(copy)
        try:
            np.add.at(copy, index, np.int32(1) if weight is None else weight)
        finally:
            self._idle.put((copy, rows + len(index)))

    def total(self) -> Array:
        return sum(self._copies, np.zeros(self._size))


class CellCounter:
    """One probe's dense table of counts. Several threads may add to it."""

    def __init__(self, request: Request, position: int) -> None:
        self._probe = probe = request.probes[position]
        self._position = position
        scope = request.scope
        self._labels = len(scope.classes) + 1
        if probe.among:
            self._members: Membership | None = Membership(probe.among, scope.slots)
            self._width = 1 << (probe.level - probe.among.level)
            cells = len(probe.among.codes) * self._width
        else:
            # One more cell for missing values, and one more slot for unknown groups.
            self._members = None
            self._width = (1 << probe.level) + 1
            cells = (scope.slots + 1) * self._width
        weighted = scope.weight is not None and not scope.weight.uniform
        self._counts = Tallies(cells * self._labels, weighted)
        fractional = scope.weight and scope.weight.scale
        self._fractions = Tallies(cells * self._labels, True) if fractional else None
        self._low = np.full(cells * request.extents, np.inf)
        self._high = np.full(cells * request.extents, -np.inf)
        self._lock = threading.Lock()

    def add(self, x: Array, slot: Array | None, label: Array, weight: Array | None) -> None:
        probe = self._probe
        if self._members:
            rows, index, cell = self._members.find(probe, x, slot)
            index *= self._width
            index += cell & (self._width - 1)
            x, label = x.take(rows), label.take(rows)
            weight = None if weight is None else weight.take(rows)
        else:
            position = probe.key.position(x, probe.level) if probe.key else np.clip(x, 0, 0)
            if np.isnan(position.min()):
                # fmin passes over NaN, so missing values land in the extra cell.
                np.fmin(position, self._width - 1, out=position)
            index = position.astype(np.int64)
            if slot is not None:
                index += slot * self._width
        if len(self._low):
            with self._lock:
                np.fmin.at(self._low, index, x)
                np.fmax.at(self._high, index, x)
        index *= self._labels
        index += label
        if weight is not None and self._fractions is not None:
            fraction, weight = np.modf(weight)
            self._fractions.add(index, fraction)
        self._counts.add(index, weight)

    def result(self) -> Batch:
        counts = self._counts.total() + (self._fractions.total() if self._fractions else 0)
        filled = np.flatnonzero(counts)
        index, label = np.divmod(filled, self._labels)
        slot, cell = np.divmod(index, self._width)
        among = self._probe.among
        if among:
            slot, parent = np.divmod(among.codes[slot], 1 << among.level)
            cell += parent * self._width
        else:
            cell[cell == self._width - 1] = MISSING_CELL
        low, high = (self._low[index], self._high[index]) if len(self._low) else (cell, cell)
        probe = np.full(len(filled), self._position)
        return Batch(probe, slot, cell, label, counts[filled], low, high)


class ValueCounter:
    """Counts 64-bit values in a table with one place for each hash. The first to come keeps it."""

    def __init__(self, bits: int, columns: int) -> None:
        self._shift, self._columns = np.uint64(64 - bits), columns
        # Zero hashes to place 0 and to no other, so elsewhere it marks a free place.
        self._values = np.zeros(1 << bits, np.uint64)
        # The last count takes the rows that miss.
        self._counts = Tallies((columns << bits) + 1)
        self._lock = threading.Lock()

    def add(self, values: Array, column: Array, lacking: Array | None) -> Array:
        """Returns the positions of the rows that it did not count."""
        values = values.view(np.uint64)
        place = values * _GOLDEN
        place = np.right_shift(place, self._shift, out=place).view(np.int64)
        other = self._values.take(place) != values
        missed = np.flatnonzero(other if lacking is None else other | lacking)
        with self._lock:
            wanted = place[missed]
            free = missed[(self._values[wanted] == 0) & (wanted > 0)]
            if len(free):
                # Other threads are reading, so a place must never hold one value and then another.
                claimed, first = np.unique(place[free], return_index=True)
                self._values[claimed] = values[free[first]]
        place *= self._columns
        place += column
        place[missed] = -1
        self._counts.add(place)
        return missed

    def result(self) -> tuple[Array, Array, Array]:
        """Parallel arrays: a value's bits, a column and their count."""
        counts = self._counts.total()[:-1]
        filled = np.flatnonzero(counts)
        place, column = np.divmod(filled, self._columns)
        return self._values[place], column, counts[filled]
