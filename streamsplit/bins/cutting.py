"""Puts the values of features into bins, by either method. Categories are cut like numbers."""

import itertools
from dataclasses import dataclass, replace

import numpy as np

from streamsplit.bins.by_iv import IvCutter
from streamsplit.bins.by_mdl import MdlCutter
from streamsplit.bins.candidates import find_candidates
from streamsplit.bins.chosen import ChosenEdges
from streamsplit.bins.least_bin import LeastBin
from streamsplit.bins.optimal import most_edges
from streamsplit.bins.plan import BinPlan
from streamsplit.options import Trend
from streamsplit.search.categories import named_order
from streamsplit.search.job import Counted
from streamsplit.search.objective import LIMIT_SLACK
from streamsplit.search.probes import Probe
from streamsplit.search.ranges import Ranges
from streamsplit.search.sweep import Edges
from streamsplit.search.threshold import midpoint
from streamsplit.table.population import Population
from streamsplit.values.rounding import tie_key
from streamsplit.values.types import INT64, Array, Column, Plain, ValueType

# Chance gives k categories an IV of about k / (rows * p * (1 - p)). So where there are many, each
# needs this much of that product to stand alone, which holds chance below about 0.03.
_FEW_CATEGORIES = 20
_LEAST_EVIDENCE = 30


@dataclass(frozen=True)
class ValueBins:
    """The bins of the values that are neither missing nor special."""

    counts: Array
    """The class counts: (classes, bins)."""
    cuts: tuple[Plain, ...] = ()
    neighbours: tuple[tuple[Plain, Plain], ...] = ()
    groups: tuple[tuple[Plain, ...], ...] = ()
    trend: Trend | None = None
    exact: bool = False
    varies: bool = True
    separates: bool = False
    searched_parts: int | None = None
    iv_lost_to_trend: float | None = None
    min_leaf: float | None = None
    """The least count in a bin, if the bins were searched for."""


class BinCutter:
    """Cuts the features of one scan, from their first round on."""

    def __init__(self, population: Population, plan: BinPlan, min_leaf: float, event: int) -> None:
        self._population = population
        self._plan = plan
        self._min_leaf = min_leaf
        self._event = event

    def cut(
        self, firsts: dict[Column, Counted], totals: dict[Column, Array]
    ) -> dict[Column, ValueBins]:
        """Bins each feature. Categories are put in order of event rate, and cut like numbers."""
        names: dict[Column, list[tuple[Plain, ...]]] = {}
        ordered = dict(firsts)
        for column, first in firsts.items():
            if not column.has_order:
                names[column], ordered[column] = self._ranked(column, first)
        population = self._population
        least = LeastBin(population, self._min_leaf, self._plan.adapts_min_leaf)
        by_mdl = self._plan.method == "mdl"
        # That method needs the candidates only to see how common the commonest value is.
        wanted = {c: f for c, f in ordered.items() if not by_mdl or least.may_shrink(f, totals[c])}
        most = {c: most_edges(self._plan.max_bins[c], self._min_leaf, totals[c]) for c in wanted}
        candidates = find_candidates(population.job, wanted, most)
        min_leaves = dict.fromkeys(ordered, self._min_leaf) | {
            column: least.of(found.edges, ordered[column], totals[column])
            for column, found in candidates.items()
        }
        if by_mdl:
            chosen = MdlCutter(population, self._plan, min_leaves).cut(ordered)
        else:
            cutter = IvCutter(population, self._plan, min_leaves, self._event)
            chosen = cutter.cut(ordered, candidates, totals, set(names))
        found = {
            column: _categories_in_bins(choice, ordered[column], names[column])
            if column in names
            else _numbers_in_bins(choice, ordered[column], column.type)
            for column, choice in chosen.items()
        }
        return {c: replace(bins, min_leaf=min_leaves[c]) for c, bins in found.items()}

    def _ranked(self, column: Column, first: Counted) -> tuple[list[tuple[Plain, ...]], Counted]:
        """Returns the names at each rank, and the feature as if its values were those ranks."""
        plains, order = named_order(first.ranges.low, column.type)
        sums = first.ranges.sums[:, order]
        names = list(zip(plains.tolist()))
        rows = sums.sum(axis=0)
        all_rows = self._population.totals.sum(axis=1)
        share = all_rows[self._event] / all_rows.sum()
        evidence = rows * self._population.evidence_per_count() * share * (1 - share)
        rare = (evidence < _LEAST_EVIDENCE * (1 - LIMIT_SLACK)) & (len(names) > _FEW_CATEGORIES)
        if rare.any():
            names = [*zip(plains[~rare].tolist()), tuple(plains[rare].tolist())]
            sums = np.column_stack([sums[:, ~rare], sums[:, rare].sum(axis=1)])
        # Rates equal but for rounding keep the order of their names.
        order = np.argsort(tie_key(sums[self._event] / sums.sum(axis=0), size=1), kind="stable")
        rank = np.arange(len(order))
        ranges = Ranges(slot=0 * rank, bucket=0 * rank, sums=sums[:, order], low=rank, high=rank)
        probe = Probe(replace(column, type=INT64), by_value=True)
        return [names[i] for i in order], replace(first, probe=probe, ranges=ranges)


def _counts_between(edges: Edges, first: Counted) -> Array:
    """Returns the class counts between the edges: (classes, bins)."""
    return np.asarray(np.diff(edges.left, axis=1, prepend=0, append=first.present).clip(min=0))


def _numbers_in_bins(choice: ChosenEdges, first: Counted, value_type: ValueType) -> ValueBins:
    lower = map(value_type.plain, choice.edges.lower)
    upper = map(value_type.plain, choice.edges.upper)
    neighbours = tuple(zip(lower, upper, strict=True))
    return ValueBins(
        _counts_between(choice.edges, first),
        cuts=tuple(midpoint(value_type, *pair) for pair in neighbours),
        neighbours=neighbours,
        trend=choice.trend,
        exact=choice.exact,
        varies=choice.varies,
        separates=choice.separates,
        searched_parts=choice.searched_parts,
        iv_lost_to_trend=choice.iv_lost_to_trend,
    )


def _categories_in_bins(
    choice: ChosenEdges, ranked: Counted, names: list[tuple[Plain, ...]]
) -> ValueBins:
    """Groups categories into bins. `names` has those at each rank: one, or a pool of rare ones."""
    if choice.groups:
        runs = [[names[rank] for rank in ranks] for ranks in choice.groups]
        sums = ranked.ranges.sums
        counts = np.column_stack([sums[:, ranks].sum(axis=1) for ranks in choice.groups])
    else:
        ends = [0, *choice.edges.upper.tolist(), len(names)]
        runs = [names[start:end] for start, end in itertools.pairwise(ends)]
        counts = _counts_between(choice.edges, ranked)
    categories = sum(map(len, names))
    return ValueBins(
        counts,
        groups=tuple(tuple(sorted(name for pool in run for name in pool)) for run in runs if run),
        exact=choice.exact and categories == len(names),
        varies=categories > 1,
        separates=choice.separates,
        searched_parts=len(names) or None,
    )
