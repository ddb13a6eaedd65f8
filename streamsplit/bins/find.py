"""Bins many features in shared scans: what is asked, and what is done with the special values."""

from dataclasses import replace
from typing import Any

import numpy as np

from streamsplit.bins.codes import find_codes
from streamsplit.bins.cutting import BinCutter, ValueBins
from streamsplit.bins.layout import BinLayout, with_small_merged
from streamsplit.bins.plan import BinPlan, CategoryGroups
from streamsplit.display.outcomes import Classes
from streamsplit.errors import DataError, SourceChangedError, flag, for_caller, warn
from streamsplit.search.categories import named_order
from streamsplit.search.job import Counted
from streamsplit.search.two_way import NoCut
from streamsplit.split.find import min_leaf_counts
from streamsplit.table.crosstab import CrosstabRequest, count_crosstab
from streamsplit.table.first_round import FirstRound
from streamsplit.table.identifiers import IDENTIFIER
from streamsplit.table.levels import levels
from streamsplit.table.opening import Table
from streamsplit.table.population import Population, count_population
from streamsplit.table.sample_size import with_evidence
from streamsplit.table.vetting import refuse_unlikely_event
from streamsplit.values.public import in_both_widths, to_text
from streamsplit.values.types import Array, Column, Plain, Problem

_MOST_LISTED = 6


def bin_columns(
    table: Table, plan: BinPlan, positive: Any, many: bool
) -> tuple[Classes, int, list[BinLayout], int]:
    """Bins the features. Returns the classes, the event, each one's bins and the table's rows.

    With `many`, a column that cannot be used gets a reason; otherwise it is an error.
    """
    features = [in_both_widths(column, plan.specials.get(column, ())) for column in table.features]
    table = replace(table, features=features)
    population = with_evidence(table, count_population(table))
    classes = population.outcome
    assert isinstance(classes, Classes)
    if len(classes.classes) != 2 and (many or plan.method == "optimal"):
        raise DataError(
            f"weight of evidence needs exactly two classes, and {classes.column.name!r} has "
            f"{_classes_in_words(population)}; leave rows out with {flag('--where')}, or make a "
            f"label of two with {flag('--query')}"
        )
    event = classes.position(positive)
    if positive is None and len(classes.classes) == 2:
        others, events = population.totals[:, 0].tolist()
        refuse_unlikely_event(classes, events, others)
    for column in table.features if many else ():
        if column.problem and column.problem is not IDENTIFIER:
            warn(f"column {column.name!r} is not binned: {column.problem.said_of('it')}")
    layouts = _Binner(table, population, plan, event, many).layouts()
    return classes, event, layouts, population.job.rows


def _classes_in_words(population: Population) -> str:
    """Lists the classes with their sizes, the commonest first."""
    outcome = population.outcome
    sizes = population.weighing.weights(population.totals[:, 0]).tolist()
    order = sorted(range(len(sizes)), key=lambda k: -sizes[k])
    listed = [f"{outcome.texts[k]!r} ({outcome.size_text(sizes[k])})" for k in order[:_MOST_LISTED]]
    more = f" and {len(order) - len(listed):,} more" if len(order) > len(listed) else ""
    return f"{len(order):,}: {', '.join(listed)}{more}"


class _Binner:
    """Joins the searched bins of each feature to its special and missing ones."""

    def __init__(
        self, table: Table, population: Population, plan: BinPlan, event: int, many: bool
    ) -> None:
        self._table = table
        self._population = population
        self._plan = plan
        self._many = many
        self._drops_missing = table.settings.missing == "drop"
        self._event = event
        self._min_leaf = float(min_leaf_counts(table, population)[0])
        self._cutter = BinCutter(population, plan, self._min_leaf, event)
        self._listed: dict[Column, Array] = {}
        """Counts (classes, parts of its outline) of each feature with given cuts or specials."""

    def _outline(self, column: Column) -> BinLayout:
        """Returns the bins that need no search: given cuts, special values and missing values."""
        cuts = self._plan.given_cuts.get(column)
        specials = self._plan.specials.get(column, ())
        return BinLayout(
            column=column, cuts=cuts or (), has_ranges=True, specials=specials, has_missing=True
        )

    def _count_listed(self, features: list[Column]) -> dict[Column, Array]:
        """Counts the classes in each part of `_outline`, in one scan."""
        plan = self._plan
        table = self._table
        population = self._population
        columns = [
            c for c in features if (c in plan.given_cuts or plan.specials.get(c)) and not c.flaw
        ]
        if not columns:
            return {}
        outlines = list(map(self._outline, columns))
        plains = population.outcome.classes
        parts = [len(outline.tests()) for outline in outlines]
        crosstab = count_crosstab(
            table.engine,
            CrosstabRequest(
                keys=[table.target],
                weight=table.weight,
                required=[table.target],
                routes=[outline.route() for outline in outlines],
                most=sum(parts) * (len(plains) + 1) * 4,
            ),
        )
        kept = crosstab.weight > 0
        seen, label = levels(table.target, crosstab.keys[0][kept])
        if tuple(seen) != plains:
            raise SourceChangedError
        counts = np.zeros((len(columns), len(plains), max(parts)))
        scaled = crosstab.weight[kept] / population.weighing.weight_of_a_count()
        whole = population.weighing.count.whole
        np.add.at(
            counts,
            (crosstab.route[kept], label, crosstab.part[kept]),
            np.rint(scaled) if whole else scaled,
        )
        return {column: counts[i, :, : parts[i]] for i, column in enumerate(columns)}

    def layouts(self) -> list[BinLayout]:
        features = self._table.features
        found, codes = self._binned(features, self._plan.finds_codes)
        if codes:
            # These features start again, as if their codes had been given as special values.
            specials = dict(self._plan.specials)
            specials |= {c: tuple(sorted((*specials.get(c, ()), *codes[c]))) for c in codes}
            self._plan = replace(self._plan, specials=specials)
            found |= self._binned([in_both_widths(c, codes[c]) for c in codes], False)[0]
        return [found[column] for column in features]

    def _binned(
        self, features: list[Column], finds_codes: bool
    ) -> tuple[dict[Column, BinLayout], dict[Column, tuple[Plain, ...]]]:
        """Returns the bins of the features that have no codes, and the codes of the others."""
        self._listed = self._count_listed(features)
        table = self._table
        plan = self._plan
        job = self._population.job
        found = {c: self._given(c) for c in features if c in plan.given_cuts and not c.flaw}
        codes: dict[Column, tuple[Plain, ...]] = {}
        # To the search, a special value is missing.
        searched = {
            replace(c, na=(*c.na, *plan.specials.get(c, ()))): c for c in features if c not in found
        }
        first_round = FirstRound(
            replace(table, features=list(searched)), self._population, refuse_ids=self._many
        )
        for firsts in first_round.scans(job, list(searched), extents=finds_codes):
            usable: dict[Column, Counted] = {}
            for column, first in firsts.items():
                if not isinstance(first, Problem):
                    usable[searched[column]] = first
                elif self._many:
                    found[searched[column]] = BinLayout(
                        column=searched[column],
                        method=plan.method,
                        reason=for_caller(first.reason),
                    )
                else:
                    raise first.error(column)
            for column in [column for column in usable if column in plan.given_groups]:
                first = usable.pop(column)
                grouped = _grouped(column, first, plan.given_groups[column])
                found[column] = self._finished(column, grouped, first.missing[:, 0], "given")
            if finds_codes:
                codes |= find_codes(table, job, usable)
                usable = {column: first for column, first in usable.items() if column not in codes}
            totals = {column: self._totals(column, first) for column, first in usable.items()}
            for column, cuts in self._cutter.cut(usable, totals).items():
                found[column] = self._finished(
                    column, cuts, usable[column].missing[:, 0], plan.method
                )
        return found, codes

    def _totals(self, column: Column, first: Counted) -> Array:
        """Returns the class counts that WoE is measured against."""
        if not self._drops_missing:
            return np.asarray((first.present + first.missing)[:, 0])
        listed = self._listed.get(column)
        return np.asarray(first.present[:, 0] if listed is None else listed[:, :-1].sum(axis=1))

    def _given(self, column: Column) -> BinLayout:
        cuts = self._plan.given_cuts[column]
        counts = self._listed[column]
        return self._finished(
            column, ValueBins(counts[:, : len(cuts) + 1], cuts=cuts), counts[:, -1], "given"
        )

    def _finished(self, column: Column, cuts: ValueBins, missing: Array, method: str) -> BinLayout:
        specials = self._plan.specials.get(column, ())
        special_counts = np.zeros((len(missing), 0))
        if specials:
            listed = self._listed[column]
            special_counts = listed[:, -1 - len(specials) : -1]
            missing = listed[:, -1]
        occurs = np.asarray(special_counts.any(axis=0))
        has_missing = bool(missing.any()) and not self._drops_missing
        has_values = bool(cuts.counts.any()) or method == "given"
        parts = [cuts.counts[:, : None if has_values else 0], special_counts[:, occurs]]
        counts = np.column_stack([*parts, missing] if has_missing else parts)
        reason = None
        if not counts.any() and not self._many:
            raise DataError(f"no rows: {column.name!r} is missing in all of them")
        if self._many and counts.shape[1] <= 1 and not cuts.varies:
            reason = (NoCut.CONSTANT if has_values or occurs.any() else NoCut.ALL_MISSING).value
            return BinLayout(column=column, method=method, reason=reason)
        layout = BinLayout(
            column=column,
            cuts=cuts.cuts,
            neighbours=cuts.neighbours,
            groups=cuts.groups,
            has_ranges=column.has_order and has_values,
            specials=tuple(value for value, seen in zip(specials, occurs, strict=True) if seen),
            unseen_specials=tuple(
                v for v, seen in zip(specials, occurs, strict=True) if column.has_order and not seen
            ),
            has_missing=has_missing,
            counts=self._population.weighing.weights(counts.T).tolist(),
            method=method,
            trend=cuts.trend,
            exact=cuts.exact,
            separates=cuts.separates,
            searched_parts=cuts.searched_parts,
            iv_lost_to_trend=cuts.iv_lost_to_trend,
        )
        if not self._plan.merge_small:
            return layout
        min_leaf = self._min_leaf if cuts.min_leaf is None else cuts.min_leaf
        least = min_leaf * self._population.weighing.weight_of_a_count()
        return with_small_merged(layout, self._event, least)


def _grouped(column: Column, first: Counted, groups: CategoryGroups) -> ValueBins:
    """Makes a bin of each of the user's groups of categories, and one more for the rest."""
    names, order = named_order(first.ranges.low, column.type)
    numbers = {name: number for number, group in enumerate(groups) for name in group}
    if absent := [to_text(column.type, name) for name in numbers.keys() - set(names)]:
        listed = ", ".join(map(repr, sorted(absent)))
        warn(f"no row has the {flag('--groups')} value {listed} in {column.name!r}")
    rest = tuple(name for name in names if name not in numbers)
    groups = (*groups, rest) if rest else groups
    place = np.array([numbers.get(name, len(groups) - 1) for name in names], np.int64)
    counts = [np.bincount(place, of_class, len(groups)) for of_class in first.ranges.sums[:, order]]
    return ValueBins(np.array(counts), groups=groups)
