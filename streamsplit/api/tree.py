"""Grows a greedy tree, one level of shared scans at a time."""

import math
from dataclasses import replace
from itertools import count
from typing import Any, Unpack

import numpy as np

from streamsplit import limits
from streamsplit.errors import DataError, UsageError, warn
from streamsplit.models.tree import Node, Tree
from streamsplit.options import Names, Settings, SplitOptions, as_names, check_number
from streamsplit.plan.population import count_population
from streamsplit.plan.searcher import Searcher
from streamsplit.plan.table import open_table
from streamsplit.results.split import Split
from streamsplit.search.criteria import Criterion
from streamsplit.search.growth import Sprout, choose_feature, grow
from streamsplit.values.conditions import Fork, Route
from streamsplit.values.types import Column


def grow_tree(
    source: Any,
    target: str,
    features: Names | None = None,
    exclude: Names = (),
    *,
    max_depth: int = 3,
    min_gain: float = 0.0,
    max_leaves: int | None = None,
    **options: Unpack[SplitOptions],
) -> Tree:
    """A greedy tree in which every split is exact.

    A node stays a leaf if it is pure or no split gains more than 0 and at least `min_gain`. With
    `max_leaves`, the splits that remove most impurity are taken first.
    """
    check_number("max_depth", max_depth, 0, whole=True)
    check_number("min_gain", min_gain, 0)
    check_number("max_leaves", max_leaves, 1, whole=True)
    if max_depth is None or max_depth > limits.TREE_DEPTH:
        raise UsageError(f"max_depth is {max_depth}, and the limit is {limits.TREE_DEPTH}")
    settings = Settings.of(options, SplitOptions)
    criterion = Criterion(settings.criterion, settings.unit)
    with open_table(source, settings, target, as_names(features) or None, exclude) as table:
        everyone = count_population(table)
        searcher = Searcher(table, everyone, criterion, drop=False)
        columns = _usable(searcher)
        dropped = float(everyone.unlabelled[0])
        if settings.missing == "drop":
            # A row is in or out of the whole tree, so that every node's children add up to it.
            complete = count_population(table, columns)
            searcher = Searcher(table, complete, criterion, drop=False)
            assert everyone.totals is not None and complete.totals is not None
            dropped = (dropped + everyone.totals.sum()) * everyone.unit / complete.unit
            dropped = max(0.0, dropped - complete.totals.sum())
        grower = _Grower(searcher, columns, min_gain or 0.0, dropped)
        grow(
            grower.root,
            grower.search,
            max_depth,
            max_leaves or math.inf,
            searcher.job.goal.min_leaf,
        )
        return grower.tree()


def _usable(searcher: Searcher) -> list[Column]:
    columns = list(searcher.table.features)
    for column, counted in searcher.categories(searcher.job, searcher.table.features, True):
        if isinstance(counted, str):
            warn(f"column {column.name!r} is left out: it {counted}")
            columns.remove(column)
    if not columns:
        raise UsageError("there is no feature to grow a tree from")
    return columns


class _Grower:
    def __init__(
        self, searcher: Searcher, columns: list[Column], min_gain: float, dropped: float
    ) -> None:
        self._searcher, self._columns = searcher, columns
        self._min_gain, self._dropped = min_gain, dropped
        self._splits: dict[Sprout, Split] = {}
        assert searcher.population.totals is not None
        self.root = Sprout(searcher.population.totals[:, 0])

    def search(self, nodes: list[Sprout]) -> None:
        job = self._searcher.job
        if len(nodes) > limits.TREE_NODES:
            raise DataError(
                f"a level of the tree has more than {limits.TREE_NODES:,} nodes to split, which is "
                "the limit; lower --max-depth or raise --min-leaf"
            )
        slots = {node: slot for slot, node in enumerate(nodes)}
        scope = replace(job.scope, grouping=self._route(self.root, slots), slots=len(nodes))
        job = replace(job, scope=scope, totals=np.column_stack([node.counts for node in nodes]))
        criterion = job.goal.criterion
        # C4.5 needs the gain of every feature, so under gain-ratio none may be dropped early.
        floor = None if criterion.name == "gain-ratio" else np.full(len(nodes), -np.inf)
        found = self._searcher.cuts(self._columns, job, floor)
        for node, cuts in zip(nodes, zip(*found, strict=True), strict=True):
            position = choose_feature(list(cuts), criterion, self._min_gain)
            node.take(None if position is None else (self._columns[position], cuts[position]))
            if node.choice:
                self._splits[node] = self._searcher.split(
                    *node.choice, self._dropped * (node is self.root)
                )

    def _route(self, node: Sprout, slots: dict[Sprout, int]) -> Route:
        """Uses the published conditions, so each level's counts check the rules above it."""
        if not node.opened:
            return slots.get(node)
        onward = [self._route(child, slots) for child in node.children]
        if all(route is None for route in onward):
            return None
        return Fork(tuple(zip(self._splits[node]._question.conditions, onward, strict=True)))

    def tree(self) -> Tree:
        population, leaves = self._searcher.population, count()
        classes = population.classes

        def finished(node: Sprout) -> Node:
            counts = population.weights(node.counts).tolist()
            if not node.opened:
                return Node(counts, None, [], next(leaves), classes)
            return Node(
                counts, self._splits[node], list(map(finished, node.children)), None, classes
            )

        return Tree(finished(self.root), self._searcher.table.dialect)
