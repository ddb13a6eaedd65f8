"""Output to MySQL and MariaDB, where a new table is filled out of sight and then renamed."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import polars as pl
from pymysql.constants import SERVER_STATUS

from streamsplit.engines.sql.mysql import type_of
from streamsplit.errors import DataError, StreamsplitError, UsageError, flag
from streamsplit.sinks.base import Fields, NewRows, Sink
from streamsplit.sources.databases import TableName
from streamsplit.values.other_dialects import MYSQL
from streamsplit.values.types import ValueType


class MySQLSink(Sink):
    """It has no NaN, which becomes NULL, and no zones: a moment is written as its time in UTC."""

    dialect = MYSQL
    table_options = "CHARACTER SET utf8mb4"
    types = {  # noqa: RUF012
        "integer": "BIGINT",
        "float": "DOUBLE",
        "decimal": "DECIMAL({},{})",
        "boolean": "BOOLEAN",
        "text": "LONGTEXT",
        "binary": "LONGBLOB",
        "date": "DATE",
        "time": "TIME(6)",
        "timestamp": "DATETIME(6)",
        "duration": "TIME(6)",
    }

    def identity(self) -> Any:
        return self.link.rows("SELECT @@hostname, @@port, @@datadir")

    def session(self) -> Any:
        return self.link.rows("SELECT current_user(), database(), @@time_zone, @@sql_mode")

    def schema(self) -> str:
        [(name,)] = self.link.rows("SELECT database()")
        if name is None:
            raise UsageError(f"name a database, in the URL or in {flag('--output-table')}")
        return str(name)

    def tables(self) -> list[TableName]:
        return self.link.rows("SELECT table_schema, table_name FROM information_schema.tables")

    def views(self) -> list[tuple[Any, ...]]:
        return self.link.rows("SELECT table_name, view_definition FROM information_schema.views")

    def fields(self, select: str) -> Fields:
        with self.link.opened() as cursor:
            cursor.execute(f"{select} LIMIT 0")
            return {field.name: type_of(field) for field in cursor.fields()}

    def cast(self, sql: str, value_type: ValueType) -> str:
        """Its CAST knows few types, so `create_from` declares them."""
        return sql

    def create_from(self, table: str, select: str, added: Fields) -> None:
        listed = ", ".join(
            f"{MYSQL.quote(n)} {self.column_type(t) or 'LONGTEXT'}" for n, t in added.items()
        )
        self.link.execute(f"CREATE TABLE {table} ({listed}) {self.table_options} AS {select}")

    def load(self, table: str, frame: pl.DataFrame) -> None:
        cells = frame.with_columns(
            pl.col(pl.Float32, pl.Float64).fill_nan(None),
            pl.col(pl.Datetime("us", "*")).dt.replace_time_zone(None),
        )
        for column in cells:
            if column.dtype.is_float() and column.is_infinite().any():
                raise DataError(f"column {column.name!r} has an infinity, which MySQL cannot hold")
        # The driver puts the values in with the % operator.
        into = f"{table} ({', '.join(map(MYSQL.quote, frame.columns))})".replace("%", "%%")
        slots = ", ".join(["%s"] * frame.width)
        with self.link.opened() as cursor:
            cursor.executemany(f"INSERT INTO {into} VALUES ({slots})", cells.rows())

    @contextmanager
    def _strictly(self) -> Iterator[None]:
        """Otherwise a value that does not fit is cut short, with only a warning."""
        connection = self.link.connection
        if connection.server_status & SERVER_STATUS.SERVER_STATUS_IN_TRANS:
            raise UsageError(
                "writing would commit the MySQL connection's transaction; end it first"
            )
        [(mode,)] = self.link.rows("SELECT @@sql_mode")
        self.link.execute("SET sql_mode = concat(@@sql_mode, ',STRICT_ALL_TABLES')")
        try:
            yield
        finally:
            with suppress(StreamsplitError):
                self.link.execute(f"SET sql_mode = {MYSQL.text(mode)}")

    def put(self, name: TableName, rows: NewRows, replaces: bool) -> None:
        table = self.quoted(name)
        with self._strictly(), self.draft(name) as draft, self.draft(name) as old:
            rows.create(draft)
            self.link.execute(f"RENAME TABLE {f'{table} TO {old}, ' * replaces}{draft} TO {table}")

    def append(self, name: TableName, rows: NewRows) -> None:
        schema, table = map(MYSQL.text, name)
        if not self.link.rows(
            "SELECT 1 FROM information_schema.tables JOIN information_schema.engines USING (engine)"
            f" WHERE table_schema = {schema} AND table_name = {table} AND transactions = 'YES'"
        ):
            raise UsageError(f"{name[-1]!r} has no transactions, so it might be left half written")
        with self._strictly():
            super().append(name, rows)

    def drop(self, table: str) -> None:
        connection = self.link.connection
        if not connection.open:
            # The driver closes its socket on Ctrl-C.
            with self.link.errors():
                connection.connect()
        super().drop(table)
