"""A tree's splits of an unordered feature: two subsets, or one branch for each category."""

from dataclasses import replace

import numpy as np

from streamsplit import limits
from streamsplit.search.ranges import Ranges
from streamsplit.search.splits import SplitObjective
from streamsplit.search.subsets import Subsets
from streamsplit.search.targets import SplitTarget
from streamsplit.search.two_way import BEATEN, Cut
from streamsplit.values.types import Array, ValueType


def named_order(values: Array, value_type: ValueType) -> tuple[Array, Array]:
    """Returns the plain values in Python's order, and the indices that sort them.

    Engines collate differently, so their order will not do.
    """
    names = np.frompyfunc(value_type.plain, 1, 1)(values)
    order = np.argsort(names, kind="stable")
    return names[order], order


def category_cuts(
    ranges: Ranges,
    objective: SplitObjective,
    value_type: ValueType | None,
    rows_per_count: Array,
    rivals: Array | None = None,
) -> list[Cut]:
    """Returns the best split of each slot. `rivals` is as for `BestEdge`.

    With no `value_type`, the ranges' values are plain and in order already.
    """
    ends = np.searchsorted(ranges.slot, np.arange(objective.slots + 1))
    alone = objective.edgeless()
    needed = objective.needed(rivals)
    cuts = [BEATEN] * objective.slots
    for slot in np.flatnonzero(_most_saving(ranges, objective) >= needed).tolist():
        own = ranges[ends[slot] : ends[slot + 1]]
        names, sums = own.low, own.sums
        if value_type:
            names, order = named_order(names, value_type)
            sums = sums[:, order]
        categories = _Categories(objective, slot, sums, names)
        cut = categories.best(alone[slot])
        if rivals is not None and cut.kind != "none":
            saving = cut.gain * objective.rows[slot] / objective.criterion.scale
            if saving + objective.tolerance[slot] < needed[slot]:
                continue
            rivals[slot] = max(rivals[slot], saving - objective.tolerance[slot])
        if cut.gain and len(names) > limits.ENUMERATED_CATEGORIES:
            cut = cut._replace(chance_gain=categories.chance_gain(rows_per_count[slot]))
        cuts[slot] = cut
    return cuts


def _most_saving(ranges: Ranges, objective: SplitObjective) -> Array:
    """Returns an upper bound on each slot's saving, of shape (slots,).

    Mass is concave, so no subset saves more than a branch for each category.
    """
    mass = objective.criterion.mass
    apart = np.bincount(ranges.slot, mass(ranges.sums), objective.slots) + mass(objective.missing)
    # Each category's mass adds a rounding.
    return np.asarray(objective.parent - apart + limits.CATEGORIES * objective.tolerance)


class _Categories(Subsets):
    """The search for one slot's best split of categories.

    Impurity is concave, which often spares a search of all subsets.
    """

    _objective: SplitObjective

    def __init__(self, objective: SplitObjective, slot: int, sums: Array, names: Array) -> None:
        super().__init__(objective, slot, sums, names)
        assert isinstance(objective.target, SplitTarget)
        self._target = objective.target

    def best(self, alone: float) -> Cut:
        if len(self._names) > 1 and self._objective.goal.multiway:
            return self._multiway() or self._objective.last_resort(self._slot, -np.inf, True)
        return super().best(alone)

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
            saving = max(chance.best_prefix(ordering)[1] for ordering in orderings)
        return self._objective.gain(self._slot, saving)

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
        return cut._replace(categories=categories, missing_branch=side)

    def _search(self) -> Array | None:
        orderings = self._objective.orderings(self._slot, self._sums)
        if len(orderings) > 1:
            return self._search_all(orderings)
        mask, saving = self.best_prefix(orderings[0])
        if not self._objective.min_leaf[self._slot] or saving >= self._unconstrained(orderings[0]):
            return mask if saving > -np.inf else None
        return self._search_all([orderings[0], -orderings[0]])

    def _unconstrained(self, ordering: Array) -> float:
        """Returns what a split must save to be the best even without min_leaf."""
        objective = self._objective
        pick = [self._slot]
        free = replace(objective.goal, min_leaf=np.zeros(1)).objective(
            self._target, objective.present[:, pick], objective.missing[:, pick]
        )
        _, saving = _Categories(free, 0, self._sums, self._names).best_prefix(ordering)
        return float(max(saving, free.edgeless()[0]) - self._tolerance)
