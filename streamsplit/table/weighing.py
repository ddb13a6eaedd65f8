"""How weights and costs become amounts that add up the same in any order."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from streamsplit.errors import DataError, WholeWeightsWarning, flag, warn
from streamsplit.search.targets import Amount, of_slots, scale_for
from streamsplit.search.terms import SQUARED_SIZES
from streamsplit.table.crosstab import Summary
from streamsplit.values.rounding import tie_key
from streamsplit.values.types import EXACT_IN_DOUBLE, Array, Column


def _one() -> Array:
    return np.ones(1)


@dataclass(frozen=True)
class Weighing:
    """The search works in *counts*: rows, or weights scaled so that they add exactly."""

    count: Amount = field(default_factory=Amount)
    count_weight: Array = field(default_factory=_one)
    """(slots,), or (1,) to serve every slot: the weight that a count of 1 stands for."""
    least: Array = field(default_factory=_one)
    """A floor for each slot, shaped like `count_weight`: no count lies between 0 and this."""
    gives_integers: bool = True

    def in_slots(self, parents: Array) -> "Weighing":
        return replace(
            self,
            count=self.count.in_slots(parents),
            count_weight=of_slots(self.count_weight, parents),
            least=of_slots(self.least, parents),
        )

    def weight_of_a_count(self, slot: int = 0) -> float:
        return float(_at(self.count_weight, slot))

    def least_count(self, slot: int = 0) -> float:
        return float(_at(self.least, slot))

    def weights(self, counts: Array | float, slot: int | Array = 0) -> Array:
        """Converts counts to what users see: integers, unless the weights have fractions.

        An array of slots goes with the last axis of `counts`.
        """
        counts = np.asarray(counts)
        if not self.count.whole:
            # Subtracting fractional sums can leave a trace of a class that is not there.
            counts = np.where(counts < _at(self.least, slot) / 2, 0.0, counts)
        weights = counts * _at(self.count_weight, slot)
        return np.asarray(weights, np.int64 if self.gives_integers else np.float64)


def _at(of_each_slot: Array, slot: int | Array) -> Array:
    """Picks the entries of some slots. One entry may serve them all."""
    return np.asarray(of_each_slot[slot if len(of_each_slot) > 1 else 0])


def check_amounts(column: Column, found: Summary, what: str) -> None:
    if (found.least < 0).any():
        raise DataError(f"column {column.name!r} has a negative {what}: {np.nanmin(found.least):g}")
    if found.invalid.any():
        raise DataError(
            f"column {column.name!r} has a missing or infinite {what} in "
            f"{found.invalid.sum():,.0f} rows; mend them, or leave them out with {flag('--where')}"
        )
    with np.errstate(over="ignore"):
        if math.isinf(found.total.sum()):
            raise DataError(f"the {what}s in {column.name!r} add up to more than a double can hold")


def check_weights(column: Column, found: Summary, is_counted: bool) -> None:
    check_amounts(column, found, "count" if is_counted else "weight")
    if is_counted and np.nan_to_num(found.fraction).any():
        raise DataError(
            f"{flag('--count')} takes whole numbers, and {column.name!r} has fractions; if it says "
            f"how much a row matters, give it to {flag('--weight')}"
        )


def warn_of_whole_weights(column: Column) -> None:
    warn(
        f"the weights in {column.name!r} are whole; if a row stands for that many identical rows, "
        f"give the column to {flag('--count')}, which makes them that much evidence",
        WholeWeightsWarning,
    )


def weigh(column: Column, found: Summary, slot: Array, slots: int) -> tuple[Weighing, Array]:
    """Returns the weighing and each line's count, from the crosstab lines that have weight."""
    least = float(found.least_positive.min())
    total = float(found.total.sum())
    if least == found.greatest.max():
        # Every weight is the same, so rows are counted.
        gives_integers = least.is_integer() and total < 2**63
        weighing = Weighing(count_weight=np.array([least]), gives_integers=gives_integers)
        return weighing, np.round(found.total / least)
    if not found.fraction.any() and total < EXACT_IN_DOUBLE:
        return Weighing(Amount(column)), found.total
    # Each group has a scale of its own, so that a heavy one's rounding cannot reach a light one.
    scale = scale_for(np.bincount(slot, found.total, slots))
    lightest = np.full(slots, np.inf)
    np.minimum.at(lightest, slot, found.least_positive)
    weighing = Weighing(Amount(column, scale, whole=False), 1 / scale, lightest * scale, False)
    return weighing, found.total * scale[slot]


def row_weights(found: Summary, rows: Array, place: Array, places: int) -> Array:
    """Returns what one row weighs as evidence, in each place that crosstab lines lie in.

    Both arguments are (lines,), and the result is (places,). See `Evidence.row_weights`.
    """
    total = np.bincount(place, found.total, places)
    least, most = SQUARED_SIZES
    heaviest = found.greatest.max()
    if heaviest == found.least_positive.min():
        return np.full(places, heaviest)
    if least * 1e20 < heaviest < most:
        above = np.bincount(place, found.squares, places)
        below = total
    else:
        # Too large or small to be squared, so their mean must do.
        above = total
        below = np.bincount(place, rows, places)
    usual = np.full(places, above.sum() / below.sum())
    return np.asarray(tie_key(np.divide(above, below, out=usual, where=above > 0)))


def cost_amount(
    column: Column, found: Summary, slot: Array, weighing: Weighing, slots: int
) -> Amount:
    """Builds a cost's amount from the crosstab lines of the class that it applies to."""
    check_amounts(column, found, "cost")
    total = np.bincount(slot, found.total, slots) / weighing.count_weight
    if (
        weighing.count.whole
        and not np.nan_to_num(found.fraction).any()
        and total.max() < EXACT_IN_DOUBLE
    ):
        return Amount(column, times=0)
    return Amount(column, scale_for(total), times=0, whole=False)
