"""Brute force in 60-digit arithmetic. It shares no code with the product."""

from collections import Counter
from dataclasses import dataclass
from decimal import Decimal, localcontext
from fractions import Fraction
from functools import cache
from itertools import combinations, pairwise

EQUAL = Fraction(1, 10**40)


@dataclass
class Answer:
    kind: str
    gain: float = 0.0
    counts: list = None
    lower: object = None
    upper: object = None


def absent(value):
    return value is None or value != value


@cache
def log2(number):
    with localcontext(prec=60):
        return Fraction((Decimal(number.numerator) / number.denominator).ln() / Decimal(2).ln())


def impurity(counts, criterion):
    shares = [Fraction(count) / sum(counts) for count in counts if count]
    if criterion == "gini":
        return 1 - sum(share**2 for share in shares)
    if criterion == "misclassification":
        return 1 - max(shares)
    return -sum(share * log2(share) for share in shares)


def gain(branches, criterion):
    parent = [sum(of_class) for of_class in zip(*branches, strict=True)]
    after = sum(sum(branch) * impurity(branch, criterion) for branch in branches)
    return impurity(parent, criterion) - after / sum(parent)


class Rows:
    def __init__(self, x, y, weights=None, missing="best"):
        rows = [
            (None if absent(value) else value, label, Fraction(weight))
            for value, label, weight in zip(x, y, weights or [1] * len(x), strict=True)
            if weight and not absent(label)
        ]
        self.classes = sorted({label for _, label, _ in rows})
        self.tally = Counter()
        for value, label, weight in rows:
            if value is not None or missing == "best":
                self.tally[value, label] += weight
        self.values = sorted({value for value, _ in self.tally} - {None})
        self.has_missing = any(value is None for value, _ in self.tally)

    def counts(self, values):
        return [sum(self.tally.get((v, label), 0) for v in values) for label in self.classes]

    def placements(self, left, right):
        """Missing rows on the right come first, as they win a tie."""
        yield [self.counts(left), self.counts([*right, None])]
        if self.has_missing:
            yield [self.counts([*left, None]), self.counts(right)]

    def alone(self):
        if self.has_missing and self.values:
            yield Answer("missing", counts=[self.counts(self.values), self.counts([None])])


def first_best(candidates, criterion, min_leaf):
    best, best_gain = Answer("none", counts=[]), -1
    for candidate in candidates:
        if min(map(sum, candidate.counts)) >= (min_leaf or 0):
            exact = gain(candidate.counts, criterion)
            if exact > best_gain + EQUAL:
                best, best_gain, candidate.gain = candidate, exact, float(exact)
    return best


def thresholds(rows):
    for size, (lower, upper) in enumerate(pairwise(rows.values), 1):
        for counts in rows.placements(rows.values[:size], rows.values[size:]):
            yield Answer("threshold", counts=counts, lower=lower, upper=upper)


def best_threshold(x, y, weights=None, criterion="entropy", min_leaf=None, missing="best"):
    rows = Rows(x, y, weights, missing)
    return first_best([*thresholds(rows), *rows.alone()], criterion, min_leaf)


def best_subset(x, y, weights=None, criterion="entropy", min_leaf=None, missing="best"):
    rows = Rows(x, y, weights, missing)
    candidates = [
        Answer("subset", counts=counts)
        for size in range(1, len(rows.values))
        for left in combinations(rows.values, size)
        for counts in rows.placements(left, [v for v in rows.values if v not in left])
    ]
    return first_best([*candidates, *rows.alone()], criterion, min_leaf)
