"""The target of a comparison of totals, or of ratios of totals."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from streamsplit.comparison.target import ABOVE, BELOW, ROWS, SQUARES, by_side
from streamsplit.search.targets import Amount, Target
from streamsplit.search.terms import Digit, Listed, Sign
from streamsplit.table.products import DD, YD, YY, D, Y
from streamsplit.values.types import Array, Column

# A side's sums start as a SidedTarget's do, with a centre of 0. Only a ratio has these four more.
PER, CROSS_ABOVE, CROSS_BELOW, PER_SQUARES = range(4, 8)


@dataclass(frozen=True, eq=False)
class SumTarget(Target):
    """A row's label is its side, and then the sign of y. But for the counts, sums are unscaled."""

    sides: Listed
    per: Column | None
    products: dict[int, Amount]
    """Those of `table/products.py` that are needed, by their numbers there, of the size of y."""
    trace: float
    """A sum of `per` under this is what rounding left of none."""

    @property
    def digits(self) -> tuple[Digit, ...]:
        return (self.sides, Sign(self.column))

    @cached_property
    def amounts(self) -> tuple[Amount, ...]:
        return (self.count, *self.products.values())

    @property
    def width(self) -> int:
        return 16 if self.per else 8

    def fold(self, amounts: Array, slot: Array) -> Array:
        # Each is (signs, sides, things).
        counts, *others = amounts.reshape(len(amounts), 2, 2, amounts.shape[2]).swapaxes(1, 2)
        pairs = zip(self.products.items(), others, strict=True)
        found = {number: added / amount.scale for (number, amount), added in pairs}
        sums = [counts.sum(axis=0), *found[Y], found[YY].sum(axis=0)]
        if self.per:
            sums += [found[D].sum(axis=0), *found[YD], found[DD].sum(axis=0)]
        return np.concatenate(sums)

    def counts(self, sums: Array) -> Array:
        return sums[:2]

    def as_means(self, sums: Array) -> Array:
        """Puts `per` in the place of the counts, which makes a ratio look like a mean."""
        sides = by_side(sums)
        per = np.where(sides[PER] > self.trace, sides[PER], 0.0)
        return np.concatenate([per, sums[2 * (ROWS + 1) : 2 * (SQUARES + 1)]])

    def products_of(self, sums: Array) -> Array:
        """Returns the five of `table/products.py`: (5, sides, things)."""
        sides = by_side(sums)
        total = sides[ABOVE] - sides[BELOW]
        if not self.per:
            return np.array([total, 0 * total, sides[SQUARES], 0 * total, 0 * total])
        cross = sides[CROSS_ABOVE] - sides[CROSS_BELOW]
        return np.array([total, self.as_means(sums)[:2], sides[SQUARES], cross, sides[PER_SQUARES]])
