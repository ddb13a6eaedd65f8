"""Names, literals and conditions in Trino's SQL."""

import math
import re
from decimal import Decimal

from streamsplit.values.dialects import PlainNames
from streamsplit.values.types import ValueType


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


TRINO = DIALECT = Trino()
