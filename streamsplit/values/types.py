"""The type of a column, whichever engine holds it."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from enum import Enum, auto
from fractions import Fraction
from typing import Any, Literal, cast

from numpy.typing import NDArray

from streamsplit.errors import DataError

Array = NDArray[Any]
Plain = int | float | Decimal | str | bytes
Spellings = Mapping[Plain | None, tuple[Plain, ...]]

Family = Literal[
    "integer",
    "float",
    "decimal",
    "date",
    "time",
    "timestamp",
    "duration",
    "boolean",
    "binary",
    "text",
    "label",
    "null",
    "nested",
]

NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
# How an engine carries the timestamp and the date 'infinity'.
INFINITE_TICKS = 2**63 - 1
INFINITE_DAYS = 2**31 - 1
# Every whole number up to this is a double.
EXACT_IN_DOUBLE = 2**53

NUMBERS: tuple[Family, ...] = ("integer", "float", "decimal")
CLOCKS: tuple[Family, ...] = ("time", "timestamp", "duration")
_NAME = re.compile(
    r"(?P<unsigned>u)?int(?P<int>8|16|32|64|128)|float(?P<float>32|64)"
    r"|decimal(?:\((?P<precision>\d+),(?P<scale>\d+)\))?"
    r"|(?P<clock>time|timestamp|duration)\[(?P<unit>s|ms|us|ns)(?P<flag>,UTC|,integer)?\]"
    r"|(?P<simple>date|text|label|boolean|binary|null)"
)


@dataclass(frozen=True)
class ValueType:
    """A column's family, and the width, digits or tick that its family has.

    The family `label` is text only after a cast, as an enum or a UUID is, or has a collation
    that takes different strings for equal.
    """

    family: Family
    bits: int = 64
    signed: bool = True
    precision: int | None = None
    scale: int | None = None
    tick: str = "us"
    zoned: bool = False
    # DuckDB reads a Parquet duration as a plain integer.
    stored_as_integer: bool = False
    # PostgreSQL's money is a decimal only after a cast.
    is_money: bool = False

    @property
    def infinity(self) -> int:
        """The carrier value of an infinite date or timestamp."""
        return INFINITE_DAYS if self.family == "date" else INFINITE_TICKS

    @property
    def ordered(self) -> bool:
        return self.family in NUMBERS or self.family in CLOCKS or self.family == "date"

    @property
    def textual(self) -> bool:
        return self.family in ("text", "label")

    @property
    def wide(self) -> bool:
        """Whether it is too wide for numpy, so engines sort it natively and send it as text."""
        if self.family == "integer":
            return self.bits > 64 or (self.bits == 64 and not self.signed)
        return self.family == "decimal"

    @property
    def carrier(self) -> str:
        """The name of its carrier. Columns with the same one can share a result column."""
        if self.wide:
            return str(self)
        if self.family == "float":
            return "double"
        return "text" if self.textual or self.family == "binary" else "bigint"

    def plain(self, carried: Any) -> Plain:
        match self.family:
            case "float":
                return float(carried) + 0.0
            case "decimal":
                return Decimal(carried)
            case "text" | "label":
                return str(carried)
            case "binary":
                return bytes.fromhex(carried)
            case "boolean":
                return bool(carried)
        whole = int(carried)
        if self.family in ("date", "timestamp") and abs(whole) == self.infinity:
            return math.copysign(math.inf, whole)
        return whole * NANOSECONDS[self.tick] if self.family in CLOCKS else whole

    def carried(self, plain: Any) -> Any:
        """Undoes `plain`. A time between two ticks goes to the earlier."""
        if self.family == "binary":
            return plain.hex().upper()
        if self.family in ("date", "timestamp") and isinstance(plain, float):
            return self.infinity if plain > 0 else -self.infinity
        if self.family in CLOCKS:
            return plain // NANOSECONDS[self.tick]
        return int(plain) if self.family == "boolean" else plain

    def __str__(self) -> str:
        if self.family == "integer":
            return f"{'' if self.signed else 'u'}int{self.bits}"
        if self.family == "float":
            return f"float{self.bits}"
        if self.is_money:
            return "money"
        if self.family == "decimal" and self.precision:
            return f"decimal({self.precision},{self.scale})"
        if self.family in CLOCKS:
            flag = ",UTC" if self.zoned else ",integer" if self.stored_as_integer else ""
            return f"{self.family}[{self.tick}{flag}]"
        return self.family

    @staticmethod
    def parse(name: str) -> "ValueType":
        """Reads a type from the name that `str` gives it."""
        if name == "money":
            return MONEY
        found = _NAME.fullmatch(name)
        if not found:
            raise ValueError(f"unknown type {name!r}")
        if found["int"]:
            return ValueType("integer", int(found["int"]), signed=not found["unsigned"])
        if found["float"]:
            return ValueType("float", int(found["float"]))
        if found["precision"]:
            return ValueType(
                "decimal", precision=int(found["precision"]), scale=int(found["scale"])
            )
        if found["clock"]:
            return ValueType(
                cast(Family, found["clock"]),
                tick=found["unit"],
                zoned=found["flag"] == ",UTC",
                stored_as_integer=found["flag"] == ",integer",
            )
        return ValueType(cast(Family, found["simple"] or "decimal"))


def tick_ratio(stored: ValueType, wanted: ValueType) -> tuple[int, int]:
    """Returns what to multiply a number of ticks by, and then to divide it by."""
    return Fraction(NANOSECONDS[stored.tick], NANOSECONDS[wanted.tick]).as_integer_ratio()


INT64 = ValueType("integer")
FLOAT64 = ValueType("float")
TEXT = ValueType("text")
BOOLEAN = ValueType("boolean")
DATE = ValueType("date")
MONEY = ValueType("decimal", is_money=True)
NULL = ValueType("null")
NESTED = ValueType("nested")


class Cause(Enum):
    """The kinds of `Problem`."""

    NESTED = auto()
    TYPES_CLASH = auto()
    UNREADABLE = auto()
    TOO_MANY_CATEGORIES = auto()
    LIKE_AN_ID = auto()


@dataclass(frozen=True)
class Problem:
    """Why a column cannot be used."""

    cause: Cause
    detail: str
    holds_codes: bool = False
    """Whether an unreadable column holds codes, and no numbers or dates that would be lost."""

    @property
    def hides_values(self) -> bool:
        """Whether the column would be a feature if it were mended."""
        return self.cause in (Cause.UNREADABLE, Cause.TYPES_CLASH) and not self.holds_codes

    @property
    def _is_a_state(self) -> bool:
        return self.cause in (Cause.NESTED, Cause.TYPES_CLASH, Cause.LIKE_AN_ID)

    @property
    def reason(self) -> str:
        """The problem in words, for a table in which the column's name stands beside it."""
        return self.detail if self._is_a_state else f"has {self.detail}"

    def said_of(self, subject: str) -> str:
        return f"{subject} {'is' if self._is_a_state else 'has'} {self.detail}"

    def error(self, column: "Column") -> DataError:
        return DataError(self.said_of(f"column {column.name!r}"))


@dataclass(frozen=True)
class Notation:
    """How its source gave a column's numbers or dates. None where it did not show."""

    decimal_comma: bool | None = None
    percent: bool | None = None
    day_first: bool | None = None
    date_format: str | None = None
    from_query: bool | None = None
    """Whether `--query` gave it new values under its old name."""


@dataclass(frozen=True)
class Column:
    """A column of a table. Engines address it by `index`, because they disagree about names."""

    name: str
    index: int
    type: ValueType
    problem: Problem | None = None
    """Why its values cannot be trusted. Only a call that uses the column is refused."""
    na: tuple[Plain, ...] = ()
    """Values that count as missing."""
    categorical: bool = False
    """Whether it is split by categories even if its type has an order."""

    spellings: Spellings = field(default_factory=dict, compare=False)
    """What else stands for a value, or under None for a missing one: ` Yes` for `yes`."""
    notation: Notation = field(default=Notation(), compare=False)
    is_unnamed: bool = field(default=False, compare=False)
    """Whether its cell of a text file's header is empty."""

    def __hash__(self) -> int:
        # Columns are the keys of many dictionaries, and hashing every field is slow.
        return self.index

    def spelled(self, values: Iterable[Plain]) -> tuple[Plain, ...]:
        """Returns the values in all their spellings, so that a test selects them in any copy."""
        if not self.spellings:
            return tuple(dict.fromkeys(values))
        spellings = ((*self.spellings.get(value, ()), value) for value in values)
        return tuple(dict.fromkeys(spelling for variants in spellings for spelling in variants))

    @property
    def markers(self) -> tuple[Plain, ...]:
        """The values of `na` that are of the column's type. Only SQLite has text among numbers."""
        if not (self.na or self.spellings):
            return ()
        typed = (v for v in self.na if self.type.textual or not isinstance(v, str))
        return tuple(dict.fromkeys((*typed, *self.spellings.get(None, ()))))

    @property
    def has_order(self) -> bool:
        return self.type.ordered and not self.categorical

    @property
    def flaw(self) -> Problem | None:
        """Why it can be no feature, target or group."""
        if self.type.family == "nested":
            return Problem(Cause.NESTED, "nested, or of a type that cannot be compared")
        return self.problem

    def check_usable(self) -> None:
        if self.flaw:
            raise self.flaw.error(self)

    @property
    def alias(self) -> str:
        return f"c{self.index}"
