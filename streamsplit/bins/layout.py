"""Which rows each bin of a feature holds."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from streamsplit.options import Trend
from streamsplit.search.objective import LIMIT_SLACK
from streamsplit.table.seen import missing_share
from streamsplit.values.conditions import Condition, Fork, equal_to
from streamsplit.values.rounding import tie_key
from streamsplit.values.types import Column, Plain


@dataclass(frozen=True, kw_only=True)
class BinLayout:
    """One feature's bins: its ranges or groups of categories, then specials, then missing."""

    column: Column
    cuts: tuple[Plain, ...] = ()
    neighbours: tuple[tuple[Plain, Plain], ...] = ()
    """The values either side of each cut, if it was searched for."""
    groups: tuple[tuple[Plain, ...], ...] = ()
    has_ranges: bool = False
    specials: tuple[Plain, ...] = ()
    """The special values that have a bin."""
    unseen_specials: tuple[Plain, ...] = ()
    has_missing: bool = False
    """Whether missing values have a bin."""
    merged: tuple[tuple[Plain | None, int], ...] = ()
    """Special values, and None for missing ones, that joined the bin of this number."""
    merged_missing_share: float = 0.0
    """Of all the rows, the missing ones that joined another bin."""
    counts: list[list[float]] = field(default_factory=list)
    method: str = "mdl"
    trend: Trend | None = None
    exact: bool = False
    reason: str | None = None
    """Why the feature cannot be used."""
    separates: bool = False
    """Whether one cut parts the classes entirely. Optimal bins hide that."""
    searched_parts: int | None = None
    """About how many parts the search could tell apart, if known. More make noise look better."""
    iv_lost_to_trend: float | None = None
    """How much more IV a turn would give than the default trend does, if that is much."""
    neutral: tuple[int, ...] = ()
    """The bins whose WoE is taken as 0, as too few rows are in them."""

    @property
    def missing_bin(self) -> int | None:
        """The number of the bin that holds the missing values, if any does."""
        return len(self.tests()) - 1 if self.has_missing else dict(self.merged).get(None)

    @property
    def all_specials(self) -> tuple[Plain, ...]:
        joined = (value for value, _ in self.merged if value is not None)
        return (*self.specials, *joined, *self.unseen_specials)

    def tests(self, cuts: Sequence[Plain] | None = None) -> list[Condition]:
        """Returns each bin's test, without what joined it. Other `cuts` may serve, for display."""
        column = self.column
        apart = self.all_specials
        ends: list[Any] = (
            [None, *(self.cuts if cuts is None else cuts), None] if self.has_ranges else []
        )
        tests = []
        for low, high in itertools.pairwise(ends):
            inside = (v for v in apart if (low is None or v > low) and (high is None or v <= high))
            tests.append(Condition(column, above=low, at_most=high, not_among=tuple(inside)))
        tests += [Condition(column, among=names) for names in (*self.groups, *zip(self.specials))]
        return [*tests, Condition.only_missing(column)] if self.has_missing else tests

    def joined_tests(self) -> dict[int, Condition]:
        """Returns, for each bin that special or missing values joined, the test for those."""
        values: dict[int, list[Plain | None]] = {}
        for value, number in self.merged:
            values.setdefault(number, []).append(value)
        return {number: equal_to(self.column, joined) for number, joined in values.items()}

    def alternatives(self, cuts: Sequence[Plain] | None = None) -> list[list[Condition]]:
        """Returns, for each bin, the tests of which its rows pass one."""
        joined = self.joined_tests()
        return [
            [test, joined[number]] if number in joined else [test]
            for number, test in enumerate(self.tests(cuts))
        ]

    def route(self) -> Fork:
        """Leads each row to its bin, or to the number after the last for what was never seen."""
        tests = self.tests()
        branches = list(zip(tests, range(len(tests)), strict=True))
        branches += [(test, number) for number, test in self.joined_tests().items()]
        if not self.has_ranges or self.missing_bin is None or self.unseen_specials:
            # A fork's last branch takes every row that is left.
            branches.append((Condition.only_missing(self.column), len(tests)))
        return Fork(tuple(branches))


def with_small_merged(layout: BinLayout, event: int, min_leaf: float) -> BinLayout:
    """Merges each special or missing bin under `min_leaf` into the nearest in event rate."""
    counts = np.array(layout.counts)
    values: list[Plain | None] = [*layout.specials, *[None] * layout.has_missing]
    first = len(counts) - len(values)
    sizes = counts.sum(axis=1)
    is_small = (np.arange(len(counts)) >= first) & (sizes < min_leaf * (1 - LIMIT_SLACK))
    kept = np.flatnonzero(~is_small)
    if not sizes[kept].any():
        return layout
    with np.errstate(invalid="ignore"):
        rates = counts[:, event] / sizes
    grown = counts[kept]
    merged = {}
    for small in np.flatnonzero(is_small):
        nearest = int(np.nanargmin(tie_key(np.abs(rates[kept] - rates[small]), size=1)))
        grown[nearest] += counts[small]
        merged[values[small - first]] = nearest
    return replace(
        layout,
        specials=tuple(value for value in layout.specials if value not in merged),
        has_missing=layout.has_missing and None not in merged,
        merged=tuple(merged.items()),
        merged_missing_share=missing_share(sizes[-1], sizes.sum()) if None in merged else 0.0,
        counts=grown.tolist(),
    )
