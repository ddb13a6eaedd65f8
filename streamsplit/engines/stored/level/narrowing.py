"""One feature's way through a level: from a table of its codes to the few edges that may win."""

from dataclasses import dataclass

import numpy as np

from streamsplit.engines import kernel
from streamsplit.engines.polars.rows import LabelledRows
from streamsplit.engines.stored.batch import StoredColumns
from streamsplit.engines.stored.level.codings import Coding, Lossless, OrderedCoding
from streamsplit.values.types import Array

# The last columns of a summary, and the columns of `CodeWindows.index` and `CodeWindows.figures`.
EDGELESS, VARIES = -2, -1
SLOT, CELL, JOINED = range(3)
PROMISE, COUNT = range(2)


@dataclass(frozen=True)
class Layout:
    """What the tables of one level share."""

    scoring: kernel.Scoring
    labels: int
    in_parts: list[bool]
    """For each amount, whether it takes two fields."""
    cost: int
    """The length of a tally: each label's fields."""
    slots: "CodeWindows"
    """One window for each slot."""


@dataclass(frozen=True)
class CodeWindows:
    """Buckets that are still in the running, as `kernel.narrow` gives them."""

    index: Array
    """(windows, 3): its slot, its cell in the table, and whether it joins the one before."""
    before: Array
    """(windows, cost): the tally of the slot's rows to its left."""
    figures: Array
    """(windows, 2): its promise, and its count, which with weights is no number of rows."""
    first_code: Array
    """(windows,), with the offset of the first table."""

    @staticmethod
    def whole(slots: int, cost: int) -> "CodeWindows":
        index = np.zeros((slots, 3), np.int32)
        index[:, SLOT] = np.arange(slots)
        nothing = np.zeros((slots, cost + 1))
        return CodeWindows(index, nothing[:, 1:].copy(), nothing[:, :2], np.zeros(slots, np.int64))

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, which: Array | slice) -> "CodeWindows":
        return CodeWindows(*(array[which] for array in vars(self).values()))

    def reaching(self, floor: Array) -> "CodeWindows | None":
        """Returns those whose promise reaches their slot's floor, or None if none does."""
        alive = self.figures[:, PROMISE] >= floor[self.index[:, SLOT]]
        if not alive.any():
            return None
        kept = self[alive]
        kept.index[1:, JOINED] &= np.diff(np.flatnonzero(alive)) == 1
        kept.index[0, JOINED] = 0
        return kept


@dataclass(frozen=True)
class Passage:
    """Leads rows from the cells of one table to the windows that were kept of it."""

    onward: Array
    buckets: int
    offset: int
    shift: int


class Narrowing:
    """A feature's table of buckets, which is made finer, and what is known from it."""

    def __init__(self, coding: Coding, layout: Layout, floor: Array, shift: int) -> None:
        """Starts with buckets of 2**shift codes, and one more for missing values."""
        self.coding = coding
        self.floor = floor
        self.shift = shift
        self.windows: CodeWindows | None = None
        self.summary = np.zeros((0, 0))
        self.categories: Array | None = None
        """The table of a feature without order."""
        self.edges: list[tuple[Array, Array, Array]] = []
        self._layout = layout
        self._parents = layout.slots
        self._first_offset = self._offset = -coding.size % (1 << shift)
        self._present_buckets = (coding.size + self._offset) >> shift
        self._buckets = self._present_buckets + 1
        self._passages: list[Passage] = []

    @property
    def table_size(self) -> int:
        return (len(self._parents) * self._buckets * self._layout.cost) + self._fields

    @property
    def _fields(self) -> int:
        return self._layout.cost // self._layout.labels

    def count(self, table: Array, rows: LabelledRows) -> None:
        """Adds a batch to a flat table of `table_size` numbers."""
        positions, place, codes = self.sifted(rows)
        amounts = rows.amounts if positions is None else amounts_at(rows, positions)
        kernel.count_codes(
            table, self._buckets, codes, self._offset, self.shift, place, amounts,
            self._layout.in_parts,
        )  # fmt: skip

    def sifted(self, rows: LabelledRows, *more: Passage) -> tuple[Array | None, Array, Array]:
        """Returns the positions, places and finer bits of the rows that pass every passage."""
        assert isinstance(rows.features, StoredColumns)
        positions = None
        place = rows.place
        codes = self.coding.codes(rows.features)
        for passage in (*self._passages, *more):
            kept, place, bits = kernel.sift(
                passage.onward, passage.buckets, codes, passage.offset, passage.shift, place
            )
            positions = kept if positions is None else positions.take(kept)
            codes = bits.view(np.uint32)
        return positions, place, codes

    def narrow(self, flat: Array) -> None:
        """Takes the table of all rows, and keeps the buckets that may win."""
        scoring = self._layout.scoring
        table = flat[: -self._fields].reshape(-1, self._buckets, self._fields)
        if not self._passages:
            self.summary = kernel.summarise(scoring, table, self.floor)
        if not isinstance(self.coding, OrderedCoding):
            kernel.bound_categories(scoring, table, self.summary, self.floor)
            self.categories = table
            return
        self.windows = None
        parents = self._parents
        buckets = self._present_buckets
        are_values = isinstance(self.coding, Lossless) and not self.shift
        if buckets and (
            found := kernel.narrow(
                scoring, table, buckets, are_values, parents.index, parents.before, self.summary,
                self.floor,
            )
        ):  # fmt: skip
            parent, bucket = np.divmod(found[0][:, CELL], buckets)
            self.windows = CodeWindows(*found, parents.first_code[parent] + (bucket << self.shift))

    def passage(self, windows: CodeWindows, wanted: Array) -> Passage:
        """Makes the passage for the `wanted` positions among some windows of the present table."""
        labels = self._layout.labels
        onward = np.full(len(self._parents) * labels * self._buckets + 1, -1, np.int32)
        parent, bucket = np.divmod(windows.index[wanted, CELL], self._present_buckets)
        by_parent = onward[:-1].reshape(-1, labels, self._buckets)
        by_parent[parent, :, bucket] = wanted[:, None] * labels + np.arange(labels)
        return Passage(onward, self._buckets, self._offset, self.shift)

    def divide(self, bits: int) -> None:
        """Goes on to a table that has 2**bits buckets for each window."""
        assert self.windows
        self._passages.append(self.passage(self.windows, np.arange(len(self.windows))))
        self._parents = self.windows
        self._buckets = self._present_buckets = 1 << bits
        self._offset = 0
        self.shift -= bits

    def lone_keys(self, rows: Array) -> tuple[Array, Array]:
        """Marks the windows that are known to hold one value, and gives its sort key."""
        assert self.windows and isinstance(self.coding, OrderedCoding)
        first = self.windows.first_code - self._first_offset
        return self.coding.lone_keys(first, 1 << self.shift, rows)


def amounts_at(rows: LabelledRows, positions: Array) -> list[Array | None]:
    return [None if amount is None else amount.take(positions) for amount in rows.amounts]
