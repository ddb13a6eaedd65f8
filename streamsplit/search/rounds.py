"""Runs rounds of counting until every search has seen each edge that matters to it."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from streamsplit.search.job import Counted, Job
from streamsplit.search.probes import Probe
from streamsplit.search.ranges import Ranges, in_order, run_starts, step_size, sums_before
from streamsplit.search.request import Survivors
from streamsplit.search.sweep import Edges, EdgeWalk
from streamsplit.search.targets import of_slots
from streamsplit.search.windows import Placer, Windows
from streamsplit.values.types import EXACT_IN_DOUBLE, Array

log = logging.getLogger("streamsplit")
# Two buckets for each window would take a scan to prune next to nothing.
_LEAST_USEFUL_BITS = 2
# Past this many buckets, it pays to prune runs of 2**_COARSE_BITS of them first.
_MANY_BUCKETS = 2_048
_COARSE_BITS = 4
# Fetching more than this share of the rows costs more than a further pass over their buckets.
_MANY_SURVIVORS = 0.02
# Of the values that are left, so many are read ahead. Fewer would seldom hold all the last windows.
_LEAST_SHARE_AHEAD = 0.1
_MOST_SHARE_AHEAD = 0.25


class Search(ABC):
    """One feature's state from round to round."""

    def __init__(self, first: Counted) -> None:
        self.first = first
        self.column = first.probe.column
        self.key = first.probe.key
        self.windows = Windows.whole(first.present)
        self.values_left = np.inf
        self.edges_wanted = 0
        """So many edges must be read in any case, if the search knows that."""
        self.settled = first.ranges[:0]
        """The windows that hold one known value. However many rows have it, none is read again."""
        self.values_in = np.zeros(0)
        """(windows,): at most about so many values lie in each, once a round has narrowed them."""
        self.read_ahead: Counted | None = None
        """The values of the windows that seemed likeliest a round ago."""

    @property
    def open_codes(self) -> Array:
        windows = self.windows
        settled = self.settled
        return np.setdiff1d(
            windows.codes, settled.slot << windows.level | settled.bucket, assume_unique=True
        )

    def look(self, buckets: Windows) -> None:  # noqa: B027
        """Sees a round's buckets. Every search does so before any is asked what it keeps."""

    @abstractmethod
    def keeps(self, buckets: Windows) -> Array:
        """Marks the buckets whose values are still needed."""

    @abstractmethod
    def add(self, edges: Edges) -> None:
        """Takes the edges within and between the buckets that were kept, in order."""

    def promise(self) -> Array | None:
        """Rates each window by how likely its values are to be needed. Steers speed alone.

        The result has shape (windows,), and higher is likelier.
        """
        return None

    def values_at_hand(self) -> Ranges | None:
        """Returns the values in the open windows if they were all read ahead, or else None."""
        counted = self.read_ahead
        level = self.windows.level
        if counted is None or counted.probe.survivors is None or counted.probe.level != level:
            return None
        asked = counted.probe.survivors
        codes = self.open_codes
        if not np.isin(codes >> (level - asked.level), asked.codes).all():
            return None
        return counted.ranges[np.isin(counted.ranges.slot << level | counted.ranges.bucket, codes)]

    def probe(self, level: int, by_value: bool, codes: Array | None = None) -> Probe:
        """Makes a probe of all the open windows, or of those with these codes."""
        if self.key is None:
            return Probe(self.column, by_value=True)
        windows = self.windows
        codes = self.open_codes if codes is None else codes
        bucket = codes & ((1 << windows.level) - 1)
        low, high = self.key.span(windows.level, bucket.min(), bucket.max())
        survivors = Survivors(windows.level, codes, low, high)
        return Probe(self.column, self.key, level, survivors, by_value, extents=not by_value)


class EveryEdge(Search):
    """A search that prunes nothing, and so sees every edge."""

    def __init__(self, first: Counted, consume: Callable[[Edges], None]) -> None:
        super().__init__(first)
        self.key = None
        self._consume = consume

    def keeps(self, buckets: Windows) -> Array:
        return np.ones(len(buckets), bool)

    def add(self, edges: Edges) -> None:
        self._consume(edges)


def run(job: Job, searches: Sequence[Search], meanwhile: Callable[[], None] | None = None) -> None:
    """Takes each search from its first round to its last. They share their scans.

    `meanwhile` is called once, after a first look at the buckets and before any is dropped.
    """
    target = job.scope.target
    step = step_size(target, job.budget.batch)
    for search in searches:
        if search.first.probe.by_value:
            walk = EdgeWalk(search.windows, target, search.add)
            ranges = search.first.ranges
            for start in range(0, len(ranges), step):
                walk.add(ranges[start : start + step])
    searches = [search for search in searches if not search.first.probe.by_value]
    replies = [(search, search.first) for search in searches if search.key]
    number = 1
    if meanwhile and not replies:
        meanwhile()
    while replies:
        _narrow(job, replies, number, meanwhile if number == 1 else None)
        finer = _finer_probes(job, searches)
        ahead = _probes_ahead(job, searches, finer) if finer and job.budget.reads_ahead else {}
        counted = job.count([*finer.values(), *ahead.values()]) if finer else []
        replies = [(search, reply) for search, reply in zip(finer, counted, strict=False) if reply]
        for search, values in zip(ahead, counted[len(finer) :], strict=True):
            search.read_ahead = values
        number = number + 1
    _stream_edges(job, [search for search in searches if len(search.windows)])


class _Finisher:
    """Puts a search's settled values in their places among those that the engine sends."""

    def __init__(self, search: Search, job: Job) -> None:
        self._walk = EdgeWalk(search.windows, job.scope.target, search.add)
        self._level = search.windows.level
        settled = search.settled
        dtype = np.float64 if search.column.type.family == "float" else np.int64
        values = settled.low.astype(dtype)
        self._settled = replace(settled, low=values, high=values)

    def add(self, ranges: Ranges) -> None:
        settled = self._settled
        last = ranges.slot[-1] << self._level | ranges.bucket[-1]
        earlier = int(np.searchsorted(settled.slot << self._level | settled.bucket, last))
        self._walk.add(in_order(settled[:earlier], ranges))
        self._settled = settled[earlier:]

    def finish(self) -> None:
        self._walk.add(self._settled)
        self._walk.placer.check()


def _stream_edges(job: Job, searches: list[Search]) -> None:
    """Runs the last round, which gives each search every edge between its windows' values."""
    finishers = {search: _Finisher(search, job) for search in searches}
    reading = []
    for search in searches:
        values = search.values_at_hand()
        if values is None and len(search.settled) < len(search.windows):
            reading.append(search)
        elif values:
            finishers[search].add(values)
    if reading:
        job.stream(
            [search.probe(search.windows.level, by_value=True) for search in reading],
            [finishers[search].add for search in reading],
            bounded=sum(search.values_left for search in reading) <= job.budget.values,
        )
    for finisher in finishers.values():
        finisher.finish()


def _narrow(
    job: Job,
    replies: list[tuple[Search, Counted]],
    number: int,
    meanwhile: Callable[[], None] | None,
) -> None:
    """Leaves each search with the buckets that it still needs."""
    placed: dict[Search, tuple[Windows, Ranges]] = {}
    for search, counted in replies:
        settled = search.settled
        level = counted.probe.level
        finer = replace(settled, bucket=settled.bucket << (level - search.windows.level))
        ranges = in_order(finer, counted.ranges)
        placer = Placer(search.windows, level, job.scope.target)
        placed[search] = (placer.place(ranges), ranges)
        placer.check()
    sizes = {search: len(ranges) for search, (_, ranges) in placed.items()}
    coarse = {
        s: buckets.coarser(_COARSE_BITS)
        for s, (buckets, _) in placed.items()
        if len(buckets) > _MANY_BUCKETS
    }
    for search, (buckets, _) in placed.items():
        search.look(coarse[search][0] if search in coarse else buckets)
    if meanwhile:
        meanwhile()
    for search, (runs, lengths) in coarse.items():
        inside = np.repeat(search.keeps(runs), lengths)
        placed[search] = (placed[search][0].keep(inside), placed[search][1][inside])
    for search in coarse:
        search.look(placed[search][0])
    for search, counted in replies:
        (buckets, ranges) = placed[search]
        alive = search.keeps(buckets)
        search.windows = buckets.keep(alive)
        ranges = ranges[alive]
        share = _shares(job, search.first, ranges)
        is_single = (ranges.low == ranges.high) & counted.probe.extents
        search.values_in = np.where(is_single, 1, np.maximum(share * job.rows, 1))
        search.values_left = float(search.values_in.sum())
        # Extents are doubles, which do not tell large integers or decimals apart.
        is_exact = search.column.type.family == "float" or (np.abs(ranges.low) < EXACT_IN_DOUBLE)
        search.settled = ranges[is_single & is_exact & (not search.column.type.wide)]
        log.info(
            "round %d, %s: %d of %d buckets survive, with about %d rows (%.4g%%)",
            *(number, search.column.name, len(ranges), sizes[search]),
            *(round(share.sum() * job.rows), 100 * share.sum()),
        )


def _shares(job: Job, first: Counted, ranges: Ranges) -> Array:
    """Estimates what share of the source's rows each range holds."""
    target = job.scope.target
    scale = target.count.scale
    total = (target.rows(first.present + first.missing) / scale).sum()
    return np.asarray(target.rows(ranges.sums) / of_slots(scale, ranges.slot) / (total or 1))


def _still_open(searches: Sequence[Search]) -> list[Search]:
    """Returns the searches that prune, and need values which have not come yet."""
    return [
        search
        for search in searches
        if search.key and len(search.settled) < len(search.windows)
        if search.values_at_hand() is None
    ]


def _probes_ahead(
    job: Job, searches: Sequence[Search], finer: dict[Search, Probe]
) -> dict[Search, Probe]:
    """Makes probes for the values that the finer buckets will likely leave.

    It makes none if some of those must be missed.
    """
    waiting = _still_open(searches)
    probes = {s: s.probe(s.windows.level, by_value=True) for s in waiting if s not in finer}
    spare = job.budget.values - sum(search.values_left for search in probes)
    share = min(_MOST_SHARE_AHEAD, spare / sum(search.values_left for search in finer))
    for search, probe in finer.items():
        promise = search.promise()
        if promise is None or share < _LEAST_SHARE_AHEAD:
            return {}
        slot = search.windows.slot
        order = np.lexsort((-promise, slot))
        before = sums_before(search.values_in[None, order], run_starts(slot), whole=False)[0]
        likely = order[before <= share * np.bincount(slot, search.values_in)[slot]]
        codes = np.intersect1d(search.windows.codes[likely], search.open_codes)
        if len(codes):
            probes[search] = search.probe(probe.level, by_value=True, codes=codes)
    return probes


def _finer_probes(job: Job, searches: Sequence[Search]) -> dict[Search, Probe]:
    """Makes probes of finer buckets for the searches with too many values left to fetch."""
    pruned = _still_open(searches)
    if sum(search.values_left for search in pruned) <= job.budget.values:
        return {}
    unsettled = [
        search
        for search in pruned
        if search.values_left > max(job.budget.values / len(pruned), 2 * len(search.windows))
        and search.values_left > job.budget.values_for_an_edge * search.edges_wanted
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
    windows = sum(len(search.windows) for search in unsettled)
    probes = {}
    for search in unsettled:
        # Buckets of fewer values cost more to count and score than they save.
        bits = job.bits(windows, useful=search.values_left / len(search.windows) / 32)
        level = min(search.windows.level + bits, job.deepest_level)
        is_wide = search.values_left > _MANY_SURVIVORS * job.rows
        if is_wide and search.windows.level + _LEAST_USEFUL_BITS <= job.budget.stored_level:
            stored = search.probe(min(level, job.budget.stored_level), by_value=False)
            probes[search] = replace(stored, extents=search.first.probe.extents)
        else:
            probes[search] = search.probe(level, by_value=False)
    return probes
