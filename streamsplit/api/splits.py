"""The best split of one feature, of each group, and of each feature."""

from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from streamsplit.errors import UsageError, warn
from streamsplit.options import Names, Settings, SplitOptions, as_names
from streamsplit.plan.population import Population, count_population, surveyed
from streamsplit.plan.searcher import Searcher
from streamsplit.plan.table import check_usable, open_table
from streamsplit.results.split import Split, Splits
from streamsplit.search.criteria import Criterion
from streamsplit.search.scoring import Cut, best_first


def best_split(source: Any, feature: str, target: str, **options: Unpack[SplitOptions]) -> Split:
    """The question about `feature` that best tells the classes of `target` apart.

    The result is falsy if there is no admissible split; its `reason` says why.

    >>> best_split({"x": [1, 2, 3, 4], "y": [0, 0, 1, 1]}, "x", "y").threshold
    2.5
    """
    return best_splits(source, feature, target, by=(), **options)[0]


def best_splits(
    source: Any, feature: str, target: str, *, by: Names, **options: Unpack[SplitOptions]
) -> Splits:
    """One exact split for each group of rows that agree on the `by` columns, sorted by group."""
    settings = Settings.of(options, SplitOptions)
    criterion = Criterion(settings.criterion, settings.unit)
    with open_table(source, settings, target, [feature], by=by) as table:
        [column] = table.features
        check_usable(column)

        def search(population: Population) -> Splits:
            searcher = Searcher(table, population, criterion, settings.missing == "drop")
            [cuts] = searcher.cuts([column])
            return Splits(
                searcher.split(column, cut, population.unlabelled[slot], slot)
                for slot, cut in enumerate(cuts)
            )

        return surveyed(table, search)


def rank_features(
    source: Any,
    target: str,
    features: Names | None = None,
    exclude: Names = (),
    **options: Unpack[SplitOptions],
) -> Splits:
    """Each feature's best split, best first. One that cannot be used comes last, with its reason.

    By default every column but the target and the weight is a feature.
    """
    settings = Settings.of(options, SplitOptions)
    criterion = Criterion(settings.criterion, settings.unit)
    with open_table(source, settings, target, as_names(features) or None, exclude) as table:
        if not table.features:
            raise UsageError("there is no feature to rank")
        for column in table.features:
            if column.problem:
                warn(f"column {column.name!r} is not ranked: it {column.problem}")

        def search(population: Population) -> Splits:
            searcher = Searcher(table, population, criterion, settings.missing == "drop")
            found = searcher.cuts_or_reasons(table.features, refuse_ids=True)
            if population.totals is None and all(isinstance(f, str) for f in found.values()):
                return search(count_population(table))
            totals = (
                np.array([[population.rows]]) if population.totals is None else population.totals
            )
            unused = Cut("none", totals)
            cuts = [
                replace(unused, reason=result.removeprefix("is "))
                if isinstance(result, str)
                else result[0]
                for result in map(found.__getitem__, table.features)
            ]
            return Splits(
                searcher.split(table.features[position], cuts[position], population.unlabelled[0])
                for position in best_first(cuts, criterion)
            )

        return surveyed(table, search)
