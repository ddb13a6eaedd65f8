"""Runs rounds of counting until every search has seen each edge that matters to it."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import numpy as np

from streamsplit.search.job import Counted, Job
from streamsplit.search.ranges import Ranges, step_size
from streamsplit.search.request import Probe, Survivors
from streamsplit.search.sweep import Edges, EdgeWalk
from streamsplit.search.targets import of_slots
from streamsplit.search.windows import Placer, Windows
from streamsplit.values.types import Array

log = logging.getLogger("streamsplit")
# Two buckets for each window would take a scan to prune next to nothing.
_LEAST_USEFUL_BITS = 2


class Search(ABC):
    """One feature's state from round to round."""

    def __init__(self, first: Counted) -> None:
        self.first = first
        self.column, self.key = first.probe.column, first.probe.key
        self.windows = Windows.whole(first.present)
        self.values_left = np.inf

    def look(self, buckets: Windows) -> None:  # noqa: B027
        """Called for every search of a round, before any is asked what it keeps."""

    @abstractmethod
    def keeps(self, buckets: Windows) -> Array:
        """True for the buckets whose values are still needed."""

    @abstractmethod
    def add(self, edges: Edges) -> None:
        """Takes the edges within and between the buckets that were kept, in order."""

    def probe(self, level: int, by_value: bool) -> Probe:
        if self.key is None:
            return Probe(self.column, by_value=True)
        windows = self.windows
        low, high = self.key.span(windows.level, windows.bucket.min(), windows.bucket.max())
        survivors = Survivors(windows.level, windows.codes, low, high)
        return Probe(self.column, self.key, level, survivors, by_value, extents=not by_value)


class EveryEdge(Search):
    """Prunes nothing."""

    def __init__(self, first: Counted, consume: Callable[[Edges], None]) -> None:
        super().__init__(first)
        self.key = None
        self._consume = consume

    def keeps(self, buckets: Windows) -> Array:
        return np.ones(len(buckets), bool)

    def add(self, edges: Edges) -> None:
        self._consume(edges)


def run(job: Job, searches: Sequence[Search]) -> None:
    """Takes each search from its first round to its last. They share their scans."""
    target = job.scope.target
    step = step_size(target, job.budget.batch)
    for search in searches:
        if search.first.probe.by_value:
            walk, ranges = EdgeWalk(search.windows, target, search.add), search.first.ranges
            for start in range(0, len(ranges), step):
                walk.add(ranges[start : start + step])
    searches = [search for search in searches if not search.first.probe.by_value]
    replies, number = [(search, search.first) for search in searches if search.key], 1
    while replies:
        _narrow(job, replies, number)
        finer = _finer_probes(job, searches)
        counted = job.count_buckets(list(finer.values())) if finer else []
        replies, number = list(zip(finer, counted, strict=True)), number + 1
    _stream_edges(job, [search for search in searches if len(search.windows)])


def _stream_edges(job: Job, searches: list[Search]) -> None:
    """The last round: every edge between the distinct values in the searches' windows."""
    if not searches:
        return
    walks = [EdgeWalk(search.windows, job.scope.target, search.add) for search in searches]
    job.stream(
        [search.probe(search.windows.level, by_value=True) for search in searches],
        [walk.add for walk in walks],
        bounded=sum(search.values_left for search in searches) <= job.budget.values,
    )
    for walk in walks:
        walk.placer.check()


def _narrow(job: Job, replies: list[tuple[Search, Counted]], number: int) -> None:
    """Leaves each search with the buckets that it still needs."""
    placed = []
    for search, counted in replies:
        placer = Placer(search.windows, counted.probe.level, job.scope.target)
        placed.append(placer.place(counted.ranges))
        placer.check()
        search.look(placed[-1])
    for (search, counted), buckets in zip(replies, placed, strict=True):
        alive = search.keeps(buckets)
        search.windows = buckets.keep(alive)
        share = _shares(job, search.first, counted.ranges)[alive]
        values = np.maximum(share * job.rows, 1)
        if counted.probe.extents:
            values[(counted.ranges.low == counted.ranges.high)[alive]] = 1
        search.values_left = float(values.sum())
        log.info(
            "round %d, %s: %d of %d buckets survive, with about %d rows (%.4g%%)",
            *(number, search.column.name, alive.sum(), len(buckets)),
            *(round(share.sum() * job.rows), 100 * share.sum()),
        )


def _shares(job: Job, first: Counted, ranges: Ranges) -> Array:
    """About what share of the source's rows each range holds."""
    target = job.scope.target
    scale = target.count.scale
    total = (target.rows(first.present + first.missing) / scale).sum()
    return np.asarray(target.rows(ranges.sums) / of_slots(scale, ranges.slot) / (total or 1))


def _finer_probes(job: Job, searches: Sequence[Search]) -> dict[Search, Probe]:
    """For those whose distinct values are still too many to fetch."""
    pruned = [search for search in searches if search.key and len(search.windows)]
    if sum(search.values_left for search in pruned) <= job.budget.values:
        return {}
    unsettled = [
        search
        for search in pruned
        if search.values_left > max(job.budget.values / len(pruned), 2 * len(search.windows))
        and search.windows.level < job.deepest_level
        # Where next to nothing can be pruned, streaming bounds memory and more buckets would not.
        and job.bits(len(search.windows), np.inf) >= _LEAST_USEFUL_BITS
    ]
    # Those that do not fit beside the others wait for the next round.
    unsettled.sort(key=lambda search: len(search.windows))
    while job.bits(sum(len(s.windows) for s in unsettled) or 1, np.inf) < _LEAST_USEFUL_BITS:
        if not unsettled:
            break
        unsettled.pop()
    windows, probes = sum(len(search.windows) for search in unsettled), {}
    for search in unsettled:
        # Buckets of fewer than four values cost more to score than the values themselves.
        bits = job.bits(windows, useful=search.values_left / len(search.windows) / 4)
        level = min(search.windows.level + bits, job.deepest_level)
        probes[search] = search.probe(level, by_value=False)
    return probes
