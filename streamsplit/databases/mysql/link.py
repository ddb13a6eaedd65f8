"""Connects to MySQL or MariaDB, and translates its types and errors."""

import copy
import os
import re
import ssl
from collections.abc import Iterator
from contextlib import (
    ExitStack,
    closing,
    contextmanager,
    suppress,
)
from typing import Any

import pymysql
from pymysql.constants import FIELD_TYPE, FLAG
from pymysql.cursors import SSCursor

from streamsplit.databases.urls import Address
from streamsplit.engines.sql.link import Link
from streamsplit.errors import (
    DataError,
    EngineError,
    StreamsplitError,
    UsageError,
    first_line,
    flag,
)
from streamsplit.values.types import NESTED, TEXT, ValueType

_INTEGER_BITS = {
    FIELD_TYPE.TINY: 8,
    FIELD_TYPE.SHORT: 16,
    FIELD_TYPE.YEAR: 16,
    FIELD_TYPE.INT24: 32,
    FIELD_TYPE.LONG: 32,
    FIELD_TYPE.LONGLONG: 64,
}
_TYPES = {
    FIELD_TYPE.FLOAT: "float32",
    FIELD_TYPE.DOUBLE: "float64",
    FIELD_TYPE.DATE: "date",
    FIELD_TYPE.DATETIME: "timestamp[us]",
    FIELD_TYPE.TIMESTAMP: "timestamp[us,UTC]",
    # A TIME runs from -838 to 838 hours.
    FIELD_TYPE.TIME: "duration[us]",
    FIELD_TYPE.NULL: "null",
}
_STRINGS = {FIELD_TYPE.VARCHAR, FIELD_TYPE.ENUM, FIELD_TYPE.SET}
_STRINGS |= set(range(FIELD_TYPE.TINY_BLOB, FIELD_TYPE.STRING + 1))
_BINARY_CHARSET = 63
_LOST = {0, 1053, 1927, 2006, 2013}
_DATABASE_DENIED = 1044
_DENIED = {1142, 1143}
# Unknown, ambiguous or repeated names, wrong syntax, and a write in a read-only transaction.
_WRONG_CALL = {1046, 1049, 1050, 1052, 1054, 1059, 1060, 1064, 1146, 1166, 1305, 1630, 1792}


def type_of(field: Any) -> ValueType:
    """Maps the description of a column in a reply to our type."""
    code = field.type_code
    is_signed = not field.flags & FLAG.UNSIGNED
    if code in _INTEGER_BITS:
        return ValueType("integer", _INTEGER_BITS[code], is_signed)
    if code == FIELD_TYPE.BIT:
        return ValueType("integer", signed=field.length < 64)
    if code in (FIELD_TYPE.DECIMAL, FIELD_TYPE.NEWDECIMAL):
        # The length has room for the sign and the point.
        precision = field.length - is_signed - bool(field.scale)
        return ValueType("decimal", precision=precision, scale=field.scale)
    if code in _STRINGS:
        return ValueType("binary") if field.charsetnr == _BINARY_CHARSET else TEXT
    return ValueType.parse(_TYPES[code]) if code in _TYPES else NESTED


class _DescribingCursor(SSCursor):
    """A cursor that keeps the server's description of each column.

    DB-API's description tells neither unsigned from signed, nor bytes from text.
    """

    def fields(self) -> list[Any]:
        return list(self._result.fields)  # type: ignore[attr-defined]


class MySQLLink(Link):
    """A link to MySQL or MariaDB over PyMySQL."""

    def cursor(self) -> Any:
        return _DescribingCursor(self.connection)

    def cancel(self, cursor: Any) -> None:
        # The connection is busy, so a twin of it must ask.
        twin = copy.copy(self.connection)
        twin.connect()
        with closing(twin):
            twin.query(f"KILL QUERY {int(self.connection.thread_id())}")

    def translated(self, error: Exception) -> StreamsplitError:
        code, message = None, first_line(error)
        if isinstance(error, pymysql.Error) and len(error.args) == 2:
            code, message = error.args[0], first_line(Exception(error.args[1]))
        if code in _LOST:
            return EngineError(f"lost the connection to MySQL: {message}")
        if code == _DATABASE_DENIED:
            return EngineError(
                f"MySQL: {message}; to write, it needs CREATE TEMPORARY TABLES there"
            )
        if code in _DENIED:
            return EngineError(f"MySQL: {message}; the user needs that right")
        if "exp(1000 + day" in message:
            return DataError(
                "a date has a zero month or day, as in 0000-00-00; leave those rows out with "
                f"{flag('--where')}, or make them NULL in {flag('--query')}"
            )
        return (UsageError if code in _WRONG_CALL else EngineError)(f"MySQL: {message}")

    @contextmanager
    def setting(self, variable: str, sql: str) -> Iterator[None]:
        """Sets a variable of the session for the length of the block."""
        [(before,)] = self.rows(f"SELECT @@{variable} LIMIT 1")
        self.execute(f"SET SESSION {variable} = {sql}")
        try:
            yield
        finally:
            literal = self.connection.escape(before)
            quietly(self.connection.query, f"SET SESSION {variable} = {literal}")

    def has_rownum(self) -> bool:
        """Tells whether the server is MariaDB, of 10.6 or later."""
        [(found,)] = self.rows("SELECT 0 /*M!100601 + 1 */")
        return bool(found)

    def confuses_hours(self) -> bool:
        """Tells whether a subquery would merge the two hours that the session's clock shows alike.

        That is so in MySQL, but not in MariaDB, where a zone has summer time.
        """
        [(zone, version)] = self.rows(
            "SELECT if(@@time_zone = 'SYSTEM', @@system_time_zone, @@time_zone), version()"
        )
        return "MariaDB" not in version and not re.fullmatch(r"UTC|[-+]\d\d:\d\d", zone)

    def describe(self, select: str) -> list[tuple[str, ValueType]]:
        with self.opened() as cursor:
            cursor.execute(f"{select} LIMIT 0")
            return [(field.name, type_of(field)) for field in cursor.fields()]


def connect(database: Any, stack: ExitStack) -> MySQLLink:
    if not isinstance(database, str):
        if database.charset != "utf8mb4" or not database.use_unicode:
            raise UsageError("open the MySQL connection with charset='utf8mb4', or text is lost")
        return MySQLLink(database)
    address = Address.of(database, "MySQL", 1, ["unix_socket", "secure", "ssl_ca", "utc"])
    is_secure = address.is_set("secure") or "ssl_ca" in address.options
    with address.connecting():
        authority = address.options.get("ssl_ca")
        connection = pymysql.connect(
            host=address.host,
            port=address.port or 3306,
            unix_socket=address.options.get("unix_socket"),
            user=address.user,
            # The driver would encode text as Latin-1.
            password=(address.password or os.environ.get("MYSQL_PWD", "")).encode(),
            database=address.name(0),
            ssl=ssl.create_default_context(cafile=authority) if is_secure else None,
            autocommit=True,
            init_command="SET time_zone = '+00:00'" if address.is_set("utc") else None,
            program_name="streamsplit",
        )
    stack.callback(quietly, connection.close)
    return MySQLLink(connection)


def quietly(action: Any, *arguments: Any) -> None:
    """Calls `action` and ignores the driver's errors, to tidy up a connection that may be lost."""
    with suppress(pymysql.Error):
        action(*arguments)
