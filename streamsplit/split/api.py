"""The best split of one feature, of each group, and of each feature."""

from dataclasses import replace
from typing import Any, Unpack

from streamsplit.errors import UsageError, warn
from streamsplit.keywords import public
from streamsplit.options import (
    CriterionName,
    Names,
    Settings,
    SplitOptions,
    Unit,
)
from streamsplit.search.criteria import Criterion, check_unit, criterion_named
from streamsplit.search.splits import best_first
from streamsplit.search.two_way import Cut
from streamsplit.split.find import Splitter, unused
from streamsplit.split.result import Split, Splits
from streamsplit.stats.leaks import parts_leak, warn_of_leak
from streamsplit.table import vetting
from streamsplit.table.identifiers import IDENTIFIER
from streamsplit.table.opening import Table, chosen_features, open_table
from streamsplit.table.population import Population, count_population, surveyed
from streamsplit.table.sample_size import with_evidence
from streamsplit.values.types import Problem


@public
def best_split(
    source: Any,
    feature: str,
    target: str,
    *,
    criterion: CriterionName = "entropy",
    unit: Unit = "bits",
    **options: Unpack[SplitOptions],
) -> Split:
    """Finds the question about `feature` that best tells the classes or means of `target` apart.

    The result is falsy if there is no admissible split; its `reason` says why.

    >>> best_split({"x": [1, 2, 3, 4], "y": [0, 0, 1, 1]}, "x", "y").threshold
    2.5
    """
    settings = Settings.of(options)
    return _best(source, feature, target, (), criterion_named(criterion, unit), settings)[0]


@public
def best_splits(
    source: Any,
    feature: str,
    target: str,
    *,
    by: Names,
    criterion: CriterionName = "entropy",
    unit: Unit = "bits",
    **options: Unpack[SplitOptions],
) -> Splits:
    """Finds an exact split for each group of rows that agree on `by`, sorted by group."""
    settings = Settings.of(options)
    return _best(source, feature, target, by, criterion_named(criterion, unit), settings)


def _best(
    source: Any, feature: str, target: str, by: Names, criterion: Criterion, settings: Settings
) -> Splits:
    check_unit(criterion)
    with open_table(
        source, settings, target, [feature], by=by, numeric=criterion.numeric, finds_entity=False
    ) as opened:
        [column] = opened.features
        column.check_usable()

        def search(population: Population) -> Splits:
            splitter = Splitter(opened, population, criterion, settings.missing == "drop")
            cuts = splitter.cuts(population.job, [column])[column]
            if isinstance(cuts, Problem):
                raise cuts.error(column)
            vetting.warn_of_chance(column, cuts, _design_effect(opened, population, cuts))
            chosen = {slot: (column, cut) for slot, cut in enumerate(cuts)}
            return Splits(splitter.splits(population.job, chosen, population.unlabelled).values())

        return surveyed(opened, search)


@public
def rank_features(
    source: Any,
    target: str,
    features: Names | None = None,
    exclude: Names = (),
    *,
    criterion: CriterionName = "entropy",
    unit: Unit = "bits",
    **options: Unpack[SplitOptions],
) -> Splits:
    """Ranks the features by their best splits. One that cannot be used is last, with its reason.

    By default every column but the target and the weight is a feature.
    """
    settings = Settings.of(options)
    measure = criterion_named(criterion, unit)
    check_unit(measure)
    with open_table(
        source,
        settings,
        target,
        chosen_features(features),
        exclude=exclude,
        numeric=measure.numeric,
        lists_unreadable=True,
    ) as opened:
        if not opened.features:
            raise UsageError("there is no feature to rank")
        for column in opened.features:
            if column.problem and column.problem is not IDENTIFIER:
                warn(f"column {column.name!r} is not ranked: {column.problem.said_of('it')}")

        def search(population: Population) -> Splits:
            splitter = Splitter(
                opened, population, measure, settings.missing == "drop", refuse_ids=True
            )
            job = population.job
            found = splitter.cuts(job, opened.features)
            searched = [cuts[0] for cuts in found.values() if not isinstance(cuts, Problem)]
            if job.totals is None and not searched:
                return search(count_population(opened))
            rows = (
                job.totals.sum()
                if job.totals is not None
                else job.scope.target.rows(searched[0].branches).sum() + searched[0].dropped
            )
            cuts = [
                unused(job.scope.target, rows, f) if isinstance(f, Problem) else f[0]
                for f in found.values()
            ]
            vetting.warn_of_ids(opened, job.rows)
            ranked = Splits()
            design_effect = _design_effect(opened, population, cuts)
            for position in best_first(cuts):
                column = opened.features[position]
                cut = cuts[position]
                vetting.warn_of_chance(column, [cut], design_effect)
                ranked.append(splitter.splits(job, {0: (column, cut)}, population.unlabelled)[0])
                if parts_leak(population.outcome, ranked[-1].finding.tallies):
                    warn_of_leak(column.name, population.outcome)
            return ranked

        return surveyed(opened, search)


def _design_effect(table: Table, population: Population, cuts: list[Cut]) -> float:
    """Measures the entity, if a cut has so many categories that its gain is set against chance."""
    if not table.entities.candidates or not any(cut.chance_gain for cut in cuts):
        return 1.0
    if population.job.totals is None or table.by:
        population = count_population(replace(table, by=()))
    return with_evidence(table, population).outcome.evidence.design_effect
