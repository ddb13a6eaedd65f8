"""A ClickHouse table or query. It has no snapshot, so each round is checked against the last."""

import os
import re
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cached_property
from typing import Any
from urllib.parse import unquote

import clickhouse_connect

from streamsplit.engines.sql.clickhouse import ClickHouseEngine, ClickHouseLink, type_of
from streamsplit.engines.sql.link import Link, LinkedEngine
from streamsplit.errors import (
    DataError,
    EngineError,
    UsageError,
    first_line,
    flag,
    flag_of,
    import_extra,
    warn,
)
from streamsplit.sources.servers.source import ServerSource
from streamsplit.sources.servers.urls import Address
from streamsplit.values.other_dialects import CLICKHOUSE
from streamsplit.values.types import Column, ValueType

# Room for the SQL of many features or groups. The usual limit is 256 KB.
_LONG_QUERIES = {"max_query_size": 1 << 26, "max_ast_elements": 10**7}
_LONG_QUERIES |= {"max_expanded_ast_elements": 10**7}


def embedded_folder(url: str) -> str:
    return os.path.expanduser(unquote(url.removeprefix("chdb://")))


def connect(database: Any, stack: ExitStack) -> ClickHouseLink:
    if isinstance(database, str):
        database = _embedded(database) if database.startswith("chdb:") else _remote(database)
        stack.callback(database.close)
    link = ClickHouseLink(database)
    # A client's own limit would cut every reply short in silence.
    stack.callback(setattr, database, "query_limit", database.query_limit)
    database.query_limit = 0
    for name, size in _LONG_QUERIES.items():
        setting = database.server_settings.get(name)
        if not setting or setting.readonly:
            continue
        if link.is_embedded:
            # There a query's own settings are read only after it is parsed.
            [(before,)] = link.rows(f"SELECT getSetting('{name}')")
            database.command(f"SET {name} = {size}")
            stack.callback(database.command, f"SET {name} = {before}")
        else:
            link.settings[name] = size
    return link


def _embedded(url: str) -> Any:
    import_extra("chdb", "chdb")
    try:
        return clickhouse_connect.get_client(interface="chdb", path=embedded_folder(url))
    except Exception as error:
        raise EngineError(f"cannot open {url}: {first_line(error)}") from error


def _remote(url: str) -> Any:
    address = Address.of(url, "ClickHouse", 1, ["secure"])
    with address.connecting():
        return clickhouse_connect.get_client(
            host=address.host,
            port=address.port,
            username=address.user,
            password=address.password or os.environ.get("CLICKHOUSE_PASSWORD", ""),
            database=address.name(0),
            secure=address.is_set("secure"),
            client_name="streamsplit",
            # A scan of a large table may send nothing for long.
            send_receive_timeout=24 * 3600,
        )


def is_in_utc(link: Link) -> bool:
    [(zone,)] = link.rows("SELECT timezone()")
    return zone in ("UTC", "Etc/UTC")


def described(link: Link, sql: str) -> list[tuple[str, ValueType]]:
    is_utc = is_in_utc(link)
    with link.errors():
        fields = link.connection.query(f"DESCRIBE ({sql})").result_rows
    return [(name, type_of(kind, is_utc)) for name, kind, *_ in fields]


class ClickHouseSource(ServerSource):
    """A URL or a client of clickhouse-connect."""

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
        """Tables of another database are found only with its name."""
        is_qualified = "." in (self.settings.table or "")
        return self.link.rows(
            "SELECT database, name FROM system.tables WHERE NOT is_temporary "
            f"AND ({is_qualified} OR database = currentDatabase()) "
            "ORDER BY database <> currentDatabase(), database, name"
        )

    def described(self, sql: str) -> list[tuple[str, ValueType]]:
        return described(self.link, sql)

    def engine(self, columns: Sequence[Column]) -> LinkedEngine:
        engine = ClickHouseEngine(self.link, self.renamed(columns), columns)
        engine.is_stored = self._storage.endswith("MergeTree")
        return engine

    @cached_property
    def _storage(self) -> str:
        """The engine of its table. A query has none."""
        if not self.table_name:
            return ""
        database, name = map(self.dialect.text, self.table_name)
        [(storage,)] = self.link.rows(
            f"SELECT engine FROM system.tables WHERE database = {database} AND name = {name}"
        )
        if re.search("Replacing|Collapsing|Summing|Aggregating|Coalescing", storage):
            warn(
                f"{self.table_name[-1]!r} is a {storage}, and rows that it has not merged yet all "
                f"count; to count the merged ones, select from it with FINAL in {flag('--query')}"
            )
        return str(storage)
