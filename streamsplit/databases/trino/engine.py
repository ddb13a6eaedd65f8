"""Counting in Trino, and so in whatever catalogs it reaches."""

from streamsplit.databases.trino.dialect import TRINO
from streamsplit.engines.sql.link import LinkedEngine
from streamsplit.values.types import NANOSECONDS, Column, ValueType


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

    def byte_length(self, text: str) -> str:
        return f"length(to_utf8({text}))"

    def first_code(self, text: str) -> str:
        return f"codepoint(CAST({text} AS VARCHAR(1)))"

    def exported(self, column: Column) -> str:
        if column.type.family == "nested":
            return f"CASE WHEN {column.alias} IS NOT NULL THEN format('%s', {column.alias}) END"
        return super().exported(column)

    def sampled(self, share: float) -> str:
        return f"{self.table} WHERE random() < {share:.12e}"


def _ticks(value_type: ValueType, start: str, clock: str) -> str:
    """Spells the ticks from `start` to `clock`.

    `date_diff` stops at milliseconds, so the fraction is read from the nine digits of text.
    """
    tick = NANOSECONDS[value_type.tick]
    seconds = f"date_diff('second', {start}, date_trunc('second', {clock}))"
    fraction = f"CAST(substr(CAST({clock} AS VARCHAR), -9) AS BIGINT) / {tick}"
    if value_type.tick == "ms":
        fraction = f"millisecond({clock})"
    return f"({seconds} * {10**9 // tick} + {fraction})"
