"""What trees and comparisons share: nodes that ask a question, and the routes through them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any, Self

from streamsplit import limits
from streamsplit.modelfile.fields import JsonValue, read_ends, require
from streamsplit.search.two_way import SplitKind
from streamsplit.split.question import MissingSide, Question
from streamsplit.table.seen import Seen
from streamsplit.values.conditions import Condition, Fork, Route
from streamsplit.values.public import from_json
from streamsplit.values.types import Column

_MISSING_SIDES = {
    "threshold": ("left", "right"),
    "missing": ("right",),
    "subset": ("left", "right"),
    "multiway": ("own", "largest"),
}


class QuestionNode:
    """A leaf, or a question with a child for each answer."""

    if TYPE_CHECKING:

        @property
        def question(self) -> Question | None: ...

        @property
        def children(self) -> Sequence[Self]: ...

    def tests(self, shown: bool = False) -> list[Condition]:
        """Lists the condition that leads to each child; with `shown`, as it is put to people."""
        if not self.question:
            return []
        return self.question.shown if shown else self.question.conditions

    def walk(
        self, shown: bool = False, path: tuple[Condition, ...] = ()
    ) -> Iterator[tuple[Self, tuple[Condition, ...]]]:
        """Yields this node and those below it, each with the conditions that lead there."""
        yield self, path
        for test, child in zip(self.tests(shown), self.children, strict=True):
            yield from child.walk(shown, (*path, test))

    def columns(self) -> list[Column]:
        """Lists the columns that it and the nodes below it ask about."""
        return list(dict.fromkeys(n.question.column for n, _ in self.walk() if n.question))

    def route_to(self, number_of: Callable[[Self], int | None]) -> Route:
        """Leads each row to the number of its leaf."""
        if not self.question:
            return number_of(self)
        below = (child.route_to(number_of) for child in self.children)
        return Fork(tuple(zip(self.tests(), below, strict=True)))

    def route_to_unseen(
        self,
        seen: Mapping[str, Seen],
        number_of: Callable[[Self, Column], int],
        asked: frozenset[Column] = frozenset(),
    ) -> Route:
        """Leads a row to the first node that asks it about a value which the model never saw."""
        if not self.question:
            return None
        column = self.question.column
        below = [
            child.route_to_unseen(seen, number_of, asked | {column}) for child in self.children
        ]
        onward = Fork(tuple(zip(self.tests(), below, strict=True))) if any(below) else None
        unseen_test = None if column in asked else seen[column.name].unseen_test(column)
        if unseen_test is None:
            return onward
        return Fork(
            ((unseen_test, number_of(self, column)), (Condition(column, missing=True), onward))
        )


def check_depth(depth: int) -> None:
    require(depth <= limits.TREE_DEPTH, f"it is deeper than {limits.TREE_DEPTH}")


def read_question(
    column: Column,
    kind: SplitKind,
    *,
    rows: list[float],
    ends: Sequence[JsonValue],
    categories: Sequence[Sequence[JsonValue]],
    missing: MissingSide,
    missing_seen: bool,
) -> Question:
    """Rebuilds a question from its file. `rows` and any `categories` are those of each branch."""
    require(missing in _MISSING_SIDES.get(kind, ()), f"a split is {kind} with missing {missing}")
    require(len(rows) == 2 or (kind == "multiway" and len(rows) > 1), "a split lacks a branch")
    threshold, lower, upper = read_ends(column, *ends) if kind == "threshold" else [None] * 3
    names: Any = tuple(tuple(from_json(column.type, n) for n in branch) for branch in categories)
    # Only a branch of the missing values alone has no category.
    expected = [True] * (len(rows) - 1) + [missing != "own"]
    require(
        list(map(bool, names)) == (expected if kind in ("subset", "multiway") else []),
        "a branch has the wrong categories",
    )
    listed = list(chain(*names))
    require(len(set(listed)) == len(listed), "a category is in two branches")
    return Question(
        column=column,
        kind=kind,
        rows=rows,
        missing=missing,
        threshold=threshold,
        lower=lower,
        upper=upper,
        categories=names,
        missing_seen=missing_seen,
    )
