"""Brute force in 60-digit arithmetic. It shares no code with the product."""

import math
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


def mean_and_variance(rows):
    """Of (y, weight) pairs."""
    total = sum(weight for _, weight in rows)
    mean = sum(y * weight for y, weight in rows) / total
    return total, mean, sum((y - mean) ** 2 * weight for y, weight in rows) / total


def best_by_variance(x, y, weights=None, min_leaf=0, missing="best", subsets=False):
    """The gain, the neighbouring values, and each branch's rows, mean and variance."""
    by_value = {}
    for value, number, weight in zip(x, y, weights or [1] * len(x), strict=True):
        if weight and not absent(number) and (missing == "best" or not absent(value)):
            by_value.setdefault(None if absent(value) else value, []).append(
                (Fraction(number), Fraction(weight))
            )
    lacking, values = by_value.get(None, []), sorted(set(by_value) - {None})
    sizes = range(1, len(values))
    lefts = (
        [c for n in sizes for c in combinations(values, n)]
        if subsets
        else [values[:n] for n in sizes]
    )
    candidates = []
    for chosen in lefts:
        left, right = (
            [row for v in values if (v in chosen) == side for row in by_value[v]]
            for side in (True, False)
        )
        ends = (chosen[-1], values[len(chosen)])
        candidates += [
            (ends, left, right + lacking),
            *[(ends, left + lacking, right)] * bool(lacking),
        ]
    if lacking and values:
        candidates.append(((None, None), [row for v in values for row in by_value[v]], lacking))
    best = None
    for ends, left, right in candidates:
        (n, one, _), (m, other, _) = branches = [mean_and_variance(side) for side in (left, right)]
        saved = n * m * (one - other) ** 2 / (n + m) ** 2
        if min(n, m) >= min_leaf and (best is None or saved > best[0]):
            best = (saved, ends, branches)
    return best


def best_cutoff(rows, direction, objective, limits, beta=1):
    """Rows are (x, is event, weight, cost). Gives the kind, neighbours, tp, fp and value."""
    values = sorted(
        {x for x, _, weight, _ in rows if weight and x is not None}, reverse=direction == "above"
    )
    events, others = (sum(w for _, event, w, _ in rows if event == side) for side in (True, False))
    best = None
    for size in range(len(values) + 1):
        flagged = set(values[:size])
        tp, fp = (
            sum(w for x, event, w, _ in rows if x in flagged and event == side)
            for side in (True, False)
        )
        measures = {
            "precision": tp / Fraction(tp + fp) if tp + fp else None,
            "recall": tp / Fraction(events) if events else Fraction(0),
            "specificity": 1 - fp / Fraction(others) if others else Fraction(1),
            "accuracy": (tp + others - fp) / Fraction(events + others or 1),
            "f1": (1 + beta**2) * tp / Fraction(beta**2 * events + tp + fp or 1),
            "cost": -sum(w * cost for x, event, w, cost in rows if (x in flagged) != event),
            "flagged": -(tp + fp),
        }
        measures["youden"] = measures["recall"] + measures["specificity"] - 1
        holds = (
            measures[name] is not None
            and (measures[name] >= least or (name == "recall" and not events))
            for name, least in limits.items()
        )
        value = measures[objective]
        if value is not None and all(holds) and (best is None or value > best[-1]):
            kind = "nothing" if not size else "everything" if size == len(values) else "threshold"
            ends = sorted(values[size - 1 : size + 1]) if kind == "threshold" else [None, None]
            best = (kind, *ends, tp, fp, value)
    return best


def largest_iv(counts, trend, max_bins, min_leaf, totals):
    """Over every way to cut a list of (others, events) into runs."""
    best = None
    for cuts in (
        c for n in range(min(max_bins, len(counts))) for c in combinations(range(1, len(counts)), n)
    ):
        bins = [
            [sum(side) for side in zip(*counts[a:b], strict=True)]
            for a, b in pairwise([0, *cuts, len(counts)])
        ]
        if not all(all(held) and sum(held) >= min_leaf for held in bins):
            continue
        rates = [Fraction(events) / (others + events) for others, events in bins]
        signs = [1 if b > a else -1 for a, b in pairwise(rates) if a != b]
        turns = sum(a != b for a, b in pairwise(signs))
        fits = {
            "any": True,
            "one-turn": turns <= 1,
            "monotone": not turns,
            "up": -1 not in signs,
            "down": 1 not in signs,
        }
        if fits[trend]:
            shares = [
                (Fraction(others) / totals[0], Fraction(events) / totals[1])
                for others, events in bins
            ]
            iv = sum(float(p - q) * math.log(p / q) for p, q in shares)
            best = iv if best is None else max(best, iv)
    return best
