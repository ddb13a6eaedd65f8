"""Counting in ClickHouse. Its SQL needs no setting, as a read-only user may change none."""

import re
import uuid
from collections.abc import Generator, Sequence
from contextlib import suppress
from typing import Any

from clickhouse_connect.driver.exceptions import OperationalError

from streamsplit.engines.sql.engine import Records
from streamsplit.engines.sql.link import Link, LinkedEngine
from streamsplit.engines.sql.query import CountQuery
from streamsplit.errors import (
    DataError,
    EngineError,
    StreamsplitError,
    UsageError,
    first_line,
    flag,
)
from streamsplit.search.request import Request
from streamsplit.values.other_dialects import CLICKHOUSE
from streamsplit.values.types import NESTED, Column, ValueType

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
_FROM_TICKS = {"ms": "Milli", "us": "Micro", "ns": "Nano"}


def unwrapped(name: str) -> str:
    """A type's name without what only says how its values are stored."""
    while wrapped := _WRAPPED.fullmatch(name):
        name = wrapped[1]
    return name


def type_of(name: str, is_utc: bool) -> ValueType:
    """Every timestamp is a moment. In a UTC session, one with no zone is also a clock's reading."""
    name = unwrapped(name)
    if re.fullmatch(r"U?Int(8|16|32|64)|Int128|Float(32|64)|Decimal\(\d+, \d+\)", name):
        return ValueType.parse(name.lower().replace(" ", ""))
    if clock := re.fullmatch(r"DateTime(?:64)?(?:\((\d)?(?:, )?('.*')?\))?", name):
        tick = ("s", "ms", "us", "ns")[(int(clock[1] or 0) + 2) // 3]
        return ValueType("timestamp", tick=tick, zoned=bool(clock[2]) or not is_utc)
    if name.startswith(("Enum", "FixedString")):
        return ValueType("label")
    return ValueType.parse(_TYPES[name]) if name in _TYPES else NESTED


class ClickHouseLink(Link):
    """Over a client of clickhouse-connect, to a server or to the embedded chdb."""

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
        """The query's name stands for its cursor. Its session is busy, so another must ask."""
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


def _decoded(cells: Sequence[Any]) -> Sequence[Any]:
    if not isinstance(next((cell for cell in cells if cell is not None), None), bytes):
        return cells
    return [None if cell is None else cell.decode() for cell in cells]


class ClickHouseEngine(LinkedEngine):
    """Its CAST refuses NULL, so casts are to nullable types or by functions."""

    dialect = CLICKHOUSE
    double_type = "Nullable(Float64)"
    integer_type = "Nullable(Int64)"
    text_type = "Nullable(String)"
    random = "randCanonical()"
    is_stored = False
    """Whether the rows are a table's own, so that a column can be read without the others."""

    def carrier(self, value_type: ValueType, x: str) -> str:
        match value_type.family:
            case "float":
                return f"if(isNaN({x}), NULL, toFloat64({x}))"
            case "label":
                return f"toString({x})"
            case "integer" if value_type.wide:
                # A difference of unsigned integers would wrap round.
                return f"toInt128({x})"
            case "integer" | "boolean":
                return f"toInt64({x})"
            case "null":
                return "CAST(NULL AS Nullable(Int64))"
            case "date":
                return f"toInt64(toInt32({x}))"
            case "timestamp" if value_type.tick == "s":
                return f"toUnixTimestamp64Second(toDateTime64({x}, 0))"
            case "timestamp":
                return f"toUnixTimestamp64{_FROM_TICKS[value_type.tick]}({x})"
        return x

    def carried_literal(self, value_type: ValueType, plain: Any) -> str:
        literal = super().carried_literal(value_type, plain)
        if value_type.family == "integer" and value_type.wide:
            return f"toInt128('{plain}')"
        if value_type.family == "decimal":
            return f"CAST('{plain:f}' AS Decimal({value_type.precision}, {value_type.scale}))"
        return f"toInt64({literal})" if value_type.carrier == "bigint" else literal

    def on_wire(self, value_type: ValueType, carried: str) -> str:
        if value_type.family == "decimal":
            # A cast would drop the zeros at the end.
            return f"toDecimalString({carried}, {value_type.scale})"
        return super().on_wire(value_type, carried)

    def double(self, column: Column) -> str:
        return f"toFloat64({self.carried(column)})"

    def offset(self, column: Column, centre: float, width: float) -> str:
        if column.type.family != "float":
            return super().offset(column, centre, width)
        # NaN is left for `as_integer`, so that the arithmetic need not look out for NULL.
        return f"(toFloat64({self.known(column)}) - ({self.dialect.double(centre)}))"

    def as_integer(self, number: str, fits_16_bits: bool) -> str:
        return f"accurateCastOrNull({number}, 'Int64')"

    def choose(self, number: str, outcomes: dict[int, str]) -> str:
        # The short form of CASE works out every outcome, and wants them of one type.
        tests = " ".join(f"WHEN {number} = {i} THEN {sql}" for i, sql in outcomes.items())
        return f"CASE {tests} END"

    def lookup(self, names: Sequence[str], lines: Sequence[str], alias: str) -> str:
        # Nullable, or else a row that a LEFT JOIN does not match would get 0.
        fields = ", ".join(f"toNullable(line.{i}) AS {name}" for i, name in enumerate(names, 1))
        listed = ", ".join(f"tuple({line})" for line in lines)
        return f"(SELECT {fields} FROM (SELECT arrayJoin([{listed}]) AS line)) AS {alias}"

    def counted(self, query: CountQuery, request: Request) -> str:
        if self.is_stored and query.has_branches_apart:
            return query.counted_apart(self.table)
        return super().counted(query, request)

    def sampled(self, share: float) -> str:
        return f"{self.table} WHERE rand() < {share * 2**32:.0f}"
