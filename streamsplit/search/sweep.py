"""One pass over sorted distinct values that finds the best edge of every slot."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from streamsplit.search.ranges import Ranges, run_starts
from streamsplit.search.scoring import Cut, Scorer
from streamsplit.search.windows import Placer, Windows
from streamsplit.values.types import Array, ValueType


@dataclass(frozen=True)
class Edges:
    """Candidate thresholds in order, each with its neighbouring values."""

    slot: Array
    left: Array
    """The counts of the rows that have an x and lie left of the edge."""
    lower: Array
    upper: Array

    @staticmethod
    def none(classes: int) -> "Edges":
        nothing = np.zeros(0, np.int64)
        return Edges(nothing, np.zeros((classes, 0)), nothing, nothing)

    def __len__(self) -> int:
        return len(self.slot)

    def __getitem__(self, which: Array | slice) -> "Edges":
        return Edges(*(array[..., which] for array in vars(self).values()))

    def __add__(self, other: "Edges") -> "Edges":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Edges(*(np.concatenate(pair, axis=-1) for pair in pairs))


class EdgeWalk:
    """Finds the edges in a stream of ranges, carrying the last value from batch to batch."""

    def __init__(
        self, windows: Windows, level: int, whole: bool, consume: Callable[[Edges], None]
    ) -> None:
        self.placer = Placer(windows, level, whole)
        self._consume = consume
        self._last: Array | None = None

    def add(self, ranges: Ranges) -> None:
        if not len(ranges):
            return
        placed = self.placer.place(ranges)
        lower = np.concatenate(
            [ranges.high[:1] if self._last is None else self._last, ranges.high[:-1]]
        )
        self._last = ranges.high[-1:]
        edges = Edges(ranges.slot, placed.before, lower, ranges.low)
        if placed.joined.any():
            self._consume(edges if placed.joined.all() else edges[placed.joined])


def slot_maxima(slot: Array, values: Array, slots: int) -> Array:
    """The greatest value in each slot; `slot` is sorted."""
    maxima = np.full(slots, -np.inf)
    if len(slot):
        first = np.flatnonzero(run_starts(slot))
        maxima[slot[first]] = np.maximum.reduceat(values, first)
    return maxima


class Sweep:
    """Keeps the first edge whose saving is the best but for rounding.

    A later batch may raise the best a little, so every distinct saving near it is kept until then.
    """

    def __init__(self, scorer: Scorer) -> None:
        self._scorer = scorer
        self._best = np.full(len(scorer.rows), -np.inf)
        self._edges: Edges | None = None
        self._saving = np.zeros(0)
        self._missing_left = np.zeros(0, dtype=np.int64)
        self._has_edge = np.zeros(len(scorer.rows), dtype=bool)

    def add(self, edges: Edges) -> None:
        savings = self._scorer.savings(edges.slot, edges.left)
        self._has_edge[edges.slot] = True
        best = slot_maxima(edges.slot, savings.max(axis=1), len(self._best))
        np.maximum(self._best, best, out=self._best)
        index, side = np.nonzero(self._near_best(edges.slot[:, None], savings))
        saving = savings[index, side]
        fresh = run_starts(edges.slot[index], saving)
        kept = edges[index[fresh]] if self._edges is None else self._edges + edges[index[fresh]]
        saving = np.concatenate([self._saving, saving[fresh]])
        side = np.concatenate([self._missing_left, side[fresh]])
        order = np.lexsort((saving, kept.slot))
        order = np.sort(order[run_starts(kept.slot[order], saving[order])])
        order = order[self._near_best(kept.slot[order], saving[order])]
        self._edges, self._saving, self._missing_left = kept[order], saving[order], side[order]

    def _near_best(self, slot: Array, saving: Array) -> Array:
        floor = np.maximum(self._best - self._scorer.tolerance, np.finfo(np.float64).min)
        return np.asarray(saving >= floor[slot])

    def cuts(self, kind: ValueType) -> list[Cut]:
        scorer, edges = self._scorer, self._edges
        alone = scorer.missing_alone()
        winner = np.full(len(alone), -1)
        if edges is not None:
            # A split of present from missing must beat every threshold; a tie is not enough.
            near = np.flatnonzero(self._saving >= (alone - scorer.tolerance)[edges.slot])
            first = near[run_starts(edges.slot[near])]
            winner[edges.slot[first]] = first
        cuts = []
        for slot, index in enumerate(winner):
            if edges is not None and index >= 0:
                left = edges.left[:, index]
                branches, side = scorer.two_way(slot, left, bool(self._missing_left[index]))
                cut = scorer.cut(slot, "threshold", branches, self._saving[index])
                lower, upper = kind.plain(edges.lower[index]), kind.plain(edges.upper[index])
                cuts.append(replace(cut, lower=lower, upper=upper, missing_branch=side))
            else:
                cuts.append(last_resort(scorer, slot, alone[slot], bool(self._has_edge[slot])))
        return cuts

    def best_edge(self) -> Edges:
        """For a single slot: its best threshold, even where present against missing is better."""
        return Edges.none(len(self._scorer.total)) if self._edges is None else self._edges[:1]

    def note_edges(self, slot: Array) -> None:
        """Pruning saw two values here, even if it leaves the sweep none."""
        self._has_edge[slot] = True


def last_resort(scorer: Scorer, slot: int, alone: float, varies: bool) -> Cut:
    """Present against missing if that is admissible, and otherwise no split."""
    if alone > -np.inf:
        branches = np.stack([scorer.present[:, slot], scorer.missing[:, slot]], axis=1)
        return replace(scorer.cut(slot, "missing", branches, alone), missing_branch=1)
    if varies or scorer.has_missing[slot] or scorer.rows[slot] < 2 * scorer.min_leaf:
        return scorer.no_cut(slot, "no split leaves min_leaf rows in each branch")
    return scorer.no_cut(slot, "constant: all values are equal")
