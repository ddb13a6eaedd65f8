"""Names, literals and conditions in ClickHouse's SQL."""

import math
import re
from collections.abc import Sequence
from decimal import Decimal

from streamsplit.values.dialects import CONTROL, Dialect
from streamsplit.values.types import Column, Plain, ValueType

# By default it allows 256 KB and 50,000 elements, and an element may take only three bytes.
_LONGEST_QUERY = 120_000


class ClickHouse(Dialect):
    """ClickHouse, whose names and strings take backslash escapes."""

    name = "clickhouse"
    now = "now64(6, 'UTC')"

    def quote(self, name: str) -> str:
        return '"' + self._escaped(name).replace('"', '""') + '"'

    def on_one_line(self, name: str) -> str:
        return self.quote(name)

    def length_problem(self, sql: str) -> str | None:
        if len(sql) <= _LONGEST_QUERY:
            return None
        return (
            f"this SQL has {len(sql):,} characters, and ClickHouse refuses so much until "
            "max_query_size, max_ast_elements and max_expanded_ast_elements are raised"
        )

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

    def listing(self, column: Column, name: str, values: Sequence[Plain], wanted: bool) -> str:
        sql = super().listing(column, name, values, wanted)
        # Under transform_null_in, NOT IN is true of NULL.
        return sql if wanted or " NOT IN (" not in sql else f"({sql} AND {name} IS NOT NULL)"

    def comparable(self, value_type: ValueType, column: str) -> str:
        return f"toString({column})" if value_type.family == "label" else column


CLICKHOUSE = DIALECT = ClickHouse()
