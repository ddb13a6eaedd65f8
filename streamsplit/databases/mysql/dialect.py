"""Names, literals and conditions in MySQL's SQL."""

import math
from decimal import Decimal

from streamsplit.values.dialects import CONTROL, PlainNames, finite, to_microseconds
from streamsplit.values.types import Plain, ValueType

# Those that MySQL's YEAR holds.
_FIRST_YEAR = 1901
_LAST_YEAR = 2155


class MySQL(PlainNames):
    """The dialect of MySQL and MariaDB."""

    name = "mysql"
    now = "UTC_TIMESTAMP(6)"

    def quote(self, name: str) -> str:
        return "`" + name.replace("`", "``") + "`"

    def text(self, text: str) -> str:
        # What a backslash means depends on sql_mode.
        if CONTROL.search(text) or "\\" in text or not text.isascii():
            return f"CONVERT({self.binary(text.encode())} USING utf8mb4)"
        return self.quoted_text(text)

    def double(self, value: float) -> str:
        return super().double(finite(value))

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

    def compared(self, value_type: ValueType, value: Plain) -> str:
        if value_type.zoned and not isinstance(value, float):
            return f"{Decimal(int(value) // 1000).scaleb(-6):f}"
        return super().compared(value_type, value)

    def comparable(self, value_type: ValueType, column: str) -> str:
        if value_type.zoned:
            # Otherwise it is compared by the session's clock, which repeats an hour each autumn.
            return f"UNIX_TIMESTAMP({column})"
        # The usual collations ignore case, accents and trailing spaces.
        return f"CAST(CONVERT({column} USING utf8mb4) AS BINARY)" if value_type.textual else column


MYSQL = DIALECT = MySQL()
