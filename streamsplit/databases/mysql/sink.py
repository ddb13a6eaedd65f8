"""Output to MySQL and MariaDB, in one transaction or, for a new table, one statement."""

import re
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cached_property
from typing import Any

import polars as pl
from pymysql.constants import SERVER_STATUS

from streamsplit.databases.mysql.dialect import MYSQL
from streamsplit.databases.mysql.link import MySQLLink, connect, quietly
from streamsplit.engines.sql.link import Link, TableName
from streamsplit.errors import DataError, EngineError, UsageError, flag
from streamsplit.sinks.base import (
    IS_A_VIEW,
    IS_REFERRED_TO,
    Fields,
    Sink,
    TableColumn,
)
from streamsplit.values.types import ValueType

# Unless it is named, no query shows it.
_HIDDEN_KEY = "streamsplit_row BIGINT AUTO_INCREMENT PRIMARY KEY INVISIBLE"
_DEFINED_COLUMN = re.compile(
    r"""^  ([`"])((?:(?!\1).|\1\1)+)\1 (\w+(?:\((?:'[^']*'|[^')])*\))?(?: unsigned)?)""",
    re.M | re.S,
)
_SECONDS_TO_WAIT = 24 * 3600


class MySQLSink(Sink):
    """Writes to MySQL, which has neither NaN nor zones.

    NaN becomes NULL, and a moment is written as its time in UTC.
    """

    dialect = MYSQL
    takes_names_for_text = True
    link: MySQLLink
    has_zones = False
    casts_as_it_stores = False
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

    def may_be_replica(self) -> bool:
        return self.link.rows("SELECT @@read_only")[0][0] not in (0, "OFF")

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

    def columns(self, name: TableName) -> list[TableColumn]:
        described = self.link.rows(f"SHOW FULL COLUMNS FROM {self.quoted(name)}")
        return [
            TableColumn(
                column,
                kind if _ignores_collation(kind, collation) else f"{kind} COLLATE {collation}",
                takes_null == "YES",
                default is not None or "auto_increment" in extra or "GENERATED" in extra,
                "auto_increment" in extra,
            )
            for column, kind, collation, takes_null, _, default, extra, *_ in described
        ]

    def staged_columns(self, name: TableName) -> list[TableColumn]:
        """Reads its definition, as MySQL lists the columns only for a user with further rights."""
        [(_, definition)] = self.link.rows(f"SHOW CREATE TABLE {self.quoted(name)}")
        return [
            TableColumn(column.replace(quote * 2, quote), kind, takes_null=True, has_default=False)
            for quote, column, kind in _DEFINED_COLUMN.findall(definition)
        ]

    def obstacle(self, name: TableName, deletes: bool) -> str | None:
        if self.link.rows(f"SELECT 1 FROM information_schema.views WHERE {_is_table(name)}"):
            return IS_A_VIEW
        if not self.link.rows(
            "SELECT 1 FROM information_schema.tables JOIN information_schema.engines USING (engine)"
            f" WHERE {_is_table(name)} AND transactions = 'YES'"
        ):
            return "it has no transactions, so it might be left half written"
        children = "SELECT 1 FROM information_schema.key_column_usage WHERE "
        is_reached = deletes and self.link.rows(children + _is_table(name, "referenced_"))
        return IS_REFERRED_TO if is_reached else None

    def cast(self, sql: str, value_type: ValueType) -> str:
        """Leaves the SQL as it is: MySQL's CAST knows few types, so `stage` declares them."""
        return sql

    def converted(self, sql: str, given: TableColumn, held: TableColumn) -> str:
        # From column to column, MySQL copies a double without rounding it to the declared places.
        return f"CAST({sql} AS DOUBLE)" if given.type.startswith(("double", "float")) else sql

    def differs(self, one: str, other: str, value_type: ValueType) -> str:
        if value_type.family == "float":
            # A DOUBLE(5,2) would be compared only to its two places.
            return f"NOT (CAST({one} AS DOUBLE) <=> CAST({other} AS DOUBLE))"
        if value_type.family in ("integer", "decimal"):
            # Beside a double, a large integer would be rounded as it was when it was stored.
            return f"NOT ({one} <=> CAST({other} AS DECIMAL(65, {value_type.scale or 0})))"
        if value_type.textual:
            one, other = (MYSQL.comparable(value_type, sql) for sql in (one, other))
        return f"NOT ({one} <=> {other})"

    @cached_property
    def _key(self) -> list[str]:
        """The column that a new table must have, on a server that requires primary keys."""
        is_required = self.link.rows(
            "SHOW VARIABLES WHERE value = 'ON' "
            "AND variable_name IN ('sql_require_primary_key', 'innodb_force_primary_key')"
        )
        return [_HIDDEN_KEY] * bool(is_required)

    def _create(self, kind: str, table: str, columns: dict[str, str], select: str = "") -> None:
        listed = [*(f"{MYSQL.quote(n)} {declared}" for n, declared in columns.items()), *self._key]
        declared = f"({', '.join(listed)})" if listed else ""
        self.link.execute(f"CREATE {kind} {table} {declared} {self.table_options} {select}")

    def create_temporary(self, table: str, columns: dict[str, str]) -> None:
        # Otherwise a TIMESTAMP may take no NULL.
        self._create("TEMPORARY TABLE", table, {n: f"{kind} NULL" for n, kind in columns.items()})

    def drop_temporary(self, table: str) -> None:
        # Without that word it would commit.
        self.tidy(f"DROP TEMPORARY TABLE IF EXISTS {table}")

    def stage(self, table: str, select: str, added: Fields) -> None:
        declared = {name: self.column_type(kind) or "LONGTEXT" for name, kind in added.items()}
        self._create("TEMPORARY TABLE", table, declared, select)

    def can_run(self, select: str) -> bool:
        has_moments = any(kind.zoned for kind in self.fields(select).values())
        return not ((has_moments or "UNIX_TIMESTAMP(" in select) and self.link.confuses_hours())

    def create(self, name: TableName, staged: str) -> None:
        with self.in_utc():
            self._create("TABLE", self.quoted(name), {}, f"SELECT * FROM {staged}")

    def in_utc(self) -> AbstractContextManager[None]:
        return self.link.setting("time_zone", "'+00:00'")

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
    def writing(self) -> Iterator[None]:
        if _is_in_transaction(self.link):
            raise UsageError(
                "writing would commit the MySQL connection's transaction; end it first"
            )
        [(isolation, _), *_] = self.link.rows(
            "SHOW VARIABLES WHERE variable_name IN ('transaction_isolation', 'tx_isolation')"
        )
        with (
            # Otherwise a value that does not fit is cut short, with only a warning.
            self.link.setting("sql_mode", "concat(@@sql_mode, ',STRICT_ALL_TABLES')"),
            # Otherwise INSERT ... SELECT locks every row of the source that it reads.
            self.link.setting(isolation, "'READ-COMMITTED'"),
        ):
            yield

    @contextmanager
    def locked(self, name: TableName) -> Iterator[None]:
        # By name, as the table may not exist yet. A lock's name has at most 64 characters.
        key = f"'streamsplit {zlib.crc32(self.quoted(name).casefold().encode())}'"
        if self.link.rows(f"SELECT get_lock({key}, {_SECONDS_TO_WAIT})") != [(1,)]:
            raise EngineError(f"another run is still writing {name[-1]!r}")
        try:
            with self.between("BEGIN", "COMMIT", "ROLLBACK"):
                yield
        finally:
            self.tidy(f"DO release_lock({key})")


def _ignores_collation(kind: str, collation: str | None) -> bool:
    """Tells whether a column's collation has no part in what it stores."""
    return not collation or (
        collation.startswith("utf8mb4") and not kind.startswith(("enum", "set"))
    )


def _is_in_transaction(link: Link) -> bool:
    # The driver learns the status only from a statement that gives no rows.
    link.execute("DO 0")
    return bool(link.connection.server_status & SERVER_STATUS.SERVER_STATUS_IN_TRANS)


def _is_table(name: TableName, prefix: str = "") -> str:
    schema, table = map(MYSQL.text, name)
    return f"{prefix}table_schema = {schema} AND {prefix}table_name = {table}"


def open_sink(database: Any, stack: ExitStack) -> Sink:
    link = connect(database, stack)
    if not _is_in_transaction(link) and not link.connection.get_autocommit():
        # Otherwise our own first query would begin a transaction.
        link.connection.autocommit(True)
        stack.callback(quietly, link.connection.autocommit, False)
    return MySQLSink(link)
