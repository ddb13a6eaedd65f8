"""The five sums from which a total or a ratio of two columns, and its variance, follow."""

import numpy as np

from streamsplit.errors import DataError, flag
from streamsplit.search.terms import Formula, Number, PerSlot
from streamsplit.values.types import Array, Column

# Of a target y and the column d that it is taken per: Σy and Σd, and then Σy², Σyd and Σd².
Y, D, YY, YD, DD = range(5)
PRODUCTS = 5


def product_factors(
    y: Number, d: Number | None, weight: Column | None, is_weighted: bool
) -> list[list[Number]]:
    """Lists the factors of each of the five. With no `d`, those that need it have none.

    A weight is squared with the values. A count is not, as it stands for that many rows.
    """
    once: list[Number] = [weight] if weight else []
    twice = once * (1 + is_weighted)
    if d is None:
        return [[*once, y], [], [*twice, y, y], [], []]
    return [[*once, y], [*once, d], [*twice, y, y], [*twice, y, d], [*twice, d, d]]


def product_numbers(
    y: Column, d: Column | None, weight: Column | None, is_weighted: bool
) -> list[Number]:
    """Returns what a crosstab must add up for the five, and last what `check_per` needs."""
    factors = product_factors(y, d, weight, is_weighted)
    if d:
        weights: list[Number] = [weight] if weight else []
        below_zero = Formula("minus", Formula("abs", d), d)
        factors += [[*weights, flaw] for flaw in (below_zero, Formula("is_invalid", d))]
    return [Formula("times_or_zero", *each or [y, PerSlot(np.zeros(1))]) for each in factors]


def check_per(column: Column, sums: Array) -> None:
    """Refuses a `d` that is negative, missing or infinite. `sums` is (numbers, lines)."""
    if sums[PRODUCTS:].any():
        raise DataError(
            f"{flag('--per')} must be 0 or more, and {column.name!r} is negative, missing or "
            f"infinite in some rows; mend them, or leave them out with {flag('--where')}"
        )
