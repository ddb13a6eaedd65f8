"""Tables and queries in DuckDB and SQLite, and what all databases have in common."""

import re
import sqlite3
import uuid
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from streamsplit.engines.protocol import Engine
from streamsplit.engines.sql.spelling import aliased, filtered
from streamsplit.errors import UsageError, flag
from streamsplit.options import Settings
from streamsplit.runtime.workspace import Workspace
from streamsplit.sources.base import Needs, Source, suggest
from streamsplit.sources.parquet.opening import restage
from streamsplit.values.dialects import DUCKDB, Dialect
from streamsplit.values.types import NULL, Column, ValueType

TableName = tuple[str, ...]
"""With whatever catalog and schema the database has, outermost first."""


def table_named(wanted: str, known: Sequence[TableName]) -> TableName | None:
    """By the end of its name, exactly or else in any case and with any quotes."""
    for same in (str, lambda text: re.sub('["`]', "", text).casefold()):
        # The list is in search order, so the first match is the one the database would take.
        for name in known:
            if any(same(".".join(name[start:])) == same(wanted) for start in range(len(name))):
                return name
    return None


def chosen_table(settings: Settings, tables: Callable[[], list[TableName]]) -> TableName | None:
    """None if the user gave a query."""
    if settings.query:
        return None
    known = tables()
    names = [name[-1] for name in known]
    if settings.table is None:
        raise UsageError(f"give {flag('--table')} or {flag('--query')}; {suggest('', names)}")
    if found := table_named(settings.table, known):
        return found
    raise UsageError(f"no table named {settings.table!r}; {suggest(settings.table, names)}")


def relation_of(settings: Settings, table: TableName | None, dialect: Dialect = DUCKDB) -> str:
    """The user's query, or a SELECT of their table."""
    if table is None:
        return (settings.query or "").strip().rstrip(";")
    return f"SELECT * FROM {'.'.join(map(dialect.quote, table))}"


def chosen_relation(settings: Settings, tables: Callable[[], list[TableName]]) -> str:
    return relation_of(settings, chosen_table(settings, tables))


def table_of(relation: str, where: str | None, width: int) -> str:
    return f"({filtered(relation, where)}) AS t({', '.join(f'c{i}' for i in range(width))})"


def refuse_limits(settings: Settings, own: str, keywords: Sequence[str], owner: str) -> None:
    """They still bind another engine that the user names."""
    if settings.engine in ("auto", own):
        settings.refuse(keywords, f"cannot bind {owner}, which has settings of its own")


def counted_in_place(engine: Engine, own: str, settings: Settings, workspace: Workspace) -> Engine:
    """A database is its own engine, unless the user names another."""
    if settings.engine in ("auto", own):
        return engine
    return restage(engine, settings.engine, None, workspace)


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
            self._relation = chosen_relation(settings, self._tables)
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
        return counted_in_place(engine, "duckdb", self._settings, self._workspace)

    def _collated(self, column: Column, table: str) -> bool:
        """DuckDB's types do not show a collation, so it is tried on strings that it might merge."""
        if column.type.family != "text":
            return False
        twins = (("A", "a"), ("\u00e9", "e"), ("\u00e9", "e\u0301"))
        tests = " OR ".join(
            f"coalesce({column.alias}, '{one}') = '{other}'" for one, other in twins
        )
        no_rows = f"(SELECT 1) LEFT JOIN (FROM {table} LIMIT 0) ON false"
        return bool(self._connection.rows(f"SELECT {tests} FROM {no_rows}")[0][0])


class SQLiteSource(Source):
    """A SQLite file or connection, read in one snapshot."""

    def __init__(
        self, database: str | sqlite3.Connection, settings: Settings, workspace: Workspace
    ) -> None:
        from streamsplit.engines.sql.sqlite import translate

        self._settings = settings
        self._workspace = workspace
        refuse_limits(settings, "sqlite", ["memory_limit"], "SQLite")
        if settings.threads != 1:
            refuse_limits(settings, "sqlite", ["threads"], "SQLite")
        try:
            self._connection = self._open(database) if isinstance(database, str) else database
            if not self._connection.in_transaction:
                # One snapshot for every round.
                self._connection.execute("BEGIN")
                workspace.callback(self._connection.execute, "ROLLBACK")
            workspace.callback(
                setattr, self._connection, "text_factory", self._connection.text_factory
            )
            self._connection.text_factory = str
            self._relation = filtered(chosen_relation(settings, self._tables), settings.where)
            self.relation = self._relation
            with closing(self._connection.execute(f"{self._relation} LIMIT 0")) as cursor:
                self.names = [field[0] for field in cursor.description]
        except sqlite3.Error as error:
            raise translate(error) from error
        _check_quoted_names(self._connection, self._relation)

    def _open(self, path: str) -> sqlite3.Connection:
        connection = sqlite3.connect(
            f"{Path(path).as_uri()}?mode=ro", uri=True, isolation_level=None
        )
        # Calling back into Python lets Ctrl-C stop a long query.
        connection.set_progress_handler(lambda: None, 100_000)
        return self._workspace.enter_context(closing(connection))

    def _tables(self) -> list[tuple[str, ...]]:
        from streamsplit.engines.sql.sqlite import run

        listing = " UNION ALL ".join(
            f"SELECT '{schema}', name FROM {schema}.sqlite_master WHERE type IN ('table', 'view')"
            for schema in ("temp", "main")
        )
        return [tuple(row) for rows in run(self._connection, listing) for row in rows]

    def open(self, needs: Needs) -> Engine:
        from streamsplit.engines.sql.sqlite import SQLiteEngine

        columns = [Column(self.names[i], i, NULL, na=self._settings.na) for i in needs.columns]
        every = ", ".join(f"c{i}" for i in range(len(self.names)))
        renamed = f"WITH streamsplit({every}) AS ({self._relation})"
        table = f"({renamed} SELECT {aliased(columns)} FROM streamsplit) AS t"
        engine = SQLiteEngine(self._connection, table, columns)
        engine.find_types()
        return counted_in_place(engine, "sqlite", self._settings, self._workspace)


def _check_quoted_names(connection: sqlite3.Connection, relation: str) -> None:
    """SQLite takes an unknown "name" for a string. In backticks it can only be a name."""

    def backticked(token: re.Match[str]) -> str:
        if token[1] is None:
            return token[0]
        return "`" + token[1].replace('""', '"').replace("`", "``") + "`"

    strict = re.sub(r"""'[^']*'|`[^`]*`|--[^\n]*|"((?:[^"]|"")*)\"""", backticked, relation)
    try:
        connection.execute(f"{strict} LIMIT 0").close()
    except sqlite3.Error as error:
        raise UsageError(f"SQLite: {error}; put text in single quotes") from error
