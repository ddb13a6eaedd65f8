"""How each database spells names, literals and conditions."""

import math
import re
from collections.abc import Callable, Sequence
from contextlib import closing
from decimal import ROUND_FLOOR, Context, Decimal

from streamsplit.errors import UsageError
from streamsplit.values.conditions import Condition, Fork, Route
from streamsplit.values.public import to_json
from streamsplit.values.types import CLOCKS, Column, Plain, ValueType

_CONTROL = re.compile(r"([\x00-\x1f\x7f-\x9f])")


class Dialect:
    """DuckDB's spelling, which the others amend."""

    name = "duckdb"
    character = "chr"

    def quote(self, name: str) -> str:
        return '"' + name.replace('"', '""') + '"'

    def quoted_text(self, text: str) -> str:
        return "'" + text.replace("'", "''") + "'"

    def text(self, text: str) -> str:
        """Control characters are spelled out, so a predicate is one harmless line."""
        parts = [
            f"{self.character}({ord(part)})" if position % 2 else self.quoted_text(part)
            for position, part in enumerate(_CONTROL.split(text))
        ]
        return parts[0] if len(parts) == 1 else f"({' || '.join(parts)})"

    def double(self, value: float) -> str:
        """A literal with an exponent is a double; without one it may be a decimal or a float32."""
        if math.isinf(value):
            return f"CAST('{'-' if value < 0 else ''}Infinity' AS DOUBLE)"
        return repr(value) if "e" in repr(value) else f"{value!r}e0"

    def binary(self, value: bytes) -> str:
        return f"from_hex('{value.hex()}')"

    def moment(self, value_type: ValueType, text: str) -> str:
        if value_type.family == "time" and value_type.tick == "ns":
            # polars holds every time in nanoseconds, and DuckDB cannot compare TIME with TIME_NS.
            return f"'{text}'"
        suffix = "_NS" if value_type.tick == "ns" else ""
        return f"{value_type.family.upper()}{'TZ' if value_type.zoned else ''}{suffix} '{text}'"

    def duration(self, value_type: ValueType, nanoseconds: int) -> str:
        if value_type.stored_as_integer:
            return str(value_type.carried(nanoseconds))
        return f"to_microseconds({nanoseconds // 1000})"

    def decimal(self, value_type: ValueType, value: Decimal) -> str:
        if value_type.precision == 38 and value_type.scale is not None:
            # There is no room for the midpoint's extra digit.
            value = value.quantize(
                Decimal(1).scaleb(-value_type.scale), ROUND_FLOOR, Context(prec=80)
            )
        if len(format(abs(value), "f").replace(".", "")) > 18 and value_type.precision:
            scale = max(0, -int(value.as_tuple().exponent))
            return f"CAST('{value:f}' AS DECIMAL(38,{scale}))"
        return format(value, "f")

    def literal(self, value_type: ValueType, value: Plain) -> str:
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, bytes):
            return self.binary(value)
        if isinstance(value, bool):
            return "TRUE" if value else "FALSE"
        if isinstance(value, Decimal):
            return self.decimal(value_type, value) if value.is_finite() else f"'{value}'"
        if value_type.family == "duration":
            return self.duration(value_type, int(value))
        if value_type.family in CLOCKS or value_type.family == "date":
            text = str(to_json(value_type, value)).replace("T", " ").replace("inf", "infinity")
            return self.moment(value_type, text)
        if isinstance(value, int):
            return str(value)
        if value_type.family == "integer":
            return str(math.floor(value) if value_type.bits > 64 else value)
        # These few digits mean the same as a decimal, a float32 and a double.
        return repr(value) if abs(value) < 1e5 and (value * 8).is_integer() else self.double(value)

    def is_nan(self, value_type: ValueType, column: str) -> str | None:
        return f"isnan({column})" if value_type.family == "float" else None

    def comparable(self, value_type: ValueType, column: str) -> str:
        return f'CAST({column} AS VARCHAR) COLLATE "C"' if value_type.family == "label" else column

    def predicate(self, condition: Condition, column: str | None = None) -> str:
        value_type = condition.column.type
        column = column or self.quote(condition.column.name)
        nan = self.is_nan(value_type, column)
        missing = f"{column} IS NULL" + (f" OR {nan}" if nan else "")
        if not condition.takes_present:
            return missing if condition.missing else "1 = 0"
        tests = self._value_tests(condition, self.comparable(value_type, column))
        if condition.missing:
            present = " AND ".join(tests)
            if len(tests) > 1:
                present = f"({present})"
            return f"{present} OR {missing}" if tests else "1 = 1"
        tests = tests or [f"{column} IS NOT NULL"]
        # NaN sorts above every number, so only a test with no upper end lets it in.
        if nan and condition.at_most is None and not condition.among:
            tests.append(f"NOT {nan}")
        return " AND ".join(tests)

    def all_of(self, conditions: Sequence[Condition]) -> str:
        if len(conditions) == 1:
            return self.predicate(conditions[0])
        tests = [(self.predicate(condition), condition.missing) for condition in conditions]
        return " AND ".join(f"({sql})" if has_or else sql for sql, has_or in tests) or "1 = 1"

    def _value_tests(self, condition: Condition, subject: str) -> list[str]:
        value_type = condition.column.type
        tests = [
            f"{subject} {operator} {self.literal(value_type, value)}"
            for operator, value in ((">", condition.above), ("<=", condition.at_most))
            if value is not None
        ]
        for one, many, values in (
            ("=", "IN", condition.among),
            ("<>", "NOT IN", condition.not_among),
        ):
            if values:
                listed = ", ".join(self.literal(value_type, value) for value in values)
                tests.append(
                    f"{subject} {many} ({listed})" if values[1:] else f"{subject} {one} {listed}"
                )
        return tests

    def case(
        self,
        route: Route,
        outcome: Callable[[int], str],
        name: Callable[[Column], str] | None = None,
        indent: str = "\n",
    ) -> str:
        """One expression that follows a route and gives the outcome of the slot it ends in."""
        if not isinstance(route, Fork):
            return "NULL" if route is None else outcome(route)
        inner = indent + "  "
        *tested, (_, rest) = route.branches
        if not tested:
            return self.case(rest, outcome, name, indent)
        lines = [
            f"WHEN {self.predicate(condition, name(condition.column) if name else None)} "
            f"THEN {self.case(onward, outcome, name, inner)}"
            for condition, onward in tested
        ]
        lines.append(f"ELSE {self.case(rest, outcome, name, inner)}")
        return f"CASE{inner}{inner.join(lines)}{indent}END"


class Postgres(Dialect):
    name = "postgres"

    def quoted_text(self, text: str) -> str:
        # An E string reads the same whatever standard_conforming_strings says.
        quoted = super().quoted_text(text)
        return "E" + quoted.replace("\\", "\\\\") if "\\" in text else quoted

    def double(self, value: float) -> str:
        return f"CAST('{repr(value).replace('inf', 'Infinity')}' AS DOUBLE PRECISION)"

    def binary(self, value: bytes) -> str:
        return f"decode('{value.hex()}', 'hex')"

    def decimal(self, value_type: ValueType, value: Decimal) -> str:
        return format(value, "f")

    def moment(self, value_type: ValueType, text: str) -> str:
        return (
            f"{value_type.family.upper()}{'TZ' if value_type.zoned else ''} '{_microseconds(text)}'"
        )

    def duration(self, value_type: ValueType, nanoseconds: int) -> str:
        return f"INTERVAL '{Decimal(nanoseconds // 1000).scaleb(-6):f} seconds'"

    def is_nan(self, value_type: ValueType, column: str) -> str | None:
        return f"{column} = 'NaN'" if value_type.family in ("float", "decimal") else None


class SQLite(Dialect):
    name = "sqlite"
    character = "char"

    def double(self, value: float) -> str:
        import sqlite3

        if math.isinf(value):
            return "9e999" if value > 0 else "-9e999"
        # SQLite's parser can miss by one unit in the last place; its arithmetic cannot.
        with closing(sqlite3.connect(":memory:")) as connection:
            if connection.execute(f"SELECT {value!r}").fetchone()[0] == value:
                return repr(value)
        fraction, exponent = math.frexp(value)
        steps, rest = divmod(abs(exponent - 53), 62)
        operator = " * " if exponent > 53 else " / "
        factors = [f"CAST({int(fraction * 2**53)} AS REAL)", *[str(2**62)] * steps, str(2**rest)]
        return f"({operator.join(factors)})"

    def binary(self, value: bytes) -> str:
        return f"X'{value.hex()}'"

    def decimal(self, value_type: ValueType, value: Decimal) -> str:
        return format(value, "f")

    def moment(self, value_type: ValueType, text: str) -> str:
        # Text comparison: '10:00:00.000' must not sort above the threshold '10:00:00'.
        text = text.removesuffix("+00:00")
        return f"'{text}.000000'" if ":" in text and "." not in text else f"'{text}'"

    def duration(self, value_type: ValueType, nanoseconds: int) -> str:
        return str(value_type.carried(nanoseconds))

    def is_nan(self, value_type: ValueType, column: str) -> None:
        return None

    def comparable(self, value_type: ValueType, column: str) -> str:
        if value_type.family == "timestamp":
            return f"replace({column}, 'T', ' ')"
        return f"{column} COLLATE BINARY" if value_type.textual else column


class Spark(Dialect):
    name = "spark"

    def quote(self, name: str) -> str:
        return "`" + name.replace("`", "``") + "`"

    def text(self, text: str) -> str:
        # Spark expands ${...} even inside quotes, and its escapes depend on a setting.
        if _CONTROL.search(text) or re.search(r"['\\{}]", text):
            return f"CAST(X'{text.encode().hex()}' AS STRING)"
        return f"'{text}'"

    def binary(self, value: bytes) -> str:
        return f"X'{value.hex()}'"

    def moment(self, value_type: ValueType, text: str) -> str:
        naive = value_type.family == "timestamp" and not value_type.zoned
        return f"{value_type.family.upper()}{'_NTZ' if naive else ''} '{_microseconds(text)}'"

    def decimal(self, value_type: ValueType, value: Decimal) -> str:
        # Spark would round the column to make room for a DECIMAL(38) literal's scale.
        return re.sub(r"CAST\('(.*)' AS .*", r"\1BD", super().decimal(value_type, value))

    def duration(self, value_type: ValueType, nanoseconds: int) -> str:
        if value_type.stored_as_integer:
            return str(value_type.carried(nanoseconds))
        return f"INTERVAL '{Decimal(nanoseconds // 1000).scaleb(-6):f}' SECOND"

    def comparable(self, value_type: ValueType, column: str) -> str:
        return (
            f"CAST({column} AS STRING) COLLATE UTF8_BINARY"
            if value_type.family == "label"
            else column
        )


def _microseconds(text: str) -> str:
    """Cuts nanoseconds off, where the database would round them up."""
    return re.sub(r"(\.\d{6})\d+", r"\1", text)


class Translated(Dialect):
    """Any other dialect that sqlglot writes, one name or literal at a time."""

    def __init__(self, name: str) -> None:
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
        if self.name in ("bigquery", "trino", "presto", "athena"):
            return f"is_nan({column})"
        if self.name in ("snowflake", "redshift"):
            return f"{column} = 'NaN'"
        return f"isNaN({column})" if self.name == "clickhouse" else None


DUCKDB, POSTGRES, SQLITE, SPARK = Dialect(), Postgres(), SQLite(), Spark()
_NATIVE = {dialect.name: dialect for dialect in (DUCKDB, POSTGRES, SQLITE, SPARK)}
_NATIVE |= {"postgresql": POSTGRES, "databricks": SPARK}


def dialect_named(name: str) -> Dialect:
    if name in _NATIVE:
        return _NATIVE[name]
    from sqlglot.dialects.dialect import Dialects

    known = sorted(dialect.value for dialect in Dialects if dialect.value)
    if name not in known:
        raise UsageError(f"unknown dialect {name!r}; choose from {', '.join(known)}")
    return Translated(name)
