"""A Trino table or query. It has no snapshot, so each round is checked against the last."""

from collections.abc import Sequence
from typing import Any

from streamsplit.databases.source import ServerSource
from streamsplit.databases.tables import refuse_limits
from streamsplit.databases.trino.dialect import TRINO
from streamsplit.databases.trino.engine import TrinoEngine
from streamsplit.databases.trino.link import TrinoLink, connect
from streamsplit.engines.sql.link import Link, LinkedEngine
from streamsplit.engines.sql.spelling import table_of
from streamsplit.errors import UsageError, flag
from streamsplit.values.types import Column


class TrinoSource(ServerSource):
    """A Trino table or query, reached by a URL or a connection of Trino's client."""

    dialect = TRINO

    def linked(self, database: Any) -> Link:
        refuse_limits(self.settings, "trino", ["memory_limit", "threads"], "Trino")
        if isinstance(database, str):
            database = connect(database)
            self.workspace.callback(database.close)
        return TrinoLink(database)

    def tables(self) -> list[tuple[str, ...]]:
        """Lists the tables of one schema, as listing a whole catalog may take minutes."""
        connection = self.link.connection
        given = (self.settings.table or "").replace('"', "").lower().split(".")[:-1][-2:]
        catalog, schema = [connection.catalog, connection.schema][: 2 - len(given)] + given
        if not catalog or not schema:
            raise UsageError(f"name a catalog and a schema, in the URL or in {flag('--table')}")
        return self.link.rows(
            "SELECT table_catalog, table_schema, table_name "
            f"FROM {TRINO.quote(catalog)}.information_schema.tables "
            f"WHERE table_schema = {TRINO.text(schema.lower())} ORDER BY table_name"
        )

    def engine(self, columns: Sequence[Column]) -> LinkedEngine:
        return TrinoEngine(self.link, table_of(self.relation, None, len(self.names)), columns)


open_source = TrinoSource
