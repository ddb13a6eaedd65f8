"""The best chain of adjoining bins whose event rates follow a shape, by dynamic programming."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from streamsplit.values.types import Array

# Each bin's worth is a multiple of this, so that sums are exact and ties do not hang on rounding.
GRAIN = 2.0**-40
Differ = Callable[[Array, Array], Array]
"""Tells whether bins differ, from their sums: (2, ...), which broadcast."""


@dataclass(frozen=True, kw_only=True)
class PossibleBins:
    """Bins that run from one point to a later one, in order of `start` and then of `end`.

    Point 0 lies before all rows, and `last_point` after them. Each array is (bins,).
    """

    start: Array
    end: Array
    last_point: int
    sums: Array
    """The events and the others: (2, bins)."""
    rate: Array
    worth: Array


class BinChains:
    """Searches the chains of at most `most` bins.

    A shape is the directions that the rate takes in turn, and each is a *leg*. In the table of
    worths, entry [k][leg, b] is the most that k + 1 bins are worth, if the last is b.
    """

    def __init__(self, bins: PossibleBins, shape: Sequence[int], most: int) -> None:
        self._bins = bins
        self._shape = shape
        first = np.full((len(shape), len(bins.worth)), -np.inf)
        first[0] = np.where(bins.start == 0, bins.worth, -np.inf)
        self._table = [first]
        rank = np.unique(bins.rate, return_inverse=True)[1] if any(shape) else 0 * bins.end
        steps = [_Step(bins, direction * rank) for direction in shape]
        while len(self._table) < most:
            reached = _reached(self._table[-1])
            longer = np.array([step.best_before(reached[leg]) for leg, step in enumerate(steps)])
            if not (longer > -np.inf).any():
                break
            self._table.append(longer + bins.worth)

    def best(self) -> tuple[list[int], float]:
        """Returns the best chain's cuts, each as its point less one, and its worth."""
        return self._trace_back(self._table, None)

    def best_differing(self, differ: Differ) -> tuple[list[int], float]:
        """Returns the same for the chains in which all neighbours differ."""
        bins = self._bins
        table = np.full((len(self._table), *self._table[0].shape), -np.inf)
        table[0] = self._table[0]
        by_end = np.argsort(bins.end, kind="stable")
        points = np.arange(bins.last_point + 1)
        ending = np.split(by_end, np.searchsorted(bins.end[by_end], points[1:]))
        starting = np.split(np.arange(len(by_end)), np.searchsorted(bins.start, points[1:]))
        for before, after in zip(ending, starting, strict=True):
            if not len(before) or not len(after):
                continue
            differing = differ(bins.sums[:, None, before], bins.sums[:, after, None])
            reached = _reached(table[:-1, :, before])
            for leg, direction in enumerate(self._shape):
                follows = direction * bins.rate[before] <= direction * bins.rate[after, None]
                most = _best_fitting(reached[:, leg], differing & follows)
                table[1:, leg, after] = most + bins.worth[after]
        return self._trace_back(list(table), differ)

    def _trace_back(self, table: list[Array], differ: Differ | None) -> tuple[list[int], float]:
        bins = self._bins
        lasts = np.flatnonzero(bins.end == bins.last_point)
        finals = np.stack([worths[:, lasts] for worths in table], axis=-1)
        total = float(finals.max(initial=-np.inf))
        if total == -np.inf:
            return [], total
        leg, place, count = map(int, np.unravel_index(finals.argmax(), finals.shape))
        this = lasts[place]
        cuts = []
        while count:
            cuts.append(int(bins.start[this]) - 1)
            needed = table[count][leg, this] - bins.worth[this]
            before = np.flatnonzero(bins.end == bins.start[this])
            fits = self._shape[leg] * bins.rate[before] <= self._shape[leg] * bins.rate[this]
            if differ:
                fits &= differ(bins.sums[:, before], bins.sums[:, [this]])
            count -= 1
            legs = range(max(leg - 1, 0), leg + 1)
            step, place = np.argwhere([fits & (table[count][i, before] == needed) for i in legs])[0]
            leg, this = legs[step], before[place]
        return cuts[::-1], total


class _Step:
    """Finds the best bin that may come before each one, for all bins at once.

    Sorted by end and then by rate, the bins that may come before one are the start of a run.
    """

    def __init__(self, bins: PossibleBins, rank: Array) -> None:
        """Takes each bin's `rank`, which is no less than that of any that may come before it."""
        span = 2 * len(rank)
        ending = bins.end * span + rank
        self._order = np.argsort(ending)
        end = bins.end[self._order]
        self._last = np.searchsorted(ending[self._order], bins.start * span + rank, "right") - 1
        self._has_none = (self._last < 0) | (end[self._last] != bins.start)
        # Complex numbers are ordered by their real part first, so each run's maximum starts afresh.
        self._runs = end.astype(complex)

    def best_before(self, worths: Array) -> Array:
        """Returns, for each bin, the greatest of `worths` (bins,) among those that may precede."""
        self._runs.imag = worths[self._order]
        most = np.maximum.accumulate(self._runs).imag[self._last]
        return np.where(self._has_none, -np.inf, most)


def _reached(worths: Array) -> Array:
    """Returns the worths (..., legs, bins) that each leg may go on from: its own or the last's."""
    reached = worths.copy()
    for leg in range(1, worths.shape[-2]):
        np.maximum(reached[..., leg, :], worths[..., leg - 1, :], out=reached[..., leg, :])
    return reached


def _best_fitting(earlier: Array, fits: Array) -> Array:
    """Returns the greatest of `earlier` (k, before) where `fits` (after, before), as (k, after)."""
    most = np.full((len(earlier), len(fits)), -np.inf)
    for k, values in enumerate(earlier):
        order = np.argsort(-values)[: np.count_nonzero(values > -np.inf)]
        if len(order):
            first = order[fits[:, order].argmax(axis=1)]
            most[k] = np.where(fits[np.arange(len(fits)), first], values[first], -np.inf)
    return most
