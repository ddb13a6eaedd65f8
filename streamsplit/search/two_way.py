"""What all objectives share that part a slot's rows in two, and the cut that they find."""

from abc import abstractmethod
from enum import Enum
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from streamsplit.search.objective import LIMIT_SLACK, Objective
from streamsplit.search.sweep import Sweep, Winner
from streamsplit.search.targets import Target, of_slots
from streamsplit.search.windows import Windows
from streamsplit.values.types import Array, Plain, Problem, ValueType

SplitKind = Literal["threshold", "missing", "subset", "multiway", "none"]


class NoCut(Enum):
    """Why a feature cannot split a slot."""

    ALL_MISSING = "every value is missing"
    CONSTANT = "constant: all values are equal"
    TOO_FEW_ROWS = "no split leaves min_leaf rows in each branch"


class Cut(NamedTuple):
    """The best split of one slot by one feature, before it is dressed for users."""

    kind: SplitKind
    branches: Array
    """(width, branches): their sums. With no split, the one branch holds every row."""
    gain: float = 0.0
    score: float = 0.0
    rounding: float = 0.0
    """Gains this close are equal."""
    lower: Plain | None = None
    upper: Plain | None = None
    categories: tuple[tuple[Plain, ...], ...] = ()
    missing_branch: int | None = None
    """Where the missing rows went, if there were any."""
    dropped: float = 0.0
    exact: bool = True
    chance_gain: float = 0.0
    """For many categories: about what they would gain if they told nothing of the target."""
    reason: NoCut | Problem | None = None


BEATEN = Cut("none", np.zeros((0, 1)))
"""Stands for a cut that was not worked out, because another feature has a better one."""


class TwoWayObjective(Objective):
    """An objective for two branches, whose score is called a *saving*.

    Rows without x go to the branch that makes it greater.
    """

    def __init__(self, target: Target, present: Array, missing: Array, min_leaf: Array) -> None:
        """Takes `min_leaf` in counts, for each slot of one feature or as one entry for all."""
        super().__init__(target, present, missing)
        self.dropped = np.zeros(self.slots)
        self.has_missing = np.asarray(missing.any(axis=0))
        self.total = present + missing
        self.rows = target.rows(self.total)
        self.min_leaf = np.tile(min_leaf * (1 - LIMIT_SLACK), self.slots // len(min_leaf))
        self.limited = bool(self.min_leaf.any())

    @abstractmethod
    def _saving(self, slot: Array, left: Array, right: Array) -> Array:
        """Returns the saving of these branches, whatever their sizes."""

    @abstractmethod
    def _most_saving(self, slot: Array, left: Array, inside: Array, right: Array) -> Array:
        """Returns a bound on the saving, however the rows inside are shared between the sides."""

    @abstractmethod
    def cut(self, slot: int, kind: SplitKind, branches: Array, saving: float) -> Cut: ...

    @abstractmethod
    def orderings(self, slot: int, sums: Array) -> list[Array]:
        """Returns orders of a slot's categories, whose first few are likely a good branch."""

    def sides(self, slot: Array, left: Array) -> tuple[Array, Array]:
        return left, np.maximum(of_slots(self.total, slot) - left, 0)

    def saving(self, slot: Array, left: Array, right: Array) -> Array:
        """Returns the saving of these branches, or -inf where one is too small."""
        saving = self._saving(slot, left, right)
        if self.limited:
            for branch in (left, right):
                saving[self.target.rows(branch) < of_slots(self.min_leaf, slot)] = -np.inf
        return saving

    def scores(self, slot: Array, left: Array) -> Array:
        """Scores each edge with the missing rows sent right, and then (if there are any) left."""
        right = self.saving(slot, *self.sides(slot, left))
        if not self.has_missing.any():
            return right[:, None]
        shifted = self.saving(slot, *self.sides(slot, left + of_slots(self.missing, slot)))
        return np.stack([right, np.where(self.has_missing[slot], shifted, -np.inf)], axis=1)

    def bound(self, windows: Windows) -> Array:
        slot = windows.slot
        left = windows.before
        inside = windows.sums
        rows = self.target.rows
        right = np.maximum(of_slots(self.present, slot) - left - inside, 0)
        missing = of_slots(self.missing, slot)
        placements = [(left, right + missing)]
        if self.has_missing.any():
            placements.append((left + missing, right))
        bound = np.full(len(windows), -np.inf)
        for one, other in placements:
            saving = self._most_saving(slot, one, inside, other)
            if self.limited:
                largest_small_side = np.minimum(rows(one), rows(other)) + rows(inside)
                saving[largest_small_side < self.min_leaf[slot]] = -np.inf
            np.maximum(bound, saving, out=bound)
        return bound

    def edgeless(self) -> Array:
        """Scores each slot's split of present against missing."""
        saving = self.saving(np.arange(self.slots), self.present, self.missing)
        return np.where(self.has_missing & self.present.any(axis=0), saving, -np.inf)

    def two_way(
        self, slot: int, kind: SplitKind, left: Array, saving: float, placement: int
    ) -> Cut:
        """Makes the cut with this left branch. `placement` is a column of `scores`."""
        branches = np.empty((len(left), 2))
        branches[:, 0] = left
        branches[:, 1] = np.maximum(self.present[:, slot] - left, 0)
        if not self.has_missing[slot]:
            return self.cut(slot, kind, branches, saving)
        side = 0 if placement else 1
        branches[:, side] += self.missing[:, slot]
        return self.cut(slot, kind, branches, saving)._replace(missing_branch=side)

    def last_resort(self, slot: int, alone: float, varies: bool) -> Cut:
        """Returns the cut of present against missing if it is admissible, or else no split."""
        if alone > -np.inf:
            return self.two_way(slot, "missing", self.present[:, slot], alone, placement=0)
        if not self.present[:, slot].any():
            reason = NoCut.ALL_MISSING
        elif varies or self.has_missing[slot] or self.rows[slot] < 2 * self.min_leaf[slot]:
            reason = NoCut.TOO_FEW_ROWS
        else:
            reason = NoCut.CONSTANT
        return Cut("none", self.total[:, [slot]], dropped=float(self.dropped[slot]), reason=reason)

    def cuts(self, sweep: Sweep, value_type: ValueType, rivals: Array | None = None) -> list[Cut]:
        """Returns each slot's best cut, once the sweep has seen every edge that might be it."""
        cuts = [BEATEN] * self.slots
        winners = sweep.winners()
        for slot in self.contenders(sweep, rivals):
            cuts[slot] = self.best_cut(slot, winners[slot], bool(sweep.varies[slot]), value_type)
        return cuts

    def contenders(self, sweep: Sweep, rivals: Array | None) -> list[int]:
        """Returns the slots whose best cut is as good as the `rivals` have reached, or all."""
        best = np.maximum(sweep.best, self._alone)
        return np.flatnonzero(best >= self.needed(rivals)).tolist()

    def needed(self, rivals: Array | None) -> Array:
        """Returns the saving below which a cut neither beats nor ties the `rivals`: (slots,)."""
        if rivals is None:
            return np.full(self.slots, -np.inf)
        return np.asarray(np.tile(rivals, self.slots // len(rivals)) - 4 * self.tolerance)

    @cached_property
    def _alone(self) -> Array:
        return self.edgeless()

    def best_cut(
        self, slot: int, winner: Winner | None, varies: bool, value_type: ValueType
    ) -> Cut:
        alone = self._alone[slot]
        # A split of present from missing must beat every threshold; a tie is not enough.
        if not winner or winner.score < alone - self.tolerance[slot]:
            return self.last_resort(slot, alone, varies)
        left = winner.edges.left[:, winner.position]
        cut = self.two_way(slot, "threshold", left, winner.score, winner.placement)
        return cut._replace(
            lower=value_type.plain(winner.lower), upper=value_type.plain(winner.upper)
        )
