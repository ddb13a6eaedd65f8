"""Chooses one point on each slot's curve, for the most gain within one budget. It does no I/O."""

from dataclasses import dataclass

import numpy as np

from streamsplit.search.objective import LIMIT_SLACK
from streamsplit.search.ranges import run_starts
from streamsplit.values.rounding import tie_key
from streamsplit.values.types import Array

# The partial choices that are carried along, times the points that each is tried with.
_MOST_WORK = 1 << 22
_LEAST_CARRIED = 64


@dataclass(frozen=True)
class Points:
    """Cuts, each as the rows that it spends and what it gains. Each array is (points,)."""

    slot: Array
    rows: Array
    gain: Array
    tag: Array
    """A number by which the caller knows the cut."""

    def __len__(self) -> int:
        return len(self.slot)

    def __getitem__(self, which: Array) -> "Points":
        return Points(**{name: array[which] for name, array in vars(self).items()})

    def __add__(self, other: "Points") -> "Points":
        return Points(**{n: np.append(a, getattr(other, n)) for n, a in vars(self).items()})

    def net(self, price: float) -> Array:
        """Returns the gains, less a price for each row."""
        return np.asarray(self.gain - price * self.rows)

    def rising(self) -> "Points":
        """Sorts the points, and keeps those that gain more than all before them in their slot."""
        points = self[np.lexsort((-self.gain, self.rows, self.slot))]
        # Complex numbers compare by their real part first, so each slot starts afresh.
        best = np.maximum.accumulate(points.slot + 1j * points.gain)
        return points[run_starts(best)]

    def hull(self) -> "Points":
        """Keeps the corners of each slot's rising, concave hull."""
        points = self.rising()
        while True:
            rows = np.diff(points.rows)
            gain = np.diff(points.gain)
            is_inside = points.slot[2:] == points.slot[:-2]
            sags = is_inside & (gain[:-1] * rows[1:] <= gain[1:] * rows[:-1])
            if not sags.any():
                return points
            points = points[~np.pad(sags, 1)]


class Relaxation:
    """The best use of the budget, if a step along a hull could be taken in part.

    The steps of all slots are taken steepest first. Each slot needs a point that spends nothing.
    """

    def __init__(self, points: Points, budget: float) -> None:
        hull = points.hull()
        starts = run_starts(hull.slot)
        steps = np.flatnonzero(~starts)
        rows, gain = (array[steps] - array[steps - 1] for array in (hull.rows, hull.gain))
        slopes = tie_key(gain / rows)
        order = np.argsort(-slopes, kind="stable")
        spent = np.append(0, np.cumsum(rows[order]))
        gained = np.append(0, np.cumsum(gain[order])) + hull.gain[starts].sum()
        taken = np.count_nonzero(spent[1:] <= budget * (1 + LIMIT_SLACK))
        self.prices = np.append(slopes[order], 0.0)
        """The slopes, steepest first."""
        self.bounds = gained + self.prices * (budget - spent)
        """For each price, a gain that no choice of these points passes."""
        self.price = float(self.prices[taken])
        """The slope of the first step that does not fit, which gives the least bound."""
        self.bound = float(self.bounds[taken])
        further = np.bincount(hull.slot[steps[order[:taken]]], minlength=starts.sum())
        self.whole_steps = hull[np.flatnonzero(starts) + further]
        """Each slot's point once the steps that fit are taken. At `price`, none nets more."""

    def shortfall(self, points: Points) -> Array:
        """Returns by how much a choice that has each of these points must fall short of `bound`."""
        return np.asarray(self.whole_steps.net(self.price)[points.slot] - points.net(self.price))


def best_exchanges(
    relaxed: Relaxation, points: Points, budget: float, tolerance: float
) -> tuple[Points, bool]:
    """Finds the points that do best in place of their slots' `whole_steps`.

    It goes through the slots, and carries along each partial choice that no other beats. Also
    returns whether all of those could be carried, which proves the choice best among the points.
    """
    base = relaxed.whole_steps
    points = points.rising()
    points = points[points.rows != base.rows[points.slot]]
    changes = np.array(
        [
            points.rows - base.rows[points.slot],
            points.gain - base.gain[points.slot],
            relaxed.shortfall(points).clip(min=0),
        ]
    )
    slots = np.split(np.arange(len(points)), np.flatnonzero(run_starts(points.slot)))[1:]
    slots.sort(key=lambda own: changes[2, own].min())
    freed = np.array([min(changes[0, own[0]], 0) for own in slots])
    room = budget * (1 + LIMIT_SLACK) - base.rows.sum()
    most = max(_MOST_WORK // (len(points) or 1), _LEAST_CARRIED)
    gap = relaxed.bound - base.gain.sum()
    carried = np.zeros((3, 1))
    best = 0
    is_proved = True
    trail = []
    for own, freed_later in zip(slots, freed.sum() - np.cumsum(freed), strict=True):
        reach = gap - carried[1, best] + tolerance
        if changes[2, own].min() > reach:
            break
        tried = np.pad(changes[:, own], ((0, 0), (1, 0)))
        joined = (carried[:, :, None] + tried[:, None]).reshape(3, -1)
        kept = np.flatnonzero((joined[2] <= reach) & (joined[0] + freed_later <= room))
        kept = kept[_unbeaten(joined[:2, kept], tolerance)]
        best = int(np.searchsorted(joined[0, kept], room, side="right")) - 1
        if len(kept) > most:
            is_proved = False
            fewer = np.union1d(_spread_out(joined[2, kept], most), [best])
            kept, best = kept[fewer], int(np.searchsorted(fewer, best))
        carried = joined[:, kept]
        trail.append((own, kept))
    chosen = []
    for own, kept in reversed(trail):
        best, place = divmod(int(kept[best]), len(own) + 1)
        chosen += [own[place - 1]] * bool(place)
    return points[np.array(chosen, int)], is_proved


def _unbeaten(choices: Array, tolerance: float) -> Array:
    """Sorts (rows and gain, choices) by rows, and returns those that gain more than all before."""
    order = np.lexsort((-choices[1], choices[0]))
    most = np.maximum.accumulate(choices[1, order])
    return np.asarray(order[np.diff(most, prepend=-np.inf) > tolerance])


def _spread_out(shortfall: Array, most: int) -> Array:
    """Cuts the choices into so many runs, and returns the most promising of each."""
    run = np.arange(len(shortfall)) * most // len(shortfall)
    return np.asarray(np.lexsort((shortfall, run))[run_starts(run)])
