"""Counting in Trino, and so in whatever catalogs it reaches."""

import re
from typing import Any

from trino.exceptions import TrinoConnectionError, TrinoQueryError, TrinoUserError

from streamsplit.engines.sql.link import Link, LinkedEngine
from streamsplit.errors import EngineError, StreamsplitError, UsageError, first_line
from streamsplit.values.other_dialects import TRINO
from streamsplit.values.types import NANOSECONDS, NESTED, Column, ValueType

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
    """Over Trino's own client. Closing a cursor cancels its query."""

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


class TrinoEngine(LinkedEngine):
    """Counts on the cluster."""

    dialect = TRINO
    random = "random()"

    def carrier(self, value_type: ValueType, x: str) -> str:
        match value_type.family:
            case "float":
                return f"CASE WHEN NOT is_nan({x}) THEN CAST({x} AS DOUBLE) END"
            case "label":
                return self.dialect.comparable(value_type, x)
            case "binary":
                return f"to_hex({x})"
            case "boolean" | "null":
                return f"CAST({x} AS BIGINT)"
            case "date":
                return f"date_diff('day', DATE '1970-01-01', {x})"
            case "duration":
                return f"to_milliseconds({x})"
            case "time":
                return _ticks(value_type, "TIME '00:00:00'", f"CAST({x} AS TIME(9))")
            case "timestamp":
                clock = f"{x} AT TIME ZONE 'UTC'" if value_type.zoned else x
                start = "TIMESTAMP '1970-01-01 00:00:00'"
                return _ticks(value_type, start, f"CAST({clock} AS TIMESTAMP(9))")
        return x

    def double(self, column: Column) -> str:
        if (column.type.precision or 0) > 18:
            # Parsing rounds once, and so cannot swap two neighbours.
            return f"CAST(CAST({self.known(column)} AS VARCHAR) AS DOUBLE)"
        return super().double(column)

    def exported(self, column: Column) -> str:
        if column.type.family == "nested":
            return f"CASE WHEN {column.alias} IS NOT NULL THEN format('%s', {column.alias}) END"
        return super().exported(column)

    def sampled(self, share: float) -> str:
        return f"{self.table} WHERE random() < {share:.12e}"


def _ticks(value_type: ValueType, start: str, clock: str) -> str:
    """`date_diff` stops at milliseconds, so the fraction is read from the nine digits of text."""
    tick = NANOSECONDS[value_type.tick]
    seconds = f"date_diff('second', {start}, date_trunc('second', {clock}))"
    fraction = f"CAST(substr(CAST({clock} AS VARCHAR), -9) AS BIGINT) / {tick}"
    if value_type.tick == "ms":
        fraction = f"millisecond({clock})"
    return f"({seconds} * {10**9 // tick} + {fraction})"
