"""Counts all pairs and triples of coarse conditions, for rules whose parts show nothing alone."""

import math

import numpy as np

from streamsplit.rules.chance import Chance
from streamsplit.rules.coding import MISSING, CodedRows, CodedRule, Term, features_of
from streamsplit.values.types import Array

# The work grows with the cube of this.
_MOST_TERMS = 96
_CATEGORIES = 4
_LEAST_SHARE = 0.03
# The rows are counted as bits, in about so many for each class.
_BITS = 1 << 14


class Triples:
    """Halves of the features with an order, large categories, and missing values."""

    def __init__(self, coded: CodedRows, chance: Chance, max_conditions: int) -> None:
        self._coded = coded
        self._chance = chance
        self._terms = _coarse_terms(coded, chance)
        feature = np.array([term.feature for term in self._terms], int)
        a, b, c = np.ix_(*[feature] * 3)
        # A pair stands as a triple whose last term is its second again.
        is_pair = np.eye(len(feature), dtype=bool)
        self._wanted = np.nonzero((a < b) & (is_pair | (b < c) & (max_conditions > 2)))
        self._others = self._sums(np.flatnonzero(~coded.rows.is_event))

    def best(self, positions: Array, count: int) -> list[CodedRule]:
        """Returns the rules whose events among these rows stand out most, on different features."""
        events = self._sums(positions[self._coded.rows.is_event[positions]])
        # All the others serve for those that are left, as these rules are only a start.
        sums = np.array([events, self._others])
        ratio = self._chance.ratio(sums[:, :-1], sums[:, -1]).round(9)
        rules: dict[tuple[int, ...], CodedRule] = {}
        for found in np.argsort(-ratio, kind="stable")[: 4 * count]:
            rule = tuple(dict.fromkeys(self._terms[axis[found]] for axis in self._wanted))
            rules.setdefault(features_of(rule), rule)
        return list(rules.values())[:count]

    def _sums(self, positions: Array) -> Array:
        """Estimates the weight in each wanted triple, and last gives that of all these rows."""
        running = self._coded.rows.weight[positions].cumsum()
        if not len(running) or not self._terms:
            return np.zeros(len(self._wanted[0]) + 1)
        # Evenly along the running weight, so that every bit stands for as much.
        bits = min(_BITS, 64 * math.ceil(len(running) / 8))
        drawn = positions[running.searchsorted((np.arange(bits) + 0.5) * running[-1] / bits)]
        codes = self._coded.by_feature
        passes = np.array(
            [term.flags.take(codes[term.feature].take(drawn)) for term in self._terms]
        )
        words = np.packbits(passes, axis=1).view(np.uint64)
        a, b, c = self._wanted
        counts = np.zeros(len(a))
        for start in range(0, len(a), 1024):
            some = slice(start, start + 1024)
            both = words[a[some]] & words[b[some]] & words[c[some]]
            counts[some] = np.bitwise_count(both).sum(axis=1, dtype=np.uint16)
        return np.asarray(np.append(counts, bits) * running[-1] / bits)


def _coarse_terms(coded: CodedRows, chance: Chance) -> list[Term]:
    histogram = coded.histogram(np.arange(len(coded.rows.is_event)))[:2]
    total = histogram[:, 0].sum(axis=1)
    of_feature = math.log(len(coded.features))
    ranked = []
    for feature, size in enumerate(coded.sizes):
        shares = (histogram[1, feature, :size] / total[1]).round(12)
        if coded.is_ordered[feature] and size > 2:
            running = shares[1:-1].cumsum()
            half = 2 + int(abs(running - shares[1:].sum() / 2).argmin())
            parts = [np.arange(1, half), np.arange(half, size), np.array([MISSING])]
        else:
            parts = list(np.argsort(-shares, kind="stable")[:_CATEGORIES, None])
        parts = [codes for codes in parts if _LEAST_SHARE <= shares[codes].sum() < 1]
        ratios = [chance.ratio(histogram[:, feature, codes].sum(axis=1), total) for codes in parts]
        terms = [Term.of(feature, codes, of_feature + math.log(2 * size)) for codes in parts]
        ranked.append((-round(float(max(ratios, default=0)), 9), feature, terms))
    # Where there are too many, the features that show most alone are kept.
    return sorted([term for *_, terms in sorted(ranked) for term in terms][:_MOST_TERMS])
