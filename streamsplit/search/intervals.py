"""The best entropy cut inside each of several intervals of one feature, for Fayyad and Irani."""

from dataclasses import replace

import numpy as np

from streamsplit.search.growth import least_mdl_saving
from streamsplit.search.job import Counted
from streamsplit.search.pruning import best_edges, survivors
from streamsplit.search.rounds import Search
from streamsplit.search.splits import SplitGoal
from streamsplit.search.sweep import Edges, Sweep
from streamsplit.search.targets import Target
from streamsplit.search.windows import Windows
from streamsplit.values.types import Array


class IntervalSearch(Search):
    """To the engine the feature is one slot, so every level of cuts reuses its first round.

    Here each interval is a slot of its own, and an edge's rows say which interval it lies in.
    """

    def __init__(
        self,
        first: Counted,
        goal: SplitGoal,
        target: Target,
        before: Array,
        sums: Array,
        count_weight: float,
        least_count: float,
    ) -> None:
        """For each interval in order, the sums left of it and inside it."""
        super().__init__(first)
        self._target, self._before = target, before
        self.objective = goal.objective(target, sums, np.zeros_like(sums))
        self.sweep = Sweep(self.objective)
        # Half a row inside the ends, so that rounding cannot put an end within its interval.
        self._starts = target.rows(before) + least_count / 2
        self._ends = target.rows(before + sums) - least_count / 2
        self._floor = least_mdl_saving(sums, count_weight)

    def _interval(self, rows: Array) -> tuple[Array, Array]:
        """The last interval that starts before each point, and whether the point is inside it."""
        slot = (np.searchsorted(self._starts, rows) - 1).clip(min=0)
        return slot, (rows > self._starts[slot]) & (rows < self._ends[slot])

    def keeps(self, buckets: Windows) -> Array:
        low = self._target.rows(buckets.before)
        high = low + self._target.rows(buckets.sums)
        slot, starts_inside = self._interval(low)
        is_inside = starts_inside & (high < self._ends[slot])
        # A bucket that holds an interval's end cannot be bounded, and is kept with its neighbours.
        touches = np.searchsorted(self._starts, high) > np.searchsorted(
            self._ends, low, side="right"
        )
        at_an_end = touches & ~is_inside
        alive = at_an_end | np.roll(at_an_end, 1) | np.roll(at_an_end, -1)
        inner, slot = buckets.keep(is_inside), slot[is_inside]
        inner = replace(inner, slot=slot, before=(inner.before - self._before[:, slot]).clip(min=0))
        best, where = best_edges(self.objective, inner)
        np.maximum(self._floor, best, out=self._floor)
        alive[is_inside] |= survivors(self.objective, inner, best, where, self._floor)
        return np.asarray(alive)

    def add(self, edges: Edges) -> None:
        slot, is_inside = self._interval(self._target.rows(edges.left))
        edges, slot = edges[is_inside], slot[is_inside]
        left = (edges.left - self._before[:, slot]).clip(min=0)
        self.sweep.add(replace(edges, slot=slot, left=left))
