"""Tells a table of totals, such as one row for each day, country and channel, from plain rows.

In such a table no chance decides how many rows a country has, and a good day lifts all its rows
together. So the days are the independent units, and not the rows. Any period serves as a day.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from streamsplit.comparison.gauge import CutBranch
from streamsplit.comparison.sum_target import SumTarget
from streamsplit.sources.choice import reader_of
from streamsplit.table.crosstab import CrosstabRequest, by_sides, count_crosstab
from streamsplit.table.levels import levels
from streamsplit.table.opening import Table
from streamsplit.table.population import Population
from streamsplit.table.products import YY, product_numbers
from streamsplit.values.types import Array, Column, Plain

DAY_NAME = re.compile(
    r"(?i:(^|[\W_])(day|weekday|date|dt|ds|hour|week|month|period)($|[\W_]))|[a-z](Day|Date)$"
)
# Past these, a table is not looked at. Each column that may be the day takes a scan.
_MOST_ROWS = 1_000_000
_MOST_LINES = 300_000
_MOST_TRIED = 3
_LEAST_DAYS = 3
# So many of the lines must have the usual number of rows, and two combinations so many of the days.
_MOSTLY = 0.75


@dataclass(frozen=True)
class Days:
    """A table of totals, as a line for each day and combination of categories."""

    column: Column
    side: Array
    """(days,): each one's side."""
    day: Array
    """(lines,)"""
    sums: Array
    """(2, lines): those of the target, and of `per`."""
    categories: dict[Column, tuple[list[Plain], Array]]
    """Each column's values, and each line's place among them. Missing comes last."""

    @property
    def of_sides(self) -> list[int]:
        """The number of days on each side."""
        return list(map(int, np.bincount(self.side, minlength=2)))

    def within(self, path: Sequence[CutBranch]) -> Array | None:
        """Returns each day's sums (2, days) on some branches, or None if they cut through lines."""
        kept = np.ones(len(self.day), bool)
        for branch in path:
            if branch.column not in self.categories:
                return None
            values, place = self.categories[branch.column]
            cut = branch.cut
            left = set(cut.categories[0] if cut.categories else values)
            is_left = np.array([*(value in left for value in values), cut.missing_branch == 0])
            kept &= is_left[place] == (branch.number == 0)
        return np.array([np.bincount(self.day, kept * s, len(self.side)) for s in self.sums])


def find_days(table: Table, population: Population, target: SumTarget) -> Days | None:
    """Returns the table by day, if it is one of totals."""
    if table.weight or population.outcome.evidence.entity or population.job.rows > _MOST_ROWS:
        return None
    usable = [column for column in (*table.features, *table.spare) if not column.flaw]
    dated = [column for column in usable if column.type.family in ("date", "timestamp")]
    named = [column for column in usable if DAY_NAME.search(column.name)]
    found = (
        _by_day(table, target, day) for day in list(dict.fromkeys(dated + named))[:_MOST_TRIED]
    )
    return max(filter(None, found), key=lambda days: len(days.side), default=None)


def _by_day(table: Table, target: SumTarget, day_column: Column) -> Days | None:
    columns = [c for c in table.features if not (c.has_order or c.flaw or c == day_column)]
    if not columns:
        return None
    request = CrosstabRequest(
        keys=[day_column, *columns],
        most=_MOST_LINES,
        required=[table.target],
        further=product_numbers(table.target, target.per, None, False)[:YY],
    )
    crosstab = count_crosstab(reader_of(table.engine), by_sides(request, target.sides))
    rows = crosstab.rows
    if len(rows) == request.most or np.mean(rows == np.median(rows)) < _MOSTLY:
        return None
    day = _combined(crosstab.part, levels(day_column, crosstab.keys[0])[1])
    first = np.unique(day, return_index=True)[1]
    categories = {c: levels(c, key) for c, key in zip(columns, crosstab.keys[1:], strict=True)}
    combination = 0 * day
    for _, place in categories.values():
        # A column such as the weekday only says which day it is.
        if (place != place[first][day]).any():
            combination = _combined(combination, place)
    days = Days(day_column, crosstab.part[first], day, crosstab.further, categories)
    is_regular = np.count_nonzero(np.bincount(combination) >= _MOSTLY * len(first)) >= 2
    return days if is_regular and min(days.of_sides) >= _LEAST_DAYS else None


def _combined(one: Array, other: Array) -> Array:
    """Numbers the distinct pairs of two arrays of places, from 0."""
    return np.unique(one * (other.max() + 1) + other, return_inverse=True)[1]
