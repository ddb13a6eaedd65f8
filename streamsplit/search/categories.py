"""Splits of an unordered feature: two subsets, or one branch for each category."""

import itertools
from dataclasses import replace

import numpy as np

from streamsplit import limits
from streamsplit.search.ranges import Ranges, running_sum
from streamsplit.search.scoring import Cut, Scorer
from streamsplit.search.sweep import last_resort
from streamsplit.values.types import Array, ValueType

_CLIMBING_STEPS = 200
_CLASS_ORDERINGS = 16


def category_cuts(ranges: Ranges, scorer: Scorer, kind: ValueType) -> list[Cut]:
    """The best split of each slot."""
    ends = np.searchsorted(ranges.slot, np.arange(len(scorer.rows) + 1))
    names = np.frompyfunc(kind.plain, 1, 1)(ranges.low)
    alone = scorer.missing_alone()
    cuts = []
    for slot, (start, end) in enumerate(itertools.pairwise(ends)):
        # Engines collate differently, so ties are settled in Python's order.
        order = start + np.argsort(names[start:end], kind="stable")
        table = _Table(scorer, slot, ranges.counts[:, order], names[order])
        cut = None
        if end - start > 1:
            cut = table.multiway() if scorer.goal.multiway else table.subset(alone[slot])
        if cut is None:
            fallback = -np.inf if scorer.goal.multiway and end - start > 1 else alone[slot]
            cut = replace(last_resort(scorer, slot, fallback, end - start > 1), exact=table.exact)
        cuts.append(cut)
    return cuts


class _Table:
    """One slot's counts per category. A subset is a mask over the categories."""

    def __init__(self, scorer: Scorer, slot: int, counts: Array, names: Array) -> None:
        self.scorer = scorer
        self.slot = slot
        self.counts = counts
        self.names = names
        self.tolerance = scorer.tolerance[slot]
        self.exact = True

    def multiway(self) -> Cut | None:
        scorer, branches = self.scorer, self.counts
        categories = tuple(zip(self.names))
        side = None
        if scorer.has_missing[self.slot]:
            branches = np.column_stack([branches, scorer.missing[:, self.slot]])
            categories, side = (*categories, ()), len(categories)
        if branches.sum(axis=0).min() < scorer.min_leaf:
            return None
        saving = float(scorer.parent[self.slot] - scorer.mass(branches).sum())
        cut = scorer.cut(self.slot, "multiway", branches, saving)
        return replace(cut, categories=categories, missing_branch=side)

    def subset(self, alone: float) -> Cut | None:
        mask = self._search()
        if mask is None:
            return None
        mask = mask if mask[0] else ~mask
        left = np.ascontiguousarray(self.counts[:, mask]).sum(axis=1)
        savings = self._savings(left[:, None])[0]
        if savings.max() < alone - self.tolerance:
            return None
        missing_left = self._first_best(savings) == 1
        branches, side = self.scorer.two_way(self.slot, left, missing_left)
        cut = self.scorer.cut(self.slot, "subset", branches, savings[int(missing_left)])
        categories = tuple(self.names[mask]), tuple(self.names[~mask])
        return replace(cut, categories=categories, missing_branch=side, exact=self.exact)

    def _search(self) -> Array | None:
        classes = np.flatnonzero(self.scorer.total[:, self.slot])
        shares = self.counts / self.counts.sum(axis=0)
        if len(classes) <= 2:
            # With two classes the best subset is a prefix in order of class share (Breiman).
            mask, saving = self._best_prefix(shares[classes[-1]])
            if not self.scorer.min_leaf or saving >= self._unconstrained(shares[classes[-1]]):
                return mask if saving > -np.inf else None
        if self.scorer.rows[self.slot] < 2 * self.scorer.min_leaf:
            return None
        if len(self.names) <= limits.ENUMERATED_CATEGORIES:
            return self._enumerate()
        self.exact = False
        commonest = classes[np.argsort(-self.counts[classes].sum(axis=1), kind="stable")]
        orderings = [*shares[commonest[:_CLASS_ORDERINGS]], self._principal_axis(shares)]
        starts = [self._best_prefix(ordering) for ordering in orderings]
        climbed = [self._climb(mask, saving) for mask, saving in starts]
        mask, saving = climbed[self._first_best(np.array([saving for _, saving in climbed]))]
        return mask if saving > -np.inf else None

    def _savings(self, left: Array) -> Array:
        return self.scorer.savings(np.full(left.shape[1], self.slot), left)

    def _first_best(self, savings: Array) -> int:
        return int(np.argmax(savings >= savings.max() - self.tolerance))

    def _best_prefix(self, ordering: Array) -> tuple[Array, float]:
        order = np.argsort(ordering.round(13), kind="stable")
        starts = np.arange(len(order) - 1) == 0
        left = running_sum(self.counts[:, order[:-1]], starts, self.scorer.goal.whole_counts)
        savings = self._savings(left).max(axis=1)
        size = self._first_best(savings) + 1
        return np.isin(np.arange(len(order)), order[:size]), float(savings[size - 1])

    def _unconstrained(self, ordering: Array) -> float:
        """What a split must save to be the best even without min_leaf."""
        pick = [self.slot]
        goal = replace(self.scorer.goal, min_leaf=0.0)
        free = Scorer(goal, self.scorer.present[:, pick], self.scorer.missing[:, pick])
        _, saving = _Table(free, 0, self.counts, self.names)._best_prefix(ordering)
        return float(max(saving, free.missing_alone()[0]) - self.tolerance)

    def _enumerate(self) -> Array | None:
        """Every subset that holds the first category and not all of them."""
        size = len(self.names)
        masks = ((np.arange(2 ** (size - 1) - 1) * 2 + 1) >> np.arange(size)[:, None] & 1) == 1
        pieces = np.array_split(masks, 1 + masks.shape[1] * len(self.counts) // 2**20, axis=1)
        savings = np.concatenate([self._savings(self.counts @ p).max(axis=1) for p in pieces])
        return masks[:, self._first_best(savings)] if savings.max() > -np.inf else None

    def _principal_axis(self, shares: Array) -> Array:
        """Each category's place along the direction in which class shares vary most."""
        rows = self.counts.sum(axis=0)
        centred = shares - (self.counts.sum(axis=1) / rows.sum())[:, None]
        axis = np.linalg.eigh((centred * rows) @ centred.T)[1][:, -1]
        return np.asarray(axis * np.sign(axis[np.abs(axis).argmax()]) @ centred)

    def _climb(self, mask: Array, saving: float) -> tuple[Array, float]:
        """Moves one category at a time across, while that helps."""
        for _ in range(min(_CLIMBING_STEPS, 1 + 2**24 // self.counts.size)):
            left = self.counts[:, mask].sum(axis=1, keepdims=True)
            moved = np.maximum(left + np.where(mask, -self.counts, self.counts), 0)
            savings = self._savings(moved).max(axis=1)
            for side in (mask, ~mask):
                if side.sum() == 1:
                    savings[side] = -np.inf
            choice = self._first_best(savings)
            if not savings[choice] > saving + self.tolerance:
                break
            mask, saving = mask ^ (np.arange(len(mask)) == choice), float(savings[choice])
        return mask, saving
