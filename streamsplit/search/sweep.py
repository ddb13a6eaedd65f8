"""One pass over sorted distinct values that finds the best edge of every slot."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from streamsplit.search.objective import Objective
from streamsplit.search.ranges import Ranges, run_starts
from streamsplit.search.targets import Target, chosen
from streamsplit.search.windows import Placer, Windows
from streamsplit.values.types import Array


@dataclass(frozen=True)
class Edges:
    """Candidate thresholds in order, each with its neighbouring values. Arrays are (edges,)."""

    slot: Array
    left: Array
    """(width, edges): the sums of the rows that have an x and lie left of the edge."""
    lower: Array
    upper: Array

    @staticmethod
    def none(width: int) -> "Edges":
        nothing = np.zeros(0, np.int64)
        return Edges(slot=nothing, left=np.zeros((width, 0)), lower=nothing, upper=nothing)

    def __len__(self) -> int:
        return len(self.slot)

    def __getitem__(self, which: Array | slice) -> "Edges":
        return Edges(**chosen(vars(self), which))

    def __add__(self, other: "Edges") -> "Edges":
        # An empty side has no type of its own to impose on the values.
        if not len(self) or not len(other):
            return self if len(self) else other
        both = {name: (array, getattr(other, name)) for name, array in vars(self).items()}
        return Edges(**{name: np.concatenate(pair, axis=-1) for name, pair in both.items()})


class EdgeWalk:
    """Finds the edges in a stream of ranges, carrying the last value from batch to batch."""

    def __init__(self, windows: Windows, target: Target, consume: Callable[[Edges], None]) -> None:
        self.placer = Placer(windows, windows.level, target)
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
        edges = Edges(slot=ranges.slot, left=placed.before, lower=lower, upper=ranges.low)
        if placed.joined.any():
            self._consume(edges if placed.joined.all() else edges[placed.joined])


def slot_maxima(slot: Array, values: Array, slots: int) -> Array:
    """Returns the greatest value in each slot; `slot` is sorted."""
    maxima = np.full(slots, -np.inf)
    if len(slot):
        first = np.flatnonzero(run_starts(slot))
        maxima[slot[first]] = np.maximum.reduceat(values, first)
    return maxima


def tie_winners(last_wins: bool, *keys: Array) -> Array:
    """Marks the first of each run of equal entries in the arrays, or the last if `last_wins`."""
    starts = run_starts(*keys)
    return np.roll(starts, -1) if last_wins else starts


class Winner(NamedTuple):
    """The best edge of a slot, which is one of some `edges`."""

    edges: Edges
    position: int
    score: float
    placement: int
    """The column of `Objective.scores` that it came from."""
    lower: Any
    upper: Any
    """The carrier values beside it."""

    @property
    def edge(self) -> Edges:
        return self.edges[self.position : self.position + 1]


class Sweep:
    """Keeps the edge that wins the tie among those whose score is the best but for rounding.

    A later batch may raise the best a little, so every distinct score near it is kept until then.
    """

    def __init__(self, objective: Objective) -> None:
        self._objective = objective
        self.best = np.full(objective.slots, -np.inf)
        self._edges = Edges.none(objective.target.width)
        self._score = np.zeros(0)
        self._placement = np.zeros(0, dtype=np.int64)
        self.varies = np.zeros(objective.slots, dtype=bool)
        """Whether a slot has two values, even if no edge between them is admissible."""

    def add(self, edges: Edges) -> None:
        scores = self._objective.scores(edges.slot, edges.left)
        last_wins = self._objective.last_wins
        self.varies[edges.slot] = True
        best = slot_maxima(edges.slot, scores.max(axis=1), len(self.best))
        np.maximum(self.best, best, out=self.best)
        index, placement = np.nonzero(self._near_best(edges.slot[:, None], scores))
        score = scores[index, placement]
        fresh = tie_winners(last_wins, edges.slot[index], score)
        kept = self._edges + edges[index[fresh]]
        score = np.concatenate([self._score, score[fresh]])
        placement = np.concatenate([self._placement, placement[fresh]])
        order = np.lexsort((score, kept.slot))
        order = np.sort(order[tie_winners(last_wins, kept.slot[order], score[order])])
        order = order[self._near_best(kept.slot[order], score[order])]
        self._edges = kept[order]
        self._score = score[order]
        self._placement = placement[order]

    def _near_best(self, slot: Array, score: Array) -> Array:
        floor = np.maximum(self.best - self._objective.tolerance, np.finfo(np.float64).min)
        return np.asarray(score >= floor[slot])

    def winners(self) -> list[Winner | None]:
        """Returns each slot's best edge.

        It is None if no edge is admissible, or none could match the edgeless score.
        """
        found: list[Winner | None] = [None] * len(self.best)
        edges = self._edges
        best = np.flatnonzero(tie_winners(self._objective.last_wins, edges.slot))
        fields = (edges.slot, self._score, self._placement, edges.lower, edges.upper)
        lists = (field[best].tolist() for field in fields)
        for position, slot, *own in zip(best.tolist(), *lists, strict=True):
            found[slot] = Winner(edges, position, *own)
        return found
