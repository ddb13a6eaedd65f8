"""Which rows go where, as data. Dialects and polars each spell these their own way."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

from streamsplit.values.types import Column, Plain

# Engines nest the branches of a choice, and too many would overflow their stacks.
_MOST_BRANCHES = 32


@dataclass(frozen=True)
class Condition:
    """A test on one column. A present value must pass every part that is set."""

    column: Column
    above: Plain | None = None
    at_most: Plain | None = None
    among: tuple[Plain, ...] | None = None
    not_among: tuple[Plain, ...] = ()
    missing: bool = False
    """Whether NULL and NaN pass."""
    met_missing: bool = field(default=False, compare=False)
    """Whether some of the rows that it was made for lacked a value, and so may have held NaN."""

    @staticmethod
    def only_missing(column: Column) -> "Condition":
        return Condition(column, among=(), missing=True)

    @property
    def takes_present(self) -> bool:
        return self.among != ()


def merged(conditions: Sequence[Condition]) -> list[Condition]:
    """Merges conditions into one for each column, which pass the same rows."""
    by_column: dict[Column, Condition] = {}
    for test in conditions:
        both: Any = (by_column.get(test.column, test), test)
        listed = [c.among for c in both if c.among is not None]
        barred = dict.fromkeys(value for c in both for value in c.not_among)
        allowed = set(listed[0]) - set(barred) if listed else set()
        by_column[test.column] = Condition(
            test.column,
            max((c.above for c in both if c.above is not None), default=None),
            min((c.at_most for c in both if c.at_most is not None), default=None),
            tuple(value for value in listed[-1] if value in allowed) if listed else None,
            () if listed else tuple(barred),
            all(c.missing for c in both),
            any(c.met_missing for c in both),
        )
    return list(by_column.values())


@dataclass(frozen=True)
class GroupCut:
    """One group's threshold, and the parts for the values either side of it and for none."""

    keys: tuple[Plain | None, ...]
    threshold: Plain | None
    """If None, every value is `at_most`."""
    at_most: int
    above: int
    missing: int


@dataclass(frozen=True, eq=False)
class CutLookup:
    """Cuts a column at a threshold of each group's own. Other groups lead nowhere."""

    by: tuple[Column, ...]
    column: Column
    cuts: tuple[GroupCut, ...]

    def spelled(self) -> list[GroupCut]:
        """Returns the cuts, once for each spelling of their keys."""
        found = []
        for cut in self.cuts:
            spellings = [
                (None,) if key is None else column.spelled([key])
                for column, key in zip(self.by, cut.keys, strict=True)
            ]
            found += [replace(cut, keys=keys) for keys in product(*spellings)]
        return found


@dataclass(frozen=True)
class Fork:
    """A step of a route. A row follows the first condition that it passes, or the last branch."""

    branches: tuple[tuple[Condition, "Route"], ...]
    lookup: CutLookup | None = None
    """The same route as a table, for whoever can join one. Many branches would take too long."""


@dataclass(frozen=True, eq=False)
class Total:
    """Leads a row to the sum of the numbers that several routes lead it to, under 2**31.

    It can be a part of a crosstab, but no slot, and no step of another route.
    """

    routes: tuple["Route", ...]


@dataclass(frozen=True, eq=False)
class FirstMatch:
    """Leads a row to the number of the first rule whose conditions it all passes.

    It can be a part of a crosstab or a term of a `Total`, but no slot, and no step of a fork.
    """

    rules: tuple[tuple[tuple[Condition, ...], int | None], ...]
    otherwise: int | None


Route = Fork | Total | FirstMatch | int | None
"""Leads a row to a numbered slot, or to None if the row is not wanted."""


def grafted(route: Route, onward: Mapping[int, Route]) -> Route:
    """Goes on from each slot by the route given for it. Other slots lead nowhere."""
    if not isinstance(route, Fork):
        return onward.get(route) if isinstance(route, int) else None
    branches = tuple((test, grafted(rest, onward)) for test, rest in route.branches)
    return Fork(branches) if any(rest is not None for _, rest in branches) else None


def equal_to(column: Column, keys: Sequence[Plain | None]) -> Condition:
    """Makes the condition that a column has one of these values. None stands for missing."""
    present = tuple(key for key in keys if key is not None)
    return Condition(column, among=present, missing=len(present) < len(keys))


def by_group(columns: Sequence[Column], onward: Mapping[tuple[Plain | None, ...], Route]) -> Route:
    """Leads the rows whose columns equal some keys on by that route, and others nowhere."""
    if not columns:
        return onward[()]
    column = columns[0]
    below: dict[Plain | None, dict[tuple[Plain | None, ...], Route]] = defaultdict(dict)
    for (key, *rest), route in onward.items():
        below[key][tuple(rest)] = route
    branches = [([key], by_group(columns[1:], routes)) for key, routes in below.items()]

    def fork(some: Sequence[tuple[list[Plain | None], Route]]) -> Fork:
        keys = [key for listed, _ in some for key in listed]
        rest = equal_to(column, keys)
        others = Condition(column, not_among=rest.among or (), missing=not rest.missing)
        return Fork(
            (*((equal_to(column, listed), route) for listed, route in some), (others, None))
        )

    while len(branches) > _MOST_BRANCHES:
        runs = (branches[i : i + _MOST_BRANCHES] for i in range(0, len(branches), _MOST_BRANCHES))
        branches = [([key for listed, _ in run for key in listed], fork(run)) for run in runs]
    return fork(branches)


def by_cuts(lookup: CutLookup) -> Route:
    column = lookup.column
    onward = {}
    for cut in lookup.cuts:
        branches = [
            (Condition.only_missing(column), cut.missing),
            (Condition(column, at_most=cut.threshold), cut.at_most),
        ]
        if cut.threshold is not None:
            branches.append((Condition(column, above=cut.threshold), cut.above))
        onward[cut.keys] = Fork(tuple(branches))
    route = by_group(lookup.by, onward)
    if isinstance(route, Fork) and len(onward) > _MOST_BRANCHES:
        return replace(route, lookup=lookup)
    return route


def first_passed(tests: Sequence[Condition], parts: Sequence[int]) -> Route:
    """Leads a row to the part of the first test that it passes, or else nowhere."""
    if not tests:
        return None
    anything = Condition(tests[0].column, missing=True)
    return Fork((*zip(tests, parts, strict=True), (anything, None)))


def first_match(
    rules: Iterable[tuple[Sequence[Condition], int | None]], otherwise: int | None
) -> Route:
    """Makes a `FirstMatch`. A rule with no conditions takes every row that is left."""
    tested = []
    for conditions, part in rules:
        if not conditions:
            otherwise = part
            break
        tested.append((tuple(conditions), part))
    return FirstMatch(tuple(tested), otherwise) if tested else otherwise


def conditions_of(route: Route) -> Iterator[Condition]:
    if isinstance(route, FirstMatch):
        for conditions, _ in route.rules:
            yield from conditions
    if isinstance(route, Total):
        for term in route.routes:
            yield from conditions_of(term)
    if isinstance(route, Fork):
        for test, onward in route.branches:
            yield test
            yield from conditions_of(onward)
