"""Output to SQLite, in one transaction."""

import sqlite3
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from typing import Any

import polars as pl

from streamsplit.databases.embedded import EmbeddedLink, file_identity
from streamsplit.databases.sqlite.dialect import SQLITE
from streamsplit.engines.sql.link import TableName
from streamsplit.sinks.base import (
    IS_A_VIEW,
    IS_REFERRED_TO,
    Fields,
    Sink,
    TableColumn,
    table_columns,
)
from streamsplit.sinks.cells import as_doubles
from streamsplit.values.types import TEXT, ValueType

_SECONDS_TO_WAIT = 600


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
    takes_names_for_text = True
    has_types = False
    casts_as_it_stores = False
    temporary_schema = ("temp",)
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

    def fields(self, select: str) -> Fields:
        """Calls every column text, as any of them may hold anything."""
        return dict.fromkeys(super().fields(select), TEXT)

    def columns(self, name: TableName) -> list[TableColumn]:
        schema, table = map(SQLITE.text, name)
        return table_columns(
            self.link.rows(
                # An integer key numbers the rows that lack it. ANY would otherwise prefer numbers.
                "SELECT name, CASE upper(type) WHEN 'ANY' THEN '' ELSE type END, "
                'NOT ("notnull" OR pk), '
                "dflt_value IS NOT NULL OR hidden OR (pk AND upper(type) = 'INTEGER') "
                f"FROM pragma_table_xinfo({table}, {schema})"
            )
        )

    def obstacle(self, name: TableName, deletes: bool) -> str | None:
        if not deletes:
            return None
        if name[-1] in dict(self.views()):
            return IS_A_VIEW
        children = self.link.rows(
            "SELECT 1 FROM sqlite_master AS child, pragma_foreign_key_list(child.name) "
            f'WHERE "table" = {SQLITE.text(name[-1])} COLLATE NOCASE'
        )
        return IS_REFERRED_TO if children else None

    def differs(self, one: str, other: str, value_type: ValueType) -> str:
        # The signs keep SQLite from converting one side to the type of the other.
        return f"+{one} IS NOT +{other}"

    def locked(self, name: TableName) -> AbstractContextManager[None]:
        if self.link.connection.in_transaction:
            done = "RELEASE streamsplit"
            return self.between("SAVEPOINT streamsplit", done, "ROLLBACK TO streamsplit", done)
        # After a full disk it is the next read that plays the journal back.
        return self.between("BEGIN IMMEDIATE", "COMMIT", "ROLLBACK", "PRAGMA schema_version")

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
        done = "RELEASE streamsplit_rows"
        # Otherwise each row is a transaction, or the driver begins one and leaves it open.
        with self.between("SAVEPOINT streamsplit_rows", done, done), self.link.opened() as cursor:
            cursor.executemany(f"INSERT INTO {table} ({names}) VALUES ({slots})", cells.iter_rows())


def open_sink(database: Any, stack: ExitStack) -> Sink:
    connect = partial(sqlite3.connect, isolation_level=None, timeout=_SECONDS_TO_WAIT)
    return SQLiteSink(SQLiteLink.opened_for_writing(database, connect, stack))
