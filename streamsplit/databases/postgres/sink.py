"""Output to PostgreSQL, in one transaction."""

import io
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import polars as pl

from streamsplit.databases.postgres.dialect import POSTGRES
from streamsplit.databases.postgres.link import PostgresLink, connect
from streamsplit.engines.sql.link import TableName
from streamsplit.errors import UsageError
from streamsplit.sinks.base import (
    IS_A_VIEW,
    IS_REFERRED_TO,
    Fields,
    Sink,
    StagedRows,
    TableColumn,
    refusal,
    table_columns,
)

_LONGEST_NAME = 63
_SETTINGS = {
    # Compiling the long expression of a model with many groups takes minutes.
    "jit": "off",
    # A double becomes a numeric by way of text, which must have every digit.
    "extra_float_digits": "3",
}


class PostgresSink(Sink):
    """Writes to PostgreSQL. Rows go in by COPY."""

    dialect = POSTGRES
    link: PostgresLink
    temporary_schema = ("pg_temp",)
    types = {
        "integer": "BIGINT",
        "float32": "REAL",
        "float": "DOUBLE PRECISION",
        "decimal": "NUMERIC({},{})",
        "boolean": "BOOLEAN",
        "text": "TEXT",
        "binary": "BYTEA",
        "date": "DATE",
        "time": "TIME",
        "timestamp[us,UTC]": "TIMESTAMPTZ",
        "timestamp": "TIMESTAMP",
        "duration": "INTERVAL",
    }

    def ask(self, sql: str) -> list[tuple[Any, ...]]:
        """Runs a query in a transaction that ends, to leave a user's connection as it was."""
        with self.link.transaction(commits=False):
            return self.link.rows(sql)

    def identity(self) -> Any:
        """Returns what a standby shares with its primary."""
        return self.ask(
            "SELECT system_identifier, current_database() FROM pg_catalog.pg_control_system()"
        )

    def session(self) -> Any:
        return self.ask(
            "SELECT extract(epoch FROM pg_postmaster_start_time()), current_user, "
            "CAST(current_schemas(true) AS TEXT), current_setting('TimeZone')"
        )

    def schema(self) -> str:
        return str(self.ask("SELECT current_schema()")[0][0] or "public")

    def tables(self) -> list[TableName]:
        with self.link.transaction(commits=False):
            return self.link.tables(is_qualified=True)

    def views(self) -> list[tuple[Any, ...]]:
        """Lists the views. A partition and its parent each stand for the other's rows."""
        family = (
            "FROM pg_catalog.pg_inherits JOIN pg_catalog.pg_class c ON c.oid = inhrelid "
            "JOIN pg_catalog.pg_class p ON p.oid = inhparent"
        )
        return self.ask(
            "SELECT CAST(viewname AS TEXT), definition FROM pg_catalog.pg_views "
            "WHERE schemaname NOT IN ('pg_catalog', 'information_schema') "
            f"UNION ALL SELECT c.relname, p.relname {family} "
            f"UNION ALL SELECT p.relname, c.relname {family}"
        )

    def _oid(self, name: TableName) -> str:
        return f"to_regclass({POSTGRES.text(self.quoted(name))})"

    def columns(self, name: TableName) -> list[TableColumn]:
        return table_columns(
            self.ask(
                "SELECT CAST(attname AS TEXT), format_type(atttypid, atttypmod), NOT attnotnull, "
                "atthasdef OR attidentity <> '' FROM pg_catalog.pg_attribute "
                f"WHERE attrelid = {self._oid(name)} AND attnum > 0 AND NOT attisdropped"
            )
        )

    def obstacle(self, name: TableName, deletes: bool) -> str | None:
        if not deletes:
            return None
        oid = self._oid(name)
        [(is_view, is_referred_to)] = self.ask(
            "SELECT relkind IN ('v', 'm'), EXISTS (SELECT 1 FROM pg_catalog.pg_constraint WHERE "
            f"confrelid = {oid} OR confrelid IN (SELECT relid FROM pg_partition_tree({oid}))) "
            f"FROM pg_catalog.pg_class WHERE oid = {oid}"
        )
        return IS_A_VIEW if is_view else IS_REFERRED_TO if is_referred_to else None

    def converted(self, sql: str, given: TableColumn, held: TableColumn) -> str:
        if held.type.startswith("numeric") and given.type in ("real", "double precision"):
            # A direct cast keeps only 15 digits.
            sql = f"CAST({sql} AS TEXT)"
        elif "boolean" in (given.type, held.type):
            # It has a cast to and from no other number.
            sql = f"CAST({sql} AS INTEGER)"
        return super().converted(sql, given, held)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Opens the one transaction of a write, so that a pooler keeps it on one session."""
        self.link.right = "the right to write"
        is_idle = self.link.is_idle
        with self.link.transaction(commits=True):
            if is_idle:
                # After waiting for the lock it must see what the other run wrote.
                self.link.execute("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
            before = {name: self._setting(name) for name in _SETTINGS}
            self._set(_SETTINGS)
            yield
            # The user's own transaction may go on.
            self._set(before)

    def _setting(self, name: str) -> str:
        return str(self.link.rows(f"SELECT current_setting('{name}')")[0][0])

    def _set(self, settings: dict[str, str]) -> None:
        for name, value in settings.items():
            self.link.execute(f"SET LOCAL {name} = {value}")

    @contextmanager
    def locked(self, name: TableName) -> Iterator[None]:
        # By name, as the table may not exist yet. It needs no right, and holds up no reader.
        key = POSTGRES.text(f"streamsplit {self.quoted(name).casefold()}")
        self.link.execute(f"SELECT pg_advisory_xact_lock(hashtext({key}))")
        yield

    def refill(self, name: TableName, new: StagedRows, deleted: str | None) -> None:
        if deleted and self._setting("transaction_isolation") == "repeatable read":
            raise refusal(name, "the open transaction would miss another run's rows; end it first")
        super().refill(name, new, deleted)

    def create_temporary(self, table: str, columns: dict[str, str]) -> None:
        _check_lengths(columns)
        super().create_temporary(table, columns)

    def stage(self, table: str, select: str, added: Fields) -> None:
        _check_lengths(added)
        super().stage(table, select, added)

    def create(self, name: TableName, staged: str) -> None:
        _check_lengths([name[-1]])
        super().create(name, staged)

    def load(self, table: str, frame: pl.DataFrame) -> None:
        names = ", ".join(map(self.dialect.quote, frame.columns))
        cells = frame.with_columns(
            pl.col(pl.Binary).bin.encode("hex").str.replace("^", "\\x"),
            pl.col(pl.Duration).dt.total_microseconds().cast(pl.String) + " microseconds",
        )
        content = io.BytesIO()
        # Empty text is quoted, so only a missing value is an empty cell.
        cells.write_csv(content, include_header=False)
        content.seek(0)
        self.link.copy(f"COPY {table} ({names}) FROM STDIN (FORMAT csv, ENCODING 'UTF8')", content)


def _check_lengths(names: Iterable[str]) -> None:
    """Refuses a name so long that it would be cut short in silence, perhaps to another one."""
    for name in names:
        if len(name.encode()) > _LONGEST_NAME:
            raise UsageError(f"in PostgreSQL a name has at most 63 bytes, and {name!r} has more")


def open_sink(database: Any, stack: ExitStack) -> Sink:
    return PostgresSink(connect(database, stack))
