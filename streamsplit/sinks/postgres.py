"""Output to PostgreSQL, in one transaction."""

import io
from contextlib import AbstractContextManager
from typing import Any

import polars as pl

from streamsplit.engines.sql.postgres_links import PostgresLink
from streamsplit.errors import UsageError, flag
from streamsplit.sinks.base import Fields, NewRows, Sink
from streamsplit.sinks.losses import Loss, past_places_of_a_second
from streamsplit.sources import postgres
from streamsplit.sources.databases import TableName
from streamsplit.values.dialects import POSTGRES

_LONGEST_NAME = 63


class PostgresSink(Sink):
    """Rows go in by COPY."""

    dialect = POSTGRES
    link: PostgresLink
    types = {  # noqa: RUF012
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
        """In a transaction that ends, so that a user's connection is left as it was."""
        with self.link.transaction(commits=False):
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
            return postgres.tables(self.link, is_qualified=True)

    def views(self) -> list[tuple[Any, ...]]:
        """A partition and its parent each stand for rows of the other."""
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

    def fields(self, select: str) -> Fields:
        with self.link.transaction(commits=False):
            return dict(postgres.described(self.link, select))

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

    def transaction(self) -> AbstractContextManager[None]:
        self.link.right = "the right to write"
        return self.link.transaction(commits=True)

    def put(self, name: TableName, rows: NewRows, replaces: bool) -> None:
        if len(name[-1].encode()) > _LONGEST_NAME:
            # It would be cut short in silence, perhaps to another table's name.
            raise UsageError(f"in PostgreSQL {flag('--output-table')} has at most 63 bytes")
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
