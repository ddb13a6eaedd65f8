"""How far chance moves the sums of a split's four cells, and the test that follows from it."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from streamsplit.comparison.sum_cells import ROUNDING, combined_squares
from streamsplit.evidence.size import rounded
from streamsplit.values.types import Array


class Noise(ABC):
    """The noise in Σ(of_y · y + of_d · d) over the cells. Both factors are (sides, branches)."""

    @abstractmethod
    def variances(self, of_y: Array, of_d: Array) -> Array:
        """Returns the variances of independent parts of that sum."""

    @property
    @abstractmethod
    def freedom(self) -> Array:
        """The degrees of freedom of each of those."""

    def statistic(self, estimate: float, of_y: Array, of_d: Array, least: float = 0.0) -> float:
        """Returns the χ²(1) of about the same tail as the estimate's t (Wallace, Satterthwaite).

        `least` is a floor under its variance.
        """
        each = self.variances(of_y, of_d)
        square = estimate**2 / (max(float(each.sum()), least) or math.inf)
        if not each.any():
            return square
        freedom = 1 / ((each / each.sum()) ** 2 / self.freedom).sum()
        return rounded((freedom - 0.5) * math.log1p(square / freedom))


@dataclass(frozen=True)
class RowNoise(Noise):
    """The noise of rows that were drawn by chance."""

    products: Array
    """(5, sides, branches): those of `table/products.py`."""
    size: Array
    """(sides, branches): the independent rows."""

    @property
    def freedom(self) -> Array:
        return np.asarray(np.maximum(self.size - 1, 1))

    def variances(self, of_y: Array, of_d: Array) -> Array:
        return np.asarray(combined_squares(self.products, of_y, of_d) * (1 + 1 / self.freedom))


@dataclass(frozen=True)
class DayNoise(Noise):
    """The noise from day to day. What moves both branches of a day alike cancels in a contrast."""

    sums: Array
    """(2, days, branches): those of y and of d."""
    side: Array
    """(days,)"""

    @property
    def freedom(self) -> Array:
        """Goes by the branch with fewer days, as a branch of weekdays has only some."""
        days = np.array(
            [self.sums[:, self.side == side].any(axis=0).sum(axis=0) for side in (0, 1)]
        )
        return np.asarray(np.where(days > 0, days, np.bincount(self.side)[:, None]).min(axis=1) - 1)

    def variances(self, of_y: Array, of_d: Array) -> Array:
        terms = np.array([of_y, of_d])[:, self.side] * self.sums
        scatter = day_scatter(terms.sum(axis=(0, 2)), self.side, np.abs(terms).sum(axis=(0, 2)))
        return np.asarray(scatter * (1 + 1 / self.freedom))


def day_scatter(values: Array, side: Array, sizes: Array) -> Array:
    """Returns each side's sum of squares about its mean. `sizes` are what rounding is a part of."""
    centred = values - (np.bincount(side, values) / np.bincount(side))[side]
    least = ROUNDING * np.bincount(side, sizes**2)
    return np.asarray(np.maximum(np.bincount(side, centred**2), least))
