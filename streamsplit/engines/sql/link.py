"""What the drivers of database servers have in common."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from streamsplit.engines.sql.engine import ROWS_IN_A_PIECE, Records, SqlEngine
from streamsplit.errors import StreamsplitError
from streamsplit.values.types import NULL, Column, ValueType

TableName = tuple[str, ...]
"""A table's name with whatever catalog and schema the database has, outermost first."""


class Link(ABC):
    """An open connection. It runs SQL, stops it when it must, and raises only our errors."""

    def __init__(self, connection: Any) -> None:
        self.connection = connection

    @abstractmethod
    def translated(self, error: Exception) -> StreamsplitError: ...

    def cursor(self) -> Any:
        """Returns a DB-API cursor that streams tuples."""
        return self.connection.cursor()

    def cancel(self, cursor: Any) -> None:  # noqa: B027
        """Stops a query on the server, if closing its cursor would not."""

    def describe(self, select: str) -> list[tuple[str, ValueType]]:
        """Returns the name and type of each column of a SELECT, without running it."""
        with self.opened() as cursor:
            return [(field[0], NULL) for field in cursor.execute(f"{select} LIMIT 0").description]

    @contextmanager
    def errors(self) -> Iterator[None]:
        try:
            yield
        except (StreamsplitError, MemoryError):
            raise
        except Exception as error:
            # Drivers let the errors of their sockets and HTTP libraries through.
            raise self.translated(error) from error

    @contextmanager
    def opened(self) -> Iterator[Any]:
        """Yields a cursor, whose query is stopped if it is left early, as on Ctrl-C."""
        with self.errors():
            cursor = self.cursor()
            try:
                yield cursor
            except BaseException as error:
                with suppress(Exception):
                    if not isinstance(error, Exception):
                        self.cancel(cursor)
                with suppress(Exception):
                    cursor.close()
                raise
            cursor.close()

    def run(self, sql: str) -> Generator[Records, None, None]:
        with self.opened() as cursor:
            cursor.execute(sql)
            while rows := cursor.fetchmany(ROWS_IN_A_PIECE):
                yield rows

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        return [tuple(row) for rows in self.run(sql) for row in rows]

    def execute(self, sql: str) -> None:
        """Runs a statement that gives no rows."""
        with self.opened() as cursor:
            cursor.execute(sql)


class LinkedEngine(SqlEngine):
    """Counts on a server, over a link that its source opens and closes."""

    def __init__(self, link: Link, table: str, columns: Sequence[Column]) -> None:
        super().__init__(table, columns)
        self.link = link

    def run(self, sql: str, bounded: bool) -> Generator[Records, None, None]:
        return self.link.run(sql)
