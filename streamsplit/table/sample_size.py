"""Works out how many independent rows a counted population is worth."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from streamsplit.display.outcomes import Outcome
from streamsplit.evidence.clusters import NO_LABEL, Clusters
from streamsplit.search.targets import NumberTarget
from streamsplit.search.terms import Listed, Number
from streamsplit.table.crosstab import by_sides
from streamsplit.table.entities import EntitySample
from streamsplit.table.evidence import target_request
from streamsplit.table.levels import levels
from streamsplit.table.opening import Table
from streamsplit.table.population import Population
from streamsplit.table.weighing import (
    warn_of_whole_weights,
)
from streamsplit.values.types import Array


def with_evidence(
    table: Table,
    population: Population,
    sides: Listed | None = None,
    event: int | None = None,
    further: Sequence[Number] = (),
    effect_of: Callable[[Clusters, Array], float] | None = None,
) -> Population:
    """Works out what the rows of a counted population are worth, allowing for the entity.

    With two `sides`, it is for their difference in the rate of `event`, or else in the mean.
    For any other figure, `effect_of` gives the design effect from the totals of `further` numbers.
    """
    outcome = population.outcome
    counts = population.weighing.weights(population.totals[:, 0]).tolist()
    evidence = outcome.evidence
    target = population.job.scope.target
    centre = (
        float(target.centre[0] / target.multiplier) if isinstance(target, NumberTarget) else None
    )
    request = replace(
        target_request(table.target, table.weight, centre),
        required=population.job.scope.required,
        further=further,
    )
    if sides:
        request = replace(by_sides(request, sides), centres=[*request.centres] * 2)
    rows = sum(counts) if table.is_counted else population.job.rows
    if sample := table.entities.sample(request, rows, labelled=True):
        clusters = in_classes(sample, outcome)
        if effect_of:
            effect = effect_of(clusters, sample.crosstab.further)
        else:
            effect = (
                clusters.difference_effect(event) if sides else clusters.mean_effect(np.zeros(1))
            )
        evidence = clusters.evidence(evidence, sample.column.name, effect)
    advise_on_weights(table, population)
    evidence = evidence.of_rows(sum(counts), counts if outcome.classes else ())
    return replace(population, outcome=replace(outcome, evidence=evidence))


def in_classes(sample: EntitySample, outcome: Outcome) -> Clusters:
    """Returns a sample's clusters, with their labels numbered as the outcome's classes are."""
    if not outcome.classes:
        return sample.clusters
    seen, place = levels(outcome.column, sample.crosstab.keys[-1])
    # A class that the outcome lacks is in rows of weight 0.
    known = {plain: position for position, plain in enumerate(outcome.classes)}
    numbers = np.array([*(known.get(plain, NO_LABEL) for plain in seen), NO_LABEL])
    return replace(sample.clusters, label=numbers[place])


def advise_on_weights(table: Table, population: Population) -> None:
    weighing = population.weighing
    are_ones = weighing.count.factor is None and weighing.weight_of_a_count() == 1
    if table.weight and population.outcome.weighted and weighing.gives_integers and not are_ones:
        warn_of_whole_weights(table.weight)
