"""A SQLite table or query, read in one snapshot."""

import sqlite3
from contextlib import closing
from pathlib import Path

from streamsplit.databases.sqlite.engine import SQLiteEngine, run, translate
from streamsplit.databases.tables import chosen_relation, refuse_limits
from streamsplit.engines.protocol import Engine
from streamsplit.engines.sql.spelling import aliased, filtered
from streamsplit.errors import UsageError
from streamsplit.options import Settings
from streamsplit.runtime.workspace import Workspace
from streamsplit.sources.base import Needs, Source
from streamsplit.sources.choice import choose_counting, database_offer
from streamsplit.values.dialects import names_in_backticks
from streamsplit.values.types import NULL, Column


class SQLiteSource(Source):
    """A SQLite file or connection, read in one snapshot."""

    def __init__(
        self, database: str | sqlite3.Connection, settings: Settings, workspace: Workspace
    ) -> None:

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

        listing = " UNION ALL ".join(
            f"SELECT '{schema}', name FROM {schema}.sqlite_master WHERE type IN ('table', 'view')"
            for schema in ("temp", "main")
        )
        return [tuple(row) for rows in run(self._connection, listing) for row in rows]

    def open(self, needs: Needs) -> Engine:

        columns = [Column(self.names[i], i, NULL, na=self._settings.na) for i in needs.columns]
        every = ", ".join(f"c{i}" for i in range(len(self.names)))
        renamed = f"WITH streamsplit({every}) AS ({self._relation})"
        table = f"({renamed} SELECT {aliased(columns)} FROM streamsplit) AS t"
        engine = SQLiteEngine(self._connection, table, columns)
        engine.find_types()
        offer = database_offer(engine, self._workspace)
        return choose_counting(offer, needs, self._settings, self._workspace)


def _check_quoted_names(connection: sqlite3.Connection, relation: str) -> None:
    """Refuses an unknown "name", which SQLite would take for a string."""

    try:
        connection.execute(f"{names_in_backticks(relation)} LIMIT 0").close()
    except sqlite3.Error as error:
        raise UsageError(f"SQLite: {error}; put text in single quotes") from error


open_source = SQLiteSource
