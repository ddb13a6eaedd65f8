"""A split's question: which branch each value takes, seen or not."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

from streamsplit.results.classes import Counts, rounded
from streamsplit.search.scoring import Cut
from streamsplit.search.threshold import midpoint
from streamsplit.values.conditions import Condition
from streamsplit.values.public import to_text
from streamsplit.values.types import Column, Plain

_CATEGORIES_SHOWN = 6


@dataclass(frozen=True)
class Question:
    column: Column
    kind: str
    counts: list[Counts]
    """The class counts of each branch."""
    missing: str | None = None
    """left, right, own (the last branch) or largest; None if such rows are left out."""
    threshold: Plain | None = None
    lower: Plain | None = None
    upper: Plain | None = None
    categories: tuple[tuple[Plain, ...], ...] = ()
    missing_seen: bool = False

    @staticmethod
    def of(column: Column, cut: Cut, counts: list[Counts], drop_missing: bool) -> "Question":
        if cut.kind == "none":
            return Question(column, "none", [])
        question = Question(
            column, cut.kind, counts, None, None, cut.lower, cut.upper, cut.categories
        )
        if cut.kind == "threshold":
            question = replace(question, threshold=midpoint(column.type, cut.lower, cut.upper))
        if drop_missing:
            return question
        question = replace(question, missing_seen=cut.missing_branch is not None)
        if cut.kind == "multiway":
            return replace(question, missing="largest" if cut.missing_branch is None else "own")
        side = question.largest if cut.missing_branch is None else cut.missing_branch
        return replace(question, missing=("left", "right")[side])

    @cached_property
    def largest(self) -> int:
        """The branch for what was never seen. The last, if several tie."""
        sizes = [rounded(sum(counts)) for counts in self.counts]
        return max(reversed(range(len(sizes))), key=sizes.__getitem__)

    @cached_property
    def seen(self) -> list[Condition]:
        """Like `conditions`, but silent on what the data never had."""
        return self._tests(self.missing_seen)

    def _tests(self, with_missing: bool) -> list[Condition]:
        column = self.column
        if self.kind == "none":
            return []
        if self.kind == "missing":
            return [Condition(column), Condition.only_missing(column)]
        tests = [Condition(column, among=names) for names in self.categories] or [
            Condition(column, at_most=self.threshold),
            Condition(column, above=self.threshold),
        ]
        if self.missing and with_missing:
            side = {"left": 0, "largest": self.largest}.get(self.missing, -1)
            tests[side] = replace(tests[side], missing=True)
        return tests

    @cached_property
    def conditions(self) -> list[Condition]:
        tests = self._tests(with_missing=True)
        if self.categories:
            rest = self.largest
            others = tuple(chain(*self.categories[:rest], *self.categories[rest + 1 :]))
            tests[rest] = replace(tests[rest], among=None, not_among=others)
        return tests

    @property
    def text(self) -> str:
        """The whole question in a few words."""
        if self.kind == "multiway":
            return f"{self.column.name}: {len(self.counts):,} branches"
        return in_words(self.seen[0]) if self.seen else ""


def in_words(condition: Condition) -> str:
    """For a person to read. A long list of categories is cut short; a number never is."""
    name, kind = condition.column.name, condition.column.type
    if not condition.takes_present:
        return f"{name} is missing"
    above, at_most = (to_text(kind, end) for end in (condition.above, condition.at_most))
    if condition.among:
        names = [to_text(kind, value) or '""' for value in condition.among[:_CATEGORIES_SHOWN]]
        more = len(condition.among) - len(names)
        listed = ", ".join(names) + (f" and {more:,} more" if more else "")
        text = f"{name} in {{{listed}}}" if names[1:] else f"{name} = {listed}"
    elif condition.at_most is not None:
        text = f"{above} < " * (condition.above is not None) + f"{name} <= {at_most}"
    else:
        text = f"{name} is present" if condition.above is None else f"{name} > {above}"
    return text + " or missing" * condition.missing
