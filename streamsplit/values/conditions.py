"""Which rows go where, as data. Dialects and polars each spell these their own way."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from streamsplit.values.types import Column, Plain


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

    @staticmethod
    def only_missing(column: Column) -> "Condition":
        return Condition(column, among=(), missing=True)

    @property
    def takes_present(self) -> bool:
        return self.among != ()


def merged(conditions: Sequence[Condition]) -> list[Condition]:
    """The same rows, with one condition for each column."""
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
        )
    return list(by_column.values())


@dataclass(frozen=True)
class Fork:
    """Each row follows the one condition it passes. Every row passes one."""

    branches: tuple[tuple[Condition, "Route"], ...]


Route = Fork | int | None
"""Leads a row to a numbered slot, or to None if the row is not wanted."""


def intervals(column: Column, cuts: Sequence[Plain], ends: Sequence[Route]) -> Route:
    """Leads a present value to `ends[i]`, where i is the number of cuts below it."""
    if len(set(ends)) == 1:
        return ends[0]
    half = len(cuts) // 2
    low = intervals(column, cuts[:half], ends[: half + 1])
    high = intervals(column, cuts[half + 1 :], ends[half + 1 :])
    return Fork(
        ((Condition(column, at_most=cuts[half]), low), (Condition(column, above=cuts[half]), high))
    )
