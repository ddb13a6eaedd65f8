"""A Trino table or query. It has no snapshot, so each round is checked against the last."""

import getpass
import os
from collections.abc import Sequence
from typing import Any

from trino.auth import BasicAuthentication
from trino.dbapi import Connection

from streamsplit.engines.sql.link import Link, LinkedEngine
from streamsplit.engines.sql.trino import TrinoEngine, TrinoLink, type_of
from streamsplit.errors import UsageError, flag
from streamsplit.sources.databases import refuse_limits, table_of
from streamsplit.sources.servers.source import ServerSource
from streamsplit.sources.servers.urls import Address
from streamsplit.values.other_dialects import TRINO
from streamsplit.values.types import Column, ValueType


def _connect(url: str) -> Connection:
    address = Address.of(url, "Trino", 2, ["secure"])
    user = address.user or getpass.getuser()
    password = address.password or os.environ.get("TRINO_PASSWORD")
    # Trino takes a password only over HTTPS.
    is_secure = address.is_set("secure") or bool(password) or address.port == 443
    with address.connecting():
        return Connection(
            f"[{address.host}]" if ":" in address.host else address.host,
            address.port,
            user,
            source="streamsplit",
            catalog=address.name(0),
            schema=address.name(1),
            http_scheme="https" if is_secure else "http",
            auth=BasicAuthentication(user, password) if password else None,
        )


class TrinoSource(ServerSource):
    """A URL or a connection of Trino's client."""

    dialect = TRINO

    def linked(self, database: Any) -> Link:
        refuse_limits(self.settings, "trino", ["memory_limit", "threads"], "Trino")
        if isinstance(database, str):
            database = _connect(database)
            self.workspace.callback(database.close)
        return TrinoLink(database)

    def tables(self) -> list[tuple[str, ...]]:
        """Those of one schema, as listing a whole catalog may take minutes."""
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

    def described(self, sql: str) -> list[tuple[str, ValueType]]:
        with self.link.opened() as cursor:
            cursor.execute(f"{sql} LIMIT 0").fetchall()
            return [(field.name, type_of(field.type_code)) for field in cursor.description]

    def engine(self, columns: Sequence[Column]) -> LinkedEngine:
        return TrinoEngine(self.link, table_of(self.relation, None, len(self.names)), columns)
