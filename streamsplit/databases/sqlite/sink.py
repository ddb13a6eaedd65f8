"""Output to SQLite, in one transaction."""

import re
import sqlite3
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from typing import Any

import polars as pl

from streamsplit.databases.embedded import EmbeddedLink, file_identity
from streamsplit.databases.sqlite.dialect import SQLITE
from streamsplit.engines.sql.link import TableName
from streamsplit.sinks.base import Sink
from streamsplit.sinks.cells import as_doubles
from streamsplit.sinks.losses import Loss, text_as_number
from streamsplit.values.types import ValueType


class SQLiteLink(EmbeddedLink):
    """Runs statements on a SQLite connection."""

    title = "SQLite"

    def cursor(self) -> Any:
        cursor = self.connection.cursor()
        cursor.row_factory = None
        return cursor


class SQLiteSink(Sink):
    """Writes to SQLite.

    Dates and times are ISO text, and a decimal is a number if a double holds its digits.
    """

    dialect = SQLITE
    has_types = False
    types = {
        "integer": "INTEGER",
        "boolean": "INTEGER",
        "float": "REAL",
        "text": "TEXT",
        "binary": "BLOB",
    }

    def identity(self) -> Any:
        return file_identity(self.link.rows("PRAGMA database_list")[0][2], self.link.connection)

    def schema(self) -> str:
        return "main"

    def tables(self) -> list[TableName]:
        listing = "SELECT 'main', name FROM sqlite_master WHERE type IN ('table', 'view')"
        return self.link.rows(listing)

    def views(self) -> list[tuple[Any, ...]]:
        return self.link.rows("SELECT name, sql FROM sqlite_master WHERE type = 'view'")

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


def open_sink(database: Any, stack: ExitStack) -> Sink:
    connect = partial(sqlite3.connect, isolation_level=None)
    return SQLiteSink(SQLiteLink.opened_for_writing(database, connect, stack))
