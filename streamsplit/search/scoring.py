"""The one place where a candidate split gets its score."""

from dataclasses import dataclass, field

import numpy as np

from streamsplit.search.criteria import Criterion
from streamsplit.values.types import Array, Plain

_EPSILON = float(np.finfo(np.float64).eps)


@dataclass(frozen=True)
class Goal:
    """What makes a split admissible, and good. `min_leaf` is in the units of the counts."""

    criterion: Criterion = field(default_factory=Criterion)
    min_leaf: float = 0.0
    drop_missing: bool = False
    multiway: bool = False
    whole_counts: bool = True


@dataclass(frozen=True)
class Cut:
    """The best split of one slot by one feature, before it is dressed for users."""

    kind: str
    branches: Array
    """A (classes, branches) array. With no split, the one branch holds every row."""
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
    reason: str | None = None


class Scorer:
    """Scores splits of one feature, in every slot at once."""

    def __init__(self, goal: Goal, present: Array, missing: Array) -> None:
        self.goal = goal
        self.present = present
        self.dropped = missing.sum(axis=0) * goal.drop_missing
        self.missing = missing * (not goal.drop_missing)
        self.has_missing = np.asarray(self.missing.any(axis=0))
        self.total = self.present + self.missing
        self.rows = self.total.sum(axis=0)
        self.mass = goal.criterion.mass
        self.parent = self.mass(self.total)
        # Whole counts are exact, so only the criterion rounds. Summed weights round as well.
        scale = self.parent if goal.whole_counts else self.parent + 4 * self.rows
        self.tolerance = 32 * _EPSILON * scale
        self.min_leaf = goal.min_leaf * (1 - 1e-12)

    def of_slots(self, table: Array, slot: Array) -> Array:
        return table if table.shape[-1] == 1 else table[..., slot]

    def sides(self, slot: Array, left: Array) -> tuple[Array, Array]:
        return left, np.maximum(self.of_slots(self.total, slot) - left, 0)

    def saving(self, slot: Array, *branches: Array) -> Array:
        """The mass that these branches remove, or -inf where one of them is too small."""
        saving = self.of_slots(self.parent, slot) - sum(map(self.mass, branches))
        for branch in branches if self.min_leaf else ():
            saving[branch.sum(axis=0) < self.min_leaf] = -np.inf
        return np.asarray(saving)

    def savings(self, slot: Array, left: Array) -> Array:
        """One row for each edge: missing rows sent right, then (if there are any) left."""
        right = self.saving(slot, *self.sides(slot, left))
        if not self.has_missing.any():
            return right[:, None]
        shifted = self.saving(slot, *self.sides(slot, left + self.of_slots(self.missing, slot)))
        return np.stack([right, np.where(self.has_missing[slot], shifted, -np.inf)], axis=1)

    def missing_alone(self) -> Array:
        saving = self.saving(np.arange(len(self.rows)), self.present, self.missing)
        return np.where(self.has_missing & self.present.any(axis=0), saving, -np.inf)

    def gain(self, slot: Array | int, saving: Array | float) -> Array:
        gain = saving / self.rows[slot] * self.goal.criterion.scale
        return np.where(saving > self.tolerance[slot], gain, 0.0)

    def two_way(self, slot: int, left: Array, missing_left: bool) -> tuple[Array, int | None]:
        """The branches of an edge, and the one that holds the missing rows."""
        branches = np.stack([left, np.maximum(self.present[:, slot] - left, 0)], axis=1)
        side = 0 if missing_left else 1
        branches[:, side] += self.missing[:, slot]
        return branches, side if self.has_missing[slot] else None

    def cut(self, slot: int, kind: str, branches: Array, saving: float) -> Cut:
        gain = float(self.gain(slot, saving))
        criterion = self.goal.criterion
        return Cut(
            kind,
            branches,
            gain,
            gain and gain / criterion.divisor(branches),
            float(self.tolerance[slot] / self.rows[slot] * criterion.scale),
            dropped=float(self.dropped[slot]),
        )

    def no_cut(self, slot: int, reason: str) -> Cut:
        if not self.present[:, slot].any():
            reason = "every value is missing"
        return Cut("none", self.total[:, [slot]], dropped=float(self.dropped[slot]), reason=reason)


def best_first(cuts: list[Cut], criterion: Criterion) -> list[int]:
    """Positions by falling score. Among scores equal but for rounding, the earlier comes first."""
    usable = sorted(
        (i for i, cut in enumerate(cuts) if cut.kind != "none"), key=lambda i: -cuts[i].score
    )
    tier, leader = {}, None
    for position in usable:
        cut = cuts[position]
        slack = cut.rounding / (criterion.divisor(cut.branches) or 1)
        if leader is None or cut.score < leader - slack:
            leader = cut.score
        tier[position] = -leader
    return sorted(range(len(cuts)), key=lambda i: (tier.get(i, np.inf), i))
