"""Connects to PostgreSQL through either of two drivers, and translates its types and errors."""

import re
from abc import abstractmethod
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from types import SimpleNamespace
from typing import IO, Any
from urllib.parse import unquote

from streamsplit.engines.sql.engine import ROWS_IN_A_PIECE, Records
from streamsplit.engines.sql.link import Link
from streamsplit.errors import EngineError, StreamsplitError, UsageError, first_line, import_extra
from streamsplit.sources.base import is_a
from streamsplit.values.types import MONEY, NESTED, ValueType

# libpq's number for a connection that is in no transaction.
_IDLE = 0


_TYPES = {
    "int2": "int16",
    "int4": "int32",
    "int8": "int64",
    "float4": "float32",
    "float8": "float64",
    "bool": "boolean",
    "text": "text",
    "varchar": "text",
    "bytea": "binary",
    "date": "date",
    "time": "time[us]",
    "timestamp": "timestamp[us]",
    "timestamptz": "timestamp[us,UTC]",
    "interval": "duration[us]",
}


def type_of(name: str, category: str, precision: int | None, scale: int | None) -> ValueType:
    """Maps a row of pg_type, with the column's own precision and scale, to our type."""
    if name == "money":
        return MONEY
    if name == "numeric":
        if precision is None or scale is None or not 0 <= scale <= precision:
            return ValueType("decimal")
        return ValueType("decimal", precision=precision, scale=scale)
    if name in _TYPES:
        return ValueType.parse(_TYPES[name])
    # Enums, strings and network addresses, and UUIDs.
    return ValueType("label") if category in "ESI" or name == "uuid" else NESTED


class PostgresLink(Link):
    """What the source, the engine and the output need of either driver."""

    right = "SELECT"
    """What a refusal says that the role lacks."""

    @property
    def is_idle(self) -> bool:
        return bool(self.connection.info.transaction_status == _IDLE)

    @abstractmethod
    def cursor(self, name: str | None = None) -> Any:
        """Opens a cursor. With a name, the server holds the reply and hands it over in pieces."""

    @abstractmethod
    def transaction(self, commits: bool) -> AbstractContextManager[Any]:
        """Opens a transaction, or a savepoint within the user's own."""

    @abstractmethod
    def copy(self, statement: str, content: IO[bytes]) -> None:
        """Runs COPY ... FROM STDIN."""

    @abstractmethod
    def copy_out(self, statement: str, take: Callable[[bytes], None]) -> None:
        """Runs COPY ... TO STDOUT, and hands over one row at a time."""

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
        """Returns the description of the columns of a query's reply."""
        with self.errors(), self.cursor() as cursor:
            self.start(cursor, sql)
            return list(cursor.description or ())

    def describe(self, select: str) -> list[tuple[str, ValueType]]:
        fields = self.fields(f"{select} LIMIT 0")
        listed = ",".join(str(field.type_code) for field in fields)
        kinds = {
            oid: (name, category)
            for oid, name, category in self.rows(
                "SELECT oid, CAST(typname AS TEXT), CAST(typcategory AS TEXT) "
                f"FROM pg_catalog.pg_type WHERE oid = ANY('{{{listed}}}')"
            )
        }
        return [(f.name, type_of(*kinds[f.type_code], f.precision, f.scale)) for f in fields]

    def tables(self, is_qualified: bool) -> list[tuple[str, ...]]:
        """Lists the tables. Those outside the search path are found only with their schema."""
        return self.rows(
            "SELECT CAST(nspname AS TEXT), CAST(relname AS TEXT) FROM pg_catalog.pg_class c "
            "JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace "
            "WHERE relkind IN ('r', 'v', 'm', 'p', 'f') "
            "AND nspname NOT IN ('pg_catalog', 'information_schema') "
            f"AND (pg_catalog.pg_table_is_visible(c.oid) OR {is_qualified}) ORDER BY 1, 2"
        )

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
    """A link over psycopg 3, which cancels a query on Ctrl-C by itself."""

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

    def copy_out(self, statement: str, take: Callable[[bytes], None]) -> None:
        with self.errors(), self.cursor() as cursor, cursor.copy(statement) as copy:
            deque(map(take, copy), maxlen=0)


class Psycopg2Link(PostgresLink):
    """A link to PostgreSQL over psycopg2."""

    def cursor(self, name: str | None = None) -> Any:
        from psycopg2.extensions import cursor

        return self.connection.cursor(name, cursor_factory=cursor)

    @contextmanager
    def transaction(self, commits: bool) -> Iterator[None]:
        connection = self.connection
        is_outermost = self.is_idle
        autocommit = connection.autocommit
        if is_outermost:
            # The driver then begins a transaction with the next statement.
            connection.autocommit = False
        else:
            self.execute("SAVEPOINT streamsplit")
        is_kept = False
        try:
            yield
            if commits:
                with self.errors():
                    if is_outermost:
                        connection.commit()
                    else:
                        self.execute("RELEASE streamsplit")
                is_kept = True
        finally:
            with suppress(StreamsplitError), self.errors():
                if is_outermost:
                    connection.rollback()
                    connection.autocommit = autocommit
                elif not is_kept:
                    self.execute("ROLLBACK TO streamsplit; RELEASE streamsplit")

    def copy(self, statement: str, content: IO[bytes]) -> None:
        with self.errors(), self.cursor() as cursor:
            cursor.copy_expert(statement, content)

    def copy_out(self, statement: str, take: Callable[[bytes], None]) -> None:
        with self.errors(), self.cursor() as cursor:
            cursor.copy_expert(statement, SimpleNamespace(write=take))


def connect(database: Any, stack: ExitStack) -> PostgresLink:
    if isinstance(database, str):
        database = _connect(database)
        stack.callback(database.close)
    if is_a(database, "psycopg", "Connection"):
        return PsycopgLink(database)
    if database.encoding != "UTF8":
        raise UsageError("open the psycopg2 connection with client_encoding='UTF8'")
    return Psycopg2Link(database)


def _connect(url: str) -> Any:
    import_extra("psycopg", "postgres")
    import psycopg
    from psycopg.conninfo import conninfo_to_dict

    # libpq quotes the URL in its errors, and takes the rest of a password for the host.
    credentials = re.match(r"[^/]*//[^:/?]*:(?!\d+(?:[/?,]|$))(.*)@", url)
    try:
        if credentials and re.search("[/@]", credentials[1]):
            raise psycopg.ProgrammingError
        parameters = conninfo_to_dict(url)
    except psycopg.ProgrammingError:
        raise UsageError(
            "the PostgreSQL URL is not valid; percent-encode any / @ or % in the password"
        ) from None
    try:
        return psycopg.connect(url, autocommit=True, fallback_application_name="streamsplit")
    except psycopg.Error as error:
        message = first_line(error)
        password = str(parameters.get("password") or "")
        for secret in filter(None, (password, unquote(password))):
            message = message.replace(secret, "***")
        raise EngineError(f"cannot connect to PostgreSQL: {message}") from None
