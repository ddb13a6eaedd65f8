"""Dialects that are only written, by way of sqlglot, and never run by the tests."""

from collections.abc import Callable, Iterator
from decimal import Decimal

from streamsplit.values.conditions import Condition, Fork, Route, first_match
from streamsplit.values.dialects import CONTROL, PlainNames, finite
from streamsplit.values.types import Column, Plain, ValueType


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
        return f"INTERVAL '{Decimal(nanoseconds // 1000).scaleb(-6):f} seconds'"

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
            value = finite(value)
        return super().literal(value_type, value)

    def comparable(self, value_type: ValueType, column: str) -> str:
        return f"{column} COLLATE Latin1_General_BIN2" if value_type.textual else column

    def case(
        self,
        route: Route,
        outcome: Callable[[int], str],
        name: Callable[[Column], str] | None = None,
        indent: str = "\n",
    ) -> str:
        """Spells one flat CASE, as SQL Server nests them only ten deep."""
        if not isinstance(route, Fork):
            return super().case(route, outcome, name, indent)
        *tested, (_, rest) = _paths(route, ())
        return super().case(first_match(tested, rest), outcome, name, indent)


def _paths(
    route: Route, passed: tuple[Condition, ...]
) -> Iterator[tuple[tuple[Condition, ...], int | None]]:
    """Yields each end with its tests. A last branch needs none, as the others come before it."""
    if not isinstance(route, Fork):
        assert route is None or isinstance(route, int)
        yield passed, route
        return
    *tested, (_, rest) = route.branches
    for condition, onward in tested:
        yield from _paths(onward, (*passed, condition))
    yield from _paths(rest, passed)
