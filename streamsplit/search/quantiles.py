"""The edges at given shares of the rows. Unlike buckets, these owe nothing to a sample."""

import numpy as np

from streamsplit.search.job import Counted
from streamsplit.search.rounds import Search
from streamsplit.search.sweep import Edges
from streamsplit.search.targets import Target
from streamsplit.search.windows import Windows
from streamsplit.values.types import Array

# A share that falls exactly on an edge must find that edge however weights were rounded.
_SLACK = 1e-10


class EdgesAt(Search):
    """For each position, finds the first edge with at least that share of the rows to its left."""

    def __init__(self, first: Counted, target: Target, positions: Array) -> None:
        """Starts a search for the edges at `positions`, which are sorted.

        Each is a slot's number plus a share of its rows that have an x.
        """
        super().__init__(first)
        self.edges_wanted = len(positions)
        self._target = target
        self._waiting = positions - _SLACK
        self._rows = np.maximum(target.rows(first.present), np.finfo(np.float64).tiny)
        self.edges = Edges.none(target.width)

    def position(self, slot: Array, left: Array) -> Array:
        return np.asarray(slot + self._target.rows(left) / self._rows[slot])

    def keeps(self, buckets: Windows) -> Array:
        ends = self.position(buckets.slot, buckets.before + buckets.sums)
        alive = np.zeros(len(buckets) + 2, bool)
        # The edge may be at the bucket's end, where it takes the next bucket to see it.
        holding = np.searchsorted(ends, self._waiting)
        alive[holding] = True
        alive[holding + 1] = True
        return alive[: len(buckets)]

    def add(self, edges: Edges) -> None:
        found = np.searchsorted(self.position(edges.slot, edges.left), self._waiting)
        done = int(np.count_nonzero(found < len(edges)))
        # A position in a slot's last value has no edge after it.
        is_in_slot = edges.slot[found[:done]] == np.floor(self._waiting[:done] + _SLACK)
        self.edges += edges[np.unique(found[:done][is_in_slot])]
        self._waiting = self._waiting[done:]
