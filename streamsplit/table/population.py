"""The target, groups and weights of a table: what must be known before a search."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np

from streamsplit import limits
from streamsplit.display.outcomes import Classes, Group, Numbers, Outcome, Tally
from streamsplit.errors import DataError
from streamsplit.evidence.size import Evidence
from streamsplit.runtime.monitor import log
from streamsplit.search.job import Job, MisjudgedError
from streamsplit.search.probes import Scope
from streamsplit.search.request import Groups
from streamsplit.search.targets import Amount, ClassTarget, NumberTarget, Target
from streamsplit.table.class_vetting import refuse_early, vet_classes
from streamsplit.table.crosstab import CrosstabRequest, Summary, count_crosstab
from streamsplit.table.levels import check_classes, check_groups, grouping, levels
from streamsplit.table.numbers import guessed_target, number_target, slot_sums
from streamsplit.table.opening import SAMPLED_FEATURES, Table, no_rows
from streamsplit.table.weighing import (
    Weighing,
    check_weights,
    row_weights,
    weigh,
)
from streamsplit.values.conditions import Condition
from streamsplit.values.types import Array, Column, Plain

T = TypeVar("T")


@dataclass(frozen=True)
class TargetLines:
    """The lines of a crosstab that have a target, for whoever needs its further summaries."""

    slot: Array
    """Each line's slot: (lines,)."""
    label: Array
    """Each line's label: (lines,)."""
    amounts: dict[str, Summary]


@dataclass(frozen=True)
class Population:
    """The rows that a call is about: their target, slots and weights, as a job to search."""

    job: Job
    outcome: Outcome
    weighing: Weighing = field(default_factory=Weighing)
    unlabelled: Array = field(default_factory=lambda: np.zeros(1))
    """(slots,): the count of rows that lack a target."""
    rows_per_count: Array = field(default_factory=lambda: np.ones(1))
    """(slots,): how many rows lie behind a count, whatever their weight."""
    lines: TargetLines | None = None
    row_weights: Array | None = None
    """What a row weighs (slots, labels), if rows have weights. See `Evidence.row_weights`."""

    def outcome_in(self, slot: int) -> Outcome:
        if self.row_weights is None:
            return self.outcome
        weights = tuple(self.row_weights[slot].tolist())
        return replace(self.outcome, evidence=replace(self.outcome.evidence, row_weights=weights))

    def evidence_per_count(self, slot: int = 0) -> float:
        """Returns how many independent rows a count is worth, in a test."""
        counts = () if self.job.totals is None else self.totals[:, slot].tolist()
        evidence = self.outcome_in(slot).evidence
        return self.weighing.weight_of_a_count(slot) / evidence.for_tests(counts)

    def least_evidence_per_count(self) -> float:
        """Like `evidence_per_count`, for a statistic of weighted counts that may be few rows."""
        evidence = self.outcome.evidence
        heaviest = evidence.of_row(self.totals[:, 0].tolist()) * evidence.design_effect
        return min(self.weighing.weight_of_a_count() / heaviest, self.evidence_per_count())

    @property
    def totals(self) -> Array:
        """Each slot's counts. Only a population that was counted has them."""
        assert self.job.totals is not None
        return self.job.totals

    def group(self, slot: int) -> Group | None:
        groups = self.job.scope.grouping
        return Group(groups.columns, groups.keys[slot]) if isinstance(groups, Groups) else None


def surveyed(table: Table, work: Callable[[Population], T], needs_totals: bool = False) -> T:
    """Saves a scan by judging the target from a sample. Round one notices what that missed."""
    min_leaf = table.settings.min_leaf
    guess = None if needs_totals or (min_leaf and min_leaf.is_share) else _guess(table)
    if guess:
        try:
            return work(guess)
        except MisjudgedError:
            log.info("the sample misjudged the target; counting it")
    return work(count_population(table))


def _guess(table: Table) -> Population | None:
    budget = table.engine.budget
    if table.by or table.weight or table.amounts:
        return None
    ordered = [column for column in table.features if column.has_order and not column.problem]
    needs_sample = ordered and table.settings.strategy != "full"
    rows = (
        table.estimated_rows(ordered[:SAMPLED_FEATURES])
        if needs_sample
        else table.engine.known_rows
    )
    if rows is None or rows <= budget.small:
        return None
    labels = table.sample(ordered[:SAMPLED_FEATURES], rows)[0]
    if labels.missing.any() or not len(labels.missing):
        return None
    target: Target | None
    if table.numeric:
        target = guessed_target(table.target, labels.values.astype(np.float64), rows)
        outcome: Outcome = Numbers(table.target)
    else:
        classes = tuple(levels(table.target, labels)[0])
        vet_classes(table, classes, rows)
        target = ClassTarget(table.target, Amount(), classes)
        outcome = Classes(table.target, classes=classes)
    return (
        Population(Job(table.engine, Scope(target), budget, rows, None), outcome)
        if target
        else None
    )


def count_population(
    table: Table, required: Sequence[Column] = (), tests: Sequence[Condition] = ()
) -> Population:
    """Counts the rows of each group and class, in one scan.

    Rows that lack a `required` column are left out altogether. So are those that fail one of
    `tests`, which the caller's own target must then skip.
    """
    column = table.target
    by = table.by
    refuse_early(table, by)
    request = CrosstabRequest(
        keys=[*by, column],
        most=(limits.COUNTS if by else 2 * limits.CLASSES) + 1,
        weight=table.weight,
        required=required,
        tests=tests,
        last_key_is_flag=table.numeric,
        measured=[column] if table.numeric else tuple(table.amounts.values()),
    )
    crosstab = count_crosstab(table.engine, request)
    if not len(crosstab.rows):
        lacking = " that have every feature" if required else ""
        raise DataError(no_rows(table.settings) + lacking)
    table.advise_copying(int(crosstab.rows.sum()))
    if table.weight and crosstab.weights:
        check_weights(table.weight, crosstab.weights, table.is_counted)
    if len(crosstab.rows) == request.most:
        check_classes(column, 0 if by else request.most)
        check_groups(0, request.most)
    kept = crosstab.weight > 0
    if not kept.any():
        raise DataError("no rows: every weight is 0")
    classes: tuple[Plain, ...] = ()
    if table.numeric:
        label = crosstab.keys[-1].missing[kept].astype(np.int64)
        labels = 1
    else:
        plains, label = levels(column, crosstab.keys[-1][kept])
        classes = tuple(plains)
        labels = len(plains)
        vet_classes(table, classes, int(crosstab.rows.sum()))
    has_target = label < labels
    if not has_target.any():
        raise DataError(f"no rows: the target {column.name!r} is missing in all of them")
    groups, slot = grouping(by, [key[kept] for key in crosstab.keys[: len(by)]], len(label))
    slots = len(groups.keys)
    check_groups(slots, slots * labels)
    weighing = Weighing()
    counts = crosstab.rows[kept].astype(np.float64)
    if table.weight and crosstab.weights:
        weighing, counts = weigh(table.weight, crosstab.weights[kept], slot, slots)
    totals = np.zeros((labels + 1, slots))
    np.add.at(totals, (label, slot), counts)
    slot_counts = totals[:-1].sum(axis=0)
    measured = [summary[kept][has_target] for summary in crosstab.measured]
    target: Target = ClassTarget(column, weighing.count, classes)
    is_weighted = bool(table.weight) and not table.is_counted
    outcome: Outcome = Classes(column, is_weighted, classes)
    if table.numeric:
        line_weights = crosstab.weight[kept][has_target]
        target = number_target(
            column, weighing.count, measured[0], line_weights, slot[has_target], slot_counts
        )
        outcome = Numbers(column, is_weighted)
    needed = (*required, column) if totals[-1].any() else tuple(required)
    scope = Scope(target, table.weight, groups if by else 0, slots, needed)
    rows = (crosstab.weight if table.is_counted else crosstab.rows)[kept][has_target]
    slot_rows = np.bincount(slot[has_target], rows, slots)
    evidence = None
    if crosstab.weights and is_weighted:
        place = (slot * labels + label)[has_target]
        found = crosstab.weights[kept][has_target]
        evidence = row_weights(found, rows, place, slots * labels).reshape(slots, labels)
        outcome = replace(outcome, evidence=Evidence(tuple(evidence[0].tolist())))
    return Population(
        row_weights=evidence,
        job=Job(table.engine, scope, table.engine.budget, int(crosstab.rows.sum()), totals[:-1]),
        outcome=outcome,
        weighing=weighing,
        unlabelled=totals[-1],
        rows_per_count=slot_rows / np.where(slot_counts > 0, slot_counts, 1),
        lines=TargetLines(
            slot[has_target], label[has_target], dict(zip(table.amounts, measured, strict=False))
        ),
    )


def slot_tallies(population: Population) -> list[Tally]:
    """Returns the tally of each slot of a counted population.

    A numeric target takes a scan, as only its centres are known.
    """
    job = population.job
    weights = population.weighing.weights
    totals = population.totals
    target = job.scope.target
    slots = range(job.scope.slots)
    if not isinstance(target, NumberTarget):
        return [Tally.of_classes(weights(totals[:, slot], slot).tolist()) for slot in slots]
    sums = slot_sums(job)
    found = target.moments(sums, np.array(slots), sums[target.SQUARES])
    return [
        Tally(weights(totals[0, slot], slot).item(), mean=float(mean), std=math.sqrt(variance))
        for slot, mean, variance in zip(slots, found.mean, found.variance, strict=True)
    ]
