"""The dialects of MySQL, ClickHouse and Trino, those that are only written, and their lookup."""

import math
import re
import sys
from decimal import Decimal

from streamsplit.errors import UsageError, warn
from streamsplit.values.dialects import (
    CONTROL,
    DUCKDB,
    POSTGRES,
    SPARK,
    SQLITE,
    Dialect,
    PlainNames,
    to_microseconds,
)
from streamsplit.values.types import Plain, ValueType


def _finite(value: float) -> float:
    """For a database that has no infinity."""
    return max(-sys.float_info.max, min(value, sys.float_info.max))


# Those that MySQL's YEAR holds.
_FIRST_YEAR = 1901
_LAST_YEAR = 2155


class MySQL(PlainNames):
    """And MariaDB."""

    name = "mysql"

    def quote(self, name: str) -> str:
        return SPARK.quote(name)

    def text(self, text: str) -> str:
        # What a backslash means depends on sql_mode.
        if CONTROL.search(text) or "\\" in text or not text.isascii():
            return f"CONVERT({self.binary(text.encode())} USING utf8mb4)"
        return self.quoted_text(text)

    def double(self, value: float) -> str:
        return super().double(_finite(value))

    def binary(self, value: bytes) -> str:
        return f"X'{value.hex()}'"

    def literal(self, value_type: ValueType, value: Plain) -> str:
        is_fraction = value_type.family == "integer" and isinstance(value, float)
        if is_fraction and _FIRST_YEAR - 1 < float(value) < _LAST_YEAR:
            # Beside a YEAR, 2000.5 would be rounded up.
            value = math.floor(float(value))
        return super().literal(value_type, value)

    def decimal(self, value_type: ValueType, value: Decimal) -> str:
        return format(value, "f")

    def moment(self, value_type: ValueType, text: str) -> str:
        literal = f"{value_type.family.upper()} '{to_microseconds(text).removesuffix('+00:00')}'"
        return f"CONVERT_TZ({literal}, '+00:00', @@time_zone)" if value_type.zoned else literal

    def duration(self, value_type: ValueType, nanoseconds: int) -> str:
        return f"SEC_TO_TIME({Decimal(nanoseconds // 1000).scaleb(-6):f})"

    def is_nan(self, value_type: ValueType, column: str) -> None:
        return None

    def comparable(self, value_type: ValueType, column: str) -> str:
        # The usual collations ignore case, accents and trailing spaces.
        return f"CAST(CONVERT({column} USING utf8mb4) AS BINARY)" if value_type.textual else column


class ClickHouse(Dialect):
    """ClickHouse, whose names and strings take backslash escapes."""

    name = "clickhouse"

    def quote(self, name: str) -> str:
        return '"' + self._escaped(name).replace('"', '""') + '"'

    def on_one_line(self, name: str) -> str:
        return self.quote(name)

    def text(self, text: str) -> str:
        return self.quoted_text(self._escaped(text))

    def _escaped(self, text: str) -> str:
        doubled = text.replace("\\", "\\\\")
        return CONTROL.sub(lambda c: "".join(f"\\x{byte:02x}" for byte in c[0].encode()), doubled)

    def double(self, value: float) -> str:
        return repr(value) if math.isinf(value) else super().double(value)

    def binary(self, value: bytes) -> str:
        return f"unhex('{value.hex()}')"

    def literal(self, value_type: ValueType, value: Plain) -> str:
        literal = super().literal(value_type, value)
        # Past 64 bits, a bare literal would be a double.
        is_huge = re.fullmatch(r"-?\d+", literal) and not -(2**63) <= int(literal) < 2**64
        return f"toInt256('{literal}')" if is_huge else literal

    def decimal(self, value_type: ValueType, value: Decimal) -> str:
        # A bare literal would be a double.
        return f"toDecimal256('{value:f}', {max(0, -int(value.as_tuple().exponent))})"

    def moment(self, value_type: ValueType, text: str) -> str:
        # Date and DateTime start in 1970, and DateTime has whole seconds.
        digits = 9 if value_type.tick == "ns" else 6
        if value_type.family == "date":
            return f"toDate32('{text}')"
        if value_type.family == "time":
            return f"toTime64('{text}', {digits})"
        zone = ", 'UTC'" if value_type.zoned else ""
        return f"toDateTime64('{text.removesuffix('+00:00')}', {digits}{zone})"

    def duration(self, value_type: ValueType, nanoseconds: int) -> str:
        return f"toIntervalNanosecond({nanoseconds})"

    def is_nan(self, value_type: ValueType, column: str) -> str | None:
        # Another copy of the column may hold decimals, which isNaN refuses.
        return f"isNaN(toFloat64({column}))" if value_type.family == "float" else None

    def comparable(self, value_type: ValueType, column: str) -> str:
        return f"toString({column})" if value_type.family == "label" else column


class Trino(PlainNames):
    """Trino, whose timestamps tell their precision and zone by their text."""

    name = "trino"

    def double(self, value: float) -> str:
        return f"{'-' * (value < 0)}infinity()" if math.isinf(value) else super().double(value)

    def decimal(self, value_type: ValueType, value: Decimal) -> str:
        digits = re.sub(r"CAST\('(.*)' AS .*", r"\1", super().decimal(value_type, value))
        # A bare literal with no point must fit a BIGINT.
        return digits if len(digits) <= 18 else f"DECIMAL '{digits}'"

    def moment(self, value_type: ValueType, text: str) -> str:
        return f"{value_type.family.upper()} '{text.replace('+00:00', ' UTC')}'"

    def duration(self, value_type: ValueType, nanoseconds: int) -> str:
        milliseconds = nanoseconds // 10**6
        sign = "-" * (milliseconds < 0)
        return f"INTERVAL {sign}'{Decimal(abs(milliseconds)).scaleb(-3):f}' SECOND"

    def is_nan(self, value_type: ValueType, column: str) -> str | None:
        return f"is_nan({column})" if value_type.family == "float" else None

    def comparable(self, value_type: ValueType, column: str) -> str:
        return f"CAST({column} AS VARCHAR)" if value_type.family == "label" else column


class Translated(PlainNames):
    """Any other dialect that sqlglot writes, one name or literal at a time."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name

    def _translate(self, sql: str) -> str:
        import sqlglot

        return sqlglot.parse_one(sql, read="duckdb").sql(dialect=self.name)

    def quote(self, name: str) -> str:
        return self._translate(super().quote(name))

    def moment(self, value_type: ValueType, text: str) -> str:
        return super().moment(value_type, text).replace("_NS ", " ")

    def duration(self, value_type: ValueType, nanoseconds: int) -> str:
        return POSTGRES.duration(value_type, nanoseconds)

    def literal(self, value_type: ValueType, value: Plain) -> str:
        return self._translate(super().literal(value_type, value))

    def comparable(self, value_type: ValueType, column: str) -> str:
        return column

    def is_nan(self, value_type: ValueType, column: str) -> str | None:
        if value_type.family != "float":
            return None
        if self.name in ("bigquery", "presto", "athena"):
            return f"is_nan({column})"
        if self.name in ("snowflake", "redshift"):
            return f"{column} = 'NaN'"
        return None


class TransactSQL(Translated):
    """SQL Server and Fabric."""

    def literal(self, value_type: ValueType, value: Plain) -> str:
        if isinstance(value, bool):
            return str(int(value))
        if isinstance(value, str):
            # Without the N, text is squeezed into the database's code page.
            parts = [
                f"NCHAR({ord(part)})" if position % 2 else f"N{self.quoted_text(part)}"
                for position, part in enumerate(CONTROL.split(value))
            ]
            return parts[0] if len(parts) == 1 else f"({' + '.join(parts)})"
        if isinstance(value, float) and value_type.family == "float":
            value = _finite(value)
        return super().literal(value_type, value)

    def comparable(self, value_type: ValueType, column: str) -> str:
        return f"{column} COLLATE Latin1_General_BIN2" if value_type.textual else column


MYSQL = MySQL()
CLICKHOUSE = ClickHouse()
TRINO = Trino()
_TESTED = {d.name: d for d in (DUCKDB, POSTGRES, SQLITE, SPARK, MYSQL, CLICKHOUSE, TRINO)}
_TESTED |= {"postgresql": POSTGRES, "databricks": SPARK, "mariadb": MYSQL}


def dialect_named(name: str) -> Dialect:
    if name in _TESTED:
        return _TESTED[name]
    from sqlglot.dialects.dialect import Dialects

    known = sorted(dialect.value for dialect in Dialects if dialect.value)
    if name not in known:
        raise UsageError(f"unknown dialect {name!r}; choose from {', '.join(known)}")
    return TransactSQL(name) if name in ("tsql", "fabric") else Translated(name)


def chosen_dialect(name: str | None, default: Dialect) -> Dialect:
    """The dialect that a user asked for."""
    dialect = default if name is None else dialect_named(name)
    if name is not None and name not in _TESTED:
        warn(
            f"SQL for {name} has never been run on that database, only parsed; check that it "
            "selects the rows that were counted"
        )
    return dialect
