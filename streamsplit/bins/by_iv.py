"""Cuts for the most IV: finds candidate edges, chooses among them, and looks again nearby."""

from dataclasses import replace

import numpy as np

from streamsplit import limits
from streamsplit.bins import doubts, grouping, optimal
from streamsplit.bins.chosen import ChosenEdges
from streamsplit.bins.optimal import BinRules, Significance
from streamsplit.bins.plan import BinPlan
from streamsplit.search import rounds
from streamsplit.search.job import Counted
from streamsplit.search.probes import Probe
from streamsplit.search.quantiles import EdgesAt
from streamsplit.search.sweep import Edges
from streamsplit.table.population import Population
from streamsplit.values.types import Array, Column

# With up to this many values every edge is a candidate, and the bins are exact.
_MOST_VALUES = 1_000
# Otherwise the candidates are at even shares of the rows, and at halving ones in the tails.
_EVEN_SHARES = 400
_HALVINGS = 12
# Then each cut is moved among this many edges between its two neighbouring candidates.
_NEARBY_EDGES = 2_048


class IvCutter:
    """Cuts the features of one scan."""

    def __init__(self, population: Population, plan: BinPlan, min_leaf: float, event: int) -> None:
        self._population = population
        self._job = population.job
        self._target = population.job.scope.target
        self._plan = plan
        self._min_leaf = min_leaf
        self._event = event
        self._least = population.weighing.least_count()

    def cut(
        self, firsts: dict[Column, Counted], totals: dict[Column, Array], ranked: set[Column]
    ) -> dict[Column, ChosenEdges]:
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
            chosen[column] = ChosenEdges(edges[cuts], len(edges) > 0, trend, exact, separates)
            iv = best.iv
            if column in ranked and not exact and len(edges) < limits.GROUPED_CATEGORIES:
                each = self._two_classes(firsts[column].ranges.sums)
                groups, iv = grouping.better_grouping(each, rule, best.iv)
                chosen[column] = replace(chosen[column], exact=True, groups=groups)
            doubts.warn_of_separation(
                column.name, left, present, self._population.least_evidence_per_count(), iv
            )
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

    def _significance(self) -> Significance | None:
        if self._plan.alpha is None:
            return None
        row_weights = np.array(self._population.outcome.evidence.for_event(0))
        rows_per_count = self._population.weighing.weight_of_a_count() / row_weights
        return Significance.at(self._plan.alpha, self._two_classes(rows_per_count))

    def _two_classes(self, sums: Array) -> Array:
        return sums[[self._event, 1 - self._event]]

    def _candidates(
        self, firsts: dict[Column, Counted], rules: dict[Column, BinRules]
    ) -> dict[Column, tuple[Edges, bool]]:
        """Returns each feature's candidate edges, and whether they are all of its edges."""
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


def _is_best_grouping(left: Array, present: Array, rules: BinRules, iv: float) -> bool:
    """Tells whether no other grouping of the categories can beat this one.

    Runs in order of rate are the best of all groupings, unless a limit rules some out.
    """
    each = np.diff(left, axis=1, prepend=0, append=present[:, None])
    if each.shape[1] <= 2:
        return True
    unlimited = optimal.best_bins(left, present, replace(rules, min_leaf=0.0, significance=None))
    return bool((each > rules.least_count / 2).all()) and unlimited.iv <= iv
