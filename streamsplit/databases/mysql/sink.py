"""Output to MySQL and MariaDB, where a new table is filled out of sight and then renamed."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import polars as pl
from pymysql.constants import SERVER_STATUS

from streamsplit.databases.mysql.dialect import MYSQL
from streamsplit.databases.mysql.link import connect
from streamsplit.engines.sql.link import TableName
from streamsplit.errors import DataError, StreamsplitError, UsageError, flag
from streamsplit.sinks.base import Fields, NewRows, Sink
from streamsplit.sinks.losses import Loss, past_places, past_places_of_a_second
from streamsplit.values.types import ValueType


class MySQLSink(Sink):
    """Writes to MySQL, which has neither NaN nor zones.

    NaN becomes NULL, and a moment is written as its time in UTC.
    """

    dialect = MYSQL
    has_zones = False
    table_options = "CHARACTER SET utf8mb4"
    types = {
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
        views = self.link.rows("SELECT table_name, view_definition FROM information_schema.views")
        for name in self.link.rows(
            "SELECT table_schema, table_name FROM information_schema.tables "
            "WHERE upper(engine) = 'MRG_MYISAM'"
        ):
            views += self.link.rows(f"SHOW CREATE TABLE {self.quoted(name)}")
        return views

    def losses(self, name: TableName) -> dict[str, Loss]:
        losses = {}
        for column, of_a_second, of_a_number in self.link.rows(
            "SELECT column_name, datetime_precision, "
            "CASE WHEN data_type IN ('float', 'double') THEN numeric_scale END "
            f"FROM information_schema.columns WHERE {_is_table(name)}"
        ):
            quoted = MYSQL.quote(column)
            if of_a_second is not None and of_a_second < 6:
                losses[column] = past_places_of_a_second(f"microsecond({quoted})", of_a_second)
            if of_a_number is not None:
                losses[column] = past_places(quoted, of_a_number)
        return losses

    def cast(self, sql: str, value_type: ValueType) -> str:
        """Leaves the SQL as it is: MySQL's CAST knows few types, so `create_from` declares them."""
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
        # A TIMESTAMP column reads the clock in the session's zone.
        with self._set("time_zone", "'+00:00'"), self.link.opened() as cursor:
            cursor.executemany(f"INSERT INTO {into} VALUES ({slots})", cells.rows())

    @contextmanager
    def _set(self, variable: str, sql: str) -> Iterator[None]:
        [(before,)] = self.link.rows(f"SELECT @@{variable}")
        self.link.execute(f"SET SESSION {variable} = {sql}")
        try:
            yield
        finally:
            with suppress(StreamsplitError):
                self.link.execute(f"SET SESSION {variable} = {MYSQL.text(before)}")

    @contextmanager
    def _writing(self) -> Iterator[None]:
        connection = self.link.connection
        if connection.server_status & SERVER_STATUS.SERVER_STATUS_IN_TRANS:
            raise UsageError(
                "writing would commit the MySQL connection's transaction; end it first"
            )
        [(isolation, _), *_] = self.link.rows(
            "SHOW VARIABLES WHERE variable_name IN ('transaction_isolation', 'tx_isolation')"
        )
        with (
            # Otherwise a value that does not fit is cut short, with only a warning.
            self._set("sql_mode", "concat(@@sql_mode, ',STRICT_ALL_TABLES')"),
            # Otherwise INSERT ... SELECT locks every row of the source that it reads.
            self._set(isolation, "'READ-COMMITTED'"),
        ):
            yield

    def put(self, name: TableName, rows: NewRows, replaces: bool) -> None:
        table = self.quoted(name)
        if replaces:
            self._check_replaceable(name)
        with self._writing(), self.draft(name) as draft, self.draft(name) as old:
            rows.create(draft)
            self.link.execute(f"RENAME TABLE {f'{table} TO {old}, ' * replaces}{draft} TO {table}")

    def _check_replaceable(self, name: TableName) -> None:
        """Refuses a view, or a table that a foreign key refers to.

        These could be renamed, but then not dropped.
        """
        if self.link.rows(f"SELECT 1 FROM information_schema.views WHERE {_is_table(name)}"):
            raise UsageError(f"cannot replace {name[-1]!r}: it is a view")
        referenced = _is_table(name, "referenced_")
        if self.link.rows(f"SELECT 1 FROM information_schema.key_column_usage WHERE {referenced}"):
            raise UsageError(f"cannot replace {name[-1]!r}: a foreign key refers to it")

    def append(self, name: TableName, rows: NewRows) -> None:
        if not self.link.rows(
            "SELECT 1 FROM information_schema.tables JOIN information_schema.engines USING (engine)"
            f" WHERE {_is_table(name)} AND transactions = 'YES'"
        ):
            raise UsageError(f"{name[-1]!r} has no transactions, so it might be left half written")
        with self._writing():
            super().append(name, rows)

    def drop(self, table: str) -> None:
        connection = self.link.connection
        if not connection.open:
            # The driver closes its socket on Ctrl-C.
            with self.link.errors():
                connection.connect()
        super().drop(table)


def _is_table(name: TableName, prefix: str = "") -> str:
    schema, table = map(MYSQL.text, name)
    return f"{prefix}table_schema = {schema} AND {prefix}table_name = {table}"


def open_sink(database: Any, stack: ExitStack) -> Sink:
    return MySQLSink(connect(database, stack))
