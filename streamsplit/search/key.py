"""The non-decreasing map from x to a bucket.

It uses only IEEE-rounded + - * /, each monotone, so every engine keeps the order of x. Buckets
nest: `bucket(x, L) >> k == bucket(x, L - k)`, because scaling by a power of two is exact.
"""

import math
from dataclasses import dataclass

import numpy as np

from streamsplit.values.types import Array

# Centres and widths stay within these, so that no step overflows or underflows.
_FARTHEST = 1e280
_NARROWEST = 1e-280
# Buckets are counted in doubles, which hold whole numbers up to 2**53.
MAX_LEVEL = 50
_WIDEST_ASINH = 709.0
_SIGN_BIT = -(2**63)
# Each term costs a division for each row.
_MOST_TERMS = 4
# A thousandth of the buckets that holds this share of the values gets a term of its own.
# Less would take each sampled block of a sorted file for a crowd.
_CROWDED_SHARE = 0.15
# A sample of 32,768 rows places the best cut within about this share of the rows.
_FOCUS_SHARE = 0.06


@dataclass(frozen=True)
class Key:
    """The bucket map: a sum of S-shaped terms, each with a centre and a width (a power of two)."""

    terms: tuple[tuple[float, float], ...] = ((0.0, 1.0),)

    def reach(self, level: int) -> float:
        """Returns how far each term swings either way. Together they stay inside [0, 2**level)."""
        return math.ldexp(1023 // len(self.terms), level - 11)

    def position(self, x: Array, level: int) -> Array:
        """Maps x to a number whose floor is its bucket; NaN stays NaN.

        SQL engines spell out these same steps.
        """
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

    def around(self, level: int, positions: Array) -> tuple[Array, Array]:
        """Returns, for each position, an x that falls below it and a close one that does not."""
        # Measured in widths from the first centre, asinh covers every size in a few steps.
        centre, width = self.terms[0]
        below = np.full(len(positions), -_WIDEST_ASINH)
        step = 2 * _WIDEST_ASINH
        with np.errstate(over="ignore"):
            for _ in range(11):
                step /= 16
                x = centre + width * np.sinh(below + step * np.arange(1, 16)[:, None])
                below += step * (self.position(x, level) < positions).cumprod(axis=0).sum(axis=0)
            low, high = (centre + width * np.sinh(end) for end in (below, below + step))
        low[below == -_WIDEST_ASINH] = -np.inf
        high[below + step == _WIDEST_ASINH] = np.inf
        return low, high

    def span(self, level: int, first: int, last: int) -> tuple[float, float]:
        """Returns a range of x that holds the buckets first to last, and one more each side."""
        low, high = self.around(level, np.array([first - 1.0, last + 2.0]))
        return float(low[0]), float(high[1])


def fit_key(distinct: Array, focus: float | None = None) -> Key:
    """Fits a bucket map that spreads a sample's sorted values, most finely around `focus`."""
    values = distinct[np.abs(distinct) < _FARTHEST]
    if len(values) < 2:
        return Key()
    if focus is None:
        terms = [_term(values, 0.5, 0.25)]
    else:
        terms = [_term(values, float(np.searchsorted(values, focus)) / len(values), _FOCUS_SHARE)]
    while len(terms) < _MOST_TERMS:
        buckets = Key(tuple(terms)).position(values, 10).astype(np.int64)
        crowd = values[buckets == np.bincount(buckets).argmax()]
        if len(crowd) < max(16, _CROWDED_SHARE * len(values)):
            break
        terms.append(_term(crowd, 0.5, 0.25))
    return Key(tuple(terms))


def _term(values: Array, share: float, half_range: float) -> tuple[float, float]:
    shares = np.clip([share - half_range, share, share + half_range], 0, 1)
    low, centre, high = values[np.round(shares * (len(values) - 1)).astype(np.int64)]
    width = max((high - low) / 2, math.ulp(centre), _NARROWEST)
    return float(centre), 2.0 ** round(math.log2(width))
