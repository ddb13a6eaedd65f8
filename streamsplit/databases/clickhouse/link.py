"""Connects to ClickHouse, and translates its types and errors."""

import os
import re
import uuid
from collections.abc import Generator, Sequence
from contextlib import ExitStack, suppress
from typing import Any
from urllib.parse import unquote

import clickhouse_connect
from clickhouse_connect.driver.exceptions import OperationalError

from streamsplit.databases.urls import Address
from streamsplit.engines.sql.engine import Records
from streamsplit.engines.sql.link import Link
from streamsplit.errors import (
    DataError,
    EngineError,
    StreamsplitError,
    UsageError,
    first_line,
    flag,
    import_extra,
)
from streamsplit.sources.base import is_a
from streamsplit.values.types import NESTED, ValueType

_TYPES = {
    "Bool": "boolean",
    "String": "text",
    "Date": "date",
    "Date32": "date",
    "Nothing": "null",
    "UUID": "label",
    "IPv4": "label",
    "IPv6": "label",
}
_WRONG_CALL = re.compile(r"\((UNKNOWN_\w+|SYNTAX_ERROR|ILLEGAL_TYPE_OF_ARGUMENT|READONLY)\)")
_WRAPPED = re.compile(r"(?:Nullable\(|LowCardinality\(|SimpleAggregateFunction\(\w+, )(.*)\)", re.S)
# Room for the SQL of many features or groups. The usual limit is 256 KB.
_LONG_QUERIES = {"max_query_size": 1 << 26, "max_ast_elements": 10**7}
_LONG_QUERIES |= {"max_expanded_ast_elements": 10**7}


def bare_type(name: str) -> str:
    """Strips a type's name of what only says how its values are stored."""
    while wrapped := _WRAPPED.fullmatch(name):
        name = wrapped[1]
    return name


def type_of(name: str, is_utc: bool) -> ValueType:
    """Maps a ClickHouse type to ours.

    Every timestamp is a moment. In a UTC session, one with no zone is also a clock's reading.
    """
    name = bare_type(name)
    if re.fullmatch(r"U?Int(8|16|32|64)|Int128|Float(32|64)|Decimal\(\d+, \d+\)", name):
        return ValueType.parse(name.lower().replace(" ", ""))
    if clock := re.fullmatch(r"DateTime(?:64)?(?:\((\d)?(?:, )?('.*')?\))?", name):
        tick = ("s", "ms", "us", "ns")[(int(clock[1] or 0) + 2) // 3]
        return ValueType("timestamp", tick=tick, zoned=bool(clock[2]) or not is_utc)
    if name.startswith(("Enum", "FixedString")):
        return ValueType("label")
    return ValueType.parse(_TYPES[name]) if name in _TYPES else NESTED


class ClickHouseLink(Link):
    """A link over a client of clickhouse-connect, to a server or to the embedded chdb."""

    def __init__(self, connection: Any) -> None:
        super().__init__(connection)
        self.settings: dict[str, Any] = {}
        """Sent with each query."""

    @property
    def is_embedded(self) -> bool:
        return bool(self.connection.uri.startswith("chdb:"))

    def run(self, sql: str) -> Generator[Records, None, None]:
        name = f"streamsplit-{uuid.uuid4()}"
        with self.errors():
            try:
                # As bytes, because the driver would turn text that is not UTF-8 into hex digits.
                with self.connection.query_column_block_stream(
                    sql,
                    settings=self.settings | {"query_id": name},
                    query_formats={"String": "bytes"},
                    use_none=True,
                ) as blocks:
                    for block in blocks:
                        if len(block[0]):
                            yield list(zip(*map(_decoded, block), strict=True))
            except (KeyboardInterrupt, GeneratorExit):
                with suppress(Exception):
                    self.cancel(name)
                raise

    def execute(self, sql: str) -> None:
        name = f"streamsplit-{uuid.uuid4()}"
        with self.errors():
            try:
                self.connection.command(sql, settings=self.settings | {"query_id": name})
            except KeyboardInterrupt:
                with suppress(Exception):
                    self.cancel(name)
                raise

    def cancel(self, cursor: Any) -> None:
        """Kills the query, whose name stands for its cursor.

        Its session is busy, so another asks.
        """
        if not self.is_embedded:
            kill = f"KILL QUERY WHERE query_id = '{cursor}' ASYNC"
            self.connection.command(kill, settings={"session_id": cursor})

    def translated(self, error: Exception) -> StreamsplitError:
        message = re.sub(r"^.*?DB::Exception: ", "", first_line(error))
        message = re.sub(r"(?i)\.? in scope .*", "", message)[:400]
        if isinstance(error, UnicodeDecodeError):
            return DataError(f"a String is not UTF-8 text; use hex() on it in {flag('--query')}")
        if isinstance(error, OperationalError):
            return EngineError(f"lost the connection to ClickHouse: {message}")
        blame = UsageError if _WRONG_CALL.search(str(error)) else EngineError
        return blame(f"ClickHouse: {message}")

    def is_in_utc(self) -> bool:
        [(zone,)] = self.rows("SELECT timezone()")
        return zone in ("UTC", "Etc/UTC")

    def describe(self, select: str) -> list[tuple[str, ValueType]]:
        is_utc = self.is_in_utc()
        return [(name, type_of(kind, is_utc)) for name, kind, *_ in self.described(f"({select})")]

    def described(self, table: str) -> Sequence[Any]:
        """Returns the rows of DESCRIBE, which cannot be streamed."""
        with self.errors():
            reply = self.connection.query(f"DESCRIBE {table}", settings=self.settings)
        rows: Sequence[Any] = reply.result_rows
        return rows


def _decoded(cells: Sequence[Any]) -> Sequence[Any]:
    if not isinstance(next((cell for cell in cells if cell is not None), None), bytes):
        return cells
    return [None if cell is None else cell.decode() for cell in cells]


def embedded_folder(url: str) -> str:
    return os.path.expanduser(unquote(url.removeprefix("chdb://")))


def connect(database: Any, stack: ExitStack) -> ClickHouseLink:
    if isinstance(database, str):
        database = _embedded(database) if database.startswith("chdb:") else _remote(database)
        stack.callback(database.close)
    elif is_a(database, "clickhouse_connect.dbapi.connection", "Connection"):
        database = database.client
    link = ClickHouseLink(database)
    # A client's own limit would cut every reply short in silence.
    stack.callback(setattr, database, "query_limit", database.query_limit)
    database.query_limit = 0
    _ask_for_all_rows(link)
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


def _ask_for_all_rows(link: ClickHouseLink) -> None:
    """Overrides the settings that cut a reply short in silence, or raises if it may not."""
    known = link.connection.server_settings
    safe = {name: "throw" for name in known if "_overflow_mode" in name}
    safe |= dict.fromkeys(("limit", "offset", "skip_unavailable_shards"), "0")
    link.settings |= {n: v for n, v in safe.items() if n in known and not known[n].readonly}
    tests = (f"toString(getSetting('{n}')) IN ('{value}', 'false')" for n, value in safe.items())
    reply = link.rows(f"SELECT {', '.join(tests)}")
    unsafe = [n for n, is_safe in zip(safe, reply[0], strict=True) if not is_safe] if reply else []
    if unsafe or not reply:
        raise UsageError(
            f"with this ClickHouse user's setting {(unsafe or ['offset'])[0]}, a query may give "
            "only part of its rows, and the user may not change it; connect as another"
        )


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
