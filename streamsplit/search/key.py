"""The non-decreasing map from x to a cell.

It uses only IEEE-rounded + - * /, each monotone, so every engine keeps the order of x. Cells nest:
`cell(x, L) >> k == cell(x, L - k)`, because scaling by a power of two is exact.
"""

import math
from dataclasses import dataclass

import numpy as np

from streamsplit.values.types import Array

# Engines that raise on overflow clamp x to twice this, well beyond any centre.
FARTHEST = 1e150
MAX_LEVEL = 50
_SIGN_BIT = -(2**63)
_MOST_TERMS = 4
_CROWDED_SHARE = 0.1
_FOCUS_SHARE = 0.06


@dataclass(frozen=True)
class Key:
    """A sum of S-shaped terms, each with a centre and a width (a power of two)."""

    terms: tuple[tuple[float, float], ...] = ((0.0, 1.0),)

    def reach(self, level: int) -> float:
        """How far each term swings either way. Together they stay inside [0, 2**level)."""
        return math.ldexp(1023 // len(self.terms), level - 11)

    def position(self, x: Array, level: int) -> Array:
        """Its floor is the cell; NaN stays NaN. SQL engines spell out these same steps."""
        reach = self.reach(level)
        total: Array | float = reach * len(self.terms)
        for centre, width in self.terms:
            offset = x - centre
            swing = np.abs(offset)
            swing += width
            np.divide(reach * width, swing, out=swing)
            np.subtract(reach, swing, out=swing)
            # The same as copysign, as the swing is not negative, and three times as fast.
            sign = np.bitwise_and(offset.view(np.int64), _SIGN_BIT, out=offset.view(np.int64))
            np.bitwise_or(swing.view(np.int64), sign, out=swing.view(np.int64))
            total = np.add(total, swing, out=swing)
        return np.asarray(total)

    def span(self, level: int, first: int, last: int) -> tuple[float, float]:
        """A range of x that holds the cells from first to last, with a cell to spare each side."""
        targets = np.array([first - 1.0, last + 2.0])
        low, high = np.full(2, -np.inf), np.full(2, np.inf)
        # Bisecting asinh(x) covers every magnitude in a few dozen steps.
        below, above = np.full(2, -340.0), np.full(2, 340.0)
        for _ in range(60):
            middle = (below + above) / 2
            x = np.sinh(middle)
            under = self.position(x, level) < targets
            below, low = np.where(under, middle, below), np.where(under, x, low)
            above, high = np.where(under, above, middle), np.where(under, high, x)
        return float(low[0]), float(high[1])


def fit_key(sample: Array, focus: float | None = None) -> Key:
    """Spreads the sample's distinct values over the cells, most finely around `focus`."""
    values = np.unique(sample[np.abs(sample) < FARTHEST])
    if len(values) < 2:
        return Key()
    if focus is None:
        terms = [_term(values, 0.5, 0.25)]
    else:
        terms = [_term(values, float(np.searchsorted(values, focus)) / len(values), _FOCUS_SHARE)]
    while len(terms) < _MOST_TERMS:
        cells = Key(tuple(terms)).position(values, 10).astype(np.int64)
        crowd = values[cells == np.bincount(cells).argmax()]
        if len(crowd) < max(16, _CROWDED_SHARE * len(values)):
            break
        terms.append(_term(crowd, 0.5, 0.25))
    return Key(tuple(terms))


def _term(values: Array, share: float, half_range: float) -> tuple[float, float]:
    shares = np.clip([share - half_range, share, share + half_range], 0, 1)
    low, centre, high = values[np.round(shares * (len(values) - 1)).astype(np.int64)]
    width = max((high - low) / 2, 1e-100)
    return float(centre), 2.0 ** round(math.log2(width))
