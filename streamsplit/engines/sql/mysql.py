"""Counting in MySQL and MariaDB."""

import copy
from collections.abc import Sequence
from contextlib import closing
from typing import Any

import pymysql
from pymysql.constants import FIELD_TYPE, FLAG
from pymysql.cursors import SSCursor

from streamsplit.engines.sql.link import Link, LinkedEngine
from streamsplit.errors import (
    DataError,
    EngineError,
    StreamsplitError,
    UsageError,
    first_line,
    flag,
)
from streamsplit.values.other_dialects import MYSQL
from streamsplit.values.types import NESTED, TEXT, Column, ValueType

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
_DENIED = {1044, 1142, 1143}
# Unknown, ambiguous or repeated names, wrong syntax, and a write in a read-only transaction.
_WRONG_CALL = {1046, 1049, 1050, 1052, 1054, 1059, 1060, 1064, 1146, 1166, 1305, 1630, 1792}


def type_of(field: Any) -> ValueType:
    """From the description of a column in a reply."""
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
    """DB-API's description tells neither unsigned from signed, nor bytes from text."""

    def fields(self) -> list[Any]:
        return list(self._result.fields)  # type: ignore[attr-defined]


class MySQLLink(Link):
    """Over PyMySQL."""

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
        if code in _DENIED:
            return EngineError(f"MySQL: {message}; the user needs that right")
        if "exp(1000 + day" in message:
            return DataError(
                "a date has a zero month or day, as in 0000-00-00; leave those rows out with "
                f"{flag('--where')}, or make them NULL in {flag('--query')}"
            )
        return (UsageError if code in _WRONG_CALL else EngineError)(f"MySQL: {message}")


class MySQLEngine(LinkedEngine):
    """It has no NaN, and its text is compared as bytes, whatever the collation."""

    dialect = MYSQL
    integer_type = "SIGNED"
    text_type = "CHAR"
    stores_rows = True
    random = "rand(1)"

    def carrier(self, value_type: ValueType, x: str) -> str:
        match value_type.family:
            case "float":
                return f"CAST({x} AS DOUBLE)"
            case "integer" | "null":
                return f"CAST({x} AS {'UNSIGNED' if value_type.wide else 'SIGNED'})"
            case "text":
                return self.dialect.comparable(value_type, x)
            case "binary":
                return f"CAST(hex({x}) AS BINARY)"
            case "date":
                return _unless_zero(f"datediff({x}, DATE '1970-01-01')", x)
            case "timestamp" if value_type.zoned:
                return _unless_zero(f"CAST(nullif(unix_timestamp({x}), 0) * 1000000 AS SIGNED)", x)
            case "timestamp":
                return _unless_zero(f"timestampdiff(MICROSECOND, '1970-01-01', {x})", x)
            case "duration":
                seconds = f"hour({x}) * 3600 + minute({x}) * 60 + second({x})"
                sign = f"CASE WHEN {x} < TIME '00:00:00' THEN -1 ELSE 1 END"
                return f"CAST({sign} * (({seconds}) * 1000000 + microsecond({x})) AS SIGNED)"
        return x

    def on_wire(self, value_type: ValueType, carried: str) -> str:
        if value_type.carrier == "text":
            return f"CONVERT({carried} USING utf8mb4)"
        return super().on_wire(value_type, carried)

    def ascending(self, name: str, value_type: ValueType | None) -> str:
        order = f"{name} IS NULL, {name}"
        # A sort looks only at the start of long text, which would mix the lines of two values.
        is_text = value_type is not None and value_type.carrier == "text"
        return f"{order}, sha2({name}, 256)" if is_text else order

    def lookup(self, names: Sequence[str], lines: Sequence[str], alias: str) -> str:
        rows = " UNION ALL ".join(f"SELECT {line}" for line in lines)
        return f"(WITH listing({', '.join(names)}) AS ({rows}) SELECT * FROM listing) AS {alias}"

    def carried_literal(self, value_type: ValueType, plain: Any) -> str:
        literal = super().carried_literal(value_type, plain)
        return f"CAST({literal} AS BINARY)" if value_type.carrier == "text" else literal

    def compared_double(self, column: Column) -> str:
        # A FLOAT(7,2) would be compared only to its two places.
        return self.double(column)

    def sampled(self, share: float) -> str:
        return f"{self.table} WHERE rand(1) < {share:.12f}"


def _unless_zero(ticks: str, x: str) -> str:
    """A date such as 0000-00-00 has no ticks, yet a predicate would take it for an early one.

    A SELECT cannot raise an error, so it overflows a double. `MySQLLink` says what that means.
    """
    refusal = f"CAST(exp(1000 + day({x})) AS SIGNED)"
    return f"coalesce({ticks}, {refusal})"
