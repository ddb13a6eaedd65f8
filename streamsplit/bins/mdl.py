"""The best entropy cut inside each of several intervals of one feature, for Fayyad and Irani."""

import math
from dataclasses import replace

import numpy as np

from streamsplit.search.criteria import criterion_named
from streamsplit.search.job import Counted
from streamsplit.search.pruning import best_edges, survivors
from streamsplit.search.rounds import Search
from streamsplit.search.splits import SplitGoal
from streamsplit.search.sweep import Edges, Sweep
from streamsplit.search.targets import Target
from streamsplit.search.two_way import Cut
from streamsplit.search.windows import Windows
from streamsplit.values.types import Array


def passes_mdl(cut: Cut, count_weight: float) -> bool:
    """Applies Fayyad and Irani's test to a cut of classes, whose gain is in bits."""
    counts = np.column_stack([cut.branches.sum(axis=1), cut.branches])
    rows = counts[:, 0].sum() * count_weight
    if cut.gain <= 0 or rows <= 1:
        return False
    classes = np.count_nonzero(counts, axis=0)
    whole, left, right = classes * criterion_named("entropy", "bits").impurity(counts)
    cost = math.log2(rows - 1) + math.log2(3 ** int(classes[0]) - 2) - (whole - left - right)
    return bool(cut.gain > cost / rows)


def least_mdl_saving(counts: Array, count_weight: float) -> Array:
    """Returns, for each interval, a saving in nats below which `passes_mdl` refuses every cut."""
    rows = np.maximum(counts.sum(axis=0) * count_weight, 2)
    classes = np.maximum(np.count_nonzero(counts, axis=0), 1)
    whole = classes * criterion_named("entropy", "bits").impurity(counts)
    # log2(3**k - 2) is at least k - 1, and the two sides' entropies only add to the cost.
    bits = np.log2(rows - 1) + (classes - 1) - whole
    return np.asarray(bits * math.log(2) / count_weight * (1 - 1e-9) - 1e-9 / count_weight)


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
        """Takes the sums left of each interval and inside it, in order: (width, intervals)."""
        super().__init__(first)
        self._target = target
        self._before = before
        self.objective = goal.objective(target, sums, np.zeros_like(sums))
        self.sweep = Sweep(self.objective)
        # Half a row inside the ends, so that rounding cannot put an end within its interval.
        self._starts = target.rows(before) + least_count / 2
        self._ends = target.rows(before + sums) - least_count / 2
        self._floor = least_mdl_saving(sums, count_weight)

    def _interval(self, rows: Array) -> tuple[Array, Array]:
        """Returns the last interval that starts before each point, and if the point is in it."""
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
        inner = buckets.keep(is_inside)
        slot = slot[is_inside]
        inner = replace(inner, slot=slot, before=(inner.before - self._before[:, slot]).clip(min=0))
        best, where = best_edges(self.objective, inner)
        np.maximum(self._floor, best, out=self._floor)
        alive[is_inside] |= survivors(self.objective, inner, best, where, self._floor)
        return np.asarray(alive)

    def add(self, edges: Edges) -> None:
        slot, is_inside = self._interval(self._target.rows(edges.left))
        edges = edges[is_inside]
        slot = slot[is_inside]
        left = (edges.left - self._before[:, slot]).clip(min=0)
        self.sweep.add(replace(edges, slot=slot, left=left))
