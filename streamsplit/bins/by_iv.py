"""Cuts for the most IV: chooses among candidate edges, and looks again nearby."""

from dataclasses import replace

import numpy as np

from streamsplit import limits
from streamsplit.bins import doubts, grouping, optimal
from streamsplit.bins.candidates import NEARBY_EDGES, Candidates, nearby_edges
from streamsplit.bins.chosen import ChosenEdges
from streamsplit.bins.optimal import BinRules, Significance
from streamsplit.bins.plan import BinPlan
from streamsplit.search import rounds
from streamsplit.search.job import Counted
from streamsplit.search.objective import LIMIT_SLACK
from streamsplit.table.population import Population
from streamsplit.values.types import Array, Column

# Fitted by simulation: a search of noise does as well as on this many parts for each least bin.
_PARTS_IN_A_LEAST_BIN = 4
# A turn is looked for at so many even shares. It must add this much IV, and this much χ².
_TURNING_PLACES = 20
_LEAST_LOST_IV = 0.05
_TURNING_STATISTIC = 25


class IvCutter:
    """Cuts the features of one scan."""

    def __init__(
        self, population: Population, plan: BinPlan, min_leaves: dict[Column, float], event: int
    ) -> None:
        self._population = population
        self._job = population.job
        self._target = population.job.scope.target
        self._plan = plan
        self._min_leaves = min_leaves
        self._event = event
        self._least = population.weighing.least_count()

    def cut(
        self,
        firsts: dict[Column, Counted],
        candidates: dict[Column, Candidates],
        totals: dict[Column, Array],
        ranked: set[Column],
    ) -> dict[Column, ChosenEdges]:
        rules = {
            column: BinRules(
                "any" if column in ranked else self._plan.trends[column],
                int(self._plan.max_bins[column]),
                self._min_leaves[column],
                self._two_classes(totals[column]),
                self._least,
                self._significance(),
            )
            for column in firsts
        }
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
            if column not in ranked:
                parts = _searched_parts(left, present, rule.min_leaf)
                may_turn = parts > 2 and column in self._plan.untold_trends and iv > -np.inf
                lost = self._iv_lost(left, present, rule, iv) if may_turn else None
                chosen[column] = replace(
                    chosen[column], searched_parts=parts, iv_lost_to_trend=lost
                )
            if column in ranked and not exact and len(edges) < limits.GROUPED_CATEGORIES:
                each = self._two_classes(firsts[column].ranges.sums)
                groups, iv = grouping.better_grouping(each, rule, best.iv)
                chosen[column] = replace(chosen[column], exact=True, groups=groups)
            per_count = self._population.least_evidence_per_count()
            doubts.warn_of_separation(column.name, left, present, rule.totals, per_count, iv)
            if best.cuts and not is_complete:
                nearby[column] = nearby_edges(firsts[column], self._target, edges, best.cuts)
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
            reach = min(len(edges), NEARBY_EDGES // 2)
            best = optimal.refined(self._two_classes(edges.left), present, rule, places, reach)
            chosen[column] = replace(coarse, edges=edges[np.array(best.cuts, int)])
        return chosen

    def _significance(self) -> Significance | None:
        alpha = self._plan.alpha
        return None if alpha is None else Significance.at(alpha, self._rows_per_count())

    def _rows_per_count(self) -> Array:
        """Returns how many independent rows a count of the events is worth, and of the others."""
        row_weights = np.array(self._population.outcome.evidence.for_event(0))
        return self._two_classes(self._population.weighing.weight_of_a_count() / row_weights)

    def _two_classes(self, sums: Array) -> Array:
        return sums[[self._event, 1 - self._event]]

    def _iv_lost(self, left: Array, present: Array, rules: BinRules, iv: float) -> float | None:
        """Returns how much more IV a turn would give, if that is much and beyond chance."""
        rows = left.sum(axis=0)
        shares = np.arange(1, _TURNING_PLACES) / _TURNING_PLACES - LIMIT_SLACK
        places = np.unique(np.searchsorted(rows, present.sum() * shares).clip(max=len(rows) - 1))
        places = np.arange(len(rows)) if len(rows) < _TURNING_PLACES else places
        lost = optimal.best_bins(left[:, places], present, replace(rules, trend="one-turn")).iv - iv
        sizes = rules.totals * self._rows_per_count()
        by_chance = _TURNING_STATISTIC * (1 / sizes).sum()
        return round(lost, 4) if lost > max(_LEAST_LOST_IV, iv / 4, by_chance) else None


def _searched_parts(left: Array, present: Array, min_leaf: float) -> int:
    """Returns how many parts the edges that may be cut amount to. Close ones count as one."""
    rows = left.sum(axis=0)
    rows = rows[np.minimum(rows, present.sum() - rows) >= min_leaf * (1 - LIMIT_SLACK)]
    if min_leaf:
        rows = np.unique(np.floor(rows / min_leaf * _PARTS_IN_A_LEAST_BIN + 1e-6))
    return len(rows) + 1


def _is_best_grouping(left: Array, present: Array, rules: BinRules, iv: float) -> bool:
    """Tells whether no other grouping of the categories can beat this one.

    Runs in order of rate are the best of all groupings, unless a limit rules some out.
    """
    each = np.diff(left, axis=1, prepend=0, append=present[:, None])
    if each.shape[1] <= 2:
        return True
    unlimited = optimal.best_bins(left, present, replace(rules, min_leaf=0.0, significance=None))
    return bool((each > rules.least_count / 2).all()) and unlimited.iv <= iv
