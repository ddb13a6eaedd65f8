"""What an engine works out for each row, as data. SQL and polars each spell these their own way."""

from dataclasses import dataclass
from typing import Literal

from streamsplit.values.conditions import Route
from streamsplit.values.types import Array, Column, Plain

Step = Literal[
    "minus",  # a - b
    "times",  # a * b * ..., from the left
    "times_or_zero",  # the same, but 0 where one of them is missing
    "abs",
    "round",
    "square",  # 0 where it would be too large or too small to multiply further
    "fraction",  # the fractional part of a positive number
    "if_positive",  # b where a > 0, and otherwise missing
    "is_invalid",  # 1 where a is missing or infinite, and otherwise 0
]
# The sizes between which "square" works.
SQUARED_SIZES = (1e-100, 1e100)


@dataclass(frozen=True, eq=False)
class PerSlot:
    """A constant for each slot."""

    values: Array
    """(slots,), or (1,) to serve every slot."""


@dataclass(frozen=True, eq=False)
class PerPart:
    """A constant for each part of a route."""

    route: Route
    values: tuple[float, ...]


@dataclass(frozen=True)
class IntegerPart:
    """One of two numbers that a double holds exactly, and whose difference is a 64-bit integer."""

    column: Column
    is_bulk: bool
    """The bulk is a multiple of `GRAIN`, and the other is the bulk less the integer."""
    GRAIN = 2048


class Formula:
    """One step of arithmetic. A formula that several others use is worked out once."""

    def __init__(self, step: Step, *operands: "Number") -> None:
        self.step = step
        self.operands = operands


Number = Column | IntegerPart | PerSlot | PerPart | Formula
"""A double for each row."""


def leaves_of(number: Number | None) -> list[Column | IntegerPart | PerSlot | PerPart]:
    if isinstance(number, Formula):
        return [leaf for operand in number.operands for leaf in leaves_of(operand)]
    return [] if number is None else [number]


@dataclass(frozen=True, eq=False)
class Listed:
    """A digit of a label: the place of a column's value in a list."""

    column: Column
    values: tuple[Plain, ...]
    skips_others: bool = False
    """Whether rows with any other value are left out. If not, there must be none."""

    @property
    def size(self) -> int:
        return len(self.values)


@dataclass(frozen=True, eq=False)
class Sign:
    """A digit of a label: 1 where a number is negative, and otherwise 0. No row may lack it."""

    number: Number
    size = 2


Digit = Listed | Sign
"""A row's label is the number that its digits spell, with the first as the most significant."""


@dataclass(frozen=True, eq=False)
class Sum:
    """A measure: the total of a number over the rows of a line."""

    number: Number | None = None
    """None counts the rows. A row that lacks the number spoils the sum."""
    in_parts: bool = False
    """Add up whole and fractional parts apart, so that row order cannot show. Needs number >= 0."""


@dataclass(frozen=True, eq=False)
class Extreme:
    """A measure: the least or the greatest of a number. It means nothing if every row lacks it."""

    which: Literal["min", "max"]
    number: Number
