"""Names, literals and conditions in SQLite's SQL."""

import math
from contextlib import closing
from decimal import Decimal

from streamsplit.values.dialects import PlainNames
from streamsplit.values.types import Column, ValueType


class SQLite(PlainNames):
    """SQLite, which holds dates and times as ISO text."""

    name = "sqlite"
    now = "strftime('%Y-%m-%d %H:%M:%f000', 'now')"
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
        if value_type.family == "date":
            # pandas writes a date as its midnight, which sorts after the date alone.
            return f"substr({column}, 1, 10)"
        return f"{column} COLLATE BINARY" if value_type.textual else column

    def matchable(self, value_type: ValueType, column: str) -> str:
        if value_type.family not in ("time", "timestamp"):
            return self.comparable(value_type, column)
        # One moment has many spellings, so each is padded to the six decimals of a literal.
        point = f"CASE WHEN instr({column}, '.') THEN '' ELSE '.' END"
        length = 15 if value_type.family == "time" else 26
        return f"substr({self.comparable(value_type, column)} || {point} || '000000', 1, {length})"

    def is_marker(self, column: Column, name: str) -> str | None:
        words = [value for value in column.na if value not in column.markers]
        if not words:
            return super().is_marker(column, name)
        # Words among numbers or dates are matched as they are stored.
        tests = [f"{name} COLLATE BINARY IN ({', '.join(map(self.text, map(str, words)))})"]
        if column.markers:
            tests.append(self.listing(column, name, column.markers, wanted=True))
        return f"({' OR '.join(tests)})"


SQLITE = DIALECT = SQLite()
