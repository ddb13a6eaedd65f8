"""The bins with the largest information value, by dynamic programming over candidate edges."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import NormalDist

import numpy as np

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
# Each bin's IV is rounded to this, so that sums are exact and ties do not hang on rounding.
_GRAIN = 2.0**-40
# A bin must add more than its rounding could, or equal rates would be left in separate bins.
_COST_OF_A_BIN = 4 * _GRAIN
# Entries in one table of the search: 100 MB.
_MOST_ENTRIES = 13_000_000
# Each zoom tries this many places to either side of a cut.
_PLACES = 8
Differ = Callable[[Array, int, Array], Array]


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
        fitting = self.totals.sum() / self.min_leaf * (1 + LIMIT_SLACK) if self.min_leaf else np.inf
        return max(1, int(min(self.max_bins, fitting)))

    def most_edges(self) -> int:
        return int((_MOST_ENTRIES / self.most_bins()) ** 0.5) - 2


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
    return np.where(allowed, np.rint(iv / _GRAIN) * _GRAIN - _COST_OF_A_BIN, -np.inf)


def best_bins(left: Array, present: Array, rules: BinRules) -> Solution:
    """Finds the admissible bins with the largest IV.

    The counts are of events and others: `left` (2, edges) of each edge, `present` (2,) with an x.
    """
    points = np.column_stack([np.zeros(2), left, present])
    # Entry [i, j] is about the bin from point i to point j.
    events, others = (row[None, :] - row[:, None] for row in points)
    worth = worth_of(events, others, rules)
    with np.errstate(all="ignore"):
        rate = np.where(worth > -np.inf, events / (events + others), 0)
    best = Solution([], -np.inf, rules.trend)
    for shape in _SHAPES[rules.trend]:
        bins = min(rules.most_bins(), len(worth) - 1)
        cuts, total = _solve(worth, rate, shape, bins)
        sums = np.diff(points[:, [0, *(cut + 1 for cut in cuts), -1]])
        # The test makes the search far slower, and the best bins without it often pass it.
        if total > best.iv and rules.significance and not rules.neighbours_differ(sums):
            differ = partial(_neighbours_differ, points, rules.significance)
            cuts, total = _solve(worth, rate, shape, bins, differ)
        if total > best.iv:
            trend = rules.trend if rules.trend != "monotone" else "up" if shape == (UP,) else "down"
            best = Solution(cuts, total, trend)
    return best


def _neighbours_differ(
    points: Array, test: Significance, starts: Array, point: int, ends: Array
) -> Array:
    """Tells whether the bin that ends at a point differs from the next: (ends, starts)."""
    before = points[:, [point]] - points[:, starts]
    after = points[:, ends] - points[:, [point]]
    return test.differ(before[:, None, :], after[:, :, None])


def _solve(
    worth: Array, rate: Array, shape: Sequence[int], bins: int, differ: Differ | None = None
) -> tuple[list[int], float]:
    """Returns the best cuts for one shape of trend, and their worth, by dynamic programming.

    best[leg][i, j, k] is the most that k + 1 bins are worth, if the last runs from i to j.
    """
    size = len(worth)
    best = [np.full((size, size, bins), -np.inf) for _ in shape]
    best[0][0, :, 0] = worth[0]
    for point in range(1, size - 1 if bins > 1 else 0):
        starts = np.flatnonzero(worth[:point, point] > -np.inf)
        ends = np.flatnonzero(worth[point] > -np.inf)
        if not len(starts) or not len(ends):
            continue
        differing = differ(starts, point, ends) if differ else None
        for leg, direction in enumerate(shape):
            key = direction * rate[starts, point]
            if differing is not None:
                fits = differing & (key <= direction * rate[point, ends, None])
                most = _best_fitting(_reached(best, leg, starts, point)[:, :-1], fits)
                best[leg][point, ends, 1:] = most + worth[point, ends, None]
                continue
            # Sorted by rate, the bins that may come before a new one are a prefix.
            order = np.argsort(key)
            earlier = _reached(best, leg, starts[order], point)[:, :-1]
            running = np.maximum.accumulate(earlier, axis=0)
            prefix = np.searchsorted(key[order], direction * rate[point, ends], side="right")
            fitting = ends[prefix > 0]
            best[leg][point, fitting, 1:] = (
                running[prefix[prefix > 0] - 1] + worth[point, fitting, None]
            )
    return _trace_back(best, worth, rate, shape, differ)


def _best_fitting(earlier: Array, fits: Array) -> Array:
    """Returns the greatest of `earlier` (starts, k) where `fits` (ends, starts), as (ends, k)."""
    most = np.full((len(fits), earlier.shape[1]), -np.inf)
    for k, values in enumerate(earlier.T):
        order = np.argsort(-values)[: np.count_nonzero(values > -np.inf)]
        if len(order):
            first = order[fits[:, order].argmax(axis=1)]
            most[:, k] = np.where(fits[np.arange(len(fits)), first], values[first], -np.inf)
    return most


def _reached(best: list[Array], leg: int, starts: Array, end: int) -> Array:
    """Returns the best worths that a leg may go on from: its own, or the previous leg's."""
    this_leg = best[leg][starts, end]
    return np.asarray(np.maximum(this_leg, best[leg - 1][starts, end]) if leg else this_leg)


def _trace_back(
    best: list[Array], worth: Array, rate: Array, shape: Sequence[int], differ: Differ | None
) -> tuple[list[int], float]:
    end = len(worth) - 1
    finals = np.array([table[:, end] for table in best])
    leg, start, count = map(int, np.unravel_index(finals.argmax(), finals.shape))
    total = float(finals.max())
    cuts = []
    while count:
        cuts.append(start - 1)
        needed = best[leg][start, end, count] - worth[start, end]
        fits = shape[leg] * rate[:, start] <= shape[leg] * rate[start, end]
        if differ:
            fits &= differ(np.arange(len(worth)), start, np.array([end]))[0]
        legs = range(max(leg - 1, 0), leg + 1)
        step, previous = np.argwhere(
            [fits & (best[i][:, start, count - 1] == needed) for i in legs]
        )[0]
        leg = legs[step]
        end = start
        start = int(previous)
        count -= 1
    return cuts[::-1], total


def refined(left: Array, present: Array, rules: BinRules, cuts: list[int], reach: int) -> Solution:
    """Moves cuts to their best places within about `reach` edges, in ever finer steps.

    The cuts themselves are always candidates, so the IV never falls.
    """
    places = max(1, min(_PLACES, (rules.most_edges() // len(cuts) - 1) // 2))
    while True:
        step = -(-reach // max(places, 2))
        around = np.array(cuts)[:, None] + step * np.arange(-places, places + 1)
        tried = np.unique(around.clip(0, left.shape[1] - 1))
        found = best_bins(left[:, tried], present, rules)
        cuts = tried[found.cuts].tolist()
        reach = step
        if step == 1 or not cuts:
            return Solution(cuts, found.iv, found.trend)
