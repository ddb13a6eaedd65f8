"""Names, literals and conditions in Spark's SQL."""

import re
from decimal import Decimal

from streamsplit.values.dialects import CONTROL, PlainNames, to_microseconds
from streamsplit.values.types import ValueType


class Spark(PlainNames):
    """Spark SQL, and Databricks."""

    name = "spark"

    def quote(self, name: str) -> str:
        return "`" + name.replace("`", "``") + "`"

    def text(self, text: str) -> str:
        # Spark expands ${...} even inside quotes, and its escapes depend on a setting.
        if CONTROL.search(text) or re.search(r"['\\{}]", text):
            return f"CAST(X'{text.encode().hex()}' AS STRING)"
        return f"'{text}'"

    def binary(self, value: bytes) -> str:
        return f"X'{value.hex()}'"

    def moment(self, value_type: ValueType, text: str) -> str:
        naive = value_type.family == "timestamp" and not value_type.zoned
        return f"{value_type.family.upper()}{'_NTZ' if naive else ''} '{to_microseconds(text)}'"

    def decimal(self, value_type: ValueType, value: Decimal) -> str:
        # Spark would round the column to make room for a DECIMAL(38) literal's scale.
        return re.sub(r"CAST\('(.*)' AS .*", r"\1BD", super().decimal(value_type, value))

    def duration(self, value_type: ValueType, nanoseconds: int) -> str:
        return f"INTERVAL '{Decimal(nanoseconds // 1000).scaleb(-6):f}' SECOND"

    def comparable(self, value_type: ValueType, column: str) -> str:
        return (
            f"CAST({column} AS STRING) COLLATE UTF8_BINARY"
            if value_type.family == "label"
            else column
        )


SPARK = DIALECT = Spark()
