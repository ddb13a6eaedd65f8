"""The best way to part an unordered feature's categories in two."""

import numpy as np

from streamsplit import limits
from streamsplit.search.ranges import sums_before
from streamsplit.search.two_way import Cut, TwoWayObjective
from streamsplit.values.rounding import tie_key
from streamsplit.values.types import Array

_CLIMBING_STEPS = 200
# Sums scored in one piece of an enumeration, and in all the steps of one climb.
_SUMS_IN_A_PIECE = 1 << 20
_SUMS_IN_A_CLIMB = 1 << 24


class Subsets:
    """One slot's sums per category. A subset is a mask over the categories."""

    def __init__(self, objective: TwoWayObjective, slot: int, sums: Array, names: Array) -> None:
        self._objective = objective
        self._slot = slot
        self._sums = sums
        self._names = names
        self._tolerance = objective.tolerance[slot]
        self._exact = True

    def best(self, alone: float) -> Cut:
        """Returns the slot's best cut. `alone` is the saving of present against missing."""
        varies = len(self._names) > 1
        cut = self._subset(alone) if varies else None
        cut = cut or self._objective.last_resort(self._slot, alone, varies)
        return cut._replace(exact=self._exact)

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
        return cut._replace(categories=(tuple(self._names[mask]), tuple(self._names[~mask])))

    def _search(self) -> Array | None:
        return self._search_all(self._objective.orderings(self._slot, self._sums))

    def _search_all(self, orderings: list[Array]) -> Array | None:
        """Tries every subset or, if they are too many, climbs from each ordering's best start."""
        if self._objective.rows[self._slot] < 2 * self._objective.min_leaf[self._slot]:
            return None
        if len(self._names) <= limits.ENUMERATED_CATEGORIES:
            return self._enumerate()
        self._exact = False
        climbed = [self._climb(*self.best_prefix(ordering)) for ordering in orderings]
        mask, saving = climbed[self._first_best(np.array([saving for _, saving in climbed]))]
        return mask if saving > -np.inf else None

    def _savings(self, left: Array) -> Array:
        return self._objective.scores(np.full(left.shape[1], self._slot), left)

    def _first_best(self, savings: Array) -> int:
        return int(np.argmax(savings >= savings.max() - self._tolerance))

    def best_prefix(self, ordering: Array) -> tuple[Array, float]:
        # Shares equal but for rounding keep the order of their names.
        order = np.argsort(tie_key(ordering, size=1), kind="stable")
        starts = np.arange(len(order)) == 0
        left = sums_before(self._sums[:, order], starts, self._objective.target.whole)[:, 1:]
        savings = self._savings(left).max(axis=1)
        size = self._first_best(savings) + 1
        return np.isin(np.arange(len(order)), order[:size]), float(savings[size - 1])

    def _enumerate(self) -> Array | None:
        """Returns the best of the subsets that hold the first category and not all of them."""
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
