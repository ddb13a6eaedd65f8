"""The objective of a decision tree: the split that removes the most impurity."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from streamsplit.search.criteria import Criterion
from streamsplit.search.objective import EPSILON
from streamsplit.search.targets import SplitTarget, Target, of_slots
from streamsplit.search.two_way import Cut, SplitKind, TwoWayObjective
from streamsplit.values.types import Array

# A saving is a few masses, each a sum of terms that round a few times.
_ROUNDINGS = 32


@dataclass(frozen=True, eq=False)
class SplitGoal:
    """What makes a split admissible, and good."""

    criterion: Criterion
    min_leaf: Array = field(default_factory=lambda: np.zeros(1))
    """(slots,), or (1,) to serve every slot. In counts."""
    drop_missing: bool = False
    multiway: bool = False

    def objective(self, target: Target, present: Array, missing: Array) -> "SplitObjective":
        return SplitObjective(self, target, present, missing)


class SplitObjective(TwoWayObjective):
    """The objective of impurity: a split's saving is the parent's mass less its branches'."""

    def __init__(self, goal: SplitGoal, target: Target, present: Array, missing: Array) -> None:
        kept = np.zeros_like(missing) if goal.drop_missing else missing
        super().__init__(target, present, kept, goal.min_leaf)
        if goal.drop_missing:
            self.dropped = target.rows(missing)
        self.goal = goal
        self.criterion = goal.criterion
        self.parent = self.criterion.mass(self.total)
        self.tolerance = _ROUNDINGS * EPSILON * self.criterion.magnitude(self.total, target.whole)

    def _saving(self, slot: Array, left: Array, right: Array) -> Array:
        mass = self.criterion.mass
        return np.asarray(of_slots(self.parent, slot) - (mass(left) + mass(right)))

    def _most_saving(self, slot: Array, left: Array, inside: Array, right: Array) -> Array:
        return np.asarray(self.parent[slot] - self.criterion.least_mass(left, inside, right))

    def orderings(self, slot: int, sums: Array) -> list[Array]:
        assert isinstance(self.target, SplitTarget)
        return self.target.orderings(sums, self.total[:, slot])

    @cached_property
    def _figures(self) -> list[tuple[float, float, float]]:
        """Each slot's rows, tolerance and dropped count, as floats: numpy's own are slow."""
        lists = (self.rows.tolist(), self.tolerance.tolist(), self.dropped.tolist())
        return list(zip(*lists, strict=True))

    def gains(self, slot: Array, saving: Array) -> Array:
        gain = saving / self.rows[slot] * self.criterion.scale
        return np.where(saving > self.tolerance[slot], gain, 0.0)

    def gain(self, slot: int, saving: float) -> float:
        """Like `gains`, for one split."""
        rows, tolerance, _ = self._figures[slot]
        return float(saving) / rows * self.criterion.scale if saving > tolerance else 0.0

    def cut(self, slot: int, kind: SplitKind, branches: Array, saving: float) -> Cut:
        rows, tolerance, dropped = self._figures[slot]
        gain = score = self.gain(slot, saving)
        if gain and self.criterion.is_ratio:
            score /= self.criterion.divisor(self.target.rows(branches))
        rounding = tolerance / rows * self.criterion.scale
        return Cut(kind, branches, gain, score, rounding, dropped=dropped)


def best_first(cuts: list[Cut]) -> list[int]:
    """Orders the positions by falling score; among scores equal but for rounding, earlier first."""
    usable = sorted(
        (i for i, cut in enumerate(cuts) if cut.kind != "none"), key=lambda i: -cuts[i].score
    )
    tier = {}
    leader = None
    for position in usable:
        cut = cuts[position]
        slack = cut.rounding * (cut.score / cut.gain if cut.gain else 1)
        if leader is None or cut.score < leader - slack:
            leader = cut.score
        tier[position] = -leader
    return sorted(range(len(cuts)), key=lambda i: (tier.get(i, np.inf), i))


def choose_feature(cuts: list[Cut], criterion: Criterion, min_gain: float) -> int | None:
    """Returns the position of the cut that a tree node takes, if any is worth taking."""
    gains = [cut.gain for cut in cuts if cut.kind != "none"]
    least = min_gain
    if gains and criterion.is_ratio:
        # C4.5 passes over features below the average gain, which a tiny branch would flatter.
        least = max(min_gain, float(np.mean(gains)))
    for position in best_first(cuts):
        if cuts[position].gain > 0 and cuts[position].gain >= least - cuts[position].rounding:
            return position
    return None
