"""Cuts again and again, for as long as Fayyad and Irani's rule accepts the cut."""

import math
from dataclasses import dataclass, replace

import numpy as np

from streamsplit.bins.chosen import ChosenEdges
from streamsplit.bins.mdl import IntervalSearch, passes_mdl
from streamsplit.bins.plan import BinPlan
from streamsplit.search import rounds
from streamsplit.search.criteria import criterion_named
from streamsplit.search.growth import GrowingNode, waiting_leaves
from streamsplit.search.job import Counted
from streamsplit.search.objective import LIMIT_SLACK
from streamsplit.search.splits import SplitGoal
from streamsplit.search.sweep import Edges
from streamsplit.table.population import Population
from streamsplit.values.types import Array, Column


@dataclass
class _Interval:
    """A range that MDL may cut: the sums (classes,) left of it and inside it."""

    before: Array
    sums: Array
    edge: Edges | None = None


class MdlCutter:
    """Cuts the features of one scan."""

    def __init__(
        self, population: Population, plan: BinPlan, min_leaves: dict[Column, float]
    ) -> None:
        self._population = population
        self._job = population.job
        self._target = population.job.scope.target
        self._plan = plan
        self._min_leaves = min_leaves
        self._least = population.weighing.least_count()

    def cut(self, firsts: dict[Column, Counted]) -> dict[Column, ChosenEdges]:
        """Chooses each feature's edges. Each turn cuts all open intervals, in shared scans."""
        entropy = criterion_named("entropy", "bits")
        weight = self._population.least_evidence_per_count()
        roots = {
            column: GrowingNode(
                _Interval(0 * first.present[:, 0], first.present[:, 0]),
                self._can_cut(column, first.present[:, 0]),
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
                    SplitGoal(entropy, np.array([self._min_leaves[column]])),
                    self._target,
                    before=np.column_stack([node.content.before for node in nodes]),
                    sums=np.column_stack([node.content.sums for node in nodes]),
                    count_weight=weight,
                    least_count=self._least,
                )
                for column, nodes in waiting.items()
            ]
            rounds.run(self._job, searches)
            for search, (column, nodes) in zip(searches, waiting.items(), strict=True):
                cuts = search.objective.cuts(search.sweep, search.column.type)
                for node, cut, winner in zip(nodes, cuts, search.sweep.winners(), strict=True):
                    is_trace = cut.branches < self._least / 2
                    cut = cut._replace(branches=np.where(is_trace, 0.0, cut.branches))
                    if winner and passes_mdl(cut, weight):
                        self._divide(column, node, winner.edge, cut.branches, cut.gain)
        return {
            column: ChosenEdges(
                _edges_below(root, self._target.width), varies=len(firsts[column].ranges) > 1
            )
            for column, root in roots.items()
        }

    def _can_cut(self, column: Column, sums: Array) -> bool:
        least = 2 * self._min_leaves[column] * (1 - LIMIT_SLACK)
        return bool(np.count_nonzero(sums) > 1 and sums.sum() >= least)

    def _divide(
        self,
        column: Column,
        node: GrowingNode[_Interval],
        edge: Edges,
        branches: Array,
        gain: float,
    ) -> None:
        interval = node.content
        middle = interval.before + branches[:, 0]
        interval.edge = replace(edge, left=middle[:, None])
        node.saving = gain * interval.sums.sum()
        for before, sums in zip((interval.before, middle), branches.T, strict=True):
            node.add_child(_Interval(before, sums), self._can_cut(column, sums))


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
