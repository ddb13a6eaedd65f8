"""Counts rows into cells with numpy, which is several times faster than a group-by on them."""

import threading

import numpy as np

from streamsplit.search.request import MISSING_CELL, Among, Batch, Probe, Request
from streamsplit.values.types import Array

_MOST_FOR_TABLE = 1 << 22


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
        self._cells = cells
        weighted = scope.weight is not None and not scope.weight.uniform
        self._counts = np.zeros(cells * self._labels, np.float64 if weighted else np.int64)
        self._fractions = (
            np.zeros_like(self._counts) if scope.weight and scope.weight.scale else None
        )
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
            # fmin passes over NaN, so missing values land in the extra cell.
            index = np.fmin(position, self._width - 1, out=position).astype(np.int64)
            if slot is not None:
                index += slot * self._width
        with self._lock:
            if len(self._low):
                np.fmin.at(self._low, index, x)
                np.fmax.at(self._high, index, x)
        index += label * self._cells
        with self._lock:
            if weight is not None and self._fractions is not None:
                fraction, weight = np.modf(weight)
                np.add.at(self._fractions, index, fraction)
            np.add.at(self._counts, index, 1 if weight is None else weight)

    def result(self) -> Batch:
        counts = self._counts if self._fractions is None else self._counts + self._fractions
        filled = np.flatnonzero(counts)
        label, index = np.divmod(filled, self._cells)
        slot, cell = np.divmod(index, self._width)
        among = self._probe.among
        if among:
            slot, parent = np.divmod(among.codes[slot], 1 << among.level)
            cell += parent * self._width
        else:
            cell[cell == self._width - 1] = MISSING_CELL
        low, high = (self._low[index], self._high[index]) if len(self._low) else (cell, cell)
        probe = np.full(len(filled), self._position)
        return Batch(probe, slot, cell, label, counts[filled].astype(np.float64), low, high)
