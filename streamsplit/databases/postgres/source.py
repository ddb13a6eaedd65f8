"""A PostgreSQL table or query, read in one snapshot."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from streamsplit.databases.postgres.dialect import POSTGRES
from streamsplit.databases.postgres.engine import PostgresEngine
from streamsplit.databases.postgres.link import PostgresLink, connect
from streamsplit.databases.source import ServerSource
from streamsplit.databases.tables import relation_of
from streamsplit.engines.sql.link import Link, TableName
from streamsplit.engines.sql.spelling import table_of
from streamsplit.values.types import Column, ValueType

# The planner takes each bucket key for a distinct value. It then expects millions of groups, and
# would neither hash them nor share the work. Compiling long expressions costs more than it saves.
_PLANNER = {"parallel_tuple_cost": "0", "enable_sort": "off", "jit": "off"}
# Every scan starts at the table's first row, so that a sample is the same each time.
_PLANNER |= {"synchronize_seqscans": "off"}


class PostgresSource(ServerSource):
    """A PostgreSQL table or query, reached by a URL or a connection of psycopg or psycopg2."""

    dialect = POSTGRES
    link: PostgresLink

    def linked(self, database: Any) -> Link:
        link = connect(database, self.workspace)
        self._begin(link)
        return link

    def tables(self) -> list[TableName]:
        return self.link.tables(is_qualified="." in (self.settings.table or "."))

    def _begin(self, link: PostgresLink) -> None:
        """Begins the read-only transaction that all rounds share, and sets the planner's options.

        Inside the user's own transaction this is a savepoint, and their snapshot rules apply.
        """
        idle = link.is_idle
        self.workspace.enter_context(link.transaction(commits=False))
        link.execute(f"SET TRANSACTION {'ISOLATION LEVEL REPEATABLE READ, ' * idle}READ ONLY")
        planner = dict(_PLANNER)
        if self.workspace.threads:
            planner["max_parallel_workers_per_gather"] = str(self.workspace.threads - 1)
        if self.workspace.memory_limit:
            planner["work_mem"] = (
                f"'{min(max(64, self.workspace.memory_limit >> 10), 2**31 - 1)}kB'"
            )
        # From a SQL_ASCII database, text would otherwise come as bytes.
        planner["client_encoding"] = "UTF8"
        # psycopg2 gets doubles as text, which must have every digit.
        planner["extra_float_digits"] = "3"
        for name, value in planner.items():
            link.execute(f"SET LOCAL {name} = {value}")

    def engine(self, columns: Sequence[Column]) -> PostgresEngine:
        table = table_of(self.relation, None, len(self.names))
        columns = [
            replace(c, type=ValueType("label")) if self._collated(c, table) else c for c in columns
        ]
        engine = PostgresEngine(self.link, table, columns)
        if self._has_pages():
            engine.some_pages = self._some_pages
        return engine

    def exporter(self, columns: Sequence[Column]) -> PostgresEngine:
        engine = self.engine(columns)
        engine.columns = [engine.with_scale(column) for column in engine.columns]
        return engine

    def _has_pages(self) -> bool:
        if self.table_name is None:
            return False
        name = POSTGRES.text(".".join(map(POSTGRES.quote, self.table_name)))
        stored = "relkind IN ('r', 'm', 'p')"
        return bool(
            self.link.rows(
                f"SELECT 1 FROM pg_catalog.pg_class WHERE oid = to_regclass({name}) AND {stored}"
            )
        )

    def _some_pages(self, share: float) -> str:
        table = relation_of(self.settings, self.table_name)
        relation = f"{table} TABLESAMPLE SYSTEM ({100 * share:.12f}) REPEATABLE (0)"
        return table_of(relation, self.settings.where, len(self.names))

    def _collated(self, column: Column, table: str) -> bool:
        """Tells whether a column's collation takes different strings for equal."""
        if column.type.family != "text":
            return False
        no_rows = f"(SELECT 1) AS one LEFT JOIN (SELECT * FROM {table} LIMIT 0) AS none ON false"
        collation = f"SELECT to_regcollation(pg_collation_for({column.alias})) FROM {no_rows}"
        return bool(
            self.link.rows(
                "SELECT 1 FROM pg_catalog.pg_collation "
                f"WHERE NOT collisdeterministic AND oid = ({collation})"
            )
        )


open_source = PostgresSource
