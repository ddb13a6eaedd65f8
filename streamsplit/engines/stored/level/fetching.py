"""Fetches the rows of the windows that are left, a bounded number at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from streamsplit.engines import kernel
from streamsplit.engines.polars.rows import LabelledRows
from streamsplit.engines.stored.array_store import Allowance
from streamsplit.engines.stored.batch import StoredColumns
from streamsplit.engines.stored.level.codings import OrderedCoding
from streamsplit.engines.stored.level.narrowing import (
    JOINED,
    CodeWindows,
    Narrowing,
    Passage,
    amounts_at,
)
from streamsplit.values.types import Array

# Rows that one pass aims to fetch. Each takes 50 to 100 bytes by the time it is sorted.
ROWS_IN_A_PASS = 1 << 20
# In a table of more rows, a few passes cost as much as sorting the windows' rows on disk.
_LARGE_TABLE = 1 << 27
_FEW_PASSES = 8
# With weights their number is an estimate, so a pass may take this many times as many.
MOST_OVERRUN = 4


@dataclass
class Fetch:
    """Some of one feature's windows, and their rows so far."""

    feature: Narrowing
    windows: CodeWindows
    is_lone: Array
    lone_keys: Array
    expected_rows: float
    has_failed: bool = False
    _passage: Passage | None = None
    _pieces: list[list[Array | None]] = field(default_factory=list)
    _room: Allowance | None = None

    @property
    def needs_rows(self) -> bool:
        return not self.is_lone.all()

    def start(self, room: Allowance) -> None:
        """`room` is the rows that all the fetches of its pass may hold."""
        self._room = room
        self._passage = self.feature.passage(self.windows, np.flatnonzero(~self.is_lone))

    def add(self, rows: LabelledRows) -> None:
        """Takes what it needs of a batch, or fails if the pass is full. Threads may share it."""
        coding = self.feature.coding
        assert self._passage and self._room and isinstance(coding, OrderedCoding)
        positions, place, _ = self.feature.sifted(rows, self._passage)
        assert positions is not None and isinstance(rows.features, StoredColumns)
        if not self._room.take(len(place)):
            self.has_failed = True
        if len(place) and not self.has_failed:
            keys = coding.sort_keys(rows.features.take(positions))
            self._pieces.append([place.copy(), keys, *amounts_at(rows, positions)])

    def finish(self, scoring: kernel.Scoring, amount_count: int) -> None:
        """Gives the feature the edges that may win, or else fails."""
        pieces, self._pieces, self._passage = self._pieces, [], None
        if self.has_failed:
            return
        pieces = pieces or [[np.zeros(0, np.int32), np.zeros(0, np.int64), *[None] * amount_count]]
        place, keys, *amounts = map(_joined, zip(*pieces, strict=True))
        pieces.clear()
        assert place is not None and keys is not None
        feature = self.feature
        windows = self.windows
        found = kernel.find_edges(
            scoring, windows.index, windows.before, self.lone_keys, place, keys, amounts,
            feature.summary, feature.floor,
        )  # fmt: skip
        if found is None:
            self.has_failed = True
        else:
            feature.edges.append(found)


def _joined(parts: Sequence[Array | None]) -> Array | None:
    arrays = [part for part in parts if part is not None]
    return np.concatenate(arrays) if arrays else None


def fetches_of(feature: Narrowing, rows: Array, table_rows: int) -> list[Fetch] | None:
    """Divides a feature's windows, with about so many `rows`, into what fits in a pass.

    Returns None if they do not fit.
    """
    windows = feature.windows
    assert windows
    is_lone, keys = feature.lone_keys(rows)
    rows = np.where(is_lone, 0, rows)
    if rows.sum() <= ROWS_IN_A_PASS:
        return [Fetch(feature, windows, is_lone, keys, rows.sum())]
    is_slow = table_rows > _LARGE_TABLE and rows.sum() > _FEW_PASSES * ROWS_IN_A_PASS
    if is_slow or rows.max() > ROWS_IN_A_PASS:
        return None
    turn = (rows.cumsum() - rows) // ROWS_IN_A_PASS
    cuts = np.flatnonzero(np.diff(turn, prepend=-1))
    # The edge between two joined windows needs both, so the one before a cut is fetched twice.
    starts = cuts - windows.index[cuts, JOINED]
    parts = map(slice, starts.tolist(), [*cuts[1:].tolist(), None])
    return [Fetch(feature, windows[p], is_lone[p], keys[p], rows[p].sum()) for p in parts]


def in_passes(fetches: Sequence[Fetch]) -> Iterator[list[Fetch]]:
    """Yields the fetches in order, as many at a time as fit. No two of one feature go together."""
    together: list[Fetch] = []
    rows = 0.0
    for fetch in fetches:
        rows += fetch.expected_rows
        if together and (rows > ROWS_IN_A_PASS or together[-1].feature is fetch.feature):
            yield together
            together = []
            rows = fetch.expected_rows
        together.append(fetch)
    if together:
        yield together
