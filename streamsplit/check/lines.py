"""Turns the crosstab that `check` took into its entries."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from streamsplit.check.budget import with_shared_budget
from streamsplit.check.entry import Check, CheckedRows, entry_of
from streamsplit.check.index import LineIndex
from streamsplit.check.labels import class_positions
from streamsplit.check.reference import Observed, Reference, ReferencePart, RowSet
from streamsplit.check.result import Checks
from streamsplit.check.verdict import with_verdicts
from streamsplit.display.figures import count_text
from streamsplit.display.outcomes import Group, Outcome, Tally
from streamsplit.errors import DataError, flag, warn
from streamsplit.evidence.clusters import NO_LABEL, Clusters, shifted
from streamsplit.evidence.size import Evidence
from streamsplit.search.request import NO_PART, Carried
from streamsplit.stats.sums import PartSums
from streamsplit.table.crosstab import Crosstab, CrosstabRequest
from streamsplit.table.entities import EntitySample
from streamsplit.table.levels import grouping, levels
from streamsplit.table.products import PRODUCTS
from streamsplit.values.conditions import Route
from streamsplit.values.rounding import tie_key
from streamsplit.values.types import EXACT_IN_DOUBLE, Array

_ROWS_OF_DOUBT = 30


@dataclass(frozen=True, kw_only=True)
class CountedRows:
    """What the scans of a check gave."""

    request: CrosstabRequest
    crosstab: Crosstab
    sample: EntitySample | None
    routes: Sequence[Route]
    """The request's routes as the model gave them. The sample has the first few."""
    outcome: Outcome
    """The model's target, which is weighted if these rows are."""
    by: int
    """How many of the first keys are groups."""
    costs: list[str]


class CheckLines:
    """A crosstab, with each line's group, class and weight worked out. Each array is (lines,)."""

    def __init__(self, counted: CountedRows) -> None:
        crosstab = counted.crosstab
        sample = counted.sample
        kept = crosstab.weight > 0
        self._outcome = counted.outcome
        self._centres = np.array(counted.request.centres)
        self._costs = counted.costs
        self._route = crosstab.route[kept]
        self._number = crosstab.part[kept]
        self._weight = crosstab.weight[kept]
        self._row_weight = crosstab.row_weight[kept] if self._outcome.weighted else None
        is_whole = not crosstab.weights or not np.nan_to_num(crosstab.weights.fraction).any()
        if is_whole and self._weight[self._route == 0].sum() < EXACT_IN_DOUBLE:
            self._weight = self._weight.astype(np.int64)
        self._is_dropped = _is_dropped(crosstab)[kept]
        self._measured = [summary[kept] for summary in crosstab.measured]
        self._products = crosstab.further[:PRODUCTS, kept]
        keys = [key[kept] for key in crosstab.keys]
        drawn = np.zeros(0, np.int64)
        if sample:
            # Coded together, the sample's groups and classes get the same numbers.
            drawn = np.flatnonzero((sample.crosstab.weight > 0) & ~_is_dropped(sample.crosstab))
            keys = list(map(_joined, keys, (key[drawn] for key in sample.crosstab.keys)))
        lines = len(self._route)
        by = tuple(counted.request.keys[: counted.by])
        self._groups, slot = grouping(by, keys[: len(by)], lines + len(drawn))
        label = np.full(len(slot), NO_LABEL)
        for target in counted.request.keys[len(by) :]:
            known = 0 * slot
            if self._outcome.classes:
                known = class_positions(self._outcome, target, *levels(target, keys[-1]))
            label = np.where(keys[-1].missing, NO_LABEL, known)
            is_counted = (label[:lines] != NO_LABEL) & (self._route == 0)
            if len(self._centres) and self._measured[0].invalid[is_counted].any():
                raise DataError(
                    f"the target {target.name!r} is infinite in some rows; leave them out with "
                    f"{flag('--where')}"
                )
        self._slot = slot[:lines]
        self._label = label[:lines]
        self._index = LineIndex(counted.routes, self._slot, self._route, self._number)
        self._entity = sample.column.name if sample else None
        if sample:
            self._clusters = replace(sample.clusters.take(drawn), label=label[lines:])
            self._drawn_products = sample.crosstab.further[:, drawn]
            self._drawn = LineIndex(
                counted.routes, slot[lines:], sample.crosstab.route[drawn], self._clusters.part
            )

    def checks(self, references: list[Reference]) -> Checks:
        """Builds the entries. Any references on the routes that were counted will do."""
        owners = {
            (self._index.route_positions[id(reference.route)], number): position
            for position, reference in enumerate(references)
            for numbers in (reference.dropped, *(part.numbers for part in reference.parts))
            for number in numbers
        }
        cells = np.unique(np.column_stack([self._slot, self._route, self._number]), axis=0).tolist()
        pairs = {(slot, owners[r, number]) for slot, r, number in cells if (r, number) in owners}
        if not pairs:
            raise DataError("no rows: the model covers none of them")
        covered = [number for route, number in owners if route == 0]
        uncovered = self._weight[(self._route == 0) & ~np.isin(self._number, covered)]
        if len(uncovered):
            warn(
                f"{count_text(uncovered.sum().item())} rows are in groups that the model has no "
                "cut-off for, and are not checked"
            )
        strays = self._stray_shares()
        entries = [self._entry(slot, references[i], strays[slot]) for slot, i in sorted(pairs)]
        return Checks(with_verdicts(with_shared_budget(entries)))

    def _stray_shares(self) -> list[float]:
        """Returns each slot's share of rows that the model's first route leads nowhere."""
        weight = self._weight * (self._route == 0)
        strays = weight * (self._number == NO_PART)
        shares: list[float] = (
            np.bincount(self._slot, strays) / np.bincount(self._slot, weight)
        ).tolist()
        return shares

    def _entry(self, slot: int, reference: Reference, stray_share: float) -> Check:
        observed = self.observed(slot, reference)
        lines = self._index.in_parts(slot, reference.route, reference.parts)[0]
        every = sum(observed.rows) + observed.dropped
        required = self._total(lines, dropped=True)
        clusters = observed.sums.clusters
        counted = CheckedRows(
            observed,
            row_weight=float(self._row_weights(lines, 0 * lines, 1)[0]),
            spread_effect=clusters.mix_effect(clusters.part) if clusters else 1.0,
            missing=min(1.0, (self._size(slot, reference.missing) + required) / every),
            unseen=min(1.0, self._size(slot, reference.unseen) / every + stray_share),
        )
        model_group = reference.group
        group = Group(self._groups.columns, self._groups.keys[slot])
        fresh = [
            i for i, column in enumerate(model_group.columns) if column.name not in group.names
        ]
        group = Group(
            (*group.columns, *(model_group.columns[i] for i in fresh)),
            (*group.keys, *(model_group.keys[i] for i in fresh)),
        )
        return entry_of(reference, group, counted)

    def _total(self, lines: Array, dropped: bool = False) -> Any:
        return self._weight[lines[self._is_dropped[lines] == dropped]].sum().item()

    def _size(self, slot: int, rows: RowSet) -> Any:
        return self._total(self._index.lines(slot, rows.route, rows.numbers)[0])

    def _row_weights(self, lines: Array, place: Array, places: int) -> Array:
        """Returns what a row weighs in each place; in an empty one, what it does in all."""
        if self._row_weight is None or not len(lines):
            return np.ones(places)
        shares = self._weight[lines] / self._weight[lines].sum()
        above = np.bincount(place, shares * self._row_weight[lines], places)
        below = np.bincount(place, shares, places)
        usual = np.full(places, above.sum())
        return np.asarray(tie_key(np.divide(above, below, out=usual, where=above > 0)))

    def observed(self, slot: int, reference: Reference) -> Observed:
        observed = self._observed_in(slot, reference, reference.parts)
        if reference.cells:
            return replace(observed, cells=self._observed_in(slot, reference, reference.cells))
        return observed

    def _observed_in(
        self, slot: int, reference: Reference, parts: Sequence[ReferencePart]
    ) -> Observed:
        lines, part = self._index.in_parts(slot, reference.route, parts)
        dropped = self._total(lines, dropped=True)
        dropped += self._size(slot, RowSet(reference.route, reference.dropped))
        rows = np.zeros(len(parts), self._weight.dtype)
        np.add.at(rows, part, self._weight[lines] * ~self._is_dropped[lines])
        labelled = (self._label[lines] != NO_LABEL) & ~self._is_dropped[lines]
        lines = lines[labelled]
        part = part[labelled]
        label = self._label[lines]
        classes = len(self._outcome.classes)
        counts = np.zeros((len(parts), classes + 1), rows.dtype)
        np.add.at(counts, (part, label), self._weight[lines])
        tallies = [Tally(sum(by_class), by_class[:-1]) for by_class in counts.tolist()]
        powers = counts[None]
        means = np.array([saved.level or 0.0 for saved in parts]) if len(self._centres) else None
        if means is not None:
            found = self._measured[0][lines]
            sums = [self._weight[lines], found.total, found.squares, found.cubes, found.fourths]
            errors = shifted(sums, self._centres[self._number[lines]] - means[part])
            powers = np.array([np.bincount(part, power, len(parts)) for power in errors])[..., None]
            tallies = list(map(_with_mean, tallies, means.tolist(), powers[..., 0].T.tolist()))
        by_class = self._row_weights(lines, label, classes + 1)
        by_cell = self._row_weights(lines, part * (classes + 1) + label, counts.size)
        row_weights = _doubted(by_cell.reshape(counts.shape), by_class, counts)
        evidence = Evidence(tuple(by_class.tolist()[: classes or 1] * self._outcome.weighted))
        clusters = self._clusters_in(slot, reference.route, parts, means)
        if clusters and self._entity:
            evidence = clusters.evidence(evidence, self._entity, clusters.mean_effect(means))
        evidence = evidence.of_rows(counts.sum().item(), counts.sum(axis=0).tolist()[:-1])
        observed = Observed(
            replace(self._outcome, evidence=evidence),
            rows.tolist(),
            tallies,
            PartSums(powers, row_weights, clusters),
            dropped,
            self._cost_totals(lines, part, counts.shape),
        )
        if not len(self._products):
            return observed
        products = np.array(
            [np.bincount(part, each, len(parts)) for each in self._products[:, lines]]
        )
        if clusters:
            drawn = self._drawn.in_parts(slot, reference.route, parts)[0]
            observed = replace(observed, entity_products=self._drawn_products[:, drawn])
        return replace(observed, products=products)

    def _clusters_in(
        self, slot: int, route: Route, parts: Sequence[ReferencePart], means: Array | None
    ) -> Clusters | None:
        if not self._entity:
            return None
        lines, part = self._drawn.in_parts(slot, route, parts)
        clusters = self._clusters.take(lines, part)
        if means is None:
            return clusters
        shift = self._centres[self._clusters.part[lines]] - means[part]
        return replace(clusters, powers=shifted(clusters.powers, shift))

    def _cost_totals(self, lines: Array, part: Array, shape: tuple[int, ...]) -> dict[str, Array]:
        costs = {}
        for name, summary in zip(self._costs, self._measured, strict=False):
            found = summary[lines]
            is_unknown = (found.invalid > 0) | (found.least < 0)
            costs[name] = np.zeros((2, *shape))
            for totals, of_lines in zip(costs[name], (found.total, found.squares), strict=True):
                np.add.at(
                    totals, (part, self._label[lines]), np.where(is_unknown, np.nan, of_lines)
                )
        return costs


def _is_dropped(crosstab: Crosstab) -> Array:
    return crosstab.joint[0] != NO_PART if crosstab.joint else np.zeros(len(crosstab.rows), bool)


def _joined(one: Carried, other: Carried) -> Carried:
    return Carried(
        np.concatenate([one.values, other.values]), np.append(one.missing, other.missing)
    )


def _with_mean(tally: Tally, mean: float, errors: list[float]) -> Tally:
    """Adds the mean and spread to a tally, from the sums of the powers of y less `mean`."""
    if not tally.rows:
        return tally
    bias = errors[1] / tally.rows
    return replace(tally, mean=mean + bias, std=math.sqrt(max(errors[2] / tally.rows - bias**2, 0)))


def _doubted(by_cell: Array, by_class: Array, counts: Array) -> Array:
    """Raises the row weight of a small cell towards its class's, as it may lack a heavy row."""
    doubt = _ROWS_OF_DOUBT / (_ROWS_OF_DOUBT + counts / by_cell)
    return np.where(counts > 0, by_cell * (by_class / by_cell).clip(1, 2) ** doubt, by_class)
