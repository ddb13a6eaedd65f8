"""Output to ClickHouse, where rows are put in a table out of sight and then moved in one step."""

import io
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any

import polars as pl

from streamsplit.databases.clickhouse.dialect import CLICKHOUSE
from streamsplit.databases.clickhouse.drafts import draft_for, facts_of, refill_from_draft
from streamsplit.databases.clickhouse.link import ClickHouseLink, connect
from streamsplit.engines.sql.link import TableName
from streamsplit.sinks.base import (
    Sink,
    StagedRows,
    TableColumn,
)
from streamsplit.values.types import ValueType

# Otherwise a missing value becomes 0 in a column that takes none, and a far date another date.
_STRICT = {
    "input_format_null_as_default": 0,
    "insert_null_as_default": 0,
    "date_time_overflow_behavior": "throw",
    # Otherwise a draft might be moved before its rows are in it.
    "async_insert": 0,
    # The rows that stay are copied with every stored column.
    "insert_allow_materialized_columns": 1,
}


class ClickHouseSink(Sink):
    """Writes to ClickHouse, where new tables are MergeTrees of nullable columns.

    Times of day and durations become text.
    """

    dialect = CLICKHOUSE
    link: ClickHouseLink
    table_options = "ENGINE = MergeTree ORDER BY tuple()"
    types = {
        "integer": "Int64",
        "float32": "Float32",
        "float": "Float64",
        "decimal": "Decimal({},{})",
        "boolean": "Bool",
        "text": "String",
        "date": "Date32",
        "timestamp": "DateTime64(6, 'UTC')",
    }

    def identity(self) -> Any:
        # A process can have only one embedded ClickHouse.
        return self.link.is_embedded or self.link.rows("SELECT toString(serverUUID()), hostName()")

    def session(self) -> Any:
        return self.link.rows("SELECT currentUser(), currentDatabase(), timezone()")

    def schema(self) -> str:
        return str(self.link.rows("SELECT currentDatabase()")[0][0])

    def tables(self) -> list[TableName]:
        return self.link.rows("SELECT database, name FROM system.tables WHERE NOT is_temporary")

    def views(self) -> list[tuple[Any, ...]]:
        return self.link.rows(
            "SELECT name, create_table_query FROM system.tables WHERE database <> 'system' "
            "AND engine IN ('View', 'MaterializedView', 'Distributed', 'Buffer')"
        )

    def columns(self, name: TableName) -> list[TableColumn]:
        return [
            TableColumn(column, kind, "Nullable(" in kind, bool(default))
            for column, kind, default, *_ in self.link.described(self.quoted(name))
        ]

    def obstacle(self, name: TableName, deletes: bool) -> str | None:
        engine, views = facts_of(self.link, name, "engine, length(dependencies_table)")
        if not engine.endswith("MergeTree"):
            return "it is no MergeTree, so it might be left half written"
        if views:
            return "a materialized view reads it, and ClickHouse cannot feed both in one step"
        return None

    def converted(self, sql: str, given: TableColumn, held: TableColumn) -> str:
        # A NULL is refused by its own test, with a clearer message than the cast's.
        value = sql if held.takes_null else f"assumeNotNull({sql})"
        return super().converted(value, given, held)

    def differs(self, one: str, other: str, value_type: ValueType) -> str:
        # As text, NaN equals itself.
        return f"toString([{one}]) <> toString([{other}])"

    def drop_temporary(self, table: str) -> None:
        self.tidy(f"DROP TEMPORARY TABLE IF EXISTS {table}")

    def column_type(self, value_type: ValueType) -> str | None:
        name = super().column_type(value_type)
        if value_type.family == "timestamp" and not value_type.zoned and self.link.is_in_utc():
            name = "DateTime64(6)"
        return name and f"Nullable({name})"

    def cast(self, sql: str, value_type: ValueType) -> str:
        return f"CAST({sql} AS {self.column_type(value_type) or 'Nullable(String)'})"

    def load(self, table: str, frame: pl.DataFrame) -> None:
        content = io.BytesIO()
        frame.write_parquet(content, compression="lz4")
        with self.link.errors():
            self.link.connection.raw_insert(
                table, frame.columns, content.getvalue(), self.link.settings, "Parquet"
            )

    @contextmanager
    def writing(self) -> Iterator[None]:
        self.link.settings |= _STRICT
        if not self.link.is_embedded and not self.link.connection.get_client_setting("session_id"):
            # A temporary table lives in a session.
            self.link.settings["session_id"] = str(uuid.uuid4())
        yield

    def locked(self, name: TableName) -> AbstractContextManager[None]:
        """Does nothing, as ClickHouse has neither locks nor transactions. Drafts stand in."""
        return nullcontext()

    def create(self, name: TableName, staged: str) -> None:
        with draft_for(self, name, cancels_others=False) as draft:
            super().create(draft, staged)
            self.link.execute(f"RENAME TABLE {self.quoted(draft)} TO {self.quoted(name)}")

    def refill(self, name: TableName, new: StagedRows, deleted: str | None) -> None:
        refill_from_draft(self, name, new, deleted)


def open_sink(database: Any, stack: ExitStack) -> Sink:
    return ClickHouseSink(connect(database, stack))
