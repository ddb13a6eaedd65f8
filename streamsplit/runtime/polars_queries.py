"""Runs polars queries so that signals and callbacks' errors get through."""

import threading
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import polars as pl

from streamsplit.errors import DataError, EngineError, UsageError, first_line
from streamsplit.values.types import Array

T = TypeVar("T")
Translate = Callable[[BaseException], BaseException]
POLARS_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError)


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
    """Runs in its own thread, because Python handles no signal while polars holds this one."""

    def __init__(self, translate: Translate = translate) -> None:
        self._translate = translate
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
                self._failure = self._failure or self._translate(error)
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


def stream(
    frame: pl.LazyFrame,
    consume: Callable[[pl.DataFrame], None],
    translate: Translate = translate,
    query: Query | None = None,
) -> None:
    # collect_batches would be simpler, but it ends in silence when the spill budget runs out.
    query = query or Query(translate)
    guarded = query.guard(consume)
    query.run(lambda: frame.sink_batches(guarded, chunk_size=1 << 16, engine="streaming"))


def to_array(series: pl.Series, dtype: Any) -> Array:
    """Null comes as NaN in doubles, and as 0 in integers."""
    if dtype is object:
        return series.cast(pl.String).to_numpy()
    if dtype is np.int64:
        return series.cast(pl.Int64).fill_null(0).to_numpy()
    return series.cast(pl.Float64).to_numpy()
