"""The edges among which a feature's cuts are chosen. No engine or sample changes them."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from streamsplit.search import rounds
from streamsplit.search.job import Counted, Job
from streamsplit.search.probes import Probe
from streamsplit.search.quantiles import EdgesAt
from streamsplit.search.sweep import Edges
from streamsplit.search.targets import Target
from streamsplit.values.types import Column

# With up to this many values every edge is a candidate, and the bins are exact.
_MOST_VALUES = 1_000
# Otherwise the candidates are at even shares of the rows, and at halving ones in the tails.
_EVEN_SHARES = 400
_HALVINGS = 12
# Then each cut is moved among this many edges between its two neighbouring candidates.
NEARBY_EDGES = 2_048


class Candidates(NamedTuple):
    """A feature's candidate edges, and whether they are all of its edges."""

    edges: Edges
    is_complete: bool


def find_candidates(
    job: Job, firsts: Mapping[Column, Counted], most_edges: Mapping[Column, int]
) -> dict[Column, Candidates]:
    """Finds the candidates of several features, in shared scans."""
    target = job.scope.target
    most = {column: min(_MOST_VALUES, most_edges[column] + 1) for column in firsts}
    firsts = dict(firsts)
    # Only the values themselves can tell whether a few buckets hold few of them.
    unsure = [
        c
        for c, first in firsts.items()
        if not first.probe.by_value and len(first.ranges) <= most[c]
    ]
    probes = [Probe(firsts[c].probe.column, by_value=True, most=2 * most[c] + 2) for c in unsure]
    for column, counted in zip(unsure, job.count(probes) if probes else [], strict=True):
        firsts[column] = counted or firsts[column]
    searches: dict[Column, rounds.EveryEdge | EdgesAt] = {}
    every: dict[Column, list[Edges]] = {}
    for column, first in firsts.items():
        if first.probe.by_value and len(first.ranges) <= most[column]:
            every[column] = []
            searches[column] = rounds.EveryEdge(first, every[column].append)
        else:
            steps = min(_EVEN_SHARES, most[column] - 2 * _HALVINGS)
            tail = 0.5 ** np.arange(1, _HALVINGS + 1) / steps
            shares = np.sort(np.concatenate([np.arange(1, steps) / steps, tail, 1 - tail]))
            searches[column] = EdgesAt(first, target, shares)
    rounds.run(job, list(searches.values()))
    none = Edges.none(target.width)
    return {
        column: Candidates(search.edges, False)
        if isinstance(search, EdgesAt)
        else Candidates(sum(every[column], none), True)
        for column, search in searches.items()
    }


def nearby_edges(first: Counted, target: Target, edges: Edges, cuts: list[int]) -> EdgesAt:
    """Starts a search for finer candidates around the `cuts`, which are positions in `edges`."""
    shares = np.concatenate([[0], target.rows(edges.left) / target.rows(first.present), [1]])
    # Each span starts at a candidate. Past the next even share lies only a run of equal values.
    starts = np.unique([shares[cut : cut + 2] for cut in cuts])
    steps = np.arange(1, NEARBY_EDGES // 2 + 1) / (NEARBY_EDGES // 2 * _EVEN_SHARES)
    positions = np.unique(starts[:, None] + steps)
    return EdgesAt(first, target, positions[positions < 1])
