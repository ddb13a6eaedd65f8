"""Grows and polishes one rule, on the rows that the other rules leave."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from streamsplit.rules.chance import MARGIN, Chance
from streamsplit.rules.choices import Choices, choices_in
from streamsplit.rules.coding import CodedRows, CodedRule, cost_of, features_of, with_term
from streamsplit.rules.goal import RulesGoal
from streamsplit.values.types import Array

_BEAM = 6
_PASSES = 4
# To the objective, each nat of a rule's cost turns so many of its events into false alarms.
_ROWS_FOR_A_NAT = 0.25
# In nats. With less, a few odd rows would cap a cut.
_FOR_A_SECOND_END = 4.0
_FAR = 1e250
_REMEMBERED = 48

Score = Callable[[Array, Array | float], Array]
"""Scores rules by their sums (width, ...) and their costs (...)."""


class Remainder:
    """The rows of the sample that some rules do not flag."""

    def __init__(
        self, coded: CodedRows, chance: Chance, positions: Array, flagged: Array, least: float
    ) -> None:
        """Takes the sums that those rules flag, and the least weight that a further one adds."""
        self.positions = positions
        self.flagged = flagged
        self.whole = coded.sums_of(positions)
        self._coded = coded
        self._chance = chance
        self._least = least
        self._refinements = lru_cache(_REMEMBERED)(self._count_refinements)

    def sums_of(self, rule: CodedRule) -> Array:
        return self._coded.sums_of(self._coded.matching(rule, self.positions))

    def by_ratio(self, sums: Array, cost: Array | float) -> Array:
        """Scores rules by their likelihood ratio, less their cost."""
        return np.asarray(self._chance.ratio(sums, self.whole) - cost)

    def by_goal(self, goal: RulesGoal) -> Score:
        """Returns a score by the objective, which a costlier rule must improve by more.

        Outside any limits it is far lower, and rises towards them.
        """
        for_a_nat = self._chance.units * np.resize([-1, 1], len(goal.total))

        def score(sums: Array, cost: Array | float) -> Array:
            shape = (-1, *[1] * (sums.ndim - 1))
            doubted = sums + _ROWS_FOR_A_NAT * for_a_nat.reshape(shape) * cost
            value = goal.value(self.flagged.reshape(shape) + doubted)
            if not goal.has_limits:
                return value
            shortfall = goal.shortfall(self.flagged[:, None] + sums.reshape(len(sums), -1))
            return np.where(shortfall > 0, -_FAR * (1 + shortfall), value).reshape(value.shape)

        return score

    def beam(self, max_conditions: int) -> list[CodedRule]:
        """Returns the rules of a beam search by `by_ratio`, best first."""
        found: dict[tuple[int, ...], tuple[float, CodedRule]] = {}
        level: list[CodedRule] = [()]
        free = np.zeros(len(self._coded.features))
        for _ in range(max_conditions):
            scored = [
                each for rule in level for each in self._refined(rule, self.by_ratio, _BEAM, free)
            ]
            best: dict[tuple[int, ...], tuple[float, CodedRule]] = {}
            for score, rule in sorted(scored, reverse=True):
                best.setdefault(features_of(rule), (score, rule))
            level = [rule for _, rule in best.values()][:_BEAM]
            found |= best
        return [rule for _, rule in sorted(found.values(), reverse=True)]

    def polished(
        self, rule: CodedRule, score: Score, max_conditions: int, surcharge: float = 0.0
    ) -> CodedRule:
        """Replaces each condition by the best one, and adds the best, until nothing helps.

        A condition on a feature that the rule does not start with costs `surcharge` more.
        """
        extra = np.full(len(self._coded.features), surcharge)
        extra[list(features_of(rule))] = 0
        for _ in range(_PASSES):
            before = rule
            for dropped in [*rule, None]:
                rest = tuple(term for term in rule if term != dropped)
                if len(rest) < max_conditions:
                    tried = [(self._score(r, score, extra), r) for r in (rule, rest) if r]
                    tried += self._refined(rest, score, 1, extra)
                    rule = max(tried, key=lambda pair: pair[0], default=(0, rule))[1]
            rule = self._pruned(rule)
            if rule == before:
                break
        return rule

    def beats_chance(self, rule: CodedRule) -> bool:
        positions = self._coded.matching(rule, self.positions)
        sums = self._coded.sums_of(positions)
        if sums[:2].sum() < self._least or self.by_ratio(sums, cost_of(rule)) < MARGIN:
            return False
        return self._chance.own_ratio(positions, self.whole) >= cost_of(rule) + MARGIN

    def _score(self, rule: CodedRule, score: Score, extra: Array) -> float:
        sums = self.sums_of(rule)
        cost = cost_of(rule) + extra[list(features_of(rule))].sum()
        return _rounded(score(sums, cost)) if sums[:2].sum() >= self._least else -np.inf

    def _pruned(self, rule: CodedRule) -> CodedRule:
        """Drops the conditions, and the ends of ranges, whose ratio given the rest is too low."""
        while True:
            needed: dict[CodedRule, float] = {}
            for term in rule:
                if rest := tuple(other for other in rule if other != term):
                    needed[rest] = term.cost / 2
                for wider in self._coded.features[term.feature].opened(term):
                    needed[with_term(rest, wider)] = _FOR_A_SECOND_END
            sums = self.sums_of(rule)
            margins = {
                simpler: float(self._chance.ratio(sums, self.sums_of(simpler))) - least
                for simpler, least in needed.items()
            }
            if min(margins.values(), default=0) >= 0:
                return rule
            rule = min(margins, key=margins.__getitem__)

    def _count_refinements(self, rule: CodedRule) -> list[tuple[Choices, Array]]:
        """Returns the conditions that could be added, and which of them may be."""
        histogram = self._coded.histogram(self._coded.matching(rule, self.positions))
        whole = histogram[:, 0].sum(axis=1)
        found = []
        for choices in choices_in(self._coded, histogram, self._chance.units):
            allowed = self._chance.ratio(choices.sums, whole) >= choices.cost / 2
            allowed &= choices.sums[0] + choices.sums[1] >= self._least
            allowed[np.isin(choices.feature, features_of(rule))] = False
            found.append((choices, allowed))
        return found

    def _refined(
        self, rule: CodedRule, score: Score, most: int, extra: Array
    ) -> list[tuple[float, CodedRule]]:
        """Returns some of the best rules with one more condition, and their scores."""
        found = []
        for choices, significant in self._refinements(rule):
            allowed = significant & np.isfinite(extra[choices.feature, None])
            scores = np.full(allowed.shape, -np.inf)
            cost = choices.cost + extra[choices.feature, None] + cost_of(rule)
            cost += extra[list(features_of(rule))].sum()
            scores[allowed] = score(choices.sums[:, allowed], cost[allowed])
            best = scores.max(axis=1)
            for line in np.argsort(-best, kind="stable")[:most]:
                if best[line] > -np.inf:
                    term = choices.term(line, int(scores[line].argmax()))
                    found.append((_rounded(best[line]), with_term(rule, term)))
        return found


def _rounded(score: Array) -> float:
    """Drops the digits that depend on the order of a sum."""
    return float(f"{float(score):.11g}")
