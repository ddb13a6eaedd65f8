"""Runs rounds of counting until the best threshold of every (feature, slot) is known."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from streamsplit.errors import SourceChangedError
from streamsplit.search.bounds import best_edges, survivors
from streamsplit.search.budget import Budget
from streamsplit.search.key import MAX_LEVEL, Key
from streamsplit.search.ranges import (
    Ranges,
    ValueStream,
    cell_ranges,
    check_fits,
    join,
    split_missing,
    sum_by,
    value_ranges,
)
from streamsplit.search.request import Among, Batch, Counter, Probe, Request, Scope
from streamsplit.search.scoring import Cut, Goal, Scorer
from streamsplit.search.sweep import Edges, EdgeWalk, Sweep
from streamsplit.search.windows import Placer, Windows
from streamsplit.values.types import Array, Column

log = logging.getLogger("streamsplit")


@dataclass(frozen=True)
class Job:
    """Everything that the searches of one call, or of one tree level, have in common."""

    counter: Counter
    scope: Scope
    goal: Goal
    budget: Budget
    rows: int
    """About how many rows the source has."""
    totals: Array | None
    """The class counts that each slot must have, if they are known."""

    def scorer(self, ranges: Ranges, missing: Array) -> Scorer:
        present = sum_by(ranges.slot, ranges.counts, self.scope.slots)
        if self.totals is not None:
            # The totals of fractional weights come from a plain sum, which rounds more.
            slack = 0 if self.goal.whole_counts else 1e-6
            if not np.allclose(
                present + missing, self.totals, slack, slack * 1e-6 * self.totals.sum()
            ):
                raise SourceChangedError
        return Scorer(self.goal, present, missing)

    def count_cells(self, probes: Sequence[Probe], extents: bool) -> list[tuple[Ranges, Array]]:
        """Each probe's cells, and its counts of missing rows."""
        batches: list[Batch] = []
        self.counter.count(Request(self.scope, tuple(probes), extents=extents), batches.append)
        rows = join(batches)
        check_fits(rows, self.scope)
        parts = (split_missing(rows[rows.probe == i], self.scope) for i in range(len(probes)))
        classes = len(self.scope.classes)
        return [(cell_ranges(part, classes, extents), missing) for part, missing in parts]

    def count_values(
        self,
        probes: Sequence[Probe],
        bounded: bool,
        consume: Callable[[int, Batch], None],
        repeats: bool = False,
    ) -> None:
        """Streams each probe's rows, sorted by slot and value, in one scan for each carrier."""
        for carrier in dict.fromkeys(probe.column.type.carrier for probe in probes):
            chosen = [i for i, probe in enumerate(probes) if probe.column.type.carrier == carrier]

            def route(batch: Batch, chosen: list[int] = chosen) -> None:
                check_fits(batch, self.scope)
                ends = np.searchsorted(batch.probe, np.arange(len(chosen) + 1))
                for position, start, end in zip(chosen, ends, ends[1:], strict=False):
                    if end > start:
                        consume(position, batch[start:end])

            shared = tuple(probes[i] for i in chosen)
            self.counter.count(
                Request(self.scope, shared, by_value=True, bounded=bounded, repeats=repeats), route
            )

    def collect_values(
        self, columns: Sequence[Column], most: int, bounded: bool
    ) -> list[tuple[Ranges, Scorer] | None]:
        """Each column's whole aggregate, or None if that has more than `most` rows."""
        held: list[list[Batch]] = [[] for _ in columns]
        sizes = [0] * len(columns)

        def hold(position: int, batch: Batch) -> None:
            sizes[position] += len(batch)
            held[position] = [*held[position], batch] if sizes[position] <= most else []

        self.count_values([Probe(column) for column in columns], bounded, hold, repeats=not bounded)
        found: list[tuple[Ranges, Scorer] | None] = []
        for batches, size in zip(held, sizes, strict=True):
            rows, missing = split_missing(join(batches), self.scope)
            if size > most or len(rows) * len(self.scope.classes) > 64 * most:
                found.append(None)
                continue
            ranges = value_ranges(rows, len(self.scope.classes))
            found.append((ranges, self.scorer(ranges, missing)))
        return found


def walk_whole(scorer: Scorer, consume: Callable[[Edges], None], level: int = 0) -> EdgeWalk:
    return EdgeWalk(Windows.whole(scorer.present), level, scorer.goal.whole_counts, consume)


def sweep_whole(ranges: Ranges, scorer: Scorer, column: Column, batch: int) -> list[Cut]:
    """The best cuts of an aggregate that is already in memory."""
    sweep = Sweep(scorer)
    walk = walk_whole(scorer, sweep.add)
    for start in range(0, len(ranges), batch):
        walk.add(ranges[start : start + batch])
    return sweep.cuts(column.type)


class Search:
    """One feature's state from round to round. With no key it is the `full` strategy."""

    def __init__(self, column: Column, key: Key | None, scorer: Scorer) -> None:
        self.column = column
        self.key = key
        self.scorer = scorer
        self.sweep = Sweep(scorer)
        self.windows = Windows.whole(scorer.present)
        self.values_left = np.inf

    def probe(self, level: int) -> Probe:
        windows = self.windows
        if self.key is None:
            return Probe(self.column)
        span = self.key.span(windows.level, int(windows.cell.min()), int(windows.cell.max()))
        spanned = (windows.before[:, -1] + windows.counts[:, -1] - windows.before[:, 0]).sum()
        return Probe(
            self.column, self.key, level, Among(windows.level, windows.codes, *span, spanned)
        )


def find_thresholds(
    job: Job, keys: dict[Column, Key | None], floor: Array | None = None
) -> list[list[Cut]]:
    """For each column, the best cut of each slot.

    With a `floor`, only the best column of a slot matters. It holds the savings already reached,
    and is raised as better ones turn up; a column that cannot reach it may get a lesser cut.
    """
    level = _first_level(job, len(keys))
    probes = [Probe(column, key, level if key else 0) for column, key in keys.items()]
    counted = job.count_cells(probes, extents=False)
    searches = [
        Search(probe.column, probe.key, job.scorer(*found))
        for probe, found in zip(probes, counted, strict=True)
    ]
    active = [(s, level, ranges) for s, (ranges, _) in zip(searches, counted, strict=True) if s.key]
    number = 1
    while active:
        _narrow(job, active, floor, number)
        unsettled = _unsettled(job, searches)
        if not unsettled:
            break
        probes = [search.probe(_next_level(job, search, len(unsettled))) for search in unsettled]
        counted = job.count_cells(probes, extents=True)
        active = [
            (search, probe.level, ranges)
            for search, probe, (ranges, _) in zip(unsettled, probes, counted, strict=True)
        ]
        number += 1
    finishing = [search for search in searches if len(search.windows)]
    stream_edges(job, finishing, [search.sweep.add for search in finishing])
    return [search.sweep.cuts(search.column.type) for search in searches]


def stream_edges(
    job: Job, searches: list[Search], consumers: Sequence[Callable[[Edges], None]]
) -> None:
    """The last round: every edge between the distinct values in the searches' windows."""
    whole = job.goal.whole_counts
    walks = [
        EdgeWalk(search.windows, search.windows.level, whole, consume)
        for search, consume in zip(searches, consumers, strict=True)
    ]
    streams = [ValueStream(len(job.scope.classes), job.budget.batch, walk.add) for walk in walks]
    job.count_values(
        [search.probe(search.windows.level) for search in searches],
        sum(search.values_left for search in searches) <= job.budget.values,
        lambda position, batch: streams[position].add(split_missing(batch, job.scope)[0]),
    )
    for stream, walk in zip(streams, walks, strict=True):
        stream.finish()
        walk.placer.check()


def _narrow(
    job: Job, active: list[tuple[Search, int, Ranges]], shared: Array | None, number: int
) -> None:
    """Keeps the cells of a round that might hold the winner."""
    placed = []
    for search, level, ranges in active:
        placer = Placer(search.windows, level, job.goal.whole_counts)
        cells = placer.place(ranges)
        placer.check()
        search.sweep.note_edges(cells.slot[cells.joined])
        best, where = best_edges(search.scorer, cells)
        floor = np.maximum(best, search.scorer.missing_alone())
        if shared is not None:
            floor = np.maximum(shared, floor, out=shared)
        placed.append((cells, best, where, floor))
    for (search, _, ranges), (cells, *incumbent) in zip(active, placed, strict=True):
        alive = survivors(search.scorer, cells, *incumbent)
        search.windows = cells.keep(alive)
        share = cells.counts.sum(axis=0) / (search.scorer.rows.sum() or 1)
        values = np.maximum(share * job.rows, 1)
        if number > 1:
            values[ranges.low == ranges.high] = 1
        search.values_left = float(values[alive].sum())
        log.info(
            "round %d, %s: %d of %d buckets survive, with about %d rows (%.4g%%)",
            *(number, search.column.name, alive.sum(), len(cells)),
            *(round(share[alive].sum() * job.rows), 100 * share[alive].sum()),
        )


def _deepest_level(job: Job) -> int:
    """Slot and cell share one signed 64-bit code."""
    return min(MAX_LEVEL, 62 - job.scope.slots.bit_length())


def _bits(cells: float, job: Job) -> int:
    return max(job.budget.least_bits, int(cells).bit_length() - 1)


def _first_level(job: Job, features: int) -> int:
    budget, scope = job.budget, job.scope
    affordable = budget.counts / (features * scope.slots * len(scope.classes))
    return _bits(min(affordable, budget.first_cells, job.rows / scope.slots / 16), job)


def _next_level(job: Job, search: Search, features: int) -> int:
    windows = len(search.windows)
    affordable = job.budget.counts / (2 * features * windows * len(job.scope.classes))
    bits = _bits(min(affordable, search.values_left / windows / 4), job)
    return min(search.windows.level + bits, _deepest_level(job))


def _unsettled(job: Job, searches: list[Search]) -> list[Search]:
    """Those that need a finer key before their distinct values are few enough to fetch."""
    pruned = [search for search in searches if search.key and len(search.windows)]
    if sum(search.values_left for search in pruned) <= job.budget.values:
        return []
    return [
        search
        for search in pruned
        if search.values_left > max(job.budget.values / len(pruned), 2 * len(search.windows))
        and search.windows.level < _deepest_level(job)
        # When nothing can be pruned, streaming bounds memory and more cells would not.
        and len(search.windows) <= max(job.budget.counts // 8, 64 * job.scope.slots)
    ]
