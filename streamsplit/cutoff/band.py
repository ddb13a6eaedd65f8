"""Finds the two cuts of least cost, where the rows between them are reviewed.

The cost is a sum of two terms. One depends only on the rows that are not approved: their review,
and the misses among the rest. The other depends only on those that are declined: their false
alarms, less their review. So each cut needs only the best partner on one side of it.
"""

from collections.abc import Iterator

import numpy as np

from streamsplit.cutoff.objective import CutoffChoice, CutoffObjective
from streamsplit.search.job import Counted
from streamsplit.search.objective import EPSILON
from streamsplit.search.ranges import run_starts
from streamsplit.search.rounds import Search
from streamsplit.search.sweep import Edges
from streamsplit.search.windows import Windows
from streamsplit.values.types import Array

_ROUNDINGS = 64


class BandSearch(Search):
    """Keeps only the buckets that may hold one of the two cuts."""

    def __init__(self, first: Counted, objective: CutoffObjective, review: float) -> None:
        super().__init__(first)
        self._objective = objective
        self._review = review
        self._is_above = objective.goal.direction == "above"
        rows = objective.target.rows(objective.present)
        self.tolerance = 2 * objective.tolerance + _ROUNDINGS * EPSILON * review * rows
        self._least = np.full(objective.slots, np.inf)
        self._edges = Edges.none(objective.target.width)

    def _terms(self, slot: int, low: Array, high: Array) -> tuple[Array, Array]:
        """Returns the least that a lower and an upper cut add to the cost.

        Each cut has at least the sums `low` (width, cuts) to its left, and at most `high`.
        """
        objective = self._objective
        goal = objective.goal
        ends = (high, low) if self._is_above else (low, high)
        fewest, most = (objective.flagged(np.array([slot]), left) for left in ends)
        rows = objective.target.rows
        stopping = goal.cost_fn * (objective.total[-2, slot] - most[-2]) + self._review * rows(
            fewest
        )
        declining = goal.cost_fp * fewest[-1] - self._review * rows(most)
        return (stopping, declining) if self._is_above else (declining, stopping)

    def _with_ends(self, slot: int, left: Array) -> Array:
        present = self._objective.present[:, [slot]]
        return np.hstack([0 * present, left, present])

    def keeps(self, buckets: Windows) -> Array:
        alive = np.zeros(len(buckets), bool)
        for slot, own in _runs(buckets.slot):
            low = self._with_ends(slot, buckets.before[:, own])
            lower, upper = self._terms(slot, low, low)
            known = (np.minimum.accumulate(lower) + upper).min()
            self._least[slot] = min(self._least[slot], known)
            lower, upper = self._terms(
                slot, low, low + np.pad(buckets.sums[:, own], ((0, 0), (1, 1)))
            )
            as_upper = np.minimum.accumulate(lower) + upper
            as_lower = lower + np.minimum.accumulate(upper[::-1])[::-1]
            needed = self._least[slot] + 4 * self.tolerance[slot]
            alive[own] = np.minimum(as_lower, as_upper)[1:-1] <= needed
        return alive

    def add(self, edges: Edges) -> None:
        # Edges come in order, so only the last slot that was seen can go on.
        done = int(np.searchsorted(self._edges.slot, edges.slot[0]))
        edges = self._edges[done:] + edges
        kept = []
        for slot, own in _runs(edges.slot):
            places = self._best_pair(slot, self._with_ends(slot, edges.left[:, own])[:, :-1])
            kept += [own.start + place - 1 for place in sorted(set(places)) if place]
        self._edges = self._edges[:done] + edges[np.array(kept, int)]

    def _best_pair(self, slot: int, left: Array) -> tuple[int, int, int]:
        """Returns the places of the best lower and upper cut, and of the best partner of the last.

        Among equals the pair that reviews fewest rows wins, and then the one that flags fewest.
        """
        lower, upper = self._terms(slot, left, left)
        tolerance = self.tolerance[slot]
        is_best = lower <= np.minimum.accumulate(lower) + tolerance
        partner = np.maximum.accumulate(np.where(is_best, np.arange(len(lower)), 0))
        cost = lower[partner] + upper
        near = np.flatnonzero(cost <= cost.min() + tolerance)
        rows = self._objective.target.rows(left)
        reviewed = rows[near] - rows[partner[near]]
        near = near[reviewed <= reviewed.min() + _ROUNDINGS * EPSILON * rows[-1]]
        best = int(near[-1 if self._is_above else 0])
        return int(partner[best]), best, int(partner[-1])

    def choices(self, slot: int) -> tuple[CutoffChoice, CutoffChoice]:
        """Returns the cut that declines, and the one that declines or reviews."""
        objective = self._objective
        start, end = np.searchsorted(self._edges.slot, [slot, slot + 1])
        edges = self._edges[start:end]
        present = objective.present[:, slot]
        ends = [
            objective.choice("nothing", slot, 0 * present),
            objective.choice("everything", slot, present),
        ]
        first, last = reversed(ends) if self._is_above else ends
        cuts = [first, *(objective.choice_at(edges[i : i + 1]) for i in range(len(edges))), last]
        lower, upper, _ = self._best_pair(slot, self._with_ends(slot, edges.left))
        return (cuts[upper], cuts[lower]) if self._is_above else (cuts[lower], cuts[upper])

    def cost(self, slot: int, declined: Array, stopped: Array) -> float:
        """Returns the cost in counts, from the sums of the rows that each cut flags."""
        objective = self._objective
        # A review lets the others in the band through, and stops its events.
        outcome = declined.copy()
        outcome[::2] = stopped[::2]
        errors = -objective.goal.measure("cost", outcome, objective.total[:, slot])
        return float(errors + self._review * objective.target.rows(stopped - declined))


def _runs(slot: Array) -> Iterator[tuple[int, slice]]:
    """Yields each slot of a sorted array, and where it stands."""
    starts = np.flatnonzero(run_starts(slot)).tolist()
    for start, end in zip(starts, [*starts[1:], len(slot)], strict=False):
        yield int(slot[start]), slice(start, end)
