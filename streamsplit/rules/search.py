"""Finds a list of rules in the coded sample, one rule after another."""

import math
from collections.abc import Sequence

import numpy as np

from streamsplit.rules.chance import MARGIN, Chance
from streamsplit.rules.coding import CodedRows, CodedRule, cost_of, features_of
from streamsplit.rules.goal import RulesGoal
from streamsplit.rules.options import RulesOptions
from streamsplit.rules.remainder import Remainder
from streamsplit.rules.triples import Triples
from streamsplit.values.types import Array

# How many rules of the beam, and how many triples, each round polishes.
_SEEDS = 4
# Rounds beyond the most rules, which may replace one or set aside the rows of a few entities.
_SPARE_ROUNDS = 3
# The objective rests on few rows, so it pays so many more nats to bring in another feature.
_FOR_ANOTHER_FEATURE = 12.0
# Under limits, so many prices of a false alarm are tried, up to this one.
_PRICES = 6
_HIGHEST_PRICE = 100.0


class RuleSearch:
    """Searches one sample, for any goal."""

    def __init__(
        self, coded: CodedRows, chance: Chance, options: RulesOptions, least: float
    ) -> None:
        """Takes the least weight that a rule must add."""
        self._coded = coded
        self._chance = chance
        self._options = options
        self._least = least
        self._all = np.arange(len(coded.rows.is_event))
        self._triples = None
        if options.max_conditions > 1:
            self._triples = Triples(coded, chance, options.max_conditions)
        self.has_set_rules_aside = False
        """Whether a rule would have beaten chance, had its rows been independent."""
        self._seeds: dict[tuple[CodedRule, ...], list[CodedRule]] = {}

    def best(self, goal: RulesGoal) -> list[CodedRule]:
        """Returns the best list that it finds within the limits, or else the nearest to them."""
        has_an_optimum = goal.wanted.metric not in ("precision", "recall")
        lists = []
        if has_an_optimum:
            lists.append(self._rules_for(goal.without_limits()))
            if not goal.shortfall(self._flagged(lists[0])[:, None])[0]:
                return lists[0]
        # Under a limit the first rule would use it all up, so a price stands in for it.
        wants_more = goal.wanted.metric == "recall"
        if has_an_optimum:
            wants_more = not goal.lacks_recall(self._flagged(lists[0]))
        low = math.log(goal.total[-2] / (goal.total[-1] or 1) or 1)
        high = max(math.log(_HIGHEST_PRICE * _price_of_a_row(goal)), low + 1)
        for _ in range(_PRICES):
            price = (low + high) / 2
            lists.append(self._rules_for(goal.at_price(math.exp(price))))
            flagged = self._flagged(lists[-1])
            is_within = not lists[-1] or not goal.shortfall(flagged[:, None])[0]
            if not lists[-1] or goal.lacks_recall(flagged) or (is_within and wants_more):
                high = price
            else:
                low = price
        starts = dict.fromkeys(tuple(r[:size]) for r in lists for size in range(len(r), 0, -1))
        lists = [list(start) for start in starts]
        lists += filter(None, [self._narrowed(rules, goal) for rules in lists])
        if not lists:
            return []
        return lists[goal.best(np.column_stack(list(map(self._flagged, lists))))]

    def _narrowed(self, rules: list[CodedRule], goal: RulesGoal) -> list[CodedRule] | None:
        """Tightens the last rule's own conditions, if it is the one that passes the limits."""
        *earlier, last = rules
        flagged = np.column_stack([self._flagged(earlier), self._flagged(rules)])
        before, after = goal.shortfall(flagged)
        if not after or (before and earlier) or goal.lacks_recall(flagged[:, 1]):
            return None
        rule = self._best_of([last], self._beside(earlier, []), goal, math.inf)
        return [*earlier, rule] if rule else None

    def _is_flagged(self, rules: Sequence[CodedRule]) -> Array:
        is_flagged = np.zeros(len(self._all), bool)
        for rule in rules:
            is_flagged[self._coded.matching(rule, self._all)] = True
        return is_flagged

    def _flagged(self, rules: Sequence[CodedRule]) -> Array:
        return self._coded.sums_of(np.flatnonzero(self._is_flagged(rules)))

    def _beside(self, rules: Sequence[CodedRule], aside: Sequence[CodedRule]) -> Remainder:
        left = np.flatnonzero(~self._is_flagged([*rules, *aside]))
        return Remainder(self._coded, self._chance, left, self._flagged(rules), self._least)

    def _rules_for(self, goal: RulesGoal) -> list[CodedRule]:
        """Searches for a goal with no limits."""
        most = self._options.max_rules
        rules: list[CodedRule] = []
        aside: list[CodedRule] = []
        for _ in range(most + _SPARE_ROUNDS):
            remainder = self._beside(rules, aside)
            seeds = self._seeds_in(remainder, (*rules, (), *aside))
            if rule := self._best_of(seeds, remainder, goal):
                longer = self._repolished([*rules, rule], aside, goal)
                if len(longer) > most:
                    longer = self._repolished(self._without_weakest(longer, goal), aside, goal)
                if goal.value(self._flagged(longer)) <= goal.value(self._flagged(rules)):
                    break
                rules = longer
            elif seeds and not remainder.beats_chance(seeds[0]):
                # It rests on a few entities or heavy rows, which would hide every other rule.
                aside.append(seeds[0])
                self.has_set_rules_aside = True
            else:
                break
        return self._merged(rules, aside, goal)

    def _merged(
        self, rules: list[CodedRule], aside: Sequence[CodedRule], goal: RulesGoal
    ) -> list[CodedRule]:
        """Drops a rule if another on the same features can grow to do nearly as well."""
        score = self._beside([], []).by_goal(goal)

        def worth(some: list[CodedRule]) -> float:
            return float(score(self._flagged(some), sum(map(cost_of, some))))

        for dropped in rules[::-1]:
            rest = [rule for rule in rules if rule != dropped]
            if len(rest) < len(rules) and features_of(dropped) in map(features_of, rest):
                rest = self._repolished(rest, aside, goal)
                rules = rest if worth(rest) >= worth(rules) else rules
        return rules

    def _seeds_in(self, remainder: Remainder, key: tuple[CodedRule, ...]) -> list[CodedRule]:
        """Returns the rules that stand out most, best first. They do not depend on the goal."""
        if key not in self._seeds:
            size = self._options.max_conditions
            starts = remainder.beam(size)[:_SEEDS]
            starts += self._triples.best(remainder.positions, _SEEDS) if self._triples else []
            seeds = {remainder.polished(rule, remainder.by_ratio, size) for rule in starts}
            margins = {
                s: float(remainder.by_ratio(remainder.sums_of(s), cost_of(s))) for s in seeds
            }
            ranked = sorted(seeds, key=lambda seed: (-round(margins[seed], 6), seed))
            self._seeds[key] = [seed for seed in ranked if margins[seed] >= MARGIN]
        return self._seeds[key]

    def _best_of(
        self,
        seeds: Sequence[CodedRule],
        remainder: Remainder,
        goal: RulesGoal,
        surcharge: float = _FOR_ANOTHER_FEATURE,
    ) -> CodedRule | None:
        """Polishes rules by the objective, and returns the best that beats chance and helps."""
        score = remainder.by_goal(goal)
        tried = [
            remainder.polished(seed, score, self._options.max_conditions, surcharge)
            for seed in seeds
        ]
        sums = {rule: remainder.sums_of(rule) for rule in [*tried, *seeds]}
        for rule in sorted(sums, key=lambda rule: -float(score(sums[rule], cost_of(rule)))):
            helps = goal.value(remainder.flagged + sums[rule]) > goal.value(remainder.flagged)
            if helps and remainder.beats_chance(rule):
                return rule
        return None

    def _repolished(
        self, rules: list[CodedRule], aside: Sequence[CodedRule], goal: RulesGoal
    ) -> list[CodedRule]:
        """Polishes each rule again beside the others, and drops those that are no longer needed."""
        kept: list[CodedRule] = []
        for position, rule in enumerate(rules):
            remainder = self._beside([*kept, *rules[position + 1 :]], aside)
            kept += filter(None, [self._best_of([rule], remainder, goal)])
        return kept

    def _without_weakest(self, rules: list[CodedRule], goal: RulesGoal) -> list[CodedRule]:
        shorter = [[rule for rule in rules if rule != dropped] for dropped in reversed(rules)]
        return max(shorter, key=lambda rest: float(goal.value(self._flagged(rest))))


def _price_of_a_row(goal: RulesGoal) -> float:
    """Returns the price at which the usual false alarm costs as much as the usual miss."""
    events, others = goal.total[-2:] / goal.total[:2]
    return float(events / others) if events and others else 1.0
