"""Cuts one feature again and again, for as long as each cut pays for itself."""

import math
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from streamsplit.errors import DataError, UsageError
from streamsplit.models.bins import Bins
from streamsplit.options import SearchOptions, Settings, check_number
from streamsplit.plan.population import count_population
from streamsplit.plan.searcher import Searcher
from streamsplit.plan.table import open_table, ordered_feature
from streamsplit.results.classes import Classes
from streamsplit.search.criteria import Criterion
from streamsplit.search.growth import Sprout, grow, passes_mdl
from streamsplit.search.scoring import Cut
from streamsplit.search.threshold import midpoint
from streamsplit.values.conditions import intervals
from streamsplit.values.types import Column, Plain


def find_bins(
    source: Any,
    feature: str,
    target: str,
    *,
    max_bins: int | None = None,
    positive: Any = None,
    **options: Unpack[SearchOptions],
) -> Bins:
    """Entropy cuts with Fayyad and Irani's stopping rule, and each bin's weight of evidence.

    `max_bins` does not count the bin for missing values. `positive` names the class that is the
    event; by default it is the last.
    """
    check_number("max_bins", max_bins, 1, whole=True)
    settings = Settings.of(options, SearchOptions)
    with open_table(source, settings, target, [feature]) as table:
        column = ordered_feature(table, "bins need")
        population = count_population(table)
        event = _event(population.classes, positive)
        searcher = Searcher(table, population, Criterion(), drop=True)
        [[first]] = searcher.cuts([column])
        root = Sprout(first.branches.sum(axis=1))

        def take(node: Sprout, cut: Cut) -> None:
            accepted = cut.kind == "threshold" and passes_mdl(cut, population.unit)
            node.take((column, cut) if accepted else None)

        def search(nodes: list[Sprout]) -> None:
            slots = {node: slot for slot, node in enumerate(nodes)}
            leaves, cuts = _flatten(root, column)
            job = searcher.job
            scope = replace(
                job.scope,
                grouping=intervals(column, cuts, [slots.get(leaf) for leaf in leaves]),
                slots=len(nodes),
                required=(*job.scope.required, column),
            )
            totals = np.column_stack([node.counts for node in nodes])
            [found] = searcher.cuts([column], replace(job, scope=scope, totals=totals))
            for node, cut in zip(nodes, found, strict=True):
                take(node, cut)

        take(root, first)
        grow(root, search, math.inf, max_bins or math.inf, searcher.job.goal.min_leaf)
    assert population.totals is not None
    leaves, cuts = _flatten(root, column)
    counts = [population.weights(leaf.counts).tolist() for leaf in leaves if leaf.counts.any()]
    missing = None
    if first.dropped and settings.missing != "drop":
        missing = population.weights(
            population.cleaned(population.totals[:, 0] - root.counts)
        ).tolist()
    if not counts and not missing:
        raise DataError(f"no rows: {column.name!r} is missing in all of them")
    return Bins(column, cuts, counts, missing, population.classes, event, table.dialect)


def _event(classes: Classes, positive: Any) -> int:
    if positive is None:
        return len(classes.plains) - 1
    spellings = (classes.values, classes.texts, [text.casefold() for text in classes.texts])
    for known, wanted in zip(
        spellings, (positive, str(positive), str(positive).casefold()), strict=True
    ):
        if known.count(wanted) == 1:
            return known.index(wanted)
    raise UsageError(
        f"--positive {positive!r} is no class; the classes are {', '.join(classes.texts[:20])}"
    )


def _flatten(root: Sprout, column: Column) -> tuple[list[Sprout], list[Plain]]:
    """The leaves from left to right, and the thresholds between them."""
    leaves, cuts = [], []
    waiting: list[Sprout | Cut] = [root]
    while waiting:
        item = waiting.pop()
        if isinstance(item, Cut):
            cuts.append(midpoint(column.type, item.lower, item.upper))
        elif item.opened and item.choice:
            waiting += [item.children[1], item.choice[1], item.children[0]]
        else:
            leaves.append(item)
    return leaves, cuts
