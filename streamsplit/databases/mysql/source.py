"""A MySQL or MariaDB table or query, read in one snapshot."""

import re
from collections.abc import Sequence
from typing import Any

import pymysql

from streamsplit.databases.mysql.dialect import MYSQL
from streamsplit.databases.mysql.engine import MariaDBEngine, MySQLEngine
from streamsplit.databases.mysql.link import MySQLLink, connect, quietly
from streamsplit.databases.source import ServerSource
from streamsplit.databases.tables import refuse_limits
from streamsplit.engines.sql.link import Link, LinkedEngine
from streamsplit.errors import DataError
from streamsplit.sources.base import mentioned
from streamsplit.values.types import Column

_IN_A_TRANSACTION = 1568
_MAY_READ_A_CLOCK = re.compile(
    r"(?i)\b(now|cur(date|time|rent_\w+)|sysdate|localtime\w*|\w*unix\w+)\b"
)


class MySQLSource(ServerSource):
    """A MySQL table or query, reached by a URL or a PyMySQL connection."""

    dialect = MYSQL
    link: MySQLLink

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
        self.workspace.enter_context(link.setting("sql_select_limit", str(2**64 - 1)))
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
        moments = [column.name for column in columns if column.type.zoned]
        if moments and self.link.confuses_hours():
            self._tell_hours_apart(moments)
        engine = MariaDBEngine if self.link.has_rownum() else MySQLEngine
        return engine(self.link, self.renamed(columns), columns)

    def _tell_hours_apart(self, moments: Sequence[str]) -> None:
        """Reads in UTC, unless that would change the user's SQL. Then no row may be in doubt."""
        if not self._depends_on_the_zone():
            self.workspace.enter_context(self.link.setting("time_zone", "'+00:00'"))
            return
        for name in moments:
            clock = MYSQL.quote(name)
            hours = (f"from_unixtime(unix_timestamp({clock}) {sign} 3600)" for sign in "+-")
            is_twice = f"{clock} IN ({', '.join(hours)})"
            if self.link.rows(f"SELECT 1 FROM ({self.relation}) AS t WHERE {is_twice} LIMIT 1"):
                raise DataError(
                    f"column {name!r} has times in the hour that comes twice when summer time "
                    "ends, which MySQL confuses in this session's zone; add utc=true to the URL, "
                    "and write the times in your SQL in UTC"
                )

    def _depends_on_the_zone(self) -> bool:
        if self.table_name is None:
            return True
        schema, table = map(MYSQL.text, self.table_name)
        is_view = self.link.rows(
            "SELECT 1 FROM information_schema.views "
            f"WHERE table_schema = {schema} AND table_name = {table}"
        )
        zoned = [name for name, kind in zip(self.names, self._types, strict=True) if kind.zoned]
        where = self.settings.where or ""
        return bool(is_view or mentioned(zoned, where) or _MAY_READ_A_CLOCK.search(where))


open_source = MySQLSource
