"""Moves each threshold to its exact best place, from all the table's rows that lie near it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from streamsplit.rules.chance import Chance
from streamsplit.rules.goal import RulesGoal
from streamsplit.rules.sample import HeldRows
from streamsplit.search.threshold import midpoint
from streamsplit.values.conditions import Condition, Route, first_match
from streamsplit.values.types import Array, Column, Plain

# The zone is planned to hold so many rows. With over `MOST_ROWS`, the sample's cuts stay.
_PLANNED_ROWS = 100_000
MOST_ROWS = 400_000
_PASSES = 4
# The rows that widen a rule must have this log likelihood ratio, against all that are not flagged.
_TO_WIDEN = 3.0

Tests = tuple[Condition, ...]
Side = Literal["above", "at_most"]


@dataclass(frozen=True)
class RuleCut:
    """One threshold of one rule."""

    rule: int
    test: int
    side: Side

    def threshold(self, rules: Sequence[Tests]) -> Any:
        return getattr(rules[self.rule][self.test], self.side)

    def moved(self, tests: Tests, threshold: Plain | None) -> Tests:
        """Returns the rule with another threshold, or with none."""
        change: Any = {self.side: threshold}
        return (*tests[: self.test], replace(tests[self.test], **change), *tests[self.test + 1 :])


def _cuts_of(rules: Sequence[Tests]) -> Iterator[RuleCut]:
    sides: tuple[Side, ...] = ("above", "at_most")
    for i, tests in enumerate(rules):
        for k, test in enumerate(tests):
            yield from (RuleCut(i, k, side) for side in sides if getattr(test, side) is not None)


@dataclass(frozen=True)
class Zone:
    """The rows whose flag may change as the cuts move. The core is flagged wherever they end up."""

    widest: list[Tests]
    cores: list[Tests | None]
    """Each rule at its narrowest, or None if all its rows are in the zone."""

    @staticmethod
    def around(rules: Sequence[Tests], sample: HeldRows) -> "Zone":
        """Plans the widest zone that the sample says is small enough."""
        share = 2.0
        while True:
            zone = _zone(rules, sample, share)
            is_in = np.any([sample.passing(tests) for tests in zone.widest], axis=0)
            for core in filter(None, zone.cores):
                is_in &= ~sample.passing(core)
            rows = sample.stands_for[is_in].sum()
            if rows <= _PLANNED_ROWS or share < 1e-4:
                return zone
            share *= min(0.6, _PLANNED_ROWS / rows)

    @property
    def route(self) -> Route:
        cores = [(core, None) for core in self.cores if core]
        return first_match([*cores, *((tests, 0) for tests in self.widest)], None)

    @property
    def core_route(self) -> Route:
        return first_match([(core, 1) for core in self.cores if core], 0)


def _zone(rules: Sequence[Tests], sample: HeldRows, share: float) -> Zone:
    """Lets each cut add or remove up to this share of its rule's rows."""
    widest = list(rules)
    cores: list[Tests | None] = list(rules)
    for cut in _cuts_of(rules):
        tests = rules[cut.rule]
        values = sample.values[tests[cut.test].column]
        near = sample.passing(cut.moved(tests, None))
        running = np.bincount(values.rank[near], sample.stands_for[near], len(values) + 1)[:-1]
        running = running.cumsum().round(6)
        place = values.up_to(cut.threshold(rules)) - 1
        reach = share * sample.stands_for[sample.passing(tests)].sum()
        low = min(int(running.searchsorted(running[place] - reach)), place)
        high = max(int(running.searchsorted(running[place] + reach, "right")) - 1, place)
        lowest = values.plain(low) if running[place] > reach else None
        highest = values.plain(high) if high + 1 < len(values) else None
        outer, inner = (lowest, highest) if cut.side == "above" else (highest, lowest)
        widest[cut.rule] = cut.moved(widest[cut.rule], outer)
        core = cores[cut.rule]
        cores[cut.rule] = None if core is None or inner is None else cut.moved(core, inner)
    return Zone(widest, cores)


@dataclass(frozen=True)
class Refit:
    """All that is needed to score any cuts in a zone exactly."""

    zone: Zone
    rows: HeldRows
    core: Array
    """(width,): the sums of the core."""
    goal: RulesGoal
    chance: Chance
    least: float
    """The least weight that a rule must add."""

    def of(self, rules: Sequence[Tests]) -> list[Tests]:
        """Moves one cut after another with the rest held, and then sets each between two values."""
        rules = list(rules)
        for _ in range(_PASSES):
            before = list(rules)
            for cut in _cuts_of(before):
                rules[cut.rule] = cut.moved(rules[cut.rule], self._best_place(rules, cut))
            if rules == before:
                break
        for cut in _cuts_of(rules):
            rules[cut.rule] = cut.moved(rules[cut.rule], self._in_the_gap(rules, cut))
        return rules

    def _movable(self, rules: Sequence[Tests], cut: RuleCut) -> Array:
        """Tells which rows this cut alone decides, within its rule."""
        tests = rules[cut.rule]
        column = tests[cut.test].column
        outer: Any = {cut.side: cut.threshold(self.zone.widest)}
        movable = self.rows.passing([*cut.moved(tests, None), Condition(column, **outer)])
        if core := self.zone.cores[cut.rule]:
            inner: Any = {cut.side: getattr(core[cut.test], cut.side)}
            movable &= ~self.rows.passing([Condition(column, **inner)])
        return movable

    def _best_place(self, rules: Sequence[Tests], cut: RuleCut) -> Plain:
        rows = self.rows
        values = rows.values[rules[cut.rule][cut.test].column]
        threshold: Plain = cut.threshold(rules)
        by_others = np.zeros(len(rows.is_event), bool)
        for position, tests in enumerate(rules):
            if position != cut.rule:
                by_others |= rows.passing(tests)
        movable = self._movable(rules, cut) & ~by_others
        stays = rows.passing(rules[cut.rule]) & ~movable & ~by_others
        ranks, place = np.unique(values.rank[movable], return_inverse=True)
        if len(ranks) < 2:
            return threshold
        by_value = np.array([np.bincount(place, of) for of in rows.sums[:, movable]])
        # Each choice is a cut just past one of the values. The first is the cut as it stands.
        below = np.column_stack([np.zeros(len(by_value)), by_value.cumsum(axis=1)])
        now = int(ranks.searchsorted(values.up_to(threshold)))
        choices = np.append(now, np.arange(1, len(ranks) + 1))
        own = (below if cut.side == "at_most" else below[:, -1:] - below)[:, choices]
        own += rows.sums[:, stays].sum(axis=1, keepdims=True)
        flagged = own + (self.core + rows.sums[:, by_others].sum(axis=1))[:, None]
        weight = own[0] + own[1]
        # A rule widens no further than the added rows stand out, or slack would go on noise.
        ratio = self.chance.ratio(own - own[:, :1], self.goal.total - flagged[:, 0])
        allowed = weight <= (weight[ratio.argmax()] if ratio.max() >= _TO_WIDEN else weight[0])
        if not self.zone.cores[cut.rule]:
            allowed &= weight >= min(self.least, weight[0])
        best = np.flatnonzero(allowed)[self.goal.best(flagged[:, allowed])]
        return values.plain(ranks[choices[best] - 1]) if best else threshold

    def _in_the_gap(self, rules: Sequence[Tests], cut: RuleCut) -> Plain:
        """Returns a threshold between the two values that the cut parts, if both are known."""
        column = rules[cut.rule][cut.test].column
        values = self.rows.values[column]
        threshold: Plain = cut.threshold(rules)
        ranks = values.rank[self._movable(rules, cut)]
        is_above = ranks >= values.up_to(threshold)
        if not is_above.any():
            return threshold
        lower = threshold if is_above.all() else values.plain(ranks[~is_above].max())
        return _round_between(column, lower, values.plain(ranks[is_above].min()))


def _round_between(column: Column, lower: Any, upper: Any) -> Plain:
    """Returns the midpoint, for floats in the fewest digits that still part the two values."""
    middle = midpoint(column.type, lower, upper)
    if column.type.family == "float" and isinstance(middle, float) and math.isfinite(middle):
        narrowed = np.float32 if column.type.bits == 32 else np.float64
        for digits in range(17):
            rounded = float(f"{middle:.{digits}e}")
            if lower < rounded < upper and lower < (held := float(narrowed(rounded))) < upper:
                return held
    return middle
