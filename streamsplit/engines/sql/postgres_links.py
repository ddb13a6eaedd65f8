"""PostgreSQL's two drivers. Neither is imported for a user who has only the other."""

from abc import abstractmethod
from collections.abc import Generator, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import IO, Any

from streamsplit.engines.sql.engine import ROWS_IN_A_PIECE, Records
from streamsplit.engines.sql.link import Link
from streamsplit.errors import EngineError, StreamsplitError, UsageError, first_line

# libpq's number for a connection that is in no transaction.
_IDLE = 0


class PostgresLink(Link):
    """What the source, the engine and the output need of either driver."""

    right = "SELECT"
    """What a refusal says that the role lacks."""

    @property
    def is_idle(self) -> bool:
        return bool(self.connection.info.transaction_status == _IDLE)

    @abstractmethod
    def cursor(self, name: str | None = None) -> Any:
        """With a name, the server holds the reply and hands it over in pieces."""

    @abstractmethod
    def transaction(self, commits: bool) -> AbstractContextManager[Any]:
        """Or a savepoint, within the user's own transaction."""

    @abstractmethod
    def copy(self, statement: str, content: IO[bytes]) -> None:
        """Runs COPY ... FROM STDIN."""

    def start(self, cursor: Any, sql: str) -> None:
        cursor.execute(sql)

    def run(self, sql: str, bounded: bool = True) -> Generator[Records, None, None]:
        # A named cursor keeps memory bounded, but it also rules out a parallel plan.
        with self.errors(), self.cursor(None if bounded else "streamsplit") as cursor:
            self.start(cursor, sql)
            while rows := cursor.fetchmany(ROWS_IN_A_PIECE):
                yield rows

    def execute(self, sql: str) -> None:
        self.fields(sql)

    def fields(self, sql: str) -> list[Any]:
        """The description of its reply's columns."""
        with self.errors(), self.cursor() as cursor:
            self.start(cursor, sql)
            return list(cursor.description or ())

    def translated(self, error: Exception) -> StreamsplitError:
        message = first_line(error)
        state = getattr(error, "sqlstate", None) or getattr(error, "pgcode", None) or ""
        if self.connection.closed or state.startswith(("08", "57P")):
            return EngineError(f"lost the connection to PostgreSQL: {message}")
        if state == "42501":
            return EngineError(f"PostgreSQL: {message}; the role needs {self.right} on it")
        blame = UsageError if state.startswith(("42", "3F", "25006")) else EngineError
        return blame(f"PostgreSQL: {message}")


class PsycopgLink(PostgresLink):
    """Over psycopg 3, which cancels a query on Ctrl-C by itself."""

    def cursor(self, name: str | None = None) -> Any:
        import psycopg
        from psycopg.rows import tuple_row

        if name:
            return psycopg.ServerCursor(self.connection, name, row_factory=tuple_row)
        return psycopg.Cursor(self.connection, row_factory=tuple_row)

    def start(self, cursor: Any, sql: str) -> None:
        # The binary protocol also refuses a second statement in the user's SQL.
        cursor.execute(sql, binary=True, **({} if hasattr(cursor, "name") else {"prepare": False}))

    @contextmanager
    def transaction(self, commits: bool) -> Iterator[None]:
        import psycopg

        try:
            with self.connection.transaction(force_rollback=not commits):
                yield
        except psycopg.Error as error:
            raise self.translated(error) from error

    def copy(self, statement: str, content: IO[bytes]) -> None:
        with self.errors(), self.cursor() as cursor, cursor.copy(statement) as copy:
            copy.write(content.read())


class Psycopg2Link(PostgresLink):
    """Over psycopg2."""

    def cursor(self, name: str | None = None) -> Any:
        from psycopg2.extensions import cursor

        return self.connection.cursor(name, cursor_factory=cursor)

    @contextmanager
    def transaction(self, commits: bool) -> Iterator[None]:
        connection = self.connection
        is_own = self.is_idle
        autocommit = connection.autocommit
        if is_own:
            # The driver then begins a transaction with the next statement.
            connection.autocommit = False
        else:
            self.execute("SAVEPOINT streamsplit")
        is_kept = False
        try:
            yield
            if commits:
                with self.errors():
                    if is_own:
                        connection.commit()
                    else:
                        self.execute("RELEASE streamsplit")
                is_kept = True
        finally:
            with suppress(StreamsplitError), self.errors():
                if is_own:
                    connection.rollback()
                    connection.autocommit = autocommit
                elif not is_kept:
                    self.execute("ROLLBACK TO streamsplit; RELEASE streamsplit")

    def copy(self, statement: str, content: IO[bytes]) -> None:
        with self.errors(), self.cursor() as cursor:
            cursor.copy_expert(statement, content)
