"""Splits of an unordered feature: two subsets, or one branch for each category."""

from dataclasses import replace

import numpy as np

from streamsplit import limits
from streamsplit.search.ranges import Ranges, sums_before
from streamsplit.search.splits import BEATEN, Cut, SplitObjective
from streamsplit.search.targets import SplitTarget
from streamsplit.values.rounding import tie_key
from streamsplit.values.types import Array, ValueType

_CLIMBING_STEPS = 200
# Sums scored in one piece of an enumeration, and in all the steps of one climb.
_SUMS_IN_A_PIECE = 1 << 20
_SUMS_IN_A_CLIMB = 1 << 24


def named_order(values: Array, value_type: ValueType) -> tuple[Array, Array]:
    """The plain values in Python's order, as engines collate differently, and that order."""
    names = np.frompyfunc(value_type.plain, 1, 1)(values)
    order = np.argsort(names, kind="stable")
    return names[order], order


def category_cuts(
    ranges: Ranges,
    objective: SplitObjective,
    value_type: ValueType,
    rows_per_count: Array,
    rivals: Array | None = None,
) -> list[Cut]:
    """The best split of each slot. `rivals` is as for `BestEdge`."""
    ends = np.searchsorted(ranges.slot, np.arange(objective.slots + 1))
    alone = objective.edgeless()
    needed = objective.needed(rivals)
    cuts = [BEATEN] * objective.slots
    for slot in np.flatnonzero(_most_saving(ranges, objective) >= needed).tolist():
        start = ends[slot]
        names, order = named_order(ranges.low[start : ends[slot + 1]], value_type)
        categories = _Categories(objective, slot, ranges.sums[:, start + order], names)
        cut = categories.best(alone[slot])
        if rivals is not None and cut.kind != "none":
            saving = cut.gain * objective.rows[slot] / objective.criterion.scale
            if saving + objective.tolerance[slot] < needed[slot]:
                continue
            rivals[slot] = max(rivals[slot], saving - objective.tolerance[slot])
        if cut.gain and len(names) > limits.ENUMERATED_CATEGORIES:
            cut = replace(cut, chance_gain=categories.chance_gain(rows_per_count[slot]))
        cuts[slot] = cut
    return cuts


def _most_saving(ranges: Ranges, objective: SplitObjective) -> Array:
    """(slots,): mass is concave, so no subset saves more than a branch for each category."""
    mass = objective.criterion.mass
    apart = np.bincount(ranges.slot, mass(ranges.sums), objective.slots) + mass(objective.missing)
    # Each category's mass adds a rounding.
    return np.asarray(objective.parent - apart + limits.CATEGORIES * objective.tolerance)


class _Categories:
    """One slot's sums per category. A subset is a mask over the categories."""

    def __init__(self, objective: SplitObjective, slot: int, sums: Array, names: Array) -> None:
        assert isinstance(objective.target, SplitTarget)
        self._objective = objective
        self._target = objective.target
        self._slot = slot
        self._sums = sums
        self._names = names
        self._tolerance = objective.tolerance[slot]
        self._exact = True

    def best(self, alone: float) -> Cut:
        varies = len(self._names) > 1
        if varies and self._objective.goal.multiway:
            return self._multiway() or self._objective.last_resort(self._slot, -np.inf, varies)
        cut = self._subset(alone) if varies else None
        cut = cut or self._objective.last_resort(self._slot, alone, varies)
        return replace(cut, exact=self._exact)

    def chance_gain(self, rows_per_count: float) -> float:
        shuffled = self._target.by_chance(self._sums, rows_per_count)
        present = shuffled.sum(axis=1, keepdims=True)
        goal = replace(self._objective.goal, min_leaf=np.zeros(1))
        objective = goal.objective(self._target, present, np.zeros_like(present))
        chance = _Categories(objective, 0, shuffled, self._names)
        if goal.multiway:
            saving = objective.parent[0] - goal.criterion.mass(shuffled).sum()
        else:
            orderings = self._target.orderings(shuffled, present[:, 0])
            saving = max(chance._best_prefix(ordering)[1] for ordering in orderings)
        return float(self._objective.gain(self._slot, saving))

    def _multiway(self) -> Cut | None:
        objective = self._objective
        slot = self._slot
        branches = self._sums
        categories = tuple(zip(self._names))
        side = None
        if objective.has_missing[slot]:
            branches = np.column_stack([branches, objective.missing[:, slot]])
            side = len(categories)
            categories = (*categories, ())
        if self._target.rows(branches).min() < objective.min_leaf[slot]:
            return None
        saving = float(objective.parent[slot] - objective.criterion.mass(branches).sum())
        cut = objective.cut(slot, "multiway", branches, saving)
        return replace(cut, categories=categories, missing_branch=side)

    def _subset(self, alone: float) -> Cut | None:
        mask = self._search()
        if mask is None:
            return None
        mask = mask if mask[0] else ~mask
        left = np.ascontiguousarray(self._sums[:, mask]).sum(axis=1)
        savings = self._savings(left[:, None])[0]
        if savings.max() < alone - self._tolerance:
            return None
        placement = self._first_best(savings)
        cut = self._objective.two_way(self._slot, "subset", left, savings[placement], placement)
        return replace(cut, categories=(tuple(self._names[mask]), tuple(self._names[~mask])))

    def _search(self) -> Array | None:
        objective = self._objective
        slot = self._slot
        orderings = self._target.orderings(self._sums, objective.total[:, slot])
        if len(orderings) == 1:
            mask, saving = self._best_prefix(orderings[0])
            if not objective.min_leaf[slot] or saving >= self._unconstrained(orderings[0]):
                return mask if saving > -np.inf else None
            orderings = [orderings[0], -orderings[0]]
        if objective.rows[slot] < 2 * objective.min_leaf[slot]:
            return None
        if len(self._names) <= limits.ENUMERATED_CATEGORIES:
            return self._enumerate()
        self._exact = False
        climbed = [self._climb(*self._best_prefix(ordering)) for ordering in orderings]
        mask, saving = climbed[self._first_best(np.array([saving for _, saving in climbed]))]
        return mask if saving > -np.inf else None

    def _savings(self, left: Array) -> Array:
        return self._objective.scores(np.full(left.shape[1], self._slot), left)

    def _first_best(self, savings: Array) -> int:
        return int(np.argmax(savings >= savings.max() - self._tolerance))

    def _best_prefix(self, ordering: Array) -> tuple[Array, float]:
        # Shares equal but for rounding keep the order of their names.
        order = np.argsort(tie_key(ordering, size=1), kind="stable")
        starts = np.arange(len(order)) == 0
        left = sums_before(self._sums[:, order], starts, self._target.whole)[:, 1:]
        savings = self._savings(left).max(axis=1)
        size = self._first_best(savings) + 1
        return np.isin(np.arange(len(order)), order[:size]), float(savings[size - 1])

    def _unconstrained(self, ordering: Array) -> float:
        """What a split must save to be the best even without min_leaf."""
        objective = self._objective
        pick = [self._slot]
        free = replace(objective.goal, min_leaf=np.zeros(1)).objective(
            self._target, objective.present[:, pick], objective.missing[:, pick]
        )
        _, saving = _Categories(free, 0, self._sums, self._names)._best_prefix(ordering)
        return float(max(saving, free.edgeless()[0]) - self._tolerance)

    def _enumerate(self) -> Array | None:
        """Every subset that holds the first category and not all of them."""
        size = len(self._names)
        masks = ((np.arange(2 ** (size - 1) - 1) * 2 + 1) >> np.arange(size)[:, None] & 1) == 1
        pieces = 1 + masks.shape[1] * len(self._sums) // _SUMS_IN_A_PIECE
        savings = np.concatenate(
            [
                self._savings(self._sums @ p).max(axis=1)
                for p in np.array_split(masks, pieces, axis=1)
            ]
        )
        return masks[:, self._first_best(savings)] if savings.max() > -np.inf else None

    def _climb(self, mask: Array, saving: float) -> tuple[Array, float]:
        """Moves one category at a time across, while that helps."""
        for _ in range(min(_CLIMBING_STEPS, 1 + _SUMS_IN_A_CLIMB // self._sums.size)):
            left = self._sums[:, mask].sum(axis=1, keepdims=True)
            moved = np.maximum(left + np.where(mask, -self._sums, self._sums), 0)
            savings = self._savings(moved).max(axis=1)
            for side in (mask, ~mask):
                if side.sum() == 1:
                    savings[side] = -np.inf
            choice = self._first_best(savings)
            if not savings[choice] > saving + self._tolerance:
                break
            mask = mask ^ (np.arange(len(mask)) == choice)
            saving = float(savings[choice])
        return mask, saving
