"""A ClickHouse table or query. It has no snapshot, so each round is checked against the last."""

import os
import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from streamsplit.databases.clickhouse.dialect import CLICKHOUSE
from streamsplit.databases.clickhouse.engine import ClickHouseEngine
from streamsplit.databases.clickhouse.link import connect, embedded_folder
from streamsplit.databases.source import ServerSource
from streamsplit.engines.sql.link import Link, LinkedEngine
from streamsplit.errors import DataError, UsageError, flag_of
from streamsplit.values.types import Column


class ClickHouseSource(ServerSource):
    """A ClickHouse table or query, reached by a URL or a client of clickhouse-connect."""

    dialect = CLICKHOUSE

    def linked(self, database: Any) -> Link:
        is_embedded = isinstance(database, str) and database.startswith("chdb:")
        if is_embedded and not os.path.isdir(os.path.join(embedded_folder(database), "store")):
            # Opening it would make one.
            raise DataError(f"there is no chdb database at {embedded_folder(database)!r}")
        link = connect(database, self.workspace)
        limits = {
            "threads": ("max_threads", self.workspace.threads),
            "memory_limit": ("max_memory_usage", self.workspace.memory_limit),
        }
        for keyword, (name, limit) in limits.items():
            if limit and self.settings.engine == "auto":
                if link.connection.server_settings[name].readonly:
                    raise UsageError(f"{flag_of(keyword)} sets {name}, which this user may not")
                link.settings[name] = limit
        return link

    def tables(self) -> list[tuple[str, ...]]:
        """Lists the tables. Those of another database are found only with its name."""
        is_qualified = "." in (self.settings.table or "")
        return self.link.rows(
            "SELECT database, name FROM system.tables WHERE NOT is_temporary "
            f"AND ({is_qualified} OR database = currentDatabase()) "
            "ORDER BY database <> currentDatabase(), database, name"
        )

    def all_rows(self) -> str:
        # Until their parts are merged, these tables still hold the rows that later ones replace.
        merges = re.search("Replacing|Collapsing|Summing|Aggregating|Coalescing", self._storage)
        return super().all_rows() + " FINAL" * bool(merges)

    def engine(self, columns: Sequence[Column]) -> LinkedEngine:
        engine = ClickHouseEngine(self.link, self.renamed(columns), columns)
        engine.is_stored = self._storage.endswith("MergeTree")
        return engine

    @cached_property
    def _storage(self) -> str:
        """The ClickHouse table engine, such as MergeTree, or "" for a query."""
        if not self.table_name:
            return ""
        database, name = map(self.dialect.text, self.table_name)
        [(storage,)] = self.link.rows(
            f"SELECT engine FROM system.tables WHERE database = {database} AND name = {name}"
        )
        return str(storage)


open_source = ClickHouseSource
