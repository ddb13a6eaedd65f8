"""Scores a split by how far its branches' totals moved in different proportions."""

from dataclasses import dataclass

import numpy as np

from streamsplit.comparison.objective import SidesObjective, rows_and_total
from streamsplit.comparison.target import ABOVE, BELOW, SQUARES, by_side
from streamsplit.search.targets import Target, of_slots
from streamsplit.values.types import Array

# Of the greatest score, which is about the number of rows.
_TOLERANCE = 1e-12


class Proportions:
    """Measures a branch against the proportion by which its slot's total moved.

    Arrays are (2, things), for the baseline and the other side. Unlike a ratio of logarithms, this
    also suits a branch that is new, gone or negative.
    """

    def __init__(self, totals: Array) -> None:
        size = np.abs(totals).sum(axis=0)
        self._shares = totals / np.where(size > 0, size, 1)
        self.of_excess = np.array([-self._shares[1], self._shares[0]])
        """Weighs a branch's totals into its excess, which is 0 if it moved as the slot did."""
        length = (self._shares * totals).sum(axis=0)
        self.of_part = self._shares / np.where(length > 0, length, 1)
        """Weighs them into the branch's part of the slot."""

    def scatter(self, squares: Array) -> Array:
        """Returns the variance that rows with these sums of squares give an excess.

        It is at least what they would give if they fell on either side by chance, as a side with
        few rows may have missed the large ones.
        """
        own = (self.of_excess**2 * squares).sum(axis=0)
        return np.asarray(np.maximum(own, np.abs(self._shares.prod(axis=0)) * squares.sum(axis=0)))

    def statistic(self, totals: Array, left_squares: Array, right_squares: Array) -> Array:
        """Returns the left branch's excess squared, over its variance."""
        excess, part = ((each * totals).sum(axis=0) for each in (self.of_excess, self.of_part))
        return _over(excess**2, _variance(part, *map(self.scatter, (left_squares, right_squares))))


def _variance(part: Array, left: Array, right: Array) -> Array:
    return np.asarray((1 - part) ** 2 * left + part**2 * right)


def _over(above: Array, below: Array, otherwise: float = 0.0) -> Array:
    with np.errstate(all="ignore"):
        return np.where(below > 0, above / below, otherwise)


@dataclass(frozen=True, eq=False)
class TotalGoal:
    """The goal of finding a branch whose total moved in another proportion than the rest."""

    min_leaf: float

    def objective(self, target: Target, present: Array, missing: Array) -> "TotalObjective":
        return TotalObjective(target, present, missing, self.min_leaf)


class TotalObjective(SidesObjective):
    """The statistic of `Proportions`. docs/compare.md describes it."""

    def __init__(self, target: Target, present: Array, missing: Array, min_leaf: float) -> None:
        super().__init__(target, present, missing, min_leaf)
        sides = by_side(self.total).sum(axis=1)
        self.tolerance = _TOLERANCE * _over((sides[ABOVE] + sides[BELOW]) ** 2, sides[SQUARES])
        self._totals = rows_and_total(self.total)[1]

    def _saving(self, slot: Array, left: Array, right: Array) -> Array:
        squares = (by_side(branch)[SQUARES] for branch in (left, right))
        saving = Proportions(of_slots(self._totals, slot)).statistic(
            rows_and_total(left)[1], *squares
        )
        # A branch with none of the total has no proportion, and only rounding for an excess.
        return np.where(self._has_total(slot, left) & self._has_total(slot, right), saving, 0.0)

    def _has_total(self, slot: Array, sums: Array) -> Array:
        size, whole = (by_side(s)[ABOVE : BELOW + 1].sum(axis=(0, 1)) for s in (sums, self.total))
        return np.asarray(size > _TOLERANCE * of_slots(whole, slot))

    def _most_saving(self, slot: Array, left: Array, inside: Array, right: Array) -> Array:
        """Bounds the saving by interval arithmetic."""
        moved = Proportions(of_slots(self._totals, slot))
        total = rows_and_total(left)[1]
        ends = np.array([total - by_side(inside)[BELOW], total + by_side(inside)[ABOVE]])

        def span(weights: Array) -> Array:
            return np.asarray(np.sort(weights * ends, axis=0).sum(axis=1))

        one, other = (moved.scatter(by_side(sure)[SQUARES]) for sure in (left, right))
        part = np.clip(_over(one, one + other), *span(moved.of_part))
        return _over((span(moved.of_excess) ** 2).max(axis=0), _variance(part, one, other), np.inf)

    def orderings(self, slot: int, sums: Array) -> list[Array]:
        moved = Proportions(self._totals[:, [slot]])
        totals = rows_and_total(sums)[1]
        return [_over((moved.of_excess * totals).sum(axis=0), np.abs(totals).sum(axis=0))]
