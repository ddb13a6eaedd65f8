"""Opens DuckDB safely, runs its queries, and puts its errors and types in our terms."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import duckdb

from streamsplit.engines.protocol import OutOfMemoryError
from streamsplit.errors import (
    DataError,
    EngineError,
    StreamsplitError,
    UsageError,
    first_line,
    flag,
)
from streamsplit.runtime import monitor
from streamsplit.runtime.signals import cancelled_by_signals
from streamsplit.runtime.workspace import Workspace
from streamsplit.values.dialects import DUCKDB
from streamsplit.values.types import NESTED, ValueType

if TYPE_CHECKING:
    from concurrent.futures import Future

    import polars as pl

_TYPES = {
    "TINYINT": "int8",
    "SMALLINT": "int16",
    "INTEGER": "int32",
    "BIGINT": "int64",
    "HUGEINT": "int128",
    "UTINYINT": "uint8",
    "USMALLINT": "uint16",
    "UINTEGER": "uint32",
    "UBIGINT": "uint64",
    "UHUGEINT": "uint128",
    "FLOAT": "float32",
    "DOUBLE": "float64",
    "BOOLEAN": "boolean",
    "VARCHAR": "text",
    "UUID": "label",
    "BLOB": "binary",
    "DATE": "date",
    "TIME": "time[us]",
    "TIME_NS": "time[ns]",
    "TIMESTAMP": "timestamp[us]",
    "TIMESTAMP_S": "timestamp[s]",
    "TIMESTAMP_MS": "timestamp[ms]",
    "TIMESTAMP_NS": "timestamp[ns]",
    "TIMESTAMP WITH TIME ZONE": "timestamp[us,UTC]",
    "TIMESTAMPTZ_NS": "timestamp[ns,UTC]",
    "INTERVAL": "duration[us]",
}
_NAMES = {ours: theirs for theirs, ours in _TYPES.items()}
# Scans of wide files need this much, though few queries reach it.
_MEMORY = 1 << 30
_MEMORY_PER_THREAD = 128 << 20
# A sort takes all that it is allowed, and the process up to twice that.
_SORTING_MEMORY_PER_THREAD = 80 << 20
# Two threads' worth is the least in which DuckDB sorts. Past sixteen it only takes more memory.
_LEAST_THREADS = 2
_MOST_THREADS = 16


def type_of(name: str) -> ValueType:
    if re.fullmatch(r"DECIMAL\(\d+,\d+\)", name):
        return ValueType.parse(name.lower())
    if name.startswith("ENUM(") and name.endswith(")"):
        return ValueType("label")
    if name == "JSON":
        return ValueType("label")
    if name == '"NULL"':
        return ValueType("null")
    return ValueType.parse(_TYPES[name]) if name in _TYPES else NESTED


def name_of(value_type: ValueType) -> str:
    if value_type.family == "decimal":
        return str(value_type).upper()
    if value_type.stored_as_integer:
        return "BIGINT"
    if value_type.family in ("time", "timestamp") and value_type.tick != "ns":
        return _NAMES[str(value_type).replace(f"[{value_type.tick}", "[us")]
    return _NAMES.get(str(value_type), "VARCHAR")


def path_literal(path: str | os.PathLike[str]) -> str:
    """Names one file, even if its name looks like a pattern."""
    return DUCKDB.quoted_text(re.sub(r"([*?\[])", r"[\1]", os.fspath(path)))


@contextmanager
def translated_errors() -> Iterator[None]:
    try:
        yield
    except StreamsplitError:
        raise
    except (duckdb.Error, RuntimeError, OSError) as error:
        if getattr(error, "errno", None):
            # Not DuckDB's: whoever consumed its rows failed to write them.
            raise
        raise translate(error) from error


def translate(error: BaseException) -> BaseException:
    """Turns a DuckDB error into ours, even one that comes wrapped by an Arrow stream."""
    message = first_line(error).removeprefix("C Data interface error: ")
    if re.search(r"Query interrupted|INTERRUPT Error", message):
        return KeyboardInterrupt()
    if re.search(
        r"No space left|max_temp_directory_size|File too large|quota exceeded", str(error)
    ):
        return EngineError(
            f"the disk for temporary files is full; set {flag('--temp-dir')} ({message})"
        )
    if "Out of Memory" in message:
        return OutOfMemoryError(
            f"too little memory; raise {flag('--memory-limit')} or lower {flag('--threads')} "
            f"({message})"
        )
    if "TProtocolException" in message:
        return DataError(f"the Parquet data is damaged ({message})")
    if isinstance(error, duckdb.ParserException | duckdb.BinderException | duckdb.CatalogException):
        return UsageError(message)
    is_data = isinstance(error, duckdb.DataError | duckdb.InvalidInputException)
    if is_data or message.startswith(("Invalid Input Error", "Conversion Error")):
        return DataError(message)
    return EngineError(message)


def _awaited(batch: "Future[Any]") -> Any:
    """Waits for a batch, and translates DuckDB's errors, which the stream passes on as plain."""
    error = batch.exception()
    if error:
        # Its traceback holds the stream.
        raise translate(error) from error.with_traceback(None)
    return batch.result()


class Connection:
    """The one place that runs a DuckDB query."""

    def __init__(
        self,
        relation_for: Callable[[str], Any],
        interrupt: Callable[[], None] | None = None,
        progress: Callable[[], float] | None = None,
        memory: tuple[int, int] | None = None,
        is_ours: bool = False,
    ) -> None:
        """Wraps a connection's functions.

        `memory` is the usual limit and a lower one for sorting, if they are ours to set.
        """
        self._memory = memory
        self._is_ours = is_ours
        self._relation_for = relation_for
        self._interrupt = interrupt
        self._progress = progress

    @contextmanager
    def query(self, sql: str) -> Iterator[duckdb.DuckDBPyRelation]:
        with (
            monitor.running(sql, self._fraction),
            translated_errors(),
            # On a signal DuckDB stops only this thread, then waits for the others to end the scan.
            cancelled_by_signals(self._interrupt),
        ):
            if ";" in sql:
                # DuckDB would run every statement, and the user's SQL is part of this one.
                with duckdb.connect() as parser:
                    if len(parser.extract_statements(sql)) != 1:
                        raise UsageError(
                            f"{flag('--where')} and {flag('--query')} take one expression or one "
                            "SELECT"
                        )
            yield self._relation_for(sql)

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        with self.query(sql) as relation:
            return [] if relation is None else relation.fetchall()

    def frames(self, sql: str, consume: Callable[["pl.DataFrame"], None]) -> None:
        """Streams the result. Nothing reads it after a failure, so the connection is left free."""
        from concurrent.futures import ThreadPoolExecutor

        import polars as pl
        from arro3.core import RecordBatchReader

        with self.query(sql) as relation:
            batches = iter(RecordBatchReader.from_arrow(relation))
            # Python handles no signal while the stream holds a thread, so that is not this one.
            try:
                with ThreadPoolExecutor(1) as pool:
                    coming = pool.submit(next, batches, None)
                    while (batch := _awaited(coming)) is not None:
                        coming = pool.submit(next, batches, None)
                        consume(pl.DataFrame(batch))
            finally:
                # A traceback would keep the stream, and so the query, alive.
                del batches

    @contextmanager
    def spilling_early(self) -> Iterator[None]:
        if self._memory:
            self._relation_for(f"SET memory_limit = '{self._memory[1]}B'")
        try:
            yield
        finally:
            if self._memory:
                self._relation_for(f"SET memory_limit = '{self._memory[0]}B'")

    @contextmanager
    def passing_through(self) -> Iterator[None]:
        """Tunes DuckDB for rows that are read once, which it need not cache or fetch far ahead."""
        if not self._is_ours:
            yield
            return
        settings = {"disable_parquet_prefetching": "true", "read_ahead_depth": "0"}
        for name, value in settings.items():
            self._relation_for(f"SET {name} = {value}")
        try:
            with self.spilling_early():
                yield
        finally:
            for name in settings:
                self._relation_for(f"RESET {name}")

    def describe(self, select: str) -> list[tuple[str, ValueType]]:
        with self.query(select) as relation:
            pairs = zip(relation.columns, relation.types, strict=True)
            return [(name, type_of(str(value_type))) for name, value_type in pairs]

    def _fraction(self) -> float | None:
        percent = self._progress() if self._progress else -1
        return percent / 100 if percent >= 0 else None


def connect(workspace: Workspace, database: str | None = None) -> Connection:
    """Opens a private connection. A database file is attached read-only, as the default."""
    threads = workspace.threads or min(workspace.thread_count, _MOST_THREADS)
    memory = workspace.memory_limit or max(_MEMORY, threads * _MEMORY_PER_THREAD)
    sorting = max(threads, _LEAST_THREADS) * _SORTING_MEMORY_PER_THREAD
    config: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "enable_external_file_cache": False,
        "memory_limit": f"{memory}B",
        "temp_directory": str(workspace.path()),
        "threads": threads,
    }
    with translated_errors():
        native = workspace.enter_context(duckdb.connect(config=config))
        watched = monitor.watcher.get() is not None
        native.execute(
            "SET perfect_ht_threshold = 20; SET parquet_metadata_cache = true; "
            "SET python_enable_replacements = false; SET TimeZone = 'UTC'; "
            f"SET enable_progress_bar = {watched}; SET enable_progress_bar_print = false"
        )
        if watched:
            native.execute("SET progress_bar_time = 0")
        if database:
            path = DUCKDB.quoted_text(database)
            native.execute(f"ATTACH {path} AS source (TYPE duckdb, READ_ONLY); USE source")
    limits = None if workspace.memory_limit else (memory, sorting)
    return Connection(native.sql, native.interrupt, native.query_progress, limits, is_ours=True)
