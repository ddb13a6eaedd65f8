"""Output to ClickHouse, where rows are put in a table out of sight and then moved in one step."""

import io
import re
from contextlib import ExitStack
from typing import Any

import polars as pl

from streamsplit.databases.clickhouse.dialect import CLICKHOUSE
from streamsplit.databases.clickhouse.link import ClickHouseLink, bare_type, connect
from streamsplit.engines.sql.link import TableName
from streamsplit.errors import DataError
from streamsplit.sinks.base import NewRows, Sink
from streamsplit.sinks.losses import Loss
from streamsplit.values.types import ValueType

# Otherwise a missing value becomes 0 in a column that takes none, and a far date another date.
_STRICT = {
    "input_format_null_as_default": 0,
    "insert_null_as_default": 0,
    "date_time_overflow_behavior": "throw",
}
# These span fewer years, or places of a second, than our types of the same name.
_NARROW = re.compile(r"Date|DateTime(\('.*'\))?|DateTime64\([124578].*\)")


class ClickHouseSink(Sink):
    """Writes to ClickHouse, where new tables are MergeTrees of nullable columns.

    Times of day and durations become text.
    """

    dialect = CLICKHOUSE
    link: ClickHouseLink
    refuses_overflow = False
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
        views = self.link.rows(
            "SELECT name, create_table_query FROM system.tables WHERE database <> 'system' "
            "AND engine IN ('View', 'MaterializedView', 'Distributed', 'Buffer')"
        )
        merges = "SELECT name, engine_full FROM system.tables WHERE engine = 'Merge'"
        for name, engine in self.link.rows(merges):
            # Its last argument is a pattern for the names of its tables.
            pattern = re.findall(r"'(?:[^'\\]|\\.)*'", engine)[-1]
            found = self.link.rows(f"SELECT name FROM system.tables WHERE match(name, {pattern})")
            views += [(name, table) for (table,) in found]
        return views

    def losses(self, name: TableName) -> dict[str, Loss]:
        database, table = map(CLICKHOUSE.text, name)
        losses = {}
        for column, kind in self.link.rows(
            f"SELECT name, type FROM system.columns WHERE database = {database} AND table = {table}"
        ):
            if found := _NARROW.fullmatch(bare_type(kind)):
                quoted = CLICKHOUSE.quote(column)
                losses[column] = Loss(f"CAST({quoted} AS Nullable({found[0]})) <> {quoted}")
        return losses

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

    def put(self, name: TableName, rows: NewRows, replaces: bool) -> None:
        self.link.settings |= _STRICT
        table = self.quoted(name)
        with self.draft(name) as draft:
            rows.create(draft)
            swap = f"EXCHANGE TABLES {draft} AND {table}"
            self.link.execute(swap if replaces else f"RENAME TABLE {draft} TO {table}")

    def append(self, name: TableName, rows: NewRows) -> None:
        self.link.settings |= _STRICT
        table = self.quoted(name)
        database, table_name = map(CLICKHOUSE.text, name)
        [(engine,)] = self.link.rows(
            f"SELECT engine FROM system.tables WHERE database = {database} AND name = {table_name}"
        )
        if not engine.endswith("MergeTree"):
            raise DataError(f"{name[-1]!r} is no MergeTree, so it might be left half written")
        with self.draft(name) as draft:
            self.link.execute(f"CREATE TABLE {draft} AS {table}")
            rows.insert(draft)
            self.link.execute(f"ALTER TABLE {table} ATTACH PARTITION ALL FROM {draft}")


def open_sink(database: Any, stack: ExitStack) -> Sink:
    return ClickHouseSink(connect(database, stack))
