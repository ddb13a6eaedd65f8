"""Picks the rows that lie in the buckets which are still in the running."""

import threading

import numpy as np
import polars as pl

from streamsplit.engines.compiled import has_kernel
from streamsplit.engines.polars.carriers import Lookup
from streamsplit.engines.polars.columns import STORED_LEVEL
from streamsplit.engines.polars.grouping import (
    BucketedRows,
    buckets_of,
)
from streamsplit.engines.polars.rows import (
    LabelledRows,
)
from streamsplit.search.request import (
    Bucket,
    RowPlan,
)
from streamsplit.values.types import Array

# Entries in a filter's table of wanted buckets: 1 MB, which stays in the CPU cache.
MOST_WANTED = 1 << 20
# Each call into Python costs about as much as 10,000 rows.
_GATHERED_ROWS = 1 << 16
_MOST_GATHERED = 256


class Sieve:
    """Picks the rows in some buckets, given as `slot << level | bucket` codes. Needs the kernel."""

    def __init__(self, plan: RowPlan, level: int, codes: Array) -> None:
        places = plan.slots * plan.labels
        # Where the table would be too large its buckets are coarser, and more rows get through.
        self.level = max(0, min(level, STORED_LEVEL, (MOST_WANTED // places).bit_length() - 1))
        slot, bucket = np.divmod(codes >> (level - self.level), 1 << self.level)
        # With a last bucket, never wanted, for missing values.
        wanted = np.zeros(((1 << self.level) + 1, plan.slots, plan.labels), np.uint8)
        wanted[bucket, slot] = 1
        self._wanted = wanted.reshape(-1, places)

    def sift(
        self, rows: LabelledRows, bucket: Bucket, known: tuple[Array, int] | None = None
    ) -> LabelledRows:
        """Returns the rows in the wanted buckets, with the bucket's column alone.

        `known` is what `Columns.buckets` gives for the bucket's own level, if that is at hand.
        """
        from streamsplit.engines import kernel

        codes, shift = known or rows.features.buckets(bucket, self.level)
        shift += bucket.level - self.level if known else 0
        positions = np.empty(len(rows), np.uint32)
        found = kernel.select(self._wanted, kernel.Cells(codes, rows.place, shift), positions)
        return rows.take(positions[:found], bucket.column)


class SurvivorFilter:
    """Picks the rows that lie in a `Bucket`'s survivors."""

    def __init__(self, plan: RowPlan, bucket: Bucket) -> None:
        assert bucket.survivors
        self._bucket = bucket
        self._level = bucket.survivors.level
        self._labels = plan.labels
        self._windows = Lookup(pl.Series(bucket.survivors.codes))
        self._sieve = Sieve(plan, self._level, bucket.survivors.codes) if has_kernel() else None
        self._waiting: list[LabelledRows] = []
        self._lock = threading.Lock()

    def add(self, rows: LabelledRows) -> BucketedRows | None:
        """Takes a batch, and returns the surviving rows once enough have gathered, or else None.

        Few rows survive, so those of several batches are gathered before the finer work.
        """
        if self._sieve:
            rows = self._sieve.sift(rows, self._bucket)
        else:
            rows = rows.only([self._bucket.column])
        with self._lock:
            self._waiting.append(rows)
            size = sum(map(len, self._waiting))
            if size < _GATHERED_ROWS and len(self._waiting) < _MOST_GATHERED:
                return None
            gathered = self._waiting
            self._waiting = []
        return self._find(LabelledRows.joined(gathered))

    def rest(self) -> BucketedRows | None:
        return self._find(LabelledRows.joined(self._waiting)) if self._waiting else None

    def _find(self, rows: LabelledRows) -> BucketedRows:
        bucket = buckets_of(rows, self._bucket)
        slot = (rows.place // self._labels).astype(np.int64)
        # A missing value's code is -1, which no window has.
        codes = slot << self._level | bucket >> (self._bucket.level - self._level)
        window, is_complete = self._windows.find(pl.Series(codes))
        if is_complete:
            return BucketedRows(rows, bucket, window)
        inside = np.flatnonzero(window >= 0).astype(np.uint32)
        return BucketedRows(rows.take(inside), bucket[inside], window[inside])
