"""Counting in MySQL and MariaDB."""

from collections.abc import Sequence
from typing import Any

from streamsplit.databases.mysql.dialect import MYSQL
from streamsplit.engines.sql.link import LinkedEngine
from streamsplit.values.types import Column, ValueType


class MySQLEngine(LinkedEngine):
    """Counts in MySQL, which has no NaN. Text is compared as bytes, whatever the collation."""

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
                return _refusing_zero_dates(f"datediff({x}, DATE '1970-01-01')", x)
            case "timestamp" if value_type.zoned:
                return _refusing_zero_dates(
                    f"CAST(nullif(unix_timestamp({x}), 0) * 1000000 AS SIGNED)", x
                )
            case "timestamp":
                return _refusing_zero_dates(f"timestampdiff(MICROSECOND, '1970-01-01', {x})", x)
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

    def length(self, text: str) -> str:
        return f"CAST(char_length({text}) AS SIGNED)"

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


class MariaDBEngine(MySQLEngine):
    """Counts in MariaDB, where `OVER ()` would number the rows in order of their first column."""

    row_position = "rownum()"


def _refusing_zero_dates(ticks: str, x: str) -> str:
    """Spells `ticks` so that the query fails on a date such as 0000-00-00.

    Such a date has no ticks, yet a predicate would take it for an early one. A SELECT cannot raise
    an error, so it overflows a double. `MySQLLink` says what that means.
    """
    refusal = f"CAST(exp(1000 + day({x})) AS SIGNED)"
    return f"coalesce({ticks}, {refusal})"
