"""Keeps the rows that the next round is likely to ask for, so that it needs no scan."""

import threading
from dataclasses import dataclass, field

import numpy as np

from streamsplit.engines.polars.counters import BucketTable
from streamsplit.engines.polars.rows import LabelledRows
from streamsplit.engines.polars.survivors import Sieve
from streamsplit.search.request import Bucket, Forecast, RowPlan
from streamsplit.values.types import Array

# With the reader's own memory, this holds a search of one feature under 350 MB.
KEPT_BYTES = 48 << 20
# The survivors of all the features in a scan.
_SURVIVORS_BYTES = 72 << 20
# Each narrowing leaves room for this many times the rows seen so far. So the zone is wide while
# little is known of the best cut, and closes in on it.
_GROWTH = 4
_MOST_NARROWINGS = 5
# The last one aims to fill this much of the memory by the end of the scan.
_LAST_AIM = 0.9
# About 1% of the rows survive round one, so a narrower zone would be kept in vain.
_LEAST_SHARE = 0.012


@dataclass
class Kept:
    """Every row of a plan that lies in some buckets of a column, and perhaps some more."""

    plan: RowPlan
    bucket: Bucket
    level: int
    codes: Array | None
    """(buckets,); None stands for all of them."""
    pieces: list[LabelledRows] = field(default_factory=list)

    def serves(self, plan: RowPlan, bucket: Bucket) -> bool:
        if plan is not self.plan or not bucket.survivors or bucket.survivors.level < self.level:
            return False
        if (bucket.column, bucket.key) != (self.bucket.column, self.bucket.key):
            return False
        needed = bucket.survivors.codes >> (bucket.survivors.level - self.level)
        return self.codes is None or bool(np.isin(needed, self.codes).all())


class Keeper:
    """The keeper of rows in round one: all until memory is full, then those near the lead."""

    def __init__(
        self, plan: RowPlan, tables: dict[int, BucketTable], forecast: Forecast, rows: int
    ) -> None:
        self._plan = plan
        self._tables = tables
        self._forecast = forecast
        self._all_rows = rows
        # The reader of several columns takes more memory itself.
        self._most_bytes = KEPT_BYTES if len(tables) == 1 else KEPT_BYTES // 2
        self._kept = {i: Kept(plan, t.bucket, t.bucket.level, None) for i, t in tables.items()}
        self._sieves: dict[int, Sieve] = {}
        self._bytes = 0
        self._seen = 0
        self._narrowings = 0
        self._lock = threading.Lock()

    @property
    def kept(self) -> list[Kept]:
        return list(self._kept.values())

    def offer(self, rows: LabelledRows, buckets: dict[int, tuple[Array, int]]) -> None:
        """Keeps the likely survivors among rows that the tables have already counted.

        `buckets` has the rows' buckets for each table.
        """
        sieves = self._sieves
        pieces = {i: self._sift(sieves, i, rows, buckets[i]) for i in self._kept}
        with self._lock:
            self._seen += len(rows)
            for position, kept in self._kept.items():
                kept.pieces.append(pieces[position])
                # Until the first narrowing the tables share their places and amounts.
                self._bytes += pieces[position].bytes if sieves else 8 * len(rows)
            if not sieves:
                self._bytes += rows.only([]).bytes
            if self._kept and self._bytes > self._most_bytes:
                self._narrow(rows.only([self.kept[0].bucket.column]).bytes / len(rows))

    def _sift(
        self,
        sieves: dict[int, Sieve],
        position: int,
        rows: LabelledRows,
        buckets: tuple[Array, int] | None,
    ) -> LabelledRows:
        bucket = self._tables[position].bucket
        sieve = sieves.get(position)
        if not sieve:
            return rows.only([bucket.column])
        return sieve.sift(rows, bucket, buckets)

    def _narrow(self, row_bytes: float) -> None:
        zones: dict[int, Array] = {}
        affordable = self._most_bytes / row_bytes / self._all_rows
        if self._narrowings < _MOST_NARROWINGS and affordable > _LEAST_SHARE:
            share = affordable * max(_LAST_AIM, self._all_rows / (_GROWTH * self._seen))
            counts = {position: self._tables[position].so_far() for position in self._kept}
            zones = self._forecast(counts, min(1, self._seen / self._all_rows), share)
        self._narrowings += 1
        # New dictionaries, as other threads are reading the old ones.
        still: dict[int, Kept] = {}
        sieves: dict[int, Sieve] = {}
        for position, codes in zones.items():
            kept = self._kept[position]
            kept.codes = codes if kept.codes is None else np.intersect1d(codes, kept.codes)
            if len(kept.codes):
                still[position] = kept
                sieves[position] = Sieve(self._plan, kept.level, kept.codes)
                for number, piece in enumerate(kept.pieces):
                    kept.pieces[number] = self._sift(sieves, position, piece, None)
        self._kept = still
        self._sieves = sieves
        self._bytes = sum(piece.bytes for kept in still.values() for piece in kept.pieces)


class SurvivorKeeper:
    """The keeper of rows in later rounds: the survivors, for as many groupings as fit."""

    def __init__(self, plan: RowPlan, buckets: dict[int, Bucket]) -> None:
        self._kept = {
            position: Kept(plan, bucket, bucket.survivors.level, bucket.survivors.codes)
            for position, bucket in buckets.items()
            if bucket.survivors
        }
        self._bytes = dict.fromkeys(self._kept, 0)
        self._most_bytes = min(KEPT_BYTES * len(self._kept), _SURVIVORS_BYTES)
        self._lock = threading.Lock()

    @property
    def kept(self) -> list[Kept]:
        return list(self._kept.values())

    def offer(self, position: int, rows: LabelledRows) -> None:
        with self._lock:
            if position in self._kept:
                self._kept[position].pieces.append(rows)
                self._bytes[position] += rows.bytes
            if sum(self._bytes.values()) > self._most_bytes:
                largest = max(self._bytes, key=self._bytes.__getitem__)
                del self._kept[largest], self._bytes[largest]
