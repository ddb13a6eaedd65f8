"""Puts each value of the sample in a byte, so that a condition is a set of codes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamsplit.rules.sample import HeldRows, RankedValues
from streamsplit.values.conditions import Condition
from streamsplit.values.types import Array

MISSING = 0
# The categories past the commonest share this code.
RARE = 1
CODES = 256
# A feature with an order has at most so many codes for its values, from 1.
RANGES = 64
# The quantiles at which ranges end. With those of common values they make under `RANGES`.
_OF_EVENTS = np.arange(1, 32) / 32
_OF_OTHERS = np.array([0.002, 0.01, *np.arange(1, 20) / 20, 0.99, 0.998])
_COMMON_SHARE = 0.125
_ROWS_AT_ONCE = 1 << 12


class Term(NamedTuple):
    """A condition on codes."""

    feature: int
    takes: bytes
    """One flag for each code."""
    cost: float
    """The log of how many conditions of its kind there were to choose from."""

    @staticmethod
    def of(feature: int, codes: Array, cost: float) -> "Term":
        takes = np.zeros(CODES, bool)
        takes[codes] = True
        return Term(feature, takes.tobytes(), cost)

    @property
    def flags(self) -> Array:
        return np.frombuffer(self.takes, bool)


CodedRule = tuple[Term, ...]
"""Its terms are in order of feature, with at most one for each."""


def with_term(rule: CodedRule, term: Term) -> CodedRule:
    return tuple(sorted((*rule, term)))


def features_of(rule: CodedRule) -> tuple[int, ...]:
    return tuple(term.feature for term in rule)


def cost_of(rule: CodedRule) -> float:
    return sum(term.cost for term in rule)


@dataclass(frozen=True)
class CodedFeature:
    """How one feature's values became codes."""

    values: RankedValues
    codes: Array
    """(values + 1,): the code of each rank."""

    @property
    def size(self) -> int:
        return int(self.codes.max()) + 1

    def opened(self, term: Term) -> list[Term]:
        """Returns a range with each of its ends taken off. Any other term gives none."""
        codes = np.flatnonzero(term.flags[1 : self.size]) + 1
        is_range = len(codes) and codes[0] > 1 and codes[-1] < self.size - 1
        if not (is_range and self.values.column.has_order):
            return []
        missing = np.flatnonzero(term.flags[:1])
        cost = term.cost - math.log(self.size - 2)
        sides = (np.arange(1, codes[-1] + 1), np.arange(codes[0], RANGES + 1))
        return [Term.of(term.feature, np.append(side, missing), cost) for side in sides]

    def condition(self, term: Term) -> Condition:
        """Restates a term in the feature's values. A threshold is a value of the sample."""
        values = self.values
        column = values.column
        missing = bool(term.flags[MISSING])
        taken = term.flags[self.codes[:-1]]
        if not taken.any():
            return Condition.only_missing(column)
        if column.has_order:
            first, last = np.flatnonzero(taken)[[0, -1]]
            above = values.plain(first - 1) if first else None
            at_most = values.plain(last) if last + 1 < len(values) else None
            return Condition(column, above, at_most, missing=missing)
        is_rare = self.codes[:-1] == RARE
        names_the_rest = term.flags[RARE] if is_rare.any() else taken.mean() > 0.5
        if names_the_rest:
            return Condition(
                column, not_among=tuple(sorted(values.plains[~taken])), missing=missing
            )
        return Condition(column, among=tuple(sorted(values.plains[taken])), missing=missing)


class CodedRows:
    """The sample's features as codes."""

    def __init__(self, rows: HeldRows, features: Sequence[RankedValues]) -> None:
        self.rows = rows
        self.features = [_coded(values, rows) for values in features]
        self.by_feature = np.array([f.codes[f.values.rank] for f in self.features], np.uint8)
        """(features, rows)"""
        self._by_row = np.ascontiguousarray(self.by_feature.T)
        self._size = max(RANGES + 1, *(feature.size for feature in self.features))
        self.is_ordered = np.array([values.column.has_order for values in features])
        self.sizes = np.array([feature.size for feature in self.features])

    def matching(self, rule: CodedRule, among: Array) -> Array:
        """Returns those of the positions `among` whose rows pass every term."""
        for term in rule:
            among = among[term.flags.take(self.by_feature[term.feature].take(among))]
        return among

    def sums_of(self, positions: Array) -> Array:
        return np.asarray(self.rows.sums.take(positions, axis=1).sum(axis=1))

    def histogram(self, positions: Array) -> Array:
        """Returns the sums of these rows for each code: (width, features, codes)."""
        features = len(self.features)
        cells = features * self._size
        starts = np.arange(0, cells, self._size)
        found = np.zeros((len(self.rows.amounts), 2, cells))
        is_event = self.rows.is_event.take(positions)
        for label, of_class in enumerate((positions[is_event], positions[~is_event])):
            for start in range(0, len(of_class), _ROWS_AT_ONCE):
                some = of_class[start : start + _ROWS_AT_ONCE]
                cell = (self._by_row.take(some, axis=0) + starts).ravel()
                for sums, amount in zip(found, self.rows.amounts.take(some, axis=1), strict=True):
                    sums[label] += np.bincount(cell, amount.repeat(features), cells)
        return found.reshape(-1, features, self._size)

    def conditions(self, rule: CodedRule) -> tuple[Condition, ...]:
        return tuple(self.features[term.feature].condition(term) for term in rule)


def _coded(values: RankedValues, rows: HeldRows) -> CodedFeature:
    size = len(values)
    weights = np.array([np.bincount(values.rank, of, size + 1)[:-1] for of in rows.sums[:2]])
    # Each class has an equal say, so that rare events get edges where they lie.
    shares = weights / np.maximum(weights.sum(axis=1, keepdims=True), np.finfo(float).tiny)
    if not values.column.has_order:
        commonest = np.argsort(-shares.sum(axis=0).round(12), kind="stable")[: CODES - RARE - 1]
        codes = np.full(size, RARE)
        codes[commonest] = RARE + 1 + np.arange(len(commonest))
    elif size <= RANGES:
        codes = 1 + np.arange(size)
    else:
        events, others = shares.cumsum(axis=1).round(12)
        ends = np.union1d(events.searchsorted(_OF_EVENTS), others.searchsorted(_OF_OTHERS))
        # A common value, such as 0, gets a code of its own.
        common = np.flatnonzero(shares.mean(axis=0) > _COMMON_SHARE)
        ends = np.union1d(ends, common[common > 0] - 1)
        codes = 1 + ends.searchsorted(np.arange(size))
    return CodedFeature(values, np.append(codes, MISSING))
