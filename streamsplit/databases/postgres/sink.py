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
from streamsplit.sinks.base import Fields, NewRows, Sink
from streamsplit.sinks.losses import Loss, past_places_of_a_second

_LONGEST_NAME = 63
# Compiling the long expression of a model with many groups takes minutes.
_NO_COMPILING = "SET LOCAL jit = off"


class PostgresSink(Sink):
    """Writes to PostgreSQL. Rows go in by COPY."""

    dialect = POSTGRES
    link: PostgresLink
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
            self.link.execute(_NO_COMPILING)
            return self.link.rows(sql)

    def identity(self) -> Any:
        return self.ask("SELECT extract(epoch FROM pg_postmaster_start_time()), current_database()")

    def session(self) -> Any:
        zone = "current_setting('TimeZone')"
        return self.ask(f"SELECT current_user, CAST(current_schemas(true) AS TEXT), {zone}")

    def schema(self) -> str:
        return str(self.ask("SELECT current_schema()")[0][0] or "public")

    def tables(self) -> list[TableName]:
        with self.link.transaction(commits=False):
            return self.link.tables(is_qualified=True)

    def views(self) -> list[tuple[Any, ...]]:
        """Lists views and functions. A partition and its parent each stand for the other's rows."""
        family = (
            "FROM pg_catalog.pg_inherits JOIN pg_catalog.pg_class c ON c.oid = inhrelid "
            "JOIN pg_catalog.pg_class p ON p.oid = inhparent"
        )
        return self.ask(
            "SELECT CAST(viewname AS TEXT), definition FROM pg_catalog.pg_views "
            "WHERE schemaname NOT IN ('pg_catalog', 'information_schema') "
            "UNION ALL SELECT proname, pg_catalog.pg_get_functiondef(oid) FROM pg_catalog.pg_proc "
            "WHERE prokind = 'f' AND CAST(pronamespace AS REGNAMESPACE) "
            "NOT IN ('pg_catalog', 'information_schema') "
            f"UNION ALL SELECT c.relname, p.relname {family} "
            f"UNION ALL SELECT p.relname, c.relname {family}"
        )

    def fields(self, select: str) -> Fields:
        with self.link.transaction(commits=False):
            return super().fields(select)

    def losses(self, name: TableName) -> dict[str, Loss]:
        schema, table = map(POSTGRES.text, name)
        coarse = self.ask(
            "SELECT CAST(column_name AS TEXT), datetime_precision FROM information_schema.columns "
            f"WHERE table_schema = {schema} AND table_name = {table} AND datetime_precision < 6 "
            "AND data_type <> 'date'"
        )
        return {
            column: past_places_of_a_second(
                f"CAST(extract(microseconds FROM {POSTGRES.quote(column)}) AS BIGINT)", places
            )
            for column, places in coarse
        }

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self.link.right = "the right to write"
        with self.link.transaction(commits=True):
            [(jit,)] = self.link.rows("SELECT current_setting('jit')")
            self.link.execute(_NO_COMPILING)
            yield
            # The user's own transaction may go on.
            self.link.execute(f"SET LOCAL jit = {jit}")

    def create(self, table: str, fields: Fields) -> None:
        _check_lengths(fields)
        super().create(table, fields)

    def create_from(self, table: str, select: str, added: Fields) -> None:
        _check_lengths(added)
        super().create_from(table, select, added)

    def put(self, name: TableName, rows: NewRows, replaces: bool) -> None:
        _check_lengths([name[-1]])
        super().put(name, rows, replaces)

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
