"""Where to cut the values of features into bins, by Fayyad and Irani's rule or for the most IV."""

import itertools
import math
from dataclasses import dataclass, replace

import numpy as np

from streamsplit import limits
from streamsplit.bins import doubts, grouping, optimal
from streamsplit.bins.mdl import IntervalSearch, passes_mdl
from streamsplit.bins.optimal import BinRules, Significance
from streamsplit.bins.plan import BinPlan
from streamsplit.options import Trend
from streamsplit.search import rounds
from streamsplit.search.categories import named_order
from streamsplit.search.criteria import criterion_named
from streamsplit.search.growth import GrowingNode, waiting_leaves
from streamsplit.search.job import Counted
from streamsplit.search.objective import LIMIT_SLACK
from streamsplit.search.probes import Probe
from streamsplit.search.quantiles import EdgesAt
from streamsplit.search.ranges import Ranges
from streamsplit.search.splits import SplitGoal
from streamsplit.search.sweep import Edges
from streamsplit.search.threshold import midpoint
from streamsplit.table.population import Population
from streamsplit.values.rounding import tie_key
from streamsplit.values.types import INT64, Array, Column, Plain

# With up to this many values every edge is a candidate, and the bins are exact.
_MOST_VALUES = 1_000
# Otherwise the candidates are at even shares of the rows, and at halving ones in the tails.
_EVEN_SHARES = 400
_HALVINGS = 12
# Then each cut is moved among this many edges between its two neighbouring candidates.
_NEARBY_EDGES = 2_048
# Chance gives k categories an IV of about k / (rows * p * (1 - p)). So where there are many, each
# needs this much of that product to stand alone, which holds chance below about 0.03.
FEW_CATEGORIES = 20
_LEAST_EVIDENCE = 30


@dataclass(frozen=True)
class ValueBins:
    """The bins of the values that are neither missing nor special."""

    counts: Array
    """(classes, bins)."""
    cuts: tuple[Plain, ...] = ()
    neighbours: tuple[tuple[Plain, Plain], ...] = ()
    groups: tuple[tuple[Plain, ...], ...] = ()
    trend: Trend | None = None
    exact: bool = False
    varies: bool = True
    separates: bool = False


@dataclass(frozen=True)
class _Chosen:
    """The edges at which one feature is cut."""

    edges: Edges
    varies: bool
    trend: Trend | None = None
    exact: bool = False
    separates: bool = False
    groups: list[list[int]] | None = None
    """The ranks of each bin's categories, where that beats every cut of their order."""


@dataclass
class _Interval:
    """A range that MDL may cut: the sums (classes,) left of it and inside it."""

    before: Array
    sums: Array
    edge: Edges | None = None


class BinCutter:
    """Cuts the features of one scan, from their first round on."""

    def __init__(self, population: Population, plan: BinPlan, min_leaf: float, event: int) -> None:
        self._population = population
        self._job = population.job
        self._target = population.job.scope.target
        self._plan = plan
        self._min_leaf = min_leaf
        self._event = event
        self._least = population.weighing.least_count()

    def cut(
        self, firsts: dict[Column, Counted], totals: dict[Column, Array]
    ) -> dict[Column, ValueBins]:
        """Categories are put in order of event rate, and then cut like numbers."""
        names: dict[Column, list[tuple[Plain, ...]]] = {}
        ordered = dict(firsts)
        for column, first in firsts.items():
            if not column.has_order:
                names[column], ordered[column] = self._ranked(column, first)
        chosen = (
            self._by_mdl(ordered)
            if self._plan.method == "mdl"
            else self._by_iv(ordered, totals, set(names))
        )
        found = {}
        for column, choice in chosen.items():
            edges = choice.edges
            value_type = column.type
            counts = np.diff(edges.left, axis=1, prepend=0, append=ordered[column].present).clip(
                min=0
            )
            if column in names:
                ends = [0, *edges.upper.tolist(), len(names[column])]
                runs = [names[column][start:end] for start, end in itertools.pairwise(ends)]
                if choice.groups:
                    runs = [[names[column][rank] for rank in ranks] for ranks in choice.groups]
                    sums = ordered[column].ranges.sums
                    counts = np.column_stack([sums[:, r].sum(axis=1) for r in choice.groups])
                groups = tuple(
                    tuple(sorted(name for pool in run for name in pool)) for run in runs if run
                )
                is_pooled = len(names[column]) < len(firsts[column].ranges)
                varies = len(firsts[column].ranges) > 1
                found[column] = ValueBins(
                    counts,
                    groups=groups,
                    exact=choice.exact and not is_pooled,
                    varies=varies,
                    separates=choice.separates,
                )
                continue
            neighbours = tuple(
                zip(
                    map(value_type.plain, edges.lower),
                    map(value_type.plain, edges.upper),
                    strict=True,
                )
            )
            cuts = tuple(midpoint(value_type, lower, upper) for lower, upper in neighbours)
            found[column] = ValueBins(
                counts,
                cuts,
                neighbours,
                (),
                choice.trend,
                choice.exact,
                choice.varies,
                choice.separates,
            )
        return found

    def _ranked(self, column: Column, first: Counted) -> tuple[list[tuple[Plain, ...]], Counted]:
        """The names at each rank, and the feature as if its values were those ranks."""
        plains, order = named_order(first.ranges.low, column.type)
        sums = first.ranges.sums[:, order]
        names = list(zip(plains.tolist()))
        rows = sums.sum(axis=0)
        all_rows = self._population.totals.sum(axis=1)
        share = all_rows[self._event] / all_rows.sum()
        evidence = rows * self._population.rows_per_count[0] * share * (1 - share)
        rare = (evidence < _LEAST_EVIDENCE * (1 - LIMIT_SLACK)) & (len(names) > FEW_CATEGORIES)
        if rare.any():
            names = [*zip(plains[~rare].tolist()), tuple(plains[rare].tolist())]
            sums = np.column_stack([sums[:, ~rare], sums[:, rare].sum(axis=1)])
        # Rates equal but for rounding keep the order of their names.
        order = np.argsort(tie_key(sums[self._event] / sums.sum(axis=0), size=1), kind="stable")
        rank = np.arange(len(order))
        ranges = Ranges(slot=0 * rank, bucket=0 * rank, sums=sums[:, order], low=rank, high=rank)
        probe = Probe(replace(column, type=INT64), by_value=True)
        return [names[i] for i in order], replace(first, probe=probe, ranges=ranges)

    def _by_mdl(self, firsts: dict[Column, Counted]) -> dict[Column, _Chosen]:
        """Each turn cuts every open interval of every feature, in shared scans."""
        goal = SplitGoal(criterion_named("entropy", "bits"), np.array([self._min_leaf]))
        weight = self._population.evidence_per_count()
        roots = {
            column: GrowingNode(
                _Interval(0 * first.present[:, 0], first.present[:, 0]),
                self._can_cut(first.present[:, 0]),
            )
            for column, first in firsts.items()
        }
        while waiting := {
            c: nodes
            for c, root in roots.items()
            if (nodes := waiting_leaves(root, math.inf, self._plan.max_bins[c]))
        }:
            searches = [
                IntervalSearch(
                    firsts[column],
                    goal,
                    self._target,
                    before=np.column_stack([node.content.before for node in nodes]),
                    sums=np.column_stack([node.content.sums for node in nodes]),
                    count_weight=weight,
                    least_count=self._least,
                )
                for column, nodes in waiting.items()
            ]
            rounds.run(self._job, searches)
            for search, nodes in zip(searches, waiting.values(), strict=True):
                cuts = search.objective.cuts(search.sweep, search.column.type)
                for node, cut, winner in zip(nodes, cuts, search.sweep.winners(), strict=True):
                    cut = replace(
                        cut, branches=np.where(cut.branches < self._least / 2, 0.0, cut.branches)
                    )
                    if winner and passes_mdl(cut, weight):
                        self._divide(node, winner.edge, cut.branches, cut.gain)
        return {
            column: _Chosen(
                _edges_below(root, self._target.width), varies=len(firsts[column].ranges) > 1
            )
            for column, root in roots.items()
        }

    def _can_cut(self, sums: Array) -> bool:
        return bool(
            np.count_nonzero(sums) > 1 and sums.sum() >= 2 * self._min_leaf * (1 - LIMIT_SLACK)
        )

    def _divide(
        self, node: GrowingNode[_Interval], edge: Edges, branches: Array, gain: float
    ) -> None:
        interval = node.content
        middle = interval.before + branches[:, 0]
        interval.edge = replace(edge, left=middle[:, None])
        node.saving = gain * interval.sums.sum()
        for before, sums in zip((interval.before, middle), branches.T, strict=True):
            node.add_child(_Interval(before, sums), self._can_cut(sums))

    def _rows_per_count(self) -> float:
        """A whole weight stands for repeated rows; any other only says how much a row matters."""
        weighing = self._population.weighing
        if weighing.gives_integers:
            return weighing.weight_of_a_count()
        return float(self._population.rows_per_count[0])

    def _significance(self) -> Significance | None:
        if self._plan.alpha is None:
            return None
        row_weights = np.array(self._population.outcome.row_weights or (1.0, 1.0))
        rows_per_count = self._population.weighing.weight_of_a_count() / row_weights
        return Significance.at(self._plan.alpha, self._two_classes(rows_per_count))

    def _two_classes(self, sums: Array) -> Array:
        return sums[[self._event, 1 - self._event]]

    def _by_iv(
        self, firsts: dict[Column, Counted], totals: dict[Column, Array], ranked: set[Column]
    ) -> dict[Column, _Chosen]:
        rules = {
            column: BinRules(
                "any" if column in ranked else self._plan.trends[column],
                int(self._plan.max_bins[column]),
                self._min_leaf,
                self._two_classes(totals[column]),
                self._least,
                self._significance(),
            )
            for column in firsts
        }
        candidates = self._candidates(firsts, rules)
        chosen = {}
        nearby = {}
        for column, (edges, is_complete) in candidates.items():
            present = self._two_classes(firsts[column].present[:, 0])
            left = self._two_classes(edges.left)
            rule = rules[column]
            best = optimal.best_bins(left, present, rule)
            exact = is_complete and (
                column not in ranked or _is_best_grouping(left, present, rule, best.iv)
            )
            trend = best.trend if best.cuts else None
            separates = doubts.separates(left, present, self._least)
            cuts = np.array(best.cuts, int)
            chosen[column] = _Chosen(edges[cuts], len(edges) > 0, trend, exact, separates)
            iv = best.iv
            if column in ranked and not exact and len(edges) < limits.GROUPED_CATEGORIES:
                each = self._two_classes(firsts[column].ranges.sums)
                groups, iv = grouping.better_grouping(each, rule, best.iv)
                chosen[column] = replace(chosen[column], exact=True, groups=groups)
            doubts.warn_of_separation(column.name, left, present, self._rows_per_count(), iv)
            if best.cuts and not is_complete:
                nearby[column] = self._nearby(firsts[column], edges, best.cuts)
        rounds.run(self._job, list(nearby.values()))
        for column, search in nearby.items():
            coarse = chosen[column]
            rows = self._target.rows
            # The coarse cuts stay candidates, so that the bins can only get better.
            edges = search.edges + coarse.edges[~np.isin(coarse.edges.lower, search.edges.lower)]
            edges = edges[np.argsort(rows(edges.left), kind="stable")]
            places = np.flatnonzero(np.isin(edges.lower, coarse.edges.lower)).tolist()
            rule = replace(rules[column], trend=coarse.trend or "any")
            present = self._two_classes(firsts[column].present[:, 0])
            reach = min(len(edges), _NEARBY_EDGES // 2)
            best = optimal.refined(self._two_classes(edges.left), present, rule, places, reach)
            chosen[column] = replace(coarse, edges=edges[np.array(best.cuts, int)])
        return chosen

    def _candidates(
        self, firsts: dict[Column, Counted], rules: dict[Column, BinRules]
    ) -> dict[Column, tuple[Edges, bool]]:
        """Each feature's candidate edges, and whether they are all of its edges."""
        most = {column: min(_MOST_VALUES, rules[column].most_edges() + 1) for column in firsts}
        firsts = dict(firsts)
        # Only the values themselves can tell whether a few buckets hold few of them.
        unsure = [
            c
            for c, first in firsts.items()
            if not first.probe.by_value and len(first.ranges) <= most[c]
        ]
        probes = [
            Probe(firsts[c].probe.column, by_value=True, most=2 * most[c] + 2) for c in unsure
        ]
        for column, counted in zip(unsure, self._job.count(probes) if probes else [], strict=True):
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
                searches[column] = EdgesAt(first, self._target, shares)
        rounds.run(self._job, list(searches.values()))
        none = Edges.none(self._target.width)
        return {
            column: (search.edges, False)
            if isinstance(search, EdgesAt)
            else (sum(every[column], none), True)
            for column, search in searches.items()
        }

    def _nearby(self, first: Counted, edges: Edges, cuts: list[int]) -> EdgesAt:
        shares = np.concatenate(
            [[0], self._target.rows(edges.left) / self._target.rows(first.present), [1]]
        )
        # Each span starts at a candidate. Past the next even share lies only a run of equal values.
        starts = np.unique([shares[cut : cut + 2] for cut in cuts])
        steps = np.arange(1, _NEARBY_EDGES // 2 + 1) / (_NEARBY_EDGES // 2 * _EVEN_SHARES)
        positions = np.unique(starts[:, None] + steps)
        return EdgesAt(first, self._target, positions[positions < 1])


def _edges_below(node: GrowingNode[_Interval], width: int) -> Edges:
    edges = Edges.none(width)
    waiting: list[GrowingNode[_Interval] | Edges] = [node]
    while waiting:
        item = waiting.pop()
        if isinstance(item, Edges):
            edges += item
        elif item.opened and item.content.edge:
            waiting += [item.children[1], item.content.edge, item.children[0]]
    return edges


def _is_best_grouping(left: Array, present: Array, rules: BinRules, iv: float) -> bool:
    """Runs in order of rate are the best of all groupings, unless a limit rules some out."""
    each = np.diff(left, axis=1, prepend=0, append=present[:, None])
    if each.shape[1] <= 2:
        return True
    unlimited = optimal.best_bins(left, present, replace(rules, min_leaf=0.0, significance=None))
    return bool((each > rules.least_count / 2).all()) and unlimited.iv <= iv
