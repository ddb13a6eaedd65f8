"""Names, literals and conditions as SQL. Each database's folder has its differences."""

import math
import re
import sys
from collections.abc import Callable, Sequence
from decimal import ROUND_FLOOR, Context, Decimal

from streamsplit.errors import UsageError, flag
from streamsplit.values.conditions import Condition, FirstMatch, Fork, Route, Total
from streamsplit.values.public import to_json
from streamsplit.values.types import CLOCKS, Column, Plain, ValueType

CONTROL = re.compile(r"([\x00-\x1f\x7f-\x9f])")


class Dialect:
    """DuckDB's spelling, which the others amend."""

    name = "duckdb"
    character = "chr"
    now = "CURRENT_TIMESTAMP"

    def __init__(self, durations_are_ticks: bool = False) -> None:
        """Takes whether durations are integers, as they always are in an engine over Parquet."""
        self.durations_are_ticks = durations_are_ticks

    def quote(self, name: str) -> str:
        return '"' + name.replace('"', '""') + '"'

    def on_one_line(self, name: str) -> str:
        """Spells a reference to a column whose name has a line break."""
        pattern = "".join(c if c.isalnum() else f"\\x{{{ord(c):x}}}" for c in name)
        return f"COLUMNS('^{pattern}$')"

    def length_problem(self, sql: str) -> str | None:
        """Says why the database would refuse so long a query, if it would."""
        return None

    def quoted_text(self, text: str) -> str:
        return "'" + text.replace("'", "''") + "'"

    def text(self, text: str) -> str:
        """Spells a text literal with control characters as codes, so it is one harmless line."""
        if text.isprintable():
            return self.quoted_text(text)
        parts = [
            f"{self.character}({ord(part)})" if position % 2 else self.quoted_text(part)
            for position, part in enumerate(CONTROL.split(text))
        ]
        return parts[0] if len(parts) == 1 else f"({' || '.join(parts)})"

    def double(self, value: float) -> str:
        """Spells a double with an exponent, as without one it may be a decimal or a float32."""
        if math.isinf(value):
            return f"CAST('{'-' if value < 0 else ''}Infinity' AS DOUBLE)"
        text = repr(value)
        return text if "e" in text else f"{text}e0"

    def binary(self, value: bytes) -> str:
        return f"from_hex('{value.hex()}')"

    def moment(self, value_type: ValueType, text: str) -> str:
        if value_type.family == "time" and value_type.tick == "ns":
            # polars holds every time in nanoseconds, and DuckDB cannot compare TIME with TIME_NS.
            return f"'{text}'"
        suffix = "_NS" if value_type.tick == "ns" else ""
        return f"{value_type.family.upper()}{'TZ' if value_type.zoned else ''}{suffix} '{text}'"

    def duration(self, value_type: ValueType, nanoseconds: int) -> str:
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
            if value_type.stored_as_integer or self.durations_are_ticks:
                return str(value_type.carried(value))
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

    def typed(self, value_type: ValueType, value: Plain) -> str:
        """Spells a literal for a list of VALUES, where no column beside it tells its type."""
        literal = self.literal(value_type, value)
        if self.name == "duckdb" and value_type.family == "time":
            return f"CAST({literal} AS {'TIME_NS' if value_type.tick == 'ns' else 'TIME'})"
        return self.double(float(value)) if value_type.family == "float" else literal

    def is_nan(self, value_type: ValueType, column: str) -> str | None:
        return f"isnan({column})" if value_type.family == "float" else None

    def comparable(self, value_type: ValueType, column: str) -> str:
        return f'CAST({column} AS VARCHAR) COLLATE "C"' if value_type.family == "label" else column

    def compared(self, value_type: ValueType, value: Plain) -> str:
        """Spells a literal to stand beside a `comparable` column."""
        return self.literal(value_type, value)

    def matchable(self, value_type: ValueType, column: str) -> str:
        """Spells a column like `comparable`, but for a test of equality."""
        return self.comparable(value_type, column)

    def is_marker(self, column: Column, name: str) -> str | None:
        """Spells the test for the values that count as missing, if there are any."""
        markers = column.markers
        return f"({self.listing(column, name, markers, wanted=True)})" if markers else None

    def predicate(self, condition: Condition, column: str | None = None) -> str:
        value_type = condition.column.type
        # On Parquet DuckDB goes by statistics, which leave NaN out. try() hides them from it.
        hides = not column and self.name == "duckdb" and condition.met_missing
        column = column or self.quote(condition.column.name)
        value = f"try({column})" if hides and value_type.family == "float" else column
        nan = self.is_nan(value_type, value)
        marker = self.is_marker(condition.column, column)
        missing = " OR ".join(filter(None, (f"{column} IS NULL", nan, marker)))
        if not condition.takes_present:
            return missing if condition.missing else "1 = 0"
        # NaN sorts above every number, so only a test with no upper end lets it in.
        bars_nan = not condition.missing and (condition.at_most is not None or condition.among)
        tests = self._value_tests(condition, value if bars_nan else column)
        if condition.missing:
            present = " AND ".join(tests)
            if len(tests) > 1:
                present = f"({present})"
            return f"{present} OR {missing}" if tests else "1 = 1"
        tests = tests or [f"{column} IS NOT NULL"]
        if nan and not bars_nan:
            tests.append(f"NOT {nan}")
        if marker:
            tests.append(f"NOT {marker}")
        return " AND ".join(tests)

    def all_of(
        self,
        conditions: Sequence[Condition],
        one_line: bool = False,
        name: Callable[[Column], str] | None = None,
    ) -> str:
        tests = []
        for condition in conditions:
            given = condition.column.name
            column = name(condition.column) if name else None
            if one_line and given.splitlines() not in ([], [given]):
                column = self.on_one_line(given)
            sql = self.predicate(condition, column)
            tests.append(f"({sql})" if condition.missing and len(conditions) > 1 else sql)
        return " AND ".join(tests) or "1 = 1"

    def _value_tests(self, condition: Condition, name: str) -> list[str]:
        value_type = condition.column.type
        tests = [
            f"{self.comparable(value_type, name)} {operator} {self.compared(value_type, value)}"
            for operator, value in ((">", condition.above), ("<=", condition.at_most))
            if value is not None
        ]
        for values, wanted in ((condition.among, True), (condition.not_among, False)):
            if values:
                tests.append(self.listing(condition.column, name, values, wanted))
        return tests

    def listing(self, column: Column, name: str, values: Sequence[Plain], wanted: bool) -> str:
        subject = self.matchable(column.type, name)
        values = column.spelled(values)
        listed = ", ".join([self.compared(column.type, value) for value in values])
        if len(values) > 1:
            members = self.members(column.type, listed, len(values))
            return f"{subject} {'IN' if wanted else 'NOT IN'} ({members})"
        return f"{subject} {'=' if wanted else '<>'} {listed}"

    def members(self, value_type: ValueType, literals: str, size: int) -> str:
        """Spells what stands in the brackets after IN."""
        return literals

    def case(
        self,
        route: Route,
        outcome: Callable[[int], str],
        name: Callable[[Column], str] | None = None,
        indent: str = "\n",
    ) -> str:
        """Spells one expression that gives the outcome of the slot that a route leads to."""
        if isinstance(route, Total):
            return f"{indent}+ ".join(
                self.case(term, outcome, name, indent) for term in route.routes
            )
        inner = indent + "  "
        if isinstance(route, FirstMatch):
            lines = [
                f"WHEN {self.all_of(tests, name=name)} THEN {self.case(part, outcome)}"
                for tests, part in route.rules
            ]
            lines.append(f"ELSE {self.case(route.otherwise, outcome)}")
            return f"CASE{inner}{inner.join(lines)}{indent}END"
        if not isinstance(route, Fork):
            return "NULL" if route is None else outcome(route)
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


class PlainNames(Dialect):
    """A dialect that has no way to spell out a character in a name."""

    def on_one_line(self, name: str) -> str:
        raise UsageError(
            f"the name {name!r} has a line break, which SQL for {self.name} cannot put on one "
            f"line; rename the column with {flag('--query')}, or take the predicates from the JSON"
        )


def names_in_backticks(sql: str) -> str:
    """Respells each "name" for SQLite and MySQL, which may otherwise take it for text."""

    def backticked(token: re.Match[str]) -> str:
        if token[1] is None:
            return token[0]
        return "`" + token[1].replace('""', '"').replace("`", "``") + "`"

    return re.sub(r"""'[^']*'|`[^`]*`|--[^\n]*|"((?:[^"]|"")*)\"""", backticked, sql)


def finite(value: float) -> float:
    """Replaces an infinity with the largest double, for a database that has none."""
    return max(-sys.float_info.max, min(value, sys.float_info.max))


def to_microseconds(text: str) -> str:
    """Cuts nanoseconds off, where the database would round them up."""
    return re.sub(r"(\.\d{6})\d+", r"\1", text)


DUCKDB = Dialect()
