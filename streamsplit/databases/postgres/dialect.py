"""Names, literals and conditions in PostgreSQL's SQL."""

import re
from decimal import Decimal

from streamsplit.values.dialects import Dialect, to_microseconds
from streamsplit.values.types import ValueType


class Postgres(Dialect):
    """PostgreSQL, where NaN is a value that equals itself."""

    name = "postgres"

    def on_one_line(self, name: str) -> str:
        quoted = self.quote(name).replace("\\", "\\\\")
        return "U&" + re.sub(r"[^\S ]|[\x00-\x1f]", lambda c: f"\\{ord(c[0]):04X}", quoted)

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
        zone = "TZ" if value_type.zoned else ""
        return f"{value_type.family.upper()}{zone} '{to_microseconds(text)}'"

    def duration(self, value_type: ValueType, nanoseconds: int) -> str:
        return f"INTERVAL '{Decimal(nanoseconds // 1000).scaleb(-6):f} seconds'"

    def is_nan(self, value_type: ValueType, column: str) -> str | None:
        can_be_nan = value_type.family in ("float", "decimal") and not value_type.is_money
        # Typed, as another copy of the column may hold integers, and 'NaN' is none.
        kind = "DOUBLE PRECISION" if value_type.family == "float" else "NUMERIC"
        return f"{column} = CAST('NaN' AS {kind})" if can_be_nan else None

    def comparable(self, value_type: ValueType, column: str) -> str:
        if value_type.is_money:
            return f"CAST({column} AS NUMERIC)"
        return super().comparable(value_type, column)


POSTGRES = DIALECT = Postgres()
