"""Connects to Trino, and translates its types and errors."""

import getpass
import os
import re
from typing import Any

from trino.auth import BasicAuthentication
from trino.dbapi import Connection
from trino.exceptions import TrinoConnectionError, TrinoQueryError, TrinoUserError

from streamsplit.databases.urls import Address
from streamsplit.engines.sql.link import Link
from streamsplit.errors import EngineError, StreamsplitError, UsageError, first_line
from streamsplit.values.types import NESTED, ValueType

_TYPES = {
    "tinyint": "int8",
    "smallint": "int16",
    "integer": "int32",
    "bigint": "int64",
    "real": "float32",
    "double": "float64",
    "boolean": "boolean",
    "varchar": "text",
    "varbinary": "binary",
    "date": "date",
    "interval day to second": "duration[ms]",
    "unknown": "null",
    "char": "label",
    "uuid": "label",
    "ipaddress": "label",
}


def type_of(name: str) -> ValueType:
    name = name.lower()
    if name.startswith("decimal("):
        return ValueType.parse(name.replace(" ", ""))
    if clock := re.fullmatch(r"(time|timestamp)(?:\((\d)\))?( with time zone)?", name):
        if clock[1] == "time" and clock[3]:
            return NESTED
        tick = ("ms", "ms", "us", "ns")[(int(clock[2] or 3) + 2) // 3]
        return ValueType.parse(f"{clock[1]}[{tick}{',UTC' if clock[3] else ''}]")
    name = re.sub(r"\(\d+\)$", "", name)
    return ValueType.parse(_TYPES[name]) if name in _TYPES else NESTED


class TrinoLink(Link):
    """A link over Trino's own client. Closing a cursor cancels its query."""

    def cursor(self) -> Any:
        return self.connection.cursor(legacy_primitive_types=False)

    def translated(self, error: Exception) -> StreamsplitError:
        if isinstance(error, TrinoConnectionError):
            return EngineError(f"cannot reach Trino: {first_line(error)}")
        if not isinstance(error, TrinoQueryError):
            return EngineError(f"Trino: {first_line(error)}")
        # The place is one in our SQL, which the user has not seen.
        message = re.sub(r"^line \d+:\d+: ", "", first_line(Exception(error.message)))
        is_wrong = isinstance(error, TrinoUserError) and error.error_name != "PERMISSION_DENIED"
        return (UsageError if is_wrong else EngineError)(f"Trino: {message}")

    def describe(self, select: str) -> list[tuple[str, ValueType]]:
        with self.opened() as cursor:
            cursor.execute(f"{select} LIMIT 0").fetchall()
            return [(field.name, type_of(field.type_code)) for field in cursor.description]


def connect(url: str) -> Connection:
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
