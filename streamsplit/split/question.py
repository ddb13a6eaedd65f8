"""A split's question: which branch each value takes, seen or not."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Literal

from streamsplit.display.words import in_words
from streamsplit.search.threshold import midpoint
from streamsplit.search.two_way import Cut, SplitKind
from streamsplit.values.conditions import Condition
from streamsplit.values.public import short_threshold
from streamsplit.values.rounding import tie_key
from streamsplit.values.types import Column, Plain

MissingSide = Literal["left", "right", "own", "largest"]


def _largest(rows: list[float]) -> int:
    """Returns the position of the most rows: the last, if several tie."""
    return max(zip(map(tie_key, rows), range(len(rows)), strict=True))[1]


@dataclass(frozen=True, kw_only=True)
class Question:
    """What a split asks of its feature, and where each answer leads."""

    column: Column
    kind: SplitKind
    rows: list[float]
    """The rows of each branch."""
    missing: MissingSide | None = None
    """Where rows without x go: `own` is the last branch; None if such rows are left out."""
    threshold: Plain | None = None
    lower: Plain | None = None
    upper: Plain | None = None
    categories: tuple[tuple[Plain, ...], ...] = ()
    missing_seen: bool = False

    @staticmethod
    def of(column: Column, cut: Cut, rows: list[float], drop_missing: bool) -> "Question":
        if cut.kind == "none":
            return Question(column=column, kind="none", rows=[])
        missing: MissingSide | None = None
        if not drop_missing and cut.kind == "multiway":
            missing = "largest" if cut.missing_branch is None else "own"
        elif not drop_missing:
            side = _largest(rows) if cut.missing_branch is None else cut.missing_branch
            missing = "right" if side else "left"
        is_threshold = cut.kind == "threshold"
        return Question(
            column=column,
            kind=cut.kind,
            rows=rows,
            missing=missing,
            threshold=midpoint(column.type, cut.lower, cut.upper) if is_threshold else None,
            lower=cut.lower,
            upper=cut.upper,
            categories=cut.categories,
            missing_seen=not drop_missing and cut.missing_branch is not None,
        )

    @cached_property
    def largest(self) -> int:
        """The branch for what was never seen. The last, if several tie."""
        return _largest(self.rows)

    def _tests(
        self, threshold: Plain | None, with_missing: bool, met_missing: bool = False
    ) -> list[Condition]:
        column = self.column
        if self.kind == "none":
            return []
        if self.kind == "missing":
            return [
                Condition(column, met_missing=met_missing),
                replace(Condition.only_missing(column), met_missing=met_missing),
            ]
        last = max(len(self.categories), 2) - 1
        side = None
        if self.missing and with_missing:
            side = self.largest if self.missing == "largest" else last * (self.missing != "left")
        if self.categories:
            return [
                Condition(column, among=names, missing=i == side, met_missing=met_missing)
                for i, names in enumerate(self.categories)
            ]
        return [
            Condition(column, at_most=threshold, missing=side == 0, met_missing=met_missing),
            Condition(column, above=threshold, missing=side == 1, met_missing=met_missing),
        ]

    @cached_property
    def conditions(self) -> list[Condition]:
        met_missing = self.missing_seen or not self.missing or self.kind == "missing"
        tests = self._tests(self.threshold, True, met_missing)
        if self.categories:
            rest = self.largest
            others = tuple(chain(*self.categories[:rest], *self.categories[rest + 1 :]))
            tests[rest] = replace(tests[rest], among=None, not_among=others)
        return tests

    @cached_property
    def asked(self) -> int:
        """The branch that answers yes: the first or, of two subsets, the one with fewer names."""
        is_subset = self.kind == "subset"
        return int(is_subset and len(self.categories[1]) < len(self.categories[0]))

    @cached_property
    def shown(self) -> list[Condition]:
        """The `conditions` for people: in few digits and names, and silent on the unseen."""
        threshold = short_threshold(self.threshold, self.lower, self.upper)
        tests = self._tests(threshold, self.missing_seen)
        if self.kind == "subset":
            named = self.categories[self.asked]
            other = 1 - self.asked
            if len(self.categories[other]) > len(named):
                tests[other] = replace(tests[other], among=None, not_among=named)
        return tests

    @property
    def text(self) -> str:
        """The whole question in a few words."""
        if self.kind == "multiway":
            return f"{self.column.name}: {len(self.rows):,} branches"
        return in_words(self.shown[self.asked]) if self.shown else ""
