"""Runs polars queries so that signals and callbacks' errors get through."""

import io
import os
import sys
import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import polars as pl

from streamsplit.errors import DataError, EngineError, UsageError, first_line, flag
from streamsplit.values.types import Array

T = TypeVar("T")
POLARS_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError)


# Each call into Python costs about as much as 10,000 rows. Larger batches than these only take
# more memory.
_LEAST_BATCH = 1 << 15
_MOST_BATCH = 1 << 18
_threads_started_in: int | None = None
_PROBE_SECONDS = 5
# Linux's PF_FORKNOEXEC.
_FORKED_WITHOUT_EXEC = 0x40


def can_run() -> bool:
    """Tells whether polars can run a query in this process.

    Its threads do not survive a fork, and a query would wait for them for ever.
    """
    if _threads_started_in is not None:
        return _threads_started_in == os.getpid()
    return not _may_be_forked() or _threads_answer(os.getpid())


def _may_be_forked() -> bool:
    try:
        with open("/proc/self/stat") as status:
            flags = int(status.read().rpartition(")")[2].split()[6])
    except OSError:
        multiprocessing = sys.modules.get("multiprocessing")
        return bool(multiprocessing and multiprocessing.parent_process())
    return bool(flags & _FORKED_WITHOUT_EXEC)


@cache
def _threads_answer(process: int) -> bool:
    """Tells whether polars' threads answer a small query in time.

    The caller may have used polars before the fork. Only a query on each of its pools tells.
    """

    def probe() -> None:
        file = io.BytesIO()
        pl.DataFrame({"a": [2, 1], "b": [1, 2]}).sort("a", "b").write_parquet(file)
        pl.scan_parquet(file.getvalue()).group_by("a").len().collect(engine="streaming")

    thread = threading.Thread(target=probe, daemon=True)
    thread.start()
    thread.join(_PROBE_SECONDS)
    return not thread.is_alive()


def check_can_run() -> None:
    if not can_run():
        raise EngineError(
            "polars cannot run in a process that was forked after using it; start processes "
            'with multiprocessing.get_context("spawn"), or read files with '
            + flag("--engine duckdb")
        )


def translate(error: BaseException) -> BaseException:
    message = first_line(error)
    wrong_call = (
        pl.exceptions.SQLSyntaxError,
        pl.exceptions.SQLInterfaceError,
        pl.exceptions.ColumnNotFoundError,
    )
    if isinstance(error, wrong_call):
        return UsageError(message)
    return EngineError(message) if isinstance(error, OSError) else DataError(message)


class Query:
    """A polars query that runs in its own thread.

    Python handles no signal while polars holds this one.
    """

    def __init__(self) -> None:
        global _threads_started_in
        check_can_run()
        _threads_started_in = os.getpid()
        self._failure: BaseException | None = None

    def guard(self, callback: Callable[[pl.DataFrame], T]) -> Callable[[pl.DataFrame], T]:
        """Wraps a callback, so that its error is the one raised and a stop ends the query."""

        def guarded(frame: pl.DataFrame) -> T:
            try:
                if self._failure is None:
                    return callback(frame)
            except BaseException as error:
                self._failure = error
            raise RuntimeError("stopped")

        return guarded

    def run(self, work: Callable[[], T]) -> T:
        results: list[T] = []
        done = threading.Event()

        def target() -> None:
            try:
                results.append(work())
            except POLARS_ERRORS as error:
                translated = translate(error)
                translated.__cause__ = error
                self._failure = self._failure or translated
            except BaseException as error:
                self._failure = self._failure or error
            finally:
                done.set()

        threading.Thread(target=target, daemon=True).start()
        try:
            done.wait()
        except BaseException as stop:
            self._failure = stop
            done.wait(1)
            raise
        if self._failure is not None:
            raise self._failure
        return results[0]


def collect(frame: pl.LazyFrame) -> pl.DataFrame:
    # To share one scan among several slices of it, polars would read it all into memory.
    unshared = pl.QueryOptFlags(comm_subplan_elim=False)
    return Query().run(lambda: frame.collect(engine="streaming", optimizations=unshared))


def to_parquet(frame: pl.LazyFrame, path: Path) -> None:
    Query().run(lambda: frame.sink_parquet(path, engine="streaming"))


def stream(frame: pl.LazyFrame, consume: Callable[[pl.DataFrame], None]) -> None:
    """Hands over the rows in order, one batch at a time."""
    # collect_batches would be simpler, but it ends in silence when the spill budget runs out.
    query = Query()
    guarded = query.guard(consume)
    query.run(lambda: frame.sink_batches(guarded, chunk_size=1 << 16, engine="streaming"))


def in_parallel(
    frame: pl.LazyFrame, consume: Callable[[pl.DataFrame], None], gathers: bool = True
) -> None:
    """Has each of polars' threads hand over the rows that it has just decoded, in no order.

    If it `gathers` small batches, the rows of one need not be neighbours.
    """
    query = Query()
    lock = threading.Lock()
    nothing = pl.DataFrame(schema={"nothing": pl.Int8})
    small: list[pl.DataFrame] = []
    small_rows = 0

    def take(batch: pl.DataFrame) -> pl.DataFrame:
        nonlocal small, small_rows
        if gathers and len(batch) < _LEAST_BATCH:
            with lock:
                small.append(batch)
                small_rows += len(batch)
                if small_rows < _LEAST_BATCH:
                    return nothing.clone()
                gathered = small
                small = []
                small_rows = 0
            batch = pl.concat(gathered)
        for part in batch.iter_slices(_MOST_BATCH):
            consume(part)
        return nothing.clone()

    plan = frame.map_batches(
        query.guard(take),
        schema=nothing.schema,
        streamable=True,
        predicate_pushdown=False,
        projection_pushdown=False,
        slice_pushdown=False,
    )
    query.run(lambda: plan.collect(engine="streaming"))
    if small_rows:
        query.run(lambda: consume(pl.concat(small)))


def to_array(series: pl.Series, dtype: Any) -> Array:
    """Converts a series to numpy. Null comes as NaN in doubles, and as 0 in integers."""
    if dtype is object:
        return series.cast(pl.String).to_numpy()
    if dtype is np.int64:
        return series.cast(pl.Int64).fill_null(0).to_numpy()
    return series.cast(pl.Float64).to_numpy()
