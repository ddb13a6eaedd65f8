"""The target of a comparison: a rate or a mean, added up for each of two sides."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from streamsplit.search.targets import Amount, EventTarget, NumberTarget, Target
from streamsplit.search.terms import Digit, Listed
from streamsplit.values.types import EXACT_IN_DOUBLE, Array

# A side's sums. The first four are a NumberTarget's, and an event is a y of 1 with a centre of 0.
ROWS, ABOVE, BELOW, SQUARES = range(4)
# Only with weights: the squared counts of the events (or all rows), and of the others.
EVENT_WEIGHTS, OTHER_WEIGHTS = range(4, 6)


def by_side(sums: Array) -> Array:
    """Reshapes (width, things) to (sums of a side, 2, things)."""
    return sums.reshape(len(sums) // 2, 2, sums.shape[1])


@dataclass(frozen=True, eq=False)
class SidedTarget(Target):
    """A row's label is its side, and then the label that `inner` gives it."""

    inner: EventTarget | NumberTarget
    sides: Listed
    is_weighted: bool = False
    """Whether rows have weights that differ, and so need their squares added up."""

    @property
    def digits(self) -> tuple[Digit, ...]:
        return (self.sides, *self.inner.digits)

    @cached_property
    def amounts(self) -> tuple[Amount, ...]:
        if not self.is_weighted:
            return self.inner.amounts
        scale = self.count.scale / self._unit
        return (*self.inner.amounts, Amount(self.count.factor, scale, times=0, whole=False))

    @property
    def _unit(self) -> float:
        """What the squares are divided by. A scaled count is under 2**53, so they stay as small."""
        return 1.0 if self.count.whole else EXACT_IN_DOUBLE

    @property
    def width(self) -> int:
        return 12 if self.is_weighted else 8

    def fold(self, amounts: Array, slot: Array) -> Array:
        sides = [
            self._fold_side(side_amounts, slot) for side_amounts in np.split(amounts, 2, axis=1)
        ]
        return np.stack(sides, axis=1).reshape(self.width, amounts.shape[2])

    def _fold_side(self, amounts: Array, slot: Array) -> Array:
        inner = self.inner
        nothing = np.zeros(amounts.shape[2])
        if isinstance(inner, NumberTarget):
            sums = [*inner.fold(amounts, slot), amounts[-1].sum(axis=0), nothing]
        else:
            events, others = inner.fold(amounts[:1], slot)
            sums = [events + others, events, nothing, events, *inner.fold(amounts[-1:], slot)]
        return np.stack(sums[: self.width // 2])

    def counts(self, sums: Array) -> Array:
        return sums[:2]

    def centre(self, slot: int) -> float:
        """Returns what was taken off each y in this slot."""
        inner = self.inner
        return inner.centre[slot] / inner.multiplier if isinstance(inner, NumberTarget) else 0.0

    def row_counts(self, sums: Array) -> Array | None:
        """Returns what one row counts as evidence (things,), from (sums of a side, things).

        None if all rows weigh the same.
        """
        if not self.is_weighted:
            return None
        rows = sums[ROWS]
        squares = sums[EVENT_WEIGHTS:] * self._unit
        # Rounding may leave less than nothing of a part's squares, where other rows outweigh it.
        with np.errstate(all="ignore"):
            usual = squares.sum(axis=0) / rows
            if isinstance(self.inner, NumberTarget):
                return np.asarray(usual)
            events = sums[ABOVE]
            rate = events / rows
            # Each class's weight matters as far as the other class is large.
            by_class = (1 - rate) * squares[0] / events + rate * squares[1] / (rows - events)
        return np.asarray(np.where((rate > 1e-12) & (rate < 1 - 1e-12), by_class, usual))
