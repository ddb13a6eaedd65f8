"""A MySQL or MariaDB table or query, read in one snapshot."""

from collections.abc import Sequence
from typing import Any

import pymysql

from streamsplit.databases.mysql.dialect import MYSQL
from streamsplit.databases.mysql.engine import MySQLEngine
from streamsplit.databases.mysql.link import connect, quietly
from streamsplit.databases.source import ServerSource
from streamsplit.databases.tables import refuse_limits
from streamsplit.engines.sql.link import Link, LinkedEngine
from streamsplit.values.types import Column

_IN_A_TRANSACTION = 1568


class MySQLSource(ServerSource):
    """A MySQL table or query, reached by a URL or a PyMySQL connection."""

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
                self.workspace.callback(quietly, connection.rollback)
        # A session's own limit would cut every reply short in silence.
        [(limit,)] = link.rows("SELECT @@sql_select_limit LIMIT 1")
        link.execute(f"SET sql_select_limit = {2**64 - 1}")
        self.workspace.callback(quietly, connection.query, f"SET sql_select_limit = {int(limit)}")
        return link

    def tables(self) -> list[tuple[str, ...]]:
        """Lists the tables. Those of another database are found only with its name."""
        is_qualified = "." in (self.settings.table or "")
        return self.link.rows(
            "SELECT table_schema, table_name FROM information_schema.tables "
            f"WHERE {is_qualified} OR table_schema = database() "
            "ORDER BY table_schema <> database(), 1, 2"
        )

    def engine(self, columns: Sequence[Column]) -> LinkedEngine:
        return MySQLEngine(self.link, self.renamed(columns), columns)


open_source = MySQLSource
