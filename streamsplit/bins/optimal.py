"""The bins with the largest information value among candidate edges, and the rules they keep."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from streamsplit.bins.chains import GRAIN, BinChains, PossibleBins
from streamsplit.options import Trend
from streamsplit.search.objective import LIMIT_SLACK
from streamsplit.values.types import Array

UP = 1
DOWN = -1
FREE = 0
# Each trend is one or more shapes, and a shape is the directions that the event rate takes in turn.
_SHAPES: dict[str, list[tuple[int, ...]]] = {
    "up": [(UP,)],
    "down": [(DOWN,)],
    "monotone": [(UP,), (DOWN,)],
    "one-turn": [(UP, DOWN), (DOWN, UP)],
    "any": [(FREE,)],
}
# A bin must add more than its rounding could, or equal rates would be left in separate bins.
_COST_OF_A_BIN = 4 * GRAIN
# Entries in one table of the search: 100 MB.
_MOST_ENTRIES = 13_000_000
# Each zoom tries this many places to either side of a cut.
_PLACES = 8
# More than rounding can move an event rate.
_RATE_SLACK = 1e-7


def evidence(events: Array, others: Array) -> tuple[Array, Array]:
    """Returns WoE and IV, from a bin's shares of all the events and of all the others."""
    woe = np.log(others / events)
    return woe, (others - events) * woe


@dataclass(frozen=True)
class Significance:
    """The two-sided z-test of two event rates, with a pooled variance."""

    least_statistic: float
    """The least z² that is significant."""
    rows_per_count: Array
    """(2,): how many rows a count of the events is worth as evidence, and one of the others."""

    @staticmethod
    def at(alpha: float, rows_per_count: Array) -> "Significance":
        return Significance(NormalDist().inv_cdf(alpha / 2) ** 2, rows_per_count)

    def differ(self, one: Array, other: Array) -> Array:
        """Tells whether bins differ, from their events and others: (2, ...), which broadcast."""
        a, b = (one[k] * self.rows_per_count[k] for k in range(2))
        c, d = (other[k] * self.rows_per_count[k] for k in range(2))
        events = a + c
        others = b + d
        needed = self.least_statistic * (a + b) * (c + d)
        return np.asarray((a * d - b * c) ** 2 * (events + others) >= needed * events * others)


@dataclass(frozen=True)
class BinRules:
    """What makes a set of bins admissible."""

    trend: Trend
    max_bins: int
    min_leaf: float
    totals: Array
    """The events and the others in all rows, special and missing ones included: (2,)."""
    least_count: float
    """A class with less than half of this in a bin is not there."""
    significance: Significance | None = None
    """What neighbouring bins must differ by."""

    def neighbours_differ(self, bins: Array) -> bool:
        """Tells whether all neighbours differ. `bins` (2, bins) is their events and others."""
        test = self.significance
        return test is None or bool(test.differ(bins[:, :-1], bins[:, 1:]).all())

    def most_bins(self) -> int:
        return _most_bins(self.max_bins, self.min_leaf, self.totals)


def _most_bins(max_bins: float, min_leaf: float, totals: Array) -> int:
    fitting = totals.sum() / min_leaf * (1 + LIMIT_SLACK) if min_leaf else np.inf
    return max(1, int(min(max_bins, fitting)))


def most_edges(max_bins: float, min_leaf: float, totals: Array) -> int:
    """Returns how many candidate edges a search has room for."""
    return int((_MOST_ENTRIES / _most_bins(max_bins, min_leaf, totals)) ** 0.5) - 2


@dataclass(frozen=True)
class Solution:
    """The best bins among some candidate edges."""

    cuts: list[int]
    """Positions among the candidate edges."""
    iv: float
    trend: Trend


def worth_of(events: Array, others: Array, rules: BinRules) -> Array:
    """Returns what bins with these counts add to the IV; minus infinity for one not allowed."""
    allowed = (np.minimum(events, others) > rules.least_count / 2) & (
        events + others >= rules.min_leaf * (1 - LIMIT_SLACK) - 4e-16 * rules.totals.sum()
    )
    with np.errstate(all="ignore"):
        iv = evidence(events / rules.totals[0], others / rules.totals[1])[1]
    return np.where(allowed, np.rint(iv / GRAIN) * GRAIN - _COST_OF_A_BIN, -np.inf)


def best_bins(left: Array, present: Array, rules: BinRules) -> Solution:
    """Finds the admissible bins with the largest IV.

    The counts are of events and others: `left` (2, edges) of each edge, `present` (2,) with an x.
    """
    points = np.column_stack([np.zeros(2), left, present])
    best = Solution([], -np.inf, rules.trend)
    for shape in _SHAPES[rules.trend]:
        bins = _possible_bins(points, shape, rules)
        chains = BinChains(bins, shape, rules.most_bins())
        cuts, total = chains.best()
        sums = np.diff(points[:, [0, *(cut + 1 for cut in cuts), -1]])
        # The test makes the search far slower, and the best bins without it often pass it.
        if total > best.iv and rules.significance and not rules.neighbours_differ(sums):
            cuts, total = chains.best_differing(rules.significance.differ)
        if total > best.iv:
            trend = rules.trend if rules.trend != "monotone" else "up" if shape == (UP,) else "down"
            best = Solution(cuts, total, trend)
    return best


def _possible_bins(points: Array, shape: Sequence[int], rules: BinRules) -> PossibleBins:
    """Lists the bins between `points` (2, points) that are allowed, and can be part of the shape.

    On a first leg that rises, a bin's rate is at least that of all the rows before it. On a last
    one, it is at most that of all the rows after it. This rules out most bins.
    """
    least = shape[0] * _rate(points) - _RATE_SLACK
    most = shape[-1] * _rate(points[:, -1:] - points) + _RATE_SLACK
    is_one_leg = len(shape) == 1
    # The first and the last point have no rows on one side, and their NaN rules out nothing.
    usable = np.flatnonzero(~((least > most) & is_one_leg))
    events, others = (row[None, usable] - row[usable, None] for row in points)
    rate = _rate([events, others])
    off_first = shape[0] * rate < least[usable, None]
    off_last = shape[-1] * rate > most[usable]
    is_off = off_first | off_last if is_one_leg else off_first & off_last
    first, last = np.nonzero(~is_off & (usable[:, None] < usable))
    sums = np.array([events[first, last], others[first, last]])
    worth = worth_of(sums[0], sums[1], rules)
    kept = np.flatnonzero(worth > -np.inf)
    sums = sums.take(kept, axis=1)
    return PossibleBins(
        start=usable[first[kept]],
        end=usable[last[kept]],
        last_point=points.shape[1] - 1,
        sums=sums,
        rate=_rate(sums),
        worth=worth[kept],
    )


def _rate(sums: Array | list[Array]) -> Array:
    with np.errstate(all="ignore"):
        return np.asarray(sums[0] / (sums[0] + sums[1]))


def refined(left: Array, present: Array, rules: BinRules, cuts: list[int], reach: int) -> Solution:
    """Moves cuts to their best places within about `reach` edges, in ever finer steps.

    The cuts themselves are always candidates, so the IV never falls.
    """
    room = most_edges(rules.max_bins, rules.min_leaf, rules.totals)
    places = max(1, min(_PLACES, (room // len(cuts) - 1) // 2))
    while True:
        step = -(-reach // max(places, 2))
        around = np.array(cuts)[:, None] + step * np.arange(-places, places + 1)
        tried = np.unique(around.clip(0, left.shape[1] - 1))
        found = best_bins(left[:, tried], present, rules)
        cuts = tried[found.cuts].tolist()
        reach = step
        if step == 1 or not cuts:
            return Solution(cuts, found.iv, found.trend)
