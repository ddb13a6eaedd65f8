"""Output to DuckDB, in one transaction."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import polars as pl

from streamsplit.databases.embedded import EmbeddedLink, file_identity
from streamsplit.engines.sql.link import TableName
from streamsplit.sinks.base import (
    Sink,
    TableColumn,
)
from streamsplit.values.dialects import DUCKDB
from streamsplit.values.types import ValueType

# Only one process can have a file open for writing. Its transactions do not wait for each other.
_WRITER = threading.RLock()


class _Borrowed:
    """A DuckDB connection as its own cursor. A real cursor would be another connection."""

    def __init__(self, connection: Any) -> None:
        self.execute = connection.execute
        self.fetchmany = connection.fetchmany

    def close(self) -> None:
        pass


class DuckDBLink(EmbeddedLink):
    """Runs statements on a DuckDB connection."""

    title = "DuckDB"

    def cursor(self) -> Any:
        return _Borrowed(self.connection)

    def describe(self, select: str) -> list[tuple[str, ValueType]]:
        from streamsplit.engines.duckdb_connection import Connection

        return Connection(self.connection.sql).describe(select)


class DuckDBSink(Sink):
    """Writes to DuckDB. Rows go in as Arrow."""

    dialect = DUCKDB
    temporary_schema = ("temp",)
    types = {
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
        return file_identity(self.link.rows(listing)[0][0], self.link.connection)

    def schema(self) -> str:
        return str(self.link.rows("SELECT current_schema()")[0][0])

    def tables(self) -> list[TableName]:
        return self.link.rows(
            "SELECT table_schema, table_name FROM information_schema.tables "
            "WHERE table_catalog = current_database()"
        )

    def views(self) -> list[tuple[Any, ...]]:
        return self.link.rows("SELECT view_name, sql FROM duckdb_views() WHERE NOT internal")

    def columns(self, name: TableName) -> list[TableColumn]:
        described = self.link.rows(f"DESCRIBE {self.quoted(name)}")
        return [
            TableColumn(column, kind, takes_null == "YES", default is not None)
            for column, kind, takes_null, _, default, _ in described
        ]

    def obstacle(self, name: TableName, deletes: bool) -> str | None:
        """Leaves it to DuckDB, which writes no view and has no cascading keys."""
        return None

    @contextmanager
    def locked(self, name: TableName) -> Iterator[None]:
        with _WRITER, self.between("BEGIN", "COMMIT", "ROLLBACK"):
            yield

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


def _connect(path: str) -> Any:
    import duckdb

    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    # Under the name and in the zone that it has as a source, so that a source's SQL runs here.
    connection.execute(
        "SET TimeZone = 'UTC'; SET python_enable_replacements = false; "
        f"ATTACH {DUCKDB.quoted_text(path)} AS source (TYPE duckdb); USE source"
    )
    return connection


def open_sink(database: Any, stack: ExitStack) -> Sink:
    return DuckDBSink(DuckDBLink.opened_for_writing(database, _connect, stack))
