"""Output to DuckDB and SQLite, in one transaction."""

import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from typing import Any

import polars as pl

from streamsplit.engines.sql.link import Link
from streamsplit.errors import EngineError, StreamsplitError, first_line
from streamsplit.sinks.base import Fields, Sink
from streamsplit.sinks.cells import as_doubles
from streamsplit.sinks.losses import Loss, text_as_number
from streamsplit.sources.databases import TableName
from streamsplit.values.dialects import DUCKDB, SQLITE
from streamsplit.values.types import NULL, ValueType


class _Borrowed:
    """A DuckDB connection as its own cursor. A real cursor would be another connection."""

    def __init__(self, connection: Any) -> None:
        self.execute = connection.execute
        self.fetchmany = connection.fetchmany

    def close(self) -> None:
        pass


class _FileLink(Link):
    """To a database in this process."""

    def __init__(self, connection: Any, name: str) -> None:
        super().__init__(connection)
        self._name = name

    def cursor(self) -> Any:
        if self._name == "DuckDB":
            return _Borrowed(self.connection)
        cursor = self.connection.cursor()
        cursor.row_factory = None
        return cursor

    def translated(self, error: Exception) -> StreamsplitError:
        return EngineError(f"{self._name}: {first_line(error)}")


def _identity(path: str | None, connection: Any) -> Any:
    """Of a file, or of a database in memory."""
    if not path or not os.path.exists(path):
        return id(connection)
    status = os.stat(path)
    return status.st_dev, status.st_ino


class DuckDBSink(Sink):
    """Rows go in as Arrow."""

    dialect = DUCKDB
    types = {  # noqa: RUF012
        "integer": "BIGINT",
        "float32": "FLOAT",
        "float": "DOUBLE",
        "decimal": "DECIMAL({},{})",
        "boolean": "BOOLEAN",
        "text": "VARCHAR",
        "binary": "BLOB",
        "date": "DATE",
        "time": "TIME",
        "timestamp[us,UTC]": "TIMESTAMPTZ",
        "timestamp": "TIMESTAMP",
        "duration": "INTERVAL",
    }

    def identity(self) -> Any:
        listing = "SELECT path FROM duckdb_databases() WHERE database_name = current_database()"
        return _identity(self.link.rows(listing)[0][0], self.link.connection)

    def schema(self) -> str:
        return str(self.link.rows("SELECT current_schema()")[0][0])

    def tables(self) -> list[TableName]:
        return self.link.rows(
            "SELECT table_schema, table_name FROM information_schema.tables "
            "WHERE table_catalog = current_database()"
        )

    def views(self) -> list[tuple[Any, ...]]:
        return self.link.rows("SELECT view_name, sql FROM duckdb_views() WHERE NOT internal")

    def fields(self, select: str) -> Fields:
        from streamsplit.engines.duckdb_connection import Connection

        return dict(Connection(self.link.connection.sql).describe(select))

    def load(self, table: str, frame: pl.DataFrame) -> None:
        connection = self.link.connection
        names = ", ".join(map(DUCKDB.quote, frame.columns))
        with self.link.errors():
            # As a bare stream, which needs no pyarrow.
            connection.register("streamsplit_piece", frame.__arrow_c_stream__())
        try:
            self.link.execute(f"INSERT INTO {table} ({names}) FROM streamsplit_piece")
        finally:
            with suppress(Exception):
                connection.unregister("streamsplit_piece")


class SQLiteSink(Sink):
    """Dates and times are ISO text, and a decimal is a number if a double holds its digits."""

    dialect = SQLITE
    has_types = False
    types = {  # noqa: RUF012
        "integer": "INTEGER",
        "boolean": "INTEGER",
        "float": "REAL",
        "text": "TEXT",
        "binary": "BLOB",
    }

    def identity(self) -> Any:
        return _identity(self.link.rows("PRAGMA database_list")[0][2], self.link.connection)

    def schema(self) -> str:
        return "main"

    def tables(self) -> list[TableName]:
        listing = "SELECT 'main', name FROM sqlite_master WHERE type IN ('table', 'view')"
        return self.link.rows(listing)

    def views(self) -> list[tuple[Any, ...]]:
        return self.link.rows("SELECT name, sql FROM sqlite_master WHERE type = 'view'")

    def fields(self, select: str) -> Fields:
        with self.link.opened() as cursor:
            return {field[0]: NULL for field in cursor.execute(f"{select} LIMIT 0").description}

    def losses(self, name: TableName) -> dict[str, Loss]:
        listing = f"SELECT name, upper(type) FROM pragma_table_info({SQLITE.text(name[-1])})"
        return {
            column: text_as_number(SQLITE.quote(column))
            for column, kind in self.link.rows(listing)
            # SQLite's own rule for the columns that prefer numbers.
            if "INT" in kind or (kind and not re.search("CHAR|CLOB|TEXT|BLOB|^ANY$", kind))
        }

    def transaction(self) -> AbstractContextManager[None]:
        release = "RELEASE streamsplit"
        return self.between("SAVEPOINT streamsplit", release, "ROLLBACK TO streamsplit", release)

    def column_type(self, value_type: ValueType) -> str | None:
        if value_type.family == "decimal" or value_type.wide:
            return "NUMERIC"
        return super().column_type(value_type)

    def load(self, table: str, frame: pl.DataFrame) -> None:
        cells = frame.with_columns(
            as_doubles(column) for column in frame if column.dtype.is_decimal()
        )
        names = ", ".join(map(SQLITE.quote, frame.columns))
        slots = ", ".join("?" * frame.width)
        with self.link.opened() as cursor:
            cursor.executemany(f"INSERT INTO {table} ({names}) VALUES ({slots})", cells.iter_rows())


@contextmanager
def _removed_on_failure(path: str) -> Iterator[None]:
    """A file that was made for a table which never came is not left behind."""
    is_new = not os.path.exists(path)
    try:
        yield
    except BaseException:
        if is_new:
            with suppress(OSError):
                os.remove(path)
        raise


def open_file(kind: str, database: Any, stack: ExitStack) -> Sink:
    """`database` is a path or an open connection."""
    name = "DuckDB" if kind == "duckdb" else "SQLite"
    if isinstance(database, str):
        stack.enter_context(_removed_on_failure(database))
        with _FileLink(None, name).errors():
            database = stack.enter_context(closing(_connect(kind, database)))
    return (DuckDBSink if kind == "duckdb" else SQLiteSink)(_FileLink(database, name))


def _connect(kind: str, path: str) -> Any:
    if kind == "sqlite":
        return sqlite3.connect(path, isolation_level=None)
    import duckdb

    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    # Under the name and in the zone that it has as a source, so that a source's SQL runs here.
    connection.execute(
        "SET TimeZone = 'UTC'; SET python_enable_replacements = false; "
        f"ATTACH {DUCKDB.quoted_text(path)} AS source (TYPE duckdb); USE source"
    )
    return connection
