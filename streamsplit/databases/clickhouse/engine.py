"""Counting in ClickHouse. Its SQL needs no setting, as a read-only user may change none."""

from collections.abc import Sequence
from typing import Any

from streamsplit.databases.clickhouse.dialect import CLICKHOUSE
from streamsplit.engines.sql.link import LinkedEngine
from streamsplit.engines.sql.query import CountQuery
from streamsplit.search.request import Request
from streamsplit.values.types import Column, ValueType

_FROM_TICKS = {"ms": "Milli", "us": "Micro", "ns": "Nano"}


class ClickHouseEngine(LinkedEngine):
    """Counts in ClickHouse.

    Its CAST refuses NULL, so casts are to nullable types or by functions.
    """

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

    def length(self, text: str) -> str:
        return f"toInt64(lengthUTF8({text}))"

    def substring(self, text: str, start: str, size: int) -> str:
        # It works out every branch of a CASE, and refuses a start of 0.
        return f"substringUTF8({text}, greatest({start}, 1), {size})"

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
