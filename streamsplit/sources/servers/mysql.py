"""A MySQL or MariaDB table or query, read in one snapshot."""

import os
import ssl
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import Any

import pymysql

from streamsplit.engines.sql.link import Link, LinkedEngine
from streamsplit.engines.sql.mysql import MySQLEngine, MySQLLink, type_of
from streamsplit.errors import UsageError
from streamsplit.sources.databases import refuse_limits
from streamsplit.sources.servers.source import ServerSource
from streamsplit.sources.servers.urls import Address
from streamsplit.values.other_dialects import MYSQL
from streamsplit.values.types import Column, ValueType

_IN_A_TRANSACTION = 1568


def connect(database: Any, stack: ExitStack) -> MySQLLink:
    if not isinstance(database, str):
        if database.charset != "utf8mb4" or not database.use_unicode:
            raise UsageError("open the MySQL connection with charset='utf8mb4', or text is lost")
        return MySQLLink(database)
    address = Address.of(database, "MySQL", 1, ["unix_socket", "secure", "ssl_ca"])
    is_secure = address.is_set("secure") or "ssl_ca" in address.options
    with address.connecting():
        context = ssl.create_default_context(cafile=address.options.get("ssl_ca"))
        connection = pymysql.connect(
            host=address.host,
            port=address.port or 3306,
            unix_socket=address.options.get("unix_socket"),
            user=address.user,
            # The driver would encode text as Latin-1.
            password=(address.password or os.environ.get("MYSQL_PWD", "")).encode(),
            database=address.name(0),
            ssl=context if is_secure else None,
            autocommit=True,
            program_name="streamsplit",
        )
    stack.callback(_quietly, connection.close)
    return MySQLLink(connection)


def _quietly(action: Any, *arguments: Any) -> None:
    """For tidying up after a connection that may be lost."""
    with suppress(pymysql.Error):
        action(*arguments)


class MySQLSource(ServerSource):
    """A URL or a PyMySQL connection."""

    dialect = MYSQL

    def linked(self, database: Any) -> Link:
        refuse_limits(self.settings, "mysql", ["memory_limit", "threads"], "MySQL")
        link = connect(database, self.workspace)
        connection = link.connection
        with link.errors():
            try:
                connection.query("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            except pymysql.Error as error:
                if error.args[0] != _IN_A_TRANSACTION:
                    raise
                # The user's own transaction is left open, and its snapshot rules apply.
            else:
                connection.query("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY")
                self.workspace.callback(_quietly, connection.rollback)
        # A session's own limit would cut every reply short in silence.
        [(limit,)] = link.rows("SELECT @@sql_select_limit LIMIT 1")
        link.execute(f"SET sql_select_limit = {2**64 - 1}")
        self.workspace.callback(_quietly, connection.query, f"SET sql_select_limit = {int(limit)}")
        return link

    def tables(self) -> list[tuple[str, ...]]:
        """Tables of another database are found only with its name."""
        is_qualified = "." in (self.settings.table or "")
        return self.link.rows(
            "SELECT table_schema, table_name FROM information_schema.tables "
            f"WHERE {is_qualified} OR table_schema = database() "
            "ORDER BY table_schema <> database(), 1, 2"
        )

    def described(self, sql: str) -> list[tuple[str, ValueType]]:
        with self.link.opened() as cursor:
            cursor.execute(f"{sql} LIMIT 0")
            return [(field.name, type_of(field)) for field in cursor.fields()]

    def engine(self, columns: Sequence[Column]) -> LinkedEngine:
        return MySQLEngine(self.link, self.renamed(columns), columns)
