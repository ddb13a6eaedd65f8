"""A DuckDB table, query or relation."""

import uuid
from dataclasses import replace
from typing import Any

from streamsplit.databases.tables import chosen_table, refuse_limits, relation_of
from streamsplit.engines.protocol import Engine
from streamsplit.engines.sql.spelling import filtered, table_of
from streamsplit.options import Settings
from streamsplit.runtime.workspace import Workspace
from streamsplit.sources.base import Needs, Source
from streamsplit.sources.choice import choose_counting, database_offer
from streamsplit.values.types import Column, ValueType


class DuckDBSource(Source):
    """A DuckDB file, connection or relation."""

    def __init__(self, database: Any, settings: Settings, workspace: Workspace) -> None:
        import duckdb

        from streamsplit.engines.duckdb_connection import Connection, connect

        self._settings = settings
        self._workspace = workspace
        if not isinstance(database, str):
            refuse_limits(
                settings, "duckdb", ["memory_limit", "threads"], "an open DuckDB connection"
            )
        if isinstance(database, duckdb.DuckDBPyRelation):
            # A relation can be queried only through a temporary view, which must not outlive us.
            view = f"streamsplit_{uuid.uuid4().hex}"
            self._connection: Connection = Connection(lambda sql: database.query(view, sql))
            workspace.callback(self._connection.rows, f"DROP VIEW {view}")
            self._relation = f"SELECT * FROM {view}"
        else:
            if isinstance(database, str):
                self._connection = connect(workspace, database)
            else:
                self._connection = Connection(database.sql, database.interrupt)
            table = chosen_table(settings, self._tables)
            # A file has another catalog's name wherever else it is opened.
            self._relation = relation_of(settings, table and table[isinstance(database, str) :])
            self.relation = filtered(self._relation, settings.where)
        self._fields = self._connection.describe(filtered(self._relation, settings.where))
        self.names = [name for name, _ in self._fields]

    def _tables(self) -> list[tuple[str, ...]]:
        return self._connection.rows(
            "SELECT table_catalog, table_schema, table_name FROM information_schema.tables "
            "ORDER BY table_catalog <> 'temp', table_catalog <> current_database(), "
            "table_schema <> current_schema(), table_name"
        )

    def open(self, needs: Needs) -> Engine:
        from streamsplit.engines.sql.duckdb import DuckDBEngine

        columns = [Column(self.names[i], i, self._fields[i][1]) for i in needs.columns]
        table = table_of(self._relation, self._settings.where, len(self.names))
        columns = [
            replace(c, type=ValueType("label")) if self._collated(c, table) else c for c in columns
        ]
        engine = DuckDBEngine(self._connection, table, columns)
        offer = database_offer(engine, self._workspace)
        return choose_counting(offer, needs, self._settings, self._workspace)

    def _collated(self, column: Column, table: str) -> bool:
        """Tells whether a column has a collation that takes different strings for equal.

        DuckDB's types do not show one, so it is tried on strings that it might merge.
        """
        if column.type.family != "text":
            return False
        twins = (("A", "a"), ("\u00e9", "e"), ("\u00e9", "e\u0301"))
        tests = " OR ".join(
            f"coalesce({column.alias}, '{one}') = '{other}'" for one, other in twins
        )
        no_rows = f"(SELECT 1) LEFT JOIN (FROM {table} LIMIT 0) ON false"
        return bool(self._connection.rows(f"SELECT {tests} FROM {no_rows}")[0][0])


open_source = DuckDBSource
