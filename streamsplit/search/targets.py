"""The Target seam: what an engine adds up for a bucket, and what those sums mean.

An engine gives each row a *label* and a few non-negative *amounts*, and adds the amounts up for
each label. It reads both as data, from `digits` and `measures`, and knows no kind of target.
A target folds those into its *sums*. They only grow along x, which pruning rests on.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from streamsplit.search.terms import Digit, Formula, IntegerPart, Listed, Number, PerSlot, Sign, Sum
from streamsplit.values.types import EXACT_IN_DOUBLE, Array, Column, Plain

# More orderings than this seldom find a better subset, and each costs a climb.
_CLASS_ORDERINGS = 16
# A variance is a difference of sums that each round at 1e-16 of the slot's. Above this share of
# the slot's, it still has nine good digits.
_TRUSTED_SHARE = 1e-7


def scale_for(total: Array) -> Array:
    """Returns a power of two that brings a total just under 2**52.

    There whole parts add up exactly.
    """
    return np.asarray(np.ldexp(1.0, np.minimum(52 - np.frexp(total)[1], 1000)))


@dataclass(frozen=True, eq=False)
class Amount:
    """What each row adds: `factor * scale[slot]`, times the amount numbered `times`, if any."""

    factor: Number | None = None
    """None stands for 1."""
    scale: Array = field(default_factory=lambda: np.ones(1))
    """(slots,), or (1,) to serve every slot. Powers of two, so they round nothing."""
    times: int | None = None
    whole: bool = True
    """If not, the engine sums whole and fractional parts apart, so that row order cannot show."""

    def in_slots(self, parents: Array) -> "Amount":
        return replace(self, scale=of_slots(self.scale, parents))


def chosen(arrays: dict[str, Array], which: Array | slice) -> dict[str, Array]:
    """Picks the same things from each array, along its last axis.

    An index would lay sums out by thing, which makes all arithmetic on them several times slower.
    """
    if isinstance(which, slice):
        return {name: array[..., which] for name, array in arrays.items()}
    positions = np.flatnonzero(which) if which.dtype == bool else which
    return {name: array.take(positions, axis=-1) for name, array in arrays.items()}


def of_slots(table: Array, slot: Array) -> Array:
    """Looks up each of `slot` in a table of slots. A table of one entry is left to broadcast."""
    return table if table.shape[-1] == 1 else table.take(slot, axis=-1)


@dataclass(frozen=True, eq=False)
class Target(ABC):
    """What is to be explained. Sums have the shape (width, things)."""

    column: Column
    count: Amount
    """What a row counts as: 1, or its weight."""

    @property
    @abstractmethod
    def digits(self) -> tuple[Digit, ...]:
        """What a row's label is made of."""

    @cached_property
    def labels(self) -> int:
        """The number of different labels."""
        return math.prod(digit.size for digit in self.digits)

    @property
    def amounts(self) -> tuple[Amount, ...]:
        """What each row adds under its label. The count comes first."""
        return (self.count,)

    @cached_property
    def measures(self) -> tuple[Sum, ...]:
        """The amounts, as an engine adds them up."""
        measures: list[Sum] = []
        for amount in self.amounts:
            factors: list[Number] = [amount.factor] if amount.factor else []
            if (amount.scale != 1).any():
                factors.append(PerSlot(amount.scale))
            if amount.times is not None and (earlier := measures[amount.times].number):
                factors.append(earlier)
            product = Formula("times", *factors) if factors else None
            measures.append(Sum(product, in_parts=not amount.whole))
        return tuple(measures)

    @property
    @abstractmethod
    def width(self) -> int:
        """How many sums a bucket has."""

    @property
    def cost(self) -> int:
        """How many numbers an engine keeps for a bucket."""
        return self.labels * len(self.amounts)

    @property
    def whole(self) -> bool:
        """Whether the sums are integers, and so free of rounding."""
        return all(amount.whole for amount in self.amounts)

    @abstractmethod
    def fold(self, amounts: Array, slot: Array) -> Array:
        """Turns amounts of shape (amounts, labels, things) into sums. `slot` is (things,)."""

    @abstractmethod
    def counts(self, sums: Array) -> Array:
        """Returns the sums that count rows. Every scan of the same rows must agree on them."""

    def rows(self, sums: Array) -> Array:
        return np.asarray(self.counts(sums).sum(axis=0))

    def holds(self, totals: Array) -> bool:
        """Returns False if a scale that was guessed from a sample has turned out too large."""
        return True


@dataclass(frozen=True, eq=False)
class SplitTarget(Target):
    """A target by which categories can be ordered."""

    @abstractmethod
    def orderings(self, sums: Array, total: Array) -> list[Array]:
        """Returns orders of the categories to try. If just one, the best subset is its prefix."""

    @abstractmethod
    def by_chance(self, sums: Array, rows_per_count: float) -> Array:
        """Returns the categories' sums as they might look if the target were unrelated to them."""


@dataclass(frozen=True, eq=False)
class ClassTarget(SplitTarget):
    """A target of classes, with one sum for each class: its rows."""

    classes: tuple[Plain, ...]

    @property
    def digits(self) -> tuple[Digit, ...]:
        return (Listed(self.column, self.classes),)

    @property
    def width(self) -> int:
        return len(self.classes)

    def fold(self, amounts: Array, slot: Array) -> Array:
        return np.asarray(amounts[0])

    def counts(self, sums: Array) -> Array:
        return sums

    def orderings(self, sums: Array, total: Array) -> list[Array]:
        classes = np.flatnonzero(total)
        rows = sums.sum(axis=0)
        shares = sums / rows
        if len(classes) <= 2:
            # With two classes the best subset is a prefix in order of class share (Breiman).
            return [shares[classes[-1]]]
        commonest = classes[np.argsort(-sums[classes].sum(axis=1), kind="stable")]
        # Last, the direction in which the class shares vary most.
        centred = shares - (sums.sum(axis=1) / rows.sum())[:, None]
        axis = np.linalg.eigh((centred * rows) @ centred.T)[1][:, -1]
        principal = axis * np.sign(axis[np.abs(axis).argmax()]) @ centred
        return [*shares[commonest[:_CLASS_ORDERINGS]], principal]

    def by_chance(self, sums: Array, rows_per_count: float) -> Array:
        rows = sums.sum(axis=0)
        draws = np.maximum(np.rint(rows * rows_per_count), 1).astype(np.int64)
        drawn = np.random.default_rng(0).multinomial(draws, sums.sum(axis=1) / rows.sum())
        return np.asarray(drawn.T * (rows / draws))


@dataclass(frozen=True, eq=False)
class EventTarget(Target):
    """One class against the rest. The sums are the events, the others, and what each costs."""

    EVENTS, OTHERS, EVENT_COST, OTHER_COST = range(4)

    classes: tuple[Plain, ...]
    event: int
    event_cost: Amount | None = None
    other_cost: Amount | None = None

    @property
    def digits(self) -> tuple[Digit, ...]:
        return (Listed(self.column, self.classes),)

    @property
    def amounts(self) -> tuple[Amount, ...]:
        return (self.count, *filter(None, (self.event_cost, self.other_cost)))

    @property
    def width(self) -> int:
        return 4 if self.event_cost or self.other_cost else 2

    def fold(self, amounts: Array, slot: Array) -> Array:
        events = amounts[:, self.event]
        others = np.delete(amounts, self.event, axis=1).sum(axis=1)
        sums = [events[0], others[0]]
        if self.width == 4:
            for cost, added in ((self.event_cost, events), (self.other_cost, others)):
                if cost:
                    sums.append(added[self.amounts.index(cost)] / of_slots(cost.scale, slot))
                else:
                    sums.append(added[0])
        return np.stack(sums)

    def counts(self, sums: Array) -> Array:
        return sums[:2]


@dataclass(frozen=True)
class Moments:
    """The target's mean and variance in some sets of rows. Each array is (sets,)."""

    mean: Array
    variance: Array
    trusted: Array
    """False where rounding may have eaten the variance; measure those again from `mean`."""


@dataclass(frozen=True, eq=False)
class NumberTarget(SplitTarget):
    """A numeric target, whose sums are made of r = y - centre.

    They are the rows, the positive r, the negative r turned positive, and r². A row's label is 1 if
    r is negative, and otherwise 0.
    """

    ROWS, ABOVE, BELOW, SQUARES = range(4)

    centre: Array
    """(slots,): a value near the mean. Like `spread`, in steps of 1 / `multiplier`."""
    spread: Array
    """(slots,): at least the root of the mean r²."""
    slot_rows: Array
    """(slots,): the counts."""
    multiplier: float = 1.0
    """Decimals are counted in their last digit, so that 0.1 + 0.2 ties with 0.3."""
    is_past_doubles: bool = False
    """Whether it has integers that a double would round. The centre is then taken off first."""

    @cached_property
    def offset(self) -> Number:
        """The formula for r = y - centre, in steps of 1 / `multiplier`."""
        if self.is_past_doubles:
            bulk = Formula("minus", IntegerPart(self.column, True), PerSlot(self.centre))
            return Formula("minus", bulk, IntegerPart(self.column, False))
        y: Number = self.column
        if self.multiplier != 1:
            y = Formula("round", Formula("times", y, PerSlot(np.array([self.multiplier]))))
        return Formula("minus", y, PerSlot(self.centre))

    @property
    def digits(self) -> tuple[Digit, ...]:
        return (Sign(self.offset),)

    @property
    def width(self) -> int:
        return 4

    @cached_property
    def amounts(self) -> tuple[Amount, ...]:
        # The floor keeps the scales finite for a constant target.
        spread = np.maximum(self.spread, 1e-140)
        distance = scale_for(self.slot_rows * spread)
        square = np.ldexp(1.0, -np.frexp(spread)[1])
        size = Formula("abs", self.offset)
        return (
            self.count,
            Amount(size, distance, times=0, whole=False),
            Amount(size, square, times=1, whole=False),
        )

    def fold(self, amounts: Array, slot: Array) -> Array:
        distance = of_slots(self.amounts[1].scale, slot) * self.multiplier
        square = of_slots(self.amounts[2].scale, slot) * self.multiplier
        rows = amounts[0].sum(axis=0)
        squares = amounts[2].sum(axis=0)
        return np.stack([rows, *(amounts[1] / distance), squares / distance / square])

    def counts(self, sums: Array) -> Array:
        return sums[:1]

    def holds(self, totals: Array) -> bool:
        most = EXACT_IN_DOUBLE / self.amounts[1].scale / self.multiplier
        return bool(np.isfinite(totals).all() and (totals[self.ABOVE : self.SQUARES] <= most).all())

    def moments(self, sums: Array, slot: Array, slot_squares: Array) -> Moments:
        """Returns the mean and variance of some of a slot's rows.

        `slot_squares` is the sum of r² over all of the slot's rows.
        """
        rows = np.maximum(sums[self.ROWS], np.finfo(np.float64).tiny)
        total = sums[self.ABOVE] - sums[self.BELOW]
        centre = self.centre[slot]
        scatter = sums[self.SQUARES] - total * (total / rows)
        mean = (centre + total / rows * self.multiplier) / self.multiplier
        trusted = scatter >= _TRUSTED_SHARE * slot_squares
        return Moments(mean, np.maximum(scatter, 0) / rows, trusted)

    def orderings(self, sums: Array, total: Array) -> list[Array]:
        # The best subset is a prefix in order of mean (Fisher).
        means = (sums[self.ABOVE] - sums[self.BELOW]) / sums[self.ROWS]
        return [means / (np.abs(means).max() or 1.0)]

    def by_chance(self, sums: Array, rows_per_count: float) -> Array:
        rows = sums[self.ROWS]
        variance = sums[self.SQUARES].sum() / sums[self.ROWS].sum()
        total = np.random.default_rng(0).normal(0, np.sqrt(variance * rows / rows_per_count))
        return np.stack([rows, np.maximum(total, 0), np.maximum(-total, 0), rows * variance])
