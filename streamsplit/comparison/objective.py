"""Scores a split by how much of the difference between the sides it explains."""

from dataclasses import dataclass

import numpy as np

from streamsplit.comparison.sum_target import SumTarget
from streamsplit.comparison.target import ABOVE, BELOW, ROWS, SQUARES, by_side
from streamsplit.search.objective import LIMIT_SLACK
from streamsplit.search.targets import Target, of_slots
from streamsplit.search.two_way import Cut, SplitKind, TwoWayObjective
from streamsplit.values.types import Array

# Of a slot's sum of r². A small cell's mean is a difference of large sums, and rounds more.
_TOLERANCE = 1e-12
# A branch is new, or gone, if its share of one side is at most this much of its share of the other.
_LOPSIDED = 0.1
Span = tuple[Array, Array]
"""The least and the greatest that some figures can be."""


@dataclass(frozen=True, eq=False)
class ChangeGoal:
    """The goal of finding a change of rate or of mix. Both limits are in counts."""

    min_leaf: float
    min_cell: float
    """A change of rate counts only if each branch has so much of each side."""

    def objective(self, target: Target, present: Array, missing: Array) -> "ChangeObjective":
        return ChangeObjective(self, target, present, missing)


@dataclass(frozen=True, eq=False)
class RolloutGoal(ChangeGoal):
    """The goal of setting apart only what is new, or gone, such as a version of an app."""

    def objective(self, target: Target, present: Array, missing: Array) -> "ChangeObjective":
        return RolloutObjective(self, target, present, missing)


def rate_term(left: Array, right: Array) -> Array:
    """Scores how far the two branches' changes differ: (things,). Every cell must have rows."""
    left_rows, left_total = rows_and_total(left)
    right_rows, right_total = rows_and_total(right)
    with np.errstate(all="ignore"):
        gaps = left_total / left_rows - right_total / right_rows
        return np.asarray((gaps[1] - gaps[0]) ** 2 / (1 / left_rows + 1 / right_rows).sum(axis=0))


def rows_and_total(sums: Array) -> tuple[Array, Array]:
    """Returns each side's count, and its sum of r (y less its centre). Each is (2, things)."""
    sides = by_side(sums)
    return sides[ROWS], sides[ABOVE] - sides[BELOW]


class SidesObjective(TwoWayObjective):
    """The base of the objectives for a target of two sides."""

    def __init__(self, target: Target, present: Array, missing: Array, min_leaf: float) -> None:
        super().__init__(target, present, missing, np.array([min_leaf]))
        self._side_rows = np.maximum(self._kinds(self.total), np.finfo(np.float64).tiny)

    def cut(self, slot: int, kind: SplitKind, branches: Array, saving: float) -> Cut:
        score = saving if saving > self.tolerance[slot] else 0.0
        return Cut(kind, branches, gain=score, score=score)

    def _kinds(self, sums: Array) -> Array:
        """Returns the counts (2, things) of the two kinds of row that `_shift` compares."""
        return np.asarray(by_side(sums)[ROWS])

    def _shift(self, slot: Array, left_rows: Array) -> Array:
        """Returns how much more of the other side than of the baseline lies left."""
        shares = left_rows / of_slots(self._side_rows, slot)
        return np.asarray(shares[1] - shares[0])

    def _widest_shift(self, slot: Array, left: Array, inside: Array) -> Array:
        before = self._kinds(left)
        more = self._kinds(inside)
        ends = (self._shift(slot, before + more * one) for one in np.eye(2)[:, :, None])
        return np.asarray(np.maximum(*map(np.abs, ends)))

    def _share_of_other(self, sums: Array) -> Array:
        rows = self._kinds(sums)
        return np.asarray(rows[1] / np.maximum(rows.sum(axis=0), np.finfo(np.float64).tiny))


class SeparationGoal:
    """Asks how well a feature tells the sides apart, whatever the target."""

    def objective(self, target: Target, present: Array, missing: Array) -> "SeparationObjective":
        return SeparationObjective(target, present, missing)


class SeparationObjective(SidesObjective):
    """The gap between a branch's shares of the two sides: 1 if it is one side, and no more."""

    def __init__(self, target: Target, present: Array, missing: Array) -> None:
        super().__init__(target, present, missing, 0)
        self.tolerance = np.full(self.slots, _TOLERANCE)

    def _saving(self, slot: Array, left: Array, right: Array) -> Array:
        return np.abs(self._shift(slot, self._kinds(left)))

    def _most_saving(self, slot: Array, left: Array, inside: Array, right: Array) -> Array:
        return self._widest_shift(slot, left, inside)

    def orderings(self, slot: int, sums: Array) -> list[Array]:
        return [self._share_of_other(sums)]


class LeakGoal:
    """Asks how well a feature tells the events from the other rows, whatever the side."""

    def objective(self, target: Target, present: Array, missing: Array) -> "LeakObjective":
        return LeakObjective(target, present, missing)


class LeakObjective(SeparationObjective):
    """The gap between a branch's share of the events, and its share of the other rows."""

    def _kinds(self, sums: Array) -> Array:
        rows, events = (of_sides.sum(axis=0) for of_sides in rows_and_total(sums))
        return np.array([rows - events, events])


class ChangeObjective(SidesObjective):
    """A term for a change of rate, and one for a change of mix. docs/compare.md has both.

    A ratio is scored as a mean whose rows weigh as much as their `per`. The limits are on rows.
    """

    def __init__(self, goal: ChangeGoal, target: Target, present: Array, missing: Array) -> None:
        """Sets up the objective. Each slot must have rows of both sides."""
        super().__init__(target, present, missing, goal.min_leaf)
        self.tolerance = _TOLERANCE * by_side(self.total)[SQUARES].sum(axis=0)
        self._min_cell = goal.min_cell * (1 - LIMIT_SLACK)
        self._mix_weight = 1 / (1 / self._side_rows).sum(axis=0)
        # However many rows it has, a cell may have next to none of `per`.
        self._are_rows = not isinstance(target, SumTarget)
        if not self._are_rows:
            both = by_side(self._as_means(self.total)).sum(axis=1)
            self.tolerance = _TOLERANCE * (both[ABOVE] + both[BELOW]) ** 2 / both[ROWS]

    def _as_means(self, sums: Array) -> Array:
        return self.target.as_means(sums) if isinstance(self.target, SumTarget) else sums

    def _kinds(self, sums: Array) -> Array:
        return super()._kinds(self._as_means(sums))

    def has_rates(self, left: Array, right: Array) -> Array:
        """Tells whether all four cells have enough rows."""
        smaller = np.minimum(by_side(left)[ROWS], by_side(right)[ROWS])
        return np.asarray(smaller.min(axis=0) >= self._min_cell)

    def _saving(self, slot: Array, left: Array, right: Array) -> Array:
        rate = rate_term(self._as_means(left), self._as_means(right))
        rate = np.where(self.has_rates(left, right) & np.isfinite(rate), rate, 0)
        return np.asarray(rate + self._mix(slot, left, right))

    def _mix(self, slot: Array, left: Array, right: Array) -> Array:
        left_rows, left_total = rows_and_total(self._as_means(left))
        right_rows, right_total = rows_and_total(self._as_means(right))
        with np.errstate(all="ignore"):
            left_mean = left_total.sum(axis=0) / left_rows.sum(axis=0)
            right_mean = right_total.sum(axis=0) / right_rows.sum(axis=0)
            mix = (self._shift(slot, left_rows) * (left_mean - right_mean)) ** 2
        return np.asarray(np.where(np.isfinite(mix), mix, 0) * of_slots(self._mix_weight, slot))

    def _most_saving(self, slot: Array, left: Array, inside: Array, right: Array) -> Array:
        """Bounds the saving by interval arithmetic, as the score is not convex."""
        with np.errstate(all="ignore"):
            rate = self._most_rate(
                slot, *(by_side(self._as_means(s)) for s in (left, inside, right))
            )
        most_of_smallest = (np.minimum(left[:2], right[:2]) + inside[:2]).min(axis=0)
        rate = np.where(most_of_smallest >= self._min_cell, rate, 0)
        return np.where(np.isnan(rate), np.inf, rate + self._most_mix(slot, left, inside, right))

    def _most_mix(self, slot: Array, left: Array, inside: Array, right: Array) -> Array:
        with np.errstate(all="ignore"):
            one, more, other = (
                by_side(self._as_means(s)).sum(axis=1) for s in (left, inside, right)
            )
            least = of_slots(self.min_leaf, slot) * self._are_rows
            gap = _largest_magnitude(
                _span_difference(_mean(one, more, least), _mean(other, more, least))
            )
            shift = self._widest_shift(slot, left, inside)
            bound = (shift * gap) ** 2 * of_slots(self._mix_weight, slot)
        # A branch that may be empty may have any mean.
        return np.where(np.isnan(bound), np.inf, bound)

    def _most_rate(self, slot: Array, left: Array, inside: Array, right: Array) -> Array:
        least = self._min_cell * self._are_rows
        low, high = _span_difference(_mean(left, inside, least), _mean(right, inside, least))
        change = _largest_magnitude(_span_difference((low[1], high[1]), (low[0], high[0])))
        rows = of_slots(self._side_rows, slot)
        # A side's two cells weigh most where they are nearest to equal.
        evenest = np.clip(rows / 2, left[ROWS], left[ROWS] + inside[ROWS])
        return np.asarray(
            change**2 / (rows / (evenest * np.maximum(rows - evenest, 0))).sum(axis=0)
        )

    def orderings(self, slot: int, sums: Array) -> list[Array]:
        rows, total = rows_and_total(self._as_means(np.column_stack([sums, self.total[:, slot]])))
        with np.errstate(all="ignore"):
            means = total / rows
        *by_category, usual = np.where(rows.all(axis=0), means[1] - means[0], np.nan)
        # A category of one side has no difference, and goes in the middle.
        differences = np.nan_to_num(np.array(by_category) - usual)
        return [differences / (np.abs(differences).max() or 1.0), self._share_of_other(sums)]


class RolloutObjective(ChangeObjective):
    """The term for a change of mix alone, and only where a branch is lopsided."""

    def _saving(self, slot: Array, left: Array, right: Array) -> Array:
        is_lopsided = self._may_be_lopsided(slot, left, np.zeros_like(left), right)
        return np.where(is_lopsided, self._mix(slot, left, right), -np.inf)

    def _most_saving(self, slot: Array, left: Array, inside: Array, right: Array) -> Array:
        may_be = self._may_be_lopsided(slot, left, inside, right)
        return np.where(may_be, self._most_mix(slot, left, inside, right), -np.inf)

    def _may_be_lopsided(self, slot: Array, left: Array, inside: Array, right: Array) -> Array:
        """Tells whether either branch may be lopsided, once it has any part of the rows inside."""
        rows = of_slots(self._side_rows, slot)
        # Each is (branches, sides, things).
        least = np.array([self._kinds(left), self._kinds(right)]) / rows
        most = least + self._kinds(inside) / rows
        return np.asarray((least < _LOPSIDED * (1 + LIMIT_SLACK) * most[:, ::-1]).any(axis=(0, 1)))

    def orderings(self, slot: int, sums: Array) -> list[Array]:
        return [self._share_of_other(sums)]


def _mean(sure: Array, maybe: Array, least_rows: Array | float) -> Span:
    """Bounds the mean of r over the `sure` rows and any part of the `maybe` rows.

    Together they must make at least `least_rows`.
    """
    total = sure[ABOVE] - sure[BELOW]
    fewest = np.maximum(sure[ROWS], least_rows)
    most = sure[ROWS] + maybe[ROWS]
    low = total - maybe[BELOW]
    high = total + maybe[ABOVE]
    return np.minimum(low / fewest, low / most), np.maximum(high / fewest, high / most)


def _span_difference(one: Span, other: Span) -> Span:
    return one[0] - other[1], one[1] - other[0]


def _largest_magnitude(span: Span) -> Array:
    return np.asarray(np.maximum(-span[0], span[1]))
