"""Exact counts of the rows that rules match, by the table's engine."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from streamsplit import limits
from streamsplit.errors import SourceChangedError
from streamsplit.rules.goal import RulesGoal
from streamsplit.search.job import Job
from streamsplit.search.request import (
    Carried,
    Grouping,
    GroupKey,
    Lines,
    Part,
    Request,
    Value,
    is_missing,
)
from streamsplit.table.seen import Seen, missing_share
from streamsplit.table.vetting import TOO_MANY
from streamsplit.values.conditions import Condition, Route, Total, first_match
from streamsplit.values.types import Array, Column


def pattern_route(rules: Sequence[Sequence[Condition]]) -> Route:
    """Leads a row to the number whose bit i says whether rule i matches it."""
    bits = tuple(first_match([(tests, 1 << i)], 0) for i, tests in enumerate(rules))
    return Total(bits) if bits else 0


@dataclass(frozen=True)
class Patterns:
    """The sums of the rows that match each combination of rules."""

    bits: Array
    """(lines,)"""
    sums: Array
    """(width, lines)"""

    def of(self, rules: Sequence[int], but_not: Sequence[int] = ()) -> Array:
        """Returns the sums of the rows that any of `rules` matches, and none of `but_not`."""
        wanted, barred = (sum(1 << rule for rule in some) for some in (rules, but_not))
        return np.asarray(
            self.sums[:, (self.bits & wanted > 0) & (self.bits & barred == 0)].sum(axis=1)
        )

    def scaled(self, factor: float) -> "Patterns":
        return replace(self, sums=self.sums * factor)

    def worth_keeping(self, rules: int, goal: RulesGoal, least: float) -> list[int]:
        """Drops the rules that add too few rows, or do not help, and puts the largest first."""
        kept = list(range(rules))
        while kept:
            rests = [[other for other in kept if other != rule] for rule in kept]
            added = [self.of([r], rest)[:2].sum() for r, rest in zip(kept, rests, strict=True)]
            best = goal.best(np.column_stack([self.of(some) for some in (*rests, kept)]))
            if min(added) < least:
                best = int(np.argmin(added))
            if best == len(kept):
                break
            kept = rests[best]
        order: list[int] = []
        while kept:
            order.append(max(kept, key=lambda rule: self.of([rule], order)[0]))
            kept.remove(order[-1])
        return order


@dataclass(frozen=True)
class FeaturesSeen:
    """What the features of some rules hold."""

    seen: dict[str, Seen] = field(default_factory=dict)
    missing: float = 0.0
    """The share of the rows that lack any of them."""


def count_patterns(
    job: Job, route: Route, features: Sequence[Column] = ()
) -> tuple[Patterns, FeaturesSeen]:
    """Counts the parts of a route and, in the same scan, what some features hold."""
    keys: list[GroupKey] = [is_missing(c) if c.has_order else Value(c) for c in features]
    if features:
        keys.append(Part(first_match([(list(map(Condition, features)), 0)], None)))
    most = (limits.CATEGORIES + 1) * job.scope.target.labels
    groupings = [Grouping((Part(route),)), *(Grouping((key,), most=most) for key in keys)]
    pieces: list[list[Lines]] = [[] for _ in groupings]
    request = Request(job.scope.plan, tuple(groupings), "counting the rows of each rule")
    job.send(request, lambda position, lines: pieces[position].append(lines))
    (parts, sums), *held = (_folded(job, lines) for lines in pieces)
    job.check_totals(sums.sum(axis=1, keepdims=True))
    seen = {c.name: _seen(c, *found) for c, found in zip(features, held, strict=False)}
    return Patterns(parts.values, sums), FeaturesSeen(seen, _missing(*held[-1]) if held else 0.0)


def _folded(job: Job, pieces: list[Lines]) -> tuple[Carried, Array]:
    """Returns the key of each line, and its sums (width, lines)."""
    target = job.scope.target
    if not pieces:
        raise SourceChangedError
    keys = [piece.keys[0] for piece in pieces]
    key = Carried(
        np.concatenate([k.values for k in keys]), np.concatenate([k.missing for k in keys])
    )
    label = np.concatenate([piece.label for piece in pieces])
    amounts = np.hstack([piece.sums for piece in pieces])
    # What a row of each label adds to the sums, for each of its amounts.
    ones = np.eye(len(amounts) * target.labels).reshape(len(amounts), target.labels, -1)
    adds = target.fold(ones, np.zeros(1, int)).reshape(-1, len(amounts), target.labels)
    return key, (adds[:, :, label] * np.nan_to_num(amounts)).sum(axis=1)


def _missing(key: Carried, sums: Array) -> float:
    rows = sums[0] + sums[1]
    return missing_share(float(rows[key.missing].sum()), float(rows.sum()))


def _seen(column: Column, key: Carried, sums: Array) -> Seen:
    missing = _missing(key, sums)
    if column.has_order:
        return Seen(missing)
    categories = np.unique(key.values[~key.missing])
    if len(categories) > limits.CATEGORIES:
        raise TOO_MANY.error(column)
    return Seen(missing, tuple(sorted(map(column.type.plain, categories))))
